/* The float32 functions that kernels inline. All keep NaN, and flush subnormal results of the
 * exponential. The polynomials are minimax fits on the ranges named. */
#ifndef CPU_VECTOR_MATH_H
#define CPU_VECTOR_MATH_H

#include "base/numeric.h"
#include "providers/cpu/vector.h"

/* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits, already
 * biased as an exponent. */
#define ROUNDING_BIAS (0x1.8p23f + 127)

/* log(2) in two parts; the first has few enough bits to multiply exactly by any exponent. */
#define LOG_2_HIGH 0x1.62e4p-1f
#define LOG_2_LOW 0x1.7f7d1cp-20f

ALWAYS_INLINE vfloat vector_horner(vfloat x, const float *coefficients, int count) {
  vfloat sum = vector_splat(coefficients[count - 1]);
  UNROLL for (int i = count - 2; i >= 0; i--) {
    sum = vector_fma(sum, x, vector_splat(coefficients[i]));
  }
  return sum;
}

/* The constant term comes first. */
#define VECTOR_POLYNOMIAL(x, coefficients) vector_horner(x, coefficients, COUNT_OF(coefficients))

/* Splits x into n log(2) + r. Returns exp(r) - 1, and n + ROUNDING_BIAS. */
ALWAYS_INLINE vfloat reduce_exponential(vfloat x, vfloat *out_biased) {
  static const float tail[] = {0.49999997f, 0.1666654f, 0.041667443f, 0.008367014f, 0.0013870894f};
  *out_biased = vector_fma(x, vector_splat((float)M_LOG2E), vector_splat(ROUNDING_BIAS));
  vfloat n = *out_biased - ROUNDING_BIAS;
  vfloat r = vector_fma(n, vector_splat(-LOG_2_LOW), vector_fma(n, vector_splat(-LOG_2_HIGH), x));
  return vector_fma(r * r, VECTOR_POLYNOMIAL(r, tail), r);
}

/* 2^n from n + ROUNDING_BIAS, for n from -126 to 127. It is 0 for -127. */
ALWAYS_INLINE vfloat power_of_two(vfloat biased) {
  return (vfloat)((vuint)biased << 23);
}

/* exp(x) for x up to 88: all that a softmax needs, and cheaper than vector_exp. */
ALWAYS_INLINE vfloat vector_exp_bounded(vfloat x) {
  vfloat biased, fraction = reduce_exponential(vector_max(vector_splat(-88), x), &biased);
  vfloat scale = power_of_two(biased);
  return vector_fma(fraction, scale, scale);
}

ALWAYS_INLINE vfloat vector_exp(vfloat x) {
  vfloat biased, fraction = reduce_exponential(vector_clamp(x, -88, 89), &biased);
  /* 2^128 is no float, so the last doubling comes separately. */
  vfloat capped = vector_min(vector_splat(ROUNDING_BIAS + 127), biased);
  vfloat scale = power_of_two(capped), value = vector_fma(fraction, scale, scale);
  return value * (biased - capped + 1.0f);
}

/* exp(x) - 1 for x from -87 to 88. */
ALWAYS_INLINE vfloat vector_expm1_bounded(vfloat x) {
  vfloat biased, fraction = reduce_exponential(x, &biased);
  vfloat scale = power_of_two(biased);
  return vector_fma(fraction, scale, scale - 1.0f);
}

/* At the lower bound, the power of two is infinite and the result 0. */
ALWAYS_INLINE vfloat vector_sigmoid(vfloat x) {
  /* exp(-r), from -log(2) / 2 to log(2) / 2. */
  static const float power[] = {
      1, -1, 0.49999997f, -0.1666654f, 0.041667443f, -0.008367014f, 0.0013870894f};
  x = vector_clamp(x, -88.5f, 80);
  vfloat biased = vector_fma(x, vector_splat((float)-M_LOG2E), vector_splat(ROUNDING_BIAS));
  vfloat n = biased - ROUNDING_BIAS;
  vfloat r = vector_fma(n, vector_splat(LOG_2_LOW), vector_fma(n, vector_splat(LOG_2_HIGH), x));
  return 1.0f / vector_fma(VECTOR_POLYNOMIAL(r, power), power_of_two(biased), vector_splat(1));
}

ALWAYS_INLINE vfloat vector_tanh(vfloat x) {
  vfloat less_one = vector_expm1_bounded(vector_min(vector_splat(10), vector_abs(x)) * -2.0f);
  return vector_times_sign((0.0f - less_one) / (less_one + 2.0f), x);
}

ALWAYS_INLINE vfloat vector_erf(vfloat x) {
  /* log(erfc(a)) / a, from 0 to 4. */
  static const float log_complement[] = {-1.1283792f,    -0.6366153f,    -0.10282766f,
                                         0.019373335f,   -0.0002971713f, -0.001172082f,
                                         0.00034793583f, -3.5511697e-05f};
  vfloat a = vector_min(vector_splat(4), vector_abs(x));
  return vector_times_sign(0.0f - vector_expm1_bounded(a * VECTOR_POLYNOMIAL(a, log_complement)),
                           x);
}

ALWAYS_INLINE vfloat vector_gelu(vfloat x) {
  /* (log2(P(X > a)) + 1) / a for a normal X, from 0 to 13; and 2^r, from -1/2 to 1/2. */
  static const float log_tail[] = {
      -1.15110707f,     -0.459186643f,   -0.0525735505f,   0.00718517182f,  -0.000229389974f,
      -0.000154276742f, 3.69159279e-05f, -3.93446226e-06f, 2.07170004e-07f, -4.33183045e-09f};
  static const float power[] = {
      1, 0.693147f, 0.24022245f, 0.055507075f, 0.009671361f, 0.0013271061f};
  /* At the bound, the exponent rounds to -127 and the tail becomes 0. */
  vfloat a = vector_min(vector_splat(13.0f), vector_abs(x));
  vfloat exponent = vector_fma(a, VECTOR_POLYNOMIAL(a, log_tail), vector_splat(-1));
  vfloat biased = exponent + ROUNDING_BIAS;
  vfloat tail =
      VECTOR_POLYNOMIAL(exponent - (biased - ROUNDING_BIAS), power) * power_of_two(biased);
  return vector_fma(vector_select(x < 0, x, -a), tail, vector_max(vector_zero(), x));
}

#endif
