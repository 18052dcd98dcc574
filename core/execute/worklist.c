#include "core/execute/worklist.h"

#include <string.h>

#include <portml/command.h>

#include "base/numeric.h"
#include "base/system.h"
#include "core/inheritance.h"

struct action {
  adapter *runner;
  step *step;
  const frame *frame;
  pml_command command;
  pml_range *ranges; /* the command's inputs and outputs */
  /* Neighbours on one queue are recorded together, and the first of them has these. */
  uint32_t batch_size;
  void *recording;
  bool recorded;
};

static bool is_queued(const action *item) {
  return item->runner && !item->runner->host_memory;
}

static pml_status add_action(worklist *self, adapter *runner, step *source, const frame *memory) {
  action added = {
      runner,
      source,
      memory,
      {runner ? runner->abi->command_size : 0, source->kind},
      ARENA_NEW(&self->pool, pml_range, (uint64_t)source->input_count + source->output_count),
      1};
  TRY(require_allocated(added.ranges));
  added.command.inputs = added.ranges;
  added.command.outputs = added.ranges + source->input_count;
  if (source->partition) {
    added.command.executable = source->partition->info.executable;
    added.command.partition = &source->partition->desc;
  }
  return ARENA_PUSH(&self->pool, &self->actions, added) ? PML_OK : fail_out_of_memory();
}

pml_status worklist_allocate(worklist *self, adapter *owner, pml_heap heap, uint64_t size,
                             pml_range *out_range) {
  if (!ARENA_PUSH(&self->pool, &self->owned, (storage){0})) return fail_out_of_memory();
  storage *added = &self->owned.items[self->owned.count - 1];
  TRY(storage_create(owner, heap, size, added));
  *out_range = added->range;
  return PML_OK;
}

static pml_status load_constant(worklist *self, load wanted, pml_range *out_range) {
  const pml_constant *constant = wanted.constant;
  *out_range = host_range(constant->data, constant->size);
  if (wanted.user->host_memory && constant_is_aligned(constant)) return PML_OK;
  TRY(worklist_allocate(self, wanted.user, PML_HEAP_DEFAULT, round_up(constant->size, 4),
                        out_range));
  return range_write(wanted.user, range_part(out_range, 0, constant->size), constant->data);
}

/* Whether the caller's temporary or persistent resource serves this domain. */
static bool is_callers(const worklist *self, uint32_t domain) {
  return domain == adapter_domain(self->device->adapters);
}

pml_status worklist_add(worklist *self, const schedule *steps, frame *memory) {
  TRY(require_allocated(memory->loads = ARENA_NEW(&self->pool, pml_range, steps->loads.count)));
  for (uint32_t i = 0; i < steps->loads.count; i++)
    TRY(load_constant(self, steps->loads.items[i], &memory->loads[i]));
  for (uint32_t domain = 0; domain < DOMAIN_COUNT; domain++)
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++)
      if (kind != PLACE_TEMPORARY || memory->unbound || !is_callers(self, domain))
        self->scratch_sizes[domain][kind] =
            MAX(self->scratch_sizes[domain][kind], steps->scratch_sizes[domain][kind]);
  for (step *item = steps->steps.items; item && item < steps->steps.items + steps->steps.count;
       item++)
    TRY(add_action(self, item->runner, item, memory));
  return PML_OK;
}

pml_status worklist_add_copy(worklist *self, pml_range destination, pml_range source) {
  static const place places[] = {{PLACE_INPUT}, {PLACE_OUTPUT}, {PLACE_NONE}, {PLACE_NONE}};
  static step copy = {NULL, PML_COMMAND_COPY, NULL, 1, 1, places};
  struct copy_frame {
    frame memory;
    pml_range source, destination;
  } *made = ARENA_NEW(&self->pool, struct copy_frame, 1);
  TRY(require_allocated(made));
  *made = (struct copy_frame){{&made->source, &made->destination}, source, destination};
  adapter *first = self->device->adapters;
  return add_action(self, first->host_memory ? NULL : first, &copy, &made->memory);
}

