/* Rules map ONNX's operators. Each family's file ends in a table of them. */
#ifndef ONNX_OPERATORS_RULES_H
#define ONNX_OPERATORS_RULES_H

#include "frontends/onnx/mapping/attributes.h"
#include "frontends/onnx/mapping/compose.h"

typedef enum rule_trait {
  /* Even from constants, its results are made once in each run, and not again by each reader. */
  NEVER_FIXED = 1,
  TAKES_ANY_VALUE = 2 /* a sequence or an empty optional too */
} rule_trait;

typedef struct onnx_rule {
  const char *name; /* null ends a table */
  /* The opsets that brought the oldest and the newest definition that it follows. */
  uint32_t first_version, last_version;
  const char *inputs, *attributes; /* all that it understands, as signature.h says */
  /* Returns the first output, or null after giving it to set_output like the rest. */
  operand *(*map)(mapper *m, uint32_t variant);
  uint32_t variant; /* tells apart the operators that share a function */
  uint32_t traits;
} onnx_rule;

/* Starts the function of a rule, which sees only exact axes. */
#define RULE(name)                                                                                 \
  FLEXIBLE_RULE(name##_exactly);                                                                   \
  FLEXIBLE_RULE(name) {                                                                            \
    require_exact_inputs(m, 0);                                                                    \
    return name##_exactly(m, variant);                                                             \
  }                                                                                                \
  FLEXIBLE_RULE(name##_exactly)

/* The same for one that is right for flexible axes too (extents.h). It gives its result their
 * extents, and never takes a capacity for a length. */
#define FLEXIBLE_RULE(name)                                                                        \
  static operand *name(mapper *m, __attribute__((unused)) uint32_t variant)

extern const onnx_rule attention_rules[], blockwise_rules[], control_rules[], convolution_rules[],
    einsum_rules[], element_wise_rules[], fused_rules[], generation_rules[], indexing_rules[],
    loss_rules[], matrix_rules[], microsoft_rules[], movement_rules[], normalization_rules[],
    pooling_rules[], quantization_rules[], recurrent_rules[], reduction_rules[], resize_rules[],
    sampling_rules[], gram_rules[], other_attention_rules[], packing_rules[], random_rules[],
    sequence_rules[], shape_rules[], signal_rules[];

/* For any operator that a provider claims by its domain and its name. */
extern const onnx_rule custom_rule;

/* `x`, plus the input in a slot if that is there. */
operand *plus_input(mapper *m, operand *x, uint32_t slot);

/* Null if there is none. Outside ONNX's own domain, a name starts with its domain and a dot. */
const onnx_rule *rule_named(const char *name);

#endif
