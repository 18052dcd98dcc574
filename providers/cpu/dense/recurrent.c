/* The time loop of Rnn, Gru and Lstm. Each task owns some hidden units of one direction, with all
 * their gates, so its share of the weights stays in one core's cache from step to step.
 *
 * A small batch waits for its weights to arrive. So a step sweeps over its units a block at a time,
 * up and down in turn. The weights from units that the sweep has passed then serve this step and
 * the next in one reading, and the next step skips them. */
#include "providers/cpu/dense/recurrent.h"

#include "providers/cpu/dense/selectors.h"

enum { STATE_OUTPUT = IR_RECURRENT_OUTPUT_COUNT };

typedef struct pass {
  const cpu_call *call;
  void (*run)(const recurrent_part *part);
  size_t step;
} pass;

/* What is multiplied: some units of one plane, by the weights of some gates. */
typedef struct factors {
  size_t plane, first_unit, end_unit, first_gate, end_gate;
  bool both_steps;
} factors;

/* Adds to the sums of the part's units. */
static void multiply(const recurrent_part *part, const factors *what) {
  if (what->first_unit == what->end_unit) return;
  const recurrent *plan = part->plan;
  size_t step = what->both_steps ? 0 : part->step, spacing = 2 - what->both_steps;
  size_t stride = spacing * plan->own_stride;
  size_t plane_size = 2 * plan->batch * plan->own_stride;
  size_t gate_size = plan->panel_count * PANEL * plan->width;
  size_t panels = divide_up(part->units, PANEL), gates = what->end_gate - what->first_gate;
  dense_series series = {panels == 1 ? gates : 1, 0, gate_size, plane_size, plane_size};
  dense_product product = {.left = recurrent_row(part, what->plane, 0, step) - part->first_unit +
                                   what->first_unit,
                           .left_stride = spacing * plan->stride,
                           .rows = plan->batch * (1 + what->both_steps),
                           .columns = PANEL,
                           .depth = what->end_unit - what->first_unit,
                           .target = {.stride = stride, .addend_stride = stride}};
  const real *weights = (const real *)part->call->inputs[IR_RECURRENT_WEIGHTS] +
                        (part->direction * plan->gates + what->first_gate) * gate_size +
                        part->first_unit * plan->width + what->first_unit * PANEL;
  real *sums = recurrent_row(part, GATE_PLANES + what->first_gate, 0, step);
  for (size_t i = 0, count = panels == 1 ? 1 : panels * gates; i < count; i++) {
    /* Turning round at each step starts with the weights that are still cached. */
    uint32_t index = (uint32_t)(part->step % 2 ? count - 1 - i : i);
    size_t gate = index ? index / (uint32_t)panels : 0, unit = (index - gate * panels) * PANEL;
    product.panel = weights + gate * gate_size + unit * plan->width;
    product.target.addend = product.target.data = sums + gate * plane_size + unit;
    dense_multiply_series(&product, &series);
  }
}

static void sweep(const recurrent_part *share) {
  const recurrent *plan = share->plan;
  size_t first = share->first_unit, end = first + share->units, gates = plan->gates;
  bool falls = share->step % 2;
  multiply(share, &(factors){HIDDEN_PLANE, 0, first, 0, gates});
  multiply(share, &(factors){HIDDEN_PLANE, end, plan->width, 0, gates});
  recurrent_part part = *share;
  for (size_t i = 0, count = divide_up(share->units, plan->block); i < count; i++) {
    size_t low = first + (falls ? count - 1 - i : i) * plan->block;
    size_t high = MIN(low + plan->block, end);
    part.first_unit = low;
    part.common = share->common + (low - first);
    part.own = share->own + (low - first);
    part.units = high - low;
    multiply(&part, &(factors){HIDDEN_PLANE, low, share->step ? high : end, 0, gates});
    multiply(&part,
             &(factors){HIDDEN_PLANE, falls ? high : first, falls ? end : low, 0, gates, true});
    recurrent_update_hidden(&part);
  }
}

static void clear_planes(const recurrent_part *part, size_t first_plane, size_t step) {
  size_t rows = (GATE_PLANES + part->plan->gates - first_plane) * part->plan->batch;
  size_t stride = 2 * part->plan->own_stride, count = round_up(part->units, PANEL);
  for (real *row = recurrent_row(part, first_plane, 0, step); rows; rows--, row += stride)
    for (size_t i = 0; i < count; i += LANES) real_store(row + i, real_splat(0));
}

