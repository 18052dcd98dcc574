#include "conformance/check/execution.h"

#include <string.h>

#include "conformance/check/aliased.h"

execution *execution_start(bench *b, const test_case *test) {
  execution *e = NEW(&b->pool, execution, 1);
  *e = (execution){b, *test};
  e->test.flags |= b->flags;
  e->constants = NEW(&b->pool, pml_graph_node_desc, test->values.count);
  e->regions = NEW(&b->pool, region *, test->values.count);
  return e;
}

pml_status execution_check_support(const execution *e) {
  if (!e->test.nodes.count) return pml_fail(PML_ERROR_UNSUPPORTED, "no operator takes this type");
  for (uint32_t i = 0; i < e->test.nodes.count; i++) {
    pml_status status = pml_device_check_operator_support(
        e->bench->device, e->test.nodes.items[i].desc, e->test.flags, NULL);
    TRY(status == PML_ERROR_UNSUPPORTED ? status : must("the support query", status));
  }
  return PML_OK;
}

/* A constant ends with the last byte that is read. */
static pml_status make_constant(execution *e, uint32_t id) {
  arena *pool = &e->bench->pool;
  pml_constant_graph_node_desc plain = {e->expected[id].bytes, e->expected[id].used_size};
  pml_shared_constant_graph_node_desc shared = {0};
  if (e->test.values.items[id].kind == VALUE_CONSTANT) {
    e->constants[id] = (pml_graph_node_desc){PML_GRAPH_NODE_CONSTANT, COPY(pool, &plain, 1)};
    return PML_OK;
  }
  MUST(pml_device_create_constant, e->bench->device, plain.data, plain.data_size, &shared.constant);
  bench_keep(e->bench, shared.constant);
  e->constants[id] = (pml_graph_node_desc){PML_GRAPH_NODE_SHARED_CONSTANT, COPY(pool, &shared, 1)};
  return PML_OK;
}

pml_status execution_wire(execution *e, wiring *out_wiring) {
  bench *b = e->bench;
  TRY(execution_check_support(e));
  e->expected = expectation_of(&b->pool, &e->test, 0);
  for (uint32_t id = 0; id < e->test.values.count; id++)
    if (value_is_constant(&e->test.values.items[id]) && !e->constants[id].desc)
      TRY(make_constant(e, id));
  MUST(wiring_create, &b->pool, b->device, &e->test, e->constants, &b->objects, out_wiring);
  e->inputs = out_wiring->inputs;
  e->outputs = out_wiring->outputs;
  return PML_OK;
}

static pml_status compile(execution *e) {
  bench *b = e->bench;
  wiring wired;
  TRY(execution_wire(e, &wired));
  if (e->test.lone) {
    const test_node *node = e->test.nodes.items;
    const pml_operator_graph_node_desc *only = wired.graph.nodes->desc;
    e->inputs = (value_list){node->inputs, node->input_count};
    e->outputs = (value_list){node->outputs, node->output_count};
    MUST(pml_device_compile_operator, b->device, only->op, e->test.flags, &e->compiled);
  } else {
    MUST(pml_device_compile_placed_graph, b->device, &wired.graph, e->test.flags, wired.adapters,
         &e->compiled);
  }
  bench_keep(b, e->compiled);
  return PML_OK;
}

static void note_sizes(const test_node *node, reach *most) {
  for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
    const pml_buffer_tensor_desc *tensor = node_tensor(node, i);
    if (!tensor) continue;
    most->elements = MAX(most->elements, tensor_element_count(tensor));
    for (uint32_t axis = 0; axis < tensor->dimension_count; axis++)
      most->axis = MAX(most->axis, tensor->sizes[axis]);
  }
}

void execution_note_compiled(const execution *e) {
  reach *most = &e->bench->reached;
  for (uint32_t i = 0; i < e->test.nodes.count; i++) note_sizes(&e->test.nodes.items[i], most);
  text *names = &e->bench->kernels;
  pml_partition_info part = {sizeof part};
  pml_adapter_info adapter = {sizeof adapter};
  pml_kernel_info kernel = {sizeof kernel};
  for (uint32_t p = 0; pml_compiled_operator_get_partition(e->compiled, p, &part) == PML_OK; p++) {
    most->partition_nodes = MAX(most->partition_nodes, part.node_count);
    if (pml_device_get_adapter(e->bench->device, part.adapter, &adapter) != PML_OK) continue;
    text_format(names, "%s%s:", names->size ? "; " : "", adapter.provider);
    for (uint32_t k = 0; pml_compiled_operator_get_kernel(e->compiled, p, k, &kernel) == PML_OK;
         k++)
      text_format(names, "%s %s", k ? "," : "", kernel.name);
  }
}

static guarded_buffer *new_buffer(execution *e) {
  PUSH(&e->bench->pool, &e->buffers, NEW(&e->bench->pool, guarded_buffer, 1));
  return e->buffers.items[e->buffers.count - 1];
}

