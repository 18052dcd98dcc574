/* Recordings, timers and waits. OpenCL has no command buffers, so a recording is a list of calls to
 * make, in which each dispatch has a kernel object of its own with the arguments already set. */
#include <portml/command.h>

#include "base/numeric.h"
#include "providers/gpu/polling.h"
#include "providers/opencl/opencl.h"

typedef struct command {
  gpu_operation_kind kind;
  bool barrier;
  cl_kernel kernel;
  size_t global_size[3], local_size[3];
  gpu_range source, destination;
  cl_mem relay; /* carries a copy between two mapped buffers, in the queue's order */
  cl_event *timestamp;
} command;

struct gpu_recording {
  bool timed;
  uint32_t count;
  command commands[];
};

static pml_status prepare_dispatch(gpu_queue *queue, const gpu_operation *operation, command *out) {
  const pml_host *host = queue->host;
  cl_int error;
  cl_kernel kernel = clCreateKernel(operation->pipeline->program, "portml_kernel", &error);
  TRY(opencl_check(host, error, "clCreateKernel"));
  out->kernel = kernel;
  cl_uint index = 0;
  for (uint32_t i = 0; i < operation->range_count; i++) {
    const gpu_range *range = &operation->ranges[i];
    OPENCL_TRY(host, clSetKernelArg, kernel, index++, sizeof(cl_mem), &range->buffer->memory);
    if (!(operation->pipeline->image_mask >> i & 1))
      OPENCL_TRY(host, clSetKernelArg, kernel, index++, sizeof(cl_ulong), &range->offset);
  }
  for (uint32_t i = 0; i < operation->argument_count; i++)
    OPENCL_TRY(host, clSetKernelArg, kernel, index++, sizeof(cl_uint), &operation->arguments[i]);
  for (uint32_t axis = 0; axis < 3; axis++) {
    out->local_size[axis] = axis ? 1 : operation->group_size;
    out->global_size[axis] = out->local_size[axis] * operation->groups[axis];
  }
  return PML_OK;
}

static pml_status prepare(gpu_queue *queue, const gpu_operation *operation, command *out) {
  out->kind = operation->kind;
  out->barrier = operation->barrier;
  if (operation->kind == GPU_DISPATCH) return prepare_dispatch(queue, operation, out);
  if (operation->kind == GPU_TIMESTAMP) {
    out->timestamp = &operation->timer->events[operation->slot];
    return PML_OK;
  }
  out->source = operation->ranges[0];
  out->destination = operation->ranges[1];
  cl_int error = CL_SUCCESS;
  if (out->source.buffer->mapped && out->destination.buffer->mapped)
    out->relay = clCreateBuffer(queue->context, CL_MEM_READ_WRITE, out->source.size, NULL, &error);
  return opencl_check(queue->host, error, "clCreateBuffer");
}

static void release_recording(gpu_queue *queue, gpu_recording *recording) {
  for (uint32_t i = 0; i < recording->count; i++) {
    if (recording->commands[i].kernel) clReleaseKernel(recording->commands[i].kernel);
    if (recording->commands[i].relay) clReleaseMemObject(recording->commands[i].relay);
  }
  memory_free(queue->host->allocator, recording);
}

static pml_status record(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                         const pml_native_handle *native_list, gpu_recording **out_recording) {
  if (native_list)
    return queue->host->fail(
        PML_ERROR_UNSUPPORTED,
        "OpenCL has no command lists; create the device on your queue instead");
  gpu_recording *recording = memory_allocate_zeroed(queue->host->allocator, 1,
                                                    sizeof *recording + count * sizeof(command));
  if (!recording) return opencl_out_of_memory(queue->host);
  recording->count = count;
  pml_status status = PML_OK;
  for (uint32_t i = 0; i < count && status == PML_OK; i++) {
    recording->timed |= operations[i].kind == GPU_TIMESTAMP;
    status = prepare(queue, &operations[i], &recording->commands[i]);
  }
  if (status == PML_OK)
    *out_recording = recording;
  else
    release_recording(queue, recording);
  return status;
}