static void open_sums(const recurrent_part *part) {
  const recurrent *plan = part->plan;
  const real *hidden = recurrent_row(part, HIDDEN_PLANE, 0, part->step) - part->first_unit;
  for (size_t i = 0; i < plan->width; i += LINE_ELEMENTS) __builtin_prefetch(hidden + i);
  recurrent_add_inputs(part, 0, plan->network.cell == IR_GRU ? GRU_NEW : plan->gates);
  clear_planes(part, GATE_PLANES, part->step + 1);
}

static void write_sequence(const recurrent_part *part) {
  const ir_view *view = &part->call->step->outputs[IR_RECURRENT_OUT_SEQUENCE];
  char *sequence = part->call->outputs[IR_RECURRENT_OUT_SEQUENCE];
  for (size_t row = 0; sequence && row < part->plan->batch; row++) {
    real *values = recurrent_row(part, HIDDEN_PLANE, row, part->step + 1);
    if (part->step >= recurrent_length(part, row)) {
      values = recurrent_row(part, GATE_PLANES, row, part->step);
      memset(values, 0, part->units * sizeof(real));
    }
    cpu_tile to = {sequence + recurrent_offset(part, view, row) * data_type_size(view->type), 0,
                   view->strides[3]};
    cpu_store_tile(&to, view->type, values, 0, 1, part->units);
  }
}

static void take_step(const recurrent_part *part) {
  open_sums(part);
  if (part->plan->block) {
    sweep(part);
  } else {
    multiply(part, &(factors){HIDDEN_PLANE, 0, part->plan->width, 0, part->plan->gates});
    recurrent_update_hidden(part);
  }
  write_sequence(part);
}

/* A Gru that resets first needs all of the reset values for its last gate, so it takes two passes.
 */
static bool resets_first(const recurrent *plan) {
  return plan->network.cell == IR_GRU && !plan->network.linear_before_reset;
}

static void take_first_half(const recurrent_part *part) {
  open_sums(part);
  multiply(part, &(factors){HIDDEN_PLANE, 0, part->plan->width, 0, GRU_NEW});
  recurrent_reset_hidden(part);
}

static void take_second_half(const recurrent_part *part) {
  multiply(part, &(factors){RESET_PLANE, 0, part->plan->width, GRU_NEW, GRU_NEW + 1});
  recurrent_update_hidden(part);
  write_sequence(part);
}

static void load_plane(const recurrent_part *part, size_t plane, ir_recurrent_slot slot) {
  const ir_view *view = &part->call->step->inputs[slot];
  for (size_t row = 0; part->call->inputs[slot] && row < part->plan->batch; row++) {
    if (!recurrent_length(part, row)) continue;
    cpu_tile from =
        dense_tile(view, part->call->inputs[slot], part->direction, row, part->first_unit);
    cpu_load_tile(recurrent_row(part, plane, row, 0), 0, &from, view->type, 1, part->units);
  }
}

static void start(const recurrent_part *part) {
  clear_planes(part, CELL_PLANE, 0);
  for (size_t row = 0; row < part->plan->batch; row++)
    memset(recurrent_row(part, HIDDEN_PLANE, row, 0), 0,
           round_up(part->units, LANES) * sizeof(real));
  load_plane(part, HIDDEN_PLANE, IR_RECURRENT_HIDDEN);
  load_plane(part, CELL_PLANE, IR_RECURRENT_CELL);
}

static void store_plane(const recurrent_part *part, size_t plane, size_t step,
                        ir_recurrent_slot slot) {
  const ir_view *view = &part->call->step->outputs[slot];
  for (size_t row = 0; part->call->outputs[slot] && row < part->plan->batch; row++) {
    cpu_tile to =
        dense_tile(view, part->call->outputs[slot], part->direction, row, part->first_unit);
    cpu_store_tile(&to, view->type, recurrent_row(part, plane, row, step), 0, 1, part->units);
  }
}

static void finish(const recurrent_part *part) {
  store_plane(part, HIDDEN_PLANE, part->step, IR_RECURRENT_OUT_HIDDEN);
  store_plane(part, CELL_PLANE, 0, IR_RECURRENT_OUT_CELL);
}

static size_t common_count(const recurrent *plan) {
  return plan->stride * plan->batch * 2 * CELL_PLANE;
}

/* A gap keeps one core's prefetcher from taking the lines that the next one writes. */
static size_t own_count(const recurrent *plan) {
  enum { GAP = 4096 / sizeof(real) };
  return plan->own_stride * plan->batch * 2 * (1 + plan->gates) + GAP;
}

static size_t state_count(const recurrent *plan) {
  return common_count(plan) + plan->share_count * own_count(plan);
}

