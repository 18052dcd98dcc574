/* Runs the nodes that read only constants. A result is known by what made it, so that graphs with
 * the same weights share it, and share whatever providers pack from it. */
#include "base/hash.h"
#include "core/compile/plan.h"
#include "core/execute/worklist.h"
#include "core/operators/desc.h"

typedef struct derivation {
  pml_guid identity;
  pml_constant *made; /* not yet filled or shared */
  pml_range range;
} derivation;

static void identify_outputs(const plan *self, uint32_t node, derivation *derived) {
  const checked_node *checked = &self->graph.nodes[node];
  pml_execution_flags precision =
      self->compiled->flags &
      (PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION | PML_EXECUTION_ALLOW_REDUCED_PRECISION |
       PML_EXECUTION_DISABLE_META_COMMANDS);
  pml_guid identity = {{'d'}};
  HASH_ADD(&identity, precision);
  HASH_ADD(&identity, self->nodes[node].strict);
  operator_desc_hash(&identity, checked->desc);
  for (uint32_t slot = 0; slot < checked->input_count; slot++) {
    uint32_t input = plan_input(self, node, slot);
    if (input == PML_NONE) continue;
    const pml_constant *constant = self->values[input].constant;
    hash_add(&identity, constant ? &constant->identity : &derived[input].identity, sizeof identity);
  }
  for (uint32_t slot = 0; slot < checked->output_count; slot++) {
    HASH_ADD(&identity, slot);
    derived[self->nodes[node].first_value + slot].identity = identity;
  }
}

/* Decides whether a node must run, given that its readers are decided. */
static pml_status request_outputs(plan *self, uint32_t node, derivation *derived) {
  plan_node *planned = &self->nodes[node];
  planned->runs = false;
  planned->reason = "it reads only constants, and an earlier graph has its result";
  for (uint32_t slot = 0; slot < self->graph.nodes[node].output_count; slot++) {
    plan_value *value = plan_output(self, node, slot);
    derivation *result = &derived[planned->first_value + slot];
    bool read = false, kept = false;
    for (uint32_t i = 0; i < value->reader_count; i++) {
      read |= self->nodes[value->readers[i]].runs;
      kept |= self->nodes[value->readers[i]].phase != PHASE_COMPILE;
    }
    if (!read || (value->constant = constant_find_derived(self->device, &result->identity)))
      continue;
    planned->runs = true;
    if (!kept) continue;
    TRY(constant_create_derived(self->device, &result->identity, value->size, &result->made));
    result->range = host_range(result->made->own_memory, value->size);
    TRY(plan_add_placement(self, &value->destinations,
                           (place){PLACE_FIXED, HOST_DOMAIN, 0, value->size, &result->range}));
  }
  return PML_OK;
}

static pml_status compute(plan *self, derivation *derived) {
  const checked_graph *graph = &self->graph;
  for (uint32_t i = 0; i < graph->node_count; i++)
    if (plan_runs_in(self, graph->order[i], PHASE_COMPILE))
      identify_outputs(self, graph->order[i], derived);
  for (uint32_t i = graph->node_count; i--;)
    if (plan_runs_in(self, graph->order[i], PHASE_COMPILE))
      TRY(request_outputs(self, graph->order[i], derived));
  schedule steps = {0};
  TRY(plan_route(self, PHASE_COMPILE));
  TRY(plan_partition(self, PHASE_COMPILE));
  TRY(plan_schedule(self, PHASE_COMPILE, &steps));
  return worklist_run_once(self->device, &steps, &(frame){0});
}

pml_status plan_fold_constants(plan *self) {
  bool any = false;
  for (uint32_t node = 0; node < self->graph.node_count; node++)
    any |= plan_runs_in(self, node, PHASE_COMPILE);
  if (!any) return PML_OK;
  derivation *derived = ARENA_NEW(&self->pool, derivation, self->value_count);
  TRY(require_allocated(derived));
  pml_status status = compute(self, derived);
  compiled_release_partitions(self->compiled, PHASE_COMPILE);
  for (uint32_t i = 0; i < self->value_count; i++) {
    if (derived[i].made && status == PML_OK)
      self->values[i].constant = constant_share_derived(derived[i].made);
    else
      pml_release(derived[i].made);
  }
  return status;
}
