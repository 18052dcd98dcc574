#include "core/graph/draft.h"

#include "core/operators/operator.h"

graph_draft draft_start(pml_device *device) {
  return (graph_draft){device, {.allocator = object_allocator(device)}};
}

void draft_release(graph_draft *draft) {
  for (uint32_t index = 0; index < draft->nodes.count; index++)
    pml_release(graph_node_object(&draft->nodes.items[index]));
  arena_release(&draft->pool);
}

static const char *keep_name(graph_draft *draft, const char *name) {
  return name ? arena_copy_string(&draft->pool, name) : NULL;
}

static pml_status add_edge(graph_draft *draft, edge_list *edges, pml_graph_edge_type type,
                           const void *desc) {
  bool added = desc && ARENA_PUSH(&draft->pool, edges, (pml_graph_edge_desc){type, desc});
  return added ? PML_OK : fail_out_of_memory();
}

static pml_status add_port(graph_draft *draft, port_list *ports, pml_graph_port port) {
  return ARENA_PUSH(&draft->pool, ports, port) ? PML_OK : fail_out_of_memory();
}

pml_status draft_add_input(graph_draft *draft, const char *name, const pml_tensor_desc *tensor) {
  return add_port(draft, &draft->inputs, (pml_graph_port){keep_name(draft, name), tensor});
}

pml_status draft_add_output(graph_draft *draft, const char *name, const pml_tensor_desc *tensor,
                            graph_source source) {
  name = keep_name(draft, name);
  if (source.node != PML_NONE)
    TRY(add_edge(draft, &draft->output_edges, PML_GRAPH_EDGE_OUTPUT,
                 COPY_OF(&draft->pool, pml_output_graph_edge_desc, source.node, source.slot,
                         draft->outputs.count, name)));
  return add_port(draft, &draft->outputs, (pml_graph_port){name, tensor});
}

static pml_status add_node(graph_draft *draft, pml_graph_node_type type, const void *desc) {
  pml_graph_node_desc node = {type, desc};
  if (!desc || !ARENA_PUSH(&draft->pool, &draft->nodes, node)) return fail_out_of_memory();
  pml_retain(graph_node_object(&node));
  return PML_OK;
}

pml_status draft_add_operator(graph_draft *draft, const char *name, const pml_operator_desc *desc,
                              pml_operator **out_operator) {
  TRY(operator_create(draft->device, desc, out_operator));
  pml_status status = add_node(
      draft, PML_GRAPH_NODE_OPERATOR,
      COPY_OF(&draft->pool, pml_operator_graph_node_desc, *out_operator, keep_name(draft, name)));
  pml_release(*out_operator);
  return status;
}

pml_status draft_add_constant(graph_draft *draft, const char *name, pml_constant *constant) {
  return add_node(
      draft, PML_GRAPH_NODE_SHARED_CONSTANT,
      COPY_OF(&draft->pool, pml_shared_constant_graph_node_desc, constant, keep_name(draft, name)));
}

pml_status draft_add_bytes(graph_draft *draft, const char *name, const void *data, size_t size) {
  pml_constant *constant;
  TRY(pml_device_create_constant(draft->device, data, size, &constant));
  pml_status status = draft_add_constant(draft, name, constant);
  pml_release(constant);
  return status;
}

pml_status draft_connect(graph_draft *draft, graph_source source, uint32_t slot) {
  uint32_t node = draft->nodes.count - 1;
  if (source.node != PML_NONE)
    return add_edge(draft, &draft->intermediate_edges, PML_GRAPH_EDGE_INTERMEDIATE,
                    COPY_OF(&draft->pool, pml_intermediate_graph_edge_desc, source.node,
                            source.slot, node, slot));
  bool declared = source.slot < draft->inputs.count;
  return add_edge(draft, &draft->input_edges, PML_GRAPH_EDGE_INPUT,
                  COPY_OF(&draft->pool, pml_input_graph_edge_desc, source.slot, node, slot,
                          declared ? draft->inputs.items[source.slot].name : NULL));
}

pml_status draft_finish(const graph_draft *draft, pml_graph **out_graph) {
  if (draft->pool.failed) return fail_out_of_memory();
  pml_graph_desc desc = {.input_count = draft->inputs.count,
                         .output_count = draft->outputs.count,
                         .node_count = draft->nodes.count,
                         .nodes = draft->nodes.items,
                         .input_edge_count = draft->input_edges.count,
                         .input_edges = draft->input_edges.items,
                         .output_edge_count = draft->output_edges.count,
                         .output_edges = draft->output_edges.items,
                         .intermediate_edge_count = draft->intermediate_edges.count,
                         .intermediate_edges = draft->intermediate_edges.items};
  return graph_create(draft->device, &desc, draft->inputs.items, draft->outputs.items, out_graph);
}
