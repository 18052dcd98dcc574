/* Outputs that share their memory with an input. Such an output is written last of all, unless a
 * provider can update the input where it lies. */
#include "core/compile/plan.h"
#include "core/operators/tensor.h"

static bool can_scatter_in_place(const plan *self, uint32_t input, const plan_value *output) {
  const plan_node *node = &self->nodes[output->producer];
  const pml_operator_desc *desc = node->desc;
  return (desc->type == PML_OPERATOR_SCATTER_ELEMENTS || desc->type == PML_OPERATOR_SCATTER_ND) &&
         (node->adapter->table->flags & PML_PROVIDER_SCATTERS_IN_PLACE) &&
         adapter_domain(node->adapter) == adapter_domain(self->device->adapters) &&
         plan_input(self, output->producer, 0) == input && self->values[input].reader_count == 1 &&
         !output->destinations->next &&
         tensor_same_layout(pml_operator_desc_input(desc, 0)->desc,
                            pml_operator_desc_output(desc, 0)->desc);
}

static pml_status postpone(plan *self, plan_value *value, uint32_t output) {
  placement **link = &value->destinations;
  while ((*link)->place.position != output) link = &(*link)->next;
  late_output added = {(uint32_t)(value - self->values), (*link)->place};
  *link = (*link)->next;
  return ARENA_PUSH(&self->pool, &self->late_outputs, added) ? PML_OK : fail_out_of_memory();
}

pml_status plan_aliases(plan *self, uint32_t count, const pml_alias *aliases) {
  for (uint32_t i = 0; i < count; i++) {
    graph_source source = self->graph.outputs[aliases[i].output].source;
    if (source.node == PML_NONE || !self->values[aliases[i].input].reader_count) continue;
    plan_value *value = plan_output(self, source.node, source.slot);
    if (can_scatter_in_place(self, aliases[i].input, value))
      self->nodes[source.node].in_place = true;
    else
      TRY(postpone(self, value, aliases[i].output));
  }
  return PML_OK;
}

pml_status plan_describe_aliases(plan *self, const uint32_t *nodes, pml_partition *desc) {
  ARENA_LIST(pml_alias) found = {0};
  for (uint32_t i = 0; i < desc->node_count; i++) {
    if (!self->nodes[nodes[i]].in_place) continue;
    pml_alias added = {desc->nodes[i]->inputs[0], desc->nodes[i]->outputs[0] - desc->input_count};
    if (!ARENA_PUSH(&self->compiled->pool, &found, added)) return fail_out_of_memory();
  }
  desc->aliases = found.items;
  desc->alias_count = found.count;
  return PML_OK;
}
