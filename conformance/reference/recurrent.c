#include <string.h>

#include "conformance/reference/families.h"

enum { INPUT, WEIGHT, RECURRENCE, BIAS, HIDDEN_INIT, CELL_INIT, PEEPHOLE = 7 };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };

/* One direction of one sequence of the batch. */
typedef struct sequence {
  const evaluation *e;
  size_t direction, gate_count, width, input_width;
  const pml_operator_desc *activations;
  const number *x; /* the current step's input */
  array *hidden, *cell;
} sequence;

static array *new_state(const sequence *s) {
  return array_create(s->e->scratch, PML_FLOAT64, SHAPE((uint32_t)s->width));
}

/* Adds one row of the weights (WEIGHT or RECURRENCE) times a vector, and that row's bias. */
static void add_row(const sequence *s, sum *total, int weights, size_t row, const number *vector) {
  size_t row_count = s->gate_count * s->width;
  size_t length = weights == WEIGHT ? s->input_width : s->width;
  const number *w = s->e->inputs[weights]->items + (s->direction * row_count + row) * length;
  for (size_t i = 0; i < length; i++) sum_add_product(total, &w[i], &vector[i]);
  const array *bias = s->e->inputs[BIAS];
  if (bias) sum_add(total, bias->items[(2 * s->direction + (weights != WEIGHT)) * row_count + row]);
}

/* A gate's argument, from the step's input and a state. Either may be null. */
static array *gate_sum(const sequence *s, size_t gate, const number *x, const array *state) {
  array *result = new_state(s);
  for (size_t unit = 0; unit < s->width; unit++) {
    sum total = {0};
    if (x) add_row(s, &total, WEIGHT, gate * s->width + unit, x);
    if (state) add_row(s, &total, RECURRENCE, gate * s->width + unit, state->items);
    result->items[unit] = sum_result(s->e->precision, &total);
  }
  return result;
}

static array *activated(const sequence *s, size_t activation, array *values) {
  enum { CELL_ACTIVATION = 2 };
  bool clips = uint_field(s->e, "use_clip_threshold") && activation != CELL_ACTIVATION;
  number limit = float_field(s->e, "clip_threshold");
  for (size_t unit = 0; clips && unit < s->width; unit++)
    values->items[unit] = number_min(
        PML_FLOAT64, number_max(PML_FLOAT64, values->items[unit], number_negate(limit)), limit);
  reference_activate(s->e, &s->activations[activation], values);
  return values;
}

/* a * b + c, where c may be null. */
static array *multiply_add(const sequence *s, const number *a, const array *b, const array *c) {
  array *result = new_state(s);
  for (size_t unit = 0; unit < s->width; unit++)
    result->items[unit] =
        number_add(s->e->precision, number_multiply(s->e->precision, a[unit], b->items[unit]),
                   c ? c->items[unit] : number_exact(0));
  return result;
}

static array *complement(const sequence *s, const array *gate) {
  array *result = new_state(s);
  for (size_t unit = 0; unit < s->width; unit++)
    result->items[unit] = number_subtract(s->e->precision, number_exact(1), gate->items[unit]);
  return result;
}

static void gru_step(sequence *s) {
  array *update = activated(s, 0, gate_sum(s, GRU_UPDATE, s->x, s->hidden));
  array *reset = activated(s, 0, gate_sum(s, GRU_RESET, s->x, s->hidden));
  array *candidate =
      uint_field(s->e, "linear_before_reset")
          ? multiply_add(s, reset->items, gate_sum(s, GRU_CANDIDATE, NULL, s->hidden),
                         gate_sum(s, GRU_CANDIDATE, s->x, NULL))
          : gate_sum(s, GRU_CANDIDATE, s->x, multiply_add(s, reset->items, s->hidden, NULL));
  s->hidden = multiply_add(s, complement(s, update)->items, activated(s, 1, candidate),
                           multiply_add(s, update->items, s->hidden, NULL));
}

static array *lstm_gate(const sequence *s, size_t gate) {
  const array *peephole = s->e->inputs[PEEPHOLE];
  array *values = gate_sum(s, gate, s->x, s->hidden);
  if (peephole && gate != LSTM_CANDIDATE)
    values =
        multiply_add(s, peephole->items + (3 * s->direction + gate) * s->width, s->cell, values);
  return activated(s, gate == LSTM_CANDIDATE, values);
}

static void lstm_step(sequence *s) {
  array *input = lstm_gate(s, LSTM_INPUT);
  array *forget =
      uint_field(s->e, "couple_input_forget") ? complement(s, input) : lstm_gate(s, LSTM_FORGET);
  s->cell = multiply_add(s, forget->items, s->cell,
                         multiply_add(s, input->items, lstm_gate(s, LSTM_CANDIDATE), NULL));
  array *squashed = new_state(s);
  memcpy(squashed->items, s->cell->items, s->width * sizeof(number));
  s->hidden = multiply_add(s, lstm_gate(s, LSTM_OUTPUT)->items, activated(s, 2, squashed), NULL);
}

static array *load_state(const sequence *s, const array *from, size_t row) {
  array *state = new_state(s);
  if (from) memcpy(state->items, from->items + row * s->width, s->width * sizeof(number));
  return state;
}

static void store_state(const array *state, array *to, size_t row) {
  if (to) memcpy(to->items + row * state->count, state->items, state->count * sizeof(number));
}

static void run_sequence(sequence *s, size_t entry, bool backward) {
  const evaluation *e = s->e;
  bool lstm = e->desc->type == PML_OPERATOR_LSTM;
  const array *lengths = e->inputs[lstm ? CELL_INIT + 1 : HIDDEN_INIT + 1];
  size_t steps = e->input->shape.sizes[1], batch = e->input->shape.sizes[2];
  size_t length = lengths ? MIN(lengths->items[entry].integer, steps) : steps;
  size_t row = s->direction * batch + entry, step_rows = e->inputs[WEIGHT]->shape.sizes[1] * batch;
  if (!length) return;
  s->hidden = load_state(s, e->inputs[HIDDEN_INIT], row);
  s->cell = load_state(s, lstm ? e->inputs[CELL_INIT] : NULL, row);
  for (size_t step = 0; step < length; step++) {
    size_t t = backward ? length - 1 - step : step;
    s->x = e->input->items + (t * batch + entry) * s->input_width;
    if (lstm)
      lstm_step(s);
    else if (s->gate_count > 1)
      gru_step(s);
    else
      s->hidden = activated(s, 0, gate_sum(s, 0, s->x, s->hidden));
    store_state(s->hidden, e->outputs[0], t * step_rows + row);
  }
  store_state(s->hidden, e->outputs[1], row);
  if (lstm) store_state(s->cell, e->outputs[2], row);
}

void evaluate_recurrent(const evaluation *e) {
  const uint32_t *sizes = e->inputs[RECURRENCE]->shape.sizes;
  const pml_operator_desc *activations = field_pointer(e->desc, "activation_descs");
  size_t directions = sizes[1], per_direction = uint_field(e, "activation_desc_count") / directions;
  bool reversed = uint_field(e, "direction") == PML_RECURRENT_BACKWARD;
  for (size_t direction = 0; direction < directions; direction++) {
    sequence s = {e,
                  direction,
                  sizes[2] / sizes[3],
                  sizes[3],
                  e->input->shape.sizes[3],
                  activations + direction * per_direction};
    for (size_t entry = 0; entry < e->input->shape.sizes[2]; entry++)
      run_sequence(&s, entry, reversed || direction == 1);
  }
}
