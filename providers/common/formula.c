#include "providers/common/formula.h"

#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/edit.h"

void formula_start(ir_formula *formula, const ir_program *program) {
  formula->program = program;
  formula->instruction_count = formula->operand_count = 0;
  formula->overflowed = false;
}

static ir_term intern(ir_formula *formula, ir_instruction instruction) {
  _Static_assert(sizeof instruction == 24, "instructions are compared as bytes");
  for (ir_term term = 0; term < formula->instruction_count; term++)
    if (!memcmp((void *)&formula->instructions[term], (void *)&instruction, sizeof instruction))
      return term;
  if (formula->instruction_count == COUNT_OF(formula->instructions)) {
    formula->overflowed = true;
    return 0;
  }
  formula->instructions[formula->instruction_count] = instruction;
  return formula->instruction_count++;
}

ir_term formula_load(ir_formula *formula, const ir_view *view) {
  pml_scalar value;
  if (ir_known_value(formula->program, view, &value))
    return formula_constant(formula, view->type, value);
  uint32_t operand = 0;
  while (operand < formula->operand_count && !ir_view_equal(&formula->operands[operand], view))
    operand++;
  if (operand == COUNT_OF(formula->operands)) {
    formula->overflowed = true;
    return 0;
  }
  if (operand == formula->operand_count) formula->operands[formula->operand_count++] = *view;
  return intern(formula, (ir_instruction){.opcode = IR_LOAD,
                                          .type = ir_register_type(view->type),
                                          .operand = (uint8_t)operand});
}

ir_term formula_load_stretched(ir_formula *formula, const ir_view *view, const ir_view *like) {
  ir_view stretched = ir_view_broadcast(view, like->rank, like->sizes);
  return formula_load(formula, &stretched);
}

ir_term formula_result(ir_formula *formula, pml_data_type type) {
  return intern(formula, (ir_instruction){.opcode = IR_RESULT, .type = ir_register_type(type)});
}

ir_term formula_constant(ir_formula *formula, pml_data_type type, pml_scalar value) {
  pml_data_type wide = ir_register_type(type);
  return intern(formula, (ir_instruction){.opcode = IR_CONSTANT,
                                          .type = wide,
                                          .value = scalar_cast(value, type, wide)});
}

ir_term formula_number(ir_formula *formula, ir_term like, double value) {
  pml_data_type type = formula_type(formula, like);
  return formula_constant(formula, type, scalar_from_double(type, value));
}

static bool is_truth(ir_opcode opcode) {
  return opcode == IR_EQUAL || opcode == IR_LESS || opcode == IR_LESS_EQUAL || opcode == IR_IS_NAN;
}

/* Whether every value of the term is already one of `type`. */
static bool fits(const ir_formula *formula, const ir_instruction *term, pml_data_type type) {
  if (term->type != ir_register_type(type)) return false;
  return term->type == type || term->narrow_type == type || is_truth(term->opcode) ||
         (term->opcode == IR_LOAD && formula->operands[term->operand].type == type);
}

ir_term formula_convert(ir_formula *formula, ir_term term, pml_data_type type) {
  const ir_instruction *source = &formula->instructions[term];
  if (source->opcode == IR_CONSTANT)
    return formula_constant(formula, type, scalar_cast(source->value, source->type, type));
  if (fits(formula, source, type)) return term;
  return intern(formula, (ir_instruction){.opcode = IR_CONVERT,
                                          .type = ir_register_type(type),
                                          .narrow_type = type,
                                          .arguments = {(uint8_t)term}});
}

static ir_term apply(ir_formula *formula, ir_opcode opcode, ir_term a, ir_term b) {
  return intern(formula,
                (ir_instruction){.opcode = opcode,
                                 .type = is_truth(opcode) ? PML_UINT32 : formula_type(formula, a),
                                 .arguments = {(uint8_t)a, (uint8_t)b}});
}

ir_term formula_unary(ir_formula *formula, ir_opcode opcode, ir_term a) {
  return apply(formula, opcode, a, 0);
}

static bool is_number(const ir_formula *formula, ir_term term, double value) {
  const ir_instruction *instruction = &formula->instructions[term];
  return instruction->opcode == IR_CONSTANT &&
         scalar_to_double(instruction->type, instruction->value) == value;
}

