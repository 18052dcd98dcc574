/* Element-wise operations on rows of a register type: the instructions that expressions run. */
#ifndef CPU_OPERATIONS_H
#define CPU_OPERATIONS_H

#include <stddef.h>

#include "providers/common/expression.h"
#include "providers/cpu/isa.h"

typedef struct cpu_rows {
  char *data;
  ptrdiff_t stride; /* bytes from one row to the next */
  size_t step;      /* VECTOR_BYTES; or 0 where each row is one vector that stands for all of it */
} cpu_rows;

/* `to` may be one of the arguments. Those that an operation lacks repeat its first. */
typedef void cpu_operation(const cpu_rows *to, const cpu_rows *a, const cpu_rows *b,
                           const cpu_rows *c, size_t rows, size_t columns);

/* Arguments and result all have the width of `type`: so do truth values, which are integers. */
#define cpu_find_operation ISA_SYMBOL(cpu_find_operation)
cpu_operation *cpu_find_operation(ir_opcode opcode, pml_data_type type);

/* A conversion's argument must not have a step of 0. */
typedef struct cpu_conversion {
  cpu_operation *operation;
  pml_data_type type; /* the register type that it gives */
} cpu_conversion;

enum { CPU_MAX_CONVERSIONS = 2 };

/* The operations that cast a register to `to` and widen that again. With `stored_next`, rounding or
 * wrapping to a narrow type is left to the store. Returns how many there are, which may be 0. */
#define cpu_find_conversions ISA_SYMBOL(cpu_find_conversions)
uint32_t cpu_find_conversions(pml_data_type from, pml_data_type to, bool stored_next,
                              cpu_conversion *out_conversions);

#endif
