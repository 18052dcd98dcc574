/* Which adapter runs each node, and why. */
#include "base/numeric.h"
#include "core/compile/plan.h"
#include "core/operators/desc.h"

enum {
  /* The wait that comes with a copy between domains, as the bytes that could move meanwhile. */
  TRANSFER_LATENCY_BYTES = 1 << 18,
  /* Bytes of light work that a slower adapter does in the time that one byte takes to cross. */
  WORK_PER_TRANSFERRED_BYTE = 2,
  /* Constants this small are folded by the core, so that providers can read them as literals. */
  LITERAL_BYTES = 4096
};

/* Most nodes share their reason with others. */
static pml_status set_reason(plan *self, uint32_t node, text *reason) {
  if (reason->failed) return fail_out_of_memory();
  uint32_t index = lookup_find(&self->reason_indices, reason->bytes, reason->size);
  if (index == PML_NONE) {
    const char *kept = arena_copy_string(&self->compiled->pool, text_string(reason));
    index = self->reasons.count;
    if (!kept || !ARENA_PUSH(&self->pool, &self->reasons, kept) ||
        !lookup_set(&self->reason_indices, &self->pool, reason->bytes, reason->size, index))
      return fail_out_of_memory();
  }
  self->nodes[node].reason = self->reasons.items[index];
  return PML_OK;
}

/* Declining is an answer here, and its reason is left in the thread's message. */
static pml_status ask(plan *self, adapter *candidate, uint32_t node, bool *out_supported) {
  const pml_operator_desc *desc;
  TRY(plan_node_desc(self, node, &desc));
  const char *failed = setback_on(self->setbacks, candidate, node, REMEDY_MOVE);
  pml_status status = failed ? pml_fail(PML_ERROR_UNSUPPORTED, "%s", failed)
                             : adapter_supports(candidate, desc, self->compiled->flags);
  *out_supported = status == PML_OK;
  return status == PML_ERROR_UNSUPPORTED ? PML_OK : status;
}

static pml_status try_preferred(plan *self, uint32_t node, text *declined) {
  uint32_t position = self->preferred_adapters ? self->preferred_adapters[node] : PML_NONE;
  if (position == PML_NONE) return PML_OK;
  if (position >= self->device->adapter_count)
    return fail_invalid("it prefers adapter %u, and the device has %u", position,
                        self->device->adapter_count);
  adapter *preferred = &self->device->adapters[position];
  TRY(ask(self, preferred, node, &self->nodes[node].pinned));
  if (self->nodes[node].pinned)
    self->nodes[node].adapter = preferred;
  else
    text_format(declined, "%s, which was preferred: %s", preferred->name, pml_error_message());
  return PML_OK;
}

static pml_status route_node(plan *self, uint32_t node, text *declined, text *reason) {
  static const char *const when[] = {
      [PHASE_COMPILE] = "it reads only constants, so it ran once at compilation",
      [PHASE_INITIALIZE] = "it reads only weights, so it runs once at initialization",
      [PHASE_EXECUTE] = "the first adapter that supports it"};
  plan_node *planned = &self->nodes[node];
  TRY(try_preferred(self, node, declined));
  if (!planned->pinned) {
    const pml_operator_desc *desc;
    TRY(plan_node_desc(self, node, &desc));
    pml_device_kind favoured = planned->phase == PHASE_COMPILE ? PML_DEVICE_KIND_CPU : 0;
    pml_status status =
        adapters_find(self->device, desc, self->compiled->flags, favoured,
                      setbacks_of(self->setbacks, node, REMEDY_MOVE), declined, &planned->adapter);
    TRY(status == PML_ERROR_UNSUPPORTED ? setbacks_final_status(self->setbacks, node) : status);
  }
  bool placed = planned->pinned && planned->phase == PHASE_EXECUTE;
  text_append(reason, placed ? "the application placed it there" : when[planned->phase]);
  if (declined->size) text_format(reason, " (%s)", text_string(declined));
  const char *cut = setback_on(self->setbacks, planned->adapter, node, REMEDY_CUT);
  if (cut)
    text_format(reason, "; it starts a partition, since together with earlier nodes %s", cut);
  return declined->failed ? fail_out_of_memory() : set_reason(self, node, reason);
}

