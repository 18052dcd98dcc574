/* One run of a session. Each port that is bound to host memory has room in the context: inputs,
 * then aliases, then outputs, so that one copy takes all up to a queue and one brings all back. On
 * the host that room is used only where the caller's own array cannot be, or for a queue's buffer.
 */
#include <string.h>

#include "base/corner.h"
#include "base/shape.h"
#include "core/buffer.h"
#include "core/execute/session.h"

/* The caller's arguments, in either of their forms. */
typedef struct call {
  run_request request;
  const pml_port_binding *bindings[2]; /* inputs and outputs */
  const void *const *arrays[2];
} call;

/* Addresses that a port covers. On a queue adapter, a buffer counts as one address. */
typedef struct extent {
  uintptr_t start, end;
  uint32_t port;
} extent;

typedef struct bound_port {
  pml_port_binding given;
  uint64_t offset;        /* of its room */
  bool copied;            /* in this run */
  pml_buffer *far_buffer; /* given in this run, but in another memory than the ports */
} bound_port;

typedef struct bound_run {
  prepared_run base;
  bound_port *ports;
  pml_range *ranges; /* the frame's */
  extent *extents;   /* in the last run's order, which the next usually keeps */
  frame frame;
  bool resolved;                    /* the worklist has seen the ranges */
  char *input_rooms, *output_rooms; /* where the host finds a room, at its offset ... */
  uint64_t output_origin;           /* ... less this, for an output */
} bound_run;

static inline pml_port_binding binding_of(const call *self, uint32_t index) {
  const pml_session *session = self->request.session;
  if (!session->ports[index].size) return (pml_port_binding){0};
  bool is_output = index >= session->input_count;
  if (is_output) index -= session->input_count;
  if (self->bindings[is_output]) return self->bindings[is_output][index];
  return (pml_port_binding){self->arrays[is_output] ? (void *)self->arrays[is_output][index]
                                                    : NULL};
}

static bool reaches_buffers(const pml_session *session) {
  return session->compiled->port_domain == adapter_domain(object_device(session)->adapters);
}

/* The buffer that providers get for a port, if any. */
static pml_buffer *buffer_of(const call *self, uint32_t index) {
  return reaches_buffers(self->request.session) ? binding_of(self, index).buffer : NULL;
}

static uint32_t port_group_of(const pml_session *session) {
  return session_runs_on_host(session) ? HOST_PORT_REGIONS : QUEUE_PORT_REGIONS;
}

static const char *side_name(const pml_session *session, uint32_t index) {
  return index < session->input_count ? "input" : "output";
}

static uint32_t side_index(const pml_session *session, uint32_t index) {
  return index < session->input_count ? index : index - session->input_count;
}

static pml_status check_buffer(const pml_device *device, const session_port *target,
                               pml_port_binding given) {
  if (given.memory || given.sizes) return fail_invalid("it has a buffer, and memory or sizes too");
  TRY(buffer_check_range(device, given.buffer, 0, target->size));
  if (given.buffer->heap == PML_HEAP_DEFAULT) return PML_OK;
  return fail_invalid("the %s is not on the default heap", object_label_of(given.buffer).text);
}

static pml_status check_corner(const session_port *target, const uint32_t *sizes) {
  if (!target->sizes) return fail_invalid("it has sizes, but its tensor is not dense");
  for (uint32_t axis = 0; axis < target->rank; axis++)
    if (sizes[axis] > target->sizes[axis])
      return fail_invalid("its size %u on axis %u exceeds the tensor's %u", sizes[axis], axis,
                          target->sizes[axis]);
  return PML_OK;
}

