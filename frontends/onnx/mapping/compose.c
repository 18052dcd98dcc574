#include "frontends/onnx/mapping/compose.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontends/onnx/mapping/append.h"
#include "frontends/onnx/mapping/fold.h"
#include "frontends/onnx/mapping/packed.h"

operand *scalar_of(mapper *m, element_type type, double value) {
  pml_scalar *element = NEW(m, pml_scalar, 1);
  *element = scalar_from_double(storage_of(type), value);
  return constant(m, type, NO_DIMS, element);
}

operand *filled(mapper *m, element_type type, dims shape, double value) {
  return broadcast(m, scalar_of(m, type, value), shape);
}

operand *sequence(mapper *m, uint32_t count, const operand *start, const operand *step) {
  pml_data_type type = storage_of(start->type);
  if (count > FOLD_LIMIT || is_float(start)) {
    pml_fill_value_sequence_desc desc = {NULL, type, element_at(start, 0), element_at(step, 0)};
    return emit(m, PML_OPERATOR_FILL_VALUE_SEQUENCE, &desc, type, DIMS(count), 0, NULL);
  }
  uint64_t *items = NEW(m, uint64_t, count);
  for (uint32_t i = 0; i < count; i++)
    items[i] = (uint64_t)integer_at(start, 0) + i * (uint64_t)integer_at(step, 0);
  return cast(m, constant(m, PML_INT64, DIMS(count), items), type);
}

operand *positions(mapper *m, uint32_t count) {
  operand **same = REMEMBERED(m, REMEMBER_POSITIONS, count);
  if (!*same) *same = sequence(m, count, scalar_of(m, PML_INT64, 0), scalar_of(m, PML_INT64, 1));
  return *same;
}

operand *align_at(mapper *m, operand *x, uint32_t axis, uint32_t rank) {
  if (!x) return NULL;
  REQUIRE(m, x->shape.rank <= rank && axis <= rank - x->shape.rank,
          "shape %s has too many axes to fit rank %u", dims_text(m, x->shape), rank);
  dims shape = {0};
  for (uint32_t i = 0; i < rank; i++)
    dims_append(m, &shape, i >= axis && i - axis < x->shape.rank ? x->shape.sizes[i - axis] : 1);
  return reshape(m, x, shape);
}

operand *to_rank(mapper *m, operand *x, uint32_t rank) {
  return x ? align_at(m, x, rank - x->shape.rank, rank) : NULL;
}

operand *insert_axis(mapper *m, operand *x, uint32_t axis) {
  dims shape = {0};
  dims_extend(m, &shape, x->shape, 0, axis);
  dims_append(m, &shape, 1);
  dims_extend(m, &shape, x->shape, axis, x->shape.rank);
  return reshape(m, x, shape);
}

operand *drop_axes(mapper *m, operand *x, axis_set axes) {
  return reshape(m, x, dims_without(x->shape, axes));
}

operand *move_axis(mapper *m, operand *x, uint32_t from, uint32_t to) {
  uint32_t permutation[PML_MAX_RANK];
  for (uint32_t axis = 0, next = 0; axis < x->shape.rank; axis++) {
    next += next == from;
    permutation[axis] = axis == to ? from : next++;
  }
  return transpose(m, x, permutation);
}

static element_type result_type_of(pml_operator_type type, const operand *x) {
  switch (type) {
    case OP(IS_NAN):
    case OP(LOGICAL_EQUALS):
    case OP(LOGICAL_LESS_THAN):
    case OP(LOGICAL_LESS_THAN_OR_EQUAL):
    case OP(LOGICAL_GREATER_THAN):
    case OP(LOGICAL_GREATER_THAN_OR_EQUAL): return BOOLEAN;
    default: return x->type;
  }
}

static void require_one_type(mapper *m, const operand *a, const operand *b) {
  REQUIRE(m, a->type == b->type, "it cannot combine %s with %s", element_type_name(a->type),
          element_type_name(b->type));
}

