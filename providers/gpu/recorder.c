#include "providers/gpu/recorder.h"

#include <portml/command.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"

struct gpu_job {
  uint32_t count;
  gpu_recording *recordings[];
};

gpu_recorder gpu_recorder_start(gpu_device *device) {
  return (gpu_recorder){device, {.allocator = device->host->allocator}};
}

void gpu_recorder_clear(gpu_recorder *recorder) {
  arena_release(&recorder->arena);
  *recorder = gpu_recorder_start(recorder->device);
}

static bool overlap(const gpu_range *a, const gpu_range *b) {
  return a->buffer == b->buffer && a->offset < b->offset + b->size &&
         b->offset < a->offset + a->size;
}

static bool conflict(const gpu_operation *a, const gpu_operation *b) {
  for (uint32_t i = 0; i < a->range_count; i++)
    for (uint32_t j = 0; j < b->range_count; j++)
      if (((a->written_mask >> i | b->written_mask >> j) & 1) &&
          overlap(&a->ranges[i], &b->ranges[j]))
        return true;
  return false;
}

/* Starts a new submission if the present one has no room for `work`. */
static void add_work(gpu_recorder *recorder, uint64_t work) {
  const gpu_watchdog *watchdog = &recorder->device->watchdog;
  work += watchdog->dispatch_work;
  if (recorder->work && work > watchdog->most_work - MIN(recorder->work, watchdog->most_work)) {
    ARENA_PUSH(&recorder->arena, &recorder->cuts, recorder->operations.count);
    recorder->work = 0;
  }
  recorder->work += work;
}

/* The operation's arrays are in the recorder's arena. */
static void append(gpu_recorder *recorder, gpu_operation operation) {
  if (recorder->arena.failed) return;
  operation.barrier |= recorder->unfenced_range_count > GPU_MAX_UNFENCED_RANGES;
  for (uint32_t i = recorder->operations.count;
       i-- > recorder->first_unfenced && !operation.barrier;)
    operation.barrier = conflict(&recorder->operations.items[i], &operation);
  if (operation.barrier) {
    recorder->first_unfenced = recorder->operations.count;
    recorder->unfenced_range_count = 0;
  }
  recorder->unfenced_range_count += operation.range_count;
  ARENA_PUSH(&recorder->arena, &recorder->operations, operation);
}

static void append_copy(gpu_recorder *recorder, gpu_operation_kind kind, gpu_range destination,
                        gpu_range source) {
  const gpu_range ranges[] = {source, destination};
  add_work(recorder, 2 * source.size * GPU_WORK_PER_BYTE);
  append(recorder,
         (gpu_operation){kind, .range_count = 2, .written_mask = 0x2,
                         .ranges = arena_copy(&recorder->arena, ranges, 1, sizeof ranges)});
}

void gpu_record_copy(gpu_recorder *recorder, const pml_range *destination,
                     const pml_range *source) {
  if (!source->size) return;
  append_copy(recorder, GPU_COPY,
              (gpu_range){destination->buffer, destination->offset, source->size},
              (gpu_range){source->buffer, source->offset, source->size});
}

void gpu_record_timestamp(gpu_recorder *recorder, gpu_timer *timer, uint32_t slot) {
  append(recorder, (gpu_operation){GPU_TIMESTAMP, .barrier = true, .timer = timer, .slot = slot});
}

/* The view's bytes, from an aligned start to the end of a 16-byte access or of the buffer. */
static gpu_range bound_range(const ir_view *view, const pml_range *whole, uint32_t alignment) {
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  uint64_t size = data_type_size(view->type);
  uint64_t start = (whole->offset + (uint64_t)first * size) & ~(uint64_t)(alignment - 1);
  uint64_t end = MIN(round_up((uint64_t)(last + 1) * size, 16), round_up(whole->size, 4));
  return (gpu_range){whole->buffer, start, whole->offset + end - start};
}

/* Appends as many dispatches as the limits on group counts ask for. */
static void append_dispatches(gpu_recorder *recorder, const gpu_dispatch *dispatch,
                              gpu_operation operation, uint32_t *arguments) {
  const uint32_t *limits = dispatch->group_limits;
  for (uint64_t first[3] = {0}; first[2] < dispatch->groups[2];) {
    double share = 1;
    for (uint32_t axis = 0; axis < 3; axis++) {
      operation.groups[axis] = (uint32_t)MIN(dispatch->groups[axis] - first[axis], limits[axis]);
      share *= (double)operation.groups[axis] / MAX(dispatch->groups[axis], 1);
      if (dispatch->form->first_group_slots[axis] != PML_NONE)
        arguments[dispatch->form->first_group_slots[axis]] = (uint32_t)first[axis];
    }
    operation.arguments =
        arena_copy(&recorder->arena, arguments, operation.argument_count, sizeof *arguments);
    add_work(recorder, (uint64_t)(share * (double)dispatch->work));
    append(recorder, operation);
    for (uint32_t axis = 0; axis < 3; axis++) {
      first[axis] += limits[axis];
      if (first[axis] < dispatch->groups[axis] || axis == 2) break;
      first[axis] = 0;
    }
  }
}

