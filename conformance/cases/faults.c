/* Small inputs of kinds that runtimes are known to get wrong, most with their answers stated. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

static void answer(const draft *d, view result, content values) {
  value_of(d, exposed(d, result))->content = values;
}

static void depthwise(draft *d) {
  view x = variable(d, SHAPE(1, 4, 2, 2),
                    LITERALS(d, 1, 1, 1, 1, 10, 20, 30, 40, 1, 2, 3, 4, 0, 0, 0, 0));
  view filter =
      weights(d, SHAPE(4, 1, 2, 2),
              LITERALS(d, .25, .25, .25, .25, 0, 1, 0, 1, 10, 20, 30, 40, 50, 50, 50, 50));
  view bias = weights(d, SHAPE(4), LITERALS(d, 6000, 7000, 8000, 9000));
  answer(d, convolve(d, x, filter, &bias, (convolution){1, 0, 4}),
         LITERALS(d, 6001, 7060, 8300, 9000));
}

static void batched_padded_convolution(draft *d) {
  enum {
    BATCH = 4,
    CHANNELS = 16,
    SIDE = 32,
    IMAGE = CHANNELS * SIDE * SIDE,
    COUNT = BATCH * IMAGE
  };
  double *inputs = NEW(d->pool, double, COUNT), *results = NEW(d->pool, double, COUNT);
  for (uint32_t at = 0; at < COUNT; at++) {
    uint32_t n = at / IMAGE, y = at / SIDE % SIDE, x = at % SIDE;
    inputs[at] = n + 1;
    results[at] = (n + 1) * CHANNELS * (y % (SIDE - 1) ? 3 : 2) * (x % (SIDE - 1) ? 3 : 2) + 1;
  }
  view x = variable(d, SHAPE(BATCH, CHANNELS, SIDE, SIDE), literals(d, COUNT, inputs));
  view filter = weights(d, SHAPE(CHANNELS, CHANNELS, 3, 3), LITERALS(d, 1));
  view bias = weights(d, SHAPE(CHANNELS), LITERALS(d, 1));
  answer(d, convolve(d, x, filter, &bias, (convolution){1, 1, 1}), literals(d, COUNT, results));
}

static void half_statistics(draft *d) {
  view x = variable(d, SHAPE(1, 1, 1, 4), LITERALS(d, -500, 500));
  view y = unary(d,
                 d->variant ? PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION
                            : PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1,
                 x);
  set_list(d, "axes", 1, &(uint32_t){3});
  set(d, "normalize_variance", true);
  set(d, "epsilon", 1e-5);
  answer(d, y, LITERALS(d, -1, 1));
}

static void saturating_tanh(draft *d) {
  view x = variable(d, SHAPE(1, 1, 2, 1), LITERALS(d, -1000, 1000));
  if (d->variant < 2) {
    x = unary(d, d->variant ? PML_OPERATOR_ELEMENT_WISE_TANH : PML_OPERATOR_ACTIVATION_TANH, x);
  } else {
    view one = weights(d, SHAPE(1, 1, 1, 1), LITERALS(d, 1));
    x = d->variant == 2 ? matmul(d, x, one, NULL)
                        : convolve(d, x, one, NULL, (convolution){1, 0, 1});
    set_list(d, "fused_activation", 1, desc_create(d->pool, PML_OPERATOR_ACTIVATION_TANH));
  }
  answer(d, x, LITERALS(d, -1, 1));
}

static void negative_base(draft *d) {
  view base = variable(d, SHAPE(1, 1, 1, 67), LITERALS(d, -2, -2, 0, -4));
  view exponent = variable(d, base.shape, LITERALS(d, 2, 3, 0, 1.5));
  answer(d, binary(d, PML_OPERATOR_ELEMENT_WISE_POW, base, exponent), LITERALS(d, 4, -8, 1, NAN));
}

/* Outputs always start as NaN. At 33 x 33, the same matrices sit in a corner of zeros. */
static void output_read_first(draft *d) {
  static const double corners[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {19, 22, 43, 50}};
  uint32_t side = d->variant ? 33 : 2;
  content matrices[3];
  for (uint32_t m = 0; m < 3; m++) {
    double *values = NEW(d->pool, double, side *side);
    for (uint32_t i = 0; i < 4; i++) values[i / 2 * side + i % 2] = corners[m][i];
    matrices[m] = literals(d, side * side, values);
  }
  view a = variable(d, SHAPE(1, 1, side, side), matrices[0]);
  answer(d, matmul(d, a, variable(d, a.shape, matrices[1]), NULL), matrices[2]);
}

static void shared_value(draft *d) {
  const uint32_t pairs[] = {1, 2};
  view p = max_pool(d, variable(d, SHAPE(1, 1, 1, 4), LITERALS(d, -3, -1, 2, 4)), pairs, pairs);
  view total =
      binary(d, PML_OPERATOR_ELEMENT_WISE_ADD, p, unary(d, PML_OPERATOR_ACTIVATION_RELU, p));
  answer(d, total, LITERALS(d, -1, 8));
  answer(d, p, LITERALS(d, -1, 4));
}

