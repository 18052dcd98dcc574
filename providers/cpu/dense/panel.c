#include "providers/cpu/dense/panel.h"

enum {
  DEPTH_UNROLL = 4,
  /* An x86 address reaches this many rows from one pointer, given the stride and three times it. */
  ROWS_PER_POINTER = 5,
  POINTER_COUNT = (TILE_ROWS + ROWS_PER_POINTER - 1) / ROWS_PER_POINTER,
  /* Fewer independent sums than this leave the multipliers waiting. */
  LEAST_CHAINS = 8
};

/* A series of tiles, and how far it has come. */
typedef struct tiles {
  const real *left, *panel, *addend;
  real *sums;
  const char *upcoming;
  size_t upcoming_step; /* bytes for each round of DEPTH_UNROLL */
} tiles;

typedef struct left_rows {
  const char *pointers[POINTER_COUNT];
  size_t stride, triple_stride; /* in bytes */
} left_rows;

ALWAYS_INLINE void accumulate(vreal *sums, left_rows *left, const real *panel, int offset, int rows,
                              int width) {
  vreal right[2];
  UNROLL for (int v = 0; v < width; v++) right[v] = real_load(panel + offset * PANEL + v * LANES);
  UNROLL for (int row = 0; row < rows; row++) {
    int within = row % ROWS_PER_POINTER;
    size_t distance = within == 3 ? left->triple_stride : within * left->stride;
    const char *address = left->pointers[row / ROWS_PER_POINTER] + distance;
    vreal factor = real_splat(((const real *)address)[offset]);
    UNROLL for (int v = 0; v < width; v++) {
      sums[row * width + v] = real_accumulate(sums[row * width + v], factor, right[v]);
    }
  }
  OPAQUE(left->stride);
  OPAQUE(left->triple_stride);
}

ALWAYS_INLINE void advance(left_rows *left, int count, int rows) {
  UNROLL for (int i = 0; i * ROWS_PER_POINTER < rows; i++) {
    left->pointers[i] += count * sizeof(real);
    OPAQUE(left->pointers[i]);
  }
}

ALWAYS_INLINE void multiply_tile(const dense_product *product, tiles *current, int rows,
                                 int width) {
  const dense_target *whole = &product->target;
  if (product->target_is_cold)
    dense_prefetch_target(
        &(dense_target){current->sums, whole->stride, NULL, current->addend, whole->addend_stride},
        rows, width);
  int count = rows * width;
  int ways = 4 * count <= LEAST_CHAINS ? 4 : count < LEAST_CHAINS ? 2 : 1;
  vreal sums[MAX(2 * TILE_ROWS, 2 * LEAST_CHAINS)];
  UNROLL for (int i = 0; i < ways * count; i++) sums[i] = real_splat(0);

  size_t stride = product->left_stride * sizeof(real);
  left_rows left = {.stride = stride, .triple_stride = 3 * stride};
  UNROLL for (int i = 0; i * ROWS_PER_POINTER < rows; i++) {
    left.pointers[i] = (const char *)current->left + i * (ROWS_PER_POINTER * stride);
  }
  const real *panel = current->panel, *end = panel + product->depth * PANEL;
  const real *rounds_end = end - product->depth % DEPTH_UNROLL * PANEL;
  const char *upcoming = current->upcoming;
  size_t due = 0;
  for (; panel < rounds_end; panel += DEPTH_UNROLL * PANEL) {
    for (due += current->upcoming_step; due >= CPU_CACHE_LINE; due -= CPU_CACHE_LINE) {
      dense_prefetch_far(upcoming);
      upcoming += CPU_CACHE_LINE;
    }
    UNROLL for (int k = 0; k < DEPTH_UNROLL; k++) {
      accumulate(sums + k % ways * count, &left, panel, k, rows, width);
    }
    advance(&left, DEPTH_UNROLL, rows);
  }
  current->upcoming = upcoming;
  for (; panel < end; panel += PANEL) {
    accumulate(sums, &left, panel, 0, rows, width);
    advance(&left, 1, rows);
  }
  UNROLL for (int i = count; i < ways * count; i++) sums[i % count] += sums[i];
  dense_target target = {current->sums,        whole->stride, whole->bias, current->addend,
                         whole->addend_stride, whole->clamps, whole->low,  whole->high};
  dense_finish_tile(&target, sums, rows, product->columns, rows, width);
}

ALWAYS_INLINE void multiply_tiles(const dense_product *product, const dense_series *series,
                                  tiles *current, int rows, int width) {
  for (size_t left = series->count; left; left--) {
    multiply_tile(product, current, rows, width);
    current->left += series->left_step;
    current->panel += series->panel_step;
    current->sums += series->target_step;
    if (current->addend) current->addend += series->addend_step;
  }
}

typedef void tile_kernel(const dense_product *product, const dense_series *series, tiles *current);

#if DENSE_TILE_ROWS == 14
#define TILE_HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14)
#else
#define TILE_HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

#define DEFINE_KERNEL(name, rows, width)                                                           \
  static void name(const dense_product *product, const dense_series *series, tiles *current) {     \
    multiply_tiles(product, series, current, rows, width);                                         \
  }
#define X(rows)                                                                                    \
  DEFINE_KERNEL(multiply_narrow_##rows, rows, 1) DEFINE_KERNEL(multiply_wide_##rows, rows, 2)
TILE_HEIGHTS(X)
#undef X

static tile_kernel *find_kernel(size_t rows, size_t columns) {
  static tile_kernel *const kernels[TILE_ROWS][2] = {
#define X(rows) {multiply_narrow_##rows, multiply_wide_##rows},
      TILE_HEIGHTS(X)
#undef X
  };
  return kernels[rows - 1][columns > LANES];
}

/* Spreads the prefetching evenly over `tile_count` tiles. */
ALWAYS_INLINE tiles start_tiles(const dense_product *product, size_t tile_count) {
  tiles start = {product->left, product->panel, product->target.addend, product->target.data,
                 product->upcoming};
  if (product->upcoming_size && product->depth >= DEPTH_UNROLL) {
    size_t lines = divide_up(product->upcoming_size / CPU_CACHE_LINE, tile_count);
    start.upcoming_step = divide_up(lines * CPU_CACHE_LINE, product->depth / DEPTH_UNROLL);
  }
  return start;
}

/* Tiles have nearly equal heights, since a short last one would run slowly. */
void dense_multiply_panel(const dense_product *product) {
  cpu_pool_yield();
  size_t count = divide_up(product->rows, TILE_ROWS);
  size_t height = divide_up(product->rows, count), short_count = height * count - product->rows;
  tiles current = start_tiles(product, count);
  for (size_t run = count - short_count; count; count -= run, run = count, height--) {
    dense_series series = {run, height * product->left_stride, 0, height * product->target.stride,
                           height * product->target.addend_stride};
    find_kernel(height, product->columns)(product, &series, &current);
  }
}

void dense_multiply_series(const dense_product *product, const dense_series *series) {
  cpu_pool_yield();
  const dense_target *target = &product->target;
  size_t count = divide_up(product->rows, TILE_ROWS);
  tiles current = start_tiles(product, count * series->count);
  for (size_t row = 0, height; count; count--, row += height) {
    height = count > 1 ? divide_up(product->rows - row, count) : product->rows - row;
    current.left = product->left + row * product->left_stride;
    current.panel = product->panel;
    current.sums = target->data + row * target->stride;
    if (target->addend) current.addend = target->addend + row * target->addend_stride;
    find_kernel(height, product->columns)(product, series, &current);
  }
}
