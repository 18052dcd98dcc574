/* The innermost product: rows of a matrix by one packed panel of another. */
#ifndef CPU_DENSE_PANEL_H
#define CPU_DENSE_PANEL_H

#include "providers/cpu/dense/finish.h"

/* A panel is `depth` rows of PANEL columns with no gaps, padded with zeros. A tile of sums is one
 * panel wide and takes all the registers but four. */
enum { PANEL = 2 * LANES, TILE_ROWS = (VECTOR_REGISTERS - 4) / 2 };

typedef struct dense_product {
  const real *left;
  size_t left_stride;
  const real *panel;
  size_t rows, columns, depth; /* at most PANEL columns */
  dense_target target;
  /* Memory that will be needed next, and is fetched into the second-level cache meanwhile. */
  const void *upcoming;
  size_t upcoming_size;
} dense_product;

#define dense_multiply_panel REAL_SYMBOL(dense_multiply_panel)
void dense_multiply_panel(const dense_product *product);

/* A row stride for at least `count` elements, at which rows fall into different cache sets. */
static inline size_t dense_spread_stride(size_t count) {
  size_t line = CPU_CACHE_LINE / sizeof(real);
  return (divide_up(count, line) | 1) * line;
}

#endif
