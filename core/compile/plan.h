/* The state of one compilation, and its passes in the order in which they run. */
#ifndef CORE_COMPILE_PLAN_H
#define CORE_COMPILE_PLAN_H

#include "base/lookup.h"
#include "core/compile/compiled.h"
#include "core/compile/setbacks.h"
#include "core/graph_check.h"

typedef struct placement {
  struct placement *next;
  place place;
} placement;

/* A run of bytes: graph inputs first, under their own indices, then every node output. */
typedef struct plan_value {
  uint64_t size;
  uint32_t producer; /* PML_NONE for a graph input */
  phase phase;
  bool is_output;
  uint32_t reader_count;
  uint32_t *readers;       /* nodes, once for each slot */
  pml_constant *constant;  /* retained */
  placement *destinations; /* where its bytes must end up */
  uint32_t local;          /* its number in the partition being built, or PML_NONE */
} plan_value;

typedef struct plan_node {
  uint32_t first_value;
  phase phase;
  bool runs; /* an operator that some output needs */
  bool pinned;
  bool in_place; /* a scatter whose output is bound where its table is */
  bool strict;   /* as PML_NODE_STRICT */
  adapter *adapter;
  const char *reason;
  uint32_t partition; /* within its phase */
  const pml_operator_desc *desc;
} plan_node;

/* An output that is written only after everything else has run. */
typedef struct late_output {
  uint32_t value;
  place place;
} late_output;

typedef struct plan {
  pml_device *device;
  pml_compiled_operator *compiled;
  arena pool; /* released when compilation ends */
  checked_graph graph;
  const uint32_t *preferred_adapters; /* by the application's nodes; may be null */
  bool ports_on_host;                 /* the caller's data is there, and not on the first adapter */
  setbacks *setbacks;                 /* of this attempt and those before */
  uint32_t value_count;
  plan_value *values;
  plan_node *nodes;
  ARENA_LIST(late_output) late_outputs;
  ARENA_LIST(pml_operator *) made_operators; /* retained */
  lookup reason_indices;
  ARENA_LIST(const char *) reasons;
} plan;

/* The value that a slot reads, or PML_NONE. */
static inline uint32_t plan_input(const plan *self, uint32_t node, uint32_t slot) {
  graph_source source = self->graph.nodes[node].inputs[slot];
  return source.node == PML_NONE ? source.slot : self->nodes[source.node].first_value + source.slot;
}

static inline uint32_t plan_origin(const plan *self, uint32_t node) {
  return self->graph.nodes[node].origin;
}

static inline uint32_t plan_preference(const plan *self, uint32_t node) {
  return self->preferred_adapters ? self->preferred_adapters[plan_origin(self, node)] : PML_NONE;
}

static inline plan_value *plan_output(const plan *self, uint32_t node, uint32_t slot) {
  return &self->values[self->nodes[node].first_value + slot];
}

static inline bool plan_runs_in(const plan *self, uint32_t node, phase which) {
  return self->nodes[node].runs && self->nodes[node].phase == which;
}

/* Fills values and nodes, drops what no output needs, and finds each node's phase. */
pml_status plan_analyze(plan *self);

/* Makes and takes apart composites, and analyzes the result. */
pml_status plan_compose(plan *self);

/* Gives each constant node that is read its constant. */
pml_status plan_take_constants(plan *self);

void plan_set_phase(plan *self, uint32_t node, phase which);
uint64_t plan_input_bytes(const plan *self, uint32_t node);
uint64_t plan_output_bytes(const plan *self, uint32_t node);

void plan_mark_strict_nodes(plan *self);

/* The desc as providers see it, in which exactly the weights are marked as owned. */
pml_status plan_node_desc(plan *self, uint32_t node, const pml_operator_desc **out_desc);

pml_status plan_add_placement(plan *self, placement **list, place added);

/* Gives an adapter and a reason to every node of a phase. */
pml_status plan_route(plan *self, phase which);

/* Whether an adapter takes a node. If not, the thread's message has the reason. */
pml_status plan_ask(plan *self, adapter *candidate, uint32_t node, bool *out_supported);
pml_status plan_set_reason(plan *self, uint32_t node, text *reason);

/* Moves routed nodes of the execution to where they are estimated to take less time. */
pml_status plan_move_islands(plan *self);

/* Says in which memory the graph's ports are, and makes that the destination of its outputs. */
pml_status plan_place_ports(plan *self);

/* Moves weight-only nodes to execution where a provider folds them by itself. */
pml_status plan_delegate_weights(plan *self);

/* Runs the compile phase, after which each of its values that is still read has a constant. */
pml_status plan_fold_constants(plan *self);

/* Makes each alias a scatter in place, or a late output. */
pml_status plan_aliases(plan *self, uint32_t count, const pml_alias *aliases);

/* Sets the aliases of a partition that has these nodes, and is otherwise complete. */
pml_status plan_describe_aliases(plan *self, const uint32_t *nodes, pml_partition *desc);

/* Groups the routed nodes of a phase into partitions, and has the providers compile them. A
 * failure that another attempt can avoid is noted in the setbacks. */
pml_status plan_partition(plan *self, phase which);

/* Places the values of a phase and lists its steps. Execution comes before initialization. */
pml_status plan_schedule(plan *self, phase which, schedule *out_schedule);

#endif
