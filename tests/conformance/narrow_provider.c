/* The narrow provider's queue and table. */
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/conformance/narrow.h"

enum { SECOND_NS = 1000000000 };

typedef struct recording {
  uint64_t ticket;
  uint32_t count;
  pml_command commands[]; /* followed by their ranges */
} recording;

static narrow_device *_Atomic latest_device;
static atomic_bool lists_endless_devices;

void *narrow_allocate(const pml_context *context, uint64_t size) {
  void *memory = memory_allocate_zeroed(context->host->allocator, 1, size);
  if (!memory) context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  return memory;
}

static void release(const pml_context *context, void *memory) {
  memory_free(context->host->allocator, memory);
}

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  bool known = type == PML_OPERATOR_GEMM || type == PML_OPERATOR_CONVOLUTION;
  return known ? PML_TYPE_BIT(PML_FLOAT32) : 0;
}

static void *serve(void *device) {
  narrow_device *self = device;
  pthread_mutex_lock(&self->lock);
  while (!self->closing) {
    if (self->completed == self->submitted) {
      pthread_cond_wait(&self->changed, &self->lock);
      continue;
    }
    const recording *work = self->ring[self->completed % QUEUE_DEPTH];
    pthread_mutex_unlock(&self->lock);
    for (uint32_t i = 0; i < work->count; i++) narrow_run(self, &work->commands[i]);
    pthread_mutex_lock(&self->lock);
    self->completed++;
    pthread_cond_broadcast(&self->changed);
  }
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static void *watch_for_ever(void *argument) {
  while (!usleep(1000)) continue;
  return argument;
}

static pml_status describe_device(const pml_context *context, uint32_t index,
                                  pml_device_info *out_info) {
  if (index && !lists_endless_devices)
    return context->host->fail(PML_ERROR_NOT_FOUND, "it has one device");
  out_info->name = "narrow";
  out_info->kind = PML_DEVICE_KIND_ACCELERATOR;
  out_info->data_types = PML_TYPE_BIT(PML_FLOAT32);
  return PML_OK;
}

static pml_status open_device(const pml_context *context, const pml_open_info *info,
                              pml_device_info *out_info, void **out_device) {
  (void)out_info;
  narrow_device *self = *out_device = narrow_allocate(context, sizeof *self);
  if (!self) return PML_ERROR_OUT_OF_MEMORY;
  self->host = context->host;
  snprintf(self->fault, sizeof self->fault, "%s", info->option_count ? info->options->value : "");
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->changed, NULL);
  pthread_t watchdog;
  if (has_fault(self, "thread-left-running")) pthread_create(&watchdog, NULL, watch_for_ever, NULL);
  if (has_fault(self, "endless-devices")) lists_endless_devices = true;
  latest_device = self;
  if (!pthread_create(&self->thread, NULL, serve, self)) return PML_OK;
  release(context, self);
  return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "its thread did not start");
}

static void close_device(const pml_context *context) {
  narrow_device *self = context->device;
  pthread_mutex_lock(&self->lock);
  self->closing = true;
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
  pthread_join(self->thread, NULL);
  latest_device = NULL;
  release(context, self);
}

static pml_status create_buffer(const pml_context *context, pml_buffer_info *info) {
  info->buffer = narrow_allocate(context, info->size);
  if (info->heap != PML_HEAP_DEFAULT) info->memory = info->buffer;
  return info->buffer ? PML_OK : PML_ERROR_OUT_OF_MEMORY;
}

static size_t range_count(const pml_command *command, bool outputs) {
  if (command->kind == PML_COMMAND_COPY) return 1;
  return outputs ? command->partition->output_count : command->partition->input_count;
}

static const pml_range *keep_ranges(pml_range **room, const pml_range *ranges, size_t count) {
  *room += count;
  return memcpy(*room - count, ranges, count * sizeof *ranges);
}

