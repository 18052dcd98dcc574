#include "frontends/cli/profile.h"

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

/* A partition's transfers, both ways, are one step before its kernels. */
static pml_status add_partition(const model *prepared, arena *pool, uint32_t index,
                                const pml_partition_info *partition, uint64_t start_ns,
                                profile *steps) {
  profile_step step = {"transfer",
                       "",
                       adapter_provider(prepared->device, partition->adapter),
                       partition->adapter,
                       .is_transfer = true,
                       .bytes = partition->transferred_bytes,
                       .start_ns = start_ns,
                       .duration_ns = partition->transfer_ns};
  if (step.bytes && !ARENA_PUSH(pool, steps, step)) return cli_allocated(NULL);
  step.is_transfer = false;
  pml_kernel_info kernel;
  for (uint32_t at = 0; next_kernel(prepared->compiled, index, at, &kernel); at++) {
    step.name = kernel.name;
    step.nodes = kernel_nodes_text(pool, prepared->compiled, &kernel);
    step.flops = kernel.flops;
    step.bytes = kernel.bytes;
    step.start_ns = start_ns + partition->transfer_ns + kernel.start_ns;
    step.duration_ns = kernel.duration_ns;
    if (!step.nodes || !ARENA_PUSH(pool, steps, step)) return cli_allocated(NULL);
  }
  return PML_OK;
}

/* The steps of the last run, which are the same in every run. */
static pml_status read_steps(const model *prepared, arena *pool, profile *out_steps) {
  *out_steps = (profile){0};
  uint64_t start_ns = 0;
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(prepared->compiled, index, &partition); index++) {
    TRY(add_partition(prepared, pool, index, &partition, start_ns, out_steps));
    start_ns += partition.transfer_ns + partition.duration_ns;
  }
  return PML_OK;
}

/* Stores each step's time at samples[step * runs]. */
static pml_status sample_run(model *prepared, uint32_t runs, double *samples) {
  TRY(model_execute(prepared));
  arena scratch = {0};
  profile steps;
  pml_status status = read_steps(prepared, &scratch, &steps);
  for (size_t step = 0; step < steps.count; step++)
    samples[step * runs] = (double)steps.items[step].duration_ns / 1e6;
  arena_release(&scratch);
  return status;
}

pml_status profile_measure(model *prepared, uint32_t runs, profile *out_profile) {
  arena *pool = &prepared->run->pool;
  TRY(model_execute(prepared));
  TRY(read_steps(prepared, pool, out_profile));
  double *samples = ARENA_NEW(pool, double, (uint64_t)out_profile->count *runs);
  TRY(cli_allocated(samples));
  for (uint32_t run = 0; run < runs; run++) TRY(sample_run(prepared, runs, samples + run));
  TRY(read_steps(prepared, pool, out_profile));
  for (size_t step = 0; step < out_profile->count; step++)
    out_profile->items[step].median_ms = quantile(samples + step * runs, runs, 0.5);
  return PML_OK;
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
    printf("%9.4f %5.1f%% %13s %10s  %-8s %-36s %s\n", step->median_ms,
           total > 0 ? 100 * step->median_ms / total : 0,
           rate_text(step->flops, step->median_ms, "FLOP/s").string,
           rate_text(step->bytes, step->median_ms, "B/s").string, step->provider, step->name,
           step->nodes);
  }
  printf("%9.4f in all, each step's median\n", total);
}

static void add_facts(cJSON *object, const profile_step *step) {
  cJSON_AddStringToObject(object, "nodes", step->nodes);
  cJSON_AddStringToObject(object, "provider", step->provider);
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
