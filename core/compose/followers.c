/* Makes an element-wise node a part of the node whose result it alone reads: its scale, its bias,
 * its fused activation, or the strides of its output. */
#include "base/data_type.h"
#include "core/compose/patterns.h"

affine_slots affine_slots_of(pml_operator_type type) {
  switch (type) {
    case PML_OPERATOR_GEMM:
    case PML_OPERATOR_CONVOLUTION: return (affine_slots){0, 2};
    case PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1:
    case PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2: return (affine_slots){1, 2};
    default: return (affine_slots){0};
  }
}

const pml_field_schema *fused_activation_field(pml_operator_type type) {
  return field_named(pml_operator_schema_of(type), "fused_activation");
}

uint32_t channel_axis_of(const proposal *product) {
  return product->type == PML_OPERATOR_GEMM ? product->output.view.rank - 1 : 1;
}

bool varies_only_along(const ir_view *view, uint32_t axis) {
  for (uint32_t other = 0; other < view->rank; other++)
    if (other != axis && view->sizes[other] > 1 && view->strides[other]) return false;
  return true;
}

void set_bias(proposal *product, graph_tensor bias) {
  if (product->type == PML_OPERATOR_GEMM)
    ((pml_gemm_desc *)&product->fields)->beta = 1;
  else
    for (uint32_t axis = 0; axis < bias.view.rank; axis++)
      if (axis != channel_axis_of(product)) bias.view.sizes[axis] = 1;
  product->inputs[affine_slots_of(product->type).bias] = bias;
}

/* The node behind one input of the root, restated to write the root's output. */
typedef struct leader {
  match match;
  uint32_t node;
  graph_tensor read; /* its output, in the root's index space */
  ir_view written;   /* the same in its own */
  proposal restated;
} leader;

static bool find_leader(rewriter *graph, uint32_t root, uint32_t slot, leader *out_leader) {
  out_leader->match = (match){graph, root, 1, {root}};
  out_leader->read = rewriter_input(graph, root, slot);
  out_leader->node = match_producer(&out_leader->match, &out_leader->read);
  return out_leader->node != PML_NONE && match_is_private(&out_leader->match);
}

/* Moves a tensor from the root's index space to the leader's. */
static bool move_to_leader(const leader *self, graph_tensor *tensor) {
  return ir_view_translate(&self->written, &self->read.view, &tensor->view, &tensor->view);
}

static bool restate_leader(leader *self) {
  const match *m = &self->match;
  if (!rewriter_restate(m->graph, self->node, &self->restated)) return false;
  self->written = self->restated.output.view;
  self->restated.output = rewriter_output(m->graph, m->root);
  return ir_view_element_count(&self->written) == ir_view_element_count(&self->read.view) &&
         move_to_leader(self, &self->restated.output);
}

static bool has_activation(const pml_operator_desc *desc) {
  const pml_field_schema *field = fused_activation_field(desc->type);
  return field && field_items(desc->desc, field);
}

static bool absorb_operand(rewriter *graph, uint32_t root, uint32_t side, bool scales) {
  graph_tensor operand = rewriter_input(graph, root, !side);
  leader found;
  if (!rewriter_is_weight(graph, &operand) || !find_leader(graph, root, side, &found)) return false;
  const pml_operator_desc *desc = rewriter_desc(graph, found.node);
  affine_slots slots = affine_slots_of(desc->type);
  uint32_t slot = scales ? slots.scale : slots.bias;
  if (!slot || pml_operator_desc_input(desc, slot) || pml_operator_desc_input(desc, slots.bias) ||
      has_activation(desc) || !restate_leader(&found) || !move_to_leader(&found, &operand))
    return false;
  if (slots.scale)
    found.restated.inputs[slot] = graph_tensor_as(operand, ir_view_without_repeats(&operand.view));
  else if (varies_only_along(&operand.view, channel_axis_of(&found.restated)))
    set_bias(&found.restated, operand);
  else
    return false;
  return match_offer(&found.match, &found.restated, 1, &found.node);
}

bool absorb_scale_or_bias(rewriter *graph, uint32_t root) {
  pml_operator_type type = rewriter_desc(graph, root)->type;
  bool scales = type == ELEMENT_WISE(MULTIPLY);
  return (scales || type == ELEMENT_WISE(ADD)) && !graph->facts.items[root].strict &&
         (absorb_operand(graph, root, 0, scales) || absorb_operand(graph, root, 1, scales));
}

bool absorb_activation(rewriter *graph, uint32_t root) {
  const pml_operator_desc *desc = rewriter_desc(graph, root);
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  leader found;
  if (!(schema->traits & PML_OPERATOR_FUSABLE) ||
      !data_type_is_float(pml_operator_desc_data_type(desc)) ||
      (graph->facts.items[root].strict && !commutes_with_rounding(desc->type)) ||
      !find_leader(graph, root, 0, &found))
    return false;
  const pml_operator_desc *host = rewriter_desc(graph, found.node);
  pml_operator_type type = host->type == ELEMENT_WISE(ADD) ? ELEMENT_WISE(ADD1) : host->type;
  const pml_field_schema *slot = fused_activation_field(type);
  if (!slot || has_activation(host) || !restate_leader(&found)) return false;
  desc_storage fields;
  memcpy(&fields, desc->desc, schema->desc_size);
  FOR_EACH_FIELD (field, schema) {
    if (field->kind == PML_FIELD_SCALE_BIAS && field_items(&fields, field)) return false;
    if (field_is_tensor(field)) field_set_pointer(&fields, field, NULL);
  }
  const pml_operator_desc activation = {desc->type, &fields};
  found.restated.type = type;
  field_set_pointer(&found.restated.fields, slot, &activation);
  return match_offer(&found.match, &found.restated, 1, &found.node);
}

/* A provider that takes copies knows better which are worth making. */
bool absorb_copy(rewriter *graph, uint32_t root) {
  const pml_operator_desc *desc = rewriter_desc(graph, root);
  leader found;
  if (desc->type != ELEMENT_WISE(IDENTITY) ||
      ((const pml_element_wise_identity_desc *)desc->desc)->scale_bias ||
      !find_leader(graph, root, 0, &found))
    return false;
  adapter *taker = rewriter_first_taker(graph, found.node);
  if (!taker || rewriter_takes(graph, taker, root) || !restate_leader(&found)) return false;
  return match_offer(&found.match, &found.restated, 1, &found.node);
}
