/* Rules of the reductions, scans and normalizations. */
#include "core/operators/rules.h"

static pml_status expect_reduced_output(const rule_check *check) {
  uint32_t axes;
  TRY(expect_axes(check, &axes));
  shape result = principal_shape(check);
  for (uint32_t axis = 0; axis < check->rank; axis++)
    if (axes >> axis & 1) result.sizes[axis] = 1;
  return expect_shape(check, rule_output(check, 0), result,
                      "the input's with 1 on each reduced axis");
}

pml_status rule_arg_extreme(rule_check *check) {
  TRY(expect_index_type(check, rule_output(check, 0)));
  return expect_reduced_output(check);
}

pml_status rule_reduce(rule_check *check) {
  switch (((const pml_reduce_desc *)check->desc)->function) {
    case PML_REDUCE_ARGMAX:
    case PML_REDUCE_ARGMIN: return rule_arg_extreme(check);
    case PML_REDUCE_AVERAGE:
    case PML_REDUCE_L2:
    case PML_REDUCE_LOG_SUM:
    case PML_REDUCE_LOG_SUM_EXP:
      TRY(expect_types(check, rule_input(check, 0), FLOAT_TYPES, 0, "for this function"));
      break;
    default: break;
  }
  return expect_reduced_output(check);
}

pml_status rule_cumulative(rule_check *check) {
  uint32_t axis;
  TRY(expect_axis(check, &axis));
  return rule_element_wise(check);
}

pml_status rule_top_k(rule_check *check) {
  uint32_t axis;
  TRY(expect_axis(check, &axis));
  TRY(expect_range(check, "k", 1, check->sizes[axis]));
  shape result = principal_shape(check);
  result.sizes[axis] = rule_uint(check, "k");
  for (uint32_t slot = 0; slot < 2; slot++)
    TRY(expect_shape(check, rule_output(check, slot), result, "the input's with k on the axis"));
  return expect_index_type(check, rule_output(check, 1));
}

pml_status rule_rows(rule_check *check) {
  TRY(expect_leading_ones(check, rule_input(check, 0), 2, "as the operator works on a matrix"));
  return rule_element_wise(check);
}

/* The inputs after the first are parameters, which stretch their axes of size 1. */
pml_status rule_normalization(rule_check *check) {
  uint32_t axes;
  TRY(expect_axes(check, &axes));
  for (uint32_t slot = 1; rule_input(check, slot).field; slot++) {
    operand parameter = rule_input(check, slot);
    for (uint32_t axis = 0; parameter.tensor && axis < check->rank; axis++) {
      uint32_t size = parameter.tensor->sizes[axis];
      ENSURE(check, size == 1 || size == check->sizes[axis],
             "%s has sizes %s; each must be 1 or that of the input, %s", parameter.field->name,
             TENSOR_SIZES_TEXT(parameter.tensor), sizes_text(check->rank, check->sizes).string);
    }
  }
  return expect_shape(check, rule_output(check, 0), principal_shape(check), "like the input's");
}

pml_status rule_image_normalization(rule_check *check) {
  TRY(expect_rank(check, 4, 4));
  return rule_normalization(check);
}

pml_status rule_local_response(rule_check *check) {
  const pml_local_response_normalization_desc *desc = check->desc;
  /* The window is square within a channel, and its area must fit 32 bits. */
  TRY(expect_range(check, "local_size", 1, desc->cross_channel ? INT32_MAX : UINT16_MAX));
  return rule_image_normalization(check);
}

pml_status rule_lp_normalization(rule_check *check) {
  TRY(expect_range(check, "p", 1, 2));
  return rule_cumulative(check);
}

pml_status rule_value_scale(rule_check *check) {
  const pml_value_scale_2d_desc *desc = check->desc;
  TRY(rule_image_normalization(check));
  ENSURE(check, desc->channel_count == check->sizes[1],
         "channel_count is %u; it must be the input's, %u", desc->channel_count, check->sizes[1]);
  ENSURE(check, desc->channel_count == 1 || desc->channel_count == 3,
         "channel_count is %u; it must be 1 or 3", desc->channel_count);
  return PML_OK;
}
