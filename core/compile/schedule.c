/* Gives values their places, and lists the partitions with the transfers between them. */
#include "base/numeric.h"
#include "base/offset_heap.h"
#include "core/compile/cost.h"
#include "core/compile/plan.h"

static const place nowhere = {PLACE_NONE};

typedef struct value_state {
  placement *copies;
  uint32_t uses; /* by partitions still to be scheduled */
} value_state;

typedef struct transfer {
  place from, to;
} transfer;

typedef struct scheduler {
  plan *plan;
  phase phase;
  schedule *made;
  arena *pool; /* the compiled operator's */
  value_state *states;
  offset_heap *heaps[DOMAIN_COUNT];
  ARENA_LIST(transfer) pending;
  uint64_t transferred_bytes;
  double transfer_ns; /* estimated */
} scheduler;

adapter *domain_adapter(pml_device *device, uint32_t domain) {
  if (domain != HOST_DOMAIN) return &device->adapters[domain];
  adapter *found = device->adapters;
  while (!found->open || !found->host_memory) found++;
  return found;
}

static uint64_t padded(uint64_t size) {
  const uint64_t slack = PML_TEMPORARY_BUFFER_ALIGNMENT - 1;
  return saturating_add(size, slack) & ~slack;
}

/* Takes the next bytes of a region that only grows. */
static place append_place(place_kind kind, uint32_t domain, uint64_t size, uint64_t *region_size) {
  place taken = {kind, domain, *region_size, size};
  *region_size = saturating_add(*region_size, padded(size));
  return size ? taken : nowhere;
}

static place take_persistent(scheduler *self, uint32_t domain, uint64_t size) {
  return append_place(PLACE_PERSISTENT, domain, size,
                      &self->plan->compiled->persistent_sizes[domain]);
}

static pml_status take_temporary(scheduler *self, uint32_t domain, uint64_t size,
                                 place *out_place) {
  *out_place = nowhere;
  if (!size) return PML_OK;
  if (!self->heaps[domain])
    TRY(require_allocated(self->heaps[domain] = ARENA_NEW(&self->plan->pool, offset_heap, 1)));
  *out_place =
      (place){PLACE_TEMPORARY, domain, offset_heap_take(self->heaps[domain], padded(size)), size};
  self->made->scratch_sizes[domain][PLACE_TEMPORARY] = self->heaps[domain]->size;
  if (self->heaps[domain]->size <= INT64_MAX) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "the graph needs over 2^63 bytes of temporary memory");
}

static void give_back(scheduler *self, place taken) {
  if (taken.kind == PLACE_TEMPORARY)
    offset_heap_give_back(self->heaps[taken.domain], taken.position, padded(taken.size));
}

static pml_status add_step(scheduler *self, step added) {
  return added.places && ARENA_PUSH(self->pool, &self->made->steps, added) ? PML_OK
                                                                           : fail_out_of_memory();
}

static pml_status add_copy(scheduler *self, uint32_t domain, place from, place to) {
  const place places[] = {from, to, nowhere, nowhere};
  adapter *runner = domain == HOST_DOMAIN ? NULL : domain_adapter(self->plan->device, domain);
  return add_step(self, (step){runner, PML_COMMAND_COPY, NULL, 1, 1,
                               arena_copy(self->pool, places, COUNT_OF(places), sizeof(place))});
}

static pml_status request_transfer(scheduler *self, place from, place to) {
  if (from.domain == to.domain) return add_copy(self, from.domain, from, to);
  self->transferred_bytes = saturating_add(self->transferred_bytes, from.size);
  self->transfer_ns += transfer_estimate(self->plan->device, from.domain, to.domain, from.size);
  return ARENA_PUSH(&self->plan->pool, &self->pending, (transfer){from, to}) ? PML_OK
                                                                             : fail_out_of_memory();
}

