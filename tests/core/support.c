#include "tests/core/support.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/system.h"

enum { MOST_BINDINGS = 16 };

allocation_counts allocations;
char logged[4096];

/* The block's size and offset lie just before it. */
static void *counting_allocate(void *user_data, size_t size, size_t alignment) {
  (void)user_data;
  if (++allocations.total == allocations.failing) return NULL;
  size_t offset = MAX(alignment, 2 * sizeof(size_t));
  char *block = system_allocate(size + offset, offset);
  if (!block) return NULL;
  memcpy(block + offset - 2 * sizeof size, (size_t[]){size, offset}, 2 * sizeof size);
  allocations.live++;
  long bytes = atomic_fetch_add(&allocations.live_bytes, (long)size) + (long)size;
  if (bytes > allocations.peak_bytes) allocations.peak_bytes = bytes;
  return block + offset;
}

static void counting_free(void *user_data, void *memory) {
  (void)user_data;
  const size_t *header = (const size_t *)memory - 2;
  allocations.live--;
  allocations.live_bytes -= (long)header[0];
  system_free((char *)memory - header[1]);
}

const pml_allocator counting_allocator = {NULL, counting_allocate, counting_free};

static void log_errors(void *user_data, pml_log_level level, const char *message) {
  (void)user_data;
  if (level <= PML_LOG_WARNING)
    snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", message);
}

static arena kept_pool;
static ARENA_LIST(void *) kept;

void *keep(void *object) {
  assert_true(ARENA_PUSH(&kept_pool, &kept, object));
  return object;
}

/* Oldest first, so that parents and operands go before what uses them. */
int release_kept(void **state) {
  (void)state;
  for (uint32_t i = 0; i < kept.count; i++) pml_release(kept.items[i]);
  arena_release(&kept_pool);
  kept.count = kept.capacity = 0;
  spy = (spy_state){0};
  logged[0] = '\0';
  long leaked = atomic_exchange(&allocations.live, 0);
  if (leaked) print_error("%ld allocations leaked\n", leaked);
  return leaked != 0;
}

pml_status create_instance(pml_instance **out_instance) {
  const pml_instance_desc desc = {sizeof desc, 0, &counting_allocator, log_errors};
  pml_status status = pml_instance_create(&desc, out_instance);
  keep(*out_instance);
  if (status == PML_OK) status = pml_instance_register_provider(*out_instance, spy_main);
  return status == PML_OK ? pml_instance_register_provider(*out_instance, tutorial_main) : status;
}

pml_device *open_device(const char *providers, pml_device_flags flags) {
  pml_instance *instance;
  pml_device *device;
  assert_ok(create_instance(&instance));
  const pml_option options[] = {{"accelerator", "latency_us", "50"}, {"cpu", "threads", "2"}};
  const pml_device_desc desc = {sizeof desc, flags, providers, .option_count = COUNT_OF(options),
                                options};
  assert_ok(pml_device_create(instance, &desc, &device));
  return keep(device);
}

static pml_device *device_of(void *object) {
  pml_device *device;
  assert_ok(pml_object_get_device(object, &device));
  pml_release(device);
  return device;
}

pml_buffer *new_buffer(pml_device *device, uint64_t size) {
  pml_buffer *buffer = NULL;
  if (size) assert_ok(pml_device_create_buffer(device, size, PML_HEAP_DEFAULT, &buffer));
  return keep(buffer);
}

pml_buffer *buffer_of(pml_device *device, size_t count, const float *values) {
  pml_buffer *buffer = new_buffer(device, count * sizeof *values);
  assert_ok(pml_buffer_write(buffer, 0, values, count * sizeof *values));
  return buffer;
}

pml_builder *new_builder(pml_device *device) {
  pml_builder *builder;
  assert_ok(pml_device_create_builder(device, &builder));
  return keep(builder);
}

pml_graph *finish(pml_builder *builder) {
  pml_graph *graph;
  assert_ok(pml_builder_finish(builder, &graph));
  return keep(graph);
}

pml_session *session_of(pml_graph *graph, pml_session_desc desc) {
  pml_session *session;
  assert_ok(pml_graph_create_session(graph, &desc, &session));
  return keep(session);
}

pml_session *new_session(pml_graph *graph) {
  return session_of(graph, (pml_session_desc){sizeof(pml_session_desc)});
}

pml_status execute(pml_session *session, const pml_port_binding *inputs,
                   const pml_port_binding *outputs) {
  return pml_session_execute(session, &(pml_run_desc){sizeof(pml_run_desc), 0, inputs, outputs});
}

pml_command_list *new_list(pml_device *device) {
  pml_command_list *list;
  assert_ok(pml_device_create_command_list(device, &list));
  return keep(list);
}

static pml_binding_properties properties_of(void *target) {
  pml_binding_properties properties;
  assert_ok(pml_dispatchable_get_binding_properties(target, &properties));
  return properties;
}

#define WHOLE(buffer) RANGE(buffer, 0, pml_buffer_size(buffer))

