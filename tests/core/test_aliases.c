/* Outputs that take the place of inputs, and what providers are told of them. */
#include "tests/core/diamond.h"
#include "tests/core/support.h"

static void an_alias_is_right_in_buffers_and_in_host_memory(void **state) {
  pml_device *device = open_device(*state, PML_DEVICE_DEBUG);
  pml_builder *builder = new_builder(device);
  add_diamond(builder);
  pml_session *session = session_of(finish(builder), ALIASING({0, 0}));
  pml_buffer *buffer = buffer_of(device, 2, diamond_input);
  assert_ok(execute(session, PORTS({.buffer = buffer}), PORTS({.buffer = buffer})));
  assert_holds(buffer, 2, diamond_output);
  _Alignas(16) float x[] = {1, 1}, y[2];
  assert_ok(execute(session, PORTS({x}), PORTS({y})));
  assert_floats(x, 2, diamond_input);
  assert_floats(y, 2, diamond_output);
  assert_ok(execute(session, PORTS({x}), PORTS({x})));
  assert_floats(x, 2, diamond_output);
}

/* The first output is ready before the last reader of its input has run, on another adapter. */
static void an_input_outlasts_its_readers(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_builder *builder = new_builder(device);
  pml_value a = pml_builder_input(builder, "a", PML_FLOAT32, SIZES(2));
  pml_value b = pml_builder_input(builder, "b", PML_FLOAT32, SIZES(2));
  pml_value sum = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, a, b);
  pml_builder_output(builder, "sum", sum);
  pml_builder_output(builder, "difference",
                     pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_SUBTRACT, a, sum));
  pml_builder_output(builder, "sum again", sum);
  pml_session *session = session_of(finish(builder), ALIASING({0, 0}, {1, 1}));
  pml_buffer *first = buffer_of(device, FLOATS(1, 2));
  float difference[2], again[2];
  assert_ok(execute(session, PORTS({.buffer = first}, {(float[]){10, 20}}),
                    PORTS({.buffer = first}, {difference}, {again})));
  assert_holds(first, FLOATS(11, 22));
  assert_floats(difference, FLOATS(-10, -20));
  assert_floats(again, FLOATS(11, 22));
}

/* Puts input 1 in the place of row 2 of input 0, whose sum with itself may be a second output. */
static pml_graph *replacing_a_row(pml_device *device, bool reads_table_again) {
  pml_builder *builder = new_builder(device);
  const pml_value inputs[] = {
      pml_builder_input(builder, "table", PML_FLOAT32, SIZES(3, 2)),
      pml_builder_constant(builder, PML_INT32, SIZES(1, 2), (int32_t[]){2, 2}),
      pml_builder_input(builder, "row", PML_FLOAT32, SIZES(1, 2))};
  pml_builder_output(builder, "updated",
                     pml_builder_add_node(builder, NULL,
                                          &(pml_operator_desc){PML_OPERATOR_SCATTER_ELEMENTS}, 3,
                                          inputs, 0, NULL));
  if (reads_table_again)
    pml_builder_output(
        builder, "doubled",
        pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, inputs[0], inputs[0]));
  return finish(builder);
}

static void a_scatter_in_place_is_one_kernel_and_no_copy(void **state) {
  (void)state;
  pml_device *device = open_device("cpu", 0);
  pml_session *session = session_of(replacing_a_row(device, false), ALIASING({0, 0}));
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(session);
  pml_kernel_info kernel = {sizeof kernel};
  assert_ok(pml_compiled_operator_get_kernel(compiled, 0, 0, &kernel));
  assert_string_equal(kernel.name, "scatter");
  assert_int_equal(pml_compiled_operator_get_kernel(compiled, 0, 1, &kernel), PML_ERROR_NOT_FOUND);
  pml_buffer *table = buffer_of(device, FLOATS(1, 2, 3, 4, 5, 6));
  assert_ok(
      execute(session, PORTS({.buffer = table}, {(float[]){7, 8}}), PORTS({.buffer = table})));
  assert_holds(table, FLOATS(1, 2, 3, 4, 7, 8));
}

static void a_table_with_another_reader_is_kept_for_it(void **state) {
  pml_device *device = open_device(*state, 0);
  pml_session *session = session_of(replacing_a_row(device, true), ALIASING({0, 0}));
  pml_buffer *table = buffer_of(device, FLOATS(1, 2, 3, 4, 5, 6));
  float doubled[6];
  assert_ok(execute(session, PORTS({.buffer = table}, {(float[]){7, 8}}),
                    PORTS({.buffer = table}, {doubled})));
  assert_holds(table, FLOATS(1, 2, 3, 4, 7, 8));
  assert_floats(doubled, FLOATS(2, 4, 6, 8, 10, 12));
}

/* A provider that takes anything, and keeps what it was sent. */
static struct {
  pml_provider table;
  pml_partition partition;
  pml_command command;
  bool shared_range;
} witness;

