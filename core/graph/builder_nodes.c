/* Operator nodes: their inputs are lined up, their outputs inferred and their edges wired. */
#include "base/shape.h"
#include "core/adapter.h"
#include "core/graph/builder.h"
#include "core/operators/field.h"
#include "core/operators/operator.h"
#include "core/operators/tensor.h"

enum { MAX_FIXED_INPUTS = 12 };

/* A node's desc while it is put together. */
typedef struct pending_node {
  const pml_operator_schema *schema;
  desc_storage fields;
  arena scratch;
  const pml_tensor_desc *inputs[MAX_FIXED_INPUTS]; /* by slot; null where absent */
  pml_tensor views[MAX_FIXED_INPUTS], outputs[MAX_INFERRED_OUTPUTS];
} pending_node;

static pml_status stretch_input(pending_node *node, uint32_t slot, extents to) {
  if (!node->inputs[slot]) return PML_OK;
  pml_operator_desc desc = {node->schema->type, &node->fields};
  TRY(fail_within(broadcast_tensor(node->inputs[slot]->desc, to.rank, to.sizes, &node->views[slot]),
                  "%s: %s", node->schema->name, operator_desc_input_name(&desc, slot)));
  node->inputs[slot] = &node->views[slot].desc;
  return PML_OK;
}

/* The tensor's sizes, with axes of size 1 in front up to `rank`. */
static extents padded_sizes(const pml_buffer_tensor_desc *tensor, uint32_t rank) {
  extents result = {0};
  while (result.rank + tensor->dimension_count < rank) result.sizes[result.rank++] = 1;
  for (uint32_t axis = 0; axis < tensor->dimension_count; axis++)
    result.sizes[result.rank++] = tensor->sizes[axis];
  return result;
}

/* What the inputs in a set of slots broadcast to. Stretching them finds any conflict. */
static extents common_sizes(const pending_node *node, uint32_t slots) {
  extents common = {0, {1, 1, 1, 1, 1, 1, 1, 1}};
  for (uint32_t slot = 0; slot < MAX_FIXED_INPUTS; slot++)
    if (slots >> slot & 1 && node->inputs[slot])
      common.rank = MAX(common.rank, node->inputs[slot]->desc->dimension_count);
  for (uint32_t slot = 0; slot < MAX_FIXED_INPUTS; slot++) {
    if (!(slots >> slot & 1) || !node->inputs[slot]) continue;
    extents own = padded_sizes(node->inputs[slot]->desc, common.rank);
    for (uint32_t axis = 0; axis < common.rank; axis++)
      if (common.sizes[axis] == 1) common.sizes[axis] = own.sizes[axis];
  }
  return common;
}

/* Inputs come first among the fields. One that the operator lacks gets a slot that stays absent. */
static uint32_t slot_named(const pending_node *node, const char *name) {
  const pml_field_schema *field = field_named(node->schema, name);
  return field ? (uint32_t)(field - node->schema->fields) : MAX_FIXED_INPUTS - 1;
}

static pml_status line_up_ranks(pending_node *node, uint32_t count) {
  uint32_t rank = node->inputs[0]->desc->dimension_count;
  for (uint32_t slot = 1; slot < count; slot++)
    if (node->inputs[slot] && node->inputs[slot]->desc->dimension_count < rank)
      TRY(stretch_input(node, slot, padded_sizes(node->inputs[slot]->desc, rank)));
  return PML_OK;
}

