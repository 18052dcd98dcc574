/* The float32 functions that only expressions use. Each is within a few ulp. Arguments that the
 * vector form does not cover, all of them rare, go to the C library lane by lane. */
#ifndef CPU_STAGES_VECTOR_FUNCTIONS_H
#define CPU_STAGES_VECTOR_FUNCTIONS_H

#include <float.h>

#include "providers/cpu/vector_math.h"

#define RARELY(condition) __builtin_expect(condition, 0)

static __attribute__((noinline, cold)) vfloat patch_lanes(vfloat value, vint covered, vfloat x,
                                                          double (*function)(double)) {
  for (int lane = 0; lane < VECTOR_LANES; lane++)
    if (!covered[lane]) value[lane] = (float)function(x[lane]);
  return value;
}

ALWAYS_INLINE vfloat unless_uncovered(vfloat value, vint covered, vfloat x,
                                      double (*function)(double)) {
  return RARELY(vector_any(~covered)) ? patch_lanes(value, covered, x, function) : value;
}

/* The magnitude of `a` with the sign of `sign`. */
ALWAYS_INLINE vfloat with_sign(vfloat a, vfloat sign) {
  return vector_times_sign(vector_abs(a), sign);
}

ALWAYS_INLINE vfloat vector_floor(vfloat x) {
  vfloat nearest = vector_round(x);
  return vector_select(nearest > x, nearest - 1.0f, nearest);
}

ALWAYS_INLINE vfloat vector_ceil(vfloat x) {
  return -vector_floor(-x);
}

ALWAYS_INLINE vfloat vector_truncate(vfloat x) {
  return vector_times_sign(vector_floor(vector_abs(x)), x);
}

ALWAYS_INLINE vfloat vector_expm1(vfloat x) {
  vfloat value = vector_expm1_bounded(vector_clamp(x, -20, 88));
  return RARELY(vector_any(x > 88)) ? vector_select(x > 88, vector_exp(x), value) : value;
}

/* Splits a positive normal x into 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
ALWAYS_INLINE vfloat reduce_logarithm(vfloat x, vfloat *out_n) {
  vuint shifted = (vuint)x - 0x3f3504f3;
  *out_n = vector_from_int((vint)shifted >> 23);
  return (vfloat)((vuint)x - (shifted & 0xff800000)) - 1.0f;
}

/* log(1 + f) - f. */
ALWAYS_INLINE vfloat logarithm_tail(vfloat f) {
  static const float tail[] = {-0.49999988f, 0.33333325f,  -0.250016f,  0.20002002f, -0.16608764f,
                               0.14181177f,  -0.13244627f, 0.12908785f, -0.07623394f};
  return f * f * VECTOR_POLYNOMIAL(f, tail);
}

/* log(x) + correction, where the correction is tiny. */
ALWAYS_INLINE vfloat corrected_log(vfloat x, vfloat correction) {
  vint is_normal = (vuint)x - 0x00800000 < 0x7f000000;
  bool all_normal = !vector_any(~is_normal);
  vfloat n, scaled = x, shift = vector_zero();
  if (RARELY(!all_normal)) {
    scaled = vector_select(x < FLT_MIN, x * 0x1p24f, x);
    shift = vector_select(x < FLT_MIN, vector_splat(24), shift);
  }
  vfloat f = reduce_logarithm(scaled, &n);
  n -= shift;
  vfloat small = vector_fma(n, vector_splat(LOG_2_LOW), logarithm_tail(f) + correction);
  vfloat value = vector_fma(n, vector_splat(LOG_2_HIGH), f + small);
  if (!RARELY(!all_normal)) return value;
  value = vector_select(x == 0, vector_splat(-INFINITY), value);
  value = vector_select(x == INFINITY, x, value);
  return vector_select(x >= 0, value, vector_splat(NAN));
}

ALWAYS_INLINE vfloat vector_log(vfloat x) {
  return corrected_log(x, vector_splat(-0.0f));
}

ALWAYS_INLINE vfloat vector_log1p(vfloat x) {
  vfloat sum = x + 1.0f;
  return corrected_log(sum, (x - (sum - 1.0f)) *
                                vector_reciprocal(vector_min(vector_splat(1e30f), sum)));
}

/* |x| up to this is reduced accurately; without fused multiplication, the parts of pi are short. */
#if defined(__FMA__) || defined(__aarch64__)
#define TRIGONOMETRIC_LIMIT 1e5f
static const float half_pi_parts[] = {0x1.921fb6p0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f};
#else
#define TRIGONOMETRIC_LIMIT 6e3f
static const float half_pi_parts[] = {0x1.92p0f, 0x1.fb4p-12f, 0x1.444p-24f, 0x1.68c234p-39f};
#endif

