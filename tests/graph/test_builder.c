/* The builder and the graph object. */
#include "base/shape.h"
#include "tests/support/descs.h"
#include "tests/support/draw.h"

#define LIST(...) ((const uint32_t[]){__VA_ARGS__})
#define SIZES(...) COUNT_OF(LIST(__VA_ARGS__)), LIST(__VA_ARGS__)
#define FLOATS(...) ((const float[]){__VA_ARGS__})

static const float counting[] = {0, 1, 2, 3, 4, 5};

static pml_builder *new_builder(void **state) {
  pml_builder *builder;
  assert_ok(pml_device_create_builder(*state, &builder));
  return builder;
}

/* Makes `value` the output and runs the graph on one input. Gives its number of nodes. */
static uint32_t finish_and_run(pml_builder *builder, pml_value value, const void *input,
                               void *output) {
  pml_graph *graph;
  pml_session *session;
  pml_builder_output(builder, "y", value);
  assert_ok(pml_builder_finish(builder, &graph));
  pml_release(builder);
  assert_null(pml_graph_get_output(graph, 0)->tensor->desc->strides);
  assert_ok(pml_session_create(graph, 0, &input, &session));
  assert_ok(pml_session_run(session, &input, &output));
  uint32_t node_count = pml_graph_get_desc(graph)->node_count;
  pml_release(session);
  pml_release(graph);
  return node_count;
}

static void assert_builder_failed(pml_builder *builder, const char *cause) {
  pml_graph *graph;
  assert_fails(pml_builder_finish(builder, &graph), PML_ERROR_INVALID_ARGUMENT, cause);
  assert_null(graph);
  pml_release(builder);
}

static void element_wise_inputs_broadcast(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value column = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 1));
  pml_value row = pml_builder_constant(builder, PML_FLOAT32, SIZES(3), FLOATS(10, 20, 30));
  float y[6];
  finish_and_run(builder, pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, column, row),
                 counting, y);
  assert_memory_equal(y, FLOATS(10, 20, 30, 11, 21, 31), sizeof y);
}

static void gemm_broadcasts_batches_and_c(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value inputs[] = {
      pml_builder_input(builder, "x", PML_FLOAT32, SIZES(3, 1, 2)),
      pml_builder_constant(builder, PML_FLOAT32, SIZES(2, 2), FLOATS(1, 10, 0, 1)),
      pml_builder_constant(builder, PML_FLOAT32, SIZES(2), FLOATS(100, 200))};
  pml_gemm_desc gemm = {.trans_b = PML_MATRIX_TRANSFORM_TRANSPOSE, .alpha = 1, .beta = 1};
  pml_value product = pml_builder_add_node(
      builder, "fc", &(pml_operator_desc){PML_OPERATOR_GEMM, &gemm}, 3, inputs, 0, NULL);
  assert_sizes_equal(pml_builder_get_tensor(builder, product), "3,1,2");
  float y[6];
  finish_and_run(builder, product, counting, y);
  assert_memory_equal(y, FLOATS(110, 201, 132, 203, 154, 205), sizeof y);
}

static void split_and_join_take_any_number_of_values(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(6)), parts[2];
  pml_tensor head, tail;
  assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(2), PML_FORMAT_DENSE, &head));
  assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(4), PML_FORMAT_DENSE, &tail));
  pml_split_desc split = {.output_count = 2, .outputs = (pml_tensor_desc[]){head.desc, tail.desc}};
  pml_builder_add_node(builder, NULL, &(pml_operator_desc){PML_OPERATOR_SPLIT, &split}, 1, &x, 2,
                       parts);
  pml_value joined = pml_builder_add_node(builder, NULL, &(pml_operator_desc){PML_OPERATOR_JOIN}, 3,
                                          LIST(parts[1], parts[0], parts[0]), 0, NULL);
  float y[8];
  finish_and_run(builder, joined, counting, y);
  assert_memory_equal(y, FLOATS(2, 3, 4, 5, 0, 1, 0, 1), sizeof y);
}

static void optional_outputs_are_made_on_request(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(1, 1, 6)), outputs[2];
  pml_max_pooling1_desc pool = {NULL, NULL, NULL, 1, LIST(3), LIST(3), LIST(0), LIST(0)};
  pml_builder_add_node(builder, NULL, &(pml_operator_desc){PML_OPERATOR_MAX_POOLING1, &pool}, 1, &x,
                       2, outputs);
  uint32_t positions[2];
  finish_and_run(builder, outputs[1], counting, positions);
  assert_memory_equal(positions, LIST(2, 5), sizeof positions);
}

