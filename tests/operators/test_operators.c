/* What holds for every row of the operator table. */
#include <stdio.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "core/operators/field.h"
#include "tests/support/descs.h"
#include "tests/support/draw.h"

#define FOR_EACH_SCHEMA(schema)                                                                    \
  for (uint32_t row_ = 0; ((schema) = pml_operator_schema_at(row_)); row_++)

#define TANH "{'type':'ActivationTanh'}"

/* Where a sample cannot do with tensors of one element, ones and zeros. An operator is named by
 * the start of its name, and a null one is any. */
static const struct {
  const char *op, *field, *json;
} exceptions[] = {
    {NULL, "indices", TENSOR(int64, 1, 1, 1, 1)},
    {NULL, "condition", TENSOR(uint8, 1, 1, 1, 1)},
    {NULL, "sequence_lengths", TENSOR(uint32, 1, 1, 1, 1)},
    {"RoiPooling", "roi", F32(1, 1, 1, 5)},
    {NULL, "roi", F32(1, 4)},
    {NULL, "values", F32(1, 1, 1, 2)},
    {NULL, "peephole", F32(1, 1, 1, 3)},
    {NULL, "function", "'sum'"},
    {NULL, "axes", "[3]"},
    {NULL, "batch_dimension_count", "0"},
    {"Reorder", "input_block_size", "0"},
    {"Reorder", "output_block_size", "0"},
    {"ValueScale2D", "bias", "[0.25]"},
    {"QuantizeLinear", "zero_point", TENSOR(int8, 1, 1, 1, 1)},
    {"DequantizeLinear", "scale", F32(1, 1, 1, 1)},
    {NULL, "a_scale", F32(1, 1, 1, 1)},
    {NULL, "b_scale", F32(1, 1, 1, 1)},
    {NULL, "input_scale", F32(1, 1, 1, 1)},
    {NULL, "filter_scale", F32(1, 1, 1, 1)},
    {NULL, "output_scale", F32(1, 1, 1, 1)},
    {NULL, "quantization_tensors", "[" F32(1, 1, 1, 1) "]"},
    {"QuantizedLinearConvolution", "bias", TENSOR(int32, 1, 1, 1, 1)},
    {"MatrixMultiplyIntegerToFloat", "bias", F32(1, 1, 1, 1)},
    {"BlockwiseGemm", "b", TENSOR(int4, 1, 1, 1, 1)},
    {NULL, "batch_indices", TENSOR(uint32, 1)},
    {NULL, "reduction_function", "'max'"},
    {NULL, "input_state", TENSOR(uint32, 6)},
    {NULL, "output_state", TENSOR(uint32, 6)},
    {NULL, "generator_type", "'philox_4x32_10'"},
    {NULL, "stacked_query_key", "null"},
    {NULL, "stacked_key_value", "null"},
    {NULL, "stacked_query_key_value", "null"},
    {"RandomGenerator", "output", TENSOR(uint32, 3)},
    {NULL, "past_sequence_lengths", "null"},
    {"MultiheadAttention", "bias", F32(3)},
    {"MultiheadAttention", "mask", TENSOR(int32, 1)},
    {"MultiheadAttention", "relative_position_bias", F32(2)},
    {"MultiheadAttention", "output_present_key", F32(2, 1)},
    {"MultiheadAttention", "output_present_value", F32(2, 1)},
    {"Rnn", "bias", F32(1, 1, 1, 2)},
    {"Rnn", "activation_descs", "[" TANH "]"},
    {"Gru", "weight", F32(1, 1, 3, 1)},
    {"Gru", "recurrence", F32(1, 1, 3, 1)},
    {"Gru", "bias", F32(1, 1, 1, 6)},
    {"Gru", "activation_descs", "[" TANH "," TANH "]"},
    {"Lstm", "weight", F32(1, 1, 4, 1)},
    {"Attention", "key_lengths", TENSOR(int32, 1, 1, 1, 1)},
    {"Attention", "query_offsets", TENSOR(int32, 1, 1, 1, 1)},
    {"Lstm", "recurrence", F32(1, 1, 4, 1)},
    {"Lstm", "bias", F32(1, 1, 1, 8)},
    {"Lstm", "activation_descs", "[" TANH "," TANH "," TANH "]"},
};

static const char *sample_type(const pml_operator_schema *schema) {
  return schema->data_types & PML_TYPE_BIT(PML_FLOAT32) ? "float32" : "uint8";
}

static void write_sample_array(text *out, const pml_operator_schema *schema, const char *name) {
  bool spatial = schema->family == PML_FAMILY_CONVOLUTION || schema->family == PML_FAMILY_POOLING;
  int value = !strstr(name, "padding") && !strstr(name, "offsets");
  text_format(out, spatial ? "[%d,%d]" : "[%d,%d,%d,%d]", value, value, value, value);
}

