#include "providers/gpu/weights.h"

#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/common/plan.h"
#include "providers/common/shared.h"
#include "providers/gpu/lower.h"
#include "providers/gpu/recorder.h"

/* Pinning memory is slow, so weights pass through a little of it. */
enum { STAGING_BYTES = 8 << 20 };

/* ir_buffer.storage of an image is its height, then a bit for float16. */
static uint32_t image_storage(const ir_view *view) {
  return view->sizes[0] << 1 | (view->type == PML_FLOAT16);
}

bool gpu_can_be_image(const gpu_compiler *compiler, const ir_view *view) {
  return gpu_has(compiler->device, GPU_IMAGES) &&
         compiler->program->buffers.items[view->buffer].phase == IR_PHASE_SHARED;
}

pml_status gpu_emit_image(gpu_compiler *compiler, const ir_view *source, ir_view *out_image) {
  static const gpu_dispatch copy = {.name = "copy_to_image"};
  ir_program *program = compiler->program;
  ir_view rows = *source;
  *out_image = ir_new_tensor(program, source->type, source->rank, source->sizes);
  ir_step step = {IR_CUSTOM,
                  1,
                  1,
                  &rows,
                  out_image,
                  .variant = {image_storage(source)},
                  .kernel = arena_copy(&program->arena, &copy, 1, sizeof copy)};
  if (!ir_emit(program, &step)) return gpu_out_of_memory(compiler->device->host);
  program->buffers.items[out_image->buffer].storage = image_storage(source);
  return PML_OK;
}

pml_status gpu_allocate_storage(const pml_context *context, const ir_buffer *buffer,
                                pml_range *out_range) {
  gpu_device *device = context->device;
  if (!buffer->storage) return gpu_allocate(device, PML_HEAP_DEFAULT, buffer->size, out_range);
  pml_data_type type = buffer->storage & 1 ? PML_FLOAT16 : PML_FLOAT32;
  uint32_t height = buffer->storage >> 1;
  uint32_t width = (uint32_t)(buffer->size / height / 4 / data_type_size(type));
  gpu_buffer *image;
  TRY(device->driver->create_image(device->queue, type, width, height, &image));
  out_range->buffer = image;
  return PML_OK;
}

static void release(const pml_context *context, const pml_range *range) {
  gpu_free(context->device, range);
}

pml_status gpu_acquire_weights(ir_program *program) {
  static const ir_storage storage = {gpu_allocate_storage, release};
  /* An image that only other weights are made from still needs memory of its own. */
  for (uint32_t i = 0; i < program->buffers.count; i++)
    if (program->buffers.items[i].storage) program->buffers.items[i].place = IR_PLACE_SHARED;
  return ir_acquire_shared(program, &storage);
}

pml_range *gpu_resolve_buffers(const ir_program *program, const pml_command *command, arena *pool) {
  pml_range *ranges = ARENA_NEW(pool, pml_range, program->buffers.count);
  for (uint32_t i = 0; ranges && i < program->buffers.count; i++) {
    ir_place place = program->buffers.items[i].place;
    bool unbound = (place == IR_PLACE_INPUT && !command->inputs) ||
                   (place == IR_PLACE_OUTPUT && !command->outputs);
    if (!unbound) ranges[i] = ir_resolve(program, command, i);
  }
  return ranges;
}

typedef struct filling {
  ir_program *program;
  gpu_recorder recorder;
  arena arena;
  pml_range staging, temporary;
  uint64_t staged_bytes;
} filling;

static pml_status upload(filling *fill, pml_range destination, const char *bytes, uint64_t size) {
  for (uint64_t done = 0; done < size;) {
    if (fill->staged_bytes == fill->staging.size) {
      TRY(gpu_recorder_run(&fill->recorder));
      fill->staged_bytes = 0;
    }
    pml_range piece = {NULL, fill->staging.buffer, fill->staged_bytes,
                       MIN(size - done, fill->staging.size - fill->staged_bytes)};
    memcpy((char *)fill->staging.memory + piece.offset, bytes + done, (size_t)piece.size);
    gpu_record_copy(&fill->recorder, &destination, &piece);
    destination.offset += piece.size;
    done += piece.size;
    fill->staged_bytes += round_up(piece.size, 16);
  }
  return PML_OK;
}

static pml_status run_steps(void *user_data, const ir_steps *steps) {
  filling *fill = user_data;
  gpu_device *device = fill->recorder.device;
  uint64_t load_bytes = 0;
  for (uint32_t i = 0; i < steps->count; i++)
    if (steps->items[i]->kind == IR_LOAD_BYTES)
      load_bytes += round_up(steps->items[i]->load.size, 16);
  TRY(gpu_allocate(device, PML_HEAP_UPLOAD, MIN(load_bytes, STAGING_BYTES), &fill->staging));
  TRY(gpu_allocate(device, PML_HEAP_DEFAULT, fill->program->temporary_sizes[IR_PHASE_SHARED],
                   &fill->temporary));
  const pml_range *buffers = gpu_resolve_buffers(
      fill->program, &(pml_command){.temporary = fill->temporary}, &fill->arena);
  if (!buffers) return gpu_out_of_memory(device->host);

  for (uint32_t i = 0; i < steps->count; i++) {
    const ir_step *step = steps->items[i];
    if (step->kind == IR_LOAD_BYTES) {
      TRY(upload(fill, buffers[step->outputs[0].buffer], step->load.bytes, step->load.size));
      ir_finish_load(fill->program, step);
    } else {
      gpu_record_step(&fill->recorder, step, buffers);
    }
  }
  return gpu_recorder_run(&fill->recorder);
}

pml_status gpu_fill_weights(gpu_device *device, ir_program *program) {
  filling fill = {program, gpu_recorder_start(device), {.allocator = device->host->allocator}};
  pthread_mutex_lock(&device->shared_lock);
  pml_status status = ir_fill_shared(program, run_steps, &fill);
  pthread_mutex_unlock(&device->shared_lock);
  gpu_recorder_clear(&fill.recorder);
  gpu_free(device, &fill.staging);
  gpu_free(device, &fill.temporary);
  arena_release(&fill.arena);
  return status;
}

pml_status gpu_set_weights_resident(gpu_device *device, const ir_program *program, bool resident) {
  for (uint32_t i = 0; i < program->buffers.count && device->driver->set_resident; i++) {
    const ir_shared_memory *memory = program->buffers.items[i].shared;
    if (memory) TRY(device->driver->set_resident(device->queue, memory->range.buffer, resident));
  }
  return PML_OK;
}
