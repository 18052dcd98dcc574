/* Packing a product's operands. */
#ifndef GPU_DENSE_GEMM_OPERANDS_H
#define GPU_DENSE_GEMM_OPERANDS_H

#include "providers/gpu/dense/gemm.h"

enum { GEMM_PANEL_COLUMNS = 32 };

/* How the kernel finds its operands. A wide one can be read a vector at a time. */
typedef struct gemm_operands {
  gemm_work work; /* with the packed views */
  bool left_wide, left_transposed;
  bool right_wide, right_transposed, right_in_panels, right_is_image;
} gemm_operands;

/* Emits the copies that the choice asks for, and those that awkward strides make worthwhile. */
pml_status gemm_prepare_operands(gpu_compiler *compiler, const gemm_work *work,
                                 const gemm_choice *choice, gemm_operands *out_operands);

#endif
