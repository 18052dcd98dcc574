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

typedef int32_t four_ints __attribute__((vector_size(16)));

enum { ROUNDING_BATCH = 32 };

ALWAYS_INLINE rounding *rounding_of(const blockwise_tiling *tiling, char *tile, size_t record,
                                    size_t row) {
  return (rounding *)(tile + record * tiling->record_size) + row;
}

/* In passes, since the processor cannot overlap chains as long as one record's whole work. */
ALWAYS_INLINE void round_batch(blockwise_tiling tiling, const float *values, char *tile, size_t row,
                               size_t run, size_t span, size_t count, float middle) {
  vfloat lanes[ROUNDING_BATCH];
  float greatest[ROUNDING_BATCH], factors[ROUNDING_BATCH];
  for (size_t i = 0; i < round_up(count, 4); i++) {
    lanes[i] = vector_zero();
    for (size_t k = 0; i < count && k < span; k += VECTOR_LANES)
      lanes[i] = vector_max_magnitude(lanes[i], vector_load(values + i * span + k));
  }
  for (size_t i = 0; i < count; i += 4) {
    four_floats found = vector_fold_four(lanes + i, true);
    four_ints inverses = (four_ints)(127 / found) & (found > 128 * FLT_MIN);
    memcpy(greatest + i, &found, sizeof found);
    memcpy(factors + i, &inverses, sizeof inverses);
  }
  for (size_t i = 0; i < count; i++) {
    char *runs = (char *)rounding_of(&tiling, tile, i, tiling.height) + row * run;
    vfloat sums = vector_zero();
    for (size_t k = 0; k < span; k += VECTOR_LANES) {
      vfloat rounded = vector_round(vector_load(values + i * span + k) * factors[i]);
      size_t within = k & (run - 1);
      vector_store_8(runs + (k - within) * tiling.height + within, vector_to_int(rounded));
      sums += rounded;
    }
    lanes[i] = sums;
  }
  float starts[ROUNDING_BATCH];
  for (size_t i = 0; i < count; i += 4) {
    four_floats found = vector_fold_four(lanes + i, false) * -middle;
    memcpy(starts + i, &found, sizeof found);
  }
  for (size_t i = 0; i < count; i++)
    *rounding_of(&tiling, tile, i, row) =
        isnan(starts[i]) ? (rounding){NAN, 0}
                         : (rounding){greatest[i] * (1.0f / 127), (int32_t)starts[i]};
}

/* A blockwise_preparer. A record with an infinity or a NaN gets NaN as its scale. */
ALWAYS_INLINE void round_records(const blockwise_layout *layout, const blockwise_tiling *tiling,
                                 const float *values, char *tile, size_t row, size_t run) {
  enum { USUAL_SPAN = 32 };
  float middle = (float)blockwise_middle(layout->bits);
  for (size_t first = 0; first < layout->record_count; first += ROUNDING_BATCH) {
    size_t count = MIN(layout->record_count - first, ROUNDING_BATCH);
    const float *from = values + first * layout->span;
    char *to = tile + first * tiling->record_size;
    if (layout->span == USUAL_SPAN)
      round_batch(*tiling, from, to, row, run, USUAL_SPAN, count, middle);
    else
      round_batch(*tiling, from, to, row, run, layout->span, count, middle);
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
