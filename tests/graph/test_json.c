/* The JSON form of graphs, and the values in it. */
#include <math.h>
#include <stdlib.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "tests/support/descs.h"
#include "tests/support/draw.h"

/* clang-format off */
#define INPUTS "'inputs':[{'name':'x'}]"
#define ADD_FROM(second) "{'inputs':[{'input':0}," second "],'operator':{'type':'Add','a':" F32(2) ",'b':" F32(2) "}}"
#define GRAPH(constant, node, output) INPUTS ",\n'nodes':[{'constant':" constant "},\n" node "],\n'outputs':[" output "]"
#define VALUES "{'data_type':'float32','values':[1.5,-2]}"
#define ADD ADD_FROM("{'node':0}")
#define OUTPUT "{'name':'y','source':{'node':1}}"
#define WITH_OPERATOR(members) GRAPH(VALUES, "{'operator':{" members "}}", OUTPUT)

static const struct {
  const char *members, *message;
} refusals[] = {
    {INPUTS ",\n 'nodes':[}", "line 2, column 11"},
    {INPUTS, "nodes: it is missing; it must be an array"},
    {INPUTS "," INPUTS, "the key \"inputs\" is given twice"},
    {GRAPH(VALUES, "7", OUTPUT), "nodes[1]: it is 7; it must be an object"},
    {GRAPH(VALUES, ADD_FROM("{'node':9}"), OUTPUT), "it names node 9, and the graph has 2 nodes"},
    {GRAPH(VALUES, ADD_FROM("{'node':1}"), OUTPUT), "cycle"},
    {GRAPH(VALUES, ADD_FROM("{'input':1}"), OUTPUT), "it names graph input 1"},
    {GRAPH(VALUES, ADD_FROM("{'node':-1}"), OUTPUT), "nodes[1]: inputs[1]: node: it is -1; it must be a whole number that fits uint32"},
    {GRAPH(VALUES, ADD_FROM("{'node':0.5}"), OUTPUT), "it is 0.5"},
    {GRAPH(VALUES, ADD_FROM("{}"), OUTPUT), "either \"input\" or \"node\""},
    {GRAPH(VALUES, ADD_FROM("null"), OUTPUT), "has no edge"},
    {GRAPH(VALUES, ADD, OUTPUT ",{'sorce':{'node':1}}"), "outputs[1]: source: it is missing"},
    {GRAPH(VALUES, ADD, "{'source':{'node':1},'tensor':" F32(1) "}"), "graph output 0: its tensor spans 4 bytes, but its edges use 8"},
    {GRAPH("{'base64':'AAAA'}", ADD, OUTPUT), "gives 3 bytes"},
    {GRAPH("{'base64':'AA*A'}", ADD, OUTPUT), "stray character at offset 2"},
    {GRAPH("{'data_type':'float16','values':[1e5]}", ADD, OUTPUT), "values: item 0: it is 100000; it must be a number that fits float16"},
    {GRAPH("{'data_type':'int64','values':[9007199254740993]}", ADD, OUTPUT), "in quotes from 2^53 up"},
    {GRAPH("{'data_type':'uint64','values':['-1']}", ADD, OUTPUT), "it is \"-1\""},
    {GRAPH("{'data_type':'float','values':[1]}", ADD, OUTPUT), "data_type: it is \"float\""},
    {WITH_OPERATOR("'type':'Conv'"), "type: it is \"Conv\"; it must be an operator's name"},
    {WITH_OPERATOR("'type':'ActivationElu','input':" F32(2) ",'alfa':1"), "ActivationElu: alpha: it is missing"},
    {WITH_OPERATOR("'type':'Round','input':" F32(2) ",'rounding_mode':'up'"), "one of halves_to_nearest_even, toward_zero, toward_infinity"},
    {WITH_OPERATOR("'type':'Slice','input':" F32(2) ",'offsets':[0],'sizes':[1,1]"), "sizes: it has 2 items; it must have 1"},
};
/* clang-format on */

static pml_status parse_graph(pml_device *device, const char *members, pml_graph **out_graph) {
  text json = json_document("graph", members);
  pml_status status = pml_graph_from_json(device, json.bytes, json.size, out_graph);
  text_release(&json);
  return status;
}

/* Both release the graph. */
static pml_blob *to_json(pml_graph *graph) {
  pml_blob *json;
  assert_ok(pml_graph_to_json(graph, &json));
  pml_release(graph);
  return json;
}

static pml_graph *round_trip(pml_device *device, pml_graph *graph) {
  pml_blob *first = to_json(graph);
  assert_ok(pml_graph_from_json(device, pml_blob_text(first), pml_blob_size(first), &graph));
  pml_retain(graph);
  pml_blob *second = to_json(graph);
  assert_string_equal(pml_blob_text(first), pml_blob_text(second));
  pml_release(first);
  pml_release(second);
  return graph;
}

