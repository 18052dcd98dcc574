/* Slices, joins, padding and other rearrangements that shapes alone decide. */
#include "frontends/onnx/operators/rules.h"

FLEXIBLE_RULE(map_concat) {
  operand *widest = input_at(m, 0);
  for (uint32_t i = 1; i < input_count_of(m); i++)
    if (input_at(m, i)->shape.rank > widest->shape.rank) widest = input_at(m, i);
  return join(m, attribute_axis(m, 1, widest), input_count_of(m), m->call->inputs);
}

FLEXIBLE_RULE(map_split) {
  operand *x = input_at(m, 0);
  uint32_t axis = attribute_axis(m, 0, x), length = x->shape.sizes[axis], start = 0;
  uint32_t count = output_count_of(m);
  require_exact(m, x->shape, AXIS(axis));
  integers sizes = optional_integers(m, "split", 1);
  REQUIRE(m, attribute_int(m, "num_outputs", count) == count, "'num_outputs' is not %u", count);
  REQUIRE(m, sizes.count || opset_of(m) >= 18 || (count && length % count == 0),
          "%u outputs cannot share %u elements evenly", count, length);
  REQUIRE(m, !sizes.count || sizes.count == count, "it has %u sizes for %u outputs", sizes.count,
          count);
  for (uint32_t i = 0; i < count; i++) {
    uint32_t size = sizes.count ? checked_size(m, sizes.items[i])
                                : (uint32_t)MIN(divide_up(length, count), length - start);
    REQUIRE(m, size <= length - start, "its sizes add up to more than %u", length);
    if (output_is_used(m, i)) set_output(m, i, slice(m, x, axis, start, size));
    start += size;
  }
  REQUIRE(m, start == length, "its sizes add up to %u, not %u", start, length);
  return NULL;
}

static true_length clamped_index(mapper *m, true_length index, true_length size, int64_t lowest,
                                 true_length highest) {
  if (!at_most(m, EXACTLY(0), index)) index = plus(m, index, size);
  return lesser(m, greater(m, index, EXACTLY(lowest)), highest);
}

/* The elements of one axis that a slice takes. */
typedef struct selection {
  true_length first, count;
  int64_t step;
} selection;

static selection select_along(mapper *m, true_length size, true_length start, true_length end,
                              int64_t step) {
  REQUIRE(m, step, "a step is 0");
  int64_t backward = step < 0;
  true_length highest = minus(m, size, EXACTLY(backward));
  true_length first = clamped_index(m, start, size, 0, highest);
  end = clamped_index(m, end, size, -backward, highest);
  true_length span = greater(m, EXACTLY(0), backward ? minus(m, first, end) : minus(m, end, first));
  int64_t stride = (int64_t)MIN(backward ? -(uint64_t)step : (uint64_t)step, UINT32_MAX);
  return (selection){
      first, combine(m, OP(DIVIDE), plus(m, span, EXACTLY(stride - 1)), EXACTLY(stride)), step};
}

/* For a start that is known only at run time. */
static operand *gather_selection(mapper *m, operand *x, uint32_t axis, selection taken) {
  dims line = dims_sized(DIMS(0), 0, size_for(m, taken.count, x->shape.sizes[axis]));
  operand *steps = with_scalar(m, OP(MULTIPLY), positions_along(m, line, 0), (double)taken.step);
  x = tagged(m, x, dims_with(x->shape, axis, x->shape.sizes[axis]));
  return gather(m, x, axis, binary(m, OP(ADD), steps, length_scalar(m, PML_INT64, taken.first)));
}