/* x - quarter_turns * pi / 2. */
ALWAYS_INLINE vfloat reduce_angle(vfloat x, vfloat quarter_turns) {
  UNROLL for (size_t i = 0; i < COUNT_OF(half_pi_parts); i++) {
    x = vector_fma(quarter_turns, vector_splat(-half_pi_parts[i]), x);
  }
  return x;
}

/* sin(x + phase * pi / 2), for a phase of 0 or 1. */
ALWAYS_INLINE vfloat shifted_sine(vfloat x, float phase) {
  /* (sin(r) / r - 1) / r^2 in r^2, for r up to pi / 2. */
  static const float tail[] = {-0.1666666f, 0.0083330665f, -0.00019809432f, 2.605099e-06f};
  vfloat biased = vector_fma(x, vector_splat((float)M_1_PI), vector_splat(phase / 2)) + 0x1.8p23f;
  vfloat r = reduce_angle(x, (biased - 0x1.8p23f) * 2.0f - phase), square = r * r;
  vfloat value = vector_fma(r * square, VECTOR_POLYNOMIAL(square, tail), r);
  value = vector_clamp((vfloat)((vuint)value ^ (vuint)biased << 31), -1, 1);
  return unless_uncovered(value, vector_abs(x) < TRIGONOMETRIC_LIMIT, x, phase != 0 ? cos : sin);
}

ALWAYS_INLINE vfloat vector_tan(vfloat x) {
  /* In r^2, for r up to pi / 4. */
  static const float sine_tail[] = {-0.16666654f, 0.008332106f, -0.00019507842f};
  static const float cosine[] = {1, -0.5f, 0.041666646f, -0.0013887301f, 2.4430665e-05f};
  vfloat biased = vector_fma(x, vector_splat((float)M_2_PI), vector_splat(0x1.8p23f));
  vfloat r = reduce_angle(x, biased - 0x1.8p23f), square = r * r;
  vfloat opposite = vector_fma(r * square, VECTOR_POLYNOMIAL(square, sine_tail), r);
  vfloat adjacent = VECTOR_POLYNOMIAL(square, cosine);
  vint odd = ((vint)biased & 1) != 0;
  vfloat value = vector_select(odd, -adjacent, opposite) / vector_select(odd, opposite, adjacent);
  return unless_uncovered(value, vector_abs(x) < TRIGONOMETRIC_LIMIT, x, tan);
}

/* asin(a) for a up to 1/2, and above that half of acos(a). */
ALWAYS_INLINE vfloat reduced_arcsine(vfloat a) {
  static const float tail[] = {0.16666754f, 0.07495253f, 0.04547591f, 0.024152815f, 0.042210512f};
  vfloat square = vector_select(a > 0.5f, 0.5f - 0.5f * a, a * a);
  vfloat r = vector_select(a > 0.5f, vector_sqrt(square), a);
  return vector_fma(r * square, VECTOR_POLYNOMIAL(square, tail), r);
}

ALWAYS_INLINE vfloat vector_asin(vfloat x) {
  vfloat a = vector_abs(x), angle = reduced_arcsine(a);
  return vector_times_sign(vector_select(a > 0.5f, (float)M_PI_2 - 2.0f * angle, angle), x);
}

ALWAYS_INLINE vfloat vector_acos(vfloat x) {
  vfloat a = vector_abs(x), angle = reduced_arcsine(a);
  vfloat outer = vector_select(x < 0, (float)M_PI - 2.0f * angle, 2.0f * angle);
  return vector_select(a > 0.5f, outer, (float)M_PI_2 - vector_times_sign(angle, x));
}

ALWAYS_INLINE vfloat vector_atan(vfloat x) {
  /* (atan(r) / r - 1) / r^2 in r^2, for r up to 1. */
  static const float tail[] = {-0.33333167f, 0.19994146f,  -0.14214267f,  0.1067914f,
                               -0.07580963f, 0.043557726f, -0.016583594f, 0.0029751607f};
  vfloat a = vector_min(vector_splat(1e10f), vector_abs(x));
  vfloat r = vector_select(a > 1, vector_reciprocal(a), a), square = r * r;
  vfloat angle = vector_fma(r * square, VECTOR_POLYNOMIAL(square, tail), r);
  return vector_times_sign(vector_select(a > 1, (float)M_PI_2 - angle, angle), x);
}

ALWAYS_INLINE vfloat vector_sinh(vfloat x) {
  vfloat a = vector_abs(x), less_one = vector_expm1_bounded(vector_min(vector_splat(87), a));
  vfloat value = 0.5f * vector_fma(less_one, vector_reciprocal(less_one + 1.0f), less_one);
  return unless_uncovered(vector_times_sign(value, x), a < 87, x, sinh);
}

