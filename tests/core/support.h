/* What the core's tests share. Each test's teardown releases what it kept, and fails on a leak. */
#ifndef TESTS_CORE_SUPPORT_H
#define TESTS_CORE_SUPPORT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/numeric.h"
#include "tests/support/check.h"

#include <portml/provider.h>

/* The example providers, linked in under these names. */
pml_status accelerator_main(const pml_host *host, const pml_provider **out_provider);
pml_status tutorial_main(const pml_host *host, const pml_provider **out_provider);

/* The accelerator as tests see it: observed, made to fail, and with native handles. A native buffer
 * is plain memory, and a native list is a spy_native_list. */
typedef struct spy_state {
  atomic_uint_fast64_t copied_bytes, buffer_bytes, compiled_nodes, weight_inputs, recordings;
  atomic_int resident_executables;
  atomic_int created_buffers, live_buffers, live_recordings;
  atomic_int recordings_at_release; /* how many were live when a buffer was last released */
  int buffer_limit;                 /* on live buffers, or 0 */
  atomic_bool stalled;              /* a wait with a time limit always reaches it */
  atomic_bool lose_at_initialization, lost;
  bool folds_weights;
  pml_status (*check_partition)(const pml_partition *partition); /* may fail its compilation */
} spy_state;
extern spy_state spy;

typedef struct spy_native_list {
  const pml_context *context;
  uint32_t count;
  void *recordings[8];
} spy_native_list;
void spy_run_native_list(const spy_native_list *list);
pml_status spy_main(const pml_host *host, const pml_provider **out_provider);

typedef struct allocation_counts {
  atomic_long live, total, live_bytes, peak_bytes;
  long failing; /* the value of `total` at which one fails, or 0 */
} allocation_counts;
extern allocation_counts allocations;
extern const pml_allocator counting_allocator;

/* Everything that instances made here have logged. */
extern char logged[4096];

/* Returns the object, which the teardown releases. */
void *keep(void *object);
int release_kept(void **state);

/* A test, and the same with a list of providers as its state. */
#define TEST(function) cmocka_unit_test_teardown(function, release_kept)
#define TEST_ON(providers, function)                                                               \
  { #function " on " providers, function, NULL, release_kept, providers }
#define TEST_ON_BOTH(function) TEST_ON("cpu", function), TEST_ON("accelerator", function)

/* Both have the built providers, the spy and the tutorial. The accelerator answers late, so that a
 * missing wait shows. */
pml_status create_instance(pml_instance **out_instance);
pml_device *open_device(const char *providers, pml_device_flags flags);

#define SIZES(...) COUNT_OF(((uint32_t[]){__VA_ARGS__})), ((uint32_t[]){__VA_ARGS__})
#define FLOATS(...) COUNT_OF(((float[]){__VA_ARGS__})), ((float[]){__VA_ARGS__})

/* All of these are kept. */
pml_buffer *new_buffer(pml_device *device, uint64_t size);
pml_buffer *buffer_of(pml_device *device, size_t count, const float *values);
pml_builder *new_builder(pml_device *device);
pml_graph *finish(pml_builder *builder);
pml_session *new_session(pml_graph *graph);
pml_command_list *new_list(pml_device *device);
pml_binding_table *new_table(void *target); /* with its temporary resource bound */
pml_operator_initializer *new_initializer(pml_compiled_operator *target);

/* a + b over `count` floats; b may be owned. */
pml_compiled_operator *compile_add(pml_device *device, uint32_t count, pml_tensor_flags b_flags,
                                   pml_execution_flags flags);

/* Binds whole buffers, and none for null. */
#define BUFFERS(...) COUNT_OF(((pml_buffer *[]){__VA_ARGS__})), ((pml_buffer *[]){__VA_ARGS__})
pml_status bind_inputs(pml_binding_table *table, size_t count, pml_buffer *const *buffers);
pml_status bind_outputs(pml_binding_table *table, size_t count, pml_buffer *const *buffers);
#define RANGE(buffer, offset, size)                                                                \
  ((pml_binding_desc){PML_BINDING_BUFFER, &(pml_buffer_binding){buffer, offset, size}})

#define ALIASING(...)                                                                              \
  ((pml_session_desc){sizeof(pml_session_desc), .aliases = (pml_alias[]){__VA_ARGS__},             \
                      COUNT_OF(((pml_alias[]){__VA_ARGS__}))})
#define PORTS(...) ((pml_port_binding[]){__VA_ARGS__})
pml_session *session_of(pml_graph *graph, pml_session_desc desc); /* kept */
pml_status execute(pml_session *session, const pml_port_binding *inputs,
                   const pml_port_binding *outputs);

pml_status record(pml_command_list *list, void *target, pml_binding_table *table);
pml_status submit_and_wait(pml_command_list *list);
pml_status dispatch(void *target, pml_binding_table *table);

/* Records the initializer with these inputs, and returns a table for execution with both resources
 * bound. With a null list, it runs the initializer at once. */
pml_binding_table *initialize(pml_compiled_operator *compiled, pml_command_list *list, size_t count,
                              pml_buffer *const *owned);

void assert_floats(const float *actual, size_t count, const float *expected);
void assert_holds(pml_buffer *buffer, size_t count, const float *expected);

#endif
