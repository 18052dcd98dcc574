#include "frontends/onnx/mapping/bounds.h"

#include <inttypes.h>

#include "base/try.h"
#include "frontends/onnx/mapping/compose.h"

index_range either_end(mapper *m, dims shape, uint32_t axis) {
  true_length size = length_along(m, shape, axis);
  return (index_range){minus(m, EXACTLY(0), size), minus(m, size, EXACTLY(1))};
}

/* `count` is that of the rows. With null `terms`, the range is as it is now. */
static pml_status run_check(const index_check *check, const void *table, uint64_t count,
                            const int64_t *terms) {
  int64_t lowest = terms ? length_value(check->range.lowest, terms) : check->range.lowest.now;
  int64_t highest = terms ? length_value(check->range.highest, terms) : check->range.highest.now;
  for (uint64_t i = 0; i < count; i++) {
    int64_t index = integer_in(check->type, table, check->first + i * check->step);
    if (index >= lowest && index <= highest) continue;
    bool saturated = index == INT32_MIN || index == INT32_MAX;
    return fail_at(check->node, PML_ERROR_INVALID_ARGUMENT,
                   "%s %" PRId64 "%s is outside the range from %" PRId64 " to %" PRId64,
                   check->noun, index, saturated ? " or beyond" : "", lowest, highest);
  }
  return PML_OK;
}

/* Whether what the mapper knows of the indices settles the check, for spare ones too. */
static bool is_settled(mapper *m, const index_check *check, const operand *indices) {
  index_range range = check->range;
  uint32_t count = count_of(indices);
  bool inside = true;
  for (uint32_t i = check->first; indices->lengths && inside && i < count; i += check->step)
    inside = at_most(m, range.lowest, indices->lengths[i]) &&
             at_most(m, indices->lengths[i], range.highest);
  if (!inside) keep_exact_now(m, ~(symbol_set)0);
  if (!indices->data) return indices->lengths;
  bool has_spare = flexible_axes(indices->shape), moves = range.lowest.term || range.highest.term;
  if (has_spare && moves) return false;
  if (run_check(check, indices->data, count / check->step, NULL) != PML_OK) {
    if (!has_spare) escape(m, PML_ERROR_INVALID_ARGUMENT);
    return false;
  }
  int64_t least = INT64_MAX, greatest = INT64_MIN;
  for (uint32_t i = check->first; moves && i < count; i += check->step) {
    least = MIN(least, integer_at(indices, i));
    greatest = MAX(greatest, integer_at(indices, i));
  }
  return at_most(m, range.lowest, EXACTLY(least)) && at_most(m, EXACTLY(greatest), range.highest);
}

/* Has the graph give a row of the columns' least values, then one of their greatest. Returns where
 * those start among the extremes. */
static uint32_t measure(mapper *m, operand *indices, uint32_t columns, index_range range) {
  pending_checks *pending = &m->pending;
  /* Not every GPU reduces 64-bit integers, so they saturate to 32 bits where that hides nothing. */
  int64_t highest = value_at_capacity(m, range.highest);
  bool narrows = indices->type == PML_INT64 && count_of(indices) > columns &&
                 (highest < INT32_MAX || highest == INT64_MAX);
  uint32_t key[3 + PML_MAX_RANK] = {handle_of(m, indices), columns, narrows};
  for (uint32_t axis = 0; axis < indices->shape.rank; axis++)
    key[3 + axis] = indices->shape.extents[axis];
  uint32_t start = lookup_find(&pending->measured, key, sizeof key);
  if (start != PML_NONE) return start;
  start = pending->extreme_count;
  pending->extreme_count += 2 * columns;
  operand *table = reshape(m, indices, DIMS(count_of(indices) / columns, columns));
  if (narrows)
    table = cast(m, with_scalar(m, OP(MIN), with_scalar(m, OP(MAX), table, INT32_MIN), INT32_MAX),
                 PML_INT32);
  static const pml_reduce_function ends[] = {PML_REDUCE_MIN, PML_REDUCE_MAX};
  for (size_t i = 0; i < COUNT_OF(ends); i++) {
    operand *row = table->shape.sizes[0] > 1 ? reduce(m, ends[i], table, AXIS(0)) : table;
    row = reshape(m, cast(m, row, PML_INT64), DIMS(columns));
    if (!ARENA_PUSH(&m->pool, &pending->parts, row)) allocated(m, NULL);
  }
  if (!lookup_set(&pending->measured, &m->pool, key, sizeof key, start)) allocated(m, NULL);
  return start;
}

static void check_column(mapper *m, const char *noun, operand *indices, uint32_t column,
                         uint32_t columns, index_range range) {
  REQUIRE(m, data_type_in(indices->type, PML_INTEGER_TYPES), "each %s must be an integer", noun);
  index_check check = {m->call->node, noun, range, indices->input, indices->type, column, columns};
  if (is_settled(m, &check, indices) || m->pending.rehearsals) return;
  /* A view has all of its input's elements and no others, but perhaps in another order. */
  if (check.input == PML_NONE || (columns > 1 && !is_whole_input(m, indices))) {
    check.input = PML_NONE;
    check.type = PML_INT64;
    check.first += measure(m, indices, columns, range);
  }
  if (!ARENA_PUSH(&m->pool, &m->pending.checks, check)) allocated(m, NULL);
}

operand *in_range(mapper *m, const char *noun, operand *indices, index_range range) {
  check_column(m, noun, indices, 0, 1, range);
  return indices;
}

operand *coordinates_in(mapper *m, operand *indices, dims shape, uint32_t first) {
  uint32_t columns = indices->shape.sizes[indices->shape.rank - 1];
  for (uint32_t column = 0; column < columns; column++)
    check_column(m, "index", indices, column, columns, either_end(m, shape, first + column));
  return indices;
}

void bounds_finish_mapping(mapper *m) {
  pending_checks *pending = &m->pending;
  if (!pending->parts.count) return;
  m->call = &(call){pending->checks.items[pending->checks.count - 1].node};
  pending->extremes = join(m, 0, pending->parts.count, pending->parts.items);
  m->call = NULL;
}

pml_status bounds_take(const mapper *m, arena *pool, bounds *out_bounds) {
  const pending_checks *pending = &m->pending;
  if (pending->extremes)
    pml_builder_output(m->builder, "index extremes", pending->extremes->handle);
  *out_bounds =
      (bounds){pending->checks.count, pending->extreme_count,
               arena_copy(pool, pending->checks.items, pending->checks.count, sizeof(index_check))};
  return out_bounds->checks ? PML_OK : out_of_memory();
}

pml_status bounds_check_input(const index_check *check, const pml_onnx_tensor *input,
                              const int64_t *terms) {
  return run_check(check, input->data, shape_element_count(input->rank, input->sizes) / check->step,
                   terms);
}

pml_status bounds_check_extremes(const bounds *self, const int64_t *extremes,
                                 const int64_t *terms) {
  for (const index_check *check = self->checks; check < self->checks + self->count; check++)
    if (check->input == PML_NONE) TRY(run_check(check, extremes, 2, terms));
  return PML_OK;
}
