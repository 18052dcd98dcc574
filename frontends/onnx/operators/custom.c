/* Operators of other domains that a provider claims. The provider knows their rules. */
#include <string.h>

#include "frontends/onnx/mapping/packed.h"
#include "frontends/onnx/operators/rules.h"

static pml_attribute_kind kind_of(mapper *m, const char *name, const onnx_attribute *value) {
  if (value->kind == ONNX_INT || value->kind == ONNX_INTS) return PML_ATTRIBUTE_INTEGERS;
  if (value->kind == ONNX_FLOAT || value->kind == ONNX_FLOATS) return PML_ATTRIBUTE_REALS;
  if ((value->kind == ONNX_STRING || value->kind == ONNX_STRINGS) && !value->holds_zero_bytes)
    return PML_ATTRIBUTE_STRINGS;
  UNSUPPORTED(m, "attribute '%s', which is neither numbers nor text,", name);
}

static void add_attributes(mapper *m, pml_custom_desc *desc) {
  const onnx_node *node = m->call->node;
  pml_custom_attribute *attributes = NEW(m, pml_custom_attribute, node->attribute_count);
  for (uint32_t i = 0; i < node->attribute_count; i++) {
    const char *name = node->attributes[i].name;
    const onnx_attribute *value = find_attribute(m, name);
    if (!value || !strncmp(name, "__", 2)) continue; /* ONNX leaves such names to tools */
    attributes[desc->attribute_count++] =
        (pml_custom_attribute){name, kind_of(m, name, value), value->count, value->integers};
  }
  desc->attributes = desc->attribute_count ? attributes : NULL;
}

/* The builder has no scalars, so one element stays a scalar where the first input is one. */
static operand *result_of(mapper *m, pml_value handle, const operand *like) {
  const pml_buffer_tensor_desc *tensor = pml_builder_get_tensor(m->builder, handle);
  dims shape = NO_DIMS;
  bool is_scalar = !like->shape.rank && tensor->dimension_count == 1 && tensor->sizes[0] == 1;
  for (uint32_t axis = 0; !is_scalar && axis < tensor->dimension_count; axis++)
    dims_append(m, &shape, tensor->sizes[axis]);
  operand *result = new_operand(m, tensor->data_type, shape);
  result->handle = handle;
  result->varies = like->varies;
  result->rewritten = like->rewritten;
  result->symbols = like->symbols;
  if (result->rewritten && !is_float(result)) interrupt(m, (interruption){SHOWS_ROUNDING});
  if (result->varies) count_work(m, PML_OPERATOR_CUSTOM, m->call->inputs, result);
  return unpack(m, result);
}

RULE(custom) {
  const onnx_node *node = m->call->node;
  REQUIRE(m, node->domain_version >= 1 && node->domain_version <= UINT32_MAX,
          "the model imports no version of '%s'", node->domain);
  uint32_t input_count = node->input_count, output_count = output_count_of(m);
  while (input_count && !optional_input(m, input_count - 1)) input_count--;
  while (output_count && !*node->info.outputs[output_count - 1]) output_count--;
  if (!output_count) return NULL;
  operand inputs_together = {.shape = input_at(m, 0)->shape};
  pml_value *inputs = NEW(m, pml_value, input_count), *outputs = NEW(m, pml_value, output_count);
  for (uint32_t slot = 0; slot < input_count; slot++) {
    if (!optional_input(m, slot)) UNSUPPORTED(m, "omitting input %u but not a later one", slot);
    operand *x = pack(m, input_at(m, slot));
    inputs[slot] = handle_of(m, x);
    inputs_together.varies |= x->varies;
    inputs_together.rewritten |= x->rewritten;
    inputs_together.symbols |= x->symbols;
  }
  pml_custom_desc desc = {
      .domain = node->domain, node->info.operator_name, (uint32_t)node->domain_version};
  add_attributes(m, &desc);
  m->node_count++;
  pml_builder_add_node(m->builder, node_label(node),
                       &(pml_operator_desc){PML_OPERATOR_CUSTOM, &desc}, input_count, inputs,
                       output_count, outputs);
  check_status(m, pml_builder_status(m->builder));
  for (uint32_t slot = 1; slot < output_count; slot++)
    set_output(m, slot, result_of(m, outputs[slot], &inputs_together));
  return result_of(m, outputs[0], &inputs_together);
}

const onnx_rule custom_rule = {"Custom", .inputs = "inputs...", "", custom};
