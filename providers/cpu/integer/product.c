/* Matmuls and convolutions. A block's rows are staged in scratch memory, unless the kernel can read
 * them where they lie, and then meet each strip of panels in turn. */
#include "base/shape.h"
#include "providers/cpu/integer/patches.h"
#include "providers/cpu/integer/plan.h"

typedef struct product_plan {
  integer_plan base; /* its grid's rows are counted in tiles */
  size_t rows, tile_rows, depth, padded_depth;
  integer_window window; /* has no planes if rows are staged one by one */
  integer_runs runs;
  size_t staged_stride;
  size_t panels_offset, words_offset; /* the words are the rows' sums or their places */
  size_t input_size;
  bool keeps_pitch; /* the kernel can take rows as far apart as they lie in the input */
} product_plan;

static uint32_t sum_row(const uint8_t *row, size_t depth, bool is_signed) {
  const uint8_t shift = is_signed ? 0 : 128;
  vint sums = {0};
  size_t k = 0;
  for (; k < depth; k += VECTOR_BYTES) {
    vubyte bytes = bytes_load(row + k, MIN(depth - k, VECTOR_BYTES), VECTOR_BYTES);
    sums = dot_small_bytes(sums, (vbyte){0} + 1, (vbyte)(bytes ^ shift));
  }
  return vector_sum_wrapping(sums) + (uint32_t)k * shift;
}

/* Rising, so that what the odd half spills lies past the row's end. */
static void spread_row(uint8_t *row, size_t depth) {
  size_t k = 0;
  for (; k + VECTOR_BYTES <= depth; k += VECTOR_BYTES) {
    vushort pairs = (vushort)vector_load(row + k);
    vector_store(row + k, (vfloat)(pairs & 0xff));
    vector_store(row + depth + k, (vfloat)(pairs >> 8));
  }
  if (k == depth) return;
  vushort pairs = (vushort)vector_load(row + k);
  vector_store_partial(row + k, (vfloat)(pairs & 0xff), (depth - k) / GROUP);
  vector_store(row + depth + k, (vfloat)(pairs >> 8));
}

static void flip_signs(uint8_t *to, const uint8_t *from, size_t size) {
  size_t i = 0;
  for (; i + VECTOR_BYTES <= size; i += VECTOR_BYTES)
    vector_store(to + i, (vfloat)((vubyte)vector_load(from + i) ^ 0x80));
  if (i < size)
    vector_store(to + i, (vfloat)((vubyte)vector_load_bytes(from + i, size - i) ^ 0x80));
}

static bool are_small(const product_plan *plan, const integer_block *block) {
  const uint32_t *marks = block->target.column_sums + plan->base.blocks.grid.columns;
  uint32_t large = 0;
  for (size_t i = 0; i < block->columns; i++) large |= marks[i];
  return !large;
}

static void find_rows(const cpu_call *call, size_t matrix, size_t first_row, bool spreads,
                      uint8_t *scratch, integer_block *block) {
  const product_plan *plan = call->kernel;
  const dense_geometry *geometry = &plan->base.geometry;
  const ir_view *left = call->step->inputs;
  const uint8_t *start = call->inputs[0];
  const uint8_t *input =
      start + (call->step->kind == IR_MATMUL ? dense_offset(left, 0, left->rank - 2, matrix)
                                             : (ptrdiff_t)(matrix * geometry->input_channels));
  const size_t pitch = (size_t)geometry->axes[WIDTH].pitch;
  block->left = scratch;
  block->place_count = SIZE_MAX;
  if (plan->keeps_pitch && !spreads && plan->rows - first_row >= plan->base.kernels->least_places) {
    const uint8_t *first = input + first_row * pitch;
    block->left_stride = pitch;
    block->place_count = plan->rows - first_row;
    if (plan->base.flip)
      flip_signs(scratch, first, (block->rows - 1) * pitch + plan->depth);
    else
      block->left = first;
    return;
  }
  integer_patches patches = {input,           start + plan->input_size,
                             scratch,         plan->staged_stride,
                             plan->base.flip, integer_left_zero(call, matrix)};
  block->left_stride = plan->staged_stride;
  if (!plan->window.plane_count) {
    integer_gather(geometry, patches, first_row, block->rows);
    return;
  }
  uint32_t *places = (uint32_t *)(scratch + plan->words_offset);
  integer_fill_window(geometry, &plan->window, patches, first_row / plan->tile_rows,
                      block->rows / plan->tile_rows, places);
  block->places = places;
}

