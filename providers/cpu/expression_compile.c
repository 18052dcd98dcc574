#include "base/data_type.h"
#include "providers/cpu/expression_code.h"
#include "providers/cpu/vector.h"

typedef struct assembly {
  cpu_compiler *compiler;
  cpu_action actions[CPU_MAX_ACTIONS];
  uint32_t count, cycles;
} assembly;

static uint8_t append(assembly *code, cpu_action action) {
  action.size = (uint8_t)data_type_size(action.type);
  code->actions[code->count] = action;
  code->cycles += action.kind == ACTION_CONSTANT ? 0 : action.size == 8 ? 6 : 3;
  return (uint8_t)code->count++;
}

static uint8_t operate(assembly *code, cpu_operation *operation, pml_data_type type, uint8_t a,
                       uint8_t b, uint8_t c) {
  return append(code, (cpu_action){.kind = ACTION_OPERATE,
                                   .type = type,
                                   .arguments = {a, b, c},
                                   .operation = operation});
}

static uint8_t convert(assembly *code, uint8_t value, pml_data_type from, pml_data_type to,
                       bool stored_next) {
  cpu_conversion conversions[CPU_MAX_CONVERSIONS];
  uint32_t count = cpu_find_conversions(from, to, stored_next, conversions);
  for (uint32_t i = 0; i < count; i++) {
    code->actions[value].needs_every_column = true;
    value = operate(code, conversions[i].operation, conversions[i].type, value, value, value);
  }
  return value;
}

static uint8_t constant(assembly *code, const ir_instruction *instruction) {
  char *memory = ARENA_NEW(&code->compiler->program->arena, char, 2 * VECTOR_BYTES);
  size_t size = data_type_size(instruction->type);
  if (memory) memory += -(uintptr_t)memory % VECTOR_BYTES;
  for (size_t i = 0; memory && i < VECTOR_BYTES; i += size)
    memcpy(memory + i, instruction->value.bytes, size);
  return append(
      code, (cpu_action){.kind = ACTION_CONSTANT, .type = instruction->type, .constant = memory});
}

/* Beyond the loads and the store that every operation has. */
static uint32_t extra_cycles(ir_opcode opcode, pml_data_type type) {
  bool is_costly = opcode >= IR_SQRT || (opcode >= IR_DIVIDE && opcode <= IR_POWER);
  if (!is_costly) return 0;
  if (type == PML_FLOAT32 || type == PML_INT32) return opcode == IR_POWER ? 60 : 12;
  return 10 * VECTOR_LANES;
}

static uint8_t compute(assembly *code, const ir_expression *source,
                       const ir_instruction *instruction, const uint8_t *values) {
  ir_opcode opcode = instruction->opcode;
  uint32_t count = ir_opcode_argument_count(opcode);
  uint8_t arguments[3];
  for (uint32_t i = 0; i < 3; i++) arguments[i] = values[instruction->arguments[i < count ? i : 0]];
  pml_data_type type = source->instructions[instruction->arguments[count - 1]].type;
  bool is_wide = data_type_size(type) == 8, is_test = opcode >= IR_EQUAL && opcode <= IR_IS_NAN;
  if (opcode == IR_SELECT && is_wide)
    arguments[0] = convert(code, arguments[0], PML_UINT32, PML_UINT64, false);
  code->cycles += extra_cycles(opcode, type);
  uint8_t value = operate(code, cpu_find_operation(opcode, type), type, arguments[0], arguments[1],
                          arguments[2]);
  return is_test && is_wide ? convert(code, value, PML_UINT64, PML_UINT32, false) : value;
}

