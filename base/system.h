/* The operating system's memory, clock and environment. Threads are POSIX threads everywhere. */
#ifndef BASE_SYSTEM_H
#define BASE_SYSTEM_H

#include "base/arena.h"
#include "base/path.h"

void *system_allocate(size_t size, size_t alignment);
void system_free(void *memory);

/* Those that this process may run on; at least 1. */
uint32_t system_processor_count(void);

/* Monotonic. */
uint64_t system_time_ns(void);

/* As pthread_atfork, until this binary is unloaded. Does nothing where there is no fork. */
void system_at_fork(void (*prepare)(void), void (*in_parent)(void), void (*in_child)(void));

/* Null if the variable is unset or empty, and always in an elevated process. */
const char *system_environment(arena *pool, const char *name);

/* The same for a variable that names one of the user's folders, such as HOME or XDG_CACHE_HOME. A
 * path that is not absolute counts as unset. */
static inline const char *system_folder(arena *pool, const char *name) {
  const char *path = system_environment(pool, name);
  return path && path_is_absolute(path) ? path : NULL;
}

#endif
