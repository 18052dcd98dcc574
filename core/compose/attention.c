/* Recognizes softmax(scale * q x k' + mask) x v. The search runs over the scores' index space,
 * {batch..., queries, keys}, which is that of the second product's left operand. */
#include "core/compose/patterns.h"

enum { QUERY, KEY, VALUE, MASK, OUTPUT, TENSOR_COUNT };

typedef struct attention {
  match match;
  graph_tensor tensors[TENSOR_COUNT];
  uint32_t products[2];
  double scale;
  bool guarded;
  bool fused_softmax; /* it is the first product's activation */
} attention;

static ir_view with_axis_last(const ir_view *view, uint32_t axis) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i < view->rank; i++) order[i] = i + 1 == view->rank ? axis : i + (i >= axis);
  return ir_view_permute(view, view->rank, order);
}

/* Input `side` of a Gemm, as it is multiplied. */
static graph_tensor matrices_of(const rewriter *graph, uint32_t node, uint32_t side) {
  const pml_gemm_desc *gemm = rewriter_desc(graph, node)->desc;
  graph_tensor tensor = rewriter_input(graph, node, side);
  if (side ? gemm->trans_b : gemm->trans_a)
    tensor.view = with_axis_last(&tensor.view, tensor.view.rank - 2);
  return tensor;
}

/* One operand of the first product as {batch..., own axis, depth}. `side` is 0 for the left one. */
static bool trace_operand(const match *m, const graph_tensor *scores, uint32_t product,
                          uint32_t side, graph_tensor *out_tensor) {
  const graph_tensor operand = matrices_of(m->graph, product, side);
  uint32_t depth_axis = operand.view.rank - 1 - side, rank = scores->view.rank;
  graph_tensor first_column = operand;
  first_column.view.sizes[depth_axis] = 1;
  if (!match_translate(m, scores, product, first_column, out_tensor)) return false;
  ir_view *view = &out_tensor->view;
  uint32_t own = rank - 2 + side, other = rank - 1 - side;
  if (view->strides[other]) return false;
  view->sizes[rank - 2] = view->sizes[own];
  view->strides[rank - 2] = view->strides[own];
  view->sizes[rank - 1] = operand.view.sizes[depth_axis];
  view->strides[rank - 1] = operand.view.strides[depth_axis];
  return true;
}

static bool match_product(attention *found, graph_tensor scores) {
  match *m = &found->match;
  found->scale = 1;
  bool scaled = match_scaling(m, &scores, &scores, &found->scale);
  uint32_t node = found->products[0] = match_producer(m, &scores);
  if (node == PML_NONE || rewriter_desc(m->graph, node)->type != PML_OPERATOR_GEMM) return false;
  const pml_gemm_desc *gemm = rewriter_desc(m->graph, node)->desc;
  graph_tensor *mask = &found->tensors[MASK];
  if (gemm->c && (scaled || gemm->beta != 1 || graph_tensor_present(mask) ||
                  !match_translate(m, &scores, node, rewriter_input(m->graph, node, 2), mask)))
    return false;
  found->scale *= gemm->alpha;
  return !gemm->fused_activation != found->fused_softmax && is_movable_factor(found->scale) &&
         trace_operand(m, &scores, node, 0, &found->tensors[QUERY]) &&
         trace_operand(m, &scores, node, 1, &found->tensors[KEY]);
}

static bool match_masked_product(attention *found, const graph_tensor *scores) {
  graph_tensor sides[2];
  if (!match_operation(&found->match, scores, ELEMENT_WISE(ADD), sides))
    return match_product(found, *scores);
  for (uint32_t side = 0; side < 2; side++) {
    attention attempt = *found;
    attempt.tensors[MASK] = sides[!side];
    if (!match_product(&attempt, sides[side])) continue;
    *found = attempt;
    return true;
  }
  return false;
}

/* Looks through `isnan(p) ? 0 : p`, which PyTorch puts after the softmax. */
static void match_guard(attention *found, graph_tensor *weights) {
  match attempt = found->match;
  graph_tensor choice[3], tested;
  double filler;
  if (!match_operation(&attempt, weights, ELEMENT_WISE(IF), choice) ||
      !match_operation(&attempt, &choice[0], ELEMENT_WISE(IS_NAN), &tested) ||
      !is_one_number(attempt.graph, &choice[1], &filler) || filler != 0 ||
      !same_elements(attempt.graph, &tested, &choice[2]))
    return;
  *weights = tested;
  found->match = attempt;
  found->guarded = true;
}

