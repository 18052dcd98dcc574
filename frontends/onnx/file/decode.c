#include "frontends/onnx/file/decode.h"

#include <string.h>

/* What a graph's nodes inherit. */
typedef struct surroundings {
  int64_t opset; /* of ONNX's own domain */
  uint32_t depth;
} surroundings;

static pml_status decode_graph(decoder *source, wire_field bytes, surroundings around,
                               onnx_graph *out_graph);

pml_status decode_string(decoder *source, wire_field bytes, const char **out_string) {
  *out_string = "";
  if (!bytes.size) return PML_OK;
  char *string = ARENA_NEW(source->pool, char, bytes.size + 1);
  if (!string) return out_of_memory();
  *out_string = memcpy(string, bytes.bytes, bytes.size);
  return PML_OK;
}

static pml_status decode_strings(decoder *source, wire_field list, uint32_t *out_count,
                                 const char *const **out_strings) {
  const char **strings = ARENA_NEW(source->pool, const char *, wire_count(list));
  if (!strings) return out_of_memory();
  for (uint32_t i = 0; i < wire_count(list); i++)
    TRY(decode_string(source, wire_item(list, i), &strings[i]));
  *out_count = wire_count(list);
  *out_strings = strings;
  return PML_OK;
}

static pml_status decode_domain(decoder *source, wire_field bytes, const char **out_domain) {
  TRY(decode_string(source, bytes, out_domain));
  if (!strcmp(*out_domain, "ai.onnx")) *out_domain = "";
  return PML_OK;
}

/* Leaves `opset` as it is if ONNX's own domain is not in the list. */
static pml_status decode_opset(decoder *source, wire_field list, int64_t *opset) {
  for (uint32_t i = 0; i < wire_count(list); i++) {
    DECODE(source, OperatorSet, set, wire_item(list, i));
    const char *domain;
    TRY(decode_domain(source, set->domain, &domain));
    if (!*domain) *opset = set->version;
  }
  return PML_OK;
}

static pml_status decode_numbers(decoder *source, wire_field numbers, size_t item_size,
                                 onnx_attribute *attribute) {
  attribute->count = (uint32_t)(numbers.size / item_size);
  attribute->integers = arena_copy(source->pool, numbers.bytes, attribute->count, item_size);
  return attribute->integers ? PML_OK : out_of_memory();
}

static pml_status decode_attribute(decoder *source, wire_field bytes, surroundings around,
                                   onnx_attribute *attribute) {
  DECODE(source, Attribute, message, bytes);
  TRY(decode_string(source, message->name, &attribute->name));
  attribute->kind = (onnx_attribute_kind)message->kind;
  if (message->reference.size)
    return decode_string(source, message->reference, &attribute->reference);
  attribute->count = 1;
  switch (message->kind) {
    case ONNX_FLOAT: {
      wire_field real = {(const uint8_t *)&message->real, sizeof(float)};
      return decode_numbers(source, real, sizeof(float), attribute);
    }
    case ONNX_INT: {
      wire_field integer = {(const uint8_t *)&message->integer, sizeof(int64_t)};
      return decode_numbers(source, integer, sizeof(int64_t), attribute);
    }
    case ONNX_STRING: {
      wire_field list = {(const uint8_t *)&message->string, sizeof(wire_field)};
      return decode_strings(source, list, &attribute->count, &attribute->strings);
    }
    case ONNX_FLOATS: return decode_numbers(source, message->reals, sizeof(float), attribute);
    case ONNX_INTS: return decode_numbers(source, message->integers, sizeof(int64_t), attribute);
    case ONNX_STRINGS:
      return decode_strings(source, message->strings, &attribute->count, &attribute->strings);
    case ONNX_TENSOR:
      attribute->tensor = ARENA_NEW(source->pool, onnx_weight, 1);
      if (!attribute->tensor) return out_of_memory();
      return decode_tensor(source, message->tensor, attribute->tensor);
    case ONNX_GRAPH:
      attribute->graph = ARENA_NEW(source->pool, onnx_graph, 1);
      if (!attribute->graph) return out_of_memory();
      around.depth++;
      return decode_graph(source, message->graph, around, attribute->graph);
    default: return PML_OK;
  }
}

