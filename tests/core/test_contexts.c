/* The working memory and the recordings that a device's sessions share. */
#include "tests/core/support.h"

enum { LARGE = 1 << 16, LARGE_BYTES = LARGE * sizeof(float) };

static float ones[LARGE], results[LARGE];

static pml_graph *doubling(pml_device *device, uint32_t count) {
  pml_builder *builder = new_builder(device);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, 1, &count);
  pml_builder_output(builder, "y",
                     pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, x));
  return finish(builder);
}

static void run_doubling(pml_session *session, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) ones[i] = 1, results[i] = 0;
  assert_ok(pml_session_run(session, (const void *[]){ones}, (void *[]){results}));
  for (uint32_t i = 0; i < count; i++) assert_true(results[i] == 2);
}

static void sessions_share_memory_that_goes_with_the_largest(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_graph *graph = doubling(device, LARGE);
  pml_session *smaller[8], *largest;
  for (uint32_t i = 0; i < COUNT_OF(smaller); i++)
    smaller[i] = new_session(doubling(device, LARGE - 1 - i));
  long before = allocations.live_bytes;
  assert_ok(pml_session_create(graph, 0, NULL, &largest));
  assert_true(allocations.live_bytes - before < LARGE_BYTES);
  run_doubling(largest, LARGE);
  long with_one = allocations.live_bytes;
  assert_true(with_one - before >= 2 * LARGE_BYTES);
  for (uint32_t i = 0; i < COUNT_OF(smaller); i++) run_doubling(smaller[i], LARGE - 1 - i);
  assert_true(allocations.live_bytes - with_one < LARGE_BYTES);

  long allocated = allocations.total;
  for (uint32_t i = 0; i < COUNT_OF(smaller); i++) run_doubling(smaller[i], LARGE - 1 - i);
  assert_int_equal(allocations.total, allocated);
  pml_release(largest);
  assert_true(allocations.live_bytes - before < LARGE_BYTES);
  run_doubling(smaller[0], LARGE - 1);
}

static void a_context_grows_without_spoiling_earlier_sessions(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_session *small = new_session(doubling(device, 3));
  for (uint32_t count = 5; count < LARGE; count *= 7) {
    run_doubling(small, 3);
    run_doubling(new_session(doubling(device, count)), count);
  }
}

typedef struct nested_run {
  pml_session *session;
  float y[2];
} nested_run;

static pml_bool run_meanwhile(void *user_data) {
  nested_run *nested = user_data;
  assert_ok(execute(nested->session, PORTS({(float[]){5, 6}, NULL, (uint32_t[]){1}}),
                    PORTS({nested->y})));
  return false;
}

static void a_run_during_a_run_has_memory_of_its_own(void **state) {
  nested_run nested = {new_session(doubling(open_device(*state, 0), 2))};
  float y[2];
  assert_ok(pml_session_execute(nested.session,
                                &(pml_run_desc){sizeof(pml_run_desc), 0,
                                                PORTS({(float[]){1}, NULL, (uint32_t[]){1}}),
                                                PORTS({y}), run_meanwhile, &nested}));
  assert_floats(y, FLOATS(2, 0));
  assert_floats(nested.y, FLOATS(10, 0));
}

static void idle_memory_goes_before_a_failure(void **state) {
  (void)state;
  pml_device *device = open_device("accelerator", 0);
  pml_session *session = new_session(doubling(device, 4));
  run_doubling(session, 4);
  spy.buffer_limit = spy.live_buffers;
  new_buffer(device, 4);
  assert_int_equal(spy.live_buffers, 1);
  assert_fails(pml_session_run(session, (const void *[]){ones}, (void *[]){results}),
               PML_ERROR_OUT_OF_MEMORY, "the card is full");
  spy.buffer_limit = 0;
  run_doubling(session, 4);
}

static pml_status need_an_empty_card(const pml_partition *partition) {
  (void)partition;
  return spy.live_buffers ? pml_fail(PML_ERROR_OUT_OF_MEMORY, "the card is full") : PML_OK;
}

static void idle_memory_goes_before_a_partition_falls_back(void **state) {
  (void)state;
  pml_device *device = open_device("accelerator", 0);
  run_doubling(new_session(doubling(device, 4)), 4);
  spy.check_partition = need_an_empty_card;
  pml_partition_info info = {sizeof info};
  assert_ok(pml_compiled_operator_get_partition(
      pml_session_get_compiled_operator(new_session(doubling(device, 5))), 0, &info));
  assert_int_equal(info.adapter, 0);
}

static void alternating_buffers_cost_nothing_after_the_first_round(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_session *session = new_session(doubling(device, 2));
  pml_buffer *buffers[] = {buffer_of(device, FLOATS(1, 2)), buffer_of(device, FLOATS(0, 0))};
  long allocated = 0;
  for (int i = 0; i < 6; i++) {
    if (i == 2) allocated = allocations.total;
    assert_ok(
        execute(session, PORTS({.buffer = buffers[i % 2]}), PORTS({.buffer = buffers[!(i % 2)]})));
  }
  assert_int_equal(allocations.total, allocated);
  assert_holds(buffers[0], FLOATS(64, 128));
}

