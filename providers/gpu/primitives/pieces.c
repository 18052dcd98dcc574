/* The copies and fills of a join or a padding, as one dispatch. Their byte ranges interleave, so
 * separate dispatches would each wait for the last. */
#include <stdio.h>

#include "providers/common/edit.h"
#include "providers/gpu/primitives/primitives.h"

/* Past MOST_ELEMENTS, a launch costs little beside the piece. */
enum { MOST_PIECES = 5, MOST_ELEMENTS = 1 << 22 };

static bool is_fill(const ir_step *step) {
  return step->kind == IR_MAP && ir_expression_value(&step->expression)->opcode == IR_CONSTANT;
}

static bool is_piece(const gpu_compiler *compiler, const ir_step *step) {
  const ir_view *output = step->outputs, *source = step->expression.operands;
  if (!is_fill(step) && !ir_step_is_copy(step)) return false;
  if (data_type_size(output->type) > 4 || ir_view_element_count(output) > MOST_ELEMENTS ||
      ir_is_weight(compiler->program, output) || !gpu_view_fits(compiler->device, output))
    return false;
  return is_fill(step) ||
         (source->buffer != output->buffer && gpu_view_fits(compiler->device, source) &&
          (gpu_is_small(output) || source->strides[source->rank - 1] == 1));
}

static bool joins(const ir_step *next, ir_step *const *earlier, uint32_t count) {
  for (uint32_t i = 0; i < count; i++)
    if (next->outputs->buffer != earlier[i]->outputs->buffer ||
        !ir_views_are_disjoint(next->outputs, earlier[i]->outputs))
      return false;
  return true;
}

uint32_t gpu_count_pieces(const gpu_compiler *compiler, ir_step *const *steps, uint32_t count) {
  uint32_t taken = 0;
  while (taken < MIN(count, MOST_PIECES) && is_piece(compiler, steps[taken]) &&
         joins(steps[taken], steps, taken) && gpu_can_bind(compiler->device, 2 * (taken + 1)))
    taken++;
  return taken;
}

static ir_view source_of(ir_program *program, const ir_step *step) {
  if (!is_fill(step)) return step->expression.operands[0];
  const ir_view *output = step->outputs;
  const ir_instruction *constant = ir_expression_value(&step->expression);
  pml_scalar stored = scalar_cast(constant->value, constant->type, output->type);
  const void *bytes = arena_copy(&program->arena, &stored, 1, sizeof stored);
  ir_view literal = ir_new_literal(program, output->type, 1, bytes);
  return ir_view_broadcast(&literal, output->rank, output->sizes);
}

typedef struct numbered {
  char text[32];
} numbered;

static numbered name_of(const char *stem, uint32_t piece) {
  numbered name;
  snprintf(name.text, sizeof name.text, "%s%u", stem, piece);
  return name;
}

pml_status gpu_lower_pieces(gpu_compiler *compiler, ir_step *const *steps, uint32_t count) {
  bool small = true, wide = true;
  for (uint32_t i = 0; i < count; i++) {
    small &= gpu_is_small(steps[i]->outputs);
    wide &= gpu_is_in_fours(steps[i]->outputs);
  }
  wide &= !small;
  uint32_t group_size = gpu_group_size(compiler);
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "pieces", PML_UINT32, group_size);
  gpu_kernel_name(kernel, "map of %u pieces", count);
  if (small) gpu_kernel_generalize(kernel);
  gpu_kernel_define(kernel, "WIDE", wide);
  gpu_kernel_define(kernel, "PIECES", count);
  uint64_t groups = 0;
  for (uint32_t i = 0; i < count; i++) {
    const ir_view *output = steps[i]->outputs, source = source_of(compiler->program, steps[i]);
    const gpu_axes axes = {1, {output->rank}};
    gpu_kernel_tensor(kernel, name_of("source", i).text, &source, GPU_READ | GPU_BITS, &axes);
    gpu_kernel_tensor(kernel, name_of("result", i).text, output, GPU_WRITE | GPU_BITS, &axes);
    gpu_kernel_argument(kernel, name_of("first_group", i).text, (int64_t)groups);
    gpu_kernel_argument(kernel, name_of("count", i).text, (int64_t)ir_view_element_count(output));
    groups += divide_up(ir_view_element_count(output), group_size * (wide ? 4 : 1));
  }
  return gpu_kernel_emit(kernel, groups, 1, 1);
}
