/* Finds the nodes whose rounding can show: those with a jump, such as Floor's, anywhere behind
 * them. It sees the whole graph, so the answer holds across partitions and phases. */
#include "base/data_type.h"
#include "base/jumps.h"
#include "core/compile/plan.h"
#include "core/operators/field.h"

static bool fuses_a_threshold(const pml_operator_desc *desc) {
  FOR_EACH_FIELD (field, pml_operator_schema_of(desc->type)) {
    if (!field_is_activation(field)) continue;
    const pml_operator_desc *fused = field_items(desc->desc, field);
    for (uint32_t i = 0; i < field_item_count(desc->desc, field); i++)
      if (fused[i].type == PML_OPERATOR_ACTIVATION_THRESHOLDED_RELU ||
          fused[i].type == PML_OPERATOR_ACTIVATION_SHRINK)
        return true;
  }
  return false;
}

/* A comparison, a cast to an integer, Quantize, or an index of some extreme. Dynamic quantization
 * is none: its steps move with the range, so no model can count on which side a value falls. */
static bool gives_integers(const checked_node *node) {
  if (node->desc->type == PML_OPERATOR_DYNAMIC_QUANTIZE_LINEAR) return false;
  for (uint32_t slot = 0; slot < node->output_count; slot++) {
    const pml_tensor_desc *tensor = pml_operator_desc_output(node->desc, slot);
    if (tensor && !data_type_is_float(tensor->desc->data_type)) return true;
  }
  return false;
}

/* Whether the least change in one float input can make a large one in a result. */
static bool jumps_with(const checked_node *node, uint32_t slot, const checked_node *producer) {
  pml_operator_type type = node->desc->type;
  /* Attention's guard: a softmax is NaN by its mask, and not by rounding. */
  if (type == PML_OPERATOR_ELEMENT_WISE_IS_NAN)
    return !producer || (producer->desc->type != PML_OPERATOR_ACTIVATION_SOFTMAX &&
                         producer->desc->type != PML_OPERATOR_ACTIVATION_SOFTMAX1);
  return operator_jumps_with(type, slot) || gives_integers(node) || fuses_a_threshold(node->desc);
}

static void mark_node(plan *self, uint32_t node) {
  const checked_node *checked = &self->graph.nodes[node];
  bool feeds_a_jump = self->nodes[node].strict;
  for (uint32_t slot = 0; slot < checked->input_count; slot++) {
    const pml_tensor_desc *tensor = pml_operator_desc_input(checked->desc, slot);
    if (!tensor) continue;
    graph_source source = checked->inputs[slot];
    const checked_node *producer = source.node == PML_NONE ? NULL : &self->graph.nodes[source.node];
    if (producer && !producer->op) producer = NULL;
    pml_data_type type = tensor->desc->data_type;
    bool jumps = data_type_is_float(type) && jumps_with(checked, slot, producer);
    /* Arithmetic on the first input may come before the node's own jump. */
    self->nodes[node].strict |= jumps && slot == 0;
    if (!producer) continue;
    bool reads_bits =
        pml_operator_desc_output(producer->desc, source.slot)->desc->data_type != type;
    self->nodes[source.node].strict |= feeds_a_jump || jumps || reads_bits;
  }
}

void plan_mark_strict_nodes(plan *self) {
  for (uint32_t i = self->graph.node_count; i--;)
    if (self->nodes[self->graph.order[i]].runs) mark_node(self, self->graph.order[i]);
}
