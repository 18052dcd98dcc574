/* Takes the sums that a kernel has, of its operands as they were staged and packed, to results.
 *
 * With a and b as staged, and their zero points moved likewise,
 *   sum((a - a_zero) * (b - b_zero)) = sum(a * b) - a_zero * sum(b - b_zero) - b_zero * sum(a).
 * The second term varies only by column, and the third is absent for most weights. */
#ifndef CPU_INTEGER_FINISH_H
#define CPU_INTEGER_FINISH_H

#include "providers/cpu/integer/epilogue.h"
#include "providers/cpu/vector_bytes.h"

/* A tile of sums is at most one strip wide, and takes three quarters of the registers. */
enum {
  INTEGER_TILE_ROWS = 6,
  STRIP_VECTORS = VECTOR_REGISTERS / 8,
  STRIP_COLUMNS = STRIP_VECTORS * VECTOR_LANES
};

/* Where a block's results go. Pointers are to its first row and column; the vectors may be null. */
typedef struct integer_target {
  const integer_epilogue *epilogue;
  char *data;
  const char *addend;
  size_t stride;
  uint32_t a_zero, depth;
  const uint32_t *column_sums, *b_zeros, *biases;
  float factor; /* where there is no vector of them */
  const float *factors, *float_biases;
  const uint32_t *row_sums; /* null if the kernel's sums need no third term */
} integer_target;

/* What takes scaled sums to bytes. They are rounded as unsigned ones, whose sign is flipped last.
 */
typedef struct integer_rounding {
  vfloat high; /* less the zero point */
  vshort zero;
  vubyte low, sign;
  vfloat own_low, own_high, own_scale, other_zero, other_scale;
  vint other_bits;
} integer_rounding;

/* A target for up to STRIP_COLUMNS columns, with every constant ready as a vector. */
typedef struct integer_strip {
  vuint offsets[STRIP_VECTORS], b_zeros[STRIP_VECTORS];
  vfloat factors[STRIP_VECTORS], biases[STRIP_VECTORS];
  integer_rounding rounding;
  integer_form form;
  bool has_biases;
  size_t columns, stride, addend_stride;
  char *data;
  const char *addend;
  const uint32_t *row_sums;
} integer_strip;

/* Sets what all strips of a target share. */
#define integer_start_strips ISA_SYMBOL(integer_start_strips)
void integer_start_strips(integer_strip *strip, const integer_target *target);

/* Then moves the strip to its columns. */
#define integer_move_strip ISA_SYMBOL(integer_move_strip)
void integer_move_strip(integer_strip *strip, const integer_target *target, size_t first_column,
                        size_t columns);

/* Sums in memory, which lack the offsets. Those of `first_place` lie at `data`, and each further
 * place's `stride` elements on. */
typedef struct integer_sums {
  const int32_t *data;
  size_t stride, first_place;
  const uint32_t *places; /* by row; null if each row's is its number */
} integer_sums;

ALWAYS_INLINE size_t integer_place(const uint32_t *places, size_t row) {
  return places ? places[row] : row;
}

#define integer_finish_rows ISA_SYMBOL(integer_finish_rows)
void integer_finish_rows(const integer_strip *strip, size_t first_row, size_t rows,
                         const integer_sums *sums);

ALWAYS_INLINE vint integer_offsets(const integer_strip *strip, size_t row, int vector,
                                   bool has_row_sums) {
  vuint offsets = strip->offsets[vector];
  return (vint)(has_row_sums ? offsets - strip->b_zeros[vector] * strip->row_sums[row] : offsets);
}

/* The addend's byte, under `other_bits`, is a float whose last bit counts 1. */
ALWAYS_INLINE vfloat integer_add_quantized(const integer_rounding *by, vfloat own, vint bytes) {
  own = vector_round(vector_max(by->own_low, vector_min(by->own_high, own)));
  vfloat other = (vfloat)(bytes ^ by->other_bits) - by->other_zero;
  return vector_rounded(own * by->own_scale) + vector_rounded(other * by->other_scale);
}

/* Stores one row of `width` vectors, which are scaled. `columns` is the strip's, and reaches into
 * the last vector. */
ALWAYS_INLINE void integer_store_row(const integer_rounding *by, integer_form form, char *to,
                                     const char *addend, const vint *values, int width,
                                     size_t columns) {
  vint words[4] = {{0}};
  UNROLL for (int v = 0; v < width; v++) {
    const size_t first = (size_t)v * VECTOR_LANES;
    const size_t count = v + 1 < width ? VECTOR_LANES : columns - first;
    vfloat value = (vfloat)values[v];
    if (form == INTEGER_FLOATS && addend) value += vector_load_up_to(addend + 4 * first, count);
    if (form == INTEGER_ADDED_BYTES)
      value = integer_add_quantized(by, value,
                                    v + 1 < width ? vector_load_uint8(addend + first)
                                                  : bytes_load_widened(addend + first, count));
    if (form >= INTEGER_BYTES)
      words[v] = vector_round_to_int(vector_min(by->high, value));
    else
      vector_store_up_to(to + 4 * first, value, count);
  }
  if (form < INTEGER_BYTES) return;
  if (width <= 2) words[2] = words[0], words[3] = words[1];
  vubyte bytes = bytes_max(bytes_narrow(words, by->zero), by->low);
  bytes_store(to, bytes ^ by->sign, columns, (size_t)width * VECTOR_LANES);
}

