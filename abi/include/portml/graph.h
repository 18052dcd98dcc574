/* Graphs of operators, and the graph object that owns one. */
#ifndef PORTML_GRAPH_H
#define PORTML_GRAPH_H

#include <portml/dispatch.h>

typedef uint32_t pml_graph_node_type;
enum PML_32_BITS {
  PML_GRAPH_NODE_INVALID = 0,
  PML_GRAPH_NODE_OPERATOR = 1,
  PML_GRAPH_NODE_CONSTANT = 2,
  PML_GRAPH_NODE_SHARED_CONSTANT = 0x10000
};

typedef uint32_t pml_graph_edge_type;
enum PML_32_BITS {
  PML_GRAPH_EDGE_INVALID = 0,
  PML_GRAPH_EDGE_INPUT = 1,
  PML_GRAPH_EDGE_OUTPUT = 2,
  PML_GRAPH_EDGE_INTERMEDIATE = 3
};

/* Every name in this header is optional, and is used in messages and reports. */

typedef struct pml_operator_graph_node_desc {
  pml_operator *op;
  const char *name;
} pml_operator_graph_node_desc;

/* Copied at compilation. The consumer's desc gives the bytes a type and a shape. */
typedef struct pml_constant_graph_node_desc {
  const void *data;
  size_t data_size;
  const char *name;
} pml_constant_graph_node_desc;

typedef struct pml_shared_constant_graph_node_desc {
  pml_constant *constant;
  const char *name;
} pml_shared_constant_graph_node_desc;

typedef struct pml_graph_node_desc {
  pml_graph_node_type type;
  const void *desc;
} pml_graph_node_desc;

typedef struct pml_input_graph_edge_desc {
  uint32_t graph_input_index;
  uint32_t to_node_index;
  uint32_t to_node_input_index;
  const char *name;
} pml_input_graph_edge_desc;

typedef struct pml_output_graph_edge_desc {
  uint32_t from_node_index;
  uint32_t from_node_output_index;
  uint32_t graph_output_index;
  const char *name;
} pml_output_graph_edge_desc;

/* An edge carries bytes: its ends may differ in type, sizes and strides, but not in total size. */
typedef struct pml_intermediate_graph_edge_desc {
  uint32_t from_node_index;
  uint32_t from_node_output_index;
  uint32_t to_node_index;
  uint32_t to_node_input_index;
  const char *name;
} pml_intermediate_graph_edge_desc;

typedef struct pml_graph_edge_desc {
  pml_graph_edge_type type;
  const void *desc;
} pml_graph_edge_desc;

typedef struct pml_graph_desc {
  uint32_t input_count;
  uint32_t output_count;
  uint32_t node_count;
  const pml_graph_node_desc *nodes;
  uint32_t input_edge_count;
  const pml_graph_edge_desc *input_edges;
  uint32_t output_edge_count;
  const pml_graph_edge_desc *output_edges;
  uint32_t intermediate_edge_count;
  const pml_graph_edge_desc *intermediate_edges;
} pml_graph_desc;

/* Routes each node to an adapter. The result is initialized and bound like any compiled operator.
 */
PML_API pml_status pml_device_compile_graph(pml_device *device, const pml_graph_desc *desc,
                                            pml_execution_flags flags,
                                            pml_compiled_operator **out_compiled);

/* The same with a preferred adapter position, or PML_NONE, for each node. A node whose preferred
 * adapter declines it is routed as usual. */
PML_API pml_status pml_device_compile_placed_graph(pml_device *device, const pml_graph_desc *desc,
                                                   pml_execution_flags flags,
                                                   const uint32_t *node_adapters,
                                                   pml_compiled_operator **out_compiled);

/* A graph input or output as its user sees it. */
typedef struct pml_graph_port {
  const char *name;
  const pml_tensor_desc *tensor; /* null if nothing is connected and nothing declared */
} pml_graph_port;

/* An immutable graph that owns its desc, made by a builder or read from JSON. What these return
 * lives as long as the graph; ports are null past the end. */
PML_API const pml_graph_desc *pml_graph_get_desc(const pml_graph *graph);
PML_API const pml_graph_port *pml_graph_get_input(const pml_graph *graph, uint32_t index);
PML_API const pml_graph_port *pml_graph_get_output(const pml_graph *graph, uint32_t index);

/* Validates and copies a desc. A port takes its name from its first edge, and its tensor from the
 * first of those that span the most bytes. */
PML_API pml_status pml_device_create_graph(pml_device *device, const pml_graph_desc *desc,
                                           pml_graph **out_graph);

#endif
