/* Packing a product's operands. */
#ifndef GPU_DENSE_GEMM_OPERANDS_H
#define GPU_DENSE_GEMM_OPERANDS_H

#include "providers/gpu/dense/gemm.h"

enum { GEMM_PANEL_COLUMNS = 32 };

/* How the kernel finds its operands. A wide one can be read a vector at a time. */
typedef struct gemm_operands {
  gemm_work work; /* with the packed views */
  bool narrows;   /* packed copies are rounded to bfloat16 */
  bool left_wide, left_transposed;
  bool left_in_words; /* integers that are not wide, but can be read four at a time */
  bool right_wide, right_transposed, right_in_panels, right_is_image;
} gemm_operands;

/* Whether the padded copy of an operand fits one binding. */
bool gemm_can_pack(const gpu_compiler *compiler, const ir_view *view, uint32_t batch_rank);

/* Into {batch..., panel, k, GEMM_PANEL_COLUMNS}, where a tile is a few long runs of memory, or else
 * into {batch..., k, padded n}. Neither depends on m or on the tiles. */
pml_status gemm_pack_right(gpu_compiler *compiler, gemm_operands *found);

/* Emits the copies that the choice asks for, and those that awkward strides make worthwhile. */
pml_status gemm_prepare_operands(gpu_compiler *compiler, const gemm_work *work,
                                 const gemm_choice *choice, gemm_operands *out_operands);

#endif
