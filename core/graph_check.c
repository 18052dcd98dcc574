#include "core/graph_check.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/shape.h"
#include "core/operators/operator.h"

static const graph_source no_source = {PML_NONE, PML_NONE};

static const char *name_or_empty(const char *name) {
  return name ? name : "";
}

node_label graph_node_label(const checked_graph *graph, uint32_t node) {
  const checked_node *found = &graph->nodes[node];
  const char *kind = found->op ? found->op->schema->name : "constant";
  node_label label;
  if (*found->name)
    snprintf(label.text, sizeof label.text, "node %u '%.120s' (%s)", found->origin, found->name,
             kind);
  else
    snprintf(label.text, sizeof label.text, "node %u (%s)", found->origin, kind);
  return label;
}

static pml_status check_counts(const pml_graph_desc *desc) {
  const struct {
    const char *name;
    uint32_t count;
    const void *array;
  } lists[] = {{"inputs", desc->input_count, desc},
               {"outputs", desc->output_count, desc},
               {"nodes", desc->node_count, desc->nodes},
               {"input edges", desc->input_edge_count, desc->input_edges},
               {"output edges", desc->output_edge_count, desc->output_edges},
               {"intermediate edges", desc->intermediate_edge_count, desc->intermediate_edges}};
  for (size_t i = 0; i < COUNT_OF(lists); i++) {
    if (lists[i].count > GRAPH_MAX_COUNT)
      return fail_invalid("the graph has %u %s, and the limit is %d", lists[i].count, lists[i].name,
                          GRAPH_MAX_COUNT);
    if (lists[i].count && !lists[i].array)
      return fail_invalid("the graph has %u %s, but their array is null", lists[i].count,
                          lists[i].name);
  }
  if (!desc->node_count) return fail_invalid("the graph has no nodes");
  if (!desc->output_count || !desc->output_edge_count)
    return fail_invalid("the graph has no outputs");
  return PML_OK;
}

static pml_status read_operator_node(const pml_device *device,
                                     const pml_operator_graph_node_desc *desc, arena *pool,
                                     checked_node *node) {
  TRY(object_check_child(device, desc->op, OBJECT_OPERATOR));
  *node = (checked_node){.name = name_or_empty(desc->name),
                         .op = desc->op,
                         .desc = desc->op->desc,
                         .input_count = desc->op->input_count,
                         .output_count = desc->op->output_count,
                         .inputs = ARENA_NEW(pool, graph_source, desc->op->input_count)};
  TRY(require_allocated(node->inputs));
  for (uint32_t slot = 0; slot < node->input_count; slot++) node->inputs[slot] = no_source;
  return PML_OK;
}

static pml_status read_node(const pml_device *device, const pml_graph_node_desc *node, arena *pool,
                            checked_node *out_node) {
  if (!node->desc) return fail_invalid("its desc is null");
  if (node->type == PML_GRAPH_NODE_OPERATOR)
    return read_operator_node(device, node->desc, pool, out_node);
  if (node->type == PML_GRAPH_NODE_CONSTANT) {
    const pml_constant_graph_node_desc *desc = node->desc;
    if (!desc->data || !desc->data_size) return fail_invalid("the constant has no data");
    *out_node = (checked_node){name_or_empty(desc->name), .data = desc->data,
                               .data_size = desc->data_size, .output_count = 1};
    return PML_OK;
  }
  if (node->type != PML_GRAPH_NODE_SHARED_CONSTANT)
    return fail_invalid("%u is not a node type", node->type);
  const pml_shared_constant_graph_node_desc *desc = node->desc;
  TRY(object_check_child(device, desc->constant, OBJECT_CONSTANT));
  *out_node = (checked_node){name_or_empty(desc->name), .constant = desc->constant,
                             .data = pml_constant_data(desc->constant),
                             .data_size = pml_constant_size(desc->constant), .output_count = 1};
  return PML_OK;
}

/* The tensor at one end of an edge; null for the output of a constant node. */
static pml_status find_end(const checked_graph *graph, uint32_t index, uint32_t slot, bool is_input,
                           const pml_tensor_desc **out_tensor) {
  const char *side = is_input ? "input" : "output";
  *out_tensor = NULL;
  if (index >= graph->node_count)
    return fail_invalid("it names node %u, and the graph has %u nodes", index, graph->node_count);
  const checked_node *node = &graph->nodes[index];
  if (slot >= (is_input ? node->input_count : node->output_count))
    return fail_invalid("%s has no %s %u", graph_node_label(graph, index).text, side, slot);
  if (!node->op) return PML_OK;
  *out_tensor = (is_input ? pml_operator_desc_input : pml_operator_desc_output)(node->desc, slot);
  if (*out_tensor) return PML_OK;
  return fail_invalid("%s %u of %s is absent from its desc", side, slot,
                      graph_node_label(graph, index).text);
}

