/* Groups routed nodes into few partitions with no cycle among them, and compiles those. */
#include "base/numeric.h"
#include "core/compile/plan.h"
#include "core/loader/instance.h"

typedef struct node_state {
  uint32_t waiting;  /* input slots whose producers have no group yet */
  uint32_t switches; /* the most changes of adapter on a path from here on */
  uint32_t group;
  uint32_t next; /* in its ready list, and then in its group */
} node_state;

typedef struct grouping {
  plan *plan;
  phase phase;
  node_state *states;
  uint32_t group_count;
  struct ready_list {
    uint32_t first, switches;
  } ready[DEVICE_MAX_ADAPTERS];
} grouping;

static void make_ready(grouping *self, uint32_t node) {
  struct ready_list *list = &self->ready[self->plan->nodes[node].adapter->position];
  self->states[node].next = list->first;
  *list = (struct ready_list){node, MAX(list->switches, self->states[node].switches)};
}

static void visit_readers(grouping *self, uint32_t node,
                          void (*visit)(grouping *self, uint32_t node, uint32_t reader)) {
  for (uint32_t slot = 0; slot < self->plan->graph.nodes[node].output_count; slot++) {
    const plan_value *value = plan_output(self->plan, node, slot);
    for (uint32_t i = 0; i < value->reader_count; i++)
      if (plan_runs_in(self->plan, value->readers[i], self->phase))
        visit(self, node, value->readers[i]);
  }
}

static void count_edge(grouping *self, uint32_t node, uint32_t reader) {
  bool changes = self->plan->nodes[node].adapter != self->plan->nodes[reader].adapter;
  self->states[node].switches =
      MAX(self->states[node].switches, self->states[reader].switches + changes);
  self->states[reader].waiting++;
}

static void complete_edge(grouping *self, uint32_t node, uint32_t reader) {
  (void)node;
  if (!--self->states[reader].waiting) make_ready(self, reader);
}

/* Each group is all that one adapter can run before it must wait for another. The adapter with the
 * most changes still ahead goes first, which for two adapters gives the fewest groups. */
static void assign_groups(grouping *self) {
  const checked_graph *graph = &self->plan->graph;
  for (uint32_t i = 0; i < DEVICE_MAX_ADAPTERS; i++) self->ready[i].first = PML_NONE;
  for (uint32_t i = graph->node_count; i--;)
    if (plan_runs_in(self->plan, graph->order[i], self->phase))
      visit_readers(self, graph->order[i], count_edge);
  for (uint32_t node = 0; node < graph->node_count; node++)
    if (plan_runs_in(self->plan, node, self->phase) && !self->states[node].waiting)
      make_ready(self, node);
  for (;; self->group_count++) {
    struct ready_list *best = NULL;
    for (struct ready_list *list = self->ready;
         list < self->ready + self->plan->device->adapter_count; list++)
      if (list->first != PML_NONE && (!best || list->switches > best->switches)) best = list;
    if (!best) return;
    for (uint32_t node; (node = best->first) != PML_NONE;) {
      best->first = self->states[node].next;
      self->states[node].group = self->group_count;
      visit_readers(self, node, complete_edge);
    }
    best->switches = 0;
  }
}

/* One partition under construction. */
typedef struct assembly {
  plan *plan;
  phase phase;
  const uint32_t *nodes;
  uint32_t node_count;
  partition *made;
  uint32_t *values; /* the plan's number for each of the partition's */
  bool by_slot;
} assembly;

static void add_value(assembly *self, uint32_t value) {
  uint32_t local = self->made->desc.value_count++;
  self->values[local] = value;
  if (value != PML_NONE) self->plan->values[value].local = local;
}

static bool is_inside(const assembly *self, uint32_t node) {
  const plan *planned = self->plan;
  return node != PML_NONE && plan_runs_in(planned, node, self->phase) &&
         planned->nodes[node].partition == planned->nodes[self->nodes[0]].partition;
}

static bool leaves_partition(const assembly *self, const plan_value *value) {
  for (uint32_t i = 0; i < value->reader_count; i++)
    if (self->plan->nodes[value->readers[i]].runs && !is_inside(self, value->readers[i]))
      return true;
  return value->is_output;
}

static void add_inputs(assembly *self, uint32_t node) {
  const plan *planned = self->plan;
  for (uint32_t slot = 0; slot < planned->graph.nodes[node].input_count; slot++) {
    uint32_t index = plan_input(planned, node, slot);
    if (self->by_slot || (index != PML_NONE && planned->values[index].local == PML_NONE &&
                          !is_inside(self, planned->values[index].producer)))
      add_value(self, index);
  }
}

