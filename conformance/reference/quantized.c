/* The quantized operators. A stored integer is a count of steps, and stands for
 * (steps - zero point) * scale. Scales and zero points stretch along their axes of size 1. */
#include "conformance/reference/families.h"

static number as_real(const array *a, const uint32_t *index) {
  return a ? number_cast(*array_at(a, index), a->type, PML_FLOAT64) : number_exact(0);
}

static number less_zero(number steps, number zero) {
  return number_subtract(precision_for(PML_FLOAT64), steps, zero);
}

number reference_round_to_steps(pml_data_type type, number x, number zero) {
  if (number_is_unknown(x) || number_is_unknown(zero)) return number_unknown();
  double ends[3];
  for (int side = -1; side <= 1; side++) {
    number steps = number_exact(rint(x.real + side * x.error) + zero.real + side * zero.error);
    ends[side + 1] = (double)(int64_t)number_cast(steps, PML_FLOAT64, type).integer;
  }
  return (number){.integer = (uint64_t)(int64_t)ends[1],
                  .error = fmax(ends[1] - ends[0], ends[2] - ends[1])};
}

/* The tensors that share a name. Each may be null. */
typedef struct quantized {
  const array *steps, *scale, *zero;
} quantized;

/* Restores the leading axes that a parameter may leave out. */
static const array *parameter_field(const evaluation *e, const char *name, const char *suffix) {
  const array *given = input_field(e, FORMAT(e->scratch, "%s_%s", name, suffix));
  if (!given) return NULL;
  array *full = COPY(e->scratch, given, 1);
  full->shape = shape_with_rank(given->shape, e->input->shape.rank);
  return full;
}

static quantized quantized_field(const evaluation *e, const char *name) {
  return (quantized){input_field(e, name), parameter_field(e, name, "scale"),
                     parameter_field(e, name, "zero_point")};
}

/* A filter's zero point has its channels on the second axis, and the filter on the first. */
static array *centered(const evaluation *e, const quantized *q, bool is_filter) {
  array *result = array_create(e->scratch, PML_FLOAT64, q->steps->shape);
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < result->count; at++, index_next(&result->shape, index)) {
    const uint32_t channel[PML_MAX_RANK] = {0, index[0]};
    result->items[at] =
        less_zero(as_real(q->steps, index), as_real(q->zero, is_filter ? channel : index));
  }
  return result;
}

/* The float operator in float64, which holds every such sum. */
static const array *centered_sums(const evaluation *e, const quantized *a, const quantized *b,
                                  bool convolves) {
  array *operands[3] = {centered(e, a, false), centered(e, b, convolves)};
  pml_operator_desc *desc =
      desc_create(e->scratch, convolves ? PML_OPERATOR_CONVOLUTION : PML_OPERATOR_GEMM);
  set_number(desc, "alpha", 1);
  set_number(desc, "mode", PML_CONVOLUTION_MODE_CROSS_CORRELATION);
  set_number(desc, "group_count", uint_field(e, "group_count"));
  static const char *const lists[] = {"strides", "dilations", "start_padding"};
  for (size_t i = 0; i < COUNT_OF(lists); i++)
    set_items(e->scratch, desc, lists[i], uint_field(e, "dimension_count"),
              field_pointer(e->desc, lists[i]));
  evaluation wide = {e->scratch,
                     desc,
                     .precision = precision_for(PML_FLOAT64),
                     .inputs = operands,
                     .input = operands[0],
                     .output = array_create(e->scratch, PML_FLOAT64, e->output->shape)};
  (convolves ? evaluate_convolution : evaluate_gemm)(&wide);
  return wide.output;
}

static number wrapped_sum(number total, number bias) {
  if (number_is_unknown(total) || number_is_unknown(bias)) return number_unknown();
  return number_wrap(PML_INT32, (uint64_t)(int64_t)(total.real + bias.real));
}

