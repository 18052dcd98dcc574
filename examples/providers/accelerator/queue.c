/* Recordings, and the thread that runs them in the order of their tickets. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#include "accelerator.h"

enum { QUEUE_DEPTH = 64, SECOND_NS = 1000000000 };

typedef struct recording {
  uint32_t count;
  pml_command commands[]; /* followed by their ranges */
} recording;

typedef struct queue {
  const pml_host *host;
  uint64_t latency_ns; /* the option latency_us: how long each submission waits to start */
  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  bool closing;
  uint64_t submitted, completed;
  const recording *ring[QUEUE_DEPTH];
} queue;

static struct timespec as_timespec(uint64_t ns) {
  return (struct timespec){(time_t)(ns / SECOND_NS), (long)(ns % SECOND_NS)};
}

static void *serve(void *device) {
  queue *self = device;
  const struct timespec latency = as_timespec(self->latency_ns);
  pthread_mutex_lock(&self->lock);
  while (!self->closing) {
    if (self->completed == self->submitted) {
      pthread_cond_wait(&self->changed, &self->lock);
      continue;
    }
    const recording *work = self->ring[self->completed % QUEUE_DEPTH];
    pthread_mutex_unlock(&self->lock);
    if (self->latency_ns) nanosleep(&latency, NULL);
    for (uint32_t i = 0; i < work->count; i++) accelerator_run(self->host, &work->commands[i]);
    pthread_mutex_lock(&self->lock);
    self->completed++;
    pthread_cond_broadcast(&self->changed);
  }
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static pml_status read_options(const pml_host *host, const pml_open_info *info,
                               uint64_t *out_latency_ns) {
  for (uint32_t i = 0; i < info->option_count; i++) {
    const pml_option *option = &info->options[i];
    if (strcmp(option->key, "latency_us") != 0) {
      if (option->provider)
        return host->fail(PML_ERROR_INVALID_ARGUMENT, "it has no option '%s'", option->key);
      continue;
    }
    char *end;
    unsigned long microseconds = strtoul(option->value, &end, 10);
    if (end == option->value || *end || microseconds > 1000000)
      return host->fail(PML_ERROR_INVALID_ARGUMENT, "latency_us is '%s', not 0 to 1000000",
                        option->value);
    *out_latency_ns = 1000 * (uint64_t)microseconds;
  }
  return PML_OK;
}

static void release_queue(const pml_context *context, queue *self) {
  pthread_cond_destroy(&self->changed);
  pthread_mutex_destroy(&self->lock);
  accelerator_free(context, self);
}

pml_status accelerator_open(const pml_context *context, const pml_open_info *info,
                            pml_device_info *out_info, void **out_device) {
  const pml_host *host = context->host;
  if (info->native_device) return host->fail(PML_ERROR_UNSUPPORTED, "it takes no native device");
  uint64_t latency_ns = 0;
  pml_status status = read_options(host, info, &latency_ns);
  if (status != PML_OK) return status;
  queue *self = accelerator_allocate(context, sizeof *self);
  if (!self) return PML_ERROR_OUT_OF_MEMORY;
  *self = (queue){host, latency_ns};
  pthread_mutex_init(&self->lock, NULL);
  pthread_cond_init(&self->changed, NULL);
  if (pthread_create(&self->thread, NULL, serve, self)) {
    release_queue(context, self);
    return host->fail(PML_ERROR_OUT_OF_MEMORY, "its thread could not be started");
  }
  out_info->driver = "a host thread";
  *out_device = self;
  return PML_OK;
}

void accelerator_close(const pml_context *context) {
  queue *self = context->device;
  pthread_mutex_lock(&self->lock);
  self->closing = true;
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
  pthread_join(self->thread, NULL);
  release_queue(context, self);
}

static size_t input_count(const pml_command *command) {
  return command->kind == PML_COMMAND_COPY ? 1 : command->partition->input_count;
}

static size_t output_count(const pml_command *command) {
  if (command->kind == PML_COMMAND_INITIALIZE) return 0;
  return command->kind == PML_COMMAND_COPY ? 1 : command->partition->output_count;
}

static const pml_range *keep_ranges(pml_range **room, const pml_range *ranges, size_t count) {
  *room += count;
  return memcpy(*room - count, ranges, count * sizeof *ranges);
}

pml_status accelerator_record(const pml_context *context, uint32_t count,
                              const pml_command *const *commands,
                              const pml_native_handle *native_list, void **out_recording) {
  if (native_list)
    return context->host->fail(PML_ERROR_UNSUPPORTED, "it has no native command lists");
  uint64_t size = sizeof(recording);
  for (uint32_t i = 0; i < count; i++)
    size += sizeof(pml_command) +
            (input_count(commands[i]) + output_count(commands[i])) * sizeof(pml_range);
  recording *made = accelerator_allocate(context, size);
  if (!made) return PML_ERROR_OUT_OF_MEMORY;
  pml_range *room = (pml_range *)(made->commands + count);
  for (; made->count < count; made->count++) {
    pml_command *kept = &made->commands[made->count];
    memcpy(kept, commands[made->count], offsetof(pml_command, is_cancelled)); /* as of ABI 1.0 */
    kept->inputs = keep_ranges(&room, kept->inputs, input_count(kept));
    kept->outputs = keep_ranges(&room, kept->outputs, output_count(kept));
  }
  *out_recording = made;
  return PML_OK;
}

pml_status accelerator_submit(const pml_context *context, void *recorded, uint64_t *out_ticket) {
  queue *self = context->device;
  pthread_mutex_lock(&self->lock);
  while (self->submitted - self->completed == QUEUE_DEPTH)
    pthread_cond_wait(&self->changed, &self->lock);
  self->ring[self->submitted % QUEUE_DEPTH] = recorded;
  *out_ticket = ++self->submitted;
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->lock);
  return PML_OK;
}

pml_status accelerator_wait(const pml_context *context, uint64_t ticket, uint64_t timeout_ns) {
  queue *self = context->device;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  uint64_t now_ns = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
  const struct timespec deadline =
      as_timespec(timeout_ns > UINT64_MAX - now_ns ? UINT64_MAX : now_ns + timeout_ns);
  pthread_mutex_lock(&self->lock);
  for (int error = 0; self->completed < ticket && !error;)
    error = pthread_cond_timedwait(&self->changed, &self->lock, &deadline);
  bool done = self->completed >= ticket;
  pthread_mutex_unlock(&self->lock);
  return done ? PML_OK : context->host->fail(PML_ERROR_TIMEOUT, "it is still running");
}
