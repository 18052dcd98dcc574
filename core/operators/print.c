/* Descs as one line of text, for logs and messages. */
#include <inttypes.h>

#include "base/data_type.h"
#include "core/operators/desc.h"
#include "core/operators/field.h"
#include "core/operators/tensor.h"

static void print_tensor(text *out, const pml_buffer_tensor_desc *tensor) {
  text_format(out, "%s%s%s", tensor->flags & PML_TENSOR_OWNED ? "owned " : "",
              data_type_name(tensor->data_type), TENSOR_SIZES_TEXT(tensor));
  if (tensor->strides)
    text_format(out, " by %s", sizes_text(tensor->dimension_count, tensor->strides).string);
}

static void print_scalar(text *out, pml_data_type type, pml_scalar value) {
  if (data_type_is_float(type)) {
    text_format(out, "%g", scalar_to_double(type, value));
  } else if (type == PML_UINT64) {
    text_format(out, "%" PRIu64, value.uint64);
  } else {
    text_format(out, "%" PRId64, scalar_to_int64(type, value));
  }
}

static void print_item(text *out, const void *desc, const pml_field_schema *field,
                       const void *item) {
  const uint32_t *words = item;
  const float *floats = item;
  switch (field->kind) {
    case PML_FIELD_INPUT:
    case PML_FIELD_OUTPUT:
    case PML_FIELD_INPUT_ARRAY:
    case PML_FIELD_OUTPUT_ARRAY: print_tensor(out, ((const pml_tensor_desc *)item)->desc); break;
    case PML_FIELD_ACTIVATION:
    case PML_FIELD_ACTIVATION_ARRAY: operator_desc_print(out, item); break;
    case PML_FIELD_INT:
    case PML_FIELD_INT_ARRAY: text_format(out, "%" PRId32, *(const int32_t *)item); break;
    case PML_FIELD_FLOAT:
    case PML_FIELD_FLOAT_ARRAY: text_format(out, "%g", *floats); break;
    case PML_FIELD_BOOL: text_append(out, *words ? "true" : "false"); break;
    case PML_FIELD_ENUM: text_append(out, field->enumerators[*words]); break;
    case PML_FIELD_DATA_TYPE: text_append(out, data_type_name(*words)); break;
    case PML_FIELD_SCALAR:
      print_scalar(out, field_related(desc, field), *(const pml_scalar *)item);
      break;
    case PML_FIELD_SCALE_BIAS: text_format(out, "x * %g + %g", floats[0], floats[1]); break;
    case PML_FIELD_SIZE_2D: text_format(out, "%u wide and %u high", words[0], words[1]); break;
    case PML_FIELD_STRING: text_append(out, item); break;
    case PML_FIELD_ATTRIBUTE_ARRAY:
      text_append(out, ((const pml_custom_attribute *)item)->name);
      break;
    default: text_format(out, "%u", *words);
  }
}

void operator_desc_print(text *out, const pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  const char *separator = "";
  text_format(out, "%s(", schema->name);
  FOR_EACH_FIELD (field, schema) {
    uint32_t count = field_item_count(desc->desc, field);
    if (!count || field->kind == PML_FIELD_COUNT) continue;
    const char *items = field_items(desc->desc, field);
    text_format(out, "%s%s: %s", separator, field->name, field_is_array(field) ? "[" : "");
    for (uint32_t index = 0; index < count; index++) {
      if (index) text_append(out, ",");
      print_item(out, desc->desc, field, items + index * field_item_size(field));
    }
    if (field_is_array(field)) text_append(out, "]");
    separator = ", ";
  }
  text_append(out, ")");
}