static pml_status decode_attributes(decoder *source, wire_field list, surroundings around,
                                    uint32_t *out_count, const onnx_attribute **out_attributes) {
  onnx_attribute *attributes = ARENA_NEW(source->pool, onnx_attribute, wire_count(list));
  if (!attributes) return out_of_memory();
  for (uint32_t i = 0; i < wire_count(list); i++)
    TRY(decode_attribute(source, wire_item(list, i), around, &attributes[i]));
  *out_count = wire_count(list);
  *out_attributes = attributes;
  return PML_OK;
}

/* What a function is looked up by. */
static pml_status function_key(decoder *source, wire_field domain, wire_field name,
                               wire_field overload, const char **out_key) {
  const char *parts[3];
  TRY(decode_domain(source, domain, &parts[0]));
  TRY(decode_string(source, name, &parts[1]));
  TRY(decode_string(source, overload, &parts[2]));
  *out_key = arena_format(&source->scratch, "%s\n%s\n%s", parts[0], parts[1], parts[2]);
  return *out_key ? PML_OK : out_of_memory();
}

static pml_status decode_node(decoder *source, wire_field bytes, surroundings around,
                              onnx_node *node) {
  DECODE(source, Node, message, bytes);
  TRY(decode_string(source, message->name, &node->info.name));
  TRY(decode_string(source, message->operator_name, &node->info.operator_name));
  TRY(decode_domain(source, message->domain, &node->domain));
  TRY(decode_strings(source, message->inputs, &node->input_count, &node->inputs));
  TRY(decode_strings(source, message->outputs, &node->info.output_count, &node->info.outputs));
  if (source->functions.count) {
    const char *key;
    TRY(function_key(source, message->domain, message->operator_name, message->overload, &key));
    uint32_t index = lookup_find(&source->functions, key, strlen(key));
    if (index != PML_NONE) node->function = &source->model->functions[index];
  }
  node->opset = around.opset;
  if (!*node->info.operator_name) return wire_invalid("a node names no operator");
  if (!*node->domain && !node->function && node->opset < 1)
    return wire_invalid("it imports no version of ONNX's operators");
  return decode_attributes(source, message->attributes, around, &node->attribute_count,
                           &node->attributes);
}

static pml_status decode_nodes(decoder *source, wire_field list, surroundings around,
                               onnx_graph *graph) {
  graph->node_count = wire_count(list);
  graph->nodes = ARENA_NEW(source->pool, onnx_node, graph->node_count);
  if (!graph->nodes) return out_of_memory();
  for (uint32_t i = 0; i < graph->node_count; i++)
    TRY(decode_node(source, wire_item(list, i), around, &graph->nodes[i]));
  return PML_OK;
}

static pml_status decode_shape(decoder *source, wire_field bytes, pml_onnx_port *port) {
  DECODE(source, Shape, shape, bytes);
  if (wire_count(shape->axes) > PML_MAX_RANK) {
    model_note_missing(source->model, "rank %u", wire_count(shape->axes));
    return PML_OK;
  }
  port->rank = wire_count(shape->axes);
  for (uint32_t i = 0; i < port->rank; i++) {
    DECODE(source, Axis, axis, wire_item(shape->axes, i));
    port->sizes[i] = axis->has_size && axis->size >= 0 ? axis->size : -1;
    if (port->sizes[i] < 0 && axis->symbol.size)
      TRY(decode_string(source, axis->symbol, &port->symbols[i]));
  }
  return PML_OK;
}

static pml_status decode_port(decoder *source, wire_field bytes, pml_onnx_port *port) {
  DECODE(source, Port, message, bytes);
  *port = (pml_onnx_port){.rank = PML_NONE};
  TRY(decode_string(source, message->name, &port->name));
  if (!message->type.size) return PML_OK;
  DECODE(source, Type, type, message->type);
  if (!type->tensor.bytes) {
    model_note_missing(source->model, "values other than dense tensors");
    return PML_OK;
  }
  DECODE(source, TensorType, tensor, type->tensor);
  element_type element = element_type_from_onnx(tensor->element_type);
  if (!element && tensor->element_type)
    model_note_missing(source->model, "type %s", onnx_type_name(tensor->element_type));
  port->type = storage_of(element);
  port->boolean = element == BOOLEAN;
  return tensor->shape.bytes ? decode_shape(source, tensor->shape, port) : PML_OK;
}

