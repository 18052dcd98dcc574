#include "base/lookup.h"

#include <string.h>

#include "base/hash.h"

typedef struct lookup_entry {
  const void *key; /* null where the slot is free */
  size_t key_size;
  uint32_t value;
} lookup_entry;

/* The slot that holds the key, or the free one where it belongs. */
static lookup_entry *probe(const lookup *table, const void *key, size_t key_size) {
  for (uint64_t position = hash_64(key, key_size);; position++) {
    lookup_entry *entry = &table->entries[position & (table->capacity - 1)];
    if (!entry->key) return entry;
    if (entry->key_size == key_size && (!key_size || !memcmp(entry->key, key, key_size)))
      return entry;
  }
}

static bool grow(lookup *table, arena *pool) {
  lookup grown = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 16};
  grown.entries = ARENA_NEW(pool, lookup_entry, grown.capacity);
  if (!grown.entries) return false;
  for (size_t i = 0; i < table->capacity; i++) {
    const lookup_entry *entry = &table->entries[i];
    if (entry->key) *probe(&grown, entry->key, entry->key_size) = *entry;
  }
  *table = grown;
  return true;
}

uint32_t lookup_find(const lookup *table, const void *key, size_t key_size) {
  if (!table->count) return PML_NONE;
  const lookup_entry *entry = probe(table, key, key_size);
  return entry->key ? entry->value : PML_NONE;
}

bool lookup_set(lookup *table, arena *pool, const void *key, size_t key_size, uint32_t value) {
  if (2 * table->count >= table->capacity && !grow(table, pool)) return false;
  lookup_entry *entry = probe(table, key, key_size);
  if (!entry->key) {
    entry->key = arena_copy(pool, key, key_size, 1);
    if (!entry->key) return false;
    entry->key_size = key_size;
    table->count++;
  }
  entry->value = value;
  return true;
}
