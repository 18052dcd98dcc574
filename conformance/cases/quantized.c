#include "conformance/cases/quantized.h"

static double level_count(pml_data_type type) {
  return ldexp(1, (int)data_type_bits(type));
}

static double lowest_step(pml_data_type type) {
  return data_type_is_signed(type) ? -level_count(type) / 2 : 0;
}

quantization_style pick_style(draft *d) {
  quantization_style style = {.scale_type = PML_FLOAT32};
  style.exact = one_in(d, 3);
  style.extremes = unusual(d, 4);
  style.as_in_files = unusual(d, 2);
  return style;
}

/* A prime count, so that the repeats line up with no row or tile. */
static content choices(draft *d, uint32_t count, const double *among) {
  double values[211];
  for (size_t i = 0; i < COUNT_OF(values); i++) values[i] = among[between(d, 0, count - 1)];
  return literals(d, COUNT_OF(values), values);
}

content any_steps(draft *d, const quantization_style *style, pml_data_type type) {
  double ends[] = {lowest_step(type), lowest_step(type) + level_count(type) - 1};
  return style->extremes ? choices(d, 2, ends) : WHOLE(ends[0], ends[1]);
}

static view parameter(draft *d, const quantization_style *style, pml_data_type type, shape s,
                      content rule) {
  if (style->as_in_files) return add_value(d, VALUE_CONSTANT, dense_view(type, s), rule);
  value_kind kind = weight_kind(d);
  return add_value(d, kind, readable_view(d, type, s), rule);
}

static content scales_near(draft *d, const quantization_style *style, shape s, double step) {
  if (!style->exact) return UNIFORM(0.6 * step, 1.4 * step);
  double power = ldexp(1, ilogb(1.4 * step));
  return shape_count(&s) > 1 ? choices(d, 3, (double[]){power / 2, power, 2 * power})
                             : LITERALS(d, power);
}

quantization make_quantization(draft *d, const quantization_style *style, pml_data_type type,
                               shape s, double step, zero_placement zero) {
  double half = level_count(type) / 2, middle = lowest_step(type) + half;
  double center = zero == ZERO_ABSENT ? 0 : zero == ZERO_AT_LOWEST ? middle - half : middle;
  double reach = zero == ZERO_ANYWHERE ? half : zero == ZERO_NEAR_MIDDLE ? MAX(half / 16, 2) : 0;
  quantization q = {type, .has_zero_point = zero != ZERO_ABSENT, .step = step,
                    .offset = fabs(center - middle) + reach / 2 + 0.5};
  q.scale = parameter(d, style, style->scale_type, s, scales_near(d, style, s, step));
  q.zero_point = parameter(d, style, type, s, WHOLE(center - reach, center + reach));
  return q;
}

shape parameter_shape(shape s, uint32_t axis, bool varies) {
  for (uint32_t i = 0; i < s.rank; i++)
    if (i != axis || !varies) s.sizes[i] = 1;
  return s;
}

quantization input_quantization(draft *d, const quantization_style *style, pml_data_type type,
                                shape s) {
  zero_placement zero = PICK(d, zero_placement, ZERO_ANYWHERE, ZERO_ANYWHERE, ZERO_ANYWHERE,
                             ZERO_AT_LOWEST, ZERO_ABSENT);
  return make_quantization(d, style, type, s, 0.03, zero);
}

/* Where both operands are off centre, their means swamp the rest of a requantized sum. */
quantization weight_quantization(draft *d, const quantization_style *style, pml_data_type type,
                                 shape s) {
  zero_placement zero = one_in(d, 3) ? ZERO_NEAR_MIDDLE : ZERO_AT_MIDDLE;
  if (!style->as_in_files) zero = ZERO_NEAR_MIDDLE;
  if (type == PML_INT8 && one_in(d, 4)) zero = ZERO_ABSENT;
  if (!style->as_in_files && one_in(d, has(d, "output_scale") ? 5 : 2))
    zero = one_in(d, 4) ? ZERO_ABSENT : ZERO_ANYWHERE;
  return make_quantization(d, style, type, s, 0.002, zero);
}

static void attach_parameter(draft *d, const char *operand, const char *suffix, view v) {
  const char *field = FORMAT(d->pool, "%s_%s", operand, suffix);
  while (!v.strided && v.shape.rank > 1 && v.shape.sizes[0] == 1 && unusual(d, 4))
    v = view_reshape(v, shape_with_rank(v.shape, v.shape.rank - 1));
  if (has(d, field)) attach(d, field, v);
}

