/* A hash table in an arena, from byte strings to indices. It starts zeroed. */
#ifndef BASE_LOOKUP_H
#define BASE_LOOKUP_H

#include "base/arena.h"

typedef struct lookup {
  struct lookup_entry *entries;
  size_t count, capacity;
} lookup;

/* PML_NONE if the key is absent. */
uint32_t lookup_find(const lookup *table, const void *key, size_t key_size);

/* Copies the key, and replaces any earlier value. False means out of memory. */
bool lookup_set(lookup *table, arena *pool, const void *key, size_t key_size, uint32_t value);

#endif