void evaluate_integer_product(const evaluation *e) {
  const precision *p = e->precision;
  bool convolves = field_named(e->desc, "filter"), to_float = data_type_is_float(e->output->type);
  quantized a = quantized_field(e, convolves ? "input" : "a");
  quantized b = quantized_field(e, convolves ? "filter" : "b"), y = quantized_field(e, "output");
  const array *sums = centered_sums(e, &a, &b, convolves), *bias = input_field(e, "bias");
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < sums->count; at++, index_next(&sums->shape, index)) {
    number *result = &e->output->items[at];
    *result = wrapped_sum(sums->items[at], as_real(to_float ? NULL : bias, index));
    if (!a.scale) continue;
    number total = number_add(p, number_cast(*result, PML_INT32, PML_FLOAT64), number_exact(0));
    number factor = number_multiply(p, as_real(a.scale, index), as_real(b.scale, index));
    if (!to_float) factor = number_divide(p, factor, as_real(y.scale, index));
    number x = number_multiply(p, total, factor);
    *result = to_float ? number_add(p, x, as_real(bias, index))
                       : reference_round_to_steps(e->output->type, x, as_real(y.zero, index));
  }
}

/* In the output's steps. Dividing each term has a wider bound than dividing their sum. */
static number rescaled(const evaluation *e, const quantized *x, const quantized *y,
                       const uint32_t *index) {
  number factor = number_divide(e->precision, as_real(x->scale, index), as_real(y->scale, index));
  return number_multiply(e->precision, less_zero(as_real(x->steps, index), as_real(x->zero, index)),
                         factor);
}

void evaluate_quantized_add(const evaluation *e) {
  quantized a = quantized_field(e, "a"), b = quantized_field(e, "b");
  quantized y = quantized_field(e, "output");
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    number total = number_add(e->precision, rescaled(e, &a, &y, index), rescaled(e, &b, &y, index));
    *array_at(e->output, index) =
        reference_round_to_steps(e->output->type, total, as_real(y.zero, index));
  } while (index_next(&e->output->shape, index));
}

void evaluate_quantized_pooling(const evaluation *e) {
  quantized x = quantized_field(e, "input"), y = quantized_field(e, "output");
  array *values = array_create(e->scratch, PML_FLOAT32, x.steps->shape);
  uint32_t index[PML_MAX_RANK] = {0};
  do *array_at(values, index) = rescaled(e, &x, &y, index);
  while (index_next(&values->shape, index));
  evaluation pool = *e;
  pool.input = values;
  pool.output = array_create(e->scratch, PML_FLOAT32, e->output->shape);
  evaluate_pooling(&pool);
  do
    *array_at(e->output, index) = reference_round_to_steps(
        e->output->type, *array_at(pool.output, index), as_real(y.zero, index));
  while (index_next(&e->output->shape, index));
}

static number dynamic_scale(const precision *p, number low, number high) {
  number range = number_subtract(p, high, low);
  if (range.real == 0 && range.error == 0) return number_exact(1);
  if (!(range.real > range.error && range.real < INFINITY)) return number_unknown();
  return number_divide(p, range, number_exact(255));
}

void evaluate_dynamic_quantize(const evaluation *e) {
  const precision *p = precision_for(PML_FLOAT32);
  pml_data_type type = e->output->type;
  number low = number_exact(0), high = low;
  for (size_t i = 0; i < e->input->count; i++) {
    low = number_min(PML_FLOAT32, low, e->input->items[i]);
    high = number_max(PML_FLOAT32, high, e->input->items[i]);
  }
  number scale = dynamic_scale(p, low, high), lowest = number_exact(type == PML_INT8 ? -128 : 0);
  number zero = reference_round_to_steps(
      type, number_subtract(p, lowest, number_divide(p, low, scale)), number_exact(0));
  e->outputs[1]->items[0] = scale;
  e->outputs[2]->items[0] = zero;
  zero = (number){.real = (double)(int64_t)zero.integer, .error = zero.error};
  for (size_t i = 0; i < e->input->count; i++)
    e->output->items[i] =
        reference_round_to_steps(type, number_divide(p, e->input->items[i], scale), zero);
}

/* The scale (slot 1) or the zero point (slot 2) of the block that holds an element. */
static number block_parameter(const evaluation *e, uint32_t slot, const uint32_t *index) {
  if (slot >= pml_operator_desc_input_count(e->desc)) return number_exact(slot == 1);
  const array *blocks = e->inputs[slot];
  uint32_t block[PML_MAX_RANK] = {0};
  for (uint32_t axis = 0; axis < blocks->shape.rank; axis++)
    block[axis] = index[axis] / (e->input->shape.sizes[axis] / blocks->shape.sizes[axis]);
  return as_real(blocks, block);
}

