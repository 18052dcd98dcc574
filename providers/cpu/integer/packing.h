/* Right operands as the panels that kernels.h describes. */
#ifndef CPU_INTEGER_PACKING_H
#define CPU_INTEGER_PACKING_H

#include "providers/cpu/integer/kernels.h"

/* It depends on the matrix and the processor alone, so that graphs of any shape share weights. */
typedef struct integer_layout {
  size_t panel_columns, depth; /* the depth is padded */
} integer_layout;

/* The views {matrix..., 1, bytes} and {matrix..., 1, column}, which repeat where the source does.
 After a matrix's sums comes a word for each column, which is 0 if it suits multiply_small. */
typedef struct integer_packed {
  ir_view panels, column_sums;
} integer_packed;

/* Emits the step that packs {matrix..., depth, column}. Unsigned values lose 128. */
#define integer_emit_packing ISA_SYMBOL(integer_emit_packing)
integer_packed integer_emit_packing(cpu_compiler *compiler, const ir_view *source,
                                    integer_layout layout);

#endif
