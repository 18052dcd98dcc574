/* A provider that fails to compile what it accepted. */
#include "tests/core/support.h"

static pml_status failure_status;
static uint32_t failures;

static pml_status refuse(void) {
  failures++;
  return pml_fail(failure_status, "error X1516:\nnot enough parameters");
}

static bool is(const pml_partition *partition, uint32_t node, pml_operator_type type) {
  return node < partition->node_count && partition->nodes[node]->desc->type == type;
}

static bool is_composite(const pml_partition *partition, uint32_t node) {
  return is(partition, node, PML_OPERATOR_GEMM) &&
         ((const pml_gemm_desc *)partition->nodes[node]->desc->desc)->fused_activation;
}

static pml_status refuse_composites(const pml_partition *partition) {
  for (uint32_t i = 0; i < partition->node_count; i++)
    if (is_composite(partition, i)) return refuse();
  return PML_OK;
}

static pml_status refuse_relu(const pml_partition *partition) {
  for (uint32_t i = 0; i < partition->node_count; i++)
    if (is(partition, i, PML_OPERATOR_ACTIVATION_RELU)) return refuse();
  return refuse_composites(partition);
}

static pml_status refuse_fused_relu(const pml_partition *partition) {
  for (uint32_t i = 0; i < partition->node_count; i++)
    if (is(partition, i, PML_OPERATOR_GEMM) && is(partition, i + 1, PML_OPERATOR_ACTIVATION_RELU))
      return refuse();
  return refuse_composites(partition);
}

static pml_status refuse_all(const pml_partition *partition) {
  (void)partition;
  return refuse();
}

static pml_status refuse_once(const pml_partition *partition) {
  return failures ? PML_OK : refuse_all(partition);
}

static pml_device *open_failing(const char *providers, pml_device_flags flags, pml_status status,
                                pml_status (*check)(const pml_partition *)) {
  failure_status = status;
  failures = 0;
  spy.compiled_nodes = 0;
  spy.check_partition = check;
  return open_device(providers, flags);
}

/* Each layer is relu(x S) S, where S swaps the two columns. */
static pml_graph *layers(pml_device *device, uint32_t count) {
  pml_builder *builder = new_builder(device);
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(1, 2));
  pml_value swap = pml_builder_constant(builder, PML_FLOAT32, SIZES(2, 2), (float[]){0, 1, 1, 0});
  for (uint32_t i = 0; i < count; i++) {
    x = pml_builder_matmul(builder, x, swap);
    x = pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, x);
    x = pml_builder_matmul(builder, x, swap);
  }
  pml_builder_output(builder, "y", x);
  return finish(builder);
}

static pml_compiled_operator *run_layers(pml_device *device, uint32_t count) {
  pml_session *session = new_session(layers(device, count));
  float y[2];
  assert_ok(pml_session_run(session, (const void *[]){(float[]){-1, 2}}, (void *[]){y}));
  assert_floats(y, FLOATS(0, 2));
  return pml_session_get_compiled_operator(session);
}

static void assert_routed(pml_compiled_operator *compiled, pml_operator_type type, uint32_t adapter,
                          const char *reason) {
  pml_route_info route = {sizeof route};
  uint32_t found = 0;
  for (uint32_t node = 0; pml_compiled_operator_get_route(compiled, node, &route) == PML_OK;
       node++) {
    if (route.type != type) continue;
    assert_int_equal(route.adapter, adapter);
    assert_contains(route.reason, reason);
    found++;
  }
  assert_true(found > 0);
}

static void assert_partitions(pml_compiled_operator *compiled, uint32_t count) {
  pml_partition_info info = {sizeof info};
  assert_ok(pml_compiled_operator_get_partition(compiled, count - 1, &info));
  assert_int_equal(pml_compiled_operator_get_partition(compiled, count, &info),
                   PML_ERROR_NOT_FOUND);
}

