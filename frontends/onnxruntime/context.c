#include "frontends/onnxruntime/context.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/numeric.h"
#include "base/path.h"
#include "frontends/onnx/file/decode.h"
#include "frontends/onnxruntime/bundle.h"
#include "frontends/onnxruntime/describe.h"
#include "frontends/onnxruntime/path.h"

#define OPERATOR_NAME "EPContext"
#define OPERATOR_DOMAIN "com.microsoft"

/* Its bytes end in a zero that is not counted. They are null if the node lacks it. */
static pml_status read_attribute(arena *pool, const OrtNode *node, const char *name,
                                 OrtOpAttrType type, file_mapping *out_value) {
  ORT_LIST(pool, OrtOpAttr, attributes, node, Node_GetNumAttributes, Node_GetAttributes);
  *out_value = (file_mapping){0};
  for (size_t i = 0; i < attributes_count; i++) {
    const char *own;
    ORT_TRY(ort->OpAttr_GetName(attributes[i], &own));
    if (!strcmp(own, name)) return describe_bytes(pool, attributes[i], type, out_value);
  }
  return PML_OK;
}

pml_status context_recognize(const OrtNode *node, bool *out_ours) {
  const char *operator_name, *domain;
  *out_ours = false;
  ORT_TRY(ort->Node_GetOperatorType(node, &operator_name));
  ORT_TRY(ort->Node_GetDomain(node, &domain));
  if (strcmp(operator_name, OPERATOR_NAME) != 0 || strcmp(domain, OPERATOR_DOMAIN) != 0)
    return PML_OK;
  arena pool = {0};
  file_mapping source = {0};
  pml_status status = read_attribute(&pool, node, "source", ORT_OP_ATTR_STRING, &source);
  *out_ours = status == PML_OK && source.bytes && !strcmp(source.bytes, PLUGIN_NAME);
  arena_release(&pool);
  return status;
}

/* Empty for a model from bytes. */
static pml_status find_model_path(arena *pool, const OrtGraph *graph, const char **out_path) {
  const ORTCHAR_T *path;
  ORT_TRY(ort->Graph_GetModelPath(graph, &path));
  *out_path = path ? path_from_ort(pool, path) : "";
  return *out_path ? PML_OK : out_of_memory();
}

static pml_status hold_beside(const context_settings *settings, arena *pool, const OrtGraph *graph,
                              const char *name, pml_onnx_model *model, file_mapping *out_bytes) {
  const char *beside = "";
  TRY(find_model_path(pool, graph, &beside));
  if (!*beside) beside = text_string(&settings->path);
  if (!*beside)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "it lies in '%s', so open the model by its path, or set ep.context_file_path",
                    name);
  if (path_folder_length(name) || !path_is_relative(name))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "'%s' is not the name of a file beside the model",
                    name);
  const char *path = arena_format(pool, "%.*s%s", path_folder_length(beside), beside, name);
  if (!path) return out_of_memory();
  pml_status status = hold_file(model, path, UINT64_MAX, out_bytes);
  return status == PML_OK ? PML_OK : pml_fail(status, "%s: %s", path, pml_error_message());
}

static pml_status hold_bundle(const context_settings *settings, arena *pool, const OrtGraph *graph,
                              const OrtNode *node, pml_onnx_model *model, file_mapping *out_bytes) {
  file_mapping mode, contents;
  TRY(read_attribute(pool, node, "embed_mode", ORT_OP_ATTR_INT, &mode));
  TRY(read_attribute(pool, node, "ep_cache_context", ORT_OP_ATTR_STRING, &contents));
  if (!contents.size) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it is empty");
  if (mode.bytes && !*(const int64_t *)mode.bytes)
    return hold_beside(settings, pool, graph, contents.bytes, model, out_bytes);
  if (!ARENA_PUSH(&model->pool, &model->files, (file_mapping){0}) ||
      file_map_parts(1, &contents, model->files.items))
    return out_of_memory();
  *out_bytes = model->files.items[0];
  return PML_OK;
}

/* The bundle's ports are the node's, by position. The node that ONNX Runtime fuses from it may have
 * them in another order, and lacks the outputs that nothing reads. */
static pml_status arrange_ports(arena *pool, size_t own_count, const OrtValueInfo *const *own,
                                size_t wanted_count, const OrtValueInfo *const *wanted,
                                uint32_t *count, pml_onnx_port **ports) {
  const char *const *own_names, *const *wanted_names;
  lookup places = {0};
  TRY(describe_names(pool, own_count, own, &(uint32_t){0}, &own_names));
  TRY(describe_names(pool, wanted_count, wanted, &(uint32_t){0}, &wanted_names));
  pml_onnx_port *arranged = ARENA_NEW(pool, pml_onnx_port, wanted_count);
  for (uint32_t i = 0; i < own_count; i++)
    lookup_set(&places, pool, own_names[i], strlen(own_names[i]), i);
  if (pool->failed) return out_of_memory();
  for (size_t i = 0; i < wanted_count; i++) {
    uint32_t place = lookup_find(&places, wanted_names[i], strlen(wanted_names[i]));
    if (place >= *count)
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it has no place for '%s'", wanted_names[i]);
    arranged[i] = (*ports)[place];
  }
  *ports = arranged;
  *count = (uint32_t)wanted_count;
  return PML_OK;
}

