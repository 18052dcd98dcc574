/* One step of a sum, for the sources that are compiled with and without a dot product instruction.
 * Without it, x86's instruction for bytes saturates. The bytes are then spread: the even ones and
 * the odd ones each fill a vector as 16-bit numbers. */
#ifndef CPU_INTEGER_ACCUMULATE_H
#define CPU_INTEGER_ACCUMULATE_H

#include "providers/cpu/integer/kernels.h"

#if defined(CPU_FEATURE_DOT) || defined(__aarch64__)
enum { SPREAD = 1 };
#else
enum { SPREAD = 2 };
#endif

enum { MOST_SUMS = INTEGER_TILE_ROWS * STRIP_VECTORS };

ALWAYS_INLINE vint spread_left(vint bytes, int half) {
  if (SPREAD == 1) return bytes;
  return half ? (vint)((vushort)bytes >> 8) : bytes & 0xff00ff;
}

ALWAYS_INLINE vint spread_right(vint bytes, int half) {
  if (SPREAD == 1) return bytes;
  return (vint)((vshort)(half ? (vushort)bytes : (vushort)bytes << 8) >> 8);
}

/* Operands that are not spread, though SPREAD is 2, must suit dot_small_bytes. Left to itself, the
 * compiler works ahead on the products and runs out of registers. */
ALWAYS_INLINE vint accumulate(vint sums, vint left, vint right, int spread) {
#if !defined(CPU_FEATURE_DOT) && (defined(CPU_VECTOR_AVX2) || defined(CPU_VECTOR_AVX512))
  static const union {
    uint32_t pairs[16];
    vint vector;
  } ones = {{[0 ... 15] = 0x10001}};
  vint products;
  if (spread == 2)
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(left), REGISTER_OR_MEMORY(right));
  else
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(left), "v"(right), "m"(ones.vector));
  return sums;
#else
  if (spread == 2) return dot_shorts(sums, (vshort)left, (vshort)right);
  return dot_bytes(sums, (vbyte)left, (vbyte)right);
#endif
}

void FEATURE_SYMBOL(integer_convolve_line)(const integer_line *line, const integer_strip *strip);

#endif
