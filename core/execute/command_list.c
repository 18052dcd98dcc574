/* Command lists, the recorder and fences. */
#include <inttypes.h>

#include <portml/command.h>

#include "base/numeric.h"
#include "core/buffer.h"
#include "core/compile/compiled.h"
#include "core/execute/binding_table.h"
#include "core/execute/worklist.h"

struct pml_command_recorder {
  object_header header;
};

struct pml_fence {
  object_header header;
  uint64_t ticket; /* on the first adapter */
};

/* One run of a compiled operator's initialization or execution. */
typedef struct dispatch {
  pml_compiled_operator *compiled;
  const dispatchable *initializer; /* null for an execution */
  frame *frame;
  pml_range *ranges; /* the frame's inputs and outputs */
  /* With volatile descriptors: the table, and what it held at `version`. */
  pml_binding_table *table;
  uint64_t version;
  bound_slot *slots;
} dispatch;

struct pml_command_list {
  object_header header;
  worklist work; /* its arena also holds the lists below */
  ARENA_LIST(dispatch) dispatches;
  ARENA_LIST(void *) retained;
  const pml_native_handle *native;
  pml_native_handle native_copy;
  bool closed, prepared;
};

pml_status pml_device_create_command_recorder(pml_device *device,
                                              pml_command_recorder **out_recorder) {
  CLEAR_RESULT(out_recorder);
  TRY(device_check(device));
  return require_allocated(
      *out_recorder = OBJECT_NEW(device, pml_command_recorder, OBJECT_COMMAND_RECORDER, NULL));
}

static void empty_list(void *self) {
  pml_command_list *list = self;
  /* Recordings go before the objects that they use, which the arena lists. */
  arena pool = list->work.pool;
  list->work.pool = (arena){.allocator = pool.allocator};
  worklist_release(&list->work);
  for (uint32_t i = 0; i < list->dispatches.count; i++) {
    const dispatch *item = &list->dispatches.items[i];
    if (item->table)
      bound_slots_clear(item->slots, signature_slot_count(&item->compiled->signature));
  }
  for (uint32_t i = 0; i < list->retained.count; i++) pml_release(list->retained.items[i]);
  arena_release(&pool);
  list->dispatches.count = list->dispatches.capacity = list->retained.count =
      list->retained.capacity = 0;
  list->closed = list->prepared = false;
}

pml_status pml_device_create_command_list(pml_device *device, pml_command_list **out_list) {
  CLEAR_RESULT(out_list);
  TRY(device_check(device));
  TRY(require_allocated(*out_list =
                            OBJECT_NEW(device, pml_command_list, OBJECT_COMMAND_LIST, empty_list)));
  (*out_list)->work = worklist_for(device);
  return PML_OK;
}

static pml_status wrap_native_list(pml_device *device, const pml_native_handle *native,
                                   pml_command_list **out_list) {
  CLEAR_RESULT(out_list);
  TRY(device_check(device));
  REQUIRE(native);
  if (device->adapters->host_memory)
    return pml_fail(PML_ERROR_UNSUPPORTED, "provider '%s' has no native command lists",
                    device->adapters->name);
  TRY(pml_device_create_command_list(device, out_list));
  (*out_list)->native_copy = *native;
  (*out_list)->native = &(*out_list)->native_copy;
  return PML_OK;
}

pml_status pml_device_wrap_native_command_list(pml_device *device, const pml_native_handle *native,
                                               pml_command_list **out_list) {
  return device_result(device, wrap_native_list(device, native, out_list));
}

static pml_status check_open(const pml_command_list *list) {
  TRY(device_check_child(list, OBJECT_COMMAND_LIST));
  if (!list->closed) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_STATE, "the %s is closed", object_label_of(list).text);
}

static pml_status retain(pml_command_list *list, void *object) {
  if (object && !ARENA_PUSH(&list->work.pool, &list->retained, object)) return fail_out_of_memory();
  pml_retain(object);
  return PML_OK;
}

