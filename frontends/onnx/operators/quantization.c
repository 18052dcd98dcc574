/* Conversions between floats and quantized integers, and the operators that are written on those:
 * ONNX's own, and their kin in ONNX Runtime's domain. */
#include <string.h>

#include "frontends/onnx/operators/integer.h"
#include "frontends/onnx/operators/qdq.h"
#include "frontends/onnx/operators/window.h"

static parameter_slots conversion_slots(mapper *m) {
  uint32_t block_size =
      attribute_int(m, "block_size", 0) ? attribute_positive(m, "block_size", 0) : 0;
  return (parameter_slots){1, 2, attribute_int(m, "axis", 1), block_size};
}

FLEXIBLE_RULE(map_quantize) {
  operand *x = input_at(m, 0);
  quantization by = read_quantization(m, x->shape, conversion_slots(m),
                                      attribute_type(m, "output_dtype", PML_UINT8));
  REQUIRE(m, attribute_type(m, "output_dtype", by.type) == by.type,
          "'output_dtype' differs from the zero point's type");
  if (attribute_int(m, "precision", 0)) {
    x = cast(m, x, attribute_type(m, "precision", 0));
    by.scale = cast(m, by.scale, x->type);
    x = binary(m, OP(DIVIDE), x, spread_blocks(m, by.scale, &by, x->shape));
    by.scale = scalar_of(m, x->type, 1);
  }
  return requantize(m, x, &by);
}

FLEXIBLE_RULE(map_dequantize) {
  quantized x = read_quantized(m, input_at(m, 0), conversion_slots(m));
  element_type type = attribute_type(m, "output_dtype", x.by.scale->type);
  if (type != x.by.scale->type) x.by.scale = widen(m, x.by.scale);
  return cast(m, dequantize(m, x), type);
}

/* The range always includes 0, so spare elements of that value do not move it. */
static quantized quantize_dynamically(mapper *m, operand *x) {
  quantization by = {PML_UINT8, scalar_of(m, PML_FLOAT32, 1), scalar_of(m, PML_UINT8, 0)};
  operand *values = new_operand(m, by.type, x->shape);
  if (!count_of(x)) return (quantized){values, by};
  dims ones = to_rank(m, by.scale, x->shape.rank)->shape;
  operand *scale = new_operand(m, PML_FLOAT32, ones), *zero = new_operand(m, by.type, ones);
  x = fill_spare(m, x, ALL_AXES, 0);
  emit_outputs(m, PML_OPERATOR_DYNAMIC_QUANTIZE_LINEAR, NULL, 1, &x, OPERANDS(values, scale, zero));
  return (quantized){values, {by.type, reshape(m, scale, NO_DIMS), reshape(m, zero, NO_DIMS)}};
}

FLEXIBLE_RULE(map_dynamic_quantize) {
  quantized y = quantize_dynamically(m, input_at(m, 0));
  set_output(m, 1, y.by.scale);
  set_output(m, 2, y.by.zero);
  return y.values;
}

/* Where a list of parameters lies: along a matrix's rows or columns, or a filter's channels. */
enum { ROWS = -2, COLUMNS = -1, CHANNELS = 0 };

static quantized integers_at(mapper *m, uint32_t slot, uint32_t scale, uint32_t zero, int axis) {
  return read_quantized(m, input_at(m, slot), (parameter_slots){scale, zero, axis});
}

/* For an input that is followed by its scale and its zero point. */
static quantized triple_at(mapper *m, uint32_t slot, int axis) {
  return integers_at(m, slot, slot + 1, slot + 2, axis);
}

/* One scale, and then one zero point. */
static quantization output_at(mapper *m, uint32_t slot, element_type fallback) {
  for (uint32_t own = slot; own < slot + 2; own++)
    REQUIRE(m, !optional_input(m, own) || count_of(input_at(m, own)) == 1,
            "'%s' must be one number", input_name(m, own));
  return read_quantization(m, NO_DIMS, (parameter_slots){slot, slot + 1}, fallback);
}

FLEXIBLE_RULE(map_integer_matmul) {
  quantized a = integers_at(m, 0, PML_NONE, 2, ROWS);
  return integer_matmul(m, a, integers_at(m, 1, PML_NONE, 3, COLUMNS));
}

