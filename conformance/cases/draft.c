#include "conformance/cases/draft.h"

#include <string.h>

typedef struct attached_tensor {
  pml_buffer_tensor_desc buffer; /* first, so that a slot's desc leads back here */
  view view;
  const char *field;
} attached_tensor;

pml_data_type pick_type(draft *d, pml_data_types among, pml_data_type usual) {
  among &= d->claims->data_types;
  if (!among || (d->plain && d->variant < 2 && data_type_in(usual, among))) return usual;
  for (;;) {
    pml_data_type type = between(d, PML_FLOAT32, PML_BFLOAT16);
    if (data_type_in(type, among)) return type;
  }
}

view add_value(draft *d, value_kind kind, view layout, content rule) {
  test_value value = {kind, layout.type, view_bytes(&layout), .content = rule};
  value.content.seed = (uint32_t)roll(&d->dice);
  value.content.bfloat16_ties = rule.edge_rate;
  if (unusual(d, 8)) value.size += 4 * between(d, 1, 9);
  if (!value_is_constant(&value) && unusual(d, 2))
    value.offset = PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT * PICK(d, uint32_t, 1, 1, 2, 3, 4, 7, 15);
  layout.value = d->test->values.count;
  PUSH(d->pool, &d->test->values, value);
  return layout;
}

content literals(draft *d, uint32_t count, const double *values) {
  return (content){CONTENT_LITERAL, .literal_count = count,
                   .literals = COPY(d->pool, values, count)};
}

void begin_node(draft *d, pml_operator_type type) {
  d->desc = desc_create(d->pool, type);
  d->tensors.count = 0;
}

void attach(draft *d, const char *field, view v) {
  const test_value *value = value_of(d, v);
  attached_tensor *tensor = NEW(d->pool, attached_tensor, 1);
  *tensor = (attached_tensor){{v.type, value->kind == VALUE_OWNED ? PML_TENSOR_OWNED : 0,
                               v.shape.rank, tensor->view.shape.sizes,
                               v.strided ? tensor->view.strides : NULL, value->size},
                              v,
                              field};
  uint32_t placed = value->offset | BINDING_PERIOD;
  if (d->promises_alignment && !value_is_constant(value) && one_in(d, 2))
    tensor->buffer.guaranteed_base_offset_alignment = placed & -placed;
  PUSH(d->pool, &d->tensors, tensor);
}

view produce(draft *d, const char *field, view layout) {
  view result = add_value(d, VALUE_RESULT, layout, (content){0});
  attach(d, field, result);
  return result;
}

static uint32_t value_behind(const pml_buffer_tensor_desc *tensor) {
  return tensor ? ((const attached_tensor *)tensor)->view.value : PML_NONE;
}

void end_node(draft *d) {
  const pml_operator_schema *schema = pml_operator_schema_of(d->desc->type);
  pml_tensor_desc *descs = NEW(d->pool, pml_tensor_desc, d->tensors.count);
  for (size_t f = 0; f < schema->field_count; f++) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < d->tensors.count; i++)
      if (!strcmp(d->tensors.items[i]->field, schema->fields[f].name))
        descs[count++] = (pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, &d->tensors.items[i]->buffer};
    if (count) set_list(d, schema->fields[f].name, count, descs);
  }
  test_node node = node_create(d->pool, d->desc);
  for (uint32_t slot = 0; slot < node.input_count; slot++)
    node.inputs[slot] = value_behind(node_input(&node, slot));
  for (uint32_t slot = 0; slot < node.output_count; slot++)
    node.outputs[slot] = value_behind(node_output(&node, slot));
  PUSH(d->pool, &d->test->nodes, node);
}

/* Renumbers the values that nodes use, and counts the readers of each. */
static uint32_t *drop_unused_values(draft *d) {
  test_case *test = d->test;
  uint32_t *readers = NEW(d->pool, uint32_t, test->values.count), count = 0;
  uint32_t *new_ids = NEW(d->pool, uint32_t, test->values.count);
  for (const test_node *node = test->nodes.items; node < test->nodes.items + test->nodes.count;
       node++)
    for (uint32_t slot = 0; slot < node->input_count; slot++)
      if (node->inputs[slot] != PML_NONE) readers[node->inputs[slot]]++;
  for (uint32_t id = 0; id < test->values.count; id++) {
    if (!readers[id] && test->values.items[id].kind != VALUE_RESULT) continue;
    test->values.items[count] = test->values.items[id];
    readers[count] = readers[id];
    new_ids[id] = count++;
  }
  test->values.count = count;
  for (const test_node *node = test->nodes.items; node < test->nodes.items + test->nodes.count;
       node++)
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
      uint32_t *id = node_value(node, i);
      if (*id != PML_NONE) *id = new_ids[*id];
    }
  return readers;
}

void finish_case(draft *d) {
  test_case *test = d->test;
  if (!test->nodes.count) return;
  const uint32_t *readers = drop_unused_values(d);
  test->lone = test->nodes.count == 1;
  for (uint32_t id = 0; id < test->values.count; id++) {
    test_value *value = &test->values.items[id];
    if (value_is_constant(value)) test->lone = false;
    if (value->kind != VALUE_RESULT) continue;
    bool discarded =
        d->in_graph && test->nodes.count > 1 && id + 1 < test->values.count && one_in(d, 8);
    if (!readers[id] && !discarded) value->is_output = true;
    if (!value->is_output) value->offset = 0;
  }
}
