#include "providers/cpu/terms.h"

#include <math.h>
#include <string.h>

#include "base/data_type.h"

cpu_cursor cpu_cursor_at_result(const ir_expression *expression) {
  cpu_cursor at = {expression, 0};
  while (at.value < expression->instruction_count &&
         expression->instructions[at.value].opcode != IR_RESULT)
    at.value++;
  return at;
}

uint32_t cpu_sole_user(cpu_cursor at) {
  uint32_t user = PML_NONE, uses = 0;
  for (uint32_t i = at.value + 1; i < at.expression->instruction_count; i++) {
    const ir_instruction *instruction = &at.expression->instructions[i];
    for (uint32_t j = 0; j < ir_opcode_argument_count(instruction->opcode); j++)
      if (instruction->arguments[j] == at.value) user = i, uses++;
  }
  return uses == 1 ? user : PML_NONE;
}

static const ir_instruction *sole_user_with(cpu_cursor at, ir_opcode opcode) {
  uint32_t user = cpu_sole_user(at);
  const ir_instruction *code = at.expression->instructions;
  return user != PML_NONE && code[user].opcode == opcode ? &code[user] : NULL;
}

uint32_t cpu_partner(cpu_cursor at, ir_opcode opcode) {
  const ir_instruction *user = sole_user_with(at, opcode);
  if (!user) return PML_NONE;
  bool is_first = user->arguments[0] == at.value;
  bool commutes = opcode == IR_ADD || opcode == IR_MULTIPLY || opcode == IR_MIN || opcode == IR_MAX;
  return is_first || commutes ? user->arguments[is_first] : PML_NONE;
}

bool cpu_pass_constant(cpu_cursor *at, ir_opcode opcode, double *out_constant) {
  uint32_t partner = cpu_partner(*at, opcode);
  if (partner == PML_NONE) return false;
  const ir_instruction *constant = &at->expression->instructions[partner];
  if (constant->opcode != IR_CONSTANT) return false;
  *out_constant = scalar_to_double(constant->type, constant->value);
  at->value = cpu_sole_user(*at);
  return true;
}

bool cpu_pass_conversion(cpu_cursor *at, pml_data_type type) {
  const ir_instruction *user = sole_user_with(*at, IR_CONVERT);
  if (!user || user->narrow_type != type) return false;
  at->value = cpu_sole_user(*at);
  return true;
}

static bool is_zero_point(double value) {
  return value >= INT8_MIN && value <= UINT8_MAX && value == floor(value);
}

static bool pass_bound(cpu_cursor *at, cpu_quantizer *quantizer) {
  cpu_cursor next = *at;
  double bound;
  bool is_low = cpu_pass_constant(&next, IR_MAX, &bound);
  if (!is_low && !cpu_pass_constant(&next, IR_MIN, &bound)) return false;
  if (is_low ? bound > quantizer->high : bound < quantizer->low) return false;
  if (is_low) quantizer->low = (int32_t)fmax(quantizer->low, bound);
  if (!is_low) quantizer->high = (int32_t)fmin(quantizer->high, bound);
  *at = next;
  return true;
}

bool cpu_pass_quantizer(cpu_cursor *at, cpu_quantizer *out_quantizer) {
  const ir_instruction *rounding = sole_user_with(*at, IR_ROUND);
  if (!rounding || rounding->type != PML_FLOAT32) return false;
  cpu_cursor next = {at->expression, cpu_sole_user(*at)};
  double zero = 0;
  if (cpu_pass_constant(&next, IR_ADD, &zero) && !is_zero_point(zero)) return false;
  if (cpu_pass_conversion(&next, PML_INT8))
    *out_quantizer = (cpu_quantizer){PML_INT8, (int32_t)zero, INT8_MIN, INT8_MAX};
  else if (cpu_pass_conversion(&next, PML_UINT8))
    *out_quantizer = (cpu_quantizer){PML_UINT8, (int32_t)zero, 0, UINT8_MAX};
  else
    return false;
  while (pass_bound(&next, out_quantizer) || cpu_pass_conversion(&next, out_quantizer->type))
    continue;
  *at = next;
  return true;
}

bool cpu_pass_dequantizer(cpu_cursor *at, cpu_dequantizer *out_dequantizer) {
  cpu_cursor next = *at;
  double zero = 0, scale = 1;
  if (!cpu_pass_conversion(&next, PML_FLOAT32)) return false;
  if (cpu_pass_constant(&next, IR_SUBTRACT, &zero) && !is_zero_point(zero)) return false;
  cpu_pass_constant(&next, IR_MULTIPLY, &scale);
  *out_dequantizer = (cpu_dequantizer){(int32_t)zero, (float)scale};
  *at = next;
  return true;
}

ir_expression cpu_expression_after(cpu_cursor at, pml_data_type stored_type,
                                   ir_instruction out_code[IR_MAX_INSTRUCTIONS]) {
  ir_instruction *code = out_code;
  uint32_t count = at.expression->instruction_count;
  memcpy(code, at.expression->instructions, count * sizeof *code);
  if (at.value < count)
    code[at.value] = (ir_instruction){IR_RESULT, code[at.value].type, stored_type};

  bool needed[IR_MAX_INSTRUCTIONS] = {false};
  needed[count - 1] = true;
  for (uint32_t i = count; i-- > 0;)
    for (uint32_t j = 0; needed[i] && j < ir_opcode_argument_count(code[i].opcode); j++)
      needed[code[i].arguments[j]] = true;

  uint8_t positions[IR_MAX_INSTRUCTIONS] = {0}, kept = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (!needed[i]) continue;
    code[kept] = code[i];
    for (uint32_t j = 0; j < ir_opcode_argument_count(code[kept].opcode); j++)
      code[kept].arguments[j] = positions[code[kept].arguments[j]];
    positions[i] = kept++;
  }
  return (ir_expression){kept, at.expression->operand_count, code, at.expression->operands};
}

pml_data_type cpu_stored_type(const ir_expression *expression, const ir_instruction *instruction) {
  if (instruction->opcode == IR_LOAD) return expression->operands[instruction->operand].type;
  return instruction->narrow_type ? instruction->narrow_type : instruction->type;
}