static place stage(scheduler *self, place_kind kind, place far, uint64_t *used) {
  if (far.domain == HOST_DOMAIN) return far;
  place staged = append_place(kind, far.domain, far.size, &used[far.domain]);
  uint64_t *size = &self->made->scratch_sizes[far.domain][kind];
  *size = MAX(*size, used[far.domain]);
  return staged;
}

/* All downloads, all host copies and then all uploads, so that each queue is waited for once. The
 * host waits for a queue before it touches that queue's staging, which every batch can so reuse. */
static pml_status flush_transfers(scheduler *self) {
  uint32_t count = self->pending.count;
  if (!count) return PML_OK;
  const transfer *wanted = self->pending.items;
  transfer *staged = ARENA_NEW(&self->plan->pool, transfer, count);
  TRY(require_allocated(staged));
  uint64_t read_back[DOMAIN_COUNT] = {0}, uploaded[DOMAIN_COUNT] = {0};
  for (uint32_t i = 0; i < count; i++) {
    staged[i] = (transfer){stage(self, PLACE_READBACK, wanted[i].from, read_back),
                           stage(self, PLACE_UPLOAD, wanted[i].to, uploaded)};
    if (staged[i].from.kind == PLACE_READBACK)
      TRY(add_copy(self, wanted[i].from.domain, wanted[i].from, staged[i].from));
  }
  for (uint32_t i = 0; i < count; i++)
    TRY(add_copy(self, HOST_DOMAIN, staged[i].from, staged[i].to));
  for (uint32_t i = 0; i < count; i++)
    if (staged[i].to.kind == PLACE_UPLOAD)
      TRY(add_copy(self, wanted[i].to.domain, staged[i].to, wanted[i].to));
  self->pending.count = 0;
  return PML_OK;
}

static const place *find_in(const placement *list, uint32_t domain) {
  while (list && list->place.domain != domain) list = list->next;
  return list ? &list->place : NULL;
}

/* The copy that is cheapest to bring to a domain. */
static place nearest_copy(const placement *copies, uint32_t domain) {
  const place *found = find_in(copies, domain);
  if (!found) found = find_in(copies, HOST_DOMAIN);
  return found ? *found : copies->place;
}

/* Notes where a value now is, and sends it on to its other destinations. */
static pml_status publish(scheduler *self, uint32_t index, place source) {
  placement **copies = &self->states[index].copies;
  TRY(plan_add_placement(self->plan, copies, source));
  for (const placement *item = self->plan->values[index].destinations; item; item = item->next) {
    place wanted = item->place;
    if (wanted.kind == source.kind && wanted.domain == source.domain &&
        wanted.position == source.position)
      continue;
    TRY(request_transfer(self, source, wanted));
    if (!find_in(*copies, wanted.domain)) TRY(plan_add_placement(self->plan, copies, wanted));
  }
  return PML_OK;
}

static pml_status place_resident(scheduler *self, pml_constant *constant, partition *user,
                                 place *out_place) {
  pml_range *range = ARENA_NEW(self->pool, pml_range, 1);
  TRY(require_allocated(range));
  TRY(constant_resident_range(constant, user->adapter, range));
  *out_place = (place){PLACE_FIXED, adapter_domain(user->adapter), 0, range->size, range};
  if (self->phase == PHASE_EXECUTE) user->private_bytes += constant->size;
  return PML_OK;
}

static pml_status place_load(scheduler *self, pml_constant *constant, adapter *user,
                             place *out_place) {
  *out_place = (place){PLACE_LOAD, adapter_domain(user), self->made->loads.count, constant->size};
  if (self->phase != PHASE_COMPILE) TRY(compiled_retain(self->plan->compiled, constant));
  return ARENA_PUSH(self->pool, &self->made->loads, (load){constant, user}) ? PML_OK
                                                                            : fail_out_of_memory();
}

