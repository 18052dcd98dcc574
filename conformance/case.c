#include "conformance/case.h"

#include <string.h>

#include "base/data_type.h"
#include "conformance/fields.h"

const char *const value_kind_names[] = {"variable", "owned", "constant", "shared_constant",
                                        "result"};

static uint32_t *empty_slots(arena *pool, uint32_t count) {
  return memset(NEW(pool, uint32_t, count), 0xff, count * sizeof(uint32_t));
}

test_node node_create(arena *pool, const pml_operator_desc *desc) {
  uint32_t inputs = pml_operator_desc_input_count(desc);
  uint32_t outputs = pml_operator_desc_output_count(desc);
  return (test_node){
      desc, inputs, outputs, empty_slots(pool, inputs), empty_slots(pool, outputs), PML_NONE};
}

const pml_buffer_tensor_desc *node_input(const test_node *node, uint32_t slot) {
  const pml_tensor_desc *tensor = pml_operator_desc_input(node->desc, slot);
  return tensor ? tensor->desc : NULL;
}

const pml_buffer_tensor_desc *node_output(const test_node *node, uint32_t slot) {
  const pml_tensor_desc *tensor = pml_operator_desc_output(node->desc, slot);
  return tensor ? tensor->desc : NULL;
}

void describe_list(text *out, uint32_t count, const uint32_t *items) {
  for (uint32_t i = 0; i < count; i++) text_format(out, "%c%d", i ? ',' : '{', (int32_t)items[i]);
  text_append(out, "}");
}

static void describe_tensor(text *out, const test_case *test, uint32_t id,
                            const pml_buffer_tensor_desc *tensor) {
  if (!tensor) {
    text_append(out, "none");
    return;
  }
  const test_value *value = &test->values.items[id];
  text_format(out, "v%u:%s", id, data_type_name(tensor->data_type));
  describe_list(out, tensor->dimension_count, tensor->sizes);
  if (tensor->strides) {
    text_append(out, " strides");
    describe_list(out, tensor->dimension_count, tensor->strides);
  }
  if (value->kind != VALUE_VARIABLE && value->kind != VALUE_RESULT)
    text_format(out, " %s", value_kind_names[value->kind]);
  if (value->offset) text_format(out, " at %u", value->offset);
  if (value->alias) text_format(out, " alias %u", value->alias);
  if (id == test->in_place) text_append(out, " in place");
}

static void describe_fields(text *out, const pml_operator_desc *desc);

static void describe_items(text *out, const pml_operator_desc *desc,
                           const pml_field_schema *field) {
  const void *items = field_pointer(desc, field->name);
  uint32_t count = field_length(desc, field);
  if (field->kind == PML_FIELD_UINT_ARRAY || field->kind == PML_FIELD_INT_ARRAY) {
    describe_list(out, count, items);
    return;
  }
  for (uint32_t i = 0; i < count; i++) {
    text_append(out, i ? "," : "{");
    if (field->kind == PML_FIELD_FLOAT_ARRAY) {
      text_format(out, "%g", ((const float *)items)[i]);
    } else if (field->kind == PML_FIELD_SCALE_BIAS) {
      const pml_scale_bias *scale_bias = items;
      text_format(out, "%g,%g", scale_bias->scale, scale_bias->bias);
    } else {
      const pml_operator_desc *activation = (const pml_operator_desc *)items + i;
      text_append(out, pml_operator_schema_of(activation->type)->name);
      describe_fields(out, activation);
    }
  }
  text_append(out, "}");
}

static void describe_fields(text *out, const pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  for (size_t i = 0; i < schema->field_count; i++) {
    const pml_field_schema *field = &schema->fields[i];
    if (field_holds_tensors(field) || field->kind == PML_FIELD_COUNT ||
        field->kind == PML_FIELD_DATA_TYPE || !field_length(desc, field))
      continue;
    text_format(out, " %s=", field->name);
    if (field_is_pointer(field))
      describe_items(out, desc, field);
    else if (field->kind == PML_FIELD_SIZE_2D)
      describe_list(out, 2, (const uint32_t *)((const char *)desc->desc + field->offset));
    else if (field->kind == PML_FIELD_ENUM)
      text_append(out, field->enumerators[(size_t)field_number(desc, field->name, 0)]);
    else
      text_format(out, "%.9g", field_number(desc, field->name, 0));
  }
}

void case_describe(const test_case *test, const char *indent, text *out) {
  for (uint32_t index = 0; index < test->nodes.count; index++) {
    const test_node *node = &test->nodes.items[index];
    text_format(out, "%s%s(", indent, pml_operator_schema_of(node->desc->type)->name);
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
      text_append(out, slot ? ", " : "");
      describe_tensor(out, test, node->inputs[slot], node_input(node, slot));
    }
    for (uint32_t slot = 0; slot < node->output_count; slot++) {
      uint32_t id = node->outputs[slot];
      text_append(out, slot ? ", " : ") -> ");
      describe_tensor(out, test, id, node_output(node, slot));
      if (test->nodes.count > 1 && id != PML_NONE && test->values.items[id].is_output)
        text_append(out, " output");
    }
    describe_fields(out, node->desc);
    if (node->adapter != PML_NONE) text_format(out, " on adapter %u", node->adapter);
    text_append(out, "\n");
  }
}
