/* Operators that work along some axes: reductions, normalizations, TopK and scans. */
#include "providers/common/lower/lower.h"

static uint32_t axis_set(uint32_t count, const uint32_t *axes) {
  uint32_t set = 0;
  for (uint32_t i = 0; i < count; i++) set |= 1u << axes[i];
  return set;
}

/* The axes of a tensor as {outer..., row...}, with none of size 1 unless a group is empty. */
typedef struct row_order {
  uint32_t rank, row_rank;
  uint32_t axes[PML_MAX_RANK + 1];
} row_order;

static uint32_t append_group(row_order *order, const ir_view *view, uint32_t set) {
  uint32_t first = order->rank;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if ((set >> axis & 1) && view->sizes[axis] > 1) order->axes[order->rank++] = axis;
  if (order->rank == first) order->axes[order->rank++] = PML_NONE;
  return order->rank - first;
}

static row_order order_rows(const ir_view *view, uint32_t row_axes) {
  row_order order = {0};
  append_group(&order, view, ~row_axes);
  order.row_rank = append_group(&order, view, row_axes);
  return order;
}

static ir_view arrange(const ir_view *view, const row_order *order) {
  return ir_view_permute(view, order->rank, order->axes);
}

/* A row over all eight axes leaves no room for the outer axis, so it is copied out flat. */
static bool needs_flattening(const row_order *order) {
  return order->rank > PML_MAX_RANK;
}

static ir_view as_one_row(const ir_view *dense) {
  const uint32_t sizes[] = {1, (uint32_t)ir_view_element_count(dense)};
  return ir_view_dense(dense->buffer, dense->type, 2, sizes);
}

static ir_view flatten(ir_program *program, const ir_view *view) {
  ir_view dense = ir_new_tensor_like(program, view, view->type, NULL);
  ir_emit_copy(program, &dense, view);
  return as_one_row(&dense);
}

void emit_reduction(ir_program *program, const ir_view *input, const ir_view *output, uint32_t axes,
                    ir_reduction reduction) {
  row_order order = order_rows(input, axes);
  bool flat = needs_flattening(&order);
  if (flat) order = (row_order){2, 1, {0, 1}};
  ir_view source = flat ? flatten(program, input) : arrange(input, &order);
  ir_view destination = arrange(output, &order);
  reduction.row_rank = order.row_rank;
  ir_emit(program, &(ir_step){IR_REDUCE, 1, 1, &source, &destination, .reduction = reduction});
}

void lower_reduce(const lowering *node) {
  const pml_reduce_desc *desc = node->desc;
  emit_reduction(node->program, node->inputs, node->outputs, axis_set(desc->axis_count, desc->axes),
                 (ir_reduction){.function = desc->function});
}

void lower_arg_extreme(const lowering *node) {
  const pml_arg_extreme_desc *desc = node->desc;
  ir_reduction reduction = {.function = node->type == PML_OPERATOR_ARGMAX ? PML_REDUCE_ARGMAX
                                                                          : PML_REDUCE_ARGMIN,
                            .last_tie_wins = desc->axis_direction == PML_AXIS_DECREASING};
  emit_reduction(node->program, node->inputs, node->outputs, axis_set(desc->axis_count, desc->axes),
                 reduction);
}

static void emit_normalization(ir_program *program, const ir_view *input, const ir_view *output,
                               uint32_t axes, ir_normalization_function function, double epsilon) {
  row_order order = order_rows(input, axes);
  bool flat = needs_flattening(&order);
  ir_view dense = flat ? ir_new_tensor_like(program, output, output->type, NULL) : *output;
  ir_view source = flat ? flatten(program, input) : arrange(input, &order);
  ir_view destination = flat ? as_one_row(&dense) : arrange(output, &order);
  ir_formula f;
  formula_start(&f, program);
  formula_emit(program, &f, formula_result(&f, input->type),
               &(ir_step){IR_NORMALIZE, 1, 1, &source, &destination,
                          .normalization = {flat ? 1 : order.row_rank, function, epsilon}});
  if (flat) ir_emit_copy(program, output, &dense);
}

void lower_softmax(const lowering *node) {
  const pml_axes_activation_desc *desc = node->desc;
  pml_operator_type type = node->type;
  bool logarithmic =
      type == PML_OPERATOR_ACTIVATION_LOG_SOFTMAX || type == PML_OPERATOR_ACTIVATION_LOG_SOFTMAX1;
  bool hard = type == PML_OPERATOR_ACTIVATION_HARDMAX || type == PML_OPERATOR_ACTIVATION_HARDMAX1;
  bool has_axes = type == PML_OPERATOR_ACTIVATION_SOFTMAX1 ||
                  type == PML_OPERATOR_ACTIVATION_LOG_SOFTMAX1 ||
                  type == PML_OPERATOR_ACTIVATION_HARDMAX1;
  uint32_t axes =
      has_axes ? axis_set(desc->axis_count, desc->axes) : 1u << (node->inputs->rank - 1);
  emit_normalization(node->program, node->inputs, node->outputs, axes,
                     hard          ? IR_HARDMAX
                     : logarithmic ? IR_LOG_SOFTMAX
                                   : IR_SOFTMAX,
                     0);
}

