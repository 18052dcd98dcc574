#include "conformance/reference/families.h"

static number lowest(pml_data_type type) {
  return number_cast(number_exact(-INFINITY), PML_FLOAT64, type);
}

static shape window_shape(const evaluation *e) {
  const uint32_t *sizes = field_pointer(e->desc, "window_size");
  shape window = {e->input->shape.rank - 2};
  for (uint32_t axis = 0; axis < window.rank; axis++) window.sizes[axis] = sizes[axis];
  return window;
}

typedef struct pooling {
  shape window;
  const uint32_t *strides, *dilations, *start_padding;
  uint32_t power; /* 0 unless it is Lp pooling */
  bool averages, includes_padding;
} pooling;

/* Lists the input positions under one output's window, leaving padding out. */
static size_t window_positions(const pooling *pool, const shape *input, const uint32_t *index,
                               size_t *positions) {
  uint32_t j[PML_MAX_RANK] = {0}, source[PML_MAX_RANK] = {index[0], index[1]};
  size_t count = 0;
  do {
    bool inside = true;
    for (uint32_t axis = 0; axis < pool->window.rank; axis++) {
      int64_t at = (int64_t)index[axis + 2] * pool->strides[axis] - pool->start_padding[axis] +
                   (int64_t)j[axis] * (pool->dilations ? pool->dilations[axis] : 1);
      inside = inside && at >= 0 && at < input->sizes[axis + 2];
      source[axis + 2] = (uint32_t)at;
    }
    if (inside) positions[count++] = index_position(input, source);
  } while (index_next(&pool->window, j));
  return count;
}

static number window_total(const evaluation *e, const pooling *pool, const rows *window) {
  const precision *p = e->precision;
  if (!window->length) return number_exact(0);
  sum total = {0};
  for (size_t i = 0; i < window->length; i++) {
    number x = *row_at(e->input, window, 0, i);
    sum_add(&total, pool->averages ? x : number_power(p, number_abs(x), number_exact(pool->power)));
  }
  if (!pool->averages) return number_root(p, sum_result(p, &total), pool->power);
  size_t divisor = pool->includes_padding ? shape_count(&pool->window) : window->length;
  return number_divide(p, sum_result(p, &total), number_exact((double)divisor));
}

static void window_maximum(const evaluation *e, const rows *window, size_t at) {
  number largest = lowest(e->input->type);
  for (size_t i = 0; i < window->length; i++)
    largest = number_max(e->input->type, largest, *row_at(e->input, window, 0, i));
  e->output->items[at] = largest;
  if (pml_operator_desc_output_count(e->desc) < 2 || !e->outputs[1] || !window->length) return;
  number winner = reference_arg_extreme(e->input, window, 0, 1, false);
  winner.integer = window->steps[winner.integer];
  e->outputs[1]->items[at] = winner;
}

void evaluate_pooling(const evaluation *e) {
  pooling pool = {window_shape(e),
                  field_pointer(e->desc, "strides"),
                  field_pointer(e->desc, "dilations"),
                  field_pointer(e->desc, "start_padding"),
                  uint_field(e, "p"),
                  field_named(e->desc, "include_padding") != NULL,
                  uint_field(e, "include_padding")};
  size_t *positions = NEW(e->scratch, size_t, shape_count(&pool.window)), origin = 0;
  uint32_t index[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < e->output->count; at++, index_next(&e->output->shape, index)) {
    rows window = {1, window_positions(&pool, &e->input->shape, index, positions), &origin,
                   positions};
    if (pool.averages || pool.power)
      e->output->items[at] = window_total(e, &pool, &window);
    else
      window_maximum(e, &window, at);
  }
}

typedef struct span {
  uint32_t begin, end;
} span;

static uint32_t clamp(double position, uint32_t highest) {
  return (uint32_t)fmin(fmax(position, 0), highest);
}

static span bin_span(double first, double last, uint32_t bin, uint32_t bins, uint32_t size) {
  double length = fmax(last - first + 1, 1);
  return (span){clamp(first + floor(bin * length / bins), size),
                clamp(first + ceil((bin + 1) * length / bins), size)};
}

void evaluate_roi_pooling(const evaluation *e) {
  double scale = field_number(e->desc, "spatial_scale", 0);
  const uint32_t *in = e->input->shape.sizes, *out = e->output->shape.sizes;
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    const number *roi = e->inputs[1]->items + 5 * (size_t)index[0];
    span x =
        bin_span(round(roi[1].real * scale), round(roi[3].real * scale), index[3], out[3], in[3]);
    span y =
        bin_span(round(roi[2].real * scale), round(roi[4].real * scale), index[2], out[2], in[2]);
    number largest = number_exact(x.begin < x.end && y.begin < y.end ? -INFINITY : 0);
    uint32_t source[PML_MAX_RANK] = {clamp(roi[0].real, in[0] - 1), index[1]};
    for (source[2] = y.begin; source[2] < y.end; source[2]++)
      for (source[3] = x.begin; source[3] < x.end; source[3]++)
        largest = number_max(PML_FLOAT64, largest, *array_at(e->input, source));
    *array_at(e->output, index) = largest;
  } while (index_next(&e->output->shape, index));
}
