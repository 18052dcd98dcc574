/* Between real and quantized values: the conversions, and the operators that are no more than a
 * float one between two of them. */
#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/edit.h"
#include "providers/common/lower/lower.h"
#include "providers/common/nibbles.h"

ir_term lower_rounding(ir_formula *f, ir_term steps, ir_term zero_point, pml_data_type type) {
  steps = formula_unary(f, IR_ROUND, steps);
  if (zero_point != PML_NONE)
    steps =
        formula_binary(f, IR_ADD, steps, formula_convert(f, zero_point, formula_type(f, steps)));
  ir_term value = formula_convert(f, steps, ir_byte_type(type));
  if (type == PML_INT4) value = formula_with_number(f, IR_MAX, value, -8);
  if (!data_type_in(type, PML_4_BIT_TYPES)) return value;
  return formula_with_number(f, IR_MIN, value, type == PML_INT4 ? 7 : 15);
}

ir_term lower_quantization(ir_formula *f, ir_term x, ir_term scale, ir_term zero_point,
                           pml_data_type type) {
  x = formula_convert(f, x, formula_type(f, scale));
  return lower_rounding(f, formula_binary(f, IR_DIVIDE, x, scale), zero_point, type);
}

/* a - b as a float, exact in 32 bits provided that a is not less than b. */
static ir_term distance(ir_formula *f, ir_term a, ir_term b, pml_data_type real) {
  return formula_convert(f, formula_convert(f, formula_binary(f, IR_SUBTRACT, a, b), PML_UINT32),
                         real);
}

ir_term lower_dequantization(ir_formula *f, ir_term x, ir_term scale, ir_term zero_point,
                             pml_data_type type) {
  pml_data_type real = formula_type(f, scale);
  ir_term steps = formula_convert(f, x, real);
  if (zero_point != PML_NONE && data_type_size(type) < 4)
    steps = formula_binary(f, IR_SUBTRACT, steps, formula_convert(f, zero_point, real));
  else if (zero_point != PML_NONE)
    steps = formula_select(f, formula_binary(f, IR_LESS, x, zero_point),
                           formula_unary(f, IR_NEGATE, distance(f, zero_point, x, real)),
                           distance(f, x, zero_point, real));
  return formula_binary(f, IR_MULTIPLY, steps, scale);
}

ir_term load_parameter(ir_formula *f, const ir_view *parameter, const ir_view *like) {
  return ir_view_present(parameter) ? formula_load_stretched(f, parameter, like) : PML_NONE;
}

void emit_dequantized(ir_program *program, const ir_view views[3], const ir_view *output) {
  ir_formula f;
  formula_start(&f, program);
  ir_term x = formula_load(&f, views), scale = load_parameter(&f, &views[1], views);
  ir_term zero_point = load_parameter(&f, &views[2], views);
  formula_emit_map(program, &f, lower_dequantization(&f, x, scale, zero_point, views->type),
                   output);
}

/* `parameters` are a scale and a zero point. For a 4-bit `type`, the output has bytes. */
static void emit_quantized(ir_program *program, const ir_view *input, const ir_view parameters[2],
                           pml_data_type type, const ir_view *output) {
  ir_formula f;
  formula_start(&f, program);
  ir_term x = formula_load(&f, input), scale = load_parameter(&f, parameters, output);
  ir_term zero_point = load_parameter(&f, &parameters[1], output);
  formula_emit_map(program, &f, lower_quantization(&f, x, scale, zero_point, type), output);
}

static ir_term load_factor(ir_formula *f, const ir_view scales[3]) {
  ir_term factor = formula_load(f, scales);
  for (uint32_t i = 1; i < 3; i++)
    if (ir_view_present(&scales[i]))
      factor =
          formula_binary(f, i == 1 ? IR_MULTIPLY : IR_DIVIDE, factor, formula_load(f, &scales[i]));
  return factor;
}

