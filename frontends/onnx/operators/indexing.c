/* Reads and writes at positions that a tensor gives. */
#include "frontends/onnx/operators/rules.h"

/* PyTorch expands a few indices to the size of all the data, and those few are enough to check. */
static operand *indices_along(mapper *m, const operand *x, uint32_t axis) {
  operand *indices = input_at(m, 1), *distinct = made_from(indices, "Expand", 0);
  in_range(m, "index", distinct && count_of(indices) ? distinct : indices,
           either_end(m, x->shape, axis));
  return indices;
}

FLEXIBLE_RULE(map_gather) {
  operand *x = input_at(m, 0);
  uint32_t axis = attribute_axis(m, 0, x);
  return gather(m, x, axis, indices_along(m, x, axis));
}

FLEXIBLE_RULE(map_gather_elements) {
  operand *x = input_at(m, 0);
  uint32_t axis = attribute_axis(m, 0, x);
  return gather_elements(m, x, axis, indices_along(m, x, axis));
}

/* The shape of what rows of coordinates address in `x`, after `batch` shared axes. */
static dims addressed_shape(mapper *m, const operand *x, const operand *indices, uint32_t batch) {
  uint32_t last = indices->shape.rank - 1, depth = indices->shape.sizes[last];
  REQUIRE(m, batch <= last && (uint64_t)batch + depth <= x->shape.rank,
          "indices of shape %s do not fit data of shape %s", dims_text(m, indices->shape),
          dims_text(m, x->shape));
  dims shape = dims_without(indices->shape, AXIS(last));
  dims_extend(m, &shape, x->shape, batch + depth, x->shape.rank);
  return shape;
}

/* Checks coordinates for the axes of `x` from `first` on, and returns them for its capacities. */
static operand *stored_coordinates(mapper *m, operand *indices, const operand *x, uint32_t first) {
  uint32_t last = indices->shape.rank - 1, depth = indices->shape.sizes[last];
  require_exact(m, indices->shape, AXIS(last));
  coordinates_in(m, indices, x->shape, first);
  if (!(flexible_axes(x->shape) & AXES_FROM(first, first + depth))) return indices;
  operand *columns[PML_MAX_RANK];
  for (uint32_t i = 0; i < depth; i++)
    columns[i] = stored_positions(m, cast(m, slice(m, indices, last, i, 1), PML_INT32),
                                  size_at(x->shape, first + i));
  return join(m, last, depth, columns);
}

FLEXIBLE_RULE(map_gather_nd) {
  operand *x = input_of_rank(m, 0, 1, PML_MAX_RANK),
          *indices = input_of_rank(m, 1, 1, PML_MAX_RANK);
  uint32_t batch = checked_size(m, attribute_int(m, "batch_dims", 0));
  addressed_shape(m, x, indices, batch);
  for (uint32_t axis = 0; axis < batch; axis++) agree(m, &x, axis, &indices, axis);
  dims shape = addressed_shape(m, x, indices, batch), padded = {0};
  indices = stored_coordinates(m, indices, x, batch);
  uint32_t rank = MAX(shape.rank, MAX(x->shape.rank, indices->shape.rank));
  while (padded.rank + shape.rank < rank) dims_append(m, &padded, 1);
  dims_extend(m, &padded, shape, 0, shape.rank);
  pml_gather_nd1_desc desc = {NULL, NULL, NULL, x->shape.rank, indices->shape.rank, batch};
  operand *gathered = emit(m, PML_OPERATOR_GATHER_ND1, &desc, x->type, padded,
                           OPERANDS(to_rank(m, x, rank), to_rank(m, indices, rank)));
  return reshape(m, gathered, shape);
}

static operand *scatter_elements(mapper *m, operand *x, uint32_t axis, operand *indices,
                                 operand *updates) {
  REQUIRE(m, indices->shape.rank == x->shape.rank, "the data and the indices differ in rank");
  if (!count_of(indices)) return x;
  /* ONNX lets the indices cover only the start of the other axes. */
  for (uint32_t other = 0; other < x->shape.rank; other++) {
    uint32_t covered = indices->shape.sizes[other], length = x->shape.sizes[other];
    if (other == axis || covered >= length) continue;
    operand *head = scatter_elements(m, slice(m, x, other, 0, covered), axis, indices, updates);
    return join(m, other, OPERANDS(head, slice(m, x, other, covered, length - covered)));
  }
  pml_scatter_elements_desc desc = {.axis = axis};
  return emit(m, PML_OPERATOR_SCATTER_ELEMENTS, &desc, x->type, x->shape,
              OPERANDS(x, indices, updates));
}

static void leave_reduction_to_host(mapper *m, host_task task) {
  scatter_reduction reduction = attribute_choice(m, "reduction");
  if (reduction == SCATTER_REPLACE) return;
  REQUIRE(m, reduction != SCATTER_MEAN || input_at(m, 0)->type != BOOLEAN, "bool has no mean");
  leave_to_host(
      m, (host_work){task, .axis = attribute_of_kind(m, "axis", ONNX_INT), .mode = reduction});
}

