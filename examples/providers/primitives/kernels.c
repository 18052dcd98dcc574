/* These take an element at a time, to be easy to read. Real kernels would tile and vectorize. */
#include "kernels.h"

#include <math.h>
#include <string.h>

static bool knows(ir_opcode opcode) {
  switch (opcode) {
    case IR_LOAD:
    case IR_CONSTANT:
    case IR_RESULT:
    case IR_ADD:
    case IR_SUBTRACT:
    case IR_MULTIPLY:
    case IR_DIVIDE:
    case IR_MIN:
    case IR_MAX:
    case IR_SQRT:
    case IR_TANH: return true;
    default: return false;
  }
}

bool can_run(const ir_step *step) {
  /* Copies come as unsigned integers, whatever they move. */
  if (ir_step_is_copy(step) && step->outputs->type == PML_UINT32) return true;
  if (step->kind != IR_MAP && !ir_step_is_float_product(step, IR_MATMUL)) return false;
  for (uint32_t i = 0; i < ir_step_view_count(step); i++)
    if (ir_step_view(step, i)->type != PML_FLOAT32) return false;
  for (uint32_t i = 0; i < step->expression.instruction_count; i++) {
    const ir_instruction *instruction = &step->expression.instructions[i];
    if (instruction->type != PML_FLOAT32 || !knows(instruction->opcode)) return false;
  }
  return true;
}

/* One element of a step's output, during a command. */
typedef struct cursor {
  const ir_program *program;
  const pml_command *command;
  uint32_t index[PML_MAX_RANK];
} cursor;

static float *element(const cursor *at, const ir_view *view) {
  int64_t offset = view->offset;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    offset += at->index[axis] * view->strides[axis];
  return (float *)ir_resolve(at->program, at->command, view->buffer).memory + offset;
}

static float product(const cursor *at, const ir_view *a, const ir_view *b) {
  uint32_t columns = a->rank - 1, rows = a->rank - 2;
  cursor in_a = *at, in_b = *at;
  in_a.index[columns] = in_b.index[rows] = 0;
  const float *row = element(&in_a, a), *column = element(&in_b, b);
  float sum = 0;
  for (uint32_t k = 0; k < a->sizes[columns]; k++)
    sum += row[k * a->strides[columns]] * column[k * b->strides[rows]];
  return sum;
}

/* A map's body, or what was fused behind a product, whose sum is `result`. */
static float evaluate(const cursor *at, const ir_expression *expression, float result) {
  float values[IR_MAX_INSTRUCTIONS] = {0}, value = 0;
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    const ir_instruction *instruction = &expression->instructions[i];
    float x = values[instruction->arguments[0]], y = values[instruction->arguments[1]];
    switch (instruction->opcode) {
      case IR_LOAD: value = *element(at, &expression->operands[instruction->operand]); break;
      case IR_CONSTANT: value = instruction->value.float32; break;
      case IR_ADD: value = x + y; break;
      case IR_SUBTRACT: value = x - y; break;
      case IR_MULTIPLY: value = x * y; break;
      case IR_DIVIDE: value = x / y; break;
      case IR_MIN: value = x < y || isnan(x) ? x : y; break;
      case IR_MAX: value = x > y || isnan(x) ? x : y; break;
      case IR_SQRT: value = sqrtf(x); break;
      case IR_TANH: value = tanhf(x); break;
      default: value = result;
    }
    values[i] = value;
  }
  return value;
}

void run(const ir_program *program, const pml_command *command, const ir_step *step) {
  const ir_view *output = step->outputs;
  cursor at = {program, command, {0}};
  for (uint64_t left = ir_view_element_count(output); left > 0; left--) {
    float *result = element(&at, output);
    if (step->kind == IR_MATMUL)
      *result = evaluate(&at, &step->expression, product(&at, &step->inputs[0], &step->inputs[1]));
    else if (ir_step_is_copy(step))
      memmove(result, element(&at, step->expression.operands), sizeof *result);
    else
      *result = evaluate(&at, &step->expression, 0);
    for (uint32_t axis = output->rank; axis-- > 0 && ++at.index[axis] == output->sizes[axis];)
      at.index[axis] = 0;
  }
}
