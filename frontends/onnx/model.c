#include "frontends/onnx/model.h"

#include <inttypes.h>
#include <string.h>

#include "base/numeric.h"
#include "base/try.h"

enum { DEFAULT_VARIANT_LIMIT = 16 };

pml_status read_sized(const char *noun, const void *theirs, void *out_ours, size_t size) {
  uint32_t given = *(const uint32_t *)theirs;
  if (given < sizeof given)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "struct_size is %u; set it to the struct's sizeof",
                    given);
  memset(out_ours, 0, size);
  memcpy(out_ours, theirs, MIN(given, size));
  for (size_t at = size; at < given; at++)
    if (((const char *)theirs)[at])
      return pml_fail(PML_ERROR_UNSUPPORTED,
                      "the %s sets a field that this library does not know, at byte %zu", noun, at);
  return PML_OK;
}

static pml_status read_desc(const pml_onnx_model_desc *desc, pml_onnx_model_desc *settings) {
  TRY(read_sized("model desc", desc, settings, sizeof *settings));
  if (settings->open_flags &
      ~(pml_onnx_open_flags)(PML_ONNX_OPEN_MAP_FILES | PML_ONNX_OPEN_EXACT_SHAPES))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the open flags 0x%" PRIx64 " hold an unknown one",
                    settings->open_flags);
  return PML_OK;
}

pml_status model_create(pml_device *device, const pml_onnx_model_desc *desc,
                        pml_onnx_model **out_model) {
  *out_model = NULL;
  if (!device) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the device is null");
  pml_onnx_model_desc settings = {0};
  if (desc) TRY(read_desc(desc, &settings));
  pml_onnx_model *model = MEMORY_NEW(settings.allocator, pml_onnx_model, 1);
  if (!model) return out_of_memory();
  atomic_init(&model->references, 1);
  pml_retain(device);
  model->device = device;
  model->allocator = *(settings.allocator ? settings.allocator : memory_default_allocator());
  model->pool.allocator = model->missing.allocator = &model->allocator;
  model->flags = settings.flags;
  model->open_flags = settings.open_flags;
  model->variant_limit = settings.variant_limit ? settings.variant_limit : DEFAULT_VARIANT_LIMIT;
  model->keeps_reused_variants = !settings.variant_limit;
  pml_status status = runtime_create(model);
  if (status == PML_OK)
    *out_model = model;
  else
    pml_onnx_model_close(model);
  return status;
}

static void drop_reference(void *object) {
  pml_onnx_model *model = object;
  if (atomic_fetch_sub(&model->references, 1) > 1) return;
  for (uint32_t i = 0; i < model->files.count; i++) file_unmap(&model->files.items[i]);
  text_release(&model->missing);
  arena_release(&model->pool);
  pml_allocator allocator = model->allocator;
  memory_free(&allocator, model);
}

/* A weight that had to be decoded lies in no file, and stays. */
static void drop_file_pages(void *object, const void *data, size_t size) {
  const pml_onnx_model *model = object;
  for (uint32_t i = 0; i < model->files.count; i++) {
    const file_mapping *file = &model->files.items[i];
    if ((uintptr_t)data - (uintptr_t)file->bytes < file->size)
      file_drop_pages((file_mapping){data, size});
  }
}

void pml_onnx_model_close(pml_onnx_model *model) {
  if (!model) return;
  runtime_close(model->runtime);
  for (uint32_t i = 0; i < model->constants.count; i++) pml_release(model->constants.items[i]);
  pml_release(model->device);
  drop_reference(model);
}

pml_status model_share_weight(pml_onnx_model *model, onnx_weight *weight,
                              pml_constant **out_constant) {
  if (!weight->constant) {
    if (!ARENA_PUSH(&model->pool, &model->constants, NULL)) return out_of_memory();
    TRY(pml_device_borrow_constant(
        model->device, weight->tensor.data, (size_t)pml_onnx_tensor_size(&weight->tensor),
        &(pml_lender){drop_reference, drop_file_pages, model}, &weight->constant));
    model->constants.items[model->constants.count - 1] = weight->constant;
    atomic_fetch_add(&model->references, 1);
  }
  *out_constant = weight->constant;
  return PML_OK;
}

