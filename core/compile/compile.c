/* Compilation from end to end, and the object that it makes. */
#include "base/shape.h"
#include "core/compile/cost.h"
#include "core/compile/plan.h"
#include "core/operators/operator.h"
#include "core/operators/tensor.h"

pml_status compiled_retain(pml_compiled_operator *compiled, void *object) {
  if (!ARENA_PUSH(&compiled->pool, &compiled->retained, object)) return fail_out_of_memory();
  pml_retain(object);
  return PML_OK;
}

void compiled_release_last_partition(pml_compiled_operator *compiled, phase which) {
  partition_list *list = &compiled->partitions[which];
  const partition *item = list->items[--list->count];
  if (item->compiled && item->adapter->table->release_executable)
    item->adapter->table->release_executable(&item->adapter->context, item->info.executable);
}

void compiled_release_partitions(pml_compiled_operator *compiled, phase which) {
  while (compiled->partitions[which].count) compiled_release_last_partition(compiled, which);
}

static void destroy_compiled(void *self) {
  pml_compiled_operator *compiled = self;
  for (phase which = 0; which < PHASE_COUNT; which++) compiled_release_partitions(compiled, which);
  for (uint32_t domain = 0; domain < DOMAIN_COUNT; domain++)
    storage_release(&compiled->private_persistent[domain]);
  for (uint32_t i = 0; i < compiled->retained.count; i++) pml_release(compiled->retained.items[i]);
  arena_release(&compiled->pool);
}

static const char *keep_name(pml_compiled_operator *compiled, const char *name) {
  return *name ? arena_copy_string(&compiled->pool, name) : "";
}

static pml_status start_routes(plan *self) {
  pml_compiled_operator *compiled = self->compiled;
  TRY(require_allocated(compiled->routes =
                            ARENA_NEW(&compiled->pool, pml_route_info, self->graph.node_count)));
  compiled->route_count = self->graph.node_count;
  for (uint32_t node = 0; node < self->graph.node_count; node++) {
    const checked_node *checked = &self->graph.nodes[node];
    compiled->routes[node].type = checked->op ? checked->desc->type : PML_OPERATOR_INVALID;
    TRY(require_allocated(compiled->routes[node].name = keep_name(compiled, checked->name)));
  }
  return PML_OK;
}

/* The pieces of a node are reported through the one that takes longest. */
static void finish_routes(const plan *self) {
  const checked_graph *graph = &self->graph;
  pml_route_info *routes = self->compiled->routes;
  for (uint32_t node = 0; node < graph->node_count; node++) {
    const plan_node *planned = &self->nodes[node];
    pml_route_info *route = &routes[graph_host_of(graph, plan_origin(self, node))];
    bool executes = plan_runs_in(self, node, PHASE_EXECUTE);
    uint64_t estimate = 0;
    if (executes) {
      estimate = whole_ns(node_estimate(planned->adapter, planned->desc, self->compiled->flags));
      partition *owner = self->compiled->partitions[PHASE_EXECUTE].items[planned->partition];
      owner->estimated_ns = saturating_add(owner->estimated_ns, estimate);
    }
    bool is_piece = node >= graph->written_count;
    if (is_piece ? estimate > route->estimated_ns : graph->nodes[node].host == PML_NONE) {
      route->reason = planned->reason;
      route->adapter = planned->adapter ? planned->adapter->position : PML_NONE;
      route->partition = executes ? planned->partition : PML_NONE;
      route->run_as = planned->desc ? planned->desc->type : PML_OPERATOR_INVALID;
    }
    route->estimated_ns = saturating_add(route->estimated_ns, estimate);
  }
  for (uint32_t node = 0; node < graph->written_count; node++) {
    uint32_t host = routes[node].last_node = graph_host_of(graph, node);
    if (host == node) continue;
    routes[node] = (pml_route_info){0,
                                    routes[node].type,
                                    routes[node].name,
                                    routes[host].reason,
                                    routes[host].adapter,
                                    routes[host].partition,
                                    routes[host].run_as,
                                    host};
  }
}

static pml_status describe_slots(plan *self, bool in_place) {
  pml_compiled_operator *compiled = self->compiled;
  const checked_graph *graph = &self->graph;
  uint32_t count = graph->input_count + graph->output_count,
           home = adapter_domain(self->device->adapters);
  signature *made = &compiled->signature;
  TRY(signature_init(made, &compiled->pool, compiled, graph->input_count, graph->output_count));
  TRY(require_allocated(compiled->ports = ARENA_NEW(&compiled->pool, port, count)));
  signature_temporary(made)->size = compiled->execution.scratch_sizes[home][PLACE_TEMPORARY];
  signature_persistent(made)->size = compiled->persistent_sizes[home];
  for (uint32_t i = 0; i < count; i++) {
    bool is_input = i < graph->input_count;
    const checked_port *checked =
        is_input ? &graph->inputs[i] : &graph->outputs[i - graph->input_count];
    compiled->ports[i] = (port){checked->size, checked->span, checked->owned};
    slot_rule *rule = &made->slots[i];
    TRY(require_allocated(rule->name = keep_name(compiled, checked->name)));
    rule->size = checked->owned ? 0 : checked->size;
    rule->alignment = checked->alignment;
    rule->why_empty =
        checked->owned ? "it is owned, and is bound for the initializer" : "it has no tensor";
    rule->in_place = in_place && is_input && checked->tensor &&
                     checked->size == graph->outputs->size &&
                     tensor_same_layout(checked->tensor->desc, graph->outputs->tensor->desc);
  }
  return PML_OK;
}

