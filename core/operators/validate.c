/* The rules that follow from the kinds of an operator's fields, around the operator's own rule. */
#include "core/operators/rules.h"

/* Puts the operator and a field in front of the message of a failed check on that field. */
static pml_status within(const rule_check *check, operand of, const char *separator) {
  return fail_invalid("%s: %s%s%s", check->schema->name, operand_name(of).string, separator,
                      pml_error_message());
}

static pml_status check_tensors(const rule_check *check, const pml_field_schema *field) {
  const pml_tensor_desc *tensors = field_items(check->desc, field);
  for (uint32_t index = 0; index < field_item_count(check->desc, field); index++) {
    operand of = rule_operand(check, field, index);
    if (of.blank) continue;
    if (tensor_check(&tensors[index]) != PML_OK ||
        (field_is_output(field) && tensor_check_writable(of.tensor) != PML_OK))
      return within(check, of, ".");
  }
  return PML_OK;
}

/* What can be said of a field without looking at the others. */
static pml_status check_field(const rule_check *check, const pml_field_schema *field) {
  if (field->kind == PML_FIELD_COUNT)
    return expect_range(check, field->name, !(field->flags & PML_FIELD_OPTIONAL), UINT32_MAX);
  const void *items = field_items(check->desc, field);
  ENSURE(check, items || field->flags & PML_FIELD_OPTIONAL, "%s is null, but it is required",
         field->name);
  if (field_is_tensor(field)) return check_tensors(check, field);
  if (field->kind != PML_FIELD_ENUM) return PML_OK;
  uint32_t last = 0;
  while (field->enumerators[last + 1]) last++;
  return expect_range(check, field->name, 0, last);
}

static pml_status check_against_principal(const rule_check *check, const pml_field_schema *field) {
  const char *principal = field_principal(check->schema)->name;
  const void *items = field_items(check->desc, field);
  if (!items) return PML_OK;
  if (field->kind == PML_FIELD_SCALE_BIAS || field->kind == PML_FIELD_ACTIVATION)
    ENSURE(check, data_type_is_float(check->type), "%s needs a float type, but %s is %s",
           field->name, principal, data_type_name(check->type));
  if (field->kind == PML_FIELD_DATA_TYPE) {
    const char *name = data_type_name(*(const pml_data_type *)items);
    ENSURE(check, *(const pml_data_type *)items == check->type, "%s is %s; it must be %s, like %s",
           field->name, name ? name : "no data type", data_type_name(check->type), principal);
  }
  /* A blocked side of a reorder has an extra axis. */
  if (!field_is_tensor(field) || check->schema->type == PML_OPERATOR_REORDER ||
      field->flags & PML_FIELD_OWN_RANK)
    return PML_OK;
  for (uint32_t index = 0; index < field_item_count(check->desc, field); index++) {
    operand of = rule_operand(check, field, index);
    bool is_short = field->flags & PML_FIELD_SHORT_RANK && of.tensor->dimension_count < check->rank;
    ENSURE(check, of.blank || is_short || of.tensor->dimension_count == check->rank,
           "%s has sizes %s; its rank must be %u, like that of %s", operand_name(of).string,
           TENSOR_SIZES_TEXT(of.tensor), check->rank, principal);
  }
  return PML_OK;
}

static pml_status check_unstated_types(rule_check *check, const pml_field_schema *field) {
  if (!field_is_tensor(field) || check->typed_fields >> (field - check->schema->fields) & 1)
    return PML_OK;
  for (uint32_t index = 0; index < field_item_count(check->desc, field); index++)
    TRY(expect_type(check, rule_operand(check, field, index), check->type,
                    "like the operator's other tensors"));
  return PML_OK;
}

static bool fuses(pml_operator_type host, const pml_operator_schema *activation) {
  bool softmax = activation->type == PML_OPERATOR_ACTIVATION_SOFTMAX ||
                 activation->type == PML_OPERATOR_ACTIVATION_SOFTMAX1;
  return activation->traits & PML_OPERATOR_FUSABLE || (softmax && host == PML_OPERATOR_GEMM);
}

