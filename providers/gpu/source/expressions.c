/* Turns scalar expressions into functions. Each opcode is the library's function of its name. */
#include <stdio.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/gpu/source/draft.h"

/* A known exponent or zero simplifies code. Other values of one word are arguments, to share
 * kernels. */
bool gpu_constant_is_written(const ir_expression *expression, uint32_t index) {
  const ir_instruction *constant = &expression->instructions[index];
  bool written = data_type_size(constant->type) == 8 || constant->value.uint32 == 0;
  for (uint32_t i = index + 1; i < expression->instruction_count; i++)
    written |= expression->instructions[i].opcode == IR_POWER &&
               expression->instructions[i].arguments[1] == index;
  return written;
}

static void write_constant(gpu_kernel *kernel, const gpu_function *function, uint32_t index) {
  const ir_instruction *constant = &function->expression->instructions[index];
  const char *codec =
      gpu_type_is_pair(kernel, constant->type) ? "bits" : data_type_name(constant->type);
  text *out = &kernel->piece;
  if (!gpu_constant_is_written(function->expression, index))
    text_format(out, "decode_%s(to_uint(%s))", codec,
                gpu_draft_value(kernel, GPU_VALUE_GENERATED, function->first_number + index,
                                "%s_constant%u", function->name, index)
                    ->name);
  else if (data_type_size(constant->type) == 8)
    text_format(out, "decode_%s(make_uint2(0x%xu, 0x%xu))", codec, (uint32_t)constant->value.uint64,
                (uint32_t)(constant->value.uint64 >> 32));
  else
    text_format(out, "decode_%s(0x%xu)", codec, constant->value.uint32);
}

static void write_float_to_integer(gpu_kernel *kernel, const char *value, pml_data_type from,
                                   pml_data_type to) {
  const char *source = gpu_type_name(kernel, from);
  uint32_t bits = 8 * data_type_size(to);
  if (bits >= 32) {
    text_format(&kernel->piece, "saturated_%s_%s(%s)", gpu_type_name(kernel, to), source, value);
    return;
  }
  int low = data_type_is_signed(to) ? -(1 << (bits - 1)) : 0;
  text_format(&kernel->piece, "to_%s(clamped_int_%s(%s, %d, %d))", gpu_type_name(kernel, to),
              source, value, low, low + (1 << bits) - 1);
}

static void write_integer_to_integer(gpu_kernel *kernel, const char *value, pml_data_type from,
                                     pml_data_type to) {
  text *out = &kernel->piece;
  uint32_t size = data_type_size(to);
  bool from_pair = gpu_type_is_pair(kernel, from);
  if (gpu_type_is_pair(kernel, to)) {
    if (from_pair)
      text_append(out, value);
    else
      text_format(out, "pair_of_%s(%s)", gpu_type_name(kernel, from), value);
  } else if (size == 8) {
    text_format(out, "to_%s(%s(%s))", gpu_type_name(kernel, to),
                data_type_is_signed(from) ? "to_long" : "to_ulong", value);
  } else {
    text_format(out, "decode_%s(to_uint(%s%s) & 0x%xu)", data_type_name(to), value,
                from_pair ? ".x" : "", UINT32_MAX >> (32 - 8 * size));
  }
}

static void write_to_float(gpu_kernel *kernel, const char *value, pml_data_type from,
                           pml_data_type to) {
  text *out = &kernel->piece;
  if (to == PML_FLOAT16) text_append(out, "round_to_half(");
  if (to == PML_BFLOAT16) text_append(out, "round_to_bfloat16(");
  if (gpu_type_is_pair(kernel, from))
    text_format(out, "float_of_%s(%s)", gpu_type_name(kernel, from), value);
  else if (from == PML_FLOAT64 && data_type_is_16_bit_float(to))
    text_format(out, "round_to_odd(%s)", value);
  else
    text_format(out, "to_%s(%s)", gpu_type_name(kernel, to), value);
  if (data_type_is_16_bit_float(to)) text_append(out, ")");
}

static void decline_type(gpu_kernel *kernel, pml_data_type type) {
  gpu_draft_decline(kernel, "the device cannot compute in %s", data_type_name(type));
}