const pml_onnx_port *pml_onnx_model_get_input(const pml_onnx_model *model, uint32_t index) {
  return model && index < model->graph.input_count ? &model->graph.inputs[index] : NULL;
}

const pml_onnx_port *pml_onnx_model_get_output(const pml_onnx_model *model, uint32_t index) {
  return model && index < model->graph.output_count ? &model->graph.outputs[index] : NULL;
}

const pml_onnx_port *pml_onnx_model_get_overridable(const pml_onnx_model *model, uint32_t index) {
  return model && index < model->graph.overridable_count ? &model->graph.overridables[index] : NULL;
}

const void *pml_onnx_model_get_file(const pml_onnx_model *model, uint32_t index, size_t *out_size) {
  if (!model || !out_size || index >= model->files.count) return NULL;
  const file_mapping *file = &model->files.items[index];
  *out_size = file->size;
  return file->size ? file->bytes : "";
}

const pml_onnx_metadata *pml_onnx_model_get_metadata(const pml_onnx_model *model) {
  return model ? &model->metadata : NULL;
}

const pml_onnx_node_info *pml_onnx_model_get_node(const pml_onnx_model *model, uint32_t index) {
  return model && index < model->graph.node_count ? &model->graph.nodes[index].info : NULL;
}

static bool add_name(lookup *names, arena *pool, const char *name) {
  return !*name || lookup_set(names, pool, name, strlen(name), 0);
}

static pml_status check_value_names(const onnx_graph *graph, arena *scratch, uint32_t count,
                                    const char *const *names) {
  lookup values = {0};
  for (uint32_t i = 0; i < graph->input_count; i++)
    add_name(&values, scratch, graph->inputs[i].name);
  for (uint32_t i = 0; i < graph->weight_count; i++)
    add_name(&values, scratch, graph->weights[i].name);
  for (uint32_t i = 0; i < graph->node_count; i++)
    for (uint32_t slot = 0; slot < graph->nodes[i].info.output_count; slot++)
      add_name(&values, scratch, graph->nodes[i].info.outputs[slot]);
  if (scratch->failed) return out_of_memory();
  for (uint32_t i = 0; i < count; i++)
    if (!names[i] || lookup_find(&values, names[i], strlen(names[i])) == PML_NONE)
      return pml_fail(PML_ERROR_NOT_FOUND, "the model has no value named '%s'",
                      names[i] ? names[i] : "");
  return PML_OK;
}

pml_status graph_select_outputs(onnx_graph *graph, arena *pool, uint32_t count,
                                const char *const *names) {
  arena scratch = {.allocator = pool->allocator};
  pml_status status = check_value_names(graph, &scratch, count, names);
  arena_release(&scratch);
  TRY(status);
  pml_onnx_port *ports = ARENA_NEW(pool, pml_onnx_port, count);
  if (!ports) return out_of_memory();
  for (uint32_t i = 0; i < count; i++) {
    const pml_onnx_port *declared = find_port(graph->output_count, graph->outputs, names[i]);
    ports[i] =
        declared ? *declared : (pml_onnx_port){arena_copy_string(pool, names[i]), .rank = PML_NONE};
    if (!ports[i].name) return out_of_memory();
  }
  graph->outputs = ports;
  graph->output_count = count;
  return PML_OK;
}

pml_status pml_onnx_model_select_outputs(pml_onnx_model *model, uint32_t count,
                                         const char *const *names) {
  if (!model || !count || !names)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "selecting outputs needs a model and a name");
  TRY(graph_select_outputs(&model->graph, &model->pool, count, names));
  runtime_reset(model->runtime);
  return PML_OK;
}
