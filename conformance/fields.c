#include "conformance/fields.h"

#include <string.h>

#include "base/data_type.h"
#include "conformance/allocate.h"

const pml_field_schema *field_named(const pml_operator_desc *desc, const char *name) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  for (size_t i = 0; i < schema->field_count; i++)
    if (!strcmp(schema->fields[i].name, name)) return &schema->fields[i];
  return NULL;
}

static void *address(const pml_operator_desc *desc, uint32_t offset) {
  return (char *)desc->desc + offset;
}

#define KIND(name) (1u << PML_FIELD_##name)
enum {
  TENSOR_KINDS = KIND(INPUT) | KIND(OUTPUT) | KIND(INPUT_ARRAY) | KIND(OUTPUT_ARRAY),
  ARRAY_KINDS = KIND(INPUT_ARRAY) | KIND(OUTPUT_ARRAY) | KIND(ACTIVATION_ARRAY) | KIND(UINT_ARRAY) |
                KIND(INT_ARRAY) | KIND(FLOAT_ARRAY),
  POINTER_KINDS = TENSOR_KINDS | ARRAY_KINDS | KIND(ACTIVATION) | KIND(SCALE_BIAS)
};

static bool is_array(const pml_field_schema *field) {
  return ARRAY_KINDS >> field->kind & 1;
}
bool field_holds_tensors(const pml_field_schema *field) {
  return TENSOR_KINDS >> field->kind & 1;
}
bool field_is_pointer(const pml_field_schema *field) {
  return POINTER_KINDS >> field->kind & 1;
}

uint32_t field_length(const pml_operator_desc *desc, const pml_field_schema *field) {
  if (is_array(field)) return *(const uint32_t *)address(desc, field->related_offset);
  return !field_is_pointer(field) || *(const void **)address(desc, field->offset);
}

static pml_data_type stored_type(const pml_operator_desc *desc, const pml_field_schema *field) {
  switch (field->kind) {
    case PML_FIELD_SCALAR: return *(const pml_data_type *)address(desc, field->related_offset);
    case PML_FIELD_FLOAT: return PML_FLOAT32;
    case PML_FIELD_INT: return PML_INT32;
    default: return PML_UINT32;
  }
}

pml_scalar field_scalar(const pml_operator_desc *desc, const char *name, pml_data_type type) {
  const pml_field_schema *field = field_named(desc, name);
  if (!field) return (pml_scalar){.uint64 = 0};
  pml_data_type stored = stored_type(desc, field);
  return scalar_cast(scalar_load(stored, address(desc, field->offset)), stored, type);
}

double field_number(const pml_operator_desc *desc, const char *name, double absent) {
  return field_named(desc, name) ? field_scalar(desc, name, PML_FLOAT64).float64 : absent;
}

const void *field_pointer(const pml_operator_desc *desc, const char *name) {
  const pml_field_schema *field = field_named(desc, name);
  return field ? *(const void **)address(desc, field->offset) : NULL;
}

pml_operator_desc *desc_create(arena *pool, pml_operator_type type) {
  pml_operator_desc *desc = NEW(pool, pml_operator_desc, 1);
  desc->type = type;
  desc->desc = NEW(pool, char, pml_operator_schema_of(type)->desc_size);
  return desc;
}

void set_scalar(pml_operator_desc *desc, const char *name, pml_data_type type, pml_scalar value) {
  const pml_field_schema *field = field_named(desc, name);
  if (!field) return;
  if (field->kind == PML_FIELD_SCALAR)
    *(pml_data_type *)address(desc, field->related_offset) = type;
  pml_data_type stored = stored_type(desc, field);
  pml_scalar converted = scalar_cast(value, type, stored);
  memcpy(address(desc, field->offset), converted.bytes, data_type_size(stored));
}

void set_number(pml_operator_desc *desc, const char *name, double value) {
  set_scalar(desc, name, PML_FLOAT64, (pml_scalar){.float64 = value});
}

void set_size_2d(pml_operator_desc *desc, const char *name, pml_size_2d value) {
  const pml_field_schema *field = field_named(desc, name);
  if (field) *(pml_size_2d *)address(desc, field->offset) = value;
}

static size_t item_size(pml_field_kind kind) {
  switch (kind) {
    case PML_FIELD_INPUT:
    case PML_FIELD_OUTPUT:
    case PML_FIELD_INPUT_ARRAY:
    case PML_FIELD_OUTPUT_ARRAY: return sizeof(pml_tensor_desc);
    case PML_FIELD_ACTIVATION:
    case PML_FIELD_ACTIVATION_ARRAY: return sizeof(pml_operator_desc);
    case PML_FIELD_SCALE_BIAS: return sizeof(pml_scale_bias);
    default: return sizeof(uint32_t);
  }
}

void set_items(arena *pool, pml_operator_desc *desc, const char *name, uint32_t count,
               const void *items) {
  const pml_field_schema *field = field_named(desc, name);
  if (!field || !items) return;
  *(const void **)address(desc, field->offset) =
      required(arena_copy(pool, items, count, item_size(field->kind)));
  if (is_array(field)) *(uint32_t *)address(desc, field->related_offset) = count;
}
