/* Rules of the operators whose tensors all have the same sizes. */
#include "core/operators/rules.h"

pml_status rule_element_wise(rule_check *check) {
  FOR_EACH_FIELD (field, check->schema)
    if (field_is_tensor(field))
      TRY(expect_shape(check, rule_operand(check, field, 0), principal_shape(check),
                       "like the operator's other tensors (a stride of 0 broadcasts)"));
  return PML_OK;
}

static pml_status expect_truth_type(rule_check *check, operand of) {
  return expect_types(check, of, TRUTH_TYPES, PML_UINT8, "as it holds truth values");
}

static pml_status accept_any_type(rule_check *check, operand of) {
  TRY(expect_given(check, of));
  return expect_types(check, of, WHOLE_BYTE_TYPES, 0, "for this operator");
}

pml_status rule_predicate(rule_check *check) {
  TRY(expect_truth_type(check, rule_output(check, 0)));
  return rule_element_wise(check);
}

pml_status rule_if(rule_check *check) {
  TRY(expect_truth_type(check, rule_input(check, 0)));
  return rule_element_wise(check);
}

pml_status rule_pow(rule_check *check) {
  TRY(accept_any_type(check, rule_input(check, 1)));
  return rule_element_wise(check);
}

pml_status rule_cast(rule_check *check) {
  TRY(accept_any_type(check, rule_output(check, 0)));
  return rule_element_wise(check);
}

pml_status expect_quantize_types(rule_check *check, operand scale, operand zero_point,
                                 pml_data_types types) {
  operand output = rule_output(check, 0);
  if (check->type == PML_INT32)
    TRY(expect_type(check, scale, PML_FLOAT32, "for an int32 input"));
  else
    TRY(expect_type(check, scale, check->type, "like the operator's other tensors"));
  TRY(expect_types(check, zero_point, types, 0, "as it is quantized"));
  if (!zero_point.tensor)
    return expect_types(check, output, types, PML_UINT8, "as it is quantized");
  return expect_type(check, output, zero_point.tensor->data_type, "like zero_point");
}

pml_status rule_quantize(rule_check *check) {
  TRY(expect_quantize_types(check, rule_input(check, 1), rule_input(check, 2), QUANTIZED_TYPES));
  return rule_element_wise(check);
}

pml_status expect_dequantize_types(rule_check *check, operand scale, operand zero_point) {
  TRY(expect_types(check, scale, FLOAT_TYPES, 0, "as it gives the output its type"));
  TRY(expect_type(check, zero_point, check->type, "like the operator's other tensors"));
  return expect_type(check, rule_output(check, 0), scale.tensor->data_type, "like scale");
}

pml_status rule_dequantize(rule_check *check) {
  TRY(expect_dequantize_types(check, rule_input(check, 1), rule_input(check, 2)));
  return rule_element_wise(check);
}

pml_status rule_softplus(rule_check *check) {
  const pml_activation_softplus_desc *desc = check->desc;
  ENSURE(check, desc->steepness > 0, "steepness is %g; it must be above 0", desc->steepness);
  return rule_element_wise(check);
}

pml_status rule_diagonal(rule_check *check) {
  TRY(expect_rank(check, 2, PML_MAX_RANK));
  return rule_element_wise(check);
}

pml_status rule_bit_count(rule_check *check) {
  TRY(expect_types(check, rule_output(check, 0), TRUTH_TYPES, PML_UINT32, "as it is a count"));
  return rule_element_wise(check);
}

pml_status rule_random(rule_check *check) {
  const shape state = {1, {6}};
  operand next = rule_output(check, 1);
  TRY(expect_given(check, rule_output(check, 0)));
  TRY(expect_trailing_shape(check, rule_input(check, 0), state,
                            "a counter of 4 words and a key of 2"));
  return expect_trailing_shape(check, next, principal_shape(check), "like those of input_state");
}
