/* Quantized layers at the sizes that reach tuned kernels, and the chains that models make of them.
 */
#include "conformance/cases/compose.h"
#include "conformance/cases/quantized.h"
#include "conformance/cases/scenario.h"

#define OP(name) PML_OPERATOR_##name

typedef struct quantized_view {
  view steps;
  quantization q;
} quantized_view;

/* Counts the variants of the two types apart, so that the quick level sees more forms. */
static uint32_t turn(const draft *d) {
  return d->variant + (d->type == PML_INT8 || d->type == PML_FLOAT16);
}

static quantization_style layer_style(draft *d) {
  quantization_style style = pick_style(d);
  style.as_in_files |= d->variant % 4 != 1;
  return style;
}

static quantized_view quantized_input(draft *d, const quantization_style *style, view layout,
                                      bool by_row) {
  view steps = add_value(d, VALUE_VARIABLE, layout, any_steps(d, style, layout.type));
  shape s = parameter_shape(layout.shape, layout.shape.rank - 2, by_row);
  return (quantized_view){steps, input_quantization(d, style, layout.type, s)};
}

/* Weights that change get a second run. */
static view stored_steps(draft *d, const quantization_style *style, pml_data_type type, shape s) {
  view steps =
      add_value(d, weight_kind_by_variant(d), dense_view(type, s), any_steps(d, style, type));
  if (value_of(d, steps)->kind == VALUE_VARIABLE) d->test->runs = 2;
  return steps;
}

static view byte_weights(draft *d, const quantization_style *style, shape s) {
  return stored_steps(d, style, one_in(d, 3) ? PML_UINT8 : PML_INT8, s);
}

static quantized_view finish_product(draft *d, const quantization_style *style,
                                     const quantized_view *x, view weights, view result) {
  bool convolves = has(d, "filter");
  uint32_t axis = convolves ? 1 : result.shape.rank - 1;
  size_t terms =
      convolves ? shape_count(&weights.shape) / weights.shape.sizes[0] : x->steps.shape.sizes[axis];
  attach(d, convolves ? "input" : "a", x->steps);
  attach(d, convolves ? "filter" : "b", weights);
  shape s = parameter_shape(result.shape, axis, !one_in(d, 3));
  quantization b = weight_quantization(d, style, weights.type, s);
  quantization y = attach_product_parameters(d, style, &x->q, &b, &result, terms);
  return (quantized_view){finish_node(d, result), y};
}

static quantized_view multiply(draft *d, const quantization_style *style, pml_operator_type type,
                               const quantized_view *x, uint32_t n, bool shares_weights) {
  shape s = x->steps.shape, result = s;
  s.sizes[s.rank - 2] = s.sizes[s.rank - 1];
  s.sizes[s.rank - 1] = result.sizes[s.rank - 1] = n;
  view b = byte_weights(d, style, shares_weights ? SHAPE(s.sizes[s.rank - 2], n) : s);
  if (one_in(d, 3)) b = view_flip(b);
  begin_node(d, type);
  return finish_product(d, style, x, shares_weights ? view_broadcast(b, s) : b,
                        dense_view(product_type(d, style), result));
}

static void product(draft *d, uint32_t batch, uint32_t m, uint32_t k, uint32_t n) {
  static const pml_operator_type types[] = {OP(MATRIX_MULTIPLY_INTEGER),
                                            OP(QUANTIZED_LINEAR_MATRIX_MULTIPLY),
                                            OP(MATRIX_MULTIPLY_INTEGER_TO_FLOAT)};
  quantization_style style = layer_style(d);
  quantized_view x =
      quantized_input(d, &style, dense_view(d->type, SHAPE(1, batch, m, k)), one_in(d, 4));
  if (d->variant && one_in(d, 5)) x.steps = view_flip(x.steps);
  multiply(d, &style, types[turn(d) % COUNT_OF(types)], &x, n, batch > 1 && one_in(d, 3));
}

static void matmul_tiles(draft *d) {
  uint32_t m = size_in(d, 13, 260), k = size_in(d, 30, 400);
  product(d, 1, m, k, size_in(d, 30, 200));
}

