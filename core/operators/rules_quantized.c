/* Rules of the quantized operators. Those that slide a window end in rules_spatial.c. */
#include "core/operators/rules.h"

#define AXIS_BIT(axis) (1u << (axis))
enum { NO_AXES = 0, CHANNEL_AXIS = AXIS_BIT(1), EVERY_AXIS = AXIS_BIT(PML_MAX_RANK) - 1 };

/* A tensor's scale or zero point, which the operator may lack. */
static operand parameter_of(const rule_check *check, const char *tensor, const char *suffix) {
  phrase name = {""};
  phrase_append(&name, "%s_%s", tensor, suffix);
  return rule_named(check, name.string);
}

static pml_status expect_varying(const rule_check *check, operand of, shape result, uint32_t axes,
                                 const char *reason) {
  if (!of.tensor) return PML_OK;
  shape wanted = shape_of(of.tensor);
  for (uint32_t own = 0, axis = result.rank - wanted.rank; own < wanted.rank; own++, axis++)
    if (wanted.sizes[own] != 1) wanted.sizes[own] = axes & AXIS_BIT(axis) ? result.sizes[axis] : 1;
  return expect_shape(check, of, wanted, reason);
}

static pml_status expect_scale_type(rule_check *check, operand scale) {
  operand first = parameter_of(check, field_principal(check->schema)->name, "scale");
  if (!scale.tensor || scale.field == first.field)
    return expect_types(check, scale, SCALE_TYPES, 0, "as it is a scale");
  return expect_type(check, scale, first.tensor->data_type, "like the other scales");
}

/* An 8-bit tensor, whose parameters may vary along `axes` of the operator's result. */
static pml_status expect_quantized(rule_check *check, const char *name, shape result, uint32_t axes,
                                   const char *reason) {
  operand tensor = rule_named(check, name), scale = parameter_of(check, name, "scale");
  operand zero_point = parameter_of(check, name, "zero_point");
  pml_data_type usual = zero_point.tensor ? zero_point.tensor->data_type : check->type;
  TRY(expect_types(check, zero_point, BYTE_TYPES, 0, "as it is quantized"));
  TRY(expect_types(check, tensor, BYTE_TYPES, usual, "as it is quantized"));
  TRY(expect_type(check, zero_point, tensor.tensor->data_type, "like the tensor that it shifts"));
  TRY(expect_scale_type(check, scale));
  TRY(expect_varying(check, scale, result, axes, reason));
  return expect_varying(check, zero_point, result, axes, reason);
}

/* Quantized, float or int32, by the scales that the operator has. */
static pml_status expect_product_type(rule_check *check, shape result, uint32_t axes,
                                      const char *reason) {
  if (rule_named(check, "output_scale").tensor)
    return expect_quantized(check, "output", result, axes, reason);
  operand output = rule_output(check, 0), scale = rule_named(check, "a_scale");
  if (!scale.tensor) return expect_type(check, output, PML_INT32, "as it holds sums");
  TRY(expect_type(check, rule_named(check, "bias"), scale.tensor->data_type, "like the scales"));
  return expect_type(check, output, scale.tensor->data_type, "like the scales");
}

pml_status rule_integer_matmul(rule_check *check) {
  static const char by_row[] = "or 1: it varies by batch and row only";
  shape product;
  TRY(expect_product(check, PML_MATRIX_TRANSFORM_NONE, PML_MATRIX_TRANSFORM_NONE,
                     rule_named(check, "bias"), &product));
  uint32_t rows = ~AXIS_BIT(check->rank - 1), columns = ~AXIS_BIT(check->rank - 2);
  TRY(expect_quantized(check, "a", product, rows, by_row));
  TRY(expect_quantized(check, "b", product, columns, "or 1: it varies by batch and column only"));
  return expect_product_type(check, product, rows, by_row);
}

pml_status rule_integer_convolution(rule_check *check) {
  static const char whole[] = "as it is one value";
  TRY(rule_convolution(check));
  shape result = shape_of(rule_output(check, 0).tensor);
  TRY(expect_quantized(check, "input", result, NO_AXES, whole));
  TRY(expect_quantized(check, "filter", result, CHANNEL_AXIS,
                       "or 1: it varies by output channel only"));
  TRY(expect_type(check, rule_named(check, "bias"), PML_INT32, "as it is added to the sums"));
  return expect_product_type(check, result, NO_AXES, whole);
}

pml_status rule_quantized_add(rule_check *check) {
  static const char *const names[] = {"a", "b", "output"};
  shape result = principal_shape(check);
  for (size_t index = 0; index < COUNT_OF(names); index++) {
    TRY(expect_shape(check, rule_named(check, names[index]), result,
                     "like those of a (a stride of 0 broadcasts)"));
    TRY(expect_quantized(check, names[index], result, EVERY_AXIS, "or 1 on any axis"));
  }
  return PML_OK;
}