static pml_status check_binding(const call *self, uint32_t index, pml_port_binding given) {
  const pml_session *session = self->request.session;
  const session_port *target = &session->ports[index];
  pml_status status = given.buffer  ? check_buffer(object_device(session), target, given)
                      : given.sizes ? check_corner(target, given.sizes)
                                    : PML_OK;
  if (status == PML_OK && target->partner != PML_NONE &&
      binding_of(self, target->partner).buffer != given.buffer)
    status = fail_invalid("the two ports of an alias need one buffer, or host memory for both");
  if (status != PML_OK)
    return fail_within(status, "%s %u", side_name(session, index), side_index(session, index));
  if (given.buffer || given.memory ||
      (given.sizes && !shape_element_count(target->rank, given.sizes)))
    return PML_OK;
  return fail_invalid("%s %u is null", side_name(session, index), side_index(session, index));
}

/* Checks the bindings, and sets how much port memory and staging they need. */
static pml_status check_call(call *self) {
  const pml_session *session = self->request.session;
  uint64_t *sizes = self->request.port_sizes;
  for (uint32_t i = 0; i < session->port_count; i++) {
    const session_port *each = &session->ports[i];
    if (!each->size) continue;
    pml_port_binding given = binding_of(self, i);
    TRY(check_binding(self, i, given));
    if (given.buffer && reaches_buffers(session)) continue;
    sizes[PLACE_TEMPORARY] = saturating_add(sizes[PLACE_TEMPORARY], each->room);
    if (i < session->input_count || each->partner != PML_NONE) sizes[PLACE_UPLOAD] += each->room;
    if (i >= session->input_count) sizes[PLACE_READBACK] += each->room;
  }
  return PML_OK;
}

/* Only a queue's recordings are tied to particular buffers. */
static bool matches(const run_request *request, const prepared_run *candidate) {
  const bound_port *ports = ((const bound_run *)candidate)->ports;
  for (uint32_t i = 0; i < request->session->port_count; i++) {
    const pml_buffer *buffer = buffer_of((const call *)request, i);
    if (candidate->buffer_count ? buffer != candidate->buffers[i]
                                : !buffer != !ports[i].given.buffer)
      return false;
  }
  return true;
}

static void assign_rooms(bound_run *self, const call *made) {
  const pml_session *session = self->base.session;
  const uint64_t *sizes = made->request.port_sizes;
  uint64_t next_input = 0, next_alias = sizes[PLACE_TEMPORARY] - sizes[PLACE_READBACK],
           next_output = sizes[PLACE_UPLOAD];
  for (uint32_t i = 0; i < session->port_count; i++) {
    const session_port *each = &session->ports[i];
    pml_buffer *buffer = buffer_of(made, i);
    if (self->base.buffer_count) self->base.buffers[i] = buffer;
    self->ports[i].given.buffer = buffer;
    self->extents[i].port = i;
    if (!each->size || buffer) continue;
    uint64_t *next = i < session->input_count    ? &next_input
                     : each->partner != PML_NONE ? &next_alias
                                                 : &next_output;
    self->ports[i].offset = *next;
    if (each->partner != PML_NONE) self->ports[each->partner].offset = *next;
    *next += each->room;
  }
}

/* Where the last of these ports that has a room ends, or 0. */
static uint64_t end_of_rooms(const bound_run *self, uint32_t first, uint32_t end) {
  uint64_t found = 0;
  for (uint32_t i = first; i < end; i++)
    if (!self->ports[i].given.buffer)
      found = MAX(found, self->ports[i].offset + self->base.session->ports[i].size);
  return found;
}

static pml_status add_work(bound_run *self, const run_context *context, const uint64_t *sizes) {
  const pml_session *session = self->base.session;
  worklist *work = &self->base.work;
  const storage *regions = context->regions[port_group_of(session)];
  const pml_range *rooms = &regions[PLACE_TEMPORARY].range, *upload = &regions[PLACE_UPLOAD].range,
                  *readback = &regions[PLACE_READBACK].range;
  self->input_rooms = rooms->memory ? rooms->memory : upload->memory;
  self->output_rooms = rooms->memory ? rooms->memory : readback->memory;
  uint64_t size = end_of_rooms(self, 0, session->input_count);
  if (size && !rooms->memory)
    TRY(worklist_add_copy(work, range_part(rooms, 0, size), range_part(upload, 0, size)));
  TRY(worklist_add(work, &session->compiled->execution, &self->frame));
  if (!sizes[PLACE_READBACK] || rooms->memory) return PML_OK;
  self->output_origin = sizes[PLACE_TEMPORARY] - sizes[PLACE_READBACK];
  size = end_of_rooms(self, session->input_count, session->port_count) - self->output_origin;
  return worklist_add_copy(work, range_part(readback, 0, size),
                           range_part(rooms, self->output_origin, size));
}

