/* Gemm and Convolution. */
#include "conformance/reference/families.h"

/* Winograd's method mixes the inputs and the weights of a window, whichever of them meet. */
enum { WINOGRAD_ULPS = 64 };

/* Folding a later scale into 16-bit weights rounds each of them again. */
static number product_sum(const evaluation *e, sum total, bool whole) {
  if (whole) return whole_sum_result(e->precision, &total);
  if (e->allowed.fusion && data_type_is_16_bit_float(e->output->type) && isfinite(total.magnitude))
    total.inherited += data_type_epsilon(e->output->type) / 2 * total.magnitude;
  return sum_result(e->precision, &total);
}

/* A copy whose rows run along the last axis or, if `transpose`, along the one before it. */
static const number *contiguous_rows(arena *scratch, const array *matrices, bool transpose) {
  if (!transpose) return matrices->items;
  rows r = rows_over(scratch, &matrices->shape, 1u << (matrices->shape.rank - 2));
  number *copy = NEW(scratch, number, matrices->count);
  for (size_t row = 0; row < r.count; row++)
    for (size_t i = 0; i < r.length; i++) copy[row * r.length + i] = *row_at(matrices, &r, row, i);
  return copy;
}

void evaluate_gemm(const evaluation *e) {
  const pml_gemm_desc *gemm = e->desc->desc;
  const precision *p = e->precision;
  const shape *out = &e->output->shape;
  size_t m = out->sizes[out->rank - 2], n = out->sizes[out->rank - 1];
  size_t k = e->input->shape.sizes[out->rank - (gemm->trans_a ? 2 : 1)];
  const number *a = contiguous_rows(e->scratch, e->input, gemm->trans_a);
  const number *b = contiguous_rows(e->scratch, e->inputs[1], !gemm->trans_b);
  bool whole = gemm->alpha == 1 && gemm->beta == 1 && e->whole;
  for (size_t at = 0; at < e->output->count; at++) {
    const number *row = a + at / n * k, *column = b + (at / (m * n) * n + at % n) * k;
    sum total = {0};
    for (size_t i = 0; i < k; i++) sum_add_product(&total, &row[i], &column[i]);
    number result = number_multiply(p, number_exact(gemm->alpha), product_sum(e, total, whole));
    if (e->inputs[2]) {
      /* C may be where the accumulation starts. */
      sum start = {.count = k};
      sum_add(&start, number_multiply(p, number_exact(gemm->beta), e->inputs[2]->items[at]));
      result = number_add(p, result, product_sum(e, start, whole));
    }
    e->output->items[at] = result;
  }
}

/* One input position that feeds an output position, and the filter position that weights it. */
typedef struct tap {
  size_t input, filter;
} tap;

static shape spatial_shape(const array *a) {
  shape result = {a->shape.rank - 2};
  for (uint32_t axis = 0; axis < result.rank; axis++) result.sizes[axis] = a->shape.sizes[axis + 2];
  return result;
}

/* Negative if filter position j brings nothing to output position o. */
static int64_t source_position(const pml_convolution_desc *c, uint32_t axis, int64_t o, int64_t j) {
  int64_t stride = c->strides[axis], reach = j * c->dilations[axis] - c->start_padding[axis];
  if (c->direction == PML_CONVOLUTION_FORWARD) return o * stride + reach;
  return (o - reach) % stride ? -1 : (o - reach) / stride;
}

static size_t find_taps(const evaluation *e, const uint32_t *position, tap *taps) {
  const pml_convolution_desc *c = e->desc->desc;
  shape image = spatial_shape(e->input), window = spatial_shape(e->inputs[1]);
  uint32_t j[PML_MAX_RANK] = {0};
  size_t count = 0;
  do {
    uint32_t source[PML_MAX_RANK], weight[PML_MAX_RANK];
    bool inside = true;
    for (uint32_t axis = 0; axis < image.rank; axis++) {
      int64_t at = source_position(c, axis, position[axis], j[axis]);
      inside = inside && at >= 0 && at < image.sizes[axis];
      source[axis] = (uint32_t)at;
      weight[axis] =
          c->mode == PML_CONVOLUTION_MODE_CONVOLUTION ? window.sizes[axis] - 1 - j[axis] : j[axis];
    }
    if (inside)
      taps[count++] = (tap){index_position(&image, source), index_position(&window, weight)};
  } while (index_next(&window, j));
  return count;
}

