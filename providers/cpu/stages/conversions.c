#include "base/data_type.h"
#include "providers/cpu/stages/stage.h"

/* To or from 8 bytes, so a chunk has as many elements as four vectors have lanes. */
#define CONVERSION(name, from_type, to_type, formula)                                              \
  STAGE(name) {                                                                                    \
    enum { COUNT = CHUNK_BYTES / 8 };                                                              \
    union {                                                                                        \
      vfloat vectors[CHUNK_VECTORS];                                                               \
      from_type items[COUNT];                                                                      \
    } from = {STAGE_VALUES};                                                                       \
    union {                                                                                        \
      vfloat vectors[CHUNK_VECTORS];                                                               \
      to_type items[COUNT];                                                                        \
    } to = {STAGE_VALUES};                                                                         \
    _Pragma("omp simd") for (size_t i = 0; i < COUNT; i++) {                                       \
      from_type a = from.items[i];                                                                 \
      to.items[i] = (to_type)(formula);                                                            \
    }                                                                                              \
    NEXT_STAGE(to.vectors);                                                                        \
  }

#define LANE_CONVERSION(name, vector, formula) VECTOR_STAGE(name, vector, WHOLE_CHUNK, 1, formula)

/* Of a double; `limit` is the first whole number beyond `highest`. */
#define SATURATED(type, lowest, highest, limit)                                                    \
  (a >= (limit) ? (highest) : a > (double)(lowest) ? (type)a : isnan(a) ? 0 : (lowest))

/* Keeps what was cut off in the last bit, so that rounding on to 16 bits rounds as if once. */
static inline float round_to_odd(double value) {
  union {
    float value;
    uint32_t bits;
  } rounded = {(float)value};
  if (rounded.value != value && !isnan(value))
    rounded.bits = (rounded.bits - (fabsf(rounded.value) > fabs(value))) | 1;
  return rounded.value;
}

CONVERSION(int32_to_64, int32_t, int64_t, a)
CONVERSION(uint32_to_64, uint32_t, uint64_t, a)

CONVERSION(float_to_double, float, double, a)
CONVERSION(int32_to_double, int32_t, double, a)
CONVERSION(uint32_to_double, uint32_t, double, a)
CONVERSION(int64_to_double, int64_t, double, a)
CONVERSION(uint64_to_double, uint64_t, double, a)
CONVERSION(double_to_float, double, float, a)
CONVERSION(double_to_odd_float, double, float, round_to_odd(a))
CONVERSION(any_int64_to_float, int64_t, float, a)
CONVERSION(uint64_to_float, uint64_t, float, a)
CONVERSION(double_to_int32, double, int32_t, SATURATED(int32_t, INT32_MIN, INT32_MAX, 0x1p31))
CONVERSION(double_to_uint32, double, uint32_t, SATURATED(uint32_t, 0, UINT32_MAX, 0x1p32))
CONVERSION(double_to_int64, double, int64_t, SATURATED(int64_t, INT64_MIN, INT64_MAX, 0x1p63))
CONVERSION(double_to_uint64, double, uint64_t, SATURATED(uint64_t, 0, UINT64_MAX, 0x1p64))

ALWAYS_INLINE vfloat low_halves(const vfloat *pair) {
  return vector_permute_pair(pair[0], pair[1], 2 * vector_lane_indices());
}

STAGE(low_32) {
  vfloat values[] = STAGE_VALUES;
  UNROLL for (size_t j = 0; j < CHUNK_VECTORS / 2; j++) values[j] = low_halves(values + 2 * j);
  NEXT_STAGE(values);
}

/* Few processors convert vectors of int64, but most such values would fit an int32. */
STAGE(int64_to_float) {
  vfloat values[] = STAGE_VALUES;
  vulong biased = {0};
  WHOLE_CHUNK(j, 0) biased |= (vulong)values[j] + 0x80000000;
  if (vector_any((vint)(biased >> 32) != 0)) {
    any_int64_to_float(stage, sources, index, count, v0, v1, v2, v3, v4, v5, v6, v7);
    return;
  }
  UNROLL for (size_t j = 0; j < CHUNK_VECTORS / 2; j++) {
    values[j] = vector_from_int((vint)low_halves(values + 2 * j));
  }
  NEXT_STAGE(values);
}

ALWAYS_INLINE vint clamp_to_int(vfloat a, float lowest, float highest) {
  return vector_to_int(
      vector_clamp(vector_select(vector_is_nan(a), vector_zero(), a), lowest, highest));
}

ALWAYS_INLINE vint clamp_to_signed(vfloat a) {
  if (__builtin_expect(!vector_any(~(vector_abs(a) < 0x1p31f)), true)) return vector_to_int(a);
  vint whole = vector_to_int(vector_clamp(a, -0x1p31f, 0x1.fffffep30f));
  return (whole & ~vector_is_nan(a)) | (vint)((vuint)(a >= 0x1p31f) >> 1);
}