/* Finishes and stores sums that have their offsets. */
ALWAYS_INLINE void integer_finish_tile_as(const integer_strip *strip, integer_form form,
                                          size_t first_row, vint *sums, int height, int width) {
  const size_t columns = strip->columns, stride = strip->stride, step = strip->addend_stride;
  char *to = strip->data + first_row * stride;
  const char *addend = strip->addend ? strip->addend + first_row * step : NULL;
  const bool adds = form == INTEGER_ADDED_BYTES || (form == INTEGER_FLOATS && addend);
  UNROLL for (int i = 0; i < height * width; i++) {
    if (form != INTEGER_SUMS)
      sums[i] = (vint)vector_rounded(vector_from_int(sums[i]) * strip->factors[i % width]);
  }
  if (form != INTEGER_SUMS && __builtin_expect(strip->has_biases, form == INTEGER_FLOATS)) {
    UNROLL for (int i = 0; i < height * width; i++) {
      sums[i] = (vint)((vfloat)sums[i] + strip->biases[i % width]);
    }
  }
  const integer_rounding by = strip->rounding; /* a copy, which no store can alias */
  UNROLL for (int row = 0; row < height; row++, to += stride, sums += width) {
    integer_store_row(&by, form, to, adds ? addend + row * step : NULL, sums, width, columns);
  }
}

/* A tile's sums before the products. With constants for its size, they stay in registers. Only a
 * whole tile starts from its offsets, since the others are finished from memory. */
ALWAYS_INLINE void integer_start_tile(const integer_strip *strip, size_t first_row, vint *sums,
                                      int height, int width) {
  const bool has_row_sums = strip->row_sums;
  if (height < INTEGER_TILE_ROWS) {
    UNROLL for (int i = 0; i < height * width; i++) sums[i] = (vint){0};
  } else if (has_row_sums) {
    UNROLL for (int i = 0; i < height * width; i++) {
      sums[i] = integer_offsets(strip, first_row + i / width, i % width, true);
    }
  } else {
    UNROLL for (int i = 0; i < height * width; i++) {
      sums[i] = integer_offsets(strip, 0, i % width, false);
    }
  }
}

ALWAYS_INLINE void integer_finish_tile(const integer_strip *strip, size_t first_row, vint *sums,
                                       int height, int width) {
  /* Without this fence, GCC moves each sum to another register and back in the loop before it. */
  UNROLL for (int i = 0; i < height * width; i++) VECTOR_FENCE(sums[i]);
  if (height < INTEGER_TILE_ROWS) {
    vint kept[INTEGER_TILE_ROWS * STRIP_VECTORS];
    UNROLL for (int i = 0; i < height * width; i++) kept[i] = sums[i];
    integer_finish_rows(strip, first_row, height,
                        &(integer_sums){(const int32_t *)kept, width * VECTOR_LANES, first_row});
  } else if (strip->form == INTEGER_BYTES) {
    integer_finish_tile_as(strip, INTEGER_BYTES, first_row, sums, height, width);
  } else if (strip->form == INTEGER_ADDED_BYTES) {
    integer_finish_tile_as(strip, INTEGER_ADDED_BYTES, first_row, sums, height, width);
  } else if (strip->form == INTEGER_FLOATS) {
    integer_finish_tile_as(strip, INTEGER_FLOATS, first_row, sums, height, width);
  } else {
    integer_finish_tile_as(strip, INTEGER_SUMS, first_row, sums, height, width);
  }
}

/* Starts to fetch what finishing some rows will touch. */
ALWAYS_INLINE void integer_prefetch_rows(const integer_strip *strip, size_t first_row,
                                         size_t rows) {
  size_t size = strip->form < INTEGER_BYTES ? 4 * strip->columns : 1;
  for (size_t at = 0; at < size; at += CPU_CACHE_LINE) {
    UNROLL for (size_t row = 0; row < rows; row++) {
      __builtin_prefetch(strip->data + (first_row + row) * strip->stride + at);
      if (strip->addend)
        __builtin_prefetch(strip->addend + (first_row + row) * strip->addend_stride + at);
    }
  }
}

/* Calls a macro with the strip's width in vectors, as a constant. */
#define WITH_STRIP_WIDTH(strip, call)                                                              \
  do {                                                                                             \
    if (STRIP_VECTORS > 3 && (strip)->columns > 3 * VECTOR_LANES)                                  \
      call(STRIP_VECTORS);                                                                         \
    else if (STRIP_VECTORS > 2 && (strip)->columns > 2 * VECTOR_LANES)                             \
      call(STRIP_VECTORS - 1);                                                                     \
    else if ((strip)->columns > VECTOR_LANES)                                                      \
      call(2);                                                                                     \
    else                                                                                           \
      call(1);                                                                                     \
  } while (0)

#endif
