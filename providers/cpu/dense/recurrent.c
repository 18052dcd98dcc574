/* The time loop of Rnn, Gru and Lstm. Each task owns some hidden units of one direction, with all
 * their gates, so its share of the weights stays in one core's cache from step to step. */
#include "providers/cpu/dense/packing.h"
#include "providers/cpu/dense/selectors.h"

enum { F, G, Q };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL, MOST_GATES };
enum { GRU_UPDATE, GRU_RESET, GRU_NEW };

/* The state is planes of {direction, batch, padded width}. The two of hidden values take turns. */
enum { CELL_PLANE = 2, UPDATE_PLANE = 2, RESET_PLANE = 3, PLANE_COUNT };
enum { STATE_OUTPUT = IR_RECURRENT_OUTPUT_COUNT };

typedef struct recurrent {
  cpu_kernel kernel;
  ir_recurrence network;
  const cpu_expression *activations[2][3];
  size_t steps, directions, batch, width, gates;
  size_t state_stride, panel_count, share_count, sum_stride;
} recurrent;

/* One task's part of one step. */
typedef struct share {
  const cpu_call *call;
  const recurrent *plan;
  size_t step, direction, first_unit, units;
  real *sums; /* {gate, batch, sum_stride} */
} share;

typedef struct pass {
  const cpu_call *call;
  void (*run)(const share *part);
  size_t step;
} pass;

#define FOR_EACH_VECTOR(part, row, i)                                                              \
  for (size_t row = 0; (row) < (part)->plan->batch; (row)++)                                       \
    for (size_t i = 0; (i) < (part)->units; (i) += LANES)

static real *state(const share *part, size_t plane, size_t row) {
  const recurrent *plan = part->plan;
  size_t index = (plane * plan->directions + part->direction) * plan->batch + row;
  return (real *)part->call->outputs[STATE_OUTPUT] + index * plan->state_stride + part->first_unit;
}

static real *sums(const share *part, size_t gate, size_t row) {
  return part->sums + (gate * part->plan->batch + row) * part->plan->sum_stride;
}

static size_t length_of(const share *part, size_t row) {
  const uint32_t *lengths = part->call->inputs[IR_RECURRENT_LENGTHS];
  if (!lengths) return part->plan->steps;
  ptrdiff_t stride = part->call->step->inputs[IR_RECURRENT_LENGTHS].strides[0];
  return MIN(lengths[(ptrdiff_t)row * stride], part->plan->steps);
}

/* The index of a sequence's matrix in {t, d}. Steps past its length keep their own time. */
static size_t matrix_of(const share *part, size_t row) {
  size_t length = length_of(part, row);
  bool backward = part->direction || part->plan->network.direction == PML_RECURRENT_BACKWARD;
  size_t time = backward && part->step < length ? length - 1 - part->step : part->step;
  return time * part->plan->directions + part->direction;
}

/* The share's part of one block of an optional {d, blocks * h} input. */
static const real *parameter(const share *part, ir_recurrent_slot slot, size_t block) {
  if (!part->call->inputs[slot]) return NULL;
  return dense_tile(&part->call->step->inputs[slot], part->call->inputs[slot], 0, part->direction,
                    block * part->plan->width + part->first_unit)
      .data;
}

/* Sets the sums of some gates to a plane of the state times their weights. */
static void multiply(const share *part, size_t plane, size_t first_gate, size_t gate_count) {
  const recurrent *plan = part->plan;
  dense_product product = {.left = state(part, plane, 0) - part->first_unit,
                           .left_stride = plan->state_stride,
                           .rows = plan->batch,
                           .columns = PANEL,
                           .depth = plan->width};
  size_t panels = divide_up(part->units, PANEL), count = gate_count * panels;
  for (size_t i = 0; i < count; i++) {
    /* Turning round at each step starts with the weights that are still cached. */
    size_t index = part->step % 2 ? count - 1 - i : i;
    size_t gate = first_gate + index / panels, unit = index % panels * PANEL;
    size_t column = (part->direction * plan->gates + gate) * plan->panel_count * PANEL;
    product.panel = (const real *)part->call->inputs[IR_RECURRENT_WEIGHTS] +
                    (column + part->first_unit + unit) * plan->width;
    product.target = (dense_target){sums(part, gate, 0) + unit, plan->sum_stride};
    dense_multiply_panel(&product);
  }
}

static void add_inputs(const share *part, size_t first_gate, size_t gate_count) {
  const cpu_call *call = part->call;
  for (size_t row = 0; row < part->plan->batch; row++) {
    const real *inputs =
        dense_tile(&call->step->inputs[IR_RECURRENT_GATES], call->inputs[IR_RECURRENT_GATES],
                   matrix_of(part, row), row, part->first_unit)
            .data;
    for (size_t gate = first_gate; gate < first_gate + gate_count; gate++) {
      const real *from = inputs + gate * part->plan->width;
      real *to = sums(part, gate, row);
      for (size_t i = 0; i < part->units; i += LANES)
        real_store(to + i, real_load(to + i) + real_load_up_to(from + i, part->units - i));
    }
  }
}

