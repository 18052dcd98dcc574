#include "core/loader/instance.h"

#include <string.h>

#include "base/file.h"

static void destroy_instance(void *self) {
  pml_instance *instance = self;
  for (plugin *item = instance->newest; item; item = item->older) plugin_unload(instance, item);
  arena_release(&instance->pool);
  fork_mutex_destroy(&instance->lock);
}

pml_status pml_instance_create(const pml_instance_desc *desc, pml_instance **out_instance) {
  CLEAR_RESULT(out_instance);
  pml_instance_desc wanted = {0};
  if (desc) TRY(sized_read(desc, &wanted, sizeof wanted));
  if (wanted.flags & ~(uint32_t)(PML_INSTANCE_NO_SEARCH | PML_INSTANCE_KEEP_LOADED))
    return fail_invalid("the instance flags 0x%x hold an unknown one", wanted.flags);
  const pml_allocator *allocator = wanted.allocator ? wanted.allocator : memory_default_allocator();
  REQUIRE(allocator->allocate);
  REQUIRE(allocator->free);

  pml_instance *instance =
      object_create_root(allocator, OBJECT_INSTANCE, sizeof *instance, destroy_instance);
  TRY(require_allocated(instance));
  instance->allocator = *allocator;
  instance->header.allocator = instance->pool.allocator = &instance->allocator;
  instance->flags = wanted.flags;
  instance->log = wanted.log;
  instance->progress = wanted.progress;
  instance->user_data = wanted.user_data;
  instance_init_host(instance);
  pml_status status = wanted.flags & PML_INSTANCE_NO_SEARCH ? PML_OK : instance_search(instance);
  return object_publish(status, instance, out_instance);
}

pml_status instance_add_diagnostic(pml_instance *instance, pml_log_level level,
                                   const char **out_kept) {
  const char *kept = arena_copy_string(&instance->pool, pml_error_message());
  if (!kept || !ARENA_PUSH(&instance->pool, &instance->diagnostics, kept))
    return fail_out_of_memory();
  instance_log(instance, level, "%s", kept);
  if (out_kept) *out_kept = kept;
  return PML_OK;
}

static plugin **find_entry(const pml_instance *instance, const char *name) {
  for (uint32_t i = 0; name && i < instance->plugins.count; i++)
    if (!strcmp(instance->plugins.items[i]->manifest.name, name))
      return &instance->plugins.items[i];
  return NULL;
}

plugin *instance_plugin_named(const pml_instance *instance, const char *name) {
  plugin **entry = find_entry(instance, name);
  return entry ? *entry : NULL;
}

pml_status instance_add_plugin(pml_instance *instance, const plugin *added) {
  plugin *kept = arena_copy(&instance->pool, added, 1, sizeof *added);
  TRY(require_allocated(kept));
  plugin **entry = find_entry(instance, kept->manifest.name);
  if (entry)
    *entry = kept;
  else if (!ARENA_PUSH(&instance->pool, &instance->plugins, kept))
    return fail_out_of_memory();
  kept->older = instance->newest;
  instance->newest = kept;
  return PML_OK;
}

static pml_status fail_absent(const pml_instance *instance, const char *name) {
  text message = {.allocator = &instance->allocator};
  text_append(&message, "found no provider");
  if (name) text_format(&message, " named '%s'", name);
  for (uint32_t i = 0; name && i < instance->plugins.count; i++)
    text_format(&message, "%s%s", i ? ", " : "; there is ",
                instance->plugins.items[i]->manifest.name);
  for (uint32_t i = 0; i < instance->folders.count; i++)
    text_format(&message, "%s%s", i ? ", " : "; looked in ", instance->folders.items[i]);
  if (!instance->folders.count) text_append(&message, "; no folder was searched");
  for (uint32_t i = 0; i < instance->diagnostics.count; i++)
    text_format(&message, "; %s", instance->diagnostics.items[i]);
  pml_status status = message.failed ? fail_out_of_memory()
                                     : pml_fail(PML_ERROR_NOT_FOUND, "%s", text_string(&message));
  text_release(&message);
  return status;
}

pml_status instance_find_plugin(pml_instance *instance, const char *name, plugin **out_plugin) {
  TRY(object_check(instance, OBJECT_INSTANCE));
  fork_mutex_enter(&instance->lock);
  *out_plugin = instance_plugin_named(instance, name);
  pml_status status = *out_plugin ? PML_OK : fail_absent(instance, name);
  fork_mutex_leave(&instance->lock);
  return status;
}

static pml_status add_manifest(pml_instance *instance, const char *path) {
  plugin added = {0};
  TRY(status_from_errno(file_resolve(&instance->pool, path, &path)));
  TRY(manifest_read(&instance->pool, path, &added.manifest));
  return instance_add_plugin(instance, &added);
}

pml_status pml_instance_add_manifest(pml_instance *instance, const char *path) {
  TRY(object_check(instance, OBJECT_INSTANCE));
  REQUIRE(path);
  fork_mutex_enter(&instance->lock);
  pml_status status = add_manifest(instance, path);
  fork_mutex_leave(&instance->lock);
  return fail_within(status, "%s", path);
}

