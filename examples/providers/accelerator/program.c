/* A partition's program is a list of offsets: of each internal value in temporary memory, and then
 * of each node's packed weights in persistent memory. */
#include <stdbool.h>

#include "accelerator.h"

/* The weights of a Gemm are packed once, each column in one run, if every batch shares them. */
static bool packs_weights(const pml_partition_node *node) {
  if (node->desc->type != PML_OPERATOR_GEMM) return false;
  const pml_buffer_tensor_desc *b = ((const pml_gemm_desc *)node->desc->desc)->b->desc;
  for (uint32_t axis = 0; axis + 2 < b->dimension_count; axis++)
    if (b->sizes[axis] > 1) return false;
  return b->flags & PML_TENSOR_OWNED;
}

static uint64_t take(uint64_t *region_size, uint64_t size) {
  uint64_t offset = *region_size;
  *region_size +=
      (size + ACCELERATOR_ALIGNMENT - 1) / ACCELERATOR_ALIGNMENT * ACCELERATOR_ALIGNMENT;
  return offset;
}

pml_status accelerator_compile(const pml_context *context, const pml_partition *partition,
                               pml_executable_info *out_info) {
  uint64_t *offsets = accelerator_allocate(
      context, ((uint64_t)partition->value_count + partition->node_count) * sizeof *offsets);
  if (!offsets) return PML_ERROR_OUT_OF_MEMORY;
  out_info->executable = offsets;
  for (uint32_t value = partition->input_count + partition->output_count;
       value < partition->value_count; value++)
    offsets[value] = take(&out_info->temporary_size, partition->value_sizes[value]);

  memset(out_info->input_uses, 0, partition->input_count * sizeof *out_info->input_uses);
  for (uint32_t i = 0; i < partition->node_count; i++) {
    const pml_partition_node *node = partition->nodes[i];
    for (uint32_t slot = 0; slot < node->input_count; slot++)
      if (node->inputs[slot] < partition->input_count)
        out_info->input_uses[node->inputs[slot]] |=
            slot == 1 && packs_weights(node) ? PML_USE_AT_INITIALIZATION : PML_USE_AT_EXECUTION;
    if (!packs_weights(node)) continue;
    const pml_buffer_tensor_desc *b = context->host->operator_desc_input(node->desc, 1)->desc;
    const uint32_t *matrix = b->sizes + b->dimension_count - 2;
    offsets[partition->value_count + i] =
        take(&out_info->persistent_size, sizeof(float) * matrix[0] * matrix[1]);
    out_info->needs_initialization = true;
  }
  return PML_OK;
}

static void *value_address(const pml_command *command, uint32_t value) {
  const pml_partition *partition = command->partition;
  if (value < partition->input_count) return accelerator_address(&command->inputs[value]);
  if (value < partition->input_count + partition->output_count)
    return accelerator_address(&command->outputs[value - partition->input_count]);
  return (char *)accelerator_address(&command->temporary) +
         ((const uint64_t *)command->executable)[value];
}

/* An axis of size 1 gets a stride of 0, so that it broadcasts. */
static operand operand_at(void *address, const pml_tensor_desc *tensor) {
  const pml_buffer_tensor_desc *layout = tensor->desc;
  operand result = {address, {1, 1, 1, 1}};
  uint64_t dense = 1;
  for (uint32_t axis = layout->dimension_count, padded = ACCELERATOR_MAX_RANK; axis--;) {
    result.sizes[--padded] = layout->sizes[axis];
    if (layout->sizes[axis] > 1)
      result.strides[padded] = layout->strides ? layout->strides[axis] : dense;
    dense *= layout->sizes[axis];
  }
  return result;
}

static operand packed_weights(const pml_command *command, uint32_t node) {
  const pml_partition *partition = command->partition;
  const pml_gemm_desc *gemm = partition->nodes[node]->desc->desc;
  uint64_t offset = ((const uint64_t *)command->executable)[partition->value_count + node];
  operand packed = operand_at((char *)accelerator_address(&command->persistent) + offset, gemm->b);
  uint32_t depth_axis = gemm->trans_b ? 3 : 2;
  packed.strides[depth_axis] = 1;
  packed.strides[5 - depth_axis] = packed.sizes[depth_axis];
  return packed;
}

static void pack_weights(const pml_command *command, uint32_t index) {
  const pml_partition_node *node = command->partition->nodes[index];
  operand given = operand_at(value_address(command, node->inputs[1]),
                             ((const pml_gemm_desc *)node->desc->desc)->b);
  operand packed = packed_weights(command, index);
  accelerator_copy(&given, &packed);
}

static void run_node(const pml_host *host, const pml_command *command, uint32_t index) {
  const pml_partition_node *node = command->partition->nodes[index];
  operand inputs[ACCELERATOR_MAX_INPUTS] = {0};
  for (uint32_t slot = 0; slot < node->input_count; slot++) {
    if (slot == 1 && packs_weights(node))
      inputs[slot] = packed_weights(command, index);
    else if (node->inputs[slot] != PML_NONE)
      inputs[slot] = operand_at(value_address(command, node->inputs[slot]),
                                host->operator_desc_input(node->desc, slot));
  }
  operand output = operand_at(value_address(command, node->outputs[0]),
                              host->operator_desc_output(node->desc, 0));
  accelerator_run_node(node->desc, inputs, &output);
}

void accelerator_run(const pml_host *host, const pml_command *command) {
  if (command->kind == PML_COMMAND_COPY) {
    memcpy(accelerator_address(command->outputs), accelerator_address(command->inputs),
           (size_t)command->outputs->size);
    return;
  }
  for (uint32_t i = 0; i < command->partition->node_count; i++) {
    if (command->kind == PML_COMMAND_EXECUTE)
      run_node(host, command, i);
    else if (packs_weights(command->partition->nodes[i]))
      pack_weights(command, i);
  }
}
