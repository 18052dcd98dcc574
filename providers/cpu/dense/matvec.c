#include "providers/cpu/dense/matvec.h"

#include "base/shape.h"
#include "providers/cpu/dense/grid.h"

/* Streams that are read together, and the most columns whose sums are held at once. */
enum { STREAMS = 8, MOST_COLUMNS = 2048 };

typedef struct matvec {
  dense_plan plan;
  dense_epilogue epilogue;
  size_t depth;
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

void dense_multiply_row(real *sums, const real *row, const cpu_tile *matrix, size_t depth,
                        size_t columns) {
  memset(sums, 0, round_up(columns, LANES) * sizeof(real));
  if (columns > 1 ? matrix->column_stride == 1 : depth > 1 && matrix->row_stride != 1)
    sum_rows(sums, row, matrix->data, matrix->row_stride, depth, columns);
  else
    dot_products(sums, row, matrix->data, matrix->column_stride, depth, columns);
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *part, real *sums) {
  const matvec *kernel = (const matvec *)plan;
  const ir_view *views = call->step->inputs;
  dense_block block = {matrix, part->first_column, 1, part->columns};
  const real *row = dense_tile(&views[0], call->inputs[0], matrix, 0, 0).data;
  cpu_tile right = dense_tile(&views[1], call->inputs[1], matrix, 0, block.first_column);
  dense_multiply_row(sums, row, &right, kernel->depth, block.columns);
  dense_target target = dense_open_block(&kernel->epilogue, call, &block, sums);
  dense_finish_rows(&target, sums, 0, 1, block.columns);
  dense_close_block(&kernel->epilogue, call, &block, &target);
}

void dense_select_matvec(cpu_compiler *compiler, const ir_step *step) {
  matvec *kernel = CPU_NEW(compiler, matvec);
  if (!kernel) return;
  const ir_view *matrix = &step->inputs[1];
  uint32_t last = matrix->rank - 1;
  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.inputs[0] = dense_stage(compiler, &step->inputs[0], last);

  kernel->epilogue = dense_split_epilogue(compiler, step, last);
  kernel->depth = matrix->sizes[last - 1];
  dense_plan *plan = &kernel->plan;
  plan->grid = (dense_grid){shape_element_count(last - 1, matrix->sizes), 1, matrix->sizes[last], 1,
                            MOST_COLUMNS};
  dense_share_grid(compiler, plan, LINE_ELEMENTS,
                   (dense_costs){.per_element = dense_fetch_cycles(kernel->depth)});
  dense_set_worker(plan, multiply_block, "matmul.vector",
                   round_up(plan->grid.column_block, VECTOR_LANES));
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