static void owned_inputs_stay_owned_through_views(void **state) {
  pml_builder *builder = new_builder(state);
  pml_tensor weights;
  assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(2, 3), PML_FORMAT_ANY, &weights));
  pml_value w = pml_builder_input_tensor(builder, "w", &weights.desc);
  float y[4];
  finish_and_run(builder,
                 pml_builder_matmul(builder, w, pml_builder_transpose(builder, w, LIST(1, 0))),
                 counting, y);
  assert_memory_equal(y, FLOATS(5, 14, 14, 50), sizeof y);
}

static void only_outputs_that_need_it_are_copied(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value cast =
      pml_builder_cast(builder, pml_builder_input(builder, "x", PML_FLOAT32, SIZES(4)), PML_UINT8);
  uint8_t y[4];
  assert_int_equal(
      finish_and_run(builder, pml_builder_reshape(builder, cast, SIZES(2, 2)), counting, y), 1);
  assert_memory_equal(y, "\0\1\2\3", 4);

  /* Three of four bytes have the same total size, but the fourth must not be written. */
  builder = new_builder(state);
  cast =
      pml_builder_cast(builder, pml_builder_input(builder, "x", PML_FLOAT32, SIZES(4)), PML_UINT8);
  assert_int_equal(finish_and_run(builder,
                                  pml_builder_reinterpret(builder, cast, PML_UINT8, SIZES(3), NULL),
                                  counting + 2, y),
                   2);
  assert_memory_equal(y, "\2\3\4\3", 4);
}

/* Spreads the factors of 48 over some axes. */
static uint32_t draw_sizes(uint32_t *sizes) {
  uint32_t rank = 1 + draw(5);
  for (uint32_t axis = 0; axis < rank; axis++) sizes[axis] = 1;
  for (uint32_t factor = 0; factor < 5; factor++) sizes[draw(rank)] *= factor ? 2 : 3;
  return rank;
}

static uint64_t offset_of(const pml_buffer_tensor_desc *tensor, uint32_t index) {
  uint64_t offset = 0;
  for (uint32_t axis = tensor->dimension_count; axis-- > 0; index /= tensor->sizes[axis])
    offset += index % tensor->sizes[axis] * tensor_stride(tensor, axis);
  return offset;
}

static void reshapes_of_transposes_keep_row_major_order(void **state) {
  enum { COUNT = 48 };
  int32_t x[COUNT], y[COUNT], expected[COUNT];
  for (int index = 0; index < COUNT; index++) x[index] = index;
  uint32_t trials_by_node_count[3] = {0};
  for (int trial = 0; trial < 300; trial++) {
    pml_builder *builder = new_builder(state);
    uint32_t sizes[PML_MAX_RANK], rank = draw_sizes(sizes), order[PML_MAX_RANK] = {0};
    for (uint32_t axis = 0; axis < rank; axis++) {
      uint32_t other = draw(axis + 1);
      order[axis] = order[other];
      order[other] = axis;
    }
    pml_value turned = pml_builder_transpose(
        builder, pml_builder_input(builder, "x", PML_INT32, rank, sizes), order);
    for (int index = 0; index < COUNT; index++)
      expected[index] = (int32_t)offset_of(pml_builder_get_tensor(builder, turned), index);
    rank = draw_sizes(sizes);
    pml_value reshaped = pml_builder_reshape(builder, turned, rank, sizes);
    trials_by_node_count[finish_and_run(
        builder, pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, reshaped), x, y)]++;
    assert_memory_equal(y, expected, sizeof y);
  }
  assert_true(trials_by_node_count[1] > 100 && trials_by_node_count[2] > 20);
}

static void the_first_error_sticks(void **state) {
  pml_builder *builder = new_builder(state);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 3)), output = x;
  pml_value other = pml_builder_input(builder, "z", PML_FLOAT32, SIZES(4));
  pml_operator_desc add = {PML_OPERATOR_ELEMENT_WISE_ADD};
  assert_int_equal(pml_builder_add_node(builder, "sum", &add, 2, LIST(x, other), 1, &output),
                   PML_NONE);
  assert_int_equal(output, PML_NONE);
  assert_int_equal(pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, x), PML_NONE);
  pml_builder_output(builder, "y", output);
  assert_builder_failed(builder, "node 'sum': Add: b: sizes [4] do not broadcast to [2,3]");
}

