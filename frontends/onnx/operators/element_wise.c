#include <float.h>
#include <math.h>
#include <strings.h>

#include "frontends/onnx/operators/activations.h"
#include "frontends/onnx/operators/rules.h"

static const activation activations[] = {
    {"Affine", ACTIVATION(LINEAR), {{"alpha", 1}, {"beta", 0}}},
    {"Celu", ACTIVATION(CELU), {{"alpha", 1}}},
    {"Elu", ACTIVATION(ELU), {{"alpha", 1}}},
    {"HardSigmoid", ACTIVATION(HARD_SIGMOID), {{"alpha", 0.2f}, {"beta", 0.5f}}},
    {"HardSwish", ACTIVATION(HARD_SWISH), {{NULL, 1.0f / 6}, {NULL, 0.5f}}},
    {"LeakyRelu", ACTIVATION(LEAKY_RELU), {{"alpha", 0.01f}}},
    {"Relu", ACTIVATION(RELU)},
    {"ScaledTanh", ACTIVATION(SCALED_TANH), {{"alpha", 1}, {"beta", 1}}},
    {"Selu", ACTIVATION(SCALED_ELU), {{"alpha", 1.67326319f}, {"gamma", 1.05070102f}}},
    {"Sigmoid", ACTIVATION(SIGMOID)},
    {"Softplus", ACTIVATION(SOFTPLUS), {{NULL, 1}}},
    {"Softsign", ACTIVATION(SOFTSIGN)},
    {"Swish", ACTIVATION(SWISH), {{"alpha", 1}}},
    {"Tanh", ACTIVATION(TANH)},
    {"ThresholdedRelu", ACTIVATION(THRESHOLDED_RELU), {{"alpha", 1}}},
};

const activation *activation_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(activations); i++)
    if (!strcasecmp(activations[i].name, name)) return &activations[i];
  return NULL;
}