/* Checks the activation's own fields by validating it over a tensor of the host's type and rank. */
static pml_status check_activation(const rule_check *check, operand place,
                                   const pml_operator_desc *activation) {
  const pml_operator_schema *schema = pml_operator_schema_of(activation->type);
  ENSURE(check, schema, "%s has type %u, which is no operator", operand_name(place).string,
         activation->type);
  ENSURE(check, fuses(check->schema->type, schema), "%s is %s, which cannot be fused here",
         operand_name(place).string, schema->name);
  ENSURE(check, activation->desc, "%s.desc is null", operand_name(place).string);

  static const uint32_t ones[PML_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  pml_tensor stand_in;
  TRY(pml_tensor_init(check->type, check->rank, ones, PML_FORMAT_DENSE, &stand_in));
  desc_storage fields;
  memcpy(&fields, activation->desc, schema->desc_size);
  FOR_EACH_FIELD (field, schema) {
    if (!field_is_tensor(field)) continue;
    ENSURE(check, !field_items(&fields, field),
           "%s.%s is set; the tensors of a fused activation must be null",
           operand_name(place).string, field->name);
    field_set_pointer(&fields, field, &stand_in.desc);
  }
  if (pml_operator_desc_validate(&(pml_operator_desc){schema->type, &fields}) == PML_OK)
    return PML_OK;
  return within(check, place, ": ");
}

static pml_status check_activations(const rule_check *check, const pml_field_schema *field) {
  if (!field_is_activation(field)) return PML_OK;
  const pml_operator_desc *activations = field_items(check->desc, field);
  for (uint32_t index = 0; index < field_item_count(check->desc, field); index++)
    TRY(check_activation(check, (operand){field, index}, &activations[index]));
  return PML_OK;
}

static pml_status read_principal(rule_check *check) {
  operand principal = rule_operand(check, field_principal(check->schema), 0);
  TRY(expect_given(check, principal));
  TRY(expect_types(check, principal, check->schema->data_types, 0, "for this operator"));
  check->typed_fields = 0;
  check->type = principal.tensor->data_type;
  check->rank = principal.tensor->dimension_count;
  check->sizes = principal.tensor->sizes;
  return PML_OK;
}

static pml_status run_checks(const operator_row *row, const void *fields, pml_tensor *blanks) {
  rule_check check = {&row->schema, fields, blanks};
  ENSURE(&check, fields, "desc is null");
  FOR_EACH_FIELD (field, check.schema) TRY(check_field(&check, field));
  TRY(read_principal(&check));
  FOR_EACH_FIELD (field, check.schema) TRY(check_against_principal(&check, field));
  TRY(row->rule(&check));
  FOR_EACH_FIELD (field, check.schema) {
    TRY(check_unstated_types(&check, field));
    TRY(check_activations(&check, field));
  }
  return PML_OK;
}

static pml_status find_row(pml_operator_type type, const operator_row **out_row) {
  *out_row = operator_row_of(type);
  if (*out_row) return PML_OK;
  return fail_invalid("type is %u, which is no operator of PortML %s", type, pml_version());
}

pml_status pml_operator_desc_validate(const pml_operator_desc *desc) {
  if (!desc) return fail_invalid("the operator desc is null");
  const operator_row *row;
  TRY(find_row(desc->type, &row));
  return run_checks(row, desc->desc, NULL);
}

pml_status operator_desc_infer(pml_operator_type type, void *fields, uint32_t output_count,
                               pml_tensor out_tensors[MAX_INFERRED_OUTPUTS]) {
  const operator_row *row;
  TRY(find_row(type, &row));
  memset(out_tensors, 0, MAX_INFERRED_OUTPUTS * sizeof *out_tensors);
  uint32_t slot = 0;
  FOR_EACH_FIELD (field, &row->schema) {
    if (field->kind != PML_FIELD_OUTPUT) continue;
    pml_tensor *blank = &out_tensors[slot];
    bool wanted = slot++ < output_count || !(field->flags & PML_FIELD_OPTIONAL);
    if (!wanted || field_items(fields, field)) continue;
    blank->desc = (pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, &blank->buffer};
    field_set_pointer(fields, field, &blank->desc);
  }
  TRY(run_checks(row, fields, out_tensors));
  for (pml_tensor *blank = out_tensors; blank < out_tensors + slot; blank++)
    if (blank->desc.desc)
      TRY(pml_tensor_init_strided(blank->buffer.data_type, blank->buffer.dimension_count,
                                  blank->sizes, NULL, blank));
  return PML_OK;
}
