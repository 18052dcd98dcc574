/* Products of bytes, summed four at a time into each 32-bit lane. Sums are exact, and wrap. */
#ifndef CPU_DOT_H
#define CPU_DOT_H

#include "providers/cpu/vector.h"

/* The right operand is always signed. The left one is unsigned on x86, and signed on Arm. */
#ifdef __aarch64__
#include <arm_neon.h>
enum { DOT_LEFT_IS_SIGNED = 1 };
#else
#include <immintrin.h>
enum { DOT_LEFT_IS_SIGNED = 0 };

/* The same instruction at the vectors' width. */
#if defined(CPU_VECTOR_AVX512)
#define X86_VECTOR(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))
#elif defined(CPU_VECTOR_AVX2)
#define X86_VECTOR(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))
#else
#define X86_VECTOR(name, a, b) _mm_##name((__m128i)(a), (__m128i)(b))
#endif
#endif

/* A vector operand of inline assembly. Given the choice, Clang always goes through memory. */
#ifdef __clang__
#define REGISTER_OR_MEMORY "v"
#else
#define REGISTER_OR_MEMORY "vm"
#endif

typedef int16_t vshort __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vushort __attribute__((vector_size(VECTOR_BYTES)));

ALWAYS_INLINE vint add_wrapping(vint a, vint b) {
  return (vint)((vuint)a + (vuint)b);
}

ALWAYS_INLINE uint32_t vector_sum_wrapping(vint a) {
  uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int lane = 0; lane < VECTOR_LANES; lane++) sum += (uint32_t)a[lane];
  return sum;
}

/* As dot_bytes for 16-bit numbers, two to a lane. */
ALWAYS_INLINE vint dot_shorts(vint sums, vshort a, vshort b) {
#if defined(__aarch64__)
  int32x4_t low = vmull_s16(vget_low_s16(a), vget_low_s16(b));
  return add_wrapping(sums, vpaddq_s32(low, vmull_high_s16(a, b)));
#elif defined(CPU_FEATURE_DOT) && defined(CPU_VECTOR_AVX512)
  return (vint)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(CPU_FEATURE_DOT)
  return (vint)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#else
  return add_wrapping(sums, (vint)X86_VECTOR(madd_epi16, a, b));
#endif
}

ALWAYS_INLINE vint dot_bytes(vint sums, vbyte left, vbyte right) {
#if defined(CPU_FEATURE_DOT) && defined(__aarch64__)
  return vdotq_s32(sums, left, right);
#elif defined(CPU_FEATURE_DOT) && defined(CPU_VECTOR_AVX512)
  /* With the intrinsic, GCC copies each sum to another register and back. */
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), REGISTER_OR_MEMORY(right));
  return sums;
#elif defined(CPU_FEATURE_DOT)
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), REGISTER_OR_MEMORY(right));
  return sums;
#elif defined(__aarch64__)
  int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)));
  return add_wrapping(sums, vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(left, right))));
#else
  sums = dot_shorts(sums, (vshort)left & 0xff, (vshort)((vushort)right << 8) >> 8);
  return dot_shorts(sums, (vshort)((vushort)left >> 8), (vshort)right >> 8);
#endif
}

/* Faster where there is no dot product instruction. The two products of each pair of adjacent bytes
 * must add up to an int16, as they do if `left` is from 0 to 127. */
ALWAYS_INLINE vint dot_small_bytes(vint sums, vbyte left, vbyte right) {
#if !defined(CPU_FEATURE_DOT) && (defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2))
  return dot_shorts(sums, (vshort)X86_VECTOR(maddubs_epi16, left, right), (vshort){0} + 1);
#else
  return dot_bytes(sums, left, right);
#endif
}

/* Four adjacent bytes, in every lane. */
ALWAYS_INLINE vbyte dot_splat(const void *from) {
  int32_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  return (vbyte)((vint){0} + bytes);
}

#endif
