/* Which adapters a new device gets, and in what order. */
#include <stdlib.h>
#include <string.h>

#include "core/adapter.h"
#include "core/loader/instance.h"

typedef struct candidate {
  plugin *plugin;
  uint32_t device_index; /* PML_NONE until it is described, unless the caller gave one */
  pml_device_kind kind;  /* a bound until it is described */
  bool named, estimated;
} candidate;

typedef struct choice {
  pml_device *device;
  const pml_device_desc *desc;
  ARENA_LIST(candidate) list;
  text passed_over; /* why providers are not in the list */
} choice;

static void pass_over(choice *self) {
  instance_log(device_instance(self->device), PML_LOG_INFO, "%s", pml_error_message());
  text_format(&self->passed_over, "; %s", pml_error_message());
}

static pml_status offer(choice *self, plugin *offered, uint32_t device_index, bool named) {
  pml_data_types lacking = self->desc->required_data_types & ~offered->manifest.data_types;
  if (lacking) {
    const char *type = pml_data_type_name((pml_data_type)__builtin_ctzll(lacking));
    pml_fail(PML_ERROR_UNSUPPORTED, "the manifest of provider '%s' lacks %s",
             offered->manifest.name, type ? type : "a required data type");
    pass_over(self);
    return PML_OK;
  }
  for (uint32_t i = 0; i < self->list.count; i++) {
    const candidate *listed = &self->list.items[i];
    if (listed->plugin == offered && (!named || listed->device_index == device_index))
      return PML_OK;
  }
  candidate added = {offered, device_index, offered->manifest.device_kind, named};
  return ARENA_PUSH(&self->device->pool, &self->list, added) ? PML_OK : fail_out_of_memory();
}

/* `entry` is NAME[:INDEX], perhaps between spaces. */
static pml_status offer_named(choice *self, char *entry) {
  entry += strspn(entry, " ");
  char *name_end = entry + strcspn(entry, ": "), *end = name_end;
  size_t digits = *end == ':' ? strspn(end + 1, "0123456789") : 0;
  uint32_t index = digits && digits < 10 ? (uint32_t)strtoul(end + 1, &end, 10) : PML_NONE;
  if (name_end == entry || end[strspn(end, " ")])
    return fail_invalid("\"%s\" is not a list of the form NAME[:INDEX][,...]",
                        self->desc->providers);
  *name_end = '\0';
  plugin *found;
  TRY(instance_find_plugin(device_instance(self->device), entry, &found));
  return offer(self, found, index, true);
}

/* Offers every provider, or the one with this name if there is one. */
static pml_status offer_known(choice *self, const char *name) {
  pml_instance *instance = device_instance(self->device);
  pml_status status = PML_OK;
  fork_mutex_enter(&instance->lock);
  for (uint32_t i = 0; status == PML_OK && i < instance->plugins.count; i++) {
    plugin *known = instance->plugins.items[i];
    if (!name || !strcmp(known->manifest.name, name)) status = offer(self, known, PML_NONE, false);
  }
  fork_mutex_leave(&instance->lock);
  return status;
}

static pml_status list_named(choice *self) {
  char *entry = arena_copy_string(&self->device->pool, self->desc->providers);
  TRY(require_allocated(entry));
  for (char *comma; entry; entry = comma ? comma + 1 : NULL) {
    if ((comma = strchr(entry, ','))) *comma = '\0';
    TRY(offer_named(self, entry));
  }
  return self->desc->flags & PML_DEVICE_NO_FALLBACK ? PML_OK : offer_known(self, "cpu");
}

static int compare_candidates(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  const manifest *of_a = &a->plugin->manifest, *of_b = &b->plugin->manifest;
  if (device_kind_rank(a->kind) != device_kind_rank(b->kind))
    return device_kind_rank(a->kind) < device_kind_rank(b->kind) ? -1 : 1;
  if (of_a->priority != of_b->priority) return of_a->priority > of_b->priority ? -1 : 1;
  return strcmp(of_a->name, of_b->name);
}

static adapter *add_adapter(pml_device *device, const candidate *chosen) {
  adapter *added = &device->adapters[device->adapter_count];
  *added = (adapter){.device = device,
                     .plugin = chosen->plugin,
                     .name = chosen->plugin->manifest.name,
                     .position = device->adapter_count++,
                     .named = chosen->named,
                     .ranked_kind = chosen->kind,
                     .device_index = chosen->device_index};
  return added;
}

/* Opens the head of the list as the first adapter or, if only a bound has ranked it so far, learns
 * more of its kind. A head that cannot serve leaves the list. */
static pml_status try_head(choice *self, bool by_rank) {
  candidate *head = self->list.items;
  if (by_rank && !head->estimated) {
    head->kind = plugin_estimate_kind(device_instance(self->device), head->plugin);
    head->estimated = true;
    return PML_OK;
  }
  adapter *first = add_adapter(self->device, head);
  bool only_describe = by_rank && head->device_index == PML_NONE;
  pml_status status =
      only_describe ? adapter_describe(first) : adapter_open(first, self->desc->native_device);
  if (first->open) return PML_OK;
  adapter_close(first);
  self->device->adapter_count = 0;
  if (status == PML_OK) {
    head->device_index = first->device_index;
    head->kind = first->info.kind;
    return PML_OK;
  }
  bool dispensable = only_describe ? status != PML_ERROR_OUT_OF_MEMORY
                                   : status == PML_ERROR_UNSUPPORTED && !head->named;
  if (!dispensable) return status;
  pass_over(self);
  self->list.items++;
  self->list.count--;
  return PML_OK;
}

static pml_status fail_without_adapter(const choice *self) {
  if (self->passed_over.failed) return fail_out_of_memory();
  if (self->passed_over.size)
    return pml_fail(PML_ERROR_UNSUPPORTED, "found no provider that can be used%s",
                    text_string(&self->passed_over));
  plugin *none;
  return instance_find_plugin(device_instance(self->device), NULL, &none);
}

static pml_status choose(choice *self) {
  pml_device *device = self->device;
  bool by_rank = !self->desc->providers;
  TRY(by_rank ? offer_known(self, NULL) : list_named(self));
  if (!by_rank && self->list.count > DEVICE_MAX_ADAPTERS)
    return fail_invalid("a device has at most %d adapters", DEVICE_MAX_ADAPTERS);
  TRY(require_allocated(device->adapters = ARENA_NEW(&device->pool, adapter, self->list.count)));
  while (!device->adapter_count) {
    if (!self->list.count) return fail_without_adapter(self);
    if (by_rank) qsort(self->list.items, self->list.count, sizeof(candidate), compare_candidates);
    TRY(try_head(self, by_rank));
  }
  device->adapters->named |= self->desc->native_device != NULL;
  if (by_rank && (device->flags & PML_DEVICE_NO_FALLBACK)) return PML_OK;
  for (uint32_t i = 1; i < self->list.count && i < DEVICE_MAX_ADAPTERS; i++)
    add_adapter(device, &self->list.items[i]);
  /* A device that was asked for by its index is checked now, needed or not. */
  for (uint32_t i = 1; !by_rank && i < device->adapter_count; i++)
    if (device->adapters[i].device_index != PML_NONE) TRY(adapter_describe(&device->adapters[i]));
  return PML_OK;
}

pml_status adapters_choose(pml_device *device, const pml_device_desc *desc) {
  choice self = {device, desc, .passed_over = {.allocator = object_allocator(device)}};
  pml_status status = choose(&self);
  text_release(&self.passed_over);
  return status;
}