static void write_conversion(gpu_kernel *kernel, const char *value, pml_data_type from,
                             pml_data_type to) {
  bool from_float = data_type_is_float(from), to_float = data_type_is_float(to);
  if (from == to)
    text_append(&kernel->piece, value);
  else if (gpu_type_is_pair(kernel, to) && (to_float || from == PML_FLOAT64))
    decline_type(kernel, to);
  else if (gpu_type_is_pair(kernel, from) && (from_float || to == PML_FLOAT64))
    decline_type(kernel, from);
  else if (to_float)
    write_to_float(kernel, value, from, to);
  else if (from_float)
    write_float_to_integer(kernel, value, from, to);
  else
    write_integer_to_integer(kernel, value, from, to);
}

static void write_call(gpu_kernel *kernel, const ir_expression *expression,
                       const ir_instruction *instruction) {
  uint32_t count = ir_opcode_argument_count(instruction->opcode);
  pml_data_type type = expression->instructions[instruction->arguments[count - 1]].type;
  const char *opcode = ir_opcode_name(instruction->opcode), *name = gpu_type_name(kernel, type);
  char function[GPU_NAME_SIZE] = "";
  for (size_t i = 0; opcode[i]; i++)
    function[i] = (char)(opcode[i] >= 'A' && opcode[i] <= 'Z' ? opcode[i] - 'A' + 'a' : opcode[i]);
  if (gpu_type_is_pair(kernel, type) && !gpu_library_has(function, name))
    decline_type(kernel, type);
  bool truth = instruction->opcode >= IR_EQUAL && instruction->opcode <= IR_IS_NAN;
  text_format(&kernel->piece, "%s_%s(", function, name);
  for (uint32_t i = 0; i < count; i++)
    text_format(&kernel->piece, "%sv%u_", i ? ", " : "", instruction->arguments[i]);
  text_append(&kernel->piece, truth ? ") ? 1u : 0u" : ")");
}

/* At each selection, vkd3d walks all the arithmetic behind it as a tree, which takes exponential
 * time. A value that is assigned in a loop ends the walk. `depths` count from the last such value.
 */
static bool ends_a_chain(const ir_expression *expression, uint32_t index, uint32_t *depths) {
  enum { CALL_DEPTH = 4, MOST_DEPTH = 8 };
  const ir_instruction *instruction = &expression->instructions[index];
  uint32_t depth = 0, count = ir_opcode_argument_count(instruction->opcode);
  for (uint32_t i = 0; i < count; i++) depth = MAX(depth, depths[instruction->arguments[i]]);
  ir_opcode opcode = instruction->opcode;
  bool is_long = opcode > IR_SQRT || (opcode >= IR_DIVIDE && opcode <= IR_POWER);
  if (count)
    depth += is_long ? MOST_DEPTH + 1 : opcode >= IR_ADD && opcode <= IR_MULTIPLY ? 1 : CALL_DEPTH;
  bool ends = depth > MOST_DEPTH && index + 1 < expression->instruction_count;
  depths[index] = ends ? 0 : depth;
  return ends;
}

static bool is_float_sum(const ir_instruction *instruction) {
  return instruction->type == PML_FLOAT32 &&
         (instruction->opcode == IR_ADD || instruction->opcode == IR_SUBTRACT);
}

/* Whether the instruction is the a + b of (a + b) - b, or the like. */
static bool may_be_undone(const ir_expression *expression, uint32_t index) {
  const ir_instruction *sum = &expression->instructions[index];
  for (uint32_t i = index + 1; is_float_sum(sum) && i < expression->instruction_count; i++) {
    const uint8_t *arguments = expression->instructions[i].arguments;
    uint32_t other = arguments[arguments[0] == index];
    if (is_float_sum(&expression->instructions[i]) && arguments[arguments[0] != index] == index &&
        (other == sum->arguments[0] || other == sum->arguments[1]))
      return true;
  }
  return false;
}

/* vkd3d drops `precise`, after which drivers cancel terms and lose the rounding. They cannot see
 * through a mask that is an argument. */
static void write_barrier(gpu_kernel *kernel, const char *function, uint32_t index) {
  const gpu_value *mask =
      gpu_draft_value(kernel, GPU_VALUE_GENERATED, GPU_NUMBER_ZERO, "%s_mask%u", function, index);
  text_format(&kernel->piece, "  v%u_ = bits_float(float_bits(v%u_) | to_uint(%s));\n", index,
              index, mask->name);
}

