#include "providers/common/optimize/dataflow.h"

static bool is_needed(const dataflow *flow, const ir_step *step) {
  for (uint32_t i = 0; i < step->output_count; i++) {
    uint32_t buffer = step->outputs[i].buffer;
    if (ir_view_present(&step->outputs[i]) &&
        (!ir_is_intermediate(flow->program, buffer) || flow->uses[buffer].read_count))
      return true;
  }
  return false;
}

static void note_accesses(dataflow *flow, uint32_t position) {
  ir_step *step = flow->steps.items[position];
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    ir_view *view = ir_step_view(step, i);
    buffer_access *entry =
        ir_view_has_memory(view) ? ARENA_NEW(&flow->scratch, buffer_access, 1) : NULL;
    if (!entry) continue;
    buffer_use *use = &flow->uses[view->buffer];
    *entry = (buffer_access){use->accesses, step, view, position};
    use->accesses = entry;
    if (i < ir_step_read_count(step))
      use->read_count++;
    else if (!use->write_count++)
      use->writer = position;
  }
}

bool dataflow_begin(ir_program *program, dataflow *flow) {
  *flow = (dataflow){.program = program,
                     .scratch = {.allocator = program->arena.allocator},
                     .steps = ir_take_steps(program),
                     .buffer_count = program->buffers.count};
  flow->uses = ARENA_NEW(&flow->scratch, buffer_use, flow->buffer_count);
  for (uint32_t position = flow->steps.count; flow->uses && position-- > 0;) {
    if (is_needed(flow, flow->steps.items[position]))
      note_accesses(flow, position);
    else
      flow->steps.items[position] = NULL;
  }
  return !flow->scratch.failed;
}

void dataflow_end(dataflow *flow) {
  ir_program *program = flow->program;
  if (!flow->re_emitted) {
    program->steps = flow->steps;
    program->steps.count = 0;
    for (uint32_t i = 0; i < flow->steps.count; i++) ir_append(program, flow->steps.items[i]);
  }
  program->origin = NULL;
  program->arena.failed |= flow->scratch.failed;
  arena_release(&flow->scratch);
}

static buffer_use *use_of(const dataflow *flow, const ir_view *view) {
  return ir_view_present(view) && view->buffer < flow->buffer_count ? &flow->uses[view->buffer]
                                                                    : NULL;
}

ir_step *dataflow_producer(const dataflow *flow, const ir_view *view) {
  const buffer_use *use = use_of(flow, view);
  if (!use || use->write_count != 1) return NULL;
  return flow->program->buffers.items[view->buffer].starts_filled ? NULL
                                                                  : flow->steps.items[use->writer];
}

bool dataflow_is_sole_reader(const dataflow *flow, const ir_step *reader, const ir_view *view) {
  const buffer_use *use = use_of(flow, view);
  uint32_t count = 0;
  for (uint32_t i = 0; i < ir_step_read_count(reader); i++)
    count += use_of(flow, ir_step_read(reader, i)) == use;
  return use && ir_is_intermediate(flow->program, view->buffer) && use->read_count == count;
}

void dataflow_count_reads(dataflow *flow, const ir_step *step, int change) {
  for (uint32_t i = 0; i < ir_step_read_count(step); i++) {
    buffer_use *use = use_of(flow, ir_step_read(step, i));
    if (use) use->read_count += (uint32_t)change;
  }
}

void dataflow_remove(dataflow *flow, uint32_t position) {
  dataflow_count_reads(flow, flow->steps.items[position], -1);
  flow->steps.items[position] = NULL;
}

bool target_accepts(const ir_program *program, const ir_step *step) {
  return !program->target.accepts || program->target.accepts(&program->target, step);
}

bool dataflow_replace(dataflow *flow, uint32_t position, const ir_step *step) {
  ir_step *kept = target_accepts(flow->program, step) ? ir_keep_step(flow->program, step) : NULL;
  if (!kept) return false;
  dataflow_remove(flow, position);
  dataflow_count_reads(flow, kept, 1);
  flow->steps.items[position] = kept;
  return true;
}

/* Indices lead from these views to elements that they do not describe. */
static bool reaches_further(const ir_step *step, const ir_view *view) {
  return ir_step_is_table(step, view) ||
         (ir_step_is_indices(step, view) && step->indexing.component_count > 1);
}

bool dataflow_translate(const ir_step *step, const ir_view *view, const ir_view *from,
                        const ir_view *to, ir_view *out_view) {
  return !reaches_further(step, view) && ir_view_translate(view, from, to, out_view);
}

static bool translate_accesses(const buffer_access *first, const ir_view *from, const ir_view *to,
                               const ir_step *except, bool commit) {
  for (const buffer_access *entry = first; entry; entry = entry->next) {
    ir_view moved;
    if (entry->step == except) continue;
    if (!dataflow_translate(entry->step, entry->view, from, to, &moved)) return false;
    if (commit) *entry->view = moved;
  }
  return true;
}

bool dataflow_move_buffer(dataflow *flow, const ir_view *from, const ir_view *to,
                          const ir_step *except, bool commit) {
  const ir_view source = *from, destination = *to;
  const buffer_access *first = flow->uses[from->buffer].accesses;
  return translate_accesses(first, &source, &destination, except, false) &&
         (!commit || translate_accesses(first, &source, &destination, except, true));
}
