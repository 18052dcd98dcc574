#include "core/graph/json_operator.h"

#include <inttypes.h>

#include <portml/json.h>

#include "base/shape.h"
#include "core/device.h"
#include "core/operators/custom.h"
#include "core/operators/field.h"
#include "core/operators/operator.h"
#include "core/operators/tensor.h"

#define OPERATOR_FORMAT "portml-operator"

/* The two members of a pml_scale_bias or a pml_size_2d. */
static const char *pair_key(const pml_field_schema *field, size_t index) {
  if (field->kind == PML_FIELD_SCALE_BIAS) return index ? "bias" : "scale";
  return index ? "height" : "width";
}

/* The type of the numbers in a field that holds numbers. */
static pml_data_type number_type(const void *desc, const pml_field_schema *field) {
  switch (field->kind) {
    case PML_FIELD_SCALAR: return field_related(desc, field);
    case PML_FIELD_INT:
    case PML_FIELD_INT_ARRAY: return PML_INT32;
    case PML_FIELD_FLOAT:
    case PML_FIELD_FLOAT_ARRAY:
    case PML_FIELD_SCALE_BIAS: return PML_FLOAT32;
    default: return PML_UINT32;
  }
}

void json_write_tensor(text *out, const pml_buffer_tensor_desc *tensor) {
  text_format(out, "{\"data_type\": \"%s\", \"sizes\": %s", data_type_name(tensor->data_type),
              TENSOR_SIZES_TEXT(tensor));
  if (tensor->strides)
    text_format(out, ", \"strides\": %s",
                sizes_text(tensor->dimension_count, tensor->strides).string);
  if (tensor->flags & PML_TENSOR_OWNED) text_append(out, ", \"owned\": true");
  if (tensor->total_size_in_bytes != round_up(tensor_span_bytes(tensor), 4))
    text_format(out, ", \"total_size_in_bytes\": %" PRIu64, tensor->total_size_in_bytes);
  if (tensor->guaranteed_base_offset_alignment)
    text_format(out, ", \"guaranteed_base_offset_alignment\": %u",
                tensor->guaranteed_base_offset_alignment);
  text_append(out, "}");
}

/* An attribute has its values under one of these keys. */
static const struct {
  const char *key;
  pml_data_type type;
} attribute_lists[] = {[PML_ATTRIBUTE_INTEGERS] = {"integers", PML_INT64},
                       [PML_ATTRIBUTE_REALS] = {"reals", PML_FLOAT32},
                       [PML_ATTRIBUTE_STRINGS] = {"strings"}};

static void write_attribute(text *out, const pml_custom_attribute *own) {
  text_append(out, "{\"name\": ");
  json_write_string(out, own->name);
  text_format(out, ", \"%s\": [", attribute_lists[own->kind].key);
  for (uint32_t i = 0; i < own->count; i++) {
    const void *value = (const char *)own->values + i * attribute_value_size(own->kind);
    if (i) text_append(out, ",");
    if (own->kind == PML_ATTRIBUTE_STRINGS)
      json_write_string(out, *(const char *const *)value);
    else
      json_write_scalar(out, attribute_lists[own->kind].type, value);
  }
  text_append(out, "]}");
}

static void write_item(text *out, const void *desc, const pml_field_schema *field,
                       const void *item) {
  const uint32_t *words = item;
  if (field_is_tensor(field)) {
    json_write_tensor(out, ((const pml_tensor_desc *)item)->desc);
  } else if (field_is_activation(field)) {
    json_write_operator(out, item);
  } else if (field->kind == PML_FIELD_ATTRIBUTE_ARRAY) {
    write_attribute(out, item);
  } else if (field->kind == PML_FIELD_STRING) {
    json_write_string(out, item);
  } else if (field->kind == PML_FIELD_BOOL) {
    text_append(out, *words ? "true" : "false");
  } else if (field->kind == PML_FIELD_ENUM || field->kind == PML_FIELD_DATA_TYPE) {
    text_format(out, "\"%s\"",
                field->enumerators ? field->enumerators[*words] : data_type_name(*words));
  } else if (field->kind == PML_FIELD_SCALE_BIAS || field->kind == PML_FIELD_SIZE_2D) {
    for (size_t index = 0; index < 2; index++) {
      text_format(out, "%s\"%s\": ", index ? ", " : "{", pair_key(field, index));
      json_write_scalar(out, number_type(desc, field), words + index);
    }
    text_append(out, "}");
  } else {
    json_write_scalar(out, number_type(desc, field), item);
  }
}

void json_write_operator(text *out, const pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  text_format(out, "{\"type\": \"%s\"", schema->name);
  FOR_EACH_FIELD (field, schema) {
    uint32_t count = field_item_count(desc->desc, field);
    if (!count || field->kind == PML_FIELD_COUNT) continue;
    const char *items = field_items(desc->desc, field);
    text_format(out, ", \"%s\": %s", field->name, field_is_array(field) ? "[" : "");
    for (uint32_t index = 0; index < count; index++) {
      if (index) text_append(out, ",");
      write_item(out, desc->desc, field, items + index * field_item_size(field));
    }
    if (field_is_array(field)) text_append(out, "]");
  }
  text_append(out, "}");
}

