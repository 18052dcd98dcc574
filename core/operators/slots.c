/* Finds fields and binding slots through the operator table. */
#include "core/operators/desc.h"
#include "core/operators/field.h"

const pml_field_schema *field_named(const pml_operator_schema *schema, const char *name) {
  FOR_EACH_FIELD (field, schema)
    if (strcmp(field->name, name) == 0) return field;
  return NULL;
}

const pml_field_schema *field_principal(const pml_operator_schema *schema) {
  const pml_field_schema *field = schema->fields;
  while (!(field->flags & PML_FIELD_PRINCIPAL)) field++;
  return field;
}

static uint32_t slots_on_side(const void *desc, const pml_field_schema *field, bool output) {
  bool on_side = output ? field_is_output(field) : field_is_input(field);
  return on_side ? field_slot_count(desc, field) : 0;
}

const pml_field_schema *field_of_slot(const pml_operator_schema *schema, const void *desc,
                                      bool output, uint32_t slot, uint32_t *out_index) {
  FOR_EACH_FIELD (field, schema) {
    uint32_t count = slots_on_side(desc, field, output);
    *out_index = slot;
    if (slot < count) return field;
    slot -= count;
  }
  return NULL;
}

static const pml_operator_schema *schema_of_desc(const pml_operator_desc *desc) {
  return desc && desc->desc ? pml_operator_schema_of(desc->type) : NULL;
}

static uint32_t count_slots(const pml_operator_desc *desc, bool output) {
  const pml_operator_schema *schema = schema_of_desc(desc);
  if (!schema) return 0;
  uint32_t count = 0;
  FOR_EACH_FIELD (field, schema) count += slots_on_side(desc->desc, field, output);
  return count;
}

static const pml_field_schema *find_slot(const pml_operator_desc *desc, bool output, uint32_t slot,
                                         uint32_t *out_index) {
  const pml_operator_schema *schema = schema_of_desc(desc);
  return schema ? field_of_slot(schema, desc->desc, output, slot, out_index) : NULL;
}

static const pml_tensor_desc *slot_tensor(const pml_operator_desc *desc, bool output,
                                          uint32_t slot) {
  uint32_t index;
  const pml_field_schema *field = find_slot(desc, output, slot, &index);
  const pml_tensor_desc *tensors = field ? field_items(desc->desc, field) : NULL;
  return tensors ? tensors + index : NULL;
}

static const char *slot_name(const pml_operator_desc *desc, bool output, uint32_t slot) {
  uint32_t index;
  const pml_field_schema *field = find_slot(desc, output, slot, &index);
  return field ? field->name : "";
}

uint32_t pml_operator_desc_input_count(const pml_operator_desc *desc) {
  return count_slots(desc, false);
}

uint32_t pml_operator_desc_output_count(const pml_operator_desc *desc) {
  return count_slots(desc, true);
}

const pml_tensor_desc *pml_operator_desc_input(const pml_operator_desc *desc, uint32_t slot) {
  return slot_tensor(desc, false, slot);
}

const pml_tensor_desc *pml_operator_desc_output(const pml_operator_desc *desc, uint32_t slot) {
  return slot_tensor(desc, true, slot);
}

const char *operator_desc_input_name(const pml_operator_desc *desc, uint32_t slot) {
  return slot_name(desc, false, slot);
}

const char *operator_desc_output_name(const pml_operator_desc *desc, uint32_t slot) {
  return slot_name(desc, true, slot);
}

pml_buffer_tensor_desc *operator_desc_writable_input(pml_operator_desc *copy, uint32_t slot) {
  const pml_tensor_desc *tensor = slot_tensor(copy, false, slot);
  return tensor ? (pml_buffer_tensor_desc *)tensor->desc : NULL;
}

pml_data_type pml_operator_desc_data_type(const pml_operator_desc *desc) {
  const pml_operator_schema *schema = schema_of_desc(desc);
  const pml_tensor_desc *tensor = schema ? field_items(desc->desc, field_principal(schema)) : NULL;
  return tensor && tensor->desc ? tensor->desc->data_type : PML_DATA_TYPE_UNKNOWN;
}