void attach_quantization(draft *d, const char *operand, const quantization *q) {
  attach_parameter(d, operand, "scale", q->scale);
  if (q->has_zero_point) attach_parameter(d, operand, "zero_point", q->zero_point);
}

pml_data_type product_type(draft *d, const quantization_style *style) {
  if (!has(d, "output_scale")) return has(d, "a_scale") ? style->scale_type : PML_INT32;
  return unusual(d, 4) ? pick_type(d, BYTE_TYPES, PML_UINT8) : d->type;
}

static void attach_bias(draft *d, const quantization_style *style, const view *result,
                        double reach) {
  shape s = result->shape;
  if (has(d, "filter")) {
    shape channels = parameter_shape(s, 1, true);
    attach(d, "bias", parameter(d, style, PML_INT32, channels, WHOLE(-reach, reach)));
    return;
  }
  shape stored = style->as_in_files ? parameter_shape(s, s.rank - 1, true) : collapse_some(d, s);
  attach(d, "bias", view_broadcast(parameter(d, style, result->type, stored, UNIFORM(-1, 1)), s));
}

quantization attach_product_parameters(draft *d, const quantization_style *style,
                                       const quantization *a, const quantization *b,
                                       const view *result, size_t terms) {
  bool convolves = has(d, "filter");
  double spread = style->extremes ? 128 : 74, count = (double)terms;
  double typical = sqrt(count * (spread * spread + a->offset * a->offset) *
                        (spread * spread + b->offset * b->offset)) +
                   count * a->offset * b->offset;
  attach_quantization(d, convolves ? "input" : "a", a);
  attach_quantization(d, convolves ? "filter" : "b", b);
  if (has(d, "bias") && !one_in(d, 4)) attach_bias(d, style, result, typical / 2);
  if (!has(d, "output_scale")) return (quantization){0};
  bool by_row = !convolves && !style->as_in_files && one_in(d, 3);
  shape s = parameter_shape(result->shape, result->shape.rank - 2, by_row);
  zero_placement zero = PICK(d, zero_placement, ZERO_NEAR_MIDDLE, ZERO_NEAR_MIDDLE, ZERO_ANYWHERE,
                             ZERO_AT_LOWEST, ZERO_ABSENT);
  quantization y =
      make_quantization(d, style, result->type, s, typical * a->step * b->step / 64, zero);
  attach_quantization(d, "output", &y);
  return y;
}

void attach_blocks(draft *d, const quantization_style *style, const view *b, uint32_t block_size) {
  shape s = b->shape;
  uint32_t k = s.sizes[s.rank - 1];
  s.sizes[s.rank - 1] = (k - 1) / block_size + 1;
  double half = level_count(b->type) / 2, middle = lowest_step(b->type) + half;
  double step = 2 / half / sqrt(k);
  content scales = one_in(d, 2) ? UNIFORM(-step, step) : scales_near(d, style, s, step);
  set(d, "block_size", block_size);
  attach(d, "b_scale", parameter(d, style, d->type, s, scales));
  enum { SYMMETRIC, STEPS, REALS };
  uint32_t kind = PICK(d, uint32_t, SYMMETRIC, SYMMETRIC, STEPS, STEPS, REALS);
  if (kind == SYMMETRIC && (middle == 0 || (!style->as_in_files && one_in(d, 2)))) return;
  content zeros = kind == SYMMETRIC ? WHOLE(middle, middle) : UNIFORM(middle - half, middle + half);
  shape stored = kind == SYMMETRIC && !d->plain ? parameter_shape(s, 0, false) : s;
  view zero = parameter(d, style, kind == REALS ? d->type : b->type, stored, zeros);
  attach(d, "b_zero_point",
         shape_count(&stored) < shape_count(&s) ? view_broadcast(zero, s) : zero);
}

content block_signs(draft *d, shape s, uint32_t block_size) {
  enum { DISTINCT_ROWS = 7 };
  uint32_t k = s.sizes[s.rank - 1],
           count = (uint32_t)MIN(shape_count(&s), (size_t)DISTINCT_ROWS * k);
  double *values = NEW(d->pool, double, count), magnitude = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (i % k % block_size == 0) magnitude = between(d, 0, 24) / 8.0;
    values[i] = magnitude * PICK(d, double, -1, -1, 0, 1, 1);
  }
  return literals(d, count, values);
}
