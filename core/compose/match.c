#include "core/compose/match.h"

#include "base/data_type.h"

enum { MOST_COPIES = 8 }; /* in a row; the limit keeps matching linear */

static const pml_scale_bias *scale_bias_of(const pml_operator_desc *desc) {
  const pml_field_schema *field = field_named(pml_operator_schema_of(desc->type), "scale_bias");
  return field ? field_items(desc->desc, field) : NULL;
}

static bool is_copy(const pml_operator_desc *desc) {
  return desc && desc->type == ELEMENT_WISE(IDENTITY) && !scale_bias_of(desc);
}

static bool translate(const rewriter *graph, const graph_tensor *access, uint32_t node,
                      graph_tensor to, graph_tensor *out_tensor) {
  graph_tensor from = rewriter_output(graph, node);
  ir_view stretched = ir_view_broadcast(&to.view, from.view.rank, from.view.sizes);
  if (!ir_view_translate(&access->view, &from.view, &stretched, &to.view)) return false;
  *out_tensor = to;
  return true;
}

bool match_translate(const match *m, const graph_tensor *access, uint32_t node, graph_tensor to,
                     graph_tensor *out_tensor) {
  return translate(m->graph, access, node, to, out_tensor);
}

static bool step_behind_copy(const rewriter *graph, graph_tensor *tensor) {
  uint32_t node = tensor->source.node;
  return node != PML_NONE && is_copy(rewriter_desc(graph, node)) &&
         translate(graph, tensor, node, rewriter_input(graph, node, 0), tensor);
}

graph_tensor behind_copies(const rewriter *graph, graph_tensor tensor) {
  for (uint32_t i = 0; i < MOST_COPIES && step_behind_copy(graph, &tensor);) i++;
  return tensor;
}

bool same_source(const graph_tensor *a, const graph_tensor *b) {
  return a->source.node == b->source.node && a->source.slot == b->source.slot;
}

bool same_elements(const rewriter *graph, const graph_tensor *a, const graph_tensor *b) {
  graph_tensor first = behind_copies(graph, *a), second = behind_copies(graph, *b);
  return same_source(&first, &second) && ir_view_equal(&first.view, &second.view);
}

/* `node` is a constant or a fill, and the tensor reads it as it is written. */
static bool read_number(const rewriter *graph, const graph_tensor *tensor, pml_scalar *out_value) {
  const checked_node *node = &graph->nodes.items[tensor->source.node];
  pml_data_type type = tensor->view.type;
  ir_view distinct = ir_view_without_repeats(&tensor->view);
  if (!node->op) {
    if (ir_view_element_count(&distinct) > 1 || !data_type_size(type)) return false;
    *out_value = scalar_load(type, node->data);
    return true;
  }
  const pml_fill_value_constant_desc *fill = node->desc->desc;
  graph_tensor reached;
  if (node->desc->type != PML_OPERATOR_FILL_VALUE_CONSTANT ||
      !translate(graph, tensor, tensor->source.node, rewriter_output(graph, tensor->source.node),
                 &reached))
    return false;
  *out_value = scalar_cast(fill->value, fill->value_data_type, type);
  return true;
}

bool is_one_number(const rewriter *graph, const graph_tensor *tensor, double *out_number) {
  graph_tensor found = behind_copies(graph, *tensor);
  uint32_t node = found.source.node;
  const pml_operator_desc *maker = node == PML_NONE ? NULL : rewriter_desc(graph, node);
  if (maker && maker->type == PML_OPERATOR_CAST &&
      translate(graph, &found, node, rewriter_input(graph, node, 0), &found))
    found = behind_copies(graph, found);
  pml_scalar value;
  if (found.source.node == PML_NONE || !read_number(graph, &found, &value)) return false;
  pml_data_type type = tensor->view.type;
  *out_number = scalar_to_double(type, scalar_cast(value, found.view.type, type));
  return true;
}

static bool is_member(const match *m, uint32_t node) {
  for (uint32_t i = 0; i < m->count; i++)
    if (m->members[i] == node) return true;
  return false;
}

uint32_t match_producer(match *m, graph_tensor *tensor) {
  for (;;) {
    uint32_t node = tensor->source.node;
    if (node == PML_NONE || tensor->source.slot || m->count == MOST_MATCHED_NODES ||
        !rewriter_can_join(m->graph, m->root, node))
      return PML_NONE;
    if (!is_member(m, node)) m->members[m->count++] = node;
    if (!step_behind_copy(m->graph, tensor)) return node;
  }
}

static bool translate_inputs(const match *m, const graph_tensor *access, uint32_t node,
                             graph_tensor *out_inputs) {
  for (uint32_t slot = 0; slot < m->graph->nodes.items[node].input_count; slot++)
    if (!match_translate(m, access, node, rewriter_input(m->graph, node, slot), &out_inputs[slot]))
      return false;
  return true;
}

