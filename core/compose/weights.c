/* Folds the per-channel scales and shifts that follow a product, batch normalization above all,
 * into its weights and one bias. It looks at the values first, and so takes constants only. The
 * weights are scaled by a node, which the core or the provider runs once. */
#include <float.h>

#include "core/compose/patterns.h"

enum { MOST_LINKS = 16 };

typedef enum link_kind { SHIFT_UP, SHIFT_DOWN, MULTIPLY, DIVIDE, DIVIDE_BY_DEVIATION } link_kind;

typedef struct chain_link {
  link_kind kind;
  graph_tensor values; /* of a constant, in the root's index space; absent for just `number` */
  float number;        /* also the epsilon of a deviation */
} chain_link;

typedef struct affine_chain {
  match match;
  graph_tensor start; /* what the links act on */
  uint32_t length;
  chain_link links[MOST_LINKS]; /* the last to act comes first */
  const pml_operator_desc *activation;
} affine_chain;

/* The node, if the tensor reads a constant one. */
static const checked_node *constant_of(const rewriter *graph, const graph_tensor *tensor) {
  uint32_t node = tensor->source.node;
  return node == PML_NONE || graph->nodes.items[node].op ? NULL : &graph->nodes.items[node];
}

static float element_at(const checked_node *constant, int64_t offset) {
  float value;
  memcpy(&value, (const char *)constant->data + offset * sizeof value, sizeof value);
  return value;
}

static bool add_link(affine_chain *chain, link_kind kind, graph_tensor values, float number) {
  const rewriter *graph = chain->match.graph;
  if (graph_tensor_present(&values)) {
    values = behind_copies(graph, values);
    if (!constant_of(graph, &values)) return false;
  }
  if (chain->length == MOST_LINKS) return false;
  chain->links[chain->length++] = (chain_link){kind, values, number};
  return true;
}

static bool add_batch_normalization(affine_chain *chain, uint32_t node,
                                    const graph_tensor *inputs) {
  enum { INPUT, MEAN, VARIANCE, SCALE, BIAS };
  const pml_batch_normalization_desc *desc = rewriter_desc(chain->match.graph, node)->desc;
  if (desc->fused_activation && chain->length) return false;
  if (!chain->length) chain->activation = desc->fused_activation;
  return add_link(chain, SHIFT_UP, inputs[BIAS], 0) &&
         add_link(chain, MULTIPLY, inputs[SCALE], 0) &&
         add_link(chain, DIVIDE_BY_DEVIATION, inputs[VARIANCE], desc->epsilon) &&
         add_link(chain, SHIFT_DOWN, inputs[MEAN], 0);
}

static bool is_link(pml_operator_type type) {
  return type == ELEMENT_WISE(ADD) || type == ELEMENT_WISE(SUBTRACT) ||
         type == ELEMENT_WISE(MULTIPLY) || type == ELEMENT_WISE(DIVIDE) ||
         type == ELEMENT_WISE(IDENTITY) || type == PML_OPERATOR_BATCH_NORMALIZATION;
}

/* Moves the chain's start past the node that writes it. */
static bool add_node(affine_chain *chain, uint32_t node) {
  const match *m = &chain->match;
  const pml_operator_desc *desc = rewriter_desc(m->graph, node);
  graph_tensor inputs[5] = {0};
  for (uint32_t slot = 0; slot < m->graph->nodes.items[node].input_count; slot++)
    if (!match_translate(m, &chain->start, node, rewriter_input(m->graph, node, slot),
                         &inputs[slot]))
      return false;
  bool adds = desc->type == ELEMENT_WISE(ADD), multiplies = desc->type == ELEMENT_WISE(MULTIPLY);
  uint32_t side = (adds || multiplies) && rewriter_is_weight(m->graph, inputs);
  chain->start = inputs[side];
  if (desc->type == PML_OPERATOR_BATCH_NORMALIZATION)
    return add_batch_normalization(chain, node, inputs);
  if (desc->type == ELEMENT_WISE(IDENTITY)) {
    const pml_scale_bias *line = ((const pml_element_wise_identity_desc *)desc->desc)->scale_bias;
    return line && add_link(chain, SHIFT_UP, (graph_tensor){0}, line->bias) &&
           add_link(chain, MULTIPLY, (graph_tensor){0}, line->scale);
  }
  link_kind kind = adds                                 ? SHIFT_UP
                   : multiplies                         ? MULTIPLY
                   : desc->type == ELEMENT_WISE(DIVIDE) ? DIVIDE
                                                        : SHIFT_DOWN;
  return add_link(chain, kind, inputs[!side], 0);
}

