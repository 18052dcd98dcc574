#include "providers/cpu/dense/matvec.h"

#include "base/shape.h"
#include "providers/cpu/dense/grid.h"

/* Streams that are read together, and the most columns whose sums are held at once. */
enum { STREAMS = 8, MOST_COLUMNS = 2048 };

enum { LONGEST_SHORT_LINE = 256 };

typedef struct matvec {
  dense_plan plan;
  dense_epilogue epilogue;
  size_t depth;
} matvec;

ALWAYS_INLINE void add_vectors(real *sums, const vreal *scales, const void *const *lines,
                               size_t column, size_t width, int count, pml_data_type type) {
  vreal sum = real_splat(0);
  UNROLL for (int i = 0; i < count; i++) {
    sum = real_fma(scales[i], real_load_stored(lines[i], column, width, type), sum);
  }
  real_store(sums + column, real_load(sums + column) + sum);
}

ALWAYS_INLINE void dot_vectors(vreal *lanes, const real *row, const void *const *lines, size_t k,
                               size_t width, int count, pml_data_type type) {
  vreal factors = real_load_up_to(row + k, width);
  UNROLL for (int i = 0; i < count; i++) {
    lanes[i] = real_fma(factors, real_load_stored(lines[i], k, width, type), lanes[i]);
  }
}

/* Adds `count` rows of the matrix, from `first` on and `step` apart, to each row of the sums. */
ALWAYS_INLINE void add_rows(const dense_direct_product *product, size_t first, size_t step,
                            int count, pml_data_type type) {
  size_t stride = product->matrix.row_stride, columns = product->columns;
  size_t whole = columns - columns % LANES;
  const void *lines[STREAMS];
  UNROLL for (int i = 0; i < count; i++) {
    lines[i] = (char *)product->matrix.data + (first + i * step) * stride * real_stored_size(type);
  }
  for (size_t row = 0; row < product->rows; row++) {
    const real *factors = product->left + row * product->left_stride + first;
    real *sums = product->sums + row * product->sums_stride;
    vreal scales[STREAMS];
    UNROLL for (int i = 0; i < count; i++) scales[i] = real_splat(factors[i * step]);
    for (size_t column = 0; column < whole; column += LANES)
      add_vectors(sums, scales, lines, column, LANES, count, type);
    if (whole < columns) add_vectors(sums, scales, lines, whole, columns - whole, count, type);
  }
}

/* Multiplies each row by `count` columns of the matrix, from `first` on and `step` apart. */
ALWAYS_INLINE void dot_columns(const dense_direct_product *product, size_t first, size_t step,
                               int count, pml_data_type type) {
  size_t stride = product->matrix.column_stride, depth = product->depth;
  size_t whole = depth - depth % LANES;
  const void *lines[STREAMS];
  UNROLL for (int i = 0; i < count; i++) {
    lines[i] = (char *)product->matrix.data + (first + i * step) * stride * real_stored_size(type);
  }
  for (size_t row = 0; row < product->rows; row++) {
    const real *factors = product->left + row * product->left_stride;
    real *sums = product->sums + row * product->sums_stride + first;
    vreal lanes[STREAMS] = {0};
    for (size_t k = 0; k < whole; k += LANES)
      dot_vectors(lanes, factors, lines, k, LANES, count, type);
    if (whole < depth) dot_vectors(lanes, factors, lines, whole, depth - whole, count, type);
    UNROLL for (int i = 0; i < count; i++) sums[i * step] = real_sum(lanes[i]);
  }
}

/* The streams lie far apart, so that each is one long run of memory. */
ALWAYS_INLINE void multiply_lines(const dense_direct_product *product, bool by_rows,
                                  pml_data_type type) {
  size_t count = by_rows ? product->depth : product->columns, step = count / STREAMS;
  if (by_rows) {
    for (size_t i = 0; i < step; i++) add_rows(product, i, step, STREAMS, type);
    for (size_t i = step * STREAMS; i < count; i++) add_rows(product, i, 0, 1, type);
  } else {
    for (size_t i = 0; i < step; i++) dot_columns(product, i, step, STREAMS, type);
    for (size_t i = step * STREAMS; i < count; i++) dot_columns(product, i, 0, 1, type);
  }
}

void dense_multiply_directly(const dense_direct_product *product) {
  dense_direct_product local = *product; /* which no store can change */
  for (size_t row = 0; row < local.rows; row++)
    memset(local.sums + row * local.sums_stride, 0, round_up(local.columns, LANES) * sizeof(real));
  bool by_rows = local.columns > 1 ? local.matrix.column_stride == 1
                                   : local.depth > 1 && local.matrix.row_stride != 1;
  if ((by_rows ? local.columns : local.depth) <= LONGEST_SHORT_LINE)
    dense_multiply_short_lines(&local, by_rows);
  else
    REAL_BY_STORED_TYPE(local.type, multiply_lines, &local, by_rows);
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *part, real *sums) {
  const matvec *kernel = (const matvec *)plan;
  const ir_view *views = call->step->inputs;
  dense_block block = {matrix, part->first_column, 1, part->columns};
  const real *row = dense_tile(&views[0], call->inputs[0], matrix, 0, 0).data;
  cpu_tile right = dense_tile(&views[1], call->inputs[1], matrix, 0, block.first_column);
  dense_multiply_directly(
      &(dense_direct_product){row, 0, right, views[1].type, 1, block.columns, kernel->depth, sums});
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

  kernel->epilogue = dense_split_epilogue(compiler, step, last, false);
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