static pml_status line_up_matrices(pending_node *node, uint32_t count) {
  static const pml_gemm_desc plain = {0};
  bool is_gemm = node->schema->type == PML_OPERATOR_GEMM;
  bool is_blockwise = node->schema->type == PML_OPERATOR_BLOCKWISE_GEMM;
  const pml_gemm_desc *gemm = is_gemm ? (const pml_gemm_desc *)&node->fields : &plain;
  uint32_t right = slot_named(node, "b");
  extents product = common_sizes(node, 1 | 1u << right);
  if (!node->inputs[right] || product.rank < 2) return PML_OK;
  uint32_t rows = product.rank - 2, columns = product.rank - 1;
  extents a = padded_sizes(node->inputs[0]->desc, product.rank);
  extents b = padded_sizes(node->inputs[right]->desc, product.rank);
  memcpy(a.sizes, product.sizes, rows * sizeof(uint32_t));
  if (!is_blockwise) memcpy(b.sizes, product.sizes, rows * sizeof(uint32_t));
  product.sizes[rows] = a.sizes[gemm->trans_a ? columns : rows];
  product.sizes[columns] = b.sizes[gemm->trans_b || is_blockwise ? rows : columns];
  TRY(stretch_input(node, 0, a));
  TRY(stretch_input(node, right, b));
  TRY(stretch_input(node, slot_named(node, is_gemm || is_blockwise ? "c" : "bias"), product));
  uint32_t scale = slot_named(node, "b_scale");
  if (is_blockwise && node->inputs[scale])
    TRY(stretch_input(node, slot_named(node, "b_zero_point"),
                      padded_sizes(node->inputs[scale]->desc, product.rank)));
  return line_up_ranks(node, count);
}

static pml_status line_up_inputs(pending_node *node, uint32_t count) {
  if (count < 2 || !node->inputs[0]) return PML_OK;
  pml_operator_family family = node->schema->family;
  if (family == PML_FAMILY_GEMM) return line_up_matrices(node, count);
  uint32_t slots = 0;
  if (family == PML_FAMILY_ELEMENT_WISE || family == PML_FAMILY_ACTIVATION) slots = UINT32_MAX;
  if (node->schema->type == PML_OPERATOR_ELEMENT_WISE_QUANTIZED_LINEAR_ADD)
    slots = 1 | 1u << slot_named(node, "b");
  extents common = common_sizes(node, slots);
  for (uint32_t slot = 0; slot < count; slot++)
    if (slots >> slot & 1) TRY(stretch_input(node, slot, common));
  return line_up_ranks(node, count);
}

static pml_status find_input(const pml_builder *builder, const pending_node *node,
                             const pml_value *inputs, uint32_t slot,
                             const pml_tensor_desc **out_tensor) {
  built_value found;
  TRY(fail_within(builder_find(builder, inputs[slot], &found), "%s: input %u", node->schema->name,
                  slot));
  *out_tensor = found.tensor;
  return PML_OK;
}

/* The array takes the inputs from slot `first` on. */
static pml_status set_input_array(const pml_builder *builder, pending_node *node,
                                  const pml_field_schema *field, uint32_t first, uint32_t count,
                                  const pml_value *inputs) {
  pml_tensor_desc *tensors = ARENA_NEW(&node->scratch, pml_tensor_desc, count - first);
  TRY(require_allocated(tensors));
  for (uint32_t slot = first; slot < count; slot++) {
    const pml_tensor_desc *tensor;
    TRY(find_input(builder, node, inputs, slot, &tensor));
    tensors[slot - first] = *tensor;
  }
  field_set_pointer(&node->fields, field, tensors);
  field_set_related(&node->fields, field, count - first);
  return PML_OK;
}

static pml_status set_inputs(const pml_builder *builder, pending_node *node, uint32_t count,
                             const pml_value *inputs) {
  uint32_t slots = 0;
  FOR_EACH_FIELD (field, node->schema) {
    slots += field->kind == PML_FIELD_INPUT;
    if (field->kind != PML_FIELD_INPUT_ARRAY) continue;
    TRY(set_input_array(builder, node, field, MIN(slots, count), count, inputs));
    count = MIN(slots, count);
  }
  if (count > slots)
    return fail_invalid("%s: input_count is %u; it must be at most %u", node->schema->name, count,
                        slots);
  for (uint32_t slot = 0; slot < count; slot++)
    if (inputs[slot] != PML_NONE) TRY(find_input(builder, node, inputs, slot, &node->inputs[slot]));
  TRY(line_up_inputs(node, count));
  uint32_t slot = 0;
  FOR_EACH_FIELD (field, node->schema)
    if (field->kind == PML_FIELD_INPUT)
      field_set_pointer(&node->fields, field, node->inputs[slot++]);
  return PML_OK;
}