static void reserve_values(execution *e) {
  arena *pool = &e->bench->pool;
  guarded_buffer *common = e->test.one_buffer ? new_buffer(e) : NULL;
  e->owned = NEW(pool, guarded_buffer, 1);
  for (uint32_t id = 0; id < e->test.values.count; id++) {
    const test_value *value = &e->test.values.items[id];
    if (value_is_constant(value) || (value->kind == VALUE_RESULT && !value->is_output)) continue;
    if (value->is_output && e->test.in_place != PML_NONE) {
      e->regions[id] = e->regions[e->test.in_place];
      continue;
    }
    guarded_buffer *owner = value->kind == VALUE_OWNED ? e->owned : common ? common : new_buffer(e);
    e->regions[id] = guarded_reserve(
        pool, owner, FORMAT(pool, "%s v%u", value->is_output ? "output" : "input", id),
        value->offset, value->size, value->is_output || id == e->test.in_place);
  }
}

static pml_status create(bench *b, pml_heap heap, guarded_buffer *owner) {
  if (!owner->size) return PML_OK;
  TRY(must("creating a buffer", guarded_create(&b->pool, b->device, heap, owner)));
  bench_keep(b, owner->buffer);
  return must("writing a buffer", guarded_upload(owner));
}

/* Null for a size of 0. */
static pml_status create_resource(bench *b, const char *name, uint64_t size, region **out_region) {
  guarded_buffer *owner = NEW(&b->pool, guarded_buffer, 1);
  *out_region = size ? guarded_reserve(&b->pool, owner, name, 0, size, true) : NULL;
  return create(b, PML_HEAP_DEFAULT, owner);
}

static void make_bindings(execution *e) {
  arena *pool = &e->bench->pool;
  pml_buffer_binding *owned = NEW(pool, pml_buffer_binding, e->inputs.count);
  e->owned_bindings = (pml_buffer_array_binding){e->inputs.count, owned};
  e->input_bindings = NEW(pool, pml_binding_desc, e->inputs.count);
  e->output_bindings = NEW(pool, pml_binding_desc, e->outputs.count);
  for (uint32_t slot = 0; slot < e->inputs.count; slot++) {
    uint32_t id = e->inputs.items[slot];
    if (id == PML_NONE) continue;
    if (e->test.values.items[id].kind == VALUE_OWNED)
      owned[slot] = e->regions[id]->binding;
    else
      e->input_bindings[slot] = region_binding(e->regions[id]);
  }
  for (uint32_t slot = 0; slot < e->outputs.count; slot++)
    if (e->outputs.items[slot] != PML_NONE)
      e->output_bindings[slot] = region_binding(e->regions[e->outputs.items[slot]]);
}

static void copy_sources(const execution *e, value_kind kind) {
  for (uint32_t id = 0; id < e->test.values.count; id++)
    if (e->test.values.items[id].kind == kind)
      memcpy(region_written(e->regions[id]), e->expected[id].bytes, e->test.values.items[id].size);
}

pml_status execution_compile(execution *e) {
  bench *b = e->bench;
  TRY(compile(e));
  execution_note_compiled(e);
  pml_binding_properties needs;
  MUST(pml_dispatchable_get_binding_properties, e->compiled, &needs);
  reserve_values(e);
  for (uint32_t i = 0; i < e->buffers.count; i++)
    TRY(create(b, PML_HEAP_DEFAULT, e->buffers.items[i]));
  TRY(create(b, e->owned_heap, e->owned));
  TRY(create_resource(b, "the temporary resource", needs.temporary_resource_size, &e->temporary));
  TRY(create_resource(b, "the persistent resource", needs.persistent_resource_size,
                      &e->persistent));
  if (e->temporary) PUSH(&b->pool, &e->buffers, e->temporary->owner);
  make_bindings(e);
  copy_sources(e, VALUE_OWNED);
  return e->owned->size ? must("writing a buffer", guarded_upload(e->owned)) : PML_OK;
}

static pml_status bind_temporary(pml_binding_table *table, const region *temporary) {
  pml_binding_desc binding = region_binding(temporary);
  if (temporary) MUST(pml_binding_table_bind_temporary_resource, table, &binding);
  return PML_OK;
}

pml_status execution_bind_initializer(uint32_t count, execution *const *targets,
                                      pml_operator_initializer *initializer,
                                      pml_binding_table **out_table) {
  bench *b = targets[0]->bench;
  pml_binding_desc *inputs = NEW(&b->pool, pml_binding_desc, count);
  pml_binding_desc *outputs = NEW(&b->pool, pml_binding_desc, count);
  for (uint32_t i = 0; i < count; i++) {
    if (targets[i]->owned->size)
      inputs[i] = (pml_binding_desc){PML_BINDING_BUFFER_ARRAY, &targets[i]->owned_bindings};
    outputs[i] = region_binding(targets[i]->persistent);
  }
  pml_binding_properties needs;
  region *temporary;
  MUST(pml_dispatchable_get_binding_properties, initializer, &needs);
  TRY(create_resource(b, "the initializer's temporary resource", needs.temporary_resource_size,
                      &temporary));
  targets[0]->initial_temporary = temporary;
  TRY(bench_table(b, initializer, out_table));
  MUST(pml_binding_table_bind_inputs, *out_table, count, inputs);
  MUST(pml_binding_table_bind_outputs, *out_table, count, outputs);
  return bind_temporary(*out_table, temporary);
}