static bool output_is_inferred(const pml_operator_schema *schema, const pml_field_schema *field) {
  static const pml_operator_type given[] = {PML_OPERATOR_CAST,          PML_OPERATOR_ONE_HOT,
                                            PML_OPERATOR_MAX_UNPOOLING, PML_OPERATOR_ROI_ALIGN,
                                            PML_OPERATOR_ROI_ALIGN1,    PML_OPERATOR_FOLD};
  for (size_t index = 0; index < COUNT_OF(given); index++)
    if (schema->type == given[index]) return false;
  return field->kind == PML_FIELD_OUTPUT && schema->family != PML_FAMILY_FILL &&
         !(field->flags & (PML_FIELD_OPTIONAL | PML_FIELD_PRINCIPAL));
}

static void write_sample_field(text *out, const pml_operator_schema *schema,
                               const pml_field_schema *field) {
  text_format(out, ",'%s':", field->name);
  for (size_t index = 0; index < COUNT_OF(exceptions); index++) {
    if (strcmp(exceptions[index].field, field->name) != 0) continue;
    if (exceptions[index].op && strstr(schema->name, exceptions[index].op) != schema->name)
      continue;
    text_append(out, exceptions[index].json);
    return;
  }
  if (field_is_tensor(field)) {
    bool array = field_is_array(field);
    text_format(out, "%s{'data_type':'%s','sizes':[1,1,1,1]}%s", array ? "[" : "",
                strstr(field->name, "indices") ? "uint32" : sample_type(schema), array ? "]" : "");
    return;
  }
  switch (field->kind) {
    case PML_FIELD_ACTIVATION: text_append(out, "{'type':'ActivationElu','alpha':0.1}"); break;
    case PML_FIELD_SCALE_BIAS: text_append(out, "{'scale':2,'bias':-1}"); break;
    case PML_FIELD_SIZE_2D: text_append(out, "{'width':2,'height':3}"); break;
    case PML_FIELD_BOOL: text_append(out, "true"); break;
    case PML_FIELD_ENUM: text_format(out, "'%s'", field->enumerators[1]); break;
    case PML_FIELD_DATA_TYPE: text_format(out, "'%s'", sample_type(schema)); break;
    default:
      field_is_array(field) ? write_sample_array(out, schema, field->name) : text_append(out, "1");
  }
}

/* A valid operator with every optional field present. */
static pml_operator *sample_of(pml_device *device, const pml_operator_schema *schema) {
  text json = {0};
  text_format(&json, "'type':'%s'", schema->name);
  FOR_EACH_FIELD (field, schema)
    if (field->kind != PML_FIELD_COUNT && !output_is_inferred(schema, field))
      write_sample_field(&json, schema, field);
  pml_operator *op;
  assert_ok(parse_operator(device, text_string(&json), &op));
  text_release(&json);
  return op;
}

static void fields_tile_their_struct(const pml_operator_schema *schema) {
  uint32_t end = 0, principals = 0;
  FOR_EACH_FIELD (field, schema) {
    size_t size = field_is_pointer(field) ? sizeof(void *) : field_item_size(field);
    assert_int_equal(field->offset, round_up(end, field->kind == PML_FIELD_SIZE_2D ? 4 : size));
    end = field->offset + (uint32_t)size;
    principals += !!(field->flags & PML_FIELD_PRINCIPAL);
  }
  assert_int_equal(round_up(end, sizeof(void *)), schema->desc_size);
  assert_int_equal(principals, 1);
}

static void rows_are_ordered_and_match_their_structs(void **state) {
  (void)state;
  const pml_operator_schema *schema;
  pml_operator_type previous = PML_OPERATOR_INVALID;
  FOR_EACH_SCHEMA(schema) {
    assert_true(schema->type > previous);
    previous = schema->type;
    assert_ptr_equal(pml_operator_schema_of(schema->type), schema);
    assert_ptr_equal(pml_operator_schema_named(schema->name), schema);
    assert_true(schema->desc_size <= sizeof(desc_storage));
    fields_tile_their_struct(schema);
  }
  for (pml_operator_type type = 1; type <= PML_OPERATOR_GRU; type++)
    assert_non_null(pml_operator_schema_of(type));
  assert_null(pml_operator_schema_of(PML_OPERATOR_INVALID));
  assert_null(pml_operator_schema_named(NULL));
}

static void copies_outlive_their_source_and_survive_json(void **state) {
  const pml_operator_schema *schema;
  FOR_EACH_SCHEMA(schema) {
    pml_operator *sample = sample_of(*state, schema), *copy, *read;
    pml_blob *first, *second, *third;
    assert_ok(pml_operator_to_json(sample, &first));
    assert_ok(pml_device_create_operator(*state, pml_operator_get_desc(sample), &copy));
    pml_release(sample);
    assert_ok(pml_operator_to_json(copy, &second));
    assert_ok(pml_operator_from_json(*state, pml_blob_text(second), pml_blob_size(second), &read));
    assert_ok(pml_operator_to_json(read, &third));
    assert_string_equal(pml_blob_text(first), pml_blob_text(second));
    assert_string_equal(pml_blob_text(first), pml_blob_text(third));
    void *objects[] = {copy, read, first, second, third};
    for (size_t index = 0; index < COUNT_OF(objects); index++) pml_release(objects[index]);
  }
}

