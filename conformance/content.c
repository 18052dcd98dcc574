#include "conformance/content.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "conformance/random.h"

static double with_random_sign(dice *r, double magnitude) {
  return roll_one_in(r, 2) ? -magnitude : magnitude;
}

static double special_float(dice *r) {
  static const double values[] = {NAN, INFINITY, INFINITY, 0, 0, 1};
  return with_random_sign(r, values[roll(r) % COUNT_OF(values)]);
}

static double edge_float(dice *r, const content *rule, pml_data_type type) {
  static const double values[] = {0.5,
                                  1.5,
                                  2.5,
                                  0x1.fffffep-2,
                                  127.5,
                                  128,
                                  255.5,
                                  256,
                                  1000,
                                  32768,
                                  65504,
                                  65519,
                                  65520,
                                  65536,
                                  0x1p23,
                                  0x1.000002p23,
                                  0x1p31,
                                  0x1p32,
                                  0x1p53,
                                  0x1p63,
                                  0x1p64,
                                  0x1p-14,
                                  0x1p-24,
                                  0x1.8p-23,
                                  0x1p-25,
                                  1e-30,
                                  1e30,
                                  FLT_MAX,
                                  0x1.002001p0,
                                  0x1.002p0,
                                  0x1.0020000001p0};
  static const double bfloat16_ties[] = {0x1.01p0, 0x1.03p0, 0x1.0100000001p0};
  size_t pick = roll(r) % (COUNT_OF(values) + (rule->bfloat16_ties ? COUNT_OF(bfloat16_ties) : 0));
  double value = pick < COUNT_OF(values) ? values[pick] : bfloat16_ties[pick - COUNT_OF(values)];
  return with_random_sign(r, fmin(value, data_type_largest_float(type)));
}

static uint64_t special_integer(dice *r, pml_data_type type) {
  uint64_t top = UINT64_C(1) << (data_type_bits(type) - 1), word = UINT64_C(1) << 32;
  const uint64_t values[] = {top, top, top - 1, top + 1,  UINT64_MAX, UINT64_MAX, 0,
                             1,   256, word,    word + 1, -word,      word / 2};
  return values[roll(r) % COUNT_OF(values)];
}

static uint64_t spread_integer(dice *r, pml_data_type type) {
  uint32_t length = roll_between(r, 1, data_type_bits(type));
  uint64_t bits = roll(r) >> (64 - length);
  return data_type_is_signed(type) && roll_one_in(r, 2) ? -bits : bits;
}

static double whole(dice *r, const content *rule, pml_data_type type) {
  double low =
      data_type_is_float(type) || data_type_is_signed(type) ? rule->low : fmax(rule->low, 0);
  return floor(roll_real(r, ceil(low), floor(rule->high) + 1));
}

static bool strikes(dice *r, uint32_t rate) {
  return rate && roll_one_in(r, rate);
}

static double float_element(dice *r, const content *rule, pml_data_type type) {
  if (strikes(r, rule->special_rate)) return special_float(r);
  if (strikes(r, rule->edge_rate)) return edge_float(r, rule, type);
  if (rule->kind == CONTENT_WHOLE) return whole(r, rule, type);
  double value = roll_real(r, rule->low, rule->high);
  if (rule->kind == CONTENT_UNIFORM) return value;
  return with_random_sign(r, ldexp(1 + value - floor(value), (int)fmax(fmin(value, 999), -999)));
}

pml_scalar content_element(const content *rule, pml_data_type type, uint32_t run, uint64_t offset) {
  if (rule->kind == CONTENT_LITERAL)
    return scalar_from_double(type, rule->literals[offset % rule->literal_count]);
  dice r = {((uint64_t)rule->seed << 32 | (uint64_t)run << 28) + offset};
  r.state = roll(&r);
  if (data_type_is_float(type)) return scalar_from_double(type, float_element(&r, rule, type));
  bool special = strikes(&r, rule->special_rate);
  if (!special && rule->kind != CONTENT_SPREAD)
    return scalar_from_double(type, whole(&r, rule, type));
  uint64_t bits = special ? special_integer(&r, type) : spread_integer(&r, type);
  return scalar_load(type, &bits);
}

pml_scalar element_load(pml_data_type type, const uint8_t *bytes, size_t offset) {
  size_t size = data_type_size(type);
  if (size) return scalar_load(type, bytes + offset * size);
  return (pml_scalar){.uint64 = bytes[offset / 2] >> offset % 2 * 4 & 0xf};
}

void element_store(pml_data_type type, uint8_t *bytes, size_t offset, pml_scalar value) {
  size_t size = data_type_size(type), shift = offset % 2 * 4;
  if (size)
    memcpy(bytes + offset * size, value.bytes, size);
  else
    bytes[offset / 2] = (uint8_t)((bytes[offset / 2] & 0xf0 >> shift) | value.uint8 << shift);
}