/* Checks a buffer that only initialization may use, and then overwrites it. */
static pml_status retire(guarded_buffer *owner) {
  if (!owner || !owner->size) return PML_OK;
  TRY(must("initialization", guarded_download(owner)));
  memset(owner->written, POISON_BYTE, owner->size);
  return must("writing a buffer", guarded_upload(owner));
}

pml_status execution_initialize(execution *e) {
  pml_operator_initializer *initializer;
  pml_binding_table *table;
  pml_command_list *list;
  MUST(pml_device_create_operator_initializer, e->bench->device, 1, &e->compiled, &initializer);
  TRY(execution_bind_initializer(1, &e, bench_keep(e->bench, initializer), &table));
  TRY(bench_dispatch_list(e->bench, initializer, table, &list));
  TRY(must("initialization", bench_submit(e->bench, list)));
  TRY(retire(e->initial_temporary ? e->initial_temporary->owner : NULL));
  return retire(e->owned);
}

pml_status execution_bind(const execution *e, pml_binding_table *table) {
  MUST(pml_binding_table_bind_inputs, table, e->inputs.count, e->input_bindings);
  MUST(pml_binding_table_bind_outputs, table, e->outputs.count, e->output_bindings);
  pml_binding_desc persistent = region_binding(e->persistent);
  if (e->persistent) MUST(pml_binding_table_bind_persistent_resource, table, &persistent);
  return bind_temporary(table, e->temporary);
}

pml_status execution_record(execution *e, pml_command_list **out_list) {
  pml_binding_table *table;
  TRY(bench_table(e->bench, e->compiled, &table));
  TRY(execution_bind(e, table));
  return bench_dispatch_list(e->bench, e->compiled, table, out_list);
}

pml_status execution_load(execution *e, uint32_t run) {
  if (run != e->run) e->expected = expectation_of(&e->bench->pool, &e->test, run);
  e->run = run;
  for (uint32_t id = 0; id < e->test.values.count; id++)
    if (e->test.values.items[id].is_output)
      expectation_poison(&e->expected[id], region_written(e->regions[id]));
  copy_sources(e, VALUE_VARIABLE);
  for (uint32_t i = 0; i < e->buffers.count; i++)
    TRY(must("writing a buffer", guarded_upload(e->buffers.items[i])));
  return PML_OK;
}

pml_status execution_verify(execution *e) {
  for (uint32_t i = 0; i < e->buffers.count; i++) TRY(guarded_download(e->buffers.items[i]));
  if (e->persistent) TRY(guarded_download(e->persistent->owner));
  for (uint32_t id = 0; id < e->test.values.count; id++) {
    if (!e->test.values.items[id].is_output ||
        expectation_compare(&e->expected[id], region_found(e->regions[id]), &e->bench->counts) ==
            PML_OK)
      continue;
    return pml_fail(PML_ERROR_PROVIDER, "%sv%u %s", e->run ? "on a later run, " : "", id,
                    pml_error_message());
  }
  return PML_OK;
}

pml_status execution_repeat(execution *e, pml_command_list *list, uint32_t run) {
  TRY(execution_load(e, run));
  TRY(must("execution", bench_submit(e->bench, list)));
  return execution_verify(e);
}

/* After a wrong result, runs again on equal inputs and poison. A mistake in arithmetic or in
 * addressing then goes wrong in the same way, and a race seldom does. */
static pml_status diagnose(execution *e, pml_command_list *list) {
  enum { RERUNS = 5 };
  const char *seen[1 + RERUNS] = {FORMAT(&e->bench->pool, "%s", pml_error_message())};
  uint32_t count = 1;
  bool reruns_differ = false;
  for (uint32_t i = 1; i <= RERUNS; i++, count++) {
    if (execution_load(e, e->run) != PML_OK || bench_submit(e->bench, list) != PML_OK) break;
    seen[i] = FORMAT(&e->bench->pool, "%s", execution_verify(e) ? pml_error_message() : "");
    reruns_differ |= strcmp(seen[i], seen[1]) != 0;
  }
  const char *cause = reruns_differ ? "likely a race, as equal inputs give changing results: "
                      : count > 1 && strcmp(seen[0], seen[1]) != 0
                          ? "a race or stale state, as equal inputs then gave another result: "
                          : "";
  return pml_fail(PML_ERROR_PROVIDER, "%s%s", cause, seen[0]);
}

pml_status execution_run_case(bench *b, const test_case *test) {
  if (case_has_aliases(test)) return aliased_run_case(b, test);
  execution *e = execution_start(b, test);
  pml_command_list *list;
  TRY(execution_compile(e));
  TRY(execution_initialize(e));
  TRY(execution_record(e, &list));
  for (uint32_t run = 0; run < test->runs; run++) {
    TRY(execution_load(e, run));
    TRY(must("execution", bench_submit(b, list)));
    if (execution_verify(e) != PML_OK) return diagnose(e, list);
  }
  return PML_OK;
}
