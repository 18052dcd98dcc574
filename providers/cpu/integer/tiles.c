/* Register tiles of sums, for matrix products. */
#include "providers/cpu/integer/accumulate.h"

/* A strip's panels, and the memory that is fetched into the second-level cache meanwhile. */
typedef struct strip_panels {
  const int8_t *data;
  uintptr_t upcoming;
  size_t upcoming_step; /* for each vector of a panel */
} strip_panels;

/* Whole tiles take panels that are spread like the rows. The others spread them as they go. */
ALWAYS_INLINE void multiply_tile(const integer_block *block, const integer_strip *strip,
                                 strip_panels *panels, size_t first_row, int height, int width,
                                 int spread) {
  const bool is_whole = height == INTEGER_TILE_ROWS;
  const int halves = is_whole ? 1 : spread, lines = is_whole ? 1 : width;
  const size_t panel_size = block->depth * VECTOR_LANES * (spread / halves);
  const size_t step = panels->upcoming_step / (spread / halves);
  const size_t odd_offset = block->runs.offsets[halves == 2 ? block->runs.count : 0];
  const uint8_t *left[INTEGER_TILE_ROWS];
  UNROLL for (int row = 0; row < height; row++) {
    left[row] = block->left + integer_place(block->places, first_row + row) * block->left_stride;
  }
  uintptr_t ahead = panels->upcoming;
  vint sums[MOST_SUMS];
  if (is_whole) integer_prefetch_rows(strip, first_row, height);
  integer_start_tile(strip, first_row, sums, height, width);
  const int8_t *from = is_whole && spread == 2 ? block->spread_panels : panels->data;
  const size_t *run = block->runs.offsets, *last = run + block->runs.count * (spread / halves);
  do {
    const int8_t *end = from + block->runs.size * VECTOR_LANES;
    size_t at = *run;
    do {
      UNROLL for (int i = 0; i < lines; i++) {
        dense_prefetch_far((const void *)(ahead + i * CPU_CACHE_LINE));
      }
      ahead += step;
      UNROLL for (int half = 0; half < halves; half++) {
        vint right[STRIP_VECTORS];
        UNROLL for (int v = 0; v < width; v++) {
          right[v] = (vint)vector_load(from + v * panel_size);
          if (halves == 2) right[v] = spread_right(right[v], half);
        }
        UNROLL for (int row = 0; row < height; row++) {
          vint group = (vint)dot_splat(left[row] + at + half * odd_offset);
          UNROLL for (int v = 0; v < width; v++) {
            sums[row * width + v] = accumulate(sums[row * width + v], group, right[v], spread);
          }
        }
      }
      at += GROUP;
      from += VECTOR_BYTES;
    } while (from < end);
  } while (++run < last);
  panels->upcoming = ahead;
  integer_finish_tile(strip, first_row, sums, height, width);
}

static void spread_panels(const integer_block *block, const int8_t *from, int count) {
  const size_t panel_size = block->depth * VECTOR_LANES;
  const size_t used = block->runs.count * block->runs.size * VECTOR_LANES;
  for (int8_t *to = block->spread_panels; count--; from += panel_size, to += 2 * panel_size) {
    for (size_t i = 0; i < used; i += VECTOR_BYTES) {
      vint bytes = (vint)vector_load(from + i);
      vector_store(to + i, (vfloat)spread_right(bytes, 0));
      vector_store(to + used + i, (vfloat)spread_right(bytes, 1));
    }
  }
}

ALWAYS_INLINE void multiply_strip(const integer_block *block, const integer_strip *strip,
                                  const int8_t *data, int width, int spread) {
  const size_t rows = block->rows, panel_size = block->depth * VECTOR_LANES;
  const size_t step = divide_up((size_t)width * VECTOR_BYTES, divide_up(rows, INTEGER_TILE_ROWS));
  strip_panels panels = {data, (uintptr_t)data + width * panel_size, round_up(step, spread)};
  if (spread == 2 && rows >= INTEGER_TILE_ROWS) spread_panels(block, data, width);
  size_t row = 0;
  for (; row + INTEGER_TILE_ROWS <= rows; row += INTEGER_TILE_ROWS)
    multiply_tile(block, strip, &panels, row, INTEGER_TILE_ROWS, width, spread);
  if ((rows - row) & 4) multiply_tile(block, strip, &panels, row, 4, width, spread), row += 4;
  if ((rows - row) & 2) multiply_tile(block, strip, &panels, row, 2, width, spread), row += 2;
  if (row < rows) multiply_tile(block, strip, &panels, row, 1, width, spread);
}

ALWAYS_INLINE void multiply_as(const integer_block *block, int spread) {
  integer_strip strip;
  integer_start_strips(&strip, &block->target);
  for (size_t column = 0; column < block->columns; column += STRIP_COLUMNS) {
    integer_move_strip(&strip, &block->target, column, MIN(STRIP_COLUMNS, block->columns - column));
#define MULTIPLY(width)                                                                            \
  multiply_strip(block, &strip, block->panels + column * block->depth, width, spread)
    WITH_STRIP_WIDTH(&strip, MULTIPLY);
  }
}

static void multiply_small(const integer_block *block) {
  multiply_as(block, 1);
}

static void multiply(const integer_block *block) {
  multiply_as(block, SPREAD);
}

/* SSE2 has no instruction for bytes at all. */
const integer_kernels FEATURE_SYMBOL(integer_tiles) = {
    .multiply = multiply,
    .multiply_small = SPREAD == 2 && VECTOR_LANES > 4 ? multiply_small : NULL,
    .convolve_line = FEATURE_SYMBOL(integer_convolve_line),
    .spread = SPREAD,
    .least_places = 1,
    .products_per_cycle = 2.0 * VECTOR_BYTES / (SPREAD * SPREAD)};
