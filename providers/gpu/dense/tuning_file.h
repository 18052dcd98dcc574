/* The choices that tuning found for one device under one driver. docs/gpu-tuning.md has the format.
 * Not thread-safe. */
#ifndef GPU_DENSE_TUNING_FILE_H
#define GPU_DENSE_TUNING_FILE_H

#include <portml/provider.h>

#include "base/lookup.h"
#include "providers/gpu/dense/gemm_choice.h"

typedef struct tuning_entry {
  const char *problem;
  gemm_choice choice;
  bool fresh; /* stored since the file was loaded */
} tuning_entry;

/* The caller sets the members down to `driver`, and releases the arena. */
typedef struct tuning_file {
  const pml_host *host;
  arena arena;
  const char *path; /* null for none */
  const char *provider, *device, *driver;

  ARENA_LIST(tuning_entry) entries;
  lookup positions;
} tuning_file;

/* A missing file is empty. A damaged one, or one for another version, device or driver, is dropped
 * whole with a warning. With `to_write`, a file that is not a tuning file at all is an error. */
pml_status tuning_file_load(tuning_file *file, bool to_write);

/* Null if there is none. The choice is well formed, but may not suit the device. */
const tuning_entry *tuning_file_find(const tuning_file *file, const gemm_problem *problem);

/* Adds or replaces an entry, and writes the file. */
pml_status tuning_file_store(tuning_file *file, const gemm_problem *problem,
                             const gemm_choice *choice);

#endif
