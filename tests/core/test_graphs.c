/* Graph descs, weights and sessions. */
#include <stdalign.h>

#include "tests/core/support.h"

enum { WIDTH = 256, WEIGHT_BYTES = WIDTH * WIDTH * sizeof(float) };

/* input -> Relu -> Relu -> output, with its nodes out of order, for tests to damage. */
typedef struct chain {
  pml_operator_graph_node_desc operators[2];
  pml_graph_node_desc nodes[2];
  pml_input_graph_edge_desc input;
  pml_intermediate_graph_edge_desc middle, back;
  pml_output_graph_edge_desc output;
  pml_graph_edge_desc edges[4];
  pml_graph_desc desc;
} chain;

static pml_operator *new_relu(pml_device *device, uint32_t count) {
  pml_tensor tensor;
  pml_operator *op;
  assert_ok(pml_tensor_init(PML_FLOAT32, 1, &count, PML_FORMAT_DENSE, &tensor));
  assert_ok(pml_device_create_operator(
      device,
      &(pml_operator_desc){PML_OPERATOR_ACTIVATION_RELU,
                           &(pml_unary_desc){&tensor.desc, &tensor.desc}},
      &op));
  return keep(op);
}

static void init_chain(chain *out, pml_operator *op) {
  *out = (chain){{{op, "last"}, {op, "first"}},
                 {{PML_GRAPH_NODE_OPERATOR, &out->operators[0]},
                  {PML_GRAPH_NODE_OPERATOR, &out->operators[1]}},
                 {0, 1, 0},
                 {1, 0, 0, 0},
                 {0, 0, 1, 0},
                 {0, 0, 0},
                 {{PML_GRAPH_EDGE_INPUT, &out->input},
                  {PML_GRAPH_EDGE_OUTPUT, &out->output},
                  {PML_GRAPH_EDGE_INTERMEDIATE, &out->middle},
                  {PML_GRAPH_EDGE_INTERMEDIATE, &out->back}},
                 {1, 1, 2, out->nodes, 1, &out->edges[0], 1, &out->edges[1], 1, &out->edges[2]}};
}

#define assert_refused(damage, cause)                                                              \
  do {                                                                                             \
    init_chain(&graph, relu);                                                                      \
    (damage);                                                                                      \
    assert_fails(pml_device_compile_graph(device, &graph.desc, 0, &compiled),                      \
                 PML_ERROR_INVALID_ARGUMENT, cause);                                               \
  } while (0)

static void invalid_graphs_are_refused_with_their_cause(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_operator *relu = new_relu(device, 4);
  pml_compiled_operator *compiled;
  chain graph;
  assert_refused(graph.desc.node_count = 0, "no nodes");
  assert_refused(graph.desc.node_count = UINT32_MAX, "the limit is");
  assert_refused(graph.desc.output_edge_count = 0, "no outputs");
  assert_refused(graph.desc.nodes = NULL, "array is null");
  assert_refused(graph.nodes[1].type = 9, "node 1: 9 is not a node type");
  assert_refused(graph.operators[0].op = NULL, "operator is null");
  assert_refused(graph.edges[0].type = PML_GRAPH_EDGE_OUTPUT, "input edge 0 has type 2");
  assert_refused(graph.input.graph_input_index = 1, "graph input 1");
  assert_refused(graph.middle.from_node_index = 2, "it names node 2");
  assert_refused(graph.middle.to_node_input_index = 1,
                 "node 0 'last' (ActivationRelu) has no input 1");
  assert_refused(graph.desc.intermediate_edge_count = 0, "has no edge");
  assert_refused(graph.desc.intermediate_edge_count = 2, "already has an edge");
  assert_refused((graph.desc.intermediate_edge_count = 2, graph.desc.input_edge_count = 0),
                 "cycle");
  assert_refused(graph.operators[0].op = new_relu(device, 8), "gives 16 bytes");
  init_chain(&graph, relu);
  assert_fails(pml_device_compile_graph(device, &graph.desc, 0x80, &compiled),
               PML_ERROR_INVALID_ARGUMENT, "0x80");
  assert_fails(
      pml_device_compile_placed_graph(device, &graph.desc, 0, (uint32_t[]){0, 7}, &compiled),
      PML_ERROR_INVALID_ARGUMENT, "adapter 7");
}

static void constant_nodes_are_copied_and_unconnected_ports_stay_empty(void **state) {
  pml_device *device = open_device(*state, 0);
  float data[] = {-1, 2, -3, 4};
  chain graph;
  init_chain(&graph, new_relu(device, 4));
  graph.nodes[1] = (pml_graph_node_desc){PML_GRAPH_NODE_CONSTANT,
                                         &(pml_constant_graph_node_desc){data, sizeof data}};
  graph.desc.input_edge_count = 0;
  graph.desc.output_count = 2;
  pml_compiled_operator *compiled;
  assert_ok(pml_device_compile_graph(device, &graph.desc, 0, &compiled));
  memset(data, 0, sizeof data);
  pml_binding_table *table = initialize(keep(compiled), NULL, 0, NULL);
  pml_buffer *output = new_buffer(device, 16);
  assert_fails(bind_inputs(table, BUFFERS(output)), PML_ERROR_INVALID_ARGUMENT, "no tensor");
  assert_ok(bind_outputs(table, BUFFERS(output, NULL)));
  assert_ok(dispatch(compiled, table));
  assert_holds(output, FLOATS(0, 2, 0, 4));
}

