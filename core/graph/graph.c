#include "core/graph/graph.h"

#include <inttypes.h>

#include "base/shape.h"
#include "core/device.h"
#include "core/graph_check.h"
#include "core/operators/desc.h"

void *graph_node_object(const pml_graph_node_desc *node) {
  if (node->type == PML_GRAPH_NODE_OPERATOR)
    return ((const pml_operator_graph_node_desc *)node->desc)->op;
  if (node->type == PML_GRAPH_NODE_SHARED_CONSTANT)
    return ((const pml_shared_constant_graph_node_desc *)node->desc)->constant;
  return NULL;
}

static void destroy_graph(void *self) {
  pml_graph *graph = self;
  for (uint32_t index = 0; index < graph->desc.node_count; index++)
    pml_release(graph_node_object(&graph->desc.nodes[index]));
  arena_release(&graph->pool);
}

static const char *copy_name(arena *pool, const char *name) {
  return name && *name ? arena_copy_string(pool, name) : "";
}

static const void *copy_node_desc(arena *pool, const checked_node *node) {
  const char *name = copy_name(pool, node->name);
  if (node->op) return COPY_OF(pool, pml_operator_graph_node_desc, node->op, name);
  if (node->constant)
    return COPY_OF(pool, pml_shared_constant_graph_node_desc, node->constant, name);
  const void *data = arena_copy(pool, node->data, node->data_size, 1);
  return COPY_OF(pool, pml_constant_graph_node_desc, data, node->data_size, name);
}

static pml_status copy_nodes(pml_graph *graph, const pml_graph_desc *desc,
                             const checked_graph *checked) {
  pml_graph_node_desc *nodes = ARENA_NEW(&graph->pool, pml_graph_node_desc, desc->node_count);
  TRY(require_allocated(nodes));
  graph->desc.nodes = nodes;
  for (uint32_t index = 0; index < desc->node_count; index++) {
    nodes[index].type = desc->nodes[index].type;
    nodes[index].desc = copy_node_desc(&graph->pool, &checked->nodes[index]);
    TRY(require_allocated(nodes[index].desc));
    pml_retain(graph_node_object(&nodes[index]));
    graph->desc.node_count++;
  }
  return PML_OK;
}

/* Each kind of edge desc ends with its name. */
static const pml_graph_edge_desc *copy_edges(arena *pool, uint32_t count,
                                             const pml_graph_edge_desc *edges, size_t desc_size) {
  pml_graph_edge_desc *copies = arena_copy(pool, edges, count, sizeof *edges);
  for (uint32_t index = 0; copies && index < count; index++) {
    char *desc = arena_copy(pool, edges[index].desc, 1, desc_size);
    if (!desc) return NULL;
    const char **name = (const char **)(desc + desc_size) - 1;
    *name = copy_name(pool, *name);
    copies[index].desc = desc;
  }
  return copies;
}

static void copy_all_edges(pml_graph *graph, const pml_graph_desc *desc) {
  pml_graph_desc *copy = &graph->desc;
  copy->input_edges = copy_edges(&graph->pool, desc->input_edge_count, desc->input_edges,
                                 sizeof(pml_input_graph_edge_desc));
  copy->output_edges = copy_edges(&graph->pool, desc->output_edge_count, desc->output_edges,
                                  sizeof(pml_output_graph_edge_desc));
  copy->intermediate_edges =
      copy_edges(&graph->pool, desc->intermediate_edge_count, desc->intermediate_edges,
                 sizeof(pml_intermediate_graph_edge_desc));
}

/* Callers size their memory by a port's tensor, so it must cover what every edge reads. */
static void choose_widest_inputs(const pml_graph_desc *desc, checked_graph *checked) {
  for (uint32_t index = 0; index < desc->input_edge_count; index++) {
    const pml_input_graph_edge_desc *edge = desc->input_edges[index].desc;
    checked_port *port = &checked->inputs[edge->graph_input_index];
    if (tensor_span_bytes(port->tensor->desc) < port->span)
      port->tensor = pml_operator_desc_input(checked->nodes[edge->to_node_index].desc,
                                             edge->to_node_input_index);
  }
}