/* An owned value that execution reads stays in persistent memory, where initialization puts it. */
static pml_status place_kept(scheduler *self, plan_value *value, uint32_t domain,
                             place *out_place) {
  const place *kept = find_in(value->destinations, domain);
  *out_place = kept ? *kept : take_persistent(self, domain, value->size);
  return kept ? PML_OK : plan_add_placement(self->plan, &value->destinations, *out_place);
}

static pml_status place_input(scheduler *self, partition *user, uint32_t input, place *out_place) {
  uint32_t index = user->values[input], domain = adapter_domain(user->adapter);
  plan_value *value = &self->plan->values[index];
  placement **copies = &self->states[index].copies;
  if (user->desc.inputs[input]->kind == PML_INPUT_CONSTANT &&
      (user->info.input_uses[input] & PML_USE_AT_EXECUTION))
    return place_resident(self, user->desc.inputs[input]->constant, user, out_place);
  if (self->phase == PHASE_EXECUTE && value->phase == PHASE_INITIALIZE)
    return place_kept(self, value, domain, out_place);
  const place *near = find_in(*copies, domain);
  if (near) {
    *out_place = *near;
    return PML_OK;
  }
  if (value->constant) {
    TRY(place_load(self, value->constant, user->adapter, out_place));
  } else {
    TRY(take_temporary(self, domain, value->size, out_place));
    TRY(request_transfer(self, nearest_copy(*copies, domain), *out_place));
  }
  return plan_add_placement(self->plan, copies, *out_place);
}

static pml_status place_output(scheduler *self, uint32_t index, uint32_t domain, place *out_place) {
  if (index == PML_NONE) return take_temporary(self, domain, 0, out_place);
  const plan_value *value = &self->plan->values[index];
  const place *destination = find_in(value->destinations, domain);
  if (!destination) return take_temporary(self, domain, value->size, out_place);
  *out_place = *destination;
  return PML_OK;
}

static pml_status add_command(scheduler *self, partition *user, pml_command_kind kind) {
  bool executes = kind == PML_COMMAND_EXECUTE;
  uint32_t inputs = user->desc.input_count, outputs = executes ? user->desc.output_count : 0;
  uint32_t domain = adapter_domain(user->adapter);
  place *places = ARENA_NEW(self->pool, place, (uint64_t)inputs + outputs + 2);
  TRY(require_allocated(places));
  for (uint32_t i = 0; i < inputs; i++) {
    bool fixed = user->desc.inputs[i]->kind != PML_INPUT_VARIABLE;
    bool wanted = executes ? user->info.input_uses[i] & PML_USE_AT_EXECUTION
                           : fixed && (user->info.input_uses[i] & PML_USE_AT_INITIALIZATION);
    places[i] = nowhere;
    if (wanted && user->values[i] != PML_NONE) TRY(place_input(self, user, i, &places[i]));
  }
  TRY(flush_transfers(self));
  for (uint32_t i = inputs; i < inputs + outputs; i++)
    TRY(place_output(self, user->values[i], domain, &places[i]));
  place *temporary = &places[inputs + outputs];
  TRY(take_temporary(
      self, domain, executes ? user->info.temporary_size : user->info.initialization_temporary_size,
      temporary));
  temporary[1] = user->persistent;
  TRY(add_step(self, (step){user->adapter, kind, user, inputs, outputs, places}));
  give_back(self, *temporary);
  for (uint32_t i = inputs; i < inputs + outputs; i++)
    if (user->values[i] != PML_NONE) TRY(publish(self, user->values[i], places[i]));
  return flush_transfers(self);
}

static void count_uses(scheduler *self, const partition_list *list) {
  for (uint32_t i = 0; i < list->count; i++)
    for (uint32_t input = 0; input < list->items[i]->desc.input_count; input++)
      if (list->items[i]->values[input] != PML_NONE)
        self->states[list->items[i]->values[input]].uses++;
}

