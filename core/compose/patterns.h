/* Each tries to rewrite the graph at one node, which is needed at execution. True if it did. */
#ifndef CORE_COMPOSE_PATTERNS_H
#define CORE_COMPOSE_PATTERNS_H

#include "core/compose/match.h"

/* These round in other places than their operators do, so the root must not be strict. */
bool compose_attention(rewriter *graph, uint32_t root);
bool compose_normalization(rewriter *graph, uint32_t root);
bool compose_gelu(rewriter *graph, uint32_t root);
bool fold_into_weights(rewriter *graph, uint32_t root);

/* followers.c: the root becomes a part of the node that it reads. */
bool absorb_scale_or_bias(rewriter *graph, uint32_t root);
bool absorb_activation(rewriter *graph, uint32_t root);
bool absorb_copy(rewriter *graph, uint32_t root);

/* The slots of a scale and a bias in an operator that has them, or else 0. */
typedef struct affine_slots {
  uint32_t scale, bias;
} affine_slots;
affine_slots affine_slots_of(pml_operator_type type);

/* The field, if the operator has one that is not an array. */
const pml_field_schema *fused_activation_field(pml_operator_type type);

/* The axis of a product's output along which its bias varies. */
uint32_t channel_axis_of(const proposal *product);

/* Whether a view repeats along every other axis. */
bool varies_only_along(const ir_view *view, uint32_t axis);

/* Gives a product this bias, which has the sizes of its output. */
void set_bias(proposal *product, graph_tensor bias);

/* pieces.c */
bool take_apart(rewriter *graph, uint32_t root);

#endif
