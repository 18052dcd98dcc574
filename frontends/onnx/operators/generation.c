/* Constants, ranges and diagonals. */
#include <math.h>

#include "frontends/onnx/operators/rules.h"

RULE(map_constant) {
  static const struct {
    const char *name;
    onnx_attribute_kind kind;
    pml_data_type type;
    uint32_t rank;
  } forms[] = {{"value_float", ONNX_FLOAT, PML_FLOAT32, 0},
               {"value_floats", ONNX_FLOATS, PML_FLOAT32, 1},
               {"value_int", ONNX_INT, PML_INT64, 0},
               {"value_ints", ONNX_INTS, PML_INT64, 1}};
  const onnx_attribute *value = attribute_of_kind(m, "value", ONNX_TENSOR);
  if (!value) value = attribute_of_kind(m, "sparse_value", ONNX_TENSOR); /* decoded as dense */
  if (value) return weight_operand(m, value->tensor);
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    value = attribute_of_kind(m, forms[i].name, forms[i].kind);
    if (value)
      return constant(m, forms[i].type, (dims){forms[i].rank, {value->count}}, value->integers);
  }
  UNSUPPORTED(m, "a value that is not dense numbers");
}

FLEXIBLE_RULE(map_constant_of_shape) {
  const onnx_attribute *value = attribute_of_kind(m, "value", ONNX_TENSOR);
  operand *element = value ? weight_operand(m, value->tensor) : scalar_of(m, PML_FLOAT32, 0);
  return broadcast(m, reshape(m, element, NO_DIMS),
                   dims_from_lengths(m, required_lengths(m, "shape", 0)));
}

static double range_length(const operand *start, const operand *limit, const operand *step) {
  if (is_float(start)) {
    double span = real_at(limit, 0) - real_at(start, 0);
    return ceil(span / real_at(step, 0));
  }
  int64_t first = integer_at(start, 0), end = integer_at(limit, 0), stride = integer_at(step, 0);
  if ((first < end) != (stride > 0)) return 0;
  uint64_t span = (uint64_t)MAX(first, end) - (uint64_t)MIN(first, end);
  return (double)divide_up(span, stride < 0 ? -(uint64_t)stride : (uint64_t)stride);
}

/* A rising range of integers, whose ends are lengths. */
static operand *range_between(mapper *m, operand *start, const operand *limit, operand *step) {
  true_length stride = length_at(step, 0);
  true_length span = greater(m, EXACTLY(0), minus(m, length_at(limit, 0), length_at(start, 0)));
  axis_size size = size_for(
      m, combine(m, OP(DIVIDE), plus(m, span, EXACTLY(stride.now - 1)), stride), INT64_MAX);
  operand *steps =
      sequence(m, size.capacity, start->data ? start : scalar_of(m, step->type, 0), step);
  steps = tagged(m, steps, dims_sized(steps->shape, 0, size));
  return start->data ? steps : binary(m, OP(ADD), steps, reshape(m, start, NO_DIMS));
}

static bool is_modest(const operand *x) {
  return count_of(x) == 1 && !is_float(x) && length_at(x, 0).now == (int32_t)length_at(x, 0).now;
}

FLEXIBLE_RULE(map_range) {
  operand *first = known_or_lengths(m, input_at(m, 0)), *end = known_or_lengths(m, input_at(m, 1));
  operand *stride = known_scalar(m, 2);
  if ((first->lengths || end->lengths) && first->type == stride->type &&
      end->type == stride->type && is_modest(first) && is_modest(end) && is_modest(stride) &&
      integer_at(stride, 0) > 0)
    return range_between(m, first, end, stride);
  operand *start = known_scalar(m, 0), *limit = known_scalar(m, 1), *step = known_scalar(m, 2);
  REQUIRE(m, start->type == limit->type && start->type == step->type, "its inputs differ in type");
  REQUIRE(m, real_at(step, 0) != 0, "its step is 0");
  double length = fmin(fmax(range_length(start, limit, step), 0), 0x1p62);
  element_type type = start->type;
  element_type stash =
      data_type_is_16_bit_float(type) ? attribute_type(m, "stash_type", PML_FLOAT32) : type;
  return cast(
      m, sequence(m, checked_size(m, (int64_t)length), cast(m, start, stash), cast(m, step, stash)),
      type);
}

static int32_t clamped_diagonal(int64_t offset) {
  return (int32_t)MIN(MAX(offset, INT32_MIN + 1), INT32_MAX - 1);
}

RULE(map_eye_like) {
  operand *x = input_of_rank(m, 0, 2, 2);
  element_type type = attribute_type(m, "dtype", x->type);
  int32_t offset = clamped_diagonal(attribute_int(m, "k", 0));
  pml_diagonal_matrix1_desc desc = {.value_data_type = storage_of(type),
                                    .value = scalar_from_int64(storage_of(type), 1),
                                    .diagonal_fill_begin = offset,
                                    .diagonal_fill_end = offset + 1};
  return emit(m, PML_OPERATOR_DIAGONAL_MATRIX1, &desc, type, x->shape, OPERANDS(NULL));
}

FLEXIBLE_RULE(map_trilu) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  require_prefix(m, x->shape, AXES_FROM(x->shape.rank - 2, x->shape.rank));
  bool upper = attribute_int(m, "upper", 1);
  operand *k = optional_input(m, 1);
  if (k && !k->data && count_of(k) == 1) {
    operand *diagonals = binary(m, OP(SUBTRACT), positions_along(m, x->shape, x->shape.rank - 1),
                                positions_along(m, x->shape, x->shape.rank - 2));
    operand *kept =
        binary(m, upper ? OP(LOGICAL_GREATER_THAN_OR_EQUAL) : OP(LOGICAL_LESS_THAN_OR_EQUAL),
               diagonals, reshape(m, k, NO_DIMS));
    return where(m, kept, x, scalar_of(m, x->type, 0));
  }
  int32_t offset = k ? clamped_diagonal(integer_at(known_scalar(m, 1), 0)) : 0;
  pml_diagonal_matrix1_desc desc = {.value_data_type = storage_of(x->type),
                                    .diagonal_fill_begin = upper ? INT32_MIN : offset + 1,
                                    .diagonal_fill_end = upper ? offset : INT32_MAX};
  return emit(m, PML_OPERATOR_DIAGONAL_MATRIX1, &desc, x->type, x->shape, OPERANDS(x));
}

const onnx_rule generation_rules[] = {
    {"Constant", 1, 25, "",
     "value sparse_value@11 value_float@12 value_floats@12 value_int@12 value_ints@12",
     map_constant},
    {"ConstantOfShape", 9, 25, "input", "value", map_constant_of_shape},
    {"EyeLike", 9, 22, "input", "dtype=TYPE k", map_eye_like},
    {"Range", 11, 27, "start limit delta", "stash_type@27=1|10|11", map_range},
    {"Trilu", 14, 14, "input k", "upper=0|1", map_trilu},
    {NULL},
};