static void run_share(const void *context, uint32_t task, uint32_t thread) {
  (void)thread;
  const pass *current = context;
  const recurrent *plan = current->call->kernel;
  uint32_t count = (uint32_t)plan->share_count, index = task % count, direction = task / count;
  size_t first = cpu_share_start(plan->panel_count, count, index) * PANEL;
  size_t end = MIN(cpu_share_start(plan->panel_count, count, index + 1) * PANEL, plan->width);
  real *state = (real *)current->call->outputs[STATE_OUTPUT] + direction * state_count(plan);
  real *own = state + index * own_count(plan), *common = state + count * own_count(plan) + first;
  current->run(&(recurrent_part){current->call, plan, common, own, current->step, direction, first,
                                 end - first});
}

static void run_pass(const cpu_call *call, void (*run)(const recurrent_part *), size_t step) {
  const recurrent *plan = call->kernel;
  cpu_parallel(call, (uint32_t)(plan->directions * plan->share_count), run_share,
               &(pass){call, run, step});
}

static void run_recurrent(const cpu_call *call) {
  const recurrent *plan = call->kernel;
  run_pass(call, start, 0);
  for (size_t step = 0; step < plan->steps; step++) {
    if (resets_first(plan)) run_pass(call, take_first_half, step);
    run_pass(call, resets_first(plan) ? take_second_half : take_step, step);
  }
  run_pass(call, finish, plan->steps);
}

static void plan_shares(const cpu_compiler *compiler, recurrent *plan) {
  enum { LEAST_SHARE_CYCLES = 3000, MOST_SWEEPING_BATCH = 3, LEAST_BLOCK = 32 };
  uint64_t cycles = plan->gates * plan->width * divide_up(plan->width, LANES);
  cycles = saturating_multiply(cycles, 2 + plan->batch / 2);
  size_t threads = divide_up(compiler->thread_count, plan->directions);
  plan->panel_count = divide_up(plan->width, PANEL);
  size_t most = MIN(MIN(threads, plan->panel_count), cycles / LEAST_SHARE_CYCLES + 1);
  size_t panels = divide_up(plan->panel_count, most), block = LEAST_BLOCK;
  plan->share_count = divide_up(plan->panel_count, panels);
  plan->stride = dense_spread_stride(plan->panel_count * PANEL);
  plan->own_stride = dense_spread_stride(panels * PANEL);
  if (!resets_first(plan) && plan->batch <= MOST_SWEEPING_BATCH && panels * PANEL >= 2 * block)
    plan->block = block;
}

static recurrent_function compile_function(cpu_compiler *compiler, const ir_expression *source) {
  if (!source) return (recurrent_function){0};
  return (recurrent_function){cpu_compile_expression(compiler, source, REAL_TYPE),
                              source->instruction_count == 2 &&
                                      source->instructions->opcode == IR_RESULT
                                  ? ir_expression_value(source)->opcode
                                  : IR_RESULT};
}

void dense_select_recurrent(cpu_compiler *compiler, const ir_step *step) {
  recurrent *plan = CPU_NEW(compiler, recurrent);
  if (!plan) return;
  const ir_view *gates = &step->inputs[IR_RECURRENT_GATES];
  const ir_view *weights = &step->inputs[IR_RECURRENT_WEIGHTS];
  plan->network = step->recurrence;
  plan->steps = gates->sizes[0];
  plan->directions = gates->sizes[1];
  plan->batch = gates->sizes[2];
  plan->width = weights->sizes[2];
  plan->gates = weights->sizes[1] / plan->width;
  plan_shares(compiler, plan);
  for (size_t direction = 0; direction < plan->directions; direction++)
    for (int i = F; i < FUNCTION_COUNT; i++)
      plan->functions[direction][i] =
          compile_function(compiler, step->recurrence.activations[direction][i]);

  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.inputs[IR_RECURRENT_GATES] = dense_stage(compiler, gates, 3);
  draft.inputs[IR_RECURRENT_BIAS] = dense_stage(compiler, &step->inputs[IR_RECURRENT_BIAS], 1);
  draft.inputs[IR_RECURRENT_PEEPHOLE] =
      dense_stage(compiler, &step->inputs[IR_RECURRENT_PEEPHOLE], 1);
  ir_view by_gate = ir_view_split_axis(weights, 1, (uint32_t)plan->width);
  ir_view packed = dense_emit_packing(compiler, &by_gate, 1);
  dense_use_packed(&draft, &packed);
  draft.outputs[draft.step.output_count++] =
      dense_new_buffer(compiler, saturating_multiply(plan->directions, state_count(plan)));
  plan->kernel = dense_kernel(run_recurrent, "recurrent", 0);
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
