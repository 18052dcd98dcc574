/* The session. On host adapters it works in the caller's own arrays wherever it can. */
#include <inttypes.h>
#include <string.h>

#include <portml/session.h>

#include "base/shape.h"
#include "core/compile/compiled.h"
#include "core/execute/worklist.h"

typedef struct session_port {
  uint64_t bytes; /* of the caller's array */
  pml_range own;  /* on the first adapter */
  void *mapped;   /* where the host writes or reads it */
} session_port;

struct pml_session {
  object_header header;
  pml_compiled_operator *compiled;
  worklist work;
  frame frame;
  session_port *ports; /* inputs, then outputs */
  pml_range *ranges;   /* the frame's */
  bool prepared;
  bool needs_padding; /* after a port's last element, up to its total size */
};

static void destroy_session(void *self) {
  pml_session *session = self;
  worklist_release(&session->work);
  pml_release(session->compiled);
}

static pml_status measure_port(pml_session *session, const pml_graph *graph, uint32_t index) {
  const port *needed = &session->compiled->ports[index];
  uint32_t input_count = session->compiled->signature.input_count;
  const pml_graph_port *declared = index < input_count
                                       ? pml_graph_get_input(graph, index)
                                       : pml_graph_get_output(graph, index - input_count);
  if (!needed->size) return PML_OK;
  uint64_t span = tensor_span_bytes(declared->tensor->desc);
  if (index < input_count && needed->span > round_up(span, 4))
    return fail_invalid("input %u has %" PRIu64 " bytes, but a node reads %" PRIu64 " of it", index,
                        span, needed->span);
  session->ports[index].bytes = MIN(span, needed->size);
  return PML_OK;
}

/* Whether a provider can be given the caller's array itself. */
static bool fits(const pml_session *session, uint32_t index, const void *array) {
  const port *needed = &session->compiled->ports[index];
  bool may_be_short = !session->needs_padding && !needed->owned;
  return object_device(session)->adapters->host_memory &&
         (uintptr_t)array % PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT == 0 &&
         session->ports[index].bytes >= (may_be_short ? needed->span : needed->size);
}

static bool needs_padding(const schedule *steps) {
  for (uint32_t i = 0; i < steps->steps.count; i++) {
    const step *each = &steps->steps.items[i];
    if (!each->partition || !(each->runner->table->flags & PML_PROVIDER_NEEDS_NO_PADDING))
      return true;
  }
  return false;
}

static pml_status bind_owned_inputs(pml_session *session, const void *const *owned_inputs,
                                    worklist *holder) {
  adapter *first = object_device(session)->adapters;
  for (uint32_t i = 0; i < session->compiled->signature.input_count; i++) {
    const port *needed = &session->compiled->ports[i];
    if (!needed->owned) continue;
    if (!owned_inputs || !owned_inputs[i]) return fail_invalid("owned input %u is null", i);
    session->ranges[i] = host_range(owned_inputs[i], needed->size);
    if (fits(session, i, owned_inputs[i])) continue;
    TRY(worklist_allocate(holder, first, PML_HEAP_DEFAULT, needed->size, &session->ranges[i]));
    TRY(range_write(first, range_part(&session->ranges[i], 0, session->ports[i].bytes),
                    owned_inputs[i]));
  }
  return PML_OK;
}

static pml_status initialize(pml_session *session, const void *const *owned_inputs) {
  pml_device *device = object_device(session);
  worklist holder = worklist_for(device);
  frame memory = session->frame;
  pml_status status = bind_owned_inputs(session, owned_inputs, &holder);
  if (status == PML_OK)
    status = worklist_run_once(device, &session->compiled->initialization, &memory);
  worklist_release(&holder);
  session->compiled->initialized = status == PML_OK;
  return status;
}

static bool is_variable(const pml_session *session, uint32_t index) {
  return session->compiled->signature.slots[index].size != 0;
}

/* Host memory that is never touched costs no pages, so each port can have its own. */
static pml_status add_port(pml_session *session, uint32_t index, pml_heap staging_heap) {
  if (!is_variable(session, index)) return PML_OK;
  adapter *first = object_device(session)->adapters;
  session_port *added = &session->ports[index];
  TRY(worklist_allocate(&session->work, first, PML_HEAP_DEFAULT,
                        session->compiled->ports[index].size, &added->own));
  session->ranges[index] = added->own;
  if ((added->mapped = added->own.memory)) return PML_OK;
  pml_range staging;
  TRY(worklist_allocate(&session->work, first, staging_heap, added->own.size, &staging));
  added->mapped = staging.memory;
  return staging_heap == PML_HEAP_UPLOAD ? worklist_add_copy(&session->work, added->own, staging)
                                         : worklist_add_copy(&session->work, staging, added->own);
}

