/* The AVX2, FMA and F16C part of vector.h, which includes it and states its contracts. */
#ifndef CPU_VECTOR_AVX2_H
#define CPU_VECTOR_AVX2_H

#include <immintrin.h>

ALWAYS_INLINE __m256i first_lanes(size_t count) {
  return (__m256i)(vector_lane_indices() < (int32_t)count);
}

ALWAYS_INLINE vfloat vector_load_partial(const void *from, size_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}

ALWAYS_INLINE void vector_store_partial(void *to, vfloat value, size_t count) {
  /* Masked stores take AMD's processors dozens of cycles. */
  char *next = to;
  __m128 rest = _mm256_castps256_ps128(value);
  if (count & 8) vector_store(to, value);
  if (count & 4) {
    _mm_storeu_si128(to, (__m128i)rest);
    rest = _mm256_extractf128_ps(value, 1);
    next += 16;
  }
  if (count & 2) {
    _mm_storeu_si64(next, (__m128i)rest);
    rest = _mm_movehl_ps(rest, rest);
    next += 8;
  }
  if (count & 1) _mm_storeu_si32(next, (__m128i)rest);
}

ALWAYS_INLINE vfloat vector_load_half(const void *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

ALWAYS_INLINE void vector_store_half(void *to, vfloat value) {
  _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE vint vector_load_int8(const void *from) {
  return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE vint vector_load_uint8(const void *from) {
  return (vint)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE vint vector_load_int16(const void *from) {
  return (vint)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE vint vector_load_uint16(const void *from) {
  return (vint)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE __m128i pack_to_16(vint value) {
  __m256i lanes = (__m256i)value;
  return _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
}

ALWAYS_INLINE void vector_store_8(void *to, vint value) {
  __m128i words = pack_to_16(value & 0xff);
  _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

ALWAYS_INLINE void vector_store_16(void *to, vint value) {
  _mm_storeu_si128(to, pack_to_16(value & 0xffff));
}

ALWAYS_INLINE vfloat vector_gather(const void *from, vint indices) {
  return _mm256_i32gather_ps(from, (__m256i)indices, 4);
}

ALWAYS_INLINE vfloat vector_fma(vfloat a, vfloat b, vfloat c) {
  return _mm256_fmadd_ps(a, b, c);
}

ALWAYS_INLINE vfloat vector_min(vfloat a, vfloat b) {
  return _mm256_min_ps(a, b);
}

ALWAYS_INLINE vfloat vector_max(vfloat a, vfloat b) {
  return _mm256_max_ps(a, b);
}

ALWAYS_INLINE vfloat vector_select(vint mask, vfloat if_set, vfloat if_clear) {
  return _mm256_blendv_ps(if_clear, if_set, (vfloat)mask);
}

ALWAYS_INLINE uint32_t vector_mask_bits(vint mask) {
  return (uint32_t)_mm256_movemask_ps((vfloat)mask);
}

ALWAYS_INLINE uint32_t vector_nonzero_bits(vfloat a) {
  return (uint32_t)_mm256_movemask_ps((vfloat)(a != 0));
}

ALWAYS_INLINE vfloat vector_sqrt(vfloat a) {
  return _mm256_sqrt_ps(a);
}

ALWAYS_INLINE vfloat vector_round(vfloat a) {
  return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

ALWAYS_INLINE vfloat vector_reciprocal(vfloat a) {
  return 1.0f / a;
}

ALWAYS_INLINE float vector_sum(vfloat a) {
  __m128 folded = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
  folded += _mm_movehl_ps(folded, folded);
  return folded[0] + folded[1];
}

ALWAYS_INLINE float vector_greatest(vfloat a) {
  __m128 folded = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  folded = _mm_max_ps(folded, _mm_movehl_ps(folded, folded));
  return _mm_max_ss(folded, _mm_movehdup_ps(folded))[0];
}

ALWAYS_INLINE void vector_transpose(vfloat rows[VECTOR_LANES]) {
  vfloat pairs[8], quads[8];
  UNROLL for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
  UNROLL for (int i = 0; i < 8; i += 2) {
    int first = (i & 4) + (i >> 1 & 1);
    quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
    quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
  }
  UNROLL for (int i = 0; i < 4; i++) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

#endif