static void matmul_whole_tiles(draft *d) {
  uint32_t m = 64 * between(d, 1, 3), k = 64 * between(d, 1, 4);
  product(d, 1, m, k, 64 * between(d, 1, 3));
}

static void matmul_cache_blocks(draft *d) {
  uint32_t sizes[3] = {size_in(d, 20, 50)}, first = d->variant / 2;
  sizes[1] = size_in(d, 1030, 3100);
  sizes[2] = size_in(d, 130, 300);
  product(d, 1, sizes[first % 3], sizes[(first + 1) % 3], sizes[(first + 2) % 3]);
}

static void matmul_batches(draft *d) {
  uint32_t batch = between(d, 3, 12), m = size_in(d, 3, 70), k = size_in(d, 9, 70);
  product(d, batch, m, k, size_in(d, 9, 70));
}

static void matrix_vector(draft *d) {
  uint32_t m = d->variant < 2 ? 1 : PICK(d, uint32_t, 1, 1, 2, 3, 4, 7), k = size_in(d, 250, 1100);
  product(d, 1, m, k, d->variant % 6 == 5 ? between(d, 1, 4) : size_in(d, 100, 530));
}

/* Every term is 255 * 255 or its negative, and there are enough of them to pass 32 bits. */
static void wrapping_sum(draft *d) {
  uint32_t k = between(d, 33100, 36000);
  begin_node(d, OP(MATRIX_MULTIPLY_INTEGER));
  for (uint32_t side = 0; side < 2; side++) {
    pml_data_type type = side && d->variant % 2 == 0 ? PML_INT8 : d->type;
    double low = type == PML_INT8 ? -128 : 0, steps = low + 255 * between(d, 0, 1);
    value_kind kind = side ? weight_kind_by_variant(d) : VALUE_VARIABLE;
    view layout = dense_view(type, side ? SHAPE(k, 3) : SHAPE(2, k));
    attach(d, side ? "b" : "a", add_value(d, kind, layout, LITERALS(d, steps)));
    attach(d, side ? "b_zero_point" : "a_zero_point",
           add_value(d, kind, dense_view(type, SHAPE(1, 1)), LITERALS(d, 2 * low + 255 - steps)));
  }
  finish_node(d, dense_view(PML_INT32, SHAPE(2, 3)));
}

static quantized_view image(draft *d, const quantization_style *style, uint32_t channels,
                            uint32_t side, bool channels_last) {
  uint32_t batch = d->variant % 3 == 2 ? 2 : 1, height = size_in(d, side / 2, side);
  shape s = SHAPE(batch, channels, height, size_in(d, side / 2, side));
  return quantized_input(d, style, (channels_last ? channels_last_view : dense_view)(d->type, s),
                         false);
}

static quantized_view convolve_steps(draft *d, const quantization_style *style,
                                     pml_operator_type type, const quantized_view *x,
                                     uint32_t features, uint32_t window, convolution how) {
  shape s = SHAPE(features, x->steps.shape.sizes[1] / how.groups, window, window);
  view filter = byte_weights(d, style, s);
  begin_node(d, type);
  view result = set_convolution(d, product_type(d, style), x->steps.shape, s, how);
  return finish_product(d, style, x, filter, result);
}

static void layer(draft *d, uint32_t channels, uint32_t side, uint32_t features, uint32_t window,
                  convolution how) {
  quantization_style style = layer_style(d);
  how.channels_last = !one_in(d, 3);
  quantized_view x = image(d, &style, channels, side, how.channels_last);
  convolve_steps(d, &style,
                 turn(d) % 3 == 1 ? OP(CONVOLUTION_INTEGER) : OP(QUANTIZED_LINEAR_CONVOLUTION), &x,
                 features, window, how);
}

static void pointwise(draft *d) {
  uint32_t channels = channel_count(d, 16, 260), features = channel_count(d, 16, 130);
  layer(d, channels, 20, features, 1, (convolution){one_in(d, 4) ? 2 : 1, 0, 1});
}

static void windowed(draft *d) {
  uint32_t channels = channel_count(d, 16, 130), features = channel_count(d, 16, 96);
  uint32_t window = PICK(d, uint32_t, 3, 3, 3, 3, 2, 5), stride = one_in(d, 3) ? 2 : 1;
  layer(d, channels, 18, features, window, (convolution){stride, one_in(d, 6) ? 0 : window / 2, 1});
}

