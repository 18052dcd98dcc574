#include "providers/common/edit.h"
#include "providers/cpu/bfloat16/choice.h"

/* What a view does with its buffer. */
enum { WRITES = 1, MULTIPLIES = 2, ADDS = 4, NEEDS_FLOAT32 = 8 };

/* Whether the operand is only ever an argument of an addition. */
static bool is_addend(const ir_expression *expression, uint32_t operand) {
  const ir_instruction *code = expression->instructions;
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    for (uint32_t j = 0; j < ir_opcode_argument_count(code[i].opcode); j++) {
      const ir_instruction *argument = &code[code[i].arguments[j]];
      if (argument->opcode == IR_LOAD && argument->operand == operand && code[i].opcode != IR_ADD)
        return false;
    }
  }
  return true;
}

static uint8_t use_in_product(const cpu_compiler *compiler, const ir_step *step, uint32_t index) {
  if (index >= ir_step_read_count(step)) return WRITES;
  if (index >= step->input_count)
    return is_addend(&step->expression, index - step->input_count) ? ADDS : NEEDS_FLOAT32;
  if (step->kind == IR_ATTENTION) return index <= IR_ATTENTION_VALUE ? MULTIPLIES : NEEDS_FLOAT32;
  bool reads_any_type = step->kind == IR_MATMUL || bfloat16_suits_images(compiler, step);
  return index == 0 && reads_any_type ? MULTIPLIES : NEEDS_FLOAT32;
}

static bool is_depthwise(const ir_step *step) {
  return step->kind == IR_CONVOLUTION && step->inputs[1].sizes[2] == 1;
}

/* Last step first, to know which products a depthwise convolution follows: chains take float32. */
static void survey_uses(const cpu_compiler *compiler, uint8_t *uses) {
  const ir_program *program = compiler->program;
  bool may_start_chain = false;
  for (uint32_t i = program->steps.count; i-- > 0;) {
    const ir_step *step = program->steps.items[i];
    bool executes = ir_step_phase(program, step) == IR_PHASE_EXECUTE;
    bool is_product = executes && !may_start_chain && bfloat16_feature_for(compiler, step);
    for (uint32_t j = 0; j < ir_step_view_count(step); j++) {
      const ir_view *view = ir_step_view(step, j);
      if (!ir_view_has_memory(view)) continue;
      uses[view->buffer] |= is_product && view->type == PML_FLOAT32
                                ? use_in_product(compiler, step, j)
                                : NEEDS_FLOAT32;
    }
    if (executes) may_start_chain = is_depthwise(step);
  }
}

/* A factor would be rounded anyway. One that is also an addend loses by it, and so is narrowed only
 * if it would crowd the cache. */
void bfloat16_narrow_tensors(const cpu_compiler *compiler) {
  ir_program *program = compiler->program;
  if (!(compiler->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION)) return;
  uint8_t *uses = ARENA_NEW(&program->arena, uint8_t, program->buffers.count);
  if (!uses) return;
  survey_uses(compiler, uses);
  for (uint32_t i = 0; i < program->buffers.count; i++) {
    ir_buffer *buffer = &program->buffers.items[i];
    uint8_t ignored = buffer->size > compiler->level2_size / 4 ? ADDS : 0;
    uses[i] = ir_is_intermediate(program, i) && (uses[i] & ~ignored) == (WRITES | MULTIPLIES);
    if (uses[i]) buffer->size /= 2;
  }
  for (uint32_t i = 0; i < program->steps.count; i++) {
    const ir_step *step = program->steps.items[i];
    for (uint32_t j = 0; j < ir_step_view_count(step); j++) {
      ir_view *view = ir_step_view(step, j);
      if (ir_view_has_memory(view) && uses[view->buffer]) view->type = PML_BFLOAT16;
    }
  }
}
