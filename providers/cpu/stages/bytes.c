/* Stages that do the whole of a way into or out of quantized bytes. */
#include "providers/cpu/stages/stage.h"
#include "providers/cpu/vector_bytes.h"

#define DEFINE_DEQUANTIZE(type)                                                                    \
  STAGE(dequantize_##type) {                                                                       \
    vfloat values[] = STAGE_VALUES;                                                                \
    const char *from = stage_address(stage, 0, sources, index);                                    \
    const vfloat zero = vector_load(stage_address(stage, 1, sources, index));                      \
    const vfloat scale = vector_load(stage_address(stage, 2, sources, index));                     \
    WHOLE_CHUNK(j, 0) {                                                                            \
      values[j] = (vector_from_int(vector_load_##type(from + j * VECTOR_LANES)) - zero) * scale;   \
    }                                                                                              \
    NEXT_STAGE(values);                                                                            \
  }
DEFINE_DEQUANTIZE(int8)
DEFINE_DEQUANTIZE(uint8)

cpu_stage_function *cpu_find_dequantize(pml_data_type type) {
  return type == PML_INT8 ? dequantize_int8 : dequantize_uint8;
}

/* Quotients from 1/4 to 2^24 in magnitude are the correctly rounded ones: with fused operations,
 * one correction of the product by a divisor's reciprocal is enough (Markstein). The bound on that
 * product keeps infinities. */
ALWAYS_INLINE void divide(vfloat *values, const char *divisors, bool is_uniform) {
#if defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2) || defined(__aarch64__)
  float divisor;
  memcpy(&divisor, divisors, sizeof divisor);
  if (is_uniform && divisor > 0x1p-64f && divisor < 0x1p64f) {
    const vfloat reciprocal = vector_splat(1 / divisor), negated = vector_splat(-divisor);
    WHOLE_CHUNK(j, 0) {
      vfloat near = vector_clamp(values[j] * reciprocal, -0x1p24f, 0x1p24f);
      values[j] = vector_fma(vector_fma(near, negated, values[j]), reciprocal, near);
    }
    return;
  }
#endif
  (void)is_uniform;
  WHOLE_CHUNK(j, 0) values[j] /= vector_load(divisors + j * VECTOR_BYTES);
}

/* NaN survives the minimum, and truncates to 0 or to the lowest int32. */
ALWAYS_INLINE void quantize(char *to, const vfloat *values, const char *zeros, uint8_t sign) {
  UNROLL for (size_t j = 0; j < CHUNK_VECTORS; j += 4) {
    vint words[4];
    UNROLL for (size_t i = 0; i < 4; i++) {
      vfloat value = vector_round(values[j + i]) + vector_load(zeros + (j + i) * VECTOR_BYTES);
      if (sign) value = (vfloat)((vint)value & ~vector_is_nan(value));
      words[i] = vector_truncate_to_int(vector_min(vector_splat(UINT8_MAX), value));
    }
    vector_store(to + j * VECTOR_LANES, (vfloat)(bytes_narrow(words, (vshort){0} + sign) ^ sign));
  }
}

#define DEFINE_QUANTIZE(name, sign, divides)                                                       \
  STAGE(name) {                                                                                    \
    (void)count;                                                                                   \
    vfloat values[] = STAGE_VALUES;                                                                \
    if (divides)                                                                                   \
      divide(values, stage_address(stage, 2, sources, index),                                      \
             sources[stage->places[2].source].is_uniform);                                         \
    quantize(stage_address(stage, 0, sources, index), values,                                      \
             stage_address(stage, 1, sources, index), sign);                                       \
  }
DEFINE_QUANTIZE(round_to_int8, 0x80, false)
DEFINE_QUANTIZE(round_to_uint8, 0, false)
DEFINE_QUANTIZE(divide_to_int8, 0x80, true)
DEFINE_QUANTIZE(divide_to_uint8, 0, true)

cpu_stage_function *cpu_find_quantize(pml_data_type type, bool divides) {
  if (type == PML_INT8) return divides ? divide_to_int8 : round_to_int8;
  return divides ? divide_to_uint8 : round_to_uint8;
}

#if defined(CPU_VECTOR_AVX512)

/* The table is 128 pairs of bytes. This gives, for the low byte of each pair, its pair. */
ALWAYS_INLINE __m512i find_pairs(const uint8_t *table, vushort pairs) {
  __m512i parts[4], indices = (__m512i)(pairs >> 1);
  UNROLL for (int i = 0; i < 4; i++) parts[i] = _mm512_loadu_si512(table + i * VECTOR_BYTES);
  return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(64)),
                                 _mm512_permutex2var_epi16(parts[0], indices, parts[1]),
                                 _mm512_permutex2var_epi16(parts[2], indices, parts[3]));
}