static void assert_adds_the_constant(pml_graph *graph) {
  pml_session *session;
  const float x[] = {1, 2}, expected[] = {2.5f, 0};
  float y[2];
  assert_ok(pml_session_create(graph, 0, NULL, &session));
  assert_ok(pml_session_run(session, (const void *[]){x}, (void *[]){y}));
  assert_memory_equal(y, expected, sizeof y);
  pml_release(session);
  pml_release(graph);
}

static void a_written_graph_runs_the_same(void **state) {
  pml_graph *graph;
  assert_ok(parse_graph(*state, GRAPH(VALUES, ADD, OUTPUT), &graph));
  assert_adds_the_constant(round_trip(*state, graph));
}

static void marks_line_ends_and_unknown_keys_change_nothing(void **state) {
  text clean =
      json_document("graph", "'note':[{}]," GRAPH(VALUES, ADD, "{'unit':'m','source':{'node':1}}"));
  text saved = {0};
  text_append(&saved, "\xef\xbb\xbf");
  for (const char *at = clean.bytes; *at; at++)
    text_format(&saved, *at == '\n' ? "\r%c" : "%c", *at);
  pml_graph *graph;
  assert_ok(pml_graph_from_json(*state, saved.bytes, saved.size, &graph));
  assert_adds_the_constant(graph);
  text_release(&clean);
  text_release(&saved);
}

static void refusals_name_their_place(void **state) {
  for (size_t index = 0; index < COUNT_OF(refusals); index++) {
    pml_graph *graph;
    assert_fails(parse_graph(*state, refusals[index].members, &graph), PML_ERROR_INVALID_ARGUMENT,
                 refusals[index].message);
    assert_null(graph);
  }
}

static void other_formats_versions_and_sizes_are_refused(void **state) {
  const char *newer = "{\"format\":\"portml-graph\",\"version\":2}";
  pml_graph *graph;
  pml_operator *op;
  assert_fails(pml_graph_from_json(*state, newer, strlen(newer), &graph), PML_ERROR_UNSUPPORTED,
               "version is 2");
  assert_fails(pml_operator_from_json(*state, newer, strlen(newer), &op),
               PML_ERROR_INVALID_ARGUMENT, "format is portml-graph");
  assert_fails(pml_graph_from_json(*state, newer, (512 << 20) + 1, &graph),
               PML_ERROR_INVALID_ARGUMENT, "the limit is 536870912");
}

static void assert_scalar_survives(pml_device *device, pml_data_type type, pml_scalar value) {
  pml_tensor output;
  assert_ok(pml_tensor_init(type, 1, (uint32_t[]){1}, PML_FORMAT_DENSE, &output));
  pml_fill_value_constant_desc fill = {&output.desc, type, scalar_load(type, &value)};
  pml_operator *op, *read;
  pml_blob *json;
  assert_ok(pml_device_create_operator(
      device, &(pml_operator_desc){PML_OPERATOR_FILL_VALUE_CONSTANT, &fill}, &op));
  assert_ok(pml_operator_to_json(op, &json));
  assert_ok(pml_operator_from_json(device, pml_blob_text(json), pml_blob_size(json), &read));
  pml_scalar found =
      ((const pml_fill_value_constant_desc *)pml_operator_get_desc(read)->desc)->value;
  if (!isnan(scalar_to_double(type, found)) || !isnan(scalar_to_double(type, fill.value)))
    assert_int_equal(found.uint64, fill.value.uint64);
  pml_release(op);
  pml_release(read);
  pml_release(json);
}

static void scalars_keep_every_bit(void **state) {
  const double edges[] = {0,      -0.0,       INFINITY, -INFINITY, NAN,
                          0x1p53, 0x1p53 - 1, 5e-324,   1e-45,     0.1};
  for (pml_data_type type = PML_FLOAT32; type <= PML_INT64; type++) {
    for (size_t index = 0; index < COUNT_OF(edges); index++)
      assert_scalar_survives(*state, type, scalar_from_double(type, edges[index]));
    for (int trial = 0; trial < 300; trial++) {
      pml_scalar value;
      for (size_t byte = 0; byte < sizeof value; byte++) value.bytes[byte] = (uint8_t)draw(256);
      assert_scalar_survives(*state, type, value);
    }
  }
}

static void names_and_constants_keep_every_byte(void **state) {
  const char *name = "\"}, \\ \n\t测试";
  for (uint32_t size = 1; size <= 7; size++) {
    const uint8_t bytes[] = {255, 0, 62, 63, 251, 239, 190};
    pml_builder *builder;
    pml_graph *graph;
    assert_ok(pml_device_create_builder(*state, &builder));
    pml_builder_output(builder, name, pml_builder_constant(builder, PML_UINT8, 1, &size, bytes));
    assert_ok(pml_builder_finish(builder, &graph));
    graph = round_trip(*state, graph);
    assert_string_equal(pml_graph_get_output(graph, 0)->name, name);
    const pml_shared_constant_graph_node_desc *node = pml_graph_get_desc(graph)->nodes[0].desc;
    assert_int_equal(pml_constant_size(node->constant), size);
    assert_memory_equal(pml_constant_data(node->constant), bytes, size);
    pml_release(graph);
    pml_release(builder);
  }
}