ALWAYS_INLINE vint clamp_to_unsigned(vfloat a) {
  vint upper_half = clamp_to_int(a - 0x1p31f, 0, 0x1.fffffep30f) | INT32_MIN;
  return VECTOR_SELECT(a >= 0x1p31f, upper_half, clamp_to_int(a, 0, 0x1.fffffep30f)) |
         (a >= 0x1p32f);
}

ALWAYS_INLINE vfloat round_to_half(vfloat a) {
  uint16_t bits[VECTOR_LANES];
  vector_store_half(bits, a);
  return vector_load_half(bits);
}

LANE_CONVERSION(int32_to_float, vint, vector_from_int(a))
LANE_CONVERSION(uint32_to_float, vuint, __builtin_convertvector(a, vfloat))
LANE_CONVERSION(float_to_half, vfloat, round_to_half(a))
LANE_CONVERSION(float_to_bfloat16, vfloat, vector_bfloat16_bits(a) & 0xffff0000)
LANE_CONVERSION(float_to_int8, vfloat, clamp_to_int(a, INT8_MIN, INT8_MAX))
LANE_CONVERSION(float_to_uint8, vfloat, clamp_to_int(a, 0, UINT8_MAX))
LANE_CONVERSION(float_to_int16, vfloat, clamp_to_int(a, INT16_MIN, INT16_MAX))
LANE_CONVERSION(float_to_uint16, vfloat, clamp_to_int(a, 0, UINT16_MAX))
LANE_CONVERSION(float_to_int32, vfloat, clamp_to_signed(a))
LANE_CONVERSION(float_to_uint32, vfloat, clamp_to_unsigned(a))
LANE_CONVERSION(wrap_int8, vuint, (vint)(a << 24) >> 24)
LANE_CONVERSION(wrap_uint8, vuint, a &UINT8_MAX)
LANE_CONVERSION(wrap_int16, vuint, (vint)(a << 16) >> 16)
LANE_CONVERSION(wrap_uint16, vuint, a &UINT16_MAX)

/* By source and destination. Integers of one width need nothing; other gaps take a detour. */
static cpu_stage_function *const direct[PML_INT64 + 1][PML_BFLOAT16 + 1] = {
    [PML_FLOAT32] = {[PML_FLOAT16] = float_to_half,
                     [PML_BFLOAT16] = float_to_bfloat16,
                     [PML_FLOAT64] = float_to_double,
                     [PML_INT8] = float_to_int8,
                     [PML_UINT8] = float_to_uint8,
                     [PML_INT16] = float_to_int16,
                     [PML_UINT16] = float_to_uint16,
                     [PML_INT32] = float_to_int32,
                     [PML_UINT32] = float_to_uint32},
    [PML_FLOAT64] = {[PML_FLOAT32] = double_to_float,
                     [PML_INT32] = double_to_int32,
                     [PML_UINT32] = double_to_uint32,
                     [PML_INT64] = double_to_int64,
                     [PML_UINT64] = double_to_uint64},
    [PML_INT32] = {[PML_FLOAT32] = int32_to_float,
                   [PML_FLOAT64] = int32_to_double,
                   [PML_INT64] = int32_to_64,
                   [PML_UINT64] = int32_to_64},
    [PML_UINT32] = {[PML_FLOAT32] = uint32_to_float,
                    [PML_FLOAT64] = uint32_to_double,
                    [PML_INT8] = wrap_int8,
                    [PML_UINT8] = wrap_uint8,
                    [PML_INT16] = wrap_int16,
                    [PML_UINT16] = wrap_uint16,
                    [PML_INT64] = uint32_to_64,
                    [PML_UINT64] = uint32_to_64},
    [PML_INT64] = {[PML_FLOAT32] = int64_to_float,
                   [PML_FLOAT64] = int64_to_double,
                   [PML_INT32] = low_32,
                   [PML_UINT32] = low_32},
    [PML_UINT64] = {[PML_FLOAT32] = uint64_to_float,
                    [PML_FLOAT64] = uint64_to_double,
                    [PML_INT32] = low_32,
                    [PML_UINT32] = low_32},
};

/* A register type that loses nothing on the way from one type to another. */
static pml_data_type detour(pml_data_type from, pml_data_type to) {
  if (data_type_size(to) >= 4) return from == PML_FLOAT32 && !direct[from][to] ? PML_FLOAT64 : from;
  return data_type_is_float(from) || data_type_is_float(to) ? PML_FLOAT32 : PML_UINT32;
}

uint32_t cpu_find_conversions(pml_data_type from, pml_data_type to, bool stored_next,
                              cpu_stage_function **out_stages) {
  if (from == to) return 0;
  uint32_t count = 0;
  pml_data_type between = detour(from, to);
  cpu_stage_function *first =
      from == PML_FLOAT64 && between == PML_FLOAT32 ? double_to_odd_float : direct[from][between];
  if (first) out_stages[count++] = first;
  bool left_to_store = stored_next && data_type_size(to) < 4 &&
                       data_type_is_float(between) == data_type_is_float(to);
  if (direct[between][to] && !left_to_store) out_stages[count++] = direct[between][to];
  return count;
}
