/* Eight threads on one device. The "threads" preset runs it under ThreadSanitizer. */
#include <pthread.h>

#include "base/try.h"
#include "tests/core/diamond.h"
#include "tests/core/support.h"

enum { THREADS = 8, ROUNDS = 10, WIDTH = 192 };

typedef struct worker {
  pthread_t thread;
  pml_device *device;
  pml_graph *shared;
  pml_constant *weights;
  pml_status status;
} worker;

static pml_status run_and_compare(pml_graph *graph, const float *x, const float *expected,
                                  size_t count, float *y) {
  pml_session *session;
  TRY(pml_session_create(graph, 0, NULL, &session));
  pml_status status = pml_session_run(session, (const void *[]){x}, (void *[]){y});
  pml_release(session);
  for (size_t i = 0; i < count && status == PML_OK; i++)
    if (y[i] != expected[i]) status = PML_ERROR_PROVIDER;
  return status;
}

/* Large enough for the CPU provider's own threads. The weights are the identity, as int8. */
static pml_status multiply_by_shared_weights(const worker *self, uint32_t rows) {
  static _Thread_local float x[4 * ROUNDS * WIDTH], y[4 * ROUNDS * WIDTH];
  for (uint32_t i = 0; i < rows * WIDTH; i++) x[i] = (float)i;
  pml_builder *builder;
  pml_graph *graph;
  TRY(pml_device_create_builder(self->device, &builder));
  pml_value w = pml_builder_cast(
      builder, pml_builder_shared_constant(builder, PML_INT8, SIZES(WIDTH, WIDTH), self->weights),
      PML_FLOAT32);
  pml_builder_output(
      builder, "y",
      pml_builder_matmul(builder, pml_builder_input(builder, "x", PML_FLOAT32, SIZES(rows, WIDTH)),
                         w));
  pml_status status = pml_builder_finish(builder, &graph);
  if (status == PML_OK) status = run_and_compare(graph, x, x, rows * WIDTH, y);
  pml_release(graph);
  pml_release(builder);
  return status;
}

static pml_status work_one_round(const worker *self, uint32_t round) {
  TRY(pml_object_set_name(self->device, "shared"));
  TRY(run_and_compare(self->shared, diamond_input, diamond_output, 2, (float[2]){0}));
  return multiply_by_shared_weights(self, 4 * round);
}

static void *work(void *argument) {
  worker *self = argument;
  for (uint32_t round = 1; round <= ROUNDS && self->status == PML_OK; round++)
    self->status = work_one_round(self, round);
  return NULL;
}

static void threads_compile_and_execute_on_one_device(void **state) {
  static int8_t identity[WIDTH][WIDTH];
  for (int i = 0; i < WIDTH; i++) identity[i][i] = 1;
  worker model = {.device = open_device(*state, 0)}, workers[THREADS];
  pml_builder *builder = new_builder(model.device);
  add_diamond(builder);
  model.shared = finish(builder);
  assert_ok(pml_device_create_constant(model.device, identity, sizeof identity, &model.weights));
  keep(model.weights);
  for (int i = 0; i < THREADS; i++) {
    workers[i] = model;
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < THREADS; i++) assert_int_equal(workers[i].status, PML_OK);
}

typedef struct runner {
  pthread_t thread;
  pml_device *device;
  pml_graph *graph;
  pml_session *session;
  float scale;
  pml_status status;
} runner;

static pml_bool is_third_poll(void *user_data) {
  return ++*(int *)user_data >= 3;
}

/* On host memory or in a new buffer, after a run that may be cancelled. */
static pml_status run_shared_session(const runner *self, pml_buffer *buffer) {
  float x[] = {self->scale * diamond_input[0], self->scale * diamond_input[1]}, y[2];
  const pml_port_binding input = {buffer ? NULL : x, buffer}, output = {buffer ? NULL : y, buffer};
  int polls = 0;
  if (buffer) TRY(pml_buffer_write(buffer, 0, x, sizeof x));
  pml_status status =
      pml_session_execute(self->session, &(pml_run_desc){sizeof(pml_run_desc), 0, &input, &output,
                                                         is_third_poll, &polls});
  if (status != PML_ERROR_CANCELLED) TRY(status);
  if (buffer) TRY(pml_buffer_write(buffer, 0, x, sizeof x));
  TRY(execute(self->session, &input, &output));
  if (buffer) TRY(pml_buffer_read(buffer, 0, y, sizeof y));
  bool right = y[0] == self->scale * diamond_output[0] && y[1] == self->scale * diamond_output[1];
  return right ? PML_OK : PML_ERROR_PROVIDER;
}

/* Sessions that come and go take the shared contexts with them. */
static void *run_rounds(void *argument) {
  runner *self = argument;
  for (uint32_t round = 0; round < 4 * ROUNDS && self->status == PML_OK; round++) {
    pml_buffer *buffer = NULL;
    if (round % 2)
      self->status = pml_device_create_buffer(self->device, 8, PML_HEAP_DEFAULT, &buffer);
    if (self->status == PML_OK) self->status = run_shared_session(self, buffer);
    pml_release(buffer);
    if (self->status == PML_OK && round % 8 == 0)
      self->status = run_and_compare(self->graph, diamond_input, diamond_output, 2, (float[2]){0});
  }
  return NULL;
}

static void threads_run_one_session(void **state) {
  runner model = {.device = open_device(*state, 0)}, runners[THREADS];
  pml_builder *builder = new_builder(model.device);
  add_diamond(builder);
  model.graph = finish(builder);
  model.session = session_of(model.graph, ALIASING({0, 0}));
  for (int i = 0; i < THREADS; i++) {
    runners[i] = model;
    runners[i].scale = (float)i + 1;
    assert_int_equal(pthread_create(&runners[i].thread, NULL, run_rounds, &runners[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(runners[i].thread, NULL);
  for (int i = 0; i < THREADS; i++) assert_int_equal(runners[i].status, PML_OK);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(threads_compile_and_execute_on_one_device),
      TEST_ON("tutorial,accelerator", threads_compile_and_execute_on_one_device),
      TEST_ON_BOTH(threads_run_one_session),
      TEST_ON("tutorial,accelerator", threads_run_one_session),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
