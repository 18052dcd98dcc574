#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/shape.h"
#include "conformance/random.h"

enum { LARGEST_BLOCK = 8 << 20, LARGEST_PORT = 1 << 18, MOST_WORK = 4 << 20 };

void fuzz_report(const char *condition, const char *file, int line) {
  fprintf(stderr, "%s:%d: %s does not hold. The last message: %s\n", file, line, condition,
          pml_error_message());
  abort();
}

bool accepted(pml_status status) {
  INSIST(status == PML_OK || *pml_error_message());
  INSIST(status != PML_ERROR_PROVIDER && status != PML_ERROR_DEVICE_REMOVED);
  return status == PML_OK;
}

static char *folder, *path;

static void remove_file(void) {
  remove(path);
  remove(folder);
}

const char *fuzz_file(const uint8_t *data, size_t size) {
  if (!folder) {
    const char *parent = getenv("TMPDIR");
    INSIST(asprintf(&folder, "%s/portml-fuzz-XXXXXX", parent ? parent : "/tmp") > 0 &&
           mkdtemp(folder));
    INSIST(asprintf(&path, "%s/input", folder) > 0);
    atexit(remove_file);
  }
  remove(path);
  FILE *file = fopen(path, "wb");
  INSIST(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
  return path;
}

static void *allocate_modestly(void *user_data, size_t size, size_t alignment) {
  (void)user_data;
  return size > LARGEST_BLOCK ? NULL : memory_allocate(NULL, size, alignment);
}

static void free_block(void *user_data, void *memory) {
  (void)user_data;
  memory_free(NULL, memory);
}

const pml_allocator modest_allocator = {NULL, allocate_modestly, free_block};

pml_device *fuzz_device(void) {
  static pml_device *device;
  if (device) return device;
  pml_instance_desc instance_desc = {sizeof instance_desc, PML_INSTANCE_KEEP_LOADED,
                                     &modest_allocator};
  pml_device_desc desc = {sizeof desc, .providers = "cpu", .option_count = 1,
                          .options = &(pml_option){"cpu", "threads", "1"}};
  pml_instance *instance;
  INSIST(pml_instance_create(&instance_desc, &instance) == PML_OK);
  INSIST(pml_device_create(instance, &desc, &device) == PML_OK);
  pml_release(instance);
  return device;
}

bool is_light(pml_compiled_operator *compiled) {
  pml_partition_info partition = {sizeof partition};
  pml_kernel_info kernel = {sizeof kernel};
  uint64_t work = 0;
  for (uint32_t p = 0; pml_compiled_operator_get_partition(compiled, p, &partition) == PML_OK; p++)
    for (uint32_t k = 0; pml_compiled_operator_get_kernel(compiled, p, k, &kernel) == PML_OK; k++)
      work = saturating_add(work, saturating_add(kernel.flops, kernel.bytes));
  return work <= MOST_WORK;
}

/* Comparisons in here would only mislead the fuzzer. */
#ifdef __clang__
__attribute__((no_sanitize("coverage")))
#endif
void *
noise(uint64_t size, pml_data_type type, uint64_t seed) {
  uint8_t *bytes = malloc(MAX(size, 1));
  INSIST(bytes);
  dice r = {seed};
  if (data_type_in(type, PML_4_BIT_TYPES)) type = PML_UINT8;
  for (size_t at = 0, step = data_type_size(type); at < size; at += step) {
    pml_scalar value = {.uint64 = roll(&r)};
    if (seed % 2 == 0) value = scalar_from_double(type, (double)(value.uint64 % 4));
    memcpy(bytes + at, value.bytes, MIN(step, size - at));
  }
  return bytes;
}

static uint64_t port_size(const pml_graph_port *port) {
  return port->tensor ? port->tensor->desc->total_size_in_bytes : 0;
}

static bool has_small_tensors(const pml_graph_desc *desc) {
  for (uint32_t i = 0; i < desc->node_count; i++) {
    if (desc->nodes[i].type != PML_GRAPH_NODE_OPERATOR) continue;
    const pml_operator_desc *op =
        pml_operator_get_desc(((const pml_operator_graph_node_desc *)desc->nodes[i].desc)->op);
    uint32_t inputs = pml_operator_desc_input_count(op);
    for (uint32_t slot = 0; slot < inputs + pml_operator_desc_output_count(op); slot++) {
      const pml_tensor_desc *tensor = slot < inputs ? pml_operator_desc_input(op, slot)
                                                    : pml_operator_desc_output(op, slot - inputs);
      if (tensor &&
          MAX(tensor->desc->total_size_in_bytes, tensor_element_count(tensor->desc)) > LARGEST_PORT)
        return false;
    }
  }
  return true;
}

static void run_graph(pml_graph *graph, uint64_t seed) {
  const pml_graph_desc *desc = pml_graph_get_desc(graph);
  uint32_t count = desc->input_count + desc->output_count;
  void **memory = calloc(count, sizeof *memory);
  INSIST(memory);
  for (uint32_t i = 0; i < count; i++) {
    const pml_graph_port *port = i < desc->input_count
                                     ? pml_graph_get_input(graph, i)
                                     : pml_graph_get_output(graph, i - desc->input_count);
    if (port->tensor && port_size(port) <= LARGEST_PORT)
      memory[i] = noise(port_size(port), port->tensor->desc->data_type, seed + 2 * i);
  }
  pml_session *session;
  if (accepted(pml_session_create(graph, 0, (const void *const *)memory, &session)) &&
      is_light(pml_session_get_compiled_operator(session)))
    accepted(pml_session_run(session, (const void *const *)memory, memory + desc->input_count));
  pml_release(session);
  for (uint32_t i = 0; i < count; i++) free(memory[i]);
  free(memory);
}

void exercise_graph(pml_graph *graph, uint64_t seed) {
  if (has_small_tensors(pml_graph_get_desc(graph))) {
    run_graph(graph, seed);
    return;
  }
  pml_compiled_operator *compiled;
  accepted(pml_device_compile_graph(fuzz_device(), pml_graph_get_desc(graph), 0, &compiled));
  pml_release(compiled);
}
