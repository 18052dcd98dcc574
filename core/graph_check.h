/* Validation of a graph desc, which also resolves its edges and orders its nodes. */
#ifndef CORE_GRAPH_CHECK_H
#define CORE_GRAPH_CHECK_H

#include <portml/graph.h>

#include "base/arena.h"

/* The most nodes, inputs, outputs, or edges of one kind. */
enum { GRAPH_MAX_COUNT = 1 << 24 };

/* A node's output slot; a graph input if `node` is PML_NONE; nothing if `slot` is too. */
typedef struct graph_source {
  uint32_t node, slot;
} graph_source;

typedef struct checked_node {
  const char *name;              /* never null */
  pml_operator *op;              /* null for a constant node of either kind */
  const pml_operator_desc *desc; /* likewise */
  pml_constant *constant;        /* of a shared constant node */
  const void *data;              /* of a constant node of either kind */
  size_t data_size;
  uint32_t input_count, output_count;
  graph_source *inputs; /* one per slot */

  /* What core/compose has made of it. */
  uint32_t origin; /* the application's node that it stands for or serves */
  uint32_t host;   /* the node that it has become a part of, or PML_NONE */
  bool rewritten;  /* it is not as the application wrote it */
  uint32_t covered_count;
  uint32_t *covered; /* of a host: the application's nodes that it does the work of. May be null */
} checked_node;

typedef struct checked_port {
  const char *name;              /* from its first edge; never null */
  const pml_tensor_desc *tensor; /* the first that spans most; null if nothing is connected */
  graph_source source;           /* of an output */
  uint64_t size;                 /* the largest total size among its edges */
  uint64_t span;                 /* the most bytes that any of their elements span */
  uint32_t alignment;            /* the largest that they were promised; at least 16 */
  bool owned;
} checked_port;

typedef struct checked_graph {
  uint32_t node_count, input_count, output_count;
  checked_node *nodes; /* by node index */
  uint32_t *order;     /* node indices, producers first; the desc's own order if that is valid */
  checked_port *inputs, *outputs;
  uint32_t written_count; /* of the application's nodes, which come first */
} checked_graph;

/* The node that does the work of one of the application's. */
static inline uint32_t graph_host_of(const checked_graph *graph, uint32_t node) {
  return graph->nodes[node].host == PML_NONE ? node : graph->nodes[node].host;
}

/* The result lives in `pool`, borrows from `desc`, and retains nothing. Beyond DirectML's rules, an
 * owned input may be fed by a constant node, and a constant need only cover the elements read. */
pml_status graph_check(const pml_device *device, const pml_graph_desc *desc, arena *pool,
                       checked_graph *out_graph);

/* Sets `order`, or finds a cycle. */
pml_status graph_order_nodes(checked_graph *graph, arena *pool);

/* The graph of one operator, whose ports are the operator's slots. */
pml_status graph_of_operator(const pml_device *device, pml_operator *op, arena *pool,
                             checked_graph *out_graph);

/* "node 3 'conv1' (Convolution)", for messages. */
typedef struct node_label {
  char text[192];
} node_label;
node_label graph_node_label(const checked_graph *graph, uint32_t node);

#endif
