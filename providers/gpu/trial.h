/* Running candidate kernels for one step during compilation, to time and check them. Nothing here
 * enters the program that is being compiled. */
#ifndef GPU_TRIAL_H
#define GPU_TRIAL_H

#include "providers/gpu/kernel.h"

typedef struct gpu_trial gpu_trial;

typedef pml_status (*gpu_lowering)(gpu_compiler *compiler, const ir_step *step,
                                   const void *candidate);

typedef struct gpu_trial_result {
  uint64_t duration_ns; /* of the kernels that would run at each execution */
  const void *output;   /* dense, and NaN or 0 where unwritten; valid until the next run */
  uint64_t output_size;
} gpu_trial_result;

/* For a product. The trial leaves out its epilogue, and gives the inputs seeded values: floats
 * in [-1, 1], and integers of any bits. It is to be released even if this fails. */
pml_status gpu_trial_create(const gpu_compiler *compiler, const ir_step *step, gpu_lowering lower,
                            gpu_trial **out_trial);

/* Optional. Compiles the kernels of an array of candidates, in parallel. One that fails here fails
 * again when it is run. */
void gpu_trial_compile(gpu_trial *trial, const void *candidates, uint32_t count, size_t item_size);

/* The time is that of a layer in a large model: with its input in the cache, and its weights not.
 */
pml_status gpu_trial_run(gpu_trial *trial, const void *candidate, gpu_trial_result *out_result);

/* Ignores null. */
void gpu_trial_release(gpu_trial *trial);

#endif