static pml_range bound_range(const signature *rules, const bound_slot *slots, uint32_t slot) {
  if (!slots[slot].buffer) return (pml_range){0};
  return range_part(&slots[slot].buffer->storage.range, slots[slot].offset,
                    rules->slots[slot].size);
}

static void bind_execution(dispatch *item, const bound_slot *slots) {
  const signature *rules = &item->compiled->signature;
  uint32_t count = rules->input_count + rules->output_count;
  for (uint32_t slot = 0; slot < count; slot++)
    item->ranges[slot] = bound_range(rules, slots, slot);
  item->frame->temporary = bound_range(rules, slots, count);
  item->frame->persistent = bound_range(rules, slots, count + 1);
}

static pml_status new_dispatch(pml_command_list *list, pml_compiled_operator *compiled,
                               dispatch **out_dispatch) {
  arena *pool = &list->work.pool;
  const signature *rules = &compiled->signature;
  dispatch added = {compiled, NULL, ARENA_NEW(pool, frame, 1),
                    ARENA_NEW(pool, pml_range, signature_slot_count(rules))};
  if (!added.frame || !added.ranges || !ARENA_PUSH(pool, &list->dispatches, added))
    return fail_out_of_memory();
  *added.frame = (frame){added.ranges, added.ranges + rules->input_count,
                         .private_persistent = compiled->private_persistent};
  *out_dispatch = &list->dispatches.items[list->dispatches.count - 1];
  return PML_OK;
}

static pml_status add_execution(pml_command_list *list, pml_compiled_operator *compiled,
                                pml_binding_table *table, bool is_volatile) {
  dispatch *added = NULL;
  TRY(new_dispatch(list, compiled, &added));
  added->frame->timed = compiled->flags & PML_EXECUTION_PROFILE;
  if (is_volatile) {
    added->slots =
        ARENA_NEW(&list->work.pool, bound_slot, signature_slot_count(&compiled->signature));
    TRY(require_allocated(added->slots));
    TRY(retain(list, added->table = table));
  } else {
    bind_execution(added, table->slots);
  }
  return worklist_add(&list->work, &compiled->execution, added->frame);
}

/* A queue provider's upload memory is only ever the source of a copy. */
static pml_status bind_owned_input(pml_command_list *list, const pml_binding_table *table,
                                   uint32_t slot, pml_range *out_range) {
  adapter *first = object_device(list)->adapters;
  pml_range bound = *out_range = bound_range(table->signature, table->slots, slot);
  if (!bound.size || first->host_memory || table->slots[slot].buffer->heap == PML_HEAP_DEFAULT)
    return PML_OK;
  TRY(worklist_allocate(&list->work, first, PML_HEAP_DEFAULT, bound.size, out_range));
  return worklist_add_copy(&list->work, *out_range, bound);
}

static pml_status add_initialization(pml_command_list *list, const pml_binding_table *table) {
  const signature *rules = table->signature;
  for (uint32_t target = 0, slot = 0; target < rules->output_count; target++) {
    pml_compiled_operator *compiled = rules->targets[target];
    dispatch *added = NULL;
    TRY(new_dispatch(list, compiled, &added));
    added->initializer = table->target;
    for (uint32_t i = 0; i < compiled->signature.input_count; i++)
      TRY(bind_owned_input(list, table, slot++, &added->ranges[i]));
    added->frame->temporary =
        bound_range(rules, table->slots, rules->input_count + rules->output_count);
    added->frame->persistent = bound_range(rules, table->slots, rules->input_count + target);
    TRY(worklist_add(&list->work, &compiled->initialization, added->frame));
  }
  return PML_OK;
}

static pml_status add_dispatch(pml_command_list *list, dispatchable *target,
                               pml_binding_table *table) {
  pml_compiled_operator *compiled =
      target->signature->targets ? NULL : (pml_compiled_operator *)target;
  bool is_volatile =
      compiled && !list->native && (compiled->flags & PML_EXECUTION_DESCRIPTORS_VOLATILE);
  TRY(retain(list, target));
  TRY(retain(list, target->signature->owner));
  if (!is_volatile) TRY(binding_table_check(table, target));
  for (uint32_t slot = 0; !is_volatile && slot < signature_slot_count(table->signature); slot++)
    TRY(retain(list, table->slots[slot].buffer));
  return compiled ? add_execution(list, compiled, table, is_volatile)
                  : add_initialization(list, table);
}

