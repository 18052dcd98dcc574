/* Edits a checked graph before it is routed, and asks adapters about the nodes that it would make.
 *
 * A new node takes the place of the one whose output it now writes, so readers need no change. The
 * nodes that nothing reads any more are then part of it. Running out of memory sets `status`, and
 * makes every later proposal fail. */
#ifndef CORE_COMPOSE_REWRITER_H
#define CORE_COMPOSE_REWRITER_H

#include "base/numeric.h"
#include "base/view.h"
#include "core/compile/plan.h"
#include "core/operators/field.h"

#define ELEMENT_WISE(name) PML_OPERATOR_ELEMENT_WISE_##name

/* Elements of a value. It is absent if zeroed. The view's buffer and offset are 0. */
typedef struct graph_tensor {
  graph_source source;
  ir_view view;
  uint64_t bytes; /* of the whole value */
} graph_tensor;

/* A node with one output, which may not exist yet. The tensors in `fields` are ignored. */
enum { MOST_PROPOSED_INPUTS = 10 };
typedef struct proposal {
  pml_operator_type type;
  graph_tensor output, inputs[MOST_PROPOSED_INPUTS];
  desc_storage fields;
} proposal;

typedef struct node_facts {
  uint32_t readers; /* slots of needed nodes, and graph outputs */
  bool weight;      /* it is known before execution */
  bool strict;
} node_facts;

typedef struct rewriter {
  plan *plan; /* as analyzed before any edit */
  ARENA_LIST(checked_node) nodes;
  ARENA_LIST(node_facts) facts;
  lookup answers;
  bool changed;
  pml_status status;
} rewriter;

static inline const pml_operator_desc *rewriter_desc(const rewriter *self, uint32_t node) {
  return self->nodes.items[node].desc;
}

static inline bool graph_tensor_present(const graph_tensor *tensor) {
  return ir_view_present(&tensor->view);
}

static inline graph_tensor graph_tensor_as(graph_tensor tensor, ir_view view) {
  tensor.view = view;
  return tensor;
}

graph_tensor rewriter_input(const rewriter *self, uint32_t node, uint32_t slot);
graph_tensor rewriter_output(const rewriter *self, uint32_t node);
bool rewriter_is_weight(const rewriter *self, const graph_tensor *tensor);

/* A dense output for a new node. */
graph_tensor dense_like(const ir_view *view);

/* False for a node with several outputs or with arrays of tensors. */
bool rewriter_restate(const rewriter *self, uint32_t node, proposal *out_proposal);

/* These add a node on behalf of `root`, which nothing reads yet, and give its output. That is
 * absent if the proposal is not valid. `data` must live as long as the plan. */
graph_tensor rewriter_add(rewriter *self, uint32_t root, const proposal *wanted);
graph_tensor rewriter_add_constant(rewriter *self, uint32_t root, const void *data, ir_view view);

/* The last node that was added takes the place of `root`. */
void rewriter_replace(rewriter *self, uint32_t root);

/* Forgets the nodes that were added since there were `count`. */
void rewriter_discard(rewriter *self, uint32_t count);

/* The adapters in the order in which routing asks them for `root`; null after the last. `turn`
 * starts at 0. */
adapter *rewriter_next_adapter(const rewriter *self, uint32_t root, uint32_t *turn);

bool rewriter_takes(rewriter *self, adapter *candidate, uint32_t node);

/* The first adapter that takes a node, or null. */
adapter *rewriter_first_taker(rewriter *self, uint32_t node);

/* Whether a node may become part of what replaces `root`, which can be itself. */
bool rewriter_can_join(const rewriter *self, uint32_t root, uint32_t node);

/* Relu and Clip give the same bits whether their input is rounded first or not. */
static inline bool commutes_with_rounding(pml_operator_type activation) {
  return activation == PML_OPERATOR_ACTIVATION_RELU || activation == ELEMENT_WISE(CLIP) ||
         activation == ELEMENT_WISE(CLIP1);
}

#endif
