/* What the two fused attention kernels share. */
#ifndef GPU_DENSE_ATTENTION_H
#define GPU_DENSE_ATTENTION_H

#include "providers/gpu/dense/gemm.h"

enum { QUERY, KEY, VALUE, MASK };

/* Whether groups of `tile_queries` keep most of the device busy. */
bool attention_fills_device(const gemm_device *device, const ir_step *step, uint32_t tile_queries);

/* Gives the kernel the step's sizes and tensors, and emits it. */
pml_status attention_emit(gpu_kernel *kernel, const ir_step *step, uint32_t tile_queries);

/* False if the matrix units cannot run the step. Otherwise it is lowered, with this status. */
bool attention_try_matrix_units(gpu_compiler *compiler, const ir_step *step,
                                pml_status *out_status);

#endif
