/* A few rows times a matrix of many short lines, as a decoder's keys and values are. The lines are
 * read in order and asked for well ahead, a little at a time, so that arithmetic hides behind
 * memory. A batch of them stays in the first cache while the rows take it, a few at once. */
#include "providers/cpu/dense/matvec.h"
#include "providers/cpu/read_ahead.h"

enum { MOST_HEIGHT = VECTOR_REGISTERS / 8, SPAN = 4, BATCH = 16 };

/* Some rows by some lines. */
typedef struct batch {
  const real *left;
  real *sums;
  const char *lines;
  size_t left_stride, sums_stride, line_stride; /* the last in bytes */
  size_t count, length;
  size_t ahead; /* how far on to fetch, in bytes */
} batch;

/* Adds the lines' `vectors` vectors from `at` on, each line times its own factor of a row. */
ALWAYS_INLINE void add_span(const batch *part, size_t at, int vectors, size_t width, int height,
                            pml_data_type type) {
  vreal sums[MOST_HEIGHT * SPAN];
  UNROLL for (int i = 0; i < height * vectors; i++) {
    sums[i] = real_load(part->sums + i / vectors * part->sums_stride + at + i % vectors * LANES);
  }
  for (size_t line = 0; line < part->count; line++) {
    const char *from = part->lines + line * part->line_stride + at * real_stored_size(type);
    read_ahead(from, part->ahead, vectors * LANES * real_stored_size(type));
    vreal values[SPAN];
    UNROLL for (int v = 0; v < vectors; v++) {
      values[v] = real_load_stored(from, v * LANES, width, type);
    }
    UNROLL for (int i = 0; i < height * vectors; i++) {
      vreal factor = real_splat(part->left[i / vectors * part->left_stride + line]);
      sums[i] = real_fma(factor, values[i % vectors], sums[i]);
    }
  }
  UNROLL for (int i = 0; i < height * vectors; i++) {
    real_store(part->sums + i / vectors * part->sums_stride + at + i % vectors * LANES, sums[i]);
  }
}

ALWAYS_INLINE void add_lines(const batch *part, int height, pml_data_type type) {
  size_t at = 0;
  for (; at + SPAN * LANES <= part->length; at += SPAN * LANES)
    add_span(part, at, SPAN, LANES, height, type);
  for (; at < part->length; at += LANES) add_span(part, at, 1, part->length - at, height, type);
}

ALWAYS_INLINE void dot_vectors(vreal *lanes, const batch *part, const char *const *lines, size_t at,
                               size_t width, int height, pml_data_type type) {
  vreal values[SPAN];
  UNROLL for (int i = 0; i < SPAN; i++) {
    read_ahead(lines[i], part->ahead + at * real_stored_size(type), 1);
    values[i] = real_load_stored(lines[i], at, width, type);
  }
  UNROLL for (int i = 0; i < height * SPAN; i++) {
    vreal factors = real_load_up_to(part->left + i / SPAN * part->left_stride + at, width);
    lanes[i] = real_fma(factors, values[i % SPAN], lanes[i]);
  }
}

/* Multiplies each row by each line. The last line stands in for those that a group lacks. */
ALWAYS_INLINE void dot_lines(const batch *part, int height, pml_data_type type) {
  size_t whole = part->length - part->length % LANES;
  for (size_t first = 0; first < part->count; first += SPAN) {
    const char *lines[SPAN];
    UNROLL for (int i = 0; i < SPAN; i++) {
      lines[i] = part->lines + MIN(first + i, part->count - 1) * part->line_stride;
    }
    vreal lanes[MOST_HEIGHT * SPAN];
    UNROLL for (int i = 0; i < height * SPAN; i++) lanes[i] = real_splat(0);
    for (size_t at = 0; at < whole; at += LANES)
      dot_vectors(lanes, part, lines, at, LANES, height, type);
    if (whole < part->length)
      dot_vectors(lanes, part, lines, whole, part->length - whole, height, type);
    UNROLL for (int row = 0; row < height; row++) {
      real_store_four_sums(part->sums + row * part->sums_stride + first, lanes + row * SPAN);
    }
  }
}

ALWAYS_INLINE void multiply_batch(batch part, bool by_rows, int height, pml_data_type type) {
  if (by_rows)
    add_lines(&part, height, type);
  else
    dot_lines(&part, height, type);
}

ALWAYS_INLINE void multiply_batches(const dense_direct_product *product, bool by_rows,
                                    pml_data_type type) {
  const cpu_tile *matrix = &product->matrix;
  size_t count = by_rows ? product->depth : product->columns;
  batch part = {.left_stride = product->left_stride,
                product->sums_stride,
                (by_rows ? matrix->row_stride : matrix->column_stride) * real_stored_size(type),
                .length = by_rows ? product->columns : product->depth};
  size_t ahead = READ_AHEAD_BYTES / MAX(part.length * real_stored_size(type), CPU_CACHE_LINE);
  for (size_t first = 0; first < count; first += BATCH) {
    part.lines = (const char *)matrix->data + first * part.line_stride;
    part.count = MIN(count - first, BATCH);
    part.ahead = MIN(ahead, count - first - part.count) * part.line_stride;
    for (size_t row = 0; row < product->rows; row += MOST_HEIGHT) {
      part.left = product->left + row * part.left_stride + (by_rows ? first : 0);
      part.sums = product->sums + row * part.sums_stride + (by_rows ? 0 : first);
      size_t height = MIN(product->rows - row, MOST_HEIGHT);
      UNROLL for (int each = 1; each <= MOST_HEIGHT; each++) {
        if (height == (size_t)each) multiply_batch(part, by_rows, each, type);
      }
    }
  }
}

void dense_multiply_short_lines(const dense_direct_product *product, bool by_rows) {
  REAL_BY_STORED_TYPE(product->type, multiply_batches, product, by_rows);
}
