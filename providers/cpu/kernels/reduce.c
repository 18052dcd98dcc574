/* Folds rows, tile by tile. A unit is one part of a band of rows. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/expression.h"
#include "providers/cpu/kernels/fold.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"
#include "providers/cpu/vector_types.h"

enum { MOST_TOTALS = 1024, STAGED_SIZE = 8 << 10 };

typedef struct workspace {
  char totals[8 * MOST_TOTALS], inputs[STAGED_SIZE], values[STAGED_SIZE];
} workspace;

/* The views are the input, the operands and, on the outer axes only, the output. */
typedef struct reduce_kernel {
  cpu_unit_kernel units;
  cpu_axes outer, row;
  cpu_fold fold;
  const cpu_expression *expression; /* null if it is the input itself */
  bool across, reads_in_place;
  uint8_t sizes[CPU_MAX_VIEWS];
  size_t tile_rows, tile_length; /* the most rows, and the most elements of each */
  uint64_t band, band_count;
  uint32_t part_count;
  int64_t part_stride;
} reduce_kernel;

/* A view's tile. Its columns are the axis that vectors run along. */
static cpu_tile tile_of(const reduce_kernel *reduce, uint32_t view, const void *data) {
  cpu_tile tile = {(void *)data, reduce->outer.inner.strides[view],
                   reduce->row.inner.strides[view]};
  return reduce->across ? tile : cpu_transposed(&tile);
}

/* Returns the values to fold, with contiguous columns. */
static cpu_tile prepare(const cpu_call *call, int64_t *offsets, size_t rows, size_t columns,
                        workspace *space) {
  const reduce_kernel *reduce = call->kernel;
  const ir_step *step = call->step;
  cpu_tile input = tile_of(reduce, 0, cpu_advance(call->inputs[0], offsets[0], reduce->sizes[0]));
  if (!reduce->reads_in_place) {
    cpu_load_tile(space->inputs, columns, &input, step->inputs[0].type, rows, columns);
    input = (cpu_tile){space->inputs, columns, 1};
  }
  if (!reduce->expression) return input;
  cpu_tile operands[IR_MAX_OPERANDS], values = {space->values, columns, 1};
  for (uint32_t i = 0, view = 1; i < step->expression.operand_count; i++, view++)
    operands[i] = tile_of(reduce, view,
                          call->operands[i]
                              ? cpu_advance(call->operands[i], offsets[view], reduce->sizes[view])
                              : &offsets[view]);
  cpu_run_expression(reduce->expression, &values, &input, operands, rows, columns);
  return values;
}

static void fold_part(const cpu_call *call, const int64_t *outer_offsets, size_t count,
                      uint32_t part, workspace *space) {
  const reduce_kernel *reduce = call->kernel;
  const cpu_fold *fold = &reduce->fold;
  vfloat identity = vector_splat_element(&fold->identity, fold->size);
  for (size_t i = 0; i < count * fold->size; i += VECTOR_BYTES)
    vector_store(space->totals + i, identity);
  uint64_t position = cpu_share_start(reduce->row.count, reduce->part_count, part);
  uint64_t end = cpu_share_start(reduce->row.count, reduce->part_count, part + 1);
  for (size_t length; position < end; position += length) {
    int64_t offsets[CPU_MAX_VIEWS];
    length = cpu_locate(&reduce->row, position, MIN(end, position + reduce->tile_length), offsets);
    for (uint32_t view = 0; view < reduce->row.view_count; view++)
      offsets[view] += outer_offsets[view];
    if (reduce->across) {
      cpu_tile values = prepare(call, offsets, count, length, space);
      fold->across(space->totals, values.data, values.row_stride, count, length);
    } else {
      cpu_tile values = prepare(call, offsets, length, count, space);
      cpu_taps taps = {{1, 1, length}, {0, 0, values.row_stride * (ptrdiff_t)fold->size}};
      cpu_fold_down(fold,
                    &(cpu_fold_grid){space->totals, values.data, {1}, {1}, count, taps, NULL, 1});
    }
  }
}

