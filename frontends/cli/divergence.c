/* Making every value an output would undo the fusion that may be at fault. So the search bisects
 * the nodes in execution order, and each step reads only the values that cross one cut. */
#include "frontends/cli/divergence.h"

#include <math.h>
#include <string.h>

#include "base/lookup.h"
#include "base/shape.h"

difference measure_difference(const host_tensor *shape, const uint32_t *strides, const void *data,
                              const void *reference) {
  difference worst = {0};
  double scale = 0;
  size_t size = data_type_size(shape->type), count = shape_element_count(shape->rank, shape->sizes);
  for (size_t index = 0; index < count; index++) {
    size_t offset = tensor_offset(shape, strides, index) * size;
    pml_scalar own = scalar_load(shape->type, (const char *)data + offset);
    pml_scalar other = scalar_load(shape->type, (const char *)reference + offset);
    double value = scalar_to_double(shape->type, own),
           wanted = scalar_to_double(shape->type, other);
    if (isfinite(wanted)) scale = fmax(scale, fabs(wanted));
    if (own.uint64 == other.uint64 || (isnan(value) && isnan(wanted))) continue;
    bool measurable = data_type_is_float(shape->type) && isfinite(value) && isfinite(wanted);
    double error = measurable ? fabs(value - wanted) : INFINITY;
    if (error > worst.error) worst = (difference){error, index, value, wanted};
  }
  if (scale > 0) worst.error /= scale;
  return worst;
}

typedef struct search {
  const model *sides[2];
  const pml_graph_desc *desc;
  double tolerance;
  uint32_t *position; /* of each node in execution order */
} search;

static const pml_intermediate_graph_edge_desc *edge_at(const pml_graph_desc *desc, uint32_t index) {
  return desc->intermediate_edges[index].desc;
}

/* Numbers the nodes producers first, and otherwise in the graph's own order. */
static pml_status order_nodes(search *state, arena *pool) {
  const pml_graph_desc *desc = state->desc;
  /* Each node's incoming edges are a chain of edge indices plus 1. */
  uint32_t *first = ARENA_NEW(pool, uint32_t, desc->node_count);
  uint32_t *next = ARENA_NEW(pool, uint32_t, desc->intermediate_edge_count);
  uint32_t *stack = ARENA_NEW(pool, uint32_t, desc->node_count);
  state->position = ARENA_NEW(pool, uint32_t, desc->node_count);
  if (!first || !next || !stack || !state->position) return cli_allocated(NULL);
  for (uint32_t edge = 0; edge < desc->intermediate_edge_count; edge++) {
    next[edge] = first[edge_at(desc, edge)->to_node_index];
    first[edge_at(desc, edge)->to_node_index] = edge + 1;
  }
  for (uint32_t root = 0, placed = 0; root < desc->node_count; root++) {
    stack[0] = root;
    for (uint32_t depth = !state->position[root]; depth;) {
      uint32_t node = stack[depth - 1], edge = first[node];
      if (!edge) {
        state->position[node] = ++placed;
        depth--;
        continue;
      }
      first[node] = next[edge - 1];
      uint32_t producer = edge_at(desc, edge - 1)->from_node_index;
      if (!state->position[producer]) stack[depth++] = producer;
    }
  }
  return PML_OK;
}

/* Null for a constant node. */
static const pml_buffer_tensor_desc *output_tensor(const pml_graph_desc *desc, uint32_t node,
                                                   uint32_t slot) {
  if (desc->nodes[node].type != PML_GRAPH_NODE_OPERATOR) return NULL;
  const pml_operator_graph_node_desc *found = desc->nodes[node].desc;
  return pml_operator_desc_output(pml_operator_get_desc(found->op), slot)->desc;
}

/* The values that nodes up to `position` make, and later nodes or the graph's outputs use. */
typedef struct cut {
  arena pool;
  uint32_t position;
  lookup seen;
  ARENA_LIST(pml_graph_edge_desc) edges;
} cut;

static pml_status add_to_cut(const search *state, cut *at, uint32_t node, uint32_t slot) {
  uint32_t key[] = {node, slot};
  if (state->position[node] > at->position || !output_tensor(state->desc, node, slot) ||
      lookup_find(&at->seen, key, sizeof key) != PML_NONE)
    return PML_OK;
  pml_output_graph_edge_desc edge = {node, slot, at->edges.count};
  pml_graph_edge_desc added = {PML_GRAPH_EDGE_OUTPUT, arena_copy(&at->pool, &edge, 1, sizeof edge)};
  bool done = added.desc && lookup_set(&at->seen, &at->pool, key, sizeof key, 0) &&
              ARENA_PUSH(&at->pool, &at->edges, added);
  return done ? PML_OK : cli_allocated(NULL);
}

