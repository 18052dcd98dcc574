/* Operators that read positions from a tensor. */
#include <string.h>

#include "conformance/reference/families.h"

/* Counts a negative index from the end. The result is -1 or `length` if it is out of range. */
static int64_t wrapped_index(const array *indices, size_t at, int64_t length) {
  uint64_t bits = indices->items[at].integer;
  if (!data_type_is_signed(indices->type) || !(bits >> 63))
    return (int64_t)MIN(bits, (uint64_t)length);
  return MAX((int64_t)bits + length, -1);
}

uint32_t reference_clamped_index(const array *indices, size_t at, int64_t length) {
  int64_t index = wrapped_index(indices, at, length);
  return (uint32_t)MIN(MAX(index, 0), length - 1);
}

void evaluate_gather(const evaluation *e) {
  const array *indices = e->inputs[1];
  const shape *in = &e->input->shape;
  uint32_t axis = uint_field(e, "axis"), length = in->sizes[axis];
  size_t inner = shape_product(in, axis + 1, in->rank);
  if (!inputs_are_known(e, indices)) return;
  for (size_t at = 0; at < e->output->count; at++) {
    size_t outer = at / inner / indices->count;
    size_t index = reference_clamped_index(indices, at / inner % indices->count, length);
    e->output->items[at] = e->input->items[(outer * length + index) * inner + at % inner];
  }
}

/* Entry i of the gathered or scattered tensor is element positions[i] of the input. */
static void transfer(const evaluation *e, const size_t *positions) {
  if (pml_operator_desc_input_count(e->desc) == 2) {
    for (size_t i = 0; i < e->output->count; i++)
      e->output->items[i] = e->input->items[positions[i]];
    return;
  }
  const array *updates = e->inputs[2];
  bool *written = NEW(e->scratch, bool, e->output->count);
  memcpy(e->output->items, e->input->items, e->output->count * sizeof(number));
  for (size_t i = 0; i < updates->count; i++) {
    e->output->items[positions[i]] = written[positions[i]] ? number_unknown() : updates->items[i];
    written[positions[i]] = true;
  }
}

void evaluate_indexed_elements(const evaluation *e) {
  const array *indices = e->inputs[1];
  if (!inputs_are_known(e, indices)) return;
  uint32_t axis = uint_field(e, "axis"), index[PML_MAX_RANK] = {0}, source[PML_MAX_RANK];
  size_t *positions = NEW(e->scratch, size_t, indices->count);
  for (size_t at = 0; at < indices->count; at++, index_next(&indices->shape, index)) {
    memcpy(source, index, sizeof source);
    source[axis] = reference_clamped_index(indices, at, e->input->shape.sizes[axis]);
    positions[at] = index_position(&e->input->shape, source);
  }
  transfer(e, positions);
}

void evaluate_indexed_slices(const evaluation *e) {
  const array *indices = e->inputs[1];
  const shape *in = &e->input->shape;
  if (!inputs_are_known(e, indices)) return;
  uint32_t first =
      in->rank - uint_field(e, "input_dimension_count") + uint_field(e, "batch_dimension_count");
  uint32_t coordinates = indices->shape.sizes[indices->shape.rank - 1];
  size_t tuples = indices->count / coordinates, per_batch = tuples / shape_product(in, 0, first);
  size_t slice = shape_product(in, first + coordinates, in->rank);
  size_t *positions = NEW(e->scratch, size_t, tuples * slice);
  for (size_t tuple = 0; tuple < tuples; tuple++) {
    size_t start = tuple / per_batch;
    for (uint32_t i = 0; i < coordinates; i++)
      start = start * in->sizes[first + i] +
              reference_clamped_index(indices, tuple * coordinates + i, in->sizes[first + i]);
    for (size_t i = 0; i < slice; i++) positions[tuple * slice + i] = start * slice + i;
  }
  transfer(e, positions);
}

void evaluate_one_hot(const evaluation *e) {
  if (!inputs_are_known(e, e->input)) return;
  rows r = rows_over(e->scratch, &e->output->shape, 1u << uint_field(e, "axis"));
  for (size_t row = 0; row < r.count; row++) {
    int64_t hot = wrapped_index(e->input, row, (int64_t)r.length);
    for (size_t i = 0; i < r.length; i++)
      *row_at(e->output, &r, row, i) = e->inputs[1]->items[(int64_t)i == hot];
  }
}
