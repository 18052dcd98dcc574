/* Finding manifests. docs/providers.md gives the order. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "core/loader/instance.h"

static const char providers_folder[] = "/portml/providers.d";

static void add_folder(pml_instance *instance, const char *path) {
  const char *resolved;
  if (!path) return;
  if (!file_resolve(&instance->pool, path, &resolved)) path = resolved;
  for (uint32_t i = 0; i < instance->folders.count; i++)
    if (!strcmp(instance->folders.items[i], path)) return;
  (void)ARENA_PUSH(&instance->pool, &instance->folders, path);
}

/* An empty entry never stands for the working directory, and neither does a relative one unless the
 * user gave it to PortML itself. */
static void add_search_path(pml_instance *instance, const char *list, bool from_platform) {
  const char separators[] = {platform_path_separator, '\0'};
  while (list && *list) {
    size_t length = strcspn(list, separators);
    if (length && (!from_platform || path_is_absolute(list)))
      add_folder(instance, arena_format(&instance->pool, "%.*s%s", (int)length, list,
                                        from_platform ? providers_folder : ""));
    list += length + (list[length] != '\0');
  }
}

/* Leaves pool.failed set if memory ran out. */
static void find_folders(pml_instance *instance) {
  arena *pool = &instance->pool;
  const char *replacement = system_environment(pool, "PORTML_PROVIDER_PATH");
  if (replacement) {
    add_search_path(instance, replacement, false);
    return;
  }
  add_search_path(instance, system_environment(pool, "PORTML_ADD_PROVIDER_PATH"), false);
  add_search_path(instance, platform_settings_path(pool), true);
  const char *own = platform_library_folder(pool);
  if (own)
    add_folder(instance,
               arena_format(pool, "%s/%s%s", own, PORTML_LIBRARY_TO_DATA, providers_folder));
  add_search_path(instance, platform_packages_path(pool), true);
}

static pml_status skip(pml_instance *instance, pml_status status, const char *path) {
  if (status == PML_OK || status == PML_ERROR_OUT_OF_MEMORY) return status;
  fail_within(status, "%s was skipped", path);
  return instance_add_diagnostic(instance, PML_LOG_WARNING, NULL);
}

static pml_status add_found(pml_instance *instance, const char *path) {
  plugin found = {0};
  TRY(status_from_errno(file_resolve(&instance->pool, path, &path)));
  TRY(manifest_read(&instance->pool, path, &found.manifest));
  const plugin *earlier = instance_plugin_named(instance, found.manifest.name);
  if (!earlier) return instance_add_plugin(instance, &found);
  if (!strcmp(earlier->manifest.path, path)) return PML_OK;
  return fail_invalid("%s already provides '%s'", earlier->manifest.path, found.manifest.name);
}

static pml_status search_folder(pml_instance *instance, const char *folder) {
  file_entries entries;
  int error = file_list_folder(&instance->pool, folder, &entries);
  if (error == ENOENT) return PML_OK;
  if (error == ENOTDIR) return skip(instance, add_found(instance, folder), folder);
  TRY(skip(instance, status_from_errno(error), folder));
  for (uint32_t i = 0; i < entries.count; i++) {
    const char *name = entries.items[i].name, *extension = strrchr(name, '.');
    if (name[0] == '.' || !extension || strcasecmp(extension, ".json") != 0) continue;
    const char *path = arena_format(&instance->pool, "%s/%s", folder, name);
    TRY(require_allocated(path));
    TRY(skip(instance, add_found(instance, path), path));
  }
  return PML_OK;
}

pml_status instance_search(pml_instance *instance) {
  find_folders(instance);
  if (instance->pool.failed) return fail_out_of_memory();
  for (uint32_t i = 0; i < instance->folders.count; i++)
    TRY(search_folder(instance, instance->folders.items[i]));
  return PML_OK;
}
