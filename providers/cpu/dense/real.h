/* The dense kernels are compiled for float32 and, with DENSE_FLOAT64 defined, for float64. `real`
 * is that type, and what the files share is renamed in its header with REAL_SYMBOL. */
#ifndef CPU_DENSE_REAL_H
#define CPU_DENSE_REAL_H

#include "base/data_type.h"
#include "providers/cpu/kernel.h"
#include "providers/cpu/vector_math.h"
#include "providers/cpu/vector_types.h"

#ifdef DENSE_FLOAT64
typedef double real;
typedef vdouble vreal;
#define REAL_TYPE PML_FLOAT64
#define REAL_SYMBOL(name) ISA_SYMBOL(name##_float64)
#else
typedef float real;
typedef vfloat vreal;
#define REAL_TYPE PML_FLOAT32
#define REAL_SYMBOL(name) ISA_SYMBOL(name##_float32)
#endif

enum {
  LANES = sizeof(vreal) / sizeof(real),
  WORDS_PER_REAL = VECTOR_LANES / LANES,
  LINE_ELEMENTS = CPU_CACHE_LINE / sizeof(real)
};

/* Hides a value's origin, so that the compiler does not derive more registers from it. */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* Into the second-level cache. */
ALWAYS_INLINE void dense_prefetch_far(const void *address) {
  __builtin_prefetch(address, 0, 2);
}

ALWAYS_INLINE vreal real_load(const real *from) {
  return (vreal)vector_load(from);
}

ALWAYS_INLINE void real_store(real *to, vreal value) {
  vector_store(to, (vfloat)value);
}

/* These take any count, and touch at most a vector. */
ALWAYS_INLINE vreal real_load_up_to(const real *from, size_t count) {
  return (vreal)vector_load_up_to(from, count * WORDS_PER_REAL);
}

ALWAYS_INLINE void real_store_up_to(real *to, vreal value, size_t count) {
  vector_store_up_to(to, (vfloat)value, count * WORDS_PER_REAL);
}

/* Float32 kernels also read operands that are stored in half the bits, as float16 or bfloat16. */
ALWAYS_INLINE bool real_is_half(pml_data_type type) {
  return sizeof(real) < sizeof(double) && data_type_is_16_bit_float(type);
}

ALWAYS_INLINE size_t real_stored_size(pml_data_type type) {
  return real_is_half(type) ? sizeof(uint16_t) : sizeof(real);
}

/* As real_load_up_to, from element `index` on. */
ALWAYS_INLINE vreal real_load_stored(const void *from, size_t index, size_t count,
                                     pml_data_type type) {
  if (!real_is_half(type)) return real_load_up_to((const real *)from + index, count);
  const uint16_t *halves = (const uint16_t *)from + index;
  if (count >= LANES) return (vreal)vector_load_as(halves, type, 2);
  vfloat bits = vector_load_bytes(halves, 2 * count);
  return (vreal)vector_load_as(&bits, type, 2);
}

/* Calls an inlined function with the stored type as a constant, after its other arguments. */
#define REAL_BY_STORED_TYPE(type, function, ...)                                                   \
  (!real_is_half(type)     ? function(__VA_ARGS__, REAL_TYPE)                                      \
   : (type) == PML_FLOAT16 ? function(__VA_ARGS__, PML_FLOAT16)                                    \
                           : function(__VA_ARGS__, PML_BFLOAT16))

ALWAYS_INLINE vreal real_splat(real value) {
  return value - (vreal){0};
}

#ifdef DENSE_FLOAT64
ALWAYS_INLINE vreal real_fma(vreal a, vreal b, vreal c) {
#if defined(CPU_VECTOR_AVX512)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(CPU_VECTOR_AVX2)
  return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

/* Both give b if either is NaN. */
ALWAYS_INLINE vreal real_min(vreal a, vreal b) {
  return (vreal)vector_select((vint)(a < b), (vfloat)a, (vfloat)b);
}

ALWAYS_INLINE vreal real_max(vreal a, vreal b) {
  return (vreal)vector_select((vint)(a > b), (vfloat)a, (vfloat)b);
}

/* For arguments that are not positive. */
ALWAYS_INLINE vreal real_exp(vreal a) {
  for (int lane = 0; lane < LANES; lane++) a[lane] = exp(a[lane]);
  return a;
}

ALWAYS_INLINE vreal real_tanh(vreal a) {
  for (int lane = 0; lane < LANES; lane++) a[lane] = tanh(a[lane]);
  return a;
}

ALWAYS_INLINE real real_sum(vreal a) {
  real sum = 0;
  for (int lane = 0; lane < LANES; lane++) sum += a[lane];
  return sum;
}

ALWAYS_INLINE real real_greatest(vreal a) {
  real greatest = a[0];
  for (int lane = 1; lane < LANES; lane++) greatest = fmax(greatest, a[lane]);
  return greatest;
}
#else
#define real_fma vector_fma
#define real_min vector_min
#define real_max vector_max
#define real_exp vector_exp_bounded
#define real_tanh vector_tanh
#define real_sum vector_sum
#define real_greatest vector_greatest
#endif

/* real_fma into the register of `sum`. Left to choose, GCC moves a full tile's sums about and
 * spills some. */
ALWAYS_INLINE vreal real_accumulate(vreal sum, vreal a, vreal b) {
#if defined(__FMA__) && !defined(DENSE_FLOAT64)
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return real_fma(a, b, sum);
#endif
}

/* The real_sum of each of four vectors. */
ALWAYS_INLINE void real_store_four_sums(real *to, const vreal *vectors) {
#ifdef DENSE_FLOAT64
  UNROLL for (int i = 0; i < 4; i++) to[i] = real_sum(vectors[i]);
#else
  four_floats sums = vector_fold_four(vectors, false);
  memcpy(to, &sums, sizeof sums);
#endif
}

/* Keeps the first `count` lanes, and sets the rest to `filler`. */
ALWAYS_INLINE vreal real_keep_first(vreal a, size_t count, real filler) {
  vint kept = vector_lane_indices() < (int32_t)(count * WORDS_PER_REAL);
  return (vreal)vector_select(kept, (vfloat)a, (vfloat)real_splat(filler));
}

/* Keeps NaN. */
ALWAYS_INLINE vreal real_clamp(vreal a, real low, real high) {
  return real_min(real_splat(high), real_max(real_splat(low), a));
}

#endif
