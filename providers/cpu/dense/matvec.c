/* A row times a matrix that is read once, so that packing it would cost more than the product. */
#include "base/shape.h"
#include "providers/cpu/dense/finish.h"
#include "providers/cpu/dense/selectors.h"

/* Streams that are read together, and the most columns whose sums are held at once. */
enum { STREAMS = 8, MOST_COLUMNS = 2048 };

typedef struct matvec {
  cpu_kernel kernel;
  dense_epilogue epilogue;
  size_t depth, columns, column_block, block_count;
  uint32_t task_count;
  bool by_dot_products;
} matvec;

ALWAYS_INLINE void add_rows(real *sums, const real *factors, const real *matrix, size_t stride,
                            size_t columns, int count) {
  vreal scales[STREAMS];
  UNROLL for (int i = 0; i < count; i++) scales[i] = real_splat(factors[i]);
  for (size_t column = 0; column < columns; column += LANES) {
    vreal sum = real_splat(0);
    UNROLL for (int i = 0; i < count; i++) {
      sum =
          real_fma(scales[i], real_load_up_to(matrix + i * stride + column, columns - column), sum);
    }
    real_store(sums + column, real_load(sums + column) + sum);
  }
}

static void sum_rows(real *sums, const real *row, const real *matrix, size_t stride, size_t depth,
                     size_t columns) {
  size_t k = 0;
  for (; k + STREAMS <= depth; k += STREAMS)
    add_rows(sums, row + k, matrix + k * stride, stride, columns, STREAMS);
  for (; k < depth; k++) add_rows(sums, row + k, matrix + k * stride, stride, columns, 1);
}

ALWAYS_INLINE void dot_columns(real *sums, const real *row, const real *matrix, size_t stride,
                               size_t depth, int count) {
  vreal lanes[STREAMS];
  UNROLL for (int i = 0; i < count; i++) lanes[i] = real_splat(0);
  for (size_t k = 0; k < depth; k += LANES) {
    vreal factors = real_load_up_to(row + k, depth - k);
    UNROLL for (int i = 0; i < count; i++) {
      lanes[i] = real_fma(factors, real_load_up_to(matrix + i * stride + k, depth - k), lanes[i]);
    }
  }
  UNROLL for (int i = 0; i < count; i++) sums[i] = real_sum(lanes[i]);
}

static void dot_products(real *sums, const real *row, const real *matrix, size_t stride,
                         size_t depth, size_t columns) {
  size_t column = 0;
  for (; column + STREAMS <= columns; column += STREAMS)
    dot_columns(sums + column, row, matrix + column * stride, stride, depth, STREAMS);
  for (; column < columns; column++)
    dot_columns(sums + column, row, matrix + column * stride, stride, depth, 1);
}

static void multiply_blocks(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const matvec *plan = call->kernel;
  real *sums = cpu_scratch(call, thread);
  size_t per_row = divide_up(plan->columns, plan->column_block);
  size_t end = cpu_share_start(plan->block_count, plan->task_count, task + 1);
  for (size_t i = cpu_share_start(plan->block_count, plan->task_count, task); i < end; i++) {
    dense_block block = {i / per_row, i % per_row * plan->column_block, 1, 0};
    block.columns = MIN(plan->column_block, plan->columns - block.first_column);
    const ir_view *views = call->step->inputs;
    const real *row = dense_tile(&views[0], call->inputs[0], block.first_row, 0, 0).data;
    cpu_tile matrix =
        dense_tile(&views[1], call->inputs[1], block.first_row, 0, block.first_column);
    memset(sums, 0, plan->column_block * sizeof(real));
    if (plan->by_dot_products)
      dot_products(sums, row, matrix.data, matrix.column_stride, plan->depth, block.columns);
    else
      sum_rows(sums, row, matrix.data, matrix.row_stride, plan->depth, block.columns);
    dense_target target = dense_open_block(&plan->epilogue, call, &block, sums);
    dense_finish_rows(&target, sums, 0, 1, block.columns);
    dense_close_block(&plan->epilogue, call, &block, &target);
  }
}

static void run_matvec(const cpu_call *call) {
  cpu_parallel(call, ((const matvec *)call->kernel)->task_count, multiply_blocks, call);
}

void dense_select_matvec(cpu_compiler *compiler, const ir_step *step) {
  matvec *plan = CPU_NEW(compiler, matvec);
  if (!plan) return;
  const ir_view *matrix = &step->inputs[1];
  uint32_t last = matrix->rank - 1;
  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.inputs[0] = dense_stage(compiler, &step->inputs[0], last);

  plan->epilogue = dense_split_epilogue(compiler, step, last);
  plan->depth = matrix->sizes[last - 1];
  plan->columns = matrix->sizes[last];
  plan->by_dot_products =
      plan->depth > 1 ? dense_is_readable(matrix, last - 1) : !dense_is_readable(matrix, last);
  size_t row_count = shape_element_count(last - 1, matrix->sizes);
  size_t share = divide_up(plan->columns, divide_up(compiler->thread_count, row_count));
  plan->column_block = round_up(MIN(share, MOST_COLUMNS), VECTOR_LANES);
  plan->block_count = row_count * divide_up(plan->columns, plan->column_block);
  plan->task_count = cpu_task_count(compiler, plan->block_count, ir_view_element_count(matrix) / 8);
  plan->kernel = dense_kernel(run_matvec, "matmul.vector", plan->column_block);
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
