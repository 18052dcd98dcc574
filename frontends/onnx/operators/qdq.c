/* There are two moments to fuse. A node whose inputs were dequantized computes on their integers,
 * and gives floats. A QuantizeLinear then looks back, and maps that node again with integers as its
 * result, which leaves the first form unread. Whatever does not fit is mapped as it is written. */
#include "frontends/onnx/operators/qdq.h"

#include <math.h>
#include <string.h>

#include "frontends/onnx/operators/integer.h"
#include "frontends/onnx/operators/phases.h"
#include "frontends/onnx/operators/rules.h"

/* Of a product of two differences of 8-bit integers. */
enum { LARGEST_TERM = 255 * 255 };

static const uint32_t swapped[] = {1, 0};

/* Whether dequantizing is known to keep the integers apart and in order. */
static bool is_faithful(const quantization *by) {
  double scale = by->scale->data ? real_at(by->scale, 0) : 0;
  return by->scale->type == PML_FLOAT32
             ? scale >= 0x1p-100 && scale <= 0x1p100
             : by->scale->type == PML_FLOAT16 && scale >= 0x1p-14 && scale <= 0x1p8;
}

/* Data movement */

/* Maps the node with other inputs, among which the data are integers. */
static bool move(mapper *m, const quantization *by, uint32_t count, operand *const *inputs) {
  operand **moved = map_as(m, (stand_in){m->call->node->rule->name, opset_of(m)}, count, inputs);
  for (uint32_t i = 0; i < output_count_of(m); i++)
    if (moved[i]) set_output(m, i, dequantize(m, (quantized){moved[i], *by}));
  return true;
}

static operand **copied_inputs(mapper *m) {
  return allocated(m, arena_copy(&m->pool, m->call->inputs, input_count_of(m), sizeof(operand *)));
}

static bool move_first(mapper *m) {
  const quantized *x = bytes_behind(optional_input(m, 0), 0);
  if (!x) return false;
  operand **inputs = copied_inputs(m);
  inputs[0] = x->values;
  return move(m, &x->by, input_count_of(m), inputs);
}

static bool move_greatest(mapper *m) {
  const quantized *x = bytes_behind(optional_input(m, 0), 0);
  return x && is_faithful(&x->by) && !output_is_used(m, 1) && move_first(m);
}

static bool move_nearest(mapper *m) {
  const onnx_attribute *coordinates =
      attribute_of_kind(m, "coordinate_transformation_mode", ONNX_STRING);
  return !attribute_choice(m, "mode") &&
         !(coordinates && !strcmp(coordinates->strings[0], "tf_crop_and_resize")) && move_first(m);
}

static bool move_all(mapper *m) {
  const quantized *first = bytes_behind(optional_input(m, 0), 0);
  if (!first) return false;
  operand **inputs = copied_inputs(m);
  for (uint32_t i = 0; i < input_count_of(m); i++) {
    const quantized *x = bytes_behind(inputs[i], 0);
    if (!x || !same_quantization(&first->by, &x->by)) return false;
    inputs[i] = x->values;
  }
  return move(m, &first->by, input_count_of(m), inputs);
}

static bool move_padded(mapper *m) {
  enum { VALUE = 2 };
  const quantized *x = bytes_behind(optional_input(m, 0), 0);
  if (!x || opset_of(m) < 11 || (x->by.zero && !x->by.zero->data)) return false;
  operand *given = optional_input(m, VALUE), *value = zero_of(m, &x->by);
  if (given && given->quantized && same_quantization(&given->quantized->by, &x->by))
    value = given->quantized->values;
  else if (given && !(given->data && count_of(given) == 1 && real_at(given, 0) == 0))
    return false;
  return move(m, &x->by, OPERANDS(x->values, optional_input(m, 1), value, optional_input(m, 3)));
}

static bool transpose_first(mapper *m) {
  const operand *x = optional_input(m, 0);
  if (!x || !x->quantized) return false;
  uint32_t permutation[PML_MAX_RANK];
  attribute_permutation(m, x->shape.rank, permutation);
  set_output(m, 0, dequantize(m, transpose_quantized(m, *x->quantized, permutation)));
  return true;
}

static bool gather_first(mapper *m) {
  const operand *x = optional_input(m, 0);
  if (!x || !x->quantized) return false;
  uint32_t axis = attribute_axis(m, 0, x);
  if (x->quantized->by.block_size && x->quantized->by.block_axis == axis) return false;
  operand *indices = in_range(m, "index", input_at(m, 1), either_end(m, x->shape, axis));
  set_output(m, 0, dequantize(m, gather_quantized(m, *x->quantized, axis, indices)));
  return true;
}