static pml_status admit(const pml_command_list *list, const dispatch *item) {
  pml_compiled_operator *compiled = item->compiled;
  TRY(dispatchable_check_resident(&compiled->base));
  if (!item->initializer) {
    if (compiled->initialized || list->native) return PML_OK;
    return pml_fail(PML_ERROR_INVALID_STATE, "the %s has not been initialized",
                    object_label_of(compiled).text);
  }
  TRY(dispatchable_check_resident(item->initializer));
  if (!atomic_exchange(&compiled->initialized, true)) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_STATE, "the %s is already initialized",
                  object_label_of(compiled).text);
}

/* Checks each dispatch's state in list order, and then runs them all or, given a native list,
 * records them. If that fails, what was to be initialized is not. */
static pml_status launch(pml_command_list *list, uint32_t first_dispatch, uint32_t first_action) {
  pml_status status = PML_OK;
  uint32_t admitted = first_dispatch;
  while (admitted < list->dispatches.count &&
         (status = admit(list, &list->dispatches.items[admitted])) == PML_OK)
    admitted++;
  if (status == PML_OK)
    status = list->native ? worklist_record_native(&list->work, first_action, list->native)
                          : worklist_run(&list->work);
  for (uint32_t i = first_dispatch; status != PML_OK && i < admitted; i++)
    if (list->dispatches.items[i].initializer)
      list->dispatches.items[i].compiled->initialized = false;
  return status;
}

typedef struct list_mark {
  uint32_t dispatches, actions;
} list_mark;

static list_mark mark_of(const pml_command_list *list) {
  return (list_mark){list->dispatches.count, list->work.actions.count};
}

/* A command that could not be added leaves the list as it was. */
static pml_status finish_command(pml_command_list *list, list_mark before, pml_status status) {
  if (status == PML_OK && list->native) status = launch(list, before.dispatches, before.actions);
  if (status == PML_OK) return status;
  list->dispatches.count = before.dispatches;
  list->work.actions.count = before.actions;
  return status;
}

static pml_status record_dispatch(const pml_command_recorder *recorder, pml_command_list *list,
                                  void *target, pml_binding_table *table) {
  TRY(check_open(list));
  const pml_device *device = object_device(list);
  TRY(object_check_child(device, recorder, OBJECT_COMMAND_RECORDER));
  TRY(dispatchable_check(device, target));
  TRY(object_check_child(device, table, OBJECT_BINDING_TABLE));
  list_mark before = mark_of(list);
  return finish_command(list, before, add_dispatch(list, target, table));
}

pml_status pml_command_recorder_record_dispatch(pml_command_recorder *recorder,
                                                pml_command_list *list, void *target,
                                                pml_binding_table *table) {
  return device_result(list, record_dispatch(recorder, list, target, table));
}

static pml_status copy_buffer(pml_command_list *list, bound_slot to, bound_slot from,
                              uint64_t size) {
  TRY(check_open(list));
  TRY(fail_within(buffer_check_range(object_device(list), to.buffer, to.offset, size),
                  "destination"));
  TRY(fail_within(buffer_check_range(object_device(list), from.buffer, from.offset, size),
                  "source"));
  if (to.buffer->heap == PML_HEAP_UPLOAD)
    return fail_invalid("an upload buffer is never a destination");
  if (from.buffer->heap == PML_HEAP_READBACK)
    return fail_invalid("a readback buffer is never a source");
  buffer_address a = buffer_address_of(to.buffer, to.offset),
                 b = buffer_address_of(from.buffer, from.offset);
  if (a.space == b.space && MAX(a.position, b.position) - MIN(a.position, b.position) < size)
    return fail_invalid("the source and destination ranges of %" PRIu64 " bytes overlap", size);
  if (!size) return PML_OK;
  TRY(retain(list, to.buffer));
  TRY(retain(list, from.buffer));
  list_mark before = mark_of(list);
  return finish_command(
      list, before,
      worklist_add_copy(&list->work, range_part(&to.buffer->storage.range, to.offset, size),
                        range_part(&from.buffer->storage.range, from.offset, size)));
}

