#include "frontends/onnx/order.h"

#include <string.h>

#include "base/try.h"
#include "frontends/onnx/mapping/mapper.h"

typedef enum progress { UNSEEN, WAITING, PLACED } progress;

typedef struct vertex {
  ARENA_LIST(uint32_t) needs; /* nodes of its own graph, for itself or for its subgraphs */
  uint32_t needs_met, reader_count;
  progress state;
} vertex;

/* A graph whose nodes are being read. */
typedef struct level {
  const struct level *outer;
  arena *scratch;
  lookup makers; /* a value's node, or `given` */
  uint32_t given;
  vertex *vertices;
  uint32_t current;
} level;

static uint32_t maker_of(const level *here, const char *name) {
  return lookup_find(&here->makers, name, strlen(name));
}

static void set_maker(level *here, const char *name, uint32_t maker) {
  if (*name && maker_of(here, name) == PML_NONE)
    lookup_set(&here->makers, here->scratch, name, strlen(name), maker);
}

/* A subgraph may give a value of its own the name of an outer one, which it reads until then. */
static void note_use(const level *here, const char *name) {
  const level *owner = NULL, *innermost = here;
  uint32_t maker = PML_NONE;
  for (; here; here = here->outer) {
    uint32_t found = maker_of(here, name);
    bool made = found == here->given || found < here->current;
    if (made || (found != PML_NONE && !owner)) owner = here, maker = found;
    if (made) break;
  }
  if (!owner || maker == owner->given) return;
  owner->vertices[maker].reader_count += owner == innermost ? 1 : 2;
  if (owner->current < owner->given)
    (void)ARENA_PUSH(owner->scratch, &owner->vertices[owner->current].needs, maker);
}

static pml_status sort_graph(onnx_graph *graph, const level *outer, arena *scratch);

static pml_status find_needs(onnx_graph *graph, level *here) {
  for (uint32_t i = 0; i < graph->input_count; i++)
    set_maker(here, graph->inputs[i].name, here->given);
  for (uint32_t i = 0; i < graph->weight_count; i++)
    set_maker(here, graph->weights[i].name, here->given);
  for (uint32_t i = 0; i < graph->node_count; i++)
    for (uint32_t slot = 0; slot < graph->nodes[i].info.output_count; slot++)
      set_maker(here, graph->nodes[i].info.outputs[slot], i);
  for (; here->current < graph->node_count; here->current++) {
    const onnx_node *node = &graph->nodes[here->current];
    for (uint32_t slot = 0; slot < node->input_count; slot++) note_use(here, node->inputs[slot]);
    for (uint32_t i = 0; i < node->attribute_count; i++)
      if (holds_graph(&node->attributes[i]))
        TRY(sort_graph(node->attributes[i].graph, here, here->scratch));
  }
  for (uint32_t i = 0; i < graph->output_count; i++) note_use(here, graph->outputs[i].name);
  return here->scratch->failed ? out_of_memory() : PML_OK;
}

/* Depth first, with a stack of its own, since a chain may be as long as the graph. */
static pml_status place_nodes(onnx_graph *graph, vertex *vertices, arena *scratch) {
  const onnx_node *given = arena_copy(scratch, graph->nodes, graph->node_count, sizeof *given);
  uint32_t *stack = ARENA_NEW(scratch, uint32_t, graph->node_count), depth = 0, placed = 0;
  if (scratch->failed) return out_of_memory();
  for (uint32_t first = 0; first < graph->node_count; first++) {
    if (vertices[first].state == UNSEEN) stack[depth++] = first;
    while (depth) {
      vertex *top = &vertices[stack[depth - 1]];
      top->state = WAITING;
      if (top->needs_met == top->needs.count) {
        top->state = PLACED;
        graph->nodes[placed++] = given[stack[--depth]];
        continue;
      }
      uint32_t need = top->needs.items[top->needs_met++];
      if (vertices[need].state == WAITING)
        return fail_at(&given[need], PML_ERROR_INVALID_ARGUMENT,
                       "it is part of a cycle, and so needs its own output");
      if (vertices[need].state == UNSEEN) stack[depth++] = need;
    }
  }
  return PML_OK;
}

static pml_status sort_graph(onnx_graph *graph, const level *outer, arena *scratch) {
  level here = {outer, scratch, .given = graph->node_count,
                .vertices = ARENA_NEW(scratch, vertex, graph->node_count)};
  if (!here.vertices) return out_of_memory();
  TRY(find_needs(graph, &here));
  for (uint32_t i = 0; i < graph->node_count; i++)
    graph->nodes[i].reader_count = here.vertices[i].reader_count;
  return place_nodes(graph, here.vertices, scratch);
}

pml_status sort_nodes(onnx_graph *graph, arena *scratch) {
  return sort_graph(graph, NULL, scratch);
}
