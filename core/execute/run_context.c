#include "core/execute/run_context.h"

#include <string.h>

#include "base/numeric.h"
#include "core/buffer.h"

enum { MOST_PREPARED_RUNS = 4 }; /* of one session in one context */

void prepared_run_destroy(prepared_run *self) {
  const pml_allocator *allocator = self->work.pool.allocator;
  worklist_release(&self->work);
  memory_free(allocator, self);
}

static void drop_prepared(prepared_run **link) {
  prepared_run *dropped = *link;
  *link = dropped->next;
  prepared_run_destroy(dropped);
}

static void drop_all_prepared(run_context *self) {
  fork_mutex_enter(&self->device->run_lock);
  while (self->prepared) drop_prepared(&self->prepared);
  fork_mutex_leave(&self->device->run_lock);
}

/* Waits for abandoned work, and lets go of its buffers. */
static pml_status settle(run_context *self, cancellation cancel) {
  if (!self->abandoned_by) return PML_OK;
  pml_status status = tickets_wait(self->device, self->tickets, 0, cancel);
  if (status == PML_ERROR_CANCELLED) return status;
  while (self->held_count) pml_release(self->held[--self->held_count]);
  memory_free(object_allocator(self->device), (void *)self->held);
  self->held = NULL;
  self->abandoned_by = NULL;
  return status;
}

/* The context stays listed, as busy, for as long as it has recordings. */
static void discard(run_context *self) {
  pml_device *device = self->device;
  settle(self, (cancellation){0});
  drop_all_prepared(self);
  fork_mutex_enter(&device->run_lock);
  run_context **link = &device->run_contexts;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  fork_mutex_leave(&device->run_lock);
  for (uint32_t group = 0; group < REGION_GROUP_COUNT; group++)
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++)
      storage_release(&self->regions[group][kind]);
  memory_free(object_allocator(device), self);
}

static uint32_t need_count(const run_request *request) {
  return request->scratch_count + SCRATCH_KIND_COUNT;
}

/* Port memory comes before its staging, of which there is no need if the host can reach it. */
static region_need need_of(const run_context *self, const run_request *request, uint32_t index) {
  if (index < request->scratch_count) return request->scratch[index];
  place_kind kind = index - request->scratch_count;
  bool spared =
      kind != PLACE_TEMPORARY && self->regions[request->port_group][PLACE_TEMPORARY].range.memory;
  return (region_need){request->port_group, kind, spared ? 0 : request->port_sizes[kind]};
}

typedef struct misfit {
  uint64_t lacking, spare;
} misfit;

static misfit measure_misfit(const run_context *self, const run_request *request) {
  misfit total = {0};
  for (uint32_t i = 0; i < need_count(request); i++) {
    region_need need = need_of(self, request, i);
    uint64_t size = self->regions[need.group][need.kind].range.size;
    total.lacking = saturating_add(total.lacking, need.size - MIN(size, need.size));
    total.spare += size - MIN(size, need.size);
  }
  return total;
}

static run_context *find_best_fit(const pml_device *device, const run_request *request,
                                  misfit *out_misfit) {
  run_context *best = NULL;
  for (run_context *each = device->run_contexts; each; each = each->next) {
    if (each->busy) continue;
    misfit found = measure_misfit(each, request);
    if (best && (found.lacking == out_misfit->lacking ? found.spare >= out_misfit->spare
                                                      : found.lacking > out_misfit->lacking))
      continue;
    best = each;
    *out_misfit = found;
  }
  return best;
}

static prepared_run *find_prepared(run_context *self, const run_request *request) {
  for (prepared_run **link = &self->prepared; *link; link = &(*link)->next) {
    prepared_run *found = *link;
    if (found->session != request->session || !request->matches(request, found)) continue;
    *link = found->next;
    found->next = self->prepared;
    return self->prepared = found;
  }
  return NULL;
}

static pml_status add_context(pml_device *device, run_context **out_context) {
  run_context *added = *out_context = MEMORY_NEW(object_allocator(device), run_context, 1);
  TRY(require_allocated(added));
  added->device = device;
  added->busy = true;
  fork_mutex_enter(&device->run_lock);
  added->next = device->run_contexts;
  device->run_contexts = added;
  fork_mutex_leave(&device->run_lock);
  return PML_OK;
}

static pml_status grow(run_context *self, const run_request *request) {
  pml_device *device = self->device;
  drop_all_prepared(self);
  for (uint32_t i = 0; i < need_count(request); i++) {
    region_need need = need_of(self, request, i);
    storage *region = &self->regions[need.group][need.kind];
    if (region->range.size >= need.size) continue;
    storage_release(region);
    fork_mutex_enter(&device->run_lock);
    self->sized_for[need.group][need.kind] = request->session;
    fork_mutex_leave(&device->run_lock);
    uint32_t domain = need.group == HOST_PORT_REGIONS    ? HOST_DOMAIN
                      : need.group == QUEUE_PORT_REGIONS ? 0
                                                         : need.group;
    TRY(storage_create(domain_adapter(device, domain), scratch_heap(need.kind), need.size, region));
  }
  return PML_OK;
}

