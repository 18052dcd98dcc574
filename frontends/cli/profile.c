#include "frontends/cli/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numeric.h"

static int compare_samples(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double quantile(double *samples, size_t count, double fraction) {
  qsort(samples, count, sizeof *samples, compare_samples);
  double position = fraction * (double)(count - 1);
  size_t below = (size_t)position, above = MIN(below + 1, count - 1);
  return samples[below] + (position - (double)below) * (samples[above] - samples[below]);
}

typedef struct tally {
  profile_step step; /* in the run under way, from the start of its segment */
  ARENA_LIST(double) samples;
} tally;

typedef struct segment_tally {
  ARENA_LIST(tally) steps;
  uint64_t duration_ns; /* in the run under way */
} segment_tally;

/* A segment's times are read when the next one starts, or the run ends. */
typedef struct profiler {
  model *bound;
  arena *pool;
  ARENA_LIST(segment_tally) tallies; /* by place in the model's segments */
  uint32_t running;
} profiler;

/* A segment has the same steps in every call. Null means out of memory. */
static profile_step *add_call(profiler *self, uint32_t index, profile_step call) {
  segment_tally *own = &self->tallies.items[self->running];
  if (index == own->steps.count &&
      !ARENA_PUSH(
          self->pool, &own->steps,
          (tally){{call.name, call.nodes, adapter_provider(self->bound->device, call.adapter),
                   call.adapter, call.is_transfer}}))
    return NULL;
  profile_step *sum = &own->steps.items[index].step;
  sum->calls++;
  sum->flops += call.flops;
  sum->bytes += call.bytes;
  sum->start_ns += call.start_ns;
  sum->duration_ns += call.duration_ns;
  return sum;
}

/* A partition's transfers, both ways, are one step before its kernels. */
static void read_times(profiler *self) {
  if (self->running == PML_NONE) return;
  pml_compiled_operator *compiled = self->bound->segments.seen.items[self->running].compiled;
  uint64_t start_ns = 0;
  pml_partition_info partition;
  pml_kernel_info kernel;
  for (uint32_t index = 0, count = 0; next_partition(compiled, index, &partition); index++) {
    profile_step transfer = {"transfer",
                             "",
                             .adapter = partition.adapter,
                             .is_transfer = true,
                             .bytes = partition.transferred_bytes,
                             .start_ns = start_ns,
                             .duration_ns = partition.transfer_ns};
    if (transfer.bytes && !add_call(self, count++, transfer)) return;
    start_ns += partition.transfer_ns;
    for (uint32_t at = 0; next_kernel(compiled, index, at, &kernel); at++) {
      profile_step *sum =
          add_call(self, count++,
                   (profile_step){kernel.name, .adapter = partition.adapter, .flops = kernel.flops,
                                  kernel.bytes, start_ns + kernel.start_ns, kernel.duration_ns});
      if (!sum) return;
      if (!sum->nodes) sum->nodes = kernel_nodes_text(self->pool, compiled, &kernel);
    }
    start_ns += partition.duration_ns;
  }
  self->tallies.items[self->running].duration_ns += start_ns;
  self->running = PML_NONE;
}

static void start_segment(void *observer, const pml_onnx_segment_info *info) {
  profiler *self = observer;
  read_times(self);
  self->running = segment_list_add(&self->bound->segments, info);
  if (self->running == self->tallies.count &&
      !ARENA_PUSH(self->pool, &self->tallies, (segment_tally){0}))
    self->running = PML_NONE;
}

/* Lists the run's steps, with the segments end to end, and starts the sums afresh. */
static pml_status end_run(profiler *self, bool counts, profile *out_steps) {
  read_times(self);
  out_steps->count = 0;
  uint64_t start_ns = 0;
  for (uint32_t place = 0; place < self->tallies.count; place++) {
    segment_tally *own = &self->tallies.items[place];
    for (uint32_t index = 0; index < own->steps.count; index++) {
      tally *each = &own->steps.items[index];
      profile_step step = each->step;
      each->step =
          (profile_step){step.name, step.nodes, step.provider, step.adapter, step.is_transfer};
      if (!counts || !step.calls) continue;
      if (!step.nodes || !ARENA_PUSH(self->pool, &each->samples, (double)step.duration_ns / 1e6))
        return cli_allocated(NULL);
      step.start_ns += start_ns;
      step.median_ms = quantile(each->samples.items, each->samples.count, 0.5);
      if (!ARENA_PUSH(self->pool, out_steps, step)) return cli_allocated(NULL);
    }
    start_ns += own->duration_ns;
    own->duration_ns = 0;
  }
  return self->pool->failed ? cli_allocated(NULL) : PML_OK;
}

pml_status profile_measure(model *bound, pml_status (*work)(void *context, model *bound),
                           void *context, uint32_t runs, profile *out_profile) {
  profiler self = {bound, &bound->run->pool, .running = PML_NONE};
  bound->observe = start_segment;
  bound->observer = &self;
  *out_profile = (profile){0};
  pml_status status = PML_OK;
  for (uint32_t done = 0; status == PML_OK && done <= runs; done++) {
    status = work(context, bound);
    if (status == PML_OK) status = end_run(&self, done > 0, out_profile);
  }
  bound->observe = NULL;
  bound->observer = NULL;
  return status;
}

static int compare_slowest_first(const void *a, const void *b) {
  return compare_samples(&((const profile_step *)b)->median_ms,
                         &((const profile_step *)a)->median_ms);
}

static label rate_text(uint64_t amount, double milliseconds, const char *unit) {
  return amount && milliseconds > 0 ? quantity_text((double)amount / milliseconds * 1e3, unit)
                                    : (label){"-"};
}

void profile_print(profile *measured) {
  if (!measured->count) return;
  qsort(measured->items, measured->count, sizeof(profile_step), compare_slowest_first);
  double total = 0;
  for (uint32_t index = 0; index < measured->count; index++)
    total += measured->items[index].median_ms;
  printf("\n%9s %6s %13s %10s  %-8s %-36s %s\n", "ms", "share", "compute", "bandwidth", "provider",
         "kernel", "nodes");
  for (uint32_t index = 0; index < measured->count; index++) {
    const profile_step *step = &measured->items[index];
    printf("%9.4f %5.1f%% %13s %10s  %-8s %-36s %s", step->median_ms,
           total > 0 ? 100 * step->median_ms / total : 0,
           rate_text(step->flops, step->median_ms, "FLOP/s").string,
           rate_text(step->bytes, step->median_ms, "B/s").string, step->provider, step->name,
           step->nodes);
    if (step->calls > 1) printf(" (%" PRIu64 " calls)", step->calls);
    putchar('\n');
  }
  printf("%9.4f in all, each step's median\n", total);
}

static void add_facts(cJSON *object, const profile_step *step) {
  cJSON_AddStringToObject(object, "nodes", step->nodes);
  cJSON_AddStringToObject(object, "provider", step->provider);
  cJSON_AddNumberToObject(object, "calls", (double)step->calls);
  cJSON_AddNumberToObject(object, "flops", (double)step->flops);
  cJSON_AddNumberToObject(object, "bytes", (double)step->bytes);
  cJSON_AddNumberToObject(object, "median_ms", step->median_ms);
}

void profile_add_json(const profile *measured, cJSON *array) {
  for (uint32_t index = 0; index < measured->count; index++) {
    const profile_step *step = &measured->items[index];
    cJSON *object = json_append_object(array);
    cJSON_AddStringToObject(object, "name", step->name);
    cJSON_AddStringToObject(object, "kind", step->is_transfer ? "transfer" : "kernel");
    add_facts(object, step);
  }
}

/* Each adapter is a thread of one process. Gives the event's "args". */
static cJSON *add_event(cJSON *event, const char *phase, const char *name, uint32_t adapter) {
  cJSON_AddStringToObject(event, "ph", phase);
  cJSON_AddStringToObject(event, "name", name);
  cJSON_AddNumberToObject(event, "pid", 1);
  cJSON_AddNumberToObject(event, "tid", adapter + 1);
  return cJSON_AddObjectToObject(event, "args");
}

pml_status profile_save_trace(const profile *measured, const char *path) {
  cJSON *root = json_document(), *events = cJSON_AddArrayToObject(root, "traceEvents");
  for (uint32_t index = 0; index < measured->count; index++) {
    const profile_step *step = &measured->items[index];
    if (!index || step[-1].adapter != step->adapter)
      cJSON_AddStringToObject(
          add_event(json_append_object(events), "M", "thread_name", step->adapter), "name",
          step->provider);
    cJSON *event = json_append_object(events);
    add_facts(add_event(event, "X", step->name, step->adapter), step);
    cJSON_AddStringToObject(event, "cat", step->is_transfer ? "transfer" : "kernel");
    cJSON_AddNumberToObject(event, "ts", (double)step->start_ns / 1e3);
    cJSON_AddNumberToObject(event, "dur", (double)step->duration_ns / 1e3);
  }
  return json_save(root, path);
}