static void stem(draft *d) {
  uint32_t window = one_in(d, 2) ? 7 : 3, features = channel_count(d, 16, 64);
  layer(d, PICK(d, uint32_t, 3, 3, 3, 1, 4), 66, features, window, (convolution){2, window / 2, 1});
}

static void depthwise(draft *d) {
  uint32_t channels = channel_count(d, 16, 150), window = PICK(d, uint32_t, 3, 3, 3, 5, 7);
  uint32_t stride = between(d, 1, 2), multiplier = d->variant % 8 == 7 ? 2 : 1;
  layer(d, channels, 30, multiplier * channels, window,
        (convolution){stride, window / 2, channels});
}

static void grouped(draft *d) {
  uint32_t groups = PICK(d, uint32_t, 2, 4, 8), each = PICK(d, uint32_t, 3, 4, 8, 16, 18);
  uint32_t window = one_in(d, 3) ? 1 : 3;
  layer(d, groups * each, 18, groups * each, window, (convolution){1, window / 2, groups});
}

/* Only the last rounding of a chain may be inexact: the reference loses sight of what follows one
 * that lies near a tie. */
static const quantization_style chain_style = {true, false, true, PML_FLOAT32};

static quantization last_quantization(draft *d, const view *x, double step) {
  quantization_style style = chain_style;
  style.exact = one_in(d, 3);
  return make_quantization(d, &style, d->type, parameter_shape(x->shape, 0, false), step,
                           one_in(d, 3) ? ZERO_AT_LOWEST : ZERO_NEAR_MIDDLE);
}

static quantized_view chained(draft *d, const quantized_view *x, uint32_t features, uint32_t window,
                              uint32_t groups) {
  return convolve_steps(d, &chain_style, OP(QUANTIZED_LINEAR_CONVOLUTION), x, features, window,
                        (convolution){1, window / 2, groups});
}

static void attach_operand(draft *d, const char *field, const quantized_view *x) {
  attach(d, field, x->steps);
  attach_quantization(d, field, &x->q);
}

static quantized_view finish_quantized(draft *d, shape s, quantization q) {
  attach_quantization(d, "output", &q);
  return (quantized_view){finish_node(d, dense_view(q.type, s)), q};
}

static quantized_view add_steps(draft *d, const quantized_view *a, const quantized_view *b) {
  quantization q = last_quantization(d, &a->steps, a->q.step + b->q.step);
  bool swapped = one_in(d, 2);
  begin_node(d, OP(ELEMENT_WISE_QUANTIZED_LINEAR_ADD));
  attach_operand(d, "a", swapped ? b : a);
  attach_operand(d, "b", swapped ? a : b);
  return finish_quantized(d, a->steps.shape, q);
}

static void global_average(draft *d, const quantized_view *x) {
  shape s = x->steps.shape;
  quantization q = last_quantization(d, &x->steps, x->q.step / 2);
  begin_node(d, OP(QUANTIZED_LINEAR_AVERAGE_POOLING));
  attach_operand(d, "input", x);
  set_list(d, "window_size", 2, s.sizes + 2);
  set_each(d, "strides", 2, 1);
  set_each(d, "dilations", 2, 1);
  set_each(d, "start_padding", 2, 0);
  set_each(d, "end_padding", 2, 0);
  finish_quantized(d, SHAPE(s.sizes[0], s.sizes[1], 1, 1), q);
}

static void residual_block(draft *d) {
  uint32_t channels = channel_count(d, 16, 70), inner = channel_count(d, 16, 48);
  quantized_view x = image(d, &chain_style, channels, 18, false);
  if (d->variant % 2) {
    x = chained(d, &x, channels, 1, 1);
    x.steps = max_pool(d, x.steps, (uint32_t[]){3, 3}, (uint32_t[]){2, 2});
  }
  bool inverted = turn(d) % 2;
  quantized_view y = chained(d, &x, inner, 1, 1);
  y = chained(d, &y, inner, 3, inverted ? inner : 1);
  y = chained(d, &y, channels, 1, 1);
  y = add_steps(d, &y, &x);
  if (d->variant % 3 == 2) return;
  exposed(d, y.steps);
  global_average(d, &y);
}

