/* What a model offers beside running a file: bytes, metadata, and choices for one run. */
#include "base/file.h"
#include <portml/onnx.h>

#include "tests/support/descs.h"

static const pml_onnx_tensor inputs[] = {
    {PML_FLOAT32, .rank = 2, .sizes = {1, 2}, .data = (const float[]){3, 4}},
    {PML_FLOAT32, .rank = 1, .sizes = {2}, .data = (const float[]){-1, 10}}};

/* The bytes are gone by the time that the model is used. */
static pml_onnx_model *open_from_bytes(pml_device *device) {
  file_mapping file;
  pml_onnx_model *model;
  assert_int_equal(file_map(SCALING, UINT64_MAX, &file), 0);
  assert_ok(pml_onnx_model_open_bytes(device, file.bytes, file.size, NULL, &model));
  file_unmap(&file);
  return model;
}

static void assert_gives(pml_onnx_model *model, const pml_onnx_run_desc *desc, float first,
                         float second) {
  pml_onnx_array *output;
  float values[2];
  assert_ok(pml_onnx_model_run(model, desc, &output));
  assert_ok(pml_onnx_array_read(output, NULL, NULL, values));
  pml_onnx_array_release(output);
  assert_true(values[0] == first && values[1] == second);
}

static void a_model_from_bytes_describes_itself(void **state) {
  pml_onnx_model *model = open_from_bytes(*state);
  const pml_onnx_metadata *metadata = pml_onnx_model_get_metadata(model);
  assert_string_equal(metadata->producer_name, "maker");
  assert_string_equal(metadata->graph_name, "scaling");
  assert_string_equal(metadata->description, "");
  assert_int_equal(metadata->property_count, 1);
  assert_string_equal(metadata->property_keys[0], "unit");
  assert_string_equal(metadata->property_values[0], "metre");
  assert_null(pml_onnx_model_get_input(model, 1));
  assert_string_equal(pml_onnx_model_get_overridable(model, 0)->name, "w");
  assert_null(pml_onnx_model_get_overridable(model, 1));
  pml_onnx_model_close(model);
}

static void choices_hold_for_one_run(void **state) {
  pml_onnx_model *model = open_from_bytes(*state);
  const pml_onnx_run_desc plain = {sizeof plain, .input_count = 1, .inputs = inputs};
  pml_onnx_run_desc chosen = plain;
  chosen.output_names = (const char *[]){"scaled"};
  chosen.output_count = 1;
  assert_gives(model, &chosen, 3, -8);
  chosen.override_names = (const char *[]){"w"};
  chosen.override_count = 1;
  chosen.input_count = 2;
  assert_gives(model, &chosen, -3, 40);
  assert_gives(model, &plain, 3, 0);

  pml_onnx_array *output;
  chosen.override_names = (const char *[]){"x"};
  assert_fails(pml_onnx_model_run(model, &chosen, &output), PML_ERROR_NOT_FOUND, "no initializer");
  chosen.output_names = NULL;
  assert_fails(pml_onnx_model_run(model, &chosen, &output), PML_ERROR_INVALID_ARGUMENT, "is null");
  pml_onnx_model_close(model);
}

static void compiling_ahead_needs_no_data_and_serves_the_first_run(void **state) {
  pml_onnx_model *model = open_from_bytes(*state);
  const pml_onnx_tensor form = {PML_FLOAT32, .rank = 2, .sizes = {1, 2}};
  pml_onnx_run_desc desc = {sizeof desc, PML_ONNX_RUN_COMPILE_ONLY, 1, .inputs = &form};
  assert_ok(pml_onnx_model_run(model, &desc, NULL));
  assert_int_equal(pml_onnx_model_get_compilation_count(model), 1);
  assert_gives(model, &(pml_onnx_run_desc){sizeof desc, .input_count = 1, .inputs = inputs}, 3, 0);
  assert_int_equal(pml_onnx_model_get_compilation_count(model), 1);
  pml_onnx_model_close(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_model_from_bytes_describes_itself),
      cmocka_unit_test(choices_hold_for_one_run),
      cmocka_unit_test(compiling_ahead_needs_no_data_and_serves_the_first_run)};
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
