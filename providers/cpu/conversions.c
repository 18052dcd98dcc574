#include "base/data_type.h"
#include "providers/cpu/operation_loops.h"

#define CONVERSION(name, from_type, to_type, formula)                                              \
  static void name(const cpu_rows *to, const cpu_rows *from, const cpu_rows *second,               \
                   const cpu_rows *third, size_t rows, size_t columns) {                           \
    typedef to_type result;                                                                        \
    (void)second, (void)third;                                                                     \
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {                                        \
      result *output = (result *)(to->data + row * to->stride);                                    \
      const from_type *input = (const from_type *)(from->data + row * from->stride);               \
      _Pragma("omp simd") for (size_t i = 0; i < columns; i++) {                                   \
        from_type a = input[i];                                                                    \
        output[i] = (result)(formula);                                                             \
      }                                                                                            \
    }                                                                                              \
  }

/* Of a double; `limit` is the first whole number beyond `highest`. */
#define SATURATED(type, lowest, highest, limit)                                                    \
  (a >= (limit) ? (highest) : a > (double)(lowest) ? (type)a : isnan(a) ? 0 : (lowest))

/* Keeps what was cut off in the last bit, so that rounding on to float16 rounds as if once. */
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
CONVERSION(low_32, uint64_t, uint32_t, a)
CONVERSION(float_to_double, float, double, a)
CONVERSION(int32_to_double, int32_t, double, a)
CONVERSION(uint32_to_double, uint32_t, double, a)
CONVERSION(int64_to_double, int64_t, double, a)
CONVERSION(uint64_to_double, uint64_t, double, a)
CONVERSION(double_to_float, double, float, a)
CONVERSION(double_to_odd_float, double, float, round_to_odd(a))
CONVERSION(int64_to_float, int64_t, float, a)
CONVERSION(uint64_to_float, uint64_t, float, a)
CONVERSION(double_to_int32, double, int32_t, SATURATED(int32_t, INT32_MIN, INT32_MAX, 0x1p31))
CONVERSION(double_to_uint32, double, uint32_t, SATURATED(uint32_t, 0, UINT32_MAX, 0x1p32))
CONVERSION(double_to_int64, double, int64_t, SATURATED(int64_t, INT64_MIN, INT64_MAX, 0x1p63))
CONVERSION(double_to_uint64, double, uint64_t, SATURATED(uint64_t, 0, UINT64_MAX, 0x1p64))

ALWAYS_INLINE vint clamp_to_int(vfloat a, float lowest, float highest) {
  return vector_to_int(
      vector_clamp(vector_select(vector_is_nan(a), vector_zero(), a), lowest, highest));
}

ALWAYS_INLINE vfloat round_to_half(vfloat a) {
  uint16_t bits[VECTOR_LANES];
  vector_store_half(bits, a);
  return vector_load_half(bits);
}

VECTOR_OPERATION(int32_to_float, vint, 1, vector_from_int(a))
VECTOR_OPERATION(uint32_to_float, vuint, 1, __builtin_convertvector(a, vfloat))
VECTOR_OPERATION(float_to_half, vfloat, 1, round_to_half(a))
VECTOR_OPERATION(float_to_int8, vfloat, 1, clamp_to_int(a, INT8_MIN, INT8_MAX))
VECTOR_OPERATION(float_to_uint8, vfloat, 1, clamp_to_int(a, 0, UINT8_MAX))
VECTOR_OPERATION(float_to_int16, vfloat, 1, clamp_to_int(a, INT16_MIN, INT16_MAX))
VECTOR_OPERATION(float_to_uint16, vfloat, 1, clamp_to_int(a, 0, UINT16_MAX))
VECTOR_OPERATION(float_to_int32, vfloat, 1,
                 clamp_to_int(a, -0x1p31f, 0x1.fffffep30f) | ((a >= 0x1p31f) & INT32_MAX))
VECTOR_OPERATION(wrap_int8, vuint, 1, (vint)(a << 24) >> 24)
VECTOR_OPERATION(wrap_uint8, vuint, 1, a &UINT8_MAX)
VECTOR_OPERATION(wrap_int16, vuint, 1, (vint)(a << 16) >> 16)
VECTOR_OPERATION(wrap_uint16, vuint, 1, a &UINT16_MAX)

enum { TYPE_LIMIT = PML_INT64 + 1 };

/* By source and destination. Integers of one width need nothing; other gaps take a detour. */
static cpu_operation *const direct[TYPE_LIMIT][TYPE_LIMIT] = {
    [PML_FLOAT32] = {[PML_FLOAT16] = float_to_half,
                     [PML_FLOAT64] = float_to_double,
                     [PML_INT8] = float_to_int8,
                     [PML_UINT8] = float_to_uint8,
                     [PML_INT16] = float_to_int16,
                     [PML_UINT16] = float_to_uint16,
                     [PML_INT32] = float_to_int32},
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
  return data_type_is_float(from) || to == PML_FLOAT16 ? PML_FLOAT32 : PML_UINT32;
}

uint32_t cpu_find_conversions(pml_data_type from, pml_data_type to, bool stored_next,
                              cpu_conversion *out_conversions) {
  if (from == to) return 0;
  uint32_t count = 0;
  pml_data_type between = detour(from, to);
  cpu_operation *first =
      from == PML_FLOAT64 && between == PML_FLOAT32 ? double_to_odd_float : direct[from][between];
  if (first) out_conversions[count++] = (cpu_conversion){first, between};
  bool left_to_store = stored_next && data_type_size(to) < 4 &&
                       data_type_is_float(between) == data_type_is_float(to);
  if (direct[between][to] && !left_to_store)
    out_conversions[count++] = (cpu_conversion){direct[between][to], ir_register_type(to)};
  return count;
}