static pml_status check_declared(const pml_buffer_tensor_desc *declared, const checked_port *port,
                                 bool is_input) {
  uint64_t span = tensor_span_bytes(declared);
  if (is_input ? span < port->span : span != port->span)
    return fail_invalid("its tensor spans %" PRIu64 " bytes, but its edges use %" PRIu64, span,
                        port->span);
  if (declared->total_size_in_bytes < port->size)
    return fail_invalid("its total_size_in_bytes is %" PRIu64 ", but its edges need %" PRIu64,
                        declared->total_size_in_bytes, port->size);
  if (port->owned != !!(declared->flags & PML_TENSOR_OWNED))
    return fail_invalid("its tensor and its edges disagree on whether it is owned");
  return PML_OK;
}

/* Large enough for all of the port's edges. */
static const pml_tensor_desc *implied_tensor(arena *pool, const checked_port *port) {
  if (!port->tensor || port->tensor->desc->total_size_in_bytes == port->size) return port->tensor;
  pml_buffer_tensor_desc buffer = *port->tensor->desc;
  pml_tensor_desc widened = *port->tensor;
  buffer.total_size_in_bytes = port->size;
  widened.desc = &buffer;
  return tensor_desc_copy(pool, &widened);
}

static pml_status copy_ports(arena *pool, bool is_input, uint32_t count, const checked_port *found,
                             const pml_graph_port *declared, pml_graph_port **out_ports) {
  *out_ports = ARENA_NEW(pool, pml_graph_port, count);
  TRY(require_allocated(*out_ports));
  for (uint32_t index = 0; index < count; index++) {
    pml_graph_port port = declared ? declared[index] : (pml_graph_port){0};
    port.name = copy_name(pool, port.name ? port.name : found[index].name);
    if (port.tensor && found[index].tensor)
      TRY(fail_within(check_declared(port.tensor->desc, &found[index], is_input), "graph %s %u",
                      is_input ? "input" : "output", index));
    port.tensor =
        port.tensor ? tensor_desc_copy(pool, port.tensor) : implied_tensor(pool, &found[index]);
    (*out_ports)[index] = port;
  }
  return PML_OK;
}

static pml_status fill_graph(pml_graph *graph, const pml_graph_desc *desc,
                             const pml_graph_port *inputs, const pml_graph_port *outputs,
                             arena *scratch) {
  checked_graph checked;
  TRY(graph_check(object_device(graph), desc, scratch, &checked));
  choose_widest_inputs(desc, &checked);
  graph->desc = *desc;
  graph->desc.node_count = 0;
  TRY(copy_nodes(graph, desc, &checked));
  copy_all_edges(graph, desc);
  TRY(copy_ports(&graph->pool, true, desc->input_count, checked.inputs, inputs, &graph->inputs));
  TRY(copy_ports(&graph->pool, false, desc->output_count, checked.outputs, outputs,
                 &graph->outputs));
  return graph->pool.failed ? fail_out_of_memory() : PML_OK;
}

pml_status graph_create(pml_device *device, const pml_graph_desc *desc,
                        const pml_graph_port *inputs, const pml_graph_port *outputs,
                        pml_graph **out_graph) {
  pml_graph *graph = OBJECT_NEW(device, pml_graph, OBJECT_GRAPH, destroy_graph);
  TRY(require_allocated(graph));
  arena scratch = {.allocator = object_allocator(device)};
  graph->pool = scratch;
  pml_status status = fill_graph(graph, desc, inputs, outputs, &scratch);
  arena_release(&scratch);
  return object_publish(status, graph, out_graph);
}

pml_status pml_device_create_graph(pml_device *device, const pml_graph_desc *desc,
                                   pml_graph **out_graph) {
  CLEAR_RESULT(out_graph);
  TRY(device_check(device));
  return device_result(device, graph_create(device, desc, NULL, NULL, out_graph));
}

const pml_graph_desc *pml_graph_get_desc(const pml_graph *graph) {
  return object_is(graph, OBJECT_GRAPH) ? &graph->desc : NULL;
}

const pml_graph_port *pml_graph_get_input(const pml_graph *graph, uint32_t index) {
  bool exists = object_is(graph, OBJECT_GRAPH) && index < graph->desc.input_count;
  return exists ? &graph->inputs[index] : NULL;
}

const pml_graph_port *pml_graph_get_output(const pml_graph *graph, uint32_t index) {
  bool exists = object_is(graph, OBJECT_GRAPH) && index < graph->desc.output_count;
  return exists ? &graph->outputs[index] : NULL;
}
