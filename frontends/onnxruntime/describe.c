#include "frontends/onnxruntime/describe.h"

#include <inttypes.h>
#include <string.h>

#include "base/numeric.h"
#include "base/shape.h"

enum { WEIGHT_ALIGNMENT = 64 };

typedef ARENA_LIST(onnx_graph *) graph_list;

/* One for each graph. */
typedef struct describer {
  arena *pool;
  graph_list *graphs; /* all of the model's */
  bool is_body;       /* the constants of outer graphs are then theirs to hold */
  lookup weight_names;
  ARENA_LIST(onnx_weight) weights;
} describer;

static pml_status describe_form(const OrtTensorTypeAndShapeInfo *info, pml_onnx_tensor *tensor) {
  ONNXTensorElementDataType code;
  size_t rank;
  int64_t sizes[PML_MAX_RANK];
  ORT_TRY(ort->GetTensorElementType(info, &code));
  ORT_TRY(ort->GetDimensionsCount(info, &rank));
  element_type type = element_type_from_onnx(code);
  if (!type)
    return pml_fail(PML_ERROR_UNSUPPORTED, "type %s is not supported", onnx_type_name(code));
  if (rank > PML_MAX_RANK)
    return pml_fail(PML_ERROR_UNSUPPORTED, "rank %zu is not supported", rank);
  ORT_TRY(ort->GetDimensions(info, sizes, rank));
  *tensor = (pml_onnx_tensor){storage_of(type), type == BOOLEAN, (uint32_t)rank};
  for (size_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] > UINT32_MAX)
      return pml_fail(PML_ERROR_UNSUPPORTED, "size %" PRId64 " is not supported", sizes[axis]);
    tensor->sizes[axis] = sizes[axis] < 0 ? 1 : (uint32_t)sizes[axis];
  }
  return PML_OK;
}

static pml_status declared_info(const OrtValueInfo *value,
                                const OrtTensorTypeAndShapeInfo **out_info) {
  const OrtTypeInfo *type;
  ONNXType kind;
  ORT_TRY(ort->GetValueInfoTypeInfo(value, &type));
  ORT_TRY(ort->GetOnnxTypeFromTypeInfo(type, &kind));
  if (kind != ONNX_TYPE_TENSOR)
    return pml_fail(PML_ERROR_UNSUPPORTED, "values other than dense tensors are not supported");
  return status_from_ort(ort->CastTypeInfoToTensorInfo(type, out_info));
}

pml_status describe_declaration(const OrtValueInfo *value, pml_onnx_tensor *out_tensor) {
  const OrtTensorTypeAndShapeInfo *info = NULL;
  TRY(declared_info(value, &info));
  return describe_form(info, out_tensor);
}

bool has_unknown_rank(UNUSED const OrtValueInfo *value) {
#if ORT_API_VERSION >= 24
  const OrtTensorTypeAndShapeInfo *info = NULL;
  return ort_minor_version >= 24 && declared_info(value, &info) == PML_OK &&
         !ort->TensorTypeAndShape_HasShape(info);
#else
  return false;
#endif
}

pml_status describe_fixed_declaration(const OrtValueInfo *value, pml_onnx_tensor *out_tensor) {
  const OrtTensorTypeAndShapeInfo *info = NULL;
  const char *name;
  int64_t sizes[PML_MAX_RANK];
  TRY(declared_info(value, &info));
  TRY(describe_form(info, out_tensor));
  ORT_TRY(ort->GetDimensions(info, sizes, out_tensor->rank));
  ORT_TRY(ort->GetValueInfoName(value, &name));
  for (uint32_t axis = 0; axis < out_tensor->rank; axis++)
    if (sizes[axis] < 0)
      return pml_fail(PML_ERROR_UNSUPPORTED, "axis %u of '%s' has no fixed size", axis, name);
  return PML_OK;
}

