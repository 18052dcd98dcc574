#include <float.h>
#include <string.h>

#include "conformance/reference/families.h"

static double axis_scale(const evaluation *e, uint32_t axis) {
  const float *scales = field_pointer(e->desc, "scales");
  if (scales) return scales[axis];
  return (double)e->output->shape.sizes[axis] / e->input->shape.sizes[axis];
}

static double source_position(const evaluation *e, uint32_t axis, size_t position) {
  const float *input_offsets = field_pointer(e->desc, "input_pixel_offsets");
  const float *output_offsets = field_pointer(e->desc, "output_pixel_offsets");
  return ((double)position - (output_offsets ? output_offsets[axis] : -0.5)) / axis_scale(e, axis) -
         (input_offsets ? input_offsets[axis] : 0.5);
}

static double nearest(const evaluation *e, double x) {
  if (!field_named(e->desc, "rounding_direction")) return ceil(x - 0.5);
  return uint_field(e, "rounding_direction") == PML_AXIS_INCREASING ? ceil(x) : floor(x);
}

/* The position is known to the working precision only, and the blend moves with it. */
static number blend(const precision *p, number low, number high, double x) {
  double fraction = x - floor(x), magnitude = fabs(low.real) + fabs(high.real);
  return number_inexact(p, low.real + fraction * (high.real - low.real),
                        fmax(low.error, high.error) + p->ulp * (4 + 2 * x) * magnitude, 1);
}

/* The mean under a triangle, with the row's ends repeated beyond it. The taps' positions are known
 * to float64's precision only. */
static number filtered(const precision *p, const array *source, const rows *r, size_t row, double x,
                       double radius) {
  double last = (double)r->length - 1, weight_sum = 0, peak = 0;
  sum total = {0};
  x = fmin(fmax(x, -radius), last + radius);
  for (int64_t tap = (int64_t)floor(x - radius); tap <= (int64_t)ceil(x + radius) + 2; tap++) {
    number weight = number_exact(fmax(1 - fabs((double)tap - x) / radius, 0));
    const number *value = row_at(source, r, row, (size_t)fmin(fmax((double)tap, 0), last));
    if (!isfinite(value->real)) return number_unknown();
    sum_add_product(&total, &weight, value);
    weight_sum += weight.real;
    peak = fmax(peak, fabs(value->real));
  }
  total.inherited += 2 * DBL_EPSILON * (fabs(x) + radius) * peak * weight_sum;
  return number_widen(p, number_divide(p, sum_result(p, &total), number_exact(weight_sum)), 4,
                      peak);
}

static const array *resample_axis(const evaluation *e, const array *source, uint32_t axis) {
  shape resized = source->shape;
  resized.sizes[axis] = e->output->shape.sizes[axis];
  array *result = array_create(e->scratch, source->type, resized);
  rows from = rows_over(e->scratch, &source->shape, 1u << axis);
  rows to = rows_over(e->scratch, &resized, 1u << axis);
  bool linear = uint_field(e, "interpolation_mode") == PML_INTERPOLATION_LINEAR;
  bool stretched = linear && uint_field(e, "antialiased") && axis_scale(e, axis) < 0.5;
  double radius = fmin(1 / axis_scale(e, axis), (double)from.length);
  for (size_t i = 0; i < to.length; i++) {
    double center = source_position(e, axis, i), x = fmin(fmax(center, 0), (double)from.length - 1);
    size_t low = (size_t)(linear ? floor(x) : nearest(e, x)), high = (size_t)ceil(x);
    for (size_t row = 0; row < to.count; row++) {
      number value = *row_at(source, &from, row, low);
      if (stretched)
        value = filtered(e->precision, source, &from, row, center, radius);
      else if (linear)
        value = blend(e->precision, value, *row_at(source, &from, row, high), x);
      *row_at(result, &to, row, i) = value;
    }
  }
  return result;
}

void evaluate_resample(const evaluation *e) {
  const array *current = e->input;
  for (uint32_t axis = 0; axis < e->input->shape.rank; axis++)
    current = resample_axis(e, current, axis);
  memcpy(e->output->items, current->items, current->count * sizeof(number));
}
