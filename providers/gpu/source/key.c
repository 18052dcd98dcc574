/* Hashes all that decides a draft's text, which is far quicker than writing it. */
#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "providers/gpu/source/draft.h"

static void add_string(pml_guid *key, const char *string) {
  hash_add(key, string, strlen(string));
}

static void add_tensor(pml_guid *key, const gpu_kernel *kernel, const gpu_tensor *tensor) {
  struct {
    char name[GPU_NAME_SIZE];
    uint32_t counts[GPU_MAX_COORDINATES], traits[7];
    uint8_t strides[PML_MAX_RANK]; /* 0, 1 or more */
  } form = {.traits = {tensor->view.type, tensor->view.buffer == IR_COUNTER, tensor->access,
                       tensor->image, tensor->coordinate_count, tensor->first_number,
                       gpu_tensor_spacing(kernel, tensor)}};
  memcpy(form.name, tensor->name, sizeof form.name);
  memcpy(form.counts, tensor->counts, sizeof form.counts);
  for (uint32_t axis = 0; axis < tensor->walk.rank && !kernel->general; axis++)
    form.strides[axis] = (uint8_t)MIN((uint64_t)tensor->walk.strides[axis], 2);
  HASH_ADD(key, form);
}

static void add_function(pml_guid *key, const gpu_function *function) {
  const ir_expression *expression = function->expression;
  ir_instruction instructions[IR_MAX_INSTRUCTIONS];
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    instructions[i] = expression->instructions[i];
    if (instructions[i].opcode == IR_CONSTANT && !gpu_constant_is_written(expression, i))
      instructions[i].value.uint64 = UINT64_MAX;
  }
  add_string(key, function->name);
  const uint32_t places[] = {function->first_number, function->first_operand,
                             function->coordinate_count};
  HASH_ADD(key, places);
  hash_add(key, instructions, expression->instruction_count * sizeof *instructions);
}

pml_guid gpu_draft_key(const gpu_kernel *kernel, const uint32_t *groups, const uint32_t *limits) {
  const uint32_t traits[] = {kernel->type,          kernel->group_size,    kernel->features,
                             kernel->general,       groups[0] > limits[0], groups[1] > limits[1],
                             groups[2] > limits[2], kernel->special};
  pml_guid key = {0};
  HASH_ADD(&key, traits);
  add_string(&key, kernel->file);
  add_string(&key, text_string(&kernel->macros));
  hash_add(&key, kernel->defines, kernel->define_count * sizeof *kernel->defines);
  hash_add(&key, kernel->values, kernel->value_count * sizeof *kernel->values);
  for (uint32_t i = 0; i < kernel->tensor_count; i++) add_tensor(&key, kernel, &kernel->tensors[i]);
  if (kernel->epilogue.expression) add_function(&key, &kernel->epilogue);
  for (uint32_t i = 0; i < kernel->function_count; i++) add_function(&key, &kernel->functions[i]);
  return key;
}