static pml_status read_axes(arena *pool, const cJSON *object, pml_buffer_tensor_desc *tensor) {
  const cJSON *sizes, *strides;
  TRY(json_member(object, "sizes", &sizes));
  TRY(json_member(object, "strides", &strides));
  void *values;
  TRY(fail_within(json_read_scalars(pool, sizes, PML_UINT32, &tensor->dimension_count, &values),
                  "sizes"));
  tensor->sizes = values;
  if (!strides) return PML_OK;
  uint32_t count;
  TRY(fail_within(json_read_scalars(pool, strides, PML_UINT32, &count, &values), "strides"));
  tensor->strides = values;
  if (count == tensor->dimension_count) return PML_OK;
  return fail_invalid("strides has %u items; it must have %u, like sizes", count,
                      tensor->dimension_count);
}

pml_status json_read_tensor(arena *pool, const cJSON *object, pml_tensor_desc *out_tensor) {
  pml_buffer_tensor_desc *tensor = ARENA_NEW(pool, pml_buffer_tensor_desc, 1);
  TRY(require_allocated(tensor));
  *out_tensor = (pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, tensor};
  const cJSON *type, *owned;
  TRY(json_member(object, "data_type", &type));
  TRY(fail_within(json_read_data_type(type, &tensor->data_type), "data_type"));
  TRY(read_axes(pool, object, tensor));
  TRY(json_member(object, "owned", &owned));
  uint32_t is_owned = false;
  if (owned) TRY(fail_within(json_read_bool(owned, &is_owned), "owned"));
  tensor->flags = is_owned ? PML_TENSOR_OWNED : 0;
  tensor->total_size_in_bytes = pml_buffer_tensor_size(tensor->data_type, tensor->dimension_count,
                                                       tensor->sizes, tensor->strides);
  TRY(json_member_scalar(object, "total_size_in_bytes", PML_UINT64, &tensor->total_size_in_bytes));
  TRY(json_member_scalar(object, "guaranteed_base_offset_alignment", PML_UINT32,
                         &tensor->guaranteed_base_offset_alignment));
  return tensor_check(out_tensor);
}

static pml_status read_enumerator(const cJSON *item, const char *const *names,
                                  uint32_t *out_value) {
  phrase choices = {"one of"};
  for (*out_value = 0; names[*out_value]; ++*out_value) {
    if (cJSON_IsString(item) && strcmp(item->valuestring, names[*out_value]) == 0) return PML_OK;
    phrase_append(&choices, "%s %s", *out_value ? "," : "", names[*out_value]);
  }
  return json_fail_kind(item, choices.string);
}

static pml_status read_strings(arena *pool, const cJSON *array, pml_custom_attribute *attribute) {
  if (!cJSON_IsArray(array)) return json_fail_kind(array, "an array");
  const char **strings = ARENA_NEW(pool, const char *, cJSON_GetArraySize(array));
  TRY(require_allocated(attribute->values = strings));
  for (const cJSON *item = array->child; item; item = item->next)
    if (!(strings[attribute->count++] = cJSON_GetStringValue(item)))
      return json_fail_kind(item, "a string");
  return PML_OK;
}

static pml_status read_attribute(arena *pool, const cJSON *object, pml_custom_attribute *out) {
  TRY(json_member_string(object, "name", &out->name));
  for (out->kind = 1; out->kind < COUNT_OF(attribute_lists); out->kind++) {
    const cJSON *list;
    TRY(json_member(object, attribute_lists[out->kind].key, &list));
    if (!list) continue;
    if (out->kind == PML_ATTRIBUTE_STRINGS) return read_strings(pool, list, out);
    void *values = NULL;
    TRY(json_read_scalars(pool, list, attribute_lists[out->kind].type, &out->count, &values));
    out->values = values;
    return PML_OK;
  }
  return fail_invalid("it needs integers, reals or strings");
}

static pml_status read_fields(arena *pool, const cJSON *object, bool fused,
                              pml_operator_desc *out_desc);

static pml_status read_item(arena *pool, const cJSON *item, const void *desc,
                            const pml_field_schema *field, void *out_item) {
  if (field_is_tensor(field)) return json_read_tensor(pool, item, out_item);
  if (field_is_activation(field)) return read_fields(pool, item, true, out_item);
  if (field->kind == PML_FIELD_ATTRIBUTE_ARRAY) return read_attribute(pool, item, out_item);
  if (field->kind == PML_FIELD_BOOL) return json_read_bool(item, out_item);
  if (field->kind == PML_FIELD_ENUM) return read_enumerator(item, field->enumerators, out_item);
  if (field->kind == PML_FIELD_DATA_TYPE) return json_read_data_type(item, out_item);
  pml_data_type type = number_type(desc, field);
  if (field->kind != PML_FIELD_SCALE_BIAS && field->kind != PML_FIELD_SIZE_2D)
    return json_read_scalar(item, type, out_item);
  for (size_t index = 0; index < 2; index++) {
    const cJSON *member;
    TRY(json_member(item, pair_key(field, index), &member));
    TRY(fail_within(json_read_scalar(member, type, (uint32_t *)out_item + index), "%s",
                    pair_key(field, index)));
  }
  return PML_OK;
}

