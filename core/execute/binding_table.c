#include "core/execute/binding_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/buffer.h"
#include "core/compile/compiled.h"

typedef struct extent {
  buffer_address start;
  uint64_t end;
  uint32_t slot;
} extent;

void bound_slot_assign(bound_slot *slot, bound_slot value) {
  pml_retain(value.buffer);
  pml_release(slot->buffer);
  *slot = value;
}

void bound_slots_clear(bound_slot *slots, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) bound_slot_assign(&slots[i], (bound_slot){0});
}

static object_label slot_label(const signature *slots, uint32_t slot) {
  object_label label;
  const char *name = slots->slots[slot].name;
  uint32_t index = slot, target = 0;
  int length = 0;
  if (slot >= slots->input_count + slots->output_count) {
    bool temporary = &slots->slots[slot] == signature_temporary(slots);
    snprintf(label.text, sizeof label.text, "the %s resource",
             temporary ? "temporary" : "persistent");
    return label;
  }
  if (slots->targets && slot >= slots->input_count) {
    snprintf(label.text, sizeof label.text, "target %u's persistent resource",
             slot - slots->input_count);
    return label;
  }
  if (slots->targets) {
    while (index >= slots->targets[target]->signature.input_count)
      index -= slots->targets[target++]->signature.input_count;
    length = snprintf(label.text, sizeof label.text, "target %u's ", target);
  }
  bool input = slot < slots->input_count;
  snprintf(label.text + length, sizeof label.text - length, "%s %u%s%.64s%s",
           input ? "input" : "output", input ? index : slot - slots->input_count, *name ? " (" : "",
           name, *name ? ")" : "");
  return label;
}

static void drop_target(void *self) {
  pml_binding_table *table = self;
  if (!table->target) return;
  bound_slots_clear(table->slots, signature_slot_count(table->signature));
  memory_free(object_allocator(table), table->slots);
  pml_release(table->signature->owner);
  pml_release(table->target);
}

static pml_status reset(pml_binding_table *table, dispatchable *target) {
  TRY(device_check_child(table, OBJECT_BINDING_TABLE));
  bound_slot *slots = NULL;
  uint32_t count = 0;
  if (target) {
    TRY(dispatchable_check(object_device(table), target));
    count = signature_slot_count(target->signature);
    slots =
        memory_allocate_zeroed(object_allocator(table), count, sizeof(bound_slot) + sizeof(extent));
    TRY(require_allocated(slots));
    pml_retain(target->signature->owner);
    pml_retain(target);
  }
  drop_target(table);
  table->target = target;
  table->signature = target ? target->signature : NULL;
  table->slots = slots;
  table->extents = target ? (extent *)(slots + count) : NULL;
  table->version++;
  return PML_OK;
}

pml_status pml_binding_table_reset(pml_binding_table *table, void *target) {
  return device_result(table, reset(table, target));
}

pml_status pml_device_create_binding_table(pml_device *device, void *target,
                                           pml_binding_table **out_table) {
  CLEAR_RESULT(out_table);
  TRY(device_check(device));
  pml_binding_table *table =
      OBJECT_NEW(device, pml_binding_table, OBJECT_BINDING_TABLE, drop_target);
  TRY(require_allocated(table));
  return object_publish(pml_binding_table_reset(table, target), table, out_table);
}

static pml_status check_buffer(const pml_binding_table *table, uint32_t slot,
                               const pml_buffer_binding *binding) {
  const slot_rule *rule = &table->signature->slots[slot];
  if (!binding || !binding->buffer)
    return rule->size ? fail_invalid("it needs a buffer of %" PRIu64 " bytes", rule->size) : PML_OK;
  if (!rule->size && rule->why_empty)
    return fail_invalid("it takes no buffer, since %s", rule->why_empty);
  TRY(buffer_check_range(object_device(table), binding->buffer, binding->offset,
                         binding->size_in_bytes));
  if (binding->size_in_bytes < rule->size)
    return fail_invalid("it needs %" PRIu64 " bytes, and the binding has %" PRIu64, rule->size,
                        binding->size_in_bytes);
  if (binding->offset % rule->alignment)
    return fail_invalid("its offset %" PRIu64 " is not a multiple of %u", binding->offset,
                        rule->alignment);
  bool is_owned_input = table->signature->targets && slot < table->signature->input_count;
  pml_heap heap = binding->buffer->heap;
  if (heap == PML_HEAP_DEFAULT || (heap == PML_HEAP_UPLOAD && is_owned_input)) return PML_OK;
  return fail_invalid("the %s is not in the default heap", object_label_of(binding->buffer).text);
}

