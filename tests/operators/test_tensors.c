/* Tensor sizes, format tags and reorders. */
#include "base/numeric.h"
#include "tests/support/descs.h"

#define LIST(...) ((const uint32_t[]){__VA_ARGS__})

static void buffer_sizes_cover_the_span(void **state) {
  (void)state;
  assert_int_equal(pml_buffer_tensor_size(PML_FLOAT16, 4, LIST(1, 1, 3, 5), NULL), 32);
  assert_int_equal(pml_buffer_tensor_size(PML_FLOAT32, 4, LIST(2, 3, 4, 5), LIST(0, 1, 0, 0)), 12);
  assert_int_equal(pml_buffer_tensor_size(PML_UINT8, 4, LIST(1, 2, 3, 3), LIST(32, 16, 4, 1)), 28);
  assert_int_equal(pml_buffer_tensor_size(PML_UINT8, 1, LIST(3), LIST(1u << 31)), (1ull << 32) + 4);
  assert_int_equal(pml_buffer_tensor_size(PML_INT64, 2, LIST(UINT32_MAX, UINT32_MAX), NULL), 0);
  assert_int_equal(pml_buffer_tensor_size(PML_INT4, 2, LIST(3, 3), NULL), 8);
  assert_int_equal(pml_buffer_tensor_size(PML_UINT4, 2, LIST(2, 3), LIST(5, 1)), 4);
  assert_int_equal(pml_buffer_tensor_size(PML_DATA_TYPE_UNKNOWN, 1, LIST(3), NULL), 0);
  assert_int_equal(pml_buffer_tensor_size(PML_FLOAT32, 2, LIST(3, 0), LIST(1, 1)), 0);
}

static void type_names_go_both_ways(void **state) {
  (void)state;
  for (pml_data_type type = PML_FLOAT32; type <= PML_INT4; type++)
    assert_int_equal(pml_data_type_from_name(pml_data_type_name(type)), type);
  assert_int_equal(pml_data_type_from_name("float"), PML_DATA_TYPE_UNKNOWN);
  assert_int_equal(pml_data_type_from_name("bfloat16"), PML_BFLOAT16);
  assert_null(pml_data_type_name(PML_INT4 + 1));
}

static void plain_tags_are_strides(void **state) {
  (void)state;
  static const struct {
    pml_format format;
    uint32_t rank, strides[5];
  } tags[] = {{PML_FORMAT_X, 1, {1}},
              {PML_FORMAT_NC, 2, {3, 1}},
              {PML_FORMAT_NCHW, 4, {60, 20, 5, 1}},
              {PML_FORMAT_NHWC, 4, {60, 1, 15, 3}},
              {PML_FORMAT_CHWN, 4, {1, 40, 10, 2}},
              {PML_FORMAT_NCDHW, 5, {360, 120, 30, 6, 1}},
              {PML_FORMAT_NDHWC, 5, {360, 1, 90, 18, 3}},
              {PML_FORMAT_OIHW, 4, {60, 20, 5, 1}},
              {PML_FORMAT_OHWI, 4, {60, 1, 15, 3}},
              {PML_FORMAT_HWIO, 4, {1, 2, 30, 6}},
              {PML_FORMAT_GOIHW, 5, {360, 120, 30, 6, 1}},
              {PML_FORMAT_TNC, 3, {12, 4, 1}},
              {PML_FORMAT_NTC, 3, {4, 8, 1}}};
  for (size_t index = 0; index < COUNT_OF(tags); index++) {
    pml_tensor tensor;
    assert_ok(pml_tensor_init(PML_FLOAT32, tags[index].rank, LIST(2, 3, 4, 5, 6),
                              tags[index].format, &tensor));
    assert_memory_equal(tensor.buffer.strides, tags[index].strides,
                        tags[index].rank * sizeof(uint32_t));
  }
}

static void other_tags_and_their_misuse(void **state) {
  (void)state;
  pml_tensor tensor;
  assert_ok(pml_tensor_init(PML_INT8, 4, LIST(2, 17, 4, 5), PML_FORMAT_NCHW16C, &tensor));
  assert_sizes_equal(&tensor.buffer, "2,2,4,5,16");
  assert_ok(pml_tensor_init(PML_INT8, 2, LIST(2, 3), PML_FORMAT_ANY, &tensor));
  assert_int_equal(tensor.buffer.flags, PML_TENSOR_OWNED);
  assert_null(tensor.buffer.strides);
  assert_fails(pml_tensor_init(PML_INT8, 2, LIST(2, 3), PML_FORMAT_NHWC, &tensor),
               PML_ERROR_INVALID_ARGUMENT, "the format nhwc has 4 axes");
  assert_fails(pml_tensor_init(PML_INT8, 2, LIST(2, 3), 99, &tensor), PML_ERROR_INVALID_ARGUMENT,
               "format is 99");
}

static void reorder(pml_device *device, pml_format from, pml_format to, const float *input,
                    float *output) {
  pml_operator *op;
  assert_ok(pml_device_create_reorder(device, PML_FLOAT32, 4, LIST(1, 3, 1, 2), from, to, &op));
  pml_graph_node_desc node = {PML_GRAPH_NODE_OPERATOR, &(pml_operator_graph_node_desc){op}};
  pml_graph_edge_desc in = {PML_GRAPH_EDGE_INPUT, &(pml_input_graph_edge_desc){0}};
  pml_graph_edge_desc out = {PML_GRAPH_EDGE_OUTPUT, &(pml_output_graph_edge_desc){0}};
  pml_graph *graph;
  pml_session *session;
  assert_ok(
      pml_device_create_graph(device, &(pml_graph_desc){1, 1, 1, &node, 1, &in, 1, &out}, &graph));
  assert_ok(pml_session_create(graph, 0, NULL, &session));
  assert_ok(pml_session_run(session, (const void *[]){input}, (void *[]){output}));
  pml_release(session);
  pml_release(graph);
  pml_release(op);
}

static void reorders_pad_blocks_with_zeros(void **state) {
  const float planes[] = {1, 2, 3, 4, 5, 6}, pixels[] = {1, 3, 5, 2, 4, 6};
  const float blocks[] = {1, 3, 5, 0, 0, 0, 0, 0, 2, 4, 6, 0, 0, 0, 0, 0};
  float result[COUNT_OF(blocks)];
  memset(result, 0xff, sizeof result);
  reorder(*state, PML_FORMAT_NCHW, PML_FORMAT_NCHW8C, planes, result);
  assert_memory_equal(result, blocks, sizeof blocks);
  reorder(*state, PML_FORMAT_NCHW8C, PML_FORMAT_NHWC, blocks, result);
  assert_memory_equal(result, pixels, sizeof pixels);
  reorder(*state, PML_FORMAT_NHWC, PML_FORMAT_NCHW, pixels, result);
  assert_memory_equal(result, planes, sizeof planes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(buffer_sizes_cover_the_span),
      cmocka_unit_test(type_names_go_both_ways),
      cmocka_unit_test(plain_tags_are_strides),
      cmocka_unit_test(other_tags_and_their_misuse),
      cmocka_unit_test(reorders_pad_blocks_with_zeros),
  };
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