/* The product at the start of a chain that scales, or PML_NONE. */
static uint32_t find_product(affine_chain *chain) {
  const rewriter *graph = chain->match.graph;
  uint32_t node;
  while ((node = match_producer(&chain->match, &chain->start)) != PML_NONE &&
         is_link(rewriter_desc(graph, node)->type))
    if (!add_node(chain, node)) return PML_NONE;
  bool scales = false;
  for (uint32_t i = 0; i < chain->length; i++) scales |= chain->links[i].kind >= MULTIPLY;
  if (!scales || node == PML_NONE) return PML_NONE;
  const pml_operator_desc *desc = rewriter_desc(graph, node);
  bool is_product = desc->type == PML_OPERATOR_GEMM || desc->type == PML_OPERATOR_CONVOLUTION;
  return is_product && !field_items(desc->desc, fused_activation_field(desc->type)) &&
                 match_is_private(&chain->match)
             ? node
             : PML_NONE;
}

/* The chain as x * scale + shift, with a value per channel. */
typedef struct coefficients {
  uint32_t count;
  float *scales, *shifts;
  float *terms; /* the sum of the magnitudes that went into each shift */
  bool shifted;
} coefficients;

/* The link's values are in the product's index space. Those of a bias count `times` over. */
static bool apply_link(const rewriter *graph, coefficients *line, const chain_link *link,
                       uint32_t axis, float times) {
  const ir_view *view = &link->values.view;
  const checked_node *constant = view->rank ? constant_of(graph, &link->values) : NULL;
  if (view->rank && (!constant || !varies_only_along(view, axis))) return false;
  line->shifted |= link->kind < MULTIPLY && (constant || link->number != 0);
  for (uint32_t i = 0; i < line->count; i++) {
    float value = constant ? times * element_at(constant, i * view->strides[axis]) : link->number;
    if (link->kind < MULTIPLY) {
      line->shifts[i] += link->kind == SHIFT_UP ? value : -value;
      line->terms[i] += fabsf(value);
      continue;
    }
    if (link->kind == DIVIDE_BY_DEVIATION) value = sqrtf(value + link->number);
    float factor = link->kind == MULTIPLY ? value : 1 / value;
    line->scales[i] *= factor;
    line->shifts[i] *= factor;
    line->terms[i] *= fabsf(factor);
    if (!is_movable_factor(line->scales[i])) return false;
  }
  return true;
}

/* Any one shift may be small by chance, so each channel's terms are held against the largest. */
static bool shifts_survive(const coefficients *line) {
  enum { MOST_CANCELLATION = 64 };
  float largest = 0;
  for (uint32_t i = 0; i < line->count; i++) largest = fmaxf(largest, fabsf(line->shifts[i]));
  for (uint32_t i = 0; i < line->count; i++)
    if (!isfinite(line->terms[i]) || line->terms[i] / MOST_CANCELLATION > largest) return false;
  return true;
}