ALWAYS_INLINE vubyte look_up(const uint8_t *table, vubyte bytes) {
  const __mmask64 odd_places = 0xaaaaaaaaaaaaaaaa;
  __m512i even = find_pairs(table, (vushort)bytes), odd = find_pairs(table, (vushort)bytes >> 8);
  __m512i lows = _mm512_mask_blend_epi8(odd_places, even, _mm512_slli_epi16(odd, 8));
  __m512i highs = _mm512_mask_blend_epi8(odd_places, _mm512_srli_epi16(even, 8), odd);
  return (vubyte)_mm512_mask_blend_epi8(_mm512_test_epi8_mask((__m512i)bytes, _mm512_set1_epi8(1)),
                                        lows, highs);
}

#elif defined(CPU_VECTOR_AVX2)

/* A shuffle gives 0 for a negative index. So each half of the table is the XOR of its rows up to
 * the byte's own, since cpu_arrange_table makes each row a difference. */
ALWAYS_INLINE vubyte look_up(const uint8_t *table, vubyte bytes) {
  vubyte indices = bytes & 0x7f, halves[2] = {{0}};
  UNROLL for (int row = 0; row < 8; row++, indices -= 16) {
    UNROLL for (int half = 0; half < 2; half++) {
      __m128i entries = _mm_loadu_si128((const void *)(table + 128 * half + 16 * row));
      halves[half] ^=
          (vubyte)X86_VECTOR(shuffle_epi8, _mm256_broadcastsi128_si256(entries), indices);
    }
  }
  return (vubyte)_mm256_blendv_epi8((__m256i)halves[0], (__m256i)halves[1], (__m256i)bytes);
}

#elif defined(__aarch64__)

ALWAYS_INLINE vubyte look_up(const uint8_t *table, vubyte bytes) {
  vubyte found = {0};
  UNROLL for (int i = 0; i < 4; i++, bytes -= 64) {
    found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * i), bytes);
  }
  return found;
}

#else

static vubyte look_up(const uint8_t *table, vubyte bytes) {
  for (int i = 0; i < VECTOR_BYTES; i++) bytes[i] = table[bytes[i]];
  return bytes;
}

#endif

void cpu_arrange_table(uint8_t table[256]) {
#ifdef CPU_VECTOR_AVX2
  for (int i = 255; i >= 0; i--)
    if (i % 128 >= 16) table[i] ^= table[i - 16];
#else
  (void)table;
#endif
}

STAGE_ABI void cpu_table_stage(STAGE_PARAMETERS) {
  (void)v0, (void)v1, (void)v2, (void)v3, (void)v4, (void)v5, (void)v6, (void)v7;
  char *to = stage_address(stage, 0, sources, index);
  const char *from = stage_address(stage, 1, sources, index);
  const uint8_t *restrict table = (const uint8_t *)stage_address(stage, 2, sources, index);
  for (size_t i = 0; i < count; i += VECTOR_BYTES)
    vector_store(to + i, (vfloat)look_up(table, (vubyte)vector_load(from + i)));
}
