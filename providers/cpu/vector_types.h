/* Vectors of any data type. The macros evaluate their arguments twice. */
#ifndef CPU_VECTOR_TYPES_H
#define CPU_VECTOR_TYPES_H

#include <portml/tensor.h>

#include "providers/cpu/vector.h"

#define VECTOR_SELECT(mask, if_set, if_clear)                                                      \
  ((__typeof__(if_set))((((__typeof__(mask))(if_set)) & (mask)) |                                  \
                        (((__typeof__(mask))(if_clear)) & ~(mask))))

/* Applies one of C's operators to vectors that hold the bits of a register type. */
#define VECTOR_BY_TYPE(type, a, operator, b)                                                       \
  ((type) == PML_FLOAT32   ? (vfloat)((a) operator(b))                                             \
   : (type) == PML_FLOAT64 ? (vfloat)((vdouble)(a) operator(vdouble)(b))                           \
   : (type) == PML_INT32   ? (vfloat)((vint)(a) operator(vint)(b))                                 \
   : (type) == PML_UINT32  ? (vfloat)((vuint)(a) operator(vuint)(b))                               \
   : (type) == PML_INT64   ? (vfloat)((vlong)(a) operator(vlong)(b))                               \
                           : (vfloat)((vulong)(a) operator(vulong)(b)))

#define INTEGER_MIN(a, b) VECTOR_SELECT((b) < (a), b, a)
#define INTEGER_MAX(a, b) VECTOR_SELECT((b) > (a), b, a)

/* Compilers find the single instruction for these, and not for the two above. */
ALWAYS_INLINE vint int32_min(vint a, vint b) {
#pragma omp simd
  for (int lane = 0; lane < VECTOR_LANES; lane++) a[lane] = b[lane] < a[lane] ? b[lane] : a[lane];
  return a;
}

ALWAYS_INLINE vint int32_max(vint a, vint b) {
#pragma omp simd
  for (int lane = 0; lane < VECTOR_LANES; lane++) a[lane] = b[lane] > a[lane] ? b[lane] : a[lane];
  return a;
}

ALWAYS_INLINE vlong double_is_nan(vdouble a) {
  return (vlong)(a != a); /* NOLINT(misc-redundant-expression) */
}

/* NaN if either is. */
ALWAYS_INLINE vdouble double_min(vdouble a, vdouble b) {
  return VECTOR_SELECT((vlong)(a < b) | double_is_nan(a), a, b);
}

ALWAYS_INLINE vdouble double_max(vdouble a, vdouble b) {
  return VECTOR_SELECT((vlong)(a > b) | double_is_nan(a), a, b);
}

/* One element of 1, 2, 4 or 8 bytes, repeated to fill a vector. */
ALWAYS_INLINE vfloat vector_splat_element(const void *element, size_t size) {
  uint64_t wide;
  uint32_t word;
  uint16_t half;
  if (size == 4) return memcpy(&word, element, 4), (vfloat)((vuint){0} + word);
  if (size == 8) return memcpy(&wide, element, 8), (vfloat)((vulong){0} + wide);
  if (size == 2) return memcpy(&half, element, 2), (vfloat)((vuint){0} + half * 0x10001u);
  return (vfloat)((vuint){0} + *(const uint8_t *)element * 0x1010101u);
}

/* VECTOR_LANES elements of a type whose `size` is at most 4, widened to its register type. */
ALWAYS_INLINE vfloat vector_load_as(const void *from, pml_data_type type, size_t size) {
  if (size == 4) return vector_load(from);
  switch (type) {
    case PML_FLOAT16: return vector_load_half(from);
    case PML_BFLOAT16: return vector_load_bfloat16(from);
    case PML_INT16: return (vfloat)vector_load_int16(from);
    case PML_UINT16: return (vfloat)vector_load_uint16(from);
    case PML_INT8: return (vfloat)vector_load_int8(from);
    default: return (vfloat)vector_load_uint8(from);
  }
}

ALWAYS_INLINE void vector_store_as(void *to, vfloat value, pml_data_type type, size_t size) {
  if (size == 4)
    vector_store(to, value);
  else if (type == PML_FLOAT16)
    vector_store_half(to, value);
  else if (type == PML_BFLOAT16)
    vector_store_bfloat16(to, value);
  else if (size == 2)
    vector_store_16(to, (vint)value);
  else
    vector_store_8(to, (vint)value);
}

/* As memcpy, for sizes at which a call would cost as much as the copy. */
ALWAYS_INLINE void vector_copy_bytes(char *to, const char *from, size_t size) {
  if (size >= VECTOR_BYTES) {
    size_t last = size - VECTOR_BYTES;
    vector_store(to, vector_load(from));
    for (size_t i = VECTOR_BYTES - (uintptr_t)to % VECTOR_BYTES; i < last; i += VECTOR_BYTES)
      vector_store(to + i, vector_load(from + i));
    vector_store(to + last, vector_load(from + last));
  } else if (size % 4) {
    vector_store_bytes(to, vector_load_bytes(from, size), size);
  } else {
    vector_store_partial(to, vector_load_partial(from, size / 4), size / 4);
  }
}

#endif
