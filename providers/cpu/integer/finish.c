#include "providers/cpu/integer/finish.h"

enum { WHOLE_FLOAT_BITS = 0x4b000000, WHOLE_FLOAT = 1 << 23 };

static integer_rounding rounding_of(const cpu_quantizer *quantizer) {
  const int32_t sign = quantizer->type == PML_INT8 ? 128 : 0;
  return (integer_rounding){vector_splat((float)(quantizer->high - quantizer->zero)),
                            (vshort){0} + (int16_t)(quantizer->zero + sign),
                            (vubyte){0} + (uint8_t)(quantizer->low + sign),
                            (vubyte){0} + (uint8_t)sign};
}

void integer_start_strips(integer_strip *strip, const integer_target *target) {
  const integer_epilogue *epilogue = target->epilogue;
  const cpu_quantizer *first = &epilogue->first;
  strip->form = epilogue->form;
  strip->has_biases = target->float_biases;
  strip->stride = target->stride;
  strip->addend_stride = epilogue->addend_stride;
  strip->row_sums = target->row_sums;
  strip->rounding = rounding_of(epilogue->form == INTEGER_BYTES ? first : &epilogue->second);
  if (epilogue->form != INTEGER_ADDED_BYTES) return;
  const int32_t sign = epilogue->addend_is_signed ? 128 : 0;
  strip->rounding.own_low = vector_splat((float)(first->low - first->zero));
  strip->rounding.own_high = vector_splat((float)(first->high - first->zero));
  strip->rounding.own_scale = vector_splat(epilogue->own.scale);
  strip->rounding.other_bits = (vint){0} + (WHOLE_FLOAT_BITS | sign);
  strip->rounding.other_zero = vector_splat((float)(WHOLE_FLOAT + sign + epilogue->other.zero));
  strip->rounding.other_scale = vector_splat(epilogue->other.scale);
}

ALWAYS_INLINE vfloat load_columns(const void *values, size_t first, size_t count, float absent) {
  return values ? vector_load_up_to((const char *)values + 4 * first, count) : vector_splat(absent);
}

void integer_move_strip(integer_strip *strip, const integer_target *target, size_t first_column,
                        size_t columns) {
  size_t skipped = first_column * target->epilogue->result_size;
  strip->columns = columns;
  strip->data = target->data + skipped;
  strip->addend = target->addend ? target->addend + skipped : NULL;
  for (size_t v = 0; v * VECTOR_LANES < columns; v++) {
    size_t first = first_column + v * VECTOR_LANES, count = columns - v * VECTOR_LANES;
    vuint b_zeros = (vuint)load_columns(target->b_zeros, first, count, 0);
    vuint sums = (vuint)load_columns(target->column_sums, first, count, 0);
    strip->b_zeros[v] = b_zeros;
    strip->offsets[v] = (vuint)load_columns(target->biases, first, count, 0) -
                        target->a_zero * (sums - target->depth * b_zeros);
    strip->factors[v] = load_columns(target->factors, first, count, target->factor);
    strip->biases[v] = load_columns(target->float_biases, first, count, 0);
  }
}

ALWAYS_INLINE void finish_rows_as(const integer_strip *given, integer_form form, size_t row,
                                  size_t end, integer_sums stored, int width) {
  const integer_strip copy = *given, *strip = &copy; /* which no store can alias */
  for (; row < end; row++) {
    const int32_t *from =
        stored.data + (integer_place(stored.places, row) - stored.first_place) * stored.stride;
    vint sums[STRIP_VECTORS];
    UNROLL for (int v = 0; v < width; v++) {
      sums[v] = add_wrapping((vint)vector_load(from + v * VECTOR_LANES),
                             integer_offsets(strip, row, v, strip->row_sums));
    }
    integer_finish_tile_as(strip, form, row, sums, 1, width);
  }
}

void integer_finish_rows(const integer_strip *strip, size_t first_row, size_t rows,
                         const integer_sums *sums) {
#define FINISH(form, width) finish_rows_as(strip, form, first_row, first_row + rows, *sums, width)
#define FINISH_SUMS(width) FINISH(INTEGER_SUMS, width)
#define FINISH_FLOATS(width) FINISH(INTEGER_FLOATS, width)
#define FINISH_BYTES(width) FINISH(INTEGER_BYTES, width)
#define FINISH_ADDED_BYTES(width) FINISH(INTEGER_ADDED_BYTES, width)
  switch (strip->form) {
    case INTEGER_SUMS: WITH_STRIP_WIDTH(strip, FINISH_SUMS); break;
    case INTEGER_FLOATS: WITH_STRIP_WIDTH(strip, FINISH_FLOATS); break;
    case INTEGER_BYTES: WITH_STRIP_WIDTH(strip, FINISH_BYTES); break;
    case INTEGER_ADDED_BYTES: WITH_STRIP_WIDTH(strip, FINISH_ADDED_BYTES); break;
  }
}