static pml_range find_range(const worklist *self, const frame *memory, const place *wanted) {
  const pml_range *whole;
  switch (wanted->kind) {
    case PLACE_NONE: return (pml_range){0};
    case PLACE_INPUT: return memory->inputs[wanted->position];
    case PLACE_OUTPUT: return memory->outputs[wanted->position];
    case PLACE_LOAD: return memory->loads[wanted->position];
    case PLACE_FIXED: return *wanted->fixed;
    case PLACE_PERSISTENT:
      whole = is_callers(self, wanted->domain) ? &memory->persistent
                                               : &memory->private_persistent[wanted->domain].range;
      break;
    default: {
      bool bound =
          wanted->kind == PLACE_TEMPORARY && !memory->unbound && is_callers(self, wanted->domain);
      const storage *scratch =
          (self->lent_scratch ? self->lent_scratch : self->scratch)[wanted->domain];
      whole = bound ? &memory->temporary : &scratch[wanted->kind].range;
    }
  }
  return range_part(whole, wanted->position, wanted->size);
}

static void resolve(const worklist *self, action *item) {
  uint32_t count = item->step->input_count + item->step->output_count;
  for (uint32_t i = 0; i < count + 2; i++) {
    pml_range *kept = i < count    ? &item->ranges[i]
                      : i == count ? &item->command.temporary
                                   : &item->command.persistent;
    *kept = range_for(item->runner, find_range(self, item->frame, &item->step->places[i]));
  }
}

static void forget_recording(action *first) {
  if (first->recorded)
    first->runner->table->release_recording(&first->runner->context, first->recording);
  first->recorded = false;
}

void worklist_forget_recordings(worklist *self) {
  for (uint32_t i = 0; i < self->actions.count; i++)
    if (self->actions.items[i].runner == self->device->adapters)
      forget_recording(&self->actions.items[i]);
}

static pml_status record_batch(worklist *self, action *first, const pml_native_handle *native) {
  const pml_command **commands =
      MEMORY_NEW(self->pool.allocator, const pml_command *, first->batch_size);
  TRY(require_allocated(commands));
  for (uint32_t i = 0; i < first->batch_size; i++) commands[i] = &first[i].command;
  const adapter *runner = first->runner;
  pml_status status = runner->table->record(&runner->context, first->batch_size, commands, native,
                                            &first->recording);
  first->recorded = status == PML_OK;
  memory_free(self->pool.allocator, commands);
  return adapter_result(runner, status);
}

static pml_status prepare_actions(worklist *self, uint32_t index, const pml_native_handle *native) {
  while (index < self->actions.count) {
    action *first = &self->actions.items[index++];
    resolve(self, first);
    if (!is_queued(first)) continue;
    for (first->batch_size = 1; index < self->actions.count; index++, first->batch_size++) {
      action *next = &self->actions.items[index];
      if (next->runner != first->runner || (!native && (first->frame->timed || next->frame->timed)))
        break;
      resolve(self, next);
    }
    if (!first->recorded) TRY(record_batch(self, first, native));
  }
  return PML_OK;
}

static pml_status allocate_scratch(worklist *self) {
  for (uint32_t i = 0; i <= self->device->adapter_count; i++) {
    uint32_t domain = i < self->device->adapter_count ? i : HOST_DOMAIN;
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++) {
      storage *memory = &self->scratch[domain][kind];
      uint64_t size = self->scratch_sizes[domain][kind];
      if (size && !memory->owner)
        TRY(storage_create(domain_adapter(self->device, domain), scratch_heap(kind), size, memory));
    }
  }
  return PML_OK;
}

pml_status worklist_prepare(worklist *self) {
  if (!self->lent_scratch) TRY(allocate_scratch(self));
  return prepare_actions(self, 0, NULL);
}

pml_status worklist_record_native(worklist *self, uint32_t first, const pml_native_handle *native) {
  for (uint32_t i = first; i < self->actions.count; i++) {
    const adapter *runner = self->actions.items[i].runner;
    if (runner != self->device->adapters)
      return pml_fail(
          PML_ERROR_UNSUPPORTED,
          "a native command list cannot hold work that needs an adapter other than '%s'",
          self->device->adapters->name);
  }
  return prepare_actions(self, first, native);
}

static pml_status check_cancelled(cancellation cancel) {
  if (!cancel.is_cancelled || !cancel.is_cancelled(cancel.user_data)) return PML_OK;
  return pml_fail(PML_ERROR_CANCELLED, "the run was cancelled");
}

