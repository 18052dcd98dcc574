#include "frontends/cli/model.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/shape.h"

const cli_option execution_options[] = {
    {"half", NULL, "Let float16 operators compute in half precision"},
    {"reduced-precision", NULL, "Let float32 products round their operands to bfloat16"},
    {"plain-kernels", NULL, "Use no matrix units and no Winograd convolution"},
    {"map-files", NULL, "Use an ONNX model's files in place; they must not change"},
    {0}};

pml_execution_flags model_flags(const cli *run) {
  return (cli_value(run, "half") ? PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION : 0) |
         (cli_value(run, "reduced-precision") ? PML_EXECUTION_ALLOW_REDUCED_PRECISION : 0) |
         (cli_value(run, "plain-kernels") ? PML_EXECUTION_DISABLE_META_COMMANDS : 0);
}

/* No ONNX file starts like a JSON object. */
static bool is_json(const char *path, file_mapping file) {
  const char *extension = strrchr(path, '.'), *at = file.bytes, *end = at + file.size;
  while (at < end && *at && strchr("\xef\xbb\xbf \t\r\n", *at)) at++;
  return (at < end && *at == '{') || (extension && strcmp(extension, ".json") == 0);
}

static const pml_graph_port *graph_port(const model *opened, const model_side *side,
                                        uint32_t index) {
  return (side == &opened->inputs ? pml_graph_get_input : pml_graph_get_output)(opened->own_graph,
                                                                                index);
}

static bool find_port(const model *opened, const model_side *side, uint32_t index,
                      pml_onnx_port *out_port) {
  if (opened->onnx) {
    const pml_onnx_port *port =
        (side == &opened->inputs ? pml_onnx_model_get_input
                                 : pml_onnx_model_get_output)(opened->onnx, index);
    if (port) *out_port = *port;
    return port;
  }
  const pml_graph_port *port = graph_port(opened, side, index);
  if (!port) return false;
  host_tensor tensor = port->tensor ? tensor_of_desc(port->tensor->desc) : (host_tensor){0};
  *out_port = port_of_tensor(port->name, &tensor);
  return true;
}

static pml_status list_ports(model *opened, model_side *side) {
  arena *pool = &opened->run->pool;
  for (pml_onnx_port port; find_port(opened, side, side->count, &port);) side->count++;
  side->ports = ARENA_NEW(pool, pml_onnx_port, side->count);
  side->tensors = ARENA_NEW(pool, host_tensor, side->count);
  side->memory = ARENA_NEW(pool, void *, side->count);
  side->room = ARENA_NEW(pool, uint64_t, side->count);
  if (pool->failed) return cli_allocated(NULL);
  for (uint32_t index = 0; index < side->count; index++) {
    pml_onnx_port *port = &side->ports[index];
    find_port(opened, side, index, port);
    if (port->flags & PML_ONNX_PORT_SEQUENCE)
      return pml_fail(PML_ERROR_UNSUPPORTED,
                      "'%s' is a sequence, which only the C and Python interfaces can pass",
                      port->name);
    if (!*port->name) TRY(cli_allocated(port->name = arena_format(pool, "%u", index)));
  }
  return PML_OK;
}

static pml_status open_graph(pml_device *device, const char *path, pml_graph **out_graph) {
  enum { LARGEST_GRAPH = 512 << 20 }; /* that pml_graph_from_json takes */
  arena scratch = {0};
  file_mapping file;
  int error = file_read(&scratch, path, LARGEST_GRAPH, &file);
  pml_status status = error == EFBIG
                          ? pml_fail(PML_ERROR_INVALID_ARGUMENT,
                                     "%s is too large: the limit is %d bytes", path, LARGEST_GRAPH)
                          : cli_file_result(error, "read", path);
  if (status == PML_OK)
    status = cli_within(pml_graph_from_json(device, file.bytes, file.size, out_graph), path);
  arena_release(&scratch);
  return status;
}

pml_status model_open(cli *run, pml_device *device, pml_execution_flags flags, model *out_model) {
  *out_model =
      (model){run, device, flags, .observe = segment_list_observe, &out_model->segments, {run}};
  const char *path = run->operand;
  char start[4096];
  size_t size = sizeof start;
  TRY(cli_file_result(file_peek(path, start, &size), "read", path));
  pml_onnx_model_desc desc = {
      sizeof desc, flags, .open_flags = cli_value(run, "map-files") ? PML_ONNX_OPEN_MAP_FILES : 0};
  TRY(is_json(path, (file_mapping){start, size})
          ? open_graph(device, path, &out_model->own_graph)
          : pml_onnx_model_open(device, path, &desc, &out_model->onnx));
  TRY(list_ports(out_model, &out_model->inputs));
  return list_ports(out_model, &out_model->outputs);
}

pml_status model_select_outputs(model *opened, uint32_t count, const char *const *names) {
  TRY(pml_onnx_model_select_outputs(opened->onnx, count, names));
  opened->outputs = (model_side){0};
  return list_ports(opened, &opened->outputs);
}

void model_close(model *opened) {
  pml_onnx_model_close(opened->onnx);
  pml_release(opened->session);
  pml_release(opened->own_graph);
  *opened = (model){0};
}

static pml_status note_forms(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                             void **out_memory) {
  (void)out_memory;
  model *bound = user_data;
  for (uint32_t index = 0; index < count; index++) bound->outputs.tensors[index] = forms[index];
  return PML_OK;
}

