/* The 128-bit part of vector.h, which includes it and states its contracts: SSE2 or NEON. */
#ifndef CPU_VECTOR_BASELINE_H
#define CPU_VECTOR_BASELINE_H

#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <emmintrin.h>
#endif

ALWAYS_INLINE vfloat vector_select(vint mask, vfloat if_set, vfloat if_clear) {
  return (vfloat)(((vint)if_set & mask) | ((vint)if_clear & ~mask));
}

ALWAYS_INLINE vfloat vector_load_partial(const void *from, size_t count) {
  uint64_t low = 0, high = 0;
  uint32_t odd = 0;
  if (count >= 4) return vector_load(from);
  if (count & 1) memcpy(&odd, (const char *)from + 4 * (count - 1), 4);
  if (count & 2) {
    memcpy(&low, from, 8);
    high = odd;
  } else {
    low = odd;
  }
  return (vfloat)(vulong){low, high};
}

ALWAYS_INLINE void vector_store_partial(void *to, vfloat value, size_t count) {
  uint64_t low = ((vulong)value)[0];
  int32_t odd = count & 2 ? ((vint)value)[2] : ((vint)value)[0];
  if (count >= 4) vector_store(to, value);
  if (count & 2) memcpy(to, &low, 8);
  if (count & 1) memcpy((char *)to + 4 * (count - 1), &odd, 4);
}

ALWAYS_INLINE vfloat vector_gather(const void *from, vint indices) {
  vfloat gathered = vector_zero();
  UNROLL for (int lane = 0; lane < 4; lane++) {
    float element;
    memcpy(&element, (const char *)from + 4 * (ptrdiff_t)indices[lane], 4);
    gathered[lane] = element;
  }
  return gathered;
}

ALWAYS_INLINE vfloat vector_reciprocal(vfloat a) {
  return 1.0f / a;
}

#ifdef __aarch64__

ALWAYS_INLINE vint vector_load_uint16(const void *from) {
  return (vint)vmovl_u16(vld1_u16(from));
}

ALWAYS_INLINE vint vector_load_uint8(const void *from) {
  uint32_t bytes;
  memcpy(&bytes, from, 4);
  return (vint)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

ALWAYS_INLINE void vector_store_16(void *to, vint value) {
  vst1_u16(to, vmovn_u32((uint32x4_t)value));
}

ALWAYS_INLINE void vector_store_8(void *to, vint value) {
  uint16x4_t words = vmovn_u32((uint32x4_t)value);
  uint8x8_t bytes = vmovn_u16(vcombine_u16(words, words));
  memcpy(to, &bytes, 4);
}

ALWAYS_INLINE vfloat vector_load_half(const void *from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

ALWAYS_INLINE void vector_store_half(void *to, vfloat value) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

ALWAYS_INLINE vfloat vector_fma(vfloat a, vfloat b, vfloat c) {
  return vfmaq_f32(c, a, b);
}

ALWAYS_INLINE vfloat vector_min(vfloat a, vfloat b) {
  return vminq_f32(a, b);
}

ALWAYS_INLINE vfloat vector_max(vfloat a, vfloat b) {
  return vmaxq_f32(a, b);
}

ALWAYS_INLINE uint32_t vector_mask_bits(vint mask) {
  return vaddvq_u32((uint32x4_t)(mask & (vint){1, 2, 4, 8}));
}

ALWAYS_INLINE uint32_t vector_nonzero_bits(vfloat a) {
  return vaddvq_u32((uint32x4_t)((a != 0) & (vint){1, 2, 4, 8}));
}

ALWAYS_INLINE vfloat vector_sqrt(vfloat a) {
  return vsqrtq_f32(a);
}

ALWAYS_INLINE vfloat vector_round(vfloat a) {
  return vrndnq_f32(a);
}

#else

ALWAYS_INLINE vint vector_load_uint16(const void *from) {
  return (vint)_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128());
}

ALWAYS_INLINE vint vector_load_uint8(const void *from) {
  int32_t bytes;
  memcpy(&bytes, from, 4);
  __m128i zero = _mm_setzero_si128();
  return (vint)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(bytes), zero), zero);
}

