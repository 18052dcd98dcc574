/* Restates steps as simpler ones, so that few kernels cover every function, type and layout.
 * Kernels then see these forms only:
 *
 * IR_REDUCE is a fold: SUM, MULTIPLY, MIN, MAX or (of floats) SUM_SQUARE, over the values of the
 *   step's expression. There IR_RESULT is the input, and operands have the input's sizes. If the
 *   output's first row axis has a size above 1, each row is folded in that many equal parts.
 * IR_NORMALIZE has dense rows of 16- or 32-bit floats, and is not IR_HARDMAX.
 * IR_POOL has one output, and is not IR_POOL_LP. It may have one of the functions below.
 * IR_ROI_POOL has channels-last tensors of a register type, and float64 regions.
 * IR_ROI_ALIGN has a channels-last float32 input. */
#ifndef CPU_REWRITE_H
#define CPU_REWRITE_H

#include "providers/cpu/kernel.h"

enum {
  CPU_POOL_SUM = IR_POOL_SUM_SQUARE + 1,
  /* How far the first maximum lies from the window's first tap, counted row-major over the input.
   * It is as wide as the input's register type, and has all bits set for an empty window. */
  CPU_POOL_ARGMAX
};

/* Emits what replaces the step, without kernels; or returns false, if a kernel takes it as is. */
bool cpu_rewrite(ir_program *program, const ir_step *step);

/* Whether a fold should run along the rows, rather than treat many rows side by side. */
bool cpu_folds_across(const ir_view *input, uint32_t row_rank);

/* Emits a step's epilogue as a map over `results`. */
void cpu_emit_epilogue(ir_program *program, const ir_step *step, const ir_view *results);

/* The `variant` of a step that packs panels (dense/packing.h), or panels of pairs
 * (bfloat16/engine.h): its first word, and two others' places. */
enum { CPU_PACK_PANELS = 0x100, CPU_PACK_PAIRS, CPU_PACK_WIDTH = 1, CPU_PACK_COLUMN_AXIS = 2 };

/* The first words of the steps of blockwise/. */
enum { CPU_PACK_BLOCKWISE = 0x400, CPU_PREPARE_ROWS, CPU_MULTIPLY_BLOCKWISE, CPU_READ_BLOCKWISE };

/* Emits what replaces a gather from one of the packing step's first two inputs; or returns false.
 */
typedef bool cpu_gather_taker(ir_program *program, const ir_step *gather, const ir_step *packing);

/* The kernel of a CPU_PACK_BLOCKWISE step starts with this. */
typedef struct cpu_table_holder {
  cpu_kernel kernel;
  cpu_gather_taker *take_gather;
} cpu_table_holder;

/* Whether each index picks one whole column of a matrix, whose columns count along that axis. */
bool cpu_gathers_columns(const ir_step *gather, const ir_view *matrix, uint32_t column_axis);

/* Once kernels are chosen, lets gathers read a table from the panels that it is packed into anyway.
 * Returns whether it emitted steps, which have no kernels. */
bool cpu_share_tables(ir_program *program);

/* For the files of this folder. */
bool rewrite_reduce(ir_program *program, const ir_step *step);
bool rewrite_normalize(ir_program *program, const ir_step *step);
bool rewrite_pool(ir_program *program, const ir_step *step);
bool rewrite_roi_align(ir_program *program, const ir_step *step);
bool rewrite_roi_pool(ir_program *program, const ir_step *step);

/* A new tensor with the sizes of `sized`, whose axes lie in memory in the order of `ordered`'s. */
ir_view rewrite_new_tensor(ir_program *program, pml_data_type type, const ir_view *sized,
                           const ir_view *ordered);

#endif