static pml_status connect_input(checked_graph *graph, uint32_t node, uint32_t slot,
                                graph_source source, const pml_tensor_desc **out_tensor) {
  TRY(find_end(graph, node, slot, true, out_tensor));
  graph_source *input = &graph->nodes[node].inputs[slot];
  if (input->slot != PML_NONE)
    return fail_invalid("input %u of %s already has an edge", slot,
                        graph_node_label(graph, node).text);
  *input = source;
  return PML_OK;
}

static void widen_port(checked_port *port, const char *name, const pml_tensor_desc *tensor) {
  const pml_buffer_tensor_desc *buffer = tensor->desc;
  if (!port->tensor) {
    port->name = name_or_empty(name);
    port->owned = buffer->flags & PML_TENSOR_OWNED;
  }
  if (tensor_span_bytes(buffer) > port->span) port->tensor = tensor;
  port->size = MAX(port->size, buffer->total_size_in_bytes);
  port->span = MAX(port->span, tensor_span_bytes(buffer));
  port->alignment = MAX(port->alignment, buffer->guaranteed_base_offset_alignment);
}

static pml_status read_input_edge(checked_graph *graph, const void *desc) {
  const pml_input_graph_edge_desc *edge = desc;
  uint32_t index = edge->graph_input_index;
  if (index >= graph->input_count)
    return fail_invalid("it names graph input %u, and there are %u", index, graph->input_count);
  const pml_tensor_desc *tensor;
  TRY(connect_input(graph, edge->to_node_index, edge->to_node_input_index,
                    (graph_source){PML_NONE, index}, &tensor));
  widen_port(&graph->inputs[index], edge->name, tensor);
  if (graph->inputs[index].owned == !!(tensor->desc->flags & PML_TENSOR_OWNED)) return PML_OK;
  return fail_invalid("the consumers of graph input %u disagree on whether it is owned", index);
}

static pml_status read_output_edge(checked_graph *graph, const void *desc) {
  const pml_output_graph_edge_desc *edge = desc;
  uint32_t index = edge->graph_output_index;
  if (index >= graph->output_count)
    return fail_invalid("it names graph output %u, and there are %u", index, graph->output_count);
  if (graph->outputs[index].tensor)
    return fail_invalid("graph output %u already has an edge", index);
  const pml_tensor_desc *tensor;
  TRY(find_end(graph, edge->from_node_index, edge->from_node_output_index, false, &tensor));
  if (!tensor)
    return fail_invalid("a constant reaches a graph output only through an Identity node");
  widen_port(&graph->outputs[index], edge->name, tensor);
  graph->outputs[index].source =
      (graph_source){edge->from_node_index, edge->from_node_output_index};
  return PML_OK;
}

static pml_status read_intermediate_edge(checked_graph *graph, const void *desc) {
  const pml_intermediate_graph_edge_desc *edge = desc;
  uint32_t from = edge->from_node_index, to = edge->to_node_index;
  const pml_tensor_desc *written, *read;
  TRY(find_end(graph, from, edge->from_node_output_index, false, &written));
  TRY(connect_input(graph, to, edge->to_node_input_index,
                    (graph_source){from, edge->from_node_output_index}, &read));
  uint64_t offered = written ? written->desc->total_size_in_bytes : graph->nodes[from].data_size;
  uint64_t wanted = written ? read->desc->total_size_in_bytes : tensor_span_bytes(read->desc);
  if (written ? offered != wanted : offered < wanted)
    return fail_invalid("%s gives %" PRIu64 " bytes, but %s takes %" PRIu64,
                        graph_node_label(graph, from).text, offered,
                        graph_node_label(graph, to).text, wanted);
  if (written && (read->desc->flags & PML_TENSOR_OWNED))
    return fail_invalid("the owned input %u of %s must come from a graph input or a constant",
                        edge->to_node_input_index, graph_node_label(graph, to).text);
  return PML_OK;
}

static pml_status read_edges(checked_graph *graph, const char *kind, pml_graph_edge_type type,
                             uint32_t count, const pml_graph_edge_desc *edges,
                             pml_status (*read)(checked_graph *graph, const void *desc)) {
  for (uint32_t i = 0; i < count; i++) {
    if (edges[i].type != type)
      return fail_invalid("%s edge %u has type %u instead of %u", kind, i, edges[i].type, type);
    if (!edges[i].desc) return fail_invalid("the desc of %s edge %u is null", kind, i);
    TRY(fail_within(read(graph, edges[i].desc), "%s edge %u", kind, i));
  }
  return PML_OK;
}

