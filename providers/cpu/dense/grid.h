/* Kernels that cut their output into a grid of blocks, which the threads share. */
#ifndef CPU_DENSE_GRID_H
#define CPU_DENSE_GRID_H

#include "providers/cpu/dense/finish.h"

/* The cycles that a block takes, roughly. */
typedef struct dense_costs {
  double per_element, per_row, per_column;
} dense_costs;

/* For `count` multiply-adds in whole vectors. */
static inline double dense_multiply_cycles(size_t count) {
  return (double)count / (2 * LANES);
}

/* For `count` elements from beyond a core's own caches. */
static inline double dense_fetch_cycles(size_t count) {
  return (double)count * sizeof(real) / 16;
}

/* `matrix_count` matrices of equal size, in blocks of at most row_block by column_block. */
typedef struct dense_grid {
  size_t matrix_count, rows, columns;
  size_t row_block, column_block;
} dense_grid;

typedef struct dense_plan dense_plan;

typedef void dense_worker(const cpu_call *call, const dense_plan *plan, size_t matrix,
                          const dense_block *block, real *scratch);

/* The first member of such a kernel's own struct. */
struct dense_plan {
  cpu_kernel kernel;
  dense_worker *work;
  dense_grid grid;
  uint32_t task_count;
  double cycles; /* of the busiest thread */
};

/* Shrinks the grid's blocks, in steps of `column_unit`, to those that the threads finish soonest.
 */
#define dense_share_grid REAL_SYMBOL(dense_share_grid)
void dense_share_grid(const cpu_compiler *compiler, dense_plan *plan, size_t column_unit,
                      dense_costs costs);

/* The cycles that the busiest thread takes for a grid. */
#define dense_estimate REAL_SYMBOL(dense_estimate)
double dense_estimate(const dense_grid *grid, dense_costs costs, uint32_t thread_count);

/* Sets the kernel to run `work` on each block, with `scratch_count` elements for each thread. */
#define dense_set_worker REAL_SYMBOL(dense_set_worker)
void dense_set_worker(dense_plan *plan, dense_worker *work, const char *name,
                      uint64_t scratch_count);

#define dense_run_plan REAL_SYMBOL(dense_run_plan)
void dense_run_plan(const cpu_call *call, const dense_plan *plan);

/* The size of equal blocks of at most `limit`, which is rounded to a multiple of `unit`. */
static inline size_t dense_even_block(size_t total, size_t limit, size_t unit) {
  size_t count = divide_up(total, MAX(limit / unit, 1) * unit);
  return MIN(round_up(divide_up(total, count), unit), total);
}

#endif
