/* What the time loop of Rnn, Gru and Lstm shares with their cells. */
#ifndef CPU_DENSE_RECURRENT_H
#define CPU_DENSE_RECURRENT_H

#include "providers/cpu/dense/packing.h"

enum { F, G, Q, FUNCTION_COUNT };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL };
enum { GRU_UPDATE, GRU_RESET, GRU_NEW };

/* The state is planes of {batch, 2, unit}. Of each pair of rows, one belongs to the even steps and
 * one to the odd. A direction's shares all read the first two planes: the hidden values, and a
 * Gru's times its reset gate. Each has the rest to itself: an Lstm's cells, in the even rows, and
 * the gates' sums. */
enum { HIDDEN_PLANE, RESET_PLANE, CELL_PLANE, GATE_PLANES };

typedef struct recurrent_function {
  const cpu_expression *expression;
  ir_opcode opcode; /* if the expression is that one operation; else IR_RESULT */
} recurrent_function;

typedef struct recurrent {
  cpu_kernel kernel;
  ir_recurrence network;
  recurrent_function functions[2][FUNCTION_COUNT];
  size_t steps, directions, batch, width, gates;
  size_t stride, own_stride, panel_count, share_count;
  size_t block; /* the units of one move of a sweep; 0 if steps do not sweep */
} recurrent;

/* Some hidden units of one direction, at one step. */
typedef struct recurrent_part {
  const cpu_call *call;
  const recurrent *plan;
  real *common, *own; /* the direction's planes and the share's, at the first unit */
  size_t step, direction, first_unit, units;
} recurrent_part;

static inline real *recurrent_row(const recurrent_part *part, size_t plane, size_t row,
                                  size_t step) {
  bool is_own = plane >= CELL_PLANE;
  size_t index = ((plane - is_own * CELL_PLANE) * part->plan->batch + row) * 2 + step % 2;
  return is_own ? part->own + index * part->plan->own_stride
                : part->common + index * part->plan->stride;
}

static inline size_t recurrent_length(const recurrent_part *part, size_t row) {
  const uint32_t *lengths = part->call->inputs[IR_RECURRENT_LENGTHS];
  if (!lengths) return part->plan->steps;
  ptrdiff_t stride = part->call->step->inputs[IR_RECURRENT_LENGTHS].strides[0];
  return MIN(lengths[(ptrdiff_t)row * stride], part->plan->steps);
}

/* The offset of the part in a view of {t, d, b, ...}. Steps past a sequence's length keep their own
 * time. */
static inline ptrdiff_t recurrent_offset(const recurrent_part *part, const ir_view *view,
                                         size_t row) {
  size_t length = recurrent_length(part, row);
  bool backward = part->direction || part->plan->network.direction == PML_RECURRENT_BACKWARD;
  size_t time = backward && part->step < length ? length - 1 - part->step : part->step;
  return (ptrdiff_t)time * view->strides[0] + (ptrdiff_t)part->direction * view->strides[1] +
         (ptrdiff_t)row * view->strides[2] + (ptrdiff_t)part->first_unit * view->strides[3];
}

/* Adds the input's share to the sums of some gates. */
#define recurrent_add_inputs REAL_SYMBOL(recurrent_add_inputs)
void recurrent_add_inputs(const recurrent_part *part, size_t first_gate, size_t gate_count);

/* For a Gru that resets first: from the sums of its first two gates, fills the reset plane. */
#define recurrent_reset_hidden REAL_SYMBOL(recurrent_reset_hidden)
void recurrent_reset_hidden(const recurrent_part *part);

/* From the step's sums, gives the next step's hidden values. */
#define recurrent_update_hidden REAL_SYMBOL(recurrent_update_hidden)
void recurrent_update_hidden(const recurrent_part *part);

#endif
