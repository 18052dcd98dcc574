/* What each interop test runs: a product with an owned right operand and a fused Relu, all in one
 * buffer of the application's. */
#ifndef TESTS_INTEROP_WORK_H
#define TESTS_INTEROP_WORK_H

#include <portml/interop.h>

#include "tests/support/check.h"

typedef struct contents {
  float left[4], right[4], product[4];
} contents;

static const contents given = {{1, 2, -3, -4}, {5, 6, 7, 8}, {-1, -1, -1, -1}};
static const contents expected = {{1, 2, -3, -4}, {5, 6, 7, 8}, {19, 22, 0, 0}};

static inline pml_status create_device_on(const char *provider, pml_native_handle native,
                                          pml_device **out_device) {
  pml_instance *instance;
  assert_ok(pml_instance_create(NULL, &instance));
  pml_device_desc desc = {sizeof desc, .providers = provider, .native_device = &native};
  pml_status status = pml_device_create(instance, &desc, out_device);
  pml_release(instance);
  return status;
}

static inline const void *native_desc_of(pml_device *device, uint32_t type) {
  pml_native_handle native;
  assert_ok(pml_device_get_native_device(device, 0, &native));
  assert_int_equal(native.type, type);
  return native.desc;
}

static inline pml_compiled_operator *compile_product(pml_device *device) {
  pml_tensor plain, owned;
  assert_ok(pml_tensor_init(PML_FLOAT32, 4, (uint32_t[]){1, 1, 2, 2}, PML_FORMAT_NCHW, &plain));
  assert_ok(pml_tensor_init(PML_FLOAT32, 4, (uint32_t[]){1, 1, 2, 2}, PML_FORMAT_ANY, &owned));
  pml_operator_desc relu = {PML_OPERATOR_ACTIVATION_RELU, &(pml_activation_relu_desc){0}};
  pml_gemm_desc gemm = {&plain.desc, &owned.desc, NULL,
                        &plain.desc, .alpha = 1,  .fused_activation = &relu};
  pml_operator *op;
  pml_compiled_operator *compiled;
  assert_ok(
      pml_device_create_operator(device, &(pml_operator_desc){PML_OPERATOR_GEMM, &gemm}, &op));
  assert_ok(pml_device_compile_operator(device, op, 0, &compiled));
  pml_release(op);
  return compiled;
}

static inline pml_binding_desc bound(const pml_buffer_binding *range) {
  return (pml_binding_desc){range->buffer ? PML_BINDING_BUFFER : PML_BINDING_NONE, range};
}

static inline pml_buffer_binding new_range(pml_device *device, uint64_t size) {
  pml_buffer_binding range = {NULL, 0, size};
  if (size) assert_ok(pml_device_create_buffer(device, size, PML_HEAP_DEFAULT, &range.buffer));
  return range;
}

/* Records a dispatch, with a temporary resource of its own, and releases both arguments. */
static inline void record(pml_device *device, pml_command_list *list, void *dispatchable,
                          pml_binding_table *table) {
  pml_binding_properties properties;
  assert_ok(pml_dispatchable_get_binding_properties(dispatchable, &properties));
  pml_buffer_binding temporary = new_range(device, properties.temporary_resource_size);
  pml_binding_desc binding = bound(&temporary);
  assert_ok(pml_binding_table_bind_temporary_resource(table, &binding));
  pml_command_recorder *recorder;
  assert_ok(pml_device_create_command_recorder(device, &recorder));
  assert_ok(pml_command_recorder_record_dispatch(recorder, list, dispatchable, table));
  void *objects[] = {recorder, temporary.buffer, table, dispatchable};
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) pml_release(objects[i]);
}

static inline void record_product(pml_device *device, pml_command_list *list,
                                  pml_native_handle native_buffer) {
  pml_buffer *buffer;
  assert_ok(pml_device_wrap_native_buffer(device, &native_buffer, sizeof given, &buffer));
  pml_buffer_binding left = {buffer, offsetof(contents, left), sizeof given.left};
  pml_buffer_binding product = {buffer, offsetof(contents, product), sizeof given.product};
  pml_buffer_binding owned[3] = {[1] = {buffer, offsetof(contents, right), sizeof given.right}};

  pml_compiled_operator *compiled = compile_product(device);
  pml_binding_properties properties;
  assert_ok(pml_dispatchable_get_binding_properties(compiled, &properties));
  pml_buffer_binding kept = new_range(device, properties.persistent_resource_size);
  pml_binding_desc persistent = bound(&kept), output = bound(&product);
  pml_binding_desc weights = {PML_BINDING_BUFFER_ARRAY, &(pml_buffer_array_binding){3, owned}};

  pml_operator_initializer *initializer;
  pml_binding_table *table;
  assert_ok(pml_device_create_operator_initializer(device, 1, &compiled, &initializer));
  assert_ok(pml_device_create_binding_table(device, initializer, &table));
  assert_ok(pml_binding_table_bind_inputs(table, 1, &weights));
  assert_ok(pml_binding_table_bind_outputs(table, 1, &persistent));
  record(device, list, initializer, table);

  assert_ok(pml_device_create_binding_table(device, compiled, &table));
  assert_ok(pml_binding_table_bind_inputs(table, 3, (pml_binding_desc[3]){bound(&left)}));
  assert_ok(pml_binding_table_bind_outputs(table, 1, &output));
  assert_ok(pml_binding_table_bind_persistent_resource(table, &persistent));
  record(device, list, compiled, table);
  pml_release(kept.buffer);
  pml_release(buffer);
}

/* Submits the product in a list of PortML's own, and does not wait. The caller releases the list.
 */
static inline pml_command_list *submit_product(pml_device *device,
                                               pml_native_handle native_buffer) {
  pml_command_list *list;
  assert_ok(pml_device_create_command_list(device, &list));
  record_product(device, list, native_buffer);
  assert_ok(pml_command_list_close(list));
  assert_ok(pml_command_list_submit(list, NULL));
  return list;
}

#endif