static pml_status check_connected(const checked_graph *graph) {
  for (uint32_t index = 0; index < graph->node_count; index++) {
    const checked_node *node = &graph->nodes[index];
    for (uint32_t slot = 0; slot < node->input_count; slot++)
      if (node->inputs[slot].slot == PML_NONE && pml_operator_desc_input(node->desc, slot))
        return fail_invalid("input %u (%s) of %s has no edge", slot,
                            operator_desc_input_name(node->desc, slot),
                            graph_node_label(graph, index).text);
  }
  return PML_OK;
}

/* A depth-first walk with its own stack, which lists a node after its producers. */
pml_status graph_order_nodes(checked_graph *graph, arena *pool) {
  struct visit {
    uint32_t parent, next_slot;
    bool entered, listed;
  } *visits = ARENA_NEW(pool, struct visit, graph->node_count);
  TRY(require_allocated(visits));
  TRY(require_allocated(graph->order = ARENA_NEW(pool, uint32_t, graph->node_count)));
  uint32_t listed = 0;
  for (uint32_t root = 0; root < graph->node_count; root++) {
    if (visits[root].entered) continue;
    visits[root] = (struct visit){.parent = PML_NONE, .entered = true};
    for (uint32_t at = root; at != PML_NONE;) {
      if (visits[at].next_slot == graph->nodes[at].input_count) {
        visits[at].listed = true;
        graph->order[listed++] = at;
        at = visits[at].parent;
        continue;
      }
      uint32_t producer = graph->nodes[at].inputs[visits[at].next_slot++].node;
      if (producer == PML_NONE || visits[producer].listed) continue;
      if (visits[producer].entered)
        return fail_invalid("the graph has a cycle through %s", graph_node_label(graph, at).text);
      visits[producer] = (struct visit){.parent = at, .entered = true};
      at = producer;
    }
  }
  return PML_OK;
}

static checked_port *new_ports(arena *pool, uint32_t count) {
  checked_port *ports = ARENA_NEW(pool, checked_port, count);
  for (uint32_t i = 0; ports && i < count; i++)
    ports[i] =
        (checked_port){"", .source = no_source, .alignment = PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT};
  return ports;
}

static pml_status new_graph(arena *pool, uint32_t node_count, uint32_t input_count,
                            uint32_t output_count, checked_graph *graph) {
  *graph = (checked_graph){node_count,
                           input_count,
                           output_count,
                           ARENA_NEW(pool, checked_node, node_count),
                           NULL,
                           new_ports(pool, input_count),
                           new_ports(pool, output_count),
                           node_count};
  return graph->nodes && graph->inputs && graph->outputs ? PML_OK : fail_out_of_memory();
}

pml_status graph_check(const pml_device *device, const pml_graph_desc *desc, arena *pool,
                       checked_graph *out_graph) {
  REQUIRE(desc);
  TRY(check_counts(desc));
  TRY(new_graph(pool, desc->node_count, desc->input_count, desc->output_count, out_graph));
  for (uint32_t i = 0; i < desc->node_count; i++) {
    TRY(fail_within(read_node(device, &desc->nodes[i], pool, &out_graph->nodes[i]), "node %u", i));
    out_graph->nodes[i].origin = i;
    out_graph->nodes[i].host = PML_NONE;
  }
  TRY(read_edges(out_graph, "input", PML_GRAPH_EDGE_INPUT, desc->input_edge_count,
                 desc->input_edges, read_input_edge));
  TRY(read_edges(out_graph, "output", PML_GRAPH_EDGE_OUTPUT, desc->output_edge_count,
                 desc->output_edges, read_output_edge));
  TRY(read_edges(out_graph, "intermediate", PML_GRAPH_EDGE_INTERMEDIATE,
                 desc->intermediate_edge_count, desc->intermediate_edges, read_intermediate_edge));
  TRY(check_connected(out_graph));
  return graph_order_nodes(out_graph, pool);
}

pml_status graph_of_operator(const pml_device *device, pml_operator *op, arena *pool,
                             checked_graph *out_graph) {
  TRY(object_check_child(device, op, OBJECT_OPERATOR));
  TRY(new_graph(pool, 1, op->input_count, op->output_count, out_graph));
  TRY(read_operator_node(device, &(pml_operator_graph_node_desc){op}, pool, out_graph->nodes));
  out_graph->nodes->host = PML_NONE;
  for (uint32_t slot = 0; slot < op->input_count; slot++) {
    pml_input_graph_edge_desc edge = {slot, 0, slot, operator_desc_input_name(op->desc, slot)};
    if (pml_operator_desc_input(op->desc, slot)) TRY(read_input_edge(out_graph, &edge));
  }
  for (uint32_t slot = 0; slot < op->output_count; slot++) {
    pml_output_graph_edge_desc edge = {0, slot, slot, operator_desc_output_name(op->desc, slot)};
    if (pml_operator_desc_output(op->desc, slot)) TRY(read_output_edge(out_graph, &edge));
  }
  return graph_order_nodes(out_graph, pool);
}
