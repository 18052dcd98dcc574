/* Which adapter gets each node, and what crosses between them. */
#include <math.h>

#include "tests/core/diamond.h"
#include "tests/core/support.h"
#include "tests/support/draw.h"

static pml_route_info route_of(pml_compiled_operator *compiled, pml_operator_type type) {
  pml_route_info route = {sizeof route};
  for (uint32_t node = 0; route.type != type; node++)
    assert_ok(pml_compiled_operator_get_route(compiled, node, &route));
  return route;
}

static uint32_t partition_count(pml_compiled_operator *compiled) {
  pml_partition_info info = {sizeof info};
  uint32_t count = 0;
  while (pml_compiled_operator_get_partition(compiled, count, &info) == PML_OK) count++;
  return count;
}

static void a_split_diamond_is_right_and_moves_no_weights(void **state) {
  (void)state;
  pml_builder *builder = new_builder(open_device("accelerator", 0));
  add_diamond(builder);
  pml_session *session = new_session(finish(builder));
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(session);
  assert_int_equal(partition_count(compiled), 3);
  assert_int_equal(route_of(compiled, PML_OPERATOR_GEMM).adapter, 0);
  assert_int_equal(route_of(compiled, PML_OPERATOR_ELEMENT_WISE_ADD).partition, 2);
  pml_route_info fallback = route_of(compiled, PML_OPERATOR_ELEMENT_WISE_ABS);
  assert_int_equal(fallback.adapter, 1);
  assert_contains(fallback.reason, "accelerator: its manifest lacks Abs");
  assert_int_equal(route_of(compiled, PML_OPERATOR_ELEMENT_WISE_NEGATE).partition, PML_NONE);

  for (int run = 0; run < 2; run++) {
    float y[2];
    long allocated = allocations.total;
    spy.copied_bytes = 0;
    assert_ok(pml_session_run(session, (const void *[]){diamond_input}, (void *[]){y}));
    assert_floats(y, 2, diamond_output);
    assert_int_equal(spy.copied_bytes, 4 * sizeof y); /* x, p, |p| and y */
    if (run) assert_int_equal(allocations.total, allocated);
  }
}

static pml_graph *relu_of(pml_device *device, pml_data_type type, uint32_t rank,
                          const uint32_t *sizes) {
  pml_builder *builder = new_builder(device);
  pml_value x = pml_builder_input(builder, "x", type, rank, sizes);
  pml_builder_output(builder, "y", pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, x));
  return finish(builder);
}

static void float16_bypasses_the_accelerator(void **state) {
  (void)state;
  pml_session *session = new_session(relu_of(open_device("accelerator", 0), PML_FLOAT16, SIZES(3)));
  const uint16_t x[] = {0x3c00, 0xbc00, 0x4000}, expected[] = {0x3c00, 0, 0x4000, 7};
  uint16_t y[] = {7, 7, 7, 7};
  assert_ok(pml_session_run(session, (const void *[]){x}, (void *[]){y}));
  assert_memory_equal(y, expected, sizeof y);
  assert_int_equal(spy.compiled_nodes, 0);
  assert_contains(
      route_of(pml_session_get_compiled_operator(session), PML_OPERATOR_ACTIVATION_RELU).reason,
      "lacks float16");
}

static void a_limit_is_found_at_compilation(void **state) {
  (void)state;
  pml_session *session =
      new_session(relu_of(open_device("accelerator", 0), PML_FLOAT32, SIZES(1, 1, 1, 1, 2)));
  float y[2];
  assert_ok(pml_session_run(session, (const void *[]){(float[]){-1, 2}}, (void *[]){y}));
  assert_floats(y, FLOATS(0, 2));
  assert_contains(
      route_of(pml_session_get_compiled_operator(session), PML_OPERATOR_ACTIVATION_RELU).reason,
      "rank 5");

  pml_device *alone = open_device("accelerator", PML_DEVICE_NO_FALLBACK);
  pml_graph *graph = relu_of(alone, PML_FLOAT32, SIZES(1, 1, 1, 1, 2));
  assert_fails(pml_session_create(graph, 0, NULL, &session), PML_ERROR_UNSUPPORTED, "rank 5");
  const pml_operator_graph_node_desc *node = pml_graph_get_desc(graph)->nodes[0].desc;
  assert_fails(pml_device_check_operator_support(alone, pml_operator_get_desc(node->op), 0, NULL),
               PML_ERROR_UNSUPPORTED, "rank 5");
}

