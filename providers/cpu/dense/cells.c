/* The element-wise part of a recurrent network's step. */
#include "providers/cpu/dense/recurrent.h"

#define FOR_EACH_VECTOR(part, i) for (size_t i = 0, end_ = (part)->units; (i) < end_; (i) += LANES)
#define FOR_EACH_ROW(part, row) for (size_t row = 0; (row) < (part)->plan->batch; (row)++)

static inline real *sums(const recurrent_part *part, size_t gate, size_t row) {
  return recurrent_row(part, GATE_PLANES + gate, row, part->step);
}

/* The part of one block of an optional {d, blocks * h} input. */
static const real *parameter(const recurrent_part *part, ir_recurrent_slot slot, size_t block) {
  const real *values = part->call->inputs[slot];
  if (!values) return NULL;
  return values + (ptrdiff_t)part->direction * part->call->step->inputs[slot].strides[0] +
         block * part->plan->width + part->first_unit;
}

void recurrent_add_inputs(const recurrent_part *part, size_t first_gate, size_t gate_count) {
  const cpu_call *call = part->call;
  size_t units = part->units;
  FOR_EACH_ROW(part, row) {
    const real *inputs = (const real *)call->inputs[IR_RECURRENT_GATES] +
                         recurrent_offset(part, &call->step->inputs[IR_RECURRENT_GATES], row);
    for (size_t gate = first_gate; gate < first_gate + gate_count; gate++) {
      const real *from = inputs + gate * part->plan->width;
      real *to = sums(part, gate, row);
      FOR_EACH_VECTOR(part, i) {
        real_store(to + i, real_load(to + i) + real_load_up_to(from + i, units - i));
      }
    }
  }
}

/* The usual functions are inlined, since a part may be only a few vectors. */
static void activate(const recurrent_part *part, int index, size_t gate, size_t gate_count) {
  const recurrent_function *function = &part->plan->functions[part->direction][index];
  size_t rows = gate_count * part->plan->batch, stride = 2 * part->plan->own_stride;
  real *values = sums(part, gate, 0);
#ifndef DENSE_FLOAT64
  if (function->opcode == IR_SIGMOID || function->opcode == IR_TANH) {
    bool is_tanh = function->opcode == IR_TANH;
    for (; rows; rows--, values += stride) {
      FOR_EACH_VECTOR(part, i) {
        vreal value = real_load(values + i);
        real_store(values + i, is_tanh ? vector_tanh(value) : vector_sigmoid(value));
      }
    }
    return;
  }
#endif
  cpu_tile tile = {values, (ptrdiff_t)stride, 1};
  cpu_run_expression(function->expression, &tile, &tile, NULL, rows, round_up(part->units, LANES));
}

/* Adds a gate's peephole term, if it has one, and clips. */
static void peep_and_clip(const recurrent_part *part, size_t gate) {
  const real *peephole = gate == LSTM_CELL ? NULL : parameter(part, IR_RECURRENT_PEEPHOLE, gate);
  real clip = part->plan->network.clip;
  FOR_EACH_ROW(part, row) {
    real *values = sums(part, gate, row), *cell = recurrent_row(part, CELL_PLANE, row, 0);
    FOR_EACH_VECTOR(part, i) {
      vreal sum = real_load(values + i);
      if (peephole) sum += real_load_up_to(peephole + i, part->units - i) * real_load(cell + i);
      real_store(values + i, real_clamp(sum, -clip, clip));
    }
  }
}

/* Leaves the new cells in the sums of LSTM_CELL too. */
static void update_cells(const recurrent_part *part) {
  bool couples = part->plan->network.couple_input_forget;
  FOR_EACH_ROW(part, row) {
    if (part->step >= recurrent_length(part, row)) continue;
    real *cell = recurrent_row(part, CELL_PLANE, row, 0), *candidate = sums(part, LSTM_CELL, row);
    const real *inputs = sums(part, LSTM_INPUT, row), *forgets = sums(part, LSTM_FORGET, row);
    FOR_EACH_VECTOR(part, i) {
      vreal input = real_load(inputs + i), forget = couples ? 1 - input : real_load(forgets + i);
      vreal updated = forget * real_load(cell + i) + input * real_load(candidate + i);
      real_store(cell + i, updated);
      real_store(candidate + i, updated);
    }
  }
}

