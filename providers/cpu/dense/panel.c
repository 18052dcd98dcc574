#include "providers/cpu/dense/panel.h"

enum {
  DEPTH_UNROLL = 4,
  /* An x86 address reaches this many rows from one pointer, given the stride and three times it. */
  ROWS_PER_POINTER = 5,
  POINTER_COUNT = (TILE_ROWS + ROWS_PER_POINTER - 1) / ROWS_PER_POINTER,
  /* Fewer independent sums than this leave the multipliers waiting. */
  LEAST_CHAINS = 8
};

/* Hides a value's origin, so that the compiler does not derive a register per row from it. */
#define OPAQUE(value) __asm__("" : "+r"(value))

typedef struct tile {
  const real *left;
  dense_target target;
  const char *upcoming, *upcoming_end;
  size_t lines_per_round;
} tile;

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
      sums[row * width + v] = real_fma(factor, right[v], sums[row * width + v]);
    }
  }
}

ALWAYS_INLINE void advance(left_rows *left, int count, int rows) {
  UNROLL for (int i = 0; i * ROWS_PER_POINTER < rows; i++) {
    left->pointers[i] += count * sizeof(real);
    OPAQUE(left->pointers[i]);
  }
  OPAQUE(left->stride);
}

ALWAYS_INLINE void prefetch_target(const dense_target *target, int rows, int width) {
  for (int row = 0; row < rows; row++) {
    UNROLL for (size_t column = 0; column < (size_t)width * LANES;
                column += CPU_CACHE_LINE / sizeof(real)) {
      __builtin_prefetch(target->data + row * target->stride + column, 1, 2);
      if (target->addend)
        __builtin_prefetch(target->addend + row * target->addend_stride + column, 0, 2);
    }
  }
}

ALWAYS_INLINE void multiply_tile(const dense_product *product, tile *current, int rows, int width) {
  int count = rows * width;
  int ways = 4 * count <= LEAST_CHAINS ? 4 : count < LEAST_CHAINS ? 2 : 1;
  vreal sums[2 * TILE_ROWS];
  UNROLL for (int i = 0; i < ways * count; i++) sums[i] = real_splat(0);

  size_t stride = product->left_stride * sizeof(real);
  left_rows left = {.stride = stride, .triple_stride = 3 * stride};
  UNROLL for (int i = 0; i * ROWS_PER_POINTER < rows; i++) {
    left.pointers[i] = (const char *)current->left + i * (ROWS_PER_POINTER * stride);
  }
  prefetch_target(&current->target, rows, width);

  const real *panel = product->panel;
  const real *rounds_end = panel + product->depth / DEPTH_UNROLL * DEPTH_UNROLL * PANEL;
  const char *upcoming = current->upcoming;
  for (; panel < rounds_end; panel += DEPTH_UNROLL * PANEL) {
    for (size_t i = current->lines_per_round; i && upcoming < current->upcoming_end; i--) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += CPU_CACHE_LINE;
    }
    UNROLL for (int k = 0; k < DEPTH_UNROLL; k++) {
      accumulate(sums + k % ways * count, &left, panel, k, rows, width);
      OPAQUE(left.stride);
      OPAQUE(left.triple_stride);
    }
    advance(&left, DEPTH_UNROLL, rows);
  }
  current->upcoming = upcoming;
  for (; panel < product->panel + product->depth * PANEL; panel += PANEL) {
    accumulate(sums, &left, panel, 0, rows, width);
    advance(&left, 1, rows);
  }
  UNROLL for (int i = count; i < ways * count; i++) sums[i % count] += sums[i];

  if (product->columns == (size_t)width * LANES) {
    dense_finish_tile(&current->target, sums, rows, rows, width);
    return;
  }
  real ragged[TILE_ROWS * PANEL];
  UNROLL for (int i = 0; i < count; i++) real_store(ragged + i * LANES, sums[i]);
  dense_finish_rows(&current->target, ragged, (size_t)width * LANES, rows, product->columns);
}

#if defined(CPU_VECTOR_AVX512) || defined(__aarch64__)
#define TILE_HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14)
#else
#define TILE_HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

#define X(rows)                                                                                    \
  static void multiply_narrow_##rows(const dense_product *product, tile *current) {                \
    multiply_tile(product, current, rows, 1);                                                      \
  }                                                                                                \
  static void multiply_wide_##rows(const dense_product *product, tile *current) {                  \
    multiply_tile(product, current, rows, 2);                                                      \
  }
TILE_HEIGHTS(X)
#undef X

static void (*const tile_kernels[TILE_ROWS][2])(const dense_product *, tile *) = {
#define X(rows) {multiply_narrow_##rows, multiply_wide_##rows},
    TILE_HEIGHTS(X)
#undef X
};

void dense_multiply_panel(const dense_product *product) {
  size_t tile_count = divide_up(product->rows, TILE_ROWS);
  tile current = {.left = product->left};
  if (product->upcoming_size && product->depth >= DEPTH_UNROLL) {
    current.upcoming = product->upcoming;
    current.upcoming_end = current.upcoming + product->upcoming_size;
    size_t rounds = product->depth / DEPTH_UNROLL * tile_count;
    current.lines_per_round = divide_up(product->upcoming_size, rounds * CPU_CACHE_LINE);
  }
  /* Tiles of nearly equal height, since a short last one would run slowly. */
  size_t height = product->rows / tile_count, taller_count = product->rows % tile_count;
  for (size_t i = 0, row = 0; i < tile_count; i++) {
    size_t rows = height + (i < taller_count);
    current.left = product->left + row * product->left_stride;
    current.target = dense_target_at(&product->target, row, 0);
    tile_kernels[rows - 1][product->columns > LANES](product, &current);
    row += rows;
  }
}