static void multiply_block(const cpu_call *call, const dense_plan *blocks, size_t matrix,
                           const dense_block *tiles, real *scratch) {
  const product_plan *plan = (const product_plan *)blocks;
  dense_block place = *tiles;
  place.first_row *= plan->tile_rows;
  place.rows = MIN(tiles->rows * plan->tile_rows, plan->rows - place.first_row);
  const int8_t *panels =
      dense_tile(&call->step->inputs[INTEGER_PANELS], call->inputs[INTEGER_PANELS], matrix, 0, 0)
          .data;
  integer_block block = {.panels = panels + place.first_column * plan->padded_depth,
                         .left_is_signed = plan->base.left_is_signed,
                         .runs = plan->runs,
                         .rows = place.rows,
                         .columns = place.columns,
                         .depth = plan->padded_depth,
                         .spread_panels = (int8_t *)scratch + plan->panels_offset};
  uint8_t *staged = (uint8_t *)scratch;
  const size_t first_row = place.first_row;
  block.target = integer_open_block(call, matrix, &place, scratch);
  const integer_kernels *kernels = plan->base.kernels;
  const bool is_small = kernels->multiply_small && are_small(plan, &block);
  const bool spreads = kernels->spread == 2 && !is_small;
  find_rows(call, matrix, first_row, spreads, staged, &block);
  if (block.target.b_zeros) {
    uint32_t *sums = (uint32_t *)(staged + plan->words_offset);
    for (size_t row = 0; row < block.rows; row++)
      sums[row] = sum_row(block.left + row * block.left_stride, plan->depth, block.left_is_signed);
    block.target.row_sums = sums;
  }
  for (size_t row = 0; spreads && row < (block.places ? 1 : block.rows); row++)
    spread_row(staged + row * block.left_stride, block.runs.offsets[block.runs.count]);
  (is_small ? kernels->multiply_small : kernels->multiply)(&block);
  integer_close_block(call, &place, &block.target);
}

static integer_layout choose_layout(const cpu_compiler *compiler, size_t depth) {
  if (!(compiler->features & CPU_AMX))
    return (integer_layout){VECTOR_LANES, round_up(depth, GROUP)};
  return (integer_layout){AMX_COLUMNS,
                          round_up(depth, depth > AMX_ROW_BYTES ? AMX_ROW_BYTES : GROUP)};
}

/* Real tiles have the vectors' panels, and gain nothing for a few rows. */
static bool suits_amx(const cpu_compiler *compiler, size_t rows) {
  enum { LEAST_ROWS = 5 };
  return (rows >= LEAST_ROWS || (int)VECTOR_LANES != AMX_COLUMNS) && cpu_has(compiler, CPU_AMX);
}

/* How many taps lie side by side in a window. */
static size_t taps_per_run(const dense_geometry *geometry) {
  return geometry->axes[WIDTH].dilation == 1 ? geometry->axes[WIDTH].taps : 1;
}

/* A window pays where patches overlap. Tiles also multiply the places between its lines. */
static void try_window(const cpu_compiler *compiler, const dense_draft *draft, product_plan *plan) {
  enum { LEAST_LINES = 4 };
  const dense_geometry *geometry = &plan->base.geometry;
  const dense_axis *axis = &geometry->axes[WIDTH];
  const integer_window window = integer_describe_window(geometry);
  const size_t spread = plan->base.kernels->spread, channels = geometry->input_channels;
  const double line =
      (double)window.plane_count * (double)window.line_places * (double)window.stride;
  const bool is_even = window.stride % 2 == 0 && (axis->dilation == 1 || channels % 2 == 0);
  if (ir_view_present(&draft->inputs[INTEGER_B_ZERO]) || (spread == 2 && !is_even) ||
      geometry->axes[HEIGHT].outputs < LEAST_LINES ||
      1.5 * line > (double)axis->outputs * (double)plan->depth ||
      2 * window.line_places > 3 * (size_t)axis->outputs ||
      line * (double)(spread * (2 * window.halo + 1)) > (double)compiler->level2_size / 4)
    return;
  plan->window = window;
  plan->tile_rows = axis->outputs;
  plan->runs.count = dense_tap_count(geometry) / taps_per_run(geometry);
  const size_t size = plan->depth / plan->runs.count;
  plan->runs.size = round_up(size, compiler->features & CPU_AMX ? integer_amx_chunk(size) : GROUP);
}

