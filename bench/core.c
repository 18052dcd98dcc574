/* What the library itself costs: a submission, and compiling very large graphs.
 * Usage: bench_core [PROVIDER]. Exits with 1 if the CPU provider misses a target. */
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "base/system.h"
#include "bench/large_graphs.h"

static void check(pml_status status) {
  if (status == PML_OK) return;
  fprintf(stderr, "%s\n", pml_error_message());
  exit(EXIT_FAILURE);
}

enum { ELEMENTS = 16 };

static pml_command_list *record(pml_device *device, void *target, pml_binding_table *table) {
  pml_command_recorder *recorder;
  pml_command_list *list;
  check(pml_device_create_command_recorder(device, &recorder));
  check(pml_device_create_command_list(device, &list));
  check(pml_command_recorder_record_dispatch(recorder, list, target, table));
  check(pml_command_list_close(list));
  pml_release(recorder);
  pml_release(table);
  pml_release(target);
  return list;
}

/* A closed list of sum = sum + step. */
static pml_command_list *record_add(pml_device *device, pml_buffer *sum, pml_buffer *step) {
  pml_tensor tensor;
  pml_operator *op;
  pml_compiled_operator *compiled;
  pml_operator_initializer *initializer;
  pml_binding_table *table;
  check(pml_tensor_init(PML_FLOAT32, 1, (uint32_t[]){ELEMENTS}, PML_FORMAT_DENSE, &tensor));
  const pml_binary_desc add = {&tensor.desc, &tensor.desc, &tensor.desc};
  check(pml_device_create_operator(device,
                                   &(pml_operator_desc){PML_OPERATOR_ELEMENT_WISE_ADD, &add}, &op));
  check(pml_device_compile_operator(device, op, 0, &compiled));
  pml_release(op);
  check(pml_device_create_operator_initializer(device, 1, &compiled, &initializer));
  check(pml_device_create_binding_table(device, initializer, &table));
  pml_command_list *setup = record(device, initializer, table);
  check(pml_command_list_submit(setup, NULL));
  pml_release(setup);

  const pml_binding_desc bindings[] = {
      {PML_BINDING_BUFFER, &(pml_buffer_binding){sum, 0, pml_buffer_size(sum)}},
      {PML_BINDING_BUFFER, &(pml_buffer_binding){step, 0, pml_buffer_size(step)}}};
  check(pml_device_create_binding_table(device, compiled, &table));
  check(pml_binding_table_bind_inputs(table, 2, bindings));
  check(pml_binding_table_bind_outputs(table, 1, bindings));
  return record(device, compiled, table);
}

static pml_buffer *buffer_of(pml_device *device, float value) {
  float values[ELEMENTS];
  pml_buffer *buffer;
  for (int i = 0; i < ELEMENTS; i++) values[i] = value;
  check(pml_device_create_buffer(device, sizeof values, PML_HEAP_DEFAULT, &buffer));
  check(pml_buffer_write(buffer, 0, values, sizeof values));
  return buffer;
}

static int compare_times(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool time_submissions(pml_device *device) {
  enum { BATCHES = 101, BATCH = 200, TARGET_NS = 1000 };
  pml_buffer *sum = buffer_of(device, 0), *step = buffer_of(device, 1);
  pml_command_list *list = record_add(device, sum, step);
  pml_fence *fence;
  uint64_t times[BATCHES];
  check(pml_device_create_fence(device, &fence));
  for (int batch = 0; batch < BATCHES; batch++) {
    uint64_t start = system_time_ns();
    for (int i = 0; i < BATCH; i++) {
      check(pml_command_list_submit(list, fence));
      check(pml_fence_wait(fence, PML_WAIT_FOREVER));
    }
    times[batch] = system_time_ns() - start;
  }
  float last;
  check(pml_buffer_read(sum, (ELEMENTS - 1) * sizeof last, &last, sizeof last));
  if (last != BATCHES * BATCH) check(pml_fail(PML_ERROR_PROVIDER, "the sum is wrong"));
  void *objects[] = {fence, list, sum, step};
  for (size_t i = 0; i < COUNT_OF(objects); i++) pml_release(objects[i]);
  qsort(times, BATCHES, sizeof *times, compare_times);
  uint64_t median = times[BATCHES / 2] / BATCH;
  printf("submit and wait, %d-element Add: %u ns\n", ELEMENTS, (unsigned)median);
  return median < TARGET_NS;
}

static double seconds_to_compile(pml_device *device, graph_form form, uint32_t node_count) {
  pml_builder *builder;
  pml_graph *graph;
  pml_compiled_operator *compiled;
  check(pml_device_create_builder(device, &builder));
  add_large_graph(builder, form, node_count);
  check(pml_builder_finish(builder, &graph));
#ifdef __GLIBC__
  malloc_trim(0); /* or a small graph would get its pages warm from the one before */
#endif
  uint64_t start = system_time_ns();
  check(pml_device_compile_graph(device, pml_graph_get_desc(graph), 0, &compiled));
  double seconds = (double)(system_time_ns() - start) * 1e-9;
  pml_release(compiled);
  pml_release(graph);
  pml_release(builder);
  return seconds;
}

static bool time_compilations(pml_device *device) {
  enum { TARGET_SECONDS = 5 };
  bool met = true;
  printf("%-18s %12s %14s %6s\n", "compile", "10,000 nodes", "100,000 nodes", "ratio");
  for (graph_form form = 0; form < FORM_COUNT; form++) {
    double small = seconds_to_compile(device, form, 10000),
           large = seconds_to_compile(device, form, 100000);
    printf("  %-16s %10.3f s %12.3f s %6.1f\n", graph_form_names[form], small, large,
           large / small);
    fflush(stdout);
    met &= large < TARGET_SECONDS;
  }
  return met;
}

int main(int count, char **arguments) {
  const pml_device_desc desc = {sizeof desc, PML_DEVICE_NO_FALLBACK,
                                count > 1 ? arguments[1] : "cpu"};
  pml_instance *instance;
  pml_device *device;
  check(pml_instance_create(NULL, &instance));
  check(pml_device_create(instance, &desc, &device));
  bool met = time_submissions(device);
  met &= time_compilations(device);
  pml_release(device);
  pml_release(instance);
  return !met && !strcmp(desc.providers, "cpu");
}