/* The first array that uses a count field sets it, and the others must agree. */
static pml_status read_array(arena *pool, const cJSON *array, void *desc,
                             const pml_field_schema *field) {
  if (!cJSON_IsArray(array)) return json_fail_kind(array, "an array");
  uint32_t count = (uint32_t)cJSON_GetArraySize(array), earlier = field_related(desc, field);
  if (!count) return fail_invalid("it is empty");
  if (earlier && count != earlier)
    return fail_invalid("it has %u items; it must have %u, like the operator's other arrays", count,
                        earlier);
  char *items = arena_allocate(pool, count, field_item_size(field));
  TRY(require_allocated(items));
  field_set_related(desc, field, count);
  field_set_pointer(desc, field, items);
  size_t index = 0;
  for (const cJSON *item = array->child; item; item = item->next, index++)
    TRY(fail_within(read_item(pool, item, desc, field, items + index * field_item_size(field)),
                    "item %zu", index));
  return PML_OK;
}

static pml_status read_field(arena *pool, const cJSON *member, void *desc,
                             const pml_field_schema *field) {
  if (field_is_array(field)) return read_array(pool, member, desc, field);
  if (field->kind == PML_FIELD_STRING) {
    field_set_pointer(desc, field, cJSON_GetStringValue(member));
    return cJSON_IsString(member) ? PML_OK : json_fail_kind(member, "a string");
  }
  if (!field_is_pointer(field))
    return read_item(pool, member, desc, field, (char *)desc + field->offset);
  void *item = arena_allocate(pool, 1, field_item_size(field));
  TRY(require_allocated(item));
  field_set_pointer(desc, field, item);
  return read_item(pool, member, desc, field, item);
}

static pml_status read_fields(arena *pool, const cJSON *object, bool fused,
                              pml_operator_desc *out_desc) {
  const cJSON *member;
  TRY(json_member(object, "type", &member));
  const pml_operator_schema *schema = pml_operator_schema_named(cJSON_GetStringValue(member));
  if (!schema)
    return fail_within(json_fail_kind(member, "an operator's name, such as \"Add\""), "type");
  void *fields = arena_allocate(pool, 1, schema->desc_size);
  TRY(require_allocated(fields));
  *out_desc = (pml_operator_desc){schema->type, fields};
  FOR_EACH_FIELD (field, schema) {
    TRY(json_member(object, field->name, &member));
    bool optional = field->flags & PML_FIELD_OPTIONAL || field->kind == PML_FIELD_OUTPUT ||
                    (fused && field_is_tensor(field));
    if (field->kind == PML_FIELD_COUNT || (optional && !member)) continue;
    TRY(fail_within(read_field(pool, member, fields, field), "%s: %s", schema->name, field->name));
  }
  return PML_OK;
}

pml_status json_read_operator(arena *pool, const cJSON *object, pml_operator_desc *out_desc) {
  pml_tensor *outputs = ARENA_NEW(pool, pml_tensor, MAX_INFERRED_OUTPUTS);
  TRY(require_allocated(outputs));
  TRY(read_fields(pool, object, false, out_desc));
  return operator_desc_infer(out_desc->type, (void *)out_desc->desc, 0, outputs);
}

pml_status pml_operator_to_json(const pml_operator *op, pml_blob **out_json) {
  CLEAR_RESULT(out_json);
  TRY(object_check(op, OBJECT_OPERATOR));
  text out = {.allocator = object_allocator(op)};
  json_begin_document(&out, OPERATOR_FORMAT);
  text_append(&out, ",\n\"operator\": ");
  json_write_operator(&out, op->desc);
  return device_result(op, json_end_document(&out, object_device(op), out_json));
}

static pml_status read_document(pml_device *device, arena *pool, const cJSON *root,
                                pml_operator **out_operator) {
  const cJSON *object;
  pml_operator_desc desc;
  TRY(json_member(root, "operator", &object));
  TRY(fail_within(json_read_operator(pool, object, &desc), "operator"));
  return operator_create(device, &desc, out_operator);
}

pml_status pml_operator_from_json(pml_device *device, const char *json, size_t size,
                                  pml_operator **out_operator) {
  CLEAR_RESULT(out_operator);
  TRY(device_check(device));
  arena pool = {.allocator = object_allocator(device)};
  cJSON *root;
  pml_status status = json_open_document(json, size, OPERATOR_FORMAT, &root);
  if (status == PML_OK) status = read_document(device, &pool, root, out_operator);
  cJSON_Delete(root);
  arena_release(&pool);
  return device_result(device, status);
}