static pml_status fill_bound_run(bound_run *self, const call *made, const run_context *context) {
  const pml_session *session = self->base.session = made->request.session;
  const pml_compiled_operator *compiled = session->compiled;
  self->base.work = worklist_for(context->device);
  self->base.work.lent_scratch = context->regions;
  arena *pool = &self->base.work.pool;
  self->base.buffer_count = session_runs_on_host(session) ? 0 : session->port_count;
  self->base.buffers = ARENA_NEW(pool, pml_buffer *, self->base.buffer_count);
  self->ports = ARENA_NEW(pool, bound_port, session->port_count);
  self->ranges = ARENA_NEW(pool, pml_range, session->port_count);
  self->extents = ARENA_NEW(pool, extent, session->port_count);
  if (pool->failed) return fail_out_of_memory();
  self->frame = (frame){self->ranges,
                        self->ranges + session->input_count,
                        .persistent = session->persistent.range,
                        .private_persistent = compiled->private_persistent,
                        .timed = compiled->flags & PML_EXECUTION_PROFILE,
                        .unbound = true};
  assign_rooms(self, made);
  return add_work(self, context, made->request.port_sizes);
}

/* Sizes that cover the whole port are dropped. */
static void read_bindings(bound_run *self, const call *made) {
  const pml_session *session = self->base.session;
  for (uint32_t i = 0; i < session->port_count; i++) {
    const session_port *each = &session->ports[i];
    pml_port_binding *given = &self->ports[i].given;
    *given = binding_of(made, i);
    self->ports[i].far_buffer = reaches_buffers(session) ? NULL : given->buffer;
    if (self->ports[i].far_buffer) given->buffer = NULL;
    if (given->sizes && !memcmp(given->sizes, each->sizes, each->rank * sizeof *each->sizes))
      given->sizes = NULL;
  }
}

static pml_status add_bound_run(const call *made, run_context *context, prepared_run **out_run) {
  bound_run *added = MEMORY_NEW(object_allocator(context->device), bound_run, 1);
  TRY(require_allocated(added));
  pml_status status = fill_bound_run(added, made, context);
  if (status != PML_OK) {
    prepared_run_destroy(&added->base);
    return status;
  }
  run_context_keep(context, *out_run = &added->base);
  return PML_OK;
}

/* Empty for what cannot be in another port's way. */
static extent extent_of(const bound_run *self, uint32_t index, bool with_arrays) {
  const pml_session *session = self->base.session;
  const session_port *target = &session->ports[index];
  const pml_port_binding *given = &self->ports[index].given;
  extent found = {.port = index};
  if (index < session->input_count && target->partner != PML_NONE) {
    const pml_port_binding *output = &self->ports[target->partner].given;
    if (given->memory == output->memory && !given->sizes && !output->sizes) return found;
  }
  if (given->buffer) {
    const pml_range *range = &given->buffer->storage.range;
    found.start = (uintptr_t)(range->buffer ? range->buffer : range->memory);
    found.end = found.start + (range->buffer ? 1 : target->size);
  } else if (with_arrays && given->memory) {
    found.start = (uintptr_t)given->memory;
    found.end = found.start + (given->sizes ? shape_element_count(target->rank, given->sizes) *
                                                  target->element_size
                                            : target->bytes);
  }
  return found;
}

/* A Shell sort, because qsort may allocate. */
static void sort_extents(extent *items, uint32_t count) {
  for (uint32_t gap = count; gap > 1;) {
    gap = gap / 4 + 1;
    for (uint32_t i = gap; i < count; i++) {
      extent moved = items[i];
      uint32_t at = i;
      for (; at >= gap && items[at - gap].start > moved.start; at -= gap)
        items[at] = items[at - gap];
      items[at] = moved;
    }
  }
}