static pml_status enqueue_copy(const pml_host *host, cl_command_queue target, const command *copy) {
  const gpu_range *from = &copy->source, *to = &copy->destination;
  if (from->buffer->mapped)
    OPENCL_TRY(host, clEnqueueWriteBuffer, target, copy->relay ? copy->relay : to->buffer->memory,
               CL_FALSE, copy->relay ? 0 : to->offset, from->size,
               from->buffer->mapped + from->offset, 0, NULL, NULL);
  if (copy->relay) OPENCL_TRY(host, clEnqueueBarrierWithWaitList, target, 0, NULL, NULL);
  if (to->buffer->mapped)
    OPENCL_TRY(host, clEnqueueReadBuffer, target, copy->relay ? copy->relay : from->buffer->memory,
               CL_FALSE, copy->relay ? 0 : from->offset, from->size,
               to->buffer->mapped + to->offset, 0, NULL, NULL);
  if (!from->buffer->mapped && !to->buffer->mapped)
    OPENCL_TRY(host, clEnqueueCopyBuffer, target, from->buffer->memory, to->buffer->memory,
               from->offset, to->offset, from->size, 0, NULL, NULL);
  return PML_OK;
}

/* Puts the event of all that `target` holds so far in the place of another. */
static pml_status mark(const pml_host *host, cl_command_queue target, cl_event *event) {
  cl_event marker;
  OPENCL_TRY(host, clEnqueueMarkerWithWaitList, target, 0, NULL, &marker);
  if (*event) clReleaseEvent(*event);
  *event = marker;
  return PML_OK;
}

static pml_status enqueue(const pml_host *host, cl_command_queue target, const command *next) {
  switch (next->kind) {
    case GPU_DISPATCH:
      OPENCL_TRY(host, clEnqueueNDRangeKernel, target, next->kernel, 3, NULL, next->global_size,
                 next->local_size, 0, NULL, NULL);
      return PML_OK;
    case GPU_COPY: return enqueue_copy(host, target, next);
    case GPU_COPY_TO_IMAGE:
      OPENCL_TRY(host, clEnqueueCopyBufferToImage, target, next->source.buffer->memory,
                 next->destination.buffer->memory, next->source.offset, (const size_t[3]){0},
                 next->destination.buffer->image_region, 0, NULL, NULL);
      return PML_OK;
    default: return mark(host, target, next->timestamp);
  }
}

static pml_status enqueue_all(gpu_queue *queue, cl_command_queue target,
                              const gpu_recording *recording) {
  for (uint32_t i = 0; i < recording->count; i++) {
    if (queue->out_of_order && (i == 0 || recording->commands[i].barrier))
      OPENCL_TRY(queue->host, clEnqueueBarrierWithWaitList, target, 0, NULL, NULL);
    TRY(enqueue(queue->host, target, &recording->commands[i]));
  }
  return PML_OK;
}

/* Makes later work on `follower` wait for all that `leader` holds so far. */
static pml_status follow(const pml_host *host, cl_command_queue follower, cl_command_queue leader) {
  cl_event event = NULL;
  TRY(mark(host, leader, &event));
  clFlush(leader);
  cl_int error = clEnqueueBarrierWithWaitList(follower, 1, &event, NULL);
  clReleaseEvent(event);
  return opencl_check(host, error, "clEnqueueBarrierWithWaitList");
}

static pml_status enqueue_timed(gpu_queue *queue, const gpu_recording *recording) {
  cl_int error = CL_SUCCESS;
  if (!queue->timed_queue)
    queue->timed_queue =
        clCreateCommandQueue(queue->context, queue->device.id, CL_QUEUE_PROFILING_ENABLE, &error);
  TRY(opencl_check(queue->host, error, "clCreateCommandQueue"));
  TRY(follow(queue->host, queue->timed_queue, queue->queue));
  TRY(enqueue_all(queue, queue->timed_queue, recording));
  return follow(queue->host, queue->queue, queue->timed_queue);
}

static cl_event *submission(gpu_queue *queue, uint64_t ticket) {
  return &queue->submissions[ticket % OPENCL_KEPT_SUBMISSIONS];
}

