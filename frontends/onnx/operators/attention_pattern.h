/* Attention as exporters spell it out: softmax(scale * q x k' + mask) x v. */
#ifndef ONNX_OPERATORS_ATTENTION_PATTERN_H
#define ONNX_OPERATORS_ATTENTION_PATTERN_H

#include "frontends/onnx/mapping/operand.h"

/* The product of `weights` and `value` as one Attention operator, or null. The nodes that made them
 * stay in the graph, and are dropped there unless something else reads them. */
operand *recognize_attention(mapper *m, operand *weights, operand *value);

#endif
