#include "providers/cpu/dense/gemm.h"

#include <stdlib.h>
#define KNOB(name, value) (getenv(name) ? (size_t)atol(getenv(name)) : (size_t)(value))

/* The rest of an epilogue runs on about this many results at a time. */
enum { EPILOGUE_ELEMENTS = 4096 };

/* What one thread is working on. */
typedef struct job {
  const cpu_call *call;
  const dense_gemm *gemm;
  real *scratch;
  dense_rows gathered; /* what the scratch memory holds */
  dense_rows part;
  size_t first_column, columns;
  dense_block block; /* the same, in the output */
  dense_target target;
} job;

static void find_left(job *work, dense_product *product) {
  const dense_gemm *gemm = work->gemm;
  const dense_rows *part = &work->part;
  if (!gemm->gather) {
    cpu_tile rows = dense_tile(&work->call->step->inputs[0], work->call->inputs[0], part->product,
                               part->first_row, part->first_depth);
    product->left = rows.data;
    product->left_stride = (size_t)rows.row_stride;
    return;
  }
  if (memcmp(part, &work->gathered, sizeof *part) != 0)
    gemm->gather(work->call, part, work->scratch, gemm->left_stride);
  work->gathered = *part;
  product->left = work->scratch;
  product->left_stride = gemm->left_stride;
}

static const real *packed_panel(const job *work, size_t column, size_t depth) {
  const ir_view *right = &work->call->step->inputs[1];
  const real *matrix = work->call->inputs[1];
  matrix +=
      dense_offset(right, 0, work->gemm->side_by_side ? 1 : right->rank - 2, work->part.product);
  return matrix + column * work->gemm->depth + depth * PANEL;
}

/* Names the memory that the next call will miss in the cache. */
static void look_ahead(const job *work, size_t column, dense_product *product) {
  const dense_gemm *gemm = work->gemm;
  const dense_rows *part = &work->part;
  product->upcoming_size = 0;
  if (gemm->right_stays_cached && part->first_row) return;
  size_t next_column = work->first_column + column + PANEL, next_depth = part->first_depth;
  if (column + PANEL >= work->columns) {
    next_depth = (part->first_depth + part->depth) % gemm->depth;
    if (next_depth) next_column = work->first_column;
  }
  if (next_column >= gemm->columns) return;
  product->upcoming = packed_panel(work, next_column, next_depth);
  product->upcoming_size = MIN(gemm->depth_block, gemm->depth - next_depth) * PANEL * sizeof(real);
}

static void find_panel(const job *work, size_t column, dense_product *product) {
  const dense_rows *part = &work->part;
  if (work->gemm->packed) {
    product->panel = packed_panel(work, work->first_column + column, part->first_depth);
    look_ahead(work, column, product);
    return;
  }
  const ir_view *right = &work->call->step->inputs[1];
  cpu_tile from = dense_tile(right, work->call->inputs[1], part->product, part->first_depth,
                             work->first_column + column);
  real *panel = work->scratch + work->gemm->panel_offset;
  dense_pack_panel(panel, &from, right->type, part->depth, product->columns);
  product->panel = panel;
}

static void close_columns(const job *work, size_t first, size_t end) {
  dense_block block = work->block;
  block.first_column += first;
  block.columns = end - first;
  dense_target target = dense_target_at(&work->target, 0, first);
  dense_close_block(&work->gemm->epilogue, work->call, &block, &target);
}

/* Adds one depth block's share to the block of the output. */
static void multiply_part(job *work) {
  const dense_rows *part = &work->part;
  bool last = part->first_depth + part->depth == work->gemm->depth;
  dense_target target = work->target;
  target.clamps &= last;
  if (part->first_depth) {
    target.bias = NULL;
    target.addend = target.data;
    target.addend_stride = target.stride;
  }
  dense_product product = {.rows = part->rows, .depth = part->depth};
  find_left(work, &product);
  for (size_t column = 0, closed = 0; column < work->columns; column += PANEL) {
    product.columns = MIN(PANEL, work->columns - column);
    product.target = dense_target_at(&target, 0, column);
    find_panel(work, column, &product);
    dense_multiply_panel(&product);
    size_t end = column + product.columns;
    if (last && (end == work->columns || (end - closed) * part->rows >= EPILOGUE_ELEMENTS)) {
      close_columns(work, closed, end);
      closed = end;
    }
  }
}

static void multiply_block(job *work, size_t index) {
  const dense_gemm *gemm = work->gemm;
  dense_rows *part = &work->part;
  work->first_column = index % gemm->column_block_count * gemm->column_block;
  work->columns = MIN(gemm->column_block, gemm->columns - work->first_column);
  index /= gemm->column_block_count;
  part->first_row = index % gemm->row_block_count * gemm->row_block;
  part->rows = MIN(gemm->row_block, gemm->rows - part->first_row);
  part->product = index / gemm->row_block_count;

  work->block = (dense_block){part->first_row, work->first_column, part->rows, work->columns};
  if (gemm->side_by_side)
    work->block.first_column += part->product * gemm->columns;
  else
    work->block.first_row += part->product * gemm->rows;
  work->target = dense_open_block(&gemm->epilogue, work->call, &work->block,
                                  work->scratch + gemm->spare_offset);
  for (part->first_depth = 0; part->first_depth < gemm->depth; part->first_depth += part->depth) {
    part->depth = MIN(gemm->depth_block, gemm->depth - part->first_depth);
    multiply_part(work);
  }
}

