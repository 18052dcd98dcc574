/* A partition's program is a list of offsets: of each internal value in temporary memory, and then
 * of each node's packed weights in persistent memory. */
#include <stdbool.h>

#include "accelerator.h"

typedef struct operand {
  float *data;
  uint64_t strides[ACCELERATOR_MAX_RANK];
} operand;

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

/* Tensors get leading axes of size 1, so that all have the highest rank. */
static uint32_t size_of(const pml_tensor_desc *tensor, uint32_t axis) {
  uint32_t added = ACCELERATOR_MAX_RANK - tensor->desc->dimension_count;
  return axis < added ? 1 : tensor->desc->sizes[axis - added];
}

static operand operand_of(const pml_command *command, uint32_t value, const pml_tensor_desc *tensor,
                          bool transposed) {
  operand result = {value_address(command, value)};
  const pml_buffer_tensor_desc *layout = tensor->desc;
  uint64_t dense = 1;
  for (uint32_t axis = layout->dimension_count, padded = ACCELERATOR_MAX_RANK; axis--;) {
    padded--;
    result.strides[transposed && padded >= 2 ? 5 - padded : padded] =
        layout->strides ? layout->strides[axis] : dense;
    dense *= layout->sizes[axis];
  }
  return result;
}

static float *at(const operand *tensor, const uint32_t index[ACCELERATOR_MAX_RANK]) {
  float *element = tensor->data;
  for (uint32_t axis = 0; axis < ACCELERATOR_MAX_RANK; axis++)
    element += index[axis] * tensor->strides[axis];
  return element;
}

static bool advance(uint32_t index[ACCELERATOR_MAX_RANK], const pml_tensor_desc *tensor) {
  for (uint32_t axis = ACCELERATOR_MAX_RANK; axis--; index[axis] = 0)
    if (++index[axis] < size_of(tensor, axis)) return true;
  return false;
}

static uint32_t depth_of(const pml_gemm_desc *gemm) {
  return size_of(gemm->a, gemm->trans_a ? 2 : 3);
}

static operand packed_weights(const pml_command *command, uint32_t node) {
  const pml_partition *partition = command->partition;
  uint64_t offset = ((const uint64_t *)command->executable)[partition->value_count + node];
  return (operand){(float *)((char *)accelerator_address(&command->persistent) + offset),
                   {0, 0, 1, depth_of(partition->nodes[node]->desc->desc)}};
}

static void pack_weights(const pml_command *command, uint32_t node_index) {
  const pml_partition_node *node = command->partition->nodes[node_index];
  const pml_gemm_desc *gemm = node->desc->desc;
  operand source = operand_of(command, node->inputs[1], gemm->b, gemm->trans_b);
  operand packed = packed_weights(command, node_index);
  for (uint32_t index[ACCELERATOR_MAX_RANK] = {0}; index[3] < size_of(gemm->output, 3); index[3]++)
    for (index[2] = 0; index[2] < depth_of(gemm); index[2]++)
      *at(&packed, index) = *at(&source, index);
}

static void run_gemm(const pml_command *command, uint32_t node_index) {
  const pml_partition_node *node = command->partition->nodes[node_index];
  const pml_gemm_desc *gemm = node->desc->desc;
  operand a = operand_of(command, node->inputs[0], gemm->a, gemm->trans_a);
  operand b = packs_weights(node) ? packed_weights(command, node_index)
                                  : operand_of(command, node->inputs[1], gemm->b, gemm->trans_b);
  operand c = gemm->c ? operand_of(command, node->inputs[2], gemm->c, false) : (operand){0};
  operand output = operand_of(command, node->outputs[0], gemm->output, false);
  uint32_t index[ACCELERATOR_MAX_RANK] = {0}, depth = depth_of(gemm);
  do {
    const float *row = at(&a, (uint32_t[]){index[0], index[1], index[2], 0});
    const float *column = at(&b, (uint32_t[]){index[0], index[1], 0, index[3]});
    double sum = 0;
    for (uint32_t k = 0; k < depth; k++)
      sum += (double)row[k * a.strides[3]] * column[k * b.strides[2]];
    *at(&output, index) =
        (float)(gemm->alpha * sum + (gemm->c ? (double)gemm->beta * *at(&c, index) : 0));
  } while (advance(index, gemm->output));
}

static void run_element_wise(const pml_host *host, const pml_command *command,
                             const pml_partition_node *node) {
  const pml_tensor_desc *result = host->operator_desc_output(node->desc, 0);
  uint32_t last = node->input_count - 1, index[ACCELERATOR_MAX_RANK] = {0};
  operand a = operand_of(command, node->inputs[0], host->operator_desc_input(node->desc, 0), false);
  operand b =
      operand_of(command, node->inputs[last], host->operator_desc_input(node->desc, last), false);
  operand output = operand_of(command, node->outputs[0], result, false);
  do {
    float x = *at(&a, index), y = *at(&b, index);
    switch (node->desc->type) {
      case PML_OPERATOR_ELEMENT_WISE_ADD: *at(&output, index) = x + y; break;
      case PML_OPERATOR_ELEMENT_WISE_MULTIPLY: *at(&output, index) = x * y; break;
      default: *at(&output, index) = x < 0 ? 0 : x;
    }
  } while (advance(index, result));
}

void accelerator_run(const pml_host *host, const pml_command *command) {
  if (command->kind == PML_COMMAND_COPY) {
    memcpy(accelerator_address(command->outputs), accelerator_address(command->inputs),
           (size_t)command->outputs->size);
    return;
  }
  for (uint32_t i = 0; i < command->partition->node_count; i++) {
    const pml_partition_node *node = command->partition->nodes[i];
    if (command->kind == PML_COMMAND_INITIALIZE) {
      if (packs_weights(node)) pack_weights(command, i);
    } else if (node->desc->type == PML_OPERATOR_GEMM) {
      run_gemm(command, i);
    } else {
      run_element_wise(host, command, node);
    }
  }
}