/* {group, tap and input channel, output channel}, with each run padded by zeros. */
static ir_view filter_as_matrices(cpu_compiler *compiler, const ir_view *filter,
                                  const product_plan *plan) {
  ir_program *program = compiler->program;
  const size_t depth = plan->runs.count * plan->runs.size;
  if (depth > UINT32_MAX) program->arena.failed = true;
  ir_view ordered = ir_view_permute(filter, 6, (const uint32_t[]){0, 1, 3, 4, 5, 2}), matrices;
  const uint32_t sizes[] = {filter->sizes[0], filter->sizes[1], (uint32_t)depth};
  if (depth == plan->depth && ir_view_reshape(&ordered, 3, sizes, &matrices))
    return dense_swap_last_axes(&matrices);
  matrices = ir_new_tensor(program, filter->type, 3, sizes);
  ir_view copy = ir_view_dense(matrices.buffer, filter->type, 6, ordered.sizes);
  if (depth > plan->depth) {
    ir_emit_fill(program, &matrices, filter->type == PML_UINT8 ? 128 : 0);
    const uint32_t last = taps_per_run(&plan->base.geometry) > 1 ? 3 : 4;
    for (size_t axis = last + 1, stride = plan->runs.size; axis-- > 0; stride *= copy.sizes[axis])
      copy.strides[axis] = (int64_t)stride;
  }
  ir_emit_copy(program, &copy, &ordered);
  return dense_swap_last_axes(&matrices);
}

static void plan_rows(const ir_step *step, product_plan *plan) {
  const integer_kernels *kernels = plan->base.kernels;
  const size_t pitch = (size_t)plan->base.geometry.axes[WIDTH].pitch;
  int64_t first, last;
  ir_view_bounds(step->inputs, &first, &last);
  plan->input_size = (size_t)(last - first) + 1;
  if (plan->window.plane_count) {
    plan->staged_stride = plan->window.stride;
    return;
  }
  plan->runs.size = plan->padded_depth;
  size_t slack = plan->base.geometry.input_channels < VECTOR_BYTES ? PATCH_SLACK : 0;
  size_t size = MAX(plan->depth + slack, plan->padded_depth);
  if (kernels->spread == 2) size = 2 * plan->padded_depth + VECTOR_BYTES;
  plan->staged_stride = (divide_up(size, CPU_CACHE_LINE) | 1) * CPU_CACHE_LINE;
  /* A tile's sixteen rows must not fight for the same few sets of the cache. */
  const bool has_tiles = kernels->least_places > 1;
  bool suits_tiles = !has_tiles || (pitch % CPU_CACHE_LINE == 0 && pitch % 512 != 0);
  plan->keeps_pitch = step->kind == IR_MATMUL && plan->depth == plan->padded_depth && suits_tiles &&
                      (!plan->base.flip || (pitch == plan->depth && !has_tiles));
}

static void plan_blocks(const cpu_compiler *compiler, size_t matrices, bool uses_amx,
                        product_plan *plan) {
  enum { MOST_ROWS = 192 };
  const integer_epilogue *epilogue = &plan->base.epilogue;
  const integer_window *window = &plan->window;
  const size_t columns = plan->base.geometry.output_channels, depth = plan->padded_depth;
  const size_t unit = uses_amx ? 4 * AMX_COLUMNS : MAX(STRIP_COLUMNS, 16);
  const size_t spread = plan->base.kernels->spread;
  size_t tile_size = plan->tile_rows * plan->staged_stride, tiles = MOST_ROWS / plan->tile_rows;
  if (window->plane_count) {
    tile_size = spread * window->plane_count * window->line_places * window->stride;
    tiles = MAX(divide_up(MOST_ROWS, plan->tile_rows), 2 * window->halo);
  } else if (spread == 1 && columns * depth <= compiler->level2_size / 8) {
    tiles = MIN(tiles, MAX(compiler->level1_size / 2 / tile_size, 48 / plan->tile_rows));
  }
  dense_grid *grid = &plan->base.blocks.grid;
  *grid = (dense_grid){matrices, divide_up(plan->rows, plan->tile_rows), columns, 0, columns};
  grid->row_block =
      dense_even_block(grid->rows, MIN(tiles, compiler->level2_size / 4 / tile_size), 1);
  if (epilogue->rest) {
    size_t column_size = grid->row_block * plan->tile_rows * epilogue->result_size;
    grid->column_block = dense_even_block(columns, compiler->level2_size / 4 / column_size, unit);
  }
  const double tile = (double)MIN(plan->tile_rows, plan->rows);
  const double staged = window->plane_count ? (double)tile_size : tile * (double)depth;
  dense_share_grid(
      compiler, &plan->base.blocks, unit,
      (dense_costs){tile * ((double)depth / plan->base.kernels->products_per_cycle + 0.2),
                    staged / 16, (double)depth / 16});
}

