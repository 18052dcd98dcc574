/* Arrays that stand for the leading corner of a port. */
#include <math.h>

#include "base/corner.h"
#include "tests/core/support.h"

static void count_run(void *user_data, uint64_t to_offset, uint64_t from_offset, uint64_t bytes) {
  (void)to_offset, (void)from_offset, (void)bytes;
  ++*(int *)user_data;
}

static int run_count(uint32_t rank, const uint32_t *sizes) {
  int count = 0;
  corner_visit(rank, sizes, 4, (uint32_t[]){2, 3, 4}, sizes, count_run, &count);
  return count;
}

static void runs_are_as_long_as_they_can_be(void **state) {
  (void)state;
  assert_int_equal(run_count(SIZES(2, 3, 4)), 1);
  assert_int_equal(run_count(SIZES(1, 3, 4)), 1);
  assert_int_equal(run_count(SIZES(2, 2, 4)), 2);
  assert_int_equal(run_count(SIZES(2, 3, 1)), 6);
  assert_int_equal(run_count(SIZES(2, 0, 4)), 0);
  assert_int_equal(run_count(0, NULL), 1);
}

static void every_corner_is_copied_between_arrays_of_other_sizes(void **state) {
  (void)state;
  uint16_t from[3][4][3];
  for (size_t i = 0; i < 3 * 4 * 3; i++) from[i / 12][i / 3 % 4][i % 3] = (uint16_t)(i + 1);
  for (uint32_t corner = 0; corner < 4 * 4 * 4; corner++) {
    const uint32_t sizes[] = {corner / 16, corner / 4 % 4, corner % 4};
    uint16_t to[4][3][3] = {0};
    corner_copy(3, sizes, sizeof ***to, to, (uint32_t[]){4, 3, 3}, from, (uint32_t[]){3, 4, 3});
    for (uint32_t n = 0; n < 4 * 3 * 3; n++) {
      uint32_t i = n / 9, j = n / 3 % 3, k = n % 3;
      bool inside = i < sizes[0] && j < sizes[1] && k < sizes[2];
      assert_int_equal(to[i][j][k], inside ? from[i][j][k] : 0);
    }
  }
}

static pml_graph *squaring(const char *providers, pml_device_flags flags) {
  pml_builder *builder = new_builder(open_device(providers, flags));
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 3));
  pml_builder_output(builder, "y",
                     pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_MULTIPLY, x, x));
  return finish(builder);
}

static void the_rest_of_an_input_is_zero(void **state) {
  pml_session *session = new_session(squaring(*state, 0));
  float x[] = {1, 2, 3, 4, 5, 6}, y[6];
  assert_ok(execute(session, PORTS({x, NULL, (uint32_t[]){2, 3}}), PORTS({y})));
  assert_floats(y, FLOATS(1, 4, 9, 16, 25, 36));
  assert_ok(execute(session, PORTS({x, NULL, (uint32_t[]){2, 2}}), PORTS({y})));
  assert_floats(y, FLOATS(1, 4, 0, 9, 16, 0));
  assert_ok(execute(session, PORTS({NULL, NULL, (uint32_t[]){0, 3}}), PORTS({y})));
  assert_floats(y, FLOATS(0, 0, 0, 0, 0, 0));
}

static void a_debug_device_poisons_the_rest(void **state) {
  pml_graph *graph = squaring(*state, PML_DEVICE_DEBUG);
  pml_session *sessions[] = {new_session(graph), session_of(graph, ALIASING({0, 0}))};
  for (size_t i = 0; i < COUNT_OF(sessions); i++) {
    float y[6];
    assert_ok(execute(sessions[i], PORTS({(float[]){2, 3}, NULL, (uint32_t[]){2, 1}}), PORTS({y})));
    for (int at = 0; at < 6; at++) assert_true(at % 3 ? isnan(y[at]) : y[at] == (at ? 9 : 4));
  }
}

static void an_output_s_corner_is_all_that_is_written(void **state) {
  pml_graph *graph = squaring(*state, 0);
  pml_session *sessions[] = {new_session(graph), session_of(graph, ALIASING({0, 0}))};
  for (size_t i = 0; i < COUNT_OF(sessions); i++) {
    float x[] = {1, 2, 3, 4, -1};
    assert_ok(execute(sessions[i], PORTS({x, NULL, (uint32_t[]){2, 2}}),
                      PORTS({x, NULL, (uint32_t[]){2, 1}})));
    assert_floats(x, FLOATS(1, 9, 3, 4, -1));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(runs_are_as_long_as_they_can_be),
      TEST(every_corner_is_copied_between_arrays_of_other_sizes),
      TEST_ON_BOTH(the_rest_of_an_input_is_zero),
      TEST_ON_BOTH(a_debug_device_poisons_the_rest),
      TEST_ON_BOTH(an_output_s_corner_is_all_that_is_written),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