/* The statements of a function whose parameters are `value_` and a `loaded<i>_` per operand. */
static void write_body(gpu_kernel *kernel, const gpu_function *function) {
  const ir_expression *expression = function->expression;
  text *out = &kernel->piece;
  static const char *const values[] = {"value_", "second_", "third_"};
  uint32_t depths[IR_MAX_INSTRUCTIONS];
  bool is_hlsl = kernel->compiler->device->driver->dialect == GPU_HLSL;
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    const ir_instruction *instruction = &expression->instructions[i];
    char argument[GPU_NAME_SIZE];
    snprintf(argument, sizeof argument, "v%u_", instruction->arguments[0]);
    text_format(out, "  PRECISE %s v%u_ = ", gpu_type_name(kernel, instruction->type), i);
    if (is_hlsl && ends_a_chain(expression, i, depths))
      text_format(out, "0;\n  LOOP for (int once%u_ = 0; once%u_ < 1; once%u_++) v%u_ = ", i, i, i,
                  i);
    switch (instruction->opcode) {
      case IR_LOAD: text_format(out, "loaded%u_", instruction->operand); break;
      case IR_CONSTANT: write_constant(kernel, function, i); break;
      case IR_RESULT:
        text_format(out, "to_%s(%s)", gpu_type_name(kernel, instruction->type),
                    values[instruction->operand]);
        break;
      case IR_CONVERT:
        write_conversion(kernel, argument, expression->instructions[instruction->arguments[0]].type,
                         instruction->narrow_type);
        break;
      default: write_call(kernel, expression, instruction);
    }
    text_append(out, ";\n");
    if (is_hlsl && may_be_undone(expression, i)) write_barrier(kernel, function->name, i);
  }
  text_format(out, "  return v%u_;\n", expression->instruction_count - 1);
}

static void write_finish(gpu_kernel *kernel, const char *width) {
  if (!gpu_draft_names(kernel, "finish", width)) return;
  uint32_t count = kernel->tensors[kernel->result_tensor].coordinate_count;
  const char *at = gpu_coordinate_list(count);
  char type[GPU_NAME_SIZE];
  snprintf(type, sizeof type, "%s%s", gpu_type_name(kernel, kernel->type), width);
  gpu_begin_accessor(kernel, "void", "finish", width, count, type);
  text_format(&kernel->piece, "  write%s_result(%s, evaluate%s(%s, value_));\n", width, at, width,
              at);
  gpu_end_accessor(kernel, "finish", width, count, true);
}

static void write_evaluate(gpu_kernel *kernel, const char *width) {
  if (!gpu_draft_names(kernel, "evaluate", width)) return;
  uint32_t count = kernel->tensors[kernel->result_tensor].coordinate_count;
  char type[GPU_NAME_SIZE];
  snprintf(type, sizeof type, "%s%s", gpu_type_name(kernel, kernel->type), width);
  gpu_begin_accessor(kernel, *width ? "RESULT4" : "RESULT", "evaluate", width, count, type);
  text_format(&kernel->piece, "  return apply%s(PASS fetch_operands%s(%s), value_);\n", width,
              width, gpu_coordinate_list(count));
  gpu_end_accessor(kernel, "evaluate", width, count, true);
}

/* The type OPERANDS<suffix>, and the function fetch<stem> that fills it. */
static void write_fetch(gpu_kernel *kernel, const gpu_function *function, const char *width,
                        const char *suffix, const char *stem) {
  text *out = &kernel->piece;
  const gpu_tensor *operands = &kernel->tensors[function->first_operand];
  uint32_t operand_count = function->expression->operand_count, count = function->coordinate_count;
  char type[2 * GPU_NAME_SIZE];
  snprintf(type, sizeof type, "OPERANDS%s", suffix);
  text_format(out, "struct operands%s_ {\n%s", suffix, operand_count ? "" : "  int unused_;\n");
  for (uint32_t i = 0; i < operand_count; i++)
    text_format(out, "  %s%s loaded%u_;\n", gpu_tensor_type_name(kernel, &operands[i]), width, i);
  text_format(out, "};\n#define %s STRUCT(operands%s_)\n", type, suffix);

  gpu_begin_accessor(kernel, type, "fetch", stem, count, NULL);
  text_format(out, "  %s all_;\n%s", type, operand_count ? "" : "  all_.unused_ = 0;\n");
  for (uint32_t i = 0; i < operand_count; i++)
    text_format(out, "  all_.loaded%u_ = read%s_%s(%s);\n", i, width, operands[i].name,
                gpu_coordinate_list(count));
  text_append(out, "  return all_;\n");
  gpu_end_accessor(kernel, "fetch", stem, count, false);
}