/* Connected nodes on one adapter. */
typedef struct island {
  plan *plan;
  adapter *adapter;
  bool *visited;
  uint32_t *members, count;
  bool movable;
  uint64_t work;                 /* bytes written */
  uint64_t border[DOMAIN_COUNT]; /* the cost of its edges to each domain, were they to cross */
  adapter *neighbours[DOMAIN_COUNT];
} island;

static bool is_light(const plan *self, uint32_t node) {
  pml_operator_family family = pml_operator_schema_of(self->graph.nodes[node].desc->type)->family;
  return family != PML_FAMILY_CONVOLUTION && family != PML_FAMILY_GEMM &&
         family != PML_FAMILY_RECURRENT && family != PML_FAMILY_ATTENTION;
}

/* `other` is PML_NONE for the caller's buffers. */
static void follow_edge(island *self, uint32_t other, uint64_t size) {
  adapter *far =
      other == PML_NONE ? self->plan->device->adapters : self->plan->nodes[other].adapter;
  if (other != PML_NONE && far == self->adapter) {
    if (!self->visited[other]) self->members[self->count++] = other;
    self->visited[other] = true;
    return;
  }
  uint32_t domain = adapter_domain(far);
  self->border[domain] =
      saturating_add(self->border[domain], saturating_add(size, TRANSFER_LATENCY_BYTES));
  if (!self->neighbours[domain]) self->neighbours[domain] = far;
}

static void explore(island *self, uint32_t node) {
  const plan *planned = self->plan;
  self->movable &= is_light(planned, node) && !planned->nodes[node].pinned;
  self->work = saturating_add(self->work, plan_output_bytes(planned, node));
  for (uint32_t slot = 0; slot < planned->graph.nodes[node].input_count; slot++) {
    uint32_t index = plan_input(planned, node, slot);
    if (index != PML_NONE && planned->values[index].phase == PHASE_EXECUTE)
      follow_edge(self, planned->values[index].producer, planned->values[index].size);
  }
  for (uint32_t slot = 0; slot < planned->graph.nodes[node].output_count; slot++) {
    const plan_value *value = plan_output(planned, node, slot);
    for (uint32_t i = 0; i < value->reader_count; i++)
      follow_edge(self, value->readers[i], value->size);
    if (value->is_output) follow_edge(self, PML_NONE, value->size);
  }
}

static pml_status move_if_cheaper(island *self, text *reason) {
  uint32_t own = adapter_domain(self->adapter), best = own;
  for (uint32_t domain = 0; domain < DOMAIN_COUNT; domain++)
    if (self->border[domain] > self->border[best]) best = domain;
  uint64_t saved = self->border[best] - self->border[own];
  if (!self->movable || saturating_multiply(saved, WORK_PER_TRANSFERRED_BYTE) <= self->work)
    return PML_OK;
  adapter *target = self->neighbours[best];
  bool supported = true;
  for (uint32_t i = 0; supported && i < self->count; i++)
    TRY(ask(self->plan, target, self->members[i], &supported));
  if (!supported) return PML_OK;
  text_format(reason, "%s supports it, but the copies there and back would cost more than it saves",
              self->adapter->name);
  for (uint32_t i = 0; i < self->count; i++) {
    self->plan->nodes[self->members[i]].adapter = target;
    TRY(set_reason(self->plan, self->members[i], reason));
  }
  return PML_OK;
}

static pml_status dissolve_light_islands(plan *self) {
  bool *visited = ARENA_NEW(&self->pool, bool, self->graph.node_count);
  uint32_t *members = ARENA_NEW(&self->pool, uint32_t, self->graph.node_count);
  if (!visited || !members) return fail_out_of_memory();
  for (uint32_t i = 0; i < self->graph.node_count; i++) {
    uint32_t node = self->graph.order[i];
    if (visited[node] || !plan_runs_in(self, node, PHASE_EXECUTE)) continue;
    island found = {self, self->nodes[node].adapter, visited, members, .movable = true};
    follow_edge(&found, node, 0);
    for (uint32_t next = 0; next < found.count; next++) explore(&found, members[next]);
    text reason = {.allocator = self->pool.allocator};
    pml_status status = move_if_cheaper(&found, &reason);
    text_release(&reason);
    TRY(status);
  }
  return PML_OK;
}