static uint8_t translate(assembly *code, const ir_expression *source, uint32_t index,
                         const uint8_t *values, pml_data_type output_type) {
  const ir_instruction *instruction = &source->instructions[index];
  switch (instruction->opcode) {
    case IR_LOAD: {
      const ir_view *view = &source->operands[instruction->operand];
      return append(code,
                    (cpu_action){.kind = view->buffer == IR_COUNTER ? ACTION_COUNT : ACTION_LOAD,
                                 .type = view->type,
                                 .tile = instruction->operand});
    }
    case IR_RESULT:
      return append(
          code,
          (cpu_action){.kind = ACTION_LOAD, .type = instruction->type, .tile = CPU_RESULTS_TILE});
    case IR_CONSTANT: return constant(code, instruction);
    case IR_CONVERT: {
      uint8_t argument = instruction->arguments[0];
      bool stored_next =
          index + 1 == source->instruction_count && instruction->narrow_type == output_type;
      return convert(code, values[argument], source->instructions[argument].type,
                     instruction->narrow_type, stored_next);
    }
    default: return compute(code, source, instruction, values);
  }
}

/* Returns how many slots there are. A value takes over its argument's, if they are equally wide. */
static uint32_t assign_slots(cpu_action *actions, uint32_t count) {
  uint32_t last_uses[CPU_MAX_ACTIONS], holders[CPU_MAX_ACTIONS], slot_count = 0;
  for (uint32_t i = 0; i < count; i++) {
    last_uses[i] = i;
    for (int j = 0; j < 3 && actions[i].kind == ACTION_OPERATE; j++)
      last_uses[actions[i].arguments[j]] = i;
  }
  for (uint32_t i = 0; i < count; i++) {
    if (actions[i].kind == ACTION_CONSTANT && !actions[i].needs_every_column) continue;
    uint32_t slot = 0;
    for (; slot < slot_count; slot++) {
      const cpu_action *holder = &actions[holders[slot]];
      bool works_in_place = holder->kind == ACTION_OPERATE && holder->size == actions[i].size;
      if (last_uses[holders[slot]] < i + works_in_place) break;
    }
    slot_count = MAX(slot_count, slot + 1);
    holders[slot] = i;
    actions[i].slot = (uint8_t)slot;
  }
  return slot_count;
}

const cpu_expression *cpu_compile_expression(cpu_compiler *compiler, const ir_expression *source,
                                             pml_data_type output_type) {
  enum { LARGEST_CAPACITY = 2048 };
  assembly code;
  code.compiler = compiler;
  code.count = code.cycles = 0;
  uint8_t values[IR_MAX_INSTRUCTIONS] = {0};
  for (uint32_t i = 0; i < source->instruction_count; i++)
    values[i] = translate(&code, source, i, values, output_type);
  code.count = values[source->instruction_count - 1] + 1u;
  code.actions[code.count - 1].needs_every_column = true;

  cpu_expression *expression = CPU_NEW(compiler, cpu_expression);
  if (!expression) return NULL;
  uint32_t slot_count = assign_slots(code.actions, code.count), widest = 4;
  for (const cpu_action *action = code.actions; action < code.actions + code.count; action++) {
    widest = MAX(widest, action->size);
    expression->reads_results |= action->kind == ACTION_LOAD && action->tile == CPU_RESULTS_TILE;
  }
  uint32_t capacity = MIN(LARGEST_CAPACITY, CPU_WORKSPACE_SIZE / widest / MAX(slot_count, 1));
  expression->capacity = capacity - capacity % VECTOR_LANES;
  expression->slot_size = expression->capacity * widest;
  expression->action_count = code.count;
  expression->operand_count = source->operand_count;
  expression->output_type = output_type;
  expression->output_size = data_type_size(output_type);
  expression->cycles = code.cycles + 3;
  expression->only_copies = code.count == 1 && code.actions[0].kind == ACTION_LOAD &&
                            code.actions[0].size == expression->output_size;
  expression->actions =
      arena_copy(&compiler->program->arena, code.actions, code.count, sizeof *code.actions);
  return compiler->program->arena.failed ? NULL : expression;
}

uint64_t cpu_expression_cycles(const cpu_expression *expression, uint64_t element_count) {
  return element_count / VECTOR_LANES * expression->cycles;
}
