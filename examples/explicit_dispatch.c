/* A convolution with a fused Relu and an owned filter, through DirectML's own steps: create,
 * compile, initialize, bind, record and submit. */
#include <stdio.h>
#include <stdlib.h>

#include <portml/portml.h>

static void check(pml_status status) {
  if (status == PML_OK) return;
  fprintf(stderr, "%s: %s\n", pml_status_name(status), pml_error_message());
  exit(EXIT_FAILURE);
}

static pml_compiled_operator *compile_convolution(pml_device *device) {
  pml_tensor input, filter, output;
  check(pml_tensor_init(PML_FLOAT32, 4, (uint32_t[]){1, 1, 3, 3}, PML_FORMAT_NCHW, &input));
  check(pml_tensor_init(PML_FLOAT32, 4, (uint32_t[]){1, 1, 2, 2}, PML_FORMAT_ANY, &filter));
  check(pml_tensor_init(PML_FLOAT32, 4, (uint32_t[]){1, 1, 2, 2}, PML_FORMAT_NCHW, &output));
  const uint32_t ones[] = {1, 1}, zeros[] = {0, 0};
  pml_operator_desc relu = {PML_OPERATOR_ACTIVATION_RELU, &(pml_activation_relu_desc){0}};
  pml_convolution_desc convolution = {.input = &input.desc,
                                      .filter = &filter.desc,
                                      .output = &output.desc,
                                      .mode = PML_CONVOLUTION_MODE_CROSS_CORRELATION,
                                      .dimension_count = 2,
                                      .strides = ones,
                                      .dilations = ones,
                                      .start_padding = zeros,
                                      .end_padding = zeros,
                                      .output_padding = zeros,
                                      .group_count = 1,
                                      .fused_activation = &relu};
  pml_operator *op;
  pml_compiled_operator *compiled;
  check(pml_device_create_operator(
      device, &(pml_operator_desc){PML_OPERATOR_CONVOLUTION, &convolution}, &op));
  check(pml_device_compile_operator(device, op, 0, &compiled));
  pml_release(op);
  return compiled;
}

/* A whole new buffer, or nothing for a size of 0. `data` may be null. */
static pml_buffer_binding create_range(pml_device *device, uint64_t size, const void *data) {
  pml_buffer_binding range = {NULL, 0, size};
  if (size) check(pml_device_create_buffer(device, size, PML_HEAP_DEFAULT, &range.buffer));
  if (data) check(pml_buffer_write(range.buffer, 0, data, size));
  return range;
}

static pml_binding_desc bound(const pml_buffer_binding *range) {
  return (pml_binding_desc){range->buffer ? PML_BINDING_BUFFER : PML_BINDING_NONE, range};
}

/* Adds the temporary resource to the table, and records. The list retains what it uses. */
static void record(pml_device *device, pml_command_list *list, void *dispatchable,
                   pml_binding_table *table) {
  pml_binding_properties properties;
  check(pml_dispatchable_get_binding_properties(dispatchable, &properties));
  pml_buffer_binding temporary = create_range(device, properties.temporary_resource_size, NULL);
  pml_binding_desc binding = bound(&temporary);
  check(pml_binding_table_bind_temporary_resource(table, &binding));
  pml_command_recorder *recorder;
  check(pml_device_create_command_recorder(device, &recorder));
  check(pml_command_recorder_record_dispatch(recorder, list, dispatchable, table));
  pml_release(recorder);
  pml_release(temporary.buffer);
}

/* The initializer reads the owned filter, and writes the persistent resource. */
static void record_initialization(pml_device *device, pml_command_list *list,
                                  pml_compiled_operator *compiled, pml_binding_desc persistent) {
  const float filter[] = {3, 0, 0, -1};
  pml_buffer_binding slots[3] = {[1] = create_range(device, sizeof filter, filter)};
  pml_binding_desc inputs = {PML_BINDING_BUFFER_ARRAY, &(pml_buffer_array_binding){3, slots}};
  pml_operator_initializer *initializer;
  pml_binding_table *table;
  check(pml_device_create_operator_initializer(device, 1, &compiled, &initializer));
  check(pml_device_create_binding_table(device, initializer, &table));
  check(pml_binding_table_bind_inputs(table, 1, &inputs));
  check(pml_binding_table_bind_outputs(table, 1, &persistent));
  record(device, list, initializer, table);
  pml_release(table);
  pml_release(initializer);
  pml_release(slots[1].buffer);
}

/* The slots of the owned filter and of the absent bias stay empty. */
static void record_execution(pml_device *device, pml_command_list *list,
                             pml_compiled_operator *compiled, pml_binding_desc persistent,
                             pml_binding_desc input, pml_binding_desc output) {
  pml_binding_table *table;
  check(pml_device_create_binding_table(device, compiled, &table));
  check(pml_binding_table_bind_inputs(table, 3, (pml_binding_desc[3]){input}));
  check(pml_binding_table_bind_outputs(table, 1, &output));
  check(pml_binding_table_bind_persistent_resource(table, &persistent));
  record(device, list, compiled, table);
  pml_release(table);
}

int main(void) {
  pml_instance *instance;
  pml_device *device;
  check(pml_instance_create(NULL, &instance));
  check(pml_device_create(instance, NULL, &device));
  pml_compiled_operator *compiled = compile_convolution(device);

  const float image[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  float result[4];
  pml_binding_properties properties;
  check(pml_dispatchable_get_binding_properties(compiled, &properties));
  pml_buffer_binding persistent = create_range(device, properties.persistent_resource_size, NULL);
  pml_buffer_binding input = create_range(device, sizeof image, image);
  pml_buffer_binding output = create_range(device, sizeof result, NULL);

  pml_command_list *list;
  pml_fence *fence;
  check(pml_device_create_command_list(device, &list));
  record_initialization(device, list, compiled, bound(&persistent));
  record_execution(device, list, compiled, bound(&persistent), bound(&input), bound(&output));
  check(pml_command_list_close(list));
  check(pml_device_create_fence(device, &fence));
  check(pml_command_list_submit(list, fence));
  check(pml_fence_wait(fence, PML_WAIT_FOREVER));
  check(pml_buffer_read(output.buffer, 0, result, sizeof result));
  printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]); /* 0 0 4 6 */

  void *objects[] = {fence,    list,   output.buffer, input.buffer, persistent.buffer,
                     compiled, device, instance};
  for (size_t index = 0; index < sizeof objects / sizeof objects[0]; index++)
    pml_release(objects[index]);
  return 0;
}