pml_status run_context_take(pml_device *device, const run_request *request,
                            run_context **out_context, prepared_run **out_prepared) {
  misfit found = {UINT64_MAX};
  fork_mutex_enter(&device->run_lock);
  run_context *taken = find_best_fit(device, request, &found);
  if (taken) taken->busy = true;
  *out_prepared = found.lacking ? NULL : find_prepared(taken, request);
  fork_mutex_leave(&device->run_lock);
  if (!taken) TRY(add_context(device, &taken));

  /* New work would queue behind the abandoned anyway, so waiting costs no time and saves memory. */
  pml_status status = settle(taken, request->cancel);
  if (status == PML_OK && found.lacking) status = grow(taken, request);
  if (status == PML_OK) {
    *out_context = taken;
  } else if (status == PML_ERROR_CANCELLED) {
    taken->abandoned_by = request->session;
    run_context_give_back(taken);
  } else {
    discard(taken);
  }
  return status;
}

void run_context_keep(run_context *self, prepared_run *added) {
  for (uint32_t i = 0; i < added->buffer_count; i++)
    if (added->buffers[i]) added->buffers[i]->was_recorded = true;
  fork_mutex_enter(&self->device->run_lock);
  added->next = self->prepared;
  self->prepared = added;
  uint32_t count = 0;
  for (prepared_run **link = &self->prepared; *link;)
    if ((*link)->session == added->session && ++count > MOST_PREPARED_RUNS)
      drop_prepared(link);
    else
      link = &(*link)->next;
  fork_mutex_leave(&self->device->run_lock);
}

void run_context_abandon(run_context *self, prepared_run *run) {
  self->held = MEMORY_NEW(object_allocator(self->device), pml_buffer *, run->buffer_count);
  if (!self->held) {
    tickets_wait(self->device, run->work.tickets, 0, (cancellation){0});
    return;
  }
  for (uint32_t i = 0; i < run->buffer_count; i++)
    self->held[self->held_count++] = object_retained(run->buffers[i]);
  memcpy(self->tickets, run->work.tickets, sizeof self->tickets);
  memset(run->work.tickets, 0, sizeof run->work.tickets);
  self->abandoned_by = run->session;
}

void run_context_give_back(run_context *self) {
  pml_device *device = self->device;
  fork_mutex_enter(&device->run_lock);
  bool goes = self->busy = self->stale && !self->abandoned_by;
  fork_mutex_leave(&device->run_lock);
  if (goes) discard(self);
}

static bool is_sized_for(const run_context *self, const pml_session *session) {
  bool found = false;
  for (uint32_t group = 0; group < REGION_GROUP_COUNT; group++)
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++)
      found |= self->sized_for[group][kind] == session;
  return found;
}

/* Those that are stale or were abandoned by the session or, if that is null, all. */
static bool discard_idle(pml_device *device, const pml_session *session) {
  for (bool any = false;; any = true) {
    fork_mutex_enter(&device->run_lock);
    run_context *found = device->run_contexts;
    while (found && (found->busy || (session && !found->stale && found->abandoned_by != session)))
      found = found->next;
    if (found) found->busy = true;
    fork_mutex_leave(&device->run_lock);
    if (!found) return any;
    discard(found);
  }
}

void run_contexts_forget_session(pml_device *device, const pml_session *session) {
  fork_mutex_enter(&device->run_lock);
  for (run_context *each = device->run_contexts; each; each = each->next) {
    each->stale |= is_sized_for(each, session);
    for (prepared_run **link = &each->prepared; *link;)
      if ((*link)->session == session)
        drop_prepared(link);
      else
        link = &(*link)->next;
  }
  fork_mutex_leave(&device->run_lock);
  discard_idle(device, session);
}

static bool names_buffer(const prepared_run *self, const pml_buffer *buffer) {
  bool found = false;
  for (uint32_t i = 0; i < self->buffer_count; i++) found |= self->buffers[i] == buffer;
  return found;
}

void run_contexts_forget_buffer(pml_device *device, const pml_buffer *buffer) {
  fork_mutex_enter(&device->run_lock);
  for (run_context *each = device->run_contexts; each; each = each->next)
    for (prepared_run **link = &each->prepared; *link;)
      if (names_buffer(*link, buffer))
        drop_prepared(link);
      else
        link = &(*link)->next;
  fork_mutex_leave(&device->run_lock);
}

bool run_contexts_trim(pml_device *device) {
  return discard_idle(device, NULL);
}