/* A provider with a limit on rank must say so when asked, not when it compiles. */
static void high_rank(draft *d) {
  shape s = {5 + 3 * d->variant, {2, 3, 2, 3, 2, 3, 2, 3}};
  uint32_t reversed[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < s.rank; axis++) reversed[axis] = s.rank - 1 - axis;
  view a = view_permute(variable(d, s, UNIFORM(-1, 1)), reversed);
  binary(d, PML_OPERATOR_ELEMENT_WISE_ADD, a, variable(d, a.shape, UNIFORM(-1, 1)));
}

/* More tensors, and more strides, than one kernel's arguments hold. */
static void wide_join(draft *d) {
  enum { PIECES = 150, AXIS = 5 };
  shape s = SHAPE(2, 2, 3, 2, 2, 1, 2, 3);
  d->plain = true;
  begin_node(d, PML_OPERATOR_JOIN);
  set(d, "axis", AXIS);
  for (uint32_t i = 0; i < PIECES; i++) {
    view layout =
        ordered_view(d->type, s, i % 2 ? (const uint32_t[]){7, 6, 5, 4, 3, 2, 1, 0} : NULL);
    attach(d, "inputs", add_value(d, VALUE_VARIABLE, layout, UNIFORM(-100, 100)));
  }
  s.sizes[AXIS] = PIECES;
  produce(d, "output", dense_view(d->type, s));
  end_node(d);
}

/* Sizes that invite wide loads, at the least alignment that a binding may have. */
static void least_alignment(draft *d) {
  view x = variable(d, SHAPE(1, 16, 16, 16), UNIFORM(-1, 1));
  if (d->variant == 0)
    binary(d, PML_OPERATOR_ELEMENT_WISE_ADD, x, variable(d, x.shape, UNIFORM(-1, 1)));
  if (d->variant == 1)
    matmul(d, view_reshape(x, SHAPE(64, 64)), variable(d, SHAPE(64, 64), balanced(64)), NULL);
  if (d->variant == 2) convolution_layer(d, x, 16, 3, (convolution){1, 1, 1});
  if (d->variant == 3) softmax(d, view_reshape(x, SHAPE(16, 256)));
  for (uint32_t id = 0; id < d->test->values.count; id++)
    d->test->values.items[id].offset = PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT;
  d->test->one_buffer = true;
}

/* Each row has one index, so no scatter names an element twice. */
static void wild_indices(draft *d) {
  static const pml_operator_type types[] = {
      PML_OPERATOR_GATHER,  PML_OPERATOR_SCATTER_ELEMENTS, PML_OPERATOR_GATHER_ELEMENTS,
      PML_OPERATOR_ONE_HOT, PML_OPERATOR_GATHER_ND,        PML_OPERATOR_SCATTER_ND};
  content wild = LITERALS(d, -1e19, 1e20, 7, -8, 0x1p31, -0x1p31, 0x1p32 + 1, -0x1p32 + 1, 0x1p30,
                          -1, 0x1p62, 3);
  pml_operator_type type = types[d->variant];
  uint32_t count = type == PML_OPERATOR_SCATTER_ND ? 2 : wild.literal_count;
  shape table = SHAPE(count, 7), column = SHAPE(count, 1), result = column;
  if (type == PML_OPERATOR_GATHER) column = SHAPE(1, count);
  if (type == PML_OPERATOR_GATHER) result = SHAPE(count, count);
  if (type == PML_OPERATOR_GATHER_ND || type == PML_OPERATOR_SCATTER_ND) result = table;
  view indices = variable(d, column, wild);
  d->type = PML_FLOAT32;
  begin_node(d, type);
  set(d, "axis", 1);
  set(d, "index_dimensions", 1);
  set(d, "input_dimension_count", 2);
  set(d, "indices_dimension_count", 2);
  attach(d, "indices", indices);
  attach(d, has(d, "values") ? "values" : "input", variable(d, table, UNIFORM(-9, 9)));
  if (has(d, "updates")) attach(d, "updates", variable(d, result, UNIFORM(10, 20)));
  produce(d, "output", dense_view(d->type, has(d, "updates") || has(d, "values") ? table : result));
  end_node(d);
}

const scenario fault_scenarios[] = {
    {"fault/depthwise", SINGLE | HALF, 2, 4, depthwise},
    {"fault/batched-padded-convolution", SINGLE | HALF, 1, 4, batched_padded_convolution},
    {"fault/half-statistics", HALF, 2, 2, half_statistics},
    {"fault/saturating-tanh", SINGLE | HALF, 4, 4, saturating_tanh},
    {"fault/negative-base", FLOAT_TYPES, 1, 1, negative_base},
    {"fault/output-read-first", SINGLE | HALF, 2, 2, output_read_first},
    {"fault/shared-value", SINGLE | HALF, 1, 1, shared_value},
    {"fault/high-rank", SINGLE, 2, 2, high_rank},
    {"fault/wide-join", SINGLE | PML_TYPE_BIT(PML_UINT8), 1, 1, wide_join},
    {"fault/least-alignment", SINGLE | HALF, 4, 4, least_alignment},
    {"fault/wild-indices", INDEX_TYPES, 2, 6, wild_indices},
    {0}};