static pml_status submit_locked(gpu_queue *queue, const gpu_recording *recording,
                                uint64_t *out_ticket) {
  TRY(recording->timed ? enqueue_timed(queue, recording)
                       : enqueue_all(queue, queue->queue, recording));
  TRY(mark(queue->host, queue->queue, submission(queue, queue->last_ticket + 1)));
  *out_ticket = ++queue->last_ticket;
  return opencl_check(queue->host, clFlush(queue->queue), "clFlush");
}

static pml_status submit(gpu_queue *queue, gpu_recording *recording, uint64_t *out_ticket) {
  pthread_mutex_lock(&queue->lock);
  pml_status status = submit_locked(queue, recording, out_ticket);
  if (status != PML_OK) {
    /* No ticket stands for the part that was queued, so it has to end here. */
    clFinish(queue->queue);
    if (queue->timed_queue) clFinish(queue->timed_queue);
  }
  pthread_mutex_unlock(&queue->lock);
  return status;
}

/* CL_COMPLETE, a positive state on the way there, or a negative error. */
static cl_int state_of(cl_event event) {
  cl_int state;
  cl_int error =
      clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
  return error ? error : state;
}

static pml_status wait_for(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns) {
  pthread_mutex_lock(&queue->lock);
  /* The oldest submission that is still kept stands for all before it. */
  if (queue->last_ticket - ticket >= OPENCL_KEPT_SUBMISSIONS)
    ticket = queue->last_ticket - OPENCL_KEPT_SUBMISSIONS + 1;
  cl_event event = *submission(queue, ticket);
  clRetainEvent(event);
  pthread_mutex_unlock(&queue->lock);

  cl_int state;
  uint64_t start = system_time_ns();
  if (timeout_ns == PML_WAIT_FOREVER)
    state = clWaitForEvents(1, &event);
  else
    do state = state_of(event);
    while (
        state > CL_COMPLETE &&
        gpu_pause_polling(start, timeout_ns, queue->device.info.kind == PML_DEVICE_KIND_SOFTWARE));
  clReleaseEvent(event);
  if (state == CL_COMPLETE) return PML_OK;
  if (state > CL_COMPLETE) return queue->host->fail(PML_ERROR_TIMEOUT, "the work is still running");
  return queue->host->fail(PML_ERROR_DEVICE_REMOVED, "queued work ended with OpenCL error %d",
                           state);
}

static pml_status create_timer(gpu_queue *queue, uint32_t slot_count, gpu_timer **out_timer) {
  *out_timer = memory_allocate_zeroed(queue->host->allocator, 1,
                                      sizeof(gpu_timer) + slot_count * sizeof(cl_event));
  if (!*out_timer) return opencl_out_of_memory(queue->host);
  (*out_timer)->slot_count = slot_count;
  return PML_OK;
}

static pml_status read_timer(gpu_queue *queue, gpu_timer *timer, uint64_t *out_times) {
  cl_ulong first = 0;
  pthread_mutex_lock(&queue->lock);
  for (uint32_t slot = 0; slot < timer->slot_count; slot++) {
    cl_ulong time = 0; /* stays so while the marker is pending */
    if (timer->events[slot])
      clGetEventProfilingInfo(timer->events[slot], CL_PROFILING_COMMAND_END, sizeof time, &time,
                              NULL);
    if (slot == 0) first = time;
    out_times[slot] = MAX(time, first) - first;
  }
  pthread_mutex_unlock(&queue->lock);
  return PML_OK;
}

static void release_timer(gpu_queue *queue, gpu_timer *timer) {
  for (uint32_t slot = 0; slot < timer->slot_count; slot++)
    if (timer->events[slot]) clReleaseEvent(timer->events[slot]);
  memory_free(queue->host->allocator, timer);
}

void opencl_add_command_entries(gpu_driver *driver) {
  driver->record = record;
  driver->release_recording = release_recording;
  driver->submit = submit;
  driver->wait = wait_for;
  driver->create_timer = create_timer;
  driver->read_timer = read_timer;
  driver->release_timer = release_timer;
}