ALWAYS_INLINE vfloat vector_cosh(vfloat x) {
  vfloat a = vector_abs(x), growth = vector_exp_bounded(vector_min(vector_splat(87), a));
  return unless_uncovered(0.5f * (growth + vector_reciprocal(growth)), a < 87, x, cosh);
}

ALWAYS_INLINE vfloat vector_asinh(vfloat x) {
  vfloat a = vector_abs(x), square = a * a;
  vfloat value = vector_log1p(a + square * vector_reciprocal(1.0f + vector_sqrt(square + 1.0f)));
  return unless_uncovered(with_sign(value, x), a < 1e18f, x, asinh);
}

ALWAYS_INLINE vfloat vector_acosh(vfloat x) {
  vfloat excess = x - 1.0f;
  vfloat value = vector_log1p(excess + vector_sqrt(excess * (x + 1.0f)));
  return unless_uncovered(vector_select(x < 1, vector_splat(NAN), value), x < 1e18f, x, acosh);
}

ALWAYS_INLINE vfloat vector_atanh(vfloat x) {
  vfloat a = vector_abs(x);
  return with_sign(0.5f * vector_log1p((a + a) / (1.0f - a)), x);
}

/* Vectors of doubles with as many lanes as a vfloat. */
typedef double wide_double __attribute__((vector_size(2 * VECTOR_BYTES)));
#define WIDEN(a) __builtin_convertvector(a, wide_double)

/* By way of floats, since GCC 12 crashes on the direct conversion when it does not optimize. */
#define WIDEN_INTEGERS(a) (WIDEN(vector_from_int((a) & ~0xff)) + WIDEN(vector_from_int((a)&0xff)))

static __attribute__((noinline, cold)) vfloat
patch_pairs(vfloat value, vint covered, vfloat x, vfloat y, float (*function)(float, float)) {
  for (int lane = 0; lane < VECTOR_LANES; lane++)
    if (!covered[lane]) value[lane] = function(x[lane], y[lane]);
  return value;
}

/* The exponent y log(x) reaches 88, so it is carried in float64 until it has been reduced. */
ALWAYS_INLINE vfloat vector_pow(vfloat x, vfloat y) {
  vfloat a = vector_abs(x), n, f = reduce_logarithm(a, &n);
  /* log(1 + f) = 2 atanh(s), with s = f / (2 + f) refined once. */
  wide_double inverse = WIDEN(vector_reciprocal(f + 2.0f)), s = WIDEN(f) * inverse;
  s += (WIDEN(f) - s * (WIDEN(f) + 2.0)) * inverse;
  wide_double z = s * s;
  wide_double series =
      2 + z * (2. / 3 + z * (2. / 5 + z * (2. / 7 + z * (2. / 9 + z * (2. / 11)))));
  wide_double exponent = WIDEN(y) * (WIDEN(n) * M_LN2 + s * series);
  vfloat high = __builtin_convertvector(exponent, vfloat);
  vfloat low = __builtin_convertvector(exponent - WIDEN(high), vfloat);
  vfloat value = vector_exp_bounded(vector_min(vector_splat(88), high));
  value = vector_fma(value, low, value);

  vfloat half = y * 0.5f;
  vfloat negative = vector_select(vector_round(half) == half, value, -value);
  negative = vector_select(vector_round(y) == y, negative, vector_splat(NAN));
  value = vector_select(x < 0, negative, value);
  vint is_zero = (x == 0) & (y > 0);
  vint covered = ((a >= FLT_MIN) & (a < INFINITY) & (vector_abs(high) < 87)) | is_zero;
  value = vector_select(is_zero, vector_zero(), value);
  return RARELY(vector_any(~covered)) ? patch_pairs(value, covered, x, y, powf) : value;
}

/* Exact: in float64, a quotient below 2^24 truncates rightly and multiplies back without error. */
ALWAYS_INLINE vfloat vector_remainder(vfloat x, vfloat y) {
  vint covered = (vector_abs(x) * 0x1p-23f < vector_abs(y)) & (vector_abs(y) < INFINITY);
  vfloat dividend = vector_select(covered, x, vector_zero());
  wide_double divisor = WIDEN(vector_select(covered, y, vector_splat(1)));
  vint quotient = __builtin_convertvector(WIDEN(dividend) / divisor, vint);
  wide_double whole = WIDEN_INTEGERS(quotient);
  vfloat value = with_sign(__builtin_convertvector(WIDEN(dividend) - whole * divisor, vfloat), x);
  return RARELY(vector_any(~covered)) ? patch_pairs(value, covered, x, y, fmodf) : value;
}

#endif
