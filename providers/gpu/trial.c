#include "providers/gpu/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/common/edit.h"
#include "providers/gpu/lower.h"
#include "providers/gpu/recorder.h"
#include "providers/gpu/weights.h"

enum {
  REPETITIONS = 5,
  PATTERN_LENGTH = 4 * 65521, /* no pitch is likely to be a multiple of it */
  EVICTION_LENGTH = 12 << 20  /* floats; copying them displaces what any GPU's cache holds */
};

struct gpu_trial {
  ir_program program; /* a scratch one */
  gpu_compiler compiler;
  gpu_workspace workspace;
  gpu_recorder recorder;
  gpu_lowering lower;
  gpu_timer *timer;

  ir_step step;
  ir_view inputs[IR_PRODUCT_INPUT_COUNT], output;
  ir_instruction result;
  ir_steps resets; /* before each repetition */

  ARENA_LIST(pml_range) ranges; /* by buffer; empty unless it has memory */
  uint32_t own_buffer_count;    /* the rest are candidates' */
  pml_range pattern, readback;
};

/* A dense tensor whose axes lie in the same order. */
static ir_view result_like(ir_program *program, const ir_view *like, pml_data_type type) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < like->rank; axis++) {
    uint32_t at = axis;
    for (; at > 0 && like->strides[order[at - 1]] < like->strides[axis]; at--)
      order[at] = order[at - 1];
    order[at] = axis;
  }
  return ir_new_tensor_like(program, like, type, order);
}

static void copy_step(gpu_trial *trial, const ir_program *source, const ir_step *step) {
  for (uint32_t i = 0; i < step->input_count; i++) {
    if (!ir_view_present(&step->inputs[i])) continue;
    uint64_t first, end;
    ir_step_byte_range(step, &step->inputs[i], &first, &end);
    ir_phase phase = source->buffers.items[step->inputs[i].buffer].phase;
    trial->inputs[i] = step->inputs[i];
    trial->inputs[i].buffer =
        ir_new_buffer(&trial->program, (ir_buffer){.size = round_up(end, 16), .phase = phase});
  }
  pml_data_type type = step->inputs[0].type;
  if (ir_product_form_of(step) == IR_PRODUCT_INTEGER)
    type = data_type_size(step->outputs[0].type) == 1 ? PML_INT8 : PML_INT32;
  trial->output = result_like(&trial->program, &step->outputs[0], type);
  trial->result =
      (ir_instruction){.opcode = IR_RESULT, .type = ir_register_type(trial->output.type)};
  trial->step = *step;
  trial->step.inputs = trial->inputs;
  trial->step.outputs = &trial->output;
  trial->step.expression = (ir_expression){.instruction_count = 1, .instructions = &trial->result};
}

static ir_view floats_of(const ir_program *program, uint32_t buffer) {
  uint32_t length = (uint32_t)MIN(program->buffers.items[buffer].size / 4, EVICTION_LENGTH);
  return ir_view_dense(buffer, PML_FLOAT32, 1, &length);
}

/* Spoils the output, empties the cache and then reads the inputs that are no weights. */
static pml_status emit_resets(gpu_trial *trial) {
  ir_program *program = &trial->program;
  TRY(gpu_emit_fill(&trial->compiler, &trial->output,
                    data_type_is_float(trial->output.type) ? NAN : 0));
  if (trial->compiler.device->capabilities.device_class == GPU_CLASS_SOFTWARE) return PML_OK;
  ir_view from = ir_new_tensor(program, PML_FLOAT32, 1, &(uint32_t){EVICTION_LENGTH});
  ir_view to = ir_new_tensor_like(program, &from, PML_FLOAT32, NULL);
  TRY(gpu_emit_copy(&trial->compiler, &to, &from));
  for (uint32_t i = 0; i < trial->step.input_count; i++) {
    if (!ir_view_present(&trial->inputs[i]) || ir_is_weight(program, &trial->inputs[i])) continue;
    from = floats_of(program, trial->inputs[i].buffer);
    ir_view part = ir_view_slice(&to, 0, 0, from.sizes[0]);
    TRY(gpu_emit_copy(&trial->compiler, &part, &from));
  }
  return PML_OK;
}

/* Gives memory to the buffers from `first` on. */
static pml_status allocate_buffers(gpu_trial *trial, uint32_t first) {
  ir_program *program = &trial->program;
  while (trial->ranges.count < program->buffers.count && !program->arena.failed)
    ARENA_PUSH(&program->arena, &trial->ranges, (pml_range){0});
  TRY(ir_program_status(program));
  for (uint32_t i = first; i < program->buffers.count; i++) {
    ir_buffer padded = program->buffers.items[i];
    if (!padded.storage) padded.size = round_up(padded.size, 16);
    trial->ranges.items[i].size = padded.size;
    TRY(gpu_allocate_storage(program->context, &padded, &trial->ranges.items[i]));
  }
  return PML_OK;
}

static void free_buffers(gpu_trial *trial, uint32_t first) {
  for (uint32_t i = first; i < trial->ranges.count; i++) {
    gpu_free(trial->compiler.device, &trial->ranges.items[i]);
    trial->ranges.items[i] = (pml_range){0};
  }
}

static void draw_values(pml_data_type type, uint64_t *seed, char *out_values, uint64_t byte_count) {
  uint64_t size = data_type_size(type);
  for (uint64_t at = 0; at < byte_count; at += size) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    pml_scalar value = {.uint64 = *seed >> 40};
    if (data_type_is_float(type))
      value = scalar_from_double(type, (double)value.uint64 / (1 << 23) - 1);
    memcpy(out_values + at, &value, size);
  }
}

