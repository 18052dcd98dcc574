#include "providers/cpu/dense/layout.h"

bool dense_runs_along(const ir_view *view, uint32_t axis) {
  for (uint32_t i = 0; i < view->rank; i++)
    if (view->sizes[i] > 1 && (i == axis ? view->strides[i] != 1 : view->strides[i] < 0))
      return false;
  return true;
}

bool dense_has_even_rows(const ir_view *view, uint32_t column_axis, size_t *out_row_stride) {
  *out_row_stride = 0;
  if (!dense_runs_along(view, column_axis)) return false;
  int64_t stride = 0, rows = 1;
  for (uint32_t axis = view->rank; axis-- > 0;) {
    if (axis == column_axis || view->sizes[axis] == 1) continue;
    if (rows == 1) stride = view->strides[axis];
    if (view->strides[axis] != stride * rows) return false;
    rows *= view->sizes[axis];
  }
  *out_row_stride = (size_t)stride;
  return true;
}

ir_view dense_stage(cpu_compiler *compiler, const ir_view *view, uint32_t axis) {
  if (!ir_view_present(view) || dense_is_readable(view, axis)) return *view;
  ir_view distinct = *view;
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i < view->rank; i++) {
    if (i != axis && view->strides[i] == 0) distinct.sizes[i] = 1;
    order[i] = i + 1 == view->rank ? axis : i + (i >= axis);
  }
  ir_view copy = ir_new_tensor_like(compiler->program, &distinct, REAL_TYPE, order);
  ir_emit_copy(compiler->program, &copy, &distinct);
  return ir_view_broadcast(&copy, view->rank, view->sizes);
}

ir_view dense_new_buffer(cpu_compiler *compiler, uint64_t count) {
  uint64_t vectors = divide_up(count, VECTOR_LANES);
  if (vectors > UINT32_MAX) compiler->program->arena.failed = true;
  uint32_t sizes[] = {(uint32_t)MIN(vectors, UINT32_MAX), VECTOR_LANES};
  return ir_new_tensor(compiler->program, REAL_TYPE, 2, sizes);
}

ir_view dense_swap_last_axes(const ir_view *view) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < view->rank; axis++)
    order[axis] = axis + 2 < view->rank ? axis : 2 * view->rank - 3 - axis;
  return ir_view_permute(view, view->rank, order);
}

void dense_start_draft(dense_draft *draft, const ir_step *step) {
  draft->step = *step;
  for (uint32_t i = 0; i < step->input_count; i++) draft->inputs[i] = step->inputs[i];
  for (uint32_t i = 0; i < step->output_count; i++) draft->outputs[i] = step->outputs[i];
  for (uint32_t i = 0; i < step->expression.operand_count; i++)
    draft->operands[i] = step->expression.operands[i];
  draft->step.inputs = draft->inputs;
  draft->step.outputs = draft->outputs;
  draft->step.expression.operands = draft->operands;
}