static void activate(const share *part, int function, size_t gate, size_t gate_count) {
  cpu_tile tile = {sums(part, gate, 0), (ptrdiff_t)part->plan->sum_stride, 1};
  cpu_run_expression(part->plan->activations[part->direction][function], &tile, &tile, NULL,
                     gate_count * part->plan->batch, round_up(part->units, LANES));
}

/* Makes a gate's sums the new hidden values of the sequences that have not ended. */
static void commit(const share *part, size_t gate) {
  const ir_view *view = &part->call->step->outputs[IR_RECURRENT_OUT_SEQUENCE];
  void *sequence = part->call->outputs[IR_RECURRENT_OUT_SEQUENCE];
  size_t size = part->units * sizeof(real), old = part->step % 2;
  for (size_t row = 0; row < part->plan->batch; row++) {
    real *hidden = sums(part, gate, row);
    bool active = part->step < length_of(part, row);
    memcpy(state(part, 1 - old, row), active ? hidden : state(part, old, row), size);
    if (!sequence) continue;
    if (!active) memset(hidden, 0, size);
    cpu_tile to = dense_tile(view, sequence, matrix_of(part, row), row, part->first_unit);
    cpu_store_tile(&to, view->type, hidden, 0, 1, part->units);
  }
}

static void step_rnn(const share *part) {
  multiply(part, part->step % 2, 0, 1);
  add_inputs(part, 0, 1);
  activate(part, F, 0, 1);
  commit(part, 0);
}

/* Adds a gate's peephole term, if it has one, and clips. */
static void peep_and_clip(const share *part, size_t gate) {
  const real *peephole = gate == LSTM_CELL ? NULL : parameter(part, IR_RECURRENT_PEEPHOLE, gate);
  real clip = part->plan->network.clip;
  if (!peephole && isinf(clip)) return;
  FOR_EACH_VECTOR(part, row, i) {
    vreal sum = real_load(sums(part, gate, row) + i);
    if (peephole)
      sum += real_load_up_to(peephole + i, part->units - i) *
             real_load(state(part, CELL_PLANE, row) + i);
    real_store(sums(part, gate, row) + i, real_clamp(sum, -clip, clip));
  }
}

static void step_lstm(const share *part) {
  multiply(part, part->step % 2, 0, MOST_GATES);
  add_inputs(part, 0, MOST_GATES);
  for (size_t gate = 0; gate < MOST_GATES; gate++) {
    if (gate == LSTM_OUTPUT) continue;
    peep_and_clip(part, gate);
    activate(part, gate == LSTM_CELL ? G : F, gate, 1);
  }
  for (size_t row = 0; row < part->plan->batch; row++) {
    if (part->step >= length_of(part, row)) continue;
    real *cell = state(part, CELL_PLANE, row), *candidate = sums(part, LSTM_CELL, row);
    const real *inputs = sums(part, LSTM_INPUT, row), *forgets = sums(part, LSTM_FORGET, row);
    for (size_t i = 0; i < part->units; i += LANES) {
      vreal input = real_load(inputs + i);
      vreal forget = part->plan->network.couple_input_forget ? 1 - input : real_load(forgets + i);
      vreal updated = forget * real_load(cell + i) + input * real_load(candidate + i);
      real_store(cell + i, updated);
      real_store(candidate + i, updated);
    }
  }
  peep_and_clip(part, LSTM_OUTPUT);
  activate(part, F, LSTM_OUTPUT, 1);
  activate(part, Q, LSTM_CELL, 1);
  FOR_EACH_VECTOR(part, row, i) {
    real *output = sums(part, LSTM_OUTPUT, row) + i;
    real_store(output, real_load(output) * real_load(sums(part, LSTM_CELL, row) + i));
  }
  commit(part, LSTM_OUTPUT);
}

static void open_gru_gates(const share *part) {
  bool linear = part->plan->network.linear_before_reset;
  multiply(part, part->step % 2, 0, linear ? 3 : 2);
  add_inputs(part, 0, 2);
  activate(part, F, 0, 2);
  const real *bias = parameter(part, IR_RECURRENT_BIAS, 0);
  FOR_EACH_VECTOR(part, row, i) {
    vreal reset = real_load(sums(part, GRU_RESET, row) + i);
    real *to = linear ? sums(part, GRU_NEW, row) : state(part, RESET_PLANE, row);
    vreal value = real_load((linear ? to : state(part, part->step % 2, row)) + i);
    if (bias) value += real_load_up_to(bias + i, part->units - i);
    real_store(to + i, reset * value);
    real_store(state(part, UPDATE_PLANE, row) + i, real_load(sums(part, GRU_UPDATE, row) + i));
  }
}

