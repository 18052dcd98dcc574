/* A test case: operators in dependency order, joined by values, and how to bind and run them. */
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H

#include <portml/portml.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/text.h"
#include "conformance/allocate.h"
#include "conformance/content.h"

typedef enum value_kind {
  VALUE_VARIABLE,
  VALUE_OWNED,
  VALUE_CONSTANT,
  VALUE_SHARED_CONSTANT,
  VALUE_RESULT /* written by a node */
} value_kind;

extern const char *const value_kind_names[VALUE_RESULT + 1];

/* A run of bytes. Each node that reads it gives it a type and a shape of its own. */
typedef struct test_value {
  value_kind kind;
  pml_data_type type; /* of the elements that fill it */
  uint64_t size;
  uint32_t offset; /* where it is bound, past a multiple of BINDING_PERIOD */
  bool is_output;
  uint32_t alias;  /* 0, or a number that a variable shares with the output that takes its place */
  content content; /* for a result, literals state the right answer */
} test_value;

enum { BINDING_PERIOD = 256 };

typedef struct test_node {
  const pml_operator_desc *desc;
  uint32_t input_count, output_count;
  uint32_t *inputs, *outputs; /* a value per slot; PML_NONE where the tensor is absent */
  uint32_t adapter;           /* preferred, or PML_NONE */
} test_node;

typedef struct test_case {
  ARENA_LIST(test_value) values;
  ARENA_LIST(test_node) nodes;
  pml_execution_flags flags;
  bool lone;         /* its one node is compiled as an operator, not as a graph */
  uint32_t in_place; /* the input that a lone operator overwrites, or PML_NONE */
  bool one_buffer;   /* inputs and outputs are ranges of a single buffer */
  uint32_t runs;
} test_case;

static inline uint64_t value_element_count(const test_value *value) {
  return saturating_multiply(value->size, 8) / data_type_bits(value->type);
}

static inline bool value_is_constant(const test_value *value) {
  return value->kind == VALUE_CONSTANT || value->kind == VALUE_SHARED_CONSTANT;
}

/* A node with no value in any slot. */
test_node node_create(arena *pool, const pml_operator_desc *desc);

/* Null where the tensor is absent. */
const pml_buffer_tensor_desc *node_input(const test_node *node, uint32_t slot);
const pml_buffer_tensor_desc *node_output(const test_node *node, uint32_t slot);

/* Counts the inputs, and then the outputs. */
static inline const pml_buffer_tensor_desc *node_tensor(const test_node *node, uint32_t index) {
  return index < node->input_count ? node_input(node, index)
                                   : node_output(node, index - node->input_count);
}

static inline uint32_t *node_value(const test_node *node, uint32_t index) {
  return index < node->input_count ? &node->inputs[index]
                                   : &node->outputs[index - node->input_count];
}

/* A line for each node, with every field. */
void case_describe(const test_case *test, const char *indent, text *out);

/* "{2,3,4}" */
void describe_list(text *out, uint32_t count, const uint32_t *items);

#endif