static pml_status record(const pml_context *context, uint32_t count,
                         const pml_command *const *commands, const pml_native_handle *native_list,
                         void **out_recording) {
  static recording *_Atomic in_progress;
  (void)native_list;
  uint64_t size = sizeof(recording) + count * sizeof(pml_command);
  for (uint32_t i = 0; i < count; i++)
    size += (range_count(commands[i], false) + range_count(commands[i], true)) * sizeof(pml_range);
  recording *made = *out_recording = narrow_allocate(context, size);
  if (!made) return PML_ERROR_OUT_OF_MEMORY;
  in_progress = made;
  pml_range *room = (pml_range *)(made->commands + count);
  for (uint32_t i = 0; i < count; i++) {
    pml_command *kept = &made->commands[i];
    *kept = *commands[i];
    kept->inputs = keep_ranges(&room, kept->inputs, range_count(kept, false));
    kept->outputs = keep_ranges(&room, kept->outputs, range_count(kept, true));
  }
  bool shares = has_fault(context->device, "recording-not-thread-safe");
  if (shares) usleep(100);
  made->count = shares && in_progress != made ? 0 : count;
  return PML_OK;
}

static narrow_device *queue_of(const pml_context *context) {
  return has_fault(context->device, "global-device") ? latest_device : context->device;
}

static pml_status submit(const pml_context *context, void *recorded, uint64_t *out_ticket) {
  narrow_device *self = queue_of(context);
  recording *work = recorded;
  pthread_mutex_lock(&self->lock);
  bool pending = work->ticket > self->completed;
  bool refused = pending && has_fault(self, "pending-refused");
  if (!refused && !(pending && has_fault(self, "pending-dropped"))) {
    while (self->submitted - self->completed == QUEUE_DEPTH && !has_fault(self, "queue-overflows"))
      pthread_cond_wait(&self->changed, &self->lock);
    self->ring[self->submitted % QUEUE_DEPTH] = work;
    work->ticket = ++self->submitted;
    pthread_cond_broadcast(&self->changed);
  }
  *out_ticket = self->submitted;
  pthread_mutex_unlock(&self->lock);
  return refused ? context->host->fail(PML_ERROR_INVALID_STATE, "it is in use") : PML_OK;
}

static uint64_t patience(const narrow_device *self, uint64_t timeout_ns) {
  if (timeout_ns == UINT64_MAX || has_fault(self, "timeout-ignored")) return INT64_MAX;
  if (has_fault(self, "timeout-in-32-bits")) return (uint32_t)timeout_ns;
  if (has_fault(self, "timeout-in-microseconds")) return saturating_multiply(timeout_ns, 1000) / 2;
  return timeout_ns > INT64_MAX ? has_fault(self, "timeout-overflows") ? 0 : INT64_MAX : timeout_ns;
}

static pml_status wait_for(const pml_context *context, uint64_t ticket, uint64_t timeout_ns) {
  narrow_device *self = queue_of(context);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  uint64_t end_ns = (uint64_t)now.tv_nsec + patience(self, timeout_ns);
  const struct timespec deadline = {now.tv_sec + (time_t)(end_ns / SECOND_NS),
                                    (long)(end_ns % SECOND_NS)};
  pthread_mutex_lock(&self->lock);
  for (int error = 0; self->completed < ticket && !error;)
    error = pthread_cond_timedwait(&self->changed, &self->lock, &deadline);
  bool done = self->completed >= ticket;
  pthread_mutex_unlock(&self->lock);
  if (has_fault(self, "polls-never-succeed")) done &= timeout_ns > 0;
  if (done || has_fault(self, "timeout-succeeds")) return PML_OK;
  pml_status status =
      has_fault(self, "timeout-is-final") ? PML_ERROR_DEVICE_REMOVED : PML_ERROR_TIMEOUT;
  return context->host->fail(status, "it is still running");
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "narrow",
      .version = "1.0",
      .flags = PML_PROVIDER_WHOLE_PARTITIONS,
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_ACCELERATOR,
      .supports = narrow_supports,
      .compile = narrow_compile,
      .release_executable = narrow_release_executable,
      .operator_data_types = operator_data_types,
      .describe_device = describe_device,
      .open_device = open_device,
      .close_device = close_device,
      .create_buffer = create_buffer,
      .release_buffer = release,
      .record = record,
      .release_recording = release,
      .submit = submit,
      .wait = wait_for,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
