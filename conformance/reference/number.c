#include "conformance/reference/number.h"

#include <float.h>

const precision half_precision = {0x1p-10, 0x1p-12, 65504};

const precision *precision_for(pml_data_type type) {
  static const precision single = {FLT_EPSILON, 4.0 * FLT_MIN, FLT_MAX};
  /* Doubled, because the reference rounds as much as the provider does. */
  static const precision wide = {2 * DBL_EPSILON, 4 * DBL_MIN, DBL_MAX};
  return type == PML_FLOAT64 ? &wide : &single;
}

number number_wrap(pml_data_type type, uint64_t integer) {
  uint32_t spare = 64 - data_type_bits(type);
  uint64_t sign = data_type_is_signed(type) ? UINT64_C(1) << (63 - spare) : 0;
  return number_integer(((integer << spare >> spare) ^ sign) - sign);
}

number number_from_scalar(pml_data_type type, pml_scalar value) {
  if (!data_type_is_float(type)) return number_wrap(type, value.uint64);
  return (number){.real = scalar_to_double(type, value), .signed_zero = true};
}

pml_scalar number_to_scalar(pml_data_type type, number x) {
  return data_type_is_float(type) ? scalar_from_double(type, x.real)
                                  : scalar_load(type, &x.integer);
}

static number saturate(pml_data_type type, double real) {
  bool is_signed = data_type_is_signed(type);
  int bits = (int)data_type_bits(type) - is_signed;
  uint64_t highest = UINT64_MAX >> (64 - bits);
  double limit = ldexp(1, bits);
  if (isnan(real)) return number_integer(0);
  if (real >= limit) return number_integer(highest);
  if (real >= 0) return number_integer((uint64_t)real);
  if (!is_signed) return number_integer(0);
  return number_integer(real <= -limit ? ~highest : (uint64_t)(int64_t)real);
}

static double round_to(pml_data_type type, double real) {
  return scalar_to_double(type, scalar_from_double(type, real));
}

static number spanning(double center, double low, double high) {
  if (isnan(low) != isnan(center) || isnan(high) != isnan(center)) return number_unknown();
  if (isnan(center) || (low == center && high == center)) return number_exact(center);
  double error = fmax(fabs(low - center), fabs(high - center));
  return error < INFINITY ? (number){.real = center, .error = error} : number_unknown();
}

static number cast_integer(number x, pml_data_type from, pml_data_type to) {
  if (!data_type_is_float(to)) return number_wrap(to, x.integer);
  bool is_signed = data_type_is_signed(from);
  double real = is_signed ? (double)(int64_t)x.integer : (double)x.integer;
  if (to == PML_FLOAT32 || to == PML_BFLOAT16)
    real = is_signed ? (float)(int64_t)x.integer : (float)x.integer;
  return (number){.real = round_to(to, real), .signed_zero = true};
}

number number_cast(number x, pml_data_type from, pml_data_type to) {
  if (number_is_unknown(x)) return number_unknown();
  if (!data_type_is_float(from)) return cast_integer(x, from, to);
  double low = x.real - x.error, high = x.real + x.error;
  if (!data_type_is_float(to)) {
    number result = saturate(to, low);
    return result.integer == saturate(to, high).integer ? result : number_unknown();
  }
  number result = spanning(round_to(to, x.real), round_to(to, low), round_to(to, high));
  result.signed_zero = x.signed_zero && x.error == 0;
  if ((to == PML_FLOAT32 || to == PML_BFLOAT16) && result.real != 0 && fabs(result.real) < FLT_MIN)
    result.error += FLT_MIN;
  return result;
}

int number_compare(pml_data_type type, number a, number b) {
  if (!data_type_is_float(type)) {
    uint64_t flip = data_type_is_signed(type) ? UINT64_C(1) << 63 : 0;
    return ((a.integer ^ flip) > (b.integer ^ flip)) - ((a.integer ^ flip) < (b.integer ^ flip));
  }
  if (isnan(a.real) || isnan(b.real)) return !!isnan(a.real) - !!isnan(b.real);
  return (a.real > b.real) - (a.real < b.real);
}