static operand *activate(mapper *m, const activation *kind, operand *x) {
  float values[2];
  for (size_t i = 0; i < COUNT_OF(values); i++) {
    const char *name = kind->parameters[i].name;
    values[i] = kind->parameters[i].fallback;
    if (name) values[i] = attribute_float(m, name, values[i]);
  }
  pml_alpha_beta_activation_desc desc = {.alpha = values[0], .beta = values[1]};
  return emit(m, kind->type, &desc, x->type, x->shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_activation) {
  return activate(m, activation_named(m->call->node->rule->name), input_at(m, 0));
}

FLEXIBLE_RULE(map_mish) {
  operand *x = input_at(m, 0), *softplus = activate(m, activation_named("Softplus"), x);
  return binary(m, OP(MULTIPLY), x, unary(m, ACTIVATION(TANH), softplus));
}

static operand *gelu(mapper *m, operand *given) {
  if (!attribute_choice(m, "approximate")) return unary(m, ACTIVATION(GELU), given);
  /* (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision for negative x. */
  const double slope = 2 * sqrt(2 / M_PI);
  operand *x = widen(m, given), *square = binary(m, OP(MULTIPLY), x, x);
  operand *factor =
      with_scalar(m, OP(ADD), with_scalar(m, OP(MULTIPLY), square, 0.044715 * slope), slope);
  operand *gate = unary(m, ACTIVATION(SIGMOID), binary(m, OP(MULTIPLY), x, factor));
  return cast(m, binary(m, OP(MULTIPLY), x, gate), given->type);
}

FLEXIBLE_RULE(map_gelu) {
  return gelu(m, input_at(m, 0));
}

static operand *gated(mapper *m, operand *gate) {
  operand *value = input_at(m, 1);
  REQUIRE(m, dims_equal(gate->shape, value->shape), "its inputs differ in shape");
  return cast(m, binary(m, OP(MULTIPLY), gate, widen(m, value)), value->type);
}

FLEXIBLE_RULE(map_gelu_gate) {
  return gated(m, gelu(m, widen(m, input_at(m, 0))));
}

FLEXIBLE_RULE(map_swish_gate) {
  return gated(m, activate(m, activation_named("Swish"), widen(m, input_at(m, 0))));
}

/* For a function that is x itself near 0, where it keeps the sign of 0 and subnormal numbers. */
static operand *identity_near_zero(mapper *m, operand *x, operand *elsewhere) {
  return where(m, with_scalar(m, OP(LOGICAL_LESS_THAN), unary(m, OP(ABS), x), 1e-20), x, elsewhere);
}

/* Elu is exp(x) - 1 below 0, and exp(x) - 1 is -exp(x) * (exp(-x) - 1). */
FLEXIBLE_RULE(map_exp_minus_one) {
  operand *given = input_at(m, 0), *x = widen(m, given);
  operand *below = activate(m, activation_named("Elu"), unary(m, OP(NEGATE), unary(m, OP(ABS), x)));
  operand *above = binary(m, OP(MULTIPLY), unary(m, OP(NEGATE), below), unary(m, OP(EXP), x));
  operand *y = where(m, with_scalar(m, OP(LOGICAL_LESS_THAN), x, 0), below, above);
  return cast(m, identity_near_zero(m, x, y), given->type);
}

/* log(1 + x) is 2 * atanh(x / (2 + x)), which loses nothing to the sum where x is small. */
FLEXIBLE_RULE(map_log_one_plus) {
  operand *given = input_at(m, 0), *x = widen(m, given);
  operand *half = unary(m, OP(ATANH), binary(m, OP(DIVIDE), x, with_scalar(m, OP(ADD), x, 2)));
  operand *y =
      where(m, with_scalar(m, OP(LOGICAL_LESS_THAN), unary(m, OP(ABS), x), 0.5),
            binary(m, OP(ADD), half, half), unary(m, OP(LOG), with_scalar(m, OP(ADD), x, 1)));
  return cast(m, identity_near_zero(m, x, y), given->type);
}

FLEXIBLE_RULE(map_shrink) {
  operand *given = input_at(m, 0), *x = is_float(given) ? given : cast(m, given, PML_FLOAT64);
  pml_activation_shrink_desc desc = {.bias = attribute_float(m, "bias", 0),
                                     .threshold = attribute_float(m, "lambd", 0.5f)};
  return cast(m, emit(m, ACTIVATION(SHRINK), &desc, x->type, x->shape, OPERANDS(x)), given->type);
}

FLEXIBLE_RULE(map_parameterized_relu) {
  operand *x = input_at(m, 0), *slope = input_at(m, 1);
  if (opset_of(m) < 7 && slope->shape.rank == 1 && x->shape.rank > 1)
    slope = align_at(m, slope, 1, x->shape.rank);
  return binary(m, ACTIVATION(PARAMETERIZED_RELU), x, slope);
}

FLEXIBLE_RULE(map_unary) {
  return unary(m, variant, input_at(m, 0));
}

static bool is_part_of_spectrum(const operand *x) {
  static const char *const views[] = {"Gather", "Reshape", "Slice",
                                      "Split",  "Squeeze", "Transpose"};
  enum { MOST_VIEWS = 8 };
  for (int depth = 0; x && depth <= MOST_VIEWS; depth++) {
    if (made_from(x, "DFT", 0) || made_from(x, "STFT", 0)) return true;
    const operand *source = NULL;
    for (size_t i = 0; i < COUNT_OF(views) && !source; i++) source = made_from(x, views[i], 0);
    x = source;
  }
  return false;
}

/* Exporters spell a phase as Atan(imaginary / real). Where a frequency is absent, a device's
 * rounding decides whether that is 0 / 0. So it gives 0, as atan2 does, and no NaN spoils all that
 * follows. */
FLEXIBLE_RULE(map_arctangent) {
  operand *x = input_at(m, 0), *angle = unary(m, OP(ATAN), x);
  operand *imaginary = made_from(x, "Div", 0), *real = made_from(x, "Div", 1);
  if (!is_part_of_spectrum(imaginary) || !is_part_of_spectrum(real)) return angle;
  operand *size = binary(m, OP(ADD), unary(m, OP(ABS), imaginary), unary(m, OP(ABS), real));
  return where(m, with_scalar(m, OP(LOGICAL_EQUALS), size, 0), size, angle);
}

/* Before opset 7, an attribute could say where the second input's axes start. */
static operand *second_input(mapper *m) {
  operand *a = input_at(m, 0), *b = input_at(m, 1);
  if (opset_of(m) >= 7 || !find_attribute(m, "axis") || count_of(b) == 1) return b;
  return align_at(m, b, attribute_axis(m, 0, a), a->shape.rank);
}

FLEXIBLE_RULE(map_binary) {
  return binary(m, variant, input_at(m, 0), second_input(m));
}

FLEXIBLE_RULE(map_variadic) {
  operand *result = input_at(m, 0);
  for (uint32_t i = 1; i < input_count_of(m); i++)
    result = binary(m, variant, result, input_at(m, i));
  return result;
}

FLEXIBLE_RULE(map_mean) {
  operand *first = input_at(m, 0), *sum = widen(m, first);
  for (uint32_t i = 1; i < input_count_of(m); i++)
    sum = binary(m, OP(ADD), sum, widen(m, input_at(m, i)));
  return cast(m, with_scalar(m, OP(DIVIDE), sum, input_count_of(m)), first->type);
}

FLEXIBLE_RULE(map_modulus) {
  return map_binary(m, attribute_int(m, "fmod", 0) ? OP(MODULUS_TRUNCATE) : OP(MODULUS_FLOOR));
}

static element_type unsigned_like(element_type type) {
  switch (type) {
    case PML_INT8: return PML_UINT8;
    case PML_INT16: return PML_UINT16;
    case PML_INT32: return PML_UINT32;
    case PML_INT64: return PML_UINT64;
    default: return type;
  }
}

FLEXIBLE_RULE(map_bit_shift) {
  required_attribute(m, "direction", ONNX_STRING);
  bool right = attribute_choice(m, "direction");
  pml_operator_type shift = right ? OP(BIT_SHIFT_RIGHT) : OP(BIT_SHIFT_LEFT);
  operand *x = input_at(m, 0);
  element_type bits = unsigned_like(x->type);
  if (bits == x->type) return map_binary(m, shift);
  /* Inverting a negative number before and after a right shift fills it with its sign. */
  operand *negative = with_scalar(m, OP(LOGICAL_LESS_THAN), x, 0);
  operand *sign = right ? unary(m, OP(NEGATE), cast(m, negative, x->type)) : NULL;
  operand *y = bit_cast(m, sign ? binary(m, OP(BIT_XOR), x, sign) : x, bits);
  y = bit_cast(m, binary(m, shift, y, bit_cast(m, input_at(m, 1), bits)), x->type);
  return sign ? binary(m, OP(BIT_XOR), y, sign) : y;
}

/* Whether it is one known number that adds no axis to `x`. */
static bool is_literal(const operand *value, const operand *x) {
  return value->data && count_of(value) == 1 && value->shape.rank <= x->shape.rank;
}

FLEXIBLE_RULE(map_pow) {
  operand *x = input_at(m, 0), *exponent = second_input(m);
  if (!is_float(x) || !is_literal(exponent, x) ||
      real_at(exponent, 0) != (float)real_at(exponent, 0))
    return binary(m, OP(POW), x, exponent);
  pml_element_wise_constant_pow_desc desc = {.exponent = (float)real_at(exponent, 0)};
  return emit(m, OP(CONSTANT_POW), &desc, x->type, x->shape, OPERANDS(x));
}

/* An absent bound is the type's last finite number on that side. */
static operand *clip_bound(mapper *m, uint32_t slot, const char *name, double side) {
  if (optional_input(m, slot)) return input_at(m, slot);
  element_type type = input_at(m, 0)->type;
  if (find_attribute(m, name)) return scalar_of(m, type, attribute_float(m, name, 0));
  return scalar_of(m, type, side * data_type_largest_float(type));
}

FLEXIBLE_RULE(map_clip) {
  operand *x = input_at(m, 0);
  operand *low = clip_bound(m, 1, "min", -1), *high = clip_bound(m, 2, "max", 1);
  if (x->data || !is_literal(low, x) || !is_literal(high, x) || low->type != x->type ||
      high->type != x->type)
    return binary(m, OP(MIN), binary(m, OP(MAX), x, low), high);
  pml_element_wise_clip1_desc desc = {.min_max_data_type = storage_of(x->type),
                                      .min = element_at(low, 0),
                                      .max = element_at(high, 0)};
  return emit(m, OP(CLIP1), &desc, x->type, x->shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_sign) {
  operand *x = input_at(m, 0), *sign = unary(m, OP(SIGN), x);
  return is_float(x) ? where(m, unary(m, OP(IS_NAN), x), x, sign) : sign;
}

FLEXIBLE_RULE(map_round) {
  return round_to_even(m, input_at(m, 0));
}

FLEXIBLE_RULE(map_is_infinity) {
  operand *x = input_at(m, 0);
  bool positive = attribute_int(m, "detect_positive", 1);
  bool negative = attribute_int(m, "detect_negative", 1);
  if (!positive && !negative) return filled(m, BOOLEAN, x->shape, 0);
  pml_element_wise_is_infinity_desc desc = {.infinity_mode = PML_INFINITY_EITHER};
  if (positive != negative)
    desc.infinity_mode = positive ? PML_INFINITY_POSITIVE : PML_INFINITY_NEGATIVE;
  return emit(m, OP(IS_INFINITY), &desc, BOOLEAN, x->shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_where) {
  return where(m, input_at(m, 0), input_at(m, 1), input_at(m, 2));
}

FLEXIBLE_RULE(map_cast) {
  return cast(m, input_at(m, 0), attribute_type(m, "to", 0));
}

FLEXIBLE_RULE(map_cast_like) {
  return cast(m, input_at(m, 0), input_at(m, 1)->type);
}

FLEXIBLE_RULE(map_bit_cast) {
  operand *x = input_at(m, 0);
  element_type type = attribute_type(m, "to", 0);
  bool has_4_bits = is_packed(packed_type(type));
  REQUIRE(m, has_4_bits == is_packed(packed_type(x->type)), "%s and %s differ in size",
          element_type_name(x->type), element_type_name(type));
  return has_4_bits ? cast(m, x, type) : bit_cast(m, x, type);
}

#define OLD_BROADCAST "axis@1-6 broadcast@1-6=0|1"

const onnx_rule element_wise_rules[] = {
    {"Abs", 1, 13, "X", "", map_unary, OP(ABS)},
    {"Acos", 7, 22, "input", "", map_unary, OP(ACOS)},
    {"Acosh", 9, 22, "input", "", map_unary, OP(ACOSH)},
    {"Add", 1, 14, "A B", OLD_BROADCAST, map_binary, OP(ADD)},
    {"And", 1, 7, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_AND)},
    {"Asin", 7, 22, "input", "", map_unary, OP(ASIN)},
    {"Asinh", 9, 22, "input", "", map_unary, OP(ASINH)},
    {"Atan", 7, 22, "input", "", map_arctangent},
    {"Atanh", 9, 22, "input", "", map_unary, OP(ATANH)},
    {"BitCast", 26, 26, "input", "to=TYPE", map_bit_cast},
    {"BitShift", 11, 28, "X Y", "direction=LEFT|RIGHT", map_bit_shift},
    {"BitwiseAnd", 18, 18, "A B", "", map_binary, OP(BIT_AND)},
    {"BitwiseNot", 18, 18, "X", "", map_unary, OP(BIT_NOT)},
    {"BitwiseOr", 18, 18, "A B", "", map_binary, OP(BIT_OR)},
    {"BitwiseXor", 18, 18, "A B", "", map_binary, OP(BIT_XOR)},
    {"Cast", 6, 28, "input", "round_mode@24=up|down|nearest saturate@19=0|1 to=TYPE", map_cast},
    {"CastLike", 15, 25, "input target_type", "round_mode@24=up|down|nearest saturate@19=0|1",
     map_cast_like},
    {"Ceil", 1, 13, "X", "", map_unary, OP(CEIL)},
    {"Celu", 12, 28, "X", "alpha", map_activation},
    {"Clip", 1, 13, "input min@11 max@11", "max@1-10 min@1-10", map_clip},
    {"Cos", 7, 22, "input", "", map_unary, OP(COS)},
    {"Cosh", 9, 22, "input", "", map_unary, OP(COSH)},
    {"Div", 1, 14, "A B", OLD_BROADCAST, map_binary, OP(DIVIDE)},
    {"Elu", 1, 22, "X", "alpha", map_activation},
    {"Equal", 1, 19, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_EQUALS)},
    {"Erf", 9, 13, "input", "", map_unary, OP(ERF)},
    {"Exp", 1, 13, "input", "", map_unary, OP(EXP)},
    {"Expm1", 29, 29, "input", "", map_exp_minus_one},
    {"Floor", 1, 13, "X", "", map_unary, OP(FLOOR)},
    {"GeGLU", 29, 29, "A B", "approximate=none|tanh", map_gelu_gate},
    {"Gelu", 20, 20, "X", "approximate=none|tanh", map_gelu},
    {"Greater", 1, 13, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_GREATER_THAN)},
    {"GreaterOrEqual", 12, 16, "A B", "", map_binary, OP(LOGICAL_GREATER_THAN_OR_EQUAL)},
    {"HardSigmoid", 1, 22, "X", "alpha beta", map_activation},
    {"HardSwish", 14, 22, "X", "", map_activation},
    {"IsInf", 10, 20, "X", "detect_negative=0|1 detect_positive=0|1", map_is_infinity},
    {"IsNaN", 9, 20, "X", "", map_unary, OP(IS_NAN)},
    {"LeakyRelu", 1, 16, "X", "alpha", map_activation},
    {"Less", 1, 13, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_LESS_THAN)},
    {"LessOrEqual", 12, 16, "A B", "", map_binary, OP(LOGICAL_LESS_THAN_OR_EQUAL)},
    {"Log", 1, 13, "input", "", map_unary, OP(LOG)},
    {"Log1p", 29, 29, "input", "", map_log_one_plus},
    {"Max", 1, 13, "data...", "", map_variadic, OP(MAX)},
    {"Mean", 1, 13, "data...", "", map_mean},
    {"Min", 1, 13, "data...", "", map_variadic, OP(MIN)},
    {"Mish", 18, 22, "X", "", map_mish},
    {"Mod", 10, 28, "A B", "fmod=0|1", map_modulus},
    {"Mul", 1, 14, "A B", OLD_BROADCAST, map_binary, OP(MULTIPLY)},
    {"Neg", 1, 13, "X", "", map_unary, OP(NEGATE)},
    {"Not", 1, 1, "X", "", map_unary, OP(LOGICAL_NOT)},
    {"Or", 1, 7, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_OR)},
    {"PRelu", 1, 16, "X slope", "", map_parameterized_relu},
    {"Pow", 1, 15, "X Y", OLD_BROADCAST, map_pow},
    {"Reciprocal", 1, 13, "X", "", map_unary, OP(RECIP)},
    {"Relu", 1, 14, "X", "", map_activation},
    {"Round", 11, 22, "X", "", map_round},
    {"Selu", 6, 22, "X", "alpha gamma", map_activation},
    {"Shrink", 9, 9, "input", "bias lambd", map_shrink},
    {"Sigmoid", 1, 13, "X", "", map_activation},
    {"Sign", 9, 13, "input", "", map_sign},
    {"Sin", 7, 22, "input", "", map_unary, OP(SIN)},
    {"Sinh", 9, 22, "input", "", map_unary, OP(SINH)},
    {"Softplus", 1, 22, "X", "", map_activation},
    {"Softsign", 1, 22, "input", "", map_activation},
    {"Sqrt", 1, 13, "X", "", map_unary, OP(SQRT)},
    {"Sub", 1, 14, "A B", OLD_BROADCAST, map_binary, OP(SUBTRACT)},
    {"Sum", 1, 13, "data...", "", map_variadic, OP(ADD)},
    {"SwiGLU", 28, 28, "A B", "alpha", map_swish_gate},
    {"Swish", 24, 24, "X", "alpha", map_activation},
    {"Tan", 7, 22, "input", "", map_unary, OP(TAN)},
    {"Tanh", 1, 13, "input", "", map_activation},
    {"ThresholdedRelu", 1, 22, "X", "alpha", map_activation},
    {"Where", 9, 16, "condition X Y", "", map_where},
    {"Xor", 1, 7, "A B", OLD_BROADCAST, map_binary, OP(LOGICAL_XOR)},
    {NULL},
};