static void add_outputs(assembly *self, uint32_t node, bool internal) {
  for (uint32_t slot = 0; slot < self->plan->graph.nodes[node].output_count; slot++) {
    const plan_value *value = plan_output(self->plan, node, slot);
    if (self->by_slot ? !internal : value->size && leaves_partition(self, value) != internal)
      add_value(self, value->size ? (uint32_t)(value - self->plan->values) : PML_NONE);
  }
}

static pml_status number_values(assembly *self) {
  pml_partition *desc = &self->made->desc;
  uint64_t slots = 0;
  for (uint32_t i = 0; i < self->node_count; i++) {
    const checked_node *node = &self->plan->graph.nodes[self->nodes[i]];
    slots += (uint64_t)node->input_count + node->output_count;
  }
  TRY(require_allocated(self->values = ARENA_NEW(&self->plan->pool, uint32_t, slots)));
  for (uint32_t i = 0; i < self->node_count; i++) add_inputs(self, self->nodes[i]);
  desc->input_count = desc->value_count;
  for (uint32_t i = 0; i < self->node_count; i++) add_outputs(self, self->nodes[i], false);
  desc->output_count = desc->value_count - desc->input_count;
  for (uint32_t i = 0; i < self->node_count; i++) add_outputs(self, self->nodes[i], true);
  self->made->values = self->values;

  uint64_t *sizes = ARENA_NEW(&self->plan->compiled->pool, uint64_t, desc->value_count);
  TRY(require_allocated(desc->value_sizes = sizes));
  for (uint32_t i = 0; i < desc->value_count; i++)
    if (self->values[i] != PML_NONE) sizes[i] = self->plan->values[self->values[i]].size;
  return PML_OK;
}

/* What runs only once gets its inputs as variables, so that no provider packs or keeps them. */
static pml_partition_input describe_input(const assembly *self, uint32_t index) {
  pml_partition_input input = {sizeof input, PML_INPUT_ABSENT};
  if (index == PML_NONE) return input;
  const plan_value *value = &self->plan->values[index];
  if (self->phase != PHASE_EXECUTE || value->phase == PHASE_EXECUTE)
    input.kind = PML_INPUT_VARIABLE;
  else if (value->phase == PHASE_INITIALIZE)
    input.kind = PML_INPUT_OWNED;
  else
    input = (pml_partition_input){sizeof input, PML_INPUT_CONSTANT, value->constant,
                                  value->constant->data, value->constant->id};
  return input;
}

static pml_status describe_inputs(assembly *self) {
  pml_compiled_operator *compiled = self->plan->compiled;
  partition *made = self->made;
  uint32_t count = made->desc.input_count;
  pml_partition_input *inputs = ARENA_NEW(&compiled->pool, pml_partition_input, count);
  const pml_partition_input **pointers =
      ARENA_NEW(&compiled->pool, const pml_partition_input *, count);
  made->info.input_uses = ARENA_NEW(&compiled->pool, pml_input_use, count);
  if (!inputs || !pointers || !made->info.input_uses) return fail_out_of_memory();
  made->desc.inputs = pointers;
  for (uint32_t i = 0; i < count; i++) {
    inputs[i] = describe_input(self, self->values[i]);
    pointers[i] = &inputs[i];
    made->info.input_uses[i] = PML_USE_AT_EXECUTION;
    if (!inputs[i].constant) continue;
    TRY(constant_lease(inputs[i].constant, &inputs[i].constant));
    pml_status status = compiled_retain(compiled, inputs[i].constant);
    pml_release(inputs[i].constant);
    TRY(status);
  }
  return PML_OK;
}

static pml_status describe_node(assembly *self, uint32_t node, pml_partition_node *out_node) {
  plan *planned = self->plan;
  const checked_node *checked = &planned->graph.nodes[node];
  uint32_t inputs = checked->input_count, count = inputs + checked->output_count;
  uint32_t *slots = ARENA_NEW(&planned->compiled->pool, uint32_t, count);
  TRY(require_allocated(slots));
  for (uint32_t slot = 0; slot < count; slot++) {
    uint32_t value = slot < inputs ? plan_input(planned, node, slot)
                                   : planned->nodes[node].first_value + slot - inputs;
    slots[slot] = value == PML_NONE ? PML_NONE : planned->values[value].local;
    if (self->by_slot && slots[slot] != PML_NONE) slots[slot] = slot;
  }
  const checked_node *host = &planned->graph.nodes[graph_host_of(&planned->graph, checked->origin)];
  *out_node = (pml_partition_node){sizeof *out_node,
                                   host->origin,
                                   planned->compiled->routes[host->origin].name,
                                   NULL,
                                   inputs,
                                   checked->output_count,
                                   slots,
                                   slots + inputs,
                                   planned->nodes[node].strict ? PML_NODE_STRICT : 0,
                                   host->covered ? host->covered : &out_node->index,
                                   host->covered ? host->covered_count : 1};
  TRY(plan_node_desc(planned, node, &out_node->desc));
  return out_node->desc == checked->desc ? compiled_retain(planned->compiled, checked->op) : PML_OK;
}

