/* Sizes at which providers switch to their tuned kernels. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

static content activations(const draft *d, size_t terms) {
  return d->variant < 2 ? UNIFORM(-2, 2) : with_specials(d, UNIFORM(-2, 2), 16 * terms);
}

static void finish_product(draft *d) {
  if ((d->variant + d->type) % 3 == 0)
    make_whole(d);
  else
    maybe_fuse(d);
}

static void product(draft *d, uint32_t batch, uint32_t m, uint32_t k, uint32_t n) {
  view a = variable(d, SHAPE(1, batch, m, k), activations(d, k));
  view b = weights(d, SHAPE(1, batch, k, n), balanced(k));
  if (d->variant && one_in(d, 4)) a = view_flip(a);
  if (one_in(d, 2)) b = view_flip(b);
  if (one_in(d, 3)) {
    matmul(d, a, b, NULL);
  } else {
    view c = one_in(d, 3) ? variable(d, SHAPE(m, n), UNIFORM(-1, 1))
                          : weights(d, SHAPE(n), UNIFORM(-1, 1));
    matmul(d, a, b, &c);
  }
  finish_product(d);
}

static void gemm_tiles(draft *d) {
  uint32_t m = size_in(d, 13, 200), k = size_in(d, 30, 400);
  product(d, 1, m, k, size_in(d, 30, 260));
}

static void gemm_matrix_units(draft *d) {
  uint32_t m = 64 * between(d, 1, 3), k = 64 * between(d, 1, 4), n = 64 * between(d, 1, 3);
  product(d, 1, m + (d->variant % 4 == 3 ? 8 : 0), k, n + (d->variant % 3 == 2 ? 24 : 0));
  for (uint32_t id = 0; d->variant < 2 && id < d->test->values.count; id++)
    d->test->values.items[id].offset = 0;
}

static void gemm_cache_blocks(draft *d) {
  uint32_t sizes[3] = {size_in(d, 20, 50)};
  sizes[1] = size_in(d, 1030, 2100);
  sizes[2] = size_in(d, 270, 530);
  uint32_t turn = d->variant % 3;
  product(d, 1, sizes[turn], sizes[(turn + 1) % 3], sizes[(turn + 2) % 3]);
}

static void gemm_batches(draft *d) {
  uint32_t batch = between(d, 5, 14), m = size_in(d, 9, 70), k = size_in(d, 9, 70);
  product(d, batch, m, k, size_in(d, 9, 70));
}

static void matrix_vector(draft *d) {
  uint32_t few = d->variant < 2 ? 1 : PICK(d, uint32_t, 1, 1, 2, 3, 4);
  uint32_t k = size_in(d, 250, 1100), many = size_in(d, 100, 530);
  bool upright = d->variant % 3 == 2;
  product(d, 1, upright ? many : few, k, upright ? few : many);
}

static void split_k(draft *d) {
  uint32_t m = size_in(d, 5, 20), k = size_in(d, 4096, 12000);
  product(d, 1, m, k, size_in(d, 5, 20));
}

static void half_arithmetic(draft *d) {
  d->test->flags |= PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION;
  view a = variable(d, SHAPE(size_in(d, 60, 130), 32), UNIFORM(-1, 2));
  matmul(d, a, weights(d, SHAPE(32, size_in(d, 60, 130)), UNIFORM(-0.1, 0.3)), NULL);
}

static view image(draft *d, uint32_t channels, uint32_t side, size_t terms, convolution *how) {
  uint32_t batch = d->variant % 3 == 2 ? 2 : 1, height = size_in(d, side / 2, side);
  shape s = SHAPE(batch, channels, height, size_in(d, side / 2, side));
  how->channels_last = one_in(d, 2);
  view layout = (how->channels_last ? channels_last_view : dense_view)(d->type, s);
  return add_value(d, VALUE_VARIABLE, layout, activations(d, terms));
}

static void layer(draft *d, uint32_t channels, uint32_t side, uint32_t features, uint32_t window,
                  convolution how) {
  view x = image(d, channels, side, channels / how.groups * window * window, &how);
  convolution_layer(d, x, features, window, how);
  finish_product(d);
}

static void winograd(draft *d) {
  uint32_t channels = channel_count(d, 32, 96), features = channel_count(d, 32, 96);
  layer(d, channels, 30, features, 3, (convolution){1, !unusual(d, 5), 1});
}

/* Long and dilated filters along one axis, over silence, a signal and some outliers. */
static void sound(draft *d) {
  uint32_t channels = channel_count(d, 24, 64), length = between(d, 150, 300);
  uint32_t taps = between(d, 3, 12), gap = d->variant % 2 * between(d, 1, 5);
  uint32_t count = channels * length, silence = between(d, 0, length / 4);
  double *values = NEW(d->pool, double, count);
  for (uint32_t i = 0; i < count; i++)
    values[i] = i % length < silence ? 0 : real_between(d, -1, 1);
  for (uint32_t i = 0; i < d->variant % 3; i++)
    values[between(d, 0, count - 1)] = ldexp(1, (int)between(d, 2, 12));
  view x = variable(d, SHAPE(1, channels, length), literals(d, count, values));
  convolution how = {1, taps / 2 * (gap + 1), 1, .channels_last = one_in(d, 2), .gap = gap};
  convolution_layer(d, x, channel_count(d, 24, 64), taps, how);
  finish_product(d);
}