operand *unary(mapper *m, pml_operator_type type, operand *x) {
  return emit(m, type, NULL, result_type_of(type, x), x->shape, OPERANDS(x));
}

operand *binary(mapper *m, pml_operator_type type, operand *a, operand *b) {
  if (type != OP(POW)) require_one_type(m, a, b);
  dims shape = dims_broadcast(m, a->shape, b->shape);
  return emit(m, type, NULL, result_type_of(type, a), shape, OPERANDS(a, b));
}

operand *with_scalar(mapper *m, pml_operator_type type, operand *a, double b) {
  return binary(m, type, a, scalar_of(m, a->type, b));
}

operand *where(mapper *m, operand *condition, operand *a, operand *b) {
  require_one_type(m, a, b);
  REQUIRE(m, condition->type == BOOLEAN, "a condition must be bool");
  dims shape = dims_broadcast(m, condition->shape, dims_broadcast(m, a->shape, b->shape));
  return emit(m, OP(IF), NULL, a->type, shape, OPERANDS(condition, a, b));
}

operand *cast(mapper *m, operand *x, element_type type) {
  if (x->type == type) return x;
  if (type == BOOLEAN) return unary(m, OP(LOGICAL_NOT), with_scalar(m, OP(LOGICAL_EQUALS), x, 0));
  if (is_packed(packed_type(type))) return cast_to_4_bits(m, x, type);
  if (storage_of(x->type) == type) return bit_cast(m, x, type);
  return emit(m, PML_OPERATOR_CAST, NULL, type, x->shape, OPERANDS(x));
}

operand *round_to_even(mapper *m, operand *x) {
  pml_element_wise_round_desc desc = {.rounding_mode = PML_ROUNDING_HALVES_TO_NEAREST_EVEN};
  return emit(m, OP(ROUND), &desc, x->type, x->shape, OPERANDS(x));
}

operand *widen(mapper *m, operand *x) {
  return data_type_is_16_bit_float(x->type) ? cast(m, x, PML_FLOAT32) : x;
}

operand *strided_slice(mapper *m, operand *x, const int64_t *starts, const int64_t *steps,
                       dims shape) {
  operand *result = new_operand(m, x->type, shape);
  if (!count_of(result)) return result;
  uint32_t offsets[PML_MAX_RANK], spans[PML_MAX_RANK];
  int32_t strides[PML_MAX_RANK];
  int64_t first = 0, element_steps[PML_MAX_RANK];
  bool whole = !memcmp(shape.sizes, x->shape.sizes, shape.rank * sizeof(uint32_t));
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    int64_t step = shape.sizes[axis] > 1 ? steps[axis] : 1;
    int64_t start = starts[axis], last = start + (shape.sizes[axis] - 1) * step;
    REQUIRE(m, MIN(start, last) >= 0 && MAX(start, last) < x->shape.sizes[axis],
            "axis %u of shape %s is too short", axis, dims_text(m, x->shape));
    if (step != (int32_t)step) UNSUPPORTED(m, "a step of %" PRId64, step);
    offsets[axis] = (uint32_t)MIN(start, last);
    spans[axis] = (uint32_t)MAX(start, last) - offsets[axis] + 1;
    strides[axis] = (int32_t)step;
    int64_t pitch = dims_product(x->shape, axis + 1, shape.rank);
    first += start * pitch;
    element_steps[axis] = step * pitch;
    whole &= step == 1;
  }
  if (whole) return tagged(m, x, shape);
  if (fold_view(m, x, first, element_steps, result)) return result;
  struct {
    int64_t kind, source, first, steps[PML_MAX_RANK];
  } key = {REMEMBER_SLICE, handle_of(m, x), first};
  memcpy(key.steps, element_steps, shape.rank * sizeof *key.steps);
  operand **same = remembered(m, &key, sizeof key, x->type, shape);
  if (*same) return *same;
  *same = result;
  pml_slice1_desc desc = {NULL, NULL, shape.rank, offsets, spans, strides};
  emit_outputs(m, PML_OPERATOR_SLICE1, &desc, OPERANDS(x), OPERANDS(result));
  return result;
}