static void only_the_nodes_at_fault_move(void **state) {
  (void)state;
  const pml_status statuses[] = {PML_ERROR_PROVIDER, PML_ERROR_UNSUPPORTED, 77};
  for (size_t i = 0; i < COUNT_OF(statuses); i++) {
    pml_compiled_operator *compiled =
        run_layers(open_failing("accelerator", 0, statuses[i], refuse_relu), 3);
    assert_routed(compiled, PML_OPERATOR_GEMM, 0, "the first adapter");
    assert_routed(compiled, PML_OPERATOR_ACTIVATION_RELU, 1,
                  "accelerator: it failed to compile: error X1516: not enough parameters");
    assert_partitions(compiled, 7);
  }
  assert_contains(logged, "provider 'accelerator'");
  assert_contains(logged, "X1516");
}

static void a_composite_that_fails_is_given_as_written(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator", 0, PML_ERROR_PROVIDER, refuse_composites), 3);
  assert_true(failures > 0);
  assert_routed(compiled, PML_OPERATOR_ACTIVATION_RELU, 0, "the first adapter");
  assert_partitions(compiled, 1);
}

static void nodes_that_fail_only_together_stay(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator", 0, PML_ERROR_PROVIDER, refuse_fused_relu), 20);
  assert_routed(compiled, PML_OPERATOR_GEMM, 0, "the first adapter");
  assert_routed(compiled, PML_OPERATOR_ACTIVATION_RELU, 0, "earlier nodes it failed to compile");
  assert_partitions(compiled, 21);
}

static void work_passes_each_failing_adapter_and_stays_whole(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator,accelerator:0", 0, PML_ERROR_PROVIDER, refuse_all), 5);
  assert_routed(compiled, PML_OPERATOR_GEMM, 2, "parameters; accelerator: it failed");
  assert_partitions(compiled, 1);
}

static void a_passing_failure_moves_nothing(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator", 0, PML_ERROR_PROVIDER, refuse_once), 2);
  assert_routed(compiled, PML_OPERATOR_ACTIVATION_RELU, 0, "the first adapter");
  assert_partitions(compiled, 1);
}

/* Fails the first partition of each attempt, but none of the parts that are tried after it. */
static pml_status refuse_elusively(const pml_partition *partition) {
  static bool just_failed;
  if (partition->node_count < 4) return PML_OK;
  just_failed = !just_failed;
  return just_failed ? refuse() : PML_OK;
}

static void attempts_come_to_an_end(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator", 0, PML_ERROR_PROVIDER, refuse_elusively), 2);
  assert_routed(compiled, PML_OPERATOR_GEMM, 1, "X1516");
  assert_int_equal(failures, 6);
}

static void a_partition_without_memory_moves_whole(void **state) {
  (void)state;
  pml_compiled_operator *compiled =
      run_layers(open_failing("accelerator", 0, PML_ERROR_OUT_OF_MEMORY, refuse_relu), 3);
  assert_routed(compiled, PML_OPERATOR_GEMM, 1, "failed to compile");
  assert_int_equal(failures, 1);
}

static void some_failures_are_final(void **state) {
  (void)state;
  pml_session *session;
  pml_device *device =
      open_failing("accelerator,cpu", PML_DEVICE_NO_FALLBACK, PML_ERROR_PROVIDER, refuse_relu);
  assert_fails(pml_session_create(layers(device, 2), 0, NULL, &session), PML_ERROR_PROVIDER,
               "X1516");
  assert_int_equal(failures, 1);

  device = open_failing("accelerator", 0, PML_ERROR_DEVICE_REMOVED, refuse_relu);
  assert_fails(pml_session_create(layers(device, 2), 0, NULL, &session), PML_ERROR_DEVICE_REMOVED,
               "X1516");
  assert_int_equal(failures, 1);
  assert_int_equal(pml_device_get_removed_reason(device), PML_ERROR_DEVICE_REMOVED);
}