pml_status pml_instance_register_provider(pml_instance *instance, pml_provider_entry entry) {
  TRY(object_check(instance, OBJECT_INSTANCE));
  REQUIRE(entry);
  plugin added = {0};
  TRY(fail_within(plugin_negotiate(&instance->host, entry, &added.table),
                  "the provider cannot be registered"));
  fork_mutex_enter(&instance->lock);
  pml_status status =
      manifest_from_table(&instance->pool, &instance->host, &added.table, &added.manifest);
  if (status == PML_OK) status = instance_add_plugin(instance, &added);
  fork_mutex_leave(&instance->lock);
  return status;
}

pml_status pml_instance_get_provider(pml_instance *instance, uint32_t index,
                                     pml_provider_info *out_info) {
  TRY(object_check(instance, OBJECT_INSTANCE));
  fork_mutex_enter(&instance->lock);
  const plugin *found = index < instance->plugins.count ? instance->plugins.items[index] : NULL;
  bool loaded = found && found->loaded;
  fork_mutex_leave(&instance->lock);
  if (!found) return pml_fail(PML_ERROR_NOT_FOUND, "there is no provider %u", index);
  const manifest *claimed = &found->manifest;
  pml_provider_info info = {.priority = claimed->priority,
                            .name = claimed->name,
                            .version = claimed->version,
                            .manifest_path = claimed->path,
                            .library_path = claimed->library_path,
                            .data_types = claimed->data_types,
                            .abi_version = claimed->abi_version,
                            .loaded = loaded};
  return sized_write(&info, sizeof info, out_info);
}

pml_status pml_instance_get_claim(pml_instance *instance, const char *provider,
                                  pml_operator_type type, pml_data_types *out_types) {
  REQUIRE(provider);
  REQUIRE(out_types);
  plugin *found;
  TRY(instance_find_plugin(instance, provider, &found));
  *out_types = manifest_claim(&found->manifest, type);
  return PML_OK;
}

pml_status pml_instance_get_custom_claim(pml_instance *instance, const char *provider,
                                         uint32_t index, pml_custom_claim *out_claim) {
  REQUIRE(provider);
  REQUIRE(out_claim);
  plugin *found;
  TRY(instance_find_plugin(instance, provider, &found));
  if (index >= found->manifest.custom_claims.count)
    return pml_fail(PML_ERROR_NOT_FOUND, "provider '%s' has no custom operator %u", provider,
                    index);
  *out_claim = found->manifest.custom_claims.items[index];
  out_claim->data_types &= found->manifest.data_types;
  return PML_OK;
}

pml_status pml_instance_get_adapter(pml_instance *instance, const char *provider,
                                    uint32_t device_index, pml_adapter_info *out_info) {
  REQUIRE(provider);
  plugin *found;
  pml_device_info device;
  TRY(instance_find_plugin(instance, provider, &found));
  TRY(plugin_load(instance, found));
  TRY(plugin_describe_device(found, device_index, &device));
  pml_adapter_info info = plugin_adapter_info(found, device_index, &device);
  return sized_write(&info, sizeof info, out_info);
}

static const char *string_at(pml_instance *instance, const string_list *list, uint32_t index) {
  fork_mutex_enter(&instance->lock);
  const char *string = index < list->count ? list->items[index] : NULL;
  fork_mutex_leave(&instance->lock);
  return string;
}

const char *pml_instance_search_folder(pml_instance *instance, uint32_t index) {
  return object_is(instance, OBJECT_INSTANCE) ? string_at(instance, &instance->folders, index)
                                              : NULL;
}

const char *pml_instance_diagnostic(pml_instance *instance, uint32_t index) {
  return object_is(instance, OBJECT_INSTANCE) ? string_at(instance, &instance->diagnostics, index)
                                              : NULL;
}

static pml_status read_library(pml_instance *instance, arena *pool, const char *path, plugin *out) {
  if (strpbrk(path, "/\\")) TRY(status_from_errno(file_resolve(pool, path, &path)));
  TRY(plugin_open_library(&instance->host, path, &out->library, &out->table));
  return manifest_from_table(pool, &instance->host, &out->table, &out->manifest);
}

pml_status pml_instance_generate_manifest(pml_instance *instance, const char *library_path,
                                          const char *library_path_in_manifest,
                                          pml_blob **out_json) {
  CLEAR_RESULT(out_json);
  TRY(object_check(instance, OBJECT_INSTANCE));
  REQUIRE(library_path);
  REQUIRE(library_path_in_manifest);
  arena pool = {.allocator = &instance->allocator};
  plugin visitor = {0};
  fork_defer();
  pml_status status = read_library(instance, &pool, library_path, &visitor);
  fork_allow();
  if (status == PML_OK) {
    text json = {.allocator = &instance->allocator};
    manifest_print(&json, &visitor.manifest, library_path_in_manifest);
    status = blob_create(instance, &json, out_json);
  }
  plugin_unload(instance, &visitor);
  arena_release(&pool);
  return fail_within(status, "%s", library_path);
}
