/* Deep copies and hashes of descs. */
#include "base/data_type.h"
#include "base/hash.h"
#include "core/operators/custom.h"
#include "core/operators/desc.h"
#include "core/operators/field.h"

static bool detach_tensor(arena *pool, pml_tensor_desc *tensor) {
  pml_buffer_tensor_desc *buffer = arena_copy(pool, tensor->desc, 1, sizeof *buffer);
  if (!buffer) return false;
  tensor->desc = buffer;
  buffer->sizes = arena_copy(pool, buffer->sizes, buffer->dimension_count, sizeof(uint32_t));
  if (!buffer->sizes || !buffer->strides) return buffer->sizes;
  buffer->strides = arena_copy(pool, buffer->strides, buffer->dimension_count, sizeof(uint32_t));
  return buffer->strides;
}

pml_tensor_desc *tensor_desc_copy(arena *pool, const pml_tensor_desc *tensor) {
  pml_tensor_desc *copy = arena_copy(pool, tensor, 1, sizeof *copy);
  return copy && detach_tensor(pool, copy) ? copy : NULL;
}

/* Gives equal values equal bytes: booleans become 0 or 1, and scalars lose their unused bytes. */
static void normalize_value(void *desc, const pml_field_schema *field) {
  void *value = (char *)desc + field->offset;
  if (field->kind == PML_FIELD_BOOL) *(pml_bool *)value = *(pml_bool *)value != 0;
  if (field->kind == PML_FIELD_SCALAR)
    *(pml_scalar *)value = scalar_load(field_related(desc, field), value);
}

/* Replaces all that `desc` points to with copies. */
static bool detach_operator(arena *pool, pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  void *fields = arena_copy(pool, desc->desc, 1, schema->desc_size);
  if (!fields) return false;
  desc->desc = fields;
  FOR_EACH_FIELD (field, schema) {
    normalize_value(fields, field);
    if (!field_is_pointer(field) || !field_items(fields, field)) continue;
    uint32_t count = field_item_count(fields, field);
    const void *given = field_items(fields, field);
    void *items = field->kind == PML_FIELD_STRING
                      ? arena_copy_string(pool, given)
                      : arena_copy(pool, given, count, field_item_size(field));
    if (!items) return false;
    field_set_pointer(fields, field, items);
    for (uint32_t index = 0; index < count; index++) {
      if (field_is_tensor(field) && !detach_tensor(pool, (pml_tensor_desc *)items + index))
        return false;
      if (field_is_activation(field) && !detach_operator(pool, (pml_operator_desc *)items + index))
        return false;
      if (field->kind == PML_FIELD_ATTRIBUTE_ARRAY &&
          !attribute_detach(pool, (pml_custom_attribute *)items + index))
        return false;
    }
  }
  return true;
}

pml_operator_desc *operator_desc_copy(arena *pool, const pml_operator_desc *desc) {
  pml_operator_desc *copy = arena_copy(pool, desc, 1, sizeof *copy);
  return copy && detach_operator(pool, copy) ? copy : NULL;
}

static void hash_tensor(pml_guid *hash, const pml_buffer_tensor_desc *tensor) {
  size_t array_size = tensor->dimension_count * sizeof(uint32_t);
  uint64_t header[] = {tensor->data_type, tensor->flags, tensor->strides != NULL,
                       tensor->total_size_in_bytes, tensor->guaranteed_base_offset_alignment};
  HASH_ADD(hash, header);
  hash_add(hash, tensor->sizes, array_size);
  if (tensor->strides) hash_add(hash, tensor->strides, array_size);
}

void operator_desc_hash(pml_guid *hash, const pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  HASH_ADD(hash, desc->type);
  FOR_EACH_FIELD (field, schema) {
    const void *items = field_items(desc->desc, field);
    uint32_t count = field_item_count(desc->desc, field);
    if (field_is_pointer(field)) HASH_ADD(hash, count);
    if (field_is_tensor(field)) {
      for (uint32_t index = 0; index < count; index++)
        hash_tensor(hash, ((const pml_tensor_desc *)items)[index].desc);
    } else if (field_is_activation(field)) {
      for (uint32_t index = 0; index < count; index++)
        operator_desc_hash(hash, (const pml_operator_desc *)items + index);
    } else if (field->kind == PML_FIELD_ATTRIBUTE_ARRAY) {
      for (uint32_t index = 0; index < count; index++)
        attribute_hash(hash, (const pml_custom_attribute *)items + index);
    } else if (field->kind == PML_FIELD_STRING) {
      hash_add_string(hash, items);
    } else if (field->kind == PML_FIELD_SCALAR) {
      hash_add(hash, items, data_type_size(field_related(desc->desc, field)));
    } else if (count) {
      hash_add(hash, items, count * field_item_size(field));
    }
  }
}