FLEXIBLE_RULE(map_integer_convolution) {
  quantized x = integers_at(m, 0, PML_NONE, 2, CHANNELS);
  return integer_convolution(m, x, integers_at(m, 1, PML_NONE, 3, CHANNELS));
}

FLEXIBLE_RULE(map_quantized_matmul) {
  quantized a = triple_at(m, 0, ROWS), b = triple_at(m, 3, COLUMNS);
  quantization output =
      read_quantization(m, a.values->shape, (parameter_slots){6, 7, ROWS}, a.by.type);
  return quantized_matmul(m, a, b, &output);
}

FLEXIBLE_RULE(map_quantized_convolution) {
  quantized x = triple_at(m, 0, CHANNELS), filter = triple_at(m, 3, CHANNELS);
  quantization output = output_at(m, 6, x.by.type);
  return quantized_convolution(m, x, filter, optional_input(m, 8), &output);
}

FLEXIBLE_RULE(map_scaled_matmul) {
  quantized a = integers_at(m, 0, 2, 4, ROWS);
  return plus_input(m, scaled_matmul(m, a, integers_at(m, 1, 3, 5, COLUMNS)), 6);
}

FLEXIBLE_RULE(map_dynamic_matmul) {
  quantized a = quantize_dynamically(m, input_at(m, 0));
  return plus_input(m, scaled_matmul(m, a, triple_at(m, 1, COLUMNS)), 4);
}

static quantized gemm_factor(mapper *m, uint32_t slot, const char *transposes, int axis) {
  input_of_rank(m, slot, 2, 2);
  if (!attribute_int(m, transposes, 0)) return triple_at(m, slot, axis);
  return transpose_quantized(m, triple_at(m, slot, ROWS + COLUMNS - axis), (uint32_t[]){1, 0});
}

FLEXIBLE_RULE(map_quantized_gemm) {
  enum { BIAS = 6, OUTPUT_SCALE };
  quantized a = gemm_factor(m, 0, "transA", ROWS), b = gemm_factor(m, 3, "transB", COLUMNS);
  quantization output = {0};
  if (optional_input(m, OUTPUT_SCALE)) output = output_at(m, OUTPUT_SCALE, a.by.type);
  return quantized_gemm(m, a, b, optional_input(m, BIAS), attribute_float(m, "alpha", 1),
                        output.scale ? &output : NULL);
}

/* The operators below are QDQ by other names. */

static operand *reals_at(mapper *m, uint32_t slot) {
  quantized x = triple_at(m, slot, CHANNELS);
  REQUIRE(m, is_per_tensor(&x.by), "'%s' must have one scale and one zero point",
          input_name(m, slot));
  return dequantize(m, x);
}

/* QLinearAdd's Add, and so on. */
static operand *map_unquantized(mapper *m, uint32_t count, operand *const *inputs) {
  const char *name = m->call->node->info.operator_name + strlen("QLinear");
  return map_as(m, (stand_in){name}, count, inputs)[0];
}

/* The variant is the number of operands. */
FLEXIBLE_RULE(map_between_conversions) {
  operand *inputs[] = {reals_at(m, 0), variant > 1 ? reals_at(m, 3) : NULL};
  quantization output = output_at(m, 3 * variant, input_at(m, 0)->type);
  bool channels_last = attribute_int(m, "channels_last", 0);
  uint32_t last = channels_last ? input_of_rank(m, 0, 3, PML_MAX_RANK)->shape.rank - 1 : 0;
  if (channels_last) {
    quantized x = triple_at(m, 0, CHANNELS);
    inputs[0] = dequantize(m, (quantized){move_axis(m, x.values, last, 1), x.by});
  }
  operand *y = requantize(m, map_unquantized(m, variant, inputs), &output);
  return channels_last ? move_axis(m, y, 1, last) : y;
}

FLEXIBLE_RULE(map_quantized_softmax) {
  operand *x = reals_at(m, 0);
  uint32_t axis = attribute_axis(m, -1, x);
  axis_set axes =
      attribute_positive(m, "opset", 0) < 13 ? AXES_FROM(axis, x->shape.rank) : AXIS(axis);
  quantization output = output_at(m, 3, input_at(m, 0)->type);
  return quantize(m, softmax(m, ACTIVATION(SOFTMAX1), x, axes), &output);
}

