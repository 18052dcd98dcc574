/* A few rows times a matrix that is read once, so that packing it would cost more than the product.
 */
#ifndef CPU_DENSE_MATVEC_H
#define CPU_DENSE_MATVEC_H

#include "providers/cpu/dense/layout.h"

/* Whether the view's matrices can be read where they lie. */
static inline bool dense_suits_matvec(const ir_view *view) {
  ir_view widened = *view;
  if (real_is_half(view->type)) widened.type = REAL_TYPE;
  return dense_is_readable(&widened, view->rank - 1) || dense_is_readable(&widened, view->rank - 2);
}

typedef struct dense_direct_product {
  const real *left;
  size_t left_stride;
  cpu_tile matrix; /* one of those */
  pml_data_type type;
  size_t rows, columns, depth;
  real *sums; /* each row is filled to whole vectors, and has room for a multiple of four */
  size_t sums_stride;
} dense_direct_product;

#define dense_multiply_directly REAL_SYMBOL(dense_multiply_directly)
void dense_multiply_directly(const dense_direct_product *product);

/* Its part for short lines, which are the matrix's rows or columns. The sums start as zeros. */
#define dense_multiply_short_lines REAL_SYMBOL(dense_multiply_short_lines)
void dense_multiply_short_lines(const dense_direct_product *product, bool by_rows);

/* For a matmul of one row by such matrices. */
#define dense_select_matvec REAL_SYMBOL(dense_select_matvec)
cpu_selector dense_select_matvec;

#endif
