/* Turns transposes, slices, broadcasts, splits and joins into views. */
#include "base/data_type.h"
#include "providers/common/optimize/optimize.h"

/* Readers of a copy read its source instead. */
void read_through_copies(dataflow *flow) {
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    for (uint32_t i = 0; step && i < ir_step_read_count(step); i++) {
      ir_view *view = ir_step_read(step, i);
      const ir_step *copy = dataflow_producer(flow, view);
      if (copy && ir_step_is_copy(copy))
        dataflow_translate(step, view, &copy->outputs[0], &copy->expression.operands[0], view);
    }
  }
}

/* Exporters widen 16-bit floats before a norm, which computes in float32 either way. */
void read_through_casts(dataflow *flow) {
  if (!flow->program->target.launches_are_costly) return;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    if (!step || step->kind != IR_NORMALIZE || step->inputs->type != PML_FLOAT32) continue;
    const ir_step *cast = dataflow_producer(flow, step->inputs);
    if (cast && cast->kind == IR_MAP && cast->expression.instruction_count == 1 &&
        cast->expression.operand_count == 1 &&
        data_type_is_16_bit_float(cast->expression.operands->type))
      ir_view_translate(step->inputs, cast->outputs, cast->expression.operands, step->inputs);
  }
}

static bool keeps_fastest_axis(const ir_view *source, const ir_view *destination) {
  for (uint32_t axis = 0; axis < source->rank; axis++)
    if (source->sizes[axis] > 1 && source->strides[axis] == 1 && destination->strides[axis] != 1)
      return false;
  return true;
}

/* A scatter changes its destination, which other readers of the source must not see. */
static bool can_absorb(const dataflow *flow, const ir_step *copy) {
  const ir_program *program = flow->program;
  const ir_view *source = &copy->expression.operands[0], *destination = &copy->outputs[0];
  if (!ir_is_intermediate(program, source->buffer) || ir_is_weight(program, source)) return false;
  const ir_step *last_writer = flow->steps.items[flow->uses[destination->buffer].writer];
  return (!last_writer || last_writer->kind != IR_SCATTER) &&
         keeps_fastest_axis(source, destination);
}

/* A buffer that is copied whole, as into a join or an output, lives at the destination instead.
 * Going backward moves each view once, however deeply joins nest. */
void write_through_copies(dataflow *flow) {
  bool *settled = ARENA_NEW(&flow->scratch, bool, flow->buffer_count);
  for (uint32_t position = flow->steps.count; settled && position-- > 0;) {
    const ir_step *copy = flow->steps.items[position];
    if (!copy || !ir_step_is_copy(copy)) continue;
    const ir_view *source = &copy->expression.operands[0], *destination = &copy->outputs[0];
    if (settled[source->buffer] || source->buffer == destination->buffer || !can_absorb(flow, copy))
      continue;
    /* One try for each buffer keeps the work linear. One that others moved into stays put. */
    settled[source->buffer] = true;
    if (!dataflow_move_buffer(flow, source, destination, copy, true)) continue;
    settled[destination->buffer] = true;
    flow->steps.items[position] = NULL;
  }
}