static pml_status wait_for(const pml_device *device, uint64_t *tickets, uint32_t position,
                           cancellation cancel) {
  enum { CANCEL_POLL_NS = 20 * 1000 * 1000 };
  if (!tickets[position]) return PML_OK;
  uint64_t timeout_ns = cancel.is_cancelled ? CANCEL_POLL_NS : PML_WAIT_FOREVER;
  pml_status status;
  while ((status = adapter_wait(&device->adapters[position], tickets[position], timeout_ns)) ==
             PML_ERROR_TIMEOUT &&
         cancel.is_cancelled)
    TRY(check_cancelled(cancel));
  tickets[position] = 0;
  return status;
}

pml_status tickets_wait(const pml_device *device, uint64_t *tickets, uint32_t position,
                        cancellation cancel) {
  pml_status result = PML_OK;
  for (; position < device->adapter_count && result != PML_ERROR_CANCELLED; position++) {
    pml_status status = wait_for(device, tickets, position, cancel);
    if (status != PML_OK) result = status;
  }
  return result;
}

pml_status worklist_wait(worklist *self) {
  return tickets_wait(self->device, self->tickets, 0, self->cancel);
}

bool worklist_is_pending(const worklist *self) {
  bool pending = false;
  for (uint32_t i = 0; i < self->device->adapter_count; i++) pending |= self->tickets[i] != 0;
  return pending;
}

static pml_status reach_staging(worklist *self, uint32_t position) {
  TRY(inheritance_check_adapter(&self->device->adapters[position]));
  return wait_for(self->device, self->tickets, position, self->cancel);
}

static pml_status copy_on_host(worklist *self, const action *item) {
  const place *from = &item->step->places[0], *to = &item->step->places[1];
  if (from->kind == PLACE_READBACK) TRY(reach_staging(self, from->domain));
  if (to->kind == PLACE_UPLOAD) TRY(reach_staging(self, to->domain));
  memcpy(item->ranges[1].memory, item->ranges[0].memory, (size_t)item->ranges[1].size);
  return PML_OK;
}

static pml_status run_action(worklist *self, action *item) {
  adapter *runner = item->runner;
  if (!runner) return copy_on_host(self, item);
  if (!runner->host_memory)
    return adapter_submit(runner, item->recording, &self->tickets[runner->position]);
  if (self->device->flags & PML_DEVICE_DEBUG) TRY(range_poison(runner, item->command.temporary));
  if (item->command.struct_size > offsetof(pml_command, is_cancelled)) {
    item->command.is_cancelled = self->cancel.is_cancelled;
    item->command.user_data = self->cancel.user_data;
  }
  return adapter_run(runner, &item->command);
}

static pml_status time_action(worklist *self, action *item) {
  TRY(worklist_wait(self));
  uint64_t start = system_time_ns();
  TRY(run_action(self, item));
  TRY(worklist_wait(self));
  item->step->elapsed_ns = system_time_ns() - start;
  return PML_OK;
}

pml_status worklist_run(worklist *self) {
  for (uint32_t i = 0; i < self->actions.count; i += self->actions.items[i].batch_size) {
    action *item = &self->actions.items[i];
    TRY(check_cancelled(self->cancel));
    TRY(item->frame->timed ? time_action(self, item) : run_action(self, item));
  }
  return tickets_wait(self->device, self->tickets, 1, self->cancel);
}

void worklist_release(worklist *self) {
  worklist_wait(self);
  for (uint32_t i = 0; i < self->actions.count; i++) forget_recording(&self->actions.items[i]);
  for (uint32_t i = 0; i < self->owned.count; i++) storage_release(&self->owned.items[i]);
  for (uint32_t domain = 0; domain < DOMAIN_COUNT; domain++)
    for (place_kind kind = 0; kind < SCRATCH_KIND_COUNT; kind++)
      storage_release(&self->scratch[domain][kind]);
  arena_release(&self->pool);
  *self = worklist_for(self->device);
}

pml_status worklist_run_once(pml_device *device, const schedule *steps, frame *memory) {
  worklist work = worklist_for(device);
  memory->unbound = true;
  pml_status status = worklist_add(&work, steps, memory);
  if (status == PML_OK) status = worklist_prepare(&work);
  if (status == PML_OK) status = worklist_run(&work);
  if (status == PML_OK) status = worklist_wait(&work);
  worklist_release(&work);
  return status;
}
