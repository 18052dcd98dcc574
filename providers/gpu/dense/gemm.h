/* The kernels that matrix products and convolutions share. */
#ifndef GPU_DENSE_GEMM_H
#define GPU_DENSE_GEMM_H

#include "providers/gpu/dense/dense.h"

/* A step as a product. */
typedef struct gemm_work {
  const ir_step *step; /* for its output and epilogue */
  gemm_problem problem;

  /* {batch..., m, k} or, for a convolution, {n, c, d, h, w}. */
  ir_view left;
  /* {batch..., depth..., n}. It has several depth axes only in a convolution. */
  ir_view right;
  uint32_t batch_rank;
  /* Of an integer product; optional, with the output's sizes. */
  ir_view left_zero, right_zero;

  /* The output's axes, in the order batch, row, column. A convolution has no batch axis. */
  uint32_t result_counts[3];
  uint32_t result_order[PML_MAX_RANK];

  /* Convolutions only. Rows run over the images and then `positions`. */
  ir_window window;
  uint32_t positions[3];
  uint32_t channel_count; /* of a group's input */
} gemm_work;

/* Gives the work its problem's type and its zero points. `swapped` if the step's second input is
 * the left operand. */
void gemm_describe_types(const gpu_compiler *compiler, gemm_work *work, bool swapped);

pml_status gemm_emit(gpu_compiler *compiler, const gemm_work *work, const gemm_choice *choice);

/* Swaps the last two axes. */
ir_view gemm_transpose(const ir_view *view);

/* For a kernel file whose T is the type of the problem's sums. */
gpu_kernel *gemm_kernel_begin(gpu_compiler *compiler, const char *file, const gemm_problem *problem,
                              uint32_t group_size);

/* Kernels read integers as their bits. */
static inline gpu_access gemm_operand_access(const gemm_problem *problem) {
  return problem->type == PML_INT8 ? GPU_READ | GPU_BITS : GPU_READ;
}

/* What gemm_left.kernel and gemm_result.kernel need, less `depth_count`. */
void gemm_bind_left(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_work *work, bool wide);
void gemm_bind_result(gpu_kernel *kernel, const gemm_work *work);

/* What matrix_units.kernel needs, for factors of a type that the units take. */
void gemm_use_matrix_units(gpu_compiler *compiler, gpu_kernel *kernel, pml_data_type type);

/* The largest group of a kernel that reads its operands straight into registers. */
uint32_t gemm_streaming_threads(const gemm_device *device);

/* The `folds` of slices.kernel for a power of two of slices. */
static inline uint32_t gemm_fold_count(uint32_t slices) {
  return 1u << (__builtin_ctz(slices) + 1) / 2;
}

/* Whether a group has whole subgroups, each of at least `lanes`. */
static inline bool gemm_can_shuffle(const gpu_device *device, uint32_t lanes, uint32_t threads) {
  uint32_t size = device->capabilities.subgroup_size;
  return gpu_has(device, GPU_SUBGROUPS) && size >= lanes && size <= threads;
}

typedef struct gemm_macro {
  const char *name;
  uint32_t value;
} gemm_macro;
void gemm_define_all(gpu_kernel *kernel, const gemm_macro *macros, size_t count);

/* A size that kernels read: a macro if `baked`, else an argument. */
void gemm_pass_size(gpu_kernel *kernel, const char *name, int64_t value, bool baked);

/* Declines a size that the kernels' 32-bit signed arithmetic could overflow on. */
pml_status gemm_check_size(const gpu_compiler *compiler, const char *what, uint64_t size);

#endif
