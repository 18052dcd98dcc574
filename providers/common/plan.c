#include "providers/common/plan.h"

#include "base/numeric.h"
#include "base/offset_heap.h"
#include "base/try.h"
#include "providers/common/edit.h"
#include "providers/common/hoist.h"
#include "providers/common/shared.h"

typedef struct lifetime {
  uint32_t phases;    /* a bit for each that touches the buffer */
  uint32_t last_step; /* in the latest of them, counting from 1 */
} lifetime;

/* A provider's staging and packing steps belong to the step that they lead to or follow. */
static void inherit_origins(ir_program *program) {
  ir_step **steps = program->steps.items;
  for (uint32_t i = 1; i < program->steps.count; i++)
    if (!steps[i]->origin && steps[i]->outputs->buffer < program->lowered_buffer_count)
      steps[i]->origin = steps[i - 1]->origin;
  for (uint32_t i = program->steps.count; i-- > 1;)
    if (!steps[i - 1]->origin) steps[i - 1]->origin = steps[i]->origin;
}

/* A later writer, or a second output, can hold back a buffer that seemed to be known early. */
static void settle_phases(ir_program *program) {
  for (bool changed = true; changed;) {
    changed = false;
    for (uint32_t i = 0; i < program->steps.count; i++)
      changed |= ir_settle_phase(program, program->steps.items[i]);
  }
}

/* How much of each buffer with host bytes has to be loaded. */
static void measure_loads(const ir_program *program, uint64_t *sizes) {
  for (uint32_t i = 0; i < program->steps.count; i++) {
    const ir_step *step = program->steps.items[i];
    for (uint32_t j = 0; j < ir_step_read_count(step); j++) {
      const ir_view *view = ir_step_read(step, j);
      if (!ir_view_has_memory(view) || !program->buffers.items[view->buffer].data) continue;
      uint64_t first, end;
      ir_step_byte_range(step, view, &first, &end);
      sizes[view->buffer] = MAX(sizes[view->buffer], end);
    }
  }
}

/* Returns a new buffer that the shared phase fills from the host bytes of `source`. */
static uint32_t add_load(ir_program *program, uint32_t source, uint64_t size) {
  ir_view output = {ir_new_buffer(program, (ir_buffer){.size = size}), PML_UINT8, 1,
                    .sizes = {(uint32_t)MIN(size, UINT32_MAX)}, .strides = {1}};
  ir_step *load = ir_keep_step(
      program, &(ir_step){IR_LOAD_BYTES, 0, 1, NULL, &output,
                          .load = {program->buffers.items[source].data, size, source}});
  if (load) ARENA_PUSH(&program->arena, &program->phases[IR_PHASE_SHARED], load);
  return output.buffer;
}

/* Each load comes just before its first reader, so that few weights are held twice at a time. */
static void split_into_phases(ir_program *program, arena *scratch) {
  uint64_t *load_sizes = ARENA_NEW(scratch, uint64_t, program->buffers.count);
  uint32_t *loaded = ARENA_NEW(scratch, uint32_t, program->buffers.count);
  if (scratch->failed) return;
  measure_loads(program, load_sizes);
  for (uint32_t i = 0; i < program->steps.count && !program->arena.failed; i++) {
    ir_step *step = program->steps.items[i];
    ir_phase phase = ir_step_phase(program, step);
    for (uint32_t j = 0; j < ir_step_read_count(step); j++) {
      ir_view *view = ir_step_read(step, j);
      uint32_t source = view->buffer;
      if (!ir_view_has_memory(view) || !load_sizes[source]) continue;
      if (phase != IR_PHASE_SHARED && !ir_is_intermediate(program, source)) continue;
      if (!loaded[source]) loaded[source] = add_load(program, source, load_sizes[source]);
      view->buffer = loaded[source];
    }
    ARENA_PUSH(&program->arena, &program->phases[phase], step);
  }
}

static void find_lifetimes(const ir_program *program, lifetime *lifetimes) {
  for (ir_phase phase = 0; phase < IR_PHASE_COUNT; phase++) {
    for (uint32_t i = 0; i < program->phases[phase].count; i++) {
      const ir_step *step = program->phases[phase].items[i];
      for (uint32_t j = 0; j < ir_step_view_count(step); j++) {
        const ir_view *view = ir_step_view(step, j);
        if (!ir_view_has_memory(view)) continue;
        lifetimes[view->buffer].phases |= 1u << phase;
        lifetimes[view->buffer].last_step = i + 1;
      }
    }
  }
}

static uint64_t padded_size(const ir_buffer *buffer) {
  return saturating_add(buffer->size, IR_BUFFER_ALIGNMENT - 1) &
         ~(uint64_t)(IR_BUFFER_ALIGNMENT - 1);
}