static pml_status build(pml_session *session, const pml_graph *graph, pml_execution_flags flags,
                        const void *const *owned_inputs) {
  pml_device *device = object_device(session);
  TRY(compile_graph(device, pml_graph_get_desc(graph), flags, NULL, &session->compiled));
  const pml_compiled_operator *compiled = session->compiled;
  uint32_t input_count = compiled->signature.input_count,
           count = input_count + compiled->signature.output_count;
  session->needs_padding = needs_padding(&compiled->execution);
  session->ports = ARENA_NEW(&session->work.pool, session_port, count);
  session->ranges = ARENA_NEW(&session->work.pool, pml_range, count);
  if (!session->ports || !session->ranges) return fail_out_of_memory();
  for (uint32_t i = 0; i < count; i++) TRY(measure_port(session, graph, i));
  session->frame = (frame){session->ranges, session->ranges + input_count,
                           .private_persistent = compiled->private_persistent, .unbound = true};
  TRY(worklist_allocate(&session->work, device->adapters, PML_HEAP_DEFAULT,
                        signature_persistent(&compiled->signature)->size,
                        &session->frame.persistent));
  TRY(initialize(session, owned_inputs));

  session->frame.timed = flags & PML_EXECUTION_PROFILE;
  for (uint32_t i = 0; i < input_count; i++) TRY(add_port(session, i, PML_HEAP_UPLOAD));
  TRY(worklist_add(&session->work, &compiled->execution, &session->frame));
  for (uint32_t i = input_count; i < count; i++) TRY(add_port(session, i, PML_HEAP_READBACK));
  TRY(worklist_prepare(&session->work));
  session->prepared = true;
  return PML_OK;
}

pml_status pml_session_create(pml_graph *graph, pml_execution_flags flags,
                              const void *const *owned_inputs, pml_session **out_session) {
  CLEAR_RESULT(out_session);
  TRY(device_check_child(graph, OBJECT_GRAPH));
  pml_session *session =
      OBJECT_NEW(object_device(graph), pml_session, OBJECT_SESSION, destroy_session);
  TRY(require_allocated(session));
  session->work = worklist_for(object_device(graph));
  return object_publish(device_result(graph, build(session, graph, flags, owned_inputs)), session,
                        out_session);
}

/* Whether an array shares bytes with one of the first `count` outputs. */
static bool overlaps_outputs(const pml_session *session, const void *array, uint64_t bytes,
                             void *const *outputs, uint32_t count) {
  enum { MOST_COMPARISONS = 64 }; /* past this, copying is taken to be cheaper than asking */
  const session_port *ports = session->ports + session->compiled->signature.input_count;
  bool overlaps = count > MOST_COMPARISONS;
  for (uint32_t i = 0; !overlaps && i < count; i++)
    overlaps = (uintptr_t)array < (uintptr_t)outputs[i] + ports[i].bytes &&
               (uintptr_t)outputs[i] < (uintptr_t)array + bytes;
  return overlaps;
}

/* Points the frame at the caller's array, or else at the session's own. Returns which. */
static bool use_directly(pml_session *session, uint32_t index, const void *array,
                         void *const *outputs, uint32_t rival_count) {
  const session_port *used = &session->ports[index];
  bool direct = fits(session, index, array) &&
                !overlaps_outputs(session, array, used->bytes, outputs, rival_count);
  void *memory = direct ? (void *)array : used->own.memory;
  session->prepared &= session->ranges[index].memory == memory;
  session->ranges[index].memory = memory;
  session->ranges[index].size = direct ? used->bytes : used->own.size;
  return direct;
}

static pml_status run(pml_session *session, const void *const *inputs, void *const *outputs) {
  TRY(device_check_child(session, OBJECT_SESSION));
  TRY(dispatchable_check_resident(&session->compiled->base));
  uint32_t input_count = session->compiled->signature.input_count;
  uint32_t output_count = session->compiled->signature.output_count;
  const session_port *ports = session->ports;
  for (uint32_t i = 0; i < output_count; i++) {
    if (!is_variable(session, input_count + i)) continue;
    if (!outputs || !outputs[i]) return fail_invalid("output %u is null", i);
    use_directly(session, input_count + i, outputs[i], outputs, i);
  }
  for (uint32_t i = 0; i < input_count; i++) {
    if (!is_variable(session, i)) continue;
    if (!inputs || !inputs[i]) return fail_invalid("input %u is null", i);
    if (!use_directly(session, i, inputs[i], outputs, output_count))
      memcpy(ports[i].mapped, inputs[i], (size_t)ports[i].bytes);
  }
  if (!session->prepared) TRY(worklist_prepare(&session->work));
  session->prepared = true;
  pml_status status = worklist_run(&session->work);
  pml_status waited = worklist_wait(&session->work);
  TRY(waited == PML_OK ? status : waited);
  for (uint32_t i = 0, index = input_count; i < output_count; i++, index++)
    if (is_variable(session, index) && session->ranges[index].memory != outputs[i])
      memcpy(outputs[i], ports[index].mapped, (size_t)ports[index].bytes);
  return PML_OK;
}

pml_status pml_session_run(pml_session *session, const void *const *inputs, void *const *outputs) {
  return device_result(session, run(session, inputs, outputs));
}

pml_compiled_operator *pml_session_get_compiled_operator(pml_session *session) {
  return object_is(session, OBJECT_SESSION) ? session->compiled : NULL;
}
