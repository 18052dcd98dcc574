/* Handles, devices, buffers and constants. */
#include <stdalign.h>

#include "tests/core/support.h"

static const pml_guid key = {{1}}, other_key = {{2}};

static void private_data_is_copied_sized_and_deleted(void **state) {
  (void)state;
  pml_buffer *buffer = new_buffer(open_device("cpu", 0), 16);
  char text[8] = "abc";
  size_t size = 0;
  assert_ok(pml_object_set_private_data(buffer, &key, 4, text));
  text[0] = 'x';
  assert_ok(pml_object_get_private_data(buffer, &key, &size, NULL));
  assert_int_equal(size, 4);
  size = 3;
  assert_fails(pml_object_get_private_data(buffer, &key, &size, text), PML_ERROR_MORE_DATA,
               "4 bytes");
  assert_string_equal(text, "xbc");
  assert_ok(pml_object_get_private_data(buffer, &key, &size, text));
  assert_string_equal(text, "abc");
  assert_int_equal(pml_object_get_private_data(buffer, &other_key, &size, text),
                   PML_ERROR_NOT_FOUND);
  assert_fails(pml_object_set_private_data(buffer, &key, 1, NULL), PML_ERROR_INVALID_ARGUMENT,
               "null");
  assert_ok(pml_object_set_private_data(buffer, &key, 0, NULL));
  assert_int_equal(pml_object_get_private_data(buffer, &key, &size, text), PML_ERROR_NOT_FOUND);
}

static void count_release(void *counter) {
  ++*(int *)counter;
}

static void a_private_object_lives_as_long_as_its_holder(void **state) {
  (void)state;
  pml_device *device = open_device("cpu", 0);
  pml_fence *holder;
  pml_constant *stored, *found;
  int releases = 0;
  size_t size = sizeof found;
  assert_ok(pml_device_create_fence(device, &holder));
  assert_ok(pml_device_borrow_constant(device, &key, sizeof key,
                                       &(pml_lender){count_release, NULL, &releases}, &stored));
  assert_ptr_equal(pml_constant_data(stored), &key);
  assert_ok(pml_object_set_private_object(holder, &key, stored));
  pml_release(stored);
  assert_ok(pml_object_get_private_data(holder, &key, &size, &found));
  assert_ptr_equal(found, stored);
  pml_release(found);
  assert_int_equal(releases, 0);
  pml_release(holder);
  assert_int_equal(releases, 1);
}

static void wrong_handles_are_refused_by_name(void **state) {
  (void)state;
  pml_device *device = open_device("cpu", 0), *other = open_device("cpu", 0);
  pml_buffer *buffer = new_buffer(other, 16);
  assert_ok(pml_object_set_name(buffer, "logits"));
  pml_binding_table *table = new_table(compile_add(device, 4, 0, 0));
  assert_fails(bind_outputs(table, BUFFERS(buffer)), PML_ERROR_INVALID_ARGUMENT,
               "buffer 'logits' belongs to another device");
  assert_fails(pml_command_list_close((pml_command_list *)buffer), PML_ERROR_INVALID_ARGUMENT,
               "where the command list belongs");
  assert_fails(pml_fence_wait(NULL, 0), PML_ERROR_INVALID_ARGUMENT, "fence is null");
  assert_ok(pml_device_get_removed_reason(device));
}

static void only_an_unmuted_debug_device_logs_failures(void **state) {
  (void)state;
  pml_device *plain = open_device("cpu", 0), *debug = open_device("cpu", PML_DEVICE_DEBUG);
  pml_buffer *none;
  assert_int_equal(pml_device_set_mute_debug_output(plain, true), PML_ERROR_INVALID_STATE);
  assert_ok(pml_device_set_mute_debug_output(debug, true));
  assert_int_not_equal(pml_device_create_buffer(plain, 0, PML_HEAP_DEFAULT, &none), PML_OK);
  assert_int_not_equal(pml_device_create_buffer(debug, 0, PML_HEAP_DEFAULT, &none), PML_OK);
  assert_string_equal(logged, "");
  assert_ok(pml_device_set_mute_debug_output(debug, false));
  assert_int_not_equal(pml_device_create_buffer(debug, 0, PML_HEAP_DEFAULT, &none), PML_OK);
  assert_contains(logged, "size must not be 0");
}

static void a_debug_device_fills_new_buffers_with_nan(void **state) {
  uint32_t bits = 0;
  assert_ok(pml_buffer_read(new_buffer(open_device(*state, PML_DEVICE_DEBUG), 64), 60, &bits, 4));
  assert_int_equal(bits, UINT32_MAX);
}

static pml_status ask(pml_device *device, pml_feature feature, uint32_t query, size_t size,
                      void *out_result) {
  return pml_device_check_feature_support(device, feature, sizeof query, &query, size, out_result);
}

