/* Exact, wrapping integer arithmetic. */
#include "conformance/reference/families.h"

static bool is_negative(pml_data_type type, number x) {
  return data_type_is_signed(type) && x.integer >> 63;
}

static uint64_t magnitude(pml_data_type type, number x) {
  return is_negative(type, x) ? -x.integer : x.integer;
}

static uint64_t quotient(pml_data_type type, number a, number b) {
  if (!b.integer) return 0;
  uint64_t size = magnitude(type, a) / magnitude(type, b);
  return is_negative(type, a) != is_negative(type, b) ? -size : size;
}

static uint64_t modulus(pml_data_type type, number a, number b, bool floored) {
  if (!b.integer) return 0;
  uint64_t rest = a.integer - quotient(type, a, b) * b.integer;
  return floored && rest && is_negative(type, a) != is_negative(type, b) ? rest + b.integer : rest;
}

static uint64_t mean(pml_data_type type, number a, number b) {
  if (is_negative(type, a) != is_negative(type, b))
    return quotient(type, number_integer(a.integer + b.integer), number_integer(2));
  uint64_t x = magnitude(type, a), y = magnitude(type, b), size = x / 2 + y / 2 + (x & y & 1);
  return is_negative(type, a) ? -size : size;
}

static uint64_t operate(pml_operator_type operation, pml_data_type type, number a, number b) {
  uint64_t x = a.integer, y = b.integer, width = 8 * data_type_size(type);
  switch (operation) {
    case PML_OPERATOR_ELEMENT_WISE_ABS: return magnitude(type, a);
    case PML_OPERATOR_ELEMENT_WISE_NEGATE: return -x;
    case PML_OPERATOR_ELEMENT_WISE_SIGN: return is_negative(type, a) ? UINT64_MAX : x != 0;
    case PML_OPERATOR_ELEMENT_WISE_BIT_NOT: return ~x;
    case PML_OPERATOR_ELEMENT_WISE_ADD:
    case PML_OPERATOR_ELEMENT_WISE_ADD1: return x + y;
    case PML_OPERATOR_ELEMENT_WISE_SUBTRACT: return x - y;
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY: return x * y;
    case PML_OPERATOR_ELEMENT_WISE_DIVIDE: return quotient(type, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MAX: return number_max(type, a, b).integer;
    case PML_OPERATOR_ELEMENT_WISE_MIN: return number_min(type, a, b).integer;
    case PML_OPERATOR_ELEMENT_WISE_MEAN: return mean(type, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE: return modulus(type, a, b, false);
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_FLOOR: return modulus(type, a, b, true);
    case PML_OPERATOR_ELEMENT_WISE_BIT_AND: return x & y;
    case PML_OPERATOR_ELEMENT_WISE_BIT_OR: return x | y;
    case PML_OPERATOR_ELEMENT_WISE_BIT_XOR: return x ^ y;
    case PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_LEFT: return y < width ? x << y : 0;
    case PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_RIGHT: return y < width ? x >> y : 0;
    case PML_OPERATOR_ELEMENT_WISE_DIFFERENCE_SQUARE: return (x - y) * (x - y);
    case PML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU: return is_negative(type, a) ? x * y : x;
    default: return x;
  }
}

number reference_integer_operation(pml_operator_type type, pml_data_type data_type, number a,
                                   number b) {
  if (number_is_unknown(a) || number_is_unknown(b)) return number_unknown();
  return number_wrap(data_type, operate(type, data_type, a, b));
}

/* A whole power that float64 holds is exact there. */
static number power_in_float64(pml_data_type type, number base, number exponent) {
  number x = number_cast(base, type, PML_FLOAT64);
  number y = number_power(precision_for(PML_FLOAT64), x, exponent);
  bool whole = exponent.error == 0 && exponent.real == trunc(exponent.real);
  if (whole && !number_is_unknown(y) && fabs(y.real) < 0x1p53) y.error = 0;
  return number_cast(y, PML_FLOAT64, type);
}

number reference_integer_power(pml_data_type type, number base, pml_data_type exponent_type,
                               number exponent) {
  if (number_is_unknown(base) || number_is_unknown(exponent)) return number_unknown();
  if (data_type_is_float(exponent_type)) return power_in_float64(type, base, exponent);
  if (is_negative(exponent_type, exponent) && magnitude(type, base) != 1) return number_integer(0);
  uint64_t result = 1, square = base.integer;
  for (uint64_t rest = magnitude(exponent_type, exponent); rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return number_wrap(type, result);
}

void evaluate_bit_count(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++) {
    number x = e->input->items[i], *count = &e->output->items[i];
    for (uint32_t bit = 0; bit < data_type_bits(e->input->type); bit++)
      count->integer += x.integer >> bit & 1;
    count->error = x.error;
  }
}