static void record_dispatch(gpu_recorder *recorder, const ir_step *step, const pml_range *buffers) {
  const gpu_dispatch *dispatch = step->kernel;
  const gpu_source *source = &dispatch->code->source;
  gpu_range *ranges = ARENA_NEW(&recorder->arena, gpu_range, source->binding_count);
  uint32_t *arguments =
      arena_copy(&recorder->arena, dispatch->arguments, source->argument_count, sizeof *arguments);
  if (recorder->arena.failed) return;

  gpu_operation operation = {GPU_DISPATCH,
                             .range_count = source->binding_count,
                             .ranges = ranges,
                             .pipeline = dispatch->code->pipeline,
                             .group_size = source->group_size,
                             .argument_count = source->argument_count};
  for (uint32_t i = 0; i < source->binding_count; i++) {
    const gpu_binding *binding = &dispatch->form->bindings[i];
    const ir_view *view = ir_step_view(step, binding->view);
    const pml_range *whole = &buffers[view->buffer];
    operation.written_mask |= (uint32_t)(binding->view >= step->input_count) << i;
    ranges[i] = (gpu_range){whole->buffer, 0, whole->size};
    if (binding->origin_slot == PML_NONE) continue;
    ranges[i] = bound_range(view, whole, recorder->device->capabilities.binding_alignment);
    int64_t lead =
        (int64_t)(whole->offset - ranges[i].offset) / (int64_t)data_type_size(view->type);
    arguments[binding->origin_slot] = (uint32_t)(lead + view->offset);
  }
  for (uint32_t repeat = 0; repeat < dispatch->repeat_count; repeat++) {
    if (dispatch->form->repeat_slot != PML_NONE) arguments[dispatch->form->repeat_slot] = repeat;
    append_dispatches(recorder, dispatch, operation, arguments);
  }
}

void gpu_record_step(gpu_recorder *recorder, const ir_step *step, const pml_range *buffers) {
  const gpu_dispatch *dispatch = step->kernel;
  if (dispatch->code) {
    record_dispatch(recorder, step, buffers);
    return;
  }
  const pml_range *image = &buffers[step->outputs[0].buffer];
  gpu_range rows = bound_range(&step->inputs[0], &buffers[step->inputs[0].buffer], 1);
  append_copy(recorder, GPU_COPY_TO_IMAGE, (gpu_range){image->buffer, 0, image->size}, rows);
}

static pml_status make_job(const gpu_recorder *recorder, const pml_native_handle *native_list,
                           gpu_job **out_job) {
  gpu_device *device = recorder->device;
  uint32_t cut_count = native_list ? 0 : recorder->cuts.count;
  size_t size = sizeof(gpu_job) + (cut_count + 1) * sizeof(gpu_recording *);
  gpu_job *job = *out_job = memory_allocate_zeroed(device->host->allocator, 1, size);
  if (!job || recorder->arena.failed) return gpu_out_of_memory(device->host);
  const gpu_operation *all = recorder->operations.items; /* null if there are none */
  for (; job->count <= cut_count; job->count++) {
    uint32_t first = job->count ? recorder->cuts.items[job->count - 1] : 0;
    uint32_t end =
        job->count < cut_count ? recorder->cuts.items[job->count] : recorder->operations.count;
    TRY(device->driver->record(device->queue, end - first, first ? all + first : all, native_list,
                               &job->recordings[job->count]));
  }
  return PML_OK;
}

pml_status gpu_recorder_finish(gpu_recorder *recorder, const pml_native_handle *native_list,
                               gpu_job **out_job) {
  gpu_job *job;
  pml_status status = make_job(recorder, native_list, &job);
  if (status == PML_OK)
    *out_job = job;
  else if (job)
    gpu_job_release(recorder->device, job);
  gpu_recorder_clear(recorder);
  return status;
}

pml_status gpu_recorder_run(gpu_recorder *recorder) {
  gpu_device *device = recorder->device;
  gpu_job *job = NULL;
  uint64_t ticket = 0;
  TRY(gpu_recorder_finish(recorder, NULL, &job));
  pml_status status = gpu_job_submit(device, job, &ticket);
  if (status == PML_OK) status = device->driver->wait(device->queue, ticket, PML_WAIT_FOREVER);
  gpu_job_release(device, job);
  return status;
}

pml_status gpu_job_submit(gpu_device *device, gpu_job *job, uint64_t *out_ticket) {
  pml_status status = PML_OK;
  uint64_t last = 0;
  pthread_mutex_lock(&device->submit_lock);
  for (uint32_t i = 0; i < job->count && status == PML_OK; i++) {
    status = device->driver->submit(device->queue, job->recordings[i], out_ticket);
    if (status == PML_OK) last = *out_ticket;
  }
  pthread_mutex_unlock(&device->submit_lock);
  /* No ticket stands for the part that was submitted, so it has to end here. */
  if (status != PML_OK && last) (void)device->driver->wait(device->queue, last, PML_WAIT_FOREVER);
  return status;
}

void gpu_job_release(gpu_device *device, gpu_job *job) {
  for (uint32_t i = 0; i < job->count; i++)
    device->driver->release_recording(device->queue, job->recordings[i]);
  memory_free(device->host->allocator, job);
}