static void a_null_required_field_is_named(void **state) {
  const pml_operator_schema *schema;
  FOR_EACH_SCHEMA(schema) {
    pml_operator *sample = sample_of(*state, schema);
    FOR_EACH_FIELD (field, schema) {
      if (!field_is_pointer(field) || field->flags & PML_FIELD_OPTIONAL) continue;
      desc_storage fields;
      memcpy(&fields, pml_operator_get_desc(sample)->desc, schema->desc_size);
      field_set_pointer(&fields, field, NULL);
      char expected[128];
      snprintf(expected, sizeof expected, "%s: %s is null", schema->name, field->name);
      assert_fails(pml_operator_desc_validate(&(pml_operator_desc){schema->type, &fields}),
                   PML_ERROR_INVALID_ARGUMENT, expected);
    }
    pml_release(sample);
  }
}

static uint32_t draw_edge_value(void) {
  static const uint32_t values[] = {0,     1,         2,        3,          8,         9,
                                    65536, INT32_MAX, 1u << 31, 0x7fc00000, UINT32_MAX};
  return values[draw(COUNT_OF(values))];
}

/* Changes one field, leaving every array as long as its count says. */
static void disturb(void *fields, const pml_field_schema *field, pml_tensor *tensor,
                    uint32_t *array) {
  for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++)
    array[axis] = draw(3) ? 1 : draw_edge_value();
  if (field_is_tensor(field)) {
    if (pml_tensor_init(draw(2) ? PML_FLOAT32 : 1 + draw(11), draw(2) ? 4 : 1 + draw(8), array,
                        PML_FORMAT_DENSE, tensor) == PML_OK)
      field_set_pointer(fields, field, &tensor->desc);
  } else if (field_is_array(field) && !field_is_activation(field)) {
    field_set_pointer(fields, field, array);
  } else if (!field_is_pointer(field)) {
    uint32_t *value = (uint32_t *)((char *)fields + field->offset);
    *value = field->kind == PML_FIELD_COUNT ? draw(*value + 1) : draw_edge_value();
  }
}

static void disturbed_descs_are_valid_or_name_their_operator(void **state) {
  enum { TRIALS = 300, CHANGES = 2 };
  const pml_operator_schema *schema;
  FOR_EACH_SCHEMA(schema) {
    pml_operator *sample = sample_of(*state, schema);
    for (int trial = 0; trial < TRIALS; trial++) {
      desc_storage fields;
      pml_tensor tensors[CHANGES];
      uint32_t arrays[CHANGES][PML_MAX_RANK];
      memcpy(&fields, pml_operator_get_desc(sample)->desc, schema->desc_size);
      for (int change = 0; change <= trial % CHANGES; change++)
        disturb(&fields, &schema->fields[draw(schema->field_count)], &tensors[change],
                arrays[change]);
      pml_operator *op;
      pml_status status =
          pml_device_create_operator(*state, &(pml_operator_desc){schema->type, &fields}, &op);
      pml_release(op);
      if (status == PML_OK) continue;
      assert_int_equal(status, PML_ERROR_INVALID_ARGUMENT);
      assert_ptr_equal(strstr(pml_error_message(), schema->name), pml_error_message());
    }
    pml_release(sample);
  }
}

static void absent_tensors_keep_their_slots(void **state) {
  pml_operator *op;
  assert_ok(parse_operator(*state,
                           "'type':'Gemm','a':" F32(2, 3) ",'b':" F32(
                               3, 4) ",'trans_a':'none','trans_b':'none','alpha':1,'beta':0",
                           &op));
  const pml_operator_desc *desc = pml_operator_get_desc(op);
  assert_int_equal(pml_operator_desc_input_count(desc), 3);
  assert_int_equal(pml_operator_desc_output_count(desc), 1);
  assert_sizes_equal(pml_operator_desc_input(desc, 1)->desc, "3,4");
  assert_null(pml_operator_desc_input(desc, 2));
  assert_null(pml_operator_desc_input(desc, 3));
  assert_int_equal(pml_operator_desc_data_type(desc), PML_FLOAT32);
  pml_release(op);
}

static void unknown_and_null_descs_are_refused(void **state) {
  pml_operator *op;
  assert_fails(pml_device_create_operator(*state, NULL, &op), PML_ERROR_INVALID_ARGUMENT, "null");
  assert_fails(pml_device_create_operator(*state, &(pml_operator_desc){9999, &op}, &op),
               PML_ERROR_INVALID_ARGUMENT, "type is 9999");
  assert_fails(pml_device_create_operator(*state, &(pml_operator_desc){PML_OPERATOR_GEMM}, &op),
               PML_ERROR_INVALID_ARGUMENT, "Gemm: desc is null");
  assert_null(op);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rows_are_ordered_and_match_their_structs),
      cmocka_unit_test(copies_outlive_their_source_and_survive_json),
      cmocka_unit_test(a_null_required_field_is_named),
      cmocka_unit_test(disturbed_descs_are_valid_or_name_their_operator),
      cmocka_unit_test(absent_tensors_keep_their_slots),
      cmocka_unit_test(unknown_and_null_descs_are_refused),
  };
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
