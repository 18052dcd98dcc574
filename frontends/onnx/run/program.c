#include "frontends/onnx/run/program.h"

#include <string.h>

#include "frontends/onnx/run/runtime.h"

/* Mapping a fixed value again recurses this deep. */
enum { FIXED_DEPTH_LIMIT = 32 };

static void add_value(arena *pool, program *self, program_value added) {
  if (*added.name)
    lookup_set(&self->names, pool, added.name, strlen(added.name), self->values.count);
  (void)ARENA_PUSH(pool, &self->values, added);
}

static segment *new_segment(runtime *owner, program *self, uint32_t first_node) {
  segment *made = ARENA_NEW(&owner->pool, segment, 1);
  if (!made) return NULL;
  *made = (segment){self, owner->segments, first_node, self->graph->node_count};
  owner->segments = made;
  return made;
}

pml_status program_create(runtime *owner, const program *settings, program **out_program) {
  arena *pool = &owner->pool;
  pool->failed = false;
  program *self = arena_copy(pool, settings, 1, sizeof *settings);
  if (!self) return out_of_memory();
  const onnx_graph *graph = self->graph;
  for (uint32_t i = 0; i < graph->input_count; i++)
    add_value(pool, self, (program_value){graph->inputs[i].name, .node = PML_NONE});
  for (onnx_weight *weight = graph->weights; weight < graph->weights + graph->weight_count;
       weight++)
    add_value(pool, self, (program_value){weight->name, weight, PML_NONE, .fixed_depth = 1});
  self->first_segment = new_segment(owner, self, 0);
  if (pool->failed) return out_of_memory();
  *out_program = self;
  return PML_OK;
}

static uint32_t program_find(const program *self, const char *name) {
  return lookup_find(&self->names, name, strlen(name));
}

const program_value *program_resolve(const program *self, const char *name, value_ref *out_ref) {
  for (out_ref->depth = 0; self; self = self->outer, out_ref->depth++)
    if ((out_ref->index = program_find(self, name)) != PML_NONE)
      return &self->values.items[out_ref->index];
  return NULL;
}

static void note_read(program *self, const char *name, uint32_t reader) {
  uint32_t index = program_find(self, name);
  if (index != PML_NONE) self->values.items[index].last_read = reader;
}

/* Returns whether the node has graphs. What those read counts as its own, even a name that they
 * define themselves, which at worst keeps a value longer. */
static bool note_reads(program *self, const onnx_node *node, uint32_t reader) {
  bool has_graphs = false;
  for (uint32_t i = 0; i < node->input_count; i++) note_read(self, node->inputs[i], reader);
  for (const onnx_attribute *own = node->attributes; own < node->attributes + node->attribute_count;
       own++) {
    if (own->kind != ONNX_GRAPH) continue;
    has_graphs = true;
    if (own->reference) continue;
    const onnx_graph *inner = own->graph;
    for (uint32_t i = 0; i < inner->node_count; i++) note_reads(self, &inner->nodes[i], reader);
    for (uint32_t i = 0; i < inner->output_count; i++)
      note_read(self, inner->outputs[i].name, reader);
  }
  return has_graphs;
}

static uint32_t fixed_depth_after(const program *self, const onnx_node *node) {
  uint32_t deepest = 0;
  for (uint32_t i = 0; i < node->input_count; i++) {
    if (!*node->inputs[i]) continue;
    const program_value *value = program_resolve(self, node->inputs[i], &(value_ref){0});
    if (!value || !value->fixed_depth || value->fixed_depth == FIXED_DEPTH_LIMIT) return 0;
    deepest = MAX(deepest, value->fixed_depth);
  }
  return deepest + 1;
}

pml_status program_trace(runtime *owner, program *self) {
  if (self->first_outputs) return PML_OK;
  arena *pool = &owner->pool;
  pool->failed = false;
  const onnx_graph *graph = self->graph;
  uint32_t *first_outputs = ARENA_NEW(pool, uint32_t, graph->node_count + 1);
  self->segments = ARENA_NEW(pool, segment *, graph->node_count + 1);
  for (uint32_t i = 0; i < graph->node_count && !pool->failed; i++) {
    const onnx_node *node = &graph->nodes[i];
    uint32_t depth =
        note_reads(self, node, i) || node->function ? 0 : fixed_depth_after(self, node);
    first_outputs[i] = self->values.count;
    for (uint32_t slot = 0; slot < node->info.output_count; slot++)
      add_value(pool, self, (program_value){node->info.outputs[slot], NULL, i, i, depth});
  }
  if (pool->failed) return out_of_memory();
  for (uint32_t i = 0; i < graph->output_count; i++)
    note_read(self, graph->outputs[i].name, graph->node_count);
  first_outputs[graph->node_count] = self->values.count;
  self->first_outputs = first_outputs;
  return PML_OK;
}

pml_status program_segment_at(runtime *owner, program *self, uint32_t first_node,
                              segment **out_segment) {
  segment **place = &self->segments[first_node];
  if (!*place) *place = new_segment(owner, self, first_node);
  *out_segment = *place;
  return *place ? PML_OK : out_of_memory();
}

pml_onnx_array *frame_find(const frame *self, value_ref ref) {
  while (ref.depth--) self = self->outer;
  if (ref.index < self->program->graph->input_count) return self->arguments[ref.index];
  for (uint32_t i = self->live_count; i--;)
    if (self->live[i].index == ref.index) return self->live[i].array;
  return NULL;
}
