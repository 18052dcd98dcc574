#include "providers/cpu/integer/epilogue.h"

#include "providers/common/formula.h"

static uint32_t column_axis(const ir_step *step) {
  return step->kind == IR_MATMUL ? step->outputs[0].rank - 1 : 1;
}

ir_view integer_first_rows(const ir_step *step, const ir_view *view) {
  ir_view rows = *view;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (step->kind == IR_MATMUL ? axis + 2 == view->rank : axis != 1) rows.sizes[axis] = 1;
  return rows;
}

/* Whether the term is the same in every row of a matrix. */
static bool varies_by_column(const ir_step *step, uint32_t term) {
  bool holds[IR_MAX_INSTRUCTIONS];
  for (uint32_t i = 0; i <= term; i++) {
    const ir_instruction *instruction = &step->expression.instructions[i];
    holds[i] = instruction->opcode != IR_RESULT;
    for (uint32_t j = 0; j < ir_opcode_argument_count(instruction->opcode); j++)
      holds[i] &= holds[instruction->arguments[j]];
    if (instruction->opcode != IR_LOAD) continue;
    const ir_view *view = &step->expression.operands[instruction->operand];
    ir_view rows = integer_first_rows(step, view);
    for (uint32_t axis = 0; axis < view->rank; axis++)
      holds[i] &= rows.sizes[axis] == view->sizes[axis] || !view->strides[axis];
  }
  return holds[term];
}

static ir_view emit_columns(cpu_compiler *compiler, const ir_step *step, uint32_t term,
                            bool may_be_single) {
  ir_expression part = step->expression;
  part.instruction_count = term + 1;
  const ir_instruction *value = ir_expression_value(&part);
  ir_view operands[IR_MAX_OPERANDS];
  for (uint32_t i = 0; i < part.operand_count; i++)
    operands[i] = integer_first_rows(step, &part.operands[i]);
  if (value->opcode == IR_LOAD) {
    const ir_view *view = &operands[value->operand];
    ir_view distinct = ir_view_without_repeats(view);
    if (may_be_single && ir_view_element_count(&distinct) == 1) view = &distinct;
    if (view->type == value->type && ir_view_has_memory(view) && ir_view_is_dense(view))
      return *view;
  }
  ir_view columns = integer_first_rows(step, step->outputs);
  columns = ir_new_tensor_like(compiler->program, &columns, value->type, NULL);
  ir_formula f;
  formula_start(&f, compiler->program);
  formula_emit_map(compiler->program, &f, formula_import(&f, &part, operands, PML_NONE, 0),
                   &columns);
  return columns;
}

static void pass_columns(cpu_compiler *compiler, dense_draft *draft, cpu_cursor *at,
                         ir_opcode opcode, integer_slot slot) {
  uint32_t term = cpu_partner(*at, opcode);
  if (term == PML_NONE || !varies_by_column(&draft->step, term)) return;
  draft->inputs[slot] = emit_columns(compiler, &draft->step, term, slot == INTEGER_FACTOR);
  at->value = cpu_sole_user(*at);
}

/* The stride is in bytes. */
static bool is_matrix(const ir_step *step, const ir_view *view, size_t *out_stride) {
  bool result =
      ir_view_has_memory(view) && dense_has_even_rows(view, column_axis(step), out_stride);
  *out_stride *= data_type_size(view->type);
  return result;
}

static bool take_addend(const ir_step *step, uint32_t term, pml_data_types types,
                        integer_epilogue *epilogue) {
  const ir_instruction *load = &step->expression.instructions[term];
  if (load->opcode != IR_LOAD) return false;
  const ir_view *view = &step->expression.operands[load->operand];
  if (!data_type_in(view->type, types) || !is_matrix(step, view, &epilogue->addend_stride))
    return false;
  epilogue->addend = load->operand;
  epilogue->addend_is_signed = view->type == PML_INT8;
  return true;
}

static void pass_quantized_addition(const ir_step *step, cpu_cursor *at,
                                    integer_epilogue *epilogue) {
  integer_epilogue added = *epilogue;
  cpu_cursor next = *at;
  if (!cpu_pass_dequantizer(&next, &added.own) || added.own.zero != added.first.zero) return;
  uint32_t partner = cpu_partner(next, IR_ADD);
  if (partner == PML_NONE) return;
  next.value = cpu_sole_user(next);
  if (!cpu_pass_quantizer(&next, &added.second)) return;
  for (uint32_t load = 0; load < partner; load++) {
    cpu_cursor other = {at->expression, load};
    if (!cpu_pass_dequantizer(&other, &added.other) || other.value != partner ||
        !take_addend(step, load, PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_UINT8), &added))
      continue;
    added.form = INTEGER_ADDED_BYTES;
    *epilogue = added;
    *at = next;
    return;
  }
}

static void pass_float_addend(const ir_step *step, cpu_cursor *at, integer_epilogue *epilogue) {
  uint32_t term = cpu_partner(*at, IR_ADD);
  if (term != PML_NONE && take_addend(step, term, PML_TYPE_BIT(PML_FLOAT32), epilogue))
    at->value = cpu_sole_user(*at);
}

/* Follows the result through what registers can do, and returns the type that they end in. */
static pml_data_type absorb(cpu_compiler *compiler, dense_draft *draft, cpu_cursor *at,
                            integer_epilogue *epilogue) {
  pass_columns(compiler, draft, at, IR_ADD, INTEGER_BIAS);
  if (!cpu_pass_conversion(at, PML_FLOAT32)) return PML_INT32;
  pass_columns(compiler, draft, at, IR_MULTIPLY, INTEGER_FACTOR);
  pass_columns(compiler, draft, at, IR_ADD, INTEGER_FLOAT_BIAS);
  epilogue->has_one_factor = ir_view_element_count(&draft->inputs[INTEGER_FACTOR]) == 1;
  if (cpu_pass_quantizer(at, &epilogue->first)) {
    epilogue->form = INTEGER_BYTES;
    pass_quantized_addition(&draft->step, at, epilogue);
    return (epilogue->form == INTEGER_BYTES ? epilogue->first : epilogue->second).type;
  }
  epilogue->form = INTEGER_FLOATS;
  pass_float_addend(&draft->step, at, epilogue);
  return PML_FLOAT32;
}

integer_epilogue integer_split_epilogue(cpu_compiler *compiler, dense_draft *draft) {
  const ir_step *step = &draft->step;
  integer_epilogue epilogue = {INTEGER_SUMS, .addend = PML_NONE};
  cpu_cursor at = cpu_cursor_at_result(&step->expression);
  pml_data_type type = absorb(compiler, draft, &at, &epilogue);
  epilogue.result_size = data_type_size(type);
  size_t stride = 0;
  if (data_type_size(step->outputs[0].type) == epilogue.result_size &&
      is_matrix(step, step->outputs, &stride))
    epilogue.output_stride = MAX(stride, epilogue.result_size); /* a lone row has any stride */
  if (at.value + 1 == step->expression.instruction_count && epilogue.output_stride) return epilogue;

  ir_instruction code[IR_MAX_INSTRUCTIONS];
  ir_step rest = *step;
  rest.expression = cpu_expression_after(at, type, code);
  epilogue.rest = cpu_compile_epilogue(compiler, &rest, column_axis(step));
  return epilogue;
}
