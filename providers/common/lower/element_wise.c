/* Element-wise operators and activations, as scalar formulas. */
#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/lower/lower.h"

/* An operator applied to terms. The types are those of the tensors, not of the registers. */
typedef struct call {
  ir_formula *formula;
  pml_operator_type type;
  const void *desc;
  ir_term x, y, z;
  pml_data_type input_type, output_type;
} call;

/* Operators that are one instruction over their inputs. */
static const struct {
  pml_operator_type type;
  ir_opcode opcode;
} direct[] = {
    {PML_OPERATOR_ELEMENT_WISE_ABS, IR_ABS},
    {PML_OPERATOR_ELEMENT_WISE_NEGATE, IR_NEGATE},
    {PML_OPERATOR_ELEMENT_WISE_CEIL, IR_CEIL},
    {PML_OPERATOR_ELEMENT_WISE_FLOOR, IR_FLOOR},
    {PML_OPERATOR_ELEMENT_WISE_SQRT, IR_SQRT},
    {PML_OPERATOR_ELEMENT_WISE_EXP, IR_EXP},
    {PML_OPERATOR_ELEMENT_WISE_LOG, IR_LOG},
    {PML_OPERATOR_ELEMENT_WISE_ERF, IR_ERF},
    {PML_OPERATOR_ELEMENT_WISE_SIN, IR_SIN},
    {PML_OPERATOR_ELEMENT_WISE_COS, IR_COS},
    {PML_OPERATOR_ELEMENT_WISE_TAN, IR_TAN},
    {PML_OPERATOR_ELEMENT_WISE_ASIN, IR_ASIN},
    {PML_OPERATOR_ELEMENT_WISE_ACOS, IR_ACOS},
    {PML_OPERATOR_ELEMENT_WISE_ATAN, IR_ATAN},
    {PML_OPERATOR_ELEMENT_WISE_SINH, IR_SINH},
    {PML_OPERATOR_ELEMENT_WISE_COSH, IR_COSH},
    {PML_OPERATOR_ELEMENT_WISE_TANH, IR_TANH},
    {PML_OPERATOR_ELEMENT_WISE_ASINH, IR_ASINH},
    {PML_OPERATOR_ELEMENT_WISE_ACOSH, IR_ACOSH},
    {PML_OPERATOR_ELEMENT_WISE_ATANH, IR_ATANH},
    {PML_OPERATOR_ELEMENT_WISE_IS_NAN, IR_IS_NAN},
    {PML_OPERATOR_ACTIVATION_TANH, IR_TANH},
    {PML_OPERATOR_ACTIVATION_SIGMOID, IR_SIGMOID},
    {PML_OPERATOR_ACTIVATION_GELU, IR_GELU},
    {PML_OPERATOR_ELEMENT_WISE_ADD, IR_ADD},
    {PML_OPERATOR_ELEMENT_WISE_SUBTRACT, IR_SUBTRACT},
    {PML_OPERATOR_ELEMENT_WISE_MULTIPLY, IR_MULTIPLY},
    {PML_OPERATOR_ELEMENT_WISE_DIVIDE, IR_DIVIDE},
    {PML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE, IR_REMAINDER},
    {PML_OPERATOR_ELEMENT_WISE_MIN, IR_MIN},
    {PML_OPERATOR_ELEMENT_WISE_MAX, IR_MAX},
    {PML_OPERATOR_ELEMENT_WISE_BIT_AND, IR_AND},
    {PML_OPERATOR_ELEMENT_WISE_BIT_OR, IR_OR},
    {PML_OPERATOR_ELEMENT_WISE_BIT_XOR, IR_XOR},
    {PML_OPERATOR_ELEMENT_WISE_LOGICAL_EQUALS, IR_EQUAL},
    {PML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN, IR_LESS},
    {PML_OPERATOR_ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL, IR_LESS_EQUAL},
};

static ir_term times(ir_formula *f, ir_term x, double factor) {
  return formula_with_number(f, IR_MULTIPLY, x, factor);
}

static ir_term affine(ir_formula *f, ir_term x, double scale, double bias) {
  return formula_with_number(f, IR_ADD, times(f, x, scale), bias);
}

static ir_term above(ir_formula *f, ir_term x, double bound) {
  return formula_binary(f, IR_LESS, formula_number(f, x, bound), x);
}

static ir_term below(ir_formula *f, ir_term x, double bound) {
  return formula_with_number(f, IR_LESS, x, bound);
}