pml_status fill_elements(arena *pool, pml_onnx_tensor *tensor, int64_t value) {
  uint64_t count = shape_element_count(tensor->rank, tensor->sizes);
  size_t width = data_type_size(tensor->type);
  pml_scalar element = scalar_from_int64(tensor->type, value);
  char *elements = arena_allocate(pool, count, width);
  if (!elements) return out_of_memory();
  for (size_t i = 0; i < count; i++) memcpy(elements + i * width, &element, width);
  tensor->data = elements;
  return PML_OK;
}

pml_status describe_value(const OrtValue *value, pml_onnx_tensor *out_tensor) {
  OrtTensorTypeAndShapeInfo *info;
  ORT_TRY(ort->GetTensorTypeAndShape(value, &info));
  pml_status status = describe_form(info, out_tensor);
  ort->ReleaseTensorTypeAndShapeInfo(info);
  TRY(status);
  return status_from_ort(ort->GetTensorData(value, &out_tensor->data));
}

pml_status list_bodies(arena *pool, const OrtNode *node, node_bodies *out_bodies) {
  size_t count;
  ORT_TRY(ort->Node_GetNumSubgraphs(node, &count));
  *out_bodies = (node_bodies){count, ARENA_NEW(pool, const OrtGraph *, count),
                              ARENA_NEW(pool, const char *, count)};
  if (pool->failed) return out_of_memory();
  return status_from_ort(
      ort->Node_GetSubgraphs(node, out_bodies->graphs, count, out_bodies->names));
}

/* Replaces a string of ONNX Runtime's, which lasts only for the call, with a copy. */
static pml_status keep_string(arena *pool, const char **string) {
  *string = arena_copy_string(pool, *string ? *string : "");
  return *string ? PML_OK : out_of_memory();
}

pml_status describe_names(arena *pool, size_t count, const OrtValueInfo *const *values,
                          uint32_t *out_count, const char *const **out_names) {
  const char **names = ARENA_NEW(pool, const char *, count);
  if (!names) return out_of_memory();
  for (size_t i = 0; i < count; i++) {
    if (values[i]) ORT_TRY(ort->GetValueInfoName(values[i], &names[i]));
    TRY(keep_string(pool, &names[i]));
  }
  *out_count = (uint32_t)count;
  *out_names = names;
  return PML_OK;
}

static pml_status note_weight(describer *d, const OrtValueInfo *input) {
  bool constant = false, outer = false;
  const char *name;
  if (input) ORT_TRY(ort->ValueInfo_IsConstantInitializer(input, &constant));
  if (constant && d->is_body) ORT_TRY(ort->ValueInfo_IsFromOuterScope(input, &outer));
  if (!constant || outer) return PML_OK;
  ORT_TRY(ort->GetValueInfoName(input, &name));
  if (lookup_find(&d->weight_names, name, strlen(name)) != PML_NONE) return PML_OK;
  TRY(keep_string(d->pool, &name));
  const OrtValue *value;
  onnx_weight weight = {name};
  ORT_TRY(ort->ValueInfo_GetInitializerValue(input, &value));
  TRY(describe_value(value, &weight.tensor));
  if (!lookup_set(&d->weight_names, d->pool, name, strlen(name), 0) ||
      !ARENA_PUSH(d->pool, &d->weights, weight))
    return out_of_memory();
  return PML_OK;
}

static pml_status describe_tensor_attribute(arena *pool, const OrtOpAttr *source,
                                            onnx_attribute *attribute) {
  OrtValue *value;
  attribute->tensor = ARENA_NEW(pool, onnx_weight, 1);
  if (!attribute->tensor) return out_of_memory();
  ORT_TRY(ort->OpAttr_GetTensorAttributeAsOrtValue(source, &value));
  pml_onnx_tensor *tensor = &attribute->tensor->tensor;
  pml_status status = describe_value(value, tensor);
  if (status == PML_OK)
    tensor->data = arena_copy(pool, tensor->data, pml_onnx_tensor_size(tensor), 1);
  ort->ReleaseValue(value);
  return pool->failed ? out_of_memory() : status;
}

