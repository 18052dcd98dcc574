/* Memory for the kit. It is part of a command, so running out ends the process with a message. */
#ifndef CONFORMANCE_ALLOCATE_H
#define CONFORMANCE_ALLOCATE_H

#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"

static inline void require_memory(bool obtained) {
  if (obtained) return;
  fputs("portml conformance: out of memory\n", stderr);
  exit(EXIT_FAILURE);
}

static inline void *required(void *memory) {
  require_memory(memory != NULL);
  return memory;
}

#define NEW(pool, type, count) ((type *)required(ARENA_NEW(pool, type, count)))
#define COPY(pool, items, count) required(arena_copy(pool, items, count, sizeof *(items)))
#define PUSH(pool, list, ...) require_memory(ARENA_PUSH(pool, list, __VA_ARGS__))
#define FORMAT(pool, ...) ((char *)required(arena_format(pool, __VA_ARGS__)))

#endif
