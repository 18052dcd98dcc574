/* Running candidate kernels for one step during compilation, to time and check them. */
#ifndef GPU_TRIAL_H
#define GPU_TRIAL_H

#include "providers/gpu/kernel.h"

typedef struct gpu_trial gpu_trial;

typedef struct gpu_trial_result {
  uint64_t duration_ns; /* of the kernels that would run at each execution */
  /* The bytes from the lowest to the highest element of outputs[0], which start as all ones (NaN).
   * Valid until the next run. */
  const void *output;
  uint64_t output_size;
} gpu_trial_result;

/* Gives each buffer that the step reads device memory, with seeded values in [-1, 1]. */
pml_status gpu_trial_create(gpu_compiler *compiler, const ir_step *step, gpu_trial **out_trial);

/* Compiles and runs what `lower` emits, which does not enter the program. */
pml_status gpu_trial_run(gpu_trial *trial,
                         pml_status (*lower)(gpu_compiler *compiler, const ir_step *step,
                                             const void *candidate),
                         const void *candidate, gpu_trial_result *out_result);

/* Ignores null. */
void gpu_trial_release(gpu_trial *trial);

#endif
