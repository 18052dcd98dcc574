#include "providers/cpu/dense/gemm.h"

#include "providers/cpu/bfloat16/engine.h"

/* The rest of an epilogue runs on about this many results at a time. */
enum { EPILOGUE_ELEMENTS = 4096 };

/* What one thread is working on. */
typedef struct job {
  const cpu_call *call;
  const dense_gemm *gemm;
  real *scratch;
  dense_rows part;
  size_t first_column, columns;
  dense_block block; /* the same, in the output */
  dense_target target;
} job;

static void find_left(job *work, dense_product *product) {
  const dense_gemm *gemm = work->gemm;
  const dense_rows *part = &work->part;
  const real *input = work->call->inputs[0];
  product->left_stride = gemm->left_stride;
  if (gemm->gather) {
    gemm->gather(work->call, gemm, part, work->scratch);
    product->left = work->scratch;
    return;
  }
  const ir_view *left = &work->call->step->inputs[0];
  input += gemm->side_by_side ? (ptrdiff_t)(part->product * gemm->depth)
                              : dense_offset(left, 0, left->rank - 2, part->product);
  product->left = input + part->first_row * gemm->left_stride + part->first_depth;
}

static const void *packed_panel(const job *work, size_t column, size_t depth) {
  const ir_view *right = &work->call->step->inputs[1];
  size_t offset =
      dense_offset(right, 0, work->gemm->side_by_side ? 1 : right->rank - 2, work->part.product);
  offset += column * work->gemm->depth + depth * PANEL;
  return (const char *)work->call->inputs[1] + offset * real_stored_size(right->type);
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
  if (next_column >= gemm->plan.grid.columns) return;
  product->upcoming = packed_panel(work, next_column, next_depth);
  product->upcoming_size = MIN(gemm->depth_block, gemm->depth - next_depth) * PANEL *
                           real_stored_size(work->call->step->inputs[1].type);
}