static ir_term sign(ir_formula *f, ir_term x) {
  if (data_type_in(formula_type(f, x), PML_UNSIGNED_TYPES))
    return formula_with_number(f, IR_MIN, x, 1);
  if (!data_type_is_float(formula_type(f, x)))
    return formula_with_number(f, IR_MIN, formula_with_number(f, IR_MAX, x, -1), 1);
  return formula_unary(f, IR_SIGN, x);
}

static ir_term hard_sigmoid(ir_formula *f, ir_term x, const pml_alpha_beta_activation_desc *desc) {
  ir_term line = affine(f, x, desc->alpha, desc->beta);
  return formula_with_number(f, IR_MIN, formula_with_number(f, IR_MAX, line, 0), 1);
}

static ir_term elu(ir_formula *f, ir_term x, double alpha) {
  return formula_select(f, above(f, x, 0), x, times(f, formula_unary(f, IR_EXPM1, x), alpha));
}

static ir_term celu(ir_formula *f, ir_term x, double alpha) {
  ir_term curve = formula_unary(f, IR_EXPM1, formula_with_number(f, IR_DIVIDE, x, alpha));
  return formula_select(f, above(f, x, 0), x, times(f, curve, alpha));
}

/* max(x, 0) + ln(1 + e^-|x|), which cannot overflow. */
static ir_term softplus(ir_formula *f, ir_term x) {
  ir_term decay =
      formula_unary(f, IR_EXP, formula_unary(f, IR_NEGATE, formula_unary(f, IR_ABS, x)));
  return formula_binary(f, IR_ADD, formula_with_number(f, IR_MAX, x, 0),
                        formula_unary(f, IR_LOG1P, decay));
}

static ir_term shrink(ir_formula *f, ir_term x, const pml_activation_shrink_desc *desc) {
  ir_term rest =
      formula_select(f, above(f, x, desc->threshold),
                     formula_with_number(f, IR_SUBTRACT, x, desc->bias), formula_number(f, x, 0));
  return formula_select(f, below(f, x, -desc->threshold),
                        formula_with_number(f, IR_ADD, x, desc->bias), rest);
}

/* Applies a lower (IR_MAX) or upper (IR_MIN) bound, which an integer tensor's range limits first.
 */
static ir_term bound(const call *c, ir_opcode opcode, ir_term x, pml_data_type type,
                     pml_scalar value) {
  if (scalar_to_double(type, value) == (opcode == IR_MAX ? -INFINITY : INFINITY)) return x;
  pml_data_type target =
      data_type_is_float(c->input_type) ? ir_register_type(c->input_type) : c->input_type;
  ir_term limit = formula_constant(c->formula, target, scalar_cast(value, type, target));
  return formula_binary(c->formula, opcode, x, limit);
}

static ir_term float_bound(const call *c, ir_opcode opcode, ir_term x, float value) {
  return bound(c, opcode, x, PML_FLOAT32, (pml_scalar){.float32 = value});
}

