/* What the matrix kernels keep for a device, and how they arrive at a choice. */
#ifndef GPU_DENSE_DENSE_H
#define GPU_DENSE_DENSE_H

#include "providers/gpu/dense/gemm_choice.h"
#include "providers/gpu/trial.h"

/* The device as the selection sees it, without matrix units if the flags forbid them. */
gemm_device dense_describe_device(const gpu_compiler *compiler);

/* Whether matrix units may, and can, multiply factors of this type as bfloat16. */
bool dense_may_reduce(const gpu_compiler *compiler, pml_data_type type);

/* Whether the option gemm_kernel is set. */
bool dense_has_forced_kernel(const gpu_device *device);

/* Calls `lower` with the gemm_choice that an option forces, or that tuning found, or the default.
 */
pml_status dense_lower_with_best_choice(gpu_compiler *compiler, const ir_step *step,
                                        const gemm_problem *problem, gpu_lowering lower);

bool gpu_dense_is_tuning(const gpu_device *device);

#endif
