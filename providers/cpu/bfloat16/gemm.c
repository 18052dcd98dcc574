#include "providers/cpu/bfloat16/gemm.h"

#include "providers/common/edit.h"
#include "providers/cpu/bfloat16/packing.h"

#ifdef CPU_FEATURE_AMX
enum { CYCLES_PER_STEP = 3, BLOCK_ROWS = RUN, READS_ANY_STRIDE = true };
#else
enum { CYCLES_PER_STEP = 16, BLOCK_ROWS = 48, READS_ANY_STRIDE = false };
#endif

static const size_t only_tap = 0;

static cpu_tile left_rows(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part) {
  const ir_view *left = &call->step->inputs[0];
  if (!gemm->side_by_side)
    return dense_tile(left, call->inputs[0], part->product, part->first_row, 0);
  cpu_tile all = {(void *)call->inputs[0], (ptrdiff_t)gemm->left_stride, 1};
  return cpu_tile_at(&all, sizeof(float), part->first_row, part->product * gemm->depth);
}

/* Guesses that the next block of rows follows this one, as it does unless they are scattered. */
static void expect_next_rows(const cpu_tile *rows, size_t count, size_t element_size,
                             bfloat16_product *product) {
  size_t depth = product->step_count * RUN;
  if (rows->column_stride != 1 || (size_t)rows->row_stride > depth) return;
  product->upcoming_size = count * (size_t)rows->row_stride * element_size;
  product->upcoming = (void *)((uintptr_t)rows->data + product->upcoming_size);
}

static void stage_input(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                        char *scratch, bfloat16_product *product) {
  pml_data_type type = call->step->inputs[0].type;
  cpu_tile from = left_rows(call, gemm, part);
  bfloat16_stage_rows((uint16_t *)scratch, product->step_stride, &from, type, part->rows,
                      gemm->depth);
  expect_next_rows(&from, part->rows, data_type_size(type), product);
}

static void read_in_place(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                          char *scratch, bfloat16_product *product) {
  (void)scratch;
  cpu_tile from = left_rows(call, gemm, part);
  product->left = from.data;
  product->left_stride = (size_t)from.row_stride;
  product->step_stride = RUN;
  expect_next_rows(&from, part->rows, sizeof(uint16_t), product);
}

/* By way of a float32 kernel's gather, a few rows at a time. */
static void stage_gathered(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                           char *scratch, bfloat16_product *product) {
  cpu_tile gathered = {scratch + gemm->narrow->gather_offset, (ptrdiff_t)gemm->left_stride, 1};
  dense_rows some = *part;
  for (size_t row = 0; row < part->rows; row += some.rows) {
    some.first_row = part->first_row + row;
    some.rows = MIN(gemm->line_rows ? gemm->line_rows - some.first_row % gemm->line_rows : RUN,
                    part->rows - row);
    gemm->gather(call, gemm, &some, gathered.data);
    bfloat16_stage_rows((uint16_t *)scratch + row * RUN, product->step_stride, &gathered,
                        PML_FLOAT32, some.rows, gemm->depth);
  }
}

static bfloat16_rows rows_from(const void *data, pml_data_type type, size_t stride,
                               const dense_block *block) {
  size_t size = data_type_size(type);
  return (bfloat16_rows){(char *)data + (block->first_row * stride + block->first_column) * size,
                         stride * size, type == PML_BFLOAT16};
}

static void aim(const cpu_call *call, const dense_gemm *gemm, const dense_block *block,
                char *scratch, bfloat16_target *target) {
  const dense_epilogue *epilogue = &gemm->epilogue;
  const ir_view *operands = call->step->expression.operands;
  if (epilogue->output_stride)
    target->output =
        rows_from(call->outputs[0], call->step->outputs->type, epilogue->output_stride, block);
  else
    target->output = (bfloat16_rows){scratch + gemm->narrow->spare_offset,
                                     round_up(block->columns, RUN) * sizeof(float)};
  if (epilogue->bias != PML_NONE)
    target->bias =
        rows_from(call->operands[epilogue->bias], operands[epilogue->bias].type, 0, block);
  if (epilogue->addend != PML_NONE)
    target->addend = rows_from(call->operands[epilogue->addend], operands[epilogue->addend].type,
                               epilogue->addend_stride, block);
}