static void free_dead_values(scheduler *self, const partition *user) {
  for (uint32_t i = 0; i < user->desc.input_count + user->desc.output_count; i++) {
    if (user->values[i] == PML_NONE) continue;
    value_state *state = &self->states[user->values[i]];
    if (i < user->desc.input_count) state->uses--;
    for (; !state->uses && state->copies; state->copies = state->copies->next)
      give_back(self, state->copies->place);
  }
}

static pml_status add_recurring(scheduler *self, partition *user) {
  user->persistent =
      take_persistent(self, adapter_domain(user->adapter), user->info.persistent_size);
  user->private_bytes = user->info.private_size;
  user->first_step = self->made->steps.count;
  self->transferred_bytes = 0;
  self->transfer_ns = 0;
  TRY(add_command(self, user, PML_COMMAND_EXECUTE));
  user->end_step = self->made->steps.count;
  user->transferred_bytes = self->transferred_bytes;
  user->estimated_transfer_ns = whole_ns(self->transfer_ns);
  return PML_OK;
}

/* A partition that runs only once needs its persistent memory no longer than that. */
static pml_status add_single_use(scheduler *self, partition *user) {
  TRY(take_temporary(self, adapter_domain(user->adapter), user->info.persistent_size,
                     &user->persistent));
  if (user->info.needs_initialization) TRY(add_command(self, user, PML_COMMAND_INITIALIZE));
  TRY(add_command(self, user, PML_COMMAND_EXECUTE));
  give_back(self, user->persistent);
  return PML_OK;
}

static pml_status add_initialization(scheduler *self, partition *user) {
  return user->info.needs_initialization ? add_command(self, user, PML_COMMAND_INITIALIZE) : PML_OK;
}

static pml_status add_each(scheduler *self, const partition_list *list,
                           pml_status (*add)(scheduler *self, partition *user)) {
  for (uint32_t i = 0; i < list->count; i++) {
    TRY(add(self, list->items[i]));
    free_dead_values(self, list->items[i]);
  }
  return PML_OK;
}

/* Reports count these copies with the last partition. */
static pml_status add_late_outputs(scheduler *self, const partition_list *list) {
  if (!self->plan->late_outputs.count) return PML_OK;
  for (uint32_t i = 0; i < self->plan->late_outputs.count; i++) {
    const late_output *late = &self->plan->late_outputs.items[i];
    TRY(request_transfer(self, nearest_copy(self->states[late->value].copies, late->place.domain),
                         late->place));
  }
  TRY(flush_transfers(self));
  partition *last = list->items[list->count - 1];
  last->end_step = self->made->steps.count;
  last->transferred_bytes = self->transferred_bytes;
  last->estimated_transfer_ns = whole_ns(self->transfer_ns);
  return PML_OK;
}

pml_status plan_schedule(plan *self, phase which, schedule *out_schedule) {
  const partition_list *partitions = self->compiled->partitions;
  scheduler state = {self, which, out_schedule, &self->compiled->pool,
                     ARENA_NEW(&self->pool, value_state, self->value_count)};
  TRY(require_allocated(state.states));
  count_uses(&state, &partitions[which]);
  if (which == PHASE_INITIALIZE) count_uses(&state, &partitions[PHASE_EXECUTE]);
  for (uint32_t i = 0; i < self->late_outputs.count; i++)
    state.states[self->late_outputs.items[i].value].uses++;
  uint32_t home =
      which == PHASE_EXECUTE ? self->compiled->port_domain : adapter_domain(self->device->adapters);
  for (uint32_t i = 0; i < self->graph.input_count; i++)
    if (self->values[i].phase == which)
      TRY(publish(&state, i, (place){PLACE_INPUT, home, i, self->values[i].size}));
  TRY(flush_transfers(&state));
  TRY(add_each(&state, &partitions[which],
               which == PHASE_EXECUTE ? add_recurring : add_single_use));
  if (which == PHASE_EXECUTE) return add_late_outputs(&state, &partitions[which]);
  return which == PHASE_INITIALIZE
             ? add_each(&state, &partitions[PHASE_EXECUTE], add_initialization)
             : PML_OK;
}
