/* The graph object: an immutable, valid graph desc with its ports. */
#ifndef CORE_GRAPH_GRAPH_H
#define CORE_GRAPH_GRAPH_H

#include <portml/graph.h>

#include "base/arena.h"
#include "core/object.h"

/* A struct with these fields, in an arena. */
#define COPY_OF(pool, type, ...) arena_copy(pool, &(type){__VA_ARGS__}, 1, sizeof(type))

struct pml_graph {
  object_header header;
  arena pool;
  pml_graph_desc desc; /* retains its operators and shared constants */
  pml_graph_port *inputs, *outputs;
};

/* `inputs` and `outputs` declare the ports. Each may be null, as may a port's name or tensor, which
 * then comes from the port's edges. */
pml_status graph_create(pml_device *device, const pml_graph_desc *desc,
                        const pml_graph_port *inputs, const pml_graph_port *outputs,
                        pml_graph **out_graph);

/* The operator or shared constant of a valid node, or null. */
void *graph_node_object(const pml_graph_node_desc *node);

#endif