static size_t block_count(const dense_gemm *gemm) {
  return gemm->product_count * gemm->row_block_count * gemm->column_block_count;
}

static void multiply_blocks(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  job work = {.call = call, .gemm = call->kernel, .scratch = cpu_scratch(call, thread)};
  size_t count = block_count(work.gemm);
  size_t end = cpu_share_start(count, work.gemm->task_count, task + 1);
  for (size_t index = cpu_share_start(count, work.gemm->task_count, task); index < end; index++)
    multiply_block(&work, index);
}

static void run_gemm(const cpu_call *call) {
  cpu_parallel(call, ((const dense_gemm *)call->kernel)->task_count, multiply_blocks, call);
}

/* The size of equal blocks of at most `limit`, which is rounded to a multiple of `unit`. */
static size_t even_block(size_t total, size_t limit, size_t unit) {
  size_t count = divide_up(total, MAX(limit / unit, 1) * unit);
  return MIN(round_up(divide_up(total, count), unit), total);
}

/* The cycles that the busiest thread takes, roughly: arithmetic, and fetching both operands from
 * beyond its own caches. */
static double estimate_cycles(const dense_gemm *gemm, size_t rows, size_t columns, size_t threads) {
  const double cycles_per_byte = 1.0 / 10, cycles_per_block = 1500;
  size_t count = gemm->product_count * divide_up(gemm->rows, rows);
  count *= divide_up(gemm->columns, columns);
  double arithmetic = (double)rows * (double)divide_up(columns, LANES) / 2;
  double fetching = (double)(rows + columns) * sizeof(real) * cycles_per_byte;
  return (double)divide_up(count, threads) *
         ((arithmetic + fetching) * (double)gemm->depth + (count > 1 ? cycles_per_block : 0));
}

/* Shrinks the blocks to the shape that shares the work best. */
static void share_blocks(dense_gemm *gemm, size_t threads) {
  size_t least_row_count = divide_up(gemm->rows, gemm->row_block);
  size_t least_column_count = divide_up(gemm->columns, gemm->column_block);
  double best = INFINITY;
  for (size_t across = least_column_count; across < least_column_count + threads; across++) {
    size_t columns = round_up(divide_up(gemm->columns, across), PANEL);
    for (size_t down = least_row_count; down < least_row_count + threads; down++) {
      size_t rows = divide_up(gemm->rows, down);
      double cycles = estimate_cycles(gemm, rows, columns, threads);
      if (cycles >= best) continue;
      best = cycles;
      gemm->row_block = rows;
      gemm->column_block = columns;
    }
  }
}

/* A panel's depth block stays in the first-level cache, and the left block in the second. */
static void choose_blocks(const cpu_compiler *compiler, dense_gemm *gemm) {
  size_t level1 = compiler->level1_size / sizeof(real),
         level2 = compiler->level2_size / sizeof(real);
  gemm->depth_block = even_block(gemm->depth, KNOB("KC", 2 * level1 / PANEL), VECTOR_LANES);
  gemm->row_block =
      even_block(gemm->rows, level2 / KNOB("MC", 3) / MAX(gemm->depth_block, 256), TILE_ROWS);
  gemm->column_block = gemm->columns;
  if (!gemm->epilogue.output_stride)
    gemm->column_block = even_block(gemm->columns, level2 / 4 / gemm->row_block, PANEL);
  share_blocks(gemm, compiler->thread_count);

  /* A small right matrix is cheap to read again, so rows can go a few at a time, in order. */
  gemm->right_stays_cached =
      gemm->packed && gemm->depth * gemm->column_block <= level2 / KNOB("RC", 8);
  if (gemm->right_stays_cached && gemm->column_block >= gemm->columns) {
    size_t rows = KNOB("SR", level1 / 2) / MAX(gemm->depth_block, gemm->columns / 2);
    gemm->row_block = MIN(gemm->row_block, MAX(rows / TILE_ROWS, 1) * TILE_ROWS);
  }
  gemm->row_block_count = divide_up(gemm->rows, gemm->row_block);
  gemm->column_block_count = divide_up(gemm->columns, gemm->column_block);
}

void dense_emit_gemm(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                     uint32_t column_axis, const char *name) {
  gemm->epilogue = dense_split_epilogue(compiler, step, column_axis);
  choose_blocks(compiler, gemm);
  double cycles = estimate_cycles(gemm, gemm->row_block, gemm->column_block, 1);
  gemm->task_count = cpu_task_count(compiler, block_count(gemm), (uint64_t)fmin(cycles, 1e18));

  gemm->left_stride = dense_spread_stride(gemm->depth_block + LANES - 1);
  gemm->panel_offset = gemm->gather ? gemm->row_block * gemm->left_stride : 0;
  gemm->spare_offset = gemm->panel_offset + (gemm->packed ? 0 : gemm->depth_block * PANEL);
  size_t spare = dense_spare_count(&gemm->epilogue, gemm->row_block, gemm->column_block);
  gemm->kernel = dense_kernel(run_gemm, name, gemm->spare_offset + spare);
  cpu_emit(compiler, step, &gemm->kernel);
}
