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

/* Whether its elements are written twice, so that no other buffer can live in it. A scatter's
 * changes would reach that buffer's readers, and a fill would wipe out what was written early. */
static bool is_rewritten(const dataflow *flow, uint32_t buffer) {
  const buffer_use *use = &flow->uses[buffer];
  if (!use->write_count) return false;
  const ir_step *first = use->accesses->step;
  uint64_t bytes = ir_view_element_count(first->outputs) * data_type_size(first->outputs->type);
  return flow->steps.items[use->writer]->kind == IR_SCATTER ||
         (use->write_count > 1 && first->kind == IR_MAP && !first->expression.operand_count &&
          bytes >= flow->program->buffers.items[buffer].size);
}

static bool can_absorb(const ir_program *program, const ir_view *source,
                       const ir_view *destination) {
  return ir_is_intermediate(program, source->buffer) && !ir_is_weight(program, source) &&
         source->buffer != destination->buffer && keeps_fastest_axis(source, destination);
}

/* A buffer that is copied whole, as into a join or an output, lives at the destination instead.
 * Going backward moves each view once, however deeply joins nest. */
void write_through_copies(dataflow *flow) {
  bool *settled = ARENA_NEW(&flow->scratch, bool, flow->buffer_count);
  bool *rewritten = ARENA_NEW(&flow->scratch, bool, flow->buffer_count);
  if (!settled || !rewritten) return;
  for (uint32_t buffer = 0; buffer < flow->buffer_count; buffer++)
    rewritten[buffer] = is_rewritten(flow, buffer);
  for (uint32_t position = flow->steps.count; position-- > 0;) {
    const ir_step *copy = flow->steps.items[position];
    if (!copy || !ir_step_is_copy(copy)) continue;
    const ir_view *source = &copy->expression.operands[0], *destination = &copy->outputs[0];
    if (settled[source->buffer] || rewritten[destination->buffer] ||
        !can_absorb(flow->program, source, destination))
      continue;
    /* One try for each buffer keeps the work linear. One that others moved into stays put. */
    uint32_t moved = source->buffer;
    settled[moved] = true;
    if (!dataflow_move_buffer(flow, source, destination, copy, true)) continue;
    settled[destination->buffer] = true;
    rewritten[destination->buffer] = rewritten[moved];
    flow->steps.items[position] = NULL;
  }
}