FLEXIBLE_RULE(map_scatter_elements) {
  leave_reduction_to_host(m, HOST_SCATTER_ELEMENTS);
  require_exact_inputs(m, 0);
  operand *x = input_at(m, 0);
  uint32_t axis = attribute_axis(m, 0, x);
  return scatter_elements(m, x, axis, indices_along(m, x, axis), input_at(m, 2));
}

static operand *scatter_rows(mapper *m, operand *x, operand *indices, operand *updates) {
  uint32_t rank = MAX(updates->shape.rank, MAX(x->shape.rank, indices->shape.rank));
  pml_scatter_nd_desc desc = {.input_dimension_count = x->shape.rank,
                              .indices_dimension_count = indices->shape.rank};
  operand *target = to_rank(m, x, rank);
  operand *result = emit(m, PML_OPERATOR_SCATTER_ND, &desc, x->type, target->shape,
                         OPERANDS(target, to_rank(m, indices, rank), to_rank(m, updates, rank)));
  return reshape(m, result, x->shape);
}

FLEXIBLE_RULE(map_scatter_nd) {
  leave_reduction_to_host(m, HOST_SCATTER_ND);
  operand *x = input_of_rank(m, 0, 1, PML_MAX_RANK),
          *indices = input_of_rank(m, 1, 1, PML_MAX_RANK);
  operand *updates = input_at(m, 2);
  uint32_t last = indices->shape.rank - 1, depth = indices->shape.sizes[last];
  if (addressed_shape(m, x, indices, 0).rank != updates->shape.rank) require_exact_inputs(m, 0);
  for (uint32_t axis = 0;
       flexible_axes(updates->shape) | flexible_axes(indices->shape) | flexible_axes(x->shape) &&
       axis < updates->shape.rank;
       axis++)
    agree(m, &updates, axis, axis < last ? &indices : &x, axis < last ? axis : depth + axis - last);
  updates = reshape(m, updates, addressed_shape(m, x, indices, 0));
  indices = stored_coordinates(m, indices, x, 0);
  if (!count_of(updates)) return x;
  operand *is_true = true_elements(m, indices->shape, ALL_AXES);
  if (!is_true) return scatter_rows(m, x, indices, updates);
  /* Spare updates go to one more row, which is then dropped. */
  int64_t none[PML_MAX_RANK] = {0}, one[PML_MAX_RANK] = {1};
  operand *table = pad(m, untagged(m, x), none, one, PML_PADDING_CONSTANT, NULL);
  operand *first = slice(m, indices, last, 0, 1);
  first = where(m, with_scalar(m, OP(LOGICAL_LESS_THAN), first, 0),
                with_scalar(m, OP(ADD), first, x->shape.sizes[0]), first);
  first = where(m, is_true, first, scalar_of(m, first->type, x->shape.sizes[0]));
  indices = join(m, last, OPERANDS(first, slice(m, indices, last, 1, depth - 1)));
  return tagged(m, slice(m, scatter_rows(m, table, indices, updates), 0, 0, x->shape.sizes[0]),
                x->shape);
}

RULE(map_tensor_scatter) {
  operand *cache = input_at(m, 0), *update = input_of_rank(m, 1, cache->shape.rank, PML_MAX_RANK);
  uint32_t axis = attribute_axis(m, -2, cache), rank = cache->shape.rank;
  operand *indices = align_at(m, positions(m, update->shape.sizes[axis]), axis, rank);
  int64_t length = cache->shape.sizes[axis], room = length - update->shape.sizes[axis];
  REQUIRE(m, room >= 0, "its update is longer than its cache");
  bool circular = attribute_choice(m, "mode");
  operand *starts = optional_input(m, 2);
  if (starts) {
    in_range(m, "write index", starts, up_to(circular ? INT64_MAX : room));
    if (circular) starts = with_scalar(m, OP(MODULUS_FLOOR), starts, (double)length);
    indices = binary(m, OP(ADD), indices, align_at(m, starts, 0, rank));
  }
  if (circular) indices = with_scalar(m, OP(MODULUS_FLOOR), indices, (double)length);
  return scatter_elements(m, cache, axis, broadcast(m, indices, update->shape), update);
}

RULE(map_one_hot) {
  operand *indices = cast(m, input_at(m, 0), PML_INT64), *values = input_at(m, 2);
  uint32_t rank = indices->shape.rank + 1;
  pml_one_hot_desc desc = {.axis = checked_axis(m, attribute_int(m, "axis", -1), rank)};
  indices = insert_axis(m, indices, desc.axis);
  uint32_t depth = checked_size(m, integer_at(known_scalar(m, 1), 0));
  return emit(m, PML_OPERATOR_ONE_HOT, &desc, values->type,
              dims_with(indices->shape, desc.axis, depth),
              OPERANDS(indices, to_rank(m, values, rank)));
}