operand *slice_every(mapper *m, operand *x, uint32_t axis, uint32_t start, int64_t step,
                     uint32_t count) {
  int64_t starts[PML_MAX_RANK] = {0}, steps[PML_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  if (!start && step == 1 && count == x->shape.sizes[axis]) return x;
  require_exact(m, x->shape, AXIS(axis));
  starts[axis] = start;
  steps[axis] = step;
  return strided_slice(m, x, starts, steps, dims_with(x->shape, axis, count));
}

operand *slice(mapper *m, operand *x, uint32_t axis, uint32_t start, uint32_t count) {
  return slice_every(m, x, axis, start, 1, count);
}

static operand *join_exact(mapper *m, uint32_t axis, uint32_t count, operand *const *parts) {
  operand **kept = NEW(m, operand *, count);
  pml_join_desc desc = {.axis = axis};
  int64_t length = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (!count_of(parts[i]) && parts[i]->shape.rank != parts[0]->shape.rank) continue;
    length += parts[i]->shape.sizes[axis];
    if (count_of(parts[i])) kept[desc.input_count++] = parts[i];
  }
  const operand *first = desc.input_count ? kept[0] : parts[0];
  dims shape = dims_with(first->shape, axis, checked_size(m, length));
  uint32_t joined = 0;
  for (uint32_t i = 0; i < desc.input_count; i++) {
    require_one_type(m, first, kept[i]);
    REQUIRE(m,
            axis < shape.rank &&
                dims_equal(dims_with(kept[i]->shape, axis, shape.sizes[axis]), shape),
            "shapes %s and %s cannot be joined on axis %u", dims_text(m, first->shape),
            dims_text(m, kept[i]->shape), axis);
    joined += kept[i]->shape.sizes[axis];
  }
  REQUIRE(m, !desc.input_count || joined == length, "an empty input's shape does not fit the rest");
  if (desc.input_count == 1) return kept[0];
  return emit(m, PML_OPERATOR_JOIN, &desc, first->type, shape, desc.input_count, kept);
}

operand *join(mapper *m, uint32_t axis, uint32_t count, operand *const *parts) {
  operand **kept = NEW(m, operand *, count);
  uint32_t kept_count = 0, rank = 0;
  axis_set flexible = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (!count_of(parts[i])) continue;
    kept[kept_count++] = parts[i];
    flexible |= flexible_axes(parts[i]->shape);
    rank = MAX(rank, parts[i]->shape.rank);
  }
  for (uint32_t i = 0; i < count; i++)
    if (!count_of(parts[i])) {
      keep_exact_now(m, symbols_along(m, parts[i]->shape, kept_count ? AXIS(axis) : ALL_AXES));
    } else if (flexible) {
      REQUIRE(m, parts[i]->shape.rank == rank, "its inputs differ in rank");
      require_one_type(m, kept[0], parts[i]);
    }
  if (!flexible) return join_exact(m, axis, count, parts);
  /* The first pass finds the narrowest sizes, and the second gives them to all. */
  for (uint32_t turn = 0; turn < 2 * kept_count; turn++)
    for (uint32_t other = 0; other < rank; other++)
      if (other != axis) agree(m, &kept[0], other, &kept[turn % kept_count], other);
  if (!(flexible & AXIS(axis))) return join_exact(m, axis, kept_count, kept);
  operand *result = kept[0];
  for (uint32_t i = 1; i < kept_count; i++) {
    dims shape = dims_sized(result->shape, axis, size_at(kept[i]->shape, axis));
    REQUIRE(m, dims_equal(shape, kept[i]->shape), "its inputs cannot be joined");
    if (result->shape.extents[axis]) {
      result = append(m, axis, result, kept[i]);
      continue;
    }
    require_prefix(m, shape, AXIS(axis));
    true_length total = plus(m, EXACTLY(result->shape.sizes[axis]), length_along(m, shape, axis));
    result = join_exact(m, axis, OPERANDS(untagged(m, result), untagged(m, kept[i])));
    result = tagged(m, result,
                    dims_sized(shape, axis, size_within(m, total, result->shape.sizes[axis])));
  }
  return result;
}

