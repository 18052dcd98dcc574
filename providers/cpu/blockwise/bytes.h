/* What products share whose rows are rounded to 8 bits, by each record's greatest magnitude. A
 * record's sum is an exact integer, which is scaled and added in float32.
 *
 * For each record, a tile has a `rounding` for each row, and then runs of values, with the rows
 * taking turns. */
#ifndef CPU_BLOCKWISE_BYTES_H
#define CPU_BLOCKWISE_BYTES_H

#include <float.h>

#include "providers/cpu/blockwise/method.h"

typedef struct rounding {
  float scale;
  int32_t start; /* the sum of the values times -middle, which undoes the weights' bias */
} rounding;

/* A blockwise_preparer. A record with an infinity or a NaN gets NaN as its scale. */
ALWAYS_INLINE void round_records(const blockwise_layout *layout, const blockwise_tiling *tiling,
                                 const float *values, char *tile, size_t row, size_t run) {
  size_t span = layout->span, height = tiling->height, record_size = tiling->record_size;
  float middle = (float)blockwise_middle(layout->bits);
  for (size_t left = layout->record_count; left; left--, values += span, tile += record_size) {
    vfloat magnitudes = vector_zero(), sums = vector_zero();
    for (size_t k = 0; k < span; k += VECTOR_LANES)
      magnitudes = vector_max_magnitude(magnitudes, vector_load(values + k));
    float greatest = vector_greatest(magnitudes);
    float factor = greatest > 128 * FLT_MIN ? 127 / greatest : 0;
    char *runs = tile + height * sizeof(rounding) + row * run;
    for (size_t k = 0; k < span; k += VECTOR_LANES) {
      vfloat rounded = vector_round(vector_load(values + k) * factor);
      size_t within = k & (run - 1);
      vector_store_8(runs + (k - within) * height + within, vector_to_int(rounded));
      sums += rounded;
    }
    float start = vector_sum(sums) * -middle;
    ((rounding *)tile)[row] =
        isnan(start) ? (rounding){NAN, 0} : (rounding){greatest * (1.0f / 127), (int32_t)start};
  }
}

/* Four of the depth, of some lines of four-bit values. */
ALWAYS_INLINE vbyte load_nibbles(const char *lines, int quad, size_t column) {
  return (vbyte)(blockwise_words(lines, quad / 2, column) >> quad % 2 * 4 & 0x0f0f0f0f);
}

/* Times a row's `start`, this is what the zero points add to a sum. */
ALWAYS_INLINE vfloat zeros_per_middle(const blockwise_layout *layout, const char *record,
                                      size_t column, uint32_t bits) {
  return blockwise_zeros(layout, record, column) * (bits == 4 ? 0x1p-3f : 0x1p-7f);
}

/* Gives each of the part's values a byte, and each scale and zero a float32. Returns that layout.
 */
static inline blockwise_layout unpack_bytes(const blockwise_part *part, bool less_middle) {
  blockwise_layout from = part->layout, to = {8, from.span};
  if (!blockwise_is_centered(&from)) to.zero_type = PML_FLOAT32;
  to = blockwise_with_scales(to, PML_FLOAT32);
  uint8_t bias = less_middle ? (uint8_t)blockwise_middle(from.bits) : 0;
  const char *record = part->records;
  char *unpacked = part->unpacked;
  for (size_t left = part->record_count; left; left--) {
    for (size_t at = 0; from.bits == 8 && at < from.scales_offset; at += VECTOR_BYTES)
      vector_store(unpacked + at, (vfloat)((vubyte)vector_load(record + at) - bias));
    for (size_t line = 0; from.bits == 4 && line < from.scales_offset; line += LINE_BYTES) {
      UNROLL for (int at = 0; at < 2 * LINE_BYTES; at += VECTOR_BYTES) {
        vubyte quad = (vubyte)load_nibbles(record + line, at / LINE_BYTES, at % LINE_BYTES / 4);
        vector_store(unpacked + 2 * line + at, (vfloat)(quad - bias));
      }
    }
    for (size_t column = 0; column < WIDTH; column += VECTOR_LANES) {
      vector_store(unpacked + to.scales_offset + 4 * column,
                   blockwise_scales(&from, record, column));
      if (to.zero_type)
        vector_store(unpacked + to.zeros_offset + 4 * column,
                     blockwise_zeros(&from, record, column));
    }
    record += from.record_size;
    unpacked += to.record_size;
  }
  return to;
}

#endif