/* Each call binds in two passes: the first checks everything, and the second cannot fail. */
static pml_status bind_buffer(pml_binding_table *table, uint32_t slot,
                              const pml_buffer_binding *binding, bool commit) {
  if (commit) {
    bool used = table->signature->slots[slot].size != 0;
    bound_slot_assign(&table->slots[slot],
                      used ? (bound_slot){binding->buffer, binding->offset} : (bound_slot){0});
    return PML_OK;
  }
  pml_status status = check_buffer(table, slot, binding);
  return status == PML_OK ? status
                          : fail_within(status, "%s", slot_label(table->signature, slot).text);
}

static pml_status bind_one(pml_binding_table *table, uint32_t slot, const pml_binding_desc *binding,
                           bool commit) {
  if (binding->type == PML_BINDING_NONE) return bind_buffer(table, slot, NULL, commit);
  if (binding->type == PML_BINDING_BUFFER && binding->desc)
    return bind_buffer(table, slot, binding->desc, commit);
  return fail_invalid("%s: the binding must be none, or a buffer with a desc",
                      slot_label(table->signature, slot).text);
}

static pml_status bind_array(pml_binding_table *table, uint32_t target, uint32_t first_slot,
                             const pml_binding_desc *binding, bool commit) {
  static const pml_buffer_array_binding empty = {0};
  const pml_buffer_array_binding *array =
      binding->type == PML_BINDING_NONE ? &empty : binding->desc;
  if (!array || (array != &empty && binding->type != PML_BINDING_BUFFER_ARRAY))
    return fail_invalid("the inputs of target %u must be none, or a buffer array with a desc",
                        target);
  uint32_t count = table->signature->targets[target]->signature.input_count;
  if (array->binding_count && array->binding_count != count)
    return fail_invalid("target %u has %u inputs, and its array has %u", target, count,
                        array->binding_count);
  if (array->binding_count) REQUIRE(array->bindings);
  for (uint32_t i = 0; i < count; i++)
    TRY(bind_buffer(table, first_slot + i, array->binding_count ? &array->bindings[i] : NULL,
                    commit));
  return PML_OK;
}

static pml_status check_has_target(const pml_binding_table *table) {
  TRY(device_check_child(table, OBJECT_BINDING_TABLE));
  return table->target ? PML_OK
                       : pml_fail(PML_ERROR_INVALID_STATE, "the binding table has no dispatchable");
}

static pml_status bind_side(pml_binding_table *table, bool inputs, uint32_t count,
                            const pml_binding_desc *bindings) {
  TRY(check_has_target(table));
  const signature *slots = table->signature;
  bool arrays = inputs && slots->targets;
  uint32_t first = inputs ? 0 : slots->input_count,
           slot_count = inputs ? slots->input_count : slots->output_count;
  uint32_t expected = arrays ? slots->output_count : slot_count;
  if (count && count != expected)
    return fail_invalid("the %s takes %u %s bindings, not %u", object_label_of(table->target).text,
                        expected, inputs ? "input" : "output", count);
  if (count) REQUIRE(bindings);
  if (!count) bound_slots_clear(table->slots + first, slot_count);
  for (int commit = 0; commit < 2; commit++) {
    for (uint32_t i = 0, slot = first; i < count; i++) {
      TRY(arrays ? bind_array(table, i, slot, &bindings[i], commit)
                 : bind_one(table, slot, &bindings[i], commit));
      slot += arrays ? slots->targets[i]->signature.input_count : 1;
    }
  }
  table->version++;
  return PML_OK;
}