/* Names the panels that follow those in hand, as far as `end`. */
static void expect_next_panels(const uint16_t *end, bfloat16_product *product) {
  enum { LEAST_DISTANCE = 8 * STEP };
  size_t left = (size_t)(end - product->panels);
  size_t distance = MIN(MAX(product->panel_stride, LEAST_DISTANCE), left);
  size_t count = divide_up(product->columns, RUN) * product->panel_stride;
  product->upcoming = product->panels + distance;
  product->upcoming_size = MIN(count, left - distance) * sizeof *end;
}

/* `columns` is what the thread takes of the product; `is_cold` says that it has not just read them.
 */
static void multiply_rows(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                          const dense_block *share, bool is_cold, char *scratch) {
  const bfloat16_gemm *narrow = gemm->narrow;
  const dense_epilogue *epilogue = &gemm->epilogue;
  const ir_view *right = &call->step->inputs[1];
  bfloat16_product product = {(uint16_t *)scratch,
                              RUN,
                              narrow->step_stride,
                              narrow->taps,
                              narrow->tap_count,
                              narrow->step_count,
                              part->rows,
                              .panel_stride = narrow->step_count * STEP,
                              .target = {.clamps = epilogue->clamps,
                                         epilogue->low,
                                         epilogue->high,
                                         epilogue->activation,
                                         .rows_ahead = gemm->target_is_cold ? part->rows : 0}};
  narrow->stage(call, gemm, part, scratch, &product);
  const uint16_t *panels = call->inputs[1];
  panels += dense_offset(right, 0, gemm->side_by_side ? 1 : right->rank - 2, part->product) +
            share->first_column / RUN * product.panel_stride;
  const uint16_t *end = panels + divide_up(share->columns, RUN) * product.panel_stride;

  dense_block block = {part->first_row, share->first_column, part->rows};
  if (gemm->side_by_side)
    block.first_column += part->product * gemm->plan.grid.columns;
  else
    block.first_row += part->product * gemm->plan.grid.rows;
  for (size_t column = 0; column < share->columns; column += block.columns) {
    product.columns = block.columns = MIN(narrow->panel_group, share->columns - column);
    product.panels = panels + column / RUN * product.panel_stride;
    if (is_cold) expect_next_panels(end, &product);
    aim(call, gemm, &block, scratch, &product.target);
    bfloat16_multiply(&product);
    const bfloat16_rows *output = &product.target.output;
    dense_close_block(epilogue, call, &block,
                      &(dense_target){(float *)output->data, output->stride / sizeof(float)});
    block.first_column += block.columns;
    product.upcoming_size = 0;
  }
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *block, float *scratch) {
  const dense_gemm *gemm = (const dense_gemm *)plan;
  for (size_t row = 0; row < block->rows; row += gemm->row_block) {
    dense_rows part = {matrix, block->first_row + row, MIN(gemm->row_block, block->rows - row), 0,
                       gemm->depth};
    bool is_cold = !gemm->right_stays_cached && (!row || !gemm->narrow->right_is_small);
    multiply_rows(call, gemm, &part, block, is_cold, (char *)scratch);
  }
}

void bfloat16_choose_blocks(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                            uint32_t column_axis, size_t row_size, size_t least_rows) {
  enum { EPILOGUE_COLUMNS = 128, MOST_GRID_ROWS = 4096 };
  bfloat16_gemm *narrow = gemm->narrow;
  dense_grid *grid = &gemm->plan.grid;
  gemm->epilogue = dense_split_bfloat16_epilogue(compiler, step, column_axis);
  gemm->target_is_cold = gemm->epilogue.output_stride;
  size_t most_rows = MIN(compiler->level2_size * 5 / 8 / row_size, MOST_GRID_ROWS);
  size_t column_size = narrow->step_count * RUN * sizeof(uint16_t);
  grid->row_block = dense_even_block(grid->rows, most_rows, BLOCK_ROWS);
  grid->column_block = grid->columns;
  dense_share_grid(compiler, &gemm->plan, RUN,
                   (dense_costs){(double)(narrow->step_count + 2) * CYCLES_PER_STEP / RUN,
                                 (double)row_size / 8, (double)column_size / 5});

  /* A small right matrix is cheap to read again, so rows can go a few at a time, in order. */
  size_t right_size = round_up(grid->column_block, RUN) * column_size;
  gemm->row_block = grid->row_block;
  gemm->narrow->right_is_small = right_size <= compiler->level2_size / 4;
  if (gemm->narrow->right_is_small) {
    size_t traffic = row_size + grid->column_block * data_type_size(step->outputs->type);
    size_t rows = MAX(2 * right_size, compiler->level1_size) / traffic;
    gemm->row_block = dense_even_block(grid->row_block, MAX(rows, least_rows), BLOCK_ROWS);
  }
  narrow->panel_group = gemm->epilogue.rest ? EPILOGUE_COLUMNS : grid->column_block;
}

