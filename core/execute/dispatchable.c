#include "core/execute/dispatchable.h"

#include "core/compile/compiled.h"

pml_status signature_init(signature *self, arena *pool, void *owner, uint32_t input_count,
                          uint32_t output_count) {
  *self = (signature){owner, input_count, output_count};
  TRY(require_allocated(self->slots = ARENA_NEW(pool, slot_rule, signature_slot_count(self))));
  signature_temporary(self)->alignment = PML_TEMPORARY_BUFFER_ALIGNMENT;
  signature_persistent(self)->alignment = PML_PERSISTENT_BUFFER_ALIGNMENT;
  return PML_OK;
}

pml_status dispatchable_check(const pml_device *device, const void *object) {
  object_kind kind =
      object_is(object, OBJECT_INITIALIZER) ? OBJECT_INITIALIZER : OBJECT_COMPILED_OPERATOR;
  return device ? object_check_child(device, object, kind) : device_check_child(object, kind);
}

pml_status dispatchable_check_resident(const dispatchable *self) {
  if (self->residency) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_STATE, "the %s is evicted", object_label_of(self).text);
}

pml_status pml_dispatchable_get_binding_properties(void *target,
                                                   pml_binding_properties *out_properties) {
  REQUIRE(out_properties);
  TRY(dispatchable_check(NULL, target));
  const signature *slots = ((const dispatchable *)target)->signature;
  *out_properties =
      (pml_binding_properties){signature_slot_count(slots), signature_temporary(slots)->size,
                               signature_persistent(slots)->size};
  return PML_OK;
}

static pml_status page(const dispatchable *object, bool resident) {
  if (!object_is(object, OBJECT_COMPILED_OPERATOR)) return PML_OK;
  const partition_list *list = &((const pml_compiled_operator *)object)->partitions[PHASE_EXECUTE];
  for (uint32_t i = 0; i < list->count; i++) {
    const adapter *owner = list->items[i]->adapter;
    if (!owner->table->set_resident) continue;
    TRY(adapter_wait_idle(owner));
    TRY(adapter_result(owner, owner->table->set_resident(
                                  &owner->context, list->items[i]->info.executable, resident)));
  }
  return PML_OK;
}

static pml_status raise_residency(dispatchable *object) {
  if (!object->residency) TRY(page(object, true));
  object->residency++;
  return PML_OK;
}

/* An object that failed to page out counts as evicted, so that make_resident restores all of it. */
static pml_status lower_residency(dispatchable *object) {
  TRY(dispatchable_check_resident(object));
  return --object->residency ? PML_OK : page(object, false);
}

static pml_status change_residency(pml_device *device, uint32_t count, void *const *objects,
                                   pml_status (*change)(dispatchable *object)) {
  TRY(device_check(device));
  if (count) REQUIRE(objects);
  for (uint32_t i = 0; i < count; i++)
    TRY(fail_within(dispatchable_check(device, objects[i]), "object %u", i));
  pml_status status = PML_OK;
  fork_mutex_enter(&device->residency_lock);
  for (uint32_t i = 0; status == PML_OK && i < count; i++)
    status = fail_within(change(objects[i]), "object %u", i);
  fork_mutex_leave(&device->residency_lock);
  return status;
}

pml_status pml_device_evict(pml_device *device, uint32_t count, void *const *objects) {
  return device_result(device, change_residency(device, count, objects, lower_residency));
}

pml_status pml_device_make_resident(pml_device *device, uint32_t count, void *const *objects) {
  return device_result(device, change_residency(device, count, objects, raise_residency));
}
