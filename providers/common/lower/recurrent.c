/* Rnn, Gru and Lstm: one matmul over all steps for each direction, then the time loop. */
#include <math.h>

#include "providers/common/edit.h"
#include "providers/common/lower/lower.h"

enum { INPUT, WEIGHT, RECURRENCE, BIAS, HIDDEN_INIT };
enum { LSTM_CELL_INIT = 5, LSTM_LENGTHS = 6, LSTM_PEEPHOLE = 7, LENGTHS = 5 };

/* The last `rank` axes of a rank-4 tensor, which may be absent. */
static ir_view trailing(const ir_view *view, uint32_t rank) {
  static const uint32_t axes[] = {0, 1, 2, 3};
  return ir_view_present(view) ? ir_view_permute(view, rank, axes + 4 - rank) : *view;
}

static const ir_expression *keep_activation(ir_program *program, const pml_operator_desc *desc,
                                            pml_data_type type, float bound) {
  ir_formula f;
  formula_start(&f, program);
  ir_expression expression;
  ir_term x = formula_result(&f, type);
  if (bound < INFINITY)
    x = formula_with_number(&f, IR_MIN, formula_with_number(&f, IR_MAX, x, -bound), bound);
  formula_finish(&f, lower_activation(&f, desc, x), &expression);
  ir_keep_expression(program, &expression);
  return arena_copy(&program->arena, &expression, 1, sizeof expression);
}

static ir_recurrence recurrence_of(const lowering *node) {
  const pml_rnn_desc *rnn = node->desc;
  const pml_gru_desc *gru = node->desc;
  const pml_gru1_desc *bounded = node->desc;
  const pml_lstm_desc *lstm = node->desc;
  ir_recurrence result = {.clip = INFINITY};
  const pml_operator_desc *activations;
  float bound = INFINITY; /* Lstm's spares its last activation, and so is the step's to apply */
  if (node->type == PML_OPERATOR_RNN) {
    result.cell = IR_RNN;
    result.direction = rnn->direction;
    activations = rnn->activation_descs;
  } else if (node->type == PML_OPERATOR_GRU) {
    result.cell = IR_GRU;
    result.direction = gru->direction;
    result.linear_before_reset = gru->linear_before_reset;
    activations = gru->activation_descs;
  } else if (node->type != PML_OPERATOR_LSTM) {
    result.cell = node->type == PML_OPERATOR_GRU1 ? IR_GRU : IR_RNN;
    result.direction = bounded->direction;
    result.linear_before_reset = result.cell == IR_GRU && bounded->linear_before_reset;
    if (bounded->use_clip_threshold) bound = bounded->clip_threshold;
    activations = bounded->activation_descs;
  } else {
    result.cell = IR_LSTM;
    result.direction = lstm->direction;
    result.couple_input_forget = lstm->couple_input_forget;
    if (lstm->use_clip_threshold) result.clip = lstm->clip_threshold;
    activations = lstm->activation_descs;
  }
  uint32_t per_direction = result.cell == IR_LSTM ? 3 : result.cell == IR_GRU ? 2 : 1;
  for (uint32_t direction = 0; direction < node->inputs[WEIGHT].sizes[1]; direction++)
    for (uint32_t i = 0; i < per_direction; i++)
      result.activations[direction][i] =
          keep_activation(node->program, activations++, node->inputs[INPUT].type, bound);
  return result;
}

/* {directions, gate rows}: Wb + Rb, but only Wb for the last `apart` rows. */
static ir_view emit_summed_bias(ir_program *program, const ir_view *bias, uint32_t apart) {
  uint32_t rows = bias->sizes[1] / 2, summed = rows - apart;
  ir_view sum = ir_new_tensor(program, ir_register_type(bias->type), 2,
                              (const uint32_t[]){bias->sizes[0], rows});
  ir_view first = ir_view_slice(bias, 1, 0, summed), second = ir_view_slice(bias, 1, rows, summed);
  ir_view destination = ir_view_slice(&sum, 1, 0, summed);
  ir_formula f;
  formula_start(&f, program);
  formula_emit_map(program, &f,
                   formula_binary(&f, IR_ADD, formula_load(&f, &first), formula_load(&f, &second)),
                   &destination);
  if (apart) {
    first = ir_view_slice(bias, 1, summed, apart);
    destination = ir_view_slice(&sum, 1, summed, apart);
    ir_emit_copy(program, &destination, &first);
  }
  return sum;
}