/* apply<suffix> calls the function with a value, or with each field of one, and what was fetched.
 */
static void write_fetch_and_apply(gpu_kernel *kernel, const gpu_function *function,
                                  const char *width) {
  bool is_epilogue = function == &kernel->epilogue;
  char suffix[GPU_NAME_SIZE], stem[2 * GPU_NAME_SIZE];
  snprintf(suffix, sizeof suffix, "%s%s%s", width, is_epilogue ? "" : "_",
           is_epilogue ? "" : function->name);
  if (!gpu_draft_names(kernel, "apply", suffix)) return;
  text *out = &kernel->piece;
  const char *type = gpu_type_name(kernel, kernel->type), *result = is_epilogue ? "RESULT" : type;
  text_format(out, "%s%s apply%s(CONTEXT OPERANDS%s all_, %s%s value_", result, width, suffix,
              suffix, type, width);
  if (!is_epilogue) text_format(out, ", %s second_, %s third_", type, type);
  text_format(out, ") {\n  %s%s result_;\n", result, width);
  static const char *const fields[] = {"", ".x", ".y", ".z", ".w"};
  for (uint32_t field = *width ? 1 : 0; field < (*width ? 5 : 1); field++) {
    text_format(out, "  result_%s = %s(PASS value_%s%s", fields[field], function->name,
                fields[field], is_epilogue ? "" : ", second_, third_");
    for (uint32_t i = 0; i < function->expression->operand_count; i++)
      text_format(out, ", all_.loaded%u_%s", i, fields[field]);
    text_append(out, ");\n");
  }
  text_append(out, "  return result_;\n}\n");
  gpu_draft_prepend(kernel);
  snprintf(stem, sizeof stem, "%s%s", is_epilogue ? "_operands" : "", suffix);
  write_fetch(kernel, function, width, suffix, stem);
}

static void write_operand_parameters(gpu_kernel *kernel, const gpu_function *function) {
  const gpu_tensor *operands = &kernel->tensors[function->first_operand];
  for (uint32_t i = 0; i < function->expression->operand_count; i++)
    text_format(&kernel->piece, ", %s loaded%u_", gpu_tensor_type_name(kernel, &operands[i]), i);
  text_append(&kernel->piece, ") {\n");
}

static void write_epilogue(gpu_kernel *kernel) {
  text *out = &kernel->piece;
  const gpu_tensor *result = &kernel->tensors[kernel->result_tensor];
  const char *type = gpu_tensor_type_name(kernel, result);
  write_finish(kernel, "");
  write_finish(kernel, "4");
  write_evaluate(kernel, "");
  write_evaluate(kernel, "4");
  write_fetch_and_apply(kernel, &kernel->epilogue, "");
  write_fetch_and_apply(kernel, &kernel->epilogue, "4");
  text_format(out, "#define RESULT %s\n#define RESULT4 %s4\nRESULT fused(CONTEXT %s value_", type,
              type, gpu_type_name(kernel, kernel->type));
  write_operand_parameters(kernel, &kernel->epilogue);
  if (result->access & GPU_BITS)
    text_append(out, "  return loaded0_;\n");
  else
    write_body(kernel, &kernel->epilogue);
  text_append(out, "}\n");
  gpu_draft_prepend(kernel);
}

static void write_function(gpu_kernel *kernel, const gpu_function *function) {
  text *out = &kernel->piece;
  const char *type = gpu_type_name(kernel, kernel->type);
  bool is_formula = function->coordinate_count != 0;
  if (is_formula) {
    write_fetch_and_apply(kernel, function, "");
    write_fetch_and_apply(kernel, function, "4");
  }
  text_format(out, "%s %s(CONTEXT %s value_", type, function->name, type);
  if (is_formula) text_format(out, ", %s second_, %s third_", type, type);
  write_operand_parameters(kernel, function);
  write_body(kernel, function);
  text_append(out, "}\n");
  gpu_draft_prepend(kernel);
}

void gpu_write_expressions(gpu_kernel *kernel) {
  if (kernel->epilogue.expression) write_epilogue(kernel);
  for (uint32_t i = 0; i < kernel->function_count; i++)
    write_function(kernel, &kernel->functions[i]);
}
