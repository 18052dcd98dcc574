#include "core/platform.h"

#include <string.h>

#include "base/path.h"
#include "base/system.h"
#include "base/windows/native.h"

const char platform_path_separator = ';';

/* A library and what it needs are looked for beside it, beside the program and in the system's
 * folder, but never in the working directory or on PATH. */
pml_status platform_open_library(const char *path, void **out_library) {
  arena scratch = {0};
  bool bare = !path_folder_length(path);
  const wchar_t *name = bare ? wide_from_utf8(&scratch, path) : native_path(&scratch, path);
  DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
  DWORD error_mode = GetThreadErrorMode();
  SetThreadErrorMode(error_mode | SEM_FAILCRITICALERRORS, NULL); /* no dialog for a bad file */
  *out_library = name ? LoadLibraryExW(name, NULL, search) : NULL;
  pml_status status =
      *out_library
          ? PML_OK
          : pml_fail(PML_ERROR_PROVIDER, "%s, or a library that it needs, cannot be loaded: %s",
                     path, last_error_text().string);
  SetThreadErrorMode(error_mode, NULL);
  arena_release(&scratch);
  return status;
}

void (*platform_find_function(void *library, const char *name))(void) {
  return (void (*)(void))GetProcAddress(library, name);
}

void platform_close_library(void *library) {
  FreeLibrary(library);
}

void platform_keep_exit_handlers_from_children(void) {}

const char *platform_library_folder(arena *pool) {
  arena scratch = {.allocator = pool->allocator};
  const wchar_t *file = module_path(&scratch, &platform_path_separator);
  char *folder = file ? portable_path(pool, file) : NULL;
  if (folder) *strrchr(folder, '/') = '\0';
  pool->failed |= scratch.failed;
  arena_release(&scratch);
  return folder;
}

const char *platform_settings_path(arena *pool) {
  const char *folder = system_folder(pool, "LOCALAPPDATA");
  return folder ? folder : "";
}

/* Common Files, since any user may add a folder to ProgramData. */
const char *platform_packages_path(arena *pool) {
  wchar_t folder[MAX_PATH];
  DWORD size = sizeof folder;
  LSTATUS error = RegGetValueW(HKEY_LOCAL_MACHINE, L"SOFTWARE\\Microsoft\\Windows\\CurrentVersion",
                               L"CommonFilesDir", RRF_RT_REG_SZ, NULL, folder, &size);
  return error ? "" : portable_path(pool, folder);
}