static view convert(draft *d, pml_operator_type type, view x, const quantization *q) {
  begin_node(d, type);
  attach(d, "input", x);
  attach(d, "scale", view_broadcast(q->scale, x.shape));
  if (q->has_zero_point) attach(d, "zero_point", view_broadcast(q->zero_point, x.shape));
  return finish_node(d, dense_view(x.type == PML_FLOAT32 ? q->type : PML_FLOAT32, x.shape));
}

/* A float activation between a layer and the next quantization. */
static void activated_layer(draft *d) {
  quantized_view x = image(d, &chain_style, channel_count(d, 16, 64), 16, false);
  uint32_t features = channel_count(d, 16, 64);
  quantized_view y =
      turn(d) % 3 == 2
          ? multiply(d, &chain_style, OP(QUANTIZED_LINEAR_MATRIX_MULTIPLY), &x, features, true)
          : chained(d, &x, features, one_in(d, 2) ? 1 : 3, 1);
  view real = convert(d, OP(ELEMENT_WISE_DEQUANTIZE_LINEAR), y.steps, &y.q);
  real = one_in(d, 2)
             ? binary(d, OP(ELEMENT_WISE_MULTIPLY), unary(d, OP(ACTIVATION_SIGMOID), real), real)
             : unary(d, one_in(d, 2) ? OP(ACTIVATION_RELU) : OP(ACTIVATION_GELU), real);
  quantization q = last_quantization(d, &real, y.q.step);
  convert(d, OP(ELEMENT_WISE_QUANTIZE_LINEAR), real, &q);
}

/* The scale and the zero point of a are results. */
static void dynamic_layer(draft *d) {
  uint32_t m = d->variant % 2 ? 1 : size_in(d, 5, 70), k = size_in(d, 30, 200);
  view real = add_value(d, VALUE_VARIABLE, dense_view(PML_FLOAT32, SHAPE(1, m, k)), UNIFORM(-1, 3));
  quantized_view x = {.q = {d->type, .has_zero_point = true}};
  begin_node(d, OP(DYNAMIC_QUANTIZE_LINEAR));
  attach(d, "input", real);
  x.q.scale = produce(d, "output_scale", dense_view(PML_FLOAT32, SHAPE(1, 1, 1)));
  x.q.zero_point = produce(d, "output_zero_point", dense_view(d->type, SHAPE(1, 1, 1)));
  x.steps = finish_node(d, dense_view(d->type, real.shape));
  for (uint32_t count = between(d, 1, 3); count--;) {
    view y = multiply(d, &chain_style, OP(MATRIX_MULTIPLY_INTEGER_TO_FLOAT), &x, k, true).steps;
    if (count == 0) binary(d, OP(ELEMENT_WISE_ADD), y, real);
    if (count == 1) unary(d, OP(ACTIVATION_GELU), y);
  }
  d->test->runs = 2;
}

typedef struct blocking {
  pml_data_type type;
  uint32_t size, k;
  bool allow_int8_a;
} blocking;

/* One in four has a ragged last block, and one in eight a single block for each row. */
static blocking pick_blocking(draft *d, uint32_t most) {
  blocking how = {PICK(d, pml_data_type, PML_UINT4, PML_UINT4, PML_INT4, PML_UINT8, PML_INT8)};
  how.size = PICK(d, uint32_t, 16, 32, 32, 32, 64, 128, 256);
  if (!d->variant) how = (blocking){PML_UINT4, 32};
  how.k = how.size * between(d, 1, most / how.size);
  if (d->variant && one_in(d, 4)) how.k -= between(d, 1, how.size - 1);
  if (d->variant && one_in(d, 8)) how.size = how.k;
  how.allow_int8_a = (turn(d) + d->variant / 4) % 2;
  return how;
}

static view blockwise_input(draft *d, const blocking *how, uint32_t batch, uint32_t m) {
  shape s = SHAPE(batch, m, how->k);
  if (how->allow_int8_a && !one_in(d, 3)) return variable(d, s, block_signs(d, s, how->size));
  return variable(d, s, m > 4 ? with_specials(d, UNIFORM(-2, 2), 16 * how->k) : UNIFORM(-2, 2));
}