static void find_panel(const job *work, size_t column, dense_product *product) {
  const dense_rows *part = &work->part;
  real *panel = work->scratch + work->gemm->panel_offset;
  if (work->gemm->packed) {
    const void *packed = packed_panel(work, work->first_column + column, part->first_depth);
    if (work->gemm->widens)
      cpu_load_tile(panel, PANEL, &(cpu_tile){(void *)packed, PANEL, 1},
                    work->call->step->inputs[1].type, part->depth, PANEL);
    product->panel = work->gemm->widens ? panel : packed;
    look_ahead(work, column, product);
    return;
  }
  const ir_view *right = &work->call->step->inputs[1];
  cpu_tile from = dense_tile(right, work->call->inputs[1], part->product, part->first_depth,
                             work->first_column + column);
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
  product.target_is_cold = work->gemm->target_is_cold && !part->first_depth;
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

static void multiply_rows(job *work) {
  const dense_gemm *gemm = work->gemm;
  dense_rows *part = &work->part;
  work->block = (dense_block){part->first_row, work->first_column, part->rows, work->columns};
  if (gemm->side_by_side)
    work->block.first_column += part->product * gemm->plan.grid.columns;
  else
    work->block.first_row += part->product * gemm->plan.grid.rows;
  work->target = dense_open_block(&gemm->epilogue, work->call, &work->block,
                                  work->scratch + gemm->spare_offset);
  for (part->first_depth = 0; part->first_depth < gemm->depth; part->first_depth += part->depth) {
    part->depth = MIN(gemm->depth_block, gemm->depth - part->first_depth);
    multiply_part(work);
  }
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t product,
                           const dense_block *block, real *scratch) {
  job work = {call, (const dense_gemm *)plan, scratch, {product}};
  size_t column_end = block->first_column + block->columns;
  for (size_t row = 0; row < block->rows; row += work.part.rows) {
    work.part.first_row = block->first_row + row;
    work.part.rows = MIN(work.gemm->row_block, block->rows - row);
    size_t line_rows = work.gemm->line_rows;
    if (line_rows)
      work.part.rows = MIN(work.part.rows, line_rows - work.part.first_row % line_rows);
    for (work.first_column = block->first_column; work.first_column < column_end;
         work.first_column += work.columns) {
      work.columns = MIN(plan->grid.column_block, column_end - work.first_column);
      multiply_rows(&work);
    }
  }
}

/* The left block stays in the second-level cache while the panels pass. */
static void choose_blocks(const cpu_compiler *compiler, dense_gemm *gemm) {
  size_t level1 = compiler->level1_size / sizeof(real);
  size_t level2 = compiler->level2_size / sizeof(real);
  dense_grid *grid = &gemm->plan.grid;
  size_t left_room = gemm->widens ? level2 * 2 / 3 : level2 / 3; /* each block widens anew */
  grid->row_block =
      dense_even_block(grid->rows, left_room / MAX(gemm->depth_block, 256), TILE_ROWS);
  grid->column_block = grid->columns;
  if (!gemm->epilogue.output_stride)
    grid->column_block = dense_even_block(grid->columns, level2 / 4 / grid->row_block, PANEL);
  double fetching = dense_fetch_cycles(gemm->depth);
  dense_share_grid(compiler, &gemm->plan, PANEL,
                   (dense_costs){dense_multiply_cycles(gemm->depth), fetching, fetching});

  /* A small right matrix is cheap to read again, so rows can go a few at a time, in order. */
  gemm->row_block = grid->row_block;
  gemm->right_stays_cached =
      gemm->packed && !gemm->widens && gemm->depth * grid->column_block <= level2 / 8;
  if (gemm->right_stays_cached) {
    size_t rows = level1 / 2 / MAX(gemm->depth_block, grid->column_block / 2);
    gemm->row_block = dense_even_block(grid->row_block, MAX(rows, TILE_ROWS), TILE_ROWS);
  }
  if (gemm->line_rows)
    gemm->row_block = dense_even_block(gemm->line_rows, level1 / 2 / gemm->left_stride, TILE_ROWS);
  gemm->target_is_cold = gemm->epilogue.output_stride;
}

/* Weights so small that they stay in the cache are better widened once. */
static bool stays_half(const cpu_compiler *compiler, const ir_view *source) {
  return real_is_half(source->type) && ir_is_weight(compiler->program, source) &&
         ir_view_element_count(source) * sizeof(real) > compiler->level2_size / 8;
}

int64_t dense_pack_right(cpu_compiler *compiler, dense_draft *draft, const dense_gemm *gemm,
                         const ir_view *source, uint32_t depth_rank) {
  ir_view packed = gemm->engine ? gemm->engine->emit_packing(compiler, source, depth_rank)
                   : !gemm->side_by_side && stays_half(compiler, source)
                       ? dense_emit_half_packing(compiler, source)
                       : dense_emit_packing(compiler, source, depth_rank);
  dense_use_packed(draft, &packed);
  size_t columns = gemm->plan.grid.columns;
  return (int64_t)(gemm->engine
                       ? round_up(columns, BFLOAT16_RUN) * round_up(gemm->depth, BFLOAT16_RUN)
                       : round_up(columns, PANEL) * gemm->depth);
}

void dense_plan_gemm(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                     uint32_t column_axis, const char *name) {
  if (gemm->engine) {
    gemm->engine->plan_gemm(compiler, step, gemm, column_axis);
    return;
  }
  size_t most_depth = 2 * compiler->level1_size / sizeof(real) / PANEL;
  gemm->depth_block =
      gemm->line_rows ? gemm->depth : dense_even_block(gemm->depth, most_depth, VECTOR_LANES);
  gemm->epilogue =
      dense_split_epilogue(compiler, step, column_axis, gemm->depth_block < gemm->depth);
  gemm->widens = gemm->packed && real_is_half(step->inputs[1].type);
  choose_blocks(compiler, gemm);
  if (gemm->gather && !gemm->line_rows)
    gemm->left_stride = dense_spread_stride(gemm->depth_block + LANES - 1);
  gemm->panel_offset =
      gemm->gather ? round_up(gemm->row_block * gemm->left_stride + gemm->overrun, LINE_ELEMENTS)
                   : 0;
  gemm->spare_offset =
      gemm->panel_offset + (gemm->packed && !gemm->widens ? 0 : gemm->depth_block * PANEL);
  size_t spare = dense_spare_count(&gemm->epilogue, gemm->row_block, gemm->plan.grid.column_block);
  dense_set_worker(&gemm->plan, multiply_block, name, gemm->spare_offset + spare);
}
