/* A compiled expression: actions that each give one value for a whole block of a tile. */
#ifndef CPU_EXPRESSION_CODE_H
#define CPU_EXPRESSION_CODE_H

#include "providers/cpu/expression.h"
#include "providers/cpu/operations.h"

enum {
  CPU_MAX_ACTIONS = CPU_MAX_CONVERSIONS * IR_MAX_INSTRUCTIONS,
  CPU_RESULTS_TILE = IR_MAX_OPERANDS, /* follows the operands' tiles */
  CPU_WORKSPACE_SIZE = 24 << 10       /* shared by the values that are alive at one time */
};

typedef struct cpu_action {
  enum { ACTION_LOAD, ACTION_COUNT, ACTION_CONSTANT, ACTION_OPERATE } kind;
  pml_data_type type;   /* of the value or, for a load, of what it reads */
  uint8_t size;         /* of an element of `type` */
  uint8_t slot;         /* its part of the workspace */
  uint8_t tile;         /* that it loads or counts */
  uint8_t arguments[3]; /* earlier actions */
  bool needs_every_column;
  cpu_operation *operation;
  void *constant; /* a whole vector of it */
} cpu_action;

struct cpu_expression {
  uint32_t action_count, operand_count;
  const cpu_action *actions;
  bool reads_results;
  bool only_copies; /* its one action loads what is stored, in the same type */
  pml_data_type output_type;
  uint32_t output_size;
  uint32_t capacity; /* of a slot, in elements: a multiple of VECTOR_LANES */
  uint32_t slot_size;
  uint32_t cycles;
};

#endif
