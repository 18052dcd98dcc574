/* What a rule understands of a node. Anything else is refused by name, never ignored.
 *
 * A rule lists its inputs and its attributes as words, with spaces between them:
 *
 *   axis            in every opset
 *   axes@18         from opset 18 on
 *   axes@1-17       in opsets 1 to 17
 *   mode=edge|wrap  an integer or a string with only these values; see attribute_choice
 *   to=TYPE         an integer that stands for a type
 *   parts...        any number of inputs
 *   -               an input that must be omitted */
#ifndef ONNX_OPERATORS_SIGNATURE_H
#define ONNX_OPERATORS_SIGNATURE_H

#include "frontends/onnx/description.h"

/* The phrase for one thing that a rule does not understand. Empty if there is none. */
typedef struct gap {
  char text[128];
} gap;

/* Each of these takes a node that has a rule. */
gap opset_gap(const onnx_node *node);
gap input_gap(const onnx_node *node);

/* `value` is the attribute called `name`, or what that refers to. A reference has no value yet. */
gap attribute_gap(const onnx_node *node, const char *name, const onnx_attribute *value);

/* The position of a value among those listed for the attribute, or PML_NONE. */
uint32_t listed_position(const onnx_node *node, const char *name, const char *value);

#endif