/* Pads the axes that are flexible, where spare elements become the first of the padding. */
static operand *pad_flexible(mapper *m, operand *x, const int64_t *before, const int64_t *after,
                             pml_padding_mode mode, const operand *value) {
  dims given = x->shape;
  for (uint32_t axis = 0; axis < given.rank; axis++) {
    if (!given.extents[axis] || (!before[axis] && !after[axis])) continue;
    require_prefix(m, given, AXIS(axis));
    if (before[axis] < 0 || after[axis] < 0 || mode != PML_PADDING_CONSTANT)
      require_exact(m, given, AXIS(axis));
    if (after[axis] && count_of(x))
      x = where(m, true_elements(m, given, AXIS(axis)), x,
                value ? constant(m, value->type, NO_DIMS, value->data) : scalar_of(m, x->type, 0));
  }
  x = pad(m, untagged(m, x), before, after, mode, value);
  dims shape = x->shape;
  for (uint32_t axis = 0; axis < given.rank; axis++) {
    if (!given.extents[axis]) continue;
    true_length total = plus(m, length_along(m, given, axis), EXACTLY(before[axis] + after[axis]));
    shape = dims_sized(shape, axis,
                       before[axis] || after[axis] ? size_within(m, total, shape.sizes[axis])
                                                   : size_at(given, axis));
  }
  return tagged(m, x, shape);
}

operand *pad(mapper *m, operand *x, const int64_t *before, const int64_t *after,
             pml_padding_mode mode, const operand *value) {
  if (flexible_axes(x->shape)) return pad_flexible(m, x, before, after, mode, value);
  uint32_t start[PML_MAX_RANK], end[PML_MAX_RANK], rank = x->shape.rank;
  dims shape = x->shape;
  for (uint32_t axis = 0; axis < rank; axis++) {
    REQUIRE(m, before[axis] == (int32_t)before[axis] && after[axis] == (int32_t)after[axis],
            "the padding of axis %u is out of range", axis);
    int64_t size = shape.sizes[axis], first = MIN(MAX(-before[axis], 0), size);
    shape.sizes[axis] = checked_size(m, size + before[axis] + after[axis]);
    x = slice(m, x, axis, (uint32_t)first, (uint32_t)MAX(size + MIN(after[axis], 0) - first, 0));
    start[axis] = (uint32_t)MAX(before[axis], 0);
    end[axis] = (uint32_t)MAX(after[axis], 0);
  }
  if (dims_equal(shape, x->shape)) return x;
  if (!value) value = scalar_of(m, x->type, 0);
  require_one_type(m, x, value);
  if (!count_of(x) && mode == PML_PADDING_CONSTANT)
    return broadcast(m, constant(m, x->type, NO_DIMS, value->data), shape);
  pml_padding1_desc desc = {NULL, NULL,  mode, storage_of(x->type), element_at(value, 0),
                            rank, start, end};
  return emit(m, PML_OPERATOR_PADDING1, &desc, x->type, shape, OPERANDS(x));
}

operand *extend_to(mapper *m, operand *x, uint32_t axis, true_length size, double value) {
  true_length own = length_along(m, x->shape, axis);
  if (at_most(m, size, own)) return x;
  dims rest = dims_sized(x->shape, axis, size_for(m, minus(m, size, own), INT64_MAX));
  return join(m, axis, OPERANDS(x, filled(m, x->type, rest, value)));
}

dims gathered_shape(mapper *m, dims source, uint32_t axis, dims indices) {
  dims shape = {0};
  dims_extend(m, &shape, source, 0, axis);
  dims_extend(m, &shape, indices, 0, indices.rank);
  dims_extend(m, &shape, source, axis + 1, source.rank);
  return shape;
}