/* It is worked out ahead, where the scales are weights and only the first varies. */
ir_term lower_scale_factor(ir_program *program, ir_formula *f, const ir_view scales[3]) {
  ir_view distinct[3] = {{0}}, first = ir_view_without_repeats(scales);
  float values[] = {1, 1, 1};
  bool known = true;
  for (uint32_t i = 0; i < 3; i++) {
    if (!ir_view_present(&scales[i])) continue;
    ir_view own = ir_view_without_repeats(&scales[i]);
    if (!ir_is_weight(program, &own) || (i && ir_view_element_count(&own) > 1))
      return load_factor(f, scales);
    distinct[i] = ir_view_broadcast(&own, first.rank, first.sizes);
    pml_scalar value;
    known = known && ir_known_value(program, &own, &value);
    if (known) values[i] = (float)scalar_to_double(own.type, value);
  }
  if (known)
    return formula_constant(f, PML_FLOAT32,
                            (pml_scalar){.float32 = values[0] * values[1] / values[2]});
  ir_view factors = ir_new_tensor_like(program, &first, PML_FLOAT32, NULL);
  ir_formula ahead;
  formula_start(&ahead, program);
  formula_emit_map(program, &ahead, load_factor(&ahead, distinct), &factors);
  return formula_load_stretched(f, &factors, scales);
}

/* Each operand is taken straight to the output's scale, which spares a division. */
void lower_quantized_add(const lowering *node) {
  enum { OUTPUT_SCALE = 6, OUTPUT_ZERO = 7 };
  const ir_view *output = node->outputs;
  ir_formula f;
  formula_start(&f, node->program);
  ir_term terms[2];
  for (size_t i = 0; i < 2; i++) {
    const ir_view *operand = &node->inputs[3 * i];
    const ir_view scales[] = {
        ir_view_broadcast(&operand[1], output->rank, output->sizes),
        {0},
        ir_view_broadcast(&node->inputs[OUTPUT_SCALE], output->rank, output->sizes)};
    ir_term x = formula_load(&f, operand), factor = lower_scale_factor(node->program, &f, scales);
    terms[i] =
        lower_dequantization(&f, x, factor, load_parameter(&f, &operand[2], output), operand->type);
  }
  ir_term sum = formula_binary(&f, IR_ADD, terms[0], terms[1]);
  ir_term zero_point = load_parameter(&f, &node->inputs[OUTPUT_ZERO], output);
  formula_emit_map(node->program, &f, lower_rounding(&f, sum, zero_point, output->type), output);
}

/* The size of a window that is the whole of each channel, if int32 holds its sum; else 0. */
static uint64_t global_window(const lowering *node) {
  const pml_quantized_linear_average_pooling_desc *desc = node->desc;
  uint64_t count = 1;
  for (uint32_t i = 0; i < desc->dimension_count; i++) {
    if (desc->window_size[i] != node->inputs->sizes[2 + i] || desc->start_padding[i] ||
        desc->dilations[i] != 1 || node->outputs->sizes[2 + i] != 1)
      return 0;
    count *= desc->window_size[i];
  }
  return count <= INT32_MAX / UINT8_MAX ? count : 0;
}

/* Adds up the bytes themselves. */
static void emit_global_means(const lowering *node, uint64_t count, const ir_view *means) {
  const ir_view *input = node->inputs;
  ir_view sums = ir_new_tensor_like(node->program, means, ir_register_type(input->type), NULL);
  emit_reduction(node->program, input, &sums, (1u << input->rank) - 4,
                 (ir_reduction){.function = PML_REDUCE_SUM});
  ir_formula f;
  formula_start(&f, node->program);
  ir_term sum = formula_load(&f, &sums), zero = load_parameter(&f, &input[2], means);
  if (zero != PML_NONE)
    sum = formula_binary(&f, IR_SUBTRACT, sum,
                         formula_with_number(&f, IR_MULTIPLY, zero, (double)count));
  sum = formula_convert(&f, formula_convert(&f, sum, PML_INT32), PML_FLOAT32);
  ir_term mean = formula_with_number(&f, IR_DIVIDE, sum, (double)count);
  formula_emit_map(node->program, &f,
                   formula_binary(&f, IR_MULTIPLY, mean, load_parameter(&f, &input[1], means)),
                   means);
}

/* The same for other windows, if each mean has that divisor and all channels one zero point. A few
 * channels would leave a convolution's vectors empty. */