static void reduce_units(const cpu_call *call, uint64_t unit, uint64_t end_unit, void *scratch) {
  const reduce_kernel *reduce = call->kernel;
  const uint32_t output = reduce->row.view_count;
  workspace *space = scratch;
  while (unit < end_unit) {
    uint64_t part = unit / reduce->band_count, first_band = unit % reduce->band_count;
    uint64_t bands = MIN(end_unit - unit, reduce->band_count - first_band);
    uint64_t end = MIN((first_band + bands) * reduce->band, reduce->outer.count);
    for (uint64_t row = first_band * reduce->band, count; row < end; row += count) {
      int64_t offsets[CPU_MAX_VIEWS];
      count = cpu_locate(&reduce->outer, row, MIN(end, row + reduce->tile_rows), offsets);
      fold_part(call, offsets, count, (uint32_t)part, space);
      int64_t offset = offsets[output] + (int64_t)part * reduce->part_stride;
      cpu_tile to = {cpu_advance(call->outputs[0], offset, reduce->sizes[output]), 0,
                     reduce->outer.inner.strides[output]};
      cpu_store_tile(&to, call->step->outputs[0].type, space->totals, 0, 1, count);
    }
    unit += bands;
  }
}

static void find_axes(cpu_compiler *compiler, const ir_step *step, reduce_kernel *reduce) {
  ir_view views[CPU_MAX_VIEWS];
  uint32_t count = ir_step_view_count(step), order[PML_MAX_RANK];
  for (uint32_t i = 0; i < count; i++) {
    views[i] = *ir_step_view(step, i);
    reduce->sizes[i] = (uint8_t)data_type_size(views[i].type);
  }
  uint32_t row_rank = step->reduction.row_rank, outer_rank = views[0].rank - row_rank;
  cpu_sort_axes(&views[0], 0, outer_rank, order);
  reduce->outer = cpu_make_axes(compiler, views, count, order, 0, outer_rank);
  cpu_sort_axes(&views[0], outer_rank, row_rank, order);
  reduce->row = cpu_make_axes(compiler, views, count - 1, order, 0, row_rank);
  reduce->part_count = step->outputs[0].sizes[outer_rank];
  reduce->part_stride = step->outputs[0].strides[outer_rank];
}

static void choose_tiles(reduce_kernel *reduce) {
  enum { LONGEST_RUN = 256 * VECTOR_LANES, LEAST_ROWS = 8, BAND = 64 };
  size_t capacity = STAGED_SIZE / MAX(reduce->sizes[0], reduce->fold.size);
  bool is_staged = !reduce->reads_in_place || reduce->expression;
  if (reduce->across) {
    reduce->tile_length = MIN(reduce->row.inner.size, is_staged ? capacity : LONGEST_RUN);
    reduce->tile_rows = is_staged ? MIN(capacity / reduce->tile_length, MOST_TOTALS) : MOST_TOTALS;
    if (reduce->tile_length < reduce->row.count && !is_staged) reduce->tile_rows = 1;
  } else {
    size_t depth = MIN(reduce->row.inner.size, LEAST_ROWS);
    size_t widest = is_staged ? MIN(capacity / depth / BAND * BAND, MOST_TOTALS) : MOST_TOTALS;
    reduce->tile_rows = MIN(reduce->outer.inner.size, widest);
    reduce->tile_length = (is_staged ? capacity : LEAST_ROWS * MOST_TOTALS) / reduce->tile_rows;
    reduce->tile_length = MIN(reduce->tile_length, 256);
  }
  reduce->band = reduce->across ? 1 : BAND;
  reduce->band_count = divide_up(reduce->outer.count, reduce->band);
}

void cpu_select_reduce(cpu_compiler *compiler, const ir_step *step) {
  reduce_kernel *reduce = CPU_NEW(compiler, reduce_kernel);
  if (!reduce) return;
  const ir_view *input = &step->inputs[0];
  const ir_instruction *value = ir_expression_value(&step->expression);
  uint64_t count = ir_view_element_count(input), cycles = 2 * count / VECTOR_LANES;
  find_axes(compiler, step, reduce);
  reduce->fold = cpu_find_fold(step->reduction.function, value->type);
  reduce->across = cpu_folds_across(input, step->reduction.row_rank);
  reduce->reads_in_place = reduce->sizes[0] >= 4 && tile_of(reduce, 0, NULL).column_stride == 1;
  if (value->opcode != IR_RESULT) {
    reduce->expression = cpu_compile_expression(compiler, &step->expression, value->type);
    if (!reduce->expression) return;
    cycles += cpu_expression_cycles(reduce->expression, count);
  }
  choose_tiles(reduce);
  reduce->units = (cpu_unit_kernel){
      {.name = reduce->across ? "reduce.across" : "reduce.down", .scratch_size = sizeof(workspace)},
      reduce_units,
      reduce->band_count * reduce->part_count};
  cpu_emit_units(compiler, step, &reduce->units,
                 cycles + (reduce->across ? 8 * reduce->outer.count : 0));
}
