#include "conformance/reference/families.h"

void evaluate_value_scale(const evaluation *e) {
  const pml_value_scale_2d_desc *desc = e->desc->desc;
  size_t plane = shape_product(&e->input->shape, 2, e->input->shape.rank);
  for (size_t i = 0; i < e->output->count; i++) {
    pml_scale_bias scale_bias = {desc->scale, desc->bias[i / plane % desc->channel_count]};
    e->output->items[i] = reference_scale_bias(e->precision, &scale_bias, e->input->items[i]);
  }
}

/* (x - mean) * factor + bias, which may be multiplied out. */
static number standardize(const precision *p, number x, number mean, number factor, number bias) {
  number centered = number_widen(p, number_subtract(p, x, mean), 4, fabs(x.real) + fabs(mean.real));
  return number_widen(p, number_add(p, number_multiply(p, centered, factor), bias), 1, bias.real);
}

static number deviation(const precision *p, number variance, number epsilon) {
  return number_root(p, number_add(p, variance, epsilon), 2);
}

void evaluate_batch_normalization(const evaluation *e) {
  const precision *p = e->precision;
  number epsilon = float_field(e, "epsilon");
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t i = 0; i < e->output->count; i++, index_next(&e->output->shape, index)) {
    number factor = number_divide(p, *array_at(e->inputs[3], index),
                                  deviation(p, *array_at(e->inputs[2], index), epsilon));
    e->output->items[i] = standardize(p, e->input->items[i], *array_at(e->inputs[1], index), factor,
                                      *array_at(e->inputs[4], index));
  }
}

/* The mean of a row's values, or of their squared distances from `center`. */
static number row_moment(const evaluation *e, const rows *r, size_t row, const number *center) {
  const precision *p = e->precision;
  sum total = {0};
  for (size_t i = 0; i < r->length; i++) {
    number x = *row_at(e->input, r, row, i);
    if (center) x = number_subtract(p, x, *center);
    sum_add(&total, center ? number_multiply(p, x, x) : x);
  }
  return number_divide(p, sum_result(p, &total), number_exact((double)r->length));
}

void evaluate_mean_variance(const evaluation *e) {
  const precision *p = e->precision;
  const shape *s = &e->input->shape;
  uint32_t axes = axes_field(e->desc, s->rank), all = (1u << s->rank) - 1;
  if (field_named(e->desc, "cross_channel"))
    axes = all & (uint_field(e, "cross_channel") ? ~1u : ~3u);
  bool use_mean = field_number(e->desc, "use_mean", true);
  bool use_variance = uint_field(e, "use_variance") || uint_field(e, "normalize_variance");
  number epsilon = float_field(e, "epsilon"), zero = number_exact(0), one = number_exact(1);
  shape kept = *s;
  for (uint32_t axis = 0; axis < s->rank; axis++)
    if (axes >> axis & 1) kept.sizes[axis] = 1;
  array *means = array_create(e->scratch, PML_FLOAT64, kept);
  array *deviations = array_create(e->scratch, PML_FLOAT64, kept);
  rows r = rows_over(e->scratch, s, axes);
  for (size_t row = 0; row < r.count; row++) {
    means->items[row] = use_mean ? row_moment(e, &r, row, NULL) : zero;
    deviations->items[row] =
        use_variance ? deviation(p, row_moment(e, &r, row, &means->items[row]), epsilon) : one;
  }
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t i = 0; i < e->output->count; i++, index_next(s, index)) {
    number scale = e->inputs[1] ? *array_at(e->inputs[1], index) : one;
    e->output->items[i] = standardize(p, e->input->items[i], *array_at(means, index),
                                      number_divide(p, scale, *array_at(deviations, index)),
                                      e->inputs[2] ? *array_at(e->inputs[2], index) : zero);
  }
}

static number neighbourhood_squares(const evaluation *e, const uint32_t *index) {
  const pml_local_response_normalization_desc *desc = e->desc->desc;
  uint32_t size = desc->local_size, j[PML_MAX_RANK] = {0}, source[PML_MAX_RANK];
  shape window = desc->cross_channel ? SHAPE(1, size, 1, 1) : SHAPE(1, 1, size, size);
  sum total = {0};
  do {
    bool inside = true;
    for (uint32_t axis = 0; axis < window.rank; axis++) {
      source[axis] = index[axis] + j[axis] - (window.sizes[axis] - 1) / 2; /* wraps below 0 */
      inside = inside && source[axis] < e->input->shape.sizes[axis];
    }
    if (inside) sum_add_product(&total, array_at(e->input, source), array_at(e->input, source));
  } while (index_next(&window, j));
  return sum_result(e->precision, &total);
}

void evaluate_local_response(const evaluation *e) {
  const pml_local_response_normalization_desc *desc = e->desc->desc;
  const precision *p = e->precision;
  number weight = number_divide(p, number_exact(desc->alpha), number_exact(desc->local_size));
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t i = 0; i < e->output->count; i++, index_next(&e->output->shape, index)) {
    number base = number_add(p, number_exact(desc->bias),
                             number_multiply(p, weight, neighbourhood_squares(e, index)));
    e->output->items[i] =
        number_divide(p, e->input->items[i], number_power(p, base, number_exact(desc->beta)));
  }
}

void evaluate_lp_normalization(const evaluation *e) {
  const pml_lp_normalization_desc *desc = e->desc->desc;
  const precision *p = e->precision;
  rows r = rows_over(e->scratch, &e->input->shape, 1u << desc->axis);
  for (size_t row = 0; row < r.count; row++) {
    sum total = {0};
    for (size_t i = 0; i < r.length; i++) {
      number x = number_abs(*row_at(e->input, &r, row, i));
      sum_add(&total, desc->p == 1 ? x : number_multiply(p, x, x));
    }
    number norm = number_max(PML_FLOAT64, number_root(p, sum_result(p, &total), desc->p),
                             number_exact(desc->epsilon));
    for (size_t i = 0; i < r.length; i++)
      *row_at(e->output, &r, row, i) = number_divide(p, *row_at(e->input, &r, row, i), norm);
  }
}
