/* Finds, in an expression, the runs of instructions that kernels and stages do as one. */
#ifndef CPU_TERMS_H
#define CPU_TERMS_H

#include "providers/common/expression.h"

/* A place in an expression, which moves on from a value to the only instruction that uses it. */
typedef struct cpu_cursor {
  const ir_expression *expression;
  uint32_t value;
} cpu_cursor;

/* At IR_RESULT, or past the end if there is none. */
cpu_cursor cpu_cursor_at_result(const ir_expression *expression);

/* The one instruction that uses the value, or PML_NONE if there is not exactly one use. */
uint32_t cpu_sole_user(cpu_cursor at);

/* If the sole user has this binary opcode, gives its other argument; else PML_NONE. Only an opcode
 * that commutes may have the value second. */
uint32_t cpu_partner(cpu_cursor at, ir_opcode opcode);

/* These move the cursor only if they return true. */
bool cpu_pass_constant(cpu_cursor *at, ir_opcode opcode, double *out_constant);
bool cpu_pass_conversion(cpu_cursor *at, pml_data_type type);

/* Of float32: clamp(round(x) + zero, low, high), as a byte. */
typedef struct cpu_quantizer {
  pml_data_type type;
  int32_t zero, low, high;
} cpu_quantizer;

bool cpu_pass_quantizer(cpu_cursor *at, cpu_quantizer *out_quantizer);

/* Of a byte: (float32(x) - zero) * scale, where the zero point is a whole number. */
typedef struct cpu_dequantizer {
  int32_t zero;
  float scale;
} cpu_dequantizer;

bool cpu_pass_dequantizer(cpu_cursor *at, cpu_dequantizer *out_dequantizer);

/* What is left to do once the value is known. It becomes IR_RESULT, whose tile has elements of
 * `stored_type`. The instructions go to `out_code`, and the operands keep their places. */
ir_expression cpu_expression_after(cpu_cursor at, pml_data_type stored_type,
                                   ir_instruction out_code[IR_MAX_INSTRUCTIONS]);

/* The type of the elements that an IR_LOAD or IR_RESULT reads, or that an IR_CONVERT casts to. */
pml_data_type cpu_stored_type(const ir_expression *expression, const ir_instruction *instruction);

#endif
