/* The innermost product: rows of a matrix by one packed panel of another. */
#ifndef CPU_DENSE_PANEL_H
#define CPU_DENSE_PANEL_H

#include "providers/cpu/dense/finish.h"

/* A tile of sums is one panel wide, and at best takes all the registers but four. */
#if (defined(CPU_VECTOR_AVX512) || defined(__aarch64__)) && !defined(DENSE_FLOAT64)
#define DENSE_TILE_ROWS 14
#else
#define DENSE_TILE_ROWS 6
#endif

/* A panel is `depth` rows of PANEL columns with no gaps, padded with zeros. */
enum { PANEL = 2 * LANES, TILE_ROWS = DENSE_TILE_ROWS };

typedef struct dense_product {
  const real *left;
  size_t left_stride;
  const real *panel;
  size_t rows, columns, depth; /* at most PANEL columns */
  dense_target target;
  bool target_is_cold; /* likely to be outside this core's caches */
  /* Memory that will be needed next, and is fetched into the second-level cache meanwhile. */
  const void *upcoming;
  size_t upcoming_size;
} dense_product;

/* Products of one shape, and how many elements apart their operands lie. */
typedef struct dense_series {
  size_t count, left_step, panel_step, target_step, addend_step;
} dense_series;

#define dense_multiply_panel REAL_SYMBOL(dense_multiply_panel)
void dense_multiply_panel(const dense_product *product);

#define dense_multiply_series REAL_SYMBOL(dense_multiply_series)
void dense_multiply_series(const dense_product *product, const dense_series *series);

/* A row stride for at least `count` elements, at which rows fall into different cache sets. */
static inline size_t dense_spread_stride(size_t count) {
  return (divide_up(count, LINE_ELEMENTS) | 1) * LINE_ELEMENTS;
}

#endif