static void update_gru(const share *part) {
  if (part->plan->network.linear_before_reset)
    open_gru_gates(part);
  else
    multiply(part, RESET_PLANE, GRU_NEW, 1);
  add_inputs(part, GRU_NEW, 1);
  activate(part, G, GRU_NEW, 1);
  FOR_EACH_VECTOR(part, row, i) {
    vreal update = real_load(state(part, UPDATE_PLANE, row) + i);
    vreal old = real_load(state(part, part->step % 2, row) + i);
    real *candidate = sums(part, GRU_NEW, row) + i;
    real_store(candidate, (1 - update) * real_load(candidate) + update * old);
  }
  commit(part, GRU_NEW);
}

static void load_plane(const share *part, size_t plane, ir_recurrent_slot slot) {
  const ir_view *view = &part->call->step->inputs[slot];
  if (!part->call->inputs[slot]) return;
  for (size_t row = 0; row < part->plan->batch; row++) {
    if (!length_of(part, row)) continue;
    cpu_tile from =
        dense_tile(view, part->call->inputs[slot], part->direction, row, part->first_unit);
    cpu_load_tile(state(part, plane, row), 0, &from, view->type, 1, part->units);
  }
}

static void start(const share *part) {
  for (size_t plane = 0; plane < PLANE_COUNT; plane++)
    FOR_EACH_VECTOR(part, row, i) real_store(state(part, plane, row) + i, real_splat(0));
  load_plane(part, 0, IR_RECURRENT_HIDDEN);
  load_plane(part, CELL_PLANE, IR_RECURRENT_CELL);
}

static void store_plane(const share *part, size_t plane, ir_recurrent_slot slot) {
  const ir_view *view = &part->call->step->outputs[slot];
  if (!part->call->outputs[slot]) return;
  cpu_tile to = dense_tile(view, part->call->outputs[slot], part->direction, 0, part->first_unit);
  cpu_store_tile(&to, view->type, state(part, plane, 0), (ptrdiff_t)part->plan->state_stride,
                 part->plan->batch, part->units);
}

static void finish(const share *part) {
  store_plane(part, part->step % 2, IR_RECURRENT_OUT_HIDDEN);
  store_plane(part, CELL_PLANE, IR_RECURRENT_OUT_CELL);
}

static void run_share(const void *context, uint32_t task, uint32_t thread) {
  const pass *current = context;
  const recurrent *plan = current->call->kernel;
  uint32_t count = (uint32_t)plan->share_count, index = task % count;
  size_t first = cpu_share_start(plan->panel_count, count, index) * PANEL;
  size_t end = MIN(cpu_share_start(plan->panel_count, count, index + 1) * PANEL, plan->width);
  current->run(&(share){current->call, plan, current->step, task / count, first, end - first,
                        cpu_scratch(current->call, thread)});
}

static void run_pass(const cpu_call *call, void (*run)(const share *), size_t step) {
  const recurrent *plan = call->kernel;
  cpu_parallel(call, (uint32_t)(plan->directions * plan->share_count), run_share,
               &(pass){call, run, step});
}

static void run_recurrent(const cpu_call *call) {
  static void (*const steppers[])(const share *) = {
      [IR_RNN] = step_rnn, [IR_GRU] = update_gru, [IR_LSTM] = step_lstm};
  const recurrent *plan = call->kernel;
  run_pass(call, start, 0);
  for (size_t step = 0; step < plan->steps; step++) {
    if (plan->network.cell == IR_GRU && !plan->network.linear_before_reset)
      run_pass(call, open_gru_gates, step);
    run_pass(call, steppers[plan->network.cell], step);
  }
  run_pass(call, finish, plan->steps);
}

static void plan_shares(const cpu_compiler *compiler, recurrent *plan) {
  enum { LEAST_SHARE_CYCLES = 3000 };
  uint64_t cycles = plan->gates * plan->width * divide_up(plan->width, LANES);
  cycles = saturating_multiply(cycles, 2 + plan->batch / 2);
  size_t threads = divide_up(compiler->thread_count, plan->directions);
  plan->panel_count = divide_up(plan->width, PANEL);
  plan->share_count = MIN(MIN(threads, plan->panel_count), cycles / LEAST_SHARE_CYCLES + 1);
  plan->sum_stride = divide_up(plan->panel_count, plan->share_count) * PANEL;
  plan->state_stride = dense_spread_stride(plan->width);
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
    for (int function = F; function <= Q; function++)
      if (step->recurrence.activations[direction][function])
        plan->activations[direction][function] = cpu_compile_expression(
            compiler, step->recurrence.activations[direction][function], REAL_TYPE);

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
      dense_new_buffer(compiler, PLANE_COUNT * plan->directions * plan->batch * plan->state_stride);
  plan->kernel =
      dense_kernel(run_recurrent, "recurrent", plan->gates * plan->batch * plan->sum_stride);
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