/* PML_NONE unless the desc is a softmax over one axis. */
static uint32_t softmax_axis(const pml_operator_desc *desc, uint32_t rank) {
  if (desc && desc->type == PML_OPERATOR_ACTIVATION_SOFTMAX) return rank - 1;
  if (!desc || desc->type != PML_OPERATOR_ACTIVATION_SOFTMAX1) return PML_NONE;
  const pml_activation_softmax1_desc *softmax = desc->desc;
  return softmax->axis_count == 1 ? softmax->axes[0] : PML_NONE;
}

/* Gives each element its index on the last axis. */
static ir_view column_numbers(const ir_view *like) {
  ir_view numbers = ir_view_dense(0, PML_UINT32, 1, &like->sizes[like->rank - 1]);
  return ir_view_broadcast(&numbers, like->rank, like->sizes);
}

/* The softmax's input, provided that its rows are exactly the last axis of `weights`. */
static bool match_softmax(attention *found, graph_tensor weights, graph_tensor *out_scores) {
  match *m = &found->match;
  uint32_t node = match_producer(m, &weights);
  if (node == PML_NONE) return false;
  const pml_operator_desc *desc = rewriter_desc(m->graph, node);
  found->fused_softmax = desc->type == PML_OPERATOR_GEMM;
  if (found->fused_softmax) desc = ((const pml_gemm_desc *)desc->desc)->fused_activation;
  const graph_tensor output = rewriter_output(m->graph, node);
  uint32_t axis = softmax_axis(desc, output.view.rank);
  if (axis == PML_NONE) return false;
  ir_view rows = with_axis_last(&output.view, axis), columns = column_numbers(&rows);
  ir_view keys = column_numbers(&weights.view), reached;
  return keys.sizes[keys.rank - 1] == rows.sizes[rows.rank - 1] &&
         ir_view_translate(&weights.view, &rows, &columns, &reached) &&
         ir_view_equal(&reached, &keys) &&
         match_translate(m, &weights, node,
                         found->fused_softmax ? output : rewriter_input(m->graph, node, 0),
                         out_scores);
}

/* Exporters often scale the queries and the keys instead of the scores. */
static void absorb_scale(attention *found, graph_tensor *operand) {
  match attempt = found->match;
  graph_tensor unscaled;
  double factor;
  if (!match_scaling(&attempt, operand, &unscaled, &factor) ||
      !is_movable_factor(found->scale * factor))
    return;
  *operand = unscaled;
  found->scale *= factor;
  found->match = attempt;
}

static bool make_two_batch_axes(attention *found) {
  static const uint32_t orders[][4] = {{PML_NONE, PML_NONE, 0, 1}, {PML_NONE, 0, 1, 2}};
  ir_view *views[TENSOR_COUNT];
  uint32_t count = 0, batch_rank = found->tensors[OUTPUT].view.rank - 2;
  for (uint32_t i = 0; i < TENSOR_COUNT; i++)
    if (graph_tensor_present(&found->tensors[i])) views[count++] = &found->tensors[i].view;
  if (batch_rank > 2) batch_rank = ir_views_coalesce(views, count, 0, batch_rank);
  for (uint32_t i = 0; i < count && batch_rank < 2; i++)
    *views[i] = ir_view_permute(views[i], 4, orders[batch_rank]);
  return batch_rank <= 2;
}

bool compose_attention(rewriter *graph, uint32_t root) {
  if (rewriter_desc(graph, root)->type != PML_OPERATOR_GEMM) return false;
  const pml_gemm_desc *last = rewriter_desc(graph, root)->desc;
  if (last->alpha != 1 || last->c || last->fused_activation) return false;
  attention found = {
      {graph, root, 1, {root}},
      {[VALUE] = matrices_of(graph, root, 1), [OUTPUT] = rewriter_output(graph, root)},
      {[1] = root}};
  graph_tensor weights = matrices_of(graph, root, 0), scores, *tensors = found.tensors;
  match_guard(&found, &weights);
  if (!match_softmax(&found, weights, &scores) || !match_masked_product(&found, &scores) ||
      !match_is_private(&found.match) || !make_two_batch_axes(&found))
    return false;
  absorb_scale(&found, &tensors[QUERY]);
  absorb_scale(&found, &tensors[KEY]);
  proposal whole = {PML_OPERATOR_ATTENTION,
                    tensors[OUTPUT],
                    {tensors[QUERY], tensors[KEY], tensors[VALUE], tensors[MASK]}};
  *(pml_attention_desc *)&whole.fields = (pml_attention_desc){.scale = (float)found.scale,
                                                              .left_window = PML_NONE,
                                                              .right_window = PML_NONE,
                                                              .zeroes_nan_rows = found.guarded};
  return fits_a_field(found.scale, weights.view.type) &&
         match_offer(&found.match, &whole, COUNT_OF(found.products), found.products);
}
