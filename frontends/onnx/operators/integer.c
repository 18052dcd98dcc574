#include "frontends/onnx/operators/integer.h"

#include "frontends/onnx/mapping/packed.h"
#include "frontends/onnx/operators/window.h"

#define PARAMETERS(by) widen(m, (by).scale), (by).zero

/* Spare terms of the sum get a factor of 0. */
static matrix_pair line_up(mapper *m, const quantized *a, const quantized *b) {
  REQUIRE(m,
          a->values->shape.rank && b->values->shape.rank &&
              varies_only_along(&a->by, ~AXIS(a->values->shape.rank - 1)) &&
              varies_only_along(&b->by, ~AXIS(MAX(b->values->shape.rank, 2) - 2)),
          "its factors must have an axis to sum over, and parameters that do not vary along it");
  matrix_pair pair = line_up_matrices(m, a->values, b->values);
  pair.a = fill_spare_with(m, pair.a, AXIS(pair.shape.rank - 1), zero_of(m, &a->by));
  if (!pair.a->shape.sizes[pair.shape.rank - 1]) { /* one term of 0 is the same as none */
    pair.a = broadcast(m, zero_of(m, &a->by), dims_with(pair.shape, pair.shape.rank - 1, 1));
    pair.b = filled(m, b->by.type, dims_with(pair.shape, pair.shape.rank - 2, 1), 0);
  }
  return pair;
}

operand *integer_matmul(mapper *m, quantized a, quantized b) {
  matrix_pair pair = line_up(m, &a, &b);
  operand *sums = emit(m, PML_OPERATOR_MATRIX_MULTIPLY_INTEGER, NULL, PML_INT32, pair.shape,
                       OPERANDS(pair.a, a.by.zero, pair.b, b.by.zero));
  return drop_axes(m, sums, pair.added);
}

operand *scaled_matmul(mapper *m, quantized a, quantized b) {
  matrix_pair pair = line_up(m, &a, &b);
  operand *product =
      emit(m, PML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT, NULL, PML_FLOAT32, pair.shape,
           OPERANDS(pair.a, PARAMETERS(a.by), pair.b, PARAMETERS(b.by), NULL));
  return cast(m, drop_axes(m, product, pair.added), a.by.scale->type);
}

operand *quantized_matmul(mapper *m, quantized a, quantized b, const quantization *output) {
  matrix_pair pair = line_up(m, &a, &b);
  operand *product =
      emit(m, PML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY, NULL, output->type, pair.shape,
           OPERANDS(pair.a, PARAMETERS(a.by), pair.b, PARAMETERS(b.by), PARAMETERS(*output)));
  return drop_axes(m, product, pair.added);
}

operand *quantized_gemm(mapper *m, quantized a, quantized b, operand *bias, float factor,
                        const quantization *output) {
  if (output && !bias && factor == 1) return quantized_matmul(m, a, b, output);
  operand *sums = integer_matmul(m, a, b);
  if (bias) sums = binary(m, OP(ADD), sums, bias);
  operand *scale = with_scalar(m, OP(MULTIPLY), widen(m, a.by.scale), factor);
  scale = binary(m, OP(MULTIPLY), scale, widen(m, b.by.scale));
  if (output) scale = binary(m, OP(DIVIDE), scale, widen(m, output->scale));
  operand *steps = binary(m, OP(MULTIPLY), cast(m, sums, PML_FLOAT32), scale);
  return output ? quantize(m, steps, &(quantization){output->type, NULL, output->zero}) : steps;
}

operand *blockwise_matmul(mapper *m, operand *a, quantized b, bool allow_int8_a) {
  uint32_t columns = b.values->shape.sizes[0], depth = b.values->shape.sizes[1];
  REQUIRE(m, a->shape.rank, "a matrix product cannot take a scalar");
  uint32_t last = a->shape.rank - 1, rank = MAX(a->shape.rank, 2);
  require_exact(m, a->shape, AXIS(last));
  REQUIRE(m, a->shape.sizes[last] == depth, "rows of shape %s cannot meet %u weights each",
          dims_text(m, a->shape), depth);
  pml_blockwise_gemm_desc desc = {.block_size = b.by.block_size ? b.by.block_size : depth,
                                  .allow_int8_a = allow_int8_a};
  dims blocks = DIMS(columns, (uint32_t)divide_up(depth, desc.block_size));
  dims shape = dims_with(a->shape, last, columns);
  a = to_rank(m, a, rank);
  operand *product =
      emit(m, PML_OPERATOR_BLOCKWISE_GEMM, &desc, a->type, dims_with(a->shape, rank - 1, columns),
           OPERANDS(a, pack(m, b.values), broadcast(m, b.by.scale, blocks),
                    b.by.zero ? broadcast(m, pack(m, b.by.zero), blocks) : NULL, NULL));
  return reshape(m, product, shape);
}

