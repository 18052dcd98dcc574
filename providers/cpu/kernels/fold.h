/* Folds of values in a register type: what reductions and pooling are made of. */
#ifndef CPU_KERNELS_FOLD_H
#define CPU_KERNELS_FOLD_H

#include <portml/operators.h>

#include "providers/cpu/tile.h"

/* A box of elements around each input position, slowest axis first. Counts may be 0. */
typedef struct cpu_taps {
  size_t counts[3];
  ptrdiff_t strides[3]; /* in bytes */
  /* For PML_REDUCE_ARGMAX, which gives the label of the first maximum, or all bits set. */
  uint32_t first_label, label_strides[3];
} cpu_taps;

typedef struct cpu_fold_axis {
  size_t count;
  ptrdiff_t to_stride, from_stride; /* in bytes */
} cpu_fold_axis;

/* Folds the taps of each position in a grid, whose columns are contiguous on both sides. */
typedef struct cpu_fold_grid {
  void *to;
  const void *from;
  cpu_fold_axis planes, rows;
  size_t columns;
  cpu_taps taps;
  const pml_scalar *start; /* folded in as well; null stands for what `to` holds */
  double divisor;          /* of a float sum; 0 for none */
} cpu_fold_grid;

typedef struct cpu_fold {
  /* Folds each row of a tile into totals[row]. Rows are `stride` elements apart. */
  void (*across)(void *totals, const void *from, ptrdiff_t stride, size_t rows, size_t columns);
  void (*vectors)(const cpu_fold_grid *grid, const struct cpu_fold_axis *outer,
                  const struct cpu_fold_axis *inner, size_t offset, size_t words);
  size_t size; /* of an element */
  pml_scalar identity;
} cpu_fold;

/* SUM, MULTIPLY, MIN, MAX; SUM_SQUARE of floats; and ARGMAX, which has no `across`. `type` may be
 * narrow: the fold works in its register type, and the identity is a value of `type` widened. */
#define cpu_find_fold ISA_SYMBOL(cpu_find_fold)
cpu_fold cpu_find_fold(pml_reduce_function function, pml_data_type type);

#define cpu_fold_down ISA_SYMBOL(cpu_fold_down)
void cpu_fold_down(const cpu_fold *fold, const cpu_fold_grid *grid);

#endif