static pml_status describe_nodes(assembly *self) {
  arena *pool = &self->plan->compiled->pool;
  pml_partition_node *nodes = ARENA_NEW(pool, pml_partition_node, self->node_count);
  const pml_partition_node **pointers =
      ARENA_NEW(pool, const pml_partition_node *, self->node_count);
  if (!nodes || !pointers) return fail_out_of_memory();
  self->made->desc.nodes = pointers;
  for (uint32_t i = 0; i < self->node_count; i++) {
    pointers[i] = &nodes[i];
    TRY(describe_node(self, self->nodes[i], &nodes[i]));
  }
  return PML_OK;
}

static pml_status describe_partition(assembly *self) {
  plan *planned = self->plan;
  pml_compiled_operator *compiled = planned->compiled;
  partition_list *list = &compiled->partitions[self->phase];
  for (uint32_t i = 0; i < self->node_count; i++)
    planned->nodes[self->nodes[i]].partition = list->count;
  self->made = ARENA_NEW(&compiled->pool, partition, 1);
  if (!self->made || !ARENA_PUSH(&compiled->pool, list, self->made)) return fail_out_of_memory();
  pml_execution_flags flags = compiled->flags;
  if (self->phase != PHASE_EXECUTE) flags &= ~(uint32_t)PML_EXECUTION_PROFILE;
  adapter *owner = planned->nodes[self->nodes[0]].adapter;
  *self->made = (partition){owner,
                            {owner->abi->partition_size, flags & owner->abi->execution_flags,
                             .node_count = self->node_count},
                            {sizeof(pml_executable_info)}};
  TRY(number_values(self));
  TRY(describe_inputs(self));
  TRY(describe_nodes(self));
  TRY(plan_describe_aliases(planned, self->nodes, &self->made->desc));
  for (uint32_t i = 0; i < self->made->desc.value_count; i++)
    if (self->values[i] != PML_NONE) planned->values[self->values[i]].local = PML_NONE;
  return PML_OK;
}

/* Nodes of one adapter, in the graph's order. Any span of a group can be a partition. */
typedef struct span {
  plan *plan;
  phase phase;
  const uint32_t *nodes;
  uint32_t count;
} span;

static span part_of(span whole, uint32_t first, uint32_t count) {
  return (span){whole.plan, whole.phase, whole.nodes + first, count};
}

static adapter *owner_of(span self) {
  return self.plan->nodes[self.nodes[0]].adapter;
}

static bool takes_single_nodes(const adapter *owner) {
  return !(owner->table->flags & PML_PROVIDER_WHOLE_PARTITIONS);
}

static pml_status name_failure(span self, pml_status status) {
  return fail_within(adapter_result(owner_of(self), status), "%s%s",
                     self.count > 1 ? "the partition that starts at " : "",
                     graph_node_label(&self.plan->graph, self.nodes[0]).text);
}

static void remove_partition(span self) {
  compiled_release_last_partition(self.plan->compiled, self.phase);
  for (uint32_t i = 0; i < self.count; i++) self.plan->nodes[self.nodes[i]].partition = PML_NONE;
}

/* The provider's own status goes to `out_status`. */
static pml_status describe_and_compile(span self, pml_status *out_status) {
  const adapter *owner = owner_of(self);
  assembly parts = {self.plan, self.phase, self.nodes, self.count,
                    .by_slot = takes_single_nodes(owner)};
  TRY(describe_partition(&parts));
  *out_status = saved_compile(parts.made);
  parts.made->compiled = *out_status == PML_OK;
  return PML_OK;
}

/* A provider's failure that can be planned around goes to `out_failure`, and adds nothing. */
static pml_status add_partition(span self, failure *out_failure) {
  const adapter *owner = owner_of(self);
  pml_status status = PML_OK;
  *out_failure = (failure){PML_OK};
  TRY(describe_and_compile(self, &status));
  if (storage_can_retry(self.plan->device, status)) {
    remove_partition(self);
    TRY(describe_and_compile(self, &status));
  }
  if (status == PML_OK) return PML_OK;
  if (!setbacks_can_recover(self.plan->setbacks, owner, status)) return name_failure(self, status);
  remove_partition(self);
  return setbacks_keep_failure(self.plan->setbacks, status, out_failure);
}

/* How many of the first nodes compile together, and why one more does not. Doubling and then
 * halving keeps the cost near that of the nodes found. */