static pml_status list_cut(const search *state, cut *at) {
  const pml_graph_desc *desc = state->desc;
  for (uint32_t index = 0; index < desc->intermediate_edge_count; index++) {
    const pml_intermediate_graph_edge_desc *edge = edge_at(desc, index);
    if (state->position[edge->to_node_index] > at->position)
      TRY(add_to_cut(state, at, edge->from_node_index, edge->from_node_output_index));
  }
  for (uint32_t index = 0; index < desc->output_edge_count; index++) {
    const pml_output_graph_edge_desc *edge = desc->output_edges[index].desc;
    TRY(add_to_cut(state, at, edge->from_node_index, edge->from_node_output_index));
  }
  return PML_OK;
}

static pml_graph *only_graph(const model *side) {
  return side->segments.seen.items[0].graph;
}

/* The graph of an ONNX model has only some of its inputs, under the same names. */
static const void *graph_input_memory(const model *side, uint32_t index) {
  if (!side->onnx) return side->inputs.memory[index];
  for (uint32_t at = 0; at < side->inputs.count; at++)
    if (strcmp(side->inputs.ports[at].name, pml_graph_get_input(only_graph(side), index)->name) ==
        0)
      return side->inputs.memory[at];
  return NULL;
}

static pml_status run_cut(const model *side, cut *at, void ***out_values) {
  pml_graph_desc desc = *pml_graph_get_desc(only_graph(side));
  desc.output_count = desc.output_edge_count = at->edges.count;
  desc.output_edges = at->edges.items;
  const void **inputs = ARENA_NEW(&at->pool, const void *, desc.input_count);
  void **values = *out_values = ARENA_NEW(&at->pool, void *, desc.output_count);
  if (!inputs || !values) return cli_allocated(NULL);
  for (uint32_t index = 0; index < desc.input_count; index++)
    inputs[index] = graph_input_memory(side, index);
  pml_graph *graph;
  pml_session *session = NULL;
  pml_status status = pml_device_create_graph(side->device, &desc, &graph);
  for (uint32_t index = 0; status == PML_OK && index < desc.output_count; index++)
    status = allocate_bytes(&at->pool,
                            tensor_span_bytes(pml_graph_get_output(graph, index)->tensor->desc),
                            &values[index]);
  if (status == PML_OK) status = pml_session_create(graph, side->flags, inputs, &session);
  if (status == PML_OK) status = pml_session_run(session, inputs, values);
  pml_release(session);
  pml_release(graph);
  return status;
}

/* Gives the earliest value of the cut that differs. */
static pml_status probe_cut(const search *state, cut *at, divergence *out_found) {
  *out_found = (divergence){PML_NONE};
  TRY(list_cut(state, at));
  if (!at->edges.count) return PML_OK;
  void **values[2];
  for (int side = 0; side < 2; side++) TRY(run_cut(state->sides[side], at, &values[side]));
  for (uint32_t index = 0; index < at->edges.count; index++) {
    const pml_output_graph_edge_desc *edge = at->edges.items[index].desc;
    const pml_buffer_tensor_desc *tensor =
        output_tensor(state->desc, edge->from_node_index, edge->from_node_output_index);
    divergence found = {edge->from_node_index, edge->from_node_output_index,
                        tensor_of_desc(tensor)};
    found.worst =
        measure_difference(&found.shape, tensor->strides, values[0][index], values[1][index]);
    bool earlier = out_found->node == PML_NONE ||
                   state->position[found.node] < state->position[out_found->node];
    if (earlier && found.worst.error > state->tolerance) *out_found = found;
  }
  return PML_OK;
}

pml_status find_divergence(const model *subject, const model *reference, double tolerance,
                           divergence *out_found) {
  *out_found = (divergence){PML_NONE};
  search state = {{subject, reference}, pml_graph_get_desc(only_graph(subject)), tolerance};
  const pml_graph_desc *other = pml_graph_get_desc(only_graph(reference));
  if (!state.desc || !other || other->node_count != state.desc->node_count) return PML_OK;
  TRY(order_nodes(&state, &subject->run->pool));
  for (uint32_t agrees = 0, differs = state.desc->node_count + 1; agrees + 1 < differs;) {
    cut at = {.position = agrees + (differs - agrees) / 2};
    divergence found;
    pml_status status = probe_cut(&state, &at, &found);
    arena_release(&at.pool);
    TRY(status);
    if (found.node == PML_NONE) {
      agrees = at.position;
    } else {
      *out_found = found;
      differs = state.position[found.node];
    }
  }
  return PML_OK;
}
