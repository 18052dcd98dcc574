/* Operators that read a shape or give the same elements another one. */
#include "frontends/onnx/operators/rules.h"

static uint32_t clamped_axis(int64_t axis, int64_t rank) {
  return (uint32_t)(axis < 0 ? MAX(axis + rank, 0) : MIN(axis, rank));
}

FLEXIBLE_RULE(map_shape) {
  dims shape = input_at(m, 0)->shape;
  uint32_t end = clamped_axis(attribute_int(m, "end", shape.rank), shape.rank), count = 0;
  true_length sizes[PML_MAX_RANK];
  for (uint32_t axis = clamped_axis(attribute_int(m, "start", 0), shape.rank); axis < end; axis++)
    sizes[count++] = length_along(m, shape, axis);
  return lengths_operand(m, PML_INT64, DIMS(count), sizes);
}

FLEXIBLE_RULE(map_size) {
  return length_scalar(m, PML_INT64, volume_along(m, input_at(m, 0)->shape, ALL_AXES));
}

FLEXIBLE_RULE(map_identity) {
  return input_at(m, 0);
}

FLEXIBLE_RULE(map_dropout) {
  operand *x = input_at(m, 0);
  if (optional_input(m, 2) && integer_at(known_scalar(m, 2), 0) &&
      (!optional_input(m, 1) || real_at(known_scalar(m, 1), 0) != 0))
    UNSUPPORTED(m, "training mode");
  /* ONNX left the mask open before opset 12, and ONNX Runtime gives zeros. */
  if (output_is_used(m, 1))
    set_output(m, 1, filled(m, opset_of(m) < 10 ? x->type : BOOLEAN, x->shape, opset_of(m) >= 12));
  return x;
}

/* The sizes are matched with the input's by their true lengths, and so get its capacities. */
FLEXIBLE_RULE(map_reshape) {
  operand *x = input_at(m, 0);
  length_list given = required_lengths(m, "shape", 1);
  bool zero_copies = !attribute_int(m, "allowzero", 0);
  uint32_t inferred = PML_NONE;
  true_length sizes[PML_MAX_RANK + 1];
  dims shape = {0};
  for (uint32_t axis = 0; axis < given.count; axis++) {
    true_length size = given.items[axis];
    if (at_most(m, size, EXACTLY(0))) same_length(m, size, EXACTLY(size.now));
    if (!size.now && zero_copies)
      size = length_along(m, x->shape, checked_axis(m, axis, x->shape.rank));
    if (size.now == -1 && inferred == PML_NONE) inferred = axis;
    sizes[axis] = size;
    dims_append(m, &shape, inferred == axis ? 1 : size.now);
  }
  if (inferred != PML_NONE) {
    uint64_t others = shape_element_count(shape.rank, shape.sizes);
    REQUIRE(m, others, "a size of -1 beside one of 0 is ambiguous");
    shape.sizes[inferred] = (uint32_t)((uint64_t)volume_along(m, x->shape, ALL_AXES).now / others);
  }
  shape = regroup_lengths(m, x->shape, shape);
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (axis != inferred) same_length(m, sizes[axis], length_along(m, shape, axis));
  return reshape(m, x, shape);
}

FLEXIBLE_RULE(map_flatten) {
  operand *x = input_at(m, 0);
  uint32_t rank = x->shape.rank;
  uint32_t axis = attribute_int(m, "axis", 1) == rank ? rank : attribute_axis(m, 1, x);
  return reshape(m, x, DIMS(dims_product(x->shape, 0, axis), dims_product(x->shape, axis, rank)));
}

FLEXIBLE_RULE(map_squeeze) {
  operand *x = input_at(m, 0);
  integers named = optional_integers(m, "axes", 1);
  axis_set ones = 0, axes = checked_axes(m, named, x->shape.rank);
  for (uint32_t axis = 0; axis < x->shape.rank; axis++)
    if (x->shape.sizes[axis] == 1) ones |= AXIS(axis);
  REQUIRE(m, !(axes & ~ones), "it names an axis of %s whose size is not 1", dims_text(m, x->shape));
  return drop_axes(m, x, named.count ? axes : ones);
}

FLEXIBLE_RULE(map_unsqueeze) {
  operand *x = input_at(m, 0);
  integers named = required_integers(m, "axes", 1);
  if (named.count > PML_MAX_RANK - x->shape.rank) UNSUPPORTED(m, "a rank above %d", PML_MAX_RANK);
  dims shape = {x->shape.rank + named.count};
  uint32_t list[PML_MAX_RANK];
  ordered_axes(m, named, named.count, shape.rank, list);
  axis_set axes = checked_axes(m, named, shape.rank);
  for (uint32_t axis = 0, next = 0; axis < shape.rank; axis++)
    shape.sizes[axis] = axes & AXIS(axis) ? 1 : x->shape.sizes[next++];
  return reshape(m, x, shape);
}

FLEXIBLE_RULE(map_transpose) {
  operand *x = input_at(m, 0);
  uint32_t permutation[PML_MAX_RANK];
  attribute_permutation(m, x->shape.rank, permutation);
  return transpose(m, x, permutation);
}

FLEXIBLE_RULE(map_expand) {
  operand *x = input_at(m, 0);
  dims shape = dims_from_lengths(m, required_lengths(m, "shape", 1));
  return broadcast(m, x, dims_broadcast(m, x->shape, shape));
}

const onnx_rule shape_rules[] = {
    {"Dropout", 1, 22, "data ratio@12 training_mode@12", "is_test@1-6=1 ratio@1-11 seed@12",
     map_dropout},
    {"Expand", 8, 13, "input shape", "", map_expand},
    {"Flatten", 1, 25, "input", "axis", map_flatten},
    {"Identity", 1, 25, "input", "", map_identity, 0, TAKES_ANY_VALUE},
    {"Reshape", 1, 25, "data shape@5", "allowzero@14=0|1 shape@1-4", map_reshape},
    {"Shape", 1, 25, "data", "end@15 start@15", map_shape},
    {"Size", 1, 25, "data", "", map_size},
    {"Squeeze", 1, 25, "data axes@13", "axes@1-12", map_squeeze},
    {"Transpose", 1, 25, "data", "perm", map_transpose},
    {"Unsqueeze", 1, 25, "data axes@13", "axes@1-12", map_unsqueeze},
    {NULL},
};