/* False if a value is unknown, a scale is extreme, or the shifts cancel. */
static bool find_coefficients(const affine_chain *chain, const proposal *product,
                              coefficients *out_line) {
  rewriter *graph = chain->match.graph;
  const ir_view *written = &product->output.view;
  uint32_t axis = channel_axis_of(product), count = written->sizes[axis];
  float *room = ARENA_NEW(&graph->plan->pool, float, 3 * (uint64_t)count);
  if (!room) graph->status = fail_out_of_memory();
  if (!room) return false;
  *out_line = (coefficients){count, room, room + count, room + 2 * (size_t)count};
  for (uint32_t i = 0; i < count; i++) out_line->scales[i] = 1;
  chain_link bias = {SHIFT_UP, product->inputs[affine_slots_of(product->type).bias]};
  if (graph_tensor_present(&bias.values)) {
    bias.values.view = ir_view_broadcast(&bias.values.view, written->rank, written->sizes);
    bias.values = behind_copies(graph, bias.values);
    bool is_gemm = product->type == PML_OPERATOR_GEMM;
    if (!apply_link(graph, out_line, &bias, axis,
                    is_gemm ? ((const pml_gemm_desc *)&product->fields)->beta : 1))
      return false;
  }
  for (uint32_t i = chain->length; i--;) {
    chain_link link = chain->links[i];
    ir_view *view = &link.values.view;
    if ((view->rank && !ir_view_translate(written, &chain->start.view, view, view)) ||
        !apply_link(graph, out_line, &link, axis, 1))
      return false;
  }
  return shifts_survive(out_line);
}

/* Weights whose channels are numbered by two axes, a group's and the place in the group. */
typedef struct channel_weights {
  graph_tensor tensor; /* with no repeats on other axes */
  uint32_t group_axis; /* PML_NONE if there is one group */
  uint32_t axis;
} channel_weights;

static channel_weights weights_of(const rewriter *graph, const proposal *product) {
  channel_weights found = {behind_copies(graph, product->inputs[1]), PML_NONE};
  ir_view *view = &found.tensor.view;
  const pml_convolution_desc *convolution = (const void *)&product->fields;
  if (product->type == PML_OPERATOR_GEMM) {
    found.axis = view->rank - 1 - ((const pml_gemm_desc *)&product->fields)->trans_b;
  } else if (convolution->direction == PML_CONVOLUTION_BACKWARD) {
    *view = ir_view_split_axis(view, 0, view->sizes[0] / convolution->group_count);
    found.group_axis = 0;
    found.axis = 2;
  }
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (!view->strides[axis] && axis != found.axis && axis != found.group_axis)
      view->sizes[axis] = 1;
  return found;
}

/* Weights of few digits, such as [1, -1], give exact products that can cancel exactly, and scaling
 * would round them. Trained weights' products round anyway. The first few that are not zero tell.
 */
static bool are_round_numbers(const checked_node *constant, const ir_view *weights) {
  enum { SAMPLE_COUNT = 8, FEW_BITS = 12 };
  uint64_t count = ir_view_element_count(weights);
  uint32_t seen = 0, short_count = 0;
  for (uint64_t i = 0; i < count && seen < SAMPLE_COUNT; i++) {
    int64_t offset = weights->offset;
    uint64_t rest = i;
    for (uint32_t axis = weights->rank; rest && axis-- > 0; rest /= weights->sizes[axis])
      offset += (int64_t)(rest % weights->sizes[axis]) * weights->strides[axis];
    int exponent;
    float digits = frexpf(element_at(constant, offset), &exponent) * (1 << FEW_BITS);
    seen += digits != 0;
    short_count += digits != 0 && digits == truncf(digits);
  }
  return 4 * short_count > seen;
}

/* Whether any movable factor leaves them finite and normal. A shared constant keeps the answer, so
 * that compiling for other shapes does not read all weights again. */
static bool are_moderate(const checked_node *node, const ir_view *weights) {
  int64_t first, last;
  ir_view_bounds(weights, &first, &last);
  if (node->constant) first = (int64_t)node->constant->moderate_floats;
  for (int64_t offset = first; offset <= last; offset++) {
    float magnitude = fabsf(element_at(node, offset));
    if (!(magnitude <= 0x1p112f) || (magnitude < 0x1p-112f && magnitude >= FLT_MIN)) return false;
  }
  if (node->constant && first <= last) node->constant->moderate_floats = (uint64_t)last + 1;
  return true;
}