static ir_term activate(const call *c) {
  ir_formula *f = c->formula;
  ir_term x = c->x;
  const pml_alpha_activation_desc *one = c->desc;
  const pml_alpha_beta_activation_desc *two = c->desc;
  switch (c->type) {
    case PML_OPERATOR_ACTIVATION_IDENTITY: return x;
    case PML_OPERATOR_ACTIVATION_LINEAR: return affine(f, x, two->alpha, two->beta);
    case PML_OPERATOR_ACTIVATION_RELU: return formula_with_number(f, IR_MAX, x, 0);
    case PML_OPERATOR_ACTIVATION_LEAKY_RELU:
      if (one->alpha > 0 && one->alpha <= 1)
        return formula_binary(f, IR_MAX, times(f, x, one->alpha), x);
      return formula_select(f, below(f, x, 0), times(f, x, one->alpha), x);
    case PML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU:
      return formula_select(f, below(f, x, 0), formula_binary(f, IR_MULTIPLY, x, c->y), x);
    case PML_OPERATOR_ACTIVATION_THRESHOLDED_RELU:
      return formula_select(f, above(f, x, one->alpha), x, formula_number(f, x, 0));
    case PML_OPERATOR_ACTIVATION_ELU: return elu(f, x, one->alpha);
    case PML_OPERATOR_ACTIVATION_CELU: return celu(f, x, one->alpha);
    case PML_OPERATOR_ACTIVATION_SCALED_ELU: {
      const pml_activation_scaled_elu_desc *desc = c->desc;
      return times(f, elu(f, x, desc->alpha), desc->gamma);
    }
    case PML_OPERATOR_ACTIVATION_HARD_SIGMOID: return hard_sigmoid(f, x, two);
    case PML_OPERATOR_ACTIVATION_HARD_SWISH:
      return formula_binary(f, IR_MULTIPLY, x, hard_sigmoid(f, x, two));
    case PML_OPERATOR_ACTIVATION_SWISH: {
      const pml_activation_swish_desc *desc = c->desc;
      ir_term gate = formula_unary(f, IR_SIGMOID, times(f, x, desc->sigmoid_input_scale));
      return formula_binary(f, IR_MULTIPLY, x, gate);
    }
    case PML_OPERATOR_ACTIVATION_SCALED_TANH:
      return times(f, formula_unary(f, IR_TANH, times(f, x, two->beta)), two->alpha);
    case PML_OPERATOR_ACTIVATION_SOFTPLUS: {
      float steepness = ((const pml_activation_softplus_desc *)c->desc)->steepness;
      return formula_with_number(f, IR_DIVIDE, softplus(f, times(f, x, steepness)), steepness);
    }
    case PML_OPERATOR_ACTIVATION_PARAMETRIC_SOFTPLUS:
      return times(f, softplus(f, times(f, x, two->beta)), two->alpha);
    case PML_OPERATOR_ACTIVATION_SOFTSIGN:
      return formula_binary(f, IR_DIVIDE, x, affine(f, formula_unary(f, IR_ABS, x), 1, 1));
    case PML_OPERATOR_ACTIVATION_SHRINK: return shrink(f, x, c->desc);
    case PML_OPERATOR_ELEMENT_WISE_THRESHOLD:
      return float_bound(c, IR_MAX, x, ((const pml_element_wise_threshold_desc *)c->desc)->min);
    case PML_OPERATOR_ELEMENT_WISE_CLIP: {
      const pml_element_wise_clip_desc *desc = c->desc;
      return float_bound(c, IR_MIN, float_bound(c, IR_MAX, x, desc->min), desc->max);
    }
    case PML_OPERATOR_ELEMENT_WISE_CLIP1: {
      const pml_element_wise_clip1_desc *desc = c->desc;
      pml_data_type type = desc->min_max_data_type;
      return bound(c, IR_MIN, bound(c, IR_MAX, x, type, desc->min), type, desc->max);
    }
    default: return PML_NONE;
  }
}

static ir_term round_to_integer(ir_formula *f, ir_term x, pml_rounding_mode mode) {
  if (mode == PML_ROUNDING_HALVES_TO_NEAREST_EVEN) return formula_unary(f, IR_ROUND, x);
  ir_term whole = formula_unary(f, IR_TRUNCATE, x);
  if (mode == PML_ROUNDING_TOWARD_ZERO) return whole;
  ir_term fraction = formula_unary(f, IR_ABS, formula_binary(f, IR_SUBTRACT, x, whole));
  return formula_select(f, below(f, fraction, 0.5), whole,
                        formula_binary(f, IR_ADD, whole, sign(f, x)));
}

static ir_term is_infinite(ir_formula *f, ir_term x, pml_infinity_mode mode) {
  if (mode == PML_INFINITY_EITHER) x = formula_unary(f, IR_ABS, x);
  return formula_with_number(f, IR_EQUAL, x, mode == PML_INFINITY_NEGATIVE ? -INFINITY : INFINITY);
}

static ir_term floored_modulus(ir_formula *f, ir_term a, ir_term b) {
  ir_term rest = formula_binary(f, IR_REMAINDER, a, b);
  if (data_type_in(formula_type(f, a), PML_UNSIGNED_TYPES)) return rest;
  ir_term signs_differ = formula_select(f, below(f, b, 0), above(f, rest, 0), below(f, rest, 0));
  return formula_select(f, signs_differ, formula_binary(f, IR_ADD, rest, b), rest);
}