FLEXIBLE_RULE(map_slice) {
  operand *x = input_at(m, 0);
  length_list starts = required_lengths(m, "starts", 1), ends = required_lengths(m, "ends", 2);
  integers strides = optional_integers(m, NULL, 4);
  REQUIRE(m, ends.count == starts.count && (!strides.items || strides.count == starts.count),
          "its starts, ends and steps differ in length");
  uint32_t axes[PML_MAX_RANK];
  ordered_axes(m, optional_integers(m, "axes", 3), starts.count, x->shape.rank, axes);
  int64_t firsts[PML_MAX_RANK] = {0}, steps[PML_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  dims shape = x->shape;
  for (uint32_t i = 0; i < starts.count; i++) {
    uint32_t axis = axes[i];
    true_length size = length_along(m, shape, axis);
    selection taken =
        select_along(m, size, starts.items[i], ends.items[i], strides.items ? strides.items[i] : 1);
    if (taken.step == 1 && taken.count.term == size.term && taken.count.now == size.now) continue;
    require_prefix(m, shape, AXIS(axis));
    if (taken.first.term) {
      x = gather_selection(m, x, axis, taken);
      shape = dims_sized(shape, axis, size_at(x->shape, axis));
      continue;
    }
    firsts[axis] = taken.first.now;
    steps[axis] = taken.step;
    int64_t room = taken.step > 0 ? (shape.sizes[axis] - firsts[axis] - 1) / taken.step + 1
                                  : 1 - firsts[axis] / taken.step;
    shape = dims_sized(shape, axis, size_for(m, taken.count, room));
  }
  return strided_slice(m, x, firsts, steps, shape);
}

FLEXIBLE_RULE(map_pad) {
  static const pml_padding_mode modes[] = {PML_PADDING_CONSTANT, PML_PADDING_EDGE,
                                           PML_PADDING_REFLECTION, PML_PADDING_WRAP};
  pml_padding_mode mode = modes[attribute_choice(m, "mode")];
  operand *x = input_at(m, 0), *value = optional_input(m, 2);
  integers amounts = required_integers(m, "pads", 1), named = optional_integers(m, NULL, 3);
  uint32_t axes[PML_MAX_RANK], count = named.items ? named.count : x->shape.rank;
  ordered_axes(m, named, count, x->shape.rank, axes);
  REQUIRE(m, amounts.count == 2 * count, "it has %u pads for %u axes", amounts.count, count);
  int64_t before[PML_MAX_RANK] = {0}, after[PML_MAX_RANK] = {0};
  for (uint32_t i = 0; i < count; i++) {
    before[axes[i]] = amounts.items[i];
    after[axes[i]] = amounts.items[count + i];
  }
  value = value && count_of(value) ? known_scalar(m, 2)
                                   : scalar_of(m, x->type, attribute_float(m, "value", 0));
  return pad(m, x, before, after, mode, value);
}

RULE(map_center_crop_pad) {
  operand *x = input_at(m, 0);
  dims sizes = dims_from(m, required_integers(m, "shape", 1));
  uint32_t axes[PML_MAX_RANK];
  ordered_axes(m, optional_integers(m, "axes", PML_NONE), sizes.rank, x->shape.rank, axes);
  int64_t before[PML_MAX_RANK] = {0}, after[PML_MAX_RANK] = {0};
  for (uint32_t i = 0; i < sizes.rank; i++) {
    int64_t growth = (int64_t)sizes.sizes[i] - x->shape.sizes[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return pad(m, x, before, after, PML_PADDING_CONSTANT, NULL);
}

FLEXIBLE_RULE(map_tile) {
  operand *x = input_at(m, 0);
  dims repeats = dims_from_lengths(m, required_lengths(m, "repeats", 1)), shape = x->shape;
  REQUIRE(m, repeats.rank == shape.rank, "it has %u repeats for rank %u", repeats.rank, shape.rank);
  bool stretches_only = true;
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    stretches_only &= shape.sizes[axis] == 1 || repeats.sizes[axis] == 1;
    uint64_t size = (uint64_t)shape.sizes[axis] * repeats.sizes[axis];
    if (shape.sizes[axis] == 1) {
      shape = dims_sized(shape, axis, size_at(repeats, axis));
    } else if (repeats.sizes[axis] != 1) {
      require_exact(m, shape, AXIS(axis));
      require_exact(m, repeats, AXIS(axis));
      shape.sizes[axis] = checked_size(m, (int64_t)MIN(size, INT64_MAX));
    }
  }
  if (stretches_only) return broadcast(m, x, shape);
  pml_tile_desc desc = {.repeats_count = repeats.rank, .repeats = repeats.sizes};
  return emit(m, PML_OPERATOR_TILE, &desc, x->type, shape, OPERANDS(x));
}

RULE(map_blocks) {
  operand *x = input_of_rank(m, 0, 4, 4);
  pml_ordered_block_desc desc = {.block_size = attribute_positive(m, "blocksize", 0),
                                 .order = attribute_choice(m, "mode")};
  dims shape = x->shape;
  for (uint32_t axis = 2; axis < 4; axis++) {
    bool to_depth = variant == PML_OPERATOR_SPACE_TO_DEPTH1;
    uint32_t *shrinks = &shape.sizes[to_depth ? axis : 1],
             *grows = &shape.sizes[to_depth ? 1 : axis];
    REQUIRE(m, *shrinks % desc.block_size == 0, "block size %u does not divide shape %s",
            desc.block_size, dims_text(m, x->shape));
    *shrinks /= desc.block_size;
    *grows = checked_size(m, (int64_t)*grows * desc.block_size);
  }
  return emit(m, variant, &desc, x->type, shape, OPERANDS(x));
}

const onnx_rule movement_rules[] = {
    {"CenterCropPad", 18, 18, "input_data shape", "axes", map_center_crop_pad},
    {"Concat", 1, 13, "inputs...", "axis", map_concat},
    {"DepthToSpace", 1, 28, "input", "blocksize mode@11=DCR|CRD", map_blocks,
     PML_OPERATOR_DEPTH_TO_SPACE1},
    {"Pad", 2, 25, "data pads@11 constant_value@11 axes@18",
     "mode=constant|edge|reflect|wrap pads@2-10 value@2-10", map_pad},
    {"Slice", 1, 13, "data starts@10 ends@10 axes@10 steps@10", "axes@1-9 ends@1-9 starts@1-9",
     map_slice},
    {"SpaceToDepth", 1, 28, "input", "blocksize mode@28=DCR|CRD", map_blocks,
     PML_OPERATOR_SPACE_TO_DEPTH1},
    {"Split", 1, 18, "input split@13", "axis num_outputs@18 split@1-12", map_split},
    {"Tile", 6, 13, "input repeats", "", map_tile},
    {NULL},
};