static uint64_t uniform_window(const lowering *node) {
  enum { LEAST_CHANNELS = 8, MOST_TAPS = 256 };
  const pml_quantized_linear_average_pooling_desc *desc = node->desc;
  const ir_view zeros = ir_view_without_repeats(&node->inputs[2]);
  if (!node->program->target.has_integer_depthwise || node->inputs->sizes[1] < LEAST_CHANNELS ||
      (ir_view_present(&zeros) && ir_view_element_count(&zeros) > 1))
    return 0;
  uint64_t count = 1;
  for (uint32_t i = 0; i < desc->dimension_count && count <= MOST_TAPS; i++) {
    if (!desc->include_padding && (desc->start_padding[i] || desc->end_padding[i])) return 0;
    count *= desc->window_size[i];
  }
  return count <= MOST_TAPS ? count : 0;
}

/* As a depthwise convolution of the bytes by ones. */
static void emit_convolved_means(const lowering *node, uint64_t count) {
  enum { SCALE = 1, ZERO, OUTPUT_SCALE, OUTPUT_ZERO, END };
  static const int8_t one = 1;
  const pml_quantized_linear_average_pooling_desc *desc = node->desc;
  ir_program *program = node->program;
  ir_view output = as_volume(node->outputs), views[END] = {as_volume(node->inputs)};
  for (uint32_t i = SCALE; i < END; i++) {
    if (!ir_view_present(&node->inputs[i])) continue;
    views[i] = ir_view_broadcast(&node->inputs[i], node->outputs->rank, node->outputs->sizes);
    views[i] = as_volume(&views[i]);
  }
  ir_window window = make_window(desc->dimension_count, desc->window_size, desc->strides,
                                 desc->dilations, desc->start_padding);
  const uint32_t *taps = window.sizes, sizes[] = {output.sizes[1], 1, 1, taps[0], taps[1], taps[2]};
  ir_view ones = ir_new_literal(program, PML_INT8, 1, &one);
  ir_view inputs[] = {[IR_PRODUCT_A] = views[0],
                      [IR_PRODUCT_B] = ir_view_broadcast(&ones, COUNT_OF(sizes), sizes),
                      [IR_PRODUCT_A_ZERO] = views[ZERO],
                      [IR_PRODUCT_B_ZERO] = {0}};
  ir_formula f;
  formula_start(&f, program);
  ir_term factor =
      lower_scale_factor(program, &f, (const ir_view[]){views[SCALE], {0}, views[OUTPUT_SCALE]});
  ir_term mean = formula_binary(&f, IR_MULTIPLY,
                                formula_convert(&f, formula_result(&f, PML_INT32), PML_FLOAT32),
                                formula_with_number(&f, IR_DIVIDE, factor, (double)count));
  mean = lower_rounding(&f, mean, load_parameter(&f, &views[OUTPUT_ZERO], &output), output.type);
  formula_emit(program, &f, mean,
               &(ir_step){IR_CONVOLUTION, COUNT_OF(inputs), 1, inputs, &output, .window = window});
}

static void emit_window_means(const lowering *node, ir_view *means) {
  const pml_quantized_linear_average_pooling_desc *desc = node->desc;
  ir_program *program = node->program;
  ir_view reals = ir_new_tensor_like(program, node->inputs, PML_FLOAT32, NULL);
  emit_dequantized(program, node->inputs, &reals);
  pml_average_pooling1_desc pooling = {.dimension_count = desc->dimension_count,
                                       .strides = desc->strides,
                                       .window_size = desc->window_size,
                                       .start_padding = desc->start_padding,
                                       .dilations = desc->dilations,
                                       .include_padding = desc->include_padding};
  lower_pooling(&(lowering){program, PML_OPERATOR_AVERAGE_POOLING1, &pooling, 1, 1, &reals, means});
}

void lower_quantized_pooling(const lowering *node) {
  enum { OUTPUT_SCALE = 3 };
  ir_program *program = node->program;
  const uint64_t count = global_window(node), taps = count ? 0 : uniform_window(node);
  if (taps) {
    emit_convolved_means(node, taps);
    return;
  }
  ir_view means = ir_new_tensor_like(program, node->outputs, PML_FLOAT32, NULL);
  if (count)
    emit_global_means(node, count, &means);
  else
    emit_window_means(node, &means);
  emit_quantized(program, &means, &node->inputs[OUTPUT_SCALE], node->outputs->type, node->outputs);
}

