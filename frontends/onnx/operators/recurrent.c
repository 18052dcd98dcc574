#include "frontends/onnx/operators/activations.h"
#include "frontends/onnx/operators/rules.h"

enum { INPUT, WEIGHT, RECURRENCE, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLE };
enum { SEQUENCE_OUTPUT, HIDDEN_OUTPUT, CELL_OUTPUT, OUTPUT_COUNT };

/* Activations take their parameters from the front of two lists, one for alpha and one for beta. */
static pml_operator_desc gate_activation(mapper *m, const char *name, uint32_t taken[2]) {
  static const char *const lists[] = {"activation_alpha", "activation_beta"};
  const activation *kind = activation_named(name);
  if (!kind) UNSUPPORTED(m, "activation '%s'", name);
  float values[2];
  for (size_t i = 0; i < COUNT_OF(values); i++) {
    const onnx_attribute *list = attribute_of_kind(m, lists[i], ONNX_FLOATS);
    bool given = kind->parameters[i].name && list && taken[i] < list->count;
    values[i] = given ? list->reals[taken[i]++] : kind->parameters[i].fallback;
  }
  pml_alpha_beta_activation_desc *desc = NEW(m, pml_alpha_beta_activation_desc, 1);
  *desc = (pml_alpha_beta_activation_desc){.alpha = values[0], .beta = values[1]};
  return (pml_operator_desc){kind->type, desc};
}

static const pml_operator_desc *gate_activations(mapper *m, uint32_t per_direction,
                                                 uint32_t count) {
  const onnx_attribute *names = attribute_of_kind(m, "activations", ONNX_STRINGS);
  REQUIRE(m, !names || names->count >= count, "it needs %u activations", count);
  pml_operator_desc *descs = NEW(m, pml_operator_desc, count);
  uint32_t taken[2] = {0};
  for (uint32_t i = 0; i < count; i++) {
    const char *usual = per_direction > 1 && i % per_direction == 0 ? "Sigmoid" : "Tanh";
    descs[i] = gate_activation(m, names ? names->strings[i] : usual, taken);
  }
  return descs;
}

/* An optional input at rank 4. With layout 1, the batch axis of data and states comes first. */
static operand *slot_input(mapper *m, uint32_t slot) {
  operand *x = optional_input(m, slot);
  bool has_batch = slot == INPUT || slot == HIDDEN || slot == CELL;
  dims data = input_at(m, INPUT)->shape;
  uint32_t time = (uint32_t)attribute_int(m, "layout", 0);
  if (x) require_exact(m, x->shape, slot == INPUT ? ~AXIS(time) : ALL_AXES);
  if (slot == LENGTHS && (x || data.extents[time])) {
    require_prefix(m, data, AXIS(time));
    true_length steps = length_along(m, data, time);
    x = x ? in_range(m, "length", x, (index_range){EXACTLY(0), steps})
          : broadcast(m, length_scalar(m, PML_INT32, steps), DIMS(data.sizes[1 - time]));
    x = cast(m, x, PML_UINT32);
  }
  if (x && has_batch && attribute_int(m, "layout", 0))
    x = move_axis(m, input_of_rank(m, slot, 3, 3), 0, 1);
  return to_rank(m, x, 4);
}

