#include "frontends/onnx/mapping/append.h"

#include "frontends/onnx/mapping/compose.h"

/* A cache starts with room for this many rows, unless they would take more than this many bytes. */
enum { FIRST_ROWS = 256, FIRST_BYTES = 4 << 20 };

/* Whether the rows can go into the spare room of an input, which it sees to if they could. */
static bool grows_in_place(mapper *m, uint32_t axis, const operand *past, const operand *rows,
                           true_length total) {
  true_length start = length_along(m, past->shape, axis);
  uint32_t index = lone_symbol(m, start);
  if (!is_whole_input(m, past) || index == PML_NONE || m->lengths.symbols.items[index].costly)
    return false;
  uint64_t row_bytes =
      (uint64_t)(count_of(past) / past->shape.sizes[axis]) * data_type_size(storage_of(past->type));
  int64_t needed = start.now + rows->shape.sizes[axis];
  let_grow(m, index, MAX(needed, (int64_t)MIN(FIRST_ROWS, FIRST_BYTES / row_bytes)));
  /* A decoder's mask is as long as the result, and needs as much room. */
  for (uint32_t other = 0; other < m->lengths.symbols.count; other++) {
    const symbol *own = &m->lengths.symbols.items[other];
    if (own->now == total.now && !own->costly) let_grow(m, other, past->shape.sizes[axis]);
  }
  m->appended |= SYMBOL(index);
  return true;
}

/* start, start + 1 and so on, of rank 1. */
static operand *places_from(mapper *m, true_length start, uint32_t count) {
  operand **places = REMEMBERED(m, REMEMBER_PLACES, start.term, count);
  if (!*places)
    *places = binary(m, OP(ADD), cast(m, positions(m, count), PML_INT32),
                     length_scalar(m, PML_INT32, start));
  return *places;
}

operand *append(mapper *m, uint32_t axis, operand *past, operand *rows) {
  require_prefix(m, past->shape, AXIS(axis));
  require_prefix(m, rows->shape, AXIS(axis));
  true_length start = length_along(m, past->shape, axis);
  true_length total = plus(m, start, length_along(m, rows->shape, axis));
  uint32_t count = rows->shape.sizes[axis];
  bool in_place = grows_in_place(m, axis, past, rows, total);
  operand *table = untagged(m, past);
  if (!in_place) {
    int64_t before[PML_MAX_RANK] = {0}, after[PML_MAX_RANK] = {0};
    after[axis] = count;
    table = pad(m, table, before, after, PML_PADDING_CONSTANT, NULL);
  }
  /* Spare rows are written too, and must not be clamped onto true ones. */
  at_most(m, start, EXACTLY((int64_t)table->shape.sizes[axis] - count));
  rows = untagged(m, rows);
  operand *places = align_at(m, places_from(m, start, count), axis, rows->shape.rank);
  pml_scatter_elements_desc desc = {.axis = axis};
  operand *result =
      emit(m, PML_OPERATOR_SCATTER_ELEMENTS, &desc, past->type,
           dims_sized(past->shape, axis, size_within(m, total, table->shape.sizes[axis])),
           OPERANDS(table, broadcast(m, places, rows->shape), rows));
  if (in_place) result->replaces = past;
  return result;
}
