/* A step's epilogue in two parts: the additions and the clamp that kernels apply in registers, and
 * the rest, which runs on each block of results while it is in cache. */
#ifndef CPU_DENSE_FINISH_H
#define CPU_DENSE_FINISH_H

#include "providers/cpu/dense/real.h"
#include "providers/cpu/expression.h"

typedef enum dense_activation { DENSE_NO_ACTIVATION, DENSE_GELU, DENSE_SWISH } dense_activation;

/* The output is a matrix, as cpu_compile_epilogue defines it. */
typedef struct dense_epilogue {
  uint32_t bias, addend; /* operands, or PML_NONE */
  size_t addend_stride;
  bool clamps;
  real low, high;
  dense_activation activation; /* after the clamp; for bfloat16 kernels only */
  const cpu_epilogue *rest;    /* null if nothing is left to do */
  size_t output_stride; /* 0 unless the output can hold results: rows of `real`, evenly spaced */
} dense_epilogue;

/* Where a block's sums go, as clamp(sum + bias + addend). */
typedef struct dense_target {
  real *data;
  size_t stride;
  const real *bias;   /* one row; may be null */
  const real *addend; /* may be null, or `data` */
  size_t addend_stride;
  bool clamps;
  real low, high;
} dense_target;

/* Part of the output matrix. */
typedef struct dense_block {
  size_t first_row, first_column, rows, columns;
} dense_block;

/* A kernel that `sums_in_parts` adds the bias and the addend to its first part, and so before the
 * sum is rounded. */
#define dense_split_epilogue REAL_SYMBOL(dense_split_epilogue)
dense_epilogue dense_split_epilogue(cpu_compiler *compiler, const ir_step *step,
                                    uint32_t column_axis, bool sums_in_parts);

/* The same for kernels that also take activations, and whose bias, addend and output may be
 * bfloat16. Such an output holds results only if there is no rest. */
#define dense_split_bfloat16_epilogue REAL_SYMBOL(dense_split_bfloat16_epilogue)
dense_epilogue dense_split_bfloat16_epilogue(cpu_compiler *compiler, const ir_step *step,
                                             uint32_t column_axis);

/* How many elements dense_open_block needs as `spare`. */
static inline size_t dense_spare_count(const dense_epilogue *epilogue, size_t rows,
                                       size_t columns) {
  return epilogue->output_stride ? 0 : rows * round_up(columns, VECTOR_LANES);
}

/* The block's place in the output if that can hold results, or else in `spare`. */
#define dense_open_block REAL_SYMBOL(dense_open_block)
dense_target dense_open_block(const dense_epilogue *epilogue, const cpu_call *call,
                              const dense_block *block, real *spare);

/* Runs the rest of the epilogue once the target is written. */
static inline void dense_close_block(const dense_epilogue *epilogue, const cpu_call *call,
                                     const dense_block *block, const dense_target *target) {
  if (!epilogue->rest) return;
  cpu_tile results = {target->data, (ptrdiff_t)target->stride, 1};
  cpu_run_epilogue(epilogue->rest, call, block->first_row, block->first_column, block->rows,
                   block->columns, &results);
}

ALWAYS_INLINE dense_target dense_target_at(const dense_target *target, size_t row, size_t column) {
  dense_target moved = *target;
  moved.data += row * target->stride + column;
  if (moved.bias) moved.bias += column;
  if (moved.addend) moved.addend += row * target->addend_stride + column;
  return moved;
}

/* Finishes and stores up to `count` sums. */
ALWAYS_INLINE void dense_finish_vector(const dense_target *target, size_t row, size_t column,
                                       vreal sums, size_t count) {
  if (target->bias) sums += real_load_up_to(target->bias + column, count);
  if (target->addend)
    sums += real_load_up_to(target->addend + row * target->addend_stride + column, count);
  if (target->clamps) sums = real_clamp(sums, target->low, target->high);
  real_store_up_to(target->data + row * target->stride + column, sums, count);
}

/* The same for sums in memory, `stride` elements apart in rows that are padded to whole vectors. */
#define dense_finish_rows REAL_SYMBOL(dense_finish_rows)
void dense_finish_rows(const dense_target *target, const real *sums, size_t stride, size_t rows,
                       size_t columns);

enum { MOST_TILE_ELEMENTS = 512 };

/* The same for part of a tile of `height` rows of `width` vectors. With constants for those two,
 * the sums stay in registers. */
ALWAYS_INLINE void dense_finish_tile(const dense_target *target, vreal *sums, int rows,
                                     size_t columns, int height, int width) {
  if (columns < (size_t)width * LANES) {
    real ragged[MOST_TILE_ELEMENTS];
    UNROLL for (int i = 0; i < height * width; i++) real_store(ragged + i * LANES, sums[i]);
    dense_target copy = *target; /* so that the caller's can stay in registers */
    dense_finish_rows(&copy, ragged, (size_t)width * LANES, rows, columns);
    return;
  }
  const real *bias = target->bias, *addend = target->addend;
  if (bias) {
    UNROLL for (int i = 0; i < height * width; i++) sums[i] += real_load(bias + i % width * LANES);
  }
  if (addend) {
    UNROLL for (int row = 0; row < height; row++, addend += target->addend_stride) {
      if (row >= rows) break;
      UNROLL for (int v = 0; v < width; v++) sums[row * width + v] += real_load(addend + v * LANES);
    }
  }
  real *data = target->data;
  size_t stride = target->stride;
  if (!target->clamps) {
    UNROLL for (int row = 0; row < height; row++, data += stride) {
      if (row >= rows) break;
      UNROLL for (int v = 0; v < width; v++) real_store(data + v * LANES, sums[row * width + v]);
    }
    return;
  }
  /* Stores alternate with the arithmetic, so that the two overlap. */
  vreal low = real_splat(target->low), high = real_splat(target->high);
  UNROLL for (int row = 0; row < height; row++, data += stride) {
    if (row >= rows) break;
    UNROLL for (int v = 0; v < width; v++) {
      real_store(data + v * LANES, real_min(high, real_max(low, sums[row * width + v])));
    }
  }
}

/* Starts to fetch what finishing a tile will touch. */
ALWAYS_INLINE void dense_prefetch_target(const dense_target *target, int rows, int width) {
  for (int row = 0; row < rows; row++) {
    UNROLL for (int column = 0; column < width * LANES; column += LINE_ELEMENTS) {
      dense_prefetch_far(target->data + row * target->stride + column);
      if (target->addend) dense_prefetch_far(target->addend + row * target->addend_stride + column);
    }
  }
}

#endif