operand *gather(mapper *m, operand *x, uint32_t axis, operand *indices) {
  uint32_t count = count_of(indices), rank = x->shape.rank;
  dims shape = gathered_shape(m, x->shape, axis, indices->shape);
  indices = untagged(m, stored_positions(m, indices, size_at(x->shape, axis)));
  x = untagged(m, x);
  operand *rows;
  if (indices->data && count == 1) {
    int64_t size = x->shape.sizes[axis], index = integer_at(indices, 0);
    rows = slice(m, x, axis, (uint32_t)(index < 0 ? index + size : index), 1);
  } else {
    pml_gather_desc desc = {.axis = axis, .index_dimensions = 1};
    rows = emit(m, PML_OPERATOR_GATHER, &desc, x->type, dims_with(x->shape, axis, count),
                OPERANDS(x, to_rank(m, reshape(m, indices, DIMS(count)), rank)));
  }
  return tagged(m, reshape(m, rows, shape), shape);
}

operand *gather_elements(mapper *m, operand *x, uint32_t axis, operand *indices) {
  REQUIRE(m, indices->shape.rank == x->shape.rank, "the data and the indices differ in rank");
  for (uint32_t other = 0; other < x->shape.rank; other++) {
    if (other == axis) continue;
    agree(m, &x, other, &indices, other);
    x = slice(m, x, other, 0, indices->shape.sizes[other]);
  }
  pml_gather_elements_desc desc = {.axis = axis};
  return emit(m, PML_OPERATOR_GATHER_ELEMENTS, &desc, x->type, indices->shape,
              OPERANDS(x, stored_positions(m, indices, size_at(x->shape, axis))));
}

/* Infinities saturate to an integer type's extremes. */
static double reduction_of_nothing(pml_reduce_function function, element_type type) {
  switch (function) {
    case PML_REDUCE_MULTIPLY: return 1;
    case PML_REDUCE_MIN: return type == BOOLEAN ? 1 : INFINITY;
    case PML_REDUCE_MAX:
    case PML_REDUCE_LOG_SUM:
    case PML_REDUCE_LOG_SUM_EXP: return -INFINITY;
    default: return 0;
  }
}

operand *reduce(mapper *m, pml_reduce_function function, operand *x, axis_set axes) {
  if (!axes) {
    operand *column = reshape(m, x, DIMS(count_of(x), 1));
    return reshape(m, reduce(m, function, column, AXIS(1)), x->shape);
  }
  uint32_t list[PML_MAX_RANK];
  pml_reduce_desc desc = {.function = function, .axis_count = axis_list(axes, list), .axes = list};
  dims shape = x->shape;
  for (uint32_t i = 0; i < desc.axis_count; i++) shape = dims_with(shape, list[i], 1);
  if (!count_of(x)) return filled(m, x->type, shape, reduction_of_nothing(function, x->type));
  bool needs_float = function == PML_REDUCE_AVERAGE || function == PML_REDUCE_L2 ||
                     function == PML_REDUCE_LOG_SUM || function == PML_REDUCE_LOG_SUM_EXP;
  if (needs_float && !is_float(x))
    return cast(m, reduce(m, function, cast(m, x, PML_FLOAT64), axes), x->type);
  if (function == PML_REDUCE_AVERAGE && axes & flexible_axes(x->shape)) {
    operand *sum = reduce(m, PML_REDUCE_SUM, widen(m, x), axes);
    operand *count = length_scalar(m, PML_INT64, volume_along(m, x->shape, axes));
    return cast(m, binary(m, OP(DIVIDE), sum, cast(m, count, sum->type)), x->type);
  }
  x = fill_spare(m, x, axes,
                 function == PML_REDUCE_LOG_SUM ? 0 : reduction_of_nothing(function, x->type));
  return emit(m, PML_OPERATOR_REDUCE, &desc, x->type, shape, OPERANDS(x));
}

