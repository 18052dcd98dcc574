/* Reads and writes the fields of a desc struct through their schemas. */
#ifndef CORE_OPERATORS_FIELD_H
#define CORE_OPERATORS_FIELD_H

#include <stdbool.h>
#include <string.h>

#include <portml/schema.h>

/* Room for the desc struct of any operator. */
typedef union desc_storage {
  pml_multihead_attention1_desc largest;
  unsigned char bytes[sizeof(pml_multihead_attention1_desc)];
} desc_storage;

#define FOR_EACH_FIELD(field, schema)                                                              \
  for (const pml_field_schema *field = (schema)->fields; /* NOLINT(bugprone-macro-parentheses) */  \
       (field) < (schema)->fields + (schema)->field_count; (field)++)

static inline bool field_is_input(const pml_field_schema *field) {
  return field->kind == PML_FIELD_INPUT || field->kind == PML_FIELD_INPUT_ARRAY;
}

static inline bool field_is_output(const pml_field_schema *field) {
  return field->kind == PML_FIELD_OUTPUT || field->kind == PML_FIELD_OUTPUT_ARRAY;
}

static inline bool field_is_tensor(const pml_field_schema *field) {
  return field_is_input(field) || field_is_output(field);
}

static inline bool field_is_activation(const pml_field_schema *field) {
  return field->kind == PML_FIELD_ACTIVATION || field->kind == PML_FIELD_ACTIVATION_ARRAY;
}

static inline bool field_is_array(const pml_field_schema *field) {
  return field->kind == PML_FIELD_INPUT_ARRAY || field->kind == PML_FIELD_OUTPUT_ARRAY ||
         field->kind == PML_FIELD_ACTIVATION_ARRAY || field->kind == PML_FIELD_UINT_ARRAY ||
         field->kind == PML_FIELD_INT_ARRAY || field->kind == PML_FIELD_FLOAT_ARRAY ||
         field->kind == PML_FIELD_ATTRIBUTE_ARRAY;
}

/* Whether the struct holds a pointer to the field's items, and not the one item itself. */
static inline bool field_is_pointer(const pml_field_schema *field) {
  return field_is_array(field) || field_is_tensor(field) || field_is_activation(field) ||
         field->kind == PML_FIELD_SCALE_BIAS || field->kind == PML_FIELD_STRING;
}

static inline size_t field_item_size(const pml_field_schema *field) {
  if (field_is_tensor(field)) return sizeof(pml_tensor_desc);
  if (field_is_activation(field)) return sizeof(pml_operator_desc);
  if (field->kind == PML_FIELD_SCALAR) return sizeof(pml_scalar);
  if (field->kind == PML_FIELD_SCALE_BIAS) return sizeof(pml_scale_bias);
  if (field->kind == PML_FIELD_SIZE_2D) return sizeof(pml_size_2d);
  if (field->kind == PML_FIELD_ATTRIBUTE_ARRAY) return sizeof(pml_custom_attribute);
  return sizeof(uint32_t);
}

/* The field's items: null for an absent optional one. */
static inline const void *field_items(const void *desc, const pml_field_schema *field) {
  const void *items = (const char *)desc + field->offset;
  if (field_is_pointer(field)) memcpy(&items, items, sizeof items);
  return items;
}

static inline void field_set_pointer(void *desc, const pml_field_schema *field, const void *items) {
  memcpy((char *)desc + field->offset, &items, sizeof items);
}

/* An array's count, or a scalar's data type. */
static inline uint32_t field_related(const void *desc, const pml_field_schema *field) {
  return *(const uint32_t *)((const char *)desc + field->related_offset);
}

static inline void field_set_related(void *desc, const pml_field_schema *field, uint32_t value) {
  *(uint32_t *)((char *)desc + field->related_offset) = value;
}

/* An absent optional tensor has a slot, but no item. */
static inline uint32_t field_slot_count(const void *desc, const pml_field_schema *field) {
  return field_is_array(field) ? field_related(desc, field) : 1;
}

static inline uint32_t field_item_count(const void *desc, const pml_field_schema *field) {
  return field_items(desc, field) ? field_slot_count(desc, field) : 0;
}

/* Null if the operator has no such field. */
const pml_field_schema *field_named(const pml_operator_schema *schema, const char *name);
const pml_field_schema *field_principal(const pml_operator_schema *schema);

/* The field that holds a slot and the slot's index within it, or null past the last slot. */
const pml_field_schema *field_of_slot(const pml_operator_schema *schema, const void *desc,
                                      bool output, uint32_t slot, uint32_t *out_index);

#endif
