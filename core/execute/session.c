/* Making a session. session_run.c runs it. */
#include "core/execute/session.h"

#include <inttypes.h>

#include "base/shape.h"
#include "core/operators/tensor.h"

static void destroy_session(void *self) {
  pml_session *session = self;
  pml_device *device = object_device(session);
  for (uint32_t i = 0; session->left_work && i < device->adapter_count; i++)
    adapter_wait_idle(&device->adapters[i]);
  run_contexts_forget_session(device, session);
  storage_release(&session->persistent);
  arena_release(&session->pool);
  pml_release(session->compiled);
}

static const pml_buffer_tensor_desc *declared_tensor(const pml_graph_port *declared) {
  return declared && declared->tensor ? declared->tensor->desc : NULL;
}

static pml_status pair_ports(pml_session *session, const pml_graph *graph, pml_alias alias) {
  const pml_buffer_tensor_desc *input = declared_tensor(pml_graph_get_input(graph, alias.input));
  const pml_buffer_tensor_desc *output = declared_tensor(pml_graph_get_output(graph, alias.output));
  if (!input) return fail_invalid("the graph has no input %u with a tensor", alias.input);
  if (!output) return fail_invalid("the graph has no output %u with a tensor", alias.output);
  if (input->flags & PML_TENSOR_OWNED) return fail_invalid("input %u is owned", alias.input);
  if (input->data_type != output->data_type || !tensor_same_layout(input, output))
    return fail_invalid("input %u and output %u have different tensors", alias.input, alias.output);
  uint32_t second = session->input_count + alias.output;
  if (session->ports[alias.input].partner != PML_NONE || session->ports[second].partner != PML_NONE)
    return fail_invalid("input %u or output %u is in an earlier alias", alias.input, alias.output);
  session->ports[alias.input].partner = second;
  session->ports[second].partner = alias.input;
  return PML_OK;
}

static pml_status start_ports(pml_session *session, const pml_graph *graph,
                              const pml_session_desc *desc) {
  session->input_count = pml_graph_get_desc(graph)->input_count;
  session->port_count = session->input_count + pml_graph_get_desc(graph)->output_count;
  session->ports = ARENA_NEW(&session->pool, session_port, session->port_count);
  TRY(require_allocated(session->ports));
  for (uint32_t i = 0; i < session->port_count; i++) session->ports[i].partner = PML_NONE;
  if (desc->alias_count) REQUIRE(desc->aliases);
  for (uint32_t i = 0; i < desc->alias_count; i++)
    TRY(fail_within(pair_ports(session, graph, desc->aliases[i]), "alias %u", i));
  return PML_OK;
}

/* Whether some step may touch the bytes after a port's last element, up to its total size. */
static bool needs_padding(const schedule *steps) {
  for (uint32_t i = 0; i < steps->steps.count; i++) {
    const step *each = &steps->steps.items[i];
    if (!each->partition || !(each->runner->table->flags & PML_PROVIDER_NEEDS_NO_PADDING))
      return true;
  }
  return false;
}

static pml_status measure_port(pml_session *session, const pml_graph *graph, uint32_t index,
                               bool padded) {
  const port *needed = &session->compiled->ports[index];
  if (!needed->size) return PML_OK;
  bool is_input = index < session->input_count;
  const pml_buffer_tensor_desc *tensor =
      declared_tensor(is_input ? pml_graph_get_input(graph, index)
                               : pml_graph_get_output(graph, index - session->input_count));
  uint64_t span = tensor_span_bytes(tensor);
  if (is_input && needed->span > round_up(span, 4))
    return fail_invalid("input %u has %" PRIu64 " bytes, but a node reads %" PRIu64 " of it", index,
                        span, needed->span);
  session_port *made = &session->ports[index];
  made->size = session->compiled->signature.slots[index].size;
  made->bytes = MIN(span, needed->size);
  made->room = round_up(MAX(span, needed->size), PML_TEMPORARY_BUFFER_ALIGNMENT);
  bool on_host =
      needed->owned ? object_device(session)->adapters->host_memory : session_runs_on_host(session);
  made->can_be_direct =
      on_host && made->bytes >= (padded || needed->owned ? needed->size : needed->span);
  made->element_size = data_type_size(tensor->data_type);
  made->rank = tensor->dimension_count;
  if (!tensor_is_dense(tensor) || !made->element_size) return PML_OK;
  made->sizes = arena_copy(&session->pool, tensor->sizes, made->rank, sizeof *tensor->sizes);
  return require_allocated(made->sizes);
}