/* Sets a square of pixels of a planar image, in every channel or in one. */
static void paint(draft *d, double *values, shape s, uint32_t side, double value) {
  uint32_t height = s.sizes[2], width = s.sizes[3];
  uint32_t top = between(d, 0, height - side), left = between(d, 0, width - side);
  uint32_t first = one_in(d, 2) ? between(d, 0, s.sizes[1] - 1) : 0;
  for (uint32_t channel = first; channel < (first ? first + 1 : s.sizes[1]); channel++)
    for (uint32_t i = 0; i < side * side; i++)
      values[(channel * height + top + i / side) * width + left + i % side] = value;
}

/* What lies outside an output's window must not reach it: outliers, masks, infinities and NaN. */
static void winograd_windows(draft *d) {
  enum { OUTLIERS, MASK, SPECIALS, STEPS, KIND_COUNT };
  uint32_t kind = d->variant % KIND_COUNT, channels = between(d, 32, 48);
  uint32_t height = between(d, 21, 28);
  shape s = SHAPE(1, channels, height, between(d, 21, 28));
  uint32_t count = (uint32_t)shape_count(&s);
  double *values = NEW(d->pool, double, count);
  for (uint32_t i = 0; i < count && kind != MASK; i++)
    values[i] = kind == STEPS ? real_between(d, 0.9, 1) : fmax(real_between(d, -2, 2), 0);
  for (uint32_t i = 0; i < 3; i++) {
    uint32_t most_bits = d->type == PML_FLOAT16 ? 12 : 15 << i << i / 2;
    double outlier = ldexp(one_in(d, 2) ? 1 : -1, (int)between(d, 2, most_bits));
    if (kind == OUTLIERS) paint(d, values, s, 1, outlier);
    if (kind == MASK) paint(d, values, s, 1 + 2 * i, 1);
    if (kind == SPECIALS) paint(d, values, s, 1, i == 0 ? NAN : outlier * INFINITY);
    if (kind == STEPS) paint(d, values, s, 7, real_between(d, 2, 8 << i));
  }
  view x = variable(d, s, literals(d, count, values));
  content taps = kind == MASK || kind == STEPS ? UNIFORM(0.9, 1) : balanced(9 * channels);
  view filter = weights(d, SHAPE(channel_count(d, 32, 48), channels, 3, 3), taps);
  convolve(d, x, filter, NULL, (convolution){1, 1, 1});
}

static void pointwise(draft *d) {
  uint32_t channels = channel_count(d, 16, 260), features = channel_count(d, 16, 130);
  layer(d, channels, 20, features, 1, (convolution){one_in(d, 4) ? 2 : 1, 0, 1});
}

static void strided(draft *d) {
  uint32_t channels = channel_count(d, 16, 64), features = channel_count(d, 16, 96);
  layer(d, channels, 30, features, 3, (convolution){2, 1, 1});
}

