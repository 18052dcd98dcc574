/* Chooses a method for a blockwise product, and walks its output. A thread's block takes the depth
 * in parts, so that one panel's unpacked weights stay in the first cache, and the block's rows and
 * sums in the second. */
#include "base/shape.h"
#include "providers/common/float_product.h"
#include "providers/cpu/blockwise/method.h"
#include "providers/cpu/blockwise/select.h"
#include "providers/cpu/dense/grid.h"
#include "providers/cpu/dense/panel.h"

enum { ROWS, WEIGHTS };

/* The rest of an epilogue runs on about this many results at a time. */
enum { EPILOGUE_ELEMENTS = 16384 };

typedef struct product {
  dense_plan plan; /* its grid's rows are tiles */
  const blockwise_method *method;
  blockwise_layout layout;
  blockwise_tiling tiling;
  dense_epilogue epilogue;
  size_t rows, part_records;
  size_t spare_offset; /* in a thread's scratch memory, after the unpacked weights */
} product;

/* Adds the share of some records, from `first` on, to a block of the output. */
static void multiply_records(const cpu_call *call, blockwise_part *part, size_t first,
                             const dense_block *block, const dense_target *whole) {
  const product *plan = call->kernel;
  const char *weights = call->inputs[WEIGHTS];
  size_t next = first + part->record_count;
  bool last = next == part->layout.record_count;
  dense_target target = *whole;
  target.clamps &= last;
  if (first) {
    target.bias = NULL;
    target.addend = target.data;
    target.addend_stride = target.stride;
  }
  for (size_t column = 0, closed = 0; column < block->columns; column += WIDTH) {
    size_t panel = (block->first_column + column) / WIDTH;
    size_t end = MIN(column + WIDTH, block->columns);
    part->columns = end - column;
    part->target = dense_target_at(&target, 0, column);
    part->records = weights + blockwise_offset(&part->layout, panel, first);
    part->upcoming =
        weights + (end < block->columns ? blockwise_offset(&part->layout, panel + 1, first)
                   : last               ? blockwise_offset(&part->layout, panel + 1, 0)
                          : blockwise_offset(&part->layout, block->first_column / WIDTH, next));
    cpu_pool_yield();
    plan->method->multiply(part);
    if (!last || (end < block->columns && (end - closed) * block->rows < EPILOGUE_ELEMENTS))
      continue;
    dense_block done = {block->first_row, block->first_column + closed, block->rows, end - closed};
    dense_target results = dense_target_at(whole, 0, closed);
    dense_close_block(&plan->epilogue, call, &done, &results);
    closed = end;
  }
}

static void multiply_block(const cpu_call *call, const dense_plan *grid_plan, size_t matrix,
                           const dense_block *tiles, float *scratch) {
  (void)matrix;
  const product *plan = (const product *)grid_plan;
  blockwise_layout layout = blockwise_open(&plan->layout, call->inputs[WEIGHTS]);
  size_t start = blockwise_offset(&layout, tiles->first_column / WIDTH, 0);
  read_ahead(call->inputs[WEIGHTS], start, READ_AHEAD_BYTES);
  dense_block block = *tiles;
  block.first_row *= plan->tiling.height;
  block.rows = MIN(tiles->rows * plan->tiling.height, plan->rows - block.first_row);
  dense_target target =
      dense_open_block(&plan->epilogue, call, &block, scratch + plan->spare_offset);
  blockwise_part part = {layout, plan->tiling, .rows = block.rows, .unpacked = (char *)scratch};
  for (size_t first = 0; first < plan->layout.record_count; first += part.record_count) {
    part.record_count = MIN(plan->part_records, plan->layout.record_count - first);
    part.tiles = (const char *)call->inputs[ROWS] + tiles->first_row * plan->tiling.stride +
                 first * plan->tiling.record_size;
    multiply_records(call, &part, first, &block, &target);
  }
}

