/* What the attention kernels share. */
#ifndef GPU_DENSE_ATTENTION_H
#define GPU_DENSE_ATTENTION_H

#include "providers/gpu/dense/gemm.h"

enum { QUERY = IR_ATTENTION_QUERY, KEY = IR_ATTENTION_KEY, VALUE = IR_ATTENTION_VALUE };

static inline bool attention_has_window(const ir_step *step) {
  return (step->attention.left_window & step->attention.right_window) != PML_NONE;
}

/* Whether groups of `tile_queries` keep most of the device busy. */
bool attention_fills_device(const gemm_device *device, const ir_step *step, uint32_t tile_queries);

/* Gives the kernel the step's sizes and inputs. */
void attention_bind_inputs(gpu_kernel *kernel, const ir_step *step);

/* What attention_weights.kernel needs. With null for `splits`, it binds the output instead. */
void attention_bind_splits(gpu_kernel *kernel, const ir_step *step, const ir_view *splits,
                           gpu_access access);

/* Gives a kernel that makes tiles of the output all its tensors, and emits it. */
pml_status attention_emit(gpu_kernel *kernel, const ir_step *step, uint32_t tile_queries);

/* False if their kernel does not suit the step. Otherwise it is lowered, with this status. */
bool attention_try_split(gpu_compiler *compiler, const ir_step *step, pml_status *out_status);
bool attention_try_matrix_units(gpu_compiler *compiler, const ir_step *step,
                                pml_status *out_status);

/* As two products and a softmax, for heads too wide for the other kernels. */
pml_status attention_lower_in_three(gpu_compiler *compiler, const ir_step *step);

/* The tensor {batch * queries, splits, heads, width + 4} through which the step's splits of the
 * keys would pass, with no buffer yet; absent if it has none. A step whose `kernel` points to such
 * a tensor fills that instead of its output. */
ir_view attention_splits_of(const gpu_compiler *compiler, const ir_step *step);

#endif