static pml_status bind_resource(pml_binding_table *table, bool persistent,
                                const pml_binding_desc *binding) {
  TRY(check_has_target(table));
  uint32_t slot = table->signature->input_count + table->signature->output_count + persistent;
  if (!binding) bound_slots_clear(&table->slots[slot], 1);
  for (int commit = 0; binding && commit < 2; commit++) TRY(bind_one(table, slot, binding, commit));
  table->version++;
  return PML_OK;
}

pml_status pml_binding_table_bind_inputs(pml_binding_table *table, uint32_t count,
                                         const pml_binding_desc *bindings) {
  return device_result(table, bind_side(table, true, count, bindings));
}

pml_status pml_binding_table_bind_outputs(pml_binding_table *table, uint32_t count,
                                          const pml_binding_desc *bindings) {
  return device_result(table, bind_side(table, false, count, bindings));
}

pml_status pml_binding_table_bind_temporary_resource(pml_binding_table *table,
                                                     const pml_binding_desc *binding) {
  return device_result(table, bind_resource(table, false, binding));
}

pml_status pml_binding_table_bind_persistent_resource(pml_binding_table *table,
                                                      const pml_binding_desc *binding) {
  return device_result(table, bind_resource(table, true, binding));
}

static int compare_addresses(buffer_address a, buffer_address b) {
  if (a.space != b.space) return a.space < b.space ? -1 : 1;
  return (a.position > b.position) - (a.position < b.position);
}

static int compare_extents(const void *left, const void *right) {
  const extent *a = left, *b = right;
  int order = compare_addresses(a->start, b->start);
  return order ? order : (a->slot > b->slot) - (a->slot < b->slot);
}

static buffer_address slot_address(const pml_binding_table *table, uint32_t slot) {
  return buffer_address_of(table->slots[slot].buffer, table->slots[slot].offset);
}

/* Leaves out an input that is in place, for which the output then stands. */
static uint32_t list_extents(pml_binding_table *table) {
  const signature *slots = table->signature;
  uint32_t count = 0;
  for (uint32_t slot = 0; slot < signature_slot_count(slots); slot++) {
    if (!slots->slots[slot].size) continue;
    buffer_address start = slot_address(table, slot);
    if (!slots->slots[slot].in_place ||
        compare_addresses(start, slot_address(table, slots->input_count)))
      table->extents[count++] = (extent){start, start.position + slots->slots[slot].size, slot};
  }
  qsort(table->extents, count, sizeof(extent), compare_extents);
  return count;
}

static pml_status check_overlaps(pml_binding_table *table) {
  const signature *slots = table->signature;
  const extent *furthest = NULL, *furthest_written = NULL;
  uint32_t count = list_extents(table);
  for (const extent *item = table->extents; item < table->extents + count; item++) {
    if (furthest && furthest->start.space != item->start.space) furthest = furthest_written = NULL;
    bool written = item->slot >= slots->input_count &&
                   &slots->slots[item->slot] != signature_persistent(slots);
    const extent *rival = written ? furthest : furthest_written;
    if (rival && rival->end > item->start.position)
      return fail_invalid(
          "%s overlaps %s; only an in-place operator may write the very range that it reads",
          slot_label(slots, item->slot).text, slot_label(slots, rival->slot).text);
    if (!furthest || item->end > furthest->end) furthest = item;
    if (written) furthest_written = item;
  }
  return PML_OK;
}

pml_status binding_table_check(pml_binding_table *table, const dispatchable *target) {
  if (table->target != target)
    return fail_invalid("the binding table is not for the %s", object_label_of(target).text);
  const signature *slots = table->signature;
  if (slots != target->signature)
    return pml_fail(PML_ERROR_INVALID_STATE,
                    "the initializer was reset, and its binding table was not");
  for (uint32_t slot = 0; slot < signature_slot_count(slots); slot++)
    if (slots->slots[slot].size && !table->slots[slot].buffer)
      return fail_invalid("%s is not bound", slot_label(slots, slot).text);
  return check_overlaps(table);
}