/* A list's strings each end in a zero. */
static pml_status split_strings(arena *pool, const char *bytes, size_t size,
                                onnx_attribute *attribute) {
  ARENA_LIST(const char *) strings = {0};
  for (size_t at = 0; at < size; at += strlen(bytes + at) + 1)
    if (!ARENA_PUSH(pool, &strings, bytes + at)) return out_of_memory();
  attribute->count = strings.count;
  attribute->strings = strings.items;
  return PML_OK;
}

pml_status describe_bytes(arena *pool, const OrtOpAttr *source, OrtOpAttrType type,
                          file_mapping *out_bytes) {
  size_t size = 0;
  /* With no room, this fails and gives the size. */
  ort->ReleaseStatus(ort->ReadOpAttr(source, type, NULL, 0, &size));
  void *bytes = arena_allocate(pool, size + 1, 1);
  if (!bytes) return out_of_memory();
  if (size) ORT_TRY(ort->ReadOpAttr(source, type, bytes, size, &size));
  *out_bytes = (file_mapping){bytes, size};
  return PML_OK;
}

static pml_status describe_attribute(arena *pool, const OrtOpAttr *source,
                                     onnx_attribute *attribute) {
  static const onnx_attribute_kind kinds[] = {
      [ORT_OP_ATTR_INT] = ONNX_INT,       [ORT_OP_ATTR_INTS] = ONNX_INTS,
      [ORT_OP_ATTR_FLOAT] = ONNX_FLOAT,   [ORT_OP_ATTR_FLOATS] = ONNX_FLOATS,
      [ORT_OP_ATTR_STRING] = ONNX_STRING, [ORT_OP_ATTR_STRINGS] = ONNX_STRINGS,
      [ORT_OP_ATTR_GRAPH] = ONNX_GRAPH,   [ORT_OP_ATTR_TENSOR] = ONNX_TENSOR};
  OrtOpAttrType type;
  ORT_TRY(ort->OpAttr_GetName(source, &attribute->name));
  TRY(keep_string(pool, &attribute->name));
  ORT_TRY(ort->OpAttr_GetType(source, &type));
  attribute->kind = type <= ORT_OP_ATTR_TENSOR ? kinds[type] : 0;
  if (!attribute->kind)
    return pml_fail(PML_ERROR_UNSUPPORTED, "attribute '%s' is of a kind that is not supported",
                    attribute->name);
  if (type == ORT_OP_ATTR_GRAPH) return PML_OK;
  if (type == ORT_OP_ATTR_TENSOR) return describe_tensor_attribute(pool, source, attribute);
  file_mapping value = {""};
  TRY(describe_bytes(pool, source, type, &value));
  attribute->holds_zero_bytes = type == ORT_OP_ATTR_STRING && strlen(value.bytes) < value.size;
  if (type == ORT_OP_ATTR_STRING)
    return split_strings(pool, value.bytes, strlen(value.bytes) + 1, attribute);
  if (type == ORT_OP_ATTR_STRINGS) return split_strings(pool, value.bytes, value.size, attribute);
  bool reals = type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS;
  attribute->count = (uint32_t)(value.size / (reals ? sizeof(float) : sizeof(int64_t)));
  attribute->integers = value.bytes;
  return PML_OK;
}

static pml_status describe_body(const describer *outer, const OrtGraph *source, onnx_graph *graph);

/* Fills in an attribute that holds a graph. */
static pml_status find_body(const describer *d, const OrtNode *node, onnx_attribute *attribute) {
  node_bodies bodies;
  TRY(list_bodies(d->pool, node, &bodies));
  attribute->graph = ARENA_NEW(d->pool, onnx_graph, 1);
  if (!attribute->graph) return out_of_memory();
  for (size_t i = 0; i < bodies.count; i++)
    if (!strcmp(bodies.names[i], attribute->name))
      return describe_body(d, bodies.graphs[i], attribute->graph);
  return pml_fail(PML_ERROR_UNSUPPORTED, "ONNX Runtime does not show its '%s'", attribute->name);
}