static pml_status accept(const pml_context *context, const pml_operator_desc *desc,
                         pml_execution_flags flags) {
  (void)context, (void)desc, (void)flags;
  return PML_OK;
}

static pml_status note_partition(const pml_context *context, const pml_partition *partition,
                                 pml_executable_info *out_info) {
  (void)context, (void)out_info;
  witness.partition = *partition;
  return PML_OK;
}

static pml_status note_command(const pml_context *context, const pml_command *command) {
  (void)context;
  witness.command = *command;
  witness.shared_range = command->inputs->memory == command->outputs->memory;
  return PML_OK;
}

static pml_status witness_main(const pml_host *host, const pml_provider **out_provider) {
  (void)host;
  *out_provider = &witness.table;
  return PML_OK;
}

static pml_bool never(void *user_data) {
  (void)user_data;
  return false;
}

static void run_on_witness(uint32_t minor, pml_provider_flags flags) {
  witness.table = (pml_provider){sizeof(pml_provider),
                                 PML_MAKE_ABI_VERSION(1, minor),
                                 "witness",
                                 "1",
                                 flags,
                                 .data_types = PML_ALL_TYPES,
                                 PML_DEVICE_KIND_CPU,
                                 .supports = accept,
                                 note_partition,
                                 note_command};
  pml_instance *instance;
  pml_device *device;
  assert_ok(create_instance(&instance));
  assert_ok(pml_instance_register_provider(instance, witness_main));
  assert_ok(pml_device_create(instance, &(pml_device_desc){sizeof(pml_device_desc), 0, "witness"},
                              &device));
  float table[6] = {0}, row[2] = {0};
  assert_ok(pml_session_execute(
      session_of(replacing_a_row(keep(device), false), ALIASING({0, 0})),
      &(pml_run_desc){sizeof(pml_run_desc), 0, PORTS({table}, {row}), PORTS({table}), never}));
}

static void only_a_provider_that_asks_gets_aliases(void **state) {
  (void)state;
  run_on_witness(1, PML_PROVIDER_SCATTERS_IN_PLACE);
  assert_int_equal(witness.partition.alias_count, 1);
  assert_memory_equal(witness.partition.aliases, &((pml_alias){0, 0}), sizeof(pml_alias));
  assert_true(witness.shared_range);
  run_on_witness(1, 0);
  assert_int_equal(witness.partition.alias_count, 0);
  assert_false(witness.shared_range);
  assert_true(witness.command.is_cancelled == never);
}

/* The sizes are those of the released headers. */
static void a_plugin_of_the_first_version_gets_nothing_newer(void **state) {
  (void)state;
  run_on_witness(0, PML_PROVIDER_SCATTERS_IN_PLACE);
  assert_int_equal(witness.partition.struct_size, 48);
  assert_int_equal(witness.command.struct_size, 104);
  assert_int_equal(witness.partition.alias_count, 0);
  assert_false(witness.shared_range);
  assert_null(witness.command.is_cancelled);
}

static void bad_aliases_name_their_cause(void **state) {
  (void)state;
  pml_device *device = open_device("cpu", 0);
  pml_graph *graph = replacing_a_row(device, true);
  const struct {
    pml_session_desc desc;
    const char *cause;
  } cases[] = {
      {ALIASING({2, 0}), "alias 0: the graph has no input 2"},
      {ALIASING({0, PML_NONE}), "the graph has no output"},
      {ALIASING({1, 0}), "different tensors"},
      {ALIASING({0, 0}, {0, 1}), "alias 1: input 0 or output 1 is in an earlier alias"},
      {{sizeof(pml_session_desc), .alias_count = 1}, "aliases is null"},
  };
  pml_session *session;
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_fails(pml_graph_create_session(graph, &cases[i].desc, &session),
                 PML_ERROR_INVALID_ARGUMENT, cases[i].cause);
  float room[3][6];
  assert_fails(execute(session_of(graph, ALIASING({0, 0})),
                       PORTS({.buffer = new_buffer(device, 24)}, {room[0]}),
                       PORTS({room[1]}, {room[2]})),
               PML_ERROR_INVALID_ARGUMENT, "need one buffer");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(an_alias_is_right_in_buffers_and_in_host_memory),
      TEST_ON("tutorial,accelerator", an_alias_is_right_in_buffers_and_in_host_memory),
      TEST_ON_BOTH(an_input_outlasts_its_readers),
      TEST_ON("tutorial,accelerator", an_input_outlasts_its_readers),
      TEST(a_scatter_in_place_is_one_kernel_and_no_copy),
      TEST_ON_BOTH(a_table_with_another_reader_is_kept_for_it),
      TEST(only_a_provider_that_asks_gets_aliases),
      TEST(a_plugin_of_the_first_version_gets_nothing_newer),
      TEST(bad_aliases_name_their_cause),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
