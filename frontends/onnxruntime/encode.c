#include "frontends/onnxruntime/encode.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "messages.pb.h"

enum { WEIGHT_ALIGNMENT = 64, LENGTH_BYTES = 5, LOCATION_EXTERNAL = 1 };

typedef struct import {
  const char *domain;
  int64_t version;
} import;

/* A lack of memory is noted in the text or the pool, and checked at the end. */
typedef struct encoder {
  text *out;
  arena *pool;
  part_list *parts;
  uint64_t parts_size;
  ARENA_LIST(import) imports;
  const char *lossy; /* an attribute that the description has only in part */
} encoder;

static void put_varint(encoder *e, uint64_t value) {
  for (; value >= 0x80; value >>= 7)
    text_append_bytes(e->out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
  text_append_bytes(e->out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_tag(encoder *e, uint32_t field, pb_wire_type_t type) {
  put_varint(e, field << 3 | type);
}

static void put_integer(encoder *e, uint32_t field, int64_t value) {
  put_tag(e, field, PB_WT_VARINT);
  put_varint(e, (uint64_t)value);
}

static void put_string(encoder *e, uint32_t field, const char *string) {
  put_tag(e, field, PB_WT_STRING);
  put_varint(e, strlen(string));
  text_append(e->out, string);
}

/* A message's length is filled in at its end, as a varint of fixed width. */
static size_t begin(encoder *e, uint32_t field) {
  put_tag(e, field, PB_WT_STRING);
  text_append_bytes(e->out, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
  return e->out->size;
}

static void end(encoder *e, size_t start) {
  if (e->out->failed) return;
  uint8_t *bytes = (uint8_t *)e->out->bytes + start - LENGTH_BYTES;
  uint64_t length = e->out->size - start;
  for (uint32_t i = 0; i < LENGTH_BYTES; i++, length >>= 7)
    bytes[i] = (uint8_t)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void put_entry(encoder *e, const char *key, const char *value) {
  size_t start = begin(e, wire_Tensor_external_data_tag);
  put_string(e, wire_Entry_key_tag, key);
  put_string(e, wire_Entry_value_tag, value);
  end(e, start);
}

static void add_part(encoder *e, const void *bytes, size_t size) {
  (void)ARENA_PUSH(e->pool, e->parts, (file_mapping){bytes, size});
  e->parts_size += size;
}

static void put_tensor(encoder *e, uint32_t field, const onnx_weight *weight) {
  static const char padding[WEIGHT_ALIGNMENT];
  const pml_onnx_tensor *tensor = &weight->tensor;
  char offset[24];
  add_part(e, padding, (size_t)(-e->parts_size % sizeof padding));
  snprintf(offset, sizeof offset, "%" PRIu64, e->parts_size);
  add_part(e, tensor->data, (size_t)pml_onnx_tensor_size(tensor));

  size_t start = begin(e, field);
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    put_integer(e, wire_Tensor_sizes_tag, tensor->sizes[axis]);
  put_integer(e, wire_Tensor_type_tag,
              element_type_to_onnx(element_type_of(tensor->type, tensor->boolean)));
  if (weight->name) put_string(e, wire_Tensor_name_tag, weight->name);
  put_entry(e, "offset", offset);
  put_integer(e, wire_Tensor_location_tag, LOCATION_EXTERNAL);
  end(e, start);
}

static void put_graph(encoder *e, uint32_t field, const onnx_graph *graph);

static void put_item(encoder *e, const onnx_attribute *own, uint32_t index) {
  switch (own->kind) {
    case ONNX_FLOAT:
    case ONNX_FLOATS:
      put_tag(e, own->kind == ONNX_FLOAT ? wire_Attribute_real_tag : wire_Attribute_reals_tag,
              PB_WT_32BIT);
      text_append_bytes(e->out, &own->reals[index], sizeof(float));
      break;
    case ONNX_INT: put_integer(e, wire_Attribute_integer_tag, own->integers[index]); break;
    case ONNX_INTS: put_integer(e, wire_Attribute_integers_tag, own->integers[index]); break;
    case ONNX_STRING: put_string(e, wire_Attribute_string_tag, own->strings[index]); break;
    case ONNX_STRINGS: put_string(e, wire_Attribute_strings_tag, own->strings[index]); break;
    case ONNX_TENSOR: put_tensor(e, wire_Attribute_tensor_tag, own->tensor); break;
    case ONNX_GRAPH: put_graph(e, wire_Attribute_graph_tag, own->graph); break;
  }
}

static void put_attribute(encoder *e, const onnx_attribute *own) {
  if (own->holds_zero_bytes) e->lossy = own->name;
  size_t start = begin(e, wire_Node_attributes_tag);
  put_string(e, wire_Attribute_name_tag, own->name);
  put_integer(e, wire_Attribute_kind_tag, own->kind);
  for (uint32_t i = 0; i < (own->kind >= ONNX_FLOATS ? own->count : 1); i++) put_item(e, own, i);
  end(e, start);
}

/* A node knows only the opset that brought its definition. In the highest of those, which is at
 * most the model's own, every node has the definition that it had there. */
static void import_domain(encoder *e, const char *domain, int64_t version) {
  for (uint32_t i = 0; i < e->imports.count; i++) {
    import *known = &e->imports.items[i];
    if (strcmp(known->domain, domain) != 0) continue;
    known->version = MAX(known->version, version);
    return;
  }
  (void)ARENA_PUSH(e->pool, &e->imports, (import){domain, version});
}

static void put_node(encoder *e, const onnx_node *node) {
  import_domain(e, "", *node->domain ? 1 : node->opset);
  if (*node->domain) import_domain(e, node->domain, node->domain_version);
  size_t start = begin(e, wire_Graph_nodes_tag);
  for (uint32_t i = 0; i < node->input_count; i++)
    put_string(e, wire_Node_inputs_tag, node->inputs[i]);
  for (uint32_t i = 0; i < node->info.output_count; i++)
    put_string(e, wire_Node_outputs_tag, node->info.outputs[i]);
  put_string(e, wire_Node_name_tag, node->info.name);
  put_string(e, wire_Node_operator_name_tag, node->info.operator_name);
  put_string(e, wire_Node_domain_tag, node->domain);
  for (uint32_t i = 0; i < node->attribute_count; i++) put_attribute(e, &node->attributes[i]);
  end(e, start);
}

static void put_shape(encoder *e, const pml_onnx_port *port) {
  size_t start = begin(e, wire_TensorType_shape_tag);
  for (uint32_t i = 0; i < port->rank; i++) {
    size_t axis = begin(e, wire_Shape_axes_tag);
    if (port->sizes[i] >= 0) put_integer(e, wire_Axis_size_tag, port->sizes[i]);
    end(e, axis);
  }
  end(e, start);
}

static void put_port(encoder *e, uint32_t field, const pml_onnx_port *port) {
  size_t start = begin(e, field);
  put_string(e, wire_Port_name_tag, port->name);
  if (port->type) {
    size_t type = begin(e, wire_Port_type_tag), tensor = begin(e, wire_Type_tensor_tag);
    put_integer(e, wire_TensorType_element_type_tag,
                element_type_to_onnx(element_type_of(port->type, port->boolean)));
    if (port->rank != PML_NONE) put_shape(e, port);
    end(e, tensor);
    end(e, type);
  }
  end(e, start);
}

static void put_graph(encoder *e, uint32_t field, const onnx_graph *graph) {
  size_t start = begin(e, field);
  for (uint32_t i = 0; i < graph->node_count; i++) put_node(e, &graph->nodes[i]);
  for (uint32_t i = 0; i < graph->weight_count; i++)
    put_tensor(e, wire_Graph_initializers_tag, &graph->weights[i]);
  for (uint32_t i = 0; i < graph->input_count; i++)
    put_port(e, wire_Graph_inputs_tag, &graph->inputs[i]);
  for (uint32_t i = 0; i < graph->output_count; i++)
    put_port(e, wire_Graph_outputs_tag, &graph->outputs[i]);
  end(e, start);
}

pml_status encode_model(const onnx_graph *graph, arena *pool, part_list *parts, text *out) {
  encoder e = {out, pool, parts, file_parts_size(parts->count, parts->items)};
  put_graph(&e, wire_Model_graph_pieces_tag, graph);
  for (uint32_t i = 0; i < e.imports.count; i++) {
    size_t start = begin(&e, wire_Model_operator_sets_tag);
    put_string(&e, wire_OperatorSet_domain_tag, e.imports.items[i].domain);
    put_integer(&e, wire_OperatorSet_version_tag, e.imports.items[i].version);
    end(&e, start);
  }
  if (e.lossy) return pml_fail(PML_ERROR_UNSUPPORTED, "attribute '%s' holds a zero byte", e.lossy);
  return out->failed || pool->failed ? out_of_memory() : PML_OK;
}
