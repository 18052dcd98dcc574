/* A graph's values, which of its nodes are needed, and how early each can run. */
#include "base/numeric.h"
#include "core/compile/plan.h"
#include "core/operators/desc.h"

/* A result that is much larger than its sources, such as a broadcast, is cheaper to make again
 * than to keep. */
enum { FOLDED_GROWTH_LIMIT = 8, ALWAYS_FOLDED_BYTES = 1 << 16 };

uint64_t plan_input_bytes(const plan *self, uint32_t node) {
  uint64_t bytes = 0;
  for (uint32_t slot = 0; slot < self->graph.nodes[node].input_count; slot++) {
    uint32_t value = plan_input(self, node, slot);
    if (value != PML_NONE) bytes = saturating_add(bytes, self->values[value].size);
  }
  return bytes;
}

uint64_t plan_output_bytes(const plan *self, uint32_t node) {
  uint64_t bytes = 0;
  for (uint32_t slot = 0; slot < self->graph.nodes[node].output_count; slot++)
    bytes = saturating_add(bytes, plan_output(self, node, slot)->size);
  return bytes;
}

void plan_set_phase(plan *self, uint32_t node, phase which) {
  self->nodes[node].phase = which;
  for (uint32_t slot = 0; slot < self->graph.nodes[node].output_count; slot++)
    plan_output(self, node, slot)->phase = which;
}

pml_status plan_add_placement(plan *self, placement **list, place added) {
  placement *item = ARENA_NEW(&self->pool, placement, 1);
  TRY(require_allocated(item));
  *item = (placement){*list, added};
  *list = item;
  return PML_OK;
}

static uint64_t output_size(const checked_node *node, uint32_t slot) {
  if (!node->op) return node->data_size;
  const pml_tensor_desc *tensor = pml_operator_desc_output(node->desc, slot);
  return tensor ? tensor->desc->total_size_in_bytes : 0;
}

static pml_status number_values(plan *self) {
  const checked_graph *graph = &self->graph;
  TRY(require_allocated(self->nodes = ARENA_NEW(&self->pool, plan_node, graph->node_count)));
  uint64_t count = graph->input_count;
  for (uint32_t node = 0; node < graph->node_count; node++) {
    self->nodes[node] = (plan_node){(uint32_t)count, .desc = graph->nodes[node].desc};
    count += graph->nodes[node].output_count;
  }
  if (count >= PML_NONE) return fail_invalid("the graph's nodes have over 2^32 outputs");
  self->value_count = 0;
  TRY(require_allocated(self->values = ARENA_NEW(&self->pool, plan_value, count)));
  self->value_count = (uint32_t)count;
  for (uint32_t i = 0; i < graph->input_count; i++)
    self->values[i] =
        (plan_value){graph->inputs[i].size, PML_NONE,
                     graph->inputs[i].owned ? PHASE_INITIALIZE : PHASE_EXECUTE, .local = PML_NONE};
  for (uint32_t node = 0; node < graph->node_count; node++)
    for (uint32_t slot = 0; slot < graph->nodes[node].output_count; slot++)
      *plan_output(self, node, slot) =
          (plan_value){output_size(&graph->nodes[node], slot), node, .local = PML_NONE};
  return PML_OK;
}

static void mark_outputs(plan *self) {
  for (uint32_t i = 0; i < self->graph.output_count; i++) {
    graph_source source = self->graph.outputs[i].source;
    if (source.node != PML_NONE)
      plan_output(self, source.node, source.slot)->is_output = self->nodes[source.node].runs = true;
  }
}

/* Walks from the outputs back. Once `readers` have room, it fills them. */
static void trace_readers(plan *self) {
  for (uint32_t i = self->graph.node_count; i--;) {
    uint32_t node = self->graph.order[i];
    if (!self->nodes[node].runs) continue;
    for (uint32_t slot = 0; slot < self->graph.nodes[node].input_count; slot++) {
      uint32_t index = plan_input(self, node, slot);
      if (index == PML_NONE) continue;
      plan_value *value = &self->values[index];
      if (value->readers) value->readers[value->reader_count] = node;
      value->reader_count++;
      if (value->producer != PML_NONE && self->graph.nodes[value->producer].op)
        self->nodes[value->producer].runs = true;
    }
  }
}

static pml_status find_readers(plan *self) {
  trace_readers(self);
  for (plan_value *value = self->values; value < self->values + self->value_count; value++) {
    TRY(require_allocated(value->readers = ARENA_NEW(&self->pool, uint32_t, value->reader_count)));
    value->reader_count = 0;
  }
  trace_readers(self);
  return PML_OK;
}

static phase earliest_phase(const plan *self, uint32_t node) {
  const checked_node *checked = &self->graph.nodes[node];
  for (uint32_t slot = 0; slot < checked->output_count; slot++)
    if (plan_output(self, node, slot)->is_output) return PHASE_EXECUTE;
  phase latest = PHASE_COMPILE;
  for (uint32_t slot = 0; slot < checked->input_count; slot++) {
    uint32_t value = plan_input(self, node, slot);
    if (value != PML_NONE) latest = MAX(latest, self->values[value].phase);
  }
  uint64_t limit = saturating_multiply(plan_input_bytes(self, node), FOLDED_GROWTH_LIMIT);
  return plan_output_bytes(self, node) > MAX(limit, ALWAYS_FOLDED_BYTES) ? PHASE_EXECUTE : latest;
}

pml_status plan_analyze(plan *self) {
  TRY(number_values(self));
  mark_outputs(self);
  TRY(find_readers(self));
  plan_mark_strict_nodes(self);
  for (uint32_t i = 0; i < self->graph.node_count; i++) {
    uint32_t node = self->graph.order[i];
    bool is_operator = self->graph.nodes[node].op != NULL;
    self->nodes[node].reason = is_operator ? "no output depends on it" : "it is a constant";
    if (is_operator) plan_set_phase(self, node, earliest_phase(self, node));
  }
  return PML_OK;
}

pml_status plan_take_constants(plan *self) {
  for (uint32_t node = 0; node < self->graph.node_count; node++) {
    const checked_node *checked = &self->graph.nodes[node];
    plan_value *value = plan_output(self, node, 0);
    if (checked->op || !value->reader_count) continue;
    value->constant = object_retained(checked->constant);
    if (!value->constant)
      TRY(constant_intern(self->device, checked->data, checked->data_size, &value->constant));
  }
  return PML_OK;
}

pml_status plan_node_desc(plan *self, uint32_t node, const pml_operator_desc **out_desc) {
  plan_node *planned = &self->nodes[node];
  for (uint32_t slot = 0; slot < self->graph.nodes[node].input_count; slot++) {
    uint32_t value = plan_input(self, node, slot);
    if (value == PML_NONE) continue;
    bool weight = planned->phase == PHASE_EXECUTE && self->values[value].phase != PHASE_EXECUTE;
    pml_tensor_flags flags = pml_operator_desc_input(planned->desc, slot)->desc->flags;
    if (weight == ((flags & PML_TENSOR_OWNED) != 0)) continue;
    if (planned->desc == self->graph.nodes[node].desc)
      TRY(require_allocated(planned->desc =
                                operator_desc_copy(&self->compiled->pool, planned->desc)));
    operator_desc_writable_input((pml_operator_desc *)planned->desc, slot)->flags ^=
        PML_TENSOR_OWNED;
  }
  *out_desc = planned->desc;
  return PML_OK;
}
