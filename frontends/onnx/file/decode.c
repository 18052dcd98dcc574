#include "frontends/onnx/file/decode.h"

#include <string.h>

enum { KIND_SPARSE_TENSOR = 11 };

/* What a graph's nodes inherit. */
typedef struct surroundings {
  int64_t opset;          /* of ONNX's own domain */
  const lookup *versions; /* of the others */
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

static pml_status decode_numbers(decoder *source, wire_field numbers, size_t item_size,
                                 onnx_attribute *attribute) {
  attribute->count = (uint32_t)(numbers.size / item_size);
  attribute->integers = arena_copy(source->pool, numbers.bytes, attribute->count, item_size);
  return attribute->integers ? PML_OK : out_of_memory();
}

/* What PortML lacks goes on the model's list, and decoding goes on. */
static pml_status note_if_missing(decoder *source, pml_status status) {
  if (status != PML_ERROR_UNSUPPORTED) return status;
  model_note_missing(source->model, "%s", pml_error_message());
  return PML_OK;
}

static uint32_t find_name(const lookup *names, const char *name) {
  return lookup_find(names, name, strlen(name));
}

static pml_status set_name(decoder *source, lookup *names, const char *name, uint32_t index) {
  return lookup_set(names, &source->scratch, name, strlen(name), index) ? PML_OK : out_of_memory();
}

/* Leaves the opset as it is if ONNX's own domain is not in the list. */
static pml_status decode_imports(decoder *source, wire_field list, lookup *versions,
                                 surroundings *around) {
  around->versions = versions;
  for (uint32_t i = 0; i < wire_count(list); i++) {
    DECODE(source, OperatorSet, set, wire_item(list, i));
    const char *domain;
    TRY(decode_domain(source, set->domain, &domain));
    if (!*domain)
      around->opset = set->version;
    else if ((uint64_t)set->version < PML_NONE)
      TRY(set_name(source, versions, domain, (uint32_t)set->version));
  }
  return PML_OK;
}

static pml_status add_new_name(decoder *source, lookup *names, const char *name, const char *what) {
  if (find_name(names, name) == PML_NONE) return set_name(source, names, name, 0);
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "%s '%s' is given twice", what, name);
}

/* The first version of the format has no field for it. */
static int32_t kind_of(const wire_Attribute *message) {
  if (message->kind) return message->kind;
  if (message->has_real) return ONNX_FLOAT;
  if (message->has_integer) return ONNX_INT;
  if (message->string.bytes) return ONNX_STRING;
  if (message->tensor.bytes) return ONNX_TENSOR;
  if (message->graph.bytes) return ONNX_GRAPH;
  if (message->reals.size) return ONNX_FLOATS;
  if (message->integers.size) return ONNX_INTS;
  return message->strings.size ? ONNX_STRINGS : 0;
}

static pml_status decode_tensor_attribute(decoder *source, wire_field bytes, tensor_form form,
                                          onnx_attribute *attribute) {
  attribute->tensor = ARENA_NEW(source->pool, onnx_weight, 1);
  if (!attribute->tensor) return out_of_memory();
  return note_if_missing(source, decode_tensor(source, bytes, form, attribute->tensor));
}

static pml_status decode_string_attribute(decoder *source, wire_field list,
                                          onnx_attribute *attribute) {
  TRY(decode_strings(source, list, &attribute->count, &attribute->strings));
  for (uint32_t i = 0; i < attribute->count; i++)
    attribute->holds_zero_bytes |= strlen(attribute->strings[i]) < wire_item(list, i).size;
  return PML_OK;
}

