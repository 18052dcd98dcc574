#include "frontends/onnx/operators/rules.h"

#include <string.h>

static const onnx_rule *const families[] = {
    element_wise_rules,  shape_rules,           generation_rules,   movement_rules,
    indexing_rules,      matrix_rules,          convolution_rules,  reduction_rules,
    normalization_rules, pooling_rules,         quantization_rules, resize_rules,
    recurrent_rules,     attention_rules,       einsum_rules,       loss_rules,
    control_rules,       sampling_rules,        signal_rules,       microsoft_rules,
    blockwise_rules,     fused_rules,           sequence_rules,     random_rules,
    packing_rules,       other_attention_rules, gram_rules};

operand *plus_input(mapper *m, operand *x, uint32_t slot) {
  return optional_input(m, slot) ? binary(m, OP(ADD), x, input_at(m, slot)) : x;
}

const onnx_rule *rule_named(const char *name) {
  for (size_t family = 0; family < COUNT_OF(families); family++)
    for (const onnx_rule *rule = families[family]; rule->name; rule++)
      if (!strcmp(rule->name, name)) return rule;
  return NULL;
}