static pml_status allocate_private_memory(plan *self) {
  pml_compiled_operator *compiled = self->compiled;
  const partition_list *list = &compiled->partitions[PHASE_EXECUTE];
  for (uint32_t i = 0; i < list->count; i++) {
    partition *item = list->items[i];
    uint32_t domain = adapter_domain(item->adapter);
    storage *memory = &compiled->private_persistent[domain];
    if (domain == adapter_domain(self->device->adapters) || memory->owner) continue;
    TRY(storage_create(item->adapter, PML_HEAP_DEFAULT, compiled->persistent_sizes[domain],
                       memory));
    item->private_bytes += compiled->persistent_sizes[domain];
  }
  return PML_OK;
}

static pml_status run_passes(plan *self, const pml_graph_desc *desc, pml_operator *op,
                             const compile_options *options) {
  TRY(desc ? graph_check(self->device, desc, &self->pool, &self->graph)
           : graph_of_operator(self->device, op, &self->pool, &self->graph));
  self->setbacks->node_count = self->graph.node_count;
  TRY(start_routes(self));
  TRY(plan_analyze(self));
  if (desc) TRY(plan_compose(self));
  TRY(plan_take_constants(self));
  TRY(plan_route(self, PHASE_EXECUTE));
  TRY(plan_place_ports(self));
  TRY(plan_delegate_weights(self));
  TRY(plan_route(self, PHASE_INITIALIZE));
  TRY(plan_fold_constants(self));
  TRY(plan_aliases(self, options->alias_count, options->aliases));
  TRY(plan_partition(self, PHASE_INITIALIZE));
  TRY(plan_partition(self, PHASE_EXECUTE));
  TRY(plan_schedule(self, PHASE_EXECUTE, &self->compiled->execution));
  TRY(plan_schedule(self, PHASE_INITIALIZE, &self->compiled->initialization));
  finish_routes(self);
  TRY(describe_slots(self, !desc && (op->schema->traits & PML_OPERATOR_IN_PLACE)));
  return allocate_private_memory(self);
}

static pml_status attempt(pml_device *device, const pml_graph_desc *desc, pml_operator *op,
                          const compile_options *options, setbacks *known,
                          pml_compiled_operator **out_compiled) {
  pml_compiled_operator *compiled =
      OBJECT_NEW(device, pml_compiled_operator, OBJECT_COMPILED_OPERATOR, destroy_compiled);
  TRY(require_allocated(compiled));
  compiled->base.residency = 1;
  compiled->base.signature = &compiled->signature;
  compiled->pool.allocator = object_allocator(device);
  compiled->flags = options->flags;
  plan state = {device,
                compiled,
                {.allocator = object_allocator(device)},
                .preferred_adapters = options->node_adapters,
                .ports_on_host = options->ports_on_host,
                .setbacks = known};
  pml_status status = run_passes(&state, desc, op, options);
  for (uint32_t i = 0; i < state.value_count; i++) pml_release(state.values[i].constant);
  for (uint32_t i = 0; i < state.made_operators.count; i++)
    pml_release(state.made_operators.items[i]);
  arena_release(&state.pool);
  return object_publish(status, compiled, out_compiled);
}

/* Of a graph or, if `desc` is null, of one operator. */
static pml_status compile(pml_device *device, const pml_graph_desc *desc, pml_operator *op,
                          const compile_options *options, pml_compiled_operator **out_compiled) {
  TRY(check_execution_flags(options->flags));
  setbacks known = {device, {.allocator = object_allocator(device)}};
  pml_status status;
  do {
    known.attempt++;
    known.retry = false;
    status = attempt(device, desc, op, options, &known, out_compiled);
  } while (known.retry);
  arena_release(&known.pool);
  return status;
}

pml_status compile_graph(pml_device *device, const pml_graph_desc *desc,
                         const compile_options *options, pml_compiled_operator **out_compiled) {
  REQUIRE(desc);
  return compile(device, desc, NULL, options, out_compiled);
}

pml_status pml_device_compile_operator(pml_device *device, pml_operator *op,
                                       pml_execution_flags flags,
                                       pml_compiled_operator **out_compiled) {
  CLEAR_RESULT(out_compiled);
  TRY(device_check(device));
  return device_result(device, compile(device, NULL, op, &(compile_options){flags}, out_compiled));
}

pml_status pml_device_compile_placed_graph(pml_device *device, const pml_graph_desc *desc,
                                           pml_execution_flags flags, const uint32_t *node_adapters,
                                           pml_compiled_operator **out_compiled) {
  CLEAR_RESULT(out_compiled);
  TRY(device_check(device));
  return device_result(
      device, compile_graph(device, desc, &(compile_options){flags, node_adapters}, out_compiled));
}

pml_status pml_device_compile_graph(pml_device *device, const pml_graph_desc *desc,
                                    pml_execution_flags flags,
                                    pml_compiled_operator **out_compiled) {
  return pml_device_compile_placed_graph(device, desc, flags, NULL, out_compiled);
}
