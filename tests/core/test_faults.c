/* Running out of memory, and losing a device. */
#include "base/try.h"
#include "tests/core/diamond.h"
#include "tests/core/support.h"

#define MAKE(handle, call)                                                                         \
  do {                                                                                             \
    pml_status made_ = (call);                                                                     \
    keep(handle);                                                                                  \
    TRY(made_);                                                                                    \
  } while (0)

static pml_status make_buffer(pml_device *device, uint64_t size, pml_buffer_binding *out_binding) {
  *out_binding = (pml_buffer_binding){.size_in_bytes = size};
  if (size)
    MAKE(out_binding->buffer,
         pml_device_create_buffer(device, size, PML_HEAP_DEFAULT, &out_binding->buffer));
  return PML_OK;
}

static pml_status make_table(pml_device *device, void *target, const pml_buffer_binding *output,
                             pml_binding_table **out_table) {
  pml_binding_properties properties;
  pml_buffer_binding temporary;
  TRY(pml_dispatchable_get_binding_properties(target, &properties));
  TRY(make_buffer(device, properties.temporary_resource_size, &temporary));
  MAKE(*out_table, pml_device_create_binding_table(device, target, out_table));
  TRY(pml_binding_table_bind_temporary_resource(
      *out_table, &(pml_binding_desc){PML_BINDING_BUFFER, &temporary}));
  return pml_binding_table_bind_outputs(*out_table, 1,
                                        &(pml_binding_desc){PML_BINDING_BUFFER, output});
}

static pml_status run_explicitly(pml_device *device, pml_graph *graph, float *y) {
  pml_compiled_operator *compiled;
  pml_operator_initializer *initializer;
  pml_binding_properties properties;
  pml_buffer_binding persistent, input, output;
  pml_binding_table *setup, *table;
  pml_command_recorder *recorder;
  pml_command_list *list;
  MAKE(compiled, pml_device_compile_graph(device, pml_graph_get_desc(graph),
                                          PML_EXECUTION_DESCRIPTORS_VOLATILE, &compiled));
  MAKE(initializer, pml_device_create_operator_initializer(device, 1, &compiled, &initializer));
  TRY(pml_dispatchable_get_binding_properties(compiled, &properties));
  TRY(make_buffer(device, properties.persistent_resource_size, &persistent));
  TRY(make_buffer(device, sizeof diamond_input, &input));
  TRY(make_buffer(device, sizeof diamond_output, &output));
  TRY(pml_buffer_write(input.buffer, 0, diamond_input, sizeof diamond_input));
  TRY(make_table(device, initializer, &persistent, &setup));
  TRY(make_table(device, compiled, &output, &table));
  TRY(bind_inputs(table, 1, &input.buffer));
  TRY(pml_binding_table_bind_persistent_resource(
      table, &(pml_binding_desc){PML_BINDING_BUFFER, &persistent}));
  MAKE(recorder, pml_device_create_command_recorder(device, &recorder));
  MAKE(list, pml_device_create_command_list(device, &list));
  TRY(pml_command_recorder_record_dispatch(recorder, list, initializer, setup));
  TRY(pml_command_recorder_record_dispatch(recorder, list, compiled, table));
  TRY(pml_command_list_close(list));
  TRY(pml_command_list_submit(list, NULL));
  return pml_buffer_read(output.buffer, 0, y, sizeof diamond_output);
}

static pml_bool is_stalled(void *user_data) {
  return ++*(int *)user_data > 1 && spy.stalled;
}

/* With an alias in a buffer, cancelled while it waits if there is a queue, and then with corners.
 */
