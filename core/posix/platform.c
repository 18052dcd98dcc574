#include "core/platform.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/fork.h"
#include "base/system.h"

const char platform_path_separator = ':';

pml_status platform_open_library(const char *path, void **out_library) {
  *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return *out_library ? PML_OK : pml_fail(PML_ERROR_PROVIDER, "%s", dlerror());
}

void (*platform_find_function(void *library, const char *name))(void) {
  return (void (*)(void))dlsym(library, name);
}

void platform_close_library(void *library) {
  dlclose(library);
}

static void end_exit_in_child(int status, void *parent_generation) {
  if ((uintptr_t)parent_generation == fork_generation()) return;
  fflush(NULL);
  _exit(status);
}

/* Handlers run newest first, and none can be taken off the list. */
void platform_keep_exit_handlers_from_children(void) {
  Dl_info self;
  if (dladdr(&platform_path_separator, &self) &&
      dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE))
    on_exit(end_exit_in_child, (void *)(uintptr_t)fork_generation());
}

const char *platform_library_folder(arena *pool) {
  Dl_info self;
  const char *path;
  if (!dladdr(&platform_path_separator, &self) || file_resolve(pool, self.dli_fname, &path))
    return NULL;
  return arena_format(pool, "%.*s", (int)(strrchr(path, '/') - path), path);
}

/* A list with no absolute entry counts as unset. */
static const char *folders_or(arena *pool, const char *name, const char *fallback) {
  const char *list = system_environment(pool, name);
  return list && (path_is_absolute(list) || strstr(list, ":/")) ? list : fallback;
}

static const char *user_folder(arena *pool, const char *variable, const char *under_home) {
  const char *folder = system_folder(pool, variable), *home = system_folder(pool, "HOME");
  if (!folder && home) folder = arena_format(pool, "%s/%s", home, under_home);
  return folder ? folder : "";
}

const char *platform_settings_path(arena *pool) {
  return arena_format(pool, "%s:%s:%s", user_folder(pool, "XDG_CONFIG_HOME", ".config"),
                      folders_or(pool, "XDG_CONFIG_DIRS", "/etc/xdg"),
                      user_folder(pool, "XDG_DATA_HOME", ".local/share"));
}

const char *platform_packages_path(arena *pool) {
  return folders_or(pool, "XDG_DATA_DIRS", "/usr/local/share:/usr/share");
}
