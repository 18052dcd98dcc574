/* Reductions, scans and selection along axes. */
#include <math.h>

#include "frontends/onnx/operators/rules.h"

static operand *apply_keepdims(mapper *m, operand *reduced, axis_set axes) {
  return attribute_int(m, "keepdims", 1) ? reduced : drop_axes(m, reduced, axes);
}

FLEXIBLE_RULE(map_reduce) {
  operand *x = input_at(m, 0);
  axis_set axes = checked_axes(m, optional_integers(m, "axes", 1), x->shape.rank);
  if (!axes && !attribute_int(m, "noop_with_empty_axes", 0)) axes = AXES_FROM(0, x->shape.rank);
  return apply_keepdims(m, reduce(m, variant, x, axes), axes);
}

FLEXIBLE_RULE(map_arg_extreme) {
  operand *x = input_at(m, 0);
  uint32_t axis = attribute_axis(m, 0, x);
  bool last = attribute_int(m, "select_last_index", 0);
  pml_arg_extreme_desc desc = {.axis_count = 1,
                               .axes = &axis,
                               .axis_direction = last ? PML_AXIS_DECREASING : PML_AXIS_INCREASING};
  /* Spare elements come last, and so lose every tie that the first wins. */
  (last ? require_exact : require_prefix)(m, x->shape, AXIS(axis));
  x = fill_spare(m, x, AXIS(axis), variant == PML_OPERATOR_ARGMAX ? -INFINITY : INFINITY);
  operand *found = emit(m, variant, &desc, PML_INT64, dims_with(x->shape, axis, 1), OPERANDS(x));
  return apply_keepdims(m, found, AXIS(axis));
}

FLEXIBLE_RULE(map_cumulative) {
  operand *x = input_at(m, 0);
  pml_cumulative_desc desc = {
      .axis = checked_axis(m, integer_at(known_scalar(m, 1), 0), x->shape.rank),
      .axis_direction = attribute_int(m, "reverse", 0) ? PML_AXIS_DECREASING : PML_AXIS_INCREASING,
      .exclusive = attribute_int(m, "exclusive", 0) != 0};
  x = fill_spare(m, x, AXIS(desc.axis), variant == PML_OPERATOR_CUMULATIVE_PRODUCT);
  return emit(m, variant, &desc, x->type, x->shape, OPERANDS(x));
}

/* log(exp(a) + exp(b)). Equal infinities have no difference, so that case is set apart. */
static operand *log_of_sum(mapper *m, operand *a, operand *b) {
  operand *gap = unary(m, OP(NEGATE), unary(m, OP(ABS), binary(m, OP(SUBTRACT), a, b)));
  gap = where(m, binary(m, OP(LOGICAL_EQUALS), a, b), scalar_of(m, a->type, 0), gap);
  pml_activation_softplus_desc desc = {.steepness = 1};
  return binary(m, OP(ADD), binary(m, OP(MAX), a, b),
                emit(m, ACTIVATION(SOFTPLUS), &desc, gap->type, gap->shape, OPERANDS(gap)));
}

/* Each round doubles the number of elements that a result covers. */
RULE(map_cumulative_log_sum_exp) {
  operand *given = input_at(m, 0), *x = widen(m, given);
  uint32_t axis = attribute_axis(m, 0, x), length = x->shape.sizes[axis];
  for (uint64_t covered = 1; covered < length; covered *= 2) {
    uint32_t done = (uint32_t)covered, rest = length - done;
    operand *tail = log_of_sum(m, slice(m, x, axis, 0, rest), slice(m, x, axis, done, rest));
    x = join(m, axis, OPERANDS(slice(m, x, axis, 0, done), tail));
  }
  return cast(m, x, given->type);
}

FLEXIBLE_RULE(map_top_k) {
  operand *x = input_at(m, 0);
  int64_t k = opset_of(m) < 10 ? attribute_positive(m, "k", 0) : integer_at(known_scalar(m, 1), 0);
  pml_top_k1_desc desc = {.axis = attribute_axis(m, -1, x),
                          .k = checked_size(m, k),
                          .axis_direction = attribute_int(m, "largest", 1) ? PML_AXIS_DECREASING
                                                                           : PML_AXIS_INCREASING};
  require_exact(m, x->shape, AXIS(desc.axis));
  dims shape = dims_with(x->shape, desc.axis, desc.k);
  operand *values = new_operand(m, x->type, shape), *indices = new_operand(m, PML_INT64, shape);
  emit_outputs(m, PML_OPERATOR_TOP_K1, &desc, OPERANDS(x), OPERANDS(values, indices));
  set_output(m, 1, indices);
  return values;
}

#define REDUCTION "axes@1-17 keepdims=0|1 noop_with_empty_axes@18=0|1"

const onnx_rule reduction_rules[] = {
    {"ArgMax", 1, 13, "data", "axis keepdims=0|1 select_last_index@12=0|1", map_arg_extreme,
     PML_OPERATOR_ARGMAX},
    {"ArgMin", 1, 13, "data", "axis keepdims=0|1 select_last_index@12=0|1", map_arg_extreme,
     PML_OPERATOR_ARGMIN},
    {"CumProd", 26, 26, "x axis", "exclusive=0|1 reverse=0|1", map_cumulative,
     PML_OPERATOR_CUMULATIVE_PRODUCT},
    {"CumSum", 11, 14, "x axis", "exclusive=0|1 reverse=0|1", map_cumulative,
     PML_OPERATOR_CUMULATIVE_SUMMATION},
    {"LogCumSumExp", 29, 29, "X", "axis", map_cumulative_log_sum_exp},
    {"ReduceL1", 1, 18, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_L1},
    {"ReduceL2", 1, 18, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_L2},
    {"ReduceLogSum", 1, 28, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_LOG_SUM},
    {"ReduceLogSumExp", 1, 28, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_LOG_SUM_EXP},
    {"ReduceMax", 1, 20, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_MAX},
    {"ReduceMean", 1, 18, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_AVERAGE},
    {"ReduceMin", 1, 20, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_MIN},
    {"ReduceProd", 1, 18, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_MULTIPLY},
    {"ReduceSum", 1, 13, "data axes@13", "axes@1-12 keepdims=0|1 noop_with_empty_axes@13=0|1",
     map_reduce, PML_REDUCE_SUM},
    {"ReduceSumSquare", 1, 18, "data axes@18", REDUCTION, map_reduce, PML_REDUCE_SUM_SQUARE},
    {"TopK", 1, 24, "X K@10", "axis k@1-9 largest@11=0|1 sorted@11=0|1", map_top_k},
    {NULL},
};
