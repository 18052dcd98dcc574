/* The inputs, outputs and attributes of the node being mapped. */
#ifndef ONNX_MAPPING_ATTRIBUTES_H
#define ONNX_MAPPING_ATTRIBUTES_H

#include "frontends/onnx/mapping/mapper.h"

static inline int64_t opset_of(const mapper *m) {
  return m->call->node->opset;
}

static inline uint32_t input_count_of(const mapper *m) {
  return m->call->node->input_count;
}

static inline uint32_t output_count_of(const mapper *m) {
  return m->call->node->info.output_count;
}

operand *optional_input(const mapper *m, uint32_t slot);
operand *input_at(mapper *m, uint32_t slot);
operand *input_of_rank(mapper *m, uint32_t slot, uint32_t lowest, uint32_t highest);

/* For messages, of an input that is there. */
const char *input_name(const mapper *m, uint32_t slot);

/* Keeps the axes of all inputs from `first` on exact. */
void require_exact_inputs(mapper *m, uint32_t first);

/* An input of one element, as a known operand of rank 0. */
operand *known_scalar(mapper *m, uint32_t slot);

bool output_is_used(const mapper *m, uint32_t slot);

/* Ignores a slot that the node lacks. */
void set_output(mapper *m, uint32_t slot, operand *value);

/* Null if absent. */
const onnx_attribute *attribute_of_kind(mapper *m, const char *name, onnx_attribute_kind kind);
const onnx_attribute *required_attribute(mapper *m, const char *name, onnx_attribute_kind kind);

int64_t attribute_int(mapper *m, const char *name, int64_t fallback);
float attribute_float(mapper *m, const char *name, float fallback);

/* From 1 to INT32_MAX. A fallback of 0 makes it required. */
uint32_t attribute_positive(mapper *m, const char *name, uint32_t fallback);

/* An attribute in ONNX's numbering of types. A fallback of 0 makes it required. */
element_type attribute_type(mapper *m, const char *name, element_type fallback);

/* The position of a string among those that the rule lists, of which the first is the default. */
uint32_t attribute_choice(mapper *m, const char *name);

typedef struct integers {
  uint32_t count;
  const int64_t *items; /* null if absent */
} integers;

/* Many lists began as attributes and became inputs, so this takes whichever is there. `name` may be
 * null, and `slot` PML_NONE. */
integers optional_integers(mapper *m, const char *name, uint32_t slot);
integers required_integers(mapper *m, const char *name, uint32_t slot);

/* The same for a list that may hold lengths. */
typedef struct length_list {
  uint32_t count;
  const true_length *items;
} length_list;
length_list required_lengths(mapper *m, const char *name, uint32_t slot);

/* Axes count from the end if negative. */
uint32_t checked_axis(mapper *m, int64_t axis, uint32_t rank);
uint32_t attribute_axis(mapper *m, int64_t fallback, const operand *x);
axis_set checked_axes(mapper *m, integers axes, uint32_t rank);

/* The `count` distinct axes that a list names or, if it is absent, the first ones. */
void ordered_axes(mapper *m, integers axes, uint32_t count, uint32_t rank,
                  uint32_t out_axes[PML_MAX_RANK]);

/* Transpose's, which reverses the axes if it is absent. */
void attribute_permutation(mapper *m, uint32_t rank, uint32_t out_axes[PML_MAX_RANK]);

dims dims_from(mapper *m, integers sizes);
dims dims_from_lengths(mapper *m, length_list sizes);

#endif
