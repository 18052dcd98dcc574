/* Initializers, binding tables, lists and fences. */
#include <stdalign.h>

#include "tests/core/support.h"

typedef struct sum {
  pml_device *device;
  pml_compiled_operator *compiled;
  pml_binding_table *table;
  pml_buffer *a, *b, *output;
} sum;

/* [1,2,3,4] + [10,20,30,40], initialized and bound. */
static sum new_sum(const char *providers, pml_execution_flags flags) {
  sum made = {open_device(providers, 0)};
  made.compiled = compile_add(made.device, 4, 0, flags);
  made.table = initialize(made.compiled, NULL, 0, NULL);
  made.a = buffer_of(made.device, FLOATS(1, 2, 3, 4));
  made.b = buffer_of(made.device, FLOATS(10, 20, 30, 40));
  made.output = buffer_of(made.device, FLOATS(0, 0, 0, 0));
  assert_ok(bind_inputs(made.table, BUFFERS(made.a, made.b)));
  assert_ok(bind_outputs(made.table, BUFFERS(made.output)));
  return made;
}

static pml_command_list *closed_list(const sum *work) {
  pml_command_list *list = new_list(work->device);
  assert_ok(record(list, work->compiled, work->table));
  assert_ok(pml_command_list_close(list));
  return list;
}

static void a_closed_list_runs_again_in_order(void **state) {
  sum work = new_sum(*state, 0);
  assert_ok(bind_outputs(work.table, BUFFERS(work.a)));
  pml_command_list *list = closed_list(&work);
  for (int i = 0; i < 100; i++) assert_ok(pml_command_list_submit(list, NULL));
  assert_holds(work.a, FLOATS(1001, 2002, 3003, 4004));

  assert_fails(record(list, work.compiled, work.table), PML_ERROR_INVALID_STATE, "closed");
  assert_ok(pml_command_list_reset(list));
  assert_fails(submit_and_wait(list), PML_ERROR_INVALID_STATE, "open");
  assert_ok(pml_command_list_copy_buffer(list, work.a, 0, work.b, 0, 16));
  assert_ok(pml_command_list_close(list));
  assert_ok(submit_and_wait(list));
  assert_holds(work.a, FLOATS(10, 20, 30, 40));
}

static void a_list_keeps_what_it_recorded(void **state) {
  sum work = new_sum(*state, 0);
  pml_buffer *passing;
  assert_ok(pml_device_create_buffer(work.device, 16, PML_HEAP_DEFAULT, &passing));
  assert_ok(pml_buffer_write(passing, 0, (float[]){5, 5, 5, 5}, 16));
  assert_ok(bind_inputs(work.table, BUFFERS(work.a, passing)));
  pml_command_list *list = closed_list(&work);
  pml_release(passing);
  assert_ok(pml_binding_table_reset(work.table, NULL));
  assert_ok(submit_and_wait(list));
  assert_holds(work.output, FLOATS(6, 7, 8, 9));
}

static void volatile_descriptors_are_read_at_submission(void **state) {
  sum work = new_sum(*state, PML_EXECUTION_DESCRIPTORS_VOLATILE);
  assert_ok(pml_binding_table_bind_outputs(work.table, 0, NULL));
  pml_command_list *list = closed_list(&work);
  assert_fails(submit_and_wait(list), PML_ERROR_INVALID_ARGUMENT, "output 0 (output) is not bound");
  pml_buffer *second = new_buffer(work.device, 16);
  assert_ok(bind_outputs(work.table, BUFFERS(work.output)));
  assert_ok(pml_command_list_submit(list, NULL));
  assert_ok(bind_inputs(work.table, BUFFERS(work.output, work.b)));
  assert_ok(bind_outputs(work.table, BUFFERS(second)));
  assert_ok(pml_command_list_submit(list, NULL));
  uint64_t recordings = spy.recordings;
  assert_ok(submit_and_wait(list));
  assert_int_equal(spy.recordings, recordings);
  assert_holds(work.output, FLOATS(11, 22, 33, 44));
  assert_holds(second, FLOATS(21, 42, 63, 84));
}