/* Lists the runs, and returns how much memory a block's rows take. */
static size_t plan_runs(cpu_compiler *compiler, size_t rows, product_plan *plan) {
  const dense_geometry *geometry = &plan->base.geometry;
  const integer_kernels *kernels = plan->base.kernels;
  integer_window *window = &plan->window;
  const size_t count = plan->runs.count;
  size_t *offsets = ARENA_NEW(&compiler->program->arena, size_t, 2 * count);
  if (!offsets) return 0;
  plan->runs.offsets = offsets;
  if (!window->plane_count) {
    offsets[1] = plan->padded_depth;
    return round_up(rows, kernels->least_places) * plan->staged_stride;
  }
  const size_t lines = integer_window_lines(geometry, window, rows / plan->tile_rows);
  window->plane_size = round_up(lines * window->line_places * window->stride, CPU_CACHE_LINE);
  const size_t size = window->plane_count * window->plane_size + CPU_CACHE_LINE;
  for (size_t i = 0; i < count; i++) {
    offsets[i] = integer_window_offset(geometry, window, i * taps_per_run(geometry));
    offsets[count + i] = size + offsets[i];
  }
  return kernels->spread * size +
         round_up(kernels->least_places * window->stride + plan->runs.size, CPU_CACHE_LINE);
}

void integer_select_product(cpu_compiler *compiler, dense_draft *draft,
                            const dense_geometry *geometry) {
  product_plan *plan = CPU_NEW(compiler, product_plan);
  if (!plan) return;
  const ir_step *step = &draft->step;
  const bool is_matmul = step->kind == IR_MATMUL;
  integer_start_plan(compiler, draft, geometry, &plan->base);
  plan->rows = dense_position_count(geometry);
  plan->depth = dense_tap_count(geometry) * geometry->input_channels;
  const bool uses_amx = suits_amx(compiler, plan->rows);
  if (uses_amx) {
    plan->base.kernels = WITH_AMX(integer_tiles);
    plan->base.flip = 0;
    plan->base.left_is_signed = step->inputs[IR_PRODUCT_A].type == PML_INT8;
  }
  plan->tile_rows = uses_amx ? 2 * AMX_ROWS : INTEGER_TILE_ROWS;
  plan->runs = (integer_runs){.count = 1, .size = plan->depth};
  try_window(compiler, draft, plan);

  const ir_view *given = &draft->inputs[IR_PRODUCT_B];
  ir_view right = is_matmul ? *given : filter_as_matrices(compiler, given, plan);
  integer_layout layout = choose_layout(compiler, plan->runs.count * plan->runs.size);
  integer_packed packed = integer_emit_packing(compiler, &right, layout);
  integer_use_packed(draft, &packed);
  plan->padded_depth = layout.depth;

  plan_rows(step, plan);
  plan_blocks(compiler, shape_element_count(right.rank - 2, right.sizes), uses_amx, plan);
  const size_t rows = MIN(plan->base.blocks.grid.row_block * plan->tile_rows, plan->rows);
  plan->words_offset = plan->panels_offset = plan_runs(compiler, rows, plan);
  if (plan->base.kernels->spread == 2) plan->words_offset += 2 * layout.depth * STRIP_COLUMNS;
  static const char *const names[2][2] = {{"convolution.int8", "convolution.int8.amx"},
                                          {"matmul.int8", "matmul.int8.amx"}};
  integer_emit(compiler, step, &plan->base, multiply_block, names[is_matmul][uses_amx],
               plan->words_offset + rows * sizeof(uint32_t), rows);
}