static const blockwise_method *choose_method(const cpu_compiler *compiler, const ir_step *step,
                                             size_t rows) {
  enum { LEAST_AMX_ROWS = 10 };
  if (step->blocks.allow_int8_a && rows >= LEAST_AMX_ROWS && cpu_has(compiler, CPU_AMX))
    return WITH_AMX(blockwise_amx);
  const blockwise_family *family = &blockwise_floats;
  if (step->blocks.allow_int8_a)
    family = cpu_has(compiler, CPU_DOT) ? WITH_DOT(blockwise_bytes) : WITH_PLAIN(blockwise_bytes);
  return rows <= family->most_few_rows ? &family->few : &family->many;
}

static blockwise_tiling choose_tiling(const product *plan) {
  const blockwise_form *form = plan->method->form;
  size_t height = MAX(dense_even_block(plan->rows, form->most_height, 1), form->least_height);
  size_t record_size = height * (plan->layout.span * form->value_size + form->record_overhead);
  size_t words = divide_up(plan->layout.record_count * record_size, sizeof(float));
  return (blockwise_tiling){height, divide_up(plan->rows, height), record_size,
                            dense_spread_stride(words) * sizeof(float)};
}

static void choose_blocks(const cpu_compiler *compiler, product *plan, size_t columns) {
  enum { MOST_COLUMNS = 1 << 14 };
  const blockwise_layout *layout = &plan->layout;
  size_t height = plan->tiling.height, room = compiler->level2_size / 3;
  dense_grid *grid = &plan->plan.grid;
  *grid = (dense_grid){1, plan->tiling.count, columns, plan->tiling.count};
  plan->part_records = layout->record_count;
  if (plan->method->unpacked_size) {
    size_t unpacked = layout->span * plan->method->unpacked_size * WIDTH + 2 * LINE_BYTES;
    plan->part_records =
        dense_even_block(layout->record_count, compiler->level1_size * 7 / 8 / unpacked, 1);
    plan->spare_offset = plan->part_records * unpacked / sizeof(float);
    grid->row_block =
        dense_even_block(grid->rows, room / (plan->part_records * plan->tiling.record_size), 1);
  }
  size_t most_columns = room / (grid->row_block * height * sizeof(float));
  grid->column_block = dense_even_block(columns, MIN(most_columns, MOST_COLUMNS), WIDTH);
  double depth = (double)layout->record_count * layout->span;
  double fetching = depth * layout->bits / 8 / 8;
  dense_share_grid(compiler, &plan->plan, WIDTH,
                   (dense_costs){depth * (double)height / plan->method->speed, 0, fetching});
}

void cpu_select_blockwise(cpu_compiler *compiler, const ir_step *step) {
  product *plan = CPU_NEW(compiler, product);
  if (!plan) return;
  if (!blockwise_plan_layout(compiler->program, step, &plan->layout)) {
    ir_emit_as_float_product(compiler->program, step);
    return;
  }
  const ir_view *output = &step->outputs[0];
  uint32_t last = output->rank - 1;
  plan->rows = shape_element_count(last, output->sizes);
  plan->method = choose_method(compiler, step, plan->rows);
  plan->tiling = choose_tiling(plan);
  choose_blocks(compiler, plan, output->sizes[last]);
  plan->epilogue =
      dense_split_epilogue(compiler, step, last, plan->part_records < plan->layout.record_count);
  const dense_grid *grid = &plan->plan.grid;
  size_t spare =
      dense_spare_count(&plan->epilogue, grid->row_block * plan->tiling.height, grid->column_block);
  dense_set_worker(&plan->plan, multiply_block, plan->method->name, plan->spare_offset + spare);
  plan->plan.kernel.flops = ir_step_flops(step);

  ir_view inputs[2];
  inputs[WEIGHTS] = blockwise_emit_packing(compiler, step, &plan->layout);
  inputs[ROWS] =
      blockwise_emit_rows(compiler, step, &plan->layout, plan->method->form, &plan->tiling);
  ir_step multiplier = *step;
  multiplier.kind = IR_CUSTOM;
  multiplier.inputs = inputs;
  multiplier.input_count = 2;
  memset(multiplier.variant, 0, sizeof multiplier.variant);
  multiplier.variant[0] = CPU_MULTIPLY_BLOCKWISE;
  memcpy(&multiplier.variant[1], &plan->layout.zero_shift, sizeof(float));
  cpu_emit(compiler, &multiplier, &plan->plan.kernel);
}
