/* An arena: many allocations that are freed together. Initialize as {.allocator = ...}. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdbool.h>

#include "base/memory.h"

typedef struct arena {
  const pml_allocator *allocator;
  struct arena_block *newest;
  bool failed; /* some allocation has returned null */
} arena;

/* Zeroed, and aligned for any scalar type. A count of 0 is allowed; null means out of memory. */
void *arena_allocate(arena *pool, uint64_t count, size_t item_size);
#define ARENA_NEW(pool, type, count) ((type *)arena_allocate(pool, count, sizeof(type)))

void *arena_copy(arena *pool, const void *items, uint64_t count, size_t item_size);
char *arena_copy_string(arena *pool, const char *string);
char *arena_format(arena *pool, const char *format, ...) PML_PRINTF(2, 3);

/* Frees everything; the arena can be used again. */
void arena_release(arena *pool);

/* A growing array in an arena. It starts zeroed, and its items move as it grows. */
#define ARENA_LIST(type)                                                                           \
  struct {                                                                                         \
    type *items; /* NOLINT(bugprone-macro-parentheses) */                                          \
    uint32_t count, capacity;                                                                      \
  }

/* Appends a value. False means out of memory. */
#define ARENA_PUSH(pool, list, ...)                                                                \
  (arena_reserve(pool, &(list)->items, (list)->count, &(list)->capacity, sizeof *(list)->items)    \
       ? ((list)->items[(list)->count] = (__VA_ARGS__), (list)->count++, true)                     \
       : false)

/* Makes room for one more item in the array that `items_address` points to. */
bool arena_reserve(arena *pool, void *items_address, uint32_t count, uint32_t *capacity,
                   size_t item_size);

#endif
