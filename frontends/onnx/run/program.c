#include "frontends/onnx/run/program.h"

#include <string.h>

#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/run/runtime.h"

/* Mapping a fixed value again recurses this deep. */
enum { FIXED_DEPTH_LIMIT = 32 };

static uint32_t program_find(const program *self, const char *name) {
  return lookup_find(&self->names, name, strlen(name));
}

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
    if (program_find(self, weight->name) == PML_NONE)
      add_value(pool, self, (program_value){weight->name, weight, PML_NONE, .fixed_depth = 1});
  self->first_segment = new_segment(owner, self, 0);
  if (pool->failed) return out_of_memory();
  *out_program = self;
  return PML_OK;
}

const program_value *program_resolve(const program *self, const char *name, value_ref *out_ref) {
  for (out_ref->depth = 0; self; self = self->outer, out_ref->depth++)
    if ((out_ref->index = program_find(self, name)) != PML_NONE)
      return &self->values.items[out_ref->index];
  return NULL;
}

typedef struct reading {
  program *program;
  uint32_t reader;
} reading;

static void note_read(void *user_data, const char *name) {
  const reading *self = user_data;
  uint32_t index = program_find(self->program, name);
  if (index != PML_NONE) self->program->values.items[index].last_read = self->reader;
}

static bool is_never_fixed(const onnx_node *node) {
  for (uint32_t i = 0; i < node->attribute_count; i++)
    if (node->attributes[i].kind == ONNX_GRAPH) return true;
  return node->function || node->rule->traits & NEVER_FIXED;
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
    node_visit_reads(node, note_read, &(reading){self, i});
    uint32_t depth = is_never_fixed(node) ? 0 : fixed_depth_after(self, node);
    first_outputs[i] = self->values.count;
    for (uint32_t slot = 0; slot < node->info.output_count; slot++)
      add_value(pool, self, (program_value){node->info.outputs[slot], NULL, i, i, depth});
  }
  if (pool->failed) return out_of_memory();
  for (uint32_t i = 0; i < graph->output_count; i++)
    note_read(&(reading){self, graph->node_count}, graph->outputs[i].name);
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