pml_binding_table *new_table(void *target) {
  pml_binding_table *table;
  assert_ok(pml_device_create_binding_table(device_of(target), target, &table));
  pml_buffer *temporary =
      new_buffer(device_of(target), properties_of(target).temporary_resource_size);
  assert_ok(pml_binding_table_bind_temporary_resource(table, &WHOLE(temporary)));
  return keep(table);
}

pml_operator_initializer *new_initializer(pml_compiled_operator *target) {
  pml_operator_initializer *initializer;
  assert_ok(pml_device_create_operator_initializer(device_of(target), 1, &target, &initializer));
  return keep(initializer);
}

pml_compiled_operator *compile_add(pml_device *device, uint32_t count, pml_tensor_flags b_flags,
                                   pml_execution_flags flags) {
  pml_tensor a, b;
  assert_ok(pml_tensor_init(PML_FLOAT32, 1, &count, PML_FORMAT_DENSE, &a));
  assert_ok(pml_tensor_init(PML_FLOAT32, 1, &count, PML_FORMAT_DENSE, &b));
  b.buffer.flags = b_flags;
  pml_operator *op;
  pml_compiled_operator *compiled;
  assert_ok(pml_device_create_operator(
      device,
      &(pml_operator_desc){PML_OPERATOR_ELEMENT_WISE_ADD,
                           &(pml_binary_desc){&a.desc, &b.desc, &a.desc}},
      &op));
  assert_ok(pml_device_compile_operator(device, op, flags, &compiled));
  pml_release(op);
  return keep(compiled);
}

typedef struct bindings {
  pml_buffer_binding buffers[MOST_BINDINGS];
  pml_binding_desc descs[MOST_BINDINGS];
} bindings;

static const pml_binding_desc *describe(bindings *out, size_t count, pml_buffer *const *buffers) {
  assert_true(count <= MOST_BINDINGS);
  for (size_t i = 0; i < count; i++) {
    out->buffers[i] = (pml_buffer_binding){buffers[i], 0, pml_buffer_size(buffers[i])};
    out->descs[i] =
        (pml_binding_desc){buffers[i] ? PML_BINDING_BUFFER : PML_BINDING_NONE, &out->buffers[i]};
  }
  return out->descs;
}

pml_status bind_inputs(pml_binding_table *table, size_t count, pml_buffer *const *buffers) {
  return pml_binding_table_bind_inputs(table, (uint32_t)count,
                                       describe(&(bindings){0}, count, buffers));
}

pml_status bind_outputs(pml_binding_table *table, size_t count, pml_buffer *const *buffers) {
  return pml_binding_table_bind_outputs(table, (uint32_t)count,
                                        describe(&(bindings){0}, count, buffers));
}

pml_status record(pml_command_list *list, void *target, pml_binding_table *table) {
  pml_command_recorder *recorder;
  assert_ok(pml_device_create_command_recorder(device_of(list), &recorder));
  return pml_command_recorder_record_dispatch(keep(recorder), list, target, table);
}

pml_status submit_and_wait(pml_command_list *list) {
  pml_fence *fence;
  assert_ok(pml_device_create_fence(device_of(list), &fence));
  pml_status status = pml_command_list_submit(list, keep(fence));
  return status == PML_OK ? pml_fence_wait(fence, PML_WAIT_FOREVER) : status;
}

pml_status dispatch(void *target, pml_binding_table *table) {
  pml_command_list *list = new_list(device_of(target));
  pml_status status = record(list, target, table);
  if (status == PML_OK) status = pml_command_list_close(list);
  return status == PML_OK ? submit_and_wait(list) : status;
}

pml_binding_table *initialize(pml_compiled_operator *compiled, pml_command_list *list, size_t count,
                              pml_buffer *const *owned) {
  pml_operator_initializer *initializer = new_initializer(compiled);
  pml_binding_table *setup = new_table(initializer), *table = new_table(compiled);
  pml_buffer *persistent =
      new_buffer(device_of(compiled), properties_of(compiled).persistent_resource_size);
  bindings inputs;
  describe(&inputs, count, owned);
  const pml_buffer_array_binding array = {(uint32_t)count, inputs.buffers};
  assert_ok(pml_binding_table_bind_inputs(setup, 1,
                                          &(pml_binding_desc){PML_BINDING_BUFFER_ARRAY, &array}));
  assert_ok(bind_outputs(setup, 1, &persistent));
  assert_ok(list ? record(list, initializer, setup) : dispatch(initializer, setup));
  assert_ok(pml_binding_table_bind_persistent_resource(table, &WHOLE(persistent)));
  return table;
}

void assert_floats(const float *actual, size_t count, const float *expected) {
  for (size_t i = 0; i < count; i++)
    if (actual[i] != expected[i]) fail_msg("element %zu is %g, not %g", i, actual[i], expected[i]);
}

void assert_holds(pml_buffer *buffer, size_t count, const float *expected) {
  float actual[64];
  assert_true(count <= COUNT_OF(actual));
  assert_ok(pml_buffer_read(buffer, 0, actual, count * sizeof *actual));
  assert_floats(actual, count, expected);
}