static pml_status find_good_start(span self, uint32_t *out_count, failure *out_failure) {
  uint32_t good = 0, bad = PML_NONE;
  while (good < self.count && bad - good > 1) {
    uint32_t more = bad == PML_NONE ? MIN(MAX(good, 1), self.count - good) : (bad - good) / 2;
    span tried = part_of(self, 0, good + more);
    failure found;
    TRY(add_partition(tried, &found));
    if (found.status == PML_OK) {
      remove_partition(tried);
      good = tried.count;
    } else {
      *out_failure = found;
      bad = tried.count;
    }
  }
  *out_count = good;
  return PML_OK;
}

/* What the core has made of the application's nodes is undone before any of them moves. */
static pml_status add_remedy(span self, uint32_t index, remedy needed, failure cause) {
  const checked_graph *graph = &self.plan->graph;
  const checked_node *node = &graph->nodes[self.nodes[index]];
  if (!node->rewritten || cause.status == PML_ERROR_OUT_OF_MEMORY)
    return setbacks_add(self.plan->setbacks, owner_of(self), node->origin, needed, cause);
  const checked_node *host = &graph->nodes[graph_host_of(graph, node->origin)];
  for (uint32_t i = 0; i < host->covered_count; i++)
    TRY(setbacks_add(self.plan->setbacks, owner_of(self), host->covered[i], REMEDY_AS_WRITTEN,
                     cause));
  return PML_OK;
}

/* Only a node that fails alone moves. A lack of memory is no one node's fault, so then all do. */
static pml_status find_remedies(span self, failure cause) {
  bool all_move = self.count == 1 || cause.status == PML_ERROR_OUT_OF_MEMORY;
  for (uint32_t at = 0, good = 0; at < self.count; at += MAX(good, 1)) {
    bool follows_good = good > 0;
    failure with_earlier = cause;
    if (!all_move) TRY(find_good_start(part_of(self, at, self.count - at), &good, &cause));
    if (!good)
      TRY(add_remedy(self, at, REMEDY_MOVE, cause));
    else if (follows_good)
      TRY(add_remedy(self, at, REMEDY_CUT, with_earlier));
  }
  return PML_OK;
}

static pml_status recover(span self, failure cause) {
  const adapter *owner = owner_of(self);
  instance_log(device_instance(self.plan->device), PML_LOG_WARNING,
               "routing anew the partition of provider '%s' that starts at %s, since %s",
               owner->name, graph_node_label(&self.plan->graph, self.nodes[0]).text, cause.reason);
  TRY(find_remedies(self, cause));
  return setbacks_blame(self.plan->setbacks, owner, cause);
}

static bool starts_partition(span group, uint32_t index) {
  const adapter *owner = owner_of(group);
  return takes_single_nodes(owner) ||
         setback_on(group.plan->setbacks, owner, plan_origin(group.plan, group.nodes[index]),
                    REMEDY_CUT);
}

/* Goes on after a failure, so that one attempt finds them all. */
static pml_status add_group(span group, bool *any_failed) {
  for (uint32_t first = 0, end = 1; end <= group.count; end++) {
    if (end < group.count && !starts_partition(group, end)) continue;
    span part = part_of(group, first, end - first);
    failure found;
    TRY(add_partition(part, &found));
    if (found.status != PML_OK) TRY(recover(part, found));
    *any_failed |= found.status != PML_OK;
    first = end;
  }
  return PML_OK;
}

pml_status plan_partition(plan *self, phase which) {
  const checked_graph *graph = &self->graph;
  uint32_t count = 0;
  for (uint32_t node = 0; node < graph->node_count; node++) {
    if (!plan_runs_in(self, node, which)) continue;
    self->nodes[node].partition = PML_NONE;
    count++;
  }
  if (!count) return PML_OK;
  grouping groups = {self, which, ARENA_NEW(&self->pool, node_state, graph->node_count)};
  TRY(require_allocated(groups.states));
  assign_groups(&groups);

  /* Within a group, nodes keep the graph's order. */
  uint32_t *firsts = ARENA_NEW(&self->pool, uint32_t, groups.group_count);
  uint32_t *members = ARENA_NEW(&self->pool, uint32_t, count);
  if (!firsts || !members) return fail_out_of_memory();
  for (uint32_t group = 0; group < groups.group_count; group++) firsts[group] = PML_NONE;
  for (uint32_t i = graph->node_count; i--;) {
    node_state *state = &groups.states[graph->order[i]];
    if (!plan_runs_in(self, graph->order[i], which)) continue;
    state->next = firsts[state->group];
    firsts[state->group] = graph->order[i];
  }
  bool any_failed = false;
  for (uint32_t group = 0; group < groups.group_count; group++) {
    uint32_t size = 0;
    for (uint32_t node = firsts[group]; node != PML_NONE; node = groups.states[node].next)
      members[size++] = node;
    TRY(add_group((span){self, which, members, size}, &any_failed));
  }
  self->setbacks->retry = any_failed;
  return any_failed ? PML_ERROR_PROVIDER : PML_OK;
}
