/* Lets a convolution pad its own input, in place of a Padding with zeros before it. */
#include <float.h>

#include "base/data_type.h"
#include "providers/common/optimize/known.h"
#include "providers/common/optimize/optimize.h"

static bool fills_with_zero(const ir_step *step) {
  if (step->kind != IR_MAP) return false;
  const ir_instruction *value = ir_expression_value(&step->expression);
  return value->opcode == IR_CONSTANT && scalar_to_double(value->type, value->value) == 0;
}

/* The copy that writes the buffer last, if all else that writes it fills with zeros. */
static const ir_step *copy_among_zeros(const dataflow *flow, const ir_view *padded) {
  const buffer_use *use = &flow->uses[padded->buffer];
  const ir_step *copy = use->write_count > 1 ? flow->steps.items[use->writer] : NULL;
  if (!copy || !ir_step_is_copy(copy) || copy->outputs->type != padded->type) return NULL;
  for (const buffer_access *at = use->accesses; at->position < use->writer; at = at->next)
    if (at->view->type != padded->type || !fills_with_zero(at->step)) return NULL;
  return copy;
}

/* Narrows `box`, a part of `whole`, to the indices along one axis at which `part` lies. */
static bool narrow_to(const ir_view *part, const ir_view *whole, uint32_t axis, ir_view *box,
                      uint32_t *out_start) {
  ir_view indices = *whole;
  indices.offset = 0;
  for (uint32_t i = 0; i < indices.rank; i++) indices.strides[i] = i == axis;
  if (!ir_view_translate(part, whole, &indices, &indices)) return false;
  int64_t first, last;
  ir_view_bounds(&indices, &first, &last);
  *box = ir_view_slice(box, axis, (uint32_t)first, (uint32_t)(last - first + 1));
  *out_start = (uint32_t)first;
  return true;
}

static void fold_into(dataflow *flow, uint32_t position) {
  const ir_step *convolution = flow->steps.items[position];
  const ir_view *padded = &convolution->inputs[0];
  const ir_step *copy = copy_among_zeros(flow, padded);
  /* A kernel may skip its own padding, which would lose the NaN of zero times infinity. */
  if (!copy || !is_known_within(flow->program, &convolution->inputs[1], 0, DBL_MAX)) return;
  ir_view inputs[] = {*padded, convolution->inputs[1]};
  ir_step folded = *convolution;
  folded.inputs = inputs;
  for (uint32_t i = 0, start; i < 3; i++) {
    if (!narrow_to(copy->outputs, padded, 2 + i, &inputs[0], &start) ||
        __builtin_add_overflow(folded.window.padding[i], start, &folded.window.padding[i]))
      return;
  }
  /* This fails unless the copy covers the whole box. */
  if (!ir_view_translate(&inputs[0], copy->outputs, copy->expression.operands, &inputs[0])) return;
  folded.origin = ir_origin_union(flow->program, copy->origin, convolution->origin);
  dataflow_replace(flow, position, &folded);
}

void fold_padding(dataflow *flow) {
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    const ir_step *step = flow->steps.items[position];
    if (step && ir_step_is_float_product(step, IR_CONVOLUTION) && !step->window.transposed)
      fold_into(flow, position);
  }
}