static void place(ir_buffer *buffer, const lifetime *life, offset_heap *heap,
                  pml_executable_info *info) {
  if (life->phases >> (buffer->phase + 1) == 0) {
    buffer->place = IR_PLACE_TEMPORARY;
    buffer->position = offset_heap_take(heap, padded_size(buffer));
  } else if (buffer->phase == IR_PHASE_SHARED) {
    buffer->place = IR_PLACE_SHARED;
    info->private_size = saturating_add(info->private_size, buffer->size);
  } else {
    buffer->place = IR_PLACE_PERSISTENT;
    buffer->position = info->persistent_size;
    info->persistent_size = saturating_add(info->persistent_size, padded_size(buffer));
  }
}

static void place_phase(ir_program *program, ir_phase phase, lifetime *lifetimes,
                        pml_executable_info *info) {
  offset_heap heap = {0};
  for (uint32_t i = 0; i < program->phases[phase].count; i++) {
    const ir_step *step = program->phases[phase].items[i];
    for (uint32_t j = 0; j < ir_step_view_count(step); j++) {
      const ir_view *view = ir_step_view(step, j);
      if (ir_view_has_memory(view) && program->buffers.items[view->buffer].place == IR_PLACE_NONE)
        place(&program->buffers.items[view->buffer], &lifetimes[view->buffer], &heap, info);
    }
    for (uint32_t j = 0; j < ir_step_view_count(step); j++) {
      const ir_view *view = ir_step_view(step, j);
      if (!ir_view_has_memory(view) || lifetimes[view->buffer].last_step != i + 1) continue;
      const ir_buffer *buffer = &program->buffers.items[view->buffer];
      if (buffer->place != IR_PLACE_TEMPORARY) continue;
      offset_heap_give_back(&heap, buffer->position, padded_size(buffer));
      lifetimes[view->buffer].last_step = 0;
    }
  }
  program->temporary_sizes[phase] = heap.size;
}

static void place_buffers(ir_program *program, uint32_t hoisted_count, lifetime *lifetimes,
                          pml_executable_info *info) {
  find_lifetimes(program, lifetimes);
  for (uint32_t i = 0; i < hoisted_count; i++) {
    const ir_step *step = program->phases[IR_PHASE_EXECUTE].items[i];
    for (uint32_t j = 0; j < step->output_count; j++)
      lifetimes[step->outputs[j].buffer].last_step = 0; /* never given back */
  }
  for (ir_phase phase = 0; phase < IR_PHASE_COUNT; phase++)
    place_phase(program, phase, lifetimes, info);
  for (uint32_t input = 0; input < program->partition->input_count; input++) {
    uint32_t phases = lifetimes[input].phases;
    info->input_uses[input] = (phases >> IR_PHASE_EXECUTE & 1 ? PML_USE_AT_EXECUTION : 0) |
                              (phases >> IR_PHASE_INITIALIZE & 1 ? PML_USE_AT_INITIALIZATION : 0);
  }
  info->temporary_size = program->temporary_sizes[IR_PHASE_EXECUTE];
  info->initialization_temporary_size = program->temporary_sizes[IR_PHASE_INITIALIZE];
  info->needs_initialization =
      program->phases[IR_PHASE_SHARED].count || program->phases[IR_PHASE_INITIALIZE].count;
}

pml_status ir_plan(ir_program *program, pml_executable_info *out_info) {
  TRY(ir_program_status(program));
  arena scratch = {.allocator = program->arena.allocator};
  inherit_origins(program);
  settle_phases(program);
  split_into_phases(program, &scratch);
  uint32_t hoisted_count = program->arena.failed ? 0 : ir_hoist_small_steps(program, &scratch);
  lifetime *lifetimes = ARENA_NEW(&scratch, lifetime, program->buffers.count);
  program->arena.failed |= scratch.failed;
  if (!program->arena.failed) place_buffers(program, hoisted_count, lifetimes, out_info);
  arena_release(&scratch);
  return ir_program_status(program);
}

static pml_range part_of(pml_range whole, const ir_buffer *buffer) {
  if (whole.memory) whole.memory = (char *)whole.memory + buffer->position;
  whole.offset += buffer->position;
  whole.size = padded_size(buffer);
  return whole;
}

pml_range ir_resolve(const ir_program *program, const pml_command *command, uint32_t index) {
  const ir_buffer *buffer = &program->buffers.items[index];
  switch (buffer->place) {
    case IR_PLACE_INPUT: return command->inputs[buffer->position];
    case IR_PLACE_OUTPUT: return command->outputs[buffer->position];
    case IR_PLACE_TEMPORARY: return part_of(command->temporary, buffer);
    case IR_PLACE_PERSISTENT: return part_of(command->persistent, buffer);
    case IR_PLACE_SHARED: return buffer->shared->range;
    default: return (pml_range){0};
  }
}
