/* A few rows times packed weights. Each weight is read once, so memory sets the pace, and a core
 * draws on memory fastest when it follows several long runs of addresses at once. Prefetching by
 * hand only gets in the way of that. */
#include "providers/cpu/dense/gemm.h"

enum { MOST_STREAMS = 4 };

/* One panel from each stream. */
typedef struct pass {
  const real *left;
  size_t depth;
  const char *panels;  /* of the block */
  dense_target target; /* likewise */
  size_t columns;      /* likewise */
  size_t first, step;  /* the first stream's column, and from there to the next stream's */
} pass;

ALWAYS_INLINE void multiply_pass(const pass *current, int rows, int streams, bool half) {
  size_t size = real_stored_size(half), step = current->step * current->depth;
  const char *panel = current->panels + current->first * current->depth * size;
  vreal sums[MOST_STREAMS][2 * DENSE_STREAM_ROWS] = {0};
  for (size_t k = 0; k < current->depth; k++, panel += PANEL * size) {
    UNROLL for (int s = 0; s < streams; s++) {
      UNROLL for (int v = 0; v < 2; v++) {
        vreal weights = real_load_stored(panel, s * step + v * LANES, LANES, half);
        UNROLL for (int row = 0; row < rows; row++) {
          vreal factor = real_splat(current->left[row * current->depth + k]);
          sums[s][2 * row + v] = real_fma(factor, weights, sums[s][2 * row + v]);
        }
      }
    }
  }
  UNROLL for (int s = 0; s < streams; s++) {
    size_t column = current->first + s * current->step;
    real kept[DENSE_STREAM_ROWS * PANEL];
    UNROLL for (int i = 0; i < 2 * rows; i++) real_store(kept + i * LANES, sums[s][i]);
    dense_target target = dense_target_at(&current->target, 0, column);
    dense_finish_rows(&target, kept, PANEL, rows, MIN(PANEL, current->columns - column));
  }
}

/* As many streams as have registers for their sums. */
ALWAYS_INLINE int most_streams(int rows) {
  return MIN(MOST_STREAMS, (VECTOR_REGISTERS - 4) / (2 * rows));
}

ALWAYS_INLINE void multiply_streams(pass *current, int rows, bool half) {
  int most = most_streams(rows);
  size_t panel_count = divide_up(current->columns, PANEL), rest = panel_count % most;
  current->step = panel_count / most * PANEL;
  for (current->first = 0; current->first < current->step; current->first += PANEL)
    multiply_pass(current, rows, most, half);
  current->first = most * current->step;
  current->step = PANEL;
  UNROLL for (int streams = 1; streams < most; streams++) {
    if (rest == (size_t)streams) multiply_pass(current, rows, streams, half);
  }
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *part, real *scratch) {
  const dense_gemm *gemm = (const dense_gemm *)plan;
  const ir_view *left = &call->step->inputs[0], *right = &call->step->inputs[1];
  cpu_tile rows = dense_tile(left, call->inputs[0], matrix, part->first_row, 0);
  cpu_load_tile(scratch, (ptrdiff_t)gemm->depth, &rows, left->type, part->rows, gemm->depth);
  dense_block block = *part;
  block.first_row += matrix * plan->grid.rows;
  bool half = real_is_half(right->type);
  const char *panels = dense_tile(right, call->inputs[1], matrix, 0, 0).data;
  pass current = {
      scratch, gemm->depth, panels + block.first_column * gemm->depth * real_stored_size(half),
      dense_open_block(&gemm->epilogue, call, &block, scratch + gemm->spare_offset), block.columns};
  UNROLL for (int count = 1; count <= DENSE_STREAM_ROWS; count++) {
    if (block.rows != (size_t)count) continue;
    if (half)
      multiply_streams(&current, count, true);
    else
      multiply_streams(&current, count, false);
  }
  dense_close_block(&gemm->epilogue, call, &block, &current.target);
}

void dense_plan_streams(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm) {
  enum { MOST_COLUMNS = 4096 };
  dense_grid *grid = &gemm->plan.grid;
  gemm->epilogue = dense_split_epilogue(compiler, step, step->outputs[0].rank - 1);
  grid->row_block = grid->rows;
  grid->column_block = dense_even_block(grid->columns, MOST_COLUMNS, PANEL);
  double fetching = dense_fetch_cycles(gemm->depth);
  dense_share_grid(compiler, &gemm->plan, PANEL,
                   (dense_costs){dense_multiply_cycles(gemm->depth), fetching, fetching});
  gemm->spare_offset = round_up(grid->row_block * gemm->depth, LINE_ELEMENTS);
  size_t spare = dense_spare_count(&gemm->epilogue, grid->row_block, grid->column_block);
  dense_set_worker(&gemm->plan, multiply_block, "matmul.streams", gemm->spare_offset + spare);
}
