/* Where a model's time goes: its kernels and transfers, as a table, as JSON and as a trace. */
#ifndef FRONTENDS_CLI_PROFILE_H
#define FRONTENDS_CLI_PROFILE_H

#include "base/system.h"
#include "frontends/cli/model.h"
#include "frontends/cli/output.h"

/* A kernel or a transfer. Its figures are sums over its calls in a run. */
typedef struct profile_step {
  const char *name, *nodes, *provider;
  uint32_t adapter;
  bool is_transfer;
  uint64_t calls, flops, bytes;
  uint64_t start_ns, duration_ns; /* in the last run, from its start */
  double median_ms;
} profile_step;

typedef ARENA_LIST(profile_step) profile;

/* Has `work` run a model that was opened with PML_EXECUTION_PROFILE, once and then `runs` times.
 * The steps are those of the last time. */
pml_status profile_measure(model *bound, pml_status (*work)(void *context, model *bound),
                           void *context, uint32_t runs, profile *out_profile);

/* Slowest first. */
void profile_print(profile *measured);

void profile_add_json(const profile *measured, cJSON *array);

/* In the Trace Event format, which Perfetto and Chrome open. */
pml_status profile_save_trace(const profile *measured, const char *path);

static inline double milliseconds_since(uint64_t start_ns) {
  return (double)(system_time_ns() - start_ns) / 1e6;
}

/* Sorts the samples, and gives the value that a fraction of them lies below. */
double quantile(double *samples, size_t count, double fraction);

#endif
