/* The vector layer: the widest vectors of the instruction set being compiled. C's operators work on
 * them, with scalars too. A comparison gives a vint mask, whose lanes are 0 or -1. Nothing needs
 * alignment, and a `_partial` access touches only its first `count` elements (0 to VECTOR_LANES)
 * and reads the other lanes as zero. */
#ifndef CPU_VECTOR_H
#define CPU_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "providers/cpu/isa.h"

#if defined(CPU_VECTOR_AVX512)
enum { VECTOR_LANES = 16, VECTOR_REGISTERS = 32 };
#elif defined(CPU_VECTOR_AVX2)
enum { VECTOR_LANES = 8, VECTOR_REGISTERS = 16 };
#elif defined(__aarch64__)
enum { VECTOR_LANES = 4, VECTOR_REGISTERS = 32 };
#else
enum { VECTOR_LANES = 4, VECTOR_REGISTERS = 16 };
#endif
enum { VECTOR_BYTES = 4 * VECTOR_LANES };

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(VECTOR_BYTES)));

/* These have half as many lanes. */
typedef double vdouble __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vlong __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vulong __attribute__((vector_size(VECTOR_BYTES)));

/* These have four times as many. */
typedef int8_t vbyte __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vubyte __attribute__((vector_size(VECTOR_BYTES)));

typedef float vfloat_unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

ALWAYS_INLINE vfloat vector_load(const void *from) {
  return *(const vfloat_unaligned *)from;
}

ALWAYS_INLINE void vector_store(void *to, vfloat value) {
  *(vfloat_unaligned *)to = value;
}

ALWAYS_INLINE vfloat vector_zero(void) {
  return (vfloat){0};
}

ALWAYS_INLINE vfloat vector_splat(float value) {
  return value - vector_zero(); /* unlike adding zero, this is exact for -0 and so compiles away */
}

/* 0, 1, 2... */
ALWAYS_INLINE vint vector_lane_indices(void) {
  static const int32_t indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (vint)vector_load(indices);
}

/* Each instruction set's header defines:
 *   vector_load_partial(from, count), vector_store_partial(to, value, count)
 *   vector_load_half(from), vector_store_half(to, value)     float16, to nearest even
 *   vector_load_int8, _uint8, _int16, _uint16(from)          widened to a vint
 *   vector_store_8, _16(to, value)                           a vint's low bits
 *   vector_gather(from, indices)                             4-byte elements
 *   vector_fma(a, b, c)                                      a * b + c; SSE2 rounds twice
 *   vector_min(a, b), vector_max(a, b)                       NaN if b is; unspecified if only a is
 *   vector_select(mask, if_set, if_clear)
 *   vector_mask_bits(mask)                                   bit i is lane i
 *   vector_nonzero_bits(a)                                   bit i for lane i; NaN is not zero
 *   vector_sqrt(a), vector_round(a)                          ties to even
 *   vector_reciprocal(a)                                     within 1 ulp, for finite normal a
 *   vector_sum(a), vector_greatest(a)                        over lanes; the latter without NaN
 *   vector_transpose(rows)                                   of VECTOR_LANES vectors, in place */
#if defined(CPU_VECTOR_AVX512)
#include "providers/cpu/vector_avx512.h"
#elif defined(CPU_VECTOR_AVX2)
#include "providers/cpu/vector_avx2.h"
#else
#include "providers/cpu/vector_baseline.h"
#endif

ALWAYS_INLINE bool vector_any(vint mask) {
  return vector_mask_bits(mask) != 0;
}

ALWAYS_INLINE vfloat vector_abs(vfloat a) {
  return (vfloat)((vint)a & INT32_MAX);
}

/* `a`, negated where `sign` has its sign bit set. */
ALWAYS_INLINE vfloat vector_times_sign(vfloat a, vfloat sign) {
  return (vfloat)((vint)a ^ ((vint)sign & INT32_MIN));
}

/* The greater of a, which is not negative, and |b|; unspecified if either is NaN. */
ALWAYS_INLINE vfloat vector_max_magnitude(vfloat a, vfloat b) {
#ifdef CPU_VECTOR_AVX512
  return _mm512_range_ps(a, b, 0xb);
#else
  return vector_max(a, vector_abs(b));
#endif
}

ALWAYS_INLINE vint vector_is_nan(vfloat a) {
  return a != a; /* NOLINT(misc-redundant-expression) */
}

/* Keeps NaN. */
ALWAYS_INLINE vfloat vector_clamp(vfloat a, float low, float high) {
  return vector_min(vector_splat(high), vector_max(vector_splat(low), a));
}

/* NaN if either is. */
ALWAYS_INLINE vfloat vector_min_or_nan(vfloat a, vfloat b) {
#ifdef CPU_VECTOR_AVX512
  return _mm512_mask_min_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
#else
  return (vfloat)((vint)vector_min(a, b) | vector_is_nan(a));
#endif
}

ALWAYS_INLINE vfloat vector_max_or_nan(vfloat a, vfloat b) {
#ifdef CPU_VECTOR_AVX512
  return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
#else
  return (vfloat)((vint)vector_max(a, b) | vector_is_nan(a));
#endif
}

