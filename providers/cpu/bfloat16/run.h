/* A run is BFLOAT16_RUN values in registers. Loads and stores touch only the first `count`, which
 * is at most that, and loads give zeros for the rest. */
#ifndef CPU_BFLOAT16_RUN_H
#define CPU_BFLOAT16_RUN_H

#include "providers/cpu/bfloat16/engine.h"

/* A panel has STEP elements for each step. */
enum { RUN = BFLOAT16_RUN, STEP = RUN * RUN, RUN_VECTORS = RUN / VECTOR_LANES };

typedef struct run {
  vfloat vectors[RUN_VECTORS];
} run;

#ifdef CPU_FEATURE_BF16

ALWAYS_INLINE run run_load(const void *from, bool is_bfloat16, size_t count) {
  __mmask32 mask = _bzhi_u32(UINT32_MAX, (unsigned)count);
  __mmask16 masks[] = {(__mmask16)mask, (__mmask16)(mask >> 16)};
  run values;
  UNROLL for (int v = 0; v < 2; v++) {
    if (is_bfloat16)
      values.vectors[v] = (vfloat)_mm512_slli_epi32(
          _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(masks[v], (const char *)from + 32 * v)),
          16);
    else
      values.vectors[v] = _mm512_maskz_loadu_ps(masks[v], (const char *)from + 64 * v);
  }
  return values;
}

ALWAYS_INLINE void run_store(void *to, bool is_bfloat16, run values, size_t count) {
  __mmask32 mask = _bzhi_u32(UINT32_MAX, (unsigned)count);
  if (is_bfloat16) {
    _mm512_mask_storeu_epi16(to, mask,
                             (__m512i)_mm512_cvtne2ps_pbh(values.vectors[1], values.vectors[0]));
    return;
  }
  _mm512_mask_storeu_ps(to, (__mmask16)mask, values.vectors[0]);
  _mm512_mask_storeu_ps((char *)to + 64, (__mmask16)(mask >> 16), values.vectors[1]);
}

/* Writes a whole run of bfloat16. */
ALWAYS_INLINE void run_narrow(uint16_t *to, const void *from, bool is_bfloat16, size_t count) {
  if (is_bfloat16)
    vector_store(to, vector_load_bytes(from, 2 * count));
  else
    run_store(to, true, run_load(from, false, count), RUN);
}

/* Writes two runs of bfloat16, alternating. */
ALWAYS_INLINE void run_store_pairs(uint16_t *to, run even, run odd) {
  const __m512i order = (__m512i)(vector_lane_indices() * 0x10001 + 0x100000);
  UNROLL for (int v = 0; v < 2; v++) {
    __m512i halves = (__m512i)_mm512_cvtne2ps_pbh(odd.vectors[v], even.vectors[v]);
    vector_store(to + v * RUN, (vfloat)_mm512_permutexvar_epi16(order, halves));
  }
}

#else

ALWAYS_INLINE run run_load(const void *from, bool is_bfloat16, size_t count) {
  run values = {0};
  cpu_load_tile(&values, RUN, &(cpu_tile){(void *)from, RUN, 1},
                is_bfloat16 ? PML_BFLOAT16 : PML_FLOAT32, 1, count);
  return values;
}

ALWAYS_INLINE void run_store(void *to, bool is_bfloat16, run values, size_t count) {
  cpu_store_tile(&(cpu_tile){to, RUN, 1}, is_bfloat16 ? PML_BFLOAT16 : PML_FLOAT32, &values, RUN, 1,
                 count);
}

ALWAYS_INLINE void run_narrow(uint16_t *to, const void *from, bool is_bfloat16, size_t count) {
  run_store(to, true, run_load(from, is_bfloat16, count), RUN);
}

ALWAYS_INLINE void run_store_pairs(uint16_t *to, run even, run odd) {
  for (int v = 0; v < RUN_VECTORS; v++) {
    vuint low = vector_bfloat16_bits(even.vectors[v]), high = vector_bfloat16_bits(odd.vectors[v]);
    vector_store(to + 2 * v * VECTOR_LANES, (vfloat)(low >> 16 | (high & 0xffff0000)));
  }
}

#endif

#endif