/* Products */

typedef struct factors {
  quantized a, b;
  uint32_t depth, channels; /* of each sum, and of the result */
} factors;

/* Floats would not wrap around, so sums that could are left to them. */
static bool take_factors(const quantized *a, const quantized *b, uint32_t depth, uint32_t channels,
                         factors *out) {
  if (!a || !b || a->by.scale->type != b->by.scale->type || depth > INT32_MAX / LARGEST_TERM)
    return false;
  *out = (factors){*a, *b, depth, channels};
  return true;
}

static bool convolution_factors(mapper *m, factors *out) {
  const operand *filter = input_at(m, 1);
  return take_factors(bytes_behind(input_at(m, 0), 0), bytes_behind(filter, AXIS(0)),
                      dims_product(filter->shape, 1, filter->shape.rank), filter->shape.sizes[0],
                      out);
}

/* Four-bit weights stay as they are, in a blockwise product. */
static bool matrix_factors(const operand *a, const operand *b, factors *out) {
  uint32_t a_rank = a->shape.rank, b_rank = b->shape.rank;
  if (!a_rank || b_rank < 2 || !b->quantized || !is_8_bit(b->quantized->by.type)) return false;
  return take_factors(bytes_behind(a, a_rank > 1 ? AXIS(a_rank - 2) : 0),
                      bytes_behind(b, AXIS(b_rank - 1)), a->shape.sizes[a_rank - 1],
                      b->shape.sizes[b_rank - 1], out);
}

/* How far one output channel's sums can go in a direction, which is 1 or -1. Quantizers give a
 * channel that is all but dead a bias near the end of the range, so the weights must tell. */
static double farthest_sum(mapper *m, const factors *of, uint32_t channel, double direction) {
  const operand *filter = of->b.values, *zeros = zero_of(m, &of->b.by);
  const operand *input_zero = zero_of(m, &of->a.by);
  if (filter->shape.rank < 3 || !filter->data || !zeros->data || !input_zero->data)
    return (double)of->depth * LARGEST_TERM;
  double lowest =
      (storage_of(input_zero->type) == PML_INT8 ? INT8_MIN : 0) - real_at(input_zero, 0);
  double sum = 0, zero = real_at(zeros, channel % count_of(zeros));
  for (uint32_t i = 0; i < of->depth; i++) {
    double weight = direction * (real_at(filter, (uint64_t)channel * of->depth + i) - zero);
    sum += weight * (weight > 0 ? lowest + UINT8_MAX : lowest);
  }
  return sum;
}

/* The int32 values behind a bias, if they count in the units of the sums and cannot make one wrap.
 */
static operand *integer_bias(mapper *m, const operand *bias, const factors *of) {
  const quantized *found = bias->quantized;
  if (!found || found->by.type != PML_INT32 || found->by.zero || found->by.block_size) return NULL;
  const operand *scale = found->by.scale, *a = of->a.by.scale, *b = of->b.by.scale;
  uint32_t count = count_of(bias);
  if (!found->values->data || !scale->data || !a->data || !b->data || count_of(a) != 1 ||
      bias->shape.rank != 1 || count != of->channels)
    return NULL;
  for (uint32_t i = 0; i < count; i++) {
    double unit = real_at(a, 0) * real_at(b, i % count_of(b));
    double value = real_at(found->values, i), room = INT32_MAX - fabs(value);
    if (fabs(real_at(scale, i % count_of(scale)) - unit) > 0x1p-22 * fabs(unit) ||
        (room < (double)of->depth * LARGEST_TERM &&
         room < farthest_sum(m, of, i, copysign(1, value))))
      return NULL;
  }
  return found->values;
}

static bool convolve_integers(mapper *m) {
  factors of;
  if (!convolution_factors(m, &of)) return false;
  operand *y = scaled_convolution(m, of.a, of.b);
  operand *bias = align_at(m, optional_input(m, 2), 1, y->shape.rank);
  set_output(m, 0, bias ? binary(m, OP(ADD), y, bias) : y);
  return true;
}

static operand *requantize_convolution(mapper *m, const quantization *by) {
  factors of;
  if (!convolution_factors(m, &of)) return NULL;
  operand *given = optional_input(m, 2), *bias = given ? integer_bias(m, given, &of) : NULL;
  if (given && !bias) return quantized_convolution_with_real_bias(m, of.a, of.b, given, by);
  return quantized_convolution(m, of.a, of.b, bias, by);
}