/* A port that shares an address with another, where either is an output; or PML_NONE. */
static uint32_t find_overlap(bound_run *self, bool with_arrays) {
  const pml_session *session = self->base.session;
  extent *items = self->extents;
  for (uint32_t i = 0; i < session->port_count; i++)
    items[i] = extent_of(self, items[i].port, with_arrays);
  sort_extents(items, session->port_count);
  uintptr_t used_end = 0, written_end = 0;
  for (const extent *each = items; each < items + session->port_count; each++) {
    bool written = each->port >= session->input_count;
    if (each->start == each->end) continue;
    if (each->start < (written ? used_end : written_end)) return each->port;
    used_end = MAX(used_end, each->end);
    if (written) written_end = each->end;
  }
  return PML_NONE;
}

/* Points the frame at buffers, at the caller's arrays, or at rooms. Arrays that overlap are rare,
 * so then all go through their rooms. */
static pml_status place_ports(bound_run *self, const run_context *context) {
  const pml_session *session = self->base.session;
  bool on_host = session_runs_on_host(session);
  if (!on_host && self->resolved) return PML_OK;
  bool apart = on_host && find_overlap(self, true) == PML_NONE;
  uint32_t clash = apart ? PML_NONE : find_overlap(self, false);
  if (clash != PML_NONE)
    return fail_invalid("%s %u shares its buffer with another port, and one of them is an output",
                        side_name(session, clash), side_index(session, clash));
  for (uint32_t i = 0; i < session->port_count; i++) {
    const session_port *each = &session->ports[i];
    if (!each->size) continue;
    uint32_t holder = each->room ? i : each->partner;
    const pml_port_binding *given = &self->ports[holder].given;
    pml_range range;
    if (given->buffer)
      range = range_part(&given->buffer->storage.range, 0, each->size);
    else if (apart && !given->sizes && session_port_fits(&session->ports[holder], given->memory))
      range = host_range(given->memory, each->bytes);
    else
      range = range_part(&context->regions[port_group_of(session)][PLACE_TEMPORARY].range,
                         self->ports[i].offset, each->size);
    self->ports[i].copied = !given->buffer && (self->ports[i].given.sizes || !on_host ||
                                               range.memory != self->ports[i].given.memory);
    self->resolved &= self->ranges[i].memory == range.memory && self->ranges[i].size == range.size;
    self->ranges[i] = range;
  }
  if (self->resolved) return PML_OK;
  pml_status status = worklist_prepare(&self->base.work);
  if (storage_can_retry(context->device, status)) status = worklist_prepare(&self->base.work);
  self->resolved = status == PML_OK;
  return status;
}

typedef struct filling {
  char *to;
  const char *from;
  int spare_byte;
  uint64_t done;
} filling;

static void fill_run(void *user_data, uint64_t to_offset, uint64_t from_offset, uint64_t bytes) {
  filling *self = user_data;
  memset(self->to + self->done, self->spare_byte, (size_t)(to_offset - self->done));
  memcpy(self->to + to_offset, self->from + from_offset, (size_t)bytes);
  self->done = to_offset + bytes;
}

/* Zeros in the rest keep stale denormals from slowing a kernel. An alias is mostly a cache, whose
 * rest is large and is not read. */
static void copy_corner_in(const session_port *target, pml_port_binding given, char *to,
                           bool debug) {
  if (target->partner != PML_NONE && !debug) {
    corner_copy(target->rank, given.sizes, target->element_size, to, target->sizes, given.memory,
                given.sizes);
    return;
  }
  filling state = {to, given.memory, debug ? POISON_BYTE : 0};
  corner_visit(target->rank, given.sizes, target->element_size, target->sizes, given.sizes,
               fill_run, &state);
  uint64_t size = shape_element_count(target->rank, target->sizes) * target->element_size;
  memset(to + state.done, state.spare_byte, (size_t)(size - state.done));
}

