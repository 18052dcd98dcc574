#include "conformance/wiring.h"

#include "base/try.h"

typedef ARENA_LIST(pml_graph_edge_desc) edge_list;

/* A node's output or, without a node, a graph input. */
typedef struct origin {
  uint32_t node, slot;
} origin;

typedef struct wires {
  arena *pool;
  origin *origins;
  ARENA_LIST(pml_graph_node_desc) nodes;
  edge_list inputs, outputs, intermediates;
} wires;

void objects_release(object_list *objects) {
  while (objects->count) pml_release(objects->items[--objects->count]);
}

#define ADD_EDGE(w, list, type, edge)                                                              \
  PUSH((w)->pool, &(w)->list, (pml_graph_edge_desc){type, COPY((w)->pool, &(edge), 1)})

static void connect(wires *w, origin from, uint32_t node, uint32_t slot) {
  pml_input_graph_edge_desc input = {from.slot, node, slot};
  pml_intermediate_graph_edge_desc intermediate = {from.node, from.slot, node, slot};
  if (from.node == PML_NONE)
    ADD_EDGE(w, inputs, PML_GRAPH_EDGE_INPUT, input);
  else
    ADD_EDGE(w, intermediates, PML_GRAPH_EDGE_INTERMEDIATE, intermediate);
}

static pml_status add_operators(wires *w, pml_device *device, const test_case *test,
                                object_list *objects) {
  for (uint32_t index = 0; index < test->nodes.count; index++) {
    const test_node *node = &test->nodes.items[index];
    pml_operator_graph_node_desc *desc = NEW(w->pool, pml_operator_graph_node_desc, 1);
    TRY(pml_device_create_operator(device, node->desc, &desc->op));
    PUSH(w->pool, objects, desc->op);
    PUSH(w->pool, &w->nodes, (pml_graph_node_desc){PML_GRAPH_NODE_OPERATOR, desc});
    for (uint32_t slot = 0; slot < node->output_count; slot++)
      if (node->outputs[slot] != PML_NONE) w->origins[node->outputs[slot]] = (origin){index, slot};
  }
  return PML_OK;
}

static void add_ports(wires *w, const test_case *test, const pml_graph_node_desc *constants,
                      wiring *result) {
  for (uint32_t id = 0; id < test->values.count; id++) {
    const test_value *value = &test->values.items[id];
    if (constants && value_is_constant(value)) {
      w->origins[id] = (origin){w->nodes.count, 0};
      PUSH(w->pool, &w->nodes, constants[id]);
    } else if (value->kind != VALUE_RESULT) {
      w->origins[id] = (origin){PML_NONE, result->inputs.count};
      PUSH(w->pool, &result->inputs, id);
    } else if (value->is_output) {
      pml_output_graph_edge_desc edge = {w->origins[id].node, w->origins[id].slot,
                                         result->outputs.count};
      ADD_EDGE(w, outputs, PML_GRAPH_EDGE_OUTPUT, edge);
      PUSH(w->pool, &result->outputs, id);
    }
  }
}

pml_status wiring_create(arena *pool, pml_device *device, const test_case *test,
                         const pml_graph_node_desc *constants, object_list *objects,
                         wiring *out_wiring) {
  wires w = {pool, NEW(pool, origin, test->values.count)};
  *out_wiring = (wiring){0};
  TRY(add_operators(&w, device, test, objects));
  add_ports(&w, test, constants, out_wiring);
  out_wiring->adapters = NEW(pool, uint32_t, w.nodes.count);
  for (uint32_t index = 0; index < w.nodes.count; index++) {
    const test_node *node = index < test->nodes.count ? &test->nodes.items[index] : NULL;
    out_wiring->adapters[index] = node ? node->adapter : PML_NONE;
    for (uint32_t slot = 0; node && slot < node->input_count; slot++)
      if (node->inputs[slot] != PML_NONE) connect(&w, w.origins[node->inputs[slot]], index, slot);
  }
  out_wiring->graph = (pml_graph_desc){out_wiring->inputs.count,
                                       out_wiring->outputs.count,
                                       w.nodes.count,
                                       w.nodes.items,
                                       w.inputs.count,
                                       w.inputs.items,
                                       w.outputs.count,
                                       w.outputs.items,
                                       w.intermediates.count,
                                       w.intermediates.items};
  return PML_OK;
}