static bool convolve_backward(mapper *m) {
  operand *y = convolve_by_phases(m, NULL);
  set_output(m, 0, y);
  return y;
}

/* Null if no quantized operator takes the two. */
static operand *product_of(mapper *m, operand *a, const operand *b) {
  factors of;
  if (matrix_factors(a, b, &of)) return scaled_matmul(m, of.a, of.b);
  const quantized *weights = b->quantized;
  if (!weights || b->varies || b->shape.rank != 2 || flexible_axes(b->shape) ||
      a->type != b->type || a->type == PML_FLOAT64 || !is_8_bit(storage_of(weights->by.type)) ||
      (weights->by.block_size ? weights->by.block_axis != 0
                              : !varies_only_along(&weights->by, AXIS(1))))
    return NULL;
  return blockwise_matmul(m, a, transpose_quantized(m, *weights, swapped), false);
}

static bool multiply_integers(mapper *m) {
  operand *product = product_of(m, input_at(m, 0), input_at(m, 1));
  set_output(m, 0, product);
  return product;
}

static operand *requantize_matmul(mapper *m, const quantization *by) {
  factors of;
  return matrix_factors(input_at(m, 0), input_at(m, 1), &of) ? quantized_matmul(m, of.a, of.b, by)
                                                             : NULL;
}

/* Null unless it is a matrix. */
static operand *gemm_factor(mapper *m, uint32_t slot) {
  operand *x = input_at(m, slot);
  if (x->shape.rank != 2) return NULL;
  if (!attribute_int(m, slot ? "transB" : "transA", 0)) return x;
  return x->quantized ? dequantize(m, transpose_quantized(m, *x->quantized, swapped))
                      : transpose(m, x, swapped);
}

static bool gemm_integers(mapper *m) {
  operand *a = gemm_factor(m, 0), *b = gemm_factor(m, 1), *c = optional_input(m, 2);
  operand *y = a && b ? product_of(m, a, b) : NULL;
  if (!y) return false;
  float alpha = attribute_float(m, "alpha", 1), beta = attribute_float(m, "beta", 1);
  if (alpha != 1) y = with_scalar(m, OP(MULTIPLY), y, alpha);
  if (c && beta != 1) c = beta != 0 ? with_scalar(m, OP(MULTIPLY), c, beta) : NULL;
  set_output(m, 0, c ? binary(m, OP(ADD), y, broadcast(m, c, y->shape)) : y);
  return true;
}

static operand *requantize_gemm(mapper *m, const quantization *by) {
  operand *a = gemm_factor(m, 0), *b = gemm_factor(m, 1), *c = optional_input(m, 2);
  float alpha = attribute_float(m, "alpha", 1);
  factors of;
  if (!a || !b || !matrix_factors(a, b, &of)) return NULL;
  if (c && (attribute_float(m, "beta", 1) != alpha || !(c = integer_bias(m, c, &of)))) return NULL;
  return quantized_gemm(m, of.a, of.b, c, alpha, by);
}

/* The rest of what a QuantizeLinear takes in */

static operand *requantize_sum(mapper *m, const quantization *by) {
  const quantized *a = bytes_behind(input_at(m, 0), 0), *b = bytes_behind(input_at(m, 1), 0);
  return a && b ? quantized_sum(m, *a, *b, by) : NULL;
}

static operand *requantize_pool(mapper *m, const quantization *by) {
  const quantized *x = bytes_behind(input_at(m, 0), 0);
  return x ? quantized_average_pool(m, *x, !find_attribute(m, "kernel_shape"), by) : NULL;
}

/* PyTorch's exporter writes a global pooling like this. */
static operand *requantize_mean(mapper *m, const quantization *by) {
  uint32_t rank = input_at(m, 0)->shape.rank;
  axis_set axes = checked_axes(m, optional_integers(m, "axes", 1), rank);
  operand *y = rank > 2 && axes == AXES_FROM(2, rank) ? requantize_pool(m, by) : NULL;
  return !y || attribute_int(m, "keepdims", 1) ? y : drop_axes(m, y, axes);
}

static operand *requantize_parts(mapper *m, const quantization *by) {
  operand **parts = copied_inputs(m);
  for (uint32_t i = 0; i < input_count_of(m); i++) parts[i] = requantize(m, input_at(m, i), by);
  return map_as(m, (stand_in){"Concat"}, input_count_of(m), parts)[0];
}

static operand *fuse(mapper *m, const operand *x, const quantization *by);