ALWAYS_INLINE void vector_store_16(void *to, vint value) {
  __m128i extended = (__m128i)((vint)((vuint)value << 16) >> 16);
  _mm_storeu_si64(to, _mm_packs_epi32(extended, extended));
}

ALWAYS_INLINE void vector_store_8(void *to, vint value) {
  __m128i words = _mm_packs_epi32((__m128i)(value & 0xff), _mm_setzero_si128());
  int32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
  memcpy(to, &bytes, 4);
}

/* Neither conversion makes a float32 subnormal, so both hold when those are flushed. */
ALWAYS_INLINE vfloat vector_load_half(const void *from) {
  vint bits = vector_load_uint16(from), magnitude = bits & 0x7fff;
  vint normal = ((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
  vfloat subnormal = __builtin_convertvector(magnitude, vfloat) * 0x1p-24f;
  vuint value = (vuint)vector_select(magnitude < 0x400, subnormal, (vfloat)normal);
  return (vfloat)(value | (vuint)(bits ^ magnitude) << 16);
}

ALWAYS_INLINE void vector_store_half(void *to, vfloat value) {
  vint magnitude = (vint)value & INT32_MAX;
  vuint normal = ((vuint)magnitude - (112 << 23) + 0xfff + ((vuint)magnitude >> 13 & 1)) >> 13;
  /* The last place of 0.5 is that of the float16 subnormals, so adding it does the rounding. */
  vint subnormal = (vint)((vfloat)magnitude + 0.5f) - (126 << 23);
  vint special = 0x7c00 | ((magnitude > 0x7f800000) & 0x200);
  vfloat bits = vector_select(magnitude < (113 << 23), (vfloat)subnormal, (vfloat)normal);
  bits = vector_select(magnitude >= (143 << 23), (vfloat)special, bits);
  vector_store_16(to, (vint)bits | ((vint)value >> 16 & 0x8000));
}

ALWAYS_INLINE vfloat vector_fma(vfloat a, vfloat b, vfloat c) {
  return a * b + c;
}

ALWAYS_INLINE vfloat vector_min(vfloat a, vfloat b) {
  return _mm_min_ps(a, b);
}

ALWAYS_INLINE vfloat vector_max(vfloat a, vfloat b) {
  return _mm_max_ps(a, b);
}

ALWAYS_INLINE uint32_t vector_mask_bits(vint mask) {
  return (uint32_t)_mm_movemask_ps((vfloat)mask);
}

ALWAYS_INLINE uint32_t vector_nonzero_bits(vfloat a) {
  return (uint32_t)_mm_movemask_ps((vfloat)(a != 0));
}

ALWAYS_INLINE vfloat vector_sqrt(vfloat a) {
  return _mm_sqrt_ps(a);
}

ALWAYS_INLINE vfloat vector_round(vfloat a) {
  vint sign = (vint)a & INT32_MIN;
  vfloat magnitude = (vfloat)((vint)a ^ sign), rounded = magnitude + 0x1p23f - 0x1p23f;
  return vector_select(magnitude < 0x1p23f, (vfloat)((vint)rounded | sign), a);
}

#endif

ALWAYS_INLINE vint vector_load_int8(const void *from) {
  return (vint)((vuint)vector_load_uint8(from) << 24) >> 24;
}

ALWAYS_INLINE vint vector_load_int16(const void *from) {
  return (vint)((vuint)vector_load_uint16(from) << 16) >> 16;
}

ALWAYS_INLINE float vector_sum(vfloat a) {
  a += __builtin_shufflevector(a, a, 2, 3, 0, 1);
  return a[0] + a[1];
}

ALWAYS_INLINE float vector_greatest(vfloat a) {
  a = vector_max(a, __builtin_shufflevector(a, a, 2, 3, 0, 1));
  return vector_max(a, __builtin_shufflevector(a, a, 1, 0, 3, 2))[0];
}

ALWAYS_INLINE void vector_transpose(vfloat rows[VECTOR_LANES]) {
  UNROLL for (int pass = 0; pass < 2; pass++) {
    vfloat a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
    rows[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
    rows[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
    rows[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
  }
}

#endif
