/* Joins of two maps that work on parts of one tensor, as in a rotary embedding, become one map that
 * selects by position. That one can then be fused like any other. */
#include "base/data_type.h"
#include "providers/common/formula.h"
#include "providers/common/optimize/optimize.h"

/* Both halves are computed for every element. */
enum { MOST_INSTRUCTIONS = 24 };

static bool share_a_source(const dataflow *flow, const ir_expression *a, const ir_expression *b) {
  for (uint32_t i = 0; i < a->operand_count; i++)
    for (uint32_t j = 0; j < b->operand_count; j++)
      if (a->operands[i].buffer == b->operands[j].buffer &&
          !ir_is_weight(flow->program, &a->operands[i]))
        return true;
  return false;
}

/* Only those of a last axis, so that the axes of images keep their meaning for layouts. */
static bool are_halves(const dataflow *flow, const ir_step *low, const ir_step *high) {
  if (!low || low->kind != IR_MAP) return false;
  ir_view moved = *low->outputs;
  moved.offset = high->outputs->offset;
  int64_t gap = moved.offset - low->outputs->offset;
  return ir_view_equal(&moved, high->outputs) && gap > 0 && gap <= moved.sizes[moved.rank - 1] &&
         moved.rank < PML_MAX_RANK && data_type_is_float(moved.type) &&
         !(ir_step_is_copy(low) && ir_step_is_copy(high)) &&
         low->expression.instruction_count + high->expression.instruction_count <=
             MOST_INSTRUCTIONS &&
         share_a_source(flow, &low->expression, &high->expression) &&
         ir_views_are_disjoint(low->outputs, high->outputs);
}

/* With a new first axis over the two halves. */
static ir_view doubled(const ir_view *view, int64_t stride) {
  uint32_t sizes[PML_MAX_RANK] = {2};
  for (uint32_t axis = 0; axis < view->rank; axis++) sizes[axis + 1] = view->sizes[axis];
  ir_view both = ir_view_broadcast(view, view->rank + 1, sizes);
  both.strides[0] = stride;
  return both;
}

static ir_term import_half(ir_formula *f, const ir_expression *half) {
  ir_view operands[IR_MAX_OPERANDS];
  for (uint32_t i = 0; i < half->operand_count; i++) operands[i] = doubled(&half->operands[i], 0);
  return formula_import(f, half, operands, PML_NONE, 0);
}

/* Makes the runs of `period` elements in one of a step's views end where an axis does. */
static void split_axis_at(ir_step *map, const ir_view *view, int64_t period) {
  for (uint32_t axis = 0; axis < view->rank && view->rank < PML_MAX_RANK; axis++) {
    int64_t stride = view->strides[axis], inner = stride > 0 ? period / stride : 0;
    if (inner <= 1 || period % stride || inner >= view->sizes[axis] || view->sizes[axis] % inner)
      continue;
    for (uint32_t i = 0; i < ir_step_view_count(map); i++)
      *ir_step_view(map, i) = ir_view_split_axis(ir_step_view(map, i), axis, (uint32_t)inner);
    return;
  }
}

static bool merge(dataflow *flow, uint32_t low_position, uint32_t position, ir_formula *f) {
  const ir_step *low = flow->steps.items[low_position], *high = flow->steps.items[position];
  int64_t gap = high->outputs->offset - low->outputs->offset;
  ir_view output = doubled(low->outputs, gap);
  ir_view side = ir_view_dense(IR_COUNTER, PML_UINT32, output.rank, output.sizes);
  for (uint32_t axis = 0; axis < side.rank; axis++) side.strides[axis] = axis == 0;
  formula_start(f, flow->program);
  ir_term low_value = import_half(f, &low->expression);
  ir_term high_value = import_half(f, &high->expression);
  ir_step both = {IR_MAP,  0,
                  1,       NULL,
                  &output, .origin = ir_origin_union(flow->program, low->origin, high->origin)};
  if (!formula_finish(f, formula_select(f, formula_load(f, &side), high_value, low_value),
                      &both.expression) ||
      !dataflow_replace(flow, position, &both))
    return false;
  dataflow_remove(flow, low_position);

  buffer_use *use = &flow->uses[output.buffer];
  use->write_count = 1;
  for (const buffer_access *reader = use->accesses; reader; reader = reader->next) {
    if (reader->position <= position || reader->step->kind != IR_MAP ||
        reader->step != flow->steps.items[reader->position])
      continue;
    split_axis_at(reader->step, reader->view, gap);
    split_axis_at(reader->step, reader->view, 2 * gap);
  }
  return true;
}

void merge_halves(dataflow *flow) {
  ir_formula *formula = ARENA_NEW(&flow->scratch, ir_formula, 1);
  if (!formula || !flow->program->target.launches_are_costly) return;
  bool merged = false;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    const ir_step *high = flow->steps.items[position];
    if (!high || high->kind != IR_MAP) continue;
    const buffer_use *use = &flow->uses[high->outputs->buffer];
    if (use->write_count == 2 && use->writer == position &&
        are_halves(flow, flow->steps.items[use->accesses->position], high))
      merged |= merge(flow, use->accesses->position, position, formula);
  }
  if (merged) fuse_maps(flow);
}
