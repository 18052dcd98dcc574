/* An integer product's epilogue in two parts: the one of four forms that kernels apply in
 * registers, and the rest, which runs on each block of results while it is in cache. */
#ifndef CPU_INTEGER_EPILOGUE_H
#define CPU_INTEGER_EPILOGUE_H

#include "providers/cpu/dense/grid.h"
#include "providers/cpu/dense/layout.h"
#include "providers/cpu/terms.h"

typedef enum integer_form {
  INTEGER_SUMS,       /* sum + integer bias */
  INTEGER_FLOATS,     /* float32(that) * factor + float bias + addend */
  INTEGER_BYTES,      /* first(float32(that) * factor + float bias) */
  INTEGER_ADDED_BYTES /* second(own(that byte) + other(addend)) */
} integer_form;

/* The inputs of a step with a kernel. Those from INTEGER_B_ZERO on are optional, and have a 32-bit
 * value for each column of each matrix, one matrix after the other. */
typedef enum integer_slot {
  INTEGER_PANELS = IR_PRODUCT_B_ZERO,
  INTEGER_COLUMN_SUMS = IR_PRODUCT_INPUT_COUNT,
  INTEGER_B_ZERO,
  INTEGER_BIAS,
  INTEGER_FACTOR,
  INTEGER_FLOAT_BIAS,
  INTEGER_SLOT_COUNT
} integer_slot;

/* The output is a matrix, as cpu_compile_epilogue defines it. Strides are in bytes. */
typedef struct integer_epilogue {
  integer_form form;
  bool has_one_factor; /* at most, for all columns */
  cpu_quantizer first, second;
  cpu_dequantizer own, other;
  uint32_t addend; /* an operand, or PML_NONE */
  bool addend_is_signed;
  size_t addend_stride;
  size_t result_size;
  size_t output_stride;     /* 0 unless the output can hold results */
  const cpu_epilogue *rest; /* null if nothing is left to do */
} integer_epilogue;

/* Emits the maps that work out what varies only by column, and puts them in the draft's slots. */
#define integer_split_epilogue ISA_SYMBOL(integer_split_epilogue)
integer_epilogue integer_split_epilogue(cpu_compiler *compiler, dense_draft *draft);

/* Of a view with the output's sizes, its first row in each matrix. */
#define integer_first_rows ISA_SYMBOL(integer_first_rows)
ir_view integer_first_rows(const ir_step *step, const ir_view *view);

#endif
