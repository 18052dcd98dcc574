/* The lifetimes, memory use and misuse of models and variants. */
#include <portml/onnx.h>

#include "tests/onnx/budget.h"
#include "tests/support/descs.h"

static pml_status specialize(pml_onnx_model *model, uint32_t batch,
                             pml_onnx_variant **out_variant) {
  pml_onnx_tensor input = {PML_FLOAT32, .rank = 4, .sizes = {batch, 1, 8, 8}};
  return pml_onnx_model_specialize(model, 1, &input, out_variant);
}

static void any_allocation_may_fail(void **state) {
  for (int64_t turn = 0;; turn++) {
    budget account = {turn / 2, turn % 2};
    pml_allocator allocator = {&account, allocate_within, free_within};
    pml_onnx_model_desc desc = {sizeof desc, .allocator = &allocator};
    pml_onnx_model *model;
    pml_onnx_variant *variant;
    pml_status status = pml_onnx_model_open(*state, DIGITS, &desc, &model);
    if (status == PML_OK) status = specialize(model, 1, &variant);
    pml_onnx_model_close(model);
    assert_int_equal(account.live, 0);
    /* After one failure, a compilation evicts what it can and tries again. */
    if (!account.recovers || status != PML_OK)
      assert_int_equal(status, account.left < 0 ? PML_ERROR_OUT_OF_MEMORY : PML_OK);
    if (account.left >= 0) return;
  }
}

static void recent_variants_are_found_without_allocating(void **state) {
  budget account = {INT64_MAX};
  pml_allocator allocator = {&account, allocate_within, free_within};
  pml_onnx_model_desc desc = {sizeof desc, .allocator = &allocator, .variant_limit = 2};
  pml_onnx_model *model;
  pml_onnx_variant *first, *variant;
  assert_ok(pml_onnx_model_open(*state, DIGITS, &desc, &model));
  assert_ok(specialize(model, 1, &first));
  assert_ok(specialize(model, 2, &variant));
  assert_ok(specialize(model, 1, &variant));
  assert_ok(specialize(model, 3, &variant));
  account.left = 0;
  assert_ok(specialize(model, 1, &variant));
  assert_ptr_equal(variant, first);
  assert_int_equal(specialize(model, 2, &variant), PML_ERROR_OUT_OF_MEMORY);
  pml_onnx_model_close(model);
}

static void a_graph_keeps_its_weights_after_the_model(void **state) {
  static const float image[64] = {[10] = 1, [18] = 1, [26] = 1};
  float expected[10], result[10];
  pml_onnx_model *model;
  pml_onnx_variant *variant;
  assert_ok(pml_onnx_model_open(*state, DIGITS, NULL, &model));
  assert_ok(specialize(model, 1, &variant));
  assert_ok(pml_onnx_variant_run(variant, (const void *[]){image}, (void *[]){expected}));
  pml_graph *graph = pml_onnx_variant_get_graph(variant);
  pml_retain(graph);
  pml_onnx_model_close(model);
  pml_session *session;
  assert_ok(pml_session_create(graph, 0, NULL, &session));
  assert_ok(pml_session_run(session, (const void *[]){image}, (void *[]){result}));
  assert_memory_equal(result, expected, sizeof result);
  pml_release(session);
  pml_release(graph);
}

static void descs_of_other_versions_are_read(void **state) {
  struct {
    pml_onnx_model_desc known;
    uint64_t later;
  } desc = {{offsetof(pml_onnx_model_desc, open_flags), .open_flags = UINT64_MAX}};
  pml_onnx_model *model;
  assert_ok(pml_onnx_model_open(*state, DIGITS, &desc.known, &model));
  pml_onnx_model_close(model);
  desc.known.struct_size = sizeof desc;
  assert_fails(pml_onnx_model_open(*state, DIGITS, &desc.known, &model), PML_ERROR_INVALID_ARGUMENT,
               "unknown one");
  desc.known.open_flags = PML_ONNX_OPEN_MAP_FILES;
  assert_ok(pml_onnx_model_open(*state, DIGITS, &desc.known, &model));
  pml_onnx_model_close(model);
  desc.later = 1ull << 63;
  assert_fails(pml_onnx_model_open(*state, DIGITS, &desc.known, &model), PML_ERROR_UNSUPPORTED,
               "does not know");
}

static void misuse_is_named(void **state) {
  const pml_status invalid = PML_ERROR_INVALID_ARGUMENT;
  pml_onnx_model *model;
  pml_onnx_variant *variant;
  assert_fails(pml_onnx_model_open(NULL, DIGITS, NULL, &model), invalid, "device");
  assert_fails(pml_onnx_model_open(*state, DIGITS, &(pml_onnx_model_desc){0}, &model), invalid,
               "struct_size");
  assert_ok(pml_onnx_model_open(*state, DIGITS, NULL, &model));
  assert_fails(pml_onnx_model_specialize(model, 0, NULL, &variant), invalid, "takes 1 inputs");
  assert_fails(
      pml_onnx_model_specialize(model, 1, &(pml_onnx_tensor){PML_FLOAT32, .rank = 9}, &variant),
      invalid, "'image' has an invalid type or rank");
  assert_ok(specialize(model, 1, &variant));
  assert_fails(pml_onnx_variant_run(variant, NULL, (void *[]){NULL}), invalid, "'image' is null");
  pml_onnx_model_close(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail),
                                     cmocka_unit_test(recent_variants_are_found_without_allocating),
                                     cmocka_unit_test(a_graph_keeps_its_weights_after_the_model),
                                     cmocka_unit_test(descs_of_other_versions_are_read),
                                     cmocka_unit_test(misuse_is_named)};
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
