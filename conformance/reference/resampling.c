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
  double x =
      ((double)position - (output_offsets ? output_offsets[axis] : -0.5)) / axis_scale(e, axis) -
      (input_offsets ? input_offsets[axis] : 0.5);
  return fmin(fmax(x, 0), e->input->shape.sizes[axis] - 1);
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

static const array *resample_axis(const evaluation *e, const array *source, uint32_t axis) {
  shape resized = source->shape;
  resized.sizes[axis] = e->output->shape.sizes[axis];
  array *result = array_create(e->scratch, source->type, resized);
  rows from = rows_over(e->scratch, &source->shape, 1u << axis);
  rows to = rows_over(e->scratch, &resized, 1u << axis);
  bool linear = uint_field(e, "interpolation_mode") == PML_INTERPOLATION_LINEAR;
  for (size_t i = 0; i < to.length; i++) {
    double x = source_position(e, axis, i);
    size_t low = (size_t)(linear ? floor(x) : nearest(e, x)), high = (size_t)ceil(x);
    for (size_t row = 0; row < to.count; row++) {
      number value = *row_at(source, &from, row, low);
      if (linear) value = blend(e->precision, value, *row_at(source, &from, row, high), x);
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