static void a_light_node_stays_with_its_neighbours(void **state) {
  (void)state;
  pml_builder *builder = new_builder(open_device("accelerator", 0));
  pml_value value = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 2));
  value = pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_NEGATE, value);
  value = pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, value);
  value = pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, value);
  value = pml_builder_matmul(builder, value, value);
  pml_builder_output(builder, "y",
                     pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, value));
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(new_session(finish(builder)));
  pml_route_info relu = route_of(compiled, PML_OPERATOR_ACTIVATION_RELU);
  assert_int_equal(relu.adapter, 1);
  assert_contains(relu.reason, "would cost more");
  assert_int_equal(route_of(compiled, PML_OPERATOR_GEMM).adapter, 0);
  assert_int_equal(partition_count(compiled), 3);
}

static void host_providers_share_memory(void **state) {
  (void)state;
  pml_builder *builder = new_builder(open_device("tutorial", 0));
  add_diamond(builder);
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(new_session(finish(builder)));
  assert_int_equal(partition_count(compiled), 2);
  for (uint32_t i = 0; i < 2; i++) {
    pml_partition_info info = {sizeof info};
    assert_ok(pml_compiled_operator_get_partition(compiled, i, &info));
    assert_int_equal(info.transferred_bytes, 0);
  }
}

static void a_profile_times_kernels_and_transfers(void **state) {
  (void)state;
  pml_builder *builder = new_builder(open_device("accelerator", 0));
  add_diamond(builder);
  pml_session *session;
  float y[2];
  assert_ok(pml_session_create(finish(builder), PML_EXECUTION_PROFILE, NULL, &session));
  assert_ok(pml_session_run(keep(session), (const void *[]){diamond_input}, (void *[]){y}));
  assert_floats(y, 2, diamond_output);
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(session);
  for (uint32_t i = 0; i < 3; i++) {
    pml_partition_info info = {sizeof info};
    pml_kernel_info kernel = {sizeof kernel};
    assert_ok(pml_compiled_operator_get_partition(compiled, i, &info));
    assert_int_equal(info.transferred_bytes, i ? sizeof y : 0);
    assert_int_equal(info.transfer_ns > 0, i > 0);
    assert_ok(pml_compiled_operator_get_kernel(compiled, i, 0, &kernel));
    assert_in_range(kernel.duration_ns, 1, info.duration_ns);
    assert_int_equal(pml_compiled_operator_get_kernel(compiled, i, info.kernel_count, &kernel),
                     PML_ERROR_NOT_FOUND);
  }
}

enum { SOURCES = 6, NODES = 14, OUTPUTS = 3, GRAPHS = 150 };

/* 2 x 2 matrices of small integers, on which every provider is exact. */
typedef struct random_graph {
  pml_builder *builder;
  uint32_t count;
  pml_value values[SOURCES + NODES];
  float expected[SOURCES + NODES][4];
} random_graph;

static void add_random_node(random_graph *self) {
  static const pml_operator_type types[] = {
      PML_OPERATOR_ELEMENT_WISE_ADD, PML_OPERATOR_ELEMENT_WISE_MULTIPLY, PML_OPERATOR_GEMM,
      PML_OPERATOR_ACTIVATION_RELU, PML_OPERATOR_ELEMENT_WISE_SIGN};
  uint32_t left = draw(self->count), right = draw(self->count), kind = draw(COUNT_OF(types));
  const float *a = self->expected[left], *b = self->expected[right];
  for (int i = 0; i < 4; i++)
    if (fabsf(a[i]) > 100 || fabsf(b[i]) > 100) kind = COUNT_OF(types) - 1;
  for (int i = 0; i < 4; i++) {
    const float results[] = {a[i] + b[i], a[i] * b[i], a[i & 2] * b[i & 1] + a[i | 1] * b[i | 2],
                             fmaxf(a[i], 0), (float)((a[i] > 0) - (a[i] < 0))};
    self->expected[self->count][i] = results[kind];
  }
  pml_value x = self->values[left], y = self->values[right];
  self->values[self->count++] = kind == 2  ? pml_builder_matmul(self->builder, x, y)
                                : kind < 2 ? pml_builder_binary(self->builder, types[kind], x, y)
                                           : pml_builder_unary(self->builder, types[kind], x);
}