#define ASSERT_REFUSED(call, cause)                                                                \
  do {                                                                                             \
    pml_builder *builder = new_builder(state);                                                     \
    pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2, 3));                       \
    assert_int_not_equal(x, call);                                                                 \
    assert_builder_failed(builder, cause);                                                         \
  } while (0)

static void misuse_names_its_cause(void **state) {
  ASSERT_REFUSED(pml_builder_reshape(builder, x, SIZES(7)), "reshape: sizes [2,3] and [7] must");
  ASSERT_REFUSED(pml_builder_transpose(builder, x, LIST(1, 1)), "permutation is [1,1]");
  ASSERT_REFUSED(pml_builder_broadcast(builder, x, SIZES(3)), "[2,3] do not broadcast to [3]");
  ASSERT_REFUSED(pml_builder_reinterpret(builder, x, PML_INT64, SIZES(4), NULL),
                 "spans 32 bytes, and the value has 24");
  ASSERT_REFUSED(pml_builder_matmul(builder, x, x), "Gemm: b has sizes [2,3]");
  ASSERT_REFUSED(pml_builder_cast(builder, x, 77), "data_type is 77");
  ASSERT_REFUSED(pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x), "Add: b is null");
  ASSERT_REFUSED(pml_builder_unary(builder, 9999, x), "type is 9999");
  ASSERT_REFUSED(pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, 5), "5 is no value");
  ASSERT_REFUSED(pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, x, x),
                 "input_count is 2; it must be at most 1");
  ASSERT_REFUSED(pml_builder_input(builder, "n", PML_FLOAT32, 1, NULL), "input 'n': sizes is null");
  ASSERT_REFUSED(pml_builder_constant(builder, PML_FLOAT32, SIZES(1), NULL), "data is null");
  ASSERT_REFUSED(pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, x), "has no outputs");
  assert_int_equal(pml_builder_unary(NULL, PML_OPERATOR_ELEMENT_WISE_ABS, 0), PML_NONE);
}

static void a_port_covers_the_widest_of_its_edges(void **state) {
  pml_operator *op;
  assert_ok(parse_operator(
      *state, "'type':'Add','b':" F32(6) ",'a':{'data_type':'float32','sizes':[6],'strides':[0]}",
      &op));
  char name[] = "x";
  pml_graph_node_desc node = {PML_GRAPH_NODE_OPERATOR, &(pml_operator_graph_node_desc){op}};
  pml_graph_edge_desc in[] = {{PML_GRAPH_EDGE_INPUT, &(pml_input_graph_edge_desc){0, 0, 0, name}},
                              {PML_GRAPH_EDGE_INPUT, &(pml_input_graph_edge_desc){0, 0, 1}}};
  pml_graph_edge_desc out = {PML_GRAPH_EDGE_OUTPUT, &(pml_output_graph_edge_desc){0}};
  pml_graph *graph;
  assert_ok(
      pml_device_create_graph(*state, &(pml_graph_desc){2, 1, 1, &node, 2, in, 1, &out}, &graph));
  pml_release(op);
  name[0] = '?';
  assert_string_equal(pml_graph_get_input(graph, 0)->name, "x");
  assert_int_equal(pml_graph_get_input(graph, 0)->tensor->desc->total_size_in_bytes, 24);
  assert_null(pml_graph_get_input(graph, 1)->tensor);
  assert_null(pml_graph_get_input(graph, 2));
  pml_release(graph);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(element_wise_inputs_broadcast),
      cmocka_unit_test(gemm_broadcasts_batches_and_c),
      cmocka_unit_test(split_and_join_take_any_number_of_values),
      cmocka_unit_test(optional_outputs_are_made_on_request),
      cmocka_unit_test(owned_inputs_stay_owned_through_views),
      cmocka_unit_test(only_outputs_that_need_it_are_copied),
      cmocka_unit_test(reshapes_of_transposes_keep_row_major_order),
      cmocka_unit_test(the_first_error_sticks),
      cmocka_unit_test(misuse_names_its_cause),
      cmocka_unit_test(a_port_covers_the_widest_of_its_edges),
  };
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