static bool can_scale(const rewriter *graph, const channel_weights *weights, uint32_t channels) {
  const checked_node *constant = constant_of(graph, &weights->tensor);
  const ir_view *view = &weights->tensor.view;
  if (!constant || !are_moderate(constant, view)) return false;
  for (uint32_t channel = 0, width = view->sizes[weights->axis]; channel < channels; channel++) {
    ir_view own = ir_view_slice(view, weights->axis, channel % width, 1);
    if (weights->group_axis != PML_NONE)
      own = ir_view_slice(&own, weights->group_axis, channel / width, 1);
    if (are_round_numbers(constant, &own)) return false;
  }
  return true;
}

/* A new constant, laid along one axis of `like`. */
static graph_tensor add_along(const match *m, const coefficients *line, const float *values,
                              const ir_view *like, uint32_t axis) {
  graph_tensor made = rewriter_add_constant(m->graph, m->root, values,
                                            ir_view_dense(0, PML_FLOAT32, 1, &line->count));
  made.view = *like;
  for (uint32_t other = 0; other < like->rank; other++) made.view.strides[other] = other == axis;
  return made;
}

static bool scale_weights(const match *m, const channel_weights *weights, const coefficients *line,
                          proposal *product) {
  const ir_view *view = &weights->tensor.view, *original = &product->inputs[1].view;
  graph_tensor factors = add_along(m, line, line->scales, view, weights->axis);
  if (weights->group_axis != PML_NONE)
    factors.view.strides[weights->group_axis] = view->sizes[weights->axis];
  graph_tensor scaled = rewriter_add(
      m->graph, m->root,
      &(proposal){ELEMENT_WISE(MULTIPLY), dense_like(view), {weights->tensor, factors}});
  if (!graph_tensor_present(&scaled) || !rewriter_first_taker(m->graph, scaled.source.node))
    return false;
  if (weights->group_axis == PML_NONE)
    scaled.view = ir_view_broadcast(&scaled.view, original->rank, original->sizes);
  else if (ir_view_element_count(view) == ir_view_element_count(original))
    scaled.view = dense_like(original).view;
  else
    return false;
  product->inputs[1] = scaled;
  return true;
}

static bool offer_folded(const affine_chain *chain, uint32_t node) {
  const match *m = &chain->match;
  proposal product;
  coefficients line;
  graph_tensor result = rewriter_output(m->graph, m->root);
  if (!rewriter_restate(m->graph, node, &product)) return false;
  const ir_view written = product.output.view;
  channel_weights weights = weights_of(m->graph, &product);
  if (ir_view_element_count(&written) != ir_view_element_count(&result.view) ||
      !ir_view_translate(&written, &chain->start.view, &result.view, &result.view) ||
      !constant_of(m->graph, &weights.tensor) || !find_coefficients(chain, &product, &line) ||
      !can_scale(m->graph, &weights, line.count) || !scale_weights(m, &weights, &line, &product))
    return false;
  if (line.shifted)
    set_bias(&product, add_along(m, &line, line.shifts, &written, channel_axis_of(&product)));
  product.output = result;
  field_set_pointer(&product.fields, fused_activation_field(product.type), chain->activation);
  return match_offer(m, &product, 1, &node);
}

bool fold_into_weights(rewriter *graph, uint32_t root) {
  if (!is_link(rewriter_desc(graph, root)->type)) return false;
  affine_chain chain = {{graph, root}, rewriter_output(graph, root)};
  uint32_t product = chain.start.view.type == PML_FLOAT32 ? find_product(&chain) : PML_NONE;
  uint32_t node_count = graph->nodes.count;
  if (product != PML_NONE && offer_folded(&chain, product)) return true;
  rewriter_discard(graph, node_count);
  return false;
}