/* The desc of the producer, if it has this type. */
static const pml_operator_desc *match_type(match *m, graph_tensor subject, pml_operator_type type,
                                           graph_tensor *out_inputs) {
  uint32_t node = match_producer(m, &subject);
  const pml_operator_desc *desc = node == PML_NONE ? NULL : rewriter_desc(m->graph, node);
  return desc && desc->type == type && translate_inputs(m, &subject, node, out_inputs) ? desc
                                                                                       : NULL;
}

bool match_operation(match *m, const graph_tensor *subject, pml_operator_type type,
                     graph_tensor *out_inputs) {
  match attempt = *m;
  graph_tensor inputs[3];
  const pml_operator_desc *desc = match_type(&attempt, *subject, type, inputs);
  if (!desc || scale_bias_of(desc)) return false;
  memcpy(out_inputs, inputs, pml_operator_desc_input_count(desc) * sizeof *inputs);
  *m = attempt;
  return true;
}

/* The number is in a field: of a ConstantPow, or of an Identity's ScaleBias. */
static bool match_with_field(match *m, const graph_tensor *subject, pml_operator_type type,
                             graph_tensor *out_other, double *out_number) {
  bool raises = type == ELEMENT_WISE(POW);
  const pml_operator_desc *desc = match_type(
      m, *subject, raises ? ELEMENT_WISE(CONSTANT_POW) : ELEMENT_WISE(IDENTITY), out_other);
  const pml_scale_bias *line = desc ? scale_bias_of(desc) : NULL;
  if (!desc || !line != raises) return false;
  if (raises) {
    *out_number = ((const pml_element_wise_constant_pow_desc *)desc->desc)->exponent;
    return true;
  }
  *out_number = type == ELEMENT_WISE(ADD) ? line->bias : line->scale;
  return type == ELEMENT_WISE(ADD) ? line->scale == 1
                                   : type == ELEMENT_WISE(MULTIPLY) && line->bias == 0;
}

bool match_with_number(match *m, const graph_tensor *subject, pml_operator_type type,
                       graph_tensor *out_other, double *out_number) {
  match attempt = *m;
  graph_tensor sides[2];
  double number = 0;
  bool commutes = type == ELEMENT_WISE(ADD) || type == ELEMENT_WISE(MULTIPLY), swapped = false;
  bool found = match_operation(&attempt, subject, type, sides)
                   ? is_one_number(m->graph, &sides[1], &number) ||
                         (swapped = commutes && is_one_number(m->graph, &sides[0], &number))
                   : match_with_field(&attempt, subject, type, sides, &number);
  if (!found) return false;
  *m = attempt;
  *out_other = sides[swapped];
  *out_number = number;
  return true;
}

bool match_scaling(match *m, const graph_tensor *subject, graph_tensor *out_other,
                   double *out_factor) {
  match attempt = *m;
  graph_tensor other;
  double factor;
  if (!match_with_number(&attempt, subject, ELEMENT_WISE(MULTIPLY), &other, &factor)) {
    if (!match_with_number(&attempt, subject, ELEMENT_WISE(DIVIDE), &other, &factor)) return false;
    factor = 1 / factor;
  }
  if (!is_movable_factor(factor)) return false;
  *m = attempt;
  *out_other = other;
  *out_factor = factor;
  return true;
}

bool match_is_private(const match *m) {
  uint64_t outside_readers = 0;
  for (uint32_t i = 0; i < m->count; i++) {
    const checked_node *member = &m->graph->nodes.items[m->members[i]];
    if (m->members[i] != m->root) outside_readers += m->graph->facts.items[m->members[i]].readers;
    for (uint32_t slot = 0; slot < member->input_count; slot++)
      outside_readers -= is_member(m, member->inputs[slot].node);
  }
  return !outside_readers;
}

/* A host provider pays for no copies, and so any member is worth its while. */
static bool wants_pieces(const match *m, adapter *candidate, uint32_t anchor_count,
                         const uint32_t *anchors) {
  for (uint32_t i = 0; candidate->host_memory && i < m->count; i++)
    if (rewriter_takes(m->graph, candidate, m->members[i])) return true;
  for (uint32_t i = 0; i < anchor_count; i++)
    if (!is_copy(rewriter_desc(m->graph, anchors[i])) &&
        !rewriter_takes(m->graph, candidate, anchors[i]))
      return false;
  return true;
}

bool match_offer(const match *m, const proposal *composite, uint32_t anchor_count,
                 const uint32_t *anchors) {
  rewriter *graph = m->graph;
  graph_tensor made = rewriter_add(graph, m->root, composite);
  if (!graph_tensor_present(&made)) return false;
  adapter *candidate;
  for (uint32_t turn = 0; (candidate = rewriter_next_adapter(graph, m->root, &turn));) {
    if (rewriter_takes(graph, candidate, made.source.node)) {
      rewriter_replace(graph, m->root);
      return true;
    }
    if (wants_pieces(m, candidate, anchors ? anchor_count : m->count,
                     anchors ? anchors : m->members))
      break;
  }
  rewriter_discard(graph, made.source.node);
  return false;
}