static void features_answer_for_the_whole_device(void **state) {
  (void)state;
  pml_device *alone = open_device("accelerator", PML_DEVICE_NO_FALLBACK),
             *both = open_device("accelerator", 0);
  pml_bool supported;
  pml_data_types types;
  assert_ok(
      ask(alone, PML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, PML_FLOAT16, sizeof supported, &supported));
  assert_false(supported);
  assert_ok(
      ask(both, PML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, PML_FLOAT16, sizeof supported, &supported));
  assert_true(supported);
  assert_ok(ask(alone, PML_FEATURE_OPERATOR_DATA_TYPES, PML_OPERATOR_GEMM, sizeof types, &types));
  assert_int_equal(types, PML_TYPE_BIT(PML_FLOAT32));
  assert_ok(ask(both, PML_FEATURE_OPERATOR_DATA_TYPES, PML_OPERATOR_GEMM, sizeof types, &types));
  assert_int_equal(types, PML_FLOAT_TYPES | PML_TYPE_BIT(PML_BFLOAT16));
  assert_fails(ask(both, PML_FEATURE_OPERATOR_DATA_TYPES, PML_OPERATOR_GEMM, 4, &types),
               PML_ERROR_INVALID_ARGUMENT, "result of 8");

  const pml_feature_levels_query query = {4, (pml_feature_level[]){PML_FEATURE_LEVEL_2_1, 0x7000,
                                                                   PML_FEATURE_LEVEL_6_4,
                                                                   PML_FEATURE_LEVEL_1_0}};
  pml_feature_level level;
  assert_ok(pml_device_check_feature_support(both, PML_FEATURE_FEATURE_LEVELS, sizeof query, &query,
                                             sizeof level, &level));
  assert_int_equal(level, PML_FEATURE_LEVEL_6_4);
}

static void buffers_copy_through_every_heap(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_buffer *upload, *readback, *middle = new_buffer(device, 16);
  float *source, *result;
  assert_ok(pml_device_create_buffer(device, 16, PML_HEAP_UPLOAD, &upload));
  assert_ok(pml_device_create_buffer(device, 16, PML_HEAP_READBACK, &readback));
  assert_ok(pml_buffer_map(keep(upload), (void **)&source));
  assert_ok(pml_buffer_map(keep(readback), (void **)&result));
  memcpy(source, (float[]){1, 2, 3, 4}, 16);
  pml_command_list *list = new_list(device);
  assert_ok(pml_command_list_copy_buffer(list, middle, 0, upload, 0, 16));
  assert_fails(pml_command_list_copy_buffer(list, middle, 4, middle, 0, 8),
               PML_ERROR_INVALID_ARGUMENT, "overlap");
  assert_fails(pml_command_list_copy_buffer(list, middle, 12, upload, 0, 8),
               PML_ERROR_INVALID_ARGUMENT, "run past");
  assert_fails(pml_command_list_copy_buffer(list, upload, 0, middle, 0, 8),
               PML_ERROR_INVALID_ARGUMENT, "upload");
  assert_ok(pml_command_list_copy_buffer(list, middle, 8, middle, 0, 8));
  assert_ok(pml_command_list_copy_buffer(list, readback, 0, middle, 0, 16));
  assert_ok(pml_command_list_close(list));
  assert_ok(submit_and_wait(list));
  assert_floats(result, FLOATS(1, 2, 1, 2));
  assert_fails(pml_buffer_read(middle, UINT64_MAX, result, 2), PML_ERROR_INVALID_ARGUMENT,
               "run past");
}

static void only_host_adapters_work_in_host_memory(void **state) {
  (void)state;
  alignas(16) float values[] = {1, 2, 3, 4};
  pml_device *host = open_device("cpu", 0), *card = open_device("accelerator", 0);
  pml_buffer *wrapped;
  void *memory;
  assert_fails(pml_buffer_map(new_buffer(card, 16), &memory), PML_ERROR_UNSUPPORTED, "cannot map");
  assert_fails(pml_device_wrap_host_memory(card, values, 16, &wrapped), PML_ERROR_UNSUPPORTED,
               "host memory");
  assert_fails(pml_device_wrap_host_memory(host, values + 1, 12, &wrapped),
               PML_ERROR_INVALID_ARGUMENT, "aligned");
  assert_ok(pml_device_wrap_host_memory(host, values, 16, &wrapped));
  pml_compiled_operator *add = compile_add(host, 4, 0, 0);
  pml_binding_table *table = initialize(add, NULL, 0, NULL);
  assert_ok(bind_inputs(table, BUFFERS(wrapped, wrapped)));
  assert_ok(bind_outputs(table, BUFFERS(keep(wrapped))));
  assert_ok(dispatch(add, table));
  assert_floats(values, FLOATS(2, 4, 6, 8));
}

static void an_impossible_buffer_is_a_status(void **state) {
  pml_buffer *buffer;
  assert_int_equal(
      pml_device_create_buffer(open_device(*state, 0), UINT64_MAX, PML_HEAP_DEFAULT, &buffer),
      PML_ERROR_OUT_OF_MEMORY);
  assert_null(buffer);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(private_data_is_copied_sized_and_deleted),
      TEST(a_private_object_lives_as_long_as_its_holder),
      TEST(wrong_handles_are_refused_by_name),
      TEST(only_an_unmuted_debug_device_logs_failures),
      TEST_ON_BOTH(a_debug_device_fills_new_buffers_with_nan),
      TEST(features_answer_for_the_whole_device),
      TEST_ON_BOTH(buffers_copy_through_every_heap),
      TEST(only_host_adapters_work_in_host_memory),
      TEST_ON_BOTH(an_impossible_buffer_is_a_status),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