static void a_fence_times_out_while_work_is_queued(void **state) {
  (void)state;
  pml_instance *instance;
  pml_device *device;
  pml_fence *fence;
  assert_ok(create_instance(&instance));
  const pml_option slow = {"accelerator", "latency_us", "500000"};
  assert_ok(pml_device_create(
      instance,
      &(pml_device_desc){sizeof(pml_device_desc), 0, "accelerator", .option_count = 1, &slow},
      &device));
  assert_ok(pml_device_create_fence(keep(device), &fence));
  assert_ok(pml_fence_wait(keep(fence), 0));
  pml_command_list *list = new_list(device);
  assert_ok(
      pml_command_list_copy_buffer(list, new_buffer(device, 4), 0, new_buffer(device, 4), 0, 4));
  assert_ok(pml_command_list_close(list));
  assert_ok(pml_command_list_submit(list, fence));
  assert_fails(pml_fence_wait(fence, 0), PML_ERROR_TIMEOUT, "still running");
  assert_ok(pml_fence_wait(fence, PML_WAIT_FOREVER));
}

static void initialization_happens_exactly_once_and_first(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_compiled_operator *add = compile_add(device, 4, 0, 0);
  pml_buffer *data = buffer_of(device, FLOATS(1, 2, 3, 4));
  pml_command_list *setup = new_list(device);
  pml_binding_table *table = initialize(add, setup, 0, NULL);
  assert_ok(bind_inputs(table, BUFFERS(data, data)));
  assert_ok(bind_outputs(table, BUFFERS(data)));
  assert_fails(dispatch(add, table), PML_ERROR_INVALID_STATE, "has not been initialized");
  assert_ok(record(setup, add, table));
  assert_ok(pml_command_list_close(setup));
  assert_ok(submit_and_wait(setup));
  assert_fails(submit_and_wait(setup), PML_ERROR_INVALID_STATE, "already initialized");
  assert_ok(dispatch(add, table));
  assert_holds(data, FLOATS(4, 8, 12, 16));
}

static void owned_inputs_are_taken_at_initialization(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_compiled_operator *add = compile_add(device, 4, PML_TENSOR_OWNED, 0);
  pml_buffer *weights, *data = buffer_of(device, FLOATS(1, 2, 3, 4));
  assert_ok(pml_device_create_buffer(device, 16, PML_HEAP_UPLOAD, &weights));
  assert_ok(pml_buffer_write(keep(weights), 0, (float[]){10, 20, 30, 40}, 16));
  pml_operator_initializer *initializer = new_initializer(add);
  assert_fails(dispatch(initializer, new_table(initializer)), PML_ERROR_INVALID_ARGUMENT,
               "target 0's input 1 (b) is not bound");
  pml_binding_table *table = initialize(add, NULL, BUFFERS(NULL, weights));
  assert_ok(pml_buffer_write(weights, 0, (float[4]){0}, 16));
  assert_fails(bind_inputs(table, BUFFERS(data, data)), PML_ERROR_INVALID_ARGUMENT, "it is owned");
  assert_fails(bind_inputs(table, BUFFERS(weights, NULL)), PML_ERROR_INVALID_ARGUMENT,
               "default heap");
  assert_ok(bind_inputs(table, BUFFERS(data, NULL)));
  assert_ok(bind_outputs(table, BUFFERS(data)));
  assert_ok(dispatch(add, table));
  assert_holds(data, FLOATS(11, 22, 33, 44));
  assert_ok(pml_binding_table_bind_persistent_resource(table, NULL));
  assert_fails(dispatch(add, table), PML_ERROR_INVALID_ARGUMENT,
               "the persistent resource is not bound");
}

static void a_reset_initializer_leaves_recorded_targets_alone(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_compiled_operator *targets[] = {compile_add(device, 4, 0, 0), compile_add(device, 4, 0, 0),
                                      compile_add(device, 4, 0, 0)};
  pml_operator_initializer *initializer = new_initializer(targets[0]);
  pml_binding_table *table = new_table(initializer);
  pml_command_list *list = new_list(device);
  assert_ok(record(list, initializer, table));
  assert_ok(pml_operator_initializer_reset(initializer, 2, targets + 1));
  assert_fails(record(list, initializer, table), PML_ERROR_INVALID_STATE, "was reset");
  assert_ok(pml_binding_table_reset(table, initializer));
  assert_ok(record(list, initializer, table));
  assert_ok(pml_command_list_close(list));
  assert_ok(submit_and_wait(list));
  for (size_t i = 0; i < COUNT_OF(targets); i++) {
    assert_ok(pml_operator_initializer_reset(initializer, 1, &targets[i]));
    assert_fails(dispatch(initializer, new_table(initializer)), PML_ERROR_INVALID_STATE,
                 "already initialized");
  }
  assert_ok(pml_operator_initializer_reset(initializer, 0, NULL));
  assert_ok(dispatch(initializer, new_table(initializer)));
}