void bfloat16_set_worker(dense_gemm *gemm, const char *name, size_t staging_size) {
  bfloat16_gemm *narrow = gemm->narrow;
  narrow->spare_offset = round_up(staging_size, CPU_CACHE_LINE);
  size_t spare = gemm->epilogue.output_stride ? 0 : gemm->row_block * narrow->panel_group;
  dense_set_worker(&gemm->plan, multiply_block, name, narrow->spare_offset / sizeof(float) + spare);
}

/* Tiles can read rows where they lie, if the buffer is ours to lengthen by the rows past the last.
 */
static bool try_in_place(cpu_compiler *compiler, const ir_view *left, const dense_gemm *gemm) {
  if (!READS_ANY_STRIDE || gemm->side_by_side || left->type != PML_BFLOAT16 ||
      !ir_is_intermediate(compiler->program, left->buffer) ||
      ir_is_weight(compiler->program, left) || gemm->depth % RUN || left->offset % RUN)
    return false;
  for (uint32_t axis = 0; axis < left->rank; axis++) {
    int64_t stride = left->strides[axis];
    if (axis + 1 == left->rank ? stride != 1 : stride < 0 || stride % RUN) return false;
  }
  int64_t first, last;
  ir_view_bounds(left, &first, &last);
  ir_buffer *buffer = &compiler->program->buffers.items[left->buffer];
  last += (BFLOAT16_ROW_UNIT - 1) * left->strides[left->rank - 2];
  buffer->size = MAX(buffer->size, (uint64_t)(last + 1) * sizeof(uint16_t));
  return true;
}

static void plan_gemm(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                      uint32_t column_axis) {
  bfloat16_gemm *narrow = gemm->narrow = CPU_NEW(compiler, bfloat16_gemm);
  if (!narrow) return;
  *narrow = (bfloat16_gemm){stage_input, &only_tap, 1, divide_up(gemm->depth, RUN)};
  bfloat16_choose_blocks(compiler, step, gemm, column_axis,
                         narrow->step_count * RUN * sizeof(uint16_t), gemm->line_rows);
  narrow->step_stride = bfloat16_step_stride(gemm->row_block);
  size_t staging_size = narrow->gather_offset =
      narrow->step_count * narrow->step_stride * sizeof(uint16_t);
  if (gemm->gather) {
    narrow->stage = stage_gathered;
    if (!gemm->line_rows) gemm->left_stride = dense_spread_stride(gemm->depth + LANES - 1);
    size_t rows = MIN(gemm->line_rows ? gemm->line_rows : RUN, gemm->row_block);
    staging_size += (rows * gemm->left_stride + gemm->overrun) * sizeof(float);
  } else if (try_in_place(compiler, step->inputs, gemm)) {
    narrow->stage = read_in_place;
    staging_size = 0;
  }
  bfloat16_set_worker(gemm,
                      step->kind == IR_MATMUL ? BFLOAT16_NAME("matmul")
                                              : BFLOAT16_NAME("convolution.patches"),
                      staging_size);
}

static void multiply_plainly(const bfloat16_plain_product *plain) {
  bfloat16_product product = {
      plain->staging,
      RUN,
      round_up(plain->rows, RUN) * RUN,
      &only_tap,
      1,
      divide_up(plain->depth, RUN),
      plain->rows,
      plain->columns,
      plain->panels,
      round_up(plain->panel_depth, RUN) * RUN,
      {{plain->sums.data, plain->sums.row_stride * sizeof(float)}, .is_plain = true}};
  for (size_t row = 0; !plain->depth && row < plain->rows; row++)
    memset(cpu_tile_at(&plain->sums, sizeof(float), row, 0).data, 0,
           round_up(plain->columns, RUN) * sizeof(float));
  if (!plain->depth || !plain->columns) return;
  bfloat16_stage_rows(plain->staging, product.step_stride, &plain->left, PML_FLOAT32, plain->rows,
                      plain->depth);
  bfloat16_multiply(&product);
}

const bfloat16_engine FEATURE_SYMBOL(bfloat16_kernels) = {bfloat16_pack_panel, multiply_plainly,
                                                          bfloat16_emit_packing, plan_gemm,
                                                          bfloat16_select_convolution};