/* Halves are added, so that the sum cannot overflow. */
static ir_term mean(ir_formula *f, ir_term a, ir_term b) {
  if (data_type_is_float(formula_type(f, a)))
    return formula_binary(f, IR_ADD, times(f, a, 0.5), times(f, b, 0.5));
  ir_term differing = formula_binary(f, IR_XOR, a, b);
  ir_term floored = formula_binary(f, IR_ADD, formula_binary(f, IR_AND, a, b),
                                   formula_with_number(f, IR_SHIFT_RIGHT, differing, 1));
  ir_term raised = formula_binary(f, IR_ADD, floored, formula_with_number(f, IR_AND, differing, 1));
  return formula_select(f, below(f, floored, 0), raised, floored);
}

static ir_term shift(const call *c, ir_opcode opcode) {
  ir_formula *f = c->formula;
  uint32_t width = 8 * data_type_size(c->input_type);
  ir_term shifted =
      formula_binary(f, opcode, c->x, formula_with_number(f, IR_AND, c->y, width - 1));
  return formula_select(f, below(f, c->y, width), shifted, formula_number(f, c->x, 0));
}

static ir_term constant_power(const call *c) {
  float exponent = ((const pml_element_wise_constant_pow_desc *)c->desc)->exponent;
  pml_data_type type = PML_FLOAT32;
  if (!data_type_is_float(c->input_type) && exponent == truncf(exponent) && isfinite(exponent))
    type = fabsf(exponent) < 0x1p31f ? PML_INT32 : PML_INT64;
  ir_term term = formula_constant(c->formula, type, scalar_from_double(type, exponent));
  return lower_power(c->formula, c->x, term, c->input_type);
}

static ir_term logical(const call *c, ir_opcode opcode) {
  return formula_binary(c->formula, opcode, above(c->formula, c->x, 0), above(c->formula, c->y, 0));
}

/* True of -0 too. */
static ir_term has_sign(ir_formula *f, ir_term x) {
  ir_term inverse = formula_binary(f, IR_DIVIDE, formula_number(f, x, 1), x);
  return below(f, formula_binary(f, IR_MIN, x, inverse), 0);
}

static ir_term angle(ir_formula *f, ir_term y, ir_term x) {
  const double pi = 3.14159265358979323846;
  ir_term rise = formula_unary(f, IR_ABS, y), run = formula_unary(f, IR_ABS, x);
  ir_term slope = formula_select(f, formula_binary(f, IR_EQUAL, rise, run), sign(f, rise),
                                 formula_binary(f, IR_DIVIDE, rise, run));
  ir_term acute = formula_unary(f, IR_ATAN, slope);
  ir_term upper = formula_select(
      f, has_sign(f, x), formula_binary(f, IR_SUBTRACT, formula_number(f, x, pi), acute), acute);
  return formula_select(f, has_sign(f, y), formula_unary(f, IR_NEGATE, upper), upper);
}

/* Adds up neighbouring fields of 1, 2, 4... bits. */
static ir_term bit_count(const call *c) {
  static const pml_data_type unsigned_types[] = {
      [1] = PML_UINT8, [2] = PML_UINT16, [4] = PML_UINT32, [8] = PML_UINT64};
  ir_formula *f = c->formula;
  pml_data_type type = unsigned_types[data_type_size(c->input_type)];
  ir_term x = formula_convert(f, c->x, type);
  for (uint32_t width = 1; width < data_type_bits(type); width *= 2) {
    ir_term mask = formula_constant(
        f, type, (pml_scalar){.uint64 = UINT64_MAX / ((UINT64_C(1) << width) + 1)});
    ir_term upper = formula_with_number(f, IR_SHIFT_RIGHT, x, width);
    x = formula_binary(f, IR_ADD, formula_binary(f, IR_AND, x, mask),
                       formula_binary(f, IR_AND, upper, mask));
  }
  return formula_convert(f, x, c->output_type);
}