static void a_graph_is_never_in_place(void **state) {
  pml_device *device = open_device(*state, 0);
  chain graph;
  init_chain(&graph, new_relu(device, 4));
  pml_compiled_operator *compiled;
  assert_ok(pml_device_compile_graph(device, &graph.desc, 0, &compiled));
  pml_binding_table *table = initialize(keep(compiled), NULL, 0, NULL);
  pml_buffer *data = buffer_of(device, FLOATS(-1, 2, -3, 4)), *output = new_buffer(device, 256);
  assert_ok(bind_inputs(table, BUFFERS(data)));
  assert_ok(bind_outputs(table, BUFFERS(data)));
  assert_fails(dispatch(compiled, table), PML_ERROR_INVALID_ARGUMENT, "overlaps");
  assert_ok(bind_outputs(table, BUFFERS(output)));
  assert_ok(dispatch(compiled, table));
  assert_holds(output, FLOATS(0, 2, 0, 4));
  assert_ok(pml_binding_table_bind_temporary_resource(table, &RANGE(output, 0, 256)));
  assert_fails(dispatch(compiled, table), PML_ERROR_INVALID_ARGUMENT,
               "the temporary resource overlaps output 0");
}

static size_t copied_bytes;

static void count_copied(void *user_data, const void *data, size_t size) {
  (void)user_data, (void)data;
  copied_bytes += size;
}

/* Borrowed at an odd address, as from a model file. Every element is 2. */
static pml_constant *new_weights(pml_device *device, pml_data_type type) {
  alignas(16) static char bytes[WEIGHT_BYTES + 1];
  size_t size = pml_data_type_size(type);
  for (size_t i = 0; i < WIDTH * WIDTH; i++)
    memcpy(bytes + 1 + i * size, type == PML_INT8 ? (void *)&(int8_t){2} : &(float){2}, size);
  pml_constant *constant;
  assert_ok(pml_device_borrow_constant(device, bytes + 1, WIDTH * WIDTH * size,
                                       &(pml_lender){.copied = count_copied}, &constant));
  return keep(constant);
}

/* Multiplies `rows` rows of ones by the weights, as floats, and checks the result. */
static pml_session *run_product(pml_device *device, pml_constant *weights, pml_data_type type,
                                uint32_t rows) {
  static float x[8 * WIDTH], y[8 * WIDTH];
  pml_builder *builder = new_builder(device);
  pml_value w = pml_builder_shared_constant(builder, type, SIZES(WIDTH, WIDTH), weights);
  if (type != PML_FLOAT32) w = pml_builder_cast(builder, w, PML_FLOAT32);
  pml_builder_output(
      builder, "y",
      pml_builder_matmul(builder, pml_builder_input(builder, "x", PML_FLOAT32, SIZES(rows, WIDTH)),
                         w));
  pml_session *session = new_session(finish(builder));
  for (uint32_t i = 0; i < rows * WIDTH; i++) x[i] = 1;
  assert_ok(pml_session_run(session, (const void *[]){x}, (void *[]){y}));
  for (uint32_t i = 0; i < rows * WIDTH; i++) assert_floats(&y[i], FLOATS(2 * WIDTH));
  return session;
}

static void graphs_that_share_weights_hold_them_once(void **state) {
  static const pml_data_type types[] = {PML_FLOAT32, PML_INT8};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    pml_device *device = open_device(*state, 0);
    pml_constant *weights = new_weights(device, types[i]);
    copied_bytes = 0;
    run_product(device, weights, types[i], 6);
    long before = allocations.live_bytes;
    run_product(device, weights, types[i], 7);
    assert_in_range(allocations.live_bytes - before, 1, WEIGHT_BYTES - 1);
    assert_int_equal(copied_bytes, pml_constant_size(weights));
  }
}

static void a_vendor_sees_cast_weights_as_constant(void **state) {
  (void)state;
  pml_device *device = open_device("accelerator", 0);
  pml_constant *weights = new_weights(device, PML_INT8);
  const char *reasons[] = {"ran once at compilation", "an earlier graph has its result"};
  for (uint32_t i = 0; i < COUNT_OF(reasons); i++) {
    pml_route_info cast = {sizeof cast};
    pml_compiled_operator *compiled =
        pml_session_get_compiled_operator(run_product(device, weights, PML_INT8, i + 1));
    assert_ok(pml_compiled_operator_get_route(compiled, 1, &cast));
    assert_contains(cast.reason, reasons[i]);
    assert_int_equal(spy.weight_inputs, i + 1);
  }
}