/* Quantizing keeps the order, so clipping may follow it. Usually its own range then suffices. */
static operand *requantize_clipped(mapper *m, const quantization *by) {
  bool is_relu = !strcmp(m->call->node->rule->name, "Relu");
  if (!is_faithful(by) || (by->zero && !by->zero->data) || m->call->node->attribute_count)
    return NULL;
  double lowest = by->type == PML_INT8 ? INT8_MIN : 0, highest = lowest + UINT8_MAX;
  double ends[] = {is_relu ? 0 : -INFINITY, INFINITY};
  for (uint32_t i = 0; i < COUNT_OF(ends); i++) {
    const operand *given = optional_input(m, 1 + i);
    if (given && (!given->data || count_of(given) != 1 || given->shape.rank > 1 ||
                  isnan(ends[i] = real_at(given, 0))))
      return NULL;
    float steps = rintf((float)ends[i] / (float)real_at(by->scale, 0));
    ends[i] = fmin(fmax(steps + real_at(zero_of(m, by), 0), lowest), highest);
  }
  operand *y = input_at(m, 0)->shape.rank ? fuse(m, input_at(m, 0), by) : NULL;
  if (!y || (ends[0] == lowest && ends[1] == highest)) return y;
  pml_element_wise_clip1_desc desc = {.min_max_data_type = by->type,
                                      .min = scalar_from_double(by->type, ends[0]),
                                      .max = scalar_from_double(by->type, ends[1])};
  return emit(m, OP(CLIP1), &desc, by->type, y->shape, OPERANDS(y));
}

static const struct fusion {
  const char *name;
  bool (*on_integers)(mapper *m);
  operand *(*requantized)(mapper *m, const quantization *by); /* null if it does not fit */
} fusions[] = {
    {"Add", NULL, requantize_sum},
    {"AveragePool", NULL, requantize_pool},
    {"Clip", NULL, requantize_clipped},
    {"Concat", move_all, requantize_parts},
    {"Conv", convolve_integers, requantize_convolution},
    {"ConvTranspose", convolve_backward, convolve_by_phases},
    {"DepthToSpace", move_first},
    {"Flatten", move_first},
    {"Gather", gather_first},
    {"GatherElements", move_first},
    {"GatherND", move_first},
    {"Gemm", gemm_integers, requantize_gemm},
    {"GlobalAveragePool", NULL, requantize_pool},
    {"GlobalMaxPool", move_greatest},
    {"MatMul", multiply_integers, requantize_matmul},
    {"MaxPool", move_greatest},
    {"Pad", move_padded},
    {"ReduceMean", NULL, requantize_mean},
    {"Relu", NULL, requantize_clipped},
    {"Reshape", move_first},
    {"Resize", move_nearest},
    {"Slice", move_first},
    {"SpaceToDepth", move_first},
    {"Split", move_first},
    {"Squeeze", move_first},
    {"Transpose", transpose_first},
    {"Unsqueeze", move_first},
};

static struct fusion fusion_of(const onnx_node *node) {
  for (size_t i = 0; node->rule && i < COUNT_OF(fusions); i++)
    if (!strcmp(fusions[i].name, node->rule->name)) return fusions[i];
  return (struct fusion){0};
}

bool map_on_integers(mapper *m) {
  bool any = false;
  for (uint32_t i = 0; i < input_count_of(m); i++)
    any |= optional_input(m, i) && optional_input(m, i)->quantized;
  struct fusion found = any ? fusion_of(m->call->node) : (struct fusion){0};
  return found.on_integers && found.on_integers(m);
}

/* A node with other readers would be computed twice. */
static operand *fuse(mapper *m, const operand *x, const quantization *by) {
  if (x->quantized && same_quantization(&x->quantized->by, by) && is_faithful(by))
    return x->quantized->values;
  const call *maker = x->maker;
  if (!maker || maker->outputs[0] != x || maker->node->reader_count != 1 ||
      x->type != PML_FLOAT32 || !count_of(x) || m->depth == ONNX_NESTING_LIMIT)
    return NULL;
  struct fusion found = fusion_of(maker->node);
  if (!found.requantized) return NULL;
  call *site = m->call;
  m->call = (call *)maker;
  m->depth++;
  operand *result = found.requantized(m, by);
  m->depth--;
  m->call = site;
  return result;
}

operand *requantize(mapper *m, operand *x, const quantization *by) {
  bool fits = is_8_bit(by->type) && is_per_tensor(by) && by->scale->type == x->type;
  operand *fused = fits ? fuse(m, x, by) : NULL;
  return fused ? fused : quantize(m, x, by);
}