static ir_term evaluate(const call *c) {
  ir_formula *f = c->formula;
  ir_term x = c->x, y = c->y;
  for (size_t i = 0; i < COUNT_OF(direct); i++)
    if (direct[i].type == c->type)
      return y == PML_NONE ? formula_unary(f, direct[i].opcode, x)
                           : formula_binary(f, direct[i].opcode, x, y);
  switch (c->type) {
    case PML_OPERATOR_ELEMENT_WISE_IDENTITY: return x;
    case PML_OPERATOR_CAST: return formula_convert(f, x, c->output_type);
    case PML_OPERATOR_ELEMENT_WISE_IF: return formula_select(f, x, y, c->z);
    case PML_OPERATOR_ELEMENT_WISE_SIGN: return sign(f, x);
    case PML_OPERATOR_ELEMENT_WISE_RECIP:
      return formula_binary(f, IR_DIVIDE, formula_number(f, x, 1), x);
    case PML_OPERATOR_ELEMENT_WISE_ROUND:
      return round_to_integer(f, x, ((const pml_element_wise_round_desc *)c->desc)->rounding_mode);
    case PML_OPERATOR_ELEMENT_WISE_IS_INFINITY:
      return is_infinite(f, x, ((const pml_element_wise_is_infinity_desc *)c->desc)->infinity_mode);
    case PML_OPERATOR_ELEMENT_WISE_ADD1:
      return lower_activation(f, ((const pml_element_wise_add1_desc *)c->desc)->fused_activation,
                              formula_binary(f, IR_ADD, x, y));
    case PML_OPERATOR_ELEMENT_WISE_DIFFERENCE_SQUARE:
      return formula_with_number(f, IR_POWER, formula_binary(f, IR_SUBTRACT, x, y), 2);
    case PML_OPERATOR_ELEMENT_WISE_MEAN: return mean(f, x, y);
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_FLOOR: return floored_modulus(f, x, y);
    case PML_OPERATOR_ELEMENT_WISE_POW: return lower_power(f, x, y, c->input_type);
    case PML_OPERATOR_ELEMENT_WISE_CONSTANT_POW: return constant_power(c);
    case PML_OPERATOR_ELEMENT_WISE_QUANTIZE_LINEAR:
      return lower_quantization(f, x, y, c->z, c->output_type);
    case PML_OPERATOR_ELEMENT_WISE_DEQUANTIZE_LINEAR:
      return lower_dequantization(f, x, y, c->z, c->input_type);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN: return formula_binary(f, IR_LESS, y, x);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL:
      return formula_binary(f, IR_LESS_EQUAL, y, x);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_NOT: return formula_with_number(f, IR_EQUAL, x, 0);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_AND: return logical(c, IR_AND);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_OR: return logical(c, IR_OR);
    case PML_OPERATOR_ELEMENT_WISE_LOGICAL_XOR: return logical(c, IR_XOR);
    case PML_OPERATOR_ELEMENT_WISE_BIT_NOT:
      return formula_binary(f, IR_XOR, x,
                            formula_constant(f, c->input_type, (pml_scalar){.int64 = -1}));
    case PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_LEFT: return shift(c, IR_SHIFT_LEFT);
    case PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_RIGHT: return shift(c, IR_SHIFT_RIGHT);
    case PML_OPERATOR_ELEMENT_WISE_BIT_COUNT: return bit_count(c);
    case PML_OPERATOR_ELEMENT_WISE_ATAN_YX: return angle(f, x, y);
    default: return activate(c);
  }
}

static ir_term evaluate_scaled(call *c) {
  const pml_operator_schema *schema =
      c->formula->program->context->host->operator_schema_of(c->type);
  for (size_t i = 0; schema && i < schema->field_count; i++) {
    if (schema->fields[i].kind != PML_FIELD_SCALE_BIAS) continue;
    const pml_scale_bias *scale_bias;
    memcpy(&scale_bias, (const char *)c->desc + schema->fields[i].offset, sizeof scale_bias);
    if (scale_bias) c->x = affine(c->formula, c->x, scale_bias->scale, scale_bias->bias);
  }
  return evaluate(c);
}

ir_term lower_activation(ir_formula *formula, const pml_operator_desc *activation, ir_term x) {
  if (!activation) return x;
  pml_data_type type = formula_type(formula, x);
  return evaluate_scaled(
      &(call){formula, activation->type, activation->desc, x, PML_NONE, PML_NONE, type, type});
}

bool lower_element_wise(const lowering *node) {
  ir_formula formula;
  formula_start(&formula, node->program);
  ir_term terms[3] = {PML_NONE, PML_NONE, PML_NONE};
  if (node->input_count < 1 || node->input_count > COUNT_OF(terms)) return false;
  for (uint32_t i = 0; i < node->input_count; i++)
    if (ir_view_present(&node->inputs[i])) terms[i] = formula_load(&formula, &node->inputs[i]);
  ir_term value = evaluate_scaled(&(call){&formula, node->type, node->desc, terms[0], terms[1],
                                          terms[2], node->inputs[0].type, node->outputs[0].type});
  if (value != PML_NONE) formula_emit_map(node->program, &formula, value, &node->outputs[0]);
  return value != PML_NONE;
}
