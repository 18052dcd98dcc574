#include "frontends/onnx/mapping/bounds.h"

#include <inttypes.h>

#include "base/try.h"
#include "frontends/onnx/mapping/compose.h"

static pml_status run_check(const index_check *check, const void *table) {
  size_t width = data_type_size(check->type);
  for (size_t i = 0; i < check->count; i++) {
    const char *element = (const char *)table + (check->first + i * check->step) * width;
    int64_t index = scalar_to_int64(check->type, scalar_load(check->type, element));
    if (index >= check->range.lowest && index <= check->range.highest) continue;
    bool saturated = index == INT32_MIN || index == INT32_MAX;
    return fail_at(check->node, PML_ERROR_INVALID_ARGUMENT,
                   "%s %" PRId64 "%s is outside the range from %" PRId64 " to %" PRId64,
                   check->noun, index, saturated ? " or beyond" : "", check->range.lowest,
                   check->range.highest);
  }
  return PML_OK;
}

/* Has the graph give a row of the columns' least values, then one of their greatest. Returns where
 * those start among the extremes. */
static uint32_t measure(mapper *m, operand *indices, uint32_t columns, index_range range) {
  pending_checks *pending = &m->pending;
  /* Not every GPU reduces 64-bit integers, so they saturate to 32 bits where that hides nothing. */
  bool narrows = indices->type == PML_INT64 && count_of(indices) > columns &&
                 (range.highest < INT32_MAX || range.highest == INT64_MAX);
  const uint32_t key[] = {indices->handle, columns, narrows};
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
  index_check check = {m->call->node, noun,   range,   indices->input,
                       indices->type, column, columns, count_of(indices) / columns};
  if (indices->data) {
    if (run_check(&check, indices->data) != PML_OK) escape(m, PML_ERROR_INVALID_ARGUMENT);
    return;
  }
  if (m->pending.rehearsals) return;
  /* A view has all of its input's elements and no others, but perhaps in another order. */
  const operand *input = check.input == PML_NONE ? NULL : m->input_operands[check.input];
  if (input && (columns == 1 || input == indices)) {
    check.count = count_of(input) / columns;
  } else {
    check.input = PML_NONE;
    check.type = PML_INT64;
    check.first += measure(m, indices, columns, range);
    check.count = 2;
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
    check_column(m, "index", indices, column, columns, either_end(shape.sizes[first + column]));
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

pml_status bounds_check_inputs(const bounds *self, const void *const *inputs) {
  for (const index_check *check = self->checks; check < self->checks + self->count; check++)
    if (check->input != PML_NONE) TRY(run_check(check, inputs[check->input]));
  return PML_OK;
}

pml_status bounds_check_extremes(const bounds *self, const int64_t *extremes) {
  for (const index_check *check = self->checks; check < self->checks + self->count; check++)
    if (check->input == PML_NONE) TRY(run_check(check, extremes));
  return PML_OK;
}