ALWAYS_INLINE vfloat vector_from_int(vint a) {
  return __builtin_convertvector(a, vfloat);
}

/* Truncates. Lanes that are out of range become unspecified. */
ALWAYS_INLINE vint vector_to_int(vfloat a) {
  return __builtin_convertvector(a, vint);
}

/* Lane i is a[indices[i] % VECTOR_LANES]. */
ALWAYS_INLINE vfloat vector_permute(vfloat a, vint indices) {
#ifdef __clang__
  vfloat permuted = a;
  UNROLL for (int lane = 0; lane < VECTOR_LANES; lane++) {
    permuted[lane] = a[indices[lane] & (VECTOR_LANES - 1)];
  }
  return permuted;
#else
  return __builtin_shuffle(a, indices);
#endif
}

/* The same over the lanes of `a` and then those of `b`. */
ALWAYS_INLINE vfloat vector_permute_pair(vfloat a, vfloat b, vint indices) {
#ifdef __clang__
  return vector_select((indices & VECTOR_LANES) != 0, vector_permute(b, indices),
                       vector_permute(a, indices));
#else
  return __builtin_shuffle(a, b, indices);
#endif
}

typedef float four_floats __attribute__((vector_size(16)));

/* The vector_sum, or the vector_greatest, of each of four vectors. */
ALWAYS_INLINE four_floats vector_fold_four(const vfloat *vectors, bool greatest) {
#if defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2)
#define FOLD(a, b) (greatest ? _mm256_max_ps(a, b) : _mm256_add_ps(a, b))
  __m256 parts[4];
  UNROLL for (int i = 0; i < 4; i++) {
#ifdef CPU_VECTOR_AVX512
    parts[i] = FOLD(_mm512_castps512_ps256(vectors[i]), _mm512_extractf32x8_ps(vectors[i], 1));
#else
    parts[i] = vectors[i];
#endif
  }
  __m256 low = FOLD(_mm256_unpacklo_ps(parts[0], parts[1]), _mm256_unpackhi_ps(parts[0], parts[1]));
  __m256 high =
      FOLD(_mm256_unpacklo_ps(parts[2], parts[3]), _mm256_unpackhi_ps(parts[2], parts[3]));
  __m256 all = FOLD(_mm256_shuffle_ps(low, high, 0x44), _mm256_shuffle_ps(low, high, 0xee));
  return _mm256_castps256_ps128(FOLD(all, _mm256_permute2f128_ps(all, all, 1)));
#undef FOLD
#else
  vfloat rows[] = {vectors[0], vectors[1], vectors[2], vectors[3]};
  vector_transpose(rows);
  return greatest ? vector_max(vector_max(rows[0], rows[1]), vector_max(rows[2], rows[3]))
                  : (rows[0] + rows[1]) + (rows[2] + rows[3]);
#endif
}

/* Keeps the first `count` lanes, and sets the rest to `filler`. */
ALWAYS_INLINE vfloat vector_keep_first(vfloat a, size_t count, float filler) {
  return vector_select(vector_lane_indices() < (int32_t)count, a, vector_splat(filler));
}

/* These take any count, and touch at most a vector. */
ALWAYS_INLINE vfloat vector_load_up_to(const void *from, size_t count) {
  return count >= VECTOR_LANES ? vector_load(from) : vector_load_partial(from, count);
}

ALWAYS_INLINE void vector_store_up_to(void *to, vfloat value, size_t count) {
  if (count >= VECTOR_LANES)
    vector_store(to, value);
  else
    vector_store_partial(to, value, count);
}

/* The same for the first `size` bytes of a vector, up to VECTOR_BYTES. */
ALWAYS_INLINE vfloat vector_load_bytes(const void *from, size_t size) {
#ifdef CPU_VECTOR_AVX512
  return (vfloat)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)size), from);
#else
  vfloat value = vector_zero();
  memcpy(&value, from, size);
  return value;
#endif
}

ALWAYS_INLINE void vector_store_bytes(void *to, vfloat value, size_t size) {
#ifdef CPU_VECTOR_AVX512
  _mm512_mask_storeu_epi8(to, _bzhi_u64(UINT64_MAX, (unsigned)size), (__m512i)value);
#else
  memcpy(to, &value, size);
#endif
}

ALWAYS_INLINE vfloat vector_load_bfloat16(const void *from) {
  return (vfloat)((vuint)vector_load_uint16(from) << 16);
}

/* Each lane's upper half becomes the nearest bfloat16, ties to even. Its lower half is junk. */
ALWAYS_INLINE vuint vector_bfloat16_bits(vfloat a) {
  vuint bits = (vuint)a, rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (vuint)vector_select(vector_is_nan(a), (vfloat)(bits | 0x400000), (vfloat)rounded);
}

ALWAYS_INLINE void vector_store_bfloat16(void *to, vfloat value) {
  vector_store_16(to, (vint)(vector_bfloat16_bits(value) >> 16));
}

#endif