static void update_lstm(const recurrent_part *part) {
  bool adjusts = part->call->inputs[IR_RECURRENT_PEEPHOLE] || !isinf(part->plan->network.clip);
  if (adjusts) {
    for (size_t gate = LSTM_INPUT; gate <= LSTM_CELL; gate++)
      if (gate != LSTM_OUTPUT) peep_and_clip(part, gate);
    activate(part, F, LSTM_INPUT, 1);
    activate(part, F, LSTM_FORGET, 1);
  } else {
    activate(part, F, LSTM_INPUT, LSTM_CELL);
  }
  activate(part, G, LSTM_CELL, 1);
  update_cells(part);
  if (adjusts) {
    peep_and_clip(part, LSTM_OUTPUT);
    activate(part, F, LSTM_OUTPUT, 1);
  }
  activate(part, Q, LSTM_CELL, 1);
  FOR_EACH_ROW(part, row) {
    real *hidden = recurrent_row(part, HIDDEN_PLANE, row, part->step + 1);
    const real *output = sums(part, LSTM_OUTPUT, row), *cell = sums(part, LSTM_CELL, row);
    FOR_EACH_VECTOR(part, i) real_store(hidden + i, real_load(output + i) * real_load(cell + i));
  }
}

/* Sets one plane to another, plus any bias, times the reset gate. */
static void reset_plane(const recurrent_part *part, size_t to_plane, size_t from_plane) {
  activate(part, F, GRU_UPDATE, GRU_NEW);
  const real *bias = parameter(part, IR_RECURRENT_BIAS, 0);
  FOR_EACH_ROW(part, row) {
    real *to = recurrent_row(part, to_plane, row, part->step);
    const real *from = recurrent_row(part, from_plane, row, part->step);
    const real *reset = sums(part, GRU_RESET, row);
    FOR_EACH_VECTOR(part, i) {
      vreal value = real_load(from + i);
      if (bias) value += real_load_up_to(bias + i, part->units - i);
      real_store(to + i, real_load(reset + i) * value);
    }
  }
}

void recurrent_reset_hidden(const recurrent_part *part) {
  reset_plane(part, RESET_PLANE, HIDDEN_PLANE);
}

static void update_gru(const recurrent_part *part) {
  if (part->plan->network.linear_before_reset)
    reset_plane(part, GATE_PLANES + GRU_NEW, GATE_PLANES + GRU_NEW);
  recurrent_add_inputs(part, GRU_NEW, 1);
  activate(part, G, GRU_NEW, 1);
  FOR_EACH_ROW(part, row) {
    real *hidden = recurrent_row(part, HIDDEN_PLANE, row, part->step + 1);
    const real *old = recurrent_row(part, HIDDEN_PLANE, row, part->step);
    const real *updates = sums(part, GRU_UPDATE, row), *candidate = sums(part, GRU_NEW, row);
    FOR_EACH_VECTOR(part, i) {
      vreal update = real_load(updates + i);
      real_store(hidden + i, (1 - update) * real_load(candidate + i) + update * real_load(old + i));
    }
  }
}

static void copy_to_hidden(const recurrent_part *part, size_t row, const real *from) {
  real *hidden = recurrent_row(part, HIDDEN_PLANE, row, part->step + 1);
  FOR_EACH_VECTOR(part, i) real_store(hidden + i, real_load(from + i));
}

void recurrent_update_hidden(const recurrent_part *part) {
  switch (part->plan->network.cell) {
    case IR_LSTM: update_lstm(part); break;
    case IR_GRU: update_gru(part); break;
    case IR_RNN:
      activate(part, F, 0, 1);
      FOR_EACH_ROW(part, row) copy_to_hidden(part, row, sums(part, 0, row));
  }
  FOR_EACH_ROW(part, row) {
    if (part->step >= recurrent_length(part, row))
      copy_to_hidden(part, row, recurrent_row(part, HIDDEN_PLANE, row, part->step));
  }
}
