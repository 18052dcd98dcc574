/* The blocked matrix product behind matmuls and convolutions. Input 0 gives the left rows. Input 1
 * is the right matrix, whose leading axes count the products. */
#ifndef CPU_DENSE_GEMM_H
#define CPU_DENSE_GEMM_H

#include "providers/cpu/dense/packing.h"

/* Some rows of one product's left matrix, over part of the depth. */
typedef struct dense_rows {
  size_t product, first_row, rows, first_depth, depth;
} dense_rows;

/* Writes those rows `stride` elements apart. It may overrun each by less than a vector. */
typedef void dense_gather(const cpu_call *call, const dense_rows *part, real *to, size_t stride);

typedef struct dense_gemm {
  cpu_kernel kernel;
  size_t product_count, rows, columns, depth;
  bool side_by_side;    /* products take consecutive columns of the output, and not rows */
  bool packed;          /* input 1 leads to panels; otherwise each is packed when it is needed */
  dense_gather *gather; /* null reads input 0 in place: {product..., row, depth} */

  /* Set by dense_emit_gemm. */
  dense_epilogue epilogue;
  size_t row_block, column_block, depth_block, left_stride;
  size_t row_block_count, column_block_count;
  size_t panel_offset, spare_offset; /* in a thread's scratch memory */
  bool right_stays_cached;
  uint32_t task_count;
} dense_gemm;

#define dense_emit_gemm REAL_SYMBOL(dense_emit_gemm)
void dense_emit_gemm(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                     uint32_t column_axis, const char *name);

#endif