void lower_dynamic_quantize(const lowering *node) {
  ir_program *program = node->program;
  const ir_view *input = node->inputs, *output = node->outputs, *parameters = output + 1;
  ir_view ends[2];
  for (uint32_t i = 0; i < 2; i++) {
    ends[i] = ir_new_tensor_like(program, parameters, PML_FLOAT32, NULL);
    emit_reduction(program, input, &ends[i], (1u << input->rank) - 1,
                   (ir_reduction){.function = i ? PML_REDUCE_MAX : PML_REDUCE_MIN});
  }
  for (uint32_t i = 0; i < 2; i++) {
    ir_formula f;
    formula_start(&f, program);
    ir_term low = formula_with_number(&f, IR_MIN, formula_load(&f, &ends[0]), 0);
    ir_term high = formula_with_number(&f, IR_MAX, formula_load(&f, &ends[1]), 0);
    ir_term scale =
        formula_with_number(&f, IR_DIVIDE, formula_binary(&f, IR_SUBTRACT, high, low), UINT8_MAX);
    scale = formula_select(&f, formula_binary(&f, IR_EQUAL, high, low), formula_number(&f, low, 1),
                           scale);
    ir_term least = formula_number(&f, low, output->type == PML_INT8 ? INT8_MIN : 0);
    ir_term zero_point =
        lower_quantization(&f, formula_unary(&f, IR_NEGATE, low), scale, least, output->type);
    formula_emit_map(program, &f, i ? zero_point : scale, &parameters[i]);
  }
  emit_quantized(program, input, parameters, output->type, output);
}

/* The parameter with each value repeated along an axis, in new memory. */
static ir_view emit_repeated(ir_program *program, const ir_view *parameter, uint32_t axis,
                             uint32_t repeats) {
  ir_view dense = ir_new_tensor_like(program, parameter, parameter->type, NULL), sized = dense;
  ir_emit_copy(program, &dense, parameter);
  sized.sizes[axis] *= repeats;
  ir_view repeated = ir_new_tensor_like(program, &sized, parameter->type, NULL);
  uint32_t inner = 1;
  for (uint32_t later = axis + 1; later < dense.rank; later++) inner *= dense.sizes[later];
  const uint32_t sizes[] = {(uint32_t)ir_view_element_count(&dense) / inner, repeats, inner};
  ir_view source = {dense.buffer, dense.type, 3, {sizes[0], repeats, inner}, 0, {inner, 0, 1}};
  ir_view destination = ir_view_dense(repeated.buffer, repeated.type, 3, sizes);
  ir_emit_copy(program, &destination, &source);
  return repeated;
}

/* Splits each axis that has blocks in two, so that the scale and the zero point broadcast. */
static void line_up_blocks(ir_program *program, ir_view views[3], ir_view *output) {
  for (uint32_t axis = views->rank; axis-- > 0;) {
    uint32_t block = views[0].sizes[axis] / views[1].sizes[axis];
    if (block == 1 || views[1].sizes[axis] == 1) continue;
    bool has_room = views->rank < PML_MAX_RANK;
    for (ir_view *parameter = views + 1; parameter < views + 3; parameter++)
      if (ir_view_present(parameter))
        *parameter = has_room ? ir_view_split_axis(parameter, axis, 1)
                              : emit_repeated(program, parameter, axis, block);
    if (!has_room) continue;
    views[0] = ir_view_split_axis(views, axis, block);
    *output = ir_view_split_axis(output, axis, block);
  }
}

void lower_block_quantization(const lowering *node) {
  ir_program *program = node->program;
  const ir_view *given = node->outputs;
  bool packs = data_type_in(given->type, PML_4_BIT_TYPES);
  ir_view views[3] = {{0}}, output = *given;
  for (uint32_t i = 0; i < node->input_count; i++)
    views[i] = ir_emit_unpacked(program, &node->inputs[i]);
  if (packs) output = ir_new_tensor_like(program, given, ir_byte_type(given->type), NULL);
  line_up_blocks(program, views, &output);
  if (node->type == PML_OPERATOR_DEQUANTIZE)
    emit_dequantized(program, views, &output);
  else
    emit_quantized(program, views, views + 1, given->type, &output);
  if (!packs) return;
  uint32_t count = (uint32_t)ir_view_element_count(given);
  ir_view values = ir_view_dense(output.buffer, output.type, 2, (const uint32_t[]){1, count});
  ir_view bytes =
      ir_view_dense(given->buffer, PML_UINT8, 2, (const uint32_t[]){1, count - count / 2});
  ir_emit_packed(program, &bytes, &values);
}
