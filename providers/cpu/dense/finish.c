#include "providers/cpu/dense/finish.h"

#include "providers/cpu/dense/layout.h"
#include "providers/cpu/terms.h"

static bool absorb_addition(dense_epilogue *epilogue, const ir_expression *expression,
                            const ir_instruction *other, uint32_t column_axis) {
  /* Kernels add the bias, then the addend, and then clamp. */
  if (epilogue->clamps || epilogue->addend != PML_NONE || other->opcode != IR_LOAD) return false;
  size_t stride;
  if (!dense_is_matrix(&expression->operands[other->operand], column_axis, &stride)) return false;
  if (stride == 0 && epilogue->bias == PML_NONE) {
    epilogue->bias = other->operand;
    return true;
  }
  epilogue->addend = other->operand;
  epilogue->addend_stride = stride;
  return true;
}

static bool absorb_bound(dense_epilogue *epilogue, ir_opcode opcode, const ir_instruction *other) {
  if (other->opcode != IR_CONSTANT) return false;
  real bound = (real)scalar_to_double(REAL_TYPE, other->value);
  if (!(bound >= epilogue->low && bound <= epilogue->high)) return false;
  *(opcode == IR_MAX ? &epilogue->low : &epilogue->high) = bound;
  epilogue->clamps = true;
  return true;
}

/* Follows the result through what registers can do. Returns the last instruction absorbed. */
static uint32_t absorb(dense_epilogue *epilogue, const ir_expression *expression,
                       uint32_t column_axis, bool may_add) {
  const ir_instruction *code = expression->instructions;
  uint32_t value = cpu_cursor_at_result(expression).value;
  for (uint32_t user; (user = cpu_sole_user((cpu_cursor){expression, value})) != PML_NONE;
       value = user) {
    ir_opcode opcode = code[user].opcode;
    if (opcode != IR_ADD && opcode != IR_MIN && opcode != IR_MAX) break;
    const ir_instruction *other = &code[code[user].arguments[code[user].arguments[0] == value]];
    if (opcode == IR_ADD ? !may_add || !absorb_addition(epilogue, expression, other, column_axis)
                         : !absorb_bound(epilogue, opcode, other))
      break;
  }
  return value;
}

static dense_epilogue start_epilogue(const ir_step *step, uint32_t column_axis) {
  dense_epilogue epilogue = {.bias = PML_NONE, .addend = PML_NONE};
  epilogue.low = -INFINITY;
  epilogue.high = INFINITY;
  if (dense_is_matrix(&step->outputs[0], column_axis, &epilogue.output_stride))
    epilogue.output_stride = MAX(epilogue.output_stride, 1); /* a lone row has any stride */
  return epilogue;
}

static void compile_rest(cpu_compiler *compiler, const ir_step *step, uint32_t column_axis,
                         uint32_t absorbed, dense_epilogue *epilogue) {
  uint32_t count = step->expression.instruction_count;
  if (absorbed == count - 1 && epilogue->output_stride) return;
  ir_instruction code[IR_MAX_INSTRUCTIONS];
  ir_step rest = *step;
  rest.expression =
      cpu_expression_after((cpu_cursor){&step->expression, absorbed}, REAL_TYPE, code);
  epilogue->rest = cpu_compile_epilogue(compiler, &rest, column_axis);
}

dense_epilogue dense_split_epilogue(cpu_compiler *compiler, const ir_step *step,
                                    uint32_t column_axis, bool sums_in_parts) {
  dense_epilogue epilogue = start_epilogue(step, column_axis);
  bool may_add = !sums_in_parts || !ir_is_strict(compiler->program->origin);
  uint32_t absorbed = absorb(&epilogue, &step->expression, column_axis, may_add);
  compile_rest(compiler, step, column_axis, absorbed, &epilogue);
  return epilogue;
}

static bool applies(const ir_instruction *instruction, ir_opcode opcode, uint32_t argument) {
  return instruction->opcode == opcode && instruction->arguments[0] == argument;
}

/* The activation of `value` that is all the rest of the expression, if there is one. */
static dense_activation find_activation(const ir_expression *expression, uint32_t value) {
  const ir_instruction *last = ir_expression_value(expression);
  if (applies(last, IR_GELU, value)) return DENSE_GELU;
  for (int i = 0; i < 2 && last->opcode == IR_MULTIPLY; i++)
    if (last->arguments[i] == value &&
        applies(&expression->instructions[last->arguments[!i]], IR_SIGMOID, value))
      return DENSE_SWISH;
  return DENSE_NO_ACTIVATION;
}

dense_epilogue dense_split_bfloat16_epilogue(cpu_compiler *compiler, const ir_step *step,
                                             uint32_t column_axis) {
  dense_draft widened;
  dense_start_draft(&widened, step);
  ir_view *view;
  for (uint32_t i = 0; (view = dense_epilogue_view(&widened, i)); i++)
    if (view->type == PML_BFLOAT16) view->type = REAL_TYPE;
  dense_epilogue epilogue = start_epilogue(&widened.step, column_axis);
  uint32_t absorbed = absorb(&epilogue, &widened.step.expression, column_axis, true);
  uint32_t last = step->expression.instruction_count - 1;
  epilogue.activation = find_activation(&step->expression, absorbed);
  if (epilogue.activation) absorbed = last;
  if (absorbed != last && step->outputs->type != REAL_TYPE) epilogue.output_stride = 0;
  compile_rest(compiler, step, column_axis, absorbed, &epilogue);
  return epilogue;
}

dense_target dense_open_block(const dense_epilogue *epilogue, const cpu_call *call,
                              const dense_block *block, real *spare) {
  dense_target whole = {.data = call->outputs[0],
                        .stride = epilogue->output_stride,
                        .bias = epilogue->bias == PML_NONE ? NULL : call->operands[epilogue->bias],
                        .addend =
                            epilogue->addend == PML_NONE ? NULL : call->operands[epilogue->addend],
                        .addend_stride = epilogue->addend_stride,
                        .clamps = epilogue->clamps,
                        .low = epilogue->low,
                        .high = epilogue->high};
  dense_target target = dense_target_at(&whole, block->first_row, block->first_column);
  if (!epilogue->output_stride) {
    target.data = spare;
    target.stride = round_up(block->columns, VECTOR_LANES);
  }
  return target;
}

void dense_finish_rows(const dense_target *target, const real *sums, size_t stride, size_t rows,
                       size_t columns) {
  dense_target local = *target;
  for (size_t row = 0; row < rows; row++, sums += stride)
    for (size_t column = 0; column < columns; column += LANES)
      dense_finish_vector(&local, row, column, real_load(sums + column), columns - column);
}
