/* Random graphs, which exercise fusion, layout choice and the reuse of memory. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

#define OP(name) PML_OPERATOR_##name

/* What models mostly hold; any other operator turns up less often. */
static const pml_operator_type common_operators[] = {OP(ELEMENT_WISE_ADD),
                                                     OP(ELEMENT_WISE_ADD),
                                                     OP(ELEMENT_WISE_ADD1),
                                                     OP(ELEMENT_WISE_MULTIPLY),
                                                     OP(ELEMENT_WISE_MULTIPLY),
                                                     OP(ELEMENT_WISE_SUBTRACT),
                                                     OP(ELEMENT_WISE_MAX),
                                                     OP(ELEMENT_WISE_IDENTITY),
                                                     OP(ELEMENT_WISE_IDENTITY),
                                                     OP(ELEMENT_WISE_CLIP),
                                                     OP(ELEMENT_WISE_IF),
                                                     OP(ACTIVATION_RELU),
                                                     OP(ACTIVATION_SIGMOID),
                                                     OP(ACTIVATION_SOFTMAX1),
                                                     OP(CAST),
                                                     OP(CAST),
                                                     OP(GEMM),
                                                     OP(GEMM),
                                                     OP(CONVOLUTION),
                                                     OP(CONVOLUTION),
                                                     OP(BATCH_NORMALIZATION),
                                                     OP(REDUCE),
                                                     OP(MAX_POOLING),
                                                     OP(AVERAGE_POOLING),
                                                     OP(SLICE1),
                                                     OP(SPLIT),
                                                     OP(JOIN),
                                                     OP(JOIN),
                                                     OP(PADDING),
                                                     OP(GATHER),
                                                     OP(MEAN_VARIANCE_NORMALIZATION1)};

/* PML_OPERATOR_INVALID if the device has none for the type. */
static pml_operator_type pick_operator(draft *d, const view *input) {
  if (d->subject)
    return claims_hold(d->claims, d->subject, input->type) ? d->subject : PML_OPERATOR_INVALID;
  bool too_large = shape_count(&input->shape) > 6 * (size_t)d->budget;
  if (too_large && claims_hold(d->claims, OP(SLICE), input->type)) return OP(SLICE);
  if (shape_count(&input->shape) > 40 * (size_t)d->budget) return PML_OPERATOR_INVALID;
  for (uint32_t attempt = 0; attempt < 8 * OPERATOR_COUNT; attempt++) {
    pml_operator_type type = one_in(d, 4) || attempt > 20
                                 ? known_operators[between(d, 0, OPERATOR_COUNT - 1)]
                                 : common_operators[between(d, 0, COUNT_OF(common_operators) - 1)];
    if (claims_hold(d->claims, type, input->type)) return type;
  }
  return PML_OPERATOR_INVALID;
}

/* Whether the reference is likely to know every bit of the value. */
static bool is_exact(const draft *d, const view *v) {
  return !data_type_is_float(v->type) || value_of(d, *v)->kind != VALUE_RESULT ||
         (d->test->nodes.count == 1 &&
          pml_operator_schema_of(d->desc->type)->family == PML_FAMILY_DATA_MOVEMENT);
}

/* The bytes with another shape and, if asked, as integers of some width. */
static view reinterpreted(draft *d, view v, bool retype) {
  size_t bits = shape_count(&v.shape) * data_type_bits(v.type);
  pml_data_type type = retype ? pick_type(d, PML_INTEGER_TYPES, v.type) : v.type;
  if (bits >= data_type_bits(type)) v.type = type;
  uint32_t rest = (uint32_t)(bits / data_type_bits(v.type));
  shape s = {between(d, 2, 5)};
  for (uint32_t axis = 0; axis + 1 < s.rank; rest /= s.sizes[axis++])
    for (s.sizes[axis] = between(d, 1, 12); rest % s.sizes[axis];) s.sizes[axis]--;
  s.sizes[s.rank - 1] = rest;
  return view_reshape(v, s);
}

static view pick_input(draft *d) {
  uint32_t last = d->readable.count - 1, axes[PML_MAX_RANK];
  view v = d->readable.items[one_in(d, 3) ? between(d, 0, last) : last];
  if (view_is_packed(&v) && is_exact(d, &v) && one_in(d, 8)) return reinterpreted(d, v, true);
  if (view_is_packed(&v) && one_in(d, 8)) return reinterpreted(d, v, false);
  shuffle(d, v.shape.rank, axes);
  return one_in(d, 7) ? view_permute(v, axes) : v;
}

/* Leaves the draft as it was unless the device takes the node. */
static bool try_node(draft *d, const view *input, uint32_t attempt) {
  pml_operator_type type = pick_operator(d, input);
  if (type == PML_OPERATOR_INVALID) return false;
  uint32_t node_count = d->test->nodes.count, value_count = d->test->values.count;
  bool dense = d->dense, plain = d->plain;
  narrow_for_attempt(d, attempt);
  d->type = input->type;
  d->follows = input;
  d->produced.count = 0;
  add_random_node(d, type);
  d->follows = NULL;
  d->dense = dense;
  d->plain = plain;
  if (nodes_are_taken(d, node_count)) return true;
  take_back(d, node_count, value_count);
  return false;
}