static pml_status read_node(const context_settings *settings, arena *pool, const OrtGraph *graph,
                            const OrtNode *node, const OrtNode *fused, pml_onnx_model *model) {
  file_mapping bytes = {0};
  onnx_graph *own = &model->graph;
  TRY(hold_bundle(settings, pool, graph, node, model, &bytes));
  TRY(bundle_read(model, bytes));
  ORT_NODE_INPUTS(pool, inputs, node);
  ORT_NODE_OUTPUTS(pool, outputs, node);
  ORT_NODE_INPUTS(pool, given, fused);
  ORT_NODE_OUTPUTS(pool, read, fused);
  if (given_count != own->input_count)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "it takes %u inputs, and gets %zu that are distinct and not constant",
                    own->input_count, given_count);
  TRY(arrange_ports(&model->pool, inputs_count, inputs, given_count, given, &own->input_count,
                    &own->inputs));
  return arrange_ports(&model->pool, outputs_count, outputs, read_count, read, &own->output_count,
                       &own->outputs);
}

pml_status context_read(const context_settings *settings, const OrtGraph *graph,
                        const OrtNode *node, const OrtNode *fused, pml_onnx_model *model) {
  const char *name;
  ORT_TRY(ort->Node_GetName(node, &name));
  arena pool = {0};
  pml_status status = read_node(settings, &pool, graph, node, fused, model);
  arena_release(&pool);
  return status == PML_OK
             ? PML_OK
             : pml_fail(status, "the context of node '%s': %s", name, pml_error_message());
}

/* Named for its contents, so that it never replaces what another model refers to. */
static pml_status write_beside(const context_settings *settings, arena *pool, const OrtGraph *graph,
                               const bundle *made, file_mapping *out_name) {
  const char *beside = text_string(&settings->path);
  if (!*beside) TRY(find_model_path(pool, graph, &beside));
  if (!*beside)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "a model from bytes needs ep.context_file_path, or ep.context_embed_mode 1");
  int folder_length = path_folder_length(beside);
  const char *ending = strrchr(beside + folder_length, '.');
  uint64_t number;
  memcpy(&number, &made->checksum, sizeof number);
  const char *path =
      arena_format(pool, "%.*s_portml_%016" PRIx64 ".bin",
                   (int)(ending ? (size_t)(ending - beside) : strlen(beside)), beside, number);
  if (!path) return out_of_memory();
  int error = file_replace(path, made->parts.count, made->parts.items);
  if (error) return pml_fail(PML_ERROR_IO, "cannot write %s: %s", path, strerror(error));
  *out_name = (file_mapping){path + folder_length, strlen(path + folder_length)};
  return PML_OK;
}

static pml_status join_parts(arena *pool, const bundle *made, file_mapping *out_whole) {
  size_t size = file_parts_size(made->parts.count, made->parts.items);
  if (size > INT_MAX)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "a context of 2 GiB or more needs ep.context_embed_mode 0");
  char *next = arena_allocate(pool, size, 1);
  if (!next) return out_of_memory();
  *out_whole = (file_mapping){next, size};
  for (uint32_t i = 0; i < made->parts.count; next += made->parts.items[i++].size)
    if (made->parts.items[i].size)
      memcpy(next, made->parts.items[i].bytes, made->parts.items[i].size);
  return PML_OK;
}

static pml_status create_node(arena *pool, const OrtNode *fused, int64_t embeds,
                              file_mapping contents, OrtNode **out_node) {
  const char *name, *const *input_names, *const *output_names;
  ORT_TRY(ort->Node_GetName(fused, &name));
  ORT_NODE_INPUTS(pool, inputs, fused);
  ORT_NODE_OUTPUTS(pool, outputs, fused);
  TRY(describe_names(pool, inputs_count, inputs, &(uint32_t){0}, &input_names));
  TRY(describe_names(pool, outputs_count, outputs, &(uint32_t){0}, &output_names));
  const struct {
    const char *name;
    OrtOpAttrType type;
    const void *values;
    size_t count;
  } wanted[] = {{"source", ORT_OP_ATTR_STRING, PLUGIN_NAME, strlen(PLUGIN_NAME)},
                {"ep_sdk_version", ORT_OP_ATTR_STRING, pml_version(), strlen(pml_version())},
                {"partition_name", ORT_OP_ATTR_STRING, name, strlen(name)},
                {"embed_mode", ORT_OP_ATTR_INT, &embeds, 1},
                {"ep_cache_context", ORT_OP_ATTR_STRING, contents.bytes, contents.size}};
  OrtOpAttr *attributes[COUNT_OF(wanted)] = {0};
  OrtStatus *failure = NULL;
  for (size_t i = 0; !failure && i < COUNT_OF(wanted); i++)
    failure = ort->CreateOpAttr(wanted[i].name, wanted[i].values, (int)wanted[i].count,
                                wanted[i].type, &attributes[i]);
  /* It sets to null each attribute that it takes over. */
  if (!failure)
    failure = ort->GetModelEditorApi()->CreateNode(
        OPERATOR_NAME, OPERATOR_DOMAIN, name, input_names, inputs_count, output_names,
        outputs_count, attributes, COUNT_OF(wanted), out_node);
  for (size_t i = 0; i < COUNT_OF(wanted); i++) ort->ReleaseOpAttr(attributes[i]);
  return status_from_ort(failure);
}

pml_status context_write(const execution_provider *provider, const OrtGraph *graph,
                         const OrtNode *fused, pml_onnx_model *model, OrtNode **out_node) {
  const context_settings *settings = &provider->context;
  arena pool = {0};
  text saved = {0};
  bundle made = {0};
  file_mapping contents = {0};
  pml_status status = save_ahead(provider->logger, fused, model, &saved);
  if (status == PML_OK)
    status = bundle_make(model, (file_mapping){text_string(&saved), saved.size}, &pool, &made);
  if (status == PML_OK)
    status = settings->embeds ? join_parts(&pool, &made, &contents)
                              : write_beside(settings, &pool, graph, &made, &contents);
  if (status == PML_OK) status = create_node(&pool, fused, settings->embeds, contents, out_node);
  text_release(&saved);
  arena_release(&pool);
  return status;
}