bool number_order_is_certain(pml_data_type type, number a, number b) {
  double error = a.error + b.error;
  if (error == 0) return true;
  return error < INFINITY && data_type_is_float(type) && !(fabs(a.real - b.real) <= error);
}

static number extreme(pml_data_type type, number a, number b, int direction) {
  if (number_is_unknown(a) || number_is_unknown(b)) return number_unknown();
  if (number_is_nan(type, a) || number_is_nan(type, b)) return number_exact(NAN);
  number result = number_compare(type, a, b) * direction >= 0 ? a : b;
  if (!number_order_is_certain(type, a, b)) result.error = fmax(a.error, b.error);
  result.signed_zero = false;
  return result;
}

number number_max(pml_data_type type, number a, number b) {
  return extreme(type, a, b, 1);
}
number number_min(pml_data_type type, number a, number b) {
  return extreme(type, a, b, -1);
}

static number overflow(double real) {
  return (number){.real = copysign(INFINITY, real), .overflowed = true};
}

number number_inexact(const precision *p, double real, double inherited, double ulps) {
  if (!(inherited < INFINITY)) return number_unknown();
  if (!isfinite(real)) return number_exact(real);
  double error = inherited + ulps * p->ulp * fabs(real) + p->tiny;
  if (fabs(real) + error <= p->largest) return (number){.real = real, .error = error};
  return fabs(real) - error > p->largest ? overflow(real) : number_unknown();
}

number number_widen(const precision *p, number x, double ulps, double magnitude) {
  if (isfinite(x.real) && isfinite(magnitude)) x.error += ulps * p->ulp * fabs(magnitude);
  return x;
}

/* A basic operation on exact operands is exact if its result fits the format. */
static number rounded(const precision *p, double real, double inherited, bool exact_in_double) {
  bool fits = p->largest > FLT_MAX || real == 0 ||
              (p->ulp <= FLT_EPSILON && (float)real == real && fabs(real) >= FLT_MIN);
  if (inherited == 0 && exact_in_double && fits) return number_exact(real);
  return number_inexact(p, real, inherited, 1);
}

number number_negate(number x) {
  x.real = -x.real;
  return x;
}

number number_abs(number x) {
  return (number){.real = fabs(x.real), .error = x.error, .signed_zero = x.signed_zero};
}

number number_add(const precision *p, number a, number b) {
  double real = a.real + b.real;
  if (a.overflowed || b.overflowed)
    return isnan(real) || a.error + b.error == INFINITY ? number_unknown() : overflow(real);
  if (isinf(real) && isfinite(a.real) && isfinite(b.real) && a.error + b.error < INFINITY)
    return overflow(real);
  return rounded(p, real, a.error + b.error, real - a.real == b.real && real - b.real == a.real);
}

number number_subtract(const precision *p, number a, number b) {
  return number_add(p, a, number_negate(b));
}

static bool may_cross_zero(number x) {
  return x.error > 0 && fabs(x.real) <= x.error;
}

/* A provider that orders a formula otherwise may avoid an overflow on the way. */
number number_multiply(const precision *p, number a, number b) {
  double real = a.real * b.real;
  if (a.overflowed || b.overflowed || number_is_unknown(a) || number_is_unknown(b))
    return number_unknown();
  if (isinf(real) && isfinite(a.real) && isfinite(b.real) && a.error + b.error == 0)
    return overflow(real);
  if (isfinite(a.real) && isfinite(b.real))
    return rounded(p, real, product_error(&a, &b), fma(a.real, b.real, -real) == 0);
  return may_cross_zero(a) || may_cross_zero(b) ? number_unknown() : number_exact(real);
}

