/* Between vectors of bytes and vectors of 32-bit lanes. */
#ifndef CPU_VECTOR_BYTES_H
#define CPU_VECTOR_BYTES_H

#include "providers/cpu/dot.h"

/* Ties go to even. NaN, and what lies above the range of int32, give anything. */
ALWAYS_INLINE vint vector_round_to_int(vfloat a) {
#if defined(__aarch64__)
  return vcvtnq_s32_f32(a);
#elif defined(CPU_VECTOR_AVX512)
  return (vint)_mm512_cvtps_epi32(a);
#elif defined(CPU_VECTOR_AVX2)
  return (vint)_mm256_cvtps_epi32(a);
#else
  return (vint)_mm_cvtps_epi32(a);
#endif
}

/* Towards zero. What lies below the range of int32 gives its lowest, and NaN that or 0. */
ALWAYS_INLINE vint vector_truncate_to_int(vfloat a) {
#if defined(__aarch64__)
  return vcvtq_s32_f32(a);
#elif defined(CPU_VECTOR_AVX512)
  return (vint)_mm512_cvttps_epi32(a);
#elif defined(CPU_VECTOR_AVX2)
  return (vint)_mm256_cvttps_epi32(a);
#else
  return (vint)_mm_cvttps_epi32(a);
#endif
}

ALWAYS_INLINE vubyte bytes_max(vubyte a, vubyte b) {
#ifdef __aarch64__
  return vmaxq_u8(a, b);
#else
  return (vubyte)X86_VECTOR(max_epu8, a, b);
#endif
}

/* x86 packs and unpacks each 16 bytes on their own. This puts word 4 * i + j of a vector in place
 * PARTS * j + i, or with `back` the reverse. */
ALWAYS_INLINE vubyte transpose_parts(vubyte a, bool back) {
#if defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2)
  enum { PARTS = VECTOR_LANES / 4 };
  const vint lanes = vector_lane_indices();
  vint from = back ? lanes % 4 * PARTS + lanes / 4 : lanes % PARTS * 4 + lanes / PARTS;
#ifdef CPU_VECTOR_AVX512
  return (vubyte)X86_VECTOR(permutexvar_epi32, from, a);
#else
  return (vubyte)X86_VECTOR(permutevar8x32_epi32, a, from);
#endif
#else
  (void)back;
  return a;
#endif
}

/* The lanes of four vectors in order, each plus `zero` and then clamped to [0, 255]. */
ALWAYS_INLINE vubyte bytes_narrow(const vint words[4], vshort zero) {
#ifdef __aarch64__
  int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(words[0]), words[1]), zero);
  int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(words[2]), words[3]), zero);
  return vqmovun_high_s16(vqmovun_s16(low), high);
#else
  vshort low = (vshort)X86_VECTOR(adds_epi16, X86_VECTOR(packs_epi32, words[0], words[1]), zero);
  vshort high = (vshort)X86_VECTOR(adds_epi16, X86_VECTOR(packs_epi32, words[2], words[3]), zero);
  return transpose_parts((vubyte)X86_VECTOR(packus_epi16, low, high), false);
#endif
}

/* Lane i of the four vectors of words gets byte i of each of the four rows. */
ALWAYS_INLINE void bytes_interleave(const vubyte rows[4], vint out_words[4]) {
#ifdef __aarch64__
#define ZIP(half, bits, a, b)                                                                      \
  (vubyte) vzip##half##q_u##bits((lanes_of_##bits)(a), (lanes_of_##bits)(b))
#define ZIP_LOW(bits, a, b) ZIP(1, bits, a, b)
#define ZIP_HIGH(bits, a, b) ZIP(2, bits, a, b)
  typedef uint8x16_t lanes_of_8;
  typedef uint16x8_t lanes_of_16;
#else
#define ZIP_LOW(bits, a, b) (vubyte) X86_VECTOR(unpacklo_epi##bits, a, b)
#define ZIP_HIGH(bits, a, b) (vubyte) X86_VECTOR(unpackhi_epi##bits, a, b)
#endif
  vubyte parts[4];
  UNROLL for (int i = 0; i < 4; i++) parts[i] = transpose_parts(rows[i], true);
  vubyte pairs[] = {ZIP_LOW(8, parts[0], parts[1]), ZIP_LOW(8, parts[2], parts[3]),
                    ZIP_HIGH(8, parts[0], parts[1]), ZIP_HIGH(8, parts[2], parts[3])};
  UNROLL for (int i = 0; i < 4; i += 2) {
    out_words[i] = (vint)ZIP_LOW(16, pairs[i], pairs[i + 1]);
    out_words[i + 1] = (vint)ZIP_HIGH(16, pairs[i], pairs[i + 1]);
  }
}

/* As vector_load_bytes and vector_store_bytes, where `count` is usually the constant `usual`. */
ALWAYS_INLINE vubyte bytes_load(const void *from, size_t count, size_t usual) {
#ifndef CPU_VECTOR_AVX512
  if (__builtin_expect(count == usual, true)) {
#ifdef CPU_VECTOR_AVX2
    if (usual == 16) return (vubyte)_mm256_zextsi128_si256(_mm_loadu_si128(from));
    if (usual == 8) return (vubyte)_mm256_zextsi128_si256(_mm_loadu_si64(from));
#endif
    return (vubyte)vector_load_bytes(from, usual);
  }
#endif
  (void)usual;
  return (vubyte)vector_load_bytes(from, count);
}

ALWAYS_INLINE void bytes_store(void *to, vubyte value, size_t count, size_t usual) {
#ifndef CPU_VECTOR_AVX512
  if (__builtin_expect(count == usual, true)) {
    memcpy(to, &value, usual);
    return;
  }
#endif
  (void)usual;
  vector_store_bytes(to, (vfloat)value, count);
}

/* Up to VECTOR_LANES unsigned bytes, widened. */
ALWAYS_INLINE vint bytes_load_widened(const void *from, size_t count) {
#ifdef CPU_VECTOR_AVX512
  return (vint)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from));
#else
  if (__builtin_expect(count == VECTOR_LANES, true)) return vector_load_uint8(from);
  vfloat some = vector_load_bytes(from, count);
  return vector_load_uint8(&some);
#endif
}

/* Hides a vector's origin from the compiler. */
#ifdef __aarch64__
#define VECTOR_FENCE(vector) __asm__("" : "+w"(vector))
#else
#define VECTOR_FENCE(vector) __asm__("" : "+v"(vector))
#endif

/* The value, which the compiler may not fuse with the operation that follows. */
ALWAYS_INLINE vfloat vector_rounded(vfloat a) {
  VECTOR_FENCE(a);
  return a;
}

#endif