static pml_status run_in_place(pml_device *device, pml_graph *graph) {
  pml_session *session;
  pml_buffer_binding state;
  float y[2] = {0};
  int polls = 0;
  MAKE(session, pml_graph_create_session(graph, &ALIASING({0, 0}), &session));
  TRY(make_buffer(device, sizeof y, &state));
  const pml_port_binding port = {.buffer = state.buffer};
  spy.stalled = true;
  pml_status status = pml_session_execute(
      session, &(pml_run_desc){sizeof(pml_run_desc), 0, &port, &port, is_stalled, &polls});
  spy.stalled = false;
  if (status != PML_ERROR_CANCELLED) TRY(status);
  TRY(execute(session, PORTS({(void *)diamond_input}), PORTS({y, NULL, (uint32_t[]){1, 1}})));
  assert_floats(y, FLOATS(diamond_output[0], 0));
  return PML_OK;
}

/* From the search for manifests to the result, through a list and through a session. */
static pml_status run_diamond(const char *providers, pml_device **out_device) {
  pml_instance *instance;
  pml_builder *builder;
  pml_graph *graph;
  pml_session *session;
  float y[2] = {0}, z[2] = {0};
  TRY(create_instance(&instance));
  MAKE(*out_device,
       pml_device_create(instance, &(pml_device_desc){sizeof(pml_device_desc), 0, providers},
                         out_device));
  MAKE(builder, pml_device_create_builder(*out_device, &builder));
  add_diamond(builder);
  MAKE(graph, pml_builder_finish(builder, &graph));
  TRY(run_explicitly(*out_device, graph, y));
  MAKE(session, pml_session_create(graph, 0, NULL, &session));
  TRY(pml_session_run(session, (const void *[]){diamond_input}, (void *[]){z}));
  assert_floats(y, 2, diamond_output);
  assert_floats(z, 2, diamond_output);
  return run_in_place(*out_device, graph);
}

static void fail_each_allocation(void **state, pml_status (*check)(const pml_partition *)) {
  for (allocations.failing = 1;; allocations.failing++) {
    pml_device *device;
    allocations.total = 0;
    spy.check_partition = check;
    pml_status status = run_diamond(*state, &device);
    if (status != PML_OK && status != PML_ERROR_OUT_OF_MEMORY)
      fail_msg("allocation %ld: %s: %s", allocations.failing, pml_status_name(status),
               pml_error_message());
    if (release_kept(state)) fail_msg("allocation %ld leaks when it fails", allocations.failing);
    if (allocations.total < allocations.failing) break;
  }
  assert_true(allocations.failing > 50);
  allocations.failing = 0;
}

static void each_allocation_may_fail(void **state) {
  fail_each_allocation(state, NULL);
}

static pml_status refuse_products(const pml_partition *partition) {
  for (uint32_t i = 0; i < partition->node_count; i++)
    if (partition->nodes[i]->desc->type == PML_OPERATOR_GEMM)
      return pml_fail(PML_ERROR_PROVIDER, "no products today");
  return PML_OK;
}

static void each_allocation_of_a_recovery_may_fail(void **state) {
  fail_each_allocation(state, refuse_products);
}

static void a_lost_device_is_reported_and_replaced(void **state) {
  pml_device *device;
  pml_buffer *buffer;
  spy.lose_at_initialization = true;
  assert_fails(run_diamond(*state, &device), PML_ERROR_DEVICE_REMOVED, "the card fell out");
  assert_fails(pml_device_get_removed_reason(device), PML_ERROR_DEVICE_REMOVED,
               "provider 'accelerator': the card fell out");
  assert_int_equal(pml_device_create_buffer(device, 4, PML_HEAP_DEFAULT, &buffer),
                   PML_ERROR_DEVICE_REMOVED);
  assert_int_equal(release_kept(state), 0);
  assert_ok(run_diamond(*state, &device));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST_ON_BOTH(each_allocation_may_fail),
      TEST_ON("tutorial,accelerator", each_allocation_may_fail),
      TEST_ON("accelerator", each_allocation_of_a_recovery_may_fail),
      TEST_ON("accelerator", a_lost_device_is_reported_and_replaced),
      TEST_ON("tutorial,accelerator", a_lost_device_is_reported_and_replaced),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
