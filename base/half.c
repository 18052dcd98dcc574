#include "base/half.h"

#include <math.h>
#include <string.h>

enum { SIGN = 0x8000, INFINITE = 0x7c00, FRACTION_BITS = 10 };

float half_to_float(uint16_t bits) {
  int exponent = (bits & INFINITE) >> FRACTION_BITS, fraction = bits & 0x3ff;
  float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                    : exponent == 0 ? (float)fraction * 0x1p-24f
                                    : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25f;
  return bits & SIGN ? -magnitude : magnitude;
}

float bfloat16_to_float(uint16_t bits) {
  uint32_t word = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &word, sizeof value);
  return value;
}

static uint16_t round_to_16_bits(double value, int fraction_bits) {
  int sign = signbit(value) ? SIGN : 0, infinite = (SIGN - 1) >> fraction_bits << fraction_bits;
  int highest = infinite >> fraction_bits >> 1, lowest = 1 - highest; /* of the exponents */
  double magnitude = fabs(value);
  if (isnan(value)) return (uint16_t)(sign | infinite | 1 << (fraction_bits - 1));
  int exponent = magnitude == 0 ? lowest : ilogb(magnitude);
  if (exponent > highest) return (uint16_t)(sign | infinite);
  if (exponent < lowest) exponent = lowest;
  /* Counting in units of the last place lets a rounding carry run on into the exponent. */
  int units = (int)rint(ldexp(magnitude, fraction_bits - exponent));
  return (uint16_t)(sign | (((exponent - lowest) << fraction_bits) + units));
}

uint16_t half_from_double(double value) {
  return round_to_16_bits(value, FRACTION_BITS);
}

uint16_t bfloat16_from_double(double value) {
  return round_to_16_bits(value, 7);
}
