#include "base/half.h"

#include <math.h>

enum { SIGN = 0x8000, INFINITE = 0x7c00, QUIET_NAN = 0x7e00, FRACTION_BITS = 10 };

float half_to_float(uint16_t bits) {
  int exponent = (bits & INFINITE) >> FRACTION_BITS, fraction = bits & 0x3ff;
  float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                    : exponent == 0 ? (float)fraction * 0x1p-24f
                                    : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25f;
  return bits & SIGN ? -magnitude : magnitude;
}

uint16_t half_from_double(double value) {
  int sign = signbit(value) ? SIGN : 0;
  double magnitude = fabs(value);
  if (isnan(value)) return (uint16_t)(sign | QUIET_NAN);
  if (magnitude >= 65520.0) return (uint16_t)(sign | INFINITE);
  /* Counting in units of the last place lets a rounding carry run on into the exponent. */
  int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
  int units = (int)rint(ldexp(magnitude, FRACTION_BITS - exponent));
  return (uint16_t)(sign | (((exponent + 14) << FRACTION_BITS) + units));
}
