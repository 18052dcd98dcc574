/* Takes ONNX's node tests through the C API, where the sanitizers see every rule. Here the results'
 * types and shapes are checked; tests/python/test_onnx_backend.py checks their values. */
#include "base/file.h"
#include <portml/onnx.h>

#include "tests/support/descs.h"

enum { MOST_PORTS = 16 };

static const char *value_path(arena *pool, const char *folder, const char *side, uint32_t index) {
  return arena_format(pool, "%s/test_data_set_0/%s_%u", folder, side, index);
}

static pml_onnx_tensor read_tensor(arena *pool, const char *path) {
  pml_onnx_tensor *read;
  assert_ok(pml_onnx_tensor_read(arena_format(pool, "%s.pb", path), &read));
  pml_onnx_tensor tensor = *read;
  tensor.data = arena_copy(pool, read->data, pml_onnx_tensor_size(read), 1);
  pml_onnx_tensor_free(read);
  return tensor;
}

/* As node_cases.py stores it. */
static pml_onnx_array *read_array(pml_device *device, arena *pool, const char *path) {
  pml_onnx_array *array, *items[MOST_PORTS];
  file_entries listed;
  if (file_list_folder(pool, path, &listed)) {
    bool is_empty = !file_read(pool, arena_format(pool, "%s.none", path), 0, &(file_mapping){0});
    pml_onnx_tensor tensor =
        is_empty ? (pml_onnx_tensor){PML_ONNX_NOTHING} : read_tensor(pool, path);
    assert_ok(pml_onnx_array_create(device, &tensor, &array));
    return array;
  }
  for (uint32_t i = 0; i < listed.count; i++)
    items[i] = read_array(device, pool, arena_format(pool, "%s/item_%u", path, i));
  assert_ok(pml_onnx_array_create_sequence(device, listed.count, items, &array));
  for (uint32_t i = 0; i < listed.count; i++) pml_onnx_array_release(items[i]);
  return array;
}

static void assert_same_form(const pml_onnx_tensor *found, const pml_onnx_tensor *expected) {
  assert_non_null(found);
  assert_memory_equal(found, expected,
                      offsetof(pml_onnx_tensor, sizes) + expected->rank * sizeof(uint32_t));
}

static bool passes_only_tensors(const pml_onnx_model *model) {
  for (uint32_t i = 0; i < MOST_PORTS; i++) {
    const pml_onnx_port *input = pml_onnx_model_get_input(model, i);
    const pml_onnx_port *output = pml_onnx_model_get_output(model, i);
    if ((input && input->flags) || (output && output->flags)) return false;
  }
  return true;
}

static pml_status run_on_arrays(pml_device *device, pml_onnx_model *model, arena *pool,
                                const char *folder) {
  pml_onnx_array *inputs[MOST_PORTS], *outputs[MOST_PORTS];
  pml_onnx_run_desc desc = {sizeof desc, .input_arrays = inputs};
  for (uint32_t i = 0; pml_onnx_model_get_input(model, i); i++)
    inputs[desc.input_count++] = read_array(device, pool, value_path(pool, folder, "input", i));
  pml_status status = pml_onnx_model_run(model, &desc, outputs);
  for (uint32_t i = 0; i < desc.input_count; i++) pml_onnx_array_release(inputs[i]);
  for (uint32_t i = 0; status == PML_OK && pml_onnx_model_get_output(model, i); i++) {
    pml_onnx_array *expected = read_array(device, pool, value_path(pool, folder, "output", i));
    assert_same_form(pml_onnx_array_get_tensor(outputs[i]), pml_onnx_array_get_tensor(expected));
    for (uint32_t item = 0; pml_onnx_array_get_item(expected, item); item++)
      assert_same_form(pml_onnx_array_get_tensor(pml_onnx_array_get_item(outputs[i], item)),
                       pml_onnx_array_get_tensor(pml_onnx_array_get_item(expected, item)));
    pml_onnx_array_release(expected);
    pml_onnx_array_release(outputs[i]);
  }
  return status;
}

static pml_status run_case(pml_onnx_model *model, arena *pool, const char *folder) {
  pml_onnx_tensor inputs[MOST_PORTS];
  const void *input_data[MOST_PORTS];
  void *output_data[MOST_PORTS];
  uint32_t count = 0;
  for (; pml_onnx_model_get_input(model, count); count++) {
    inputs[count] = read_tensor(pool, value_path(pool, folder, "input", count));
    input_data[count] = inputs[count].data;
  }
  pml_onnx_variant *variant;
  pml_status status = pml_onnx_model_specialize(model, count, inputs, &variant);
  if (status != PML_OK) return status;
  for (uint32_t i = 0; pml_onnx_model_get_output(model, i); i++) {
    pml_onnx_tensor expected = read_tensor(pool, value_path(pool, folder, "output", i));
    assert_same_form(pml_onnx_variant_get_output(variant, i), &expected);
    output_data[i] = arena_allocate(pool, pml_onnx_tensor_size(&expected), 1);
  }
  return pml_onnx_variant_run(variant, input_data, output_data);
}

static void each_case_runs_or_is_unsupported(void **state) {
  arena pool = {0};
  file_entries cases;
  uint32_t ran = 0;
  assert_int_equal(file_list_folder(&pool, CASES, &cases), 0);
  for (uint32_t i = 0; i < cases.count; i++) {
    const char *folder = arena_format(&pool, CASES "/%s", cases.items[i].name);
    pml_onnx_model *model;
    pml_status status =
        pml_onnx_model_open(*state, arena_format(&pool, "%s/model.onnx", folder), NULL, &model);
    if (status == PML_OK)
      status = passes_only_tensors(model) ? run_case(model, &pool, folder)
                                          : run_on_arrays(*state, model, &pool, folder);
    if (status != PML_OK && status != PML_ERROR_UNSUPPORTED)
      fail_msg("%s: %s", cases.items[i].name, pml_error_message());
    ran += status == PML_OK;
    pml_onnx_model_close(model);
  }
  assert_true(ran > cases.count / 2);
  arena_release(&pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_case_runs_or_is_unsupported)};
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
