/* Products with rows that stay float32. A tile is one plain row. */
#include "providers/cpu/blockwise/method.h"
#include "providers/cpu/dense/panel.h"

enum { MOST_HEIGHT = VECTOR_REGISTERS / 8 };

static void copy_row(const blockwise_layout *layout, const blockwise_tiling *tiling,
                     const float *values, char *tile, size_t row) {
  (void)row;
  memcpy(tile, values, layout->record_count * tiling->record_size);
}

/* Even and odd depths have their own sums where rows are too few to keep the multipliers busy. */
ALWAYS_INLINE void add_record(vfloat *totals, const blockwise_layout *layout, const char *record,
                              const float *left, size_t stride, size_t column, int height, int bits,
                              bool centered) {
  const int count = height * STRIP_VECTORS, ways = height == 1 ? 4 : height == 2 ? 2 : 1;
  vfloat sums[4 * STRIP_VECTORS], zeros[STRIP_VECTORS];
  UNROLL for (int i = 0; i < ways * count; i++) sums[i] = vector_zero();
  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    zeros[v] = centered ? vector_zero() : blockwise_zeros(layout, record, column + v * LANES);
  }
  const char *line = record;
  for (; line < record + layout->scales_offset; line += LINE_BYTES, left += 32 / bits) {
    read_ahead(line, READ_AHEAD_BYTES, LINE_BYTES);
    UNROLL for (int k = 0; k < 32 / bits; k++) {
      UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
        vfloat weights = blockwise_values(blockwise_words(line, 0, column + v * LANES), k, bits);
        if (!centered) weights -= zeros[v];
        UNROLL for (int row = 0; row < height; row++) {
          int i = k % ways * count + row * STRIP_VECTORS + v;
          sums[i] = vector_fma(vector_splat(left[row * stride + k]), weights, sums[i]);
        }
      }
    }
  }
  read_ahead(line, READ_AHEAD_BYTES, LINE_BYTES);
  UNROLL for (int i = count; i < ways * count; i++) sums[i % count] += sums[i];
  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    vfloat scales = blockwise_scales(layout, record, column + v * LANES);
    UNROLL for (int i = v; i < count; i += STRIP_VECTORS) {
      totals[i] = vector_fma(sums[i], scales, totals[i]);
    }
  }
}

ALWAYS_INLINE void multiply_rows(const blockwise_part *part, size_t row, int height, int bits) {
  const blockwise_layout layout = part->layout;
  size_t stride = part->tiling.stride / sizeof(float);
  for (size_t column = 0; column < part->columns; column += STRIP) {
    vfloat totals[MOST_HEIGHT * STRIP_VECTORS] = {0};
    for (size_t i = 0; i < part->record_count; i++) {
      const char *record = part->records + i * layout.record_size;
      const float *left = (const float *)part->tiles + row * stride + i * layout.span;
      if (blockwise_is_centered(&layout))
        add_record(totals, &layout, record, left, stride, column, height, bits, true);
      else
        add_record(totals, &layout, record, left, stride, column, height, bits, false);
    }
    dense_target target = dense_target_at(&part->target, row, column);
    dense_finish_tile(&target, totals, height, MIN(part->columns - column, STRIP), height,
                      STRIP_VECTORS);
  }
}

ALWAYS_INLINE void multiply_all_rows(const blockwise_part *part, int bits) {
  size_t row = 0;
  for (; row + MOST_HEIGHT <= part->rows; row += MOST_HEIGHT)
    multiply_rows(part, row, MOST_HEIGHT, bits);
  for (; MOST_HEIGHT > 2 && row + 2 <= part->rows; row += 2) multiply_rows(part, row, 2, bits);
  if (row < part->rows) multiply_rows(part, row, 1, bits);
}

static void multiply_few(const blockwise_part *part) {
  if (part->layout.bits == 4)
    multiply_all_rows(part, 4);
  else
    multiply_all_rows(part, 8);
}

/* Makes a strip of the records a panel of the dense product. */
ALWAYS_INLINE void unpack(const blockwise_part *part, size_t strip, int bits) {
  const blockwise_layout layout = part->layout;
  for (size_t i = 0; i < part->record_count; i++) {
    const char *record = part->records + i * layout.record_size;
    for (size_t column = strip; column < strip + STRIP; column += LANES) {
      float *to = (float *)part->unpacked + i * layout.span * PANEL + column - strip;
      vfloat scales = blockwise_scales(&layout, record, column);
      vfloat zeros = blockwise_zeros(&layout, record, column);
      for (size_t line = 0; line < layout.scales_offset / LINE_BYTES; line++) {
        vuint words = blockwise_words(record, line, column);
        UNROLL for (int k = 0; k < 32 / bits; k++, to += PANEL) {
          vector_store(to, (blockwise_values(words, k, bits) - zeros) * scales);
        }
      }
    }
  }
}

static void multiply_many(const blockwise_part *part) {
  dense_product product = {(const float *)part->tiles,
                           part->tiling.stride / sizeof(float),
                           (const float *)part->unpacked,
                           part->rows,
                           .depth = part->record_count * part->layout.span,
                           .target_is_cold = true,
                           .upcoming = part->upcoming,
                           .upcoming_size = part->record_count * part->layout.record_size};
  for (size_t column = 0; column < part->columns; column += PANEL, product.upcoming_size = 0) {
    if (part->layout.bits == 4)
      unpack(part, column, 4);
    else
      unpack(part, column, 8);
    product.columns = MIN(part->columns - column, PANEL);
    product.target = dense_target_at(&part->target, 0, column);
    dense_multiply_panel(&product);
  }
}

static const blockwise_form plain_rows = {copy_row, 1, 1, sizeof(float)};

const blockwise_family blockwise_floats = {
    {"matmul.blockwise.stream", &plain_rows, multiply_few, 0, VECTOR_LANES},
    {"matmul.blockwise", &plain_rows, multiply_many, sizeof(float), 2 * VECTOR_LANES},
    (size_t)2 * MOST_HEIGHT};