static void a_bad_binding_leaves_the_table_as_it_was(void **state) {
  sum work = new_sum(*state, 0);
  pml_buffer *wide = new_buffer(work.device, 64);
  const struct {
    pml_binding_desc binding;
    const char *cause;
  } cases[] = {{RANGE(wide, 4, 16), "input 1 (b): its offset 4 is not a multiple of 16"},
               {RANGE(wide, 0, 12), "needs 16 bytes, and the binding has 12"},
               {RANGE(wide, 64, 16), "run past"},
               {RANGE(wide, 16, UINT64_MAX), "run past"},
               {{PML_BINDING_NONE}, "needs a buffer"},
               {{PML_BINDING_BUFFER}, "with a desc"},
               {{PML_BINDING_BUFFER_ARRAY, wide}, "must be none, or a buffer"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_fails(pml_binding_table_bind_inputs(
                     work.table, 2, (pml_binding_desc[]){RANGE(wide, 0, 16), cases[i].binding}),
                 PML_ERROR_INVALID_ARGUMENT, cases[i].cause);
  assert_fails(bind_inputs(work.table, BUFFERS(wide)), PML_ERROR_INVALID_ARGUMENT,
               "takes 2 input bindings, not 1");
  assert_fails(dispatch(compile_add(work.device, 4, 0, 0), work.table), PML_ERROR_INVALID_ARGUMENT,
               "is not for");
  assert_ok(dispatch(work.compiled, work.table));
  assert_holds(work.output, FLOATS(11, 22, 33, 44));
}

static void ranges_overlap_only_in_place(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_compiled_operator *add = compile_add(device, 8, 0, 0);
  pml_binding_table *table = initialize(add, NULL, 0, NULL);
  pml_buffer *all = buffer_of(device, 32, (float[32]){0});
  for (uint64_t a = 0; a <= 96; a += 16) {
    for (uint64_t b = 0; b <= 96; b += 16) {
      assert_ok(pml_binding_table_bind_inputs(
          table, 2, (pml_binding_desc[]){RANGE(all, a, 32), RANGE(all, b, 32)}));
      assert_ok(pml_binding_table_bind_outputs(table, 1, &RANGE(all, 48, 32)));
      if (a == 32 || a == 64 || b == 32 || b == 64)
        assert_fails(dispatch(add, table), PML_ERROR_INVALID_ARGUMENT, "overlaps");
      else
        assert_ok(dispatch(add, table));
    }
  }
}

static pml_compiled_operator *compile_reorder(pml_device *device, uint32_t rank,
                                              const uint32_t *sizes, pml_format from,
                                              pml_format to) {
  pml_operator *op;
  pml_compiled_operator *compiled;
  assert_ok(pml_device_create_reorder(device, PML_FLOAT32, rank, sizes, from, to, &op));
  assert_ok(pml_device_compile_operator(device, keep(op), 0, &compiled));
  return keep(compiled);
}

static void a_reorder_pads_its_blocks_with_zeros(void **state) {
  pml_device *device = open_device(*state, PML_DEVICE_DEBUG);
  pml_compiled_operator *block =
      compile_reorder(device, SIZES(1, 3, 1, 2), PML_FORMAT_NCHW, PML_FORMAT_NCHW8C);
  pml_compiled_operator *unblock =
      compile_reorder(device, SIZES(1, 3, 1, 2), PML_FORMAT_NCHW8C, PML_FORMAT_NHWC);
  pml_buffer *plain = buffer_of(device, FLOATS(1, 2, 3, 4, 5, 6)),
             *blocked = new_buffer(device, 64);
  pml_binding_table *there = initialize(block, NULL, 0, NULL),
                    *back = initialize(unblock, NULL, 0, NULL);
  assert_ok(bind_inputs(there, BUFFERS(blocked)));
  assert_ok(bind_outputs(there, BUFFERS(blocked)));
  assert_fails(dispatch(block, there), PML_ERROR_INVALID_ARGUMENT, "overlaps");
  assert_ok(bind_inputs(there, BUFFERS(plain)));
  assert_ok(dispatch(block, there));
  assert_holds(blocked, FLOATS(1, 3, 5, 0, 0, 0, 0, 0, 2, 4, 6, 0, 0, 0, 0, 0));
  assert_ok(bind_inputs(back, BUFFERS(blocked)));
  assert_ok(bind_outputs(back, BUFFERS(plain)));
  assert_ok(dispatch(unblock, back));
  assert_holds(plain, FLOATS(1, 3, 5, 2, 4, 6));
}

static void residency_is_counted(void **state) {
  (void)state;
  sum work = new_sum("accelerator", 0);
  pml_command_list *list = closed_list(&work);
  void *object = work.compiled;
  assert_ok(pml_device_make_resident(work.device, 1, &object));
  assert_ok(pml_device_evict(work.device, 1, &object));
  assert_int_equal(spy.resident_executables, 1);
  assert_ok(pml_device_evict(work.device, 1, &object));
  assert_int_equal(spy.resident_executables, 0);
  assert_fails(submit_and_wait(list), PML_ERROR_INVALID_STATE, "evicted");
  assert_fails(pml_device_evict(work.device, 1, &object), PML_ERROR_INVALID_STATE, "evicted");
  assert_ok(pml_device_make_resident(work.device, 1, &object));
  assert_int_equal(spy.resident_executables, 1);
  assert_ok(submit_and_wait(list));
  assert_holds(work.output, FLOATS(11, 22, 33, 44));
  assert_fails(pml_device_evict(work.device, 1, (void *[]){work.a}), PML_ERROR_INVALID_ARGUMENT,
               "object 0");
}

static void a_native_list_gets_the_commands_and_keeps_them_to_itself(void **state) {
  (void)state;
  alignas(16) static float values[] = {1, 2, 3, 4};
  pml_device *device = open_device("accelerator", 0);
  spy_native_list commands = {0};
  pml_command_list *list;
  pml_buffer *data;
  assert_ok(pml_device_wrap_native_command_list(device, &(pml_native_handle){0, &commands}, &list));
  assert_ok(
      pml_device_wrap_native_buffer(device, &(pml_native_handle){0, values}, sizeof values, &data));
  pml_compiled_operator *add = compile_add(device, 4, PML_TENSOR_OWNED, 0);
  pml_binding_table *table = initialize(add, keep(list), BUFFERS(NULL, keep(data)));
  assert_ok(bind_inputs(table, BUFFERS(data, NULL)));
  assert_ok(bind_outputs(table, BUFFERS(data)));
  assert_ok(record(list, add, table));

  pml_compiled_operator *foreign =
      compile_reorder(device, SIZES(1, 2, 1, 2), PML_FORMAT_NCHW, PML_FORMAT_NHWC);
  table = initialize(foreign, NULL, 0, NULL);
  assert_ok(bind_inputs(table, BUFFERS(data)));
  assert_ok(bind_outputs(table, BUFFERS(new_buffer(device, 16))));
  assert_fails(record(list, foreign, table), PML_ERROR_UNSUPPORTED, "other than 'accelerator'");
  assert_ok(pml_command_list_close(list));
  assert_fails(submit_and_wait(list), PML_ERROR_INVALID_STATE,
               "submits a native command list itself");
  assert_floats(values, FLOATS(1, 2, 3, 4));
  spy_run_native_list(&commands);
  assert_floats(values, FLOATS(2, 4, 6, 8));
}

static void a_million_executions_allocate_nothing(void **state) {
  sum work = new_sum(*state, 0);
  pml_command_list *list = closed_list(&work);
  long before = allocations.total;
  for (int i = 0; i < 1000000; i++) assert_ok(pml_command_list_submit(list, NULL));
  assert_int_equal(allocations.total, before);
  assert_holds(work.output, FLOATS(11, 22, 33, 44));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(a_closed_list_runs_again_in_order),
      TEST_ON_BOTH(a_list_keeps_what_it_recorded),
      TEST_ON_BOTH(volatile_descriptors_are_read_at_submission),
      TEST(a_fence_times_out_while_work_is_queued),
      TEST_ON_BOTH(initialization_happens_exactly_once_and_first),
      TEST_ON_BOTH(owned_inputs_are_taken_at_initialization),
      TEST_ON_BOTH(a_reset_initializer_leaves_recorded_targets_alone),
      TEST_ON_BOTH(a_bad_binding_leaves_the_table_as_it_was),
      TEST_ON_BOTH(ranges_overlap_only_in_place),
      TEST_ON_BOTH(a_reorder_pads_its_blocks_with_zeros),
      TEST(residency_is_counted),
      TEST(a_native_list_gets_the_commands_and_keeps_them_to_itself),
      TEST_ON("cpu", a_million_executions_allocate_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
