/* Maps: straight through memory, or by tiles where an operand is transposed. */
#include <stdlib.h>

#include "providers/gpu/primitives/primitives.h"

enum { LEAST_TILED_SIZE = 16 };

static pml_status emit_straight(gpu_compiler *compiler, const ir_step *step) {
  const gpu_device *device = compiler->device;
  const ir_view *output = &step->outputs[0];
  uint64_t count = ir_view_element_count(output);
  uint32_t widest = 0, group_size = gpu_group_size(compiler);
  for (uint32_t i = 0; i < ir_step_view_count(step); i++)
    widest = MAX(widest, data_type_size(ir_step_view(step, i)->type));
  bool small = gpu_is_small(output);
  bool one_run = ir_view_is_dense(output) && output->offset % 4 == 0;
  bool wide = !small && widest <= 4 && (one_run || gpu_is_in_fours(output));
  uint32_t width = wide ? 4 : 1;
  uint32_t items = gpu_items_in_flight(device, count / width, width * widest);

  gpu_kernel *kernel = gpu_kernel_begin(compiler, "map", PML_UINT32, group_size);
  if (small) gpu_kernel_generalize(kernel);
  gpu_kernel_define(kernel, "WIDE", wide);
  gpu_kernel_define(kernel, "HAS_TAIL", count % width != 0);
  gpu_kernel_define(kernel, "ITEMS", items);
  gpu_kernel_argument(kernel, "count", (int64_t)count);
  gpu_kernel_epilogue(kernel, step, &(gpu_axes){1, {output->rank}});
  return gpu_kernel_emit(kernel, divide_up(count / width, group_size * items), 1, 1);
}

/* The axis along which an operand is read best, if that is not the output's last. */
static uint32_t transposed_axis(const ir_view *operand) {
  uint32_t last = operand->rank - 1, best = last;
  if (!ir_view_has_memory(operand) || llabs(operand->strides[last]) <= 4) return PML_NONE;
  for (uint32_t axis = 0; axis < last; axis++)
    if (operand->strides[axis] && llabs(operand->strides[axis]) < llabs(operand->strides[best]))
      best = axis;
  return best != last && operand->sizes[best] >= LEAST_TILED_SIZE ? best : PML_NONE;
}

void gpu_replace_operands(const ir_expression *whole, const uint32_t *roles,
                          gpu_partial_expression *out) {
  ir_expression *rest = &out->expression;
  *rest = (ir_expression){whole->instruction_count, 0, out->instructions, out->operands};
  for (uint32_t i = 0; i < whole->instruction_count; i++) {
    ir_instruction *at = &rest->instructions[i];
    *at = whole->instructions[i];
    if (at->opcode != IR_LOAD) continue;
    if (roles[at->operand] == PML_NONE) {
      rest->operands[rest->operand_count] = whole->operands[at->operand];
      at->operand = (uint8_t)rest->operand_count++;
    } else {
      *at = (ir_instruction){IR_RESULT, at->type, .operand = (uint8_t)roles[at->operand]};
    }
  }
}

/* Rows are the operand's fastest axis. Columns are the output's, with the axes after the rows'. */
static pml_status emit_tiled(gpu_compiler *compiler, const ir_step *step, uint32_t operand,
                             uint32_t row_axis) {
  const gpu_device *device = compiler->device;
  const ir_view *source = &step->expression.operands[operand];
  uint64_t batches = 1, rows = source->sizes[row_axis], columns = 1;
  for (uint32_t axis = 0; axis < source->rank; axis++)
    if (axis != row_axis) *(axis < row_axis ? &batches : &columns) *= source->sizes[axis];
  bool large_tiles = data_type_size(source->type) <= 4 && MIN(rows, columns) >= 64 &&
                     device->capabilities.max_shared_bytes >= 64 * 65 * 4 &&
                     batches * rows * columns >= 16 * gpu_busy_invocations(device);
  uint32_t tile = large_tiles ? 64 : 32;

  uint32_t roles[IR_MAX_OPERANDS];
  for (uint32_t i = 0; i < IR_MAX_OPERANDS; i++) roles[i] = i == operand ? 0 : PML_NONE;
  gpu_partial_expression body;
  gpu_replace_operands(&step->expression, roles, &body);
  ir_step rest = *step;
  rest.expression = body.expression;
  gpu_axes axes = {3, {row_axis, 1, source->rank - row_axis - 1}};
  gpu_kernel *kernel =
      gpu_kernel_begin(compiler, "transpose", source->type, gpu_group_size(compiler));
  gpu_kernel_name(kernel, "map tiled");
  gpu_kernel_define(kernel, "TILE", tile);
  gpu_kernel_argument(kernel, "row_count", (int64_t)rows);
  gpu_kernel_argument(kernel, "column_count", (int64_t)columns);
  gpu_kernel_tensor(kernel, "source", source, GPU_READ, &axes);
  gpu_kernel_epilogue(kernel, &rest, &axes);
  return gpu_kernel_emit(kernel, divide_up(columns, tile), divide_up(rows, tile), batches);
}

pml_status gpu_lower_map(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *output = &step->outputs[0];
  uint64_t count = ir_view_element_count(output);
  for (uint32_t i = 0; i < step->expression.operand_count && !gpu_is_small(output); i++) {
    const ir_view *operand = &step->expression.operands[i];
    uint32_t axis = transposed_axis(operand);
    if (axis == PML_NONE) continue;
    uint64_t columns = count;
    for (uint32_t outer = 0; outer <= axis; outer++) columns /= output->sizes[outer];
    bool computable =
        data_type_size(operand->type) < 8 || gpu_has(compiler->device, GPU_INT64 | GPU_FLOAT64);
    if (columns >= LEAST_TILED_SIZE && computable) return emit_tiled(compiler, step, i, axis);
  }
  return emit_straight(compiler, step);
}