/* {steps, directions, batch, gate rows}, stored direction by direction. */
static ir_view emit_projection(const lowering *node, const ir_view *bias) {
  ir_view x = trailing(&node->inputs[INPUT], 3), weights = trailing(&node->inputs[WEIGHT], 3);
  const uint32_t sizes[] = {weights.sizes[0], x.sizes[0], x.sizes[1], weights.sizes[1]};
  ir_view gates = ir_new_tensor(node->program, ir_register_type(x.type), 4, sizes);
  for (uint32_t direction = 0; direction < sizes[0]; direction++) {
    ir_view output = ir_view_slice(&gates, 0, direction, 1);
    output = trailing(&output, 3);
    ir_view matrix = ir_view_slice(&weights, 0, direction, 1);
    matrix = ir_view_permute(&matrix, 2, (const uint32_t[]){2, 1});
    ir_view inputs[] = {
        x, ir_view_broadcast(&matrix, 3, (const uint32_t[]){x.sizes[0], x.sizes[2], sizes[3]})};
    ir_formula f;
    formula_start(&f, node->program);
    ir_term value = formula_result(&f, x.type);
    if (ir_view_present(bias)) {
      ir_view row = ir_view_slice(bias, 0, direction, 1);
      value = formula_binary(&f, IR_ADD, value, formula_load_stretched(&f, &row, &output));
    }
    formula_emit(node->program, &f, value, &(ir_step){IR_MATMUL, 2, 1, inputs, &output});
  }
  return ir_view_permute(&gates, 4, (const uint32_t[]){1, 0, 2, 3});
}

void lower_recurrent(const lowering *node) {
  ir_view inputs[IR_RECURRENT_INPUT_COUNT] = {0}, outputs[IR_RECURRENT_OUTPUT_COUNT] = {0};
  ir_step step = {IR_RECURRENT, IR_RECURRENT_INPUT_COUNT,         IR_RECURRENT_OUTPUT_COUNT, inputs,
                  outputs,      .recurrence = recurrence_of(node)};
  bool lstm = step.recurrence.cell == IR_LSTM;

  ir_view bias = trailing(&node->inputs[BIAS], 2);
  if (ir_view_present(&bias)) {
    uint32_t apart = step.recurrence.linear_before_reset ? node->inputs[RECURRENCE].sizes[3] : 0;
    if (apart) inputs[IR_RECURRENT_BIAS] = ir_view_slice(&bias, 1, bias.sizes[1] - apart, apart);
    bias = emit_summed_bias(node->program, &bias, apart);
  }
  inputs[IR_RECURRENT_GATES] = emit_projection(node, &bias);
  inputs[IR_RECURRENT_WEIGHTS] = trailing(&node->inputs[RECURRENCE], 3);
  inputs[IR_RECURRENT_HIDDEN] = trailing(&node->inputs[HIDDEN_INIT], 3);
  inputs[IR_RECURRENT_LENGTHS] = trailing(&node->inputs[lstm ? LSTM_LENGTHS : LENGTHS], 1);
  outputs[IR_RECURRENT_OUT_SEQUENCE] = node->outputs[0];
  outputs[IR_RECURRENT_OUT_HIDDEN] = trailing(&node->outputs[1], 3);
  if (lstm) {
    inputs[IR_RECURRENT_CELL] = trailing(&node->inputs[LSTM_CELL_INIT], 3);
    inputs[IR_RECURRENT_PEEPHOLE] = trailing(&node->inputs[LSTM_PEEPHOLE], 2);
    outputs[IR_RECURRENT_OUT_CELL] = trailing(&node->outputs[2], 3);
  }
  ir_emit(node->program, &step);
}