pml_status pml_command_list_copy_buffer(pml_command_list *list, pml_buffer *destination,
                                        uint64_t destination_offset, pml_buffer *source,
                                        uint64_t source_offset, uint64_t size) {
  return device_result(list, copy_buffer(list, (bound_slot){destination, destination_offset},
                                         (bound_slot){source, source_offset}, size));
}

static pml_status prepare(pml_command_list *list) {
  pml_status status = list->prepared ? PML_OK : worklist_prepare(&list->work);
  list->prepared = status == PML_OK;
  if (!list->prepared) worklist_forget_recordings(&list->work);
  return status;
}

/* A list with volatile descriptors is prepared when it is submitted. */
static pml_status close_list(pml_command_list *list) {
  TRY(check_open(list));
  list->closed = true;
  for (uint32_t i = 0; i < list->dispatches.count; i++)
    if (list->dispatches.items[i].table) return PML_OK;
  return list->native ? PML_OK : prepare(list);
}

pml_status pml_command_list_close(pml_command_list *list) {
  return device_result(list, close_list(list));
}

pml_status pml_command_list_reset(pml_command_list *list) {
  TRY(device_result(list, device_check_child(list, OBJECT_COMMAND_LIST)));
  empty_list(list);
  return device_check(object_device(list));
}

static pml_status read_volatile_table(pml_command_list *list, dispatch *item) {
  pml_binding_table *table = item->table;
  TRY(binding_table_check(table, &item->compiled->base));
  for (uint32_t slot = 0; slot < signature_slot_count(table->signature); slot++) {
    bound_slot *kept = &item->slots[slot], now = table->slots[slot];
    if (kept->buffer == now.buffer && kept->offset == now.offset) continue;
    TRY(worklist_wait(&list->work));
    if (list->prepared) worklist_forget_recordings(&list->work);
    bound_slot_assign(kept, now);
    list->prepared = false;
  }
  bind_execution(item, item->slots);
  item->version = table->version;
  return PML_OK;
}

static pml_status submit(pml_command_list *list, pml_fence *fence) {
  TRY(device_check_child(list, OBJECT_COMMAND_LIST));
  if (fence) TRY(object_check_child(object_device(list), fence, OBJECT_FENCE));
  if (list->native)
    return pml_fail(PML_ERROR_INVALID_STATE,
                    "the application submits a native command list itself");
  if (!list->closed)
    return pml_fail(PML_ERROR_INVALID_STATE, "the %s is still open", object_label_of(list).text);
  for (uint32_t i = 0; i < list->dispatches.count; i++) {
    dispatch *item = &list->dispatches.items[i];
    if (item->table && item->table->version != item->version) TRY(read_volatile_table(list, item));
  }
  TRY(prepare(list));
  TRY(launch(list, 0, 0));
  if (fence) fence->ticket = object_device(list)->adapters->last_ticket;
  return PML_OK;
}

pml_status pml_command_list_submit(pml_command_list *list, pml_fence *fence) {
  return device_result(list, submit(list, fence));
}

pml_status pml_device_create_fence(pml_device *device, pml_fence **out_fence) {
  CLEAR_RESULT(out_fence);
  TRY(device_check(device));
  return require_allocated(*out_fence = OBJECT_NEW(device, pml_fence, OBJECT_FENCE, NULL));
}

pml_status pml_fence_wait(pml_fence *fence, uint64_t timeout_ns) {
  TRY(device_check_child(fence, OBJECT_FENCE));
  return adapter_wait(object_device(fence)->adapters, fence->ticket, timeout_ns);
}
