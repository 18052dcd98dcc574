/* Finding the fastest choice that computes the right values. */
#ifndef GPU_DENSE_TUNER_H
#define GPU_DENSE_TUNER_H

#include "providers/gpu/dense/dense.h"
#include "providers/gpu/trial.h"

/* Something that runs choices, always on the same operands. */
typedef struct tuner_bench {
  const pml_host *host;
  pml_status (*run)(void *user_data, const gemm_choice *choice, gpu_trial_result *out_result);
  void *user_data;
} tuner_bench;

/* A candidate is rejected if it fails, or if its values are not those of gemm_plain_choice, which
 * wins if none is left. The first candidate is the default, and only a clear gain displaces it. */
pml_status tuner_pick(const tuner_bench *bench, const gemm_problem *problem,
                      const gemm_choice *candidates, uint32_t count, gemm_choice *out_best);

/* Tries gemm_list_candidates on the step, without its epilogue. */
pml_status tune_on_device(gpu_compiler *compiler, const ir_step *step, const gemm_problem *problem,
                          gpu_lowering lower, gemm_choice *out_best);

#endif