/* Leaves out the ports that `skipped` names. */
static pml_status decode_ports(decoder *source, wire_field list, const lookup *skipped,
                               uint32_t *out_count, pml_onnx_port **out_ports) {
  *out_ports = ARENA_NEW(source->pool, pml_onnx_port, wire_count(list));
  if (!*out_ports) return out_of_memory();
  for (uint32_t i = 0; i < wire_count(list); i++) {
    pml_onnx_port *port = *out_ports + *out_count;
    TRY(decode_port(source, wire_item(list, i), port));
    *out_count += lookup_find(skipped, port->name, strlen(port->name)) == PML_NONE;
  }
  return PML_OK;
}

static pml_status decode_graph(decoder *source, wire_field bytes, surroundings around,
                               onnx_graph *out_graph) {
  if (around.depth > ONNX_NESTING_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED, "graphs are nested more than %d deep",
                    ONNX_NESTING_LIMIT);
  DECODE(source, Graph, message, bytes);
  if (message->sparse_initializers.size) model_note_missing(source->model, "sparse initializers");
  lookup weights = {0}, none = {0};
  out_graph->weight_count = wire_count(message->initializers);
  out_graph->weights = ARENA_NEW(source->pool, onnx_weight, out_graph->weight_count);
  if (!out_graph->weights) return out_of_memory();
  for (uint32_t i = 0; i < out_graph->weight_count; i++) {
    onnx_weight *weight = &out_graph->weights[i];
    TRY(decode_tensor(source, wire_item(message->initializers, i), weight));
    if (!lookup_set(&weights, &source->scratch, weight->name, strlen(weight->name), i))
      return out_of_memory();
  }
  TRY(decode_ports(source, message->inputs, &weights, &out_graph->input_count, &out_graph->inputs));
  TRY(decode_ports(source, message->outputs, &none, &out_graph->output_count, &out_graph->outputs));
  return decode_nodes(source, message->nodes, around, out_graph);
}

static pml_status decode_parameters(decoder *source, wire_field names, uint32_t *out_count,
                                    pml_onnx_port **out_ports) {
  *out_count = wire_count(names);
  *out_ports = ARENA_NEW(source->pool, pml_onnx_port, *out_count);
  if (!*out_ports) return out_of_memory();
  for (uint32_t i = 0; i < *out_count; i++)
    TRY(decode_string(source, wire_item(names, i), &(*out_ports)[i].name));
  return PML_OK;
}

static pml_status decode_function(decoder *source, wire_field bytes, surroundings around,
                                  onnx_function *function) {
  DECODE(source, Function, message, bytes);
  onnx_graph *body = &function->body;
  TRY(decode_opset(source, message->operator_sets, &around.opset));
  TRY(decode_parameters(source, message->inputs, &body->input_count, &body->inputs));
  TRY(decode_parameters(source, message->outputs, &body->output_count, &body->outputs));
  TRY(decode_attributes(source, message->default_attributes, around, &function->default_count,
                        &function->defaults));
  return decode_nodes(source, message->nodes, around, body);
}

/* All are named before any body is read, since they may call each other in any order. */
static pml_status decode_functions(decoder *source, wire_field list, surroundings around) {
  pml_onnx_model *model = source->model;
  model->function_count = wire_count(list);
  model->functions = ARENA_NEW(source->pool, onnx_function, model->function_count);
  if (!model->functions) return out_of_memory();
  for (uint32_t i = 0; i < model->function_count; i++) {
    DECODE(source, Function, message, wire_item(list, i));
    const char *key;
    TRY(function_key(source, message->domain, message->name, message->overload, &key));
    if (!lookup_set(&source->functions, &source->scratch, key, strlen(key), i))
      return out_of_memory();
  }
  for (uint32_t i = 0; i < model->function_count; i++)
    TRY(decode_function(source, wire_item(list, i), around, &model->functions[i]));
  return PML_OK;
}

pml_status decode_model(decoder *source, wire_field bytes) {
  DECODE(source, Model, message, bytes);
  if (!message->graph.bytes) return wire_invalid("it holds no graph");
  surroundings around = {0};
  TRY(decode_opset(source, message->operator_sets, &around.opset));
  TRY(decode_functions(source, message->functions, around));
  TRY(decode_graph(source, message->graph, around, &source->model->graph));
  return source->model->graph.output_count ? PML_OK : wire_invalid("it has no output");
}
