/* Products of a few rows by weights. They take the time that the weights take to read, plus that of
 * a barrier, so each does the small steps around it as well: thin_product.kernel. */
#ifndef GPU_DENSE_THIN_H
#define GPU_DENSE_THIN_H

#include "providers/gpu/dense/gemm.h"

enum { THIN_MOST_ROWS = 4, THIN_MOST_TAILS = 3 };

/* The `operand` of an IR_RESULT in a tail: the element's own column, or one of its pair. */
enum { THIN_OWN, THIN_LOW, THIN_HIGH };

/* A map of some of the product's columns, and perhaps a scatter of that. The first `row_rank` axes
 * of its views run over the rows, and the rest over the columns. */
typedef struct thin_tail {
  uint32_t row_rank, first_column;
  ir_expression expression;
  ir_view target;
  ir_view indices; /* absent unless the target is a scatter's table */
  ir_indexing indexing;
} thin_tail;

/* The `kernel` of a matmul step {1, m, k} x {1, k, n}. */
typedef struct thin_product {
  ir_step *step;

  /* At most one of these makes the left operand. The norm's views have that operand's sizes. */
  const ir_step *norm, *attention;
  ir_view splits; /* of the attention */

  uint32_t gap; /* between the columns of a pair; 0 if no tail reads pairs */
  const ir_step
      *twin; /* optional; its weights are n further columns, without its epilogue. The gap is n */
  uint32_t tail_count;
  thin_tail tails[THIN_MOST_TAILS];
  bool stores; /* the step's output has readers besides the tails */
} thin_product;

/* Whether the device can run it as one kernel. */
bool thin_product_fits(const gpu_compiler *compiler, const thin_product *thin);

pml_status thin_product_lower(gpu_compiler *compiler, const thin_product *thin);

#endif
