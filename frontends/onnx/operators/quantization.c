#include "frontends/onnx/operators/window.h"

/* A scale or zero point, made to broadcast against `x`: for the tensor, an axis, or its blocks. */
static operand *spread(mapper *m, operand *parameter, const operand *x) {
  if (!parameter) return NULL;
  if (count_of(parameter) == 1) return reshape(m, parameter, NO_DIMS);
  uint32_t axis = attribute_axis(m, 1, x);
  require_exact(m, parameter->shape, ALL_AXES);
  require_exact(m, x->shape, parameter->shape.rank == 1 ? AXIS(axis) : ALL_AXES);
  if (!attribute_int(m, "block_size", 0)) return align_at(m, parameter, axis, x->shape.rank);
  REQUIRE(m, parameter->shape.rank == x->shape.rank, "blocked parameters need the input's rank");
  operand *blocks = with_scalar(m, OP(DIVIDE), positions(m, x->shape.sizes[axis]),
                                attribute_positive(m, "block_size", 0));
  return gather(m, parameter, axis, blocks);
}

static operand *quantize(mapper *m, operand *x, operand *scale, operand *zero, element_type type) {
  if (!is_float(x))
    scale = cast(m, scale, PML_FLOAT32);
  else if (x->type != scale->type) {
    x = widen(m, x);
    scale = cast(m, scale, x->type);
  }
  return emit(m, OP(QUANTIZE_LINEAR), NULL, type, x->shape, OPERANDS(x, scale, zero));
}

FLEXIBLE_RULE(map_quantize) {
  operand *x = input_at(m, 0), *zero = spread(m, optional_input(m, 2), x);
  element_type type = zero ? zero->type : attribute_type(m, "output_dtype", PML_UINT8);
  REQUIRE(m, attribute_type(m, "output_dtype", type) == type,
          "'output_dtype' differs from the zero point's type");
  operand *scale = spread(m, input_at(m, 1), x);
  if (!attribute_int(m, "precision", 0)) return quantize(m, x, scale, zero, type);
  element_type precision = attribute_type(m, "precision", 0);
  x = binary(m, OP(DIVIDE), cast(m, x, precision), cast(m, scale, precision));
  return quantize(m, x, scalar_of(m, precision, 1), zero, type);
}

FLEXIBLE_RULE(map_dequantize) {
  operand *x = input_at(m, 0), *scale = spread(m, input_at(m, 1), x);
  element_type type = attribute_type(m, "output_dtype", scale->type);
  if (type != scale->type) scale = widen(m, scale);
  operand *result = emit(m, OP(DEQUANTIZE_LINEAR), NULL, scale->type, x->shape,
                         OPERANDS(x, scale, spread(m, optional_input(m, 2), x)));
  return cast(m, result, type);
}

FLEXIBLE_RULE(map_dynamic_quantize) {
  operand *x = input_at(m, 0);
  axis_set all = AXES_FROM(0, x->shape.rank);
  operand *low = with_scalar(m, OP(MIN), drop_axes(m, reduce(m, PML_REDUCE_MIN, x, all), all), 0);
  operand *high = with_scalar(m, OP(MAX), drop_axes(m, reduce(m, PML_REDUCE_MAX, x, all), all), 0);
  operand *scale = with_scalar(m, OP(DIVIDE), binary(m, OP(SUBTRACT), high, low), UINT8_MAX);
  scale = where(m, binary(m, OP(LOGICAL_EQUALS), high, low), scalar_of(m, x->type, 1), scale);
  operand *zero = quantize(m, unary(m, OP(NEGATE), low), scale, NULL, PML_UINT8);
  set_output(m, 1, scale);
  set_output(m, 2, zero);
  return quantize(m, x, scale, zero, PML_UINT8);
}

/* A parameter that is one number, or lies along the axis of `x` that is `from_end` from its end. */
static operand *along(mapper *m, operand *parameter, uint32_t from_end) {
  if (count_of(parameter) == 1) return reshape(m, parameter, NO_DIMS);
  return parameter->shape.rank == 1 ? align_at(m, parameter, 0, from_end) : parameter;
}

/* How many products of two 8-bit differences add up exactly in float32. */
enum { EXACT_TERMS = 256 };

/* 8-bit values less their zero point, as floats. */
static operand *centred(mapper *m, uint32_t slot, uint32_t zero_slot, uint32_t from_end,
                        pml_data_type type) {
  operand *x = cast(m, input_at(m, slot), type), *zero = optional_input(m, zero_slot);
  return zero ? binary(m, OP(SUBTRACT), x, along(m, cast(m, zero, type), from_end)) : x;
}