static pml_status decode_attribute(decoder *source, wire_field bytes, surroundings around,
                                   onnx_attribute *attribute) {
  DECODE(source, Attribute, message, bytes);
  TRY(decode_string(source, message->name, &attribute->name));
  int32_t kind = kind_of(message);
  attribute->kind = kind == KIND_SPARSE_TENSOR ? ONNX_TENSOR : (onnx_attribute_kind)kind;
  if (message->reference.size)
    return decode_string(source, message->reference, &attribute->reference);
  attribute->count = 1;
  switch (kind) {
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
      return decode_string_attribute(source, list, attribute);
    }
    case ONNX_FLOATS: return decode_numbers(source, message->reals, sizeof(float), attribute);
    case ONNX_INTS: return decode_numbers(source, message->integers, sizeof(int64_t), attribute);
    case ONNX_STRINGS: return decode_string_attribute(source, message->strings, attribute);
    case ONNX_TENSOR: return decode_tensor_attribute(source, message->tensor, DENSE, attribute);
    case KIND_SPARSE_TENSOR:
      return decode_tensor_attribute(source, message->sparse_tensor, SPARSE, attribute);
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
  lookup names = {0};
  for (uint32_t i = 0; i < wire_count(list); i++) {
    TRY(decode_attribute(source, wire_item(list, i), around, &attributes[i]));
    if (wire_count(list) > 1) TRY(add_new_name(source, &names, attributes[i].name, "attribute"));
  }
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

static pml_status call_function(decoder *source, uint32_t index, onnx_node *node) {
  node->function = &source->model->functions[index];
  if (source->function_is_called[index]) return PML_OK;
  source->function_is_called[index] = true;
  return ARENA_PUSH(&source->scratch, &source->called_functions, index) ? PML_OK : out_of_memory();
}

static pml_status decode_node(decoder *source, wire_field bytes, surroundings around,
                              onnx_node *node) {
  DECODE(source, Node, message, bytes);
  TRY(decode_string(source, message->name, &node->info.name));
  TRY(decode_string(source, message->operator_name, &node->info.operator_name));
  TRY(decode_domain(source, message->domain, &node->domain));
  TRY(decode_strings(source, message->inputs, &node->input_count, &node->inputs));
  TRY(decode_strings(source, message->outputs, &node->info.output_count, &node->info.outputs));
  for (uint32_t i = 0; i < node->input_count; i++)
    TRY(set_name(source, &source->used_names, node->inputs[i], 0));
  if (source->functions.count) {
    const char *key;
    TRY(function_key(source, message->domain, message->operator_name, message->overload, &key));
    uint32_t index = find_name(&source->functions, key);
    if (index != PML_NONE) TRY(call_function(source, index, node));
  }
  node->opset = around.opset;
  uint32_t version = *node->domain ? find_name(around.versions, node->domain) : PML_NONE;
  if (version != PML_NONE) node->domain_version = version;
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

static pml_status decode_type(decoder *source, wire_field bytes, pml_onnx_port *port) {
  DECODE(source, Type, type, bytes);
  bool is_optional = type->optional_value.bytes && !port->flags;
  if (is_optional || (type->sequence.bytes && !(port->flags & PML_ONNX_PORT_SEQUENCE))) {
    port->flags |= is_optional ? PML_ONNX_PORT_OPTIONAL : PML_ONNX_PORT_SEQUENCE;
    wire_field holder = is_optional ? type->optional_value : type->sequence;
    DECODE(source, HeldType, held, holder);
    return held->element.size ? decode_type(source, held->element, port) : PML_OK;
  }
  if (type->sequence.bytes || type->map.bytes || type->opaque.bytes || type->sparse_tensor.bytes ||
      type->optional_value.bytes)
    model_note_missing(source->model, "values other than dense tensors and sequences of them");
  if (!type->tensor.bytes) return PML_OK;
  DECODE(source, TensorType, tensor, type->tensor);
  element_type element = element_type_from_onnx(tensor->element_type);
  if (!element && tensor->element_type)
    model_note_missing(source->model, "type %s", onnx_type_name(tensor->element_type));
  port->type = storage_of(element);
  port->boolean = element == BOOLEAN;
  return tensor->shape.bytes ? decode_shape(source, tensor->shape, port) : PML_OK;
}

/* The place of an initializer that is no weight. */
#define LEFT_OUT (PML_NONE - 1)

/* Keeps either the ports that are among `weights`, or those that no initializer has the name of. */
static pml_status decode_ports(decoder *source, wire_field list, const lookup *weights, bool among,
                               uint32_t *out_count, pml_onnx_port **out_ports) {
  *out_ports = ARENA_NEW(source->pool, pml_onnx_port, wire_count(list));
  if (!*out_ports) return out_of_memory();
  for (uint32_t i = 0; i < wire_count(list); i++) {
    DECODE(source, Port, message, wire_item(list, i));
    pml_onnx_port port = {.rank = PML_NONE};
    TRY(decode_string(source, message->name, &port.name));
    uint32_t place = find_name(weights, port.name);
    if (among ? place >= LEFT_OUT : place != PML_NONE) continue;
    if (message->type.size) TRY(decode_type(source, message->type, &port));
    (*out_ports)[(*out_count)++] = port;
  }
  return PML_OK;
}

static bool same_tensor(const pml_onnx_tensor *a, const pml_onnx_tensor *b) {
  return a->type == b->type && a->boolean == b->boolean && a->rank == b->rank &&
         !memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes) &&
         !memcmp(a->data, b->data, (size_t)pml_onnx_tensor_size(a));
}

/* `names` gets each one's place among the weights, if it has one. A repetition has none, nor has
 * one that cannot be decoded, which is a failure only if something reads it. */
static pml_status decode_initializers(decoder *source, wire_field list, tensor_form form,
                                      lookup *names, onnx_graph *graph) {
  for (uint32_t i = 0; i < wire_count(list); i++) {
    onnx_weight *weight = &graph->weights[graph->weight_count];
    pml_status status = decode_tensor(source, wire_item(list, i), form, weight);
    if (!weight->name || status == PML_ERROR_OUT_OF_MEMORY) return status;
    bool used = find_name(&source->used_names, weight->name) != PML_NONE;
    if (used) TRY(note_if_missing(source, status));
    uint32_t earlier = find_name(names, weight->name);
    if (earlier == PML_NONE)
      TRY(set_name(source, names, weight->name,
                   status == PML_OK ? graph->weight_count++ : LEFT_OUT));
    else if (used && status == PML_OK && earlier != LEFT_OUT &&
             !same_tensor(&graph->weights[earlier].tensor, &weight->tensor))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "initializer '%s' is given twice, with different values", weight->name);
  }
  return PML_OK;
}

