#include "frontends/onnx/mapping/attributes.h"

#include <inttypes.h>

#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/operators/signature.h"

operand *optional_input(const mapper *m, uint32_t slot) {
  return slot < input_count_of(m) ? m->call->inputs[slot] : NULL;
}

operand *input_at(mapper *m, uint32_t slot) {
  operand *x = optional_input(m, slot);
  REQUIRE(m, x, "input %u is missing", slot);
  return x;
}

const char *input_name(const mapper *m, uint32_t slot) {
  return m->call->node->inputs[slot];
}

operand *input_of_rank(mapper *m, uint32_t slot, uint32_t lowest, uint32_t highest) {
  operand *x = input_at(m, slot);
  REQUIRE(m, x->shape.rank >= lowest, "input %u has rank %u, below %u", slot, x->shape.rank,
          lowest);
  REQUIRE(m, x->shape.rank <= highest, "input %u has rank %u, above %u", slot, x->shape.rank,
          highest);
  return x;
}

void require_exact_inputs(mapper *m, uint32_t first) {
  for (uint32_t slot = first; slot < input_count_of(m); slot++)
    if (m->call->inputs[slot]) require_exact(m, m->call->inputs[slot]->shape, ALL_AXES);
}

operand *known_scalar(mapper *m, uint32_t slot) {
  operand *x = input_at(m, slot);
  REQUIRE(m, count_of(x) == 1, "input %u has %u elements, not 1", slot, count_of(x));
  return reshape(m, known(m, x), NO_DIMS);
}

bool output_is_used(const mapper *m, uint32_t slot) {
  return slot < output_count_of(m) && *m->call->node->info.outputs[slot];
}

void set_output(mapper *m, uint32_t slot, operand *value) {
  if (slot < output_count_of(m)) m->call->outputs[slot] = value;
}

const onnx_attribute *attribute_of_kind(mapper *m, const char *name, onnx_attribute_kind kind) {
  const onnx_attribute *found = find_attribute(m, name);
  REQUIRE(m, !found || found->kind == kind, "attribute '%s' has the wrong type", name);
  return found;
}

const onnx_attribute *required_attribute(mapper *m, const char *name, onnx_attribute_kind kind) {
  const onnx_attribute *found = attribute_of_kind(m, name, kind);
  REQUIRE(m, found, "attribute '%s' is missing", name);
  return found;
}

int64_t attribute_int(mapper *m, const char *name, int64_t fallback) {
  const onnx_attribute *found = attribute_of_kind(m, name, ONNX_INT);
  return found ? found->integers[0] : fallback;
}

float attribute_float(mapper *m, const char *name, float fallback) {
  const onnx_attribute *found = attribute_of_kind(m, name, ONNX_FLOAT);
  return found ? found->reals[0] : fallback;
}

uint32_t attribute_positive(mapper *m, const char *name, uint32_t fallback) {
  if (!fallback) required_attribute(m, name, ONNX_INT);
  int64_t value = attribute_int(m, name, fallback);
  REQUIRE(m, value > 0 && value <= INT32_MAX, "attribute '%s' cannot be %" PRId64, name, value);
  return (uint32_t)value;
}

element_type attribute_type(mapper *m, const char *name, element_type fallback) {
  int64_t code = attribute_int(m, name, 0);
  REQUIRE(m, code || fallback, "attribute '%s' is missing", name);
  return code ? unpacked_type(element_type_from_onnx(code)) : fallback;
}

uint32_t attribute_choice(mapper *m, const char *name) {
  const onnx_attribute *found = attribute_of_kind(m, name, ONNX_STRING);
  return found && *found->strings[0] ? listed_position(m->call->node, name, found->strings[0]) : 0;
}

integers optional_integers(mapper *m, const char *name, uint32_t slot) {
  const onnx_attribute *found = name ? attribute_of_kind(m, name, ONNX_INTS) : NULL;
  if (found) return (integers){found->count, found->integers};
  operand *x = optional_input(m, slot);
  if (!x) return (integers){0};
  REQUIRE(m, x->shape.rank <= 1, "input %u has rank %u, and is no list", slot, x->shape.rank);
  known(m, x);
  int64_t *items = NEW(m, int64_t, count_of(x));
  for (uint32_t i = 0; i < count_of(x); i++) items[i] = integer_at(x, i);
  return (integers){count_of(x), items};
}

integers required_integers(mapper *m, const char *name, uint32_t slot) {
  integers list = optional_integers(m, name, slot);
  REQUIRE(m, list.items, "'%s' is missing", name);
  return list;
}

length_list required_lengths(mapper *m, const char *name, uint32_t slot) {
  operand *x = find_attribute(m, name) ? NULL : optional_input(m, slot);
  if (x && x->shape.rank <= 1 && known_or_lengths(m, x)->lengths)
    return (length_list){count_of(x), x->lengths};
  integers list = required_integers(m, name, slot);
  true_length *items = NEW(m, true_length, list.count);
  for (uint32_t i = 0; i < list.count; i++) items[i] = EXACTLY(list.items[i]);
  return (length_list){list.count, items};
}

uint32_t checked_axis(mapper *m, int64_t axis, uint32_t rank) {
  REQUIRE(m, axis >= -(int64_t)rank && axis < rank, "rank %u has no axis %" PRId64, rank, axis);
  return (uint32_t)(axis < 0 ? axis + rank : axis);
}

uint32_t attribute_axis(mapper *m, int64_t fallback, const operand *x) {
  return checked_axis(m, attribute_int(m, "axis", fallback), x->shape.rank);
}

axis_set checked_axes(mapper *m, integers axes, uint32_t rank) {
  axis_set set = 0;
  for (uint32_t i = 0; i < axes.count; i++) set |= AXIS(checked_axis(m, axes.items[i], rank));
  return set;
}

void ordered_axes(mapper *m, integers axes, uint32_t count, uint32_t rank,
                  uint32_t out_axes[PML_MAX_RANK]) {
  REQUIRE(m, !axes.items || axes.count == count, "it names %u axes, not %u", axes.count, count);
  axis_set seen = 0;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t axis = checked_axis(m, axes.items ? axes.items[i] : i, rank);
    REQUIRE(m, !(seen & AXIS(axis)), "it names axis %u twice", axis);
    seen |= AXIS(axis);
    out_axes[i] = axis;
  }
}

void attribute_permutation(mapper *m, uint32_t rank, uint32_t out_axes[PML_MAX_RANK]) {
  integers named = optional_integers(m, "perm", PML_NONE);
  for (uint32_t axis = 0; axis < rank; axis++) out_axes[axis] = rank - 1 - axis;
  if (named.items) ordered_axes(m, named, rank, rank, out_axes);
}

dims dims_from(mapper *m, integers sizes) {
  dims shape = {0};
  for (uint32_t i = 0; i < sizes.count; i++) dims_append(m, &shape, sizes.items[i]);
  return shape;
}

dims dims_from_lengths(mapper *m, length_list sizes) {
  dims shape = {0};
  for (uint32_t i = 0; i < sizes.count; i++)
    dims_append_size(m, &shape, size_for(m, sizes.items[i], INT64_MAX));
  return shape;
}
