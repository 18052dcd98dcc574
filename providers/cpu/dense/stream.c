/* A few rows times packed weights. Each weight is read once, so memory sets the pace, and a core
 * draws on memory fastest when it follows several long runs of addresses at once. So a block's
 * panels are cut into streams, and a pass takes one panel from each. */
#include "providers/cpu/dense/gemm.h"

enum {
  STREAMS = 4,
  SUMS_STRIDE = STREAMS * PANEL,
  MOST_HEIGHT = 6,
  MOST_ROWS = 16,
  CHUNK_BYTES = 64 /* of each column */
};

/* Part of the depth of some rows and panels. */
typedef struct tile {
  const real *left;
  size_t left_stride;
  const char *panel;
  size_t stream_step; /* in elements */
  size_t depth;
  real *sums;
  pml_data_type type; /* of the panels */
} tile;

ALWAYS_INLINE void add_tile(const tile *part, int height, int streams, pml_data_type type) {
  int width = 2 * streams;
  vreal sums[2 * MOST_HEIGHT];
  UNROLL for (int i = 0; i < height * width; i++) {
    sums[i] = real_load(part->sums + i / width * SUMS_STRIDE + i % width * LANES);
  }
  const char *panel = part->panel;
  size_t stride = part->left_stride, step = part->stream_step;
  size_t size = real_stored_size(type), line = PANEL * size;
  /* Intel's cores need the prefetching. For one row, AMD's lose by it if it reaches further. */
  size_t ahead = height == 1 ? 512 : 1024;
  for (const real *left = part->left, *end = left + part->depth; left < end; left++) {
    UNROLL for (int stream = 0; stream < streams; stream++) {
      for (size_t i = 0; i < line; i += CPU_CACHE_LINE)
        __builtin_prefetch(panel + stream * step * size + ahead + i);
    }
    vreal weights[2 * STREAMS];
    UNROLL for (int v = 0; v < width; v++) {
      weights[v] = real_load_stored(panel, v / 2 * step + v % 2 * LANES, LANES, type);
    }
    UNROLL for (int i = 0; i < height * width; i++) {
      sums[i] = real_accumulate(sums[i], real_splat(left[i / width * stride]), weights[i % width]);
    }
    panel += line;
  }
  real *to = part->sums;
  UNROLL for (int i = 0; i < height * width; i++) {
    real_store(to + i / width * SUMS_STRIDE + i % width * LANES, sums[i]);
  }
}

typedef void tile_kernel(const tile *part);

#define DEFINE_KERNEL(height, streams)                                                             \
  static void add_##height##_##streams(const tile *part) {                                         \
    REAL_BY_STORED_TYPE(part->type, add_tile, part, height, streams);                              \
  }
DEFINE_KERNEL(1, 1)
DEFINE_KERNEL(1, 2)
DEFINE_KERNEL(1, 3)
DEFINE_KERNEL(1, 4)
DEFINE_KERNEL(2, 1)
DEFINE_KERNEL(3, 1)
DEFINE_KERNEL(4, 1)
DEFINE_KERNEL(5, 1)
DEFINE_KERNEL(6, 1)

/* One row has registers for all the streams. More rows take them in turn, a chunk at a time. */
static void add_pass(const tile *whole, size_t rows, size_t streams) {
  static tile_kernel *const by_streams[STREAMS] = {add_1_1, add_1_2, add_1_3, add_1_4};
  static tile_kernel *const by_height[MOST_HEIGHT] = {add_1_1, add_2_1, add_3_1,
                                                      add_4_1, add_5_1, add_6_1};
  if (rows == 1) {
    by_streams[streams - 1](whole);
    return;
  }
  size_t size = data_type_size(whole->type), height = dense_even_block(rows, MOST_HEIGHT, 1);
  tile part = *whole;
  for (size_t k = 0; k < whole->depth; k += part.depth) {
    part.depth = MIN(CHUNK_BYTES / size, whole->depth - k);
    for (size_t stream = 0; stream < streams; stream++) {
      part.panel = whole->panel + (stream * whole->stream_step + k * PANEL) * size;
      for (size_t row = 0; row < rows; row += height) {
        part.left = whole->left + row * whole->left_stride + k;
        part.sums = whole->sums + row * SUMS_STRIDE + stream * PANEL;
        by_height[MIN(height, rows - row) - 1](&part);
      }
    }
  }
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *part, real *scratch) {
  const dense_gemm *gemm = (const dense_gemm *)plan;
  const ir_view *left = &call->step->inputs[0], *right = &call->step->inputs[1];
  cpu_tile rows = dense_tile(left, call->inputs[0], matrix, part->first_row, 0);
  cpu_load_tile(scratch, (ptrdiff_t)gemm->left_stride, &rows, left->type, part->rows, gemm->depth);
  dense_block block = *part;
  block.first_row += matrix * plan->grid.rows;
  dense_target target =
      dense_open_block(&gemm->epilogue, call, &block, scratch + gemm->spare_offset);
  const char *panels = dense_tile(right, call->inputs[1], matrix, 0, 0).data;
  size_t panel_count = divide_up(block.columns, PANEL), passes = divide_up(panel_count, STREAMS);
  size_t column_size = gemm->depth * data_type_size(right->type), step = passes * PANEL;
  real sums[MOST_ROWS * SUMS_STRIDE];
  for (size_t first = 0; first < step; first += PANEL) {
    tile whole = {scratch,
                  gemm->left_stride,
                  panels + (block.first_column + first) * column_size,
                  step * gemm->depth,
                  gemm->depth,
                  sums,
                  right->type};
    memset(sums, 0, block.rows * SUMS_STRIDE * sizeof(real));
    add_pass(&whole, block.rows, divide_up(block.columns - first, step));
    for (size_t column = first, i = 0; column < block.columns; column += step, i += PANEL) {
      dense_target to = dense_target_at(&target, 0, column);
      dense_finish_rows(&to, sums + i, SUMS_STRIDE, block.rows, MIN(PANEL, block.columns - column));
    }
  }
  dense_close_block(&gemm->epilogue, call, &block, &target);
}

bool dense_plan_streams(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm) {
  enum { MOST_COLUMNS = 4096 };
  dense_grid *grid = &gemm->plan.grid;
  /* The blocked product has to widen 16-bit panels first, and so needs more rows to win. */
  if (grid->rows > (real_is_half(step->inputs[1].type) ? MOST_ROWS : MOST_HEIGHT)) return false;
  gemm->epilogue = dense_split_epilogue(compiler, step, step->outputs[0].rank - 1, false);
  grid->row_block = grid->rows;
  grid->column_block = dense_even_block(grid->columns, MOST_COLUMNS, PANEL);
  double fetching = dense_fetch_cycles(gemm->depth);
  dense_share_grid(compiler, &gemm->plan, PANEL,
                   (dense_costs){dense_multiply_cycles(gemm->depth), fetching, fetching});
  gemm->left_stride = dense_spread_stride(gemm->depth);
  gemm->spare_offset = grid->row_block * gemm->left_stride;
  size_t spare = dense_spare_count(&gemm->epilogue, grid->row_block, grid->column_block);
  dense_set_worker(&gemm->plan, multiply_block, "matmul.streams", gemm->spare_offset + spare);
  return true;
}