static view blockwise(draft *d, const blocking *how, view x, uint32_t n) {
  quantization_style style = layer_style(d);
  view b = stored_steps(d, &style, how->type, SHAPE(1, n, x.shape.sizes[2]));
  shape result = SHAPE(x.shape.sizes[0], x.shape.sizes[1], n);
  begin_node(d, OP(BLOCKWISE_GEMM));
  attach(d, "a", x);
  attach(d, "b", b);
  attach_blocks(d, &style, &b, how->size);
  set(d, "allow_int8_a", how->allow_int8_a);
  if (one_in(d, 3)) attach(d, "c", view_broadcast(weights(d, SHAPE(n), UNIFORM(-1, 1)), result));
  return finish_node(d, dense_view(x.type, result));
}

static void blockwise_token(draft *d) {
  blocking how = pick_blocking(d, 2100);
  uint32_t m = d->variant < 4 ? 1 : PICK(d, uint32_t, 1, 1, 1, 2, 3, 4, 7);
  view x = blockwise_input(d, &how, 1, m);
  blockwise(d, &how, x, size_in(d, 10, MIN(400, 200000 / how.k)));
}

static void blockwise_prompt(draft *d) {
  blocking how = pick_blocking(d, 600);
  uint32_t batch = d->variant % 5 == 4 ? 3 : 1;
  view x = blockwise_input(d, &how, batch, size_in(d, 8, PICK(d, uint32_t, 40, 90, 270) / batch));
  blockwise(d, &how, x, size_in(d, 30, 200));
}

/* The gated layer of a decoder, with its residual. */
static void blockwise_layer(draft *d) {
  blocking how = pick_blocking(d, 260);
  view x = blockwise_input(d, &how, 1, turn(d) % 2 ? size_in(d, 2, 40) : 1);
  uint32_t inner = 32 * between(d, 1, 8);
  view gate = blockwise(d, &how, x, inner);
  gate = binary(d, OP(ELEMENT_WISE_MULTIPLY), gate, unary(d, OP(ACTIVATION_SIGMOID), gate));
  view hidden = binary(d, OP(ELEMENT_WISE_MULTIPLY), gate, blockwise(d, &how, x, inner));
  if (one_in(d, 2)) exposed(d, hidden);
  binary(d, OP(ELEMENT_WISE_ADD), blockwise(d, &how, hidden, how.k), x);
}

#define BLOCKWISE_TYPES (SINGLE | HALF | BFLOAT)
const scenario quantized_scenarios[] = {
    {"quantized/matmul-tiles", BYTE_TYPES, 2, 18, matmul_tiles},
    {"quantized/matmul-whole-tiles", BYTE_TYPES, 1, 6, matmul_whole_tiles},
    {"quantized/matmul-cache-blocks", BYTE_TYPES, 0, 6, matmul_cache_blocks},
    {"quantized/matmul-batches", BYTE_TYPES, 1, 9, matmul_batches},
    {"quantized/matmul-vector", BYTE_TYPES, 1, 12, matrix_vector},
    {"quantized/matmul-wrapping", BYTE_TYPES, 0, 2, wrapping_sum},
    {"quantized/convolution-pointwise", BYTE_TYPES, 1, 12, pointwise},
    {"quantized/convolution-window", BYTE_TYPES, 1, 16, windowed},
    {"quantized/convolution-stem", BYTE_TYPES, 1, 8, stem},
    {"quantized/convolution-depthwise", BYTE_TYPES, 1, 16, depthwise},
    {"quantized/convolution-grouped", BYTE_TYPES, 1, 8, grouped},
    {"quantized/chain-residual", BYTE_TYPES, 1, 12, residual_block},
    {"quantized/chain-activation", BYTE_TYPES, 1, 9, activated_layer},
    {"quantized/chain-dynamic", BYTE_TYPES, 1, 8, dynamic_layer},
    {"quantized/blockwise-token", BLOCKWISE_TYPES, 2, 40, blockwise_token},
    {"quantized/blockwise-prompt", BLOCKWISE_TYPES, 2, 32, blockwise_prompt},
    {"quantized/blockwise-layer", BLOCKWISE_TYPES, 1, 12, blockwise_layer},
    {0}};