static pml_status describe_attributes(const describer *d, const OrtNode *source, onnx_node *node) {
  arena *pool = d->pool;
  ORT_LIST(pool, OrtOpAttr, given, source, Node_GetNumAttributes, Node_GetAttributes);
  onnx_attribute *attributes = ARENA_NEW(pool, onnx_attribute, given_count);
  if (!attributes) return out_of_memory();
  for (size_t i = 0; i < given_count; i++) {
    TRY(describe_attribute(pool, given[i], &attributes[i]));
    if (attributes[i].kind == ONNX_GRAPH) TRY(find_body(d, source, &attributes[i]));
  }
  node->attribute_count = (uint32_t)given_count;
  node->attributes = attributes;
  return PML_OK;
}

/* A schema that stands for a provider's operator has no version of its own. */
static pml_status find_domain_version(arena *pool, const OrtNode *source, onnx_node *node) {
  const OrtGraph *graph;
  size_t count;
  ORT_TRY(ort->Node_GetGraph(source, &graph));
  ORT_TRY(ort->Graph_GetNumOperatorSets(graph, &count));
  const char **domains = ARENA_NEW(pool, const char *, count);
  int64_t *versions = ARENA_NEW(pool, int64_t, count);
  if (!domains || !versions) return out_of_memory();
  ORT_TRY(ort->Graph_GetOperatorSets(graph, domains, versions, count));
  for (size_t i = 0; i < count; i++)
    if (!strcmp(domains[i], node->domain)) node->domain_version = versions[i];
  return PML_OK;
}

static pml_status describe_node(describer *d, const OrtNode *source, onnx_node *node) {
  int version;
  ORT_TRY(ort->Node_GetName(source, &node->info.name));
  ORT_TRY(ort->Node_GetOperatorType(source, &node->info.operator_name));
  ORT_TRY(ort->Node_GetDomain(source, &node->domain));
  ORT_TRY(ort->Node_GetSinceVersion(source, &version));
  node->opset = version;
  TRY(keep_string(d->pool, &node->info.name));
  TRY(keep_string(d->pool, &node->info.operator_name));
  TRY(keep_string(d->pool, &node->domain));
  if (*node->domain) TRY(find_domain_version(d->pool, source, node));
  ORT_NODE_INPUTS(d->pool, inputs, source);
  ORT_NODE_OUTPUTS(d->pool, outputs, source);
  TRY(describe_names(d->pool, inputs_count, inputs, &node->input_count, &node->inputs));
  TRY(describe_names(d->pool, outputs_count, outputs, &node->info.output_count,
                     &node->info.outputs));
  ORT_NODE_CAPTURES(d->pool, captures, source);
  for (size_t i = 0; i < inputs_count; i++) TRY(note_weight(d, inputs[i]));
  for (size_t i = 0; i < captures_count; i++) TRY(note_weight(d, captures[i]));
  return describe_attributes(d, source, node);
}

/* ONNX Runtime checks its tensors itself, so the ports declare nothing. */
static pml_status describe_ports(arena *pool, size_t count, const OrtValueInfo *const *values,
                                 uint32_t *out_count, pml_onnx_port **out_ports) {
  uint32_t name_count;
  const char *const *names;
  TRY(describe_names(pool, count, values, &name_count, &names));
  *out_ports = ARENA_NEW(pool, pml_onnx_port, count);
  if (!*out_ports) return out_of_memory();
  for (size_t i = 0; i < count; i++)
    if (values[i]) (*out_ports)[(*out_count)++] = (pml_onnx_port){names[i], .rank = PML_NONE};
  return PML_OK;
}

static pml_status describe_nodes(describer *d, size_t count, const OrtNode *const *nodes,
                                 onnx_graph *graph) {
  graph->nodes = ARENA_NEW(d->pool, onnx_node, count);
  if (!graph->nodes || !ARENA_PUSH(d->pool, d->graphs, graph)) return out_of_memory();
  for (; graph->node_count < count; graph->node_count++)
    TRY(describe_node(d, nodes[graph->node_count], &graph->nodes[graph->node_count]));
  graph->weight_count = d->weights.count;
  graph->weights = d->weights.items;
  return PML_OK;
}

