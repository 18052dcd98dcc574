/* Takes ONNX's node tests through the C API, where the sanitizers see every rule. Here the results'
 * types and shapes are checked; tests/python/test_onnx_backend.py checks their values. */
#include "base/file.h"
#include <portml/onnx.h>

#include "tests/support/descs.h"

enum { MOST_PORTS = 16 };

static pml_onnx_tensor read_tensor(arena *pool, const char *folder, const char *side,
                                   uint32_t index) {
  pml_onnx_tensor *read;
  assert_ok(pml_onnx_tensor_read(
      arena_format(pool, "%s/test_data_set_0/%s_%u.pb", folder, side, index), &read));
  pml_onnx_tensor tensor = *read;
  tensor.data = arena_copy(pool, read->data, pml_onnx_tensor_size(read), 1);
  pml_onnx_tensor_free(read);
  return tensor;
}

static pml_status run_case(pml_onnx_model *model, arena *pool, const char *folder) {
  pml_onnx_tensor inputs[MOST_PORTS];
  const void *input_data[MOST_PORTS];
  void *output_data[MOST_PORTS];
  uint32_t count = 0;
  for (; pml_onnx_model_get_input(model, count); count++) {
    inputs[count] = read_tensor(pool, folder, "input", count);
    input_data[count] = inputs[count].data;
  }
  pml_onnx_variant *variant;
  pml_status status = pml_onnx_model_specialize(model, count, inputs, &variant);
  if (status != PML_OK) return status;
  for (uint32_t i = 0; pml_onnx_model_get_output(model, i); i++) {
    pml_onnx_tensor expected = read_tensor(pool, folder, "output", i);
    assert_memory_equal(pml_onnx_variant_get_output(variant, i), &expected,
                        offsetof(pml_onnx_tensor, sizes) + expected.rank * sizeof(uint32_t));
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
    if (status == PML_OK) status = run_case(model, &pool, folder);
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