static void recordings_are_few_and_go_before_their_buffers(void **state) {
  (void)state;
  pml_device *device = open_device("accelerator", 0);
  pml_session *session = new_session(doubling(device, 2));
  for (int i = 0; i < 20; i++)
    assert_ok(execute(session, PORTS({ones}), PORTS({.buffer = new_buffer(device, 8)})));
  assert_in_range(spy.live_recordings, 2, 4);
  pml_buffer *buffer;
  assert_ok(pml_device_create_buffer(device, 8, PML_HEAP_DEFAULT, &buffer));
  assert_ok(execute(session, PORTS({ones}), PORTS({.buffer = buffer})));
  int recordings = spy.live_recordings, buffers = spy.live_buffers;
  pml_release(buffer);
  assert_int_equal(spy.live_buffers, buffers - 1);
  assert_int_equal(spy.recordings_at_release, recordings - 1);
}

static void small_transfers_keep_their_staging(void **state) {
  (void)state;
  pml_buffer *buffer = new_buffer(open_device("accelerator", 0), LARGE_BYTES);
  int created = 0;
  for (uint32_t count = LARGE; count > 0; count /= 5) {
    for (uint32_t i = 0; i < count; i++) ones[i] = (float)(count + i);
    assert_ok(pml_buffer_write(buffer, LARGE_BYTES - 4 * count, ones, 4 * count));
    assert_ok(pml_buffer_read(buffer, LARGE_BYTES - 4 * count, results, 4 * count));
    assert_floats(results, count, ones);
    if (count == LARGE) created = spy.created_buffers;
  }
  assert_int_equal(spy.created_buffers, created);
}

static void bad_bindings_name_their_cause(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_session *session = new_session(doubling(device, 2));
  pml_buffer *buffer = buffer_of(device, FLOATS(1, 2)), *upload;
  assert_ok(pml_device_create_buffer(device, 8, PML_HEAP_UPLOAD, &upload));
  const struct {
    pml_port_binding output;
    const char *cause;
  } cases[] = {
      {{0}, "output 0 is null"},
      {{results, buffer}, "output 0: it has a buffer, and memory"},
      {{.buffer = new_buffer(device, 4)}, "output 0: 8 bytes at offset 0 run past"},
      {{.buffer = keep(upload)}, "not on the default heap"},
      {{.buffer = new_buffer(open_device(*state, 0), 8)}, "device"},
      {{.buffer = buffer}, "shares its buffer"},
      {{results, NULL, (uint32_t[]){3}}, "its size 3 on axis 0 exceeds the tensor's 2"},
  };
  for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
    assert_fails(execute(session, PORTS({.buffer = buffer}), &cases[i / 2].output),
                 PML_ERROR_INVALID_ARGUMENT, cases[i / 2].cause);
  assert_fails(execute(session, NULL, NULL), PML_ERROR_INVALID_ARGUMENT, "input 0 is null");
  assert_fails(pml_session_execute(session, NULL), PML_ERROR_INVALID_ARGUMENT, "null");
  assert_ok(execute(session, PORTS({.buffer = buffer}), PORTS({results})));
  assert_floats(results, FLOATS(2, 4));
}

/* Each input is the array of another port's output. */
static void many_ports_may_overlap(void **state) {
  enum { PORT_COUNT = 100 };
  pml_builder *builder = new_builder(open_device(*state, 0));
  _Alignas(16) float arrays[PORT_COUNT][4];
  pml_port_binding inputs[PORT_COUNT], outputs[PORT_COUNT];
  for (int i = 0; i < PORT_COUNT; i++) {
    pml_value x = pml_builder_input(builder, NULL, PML_FLOAT32, SIZES(1));
    pml_builder_output(builder, NULL,
                       pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, x));
    arrays[i][0] = (float)i;
    inputs[i] = (pml_port_binding){arrays[i * 37 % PORT_COUNT]};
    outputs[i] = (pml_port_binding){arrays[i]};
  }
  assert_ok(execute(new_session(finish(builder)), inputs, outputs));
  for (int i = 0; i < PORT_COUNT; i++) assert_int_equal(arrays[i][0], i * 37 % PORT_COUNT * 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(sessions_share_memory_that_goes_with_the_largest),
      TEST_ON_BOTH(a_context_grows_without_spoiling_earlier_sessions),
      TEST_ON_BOTH(a_run_during_a_run_has_memory_of_its_own),
      TEST(idle_memory_goes_before_a_failure),
      TEST(idle_memory_goes_before_a_partition_falls_back),
      TEST_ON_BOTH(alternating_buffers_cost_nothing_after_the_first_round),
      TEST(recordings_are_few_and_go_before_their_buffers),
      TEST(small_transfers_keep_their_staging),
      TEST_ON_BOTH(bad_bindings_name_their_cause),
      TEST_ON_BOTH(many_ports_may_overlap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