static void emit_network(mapper *m, pml_operator_type type, pml_recurrent_direction direction,
                         uint32_t direction_count, operand *const *inputs, operand **outputs) {
  uint32_t per_direction = type == PML_OPERATOR_LSTM ? 3 : type == PML_OPERATOR_GRU ? 2 : 1;
  uint32_t count = per_direction * direction_count;
  const pml_operator_desc *activations = gate_activations(m, per_direction, count);
  if (type == PML_OPERATOR_LSTM) {
    pml_lstm_desc desc = {.activation_desc_count = count,
                          .activation_descs = activations,
                          .direction = direction,
                          .clip_threshold = attribute_float(m, "clip", 0),
                          .use_clip_threshold = find_attribute(m, "clip") != NULL,
                          .couple_input_forget = attribute_int(m, "input_forget", 0) != 0};
    emit_outputs(m, type, &desc,
                 OPERANDS(inputs[INPUT], inputs[WEIGHT], inputs[RECURRENCE], inputs[BIAS],
                          inputs[HIDDEN], inputs[CELL], inputs[LENGTHS], inputs[PEEPHOLE]),
                 OUTPUT_COUNT, outputs);
    return;
  }
  /* Each of these descs starts with the fields of the older ones. */
  pml_gru1_desc desc = {.activation_desc_count = count,
                        .activation_descs = activations,
                        .direction = direction,
                        .linear_before_reset = attribute_int(m, "linear_before_reset", 0) != 0,
                        .clip_threshold = attribute_float(m, "clip", 0),
                        .use_clip_threshold = true};
  if (find_attribute(m, "clip"))
    type = type == PML_OPERATOR_GRU ? PML_OPERATOR_GRU1 : PML_OPERATOR_RNN1;
  emit_outputs(m, type, &desc,
               OPERANDS(inputs[INPUT], inputs[WEIGHT], inputs[RECURRENCE], inputs[BIAS],
                        inputs[HIDDEN], inputs[LENGTHS]),
               CELL_OUTPUT, outputs);
}

FLEXIBLE_RULE(map_recurrent) {
  pml_recurrent_direction direction = attribute_choice(m, "direction");
  uint32_t directions = direction == PML_RECURRENT_BIDIRECTIONAL ? 2 : 1;
  operand *inputs[PEEPHOLE + 1], *outputs[OUTPUT_COUNT] = {0};
  for (uint32_t slot = INPUT; slot <= RECURRENCE; slot++) input_of_rank(m, slot, 3, 3);
  for (uint32_t slot = 0; slot < COUNT_OF(inputs); slot++) inputs[slot] = slot_input(m, slot);
  const uint32_t *sizes = inputs[INPUT]->shape.sizes;
  dims state = DIMS(1, directions, sizes[2], inputs[RECURRENCE]->shape.sizes[3]);
  REQUIRE(m, attribute_int(m, "hidden_size", state.sizes[3]) == state.sizes[3],
          "'hidden_size' differs from the weights' %u", state.sizes[3]);
  uint32_t count = variant == PML_OPERATOR_LSTM ? OUTPUT_COUNT : CELL_OUTPUT;
  for (uint32_t slot = 0; slot < count; slot++)
    if (output_is_used(m, slot))
      outputs[slot] = new_operand(
          m, inputs[INPUT]->type,
          slot == SEQUENCE_OUTPUT ? dims_sized(state, 0, size_at(inputs[INPUT]->shape, 1)) : state);
  emit_network(m, variant, direction, directions, inputs, outputs);
  for (uint32_t slot = 0; slot < count; slot++) {
    operand *y = outputs[slot];
    if (y && slot != SEQUENCE_OUTPUT) y = drop_axes(m, y, AXIS(0));
    if (y && attribute_int(m, "layout", 0)) y = move_axis(m, y, y->shape.rank - 2, 0);
    set_output(m, slot, y);
  }
  return NULL;
}

#define NETWORK                                                                                    \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional "     \
  "hidden_size layout@14=0|1 output_sequence@1-6=0|1"

const onnx_rule recurrent_rules[] = {
    {"GRU", 1, 22, "X W R B sequence_lens initial_h", NETWORK " linear_before_reset@3=0|1",
     map_recurrent, PML_OPERATOR_GRU},
    {"LSTM", 1, 22, "X W R B sequence_lens initial_h initial_c P", NETWORK " input_forget=0|1",
     map_recurrent, PML_OPERATOR_LSTM},
    {"RNN", 1, 22, "X W R B sequence_lens initial_h", NETWORK, map_recurrent, PML_OPERATOR_RNN},
    {NULL},
};
