/* The mapper walks a description and adds each node to a builder, by the node's rule.
 *
 * All that it makes lives in its arena or its builder. So a failure simply jumps back to map_model,
 * and rules need no error paths. */
#ifndef ONNX_MAPPING_MAPPER_H
#define ONNX_MAPPING_MAPPER_H

#include <setjmp.h>

#include "frontends/onnx/mapping/bounds.h"
#include "frontends/onnx/model.h"

#define OP(name) PML_OPERATOR_ELEMENT_WISE_##name
#define ACTIVATION(name) PML_OPERATOR_ACTIVATION_##name

/* A node being mapped. Absent inputs are null. */
typedef struct call {
  const onnx_node *node;
  struct scope *scope;
  operand **inputs;
  operand **outputs;
} call;

/* Initialize the first group of fields, and zero the rest. */
struct mapper {
  pml_onnx_model *model;
  const pml_onnx_tensor *inputs; /* with data where the variant is specialized on it */
  const void *const *answers;    /* the elements of each operand that was `wanted` before */
  uint32_t answer_count;

  /* Where mapping succeeds, it gives either the outputs or an operand whose elements it needs. */
  operand **outputs;
  operand *wanted;
  pml_builder *builder; /* has an input for each that is neither empty nor known, in order */
  pending_checks pending;

  arena pool;
  jmp_buf escape;
  pml_status status;
  const call *call;
  operand **input_operands;
  uint32_t depth, work, answers_used;
};

pml_status map_model(mapper *m);
void mapper_release(mapper *m);

/* Like pml_fail, with a message that names the node. */
pml_status fail_at(const onnx_node *node, pml_status status, const char *format, ...)
    PML_PRINTF(3, 4);

/* Ends mapping, and leaves the message as it is. */
_Noreturn void escape(mapper *m, pml_status status);

/* Fails with a message that names the current node. */
_Noreturn void refuse(mapper *m, pml_status status, const char *format, ...) PML_PRINTF(3, 4);
#define REQUIRE(m, condition, ...)                                                                 \
  ((condition) ? (void)0 : refuse(m, PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__))

/* The text names what is not supported. */
#define UNSUPPORTED(m, ...) refuse(m, PML_ERROR_UNSUPPORTED, __VA_ARGS__)

void check_status(mapper *m, pml_status status);
void *allocated(mapper *m, void *memory);
#define NEW(m, type, count) ((type *)allocated(m, ARENA_NEW(&(m)->pool, type, count)))

/* Makes sure that x->data is there. If it is not, mapping stops, to start again once it can be. */
operand *known(mapper *m, operand *x);

/* Maps a graph attribute of the current node, whose values it can see, and returns its outputs. */
operand **map_subgraph(mapper *m, const onnx_graph *graph, uint32_t count, operand *const *inputs);

/* The node's name or, if it has none, its first output's. */
const char *node_label(const onnx_node *node);

/* The current node's attribute, or null. */
const onnx_attribute *find_attribute(const mapper *m, const char *name);

#endif