RULE(map_reverse_sequence) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  uint32_t time = checked_axis(m, attribute_int(m, "time_axis", 0), 2), rank = x->shape.rank;
  operand *steps = align_at(m, positions(m, x->shape.sizes[time]), time, rank);
  REQUIRE(m, attribute_int(m, "batch_axis", 1) != time, "its time and batch axes are the same");
  operand *lengths = in_range(m, "length", input_at(m, 1), up_to(x->shape.sizes[time]));
  operand *lasts = with_scalar(m, OP(SUBTRACT), align_at(m, lengths, 1 - time, rank), 1);
  operand *indices = where(m, binary(m, OP(LOGICAL_GREATER_THAN), steps, lasts), steps,
                           binary(m, OP(SUBTRACT), lasts, steps));
  return gather_elements(m, x, time, broadcast(m, indices, x->shape));
}

/* The row-major positions of the elements that are not 0. Unless `x` is a constant, their number
 * changes from run to run, and the node is the host's. */
static operand *nonzero_positions(mapper *m, operand *x) {
  if (x->varies || x->symbols || flexible_axes(x->shape)) interrupt(m, (interruption){NEEDS_HOST});
  pml_data_type type = storage_of(known(m, x)->type);
  int64_t *found = NEW(m, int64_t, count_of(x));
  return constant(m, PML_INT64, DIMS(find_nonzero(type, x->data, count_of(x), found)), found);
}

FLEXIBLE_RULE(map_nonzero) {
  offer_to_host(m, (host_work){HOST_NONZERO});
  operand *x = input_of_rank(m, 0, 1, PML_MAX_RANK),
          *found = to_rank(m, nonzero_positions(m, x), 2);
  operand *rows[PML_MAX_RANK];
  for (uint32_t axis = 0, rank = x->shape.rank; axis < rank; axis++) {
    operand *row = with_scalar(m, OP(DIVIDE), found, dims_product(x->shape, axis + 1, rank));
    rows[axis] = with_scalar(m, OP(MODULUS_FLOOR), row, x->shape.sizes[axis]);
  }
  return join(m, 0, x->shape.rank, rows);
}

FLEXIBLE_RULE(map_compress) {
  offer_to_host(m, (host_work){HOST_COMPRESS, .axis = attribute_of_kind(m, "axis", ONNX_INT)});
  operand *x = input_at(m, 0);
  if (!find_attribute(m, "axis")) x = reshape(m, x, DIMS(count_of(x)));
  uint32_t axis = attribute_axis(m, 0, x);
  operand *keep = input_of_rank(m, 1, 1, 1);
  operand *kept = nonzero_positions(m, keep);
  require_exact(m, x->shape, AXIS(axis));
  uint32_t count = count_of(kept);
  while (count && integer_at(kept, count - 1) >= x->shape.sizes[axis]) count--;
  return gather(m, x, axis, constant(m, PML_INT64, DIMS(count), kept->data));
}

FLEXIBLE_RULE(map_unique) {
  leave_to_host(m, (host_work){HOST_UNIQUE, .axis = attribute_of_kind(m, "axis", ONNX_INT),
                               .mode = attribute_int(m, "sorted", 1)});
}

FLEXIBLE_RULE(map_suppression) {
  leave_to_host(m, (host_work){HOST_SUPPRESSION, .mode = attribute_int(m, "center_point_box", 0)});
}

/* In the order of scatter_reduction. */
#define REDUCTION "reduction@16=none|add|mul|max|min|mean"

const onnx_rule indexing_rules[] = {
    {"Compress", 9, 28, "input condition", "axis", map_compress},
    {"Gather", 1, 13, "data indices", "axis", map_gather},
    {"GatherElements", 11, 13, "data indices", "axis", map_gather_elements},
    {"GatherND", 11, 29, "data indices", "batch_dims@12", map_gather_nd},
    {"NonMaxSuppression", 10, 11,
     "boxes scores max_output_boxes_per_class iou_threshold score_threshold",
     "center_point_box=0|1", map_suppression, 0, NEVER_FIXED},
    {"NonZero", 9, 13, "X", "", map_nonzero},
    {"OneHot", 9, 28, "indices depth values", "axis", map_one_hot},
    {"ReverseSequence", 10, 28, "input sequence_lens", "batch_axis=0|1 time_axis=0|1",
     map_reverse_sequence},
    {"Scatter", 9, 11, "data indices updates", "axis", map_scatter_elements},
    {"ScatterElements", 11, 29, "data indices updates", "axis " REDUCTION, map_scatter_elements, 0,
     NEVER_FIXED},
    {"ScatterND", 11, 29, "data indices updates", REDUCTION, map_scatter_nd, 0, NEVER_FIXED},
    {"TensorScatter", 24, 24, "past_cache update write_indices", "axis mode=linear|circular",
     map_tensor_scatter},
    {"Unique", 11, 28, "X", "axis sorted=0|1", map_unique, 0, NEVER_FIXED},
    {NULL},
};