/* Where an integer operator has its operands and their zero points. */
typedef struct integer_slots {
  uint32_t a, a_zero, b, b_zero;
} integer_slots;
static const integer_slots plain_slots = {0, 2, 1, 3}, scaled_slots = {0, 2, 3, 5};
enum { A_SCALE = 1, B_SCALE = 4, Y_SCALE = 6, Y_ZERO = 7, BIAS = 8 };

static operand *integer_matmul(mapper *m, integer_slots slots) {
  uint32_t a_axis = input_of_rank(m, slots.a, 1, PML_MAX_RANK)->shape.rank - 1;
  uint32_t b_axis = MAX(input_of_rank(m, slots.b, 1, PML_MAX_RANK)->shape.rank, 2) - 2;
  operand *a = centred(m, slots.a, slots.a_zero, 2, PML_FLOAT32), *sums = NULL;
  operand *b = centred(m, slots.b, slots.b_zero, 1, PML_FLOAT32);
  require_exact(m, a->shape, AXIS(a_axis));
  require_exact(m, b->shape, AXIS(b_axis));
  uint32_t terms = a->shape.sizes[a_axis];
  if (terms <= EXACT_TERMS || terms != b->shape.sizes[b_axis])
    return cast(m, matmul(m, a, b), PML_INT32);
  for (uint32_t first = 0, count; first < terms; first += count) {
    count = MIN(terms - first, EXACT_TERMS);
    operand *part = matmul(m, slice(m, a, a_axis, first, count), slice(m, b, b_axis, first, count));
    sums = sums ? binary(m, OP(ADD), sums, cast(m, part, PML_INT32)) : cast(m, part, PML_INT32);
  }
  return sums;
}

static operand *integer_convolution(mapper *m, integer_slots slots) {
  dims filter = input_at(m, slots.b)->shape;
  /* Winograd's transforms stray from the whole number, by too much for a long float32 sum. */
  uint32_t terms = dims_product(filter, 1, filter.rank);
  bool plain = filter.sizes[1] == 1 || filter.sizes[1] == terms;
  pml_data_type type = plain && terms <= EXACT_TERMS ? PML_FLOAT32 : PML_FLOAT64;
  operand *x = centred(m, slots.a, slots.a_zero, 1, type);
  operand *sums = convolve(m, x, centred(m, slots.b, slots.b_zero, filter.rank, type), NULL);
  return cast(m, round_to_even(m, sums), PML_INT32);
}

static operand *requantize(mapper *m, operand *sums, uint32_t a_from_end, uint32_t b_from_end) {
  operand *product = binary(m, OP(MULTIPLY), along(m, widen(m, input_at(m, A_SCALE)), a_from_end),
                            along(m, widen(m, input_at(m, B_SCALE)), b_from_end));
  operand *factor =
      binary(m, OP(DIVIDE), product, along(m, widen(m, input_at(m, Y_SCALE)), a_from_end));
  operand *scaled = binary(m, OP(MULTIPLY), cast(m, sums, factor->type), factor);
  operand *zero = along(m, input_at(m, Y_ZERO), a_from_end);
  return quantize(m, scaled, scalar_of(m, scaled->type, 1), zero, zero->type);
}

FLEXIBLE_RULE(map_integer_matmul) {
  return integer_matmul(m, plain_slots);
}

FLEXIBLE_RULE(map_integer_convolution) {
  return integer_convolution(m, plain_slots);
}

RULE(map_quantized_matmul) {
  return requantize(m, integer_matmul(m, scaled_slots), 2, 1);
}

RULE(map_quantized_convolution) {
  operand *sums = integer_convolution(m, scaled_slots), *bias = optional_input(m, BIAS);
  uint32_t channels_from_end = sums->shape.rank - 1;
  if (bias) sums = binary(m, OP(ADD), sums, along(m, bias, channels_from_end));
  return requantize(m, sums, 1, channels_from_end);
}

const onnx_rule quantization_rules[] = {
    {"ConvInteger", 10, 10, "x w x_zero_point w_zero_point", WINDOW_ATTRIBUTES " dilations group",
     map_integer_convolution},
    {"DequantizeLinear", 10, 28, "x x_scale x_zero_point",
     "axis@13 block_size@21 output_dtype@23=TYPE", map_dequantize},
    {"DynamicQuantizeLinear", 11, 11, "x", "", map_dynamic_quantize},
    {"MatMulInteger", 10, 10, "A B a_zero_point b_zero_point", "", map_integer_matmul},
    {"QLinearConv", 10, 10, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
     WINDOW_ATTRIBUTES " dilations group", map_quantized_convolution},
    {"QLinearMatMul", 10, 21, "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point",
     "", map_quantized_matmul},
    {"QuantizeLinear", 10, 28, "x y_scale y_zero_point",
     "axis@13 block_size@21 output_dtype@21=TYPE precision@23=0|1|10|11 saturate@19=0|1",
     map_quantize},
    {NULL},
};