static void add_step(draft *d, const view *input) {
  for (uint32_t attempt = 0; !try_node(d, input, attempt);)
    if ((attempt += 2) == FITTING_ATTEMPTS) return;
  for (uint32_t i = 0; i < d->produced.count; i++) {
    PUSH(d->pool, &d->readable, d->produced.items[i]);
    if (one_in(d, 5)) value_of(d, d->produced.items[i])->is_output = true;
  }
}

static void add_first_step(draft *d, value_kind kind, pml_data_type type, shape s) {
  view source = add_value(d, kind, dense_view(type, s), any_values(d, type));
  PUSH(d->pool, &d->readable, source);
  add_step(d, &source);
}

static void random_graph(draft *d) {
  d->in_graph = true;
  d->specials = false;
  d->budget = d->variant % 8 == 7 ? 12000 : 1000;
  pml_data_type type = d->type;
  shape s = one_in(d, 2) ? image_shape(d, 4, 4) : main_shape(d, 2, 5);
  if (one_in(d, 4)) add_first_step(d, weight_kind(d), type, s);
  add_first_step(d, VALUE_VARIABLE, type, s);
  uint32_t count = d->test->nodes.count + between(d, 2, d->variant < 8 ? 6 : 14);
  for (uint32_t tries = 2 * count; d->test->nodes.count < count && tries; tries--) {
    view input = pick_input(d);
    add_step(d, &input);
  }
}

/* As many nodes, weights and outputs as a model has. It is bushy, so that the bounds stay tight.
 * Where much is claimed, nearly each node is a kernel to compile, so there are fewer. */
static void long_graph(draft *d) {
  d->in_graph = d->dense = true;
  d->specials = false;
  d->budget = 150;
  uint32_t count = claims_count(d->claims) < 100 && d->variant % 2 ? 300 : between(d, 70, 100);
  add_first_step(d, VALUE_VARIABLE, d->type, image_shape(d, 4, 4));
  for (uint32_t tries = 4 * count; d->test->nodes.count < count && tries; tries--) {
    view input = d->readable.items[between(d, 0, d->readable.count - 1)];
    if (shape_count(&input.shape) <= 4 * (size_t)d->budget) add_step(d, &input);
  }
}

void add_chain(draft *d, uint32_t length) {
  d->in_graph = true;
  add_first_step(d, VALUE_VARIABLE, d->type, image_shape(d, 4, 4));
  for (uint32_t tries = length; d->test->nodes.count < length && tries; tries--) {
    view input = d->readable.items[d->readable.count - 1];
    if (input.type != d->readable.items->type) input = *d->readable.items;
    add_step(d, &input);
  }
}

static void split_graph(draft *d) {
  random_graph(d);
  for (uint32_t i = 0, adapter = 0; i < d->test->nodes.count; i++) {
    if (!i || !one_in(d, 3)) adapter = between(d, 0, d->claims->adapter_count - 1);
    d->test->nodes.items[i].adapter = adapter;
  }
  d->test->runs = 2;
}

/* A provider must not fold the division into the weights, though it cannot see the Floor. */
static void split_before_a_jump(draft *d) {
  enum { COUNT = 64 };
  double *weight_values = NEW(d->pool, double, COUNT);
  for (uint32_t i = 0; i < COUNT; i++) weight_values[i] = (float)real_between(d, 1, 2);
  view w = add_value(d, VALUE_CONSTANT, dense_view(d->type, SHAPE(1, COUNT)),
                     literals(d, COUNT, weight_values));
  view product = matmul(d, variable(d, SHAPE(1, 1), LITERALS(d, 1)), w, NULL);
  view quotient = binary(d, PML_OPERATOR_ELEMENT_WISE_DIVIDE, product, w);
  value_of(d, unary(d, PML_OPERATOR_ELEMENT_WISE_FLOOR, quotient))->content = LITERALS(d, 1);
  for (uint32_t i = 0; i < d->test->nodes.count; i++)
    d->test->nodes.items[i].adapter = (d->variant + i / 2) % d->claims->adapter_count;
}

#define GRAPH_TYPES (FLOAT_TYPES | PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_UINT8))
const scenario graph_scenarios[] = {
    {"graph", GRAPH_TYPES, 6, 400, random_graph},
    {"graph/long", SINGLE | HALF | PML_TYPE_BIT(PML_INT32), 0, 4, long_graph},
    {0}};
const scenario split_scenarios[] = {
    {"split", SINGLE | HALF | PML_TYPE_BIT(PML_INT32), 10, 150, split_graph},
    {"split/jump", SINGLE, 2, 4, split_before_a_jump},
    {0}};