/* A filter's parameters lie along its first axis, and the operators want them along the second. */
static operand *by_channel(mapper *m, operand *parameter, uint32_t rank) {
  return parameter ? align_at(m, reshape(m, parameter, DIMS(count_of(parameter))), 1, rank) : NULL;
}

/* Readies the operands, and returns the shape of the result. */
static dims line_up_window(mapper *m, window *out_frame, quantized *x, quantized *filter) {
  REQUIRE(m, is_per_tensor(&x->by) && varies_only_along(&filter->by, AXIS(0)),
          "its parameters must be single numbers, or the filter's one for each output channel");
  dims shape = convolution_shape(m, out_frame, x->values, filter->values);
  x->values = fill_spare_with(m, x->values, window_padded_axes(out_frame), zero_of(m, &x->by));
  filter->by.scale = by_channel(m, filter->by.scale, shape.rank);
  filter->by.zero = by_channel(m, filter->by.zero, shape.rank);
  return shape;
}

#define FILTER_FIELDS(frame)                                                                       \
  .dimension_count = (frame).count, .strides = (frame).strides, .dilations = (frame).dilations,    \
  .start_padding = (frame).before, .end_padding = (frame).after,                                   \
  .group_count = attribute_positive(m, "group", 1)

operand *integer_convolution(mapper *m, quantized x, quantized filter) {
  window frame;
  dims shape = line_up_window(m, &frame, &x, &filter);
  pml_convolution_integer_desc desc = {FILTER_FIELDS(frame)};
  return emit(m, PML_OPERATOR_CONVOLUTION_INTEGER, &desc, PML_INT32, shape,
              OPERANDS(x.values, x.by.zero, filter.values, filter.by.zero));
}

operand *scaled_convolution(mapper *m, quantized x, quantized filter) {
  operand *sums = cast(m, integer_convolution(m, x, filter), PML_FLOAT32);
  operand *scale = binary(m, OP(MULTIPLY), widen(m, x.by.scale),
                          by_channel(m, widen(m, filter.by.scale), sums->shape.rank));
  return cast(m, binary(m, OP(MULTIPLY), sums, scale), x.by.scale->type);
}

operand *quantized_convolution_with_real_bias(mapper *m, quantized x, quantized filter,
                                              operand *bias, const quantization *output) {
  operand *sums = cast(m, integer_convolution(m, x, filter), PML_FLOAT32);
  operand *unit = widen(m, output->scale);
  operand *scale = binary(m, OP(MULTIPLY), widen(m, x.by.scale), widen(m, filter.by.scale));
  scale = by_channel(m, binary(m, OP(DIVIDE), scale, unit), sums->shape.rank);
  bias = by_channel(m, binary(m, OP(DIVIDE), widen(m, bias), unit), sums->shape.rank);
  operand *steps = binary(m, OP(ADD), binary(m, OP(MULTIPLY), sums, scale), bias);
  return quantize(m, steps, &(quantization){output->type, NULL, output->zero});
}

operand *quantized_convolution(mapper *m, quantized x, quantized filter, operand *bias,
                               const quantization *output) {
  window frame;
  dims shape = line_up_window(m, &frame, &x, &filter);
  pml_quantized_linear_convolution_desc desc = {FILTER_FIELDS(frame)};
  return emit(m, PML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION, &desc, output->type, shape,
              OPERANDS(x.values, PARAMETERS(x.by), filter.values, PARAMETERS(filter.by),
                       by_channel(m, bias, shape.rank), PARAMETERS(*output)));
}

operand *quantized_sum(mapper *m, quantized a, quantized b, const quantization *output) {
  dims shape = dims_broadcast(m, a.values->shape, b.values->shape);
  return emit(m, OP(QUANTIZED_LINEAR_ADD), NULL, output->type, shape,
              OPERANDS(broadcast(m, a.values, shape), PARAMETERS(a.by),
                       broadcast(m, b.values, shape), PARAMETERS(b.by), PARAMETERS(*output)));
}

operand *quantized_average_pool(mapper *m, quantized x, bool global, const quantization *output) {
  dims shape = x.values->shape;
  uint32_t rank = shape.rank;
  if (rank < 3 || rank > 2 + WINDOW_MAX_AXES || flexible_axes(shape) & AXES_FROM(2, rank))
    return NULL;
  window frame = {rank - 2, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
  for (uint32_t axis = 2; axis < rank; axis++) frame.sizes[axis - 2] = shape.sizes[axis];
  if (!global) frame = window_read(m, x.values, NULL);
  shape = window_slide(m, &frame, shape);
  pml_quantized_linear_average_pooling_desc desc = {
      WINDOW_FIELDS(frame), .include_padding = attribute_int(m, "count_include_pad", 0) != 0};
  if (desc.include_padding && window_overhangs(&frame)) return NULL;
  return emit(m, PML_OPERATOR_QUANTIZED_LINEAR_AVERAGE_POOLING, &desc, output->type, shape,
              OPERANDS(x.values, PARAMETERS(x.by), PARAMETERS(*output)));
}
