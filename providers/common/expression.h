/* Scalar expressions: the body of a map, and the epilogue of other steps.
 *
 * Values live in six register types: float32, float64, int32, uint32, int64 and uint64. A load
 * widens its element to the register type, and the store narrows the last instruction's value:
 * floats round to nearest even and integers keep their low bits. A load that is stored unchanged
 * keeps its bits, a NaN's payload aside. docs/semantics.md defines the edge cases. */
#ifndef COMMON_EXPRESSION_H
#define COMMON_EXPRESSION_H

#include "base/view.h"

/* No expression is longer than this, or has more operands. */
enum { IR_MAX_INSTRUCTIONS = 64, IR_MAX_OPERANDS = 12 };

/* X(name, argument count). Arguments have the instruction's type, unless noted. */
#define IR_OPCODES(X)                                                                              \
  X(LOAD, 0)     /* operands[operand] at this index */                                             \
  X(CONSTANT, 0) /* value */                                                                       \
  X(RESULT, 0)   /* what the step computed for this index */                                       \
  X(CONVERT, 1)  /* casts any register to `narrow_type`, and widens that */                        \
  X(SELECT, 3)   /* a uint32 that is not 0 picks the second argument, else the third */            \
  /* Truth values, as uint32 0 or 1. Their arguments share any one type. */                        \
  X(EQUAL, 2)                                                                                      \
  X(LESS, 2)                                                                                       \
  X(LESS_EQUAL, 2)                                                                                 \
  X(IS_NAN, 1)                                                                                     \
  /* Any type. */                                                                                  \
  X(ADD, 2)                                                                                        \
  X(SUBTRACT, 2)                                                                                   \
  X(MULTIPLY, 2)                                                                                   \
  X(DIVIDE, 2)                                                                                     \
  X(REMAINDER, 2) /* with the sign of the dividend */                                              \
  X(POWER, 2)                                                                                      \
  X(MIN, 2) /* NaN if either is */                                                                 \
  X(MAX, 2)                                                                                        \
  X(NEGATE, 1)                                                                                     \
  X(ABS, 1)                                                                                        \
  /* Integers. A shift's count is below the register's width; signed right shifts keep the sign.   \
   */                                                                                              \
  X(AND, 2)                                                                                        \
  X(OR, 2)                                                                                         \
  X(XOR, 2)                                                                                        \
  X(SHIFT_LEFT, 2)                                                                                 \
  X(SHIFT_RIGHT, 2)                                                                                \
  /* Floats. */                                                                                    \
  X(SIGN, 1) /* 0 for NaN */                                                                       \
  X(FLOOR, 1)                                                                                      \
  X(CEIL, 1)                                                                                       \
  X(TRUNCATE, 1)                                                                                   \
  X(ROUND, 1) /* ties to even */                                                                   \
  X(SQRT, 1)                                                                                       \
  X(EXP, 1)                                                                                        \
  X(EXPM1, 1)                                                                                      \
  X(LOG, 1)                                                                                        \
  X(LOG1P, 1)                                                                                      \
  X(SIN, 1)                                                                                        \
  X(COS, 1)                                                                                        \
  X(TAN, 1)                                                                                        \
  X(ASIN, 1)                                                                                       \
  X(ACOS, 1)                                                                                       \
  X(ATAN, 1)                                                                                       \
  X(SINH, 1)                                                                                       \
  X(COSH, 1)                                                                                       \
  X(TANH, 1)                                                                                       \
  X(ASINH, 1)                                                                                      \
  X(ACOSH, 1)                                                                                      \
  X(ATANH, 1)                                                                                      \
  X(ERF, 1)                                                                                        \
  X(SIGMOID, 1)                                                                                    \
  X(GELU, 1) /* x/2 * (1 + erf(x / sqrt 2)) */

typedef enum ir_opcode {
#define X(name, argument_count) IR_##name,
  IR_OPCODES(X)
#undef X
      IR_OPCODE_COUNT
} ir_opcode;

typedef struct ir_instruction {
  ir_opcode opcode;
  pml_data_type type;        /* a register type */
  pml_data_type narrow_type; /* IR_CONVERT: any of the 11 types */
  uint8_t arguments[3];      /* earlier instructions */
  uint8_t operand;           /* IR_LOAD */
  pml_scalar value;          /* IR_CONSTANT, of `type` */
} ir_instruction;

/* The last instruction is the value. Operands have the sizes of the step's first output. Every
 * instruction and operand is used, and none is repeated. */
typedef struct ir_expression {
  uint32_t instruction_count;
  uint32_t operand_count;
  ir_instruction *instructions;
  ir_view *operands;
} ir_expression;

static inline const ir_instruction *ir_expression_value(const ir_expression *expression) {
  return &expression->instructions[expression->instruction_count - 1];
}

uint32_t ir_opcode_argument_count(ir_opcode opcode);

/* As in IR_OPCODES: "LESS_EQUAL". */
const char *ir_opcode_name(ir_opcode opcode);

pml_data_type ir_register_type(pml_data_type type);

#endif