/* Each input repeats its own stretch of the pattern. */
static pml_status fill_inputs(gpu_trial *trial) {
  uint64_t period = (uint64_t)PATTERN_LENGTH * data_type_size(trial->output.type), seed = 1;
  uint32_t count = trial->step.input_count;
  TRY(gpu_allocate(trial->compiler.device, PML_HEAP_UPLOAD, count * period, &trial->pattern));
  for (uint32_t i = 0; i < count; i++) {
    if (!ir_view_present(&trial->inputs[i])) continue;
    draw_values(trial->inputs[i].type, &seed, (char *)trial->pattern.memory + i * period, period);
    const pml_range *whole = &trial->ranges.items[trial->inputs[i].buffer];
    for (uint64_t at = 0; at < whole->size; at += period) {
      pml_range from = {NULL, trial->pattern.buffer, i * period, MIN(period, whole->size - at)};
      gpu_record_copy(&trial->recorder, &(pml_range){NULL, whole->buffer, at}, &from);
    }
  }
  return gpu_recorder_run(&trial->recorder);
}

pml_status gpu_trial_create(const gpu_compiler *compiler, const ir_step *step, gpu_lowering lower,
                            gpu_trial **out_trial) {
  gpu_device *device = compiler->device;
  gpu_trial *trial = *out_trial = MEMORY_NEW(device->host->allocator, gpu_trial, 1);
  if (!trial) return gpu_out_of_memory(device->host);
  trial->program = (ir_program){.arena = {.allocator = device->host->allocator},
                                .context = compiler->program->context,
                                .partition = compiler->program->partition};
  trial->compiler = (gpu_compiler){device, &trial->program, compiler->flags,
                                   .refused_group_size = compiler->refused_group_size};
  trial->recorder = gpu_recorder_start(device);
  trial->lower = lower;
  TRY(gpu_workspace_begin(&trial->compiler, &trial->workspace));

  copy_step(trial, compiler->program, step);
  TRY(ir_program_status(&trial->program));
  TRY(emit_resets(trial));
  trial->resets = ir_take_steps(&trial->program);
  trial->own_buffer_count = trial->program.buffers.count;
  TRY(gpu_build_pipelines(&trial->compiler));
  TRY(allocate_buffers(trial, 0));
  uint64_t size = ir_view_element_count(&trial->output) * data_type_size(trial->output.type);
  TRY(gpu_allocate(device, PML_HEAP_READBACK, size, &trial->readback));
  TRY(device->driver->create_timer(device->queue, 2 * REPETITIONS, &trial->timer));
  return fill_inputs(trial);
}

void gpu_trial_compile(gpu_trial *trial, const void *candidates, uint32_t count, size_t item_size) {
  for (uint32_t i = 0; i < count; i++)
    (void)trial->lower(&trial->compiler, &trial->step, (const char *)candidates + i * item_size);
  (void)gpu_build_pipelines(&trial->compiler);
}

static void record_steps(gpu_trial *trial, const ir_steps *steps, bool packing) {
  for (uint32_t i = 0; i < steps->count; i++) {
    const ir_view *output = &steps->items[i]->outputs[0];
    bool packs = output->buffer >= trial->own_buffer_count && ir_is_weight(&trial->program, output);
    if (packs == packing) gpu_record_step(&trial->recorder, steps->items[i], trial->ranges.items);
  }
}

static int compare_times(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

static pml_status time_steps(gpu_trial *trial, const ir_steps *steps, uint64_t *out_median_ns) {
  record_steps(trial, steps, true);
  for (uint32_t i = 0; i < REPETITIONS; i++) {
    record_steps(trial, &trial->resets, false);
    gpu_record_timestamp(&trial->recorder, trial->timer, 2 * i);
    record_steps(trial, steps, false);
    gpu_record_timestamp(&trial->recorder, trial->timer, 2 * i + 1);
  }
  pml_range output = trial->ranges.items[trial->output.buffer];
  output.size = trial->readback.size;
  gpu_record_copy(&trial->recorder, &trial->readback, &output);
  TRY(gpu_recorder_run(&trial->recorder));

  const gpu_device *device = trial->compiler.device;
  uint64_t times[2 * REPETITIONS];
  TRY(device->driver->read_timer(device->queue, trial->timer, times));
  for (size_t i = 0; i < REPETITIONS; i++) times[i] = times[2 * i + 1] - times[2 * i];
  qsort(times, REPETITIONS, sizeof *times, compare_times);
  *out_median_ns = times[REPETITIONS / 2];
  return PML_OK;
}

pml_status gpu_trial_run(gpu_trial *trial, const void *candidate, gpu_trial_result *out_result) {
  *out_result = (gpu_trial_result){0, trial->readback.memory, trial->readback.size};
  uint32_t first = trial->program.buffers.count;
  ir_take_steps(&trial->program);
  pml_status status = trial->lower(&trial->compiler, &trial->step, candidate);
  if (status == PML_OK) status = gpu_build_pipelines(&trial->compiler);
  if (status == PML_OK) status = allocate_buffers(trial, first);
  if (status == PML_OK) status = time_steps(trial, &trial->program.steps, &out_result->duration_ns);
  free_buffers(trial, first);
  return status;
}

void gpu_trial_release(gpu_trial *trial) {
  if (!trial) return;
  gpu_device *device = trial->compiler.device;
  if (trial->timer) device->driver->release_timer(device->queue, trial->timer);
  free_buffers(trial, 0);
  gpu_free(device, &trial->pattern);
  gpu_free(device, &trial->readback);
  gpu_recorder_clear(&trial->recorder);
  gpu_workspace_end(&trial->workspace);
  arena_release(&trial->program.arena);
  memory_free(device->host->allocator, trial);
}
