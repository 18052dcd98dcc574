#include "core/loader/plugin.h"
#include "core/loader/abi_level.h"

#include <string.h>

#include "base/numeric.h"
#include "core/inheritance.h"
#include "core/loader/instance.h"

static const char *missing_entry(const pml_provider *table) {
  if (!table->supports) return "supports";
  if (!table->compile) return "compile";
  if (!table->save != !table->restore) return table->save ? "restore" : "save";
  bool queued = table->create_buffer || table->record || table->submit;
  if (!queued) return table->execute ? NULL : "execute";
  if (!table->create_buffer) return "create_buffer";
  if (!table->release_buffer) return "release_buffer";
  if (!table->record) return "record";
  if (!table->release_recording) return "release_recording";
  if (!table->submit) return "submit";
  return table->wait ? NULL : "wait";
}

pml_status plugin_negotiate(const pml_host *host, pml_provider_entry entry,
                            pml_provider *out_table) {
  const pml_provider *theirs = NULL;
  TRY(entry(host, &theirs));
  if (!theirs) return pml_fail(PML_ERROR_PROVIDER, "its entry point returned no table");
  /* Only whole entries count, whatever size the plugin states. */
  *out_table = (pml_provider){0};
  memcpy(out_table, theirs,
         MIN(theirs->struct_size, sizeof *out_table) / sizeof(void *) * sizeof(void *));
  if (out_table->struct_size < offsetof(pml_provider, supports))
    return pml_fail(PML_ERROR_PROVIDER, "its table's struct_size is only %u", theirs->struct_size);
  TRY(check_provider_abi(out_table->abi_version));
  out_table->flags &= abi_level_of(out_table->abi_version)->provider_flags;
  TRY(check_provider_name(out_table->name));
  TRY(check_device_kind(out_table->device_kind));
  const char *missing = missing_entry(out_table);
  if (missing)
    return pml_fail(PML_ERROR_PROVIDER, "its table lacks the required entry %s", missing);
  return PML_OK;
}

pml_status plugin_open_library(const pml_host *host, const char *path, void **out_library,
                               pml_provider *out_table) {
  TRY(platform_open_library(path, out_library));
  pml_provider_entry entry =
      (pml_provider_entry)platform_find_function(*out_library, PML_PROVIDER_ENTRY_NAME);
  if (!entry)
    return pml_fail(PML_ERROR_PROVIDER, "%s does not export %s", path, PML_PROVIDER_ENTRY_NAME);
  return plugin_negotiate(host, entry, out_table);
}

static void close_library(const pml_instance *instance, plugin *self) {
  if (self->library && !(instance->flags & PML_INSTANCE_KEEP_LOADED))
    platform_close_library(self->library);
  self->library = NULL;
}

static pml_status find_table(pml_instance *instance, plugin *self) {
  const manifest *claimed = &self->manifest;
  if (!claimed->library_path) return PML_OK;
  if (!self->library)
    TRY(plugin_open_library(&instance->host, claimed->library_path, &self->library, &self->table));
  if (strcmp(self->table.name, claimed->name) == 0) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%s calls itself '%s'", claimed->library_path,
                  self->table.name);
}

/* The library stays open only if the plugin is likely to be started next. */
pml_device_kind plugin_estimate_kind(pml_instance *instance, plugin *self) {
  pml_device_kind claimed = self->manifest.device_kind, kind = claimed;
  fork_mutex_enter(&instance->lock);
  if (!self->loaded && self->failure == PML_OK) {
    bool found = find_table(instance, self) == PML_OK;
    if (found && self->table.estimate_device_kind)
      kind = self->table.estimate_device_kind(&instance->host);
    if (kind < claimed || check_device_kind(kind) != PML_OK) kind = claimed;
    if (!found || kind != claimed) close_library(instance, self);
  }
  fork_mutex_leave(&instance->lock);
  return kind;
}

pml_status plugin_start(pml_instance *instance, plugin *self) {
  TRY(find_table(instance, self));
  TRY(inheritance_admit(&self->table));
  self->context = (pml_context){.host = &instance->host};
  pml_status status =
      self->table.create ? self->table.create(&instance->host, &self->context.provider) : PML_OK;
  inheritance_guard_exit(&self->table);
  TRY(status);
  self->loaded = true;
  instance_log(instance, PML_LOG_INFO, "loaded provider '%s'", self->manifest.name);
  return PML_OK;
}

pml_status plugin_reject(pml_instance *instance, plugin *self, pml_status status) {
  /* NOT_FOUND would read as the end of a list of devices. */
  if (status == PML_ERROR_NOT_FOUND) status = PML_ERROR_PROVIDER;
  fail_within(status, "provider '%s' (%s) cannot be used", self->manifest.name,
              self->manifest.path ? self->manifest.path : "registered");
  if (status == PML_ERROR_OUT_OF_MEMORY) return status;
  /* Few machines have the driver of every provider, so a missing one is no cause for a warning. */
  pml_log_level level = status == PML_ERROR_UNSUPPORTED ? PML_LOG_INFO : PML_LOG_WARNING;
  TRY(instance_add_diagnostic(instance, level, &self->failure_message));
  return self->failure = status;
}

pml_status plugin_load(pml_instance *instance, plugin *self) {
  pml_status status = PML_OK;
  fork_mutex_enter(&instance->lock);
  if (self->failure != PML_OK) {
    status = pml_fail(self->failure, "%s", self->failure_message);
  } else if (self->loaded) {
    status = fail_within(inheritance_admit(&self->table), "provider '%s'", self->manifest.name);
  } else if ((status = plugin_start(instance, self)) != PML_OK) {
    plugin_unload(instance, self);
    status = plugin_reject(instance, self, status);
  }
  fork_mutex_leave(&instance->lock);
  return status;
}

void plugin_unload(pml_instance *instance, plugin *self) {
  if (inheritance_is_lost(&self->table)) return;
  fork_defer();
  if (self->loaded && self->table.destroy) self->table.destroy(&self->context);
  close_library(instance, self);
  self->loaded = false;
  fork_allow();
}

pml_status plugin_describe_device(const plugin *self, uint32_t index, pml_device_info *out_info) {
  const pml_provider *table = &self->table;
  *out_info = (pml_device_info){.struct_size = sizeof *out_info,
                                .kind = table->device_kind,
                                .name = table->name,
                                .data_types = table->data_types};
  pml_status status = index ? PML_ERROR_NOT_FOUND : PML_OK;
  if (table->describe_device) status = table->describe_device(&self->context, index, out_info);
  if (status == PML_ERROR_NOT_FOUND)
    return index ? pml_fail(status, "provider '%s' has no device %u", table->name, index)
                 : pml_fail(status, "provider '%s' found no device", table->name);
  if (status == PML_OK) status = check_device_kind(out_info->kind);
  return fail_within(status, "provider '%s' failed to list its devices", table->name);
}

pml_adapter_info plugin_adapter_info(const plugin *self, uint32_t index,
                                     const pml_device_info *device) {
  return (pml_adapter_info){.kind = device->kind,
                            .provider = self->manifest.name,
                            .name = device->name ? device->name : self->manifest.name,
                            .driver = device->driver ? device->driver : "",
                            .data_types = device->data_types & self->manifest.data_types,
                            .memory_size = device->memory_size,
                            .device_index = index,
                            .host_memory = plugin_uses_host_memory(self)};
}