pml_status rule_quantized_pooling(rule_check *check) {
  static const char by_channel[] = "or 1: it varies by channel only";
  TRY(rule_pooling(check));
  TRY(expect_quantized(check, "input", principal_shape(check), CHANNEL_AXIS, by_channel));
  return expect_quantized(check, "output", principal_shape(check), CHANNEL_AXIS, by_channel);
}

pml_status rule_dynamic_quantize(rule_check *check) {
  operand output = rule_output(check, 0), scale = rule_output(check, 1);
  operand zero_point = rule_output(check, 2);
  shape one = {check->rank, {1, 1, 1, 1, 1, 1, 1, 1}};
  TRY(expect_types(check, output, BYTE_TYPES, PML_UINT8, "as it is quantized"));
  TRY(expect_type(check, scale, PML_FLOAT32, "as it is a scale"));
  TRY(expect_type(check, zero_point, output.tensor->data_type, "like output"));
  TRY(expect_shape(check, output, principal_shape(check), "like those of input"));
  TRY(expect_shape(check, scale, one, "as it is one value"));
  return expect_shape(check, zero_point, one, "as it is one value");
}

/* The zero point is absent for PML_QUANTIZATION_SCALE. */
static pml_status expect_blocks(const rule_check *check, operand *out_scale,
                                operand *out_zero_point) {
  const pml_quantize_desc *desc = check->desc;
  ENSURE(check, desc->quantization_type != PML_QUANTIZATION_NONE,
         "quantization_type is none; it must be scale or scale_zero_point");
  uint32_t count = desc->quantization_type == PML_QUANTIZATION_SCALE ? 1 : 2;
  TRY(expect_range(check, "quantization_tensor_count", count, count));
  operand scale = *out_scale = rule_input(check, 1);
  *out_zero_point = rule_input(check, 2);
  for (uint32_t axis = 0; axis < check->rank; axis++)
    ENSURE(check, check->sizes[axis] % scale.tensor->sizes[axis] == 0,
           "%s has sizes %s; each must divide that of input, %s", operand_name(scale).string,
           TENSOR_SIZES_TEXT(scale.tensor), sizes_text(check->rank, check->sizes).string);
  TRY(expect_shape(check, *out_zero_point, shape_of(scale.tensor), "like those of the scale"));
  return expect_shape(check, rule_output(check, 0), principal_shape(check), "like those of input");
}

pml_status rule_block_quantize(rule_check *check) {
  operand scale, zero_point, output = rule_output(check, 0);
  TRY(expect_blocks(check, &scale, &zero_point));
  TRY(expect_quantize_types(check, scale, zero_point, QUANTIZED_TYPES | PML_4_BIT_TYPES));
  bool packed = data_type_in(output.tensor->data_type, PML_4_BIT_TYPES);
  ENSURE(check, !packed || output.blank || tensor_is_dense(output.tensor),
         "output has strides %s; a 4-bit output must be dense",
         sizes_text(check->rank, output.tensor->strides).string);
  return PML_OK;
}

pml_status rule_block_dequantize(rule_check *check) {
  operand scale, zero_point;
  TRY(expect_blocks(check, &scale, &zero_point));
  return expect_dequantize_types(check, scale, zero_point);
}

pml_status rule_blockwise_gemm(rule_check *check) {
  const pml_blockwise_gemm_desc *desc = check->desc;
  operand b = rule_named(check, "b"), zero_point = rule_named(check, "b_zero_point");
  TRY(expect_rank(check, 2, PML_MAX_RANK));
  TRY(expect_range(check, "block_size", 1, UINT32_MAX));
  TRY(expect_types(check, b, BYTE_TYPES | PML_4_BIT_TYPES, 0, "as it is quantized"));
  TRY(expect_types(check, zero_point, PML_TYPE_BIT(b.tensor->data_type) | PML_TYPE_BIT(check->type),
                   0, "like a or b"));
  TRY(expect_leading_ones(check, b, 2, "as it is one matrix"));
  uint32_t last = check->rank - 1;
  shape weights = shape_of(b.tensor), blocks = weights, product = principal_shape(check);
  weights.sizes[last] = check->sizes[last];
  blocks.sizes[last] = divide_up(check->sizes[last], desc->block_size);
  product.sizes[last] = weights.sizes[last - 1];
  TRY(expect_shape(check, b, weights, "to share the inner size of a"));
  TRY(expect_shape(check, rule_named(check, "b_scale"), blocks, "one value for each block of b"));
  TRY(expect_shape(check, zero_point, blocks, "like those of b_scale (a stride of 0 broadcasts)"));
  TRY(expect_shape(check, rule_named(check, "c"), product,
                   "those of the product (a stride of 0 broadcasts)"));
  return expect_shape(check, rule_output(check, 0), product, "those of the product");
}
