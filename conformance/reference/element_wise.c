#include "conformance/reference/families.h"

number reference_scale_bias(const precision *p, const pml_scale_bias *scale_bias, number x) {
  if (!scale_bias) return x;
  return number_add(p, number_multiply(p, x, number_exact(scale_bias->scale)),
                    number_exact(scale_bias->bias));
}

static double sign(double x) {
  return (x > 0) - (x < 0);
}

/* Reducing the argument costs ulps of the argument itself. */
static number periodic(const precision *p, double (*f)(double), number x) {
  x = number_widen(p, x, 2, x.real);
  return x.error > 0.25 ? number_unknown() : number_function(p, f, x, 1);
}

static number float_function(const precision *p, pml_operator_type type, number x) {
  switch (type) {
    case PML_OPERATOR_ELEMENT_WISE_ABS: return number_abs(x);
    case PML_OPERATOR_ELEMENT_WISE_NEGATE: return number_negate(x);
    case PML_OPERATOR_ELEMENT_WISE_SIGN: return number_through(sign, x);
    case PML_OPERATOR_ELEMENT_WISE_CEIL: return number_through(ceil, x);
    case PML_OPERATOR_ELEMENT_WISE_FLOOR: return number_through(floor, x);
    case PML_OPERATOR_ELEMENT_WISE_RECIP: return number_divide(p, number_exact(1), x);
    case PML_OPERATOR_ELEMENT_WISE_SQRT: return number_function(p, sqrt, x, 0);
    case PML_OPERATOR_ELEMENT_WISE_EXP: return number_exp(p, x);
    case PML_OPERATOR_ELEMENT_WISE_LOG: return number_log(p, x);
    case PML_OPERATOR_ELEMENT_WISE_SIN: return periodic(p, sin, x);
    case PML_OPERATOR_ELEMENT_WISE_COS: return periodic(p, cos, x);
    case PML_OPERATOR_ELEMENT_WISE_TAN:
      return number_divide(p, periodic(p, sin, x), periodic(p, cos, x));
    case PML_OPERATOR_ELEMENT_WISE_ASIN: return number_function(p, asin, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ACOS: return number_function(p, acos, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ATAN: return number_function(p, atan, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_SINH:
      return number_function(p, sinh, number_widen(p, x, 2, x.real), 1);
    case PML_OPERATOR_ELEMENT_WISE_COSH:
      return number_function(p, cosh, number_widen(p, x, 2, x.real), 1);
    case PML_OPERATOR_ELEMENT_WISE_TANH: return number_function(p, tanh, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ASINH: return number_function(p, asinh, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ACOSH: return number_function(p, acosh, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ATANH: return number_function(p, atanh, x, 1);
    case PML_OPERATOR_ELEMENT_WISE_ERF: return number_function(p, erf, x, 1);
    default: return x;
  }
}

void evaluate_unary(const evaluation *e) {
  static double (*const roundings[])(double) = {[PML_ROUNDING_HALVES_TO_NEAREST_EVEN] = rint,
                                                [PML_ROUNDING_TOWARD_ZERO] = trunc,
                                                [PML_ROUNDING_TOWARD_INFINITY] = round};

  const pml_scale_bias *scale_bias = field_pointer(e->desc, "scale_bias");
  uint32_t rounding = uint_field(e, "rounding_mode");
  for (size_t i = 0; i < e->output->count; i++) {
    number x = reference_scale_bias(e->precision, scale_bias, e->input->items[i]);
    e->output->items[i] = !data_type_is_float(e->output->type)
                              ? reference_integer_operation(e->desc->type, e->output->type, x, x)
                          : e->desc->type == PML_OPERATOR_ELEMENT_WISE_ROUND
                              ? number_through(roundings[rounding], x)
                              : float_function(e->precision, e->desc->type, x);
  }
}

/* Bounded as a - b * whole(a / b) is, except that an exact multiple must give zero. */
static number float_modulus(const precision *p, number a, number b, bool floored) {
  if (number_is_unknown(a) || number_is_unknown(b) || isinf(b.real)) return number_unknown();
  double rest = fmod(a.real, b.real);
  if (floored && rest != 0 && (rest < 0) != (b.real < 0)) rest += b.real;
  if (a.error + b.error == 0 && isnan(rest)) return number_exact(NAN);
  number times = number_through(floored ? floor : trunc, number_divide(p, a, b));
  if (!(fabs(times.real) * p->ulp < 0x1p-4) || isnan(rest)) return number_unknown();
  if (a.error + b.error == 0 && rest == 0) times.error = 0;
  double inherited = a.error + product_error(&times, &b);
  return number_widen(p, number_inexact(p, rest, inherited, 1), 2, fabs(a.real) + fabs(b.real));
}

/* Open where the bounds reach the origin or the negative x axis. There only a zero's sign decides.
 */
static number angle(const precision *p, number y, number x) {
  double moved = y.error + x.error, distance = hypot(y.real, x.real);
  bool y_in_doubt = fabs(y.real) <= y.error && (y.error > 0 || !y.signed_zero);
  bool x_in_doubt = fabs(x.real) <= x.error && (x.error > 0 || !x.signed_zero);
  if (moved == INFINITY || (y_in_doubt && x.real <= x.error) ||
      (x_in_doubt && distance <= 2 * moved))
    return number_unknown();
  double inherited = moved > 0 ? fmin(2 * moved / distance, 7) : 0;
  return number_inexact(p, atan2(y.real, x.real), inherited + FUNCTION_ULPS * p->ulp,
                        FUNCTION_ULPS);
}

static number float_operation(const precision *p, pml_operator_type type, number a, number b) {
  const number zero = number_exact(0);
  switch (type) {
    case PML_OPERATOR_ELEMENT_WISE_SUBTRACT: return number_subtract(p, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY: return number_multiply(p, a, b);
    case PML_OPERATOR_ELEMENT_WISE_DIVIDE: return number_divide(p, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MAX: return number_max(PML_FLOAT64, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MIN: return number_min(PML_FLOAT64, a, b);
    case PML_OPERATOR_ELEMENT_WISE_ATAN_YX: return angle(p, a, b);
    case PML_OPERATOR_ELEMENT_WISE_MEAN:
      return number_multiply(p, number_add(p, a, b), number_exact(0.5));
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE: return float_modulus(p, a, b, false);
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_FLOOR: return float_modulus(p, a, b, true);
    case PML_OPERATOR_ELEMENT_WISE_DIFFERENCE_SQUARE:
      return number_multiply(p, number_subtract(p, a, b), number_subtract(p, a, b));
    case PML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU:
      if (a.real >= a.error) return number_max(PML_FLOAT64, a, zero);
      return number_add(p, number_max(PML_FLOAT64, a, zero),
                        number_multiply(p, number_min(PML_FLOAT64, a, zero), b));
    default: return number_add(p, a, b);
  }
}

void evaluate_binary(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++) {
    number a = e->input->items[i], b = e->inputs[1]->items[i];
    e->output->items[i] = data_type_is_float(e->output->type)
                              ? float_operation(e->precision, e->desc->type, a, b)
                              : reference_integer_operation(e->desc->type, e->output->type, a, b);
  }
}

static bool holds(pml_operator_type test, pml_infinity_mode mode, pml_data_type type, number a,
                  number b) {
  bool ordered = !number_is_nan(type, a) && !number_is_nan(type, b);
  int order = number_compare(type, a, b);
  switch (test) {
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_AND: return a.integer && b.integer;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_OR: return a.integer || b.integer;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_XOR: return !a.integer != !b.integer;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_NOT: return !a.integer;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_EQUALS: return ordered && order == 0;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN: return ordered && order > 0;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN: return ordered && order < 0;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL: return ordered && order >= 0;
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL: return ordered && order <= 0;
    case PML_OPERATOR_ELEMENT_WISE_IS_NAN: return !ordered;
    default:
      return isinf(a.real) && mode != (a.real > 0 ? PML_INFINITY_NEGATIVE : PML_INFINITY_POSITIVE);
  }
}

void evaluate_predicate(const evaluation *e) {
  bool binary = pml_operator_desc_input_count(e->desc) == 2;
  pml_infinity_mode mode = uint_field(e, "infinity_mode");
  pml_data_type type = e->input->type;
  for (size_t i = 0; i < e->output->count; i++) {
    number a = e->input->items[i], b = e->inputs[binary]->items[i];
    bool certain = binary ? number_order_is_certain(type, a, b) : !number_is_unknown(a);
    e->output->items[i] =
        certain ? number_integer(holds(e->desc->type, mode, type, a, b)) : number_unknown();
  }
}

void evaluate_power(const evaluation *e) {
  const pml_scale_bias *scale_bias = field_pointer(e->desc, "scale_bias");
  pml_data_type type = e->output->type, computed = type == PML_FLOAT64 ? type : PML_FLOAT32;
  const array *exponents;
  if (e->desc->type == PML_OPERATOR_ELEMENT_WISE_POW) {
    exponents = e->inputs[1];
  } else {
    number constant = float_field(e, "exponent");
    pml_data_type held = constant.real == trunc(constant.real) ? PML_INT64 : PML_FLOAT32;
    exponents = array_create(e->scratch, held, SHAPE(1));
    exponents->items[0] = number_cast(constant, PML_FLOAT32, held);
  }
  for (size_t i = 0; i < e->output->count; i++) {
    number base = reference_scale_bias(e->precision, scale_bias, e->input->items[i]);
    number exponent = exponents->items[i % exponents->count];
    e->output->items[i] =
        data_type_is_float(type)
            ? number_power(e->precision, base, number_cast(exponent, exponents->type, computed))
            : reference_integer_power(type, base, exponents->type, exponent);
  }
}

void evaluate_if(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++) {
    number condition = e->input->items[i];
    e->output->items[i] = number_is_unknown(condition)
                              ? number_unknown()
                              : e->inputs[condition.integer ? 1 : 2]->items[i];
  }
}

void evaluate_cast(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++)
    e->output->items[i] = number_cast(e->input->items[i], e->input->type, e->output->type);
}

static number zero_point(const evaluation *e, size_t i) {
  const array *points = e->inputs[2];
  return points ? number_cast(points->items[i], points->type, PML_FLOAT64) : number_exact(0);
}

void evaluate_quantize(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++) {
    number x = e->input->items[i];
    if (e->input->type == PML_INT32)
      x = number_add(e->precision, number_cast(x, PML_INT32, PML_FLOAT64), number_exact(0));
    e->output->items[i] = reference_round_to_steps(
        e->output->type, number_divide(e->precision, x, e->inputs[1]->items[i]), zero_point(e, i));
  }
}

void evaluate_dequantize(const evaluation *e) {
  for (size_t i = 0; i < e->output->count; i++) {
    number x = number_cast(e->input->items[i], e->input->type, PML_FLOAT64);
    number steps = number_subtract(e->precision, x, zero_point(e, i));
    e->output->items[i] = number_multiply(e->precision, steps, e->inputs[1]->items[i]);
  }
}