static pml_status place_outputs(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                void **out_memory) {
  model *bound = user_data;
  model_side *outputs = &bound->outputs;
  for (uint32_t index = 0; index < count; index++) {
    uint64_t size = pml_onnx_tensor_size(&forms[index]), *room = &outputs->room[index];
    if (size > *room || !outputs->memory[index]) {
      *room = MAX(size, 2 * *room);
      TRY(allocate_bytes(&bound->run->pool, *room, &outputs->memory[index]));
    }
    outputs->tensors[index] = forms[index];
    outputs->tensors[index].data = out_memory[index] = outputs->memory[index];
  }
  return PML_OK;
}

static void tell_observer(void *user_data, const pml_onnx_segment_info *info) {
  const model *bound = user_data;
  if (bound->observe) bound->observe(bound->observer, info);
}

static pml_status show_graph(model *bound) {
  if (!bound->observe) return PML_OK;
  tell_observer(bound, &(pml_onnx_segment_info){.graph = bound->own_graph,
                                                pml_session_get_compiled_operator(bound->session),
                                                ""});
  return bound->run->pool.failed ? cli_allocated(NULL) : PML_OK;
}

pml_status model_run_onnx(model *opened, pml_onnx_run_desc desc, pml_onnx_array **out_arrays) {
  desc.struct_size = sizeof desc;
  desc.input_count = opened->inputs.count;
  desc.observe = tell_observer;
  desc.user_data = opened;
  TRY(pml_onnx_model_run(opened->onnx, &desc, out_arrays));
  return opened->run->pool.failed ? cli_allocated(NULL) : PML_OK;
}

/* Lays an input out in the graph's strides, which may give several elements one address. */
static pml_status spread_input(model *opened, uint32_t index, const pml_buffer_tensor_desc *desc) {
  const host_tensor *input = &opened->inputs.tensors[index];
  void **memory = &opened->inputs.memory[index], *seen;
  TRY(allocate_bytes(&opened->run->pool, tensor_span_bytes(desc), memory));
  TRY(allocate_bytes(&opened->run->pool, pml_onnx_tensor_size(input), &seen));
  tensor_copy(input, *memory, desc->strides, input->data, NULL);
  tensor_copy(input, seen, NULL, *memory, desc->strides);
  if (memcmp(seen, input->data, pml_onnx_tensor_size(input)) == 0) return PML_OK;
  return pml_fail(
      PML_ERROR_INVALID_ARGUMENT,
      "input '%s': the graph's strides give several elements one address, and their values differ",
      opened->inputs.ports[index].name);
}

static pml_status allocate_output(model *opened, uint32_t index,
                                  const pml_buffer_tensor_desc *desc) {
  void **memory = &opened->outputs.memory[index];
  opened->outputs.tensors[index] = tensor_of_desc(desc);
  TRY(tensor_allocate(&opened->run->pool, &opened->outputs.tensors[index], memory));
  return desc->strides ? allocate_bytes(&opened->run->pool, tensor_span_bytes(desc), memory)
                       : PML_OK;
}

static pml_status prepare_graph(model *opened) {
  for (uint32_t index = 0; index < opened->inputs.count; index++) {
    const pml_tensor_desc *tensor = graph_port(opened, &opened->inputs, index)->tensor;
    if (tensor && tensor->desc->strides) TRY(spread_input(opened, index, tensor->desc));
  }
  for (uint32_t index = 0; index < opened->outputs.count; index++) {
    const pml_tensor_desc *tensor = graph_port(opened, &opened->outputs, index)->tensor;
    if (tensor) TRY(allocate_output(opened, index, tensor->desc));
  }
  return pml_session_create(opened->own_graph, opened->flags,
                            (const void *const *)opened->inputs.memory, &opened->session);
}

pml_status model_bind(model *opened, host_tensor *inputs) {
  opened->inputs.tensors = inputs;
  for (uint32_t index = 0; index < opened->inputs.count; index++)
    opened->inputs.memory[index] = (void *)inputs[index].data;
  return opened->onnx ? PML_OK : prepare_graph(opened);
}

pml_status model_compile(model *bound, pml_onnx_run_flags flags) {
  if (!bound->onnx) return show_graph(bound);
  pml_onnx_run_desc desc = {.flags = flags | PML_ONNX_RUN_COMPILE_ONLY,
                            .inputs = bound->inputs.tensors,
                            .place_outputs = note_forms};
  return model_run_onnx(bound, desc, NULL);
}

pml_status model_execute(model *bound) {
  if (bound->onnx)
    return model_run_onnx(
        bound, (pml_onnx_run_desc){.inputs = bound->inputs.tensors, .place_outputs = place_outputs},
        NULL);
  TRY(show_graph(bound));
  return pml_session_run(bound->session, (const void *const *)bound->inputs.memory,
                         bound->outputs.memory);
}

pml_status model_evaluate(model *bound) {
  TRY(model_execute(bound));
  const model_side *outputs = &bound->outputs;
  for (uint32_t index = 0; index < outputs->count; index++) {
    const host_tensor *output = &outputs->tensors[index];
    if (output->data != outputs->memory[index])
      tensor_copy(output, (void *)output->data, NULL, outputs->memory[index],
                  graph_port(bound, outputs, index)->tensor->desc->strides);
  }
  return PML_OK;
}

pml_status model_use(cli *run, bool generate_inputs, pml_status (*use)(model *bound)) {
  pml_device *device;
  TRY(cli_create_device(run, cli_value(run, "provider"), &device));
  model opened;
  host_tensor *inputs = NULL;
  pml_status status = model_open(run, device, model_flags(run), &opened);
  if (status == PML_OK) status = model_read_inputs(&opened, generate_inputs, &inputs);
  if (status == PML_OK) status = model_bind(&opened, inputs);
  if (status == PML_OK) status = use(&opened);
  model_close(&opened);
  return status;
}