/* Makes a value of each output of the last node, and gives the first that is present. */
static pml_status add_output_values(pml_builder *builder, const pml_operator *op, uint32_t count,
                                    pml_value *out_values, pml_value *out_first) {
  *out_first = PML_NONE;
  for (uint32_t slot = 0; slot < op->output_count; slot++) {
    const pml_tensor_desc *tensor = pml_operator_desc_output(op->desc, slot);
    if (out_values && slot < count) out_values[slot] = PML_NONE;
    if (!tensor) continue;
    built_value made = {
        {builder->draft.nodes.count - 1, slot}, tensor, tensor_span_bytes(tensor->desc), true};
    pml_value value;
    TRY(builder_add_value(builder, made, &value));
    if (out_values && slot < count) out_values[slot] = value;
    if (*out_first == PML_NONE) *out_first = value;
  }
  return PML_OK;
}

typedef struct node_request {
  const char *name;
  const pml_operator_desc *desc;
  uint32_t input_count;
  const pml_value *inputs;
  uint32_t output_count;
  pml_value *out_values;
} node_request;

/* The desc is checked before a provider sees it, with stand-ins for its outputs. */
static pml_status infer_custom_outputs(pml_builder *builder, pending_node *node, uint32_t count) {
  enum { MOST_OUTPUTS = 1 << 16 };
  pml_custom_desc *desc = (pml_custom_desc *)&node->fields, checked = *desc;
  if (desc->outputs) return PML_OK;
  if (!desc->output_count) desc->output_count = count;
  if (desc->output_count > MOST_OUTPUTS)
    return fail_invalid("Custom: output_count is %u; at most %d are inferred", desc->output_count,
                        MOST_OUTPUTS);
  pml_custom_output *found = ARENA_NEW(&node->scratch, pml_custom_output, desc->output_count);
  pml_tensor *tensors = ARENA_NEW(&node->scratch, pml_tensor, desc->output_count);
  pml_tensor_desc *outputs = ARENA_NEW(&node->scratch, pml_tensor_desc, desc->output_count);
  if (!found || !tensors || !outputs) return fail_out_of_memory();
  TRY(pml_tensor_init_strided(PML_FLOAT32, 1, (uint32_t[]){1}, NULL, tensors));
  checked.output_count = 1;
  checked.outputs = &tensors->desc;
  TRY(pml_operator_desc_validate(&(pml_operator_desc){PML_OPERATOR_CUSTOM, &checked}));
  TRY(adapters_infer(builder->draft.device, desc, found));
  for (uint32_t i = 0; i < desc->output_count; i++) {
    TRY(fail_within(pml_tensor_init_strided(found[i].data_type, found[i].dimension_count,
                                            found[i].sizes, NULL, &tensors[i]),
                    "output %u that was inferred for %s.%s", i, desc->domain, desc->name));
    outputs[i] = tensors[i].desc;
  }
  desc->outputs = outputs;
  return PML_OK;
}

static pml_status complete_node(pml_builder *builder, pending_node *node,
                                const node_request *request, pml_value *out_first) {
  pml_operator_desc desc = {node->schema->type, &node->fields};
  TRY(set_inputs(builder, node, request->input_count, request->inputs));
  if (desc.type == PML_OPERATOR_CUSTOM)
    TRY(infer_custom_outputs(builder, node, MAX(request->output_count, 1)));
  TRY(operator_desc_infer(desc.type, &node->fields, MAX(request->output_count, 1), node->outputs));
  pml_operator *op;
  TRY(draft_add_operator(&builder->draft, request->name, &desc, &op));
  if (request->output_count > op->output_count)
    return fail_invalid("%s: output_count is %u; it must be at most %u", node->schema->name,
                        request->output_count, op->output_count);
  for (uint32_t slot = 0; slot < request->input_count; slot++)
    if (request->inputs[slot] != PML_NONE)
      TRY(draft_connect(&builder->draft, builder->values.items[request->inputs[slot]].source,
                        slot));
  return add_output_values(builder, op, request->output_count, request->out_values, out_first);
}