/* An alias lives in its output's memory. One with an unconnected port means nothing. */
static void merge_alias(session_port *input, session_port *output) {
  if (!input->size || !output->size) {
    input->partner = output->partner = PML_NONE;
    return;
  }
  output->room = MAX(input->room, output->room);
  output->can_be_direct &= input->can_be_direct && input->bytes <= output->bytes;
  input->room = 0;
}

static pml_status measure_ports(pml_session *session, const pml_graph *graph) {
  bool padded = needs_padding(&session->compiled->execution);
  for (uint32_t i = 0; i < session->port_count; i++) TRY(measure_port(session, graph, i, padded));
  for (session_port *each = session->ports; each < session->ports + session->input_count; each++)
    if (each->partner != PML_NONE) merge_alias(each, &session->ports[each->partner]);
  return PML_OK;
}

static pml_status list_scratch(pml_session *session) {
  for (uint32_t domain = 0; domain < DOMAIN_COUNT; domain++)
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++) {
      region_need need = {domain, kind, session->compiled->execution.scratch_sizes[domain][kind]};
      if (need.size && !ARENA_PUSH(&session->pool, &session->scratch, need))
        return fail_out_of_memory();
    }
  return PML_OK;
}

static pml_status run_initialization(const pml_session *session, const void *const *owned_inputs,
                                     worklist *holder) {
  adapter *first = object_device(session)->adapters;
  const pml_compiled_operator *compiled = session->compiled;
  pml_range *ranges = ARENA_NEW(&holder->pool, pml_range, session->input_count);
  TRY(require_allocated(ranges));
  for (uint32_t i = 0; i < session->input_count; i++) {
    const port *needed = &compiled->ports[i];
    if (!needed->owned) continue;
    if (!owned_inputs || !owned_inputs[i]) return fail_invalid("owned input %u is null", i);
    ranges[i] = host_range(owned_inputs[i], needed->size);
    if (session_port_fits(&session->ports[i], owned_inputs[i])) continue;
    TRY(worklist_allocate(holder, first, PML_HEAP_DEFAULT, needed->size, &ranges[i]));
    TRY(range_write(first, range_part(&ranges[i], 0, session->ports[i].bytes), owned_inputs[i]));
  }
  return worklist_run_once(first->device, &compiled->initialization,
                           &(frame){ranges, .persistent = session->persistent.range,
                                    .private_persistent = compiled->private_persistent});
}

static pml_status initialize(pml_session *session, const void *const *owned_inputs) {
  pml_device *device = object_device(session);
  TRY(storage_create(device->adapters, PML_HEAP_DEFAULT,
                     signature_persistent(&session->compiled->signature)->size,
                     &session->persistent));
  worklist holder = worklist_for(device);
  pml_status status = run_initialization(session, owned_inputs, &holder);
  worklist_release(&holder);
  session->compiled->initialized = status == PML_OK;
  return status;
}

static pml_status build(pml_session *session, const pml_graph *graph,
                        const pml_session_desc *desc) {
  TRY(start_ports(session, graph, desc));
  compile_options options = {desc->flags, .alias_count = desc->alias_count,
                             .aliases = desc->aliases,
                             .ports_on_host = !desc->binds_buffers && !desc->alias_count};
  TRY(compile_graph(object_device(session), pml_graph_get_desc(graph), &options,
                    &session->compiled));
  TRY(measure_ports(session, graph));
  TRY(list_scratch(session));
  return initialize(session, desc->owned_inputs);
}

static pml_status create(pml_graph *graph, const pml_session_desc *desc,
                         pml_session **out_session) {
  CLEAR_RESULT(out_session);
  TRY(device_check_child(graph, OBJECT_GRAPH));
  pml_session_desc wanted;
  TRY(sized_read(desc, &wanted, sizeof wanted));
  pml_session *session =
      OBJECT_NEW(object_device(graph), pml_session, OBJECT_SESSION, destroy_session);
  TRY(require_allocated(session));
  session->pool.allocator = object_allocator(session);
  return object_publish(build(session, graph, &wanted), session, out_session);
}

pml_status pml_graph_create_session(pml_graph *graph, const pml_session_desc *desc,
                                    pml_session **out_session) {
  pml_status status = create(graph, desc, out_session);
  if (status == PML_ERROR_OUT_OF_MEMORY && storage_can_retry(object_device(graph), status))
    status = create(graph, desc, out_session);
  return device_result(graph, status);
}

pml_status pml_session_create(pml_graph *graph, pml_execution_flags flags,
                              const void *const *owned_inputs, pml_session **out_session) {
  return pml_graph_create_session(
      graph, &(pml_session_desc){sizeof(pml_session_desc), flags, owned_inputs}, out_session);
}

pml_compiled_operator *pml_session_get_compiled_operator(pml_session *session) {
  return object_is(session, OBJECT_SESSION) ? session->compiled : NULL;
}