static void weight_nodes_go_only_to_a_provider_that_folds_them(void **state) {
  (void)state;
  for (int folds = 0; folds < 2; folds++) {
    spy = (spy_state){.folds_weights = folds};
    pml_builder *builder = new_builder(open_device("accelerator", 0));
    pml_tensor tensor;
    assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(2), PML_FORMAT_ANY, &tensor));
    pml_value w = pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU,
                                    pml_builder_input_tensor(builder, "w", &tensor.desc));
    pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2));
    pml_builder_output(builder, "y",
                       pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, w));
    pml_graph *graph = finish(builder);
    pml_session *session;
    assert_fails(pml_session_create(graph, 0, NULL, &session), PML_ERROR_INVALID_ARGUMENT,
                 "owned input 0");
    assert_ok(pml_session_create(graph, 0, (const void *[]){(float[]){-1, 2}, NULL}, &session));
    float y[2];
    assert_ok(
        pml_session_run(keep(session), (const void *[]){NULL, (float[]){10, 20}}, (void *[]){y}));
    assert_floats(y, FLOATS(10, 22));
    pml_partition_info info = {sizeof info};
    assert_ok(
        pml_compiled_operator_get_partition(pml_session_get_compiled_operator(session), 0, &info));
    assert_int_equal(info.node_count, 1 + folds);
  }
}

static void a_session_takes_arrays_wherever_they_lie(void **state) {
  pml_builder *builder = new_builder(open_device(*state, 0));
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 2));
  pml_builder_output(builder, "y", pml_builder_matmul(builder, x, x));
  pml_session *session = new_session(finish(builder));
  static const size_t offsets[] = {0, 1, 4, 16, 32, 35};
  for (size_t from = 0; from < COUNT_OF(offsets); from++) {
    for (size_t to = 0; to < COUNT_OF(offsets); to++) {
      alignas(16) char bytes[64] = {0}, expected[64];
      memcpy(bytes + offsets[from], (float[]){1, 2, 3, 4}, 16);
      memcpy(expected, bytes, sizeof bytes);
      memcpy(expected + offsets[to], (float[]){7, 10, 15, 22}, 16);
      long allocated = allocations.total;
      assert_ok(pml_session_run(session, (const void *[]){bytes + offsets[from]},
                                (void *[]){bytes + offsets[to]}));
      assert_memory_equal(bytes, expected, sizeof bytes);
      if (from || to) assert_int_equal(allocations.total, allocated);
    }
  }
  assert_fails(pml_session_run(session, (const void *[]){NULL}, (void *[]){(float[4]){0}}),
               PML_ERROR_INVALID_ARGUMENT, "input 0 is null");
}

static void a_session_writes_nothing_after_an_odd_sized_array(void **state) {
  pml_builder *builder = new_builder(open_device(*state, 0));
  pml_value x = pml_builder_input(builder, "x", PML_UINT8, SIZES(5));
  pml_builder_output(builder, "y",
                     pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, x));
  alignas(16) uint8_t input[5] = {1, 2, 3, 4, 5};
  alignas(16) uint8_t output[8] = {[5] = 77, 78, 79};
  assert_ok(
      pml_session_run(new_session(finish(builder)), (const void *[]){input}, (void *[]){output}));
  assert_memory_equal(output, ((uint8_t[]){2, 4, 6, 8, 10, 77, 78, 79}), sizeof output);
}

static void a_long_chain_of_partitions_reuses_its_temporary_memory(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_builder *builder = new_builder(device);
  pml_value value = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(WIDTH));
  for (int i = 0; i < 1000; i++)
    value = pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, value);
  pml_builder_output(builder, "y", value);
  pml_binding_properties properties;
  assert_ok(pml_dispatchable_get_binding_properties(
      pml_session_get_compiled_operator(new_session(finish(builder))), &properties));
  assert_int_equal(properties.temporary_resource_size, 2 * WIDTH * sizeof(float));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON("cpu", invalid_graphs_are_refused_with_their_cause),
      TEST_ON_BOTH(constant_nodes_are_copied_and_unconnected_ports_stay_empty),
      TEST_ON("accelerator", a_graph_is_never_in_place),
      TEST_ON("cpu", graphs_that_share_weights_hold_them_once),
      TEST(a_vendor_sees_cast_weights_as_constant),
      TEST(weight_nodes_go_only_to_a_provider_that_folds_them),
      TEST_ON_BOTH(a_session_takes_arrays_wherever_they_lie),
      TEST_ON_BOTH(a_session_writes_nothing_after_an_odd_sized_array),
      TEST_ON("tutorial", a_long_chain_of_partitions_reuses_its_temporary_memory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
