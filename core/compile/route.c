/* Which adapter runs each node, and why. */
#include "base/numeric.h"
#include "core/compile/plan.h"
#include "core/operators/desc.h"

/* Constants this small are folded by the core, so that providers can read them as literals. */
enum { LITERAL_BYTES = 4096 };

/* Most nodes share their reason with others. */
pml_status plan_set_reason(plan *self, uint32_t node, text *reason) {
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

pml_status plan_ask(plan *self, adapter *candidate, uint32_t node, bool *out_supported) {
  const pml_operator_desc *desc;
  TRY(plan_node_desc(self, node, &desc));
  const char *failed = setback_on(self->setbacks, candidate, plan_origin(self, node), REMEDY_MOVE);
  pml_status status = failed ? pml_fail(PML_ERROR_UNSUPPORTED, "%s", failed)
                             : adapter_supports(candidate, desc, self->compiled->flags);
  *out_supported = status == PML_OK;
  return status == PML_ERROR_UNSUPPORTED ? PML_OK : status;
}

static pml_status try_preferred(plan *self, uint32_t node, text *declined) {
  uint32_t position = plan_preference(self, node);
  if (position == PML_NONE) return PML_OK;
  if (position >= self->device->adapter_count)
    return fail_invalid("it prefers adapter %u, and the device has %u", position,
                        self->device->adapter_count);
  adapter *preferred = &self->device->adapters[position];
  TRY(plan_ask(self, preferred, node, &self->nodes[node].pinned));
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
                      setbacks_of(self->setbacks, plan_origin(self, node), REMEDY_MOVE), declined,
                      &planned->adapter);
    TRY(status == PML_ERROR_UNSUPPORTED
            ? setbacks_final_status(self->setbacks, plan_origin(self, node))
            : status);
  }
  bool placed = planned->pinned && planned->phase == PHASE_EXECUTE;
  text_append(reason, placed ? "the application placed it there" : when[planned->phase]);
  if (declined->size) text_format(reason, " (%s)", text_string(declined));
  const char *cut =
      setback_on(self->setbacks, planned->adapter, plan_origin(self, node), REMEDY_CUT);
  if (cut)
    text_format(reason, "; it starts a partition, since together with earlier nodes %s", cut);
  return declined->failed ? fail_out_of_memory() : plan_set_reason(self, node, reason);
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
  return can_move ? plan_move_islands(self) : PML_OK;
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
    uint32_t preferred = plan_preference(self, node);
    if (!planned->runs || planned->phase == PHASE_EXECUTE || makes_literal(self, node) ||
        (preferred != PML_NONE && preferred != taker->position) ||
        !is_read_only_at_execution(self, node))
      continue;
    bool supported;
    TRY(plan_ask(self, taker, node, &supported));
    if (!supported) continue;
    plan_set_phase(self, node, PHASE_EXECUTE);
    planned->adapter = taker;
    planned->reason = "it reads only weights, so its provider runs it once";
  }
  return PML_OK;
}
