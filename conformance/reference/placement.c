/* Operators that move elements to places that their indices, values or windows decide. */
#include "conformance/reference/families.h"

void evaluate_max_unpooling(const evaluation *e) {
  const array *indices = e->inputs[1];
  if (!inputs_are_known(e, indices)) return;
  bool *written = NEW(e->scratch, bool, e->output->count);
  for (size_t i = 0; i < indices->count; i++) {
    uint64_t at = indices->items[i].integer;
    if (at >= e->output->count) continue;
    e->output->items[at] = written[at] ? number_unknown() : e->input->items[i];
    written[at] = true;
  }
}

void evaluate_reverse_subsequences(const evaluation *e) {
  const array *lengths = e->inputs[1];
  if (!inputs_are_known(e, lengths)) return;
  rows r = rows_over(e->scratch, &e->input->shape, 1u << uint_field(e, "axis"));
  for (size_t row = 0; row < r.count; row++) {
    uint64_t given = lengths->items[row].integer;
    size_t length = data_type_is_signed(lengths->type) && given >> 63 ? 0 : MIN(given, r.length);
    for (size_t i = 0; i < r.length; i++)
      *row_at(e->output, &r, row, i) = *row_at(e->input, &r, row, i < length ? length - 1 - i : i);
  }
}

void evaluate_nonzero(const evaluation *e) {
  const array *x = e->input;
  array *coordinates = e->outputs[1];
  uint32_t width = coordinates->shape.sizes[coordinates->shape.rank - 1], index[PML_MAX_RANK] = {0};
  for (size_t i = 0; i < coordinates->count; i++) coordinates->items[i] = number_unknown();
  e->output->items[0] = number_unknown();
  size_t count = 0;
  for (size_t at = 0; at < x->count; at++, index_next(&x->shape, index)) {
    if (!number_order_is_certain(x->type, x->items[at], number_exact(0))) return;
    if (number_compare(x->type, x->items[at], number_exact(0)) == 0) continue;
    for (uint32_t i = 0; i < width; i++)
      coordinates->items[count * width + i] = number_integer(index[x->shape.rank - width + i]);
    count++;
  }
  e->output->items[0] = number_integer(count);
}

/* For each element of the columns, its position in the image, or SIZE_MAX in the padding. */
static const size_t *image_positions(const evaluation *e, const array *image, size_t count) {
  const pml_fold_desc *desc = e->desc->desc;
  shape s = shape_with_rank(image->shape, desc->dimension_count + 2);
  shape taps = {desc->dimension_count}, windows = taps;
  for (uint32_t axis = 0; axis < taps.rank; axis++) {
    taps.sizes[axis] = desc->window_sizes[axis];
    uint32_t padded = s.sizes[axis + 2] + desc->start_padding[axis] + desc->end_padding[axis];
    windows.sizes[axis] =
        (padded - desc->dilations[axis] * (taps.sizes[axis] - 1) - 1) / desc->strides[axis] + 1;
  }
  size_t *positions = NEW(e->scratch, size_t, count), plane = 0;
  uint32_t tap[PML_MAX_RANK] = {0}, window[PML_MAX_RANK] = {0};
  for (size_t i = 0; i < count; i++) {
    positions[i] = plane;
    for (uint32_t axis = 0; axis < taps.rank && positions[i] != SIZE_MAX; axis++) {
      uint32_t at = window[axis] * desc->strides[axis] + tap[axis] * desc->dilations[axis] -
                    desc->start_padding[axis];
      positions[i] = at < s.sizes[axis + 2] ? positions[i] * s.sizes[axis + 2] + at : SIZE_MAX;
    }
    plane += !index_next(&windows, window) && !index_next(&taps, tap);
  }
  return positions;
}

void evaluate_unfold(const evaluation *e) {
  const size_t *positions = image_positions(e, e->input, e->output->count);
  for (size_t i = 0; i < e->output->count; i++)
    if (positions[i] != SIZE_MAX) e->output->items[i] = e->input->items[positions[i]];
}

void evaluate_fold(const evaluation *e) {
  const size_t *positions = image_positions(e, e->output, e->input->count);
  bool is_float = data_type_is_float(e->output->type);
  sum *totals = NEW(e->scratch, sum, e->output->count);
  for (size_t i = 0; i < e->input->count; i++) {
    if (positions[i] == SIZE_MAX) continue;
    number *y = &e->output->items[positions[i]], x = e->input->items[i];
    if (is_float)
      sum_add(&totals[positions[i]], x);
    else
      *y = reference_integer_operation(PML_OPERATOR_ELEMENT_WISE_ADD, e->output->type, *y, x);
  }
  for (size_t i = 0; is_float && i < e->output->count; i++)
    e->output->items[i] = sum_result(e->precision, &totals[i]);
}