/* A model's layers repeat their descs, and asking a provider about one can take as long as
 * compiling it. `known` has the first node with each. Routes that depend on more than a desc are
 * not shared. */
static pml_status route_as_before(plan *self, uint32_t node, lookup *known, bool *out_routed) {
  *out_routed = false;
  if (self->preferred_adapters || self->setbacks->reasons[REMEDY_MOVE] ||
      self->setbacks->reasons[REMEDY_CUT])
    return PML_OK;
  const pml_operator_desc *desc;
  TRY(plan_node_desc(self, node, &desc));
  pml_guid key = {0};
  operator_desc_hash(&key, desc);
  uint32_t first = lookup_find(known, &key, sizeof key);
  if (first == PML_NONE)
    return lookup_set(known, &self->pool, &key, sizeof key, node) ? PML_OK : fail_out_of_memory();
  self->nodes[node].adapter = self->nodes[first].adapter;
  self->nodes[node].reason = self->nodes[first].reason;
  *out_routed = true;
  return PML_OK;
}

pml_status plan_route(plan *self, phase which) {
  lookup known = {0};
  for (uint32_t i = 0; i < self->graph.node_count; i++) {
    uint32_t node = self->graph.order[i];
    if (!plan_runs_in(self, node, which)) continue;
    bool routed;
    TRY(route_as_before(self, node, &known, &routed));
    if (routed) continue;
    text declined = {.allocator = self->pool.allocator}, reason = declined;
    pml_status status = route_node(self, node, &declined, &reason);
    text_release(&declined);
    text_release(&reason);
    if (status != PML_OK)
      return fail_within(status, "%s", graph_node_label(&self->graph, node).text);
  }
  bool can_move = which == PHASE_EXECUTE && self->device->adapter_count > 1;
  return can_move ? dissolve_light_islands(self) : PML_OK;
}

/* Null unless one adapter has every node of the execution. */
static adapter *only_adapter(const plan *self) {
  adapter *found = NULL;
  for (uint32_t node = 0; node < self->graph.node_count; node++) {
    if (!plan_runs_in(self, node, PHASE_EXECUTE)) continue;
    if (found && found != self->nodes[node].adapter) return NULL;
    found = self->nodes[node].adapter;
  }
  return found;
}

static bool is_read_only_at_execution(const plan *self, uint32_t node) {
  for (uint32_t slot = 0; slot < self->graph.nodes[node].output_count; slot++) {
    const plan_value *value = plan_output(self, node, slot);
    for (uint32_t i = 0; i < value->reader_count; i++)
      if (self->nodes[value->readers[i]].phase != PHASE_EXECUTE) return false;
  }
  return true;
}

static bool makes_literal(const plan *self, uint32_t node) {
  bool has_cpu = false;
  for (uint32_t i = 0; i < self->device->adapter_count; i++)
    has_cpu |= self->device->adapters[i].ranked_kind == PML_DEVICE_KIND_CPU;
  return has_cpu && self->nodes[node].phase == PHASE_COMPILE &&
         saturating_add(plan_input_bytes(self, node), plan_output_bytes(self, node)) <=
             LITERAL_BYTES;
}

pml_status plan_delegate_weights(plan *self) {
  const pml_provider_flags needed = PML_PROVIDER_WHOLE_PARTITIONS | PML_PROVIDER_FOLDS_WEIGHTS;
  adapter *taker = only_adapter(self);
  if (!taker || (taker->table->flags & needed) != needed) return PML_OK;
  /* Across a cut, they would run at every execution. */
  if (self->setbacks->reasons[REMEDY_CUT]) return PML_OK;
  for (uint32_t i = self->graph.node_count; i--;) {
    uint32_t node = self->graph.order[i];
    plan_node *planned = &self->nodes[node];
    uint32_t preferred = self->preferred_adapters ? self->preferred_adapters[node] : PML_NONE;
    if (!planned->runs || planned->phase == PHASE_EXECUTE || makes_literal(self, node) ||
        (preferred != PML_NONE && preferred != taker->position) ||
        !is_read_only_at_execution(self, node))
      continue;
    bool supported;
    TRY(ask(self, taker, node, &supported));
    if (!supported) continue;
    plan_set_phase(self, node, PHASE_EXECUTE);
    planned->adapter = taker;
    planned->reason = "it reads only weights, so its provider runs it once";
  }
  return PML_OK;
}
