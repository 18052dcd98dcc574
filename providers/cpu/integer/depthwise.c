/* Depthwise convolutions. Four input lines are interleaved, so that one dot product takes a tap
 * from each. The grid's rows are stretches of output lines. */
#include "providers/common/formula.h"
#include "providers/cpu/integer/plan.h"

enum { ZERO_PANELS = INTEGER_SLOT_COUNT };

typedef struct depthwise_plan {
  integer_plan base;
  size_t line_taps, group_count;
  size_t stretch, stretches_per_line; /* in output positions */
  size_t list_offset;
  bool slides;
} depthwise_plan;

static size_t reach_of(const dense_axis *axis, size_t outputs) {
  return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static size_t first_position(const depthwise_plan *plan, size_t stretch) {
  return stretch / plan->stretches_per_line * plan->base.geometry.axes[WIDTH].outputs +
         stretch % plan->stretches_per_line * plan->stretch;
}

static void convolve_block(const cpu_call *call, const dense_plan *blocks, size_t matrix,
                           const dense_block *stretches, real *scratch) {
  const depthwise_plan *plan = (const depthwise_plan *)blocks;
  const dense_geometry *geometry = &plan->base.geometry;
  const dense_axis *axis = &geometry->axes[WIDTH];
  dense_block place = *stretches;
  place.first_row = first_position(plan, stretches->first_row);
  place.rows = first_position(plan, stretches->first_row + stretches->rows) - place.first_row;
  integer_target target = integer_open_block(call, matrix, &place, scratch);

  const size_t list_size = plan->group_count * GROUP, depth = axis->taps * list_size;
  const uint8_t **lists = (const uint8_t **)((char *)scratch + plan->list_offset);
  for (size_t i = 0; i < stretches->rows; i++) {
    size_t index = (stretches->first_row + i) / plan->stretches_per_line;
    for (size_t tap = 0; tap < list_size; tap++) {
      ptrdiff_t offset = tap < plan->line_taps ? dense_line_offset(geometry, index, tap) : -1;
      lists[i * list_size + tap] = offset < 0 ? NULL : (const uint8_t *)call->inputs[0] + offset;
    }
  }
  integer_line line = {.group_count = plan->group_count,
                       .width = axis->inputs,
                       .pitch = axis->pitch,
                       .taps = axis->taps,
                       .stride = axis->stride,
                       .dilation = axis->dilation,
                       .flip = plan->base.flip,
                       .slides = plan->slides,
                       .padding = (vubyte){0} + integer_left_zero(call, matrix),
                       .scratch = scratch};
  integer_strip strip;
  integer_start_strips(&strip, &target);
  const size_t first_x = stretches->first_row % plan->stretches_per_line * plan->stretch;
  for (size_t column = 0; column < place.columns; column += STRIP_COLUMNS) {
    integer_move_strip(&strip, &target, column, MIN(STRIP_COLUMNS, place.columns - column));
    line.channel = place.first_column + column;
    line.panels = (const int8_t *)call->inputs[INTEGER_PANELS] + line.channel * depth;
    if (target.b_zeros)
      line.zero_panels = (const int8_t *)call->inputs[ZERO_PANELS] + line.channel * depth;
    line.inputs = lists;
    line.first_row = 0;
    for (size_t x = first_x; line.first_row < place.rows; line.inputs += list_size) {
      line.rows = MIN(plan->stretch, axis->outputs - x);
      line.first_input = dense_input_position(axis, (ptrdiff_t)x, 0);
      line.input_count = (ptrdiff_t)reach_of(axis, line.rows);
      plan->base.kernels->convolve_line(&line, &strip);
      line.first_row += line.rows;
      x = x + line.rows < (size_t)axis->outputs ? x + line.rows : 0;
    }
  }
  integer_close_block(call, &place, &target);
}

/* Packs values {channel, d, h, w}, less `shift`, with the depth {w, d and h padded to groups}. */
static integer_packed emit_taps(cpu_compiler *compiler, const depthwise_plan *plan,
                                const ir_view *values, int shift) {
  ir_program *program = compiler->program;
  const uint32_t *sizes = values->sizes;
  const int64_t lines = (int64_t)plan->group_count * GROUP, depth = lines * sizes[3];
  if (depth > UINT32_MAX) program->arena.failed = true;
  ir_view all =
      ir_new_tensor(program, PML_INT8, 3, (const uint32_t[]){1, sizes[0], (uint32_t)depth});
  ir_view taps = {all.buffer,
                  PML_INT8,
                  4,
                  {sizes[0], sizes[1], sizes[2], sizes[3]},
                  .strides = {depth, sizes[2], 1, lines}};
  ir_emit_fill(program, &all, 0);
  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_convert(&f, formula_load(&f, values), PML_INT32);
  formula_emit_map(program, &f, formula_with_number(&f, IR_SUBTRACT, value, shift), &taps);
  all = dense_swap_last_axes(&all);
  return integer_emit_packing(compiler, &all, (integer_layout){VECTOR_LANES, (size_t)depth});
}

static void pack_filter(cpu_compiler *compiler, const depthwise_plan *plan, dense_draft *draft) {
  ir_view filter = ir_view_permute(&draft->inputs[IR_PRODUCT_B], 4, (const uint32_t[]){0, 3, 4, 5});
  integer_packed packed = emit_taps(compiler, plan, &filter, filter.type == PML_UINT8 ? 128 : 0);
  integer_use_packed(draft, &packed);
  if (!ir_view_present(&draft->inputs[INTEGER_B_ZERO])) return;
  ir_view zeros =
      ir_view_permute(&draft->inputs[INTEGER_B_ZERO], 4, (const uint32_t[]){1, 2, 3, 4});
  zeros = ir_view_broadcast(&zeros, 4, filter.sizes);
  draft->inputs[draft->step.input_count++] = emit_taps(compiler, plan, &zeros, 0).panels;
}

void integer_select_depthwise(cpu_compiler *compiler, dense_draft *draft,
                              const dense_geometry *geometry) {
  enum { LONGEST_STRETCH = 10 * INTEGER_TILE_ROWS, MOST_STRETCHES = 64 };
  depthwise_plan *plan = CPU_NEW(compiler, depthwise_plan);
  if (!plan) return;
  const dense_axis *axis = &geometry->axes[WIDTH];
  integer_start_plan(compiler, draft, geometry, &plan->base);
  plan->line_taps = geometry->axes[DEPTH].taps * geometry->axes[HEIGHT].taps;
  plan->group_count = divide_up(plan->line_taps, GROUP);
  plan->slides = plan->line_taps <= 3 && axis->taps == 3 && axis->dilation == 1 &&
                 axis->stride <= 2 && plan->base.epilogue.form == INTEGER_BYTES &&
                 !ir_view_present(&draft->inputs[INTEGER_B_ZERO]);
  size_t longest = plan->slides ? 4 * LONGEST_STRETCH : LONGEST_STRETCH / axis->stride;
  plan->stretch = dense_even_block(axis->outputs, longest, INTEGER_TILE_ROWS);
  plan->stretches_per_line = divide_up(axis->outputs, plan->stretch);
  pack_filter(compiler, plan, draft);

  const size_t channels = geometry->groups, stretch_size = plan->stretch * channels;
  dense_grid *grid = &plan->base.blocks.grid;
  *grid = (dense_grid){1, dense_line_count(geometry) * plan->stretches_per_line, channels};
  grid->row_block = dense_even_block(
      grid->rows, MIN(compiler->level2_size / 16 / stretch_size, MOST_STRETCHES), 1);
  grid->column_block = channels;
  double cycles = (double)(plan->stretch * (plan->group_count * (axis->taps + 2) + 3));
  dense_share_grid(compiler, &plan->base.blocks, MAX(STRIP_COLUMNS, 16),
                   (dense_costs){cycles / (2 * VECTOR_LANES), 100, 1});
  plan->list_offset = reach_of(axis, plan->stretch) * plan->group_count *
                      plan->base.kernels->spread * STRIP_VECTORS * VECTOR_BYTES;
  size_t list_size = grid->row_block * plan->group_count * GROUP * sizeof(void *);
  integer_emit(compiler, &draft->step, &plan->base, convolve_block, "convolution.int8.depthwise",
               plan->list_offset + list_size, grid->row_block * plan->stretch);
}