/* Two variable inputs, two owned ones and two constants. */
static void add_sources(random_graph *self) {
  for (; self->count < SOURCES; self->count++) {
    float *data = self->expected[self->count];
    for (int i = 0; i < 4; i++) data[i] = (float)draw(7) - 3;
    pml_tensor tensor;
    assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(2, 2),
                              self->count < 2 ? PML_FORMAT_DENSE : PML_FORMAT_ANY, &tensor));
    self->values[self->count] =
        self->count < 4 ? pml_builder_input_tensor(self->builder, NULL, &tensor.desc)
                        : pml_builder_constant(self->builder, PML_FLOAT32, SIZES(2, 2), data);
  }
}

static pml_compiled_operator *compile_anywhere(pml_device *device, const pml_graph_desc *desc) {
  uint32_t adapters[2 * (SOURCES + NODES)];
  assert_true(desc->node_count <= COUNT_OF(adapters));
  for (uint32_t node = 0; node < desc->node_count; node++)
    adapters[node] = draw(4) ? draw(4) : PML_NONE;
  pml_compiled_operator *compiled;
  assert_ok(pml_device_compile_placed_graph(device, desc, 0, adapters, &compiled));
  return keep(compiled);
}

static void check_random_graph(pml_device *device) {
  random_graph graph = {new_builder(device)};
  add_sources(&graph);
  while (graph.count < SOURCES + NODES) add_random_node(&graph);
  uint32_t results[OUTPUTS];
  pml_buffer *inputs[4] = {0}, *owned[4] = {0}, *outputs[OUTPUTS];
  for (int i = 0; i < OUTPUTS; i++) {
    results[i] = graph.count - 1 - draw(i ? NODES : 2);
    pml_builder_output(graph.builder, NULL, graph.values[results[i]]);
    outputs[i] = new_buffer(device, 16);
  }
  const pml_graph_desc *desc = pml_graph_get_desc(finish(graph.builder));
  for (uint32_t edge = 0; edge < desc->input_edge_count; edge++) {
    uint32_t i =
        ((const pml_input_graph_edge_desc *)desc->input_edges[edge].desc)->graph_input_index;
    if (!inputs[i] && !owned[i])
      (i < 2 ? inputs : owned)[i] = buffer_of(device, 4, graph.expected[i]);
  }
  pml_compiled_operator *compiled = compile_anywhere(device, desc);
  pml_binding_table *table = initialize(compiled, NULL, 4, owned);
  assert_ok(bind_inputs(table, 4, inputs));
  assert_ok(bind_outputs(table, OUTPUTS, outputs));
  pml_command_list *list = new_list(device);
  assert_ok(record(list, compiled, table));
  assert_ok(pml_command_list_close(list));
  for (int run = 0; run < 2; run++) assert_ok(pml_command_list_submit(list, NULL));
  for (int i = 0; i < OUTPUTS; i++) assert_holds(outputs[i], 4, graph.expected[results[i]]);
}

static void any_placement_gives_the_same_results(void **state) {
  pml_device *device = open_device(*state, PML_DEVICE_DEBUG);
  for (int i = 0; i < GRAPHS; i++) check_random_graph(device);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_split_diamond_is_right_and_moves_no_weights),
      TEST(float16_bypasses_the_accelerator),
      TEST(a_limit_is_found_at_compilation),
      TEST(a_light_node_stays_with_its_neighbours),
      TEST(host_providers_share_memory),
      TEST(a_profile_times_kernels_and_transfers),
      /* With and without its index, the accelerator makes two adapters. */
      TEST_ON("accelerator,accelerator:0,tutorial,cpu", any_placement_gives_the_same_results),
      TEST_ON("cpu,accelerator,accelerator:0,tutorial", any_placement_gives_the_same_results),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
