/* Very large graphs are right, and take memory in proportion. bench/core.c times them. */
#include "bench/large_graphs.h"
#include "tests/core/support.h"

static void check_results(graph_form form, uint32_t count, const float *y) {
  /* A chain adds 0, 1 and 2 in turn. A long sum is past what float32 holds exactly. */
  double half = count / 2.0, sum = half * (half + 1) / 2;
  if (form == FORM_CHAIN) assert_floats(y, FLOATS((float)(count - (count % 3 != 0) + 1)));
  if (form == FORM_SUM) assert_float_equal(*y, sum, sum * 1e-3);
  for (uint32_t i = 0; (form == FORM_OUTPUTS || form == FORM_JOIN) && i < count; i++)
    assert_floats(&y[(size_t)i * LARGE_GRAPH_WIDTH], FLOATS((float)(i + 1)));
}

static long peak_bytes(const char *providers, graph_form form, uint32_t count) {
  static float y[LARGE_NODE_COUNT][LARGE_GRAPH_WIDTH];
  static void *outputs[LARGE_NODE_COUNT];
  for (uint32_t i = 0; i < count; i++) outputs[i] = y[i];
  allocations.peak_bytes = 0;
  pml_builder *builder = new_builder(open_device(providers, 0));
  add_large_graph(builder, form, count);
  assert_ok(pml_session_run(new_session(finish(builder)), (const void *[]){(float[]){1, 1, 1, 1}},
                            outputs));
  check_results(form, count, *y);
  assert_int_equal(release_kept(NULL), 0);
  return allocations.peak_bytes;
}

static void ten_times_the_nodes_take_about_ten_times_the_memory(void **state) {
  for (graph_form form = 0; form < FORM_COUNT; form++) {
    long small = peak_bytes(*state, form, LARGE_NODE_COUNT / 10),
         large = peak_bytes(*state, form, LARGE_NODE_COUNT);
    print_message("%s: %ld kB, %ld kB\n", graph_form_names[form], small / 1000, large / 1000);
    assert_in_range(large, small, 14 * small);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON("cpu", ten_times_the_nodes_take_about_ten_times_the_memory)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
