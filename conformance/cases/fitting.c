#include "conformance/cases/fitting.h"

#include <string.h>

/* Any error but a refusal counts as taken, so that running the case reports it. */
static bool is_taken(draft *d, const test_node *node) {
  fitting *fit = d->fit;
  if (!fit || fit->asked == 8 * sizeof fit->heard.by_question) return true;
  uint8_t *answers = &fit->heard.by_question[fit->asked / 8], bit = 1u << fit->asked % 8;
  fit->asked++;
  if (fit->device &&
      pml_device_check_operator_support(fit->device, node->desc, fit->flags | d->test->flags,
                                        NULL) == PML_ERROR_UNSUPPORTED) {
    *answers |= bit;
    fit->heard.count++;
  }
  return !(*answers & bit);
}

bool nodes_are_taken(draft *d, uint32_t first) {
  for (uint32_t i = first; i < d->test->nodes.count; i++)
    if (!is_taken(d, &d->test->nodes.items[i])) return false;
  return true;
}

void narrow_for_attempt(draft *d, uint32_t attempt) {
  d->dense |= attempt >= FITTING_ATTEMPTS / 4;
  d->plain |= attempt >= FITTING_ATTEMPTS * 3 / 4;
}

static void raise_rank(arena *pool, pml_buffer_tensor_desc *tensor) {
  shape s = shape_with_rank(shape_of(tensor), 4);
  if (tensor->strides) {
    uint32_t *strides = NEW(pool, uint32_t, 4), count = tensor->dimension_count;
    memcpy(strides + 4 - count, tensor->strides, count * sizeof *strides);
    tensor->strides = strides;
  }
  tensor->sizes = COPY(pool, s.sizes, 4);
  tensor->dimension_count = 4;
}

/* A source is replaced by one that has every element. A result is read as it lies. */
static void make_dense(draft *d, pml_buffer_tensor_desc *tensor, uint32_t *id) {
  test_value value = d->test->values.items[*id];
  view dense = dense_view(tensor->data_type, shape_of(tensor));
  if (value.kind != VALUE_RESULT)
    *id = add_value(d, value.kind, dense, value.content).value;
  else if (view_bytes(&dense) > value.size)
    return;
  tensor->strides = NULL;
  tensor->total_size_in_bytes = d->test->values.items[*id].size;
}

/* Brings a node as near to dense tensors of rank 4 as it can without new fields. */
static void simplify(draft *d, const test_node *node) {
  const pml_operator_schema *schema = pml_operator_schema_of(node->desc->type);
  bool any_rank = schema->family == PML_FAMILY_ELEMENT_WISE || schema->family == PML_FAMILY_GEMM ||
                  schema->traits & PML_OPERATOR_FUSABLE;
  for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
    pml_buffer_tensor_desc *tensor = editable(node_tensor(node, i));
    if (tensor && any_rank && tensor->dimension_count < 4) raise_rank(d->pool, tensor);
    if (tensor && tensor->strides && i < node->input_count) make_dense(d, tensor, &node->inputs[i]);
  }
}

/* An operand that can take the place of the node's result, by preference another node's. */
static uint32_t find_bypass(const test_case *test, const test_node *node) {
  const pml_buffer_tensor_desc *result = node_output(node, 0);
  uint32_t best = PML_NONE;
  for (uint32_t slot = 0; node->output_count == 1 && slot < node->input_count; slot++) {
    const pml_buffer_tensor_desc *operand = node_input(node, slot);
    if (!operand || operand->strides || operand->data_type != result->data_type ||
        tensor_element_count(operand) != tensor_element_count(result))
      continue;
    value_kind kind = test->values.items[node->inputs[slot]].kind;
    if (kind == VALUE_RESULT) return node->inputs[slot];
    if (kind == VALUE_VARIABLE && best == PML_NONE) best = node->inputs[slot];
  }
  return best;
}

/* A lone float may be a scale, which must be positive. */
static void make_variable(draft *d, test_value *value) {
  value->kind = VALUE_VARIABLE;
  value->is_output = false;
  value->content = !data_type_is_float(value->type) ? WHOLE(-7, 7)
                   : value_element_count(value) > 2 ? UNIFORM(-1, 1)
                                                    : UNIFORM(0.25, 1);
  value->content.seed = (uint32_t)roll(&d->dice);
}

static void drop_node(draft *d, const test_node *node, uint32_t *stand_ins) {
  test_value *values = d->test->values.items;
  uint32_t bypass = find_bypass(d->test, node);
  for (uint32_t slot = 0; slot < node->input_count; slot++) {
    uint32_t id = node->inputs[slot];
    if (id != PML_NONE && id != bypass && values[id].kind == VALUE_RESULT)
      values[id].is_output = true;
  }
  for (uint32_t slot = 0; slot < node->output_count; slot++)
    if (node->outputs[slot] != PML_NONE) make_variable(d, &values[node->outputs[slot]]);
  if (bypass != PML_NONE) stand_ins[node->outputs[0]] = bypass;
}

void cut_declined_nodes(draft *d) {
  test_case *test = d->test;
  uint32_t *stand_ins = NEW(d->pool, uint32_t, test->values.count), kept = 0;
  for (uint32_t id = 0; id < test->values.count; id++) stand_ins[id] = id;
  for (uint32_t i = 0; i < test->nodes.count; i++) {
    const test_node *node = &test->nodes.items[i];
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
      if (node->inputs[slot] == PML_NONE) continue;
      node->inputs[slot] = stand_ins[node->inputs[slot]];
      editable(node_input(node, slot))->total_size_in_bytes =
          test->values.items[node->inputs[slot]].size;
    }
    bool taken = is_taken(d, node);
    if (!taken) simplify(d, node);
    if (taken || is_taken(d, node))
      test->nodes.items[kept++] = *node;
    else
      drop_node(d, node, stand_ins);
  }
  test->nodes.count = kept;
}
