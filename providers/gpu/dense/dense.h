/* What the matrix kernels keep for a device, and how they arrive at a choice. */
#ifndef GPU_DENSE_DENSE_H
#define GPU_DENSE_DENSE_H

#include "providers/gpu/dense/gemm_choice.h"
#include "providers/gpu/kernel.h"

/* The device as the selection sees it, without matrix units if the flags forbid them. */
gemm_device dense_describe_device(const gpu_compiler *compiler);

/* Lowers a step with the gemm_choice that `choice` points to. */
typedef pml_status (*dense_lowering)(gpu_compiler *compiler, const ir_step *step,
                                     const void *choice);

/* Calls `lower` with the choice that an option forces, or that tuning found, or the default. */
pml_status dense_lower_with_best_choice(gpu_compiler *compiler, const ir_step *step,
                                        const gemm_problem *problem, dense_lowering lower);

#endif
