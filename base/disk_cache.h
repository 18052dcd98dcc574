/* A cache of compiled code on disk: one checksummed file per entry, bounded in total size.
 *
 * It is safe under concurrent threads and processes. Nothing here fails: a damaged entry is a miss,
 * and a folder that cannot be written keeps nothing. */
#ifndef BASE_DISK_CACHE_H
#define BASE_DISK_CACHE_H

#include <stdatomic.h>

#include "base/file.h"

typedef struct disk_cache {
  const pml_allocator *allocator;
  const char *folder; /* null turns the cache off */
  uint64_t max_bytes;
  atomic_uint_fast64_t stored_bytes; /* by this process, which paces its sweeps by them */
} disk_cache;

/* PortML's own folder among the user's caches, or null if there is none. */
const char *disk_cache_home(arena *pool);

/* The key is a hash of all that decides the bytes. They are copied into `pool`. */
bool disk_cache_load(disk_cache *cache, const pml_guid *key, arena *pool, file_mapping *out_bytes);

void disk_cache_store(disk_cache *cache, const pml_guid *key, const void *bytes, size_t size);

#endif
