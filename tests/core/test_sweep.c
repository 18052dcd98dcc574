/* Fails each allocation in turn while a provider compiles and initializes each kind of operator and
 * each fused pattern. Usage: test_core_sweep [PROVIDER [STEP]] */
#include <stdlib.h>

#include "conformance/cases/catalog.h"
#include "conformance/wiring.h"
#include "tests/core/support.h"

#ifdef PORTML_SANITIZED
static long step = 23; /* there, each object of an arena is an allocation */
#else
static long step = 1;
#endif

/* Every weight is zero. */
static pml_graph *graph_of(arena *pool, pml_device *device, const test_case *test,
                           const void ***out_inputs) {
  pml_graph_node_desc *constants = NEW(pool, pml_graph_node_desc, test->values.count);
  pml_constant_graph_node_desc *zeros = NEW(pool, pml_constant_graph_node_desc, test->values.count);
  for (uint32_t id = 0; id < test->values.count; id++) {
    size_t size = test->values.items[id].size;
    zeros[id] = (pml_constant_graph_node_desc){NEW(pool, char, size), size};
    constants[id] = (pml_graph_node_desc){PML_GRAPH_NODE_CONSTANT, &zeros[id]};
  }
  object_list objects = {0};
  wiring wired;
  pml_graph *graph;
  assert_ok(wiring_create(pool, device, test, constants, &objects, &wired));
  assert_ok(pml_device_create_graph(device, &wired.graph, &graph));
  objects_release(&objects);
  *out_inputs = NEW(pool, const void *, wired.inputs.count);
  for (uint32_t i = 0; i < wired.inputs.count; i++)
    (*out_inputs)[i] = zeros[wired.inputs.items[i]].data;
  return graph;
}

/* Returns how many allocations were failed. The last attempt must succeed. */
static long sweep(pml_device *device, const claims *offered, case_id id) {
  arena pool = {0};
  const void **inputs;
  const test_case *test = catalog_build(&pool, offered, 0, id, NULL);
  long failed = -1;
  for (long nth = 1 + id.subject % step;
       !allocations.failing || allocations.total >= allocations.failing; nth += step, failed++) {
    allocations.failing = 0;
    pml_graph *graph = graph_of(&pool, device, test, &inputs);
    pml_session *session;
    allocations.failing = allocations.total + nth;
    pml_status status = pml_session_create(graph, 0, inputs, &session);
    if (status != PML_OK &&
        (status != PML_ERROR_OUT_OF_MEMORY || allocations.total < allocations.failing))
      fail_msg("%s, allocation %ld: %s: %s", catalog_name(&pool, id), nth, pml_status_name(status),
               pml_error_message());
    pml_release(session);
    pml_release(graph);
  }
  allocations.failing = 0;
  arena_release(&pool);
  return failed;
}

static void each_allocation_may_fail(void **state) {
  pml_device *device = open_device(*state, 0);
  arena pool = {0};
  claims offered;
  long failed = 0;
  assert_ok(claims_ask(open_device(*state, PML_DEVICE_NO_FALLBACK), &offered));
  case_ids all = catalog_list(&pool, &offered, false);
  for (const case_id *id = all.items; id < all.items + all.count; id++)
    if (id->type == PML_FLOAT32 && id->suite <= SUITE_GRAPHS &&
        (id->suite != SUITE_KERNELS || !id->variant))
      failed += sweep(device, &offered, *id);
  print_message("%ld allocations failed in turn\n", failed);
  assert_true(failed > 100);
  arena_release(&pool);
}

int main(int count, char **arguments) {
  struct CMUnitTest tests[] = {TEST_ON("cpu", each_allocation_may_fail)};
  if (count > 1) tests->initial_state = arguments[1];
  if (count > 2) step = MAX(strtol(arguments[2], NULL, 10), 1);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
