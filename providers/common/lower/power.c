/* Powers whose base and exponent may have different types. */
#include "base/data_type.h"
#include "providers/common/lower/lower.h"

/* An exponent of the base's type that gives the same wrapped power. Modulo 2^bits, powers repeat
 * with a period that divides 2^(bits - 2), and a negative exponent matters only by its parity. */
static ir_term equivalent_exponent(ir_formula *f, ir_term exponent, pml_data_type base_type) {
  pml_data_type type = formula_type(f, exponent);
  ir_term reduced = exponent;
  if (data_type_size(type) >= data_type_size(base_type)) {
    int64_t period = INT64_C(1) << (8 * data_type_size(base_type) - 2);
    ir_term limit = formula_constant(f, type, scalar_from_int64(type, period));
    ir_term mask = formula_constant(f, type, scalar_from_int64(type, period - 1));
    ir_term folded = formula_binary(f, IR_OR, formula_binary(f, IR_AND, exponent, mask), limit);
    reduced = formula_binary(f, IR_MIN, exponent, folded);
  }
  if (data_type_is_signed(type))
    reduced = formula_select(f, formula_with_number(f, IR_LESS, exponent, 0),
                             formula_with_number(f, IR_OR, exponent, -2), reduced);
  return formula_convert(f, reduced, base_type);
}

ir_term lower_power(ir_formula *formula, ir_term base, ir_term exponent, pml_data_type base_type) {
  pml_data_type type = formula_type(formula, base), exponent_type = formula_type(formula, exponent);
  const ir_instruction *known = &formula->instructions[exponent];
  double value = known->opcode == IR_CONSTANT ? scalar_to_double(exponent_type, known->value) : -1;
  bool small_whole = !data_type_is_float(exponent_type) && value >= 0 && value <= INT32_MAX;
  if (data_type_is_float(type) || type == exponent_type || small_whole)
    return formula_binary(formula, IR_POWER, base, formula_convert(formula, exponent, type));

  if (data_type_is_float(exponent_type)) {
    ir_term power = formula_binary(formula, IR_POWER, formula_convert(formula, base, PML_FLOAT64),
                                   formula_convert(formula, exponent, PML_FLOAT64));
    return formula_convert(formula, power, base_type);
  }

  ir_term power =
      formula_binary(formula, IR_POWER, base, equivalent_exponent(formula, exponent, type));
  if (data_type_is_signed(type) || !data_type_is_signed(exponent_type)) return power;
  ir_term reciprocal =
      formula_convert(formula, formula_with_number(formula, IR_EQUAL, base, 1), type);
  return formula_select(formula, formula_with_number(formula, IR_LESS, exponent, 0), reciprocal,
                        power);
}
