/* Runs expressions over tiles. A call costs about a hundred cycles, and rows of 128 elements or
 * more run fastest. It takes up to 48 KB of stack. */
#ifndef CPU_EXPRESSION_H
#define CPU_EXPRESSION_H

#include "providers/cpu/kernel.h"
#include "providers/cpu/tile.h"

typedef struct cpu_expression cpu_expression;
typedef struct cpu_epilogue cpu_epilogue;

/* For a step's expression, which writes outputs[0]. That is seen as a matrix: its columns run along
 * `column_axis`, and its rows along all other axes, counted row-major. So a convolution's row for
 * axis 1 is ((n * D + d) * H + h) * W + w. Null means out of memory. */
#define cpu_compile_epilogue ISA_SYMBOL(cpu_compile_epilogue)
const cpu_epilogue *cpu_compile_epilogue(cpu_compiler *compiler, const ir_step *step,
                                         uint32_t column_axis);

/* Computes and stores a block of that matrix; of `call` it reads only outputs[0] and `operands`.
 * `results` holds the block's IR_RESULT in its register type, and may be the output block itself.
 */
#define cpu_run_epilogue ISA_SYMBOL(cpu_run_epilogue)
void cpu_run_epilogue(const cpu_epilogue *epilogue, const cpu_call *call, size_t first_row,
                      size_t first_column, size_t rows, size_t columns, const cpu_tile *results);

/* For any expression, where the caller finds the tiles: `output_type` is that of the tile that is
 * stored. The tile of a counter points to one int64: its first value. */
#define cpu_compile_expression ISA_SYMBOL(cpu_compile_expression)
const cpu_expression *cpu_compile_expression(cpu_compiler *compiler, const ir_expression *source,
                                             pml_data_type output_type);

/* `operands` has a tile for each of the source's, and `results` may be the output. */
#define cpu_run_expression ISA_SYMBOL(cpu_run_expression)
void cpu_run_expression(const cpu_expression *expression, const cpu_tile *output,
                        const cpu_tile *results, const cpu_tile *operands, size_t rows,
                        size_t columns);

/* Rough costs, for cpu_task_count. */
#define cpu_expression_cycles ISA_SYMBOL(cpu_expression_cycles)
uint64_t cpu_expression_cycles(const cpu_expression *expression, uint64_t element_count);

#define cpu_epilogue_cycles ISA_SYMBOL(cpu_epilogue_cycles)
uint64_t cpu_epilogue_cycles(const cpu_epilogue *epilogue, uint64_t element_count);

#endif
