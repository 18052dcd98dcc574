/* Restates a graph in the operators that its adapters are best served by, before it is routed.
 * Groups of nodes become composites where an adapter takes those, and a composite falls apart for
 * one that takes only its pieces. Each sweep is linear in the graph. */
#include "base/data_type.h"
#include "core/compose/patterns.h"

static bool compose_group(rewriter *graph, uint32_t root) {
  const pml_operator_desc *desc = rewriter_desc(graph, root);
  if (graph->facts.items[root].strict || !data_type_is_float(pml_operator_desc_data_type(desc)))
    return false;
  switch (desc->type) {
    case PML_OPERATOR_GEMM: return compose_attention(graph, root);
    case ELEMENT_WISE(IDENTITY):
      if (!((const pml_element_wise_identity_desc *)desc->desc)->scale_bias) return false;
      return compose_gelu(graph, root) || fold_into_weights(graph, root);
    case ELEMENT_WISE(MULTIPLY):
    case ELEMENT_WISE(DIVIDE):
      return compose_gelu(graph, root) || compose_normalization(graph, root) ||
             fold_into_weights(graph, root);
    default: return compose_normalization(graph, root) || fold_into_weights(graph, root);
  }
}

static bool absorb_follower(rewriter *graph, uint32_t root) {
  return absorb_scale_or_bias(graph, root) || absorb_activation(graph, root);
}

static void sweep(rewriter *graph, bool (*rewrite)(rewriter *graph, uint32_t root), bool backward) {
  const checked_graph *written = &graph->plan->graph;
  for (uint32_t i = 0; i < written->node_count && graph->status == PML_OK; i++) {
    uint32_t node = written->order[backward ? written->node_count - 1 - i : i];
    if (graph->facts.items[node].readers && rewriter_can_join(graph, node, node))
      rewrite(graph, node);
  }
}

static pml_status start(rewriter *graph) {
  plan *planned = graph->plan;
  const checked_graph *written = &planned->graph;
  node_facts *facts = ARENA_NEW(&planned->pool, node_facts, written->node_count);
  TRY(require_allocated(facts));
  for (uint32_t node = 0; node < written->node_count; node++) {
    facts[node] =
        (node_facts){0, planned->nodes[node].phase != PHASE_EXECUTE, planned->nodes[node].strict};
    for (uint32_t slot = 0; slot < written->nodes[node].output_count; slot++) {
      const plan_value *value = plan_output(planned, node, slot);
      facts[node].readers += value->reader_count + value->is_output;
    }
  }
  graph->nodes.items = written->nodes;
  graph->facts.items = facts;
  graph->nodes.count = graph->nodes.capacity = graph->facts.count = graph->facts.capacity =
      written->node_count;
  return PML_OK;
}

/* Points each of the application's nodes at the one that does its work, and lists them there. */
static pml_status list_covered_nodes(plan *self) {
  checked_graph *graph = &self->graph;
  checked_node *nodes = graph->nodes;
  for (uint32_t i = graph->written_count; i--;) {
    checked_node *node = &nodes[graph->order[i]];
    if (node->host != PML_NONE) node->host = graph_host_of(graph, node->host);
    nodes[graph_host_of(graph, graph->order[i])].covered_count++;
  }
  for (uint32_t node = 0; node < graph->written_count; node++) {
    checked_node *host = &nodes[graph_host_of(graph, node)];
    if (!host->covered) {
      TRY(require_allocated(host->covered =
                                ARENA_NEW(&self->compiled->pool, uint32_t, host->covered_count)));
      host->covered_count = 0;
    }
    host->covered[host->covered_count++] = node;
  }
  return PML_OK;
}

pml_status plan_compose(plan *self) {
  rewriter graph = {self};
  TRY(start(&graph));
  /* Going backward finds the largest group first. */
  sweep(&graph, compose_group, true);
  sweep(&graph, absorb_follower, false);
  sweep(&graph, take_apart, false);
  sweep(&graph, absorb_copy, false);
  TRY(graph.status);
  if (!graph.changed) return PML_OK;
  self->graph.nodes = graph.nodes.items;
  self->graph.node_count = graph.nodes.count;
  TRY(list_covered_nodes(self));
  TRY(graph_order_nodes(&self->graph, &self->pool));
  return plan_analyze(self);
}
