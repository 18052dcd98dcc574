#include "providers/cpu/dense/grid.h"

#include "providers/cpu/dense/layout.h"

/* Starting a block, and handing work to other threads and waiting for it. */
enum { BLOCK_CYCLES = 200, SHARING_CYCLES = 3000 };

typedef struct job {
  const cpu_call *call;
  const dense_plan *plan;
} job;

static size_t block_count(const dense_grid *grid) {
  return grid->matrix_count * divide_up(grid->rows, grid->row_block) *
         divide_up(grid->columns, grid->column_block);
}

double dense_estimate(const dense_grid *grid, dense_costs costs, uint32_t thread_count) {
  double rows = (double)grid->row_block, columns = (double)grid->column_block;
  double each = (costs.per_element * columns + costs.per_row) * rows + costs.per_column * columns;
  size_t count = block_count(grid);
  return (double)divide_up(count, thread_count) * (each + BLOCK_CYCLES) +
         (MIN(count, thread_count) > 1 ? SHARING_CYCLES : 0);
}

void dense_share_grid(const cpu_compiler *compiler, dense_plan *plan, size_t column_unit,
                      dense_costs costs) {
  uint32_t threads = compiler->thread_count;
  dense_grid trial = plan->grid;
  size_t least_down = divide_up(trial.rows, trial.row_block);
  size_t least_across = divide_up(trial.columns, trial.column_block);
  size_t most_down = MIN(least_down + threads - 1, trial.rows);
  size_t most_across = MIN(least_across + threads - 1, divide_up(trial.columns, column_unit));
  plan->cycles = INFINITY;
  for (size_t across = least_across; across <= most_across; across++) {
    trial.column_block = round_up(divide_up(trial.columns, across), column_unit);
    trial.column_block = MIN(trial.column_block, trial.columns);
    for (size_t down = least_down; down <= most_down; down++) {
      trial.row_block = divide_up(trial.rows, down);
      double cycles = dense_estimate(&trial, costs, threads);
      if (cycles >= plan->cycles) continue;
      plan->cycles = cycles;
      plan->grid = trial;
    }
  }
  /* With few blocks, each is a task: grouping them would undo the balance. */
  size_t count = block_count(&plan->grid);
  double total = dense_estimate(&plan->grid, costs, 1);
  plan->task_count = cpu_task_count(compiler, count, (uint64_t)fmin(total, 1e18));
  if (plan->task_count >= threads && threads > 1 && count <= 4 * (size_t)threads)
    plan->task_count = (uint32_t)count;
}

static void run_blocks(const void *context, uint32_t task, uint32_t thread) {
  const job *current = context;
  const dense_plan *plan = current->plan;
  const dense_grid *grid = &plan->grid;
  size_t down = divide_up(grid->rows, grid->row_block);
  size_t across = divide_up(grid->columns, grid->column_block);
  size_t count = grid->matrix_count * down * across;
  size_t end = cpu_share_start(count, plan->task_count, task + 1);
  for (size_t index = cpu_share_start(count, plan->task_count, task); index < end; index++) {
    cpu_pool_yield();
    dense_block block = {index / across % down * grid->row_block,
                         index % across * grid->column_block};
    block.rows = MIN(grid->row_block, grid->rows - block.first_row);
    block.columns = MIN(grid->column_block, grid->columns - block.first_column);
    plan->work(current->call, plan, index / across / down, &block,
               cpu_scratch(current->call, thread));
  }
}

void dense_run_plan(const cpu_call *call, const dense_plan *plan) {
  cpu_parallel(call, plan->task_count, run_blocks, &(job){call, plan});
}

static void run_kernel(const cpu_call *call) {
  dense_run_plan(call, call->kernel);
}

void dense_set_worker(dense_plan *plan, dense_worker *work, const char *name,
                      uint64_t scratch_count) {
  plan->kernel = dense_kernel(run_kernel, name, scratch_count);
  plan->kernel.most_threads = plan->task_count;
  plan->work = work;
}