operand *standardize(mapper *m, operand *x, axis_set axes, bool centred, float epsilon,
                     operand *scale, operand *bias) {
  require_exact(m, x->shape, axes);
  operand *parameters[] = {scale, bias};
  for (size_t i = 0; i < COUNT_OF(parameters); i++) {
    for (uint32_t axis = 0; parameters[i] && axis < x->shape.rank; axis++) {
      require_exact(m, parameters[i]->shape, AXIS(axis));
      if (parameters[i]->shape.sizes[axis] != 1) require_exact(m, x->shape, AXIS(axis));
    }
  }
  uint32_t list[PML_MAX_RANK];
  pml_mean_variance_normalization2_desc desc = {.axis_count = axis_list(axes, list),
                                                .axes = list,
                                                .use_mean = centred,
                                                .use_variance = true,
                                                .epsilon = epsilon};
  return emit(m, PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2, &desc, x->type, x->shape,
              OPERANDS(x, scale, bias));
}

operand *softmax(mapper *m, pml_operator_type type, operand *x, axis_set axes) {
  uint32_t list[PML_MAX_RANK];
  pml_axes_activation_desc desc = {.axis_count = axis_list(axes, list), .axes = list};
  if (type == ACTIVATION(HARDMAX1)) require_exact(m, x->shape, axes);
  return emit(m, type, &desc, x->type, x->shape, OPERANDS(fill_spare(m, x, axes, -INFINITY)));
}

void align_depths(mapper *m, operand **a, operand **b) {
  uint32_t columns = (*a)->shape.rank - 1, rows = (*b)->shape.rank - 2;
  agree(m, a, columns, b, rows);
  *a = fill_spare(m, *a, AXIS(columns), 0);
  *b = fill_spare(m, *b, AXIS(rows), 0);
}

matrix_pair line_up_matrices(mapper *m, operand *a, operand *b) {
  REQUIRE(m, a->shape.rank && b->shape.rank, "a matrix product cannot take a scalar");
  bool row = a->shape.rank == 1, column = b->shape.rank == 1;
  if (column) b = insert_axis(m, b, 1);
  uint32_t rank = MAX(a->shape.rank, b->shape.rank), rows = rank - 2, columns = rank - 1;
  a = to_rank(m, a, rank);
  b = to_rank(m, b, rank);
  for (uint32_t axis = 0; axis < rows; axis++)
    if (a->shape.sizes[axis] != 1 && b->shape.sizes[axis] != 1) agree(m, &a, axis, &b, axis);
  agree(m, &a, columns, &b, rows);
  REQUIRE(m, a->shape.sizes[columns] == b->shape.sizes[rows],
          "matrices of shapes %s and %s cannot be multiplied", dims_text(m, a->shape),
          dims_text(m, b->shape));
  dims shape = dims_broadcast(m, dims_with(a->shape, columns, 1), dims_with(b->shape, rows, 1));
  return (matrix_pair){a, b, shape, (row ? AXIS(rows) : 0) | (column ? AXIS(columns) : 0)};
}

operand *matmul(mapper *m, operand *a, operand *b) {
  require_one_type(m, a, b);
  matrix_pair pair = line_up_matrices(m, a, b);
  dims shape = pair.shape;
  uint32_t rank = shape.rank, rows = rank - 2, columns = rank - 1;
  a = fill_spare(m, pair.a, AXIS(columns), 0);
  b = fill_spare(m, pair.b, AXIS(rows), 0);
  operand *product;
  if (is_float(a) && a->shape.sizes[columns]) {
    pml_gemm_desc desc = {.alpha = 1};
    product = emit(m, PML_OPERATOR_GEMM, &desc, a->type, shape, OPERANDS(a, b, NULL));
  } else {
    operand *terms = binary(m, OP(MULTIPLY), insert_axis(m, a, rank), insert_axis(m, b, rows));
    product = reshape(m, reduce(m, PML_REDUCE_SUM, terms, AXIS(columns)), shape);
  }
  return drop_axes(m, product, pair.added);
}
