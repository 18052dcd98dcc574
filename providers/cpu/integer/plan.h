/* What the integer kernels' plans share. A matmul counts as a convolution of one line by one tap,
 * for each of its matrices; a convolution has a matrix for each group. */
#ifndef CPU_INTEGER_PLAN_H
#define CPU_INTEGER_PLAN_H

#include "providers/cpu/dense/convolution.h"
#include "providers/cpu/integer/packing.h"

typedef struct integer_plan {
  dense_plan blocks;
  dense_geometry geometry;
  const integer_kernels *kernels;
  integer_epilogue epilogue;
  uint8_t flip;        /* gives the left operand's bytes the kernels' sign */
  bool left_is_signed; /* after that */
  size_t spare_offset;
} integer_plan;

/* Fills all but the blocks. `draft` has the slots of integer_slot, but for the packed ones. */
#define integer_start_plan ISA_SYMBOL(integer_start_plan)
void integer_start_plan(cpu_compiler *compiler, dense_draft *draft, const dense_geometry *geometry,
                        integer_plan *plan);

#define integer_use_packed ISA_SYMBOL(integer_use_packed)
void integer_use_packed(dense_draft *draft, const integer_packed *packed);

/* Emits the step. A thread needs `scratch_size` bytes, and its blocks have at most `rows` rows. */
#define integer_emit ISA_SYMBOL(integer_emit)
void integer_emit(cpu_compiler *compiler, const ir_step *step, integer_plan *plan,
                  dense_worker *work, const char *name, size_t scratch_size, size_t rows);

/* The left operand's zero point, as its bytes are stored. */
#define integer_left_zero ISA_SYMBOL(integer_left_zero)
uint8_t integer_left_zero(const cpu_call *call, size_t matrix);

/* Makes `block`, of one matrix, a block of the output. Its target lies in the output if that can
 * hold results, or else in scratch memory. */
#define integer_open_block ISA_SYMBOL(integer_open_block)
integer_target integer_open_block(const cpu_call *call, size_t matrix, dense_block *block,
                                  void *scratch);

/* Runs the rest of the epilogue once the target is written. */
#define integer_close_block ISA_SYMBOL(integer_close_block)
void integer_close_block(const cpu_call *call, const dense_block *block,
                         const integer_target *target);

#define integer_select_product ISA_SYMBOL(integer_select_product)
#define integer_select_depthwise ISA_SYMBOL(integer_select_depthwise)
void integer_select_product(cpu_compiler *compiler, dense_draft *draft,
                            const dense_geometry *geometry);
void integer_select_depthwise(cpu_compiler *compiler, dense_draft *draft,
                              const dense_geometry *geometry);

#endif