/* The same node, with a copy in place of each input that has strides. */
static pml_status complete_on_dense_inputs(pml_builder *builder, pending_node *node,
                                           node_request request, pml_value *out_first) {
  pml_value *inputs =
      arena_copy(&node->scratch, request.inputs, request.input_count, sizeof *inputs);
  TRY(require_allocated(request.inputs = inputs));
  for (uint32_t slot = 0; slot < request.input_count; slot++) {
    const pml_tensor_desc *tensor;
    TRY(find_input(builder, node, inputs, slot, &tensor));
    if (tensor->desc->strides) TRY(builder_copy(builder, inputs[slot], &inputs[slot]));
  }
  return complete_node(builder, node, &request, out_first);
}

static pml_status add_node(pml_builder *builder, const node_request *request,
                           pml_value *out_first) {
  const pml_operator_desc *desc = request->desc;
  REQUIRE(desc);
  if (request->input_count && !request->inputs) return fail_invalid("inputs is null");
  pending_node node = {pml_operator_schema_of(desc->type),
                       .scratch.allocator = object_allocator(builder)};
  if (!node.schema) return pml_operator_desc_validate(desc);
  if (desc->desc) memcpy(&node.fields, desc->desc, node.schema->desc_size);
  pml_status status = desc->type == PML_OPERATOR_CUSTOM
                          ? complete_on_dense_inputs(builder, &node, *request, out_first)
                          : complete_node(builder, &node, request, out_first);
  arena_release(&node.scratch);
  return status;
}

static pml_status add_named_node(pml_builder *builder, node_request request, pml_value *out_first) {
  uint32_t index = builder->draft.nodes.count;
  pml_status status = add_node(builder, &request, out_first);
  if (request.name && *request.name) return fail_within(status, "node '%s'", request.name);
  return fail_within(status, "node %u", index);
}

static pml_value try_node(pml_builder *builder, node_request request) {
  BUILDER_CALL(builder, add_named_node(builder, request, &result));
}

pml_value pml_builder_add_node(pml_builder *builder, const char *name,
                               const pml_operator_desc *desc, uint32_t input_count,
                               const pml_value *inputs, uint32_t output_count,
                               pml_value *out_values) {
  pml_value first =
      try_node(builder, (node_request){name, desc, input_count, inputs, output_count, out_values});
  for (uint32_t slot = 0; first == PML_NONE && out_values && slot < output_count; slot++)
    out_values[slot] = PML_NONE;
  return first;
}

pml_status builder_copy(pml_builder *builder, pml_value input, pml_value *out_value) {
  pml_operator_desc identity = {PML_OPERATOR_ELEMENT_WISE_IDENTITY};
  return add_node(builder, &(node_request){NULL, &identity, 1, &input}, out_value);
}

pml_value pml_builder_unary(pml_builder *builder, pml_operator_type type, pml_value input) {
  return try_node(builder, (node_request){NULL, &(pml_operator_desc){type}, 1, &input});
}

pml_value pml_builder_binary(pml_builder *builder, pml_operator_type type, pml_value a,
                             pml_value b) {
  return try_node(builder,
                  (node_request){NULL, &(pml_operator_desc){type}, 2, (pml_value[]){a, b}});
}

static pml_status add_cast(pml_builder *builder, pml_value input, pml_data_type type,
                           pml_value *out_value) {
  built_value found;
  pml_tensor output;
  TRY(builder_find(builder, input, &found));
  const pml_buffer_tensor_desc *source = found.tensor->desc;
  TRY(pml_tensor_init_strided(type, source->dimension_count, source->sizes, NULL, &output));
  pml_operator_desc desc = {PML_OPERATOR_CAST, &(pml_cast_desc){.output = &output.desc}};
  return add_node(builder, &(node_request){NULL, &desc, 1, &input}, out_value);
}

pml_value pml_builder_cast(pml_builder *builder, pml_value input, pml_data_type type) {
  BUILDER_CALL(builder, fail_within(add_cast(builder, input, type, &result), "cast"));
}

pml_value pml_builder_matmul(pml_builder *builder, pml_value a, pml_value b) {
  pml_operator_desc desc = {PML_OPERATOR_GEMM, &(pml_gemm_desc){.alpha = 1}};
  return try_node(builder, (node_request){NULL, &desc, 2, (pml_value[]){a, b}});
}
