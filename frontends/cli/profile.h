/* Where a model's time goes: its kernels and transfers, as a table, as JSON and as a trace. */
#ifndef FRONTENDS_CLI_PROFILE_H
#define FRONTENDS_CLI_PROFILE_H

#include "frontends/cli/model.h"
#include "frontends/cli/output.h"

/* A kernel or a transfer. */
typedef struct profile_step {
  const char *name, *nodes, *provider;
  uint32_t adapter;
  bool is_transfer;
  uint64_t flops, bytes;
  uint64_t start_ns, duration_ns; /* in the last run, from its start */
  double median_ms;
} profile_step;

typedef ARENA_LIST(profile_step) profile;

/* Runs a model that was compiled with PML_EXECUTION_PROFILE. */
pml_status profile_measure(model *prepared, uint32_t runs, profile *out_profile);

/* Slowest first. */
void profile_print(profile *measured);

void profile_add_json(const profile *measured, cJSON *array);

/* In the Trace Event format, which Perfetto and Chrome open. */
pml_status profile_save_trace(const profile *measured, const char *path);

/* Sorts the samples, and gives the value that a fraction of them lies below. */
double quantile(double *samples, size_t count, double fraction);

#endif