static pml_range far_range(const bound_run *self, uint32_t index) {
  return range_part(&self->ports[index].far_buffer->storage.range, 0, self->ranges[index].size);
}

static pml_status copy_inputs(const bound_run *self) {
  const pml_session *session = self->base.session;
  for (uint32_t i = 0; i < session->input_count; i++) {
    const bound_port *each = &self->ports[i];
    if (!each->copied) continue;
    char *to = self->ranges[i].memory ? self->ranges[i].memory : self->input_rooms + each->offset;
    if (each->far_buffer)
      TRY(range_read(object_device(session)->adapters, far_range(self, i), to));
    else if (each->given.sizes)
      copy_corner_in(&session->ports[i], each->given, to,
                     object_device(session)->flags & PML_DEVICE_DEBUG);
    else
      memcpy(to, each->given.memory, (size_t)session->ports[i].bytes);
  }
  return PML_OK;
}

static pml_status copy_outputs(const bound_run *self) {
  const pml_session *session = self->base.session;
  for (uint32_t i = session->input_count; i < session->port_count; i++) {
    const session_port *source = &session->ports[i];
    const bound_port *each = &self->ports[i];
    if (!each->copied) continue;
    const char *from = self->output_rooms + (each->offset - self->output_origin);
    if (each->far_buffer)
      TRY(range_write(object_device(session)->adapters, far_range(self, i), from));
    else if (each->given.sizes)
      corner_copy(source->rank, each->given.sizes, source->element_size, each->given.memory,
                  each->given.sizes, from, source->sizes);
    else
      memcpy(each->given.memory, from, (size_t)source->bytes);
  }
  return PML_OK;
}

static pml_status run_in(pml_session *session, const call *made, run_context *context,
                         prepared_run *prepared) {
  if (!prepared) TRY(add_bound_run(made, context, &prepared));
  bound_run *self = (bound_run *)prepared;
  read_bindings(self, made);
  TRY(place_ports(self, context));
  TRY(copy_inputs(self));
  worklist *work = &prepared->work;
  work->cancel = made->request.cancel;
  pml_status status = worklist_run(work);
  if (status != PML_ERROR_CANCELLED) {
    pml_status waited = worklist_wait(work);
    if (waited != PML_OK) status = waited;
  }
  work->cancel = (cancellation){0};
  if (status == PML_OK) status = copy_outputs(self);
  if (status == PML_ERROR_CANCELLED && worklist_is_pending(work)) {
    session->left_work = true;
    run_context_abandon(context, prepared);
  }
  return status;
}

static pml_status run(pml_session *session, call *made) {
  TRY(device_check_child(session, OBJECT_SESSION));
  TRY(dispatchable_check_resident(&session->compiled->base));
  made->request.session = session;
  made->request.scratch_count = session->scratch.count;
  made->request.scratch = session->scratch.items;
  made->request.port_group = port_group_of(session);
  made->request.matches = matches;
  TRY(check_call(made));
  run_context *context = NULL;
  prepared_run *prepared = NULL;
  TRY(run_context_take(object_device(session), &made->request, &context, &prepared));
  pml_status status = run_in(session, made, context, prepared);
  run_context_give_back(context);
  return status;
}

static pml_status execute(pml_session *session, const pml_run_desc *desc) {
  pml_run_desc wanted;
  TRY(sized_read(desc, &wanted, sizeof wanted));
  if (wanted.reserved) return fail_invalid("the run desc's reserved field is not 0");
  return run(session, &(call){.request.cancel = {wanted.is_cancelled, wanted.user_data},
                              .bindings = {wanted.inputs, wanted.outputs}});
}

pml_status pml_session_execute(pml_session *session, const pml_run_desc *desc) {
  return device_result(session, execute(session, desc));
}

pml_status pml_session_run(pml_session *session, const void *const *inputs, void *const *outputs) {
  return device_result(session,
                       run(session, &(call){.arrays = {inputs, (const void *const *)outputs}}));
}