static void with_no_adapter_left_the_provider_is_heard(void **state) {
  (void)state;
  pml_instance *instance;
  pml_device *device;
  pml_session *session;
  assert_ok(pml_instance_create(
      &(pml_instance_desc){sizeof(pml_instance_desc), PML_INSTANCE_NO_SEARCH}, &instance));
  assert_ok(pml_instance_register_provider(keep(instance), spy_main));
  assert_ok(pml_device_create(instance, NULL, &device));
  failure_status = PML_ERROR_PROVIDER;
  spy.check_partition = refuse_relu;
  assert_fails(pml_session_create(layers(keep(device), 2), 0, NULL, &session), PML_ERROR_PROVIDER,
               "X1516");
}

/* x + relu(w), where the application wants the Relu on the accelerator. */
static void work_on_weights_moves_too(void **state) {
  (void)state;
  for (int owned = 0; owned < 2; owned++) {
    pml_device *device = open_failing("accelerator", 0, PML_ERROR_PROVIDER, refuse_relu);
    pml_builder *builder = new_builder(device);
    pml_tensor weights;
    assert_ok(pml_tensor_init(PML_FLOAT32, SIZES(2), PML_FORMAT_ANY, &weights));
    pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, SIZES(2));
    pml_value w = owned ? pml_builder_input_tensor(builder, "w", &weights.desc)
                        : pml_builder_constant(builder, PML_FLOAT32, SIZES(2), (float[]){-5, 5});
    w = pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, w);
    pml_builder_output(builder, "y",
                       pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, w));
    pml_compiled_operator *compiled;
    assert_ok(pml_device_compile_placed_graph(device, pml_graph_get_desc(finish(builder)), 0,
                                              (uint32_t[3]){0}, &compiled));
    assert_routed(keep(compiled), PML_OPERATOR_ACTIVATION_RELU, 1,
                  "preferred: it failed to compile");
    assert_routed(compiled, PML_OPERATOR_ELEMENT_WISE_ADD, 0, "placed it there");

    pml_buffer *inputs[] = {buffer_of(device, FLOATS(1, 2)), NULL}, *y = new_buffer(device, 8);
    pml_binding_table *table = initialize(compiled, NULL, 1 + (size_t)owned,
                                          (pml_buffer *[]){NULL, buffer_of(device, FLOATS(-5, 5))});
    assert_ok(bind_inputs(table, 1 + (size_t)owned, inputs));
    assert_ok(bind_outputs(table, BUFFERS(y)));
    assert_ok(dispatch(compiled, table));
    assert_holds(y, FLOATS(1, 7));
  }
}

static pml_status refuse_one_late_node(const pml_partition *partition) {
  for (uint32_t i = 0; i < partition->node_count; i++)
    for (uint32_t j = 0; j < partition->nodes[i]->covered_count; j++)
      if (partition->nodes[i]->covered[j] == 2500) return refuse();
  return PML_OK;
}

static void the_search_compiles_each_node_a_few_times(void **state) {
  (void)state;
  enum { LAYERS = 1000, NODES = 3 * LAYERS, COMPOSED_NODES = 2 * LAYERS };
  pml_status (*const checks[])(const pml_partition *) = {refuse_relu, refuse_fused_relu, refuse_all,
                                                         refuse_one_late_node};
  for (size_t i = 0; i < COUNT_OF(checks); i++) {
    new_session(layers(open_failing("accelerator", 0, PML_ERROR_PROVIDER, checks[i]), LAYERS));
    assert_true(failures > 0);
    /* It looks among the composites first, and then among the nodes as they were written. */
    assert_in_range(spy.compiled_nodes, NODES, 8 * COMPOSED_NODES + 16 * NODES);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(only_the_nodes_at_fault_move),
      TEST(a_composite_that_fails_is_given_as_written),
      TEST(nodes_that_fail_only_together_stay),
      TEST(work_passes_each_failing_adapter_and_stays_whole),
      TEST(a_passing_failure_moves_nothing),
      TEST(attempts_come_to_an_end),
      TEST(a_partition_without_memory_moves_whole),
      TEST(some_failures_are_final),
      TEST(with_no_adapter_left_the_provider_is_heard),
      TEST(work_on_weights_moves_too),
      TEST(the_search_compiles_each_node_a_few_times),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