/* The earlier versions, restated as the latest. Tensors come from the node's slots. */
static pml_mean_variance_normalization2_desc latest_mean_variance_desc(const lowering *node) {
  static const uint32_t all_but_batch[] = {1, 2, 3, 4, 5, 6, 7};
  if (node->type == PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION) {
    const pml_mean_variance_normalization_desc *desc = node->desc;
    uint32_t skipped = desc->cross_channel ? 0 : 1;
    return (pml_mean_variance_normalization2_desc){.axis_count = node->inputs->rank - 1 - skipped,
                                                   .axes = all_but_batch + skipped,
                                                   .use_mean = true,
                                                   .use_variance = desc->normalize_variance,
                                                   .epsilon = desc->epsilon,
                                                   .fused_activation = desc->fused_activation};
  }
  if (node->type == PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1) {
    const pml_mean_variance_normalization1_desc *desc = node->desc;
    return (pml_mean_variance_normalization2_desc){.axis_count = desc->axis_count,
                                                   .axes = desc->axes,
                                                   .use_mean = true,
                                                   .use_variance = desc->normalize_variance,
                                                   .epsilon = desc->epsilon,
                                                   .fused_activation = desc->fused_activation};
  }
  return *(const pml_mean_variance_normalization2_desc *)node->desc;
}

/* Scale, bias and activation are a map of their own, which fusion then makes the epilogue. */
void lower_mean_variance_normalization(const lowering *node) {
  pml_mean_variance_normalization2_desc desc = latest_mean_variance_desc(node);
  const ir_view *scale = &node->inputs[1], *bias = &node->inputs[2], *output = &node->outputs[0];
  ir_view normalized = node->inputs[0];
  if (desc.use_mean || desc.use_variance) {
    normalized = ir_new_tensor_like(node->program, output, ir_register_type(output->type), NULL);
    emit_normalization(node->program, node->inputs, &normalized,
                       axis_set(desc.axis_count, desc.axes),
                       !desc.use_variance ? IR_CENTER
                       : desc.use_mean    ? IR_STANDARDIZE
                                          : IR_ROOT_MEAN_SQUARE,
                       desc.epsilon);
  }
  ir_formula f;
  formula_start(&f, node->program);
  ir_term value = formula_load(&f, &normalized);
  if (ir_view_present(scale))
    value = formula_binary(&f, IR_MULTIPLY, value, formula_load_stretched(&f, scale, output));
  if (ir_view_present(bias))
    value = formula_binary(&f, IR_ADD, value, formula_load_stretched(&f, bias, output));
  formula_emit_map(node->program, &f, lower_activation(&f, desc.fused_activation, value), output);
}

void lower_lp_normalization(const lowering *node) {
  const pml_lp_normalization_desc *desc = node->desc;
  emit_normalization(node->program, node->inputs, node->outputs, 1u << desc->axis,
                     desc->p == 1 ? IR_L1_NORMALIZE : IR_L2_NORMALIZE, desc->epsilon);
}

static void emit_top_k(const lowering *node, uint32_t axis, bool smallest_first) {
  row_order order = order_rows(node->inputs, 1u << axis);
  ir_view input = arrange(node->inputs, &order);
  ir_view outputs[] = {arrange(&node->outputs[0], &order), arrange(&node->outputs[1], &order)};
  ir_emit(node->program,
          &(ir_step){IR_TOP_K, 1, 2, &input, outputs, .smallest_first = smallest_first});
}

void lower_top_k(const lowering *node) {
  const pml_top_k_desc *desc = node->desc;
  const pml_top_k1_desc *directed = node->desc;
  if (node->type == PML_OPERATOR_TOP_K)
    emit_top_k(node, desc->axis, false);
  else
    emit_top_k(node, directed->axis, directed->axis_direction == PML_AXIS_INCREASING);
}

void lower_scan(const lowering *node) {
  const pml_cumulative_desc *desc = node->desc;
  row_order order = order_rows(node->inputs, 1u << desc->axis);
  ir_view input = arrange(node->inputs, &order), output = arrange(node->outputs, &order);
  if (desc->axis_direction == PML_AXIS_DECREASING) {
    input = ir_view_reverse(&input, input.rank - 1);
    output = ir_view_reverse(&output, output.rank - 1);
  }
  bool product = node->type == PML_OPERATOR_CUMULATIVE_PRODUCT;
  ir_emit(node->program,
          &(ir_step){IR_SCAN, 1, 1, &input, &output, .scan = {product, desc->exclusive != 0}});
}
