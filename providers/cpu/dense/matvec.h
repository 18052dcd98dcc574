/* A row times a matrix that is read once, so that packing it would cost more than the product. */
#ifndef CPU_DENSE_MATVEC_H
#define CPU_DENSE_MATVEC_H

#include "providers/cpu/dense/layout.h"

/* Whether the view's matrices can be read where they lie. */
static inline bool dense_suits_matvec(const ir_view *view) {
  return dense_is_readable(view, view->rank - 1) || dense_is_readable(view, view->rank - 2);
}

/* For such a matrix. It fills whole vectors of `sums`. */
#define dense_multiply_row REAL_SYMBOL(dense_multiply_row)
void dense_multiply_row(real *sums, const real *row, const cpu_tile *matrix, size_t depth,
                        size_t columns);

/* For a matmul of one row by such matrices. */
#define dense_select_matvec REAL_SYMBOL(dense_select_matvec)
cpu_selector dense_select_matvec;

#endif
