#include "base/data_type.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/half.h"
#include "base/numeric.h"

static const struct {
  const char *name;
  uint32_t bits;
} types[] = {
    [PML_FLOAT32] = {"float32", 32}, [PML_FLOAT16] = {"float16", 16},
    [PML_UINT32] = {"uint32", 32},   [PML_UINT16] = {"uint16", 16},
    [PML_UINT8] = {"uint8", 8},      [PML_INT32] = {"int32", 32},
    [PML_INT16] = {"int16", 16},     [PML_INT8] = {"int8", 8},
    [PML_FLOAT64] = {"float64", 64}, [PML_UINT64] = {"uint64", 64},
    [PML_INT64] = {"int64", 64},     [PML_UINT4] = {"uint4", 4},
    [PML_INT4] = {"int4", 4},        [PML_BFLOAT16] = {"bfloat16", 16},
};

uint32_t data_type_bits(pml_data_type type) {
  return type < COUNT_OF(types) ? types[type].bits : 0;
}

uint32_t data_type_size(pml_data_type type) {
  return data_type_bits(type) / 8;
}

uint64_t data_type_bytes(pml_data_type type, uint64_t count) {
  if (data_type_bits(type) == 4) return count == UINT64_MAX ? count : divide_up(count, 2);
  return saturating_multiply(count, data_type_size(type));
}

pml_data_type data_type_after(pml_data_type type) {
  while (++type < COUNT_OF(types))
    if (types[type].name) return type;
  return PML_DATA_TYPE_UNKNOWN;
}

const char *data_type_name(pml_data_type type) {
  return type < COUNT_OF(types) ? types[type].name : NULL;
}

double data_type_largest_float(pml_data_type type) {
  if (type == PML_FLOAT16) return 65504;
  return type == PML_BFLOAT16 ? 0x1.fep127 : type == PML_FLOAT32 ? FLT_MAX : DBL_MAX;
}

double data_type_epsilon(pml_data_type type) {
  if (type == PML_FLOAT16) return 0x1p-10;
  return type == PML_BFLOAT16 ? 0x1p-7 : type == PML_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
}

pml_scalar scalar_load(pml_data_type type, const void *element) {
  pml_scalar value = {.uint64 = 0};
  /* A copy of a constant size is one instruction. */
  switch (data_type_bytes(type, 1)) {
    case 1: memcpy(value.bytes, element, 1); break;
    case 2: memcpy(value.bytes, element, 2); break;
    case 4: memcpy(value.bytes, element, 4); break;
    case 8: memcpy(value.bytes, element, 8); break;
    default: break;
  }
  if (data_type_bits(type) == 4) value.uint8 &= 0xf;
  return value;
}

/* An integer's value, sign- or zero-extended. */
static uint64_t widen(pml_data_type type, pml_scalar value) {
  uint64_t bits = scalar_load(type, value.bytes).uint64;
  uint64_t sign = data_type_is_signed(type) ? UINT64_C(1) << (data_type_bits(type) - 1) : 0;
  return (bits ^ sign) - sign;
}

static uint64_t saturate(pml_data_type type, double value) {
  bool is_signed = data_type_is_signed(type);
  int value_bits = (int)data_type_bits(type) - is_signed;
  uint64_t highest = value_bits ? UINT64_MAX >> (64 - value_bits) : 0;
  double limit = ldexp(1, value_bits);
  if (isnan(value)) return 0;
  if (value >= limit) return highest;
  if (!is_signed) return value > 0 ? (uint64_t)value : 0;
  return value <= -limit ? ~highest : (uint64_t)(int64_t)value;
}

pml_scalar scalar_from_double(pml_data_type type, double value) {
  pml_scalar result;
  switch (type) {
    case PML_FLOAT16: result.float16_bits = half_from_double(value); break;
    case PML_BFLOAT16: result.bfloat16_bits = bfloat16_from_double(value); break;
    case PML_FLOAT32: result.float32 = (float)value; break;
    case PML_FLOAT64: result.float64 = value; break;
    default: result.uint64 = saturate(type, value);
  }
  return scalar_load(type, result.bytes);
}

double scalar_to_double(pml_data_type type, pml_scalar value) {
  switch (type) {
    case PML_FLOAT16: return half_to_float(value.float16_bits);
    case PML_BFLOAT16: return bfloat16_to_float(value.bfloat16_bits);
    case PML_FLOAT32: return value.float32;
    case PML_FLOAT64: return value.float64;
    case PML_UINT64: return (double)value.uint64;
    default: return (double)(int64_t)widen(type, value);
  }
}

pml_scalar scalar_cast(pml_scalar value, pml_data_type from, pml_data_type to) {
  if (from == to) return scalar_load(to, value.bytes);
  if (data_type_is_float(from)) return scalar_from_double(to, scalar_to_double(from, value));
  uint64_t bits = widen(from, value);
  if (to == PML_FLOAT32 || to == PML_BFLOAT16) {
    /* A 64-bit integer would round twice by way of double. */
    float rounded = from == PML_UINT64 ? (float)bits : (float)(int64_t)bits;
    return scalar_from_double(to, rounded);
  }
  if (data_type_is_float(to)) return scalar_from_double(to, scalar_to_double(from, value));
  return scalar_load(to, &bits);
}

pml_scalar scalar_from_int64(pml_data_type type, int64_t value) {
  return scalar_cast((pml_scalar){.int64 = value}, PML_INT64, type);
}

int64_t scalar_to_int64(pml_data_type type, pml_scalar value) {
  return scalar_cast(value, type, PML_INT64).int64;
}