void evaluate_block_quantize(const evaluation *e) {
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    number x = *array_at(e->input, index);
    if (e->input->type == PML_INT32)
      x = number_add(e->precision, as_real(e->input, index), number_exact(0));
    x = number_divide(e->precision, x, block_parameter(e, 1, index));
    *array_at(e->output, index) =
        reference_round_to_steps(e->output->type, x, block_parameter(e, 2, index));
  } while (index_next(&e->output->shape, index));
}

void evaluate_block_dequantize(const evaluation *e) {
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    number steps =
        number_subtract(e->precision, as_real(e->input, index), block_parameter(e, 2, index));
    *array_at(e->output, index) =
        number_multiply(e->precision, steps, block_parameter(e, 1, index));
  } while (index_next(&e->output->shape, index));
}

/* A weight of BlockwiseGemm, and the magnitude that its roundings are relative to: the zero point
 * and an offset of the type's range may be multiplied out, and taken off after the sum. */
typedef struct block_weight {
  number value;
  double magnitude;
} block_weight;

static const block_weight *block_weights(const evaluation *e, uint32_t block_size) {
  quantized b = quantized_field(e, "b");
  block_weight *weights = NEW(e->scratch, block_weight, b.steps->count);
  double range = ldexp(1, (int)data_type_bits(b.steps->type));
  bool narrows = data_type_is_16_bit_float(e->output->type);
  size_t k = b.steps->shape.sizes[b.steps->shape.rank - 1], at = 0;
  uint32_t block[PML_MAX_RANK] = {0};
  do {
    number zero = as_real(b.zero, block), scale = as_real(b.scale, block);
    for (size_t end = at + MIN(block_size, k - at % k); at < end; at++) {
      number steps = {.real = (double)(int64_t)b.steps->items[at].integer - zero.real,
                      .error = b.steps->items[at].error + zero.error};
      number w = {.real = steps.real * scale.real, .error = product_error(&steps, &scale)};
      if (narrows) w.error += rounding_to_16_bits(e->output->type, fabs(w.real));
      weights[at] = (block_weight){w, (range + fabs(zero.real)) * fabs(scale.real)};
    }
  } while (index_next(&b.scale->shape, block));
  return weights;
}

/* Allows for rounding a block to 255 steps, as a whole or in parts. No element moves by more than
 * half a step or past zero, and those of the greatest magnitude stay. */
static void allow_int8(number *block, size_t count) {
  double peak = 0;
  for (size_t i = 0; i < count; i++) peak = fmax(peak, fabs(block[i].real) + block[i].error);
  for (size_t i = 0; i < count; i++) {
    double magnitude = fabs(block[i].real) + block[i].error;
    if (isnan(magnitude))
      block[i] = number_unknown();
    else if (magnitude != peak || block[i].error != 0)
      block[i].error += fmin(magnitude, peak / 254);
  }
}

void evaluate_blockwise_gemm(const evaluation *e) {
  enum { SCALING_STEPS = 16 }; /* the roundings of a term besides its addition */
  size_t k = e->input->shape.sizes[e->input->shape.rank - 1];
  size_t n = e->output->shape.sizes[e->output->shape.rank - 1];
  uint32_t block_size = uint_field(e, "block_size");
  const block_weight *weights = block_weights(e, block_size);
  const array *c = input_field(e, "c");
  number *a = COPY(e->scratch, e->input->items, e->input->count);
  for (size_t i = 0; i < e->input->count; i++)
    if (isinf(a[i].real)) a[i] = number_unknown(); /* multiplied out, it meets its opposite */
  for (size_t row = 0; uint_field(e, "allow_int8_a") && row < e->input->count; row += k)
    for (size_t first = 0; first < k; first += block_size)
      allow_int8(a + row + first, MIN(block_size, k - first));
  for (size_t at = 0; at < e->output->count; at++) {
    const number *row = a + at / n * k;
    const block_weight *column = weights + at % n * k;
    sum total = {.count = SCALING_STEPS};
    double magnitude = 0;
    for (size_t i = 0; i < k; i++) {
      sum_add_product(&total, &row[i], &column[i].value);
      magnitude += fabs(row[i].real) * column[i].magnitude;
    }
    total.magnitude = magnitude;
    if (c) sum_add(&total, c->items[at]);
    e->output->items[at] = sum_result(e->precision, &total);
  }
}