FLEXIBLE_RULE(map_quantized_where) {
  quantization output = output_at(m, 7, input_at(m, 1)->type);
  operand *chosen = requantize(m, reals_at(m, 1), &output);
  return where(m, input_at(m, 0), chosen, requantize(m, reals_at(m, 4), &output));
}

FLEXIBLE_RULE(map_quantized_concat) {
  quantization output = output_at(m, 0, input_at(m, 2)->type);
  uint32_t count = input_count_of(m) / 3;
  operand **parts = NEW(m, operand *, count);
  for (uint32_t i = 0; i < count; i++) parts[i] = requantize(m, reals_at(m, 2 + 3 * i), &output);
  return map_unquantized(m, count, parts);
}

/* The weights are {direction, input, gate}, with parameters for each direction or each gate. */
static operand *gate_weights(mapper *m, uint32_t slot, uint32_t scale_slot) {
  operand *by_input = move_axis(m, input_of_rank(m, slot, 3, 3), 1, 0);
  parameter_slots slots = {scale_slot, scale_slot + 1, .axis = 1};
  return move_axis(m, dequantize(m, read_quantized(m, by_input, slots)), 0, 2);
}

RULE(map_dynamic_lstm) {
  enum { WEIGHT = 1, RECURRENCE, WEIGHT_SCALE = 8, RECURRENCE_SCALE = 10 };
  operand *inputs[WEIGHT_SCALE];
  for (uint32_t slot = 0; slot < COUNT_OF(inputs); slot++) inputs[slot] = optional_input(m, slot);
  inputs[WEIGHT] = gate_weights(m, WEIGHT, WEIGHT_SCALE);
  inputs[RECURRENCE] = gate_weights(m, RECURRENCE, RECURRENCE_SCALE);
  operand **outputs = map_as(m, (stand_in){"LSTM"}, COUNT_OF(inputs), inputs);
  for (uint32_t slot = 0; slot < output_count_of(m); slot++) set_output(m, slot, outputs[slot]);
  return NULL;
}

#define UNARY "X X_scale X_zero_point Y_scale Y_zero_point"
#define BINARY "A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point"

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
    {"com.microsoft.DequantizeLinear", 1, 1, "x x_scale x_zero_point", "axis", map_dequantize},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 1,
     "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
     "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional "
     "hidden_size input_forget=0|1",
     map_dynamic_lstm},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 1, "A B b_scale b_zero_point bias", "",
     map_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, 1,
     "A B a_scale b_scale a_zero_point b_zero_point bias", "", map_scaled_matmul},
    {"com.microsoft.QGemm", 1, 1,
     "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point", "alpha transA transB",
     map_quantized_gemm},
    {"com.microsoft.QLinearAdd", 1, 1, BINARY, "", map_between_conversions, 2},
    {"com.microsoft.QLinearAveragePool", 1, 1, UNARY,
     WINDOW_ATTRIBUTES " ceil_mode=0|1 channels_last=0|1 count_include_pad=0|1",
     map_between_conversions, 1},
    {"com.microsoft.QLinearConcat", 1, 1, "Y_scale Y_zero_point inputs...", "axis",
     map_quantized_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 1, UNARY, "channels_last=0|1",
     map_between_conversions, 1},
    {"com.microsoft.QLinearLeakyRelu", 1, 1, UNARY, "alpha", map_between_conversions, 1},
    {"com.microsoft.QLinearMul", 1, 1, BINARY, "", map_between_conversions, 2},
    {"com.microsoft.QLinearSigmoid", 1, 1, UNARY, "", map_between_conversions, 1},
    {"com.microsoft.QLinearSoftmax", 1, 1, UNARY, "axis opset", map_quantized_softmax},
    {"com.microsoft.QLinearWhere", 1, 1,
     "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point", "",
     map_quantized_where},
    {"com.microsoft.QuantizeLinear", 1, 1, "x y_scale y_zero_point", "axis", map_quantize},
    {NULL},
};
