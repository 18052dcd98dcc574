/* Routing by cost. An island is a set of connected nodes on one adapter. It moves whole to the
 * adapter on which it is estimated to take least time, with the copies across its border. */
#include "base/numeric.h"
#include "core/compile/cost.h"
#include "core/compile/plan.h"

/* A smaller gain is within the error of the estimates, and may not pay for another partition. */
enum { LEAST_GAIN_NS = 5000 };

typedef struct crossing {
  uint32_t domain; /* of the far side */
  bool inward;
  uint64_t size;
} crossing;

typedef struct island {
  plan *plan;
  adapter *adapter;
  uint32_t number;         /* counted from 1 */
  uint32_t *node_islands;  /* the last island that each node was in */
  uint32_t *value_islands; /* the last that each value was found to enter */
  uint32_t *members, count;
  ARENA_LIST(crossing) border; /* the first two are all inputs and all outputs of the graph */
} island;

enum { GRAPH_INPUTS, GRAPH_OUTPUTS };

static bool is_member(const island *self, uint32_t node) {
  return self->node_islands[node] == self->number;
}

static void add_member(island *self, uint32_t node) {
  self->node_islands[node] = self->number;
  self->members[self->count++] = node;
}

static void start_island(island *self, uint32_t node) {
  self->adapter = self->plan->nodes[node].adapter;
  self->number++;
  self->count = 0;
  add_member(self, node);
}

static void add_if_alongside(island *self, uint32_t node) {
  if (node != PML_NONE && !is_member(self, node) && plan_runs_in(self->plan, node, PHASE_EXECUTE) &&
      self->plan->nodes[node].adapter == self->adapter)
    add_member(self, node);
}

static void grow(island *self) {
  const plan *planned = self->plan;
  for (uint32_t next = 0; next < self->count; next++) {
    uint32_t node = self->members[next];
    const checked_node *checked = &planned->graph.nodes[node];
    for (uint32_t slot = 0; slot < checked->input_count; slot++)
      add_if_alongside(self, checked->inputs[slot].node);
    for (uint32_t slot = 0; slot < checked->output_count; slot++) {
      const plan_value *value = plan_output(planned, node, slot);
      for (uint32_t i = 0; i < value->reader_count; i++) add_if_alongside(self, value->readers[i]);
    }
  }
}

static pml_status add_crossing(island *self, crossing added) {
  return ARENA_PUSH(&self->plan->pool, &self->border, added) ? PML_OK : fail_out_of_memory();
}

static void add_port(island *self, uint32_t side, uint64_t size) {
  self->border.items[side].size = saturating_add(self->border.items[side].size, size);
}

static pml_status add_inputs(island *self, uint32_t node) {
  const plan *planned = self->plan;
  for (uint32_t slot = 0; slot < planned->graph.nodes[node].input_count; slot++) {
    uint32_t index = plan_input(planned, node, slot);
    if (index == PML_NONE || self->value_islands[index] == self->number) continue;
    self->value_islands[index] = self->number;
    const plan_value *value = &planned->values[index];
    if (value->phase != PHASE_EXECUTE) continue;
    if (value->producer == PML_NONE)
      add_port(self, GRAPH_INPUTS, value->size);
    else if (!is_member(self, value->producer))
      TRY(add_crossing(self, (crossing){adapter_domain(planned->nodes[value->producer].adapter),
                                        true, value->size}));
  }
  return PML_OK;
}

static pml_status add_outputs(island *self, uint32_t node) {
  const plan *planned = self->plan;
  for (uint32_t slot = 0; slot < planned->graph.nodes[node].output_count; slot++) {
    const plan_value *value = plan_output(planned, node, slot);
    bool reached[DOMAIN_COUNT] = {0};
    if (value->is_output) add_port(self, GRAPH_OUTPUTS, value->size);
    for (uint32_t i = 0; i < value->reader_count; i++) {
      uint32_t domain = adapter_domain(planned->nodes[value->readers[i]].adapter);
      if (is_member(self, value->readers[i]) || reached[domain]) continue;
      reached[domain] = true;
      TRY(add_crossing(self, (crossing){domain, false, value->size}));
    }
  }
  return PML_OK;
}

/* An adapter that was asked for is not made to pay for reaching the caller's data. */
static pml_status find_border(island *self) {
  const plan *planned = self->plan;
  uint32_t ports = planned->ports_on_host && !self->adapter->named
                       ? HOST_DOMAIN
                       : adapter_domain(planned->device->adapters);
  self->border.count = 0;
  TRY(add_crossing(self, (crossing){ports, true}));
  TRY(add_crossing(self, (crossing){ports, false}));
  for (uint32_t i = 0; i < self->count; i++) {
    TRY(add_inputs(self, self->members[i]));
    TRY(add_outputs(self, self->members[i]));
  }
  return PML_OK;
}

typedef struct estimate {
  double nodes, copies;
} estimate;

/* A provider itself is asked only about nodes that it is known to support. */
static estimate estimate_on(const island *self, const adapter *runner, bool supported) {
  const plan *planned = self->plan;
  estimate total = {0};
  for (uint32_t i = 0; i < self->count; i++) {
    const pml_operator_desc *desc = planned->nodes[self->members[i]].desc;
    if (supported)
      total.nodes += node_estimate(runner, desc, planned->compiled->flags);
    else if (!estimates_its_nodes(runner))
      total.nodes += default_node_estimate(runner, desc);
  }
  uint32_t near = expected_domain(runner);
  for (const crossing *each = self->border.items; each < self->border.items + self->border.count;
       each++)
    if (each->size)
      total.copies += transfer_estimate(planned->device, each->inward ? each->domain : near,
                                        each->inward ? near : each->domain, each->size);
  return total;
}

