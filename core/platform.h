/* What the loader needs of the operating system. Paths are UTF-8, with '/' between their parts. */
#ifndef CORE_PLATFORM_H
#define CORE_PLATFORM_H

#include "base/arena.h"

typedef ARENA_LIST(const char *) string_list;

/* Between the entries of a search path. */
extern const char platform_path_separator;

/* Binds every symbol now, and keeps them out of the global scope. */
pml_status platform_open_library(const char *path, void **out_library);
void (*platform_find_function(void *library, const char *name))(void);
void platform_close_library(void *library);

/* The exit handlers registered so far will not run in forked children, whose exit ends with
 * flushing their streams. This library is then never unloaded. */
void platform_keep_exit_handlers_from_children(void);

/* The folder that holds this library. Null if it is unknown or memory ran out. */
const char *platform_library_folder(arena *pool);

/* Search paths of the folders under which portml/ is looked for. They may hold relative entries,
 * which the caller ignores. Null if memory ran out. */
const char *platform_settings_path(arena *pool); /* the user's and the administrator's */
const char *platform_packages_path(arena *pool); /* installed software */

#endif