ir_term formula_binary(ir_formula *formula, ir_opcode opcode, ir_term a, ir_term b) {
  bool additive = opcode == IR_ADD || opcode == IR_SUBTRACT;
  bool multiplicative = opcode == IR_MULTIPLY || opcode == IR_DIVIDE || opcode == IR_POWER;
  if (additive || multiplicative) {
    double neutral = multiplicative;
    if (is_number(formula, b, neutral)) return a;
    if ((opcode == IR_ADD || opcode == IR_MULTIPLY) && is_number(formula, a, neutral)) return b;
  }
  if (opcode == IR_POWER && is_number(formula, b, 2)) return apply(formula, IR_MULTIPLY, a, a);
  if (opcode == IR_POWER && is_number(formula, b, 3))
    return apply(formula, IR_MULTIPLY, apply(formula, IR_MULTIPLY, a, a), a);
  return apply(formula, opcode, a, b);
}

ir_term formula_select(ir_formula *formula, ir_term condition, ir_term if_true, ir_term if_false) {
  if (formula->instructions[condition].opcode == IR_CONSTANT)
    return is_number(formula, condition, 0) ? if_false : if_true;
  return intern(formula, (ir_instruction){
                             .opcode = IR_SELECT,
                             .type = formula_type(formula, if_true),
                             .arguments = {(uint8_t)condition, (uint8_t)if_true, (uint8_t)if_false},
                         });
}

ir_term formula_with_number(ir_formula *formula, ir_opcode opcode, ir_term a, double value) {
  return formula_binary(formula, opcode, a, formula_number(formula, a, value));
}

ir_term formula_import(ir_formula *formula, const ir_expression *expression,
                       const ir_view *operands, uint32_t replaced, ir_term replacement) {
  ir_term terms[IR_MAX_INSTRUCTIONS] = {0};
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    const ir_instruction *old = &expression->instructions[i];
    ir_term a = terms[old->arguments[0]], b = terms[old->arguments[1]];
    if (i == replaced)
      terms[i] = replacement;
    else if (old->opcode == IR_LOAD)
      terms[i] = formula_load(formula, &operands[old->operand]);
    else if (old->opcode == IR_CONVERT)
      terms[i] = formula_convert(formula, a, old->narrow_type);
    else if (old->opcode == IR_SELECT)
      terms[i] = formula_select(formula, a, b, terms[old->arguments[2]]);
    else if (ir_opcode_argument_count(old->opcode) == 2)
      terms[i] = formula_binary(formula, old->opcode, a, b);
    else if (ir_opcode_argument_count(old->opcode) == 1)
      terms[i] = formula_unary(formula, old->opcode, a);
    else
      terms[i] = intern(formula, *old);
  }
  return terms[expression->instruction_count - 1];
}

bool formula_finish(ir_formula *formula, ir_term value, ir_expression *out_expression) {
  ir_instruction *instructions = formula->instructions;
  bool used[COUNT_OF(formula->instructions)] = {false};
  used[value] = true;
  for (ir_term term = value + 1; term-- > 0;)
    for (uint32_t i = 0; used[term] && i < ir_opcode_argument_count(instructions[term].opcode); i++)
      used[instructions[term].arguments[i]] = true;

  /* Operands are in the order of their loads, so both arrays compact in place. */
  ir_expression result = {.instructions = instructions, .operands = formula->operands};
  uint8_t moved_to[COUNT_OF(formula->instructions)];
  for (ir_term term = 0; term <= value; term++) {
    if (!used[term]) continue;
    ir_instruction instruction = instructions[term];
    for (uint32_t i = 0; i < ir_opcode_argument_count(instruction.opcode); i++)
      instruction.arguments[i] = moved_to[instruction.arguments[i]];
    if (instruction.opcode == IR_LOAD) {
      result.operands[result.operand_count] = result.operands[instruction.operand];
      instruction.operand = (uint8_t)result.operand_count++;
    }
    moved_to[term] = (uint8_t)result.instruction_count;
    instructions[result.instruction_count++] = instruction;
  }
  *out_expression = result;
  return !formula->overflowed && result.instruction_count <= IR_MAX_INSTRUCTIONS &&
         result.operand_count <= IR_MAX_OPERANDS;
}

void formula_emit(ir_program *program, ir_formula *formula, ir_term value, const ir_step *step) {
  ir_step finished = *step;
  formula_finish(formula, value, &finished.expression);
  ir_emit(program, &finished);
}

void formula_emit_map(ir_program *program, ir_formula *formula, ir_term value,
                      const ir_view *output) {
  ir_view destination = *output;
  formula_emit(program, formula, value,
               &(ir_step){.kind = IR_MAP, .output_count = 1, .outputs = &destination});
}
