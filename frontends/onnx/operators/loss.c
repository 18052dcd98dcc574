#include "frontends/onnx/operators/rules.h"

/* `scores` are {batch, class, ...}, and input 1 names a class for each other position. */
static operand *negative_log_likelihood(mapper *m, operand *scores) {
  enum { MEAN, SUM, NONE };
  uint32_t reduction = attribute_choice(m, "reduction");
  operand *target = input_of_rank(m, 1, 1, PML_MAX_RANK), *ignored = NULL;
  operand *zero = scalar_of(m, scores->type, 0),
          *weights = filled(m, scores->type, target->shape, 1);
  const onnx_attribute *ignore_index = attribute_of_kind(m, "ignore_index", ONNX_INT);
  if (ignore_index) {
    operand *index = constant(m, PML_INT64, NO_DIMS, ignore_index->integers);
    target = cast(m, target, PML_INT64);
    ignored = binary(m, OP(LOGICAL_EQUALS), target, index);
    target = where(m, ignored, scalar_of(m, PML_INT64, 0), target);
  }
  in_range(m, "class", target, either_end(m, scores->shape, 1));
  operand *picked = gather_elements(m, scores, 1, insert_axis(m, target, 1));
  operand *loss = unary(m, OP(NEGATE), drop_axes(m, picked, AXIS(1)));
  if (optional_input(m, 2)) {
    weights = gather(m, reshape(m, input_at(m, 2), DIMS(scores->shape.sizes[1])), 0, target);
    loss = binary(m, OP(MULTIPLY), loss, weights);
  }
  if (ignored) {
    loss = where(m, ignored, zero, loss);
    weights = where(m, ignored, zero, weights);
  }
  if (reduction == NONE) return loss;
  axis_set all = AXES_FROM(0, target->shape.rank);
  operand *total = reduce(m, PML_REDUCE_SUM, widen(m, loss), all);
  if (reduction == MEAN)
    total = binary(m, OP(DIVIDE), total, reduce(m, PML_REDUCE_SUM, widen(m, weights), all));
  return cast(m, drop_axes(m, total, all), scores->type);
}

RULE(map_negative_log_likelihood) {
  return negative_log_likelihood(m, input_of_rank(m, 0, 2, PML_MAX_RANK));
}

RULE(map_softmax_cross_entropy) {
  operand *scores = input_of_rank(m, 0, 2, PML_MAX_RANK);
  scores = softmax(m, ACTIVATION(LOG_SOFTMAX1), scores, AXIS(1));
  set_output(m, 1, scores);
  return negative_log_likelihood(m, scores);
}

const onnx_rule loss_rules[] = {
    {"NegativeLogLikelihoodLoss", 12, 22, "input target weight",
     "ignore_index reduction=mean|sum|none", map_negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", 12, 13, "scores labels weights",
     "ignore_index reduction=mean|sum|none", map_softmax_cross_entropy},
    {NULL},
};
