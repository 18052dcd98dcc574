/* The AVX-512 part of vector.h, which includes it and states its contracts. */
#ifndef CPU_VECTOR_AVX512_H
#define CPU_VECTOR_AVX512_H

#include <immintrin.h>

ALWAYS_INLINE __mmask16 first_lanes(size_t count) {
  return (__mmask16)_bzhi_u32(0xffff, (unsigned)count);
}

ALWAYS_INLINE vfloat vector_load_partial(const void *from, size_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

ALWAYS_INLINE void vector_store_partial(void *to, vfloat value, size_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

ALWAYS_INLINE vfloat vector_load_half(const void *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

ALWAYS_INLINE void vector_store_half(void *to, vfloat value) {
  _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE vint vector_load_int8(const void *from) {
  return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE vint vector_load_uint8(const void *from) {
  return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE vint vector_load_int16(const void *from) {
  return (vint)_mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}

ALWAYS_INLINE vint vector_load_uint16(const void *from) {
  return (vint)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

ALWAYS_INLINE void vector_store_8(void *to, vint value) {
  _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)value));
}

ALWAYS_INLINE void vector_store_16(void *to, vint value) {
  _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)value));
}

ALWAYS_INLINE vfloat vector_gather(const void *from, vint indices) {
  return _mm512_i32gather_ps((__m512i)indices, from, 4);
}

ALWAYS_INLINE vfloat vector_fma(vfloat a, vfloat b, vfloat c) {
  return _mm512_fmadd_ps(a, b, c);
}

ALWAYS_INLINE vfloat vector_min(vfloat a, vfloat b) {
  return _mm512_min_ps(a, b);
}

ALWAYS_INLINE vfloat vector_max(vfloat a, vfloat b) {
  return _mm512_max_ps(a, b);
}

ALWAYS_INLINE vfloat vector_select(vint mask, vfloat if_set, vfloat if_clear) {
  return (vfloat)(((vint)if_set & mask) | ((vint)if_clear & ~mask));
}

ALWAYS_INLINE uint32_t vector_mask_bits(vint mask) {
  return _mm512_movepi32_mask((__m512i)mask);
}

ALWAYS_INLINE uint32_t vector_nonzero_bits(vfloat a) {
  return _mm512_cmp_ps_mask(a, vector_zero(), _CMP_NEQ_UQ);
}

ALWAYS_INLINE vfloat vector_sqrt(vfloat a) {
  return _mm512_sqrt_ps(a);
}

ALWAYS_INLINE vfloat vector_round(vfloat a) {
  return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

ALWAYS_INLINE vfloat vector_reciprocal(vfloat a) {
  vfloat estimate = _mm512_rcp14_ps(a);
  return vector_fma(_mm512_fnmadd_ps(a, estimate, vector_splat(1)), estimate, estimate);
}

ALWAYS_INLINE float vector_sum(vfloat a) {
  return _mm512_reduce_add_ps(a);
}

ALWAYS_INLINE float vector_greatest(vfloat a) {
  return _mm512_reduce_max_ps(a);
}

ALWAYS_INLINE void vector_transpose(vfloat rows[VECTOR_LANES]) {
  vfloat mixed[16];
  UNROLL for (int i = 0; i < 16; i += 2) {
    mixed[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
    mixed[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
  }
  UNROLL for (int i = 0; i < 16; i += 2) {
    int first = (i & ~3) + (i >> 1 & 1);
    rows[i] = _mm512_shuffle_ps(mixed[first], mixed[first + 2], 0x44);
    rows[i + 1] = _mm512_shuffle_ps(mixed[first], mixed[first + 2], 0xee);
  }
  UNROLL for (int i = 0; i < 8; i++) {
    int first = i + (i & 4);
    mixed[first] = _mm512_shuffle_f32x4(rows[first], rows[first + 4], 0x88);
    mixed[first + 4] = _mm512_shuffle_f32x4(rows[first], rows[first + 4], 0xdd);
  }
  UNROLL for (int i = 0; i < 8; i++) {
    rows[i] = _mm512_shuffle_f32x4(mixed[i], mixed[i + 8], 0x88);
    rows[i + 8] = _mm512_shuffle_f32x4(mixed[i], mixed[i + 8], 0xdd);
  }
}

#endif