/* A named adapter loses work to save copies, but never to a faster device. */
static double gain_of(const island *self, estimate here, estimate there) {
  double faster = here.nodes - there.nodes;
  return here.copies - there.copies + (self->adapter->named ? MIN(faster, 0) : faster);
}

static bool can_move(const island *self) {
  for (uint32_t i = 0; i < self->count; i++) {
    const plan_node *member = &self->plan->nodes[self->members[i]];
    if (member->pinned || (self->adapter->named && is_heavy(member->desc))) return false;
  }
  return true;
}

static pml_status takes_all(const island *self, adapter *candidate, bool *out_supported) {
  *out_supported = true;
  for (uint32_t i = 0; *out_supported && i < self->count; i++)
    TRY(plan_ask(self->plan, candidate, self->members[i], out_supported));
  return PML_OK;
}

static pml_status move_to(island *self, adapter *target, estimate here, estimate there) {
  text reason = {.allocator = self->plan->pool.allocator};
  text_format(&reason,
              "%s supports it, but would cost more: an estimated %.3g us and %.3g us of copies for "
              "%u node%s, against %.3g us and %.3g us",
              self->adapter->name, here.nodes / 1000, here.copies / 1000, self->count,
              self->count == 1 ? "" : "s", there.nodes / 1000, there.copies / 1000);
  pml_status status = PML_OK;
  for (uint32_t i = 0; status == PML_OK && i < self->count; i++) {
    self->plan->nodes[self->members[i]].adapter = target;
    status = plan_set_reason(self->plan, self->members[i], &reason);
  }
  text_release(&reason);
  return status;
}

/* Asking an adapter may load its plugin, so that is done only if it promises a gain. */
static pml_status move_if_cheaper(island *self) {
  if (!can_move(self)) return PML_OK;
  TRY(find_border(self));
  pml_device *device = self->plan->device;
  const estimate here = estimate_on(self, self->adapter, true);
  estimate best = here;
  adapter *target = NULL;
  double gain = LEAST_GAIN_NS;
  for (adapter *each = device->adapters; each < device->adapters + device->adapter_count; each++) {
    if (each == self->adapter || gain_of(self, here, estimate_on(self, each, false)) <= gain)
      continue;
    bool supported;
    TRY(takes_all(self, each, &supported));
    estimate there = supported ? estimate_on(self, each, true) : here;
    if (gain_of(self, here, there) <= gain) continue;
    gain = gain_of(self, here, there);
    best = there;
    target = each;
  }
  return target ? move_to(self, target, here, best) : PML_OK;
}

pml_status plan_move_islands(plan *self) {
  const checked_graph *graph = &self->graph;
  island found = {self, .node_islands = ARENA_NEW(&self->pool, uint32_t, graph->node_count),
                  .value_islands = ARENA_NEW(&self->pool, uint32_t, self->value_count),
                  .members = ARENA_NEW(&self->pool, uint32_t, graph->node_count)};
  if (self->pool.failed) return fail_out_of_memory();
  const pml_operator_desc *desc;
  for (uint32_t node = 0; node < graph->node_count; node++)
    if (plan_runs_in(self, node, PHASE_EXECUTE)) TRY(plan_node_desc(self, node, &desc));
  /* Only a provider can know that one node is slow for it. */
  for (uint32_t i = 0; i < graph->node_count; i++) {
    uint32_t node = graph->order[i];
    if (!plan_runs_in(self, node, PHASE_EXECUTE) || !estimates_its_nodes(self->nodes[node].adapter))
      continue;
    start_island(&found, node);
    if (!found.adapter->named) TRY(move_if_cheaper(&found));
  }
  for (uint32_t i = 0, singles = found.number; i < graph->node_count; i++) {
    uint32_t node = graph->order[i];
    if (!plan_runs_in(self, node, PHASE_EXECUTE) || found.node_islands[node] > singles) continue;
    start_island(&found, node);
    grow(&found);
    TRY(move_if_cheaper(&found));
  }
  return PML_OK;
}

/* Ports are on the first adapter, unless most of their bytes would only pass through it. */
static uint32_t choose_port_domain(const plan *self) {
  uint32_t first = adapter_domain(self->device->adapters);
  double bytes[DOMAIN_COUNT] = {0};
  for (uint32_t i = 0; self->ports_on_host && first != HOST_DOMAIN && i < self->value_count; i++) {
    const plan_value *value = &self->values[i];
    if (value->phase != PHASE_EXECUTE) continue;
    if (value->is_output)
      bytes[adapter_domain(self->nodes[value->producer].adapter)] += (double)value->size;
    for (uint32_t j = 0; value->producer == PML_NONE && j < value->reader_count; j++)
      bytes[adapter_domain(self->nodes[value->readers[j]].adapter)] += (double)value->size;
  }
  return bytes[HOST_DOMAIN] > bytes[first] ? HOST_DOMAIN : first;
}

pml_status plan_place_ports(plan *self) {
  uint32_t domain = self->compiled->port_domain = choose_port_domain(self);
  for (uint32_t i = self->graph.output_count; i--;) {
    graph_source source = self->graph.outputs[i].source;
    if (source.node == PML_NONE) continue;
    plan_value *value = plan_output(self, source.node, source.slot);
    TRY(plan_add_placement(self, &value->destinations,
                           (place){PLACE_OUTPUT, domain, i, value->size}));
  }
  return PML_OK;
}