static bool suits_winograd(const evaluation *e) {
  const pml_convolution_desc *c = e->desc->desc;
  if (!e->allowed.meta_commands) return false;
  shape window = spatial_shape(e->inputs[1]), image = spatial_shape(e->input);
  uint32_t last = window.rank - 1;
  /* A transposed convolution is a forward one for each phase of its output. */
  bool has_unit_stride = c->strides[last] == 1 || c->direction != PML_CONVOLUTION_FORWARD;
  if (shape_count(&image) == image.sizes[last] && window.sizes[last] >= 3 && has_unit_stride)
    return true;
  bool suits = c->dimension_count == 2;
  for (uint32_t axis = 0; suits && axis < 2; axis++)
    suits = e->inputs[1]->shape.sizes[axis + 2] == 3 && c->strides[axis] == 1 &&
            c->dilations[axis] == 1;
  return suits;
}

/* Where the weights of one output channel lie: one window for each input channel of its group. */
typedef struct filter_row {
  const number *first;
  size_t channel_stride, channel_count, first_channel;
} filter_row;

static filter_row filter_row_of(const evaluation *e, size_t m) {
  const pml_convolution_desc *c = e->desc->desc;
  const array *filter = e->inputs[1];
  size_t window = shape_product(&filter->shape, 2, filter->shape.rank);
  size_t channels = e->input->shape.sizes[1] / c->group_count;
  size_t features = e->output->shape.sizes[1] / c->group_count, first = m / features * channels;
  if (c->direction == PML_CONVOLUTION_FORWARD)
    return (filter_row){filter->items + m * channels * window, window, channels, first};
  return (filter_row){filter->items + (first * features + m % features) * window, features * window,
                      channels, first};
}

/* For each output channel. */
static const double *filter_magnitudes(const evaluation *e, size_t window) {
  double *magnitudes = NEW(e->scratch, double, e->output->shape.sizes[1]);
  for (size_t m = 0; m < e->output->shape.sizes[1]; m++) {
    filter_row row = filter_row_of(e, m);
    for (size_t i = 0; i < row.channel_count * window; i++)
      magnitudes[m] += fabs(row.first[i / window * row.channel_stride + i % window].real);
  }
  return magnitudes;
}

static double window_peak(const number *x, size_t image_size, size_t channels, const tap *taps,
                          size_t tap_count) {
  double peak = 0;
  for (size_t c = 0; c < channels; c++, x += image_size)
    for (size_t t = 0; t < tap_count; t++)
      peak = fmax(peak, fabs(x[taps[t].input].real) + x[taps[t].input].error);
  return peak;
}

void evaluate_convolution(const evaluation *e) {
  shape image = spatial_shape(e->input), window = spatial_shape(e->inputs[1]);
  shape result = spatial_shape(e->output);
  size_t image_size = shape_count(&image), result_size = shape_count(&result);
  size_t channels = e->input->shape.sizes[1], features = e->output->shape.sizes[1];

  tap *taps = NEW(e->scratch, tap, shape_count(&window));
  const double *magnitudes = suits_winograd(e) ? filter_magnitudes(e, shape_count(&window)) : NULL;
  uint32_t position[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < result_size; at++, index_next(&result, position)) {
    size_t tap_count = find_taps(e, position, taps);
    const number *measured = NULL;
    double peak = 0;
    for (size_t plane = 0; plane < e->output->count / result_size; plane++) {
      filter_row row = filter_row_of(e, plane % features);
      const number *x =
          e->input->items + (plane / features * channels + row.first_channel) * image_size;
      if (magnitudes && x != measured)
        peak = window_peak(x, image_size, row.channel_count, taps, tap_count);
      measured = x;
      sum total = {0};
      for (size_t c = 0; c < row.channel_count; c++, x += image_size)
        for (size_t t = 0; t < tap_count; t++)
          sum_add_product(&total, &x[taps[t].input],
                          &row.first[c * row.channel_stride + taps[t].filter]);
      if (e->inputs[2]) sum_add(&total, e->inputs[2]->items[plane % e->inputs[2]->count]);
      number y = product_sum(e, total, e->whole);
      if (magnitudes)
        y = number_widen(e->precision, y, WINOGRAD_ULPS, peak * magnitudes[plane % features]);
      e->output->items[plane * result_size + at] = y;
    }
  }
}