static pml_status decode_graph(decoder *source, wire_field bytes, surroundings around,
                               onnx_graph *out_graph) {
  if (around.depth > ONNX_NESTING_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED, "graphs are nested more than %d deep",
                    ONNX_NESTING_LIMIT);
  DECODE(source, Graph, message, bytes);
  lookup weights = {0}, inputs = {0}, none = {0};
  TRY(decode_nodes(source, message->nodes, around, out_graph));
  TRY(decode_ports(source, message->outputs, &none, false, &out_graph->output_count,
                   &out_graph->outputs));
  for (uint32_t i = 0; i < out_graph->output_count; i++)
    TRY(set_name(source, &source->used_names, out_graph->outputs[i].name, 0));
  out_graph->weights =
      ARENA_NEW(source->pool, onnx_weight,
                wire_count(message->initializers) + wire_count(message->sparse_initializers));
  if (!out_graph->weights) return out_of_memory();
  TRY(decode_initializers(source, message->initializers, DENSE, &weights, out_graph));
  TRY(decode_initializers(source, message->sparse_initializers, SPARSE, &weights, out_graph));
  TRY(decode_ports(source, message->inputs, &weights, false, &out_graph->input_count,
                   &out_graph->inputs));
  if (out_graph == &source->model->graph && out_graph->input_count < wire_count(message->inputs))
    TRY(decode_ports(source, message->inputs, &weights, true, &out_graph->overridable_count,
                     &out_graph->overridables));
  for (uint32_t i = 0; i < out_graph->input_count; i++)
    if (*out_graph->inputs[i].name)
      TRY(add_new_name(source, &inputs, out_graph->inputs[i].name, "input"));
  return PML_OK;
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
  lookup versions = {0};
  TRY(decode_imports(source, message->operator_sets, &versions, &around));
  TRY(decode_parameters(source, message->inputs, &body->input_count, &body->inputs));
  TRY(decode_parameters(source, message->outputs, &body->output_count, &body->outputs));
  TRY(decode_attributes(source, message->default_attributes, around, &function->default_count,
                        &function->defaults));
  return decode_nodes(source, message->nodes, around, body);
}

static pml_status name_functions(decoder *source, wire_field list) {
  pml_onnx_model *model = source->model;
  model->function_count = wire_count(list);
  model->functions = ARENA_NEW(source->pool, onnx_function, model->function_count);
  source->function_is_called = ARENA_NEW(&source->scratch, bool, model->function_count);
  if (!model->functions || !source->function_is_called) return out_of_memory();
  for (uint32_t i = 0; i < model->function_count; i++) {
    DECODE(source, Function, message, wire_item(list, i));
    const char *key;
    TRY(function_key(source, message->domain, message->name, message->overload, &key));
    TRY(set_name(source, &source->functions, key, i));
  }
  return PML_OK;
}

/* A writer may append to the graph by writing it again: protobuf reads such pieces as one. */
static pml_status join_pieces(decoder *source, wire_field pieces, wire_field *out_whole) {
  *out_whole = wire_item(pieces, 0);
  if (wire_count(pieces) == 1) return PML_OK;
  for (uint32_t i = 1; i < wire_count(pieces); i++) out_whole->size += wire_item(pieces, i).size;
  uint8_t *at = ARENA_NEW(source->pool, uint8_t, out_whole->size);
  if (!at) return out_of_memory();
  out_whole->bytes = at;
  for (uint32_t i = 0; i < wire_count(pieces); at += wire_item(pieces, i++).size)
    memcpy(at, wire_item(pieces, i).bytes, wire_item(pieces, i).size);
  return PML_OK;
}

pml_status decode_model(decoder *source, wire_field bytes) {
  DECODE(source, Model, message, bytes);
  if (!message->graph_pieces.size) return wire_invalid("it holds no graph");
  surroundings around = {0};
  wire_field graph;
  lookup versions = {0};
  TRY(decode_imports(source, message->operator_sets, &versions, &around));
  TRY(name_functions(source, message->functions));
  TRY(join_pieces(source, message->graph_pieces, &graph));
  TRY(decode_graph(source, graph, around, &source->model->graph));
  TRY(decode_metadata(source, message, graph, &source->model->metadata));
  /* The list grows as they call others. One that nothing calls keeps an empty body. */
  for (uint32_t i = 0; i < source->called_functions.count; i++) {
    uint32_t index = source->called_functions.items[i];
    TRY(decode_function(source, wire_item(message->functions, index), around,
                        &source->model->functions[index]));
  }
  return source->model->graph.output_count ? PML_OK : wire_invalid("it has no output");
}