static void an_undeclared_input_covers_all_its_edges(void **state) {
  pml_graph *graph;
  assert_ok(parse_graph(
      *state,
      INPUTS
      ",'nodes':[{'inputs':[{'input':0},{'input':0}],'operator':{'type':'Add',"
      "'a':{'data_type':'float32','sizes':[2],'strides':[0],'total_size_in_bytes':64},'b':" F32(
          2) "}}],"
             "'outputs':[{'source':{'node':0}}]",
      &graph));
  graph = round_trip(*state, graph);
  const pml_buffer_tensor_desc *port = pml_graph_get_input(graph, 0)->tensor->desc;
  assert_null(port->strides);
  assert_int_equal(port->total_size_in_bytes, 64);
  pml_release(graph);
}

/* A chain of `length` nodes beside a join of them all, so that both depth and width grow. */
static pml_status build_comb(pml_device *device, uint32_t length, pml_graph **out_graph) {
  pml_builder *builder;
  *out_graph = NULL;
  pml_status status = pml_device_create_builder(device, &builder);
  if (status != PML_OK) return status;
  pml_value *teeth = calloc(length, sizeof *teeth);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, 1, (uint32_t[]){2});
  pml_value one = pml_builder_constant(builder, PML_FLOAT32, 1, (uint32_t[]){1}, (float[]){1});
  for (uint32_t index = 0; index < length; index++)
    teeth[index] = x = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, one);
  pml_builder_output(builder, "y",
                     pml_builder_add_node(builder, "all", &(pml_operator_desc){PML_OPERATOR_JOIN},
                                          length, teeth, 0, NULL));
  free(teeth);
  status = pml_builder_finish(builder, out_graph);
  pml_release(builder);
  return status;
}

static void a_large_graph_is_built_written_and_read(void **state) {
  pml_graph *graph;
  assert_ok(build_comb(*state, LARGE_NODE_COUNT, &graph));
  graph = round_trip(*state, graph);
  assert_int_equal(pml_graph_get_desc(graph)->node_count, LARGE_NODE_COUNT + 2);
  pml_release(graph);
}

typedef struct budget {
  long until_failure, live; /* the allocation at which the first reaches 0 fails */
} budget;

static void *allocate_within(void *user_data, size_t size, size_t alignment) {
  budget *allowed = user_data;
  if (--allowed->until_failure == 0) return NULL;
  allowed->live++;
  return memory_allocate(NULL, size, alignment);
}

static void free_within(void *user_data, void *memory) {
  ((budget *)user_data)->live--;
  memory_free(NULL, memory);
}

static pml_status build_write_and_read(pml_device *device) {
  pml_graph *graph, *read = NULL;
  pml_blob *json = NULL;
  pml_status status = build_comb(device, 9, &graph);
  if (status == PML_OK) status = pml_graph_to_json(graph, &json);
  if (status == PML_OK)
    status = pml_graph_from_json(device, pml_blob_text(json), pml_blob_size(json), &read);
  pml_release(graph);
  pml_release(json);
  pml_release(read);
  return status;
}

static void any_allocation_may_fail(void **state) {
  (void)state;
  budget allowed = {0};
  pml_instance *instance;
  pml_device *device;
  pml_instance_desc desc = {sizeof desc,
                            .allocator = &(pml_allocator){&allowed, allocate_within, free_within}};
  assert_ok(pml_instance_create(&desc, &instance));
  assert_ok(pml_device_create(
      instance, &(pml_device_desc){sizeof(pml_device_desc), .providers = "cpu"}, &device));
  long live = allowed.live;
  for (long failing = 1; allowed.until_failure <= 0; failing++) {
    allowed.until_failure = failing;
    pml_status status = build_write_and_read(device);
    assert_int_equal(status, allowed.until_failure > 0 ? PML_OK : PML_ERROR_OUT_OF_MEMORY);
    assert_int_equal(allowed.live, live);
  }
  pml_release(device);
  pml_release(instance);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_written_graph_runs_the_same),
      cmocka_unit_test(marks_line_ends_and_unknown_keys_change_nothing),
      cmocka_unit_test(refusals_name_their_place),
      cmocka_unit_test(other_formats_versions_and_sizes_are_refused),
      cmocka_unit_test(scalars_keep_every_bit),
      cmocka_unit_test(names_and_constants_keep_every_byte),
      cmocka_unit_test(an_undeclared_input_covers_all_its_edges),
      cmocka_unit_test(a_large_graph_is_built_written_and_read),
      cmocka_unit_test(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
