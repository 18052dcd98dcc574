/* What providers keep on a constant lives exactly as long as the compiled graphs that use it. */
#include "tests/core/support.h"

enum { WIDTH = 256, MOST_ROWS = 200 };

static float table[WIDTH][WIDTH];
static int copy_count;

static void count_copy(void *user_data, const void *data, size_t size) {
  (void)user_data, (void)data, (void)size;
  copy_count++;
}

static pml_constant *lend_table(pml_device *device) {
  for (int i = 0; i < WIDTH; i++) table[i][i] = 2;
  pml_constant *constant;
  assert_ok(pml_device_borrow_constant(device, table, sizeof table,
                                       &(pml_lender){.copied = count_copy}, &constant));
  copy_count = 0;
  return keep(constant);
}

/* Multiplies by the table's first `depth` rows, once. */
static pml_session *multiply(pml_device *device, pml_constant *constant, uint32_t rows,
                             uint32_t depth) {
  static float x[MOST_ROWS * WIDTH] = {3}, y[MOST_ROWS * WIDTH];
  pml_builder *builder;
  pml_graph *graph;
  pml_session *session;
  assert_ok(pml_device_create_builder(device, &builder));
  pml_value w = pml_builder_shared_constant(builder, PML_FLOAT32, SIZES(depth, WIDTH), constant);
  pml_value input = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(rows, depth));
  pml_builder_output(builder, "y", pml_builder_matmul(builder, input, w));
  assert_ok(pml_builder_finish(builder, &graph));
  assert_ok(pml_session_create(graph, 0, NULL, &session));
  y[0] = 0;
  assert_ok(pml_session_run(session, (const void *[]){x}, (void *[]){y}));
  assert_true(y[0] == 6);
  pml_release(graph);
  pml_release(builder);
  return session;
}

static void nothing_stays_on_a_constant(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_constant *constant = lend_table(device);
  long before = allocations.live_bytes;
  for (uint32_t depth = WIDTH; depth > WIDTH - 8; depth--) {
    pml_release(multiply(device, constant, 4, depth));
    assert_int_equal(allocations.live_bytes, before);
  }
}

static void a_successor_takes_over_the_packed_weights(void **state) {
  static const uint32_t row_counts[] = {1, 2, MOST_ROWS, 1, 17, 64, 1};
  pml_device *device = open_device(*state, 0);
  pml_constant *constant = lend_table(device);
  pml_session *current = NULL;
  for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
    pml_session *next = multiply(device, constant, row_counts[i], WIDTH);
    pml_release(current);
    current = next;
  }
  pml_release(current);
  assert_int_equal(copy_count, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON("cpu", nothing_stays_on_a_constant),
      TEST_ON("cpu", a_successor_takes_over_the_packed_weights),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