/* What a loop of no steps gives follows from this. */
static pml_status declare_port(const OrtValueInfo *value, pml_onnx_port *port) {
  pml_onnx_tensor form;
  const OrtTensorTypeAndShapeInfo *info = NULL;
  TRY(declared_info(value, &info));
  TRY(describe_form(info, &form));
  port->type = form.type;
  port->boolean = form.boolean;
  if (!form.rank) return PML_OK; /* which may also mean that the rank is unknown */
  port->rank = form.rank;
  return status_from_ort(ort->GetDimensions(info, port->sizes, form.rank));
}

static pml_status describe_body(const describer *outer, const OrtGraph *source, onnx_graph *graph) {
  describer d = {outer->pool, outer->graphs, .is_body = true};
  ORT_LIST(d.pool, OrtValueInfo, inputs, source, Graph_GetNumInputs, Graph_GetInputs);
  ORT_LIST(d.pool, OrtValueInfo, outputs, source, Graph_GetNumOutputs, Graph_GetOutputs);
  ORT_LIST(d.pool, OrtNode, nodes, source, Graph_GetNumNodes, Graph_GetNodes);
  TRY(describe_ports(d.pool, inputs_count, inputs, &graph->input_count, &graph->inputs));
  TRY(describe_ports(d.pool, outputs_count, outputs, &graph->output_count, &graph->outputs));
  for (size_t i = 0; i < outputs_count; i++) {
    TRY(note_weight(&d, outputs[i]));
    TRY(declare_port(outputs[i], &graph->outputs[i]));
  }
  return describe_nodes(&d, nodes_count, nodes, graph);
}

static pml_status copy_weights(pml_onnx_model *model, graph_list graphs) {
  static const char padding[WEIGHT_ALIGNMENT];
  ARENA_LIST(file_mapping) parts = {0};
  ARENA_LIST(pml_onnx_tensor *) tensors = {0};
  for (onnx_graph **graph = graphs.items; graph < graphs.items + graphs.count; graph++) {
    for (uint32_t i = 0; i < (*graph)->weight_count; i++) {
      pml_onnx_tensor *tensor = &(*graph)->weights[i].tensor;
      size_t size = (size_t)pml_onnx_tensor_size(tensor);
      (void)ARENA_PUSH(&model->pool, &tensors, tensor);
      (void)ARENA_PUSH(&model->pool, &parts, (file_mapping){tensor->data, size});
      (void)ARENA_PUSH(&model->pool, &parts, (file_mapping){padding, -size % sizeof padding});
    }
  }
  if (!ARENA_PUSH(&model->pool, &model->files, (file_mapping){0}) || model->pool.failed ||
      file_map_parts(parts.count, parts.items, model->files.items))
    return out_of_memory();
  const char *next = model->files.items->bytes;
  for (uint32_t i = 0; i < tensors.count; i++) {
    tensors.items[i]->data = next;
    next += round_up(pml_onnx_tensor_size(tensors.items[i]), sizeof padding);
  }
  return PML_OK;
}

pml_status describe_model(pml_onnx_model *model, size_t node_count, const OrtNode *const *nodes,
                          const OrtNode *boundary, weight_use use) {
  onnx_graph *graph = &model->graph;
  graph_list graphs = {0};
  describer d = {&model->pool, &graphs};
  TRY(describe_nodes(&d, node_count, nodes, graph));
  if (use == COPY_WEIGHTS) TRY(copy_weights(model, graphs));
  ORT_NODE_INPUTS(d.pool, inputs, boundary);
  ORT_NODE_OUTPUTS(d.pool, outputs, boundary);
  TRY(describe_ports(d.pool, inputs_count, inputs, &graph->input_count, &graph->inputs));
  TRY(describe_ports(d.pool, outputs_count, outputs, &graph->output_count, &graph->outputs));
  return model_check(model);
}