static void stem(draft *d) {
  uint32_t window = one_in(d, 2) ? 7 : 3, features = channel_count(d, 16, 64);
  layer(d, 3, 66, features, window, (convolution){2, window / 2, 1});
}

static void depthwise(draft *d) {
  uint32_t channels = channel_count(d, 16, 130), window = PICK(d, uint32_t, 3, 3, 3, 5, 7);
  uint32_t stride = between(d, 1, 2);
  layer(d, channels, 30, channels, window, (convolution){stride, window / 2, channels});
}

static void grouped(draft *d) {
  uint32_t groups = PICK(d, uint32_t, 2, 4, 8), each = PICK(d, uint32_t, 4, 8, 16, 18);
  layer(d, groups * each, 18, groups * each, 3, (convolution){1, 1, groups});
}

static void transposed(draft *d) {
  uint32_t channels = channel_count(d, 16, 48), features = channel_count(d, 16, 48);
  uint32_t window = between(d, 2, 4);
  layer(d, channels, 14, features, window, (convolution){2, window > 2, 1, true});
}

static void reduced_precision(draft *d) {
  static void (*const products[])(draft *) = {gemm_tiles, strided, stem, pointwise, winograd};
  d->test->flags |= PML_EXECUTION_ALLOW_REDUCED_PRECISION;
  products[d->variant % COUNT_OF(products)](d);
}

static void long_rows(draft *d) {
  static const pml_operator_type types[] = {PML_OPERATOR_REDUCE,
                                            PML_OPERATOR_ACTIVATION_SOFTMAX1,
                                            PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1,
                                            PML_OPERATOR_ARGMAX,
                                            PML_OPERATOR_CUMULATIVE_SUMMATION,
                                            PML_OPERATOR_TOP_K1,
                                            PML_OPERATOR_ACTIVATION_LOG_SOFTMAX1};
  uint32_t height = PICK(d, uint32_t, 1, 1, 2, 5);
  shape s = SHAPE(size_in(d, 4097, 100000 / height));
  if (height > 1) s = SHAPE(height, s.sizes[0]);
  add_node_over(d, types[d->variant % COUNT_OF(types)], s);
}

static void wide_recurrence(draft *d) {
  static const pml_operator_type types[] = {PML_OPERATOR_LSTM, PML_OPERATOR_GRU, PML_OPERATOR_RNN};
  d->budget = 100000;
  add_random_node(d, types[d->variant % COUNT_OF(types)]);
}

const scenario kernel_scenarios[] = {
    {"kernel/gemm-tiles", FLOAT_TYPES, 2, 16, gemm_tiles},
    {"kernel/gemm-matrix-units", SINGLE | HALF | BFLOAT, 2, 12, gemm_matrix_units},
    {"kernel/gemm-cache-blocks", FLOAT_TYPES, 1, 6, gemm_cache_blocks},
    {"kernel/gemm-batches", FLOAT_TYPES, 1, 8, gemm_batches},
    {"kernel/matrix-vector", FLOAT_TYPES, 2, 12, matrix_vector},
    {"kernel/split-k", FLOAT_TYPES, 1, 8, split_k},
    {"kernel/half-arithmetic", SINGLE | HALF, 1, 4, half_arithmetic},
    {"kernel/reduced-precision", SINGLE, 3, 15, reduced_precision},
    {"kernel/winograd", FLOAT_TYPES, 1, 12, winograd},
    {"kernel/winograd-windows", SINGLE | HALF, 4, 24, winograd_windows},
    {"kernel/sound", SINGLE | HALF, 2, 24, sound},
    {"kernel/pointwise", FLOAT_TYPES, 1, 8, pointwise},
    {"kernel/strided", FLOAT_TYPES, 1, 8, strided},
    {"kernel/stem", FLOAT_TYPES, 1, 8, stem},
    {"kernel/depthwise", FLOAT_TYPES, 2, 16, depthwise},
    {"kernel/grouped", FLOAT_TYPES, 1, 8, grouped},
    {"kernel/transposed", FLOAT_TYPES, 1, 8, transposed},
    {"kernel/long-rows", FLOAT_TYPES, 6, 28, long_rows},
    {"kernel/wide-recurrence", FLOAT_TYPES, 1, 9, wide_recurrence},
    {0}};