number number_divide(const precision *p, number a, number b) {
  double real = a.real / b.real;
  if (number_is_unknown(a) || may_cross_zero(b) || a.overflowed || b.overflowed)
    return number_unknown();
  if (b.real == 0 && (may_cross_zero(a) || (isinf(real) && !b.signed_zero)))
    return number_unknown();
  if (!isfinite(real) || !isfinite(b.real)) return number_exact(real);
  double inherited = (a.error + fabs(real) * b.error) / (fabs(b.real) - b.error);
  int exponent;
  if (fabs(frexp(b.real, &exponent)) == 0.5) return rounded(p, real, inherited, true);
  return number_inexact(p, real, inherited, 3);
}

number number_through(double (*f)(double), number x) {
  if (number_is_unknown(x)) return number_unknown();
  if (x.error == 0) return number_exact(f(x.real));
  return spanning(f(x.real), f(x.real - x.error), f(x.real + x.error));
}

number number_function(const precision *p, double (*f)(double), number x, double absolute) {
  number y = number_through(f, x);
  return number_inexact(p, y.real, y.error + FUNCTION_ULPS * p->ulp * absolute, FUNCTION_ULPS);
}

number number_exp(const precision *p, number x) {
  return number_function(p, exp, number_widen(p, x, 2, x.real), 0);
}

number number_log(const precision *p, number x) {
  return number_function(p, log, x, 1);
}

/* Where C's pow and the definition by exp and log part ways. */
static bool power_is_open(number base, number exponent) {
  double x = base.real, e = exponent.real;
  if (number_is_unknown(base) || number_is_unknown(exponent)) return true;
  if (x <= base.error && exponent.error > 0) return true;
  if (may_cross_zero(base) && e < 0) return true;
  if (!isfinite(e)) return x < 0 || fabs(x - 1) <= base.error;
  if (x == 0 && e < 0) return signbit(x) || !base.signed_zero;
  return x == -INFINITY && e != trunc(e);
}

/* Bounded as exp(e * log|x|) is. */
number number_power(const precision *p, number base, number exponent) {
  if (power_is_open(base, exponent)) return number_unknown();
  double x = base.real, e = exponent.real, center = pow(x, e);
  number y = base.error == 0 ? number_exact(center)
                             : spanning(center, pow(x - base.error, e), pow(x + base.error, e));
  if (!isfinite(y.real) || y.real == 0) return number_inexact(p, y.real, y.error, 0);
  double logarithm = x == 0 || !isfinite(x) ? 0 : fabs(log(fabs(x)));
  double drift = logarithm * exponent.error + FUNCTION_ULPS * p->ulp * fabs(e) * (logarithm + 1);
  return number_inexact(p, y.real, y.error + (fabs(y.real) + y.error) * expm1(drift),
                        FUNCTION_ULPS);
}

number number_root(const precision *p, number x, uint32_t degree) {
  if (number_is_unknown(x) || !isfinite(x.real)) return x;
  double power = 1.0 / degree, real = fmax(x.real, 0);
  number y =
      spanning(pow(real, power), pow(fmax(real - x.error, 0), power), pow(real + x.error, power));
  double logarithm = degree > 2 && real > 0 ? fabs(log(real)) : 0;
  return number_inexact(p, y.real, y.error, FUNCTION_ULPS * (1 + logarithm));
}

/* Each addition rounds by half an ulp of at most the summed magnitudes. Unless terms repeat, the
 * roundings are independent, and by Hoeffding's inequality n of them exceed 8 sqrt(n) times that
 * with a probability below 3e-14. */
number sum_result(const precision *p, const sum *s) {
  if (s->magnitude > p->largest && isfinite(s->total) && s->count > 1) return number_unknown();
  double count = (double)s->count,
         roundings = p->repeated_terms ? count : fmin(count, 8 * sqrt(count));
  double own = isfinite(s->total) ? (2 + roundings / 2) * p->ulp * s->magnitude : 0;
  return number_inexact(p, s->total, s->inherited + own, 0);
}

number whole_sum_result(const precision *p, const sum *s) {
  return s->magnitude * p->ulp <= 1 ? number_exact(s->total) : sum_result(p, s);
}
