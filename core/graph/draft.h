/* A graph desc that grows a node or an edge at a time, for the builder and the JSON reader.
 * Nothing is validated before draft_finish. Names are copied, and may be null. */
#ifndef CORE_GRAPH_DRAFT_H
#define CORE_GRAPH_DRAFT_H

#include "core/graph/graph.h"
#include "core/graph_check.h"

typedef ARENA_LIST(pml_graph_edge_desc) edge_list;
typedef ARENA_LIST(pml_graph_port) port_list;

typedef struct graph_draft {
  pml_device *device;
  arena pool;
  ARENA_LIST(pml_graph_node_desc) nodes;
  edge_list input_edges, output_edges, intermediate_edges;
  port_list inputs, outputs;
} graph_draft;

graph_draft draft_start(pml_device *device);
void draft_release(graph_draft *draft);

/* These borrow `tensor`, which may be null, for the life of the draft. */
pml_status draft_add_input(graph_draft *draft, const char *name, const pml_tensor_desc *tensor);
pml_status draft_add_output(graph_draft *draft, const char *name, const pml_tensor_desc *tensor,
                            graph_source source);

/* The new node is the last. The draft keeps the operator alive, and retains the constant. */
pml_status draft_add_operator(graph_draft *draft, const char *name, const pml_operator_desc *desc,
                              pml_operator **out_operator);
pml_status draft_add_constant(graph_draft *draft, const char *name, pml_constant *constant);
pml_status draft_add_bytes(graph_draft *draft, const char *name, const void *data, size_t size);

/* Feeds an input slot of the last node. */
pml_status draft_connect(graph_draft *draft, graph_source source, uint32_t slot);

pml_status draft_finish(const graph_draft *draft, pml_graph **out_graph);

#endif
