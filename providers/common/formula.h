/* Builds expressions, sharing repeated terms and dropping those that change nothing. */
#ifndef COMMON_FORMULA_H
#define COMMON_FORMULA_H

#include "providers/common/program.h"

/* An instruction of the formula. */
typedef uint32_t ir_term;

/* It has room to combine two expressions of the greatest size. */
typedef struct ir_formula {
  const ir_program *program;
  uint32_t instruction_count, operand_count;
  bool overflowed;
  ir_instruction instructions[2 * IR_MAX_INSTRUCTIONS + 2];
  ir_view operands[2 * IR_MAX_OPERANDS];
} ir_formula;

void formula_start(ir_formula *formula, const ir_program *program);

/* A view of one element of a constant becomes an immediate. */
ir_term formula_load(ir_formula *formula, const ir_view *view);

/* Loads a view broadcast to the sizes of `like`. */
ir_term formula_load_stretched(ir_formula *formula, const ir_view *view, const ir_view *like);

/* `type` may be any of the 11; the term has its register type. */
ir_term formula_result(ir_formula *formula, pml_data_type type);
ir_term formula_constant(ir_formula *formula, pml_data_type type, pml_scalar value);
ir_term formula_convert(ir_formula *formula, ir_term term, pml_data_type type);

/* A constant of the same type as `like`. */
ir_term formula_number(ir_formula *formula, ir_term like, double value);

ir_term formula_unary(ir_formula *formula, ir_opcode opcode, ir_term a);
ir_term formula_binary(ir_formula *formula, ir_opcode opcode, ir_term a, ir_term b);
ir_term formula_select(ir_formula *formula, ir_term condition, ir_term if_true, ir_term if_false);

/* a (opcode) value. */
ir_term formula_with_number(ir_formula *formula, ir_opcode opcode, ir_term a, double value);

static inline pml_data_type formula_type(const ir_formula *formula, ir_term term) {
  return formula->instructions[term].type;
}

/* Adds an expression, reading `operands` in place of its own, and returns its value. Instruction
 * `replaced`, unless that is PML_NONE, stands for `replacement`. */
ir_term formula_import(ir_formula *formula, const ir_expression *expression,
                       const ir_view *operands, uint32_t replaced, ir_term replacement);

/* Drops what `value` does not use. The expression points into the formula, which is then spent.
 * False if it exceeds the limits, which one operator's expression never does. */
bool formula_finish(ir_formula *formula, ir_term value, ir_expression *out_expression);

/* Finishes the formula as the expression of `step`, and emits that. */
void formula_emit(ir_program *program, ir_formula *formula, ir_term value, const ir_step *step);
void formula_emit_map(ir_program *program, ir_formula *formula, ir_term value,
                      const ir_view *output);

#endif
