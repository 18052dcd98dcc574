/* Runs that their caller ends early. */
#include "tests/core/diamond.h"
#include "tests/core/support.h"

static pml_bool count_down(void *user_data) {
  return --*(int *)user_data < 0;
}

static pml_status run_for(pml_session *session, int polls, pml_port_binding input,
                          pml_port_binding output) {
  return pml_session_execute(
      session, &(pml_run_desc){sizeof(pml_run_desc), 0, &input, &output, count_down, &polls});
}

static pml_graph *diamond(pml_device *device) {
  pml_builder *builder = new_builder(device);
  add_diamond(builder);
  return finish(builder);
}

static void a_run_can_end_between_any_two_kernels(void **state) {
  pml_session *session = new_session(diamond(open_device(*state, 0)));
  const pml_port_binding x = {(void *)diamond_input};
  int polls = 0;
  for (pml_status status = PML_ERROR_CANCELLED; status != PML_OK; polls++) {
    float y[2] = {0};
    status = run_for(session, polls, x, (pml_port_binding){y});
    if (status != PML_OK) {
      assert_fails(status, PML_ERROR_CANCELLED, "the run was cancelled");
      assert_ok(execute(session, &x, PORTS({y})));
    }
    assert_floats(y, 2, diamond_output);
  }
  assert_true(polls > 2);
  assert_string_equal(pml_status_name(PML_ERROR_CANCELLED), "cancelled");
}

/* Returns a session whose cancelled run still has work on a buffer that the caller has released. */
static pml_session *leave_work_behind(pml_device *device) {
  pml_session *session;
  pml_buffer *buffer;
  assert_ok(pml_graph_create_session(diamond(device), &ALIASING({0, 0}), &session));
  assert_ok(pml_device_create_buffer(device, 8, PML_HEAP_DEFAULT, &buffer));
  const pml_port_binding port = {.buffer = buffer};
  spy.stalled = true;
  assert_int_equal(run_for(session, 50, port, port), PML_ERROR_CANCELLED);
  int buffers = spy.live_buffers;
  pml_release(buffer);
  assert_int_equal(spy.live_buffers, buffers);
  return session;
}

static void a_later_run_waits_for_abandoned_work(void **state) {
  (void)state;
  pml_device *device = open_device("accelerator", 0);
  pml_session *session = keep(leave_work_behind(device));
  pml_buffer *buffer = buffer_of(device, 2, diamond_input);
  const pml_port_binding port = {.buffer = buffer};
  int buffers = spy.live_buffers;
  assert_int_equal(run_for(session, 3, port, port), PML_ERROR_CANCELLED);
  assert_int_equal(spy.live_buffers, buffers);
  spy.stalled = false;
  assert_ok(execute(session, &port, &port));
  assert_int_equal(spy.live_buffers, buffers - 1);
  assert_holds(buffer, 2, diamond_output);
}

static void abandoned_work_ends_with_its_session(void **state) {
  (void)state;
  pml_release(leave_work_behind(open_device("accelerator", 0)));
  assert_int_equal(spy.live_recordings, 0);
  assert_int_equal(spy.live_buffers, 1); /* the staging of the weights */
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(a_run_can_end_between_any_two_kernels),
      TEST_ON("tutorial,accelerator", a_run_can_end_between_any_two_kernels),
      TEST(a_later_run_waits_for_abandoned_work),
      TEST(abandoned_work_ends_with_its_session),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
