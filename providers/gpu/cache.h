/* The disk cache of compiled kernels: one checksummed file per entry, bounded in total size.
 *
 * It is safe under concurrent threads and processes. Nothing here fails: a damaged entry is a miss,
 * and a folder that cannot be written keeps nothing. */
#ifndef GPU_CACHE_H
#define GPU_CACHE_H

#include <stdatomic.h>

#include "base/file.h"

typedef struct gpu_cache {
  const pml_allocator *allocator;
  const char *folder; /* null turns the cache off */
  uint64_t max_bytes;
  atomic_uint_fast64_t stored_bytes; /* by this process, which paces its sweeps by them */
} gpu_cache;

/* The key is a hash of all that decides the bytes. They are copied into `pool`. */
bool gpu_cache_load(gpu_cache *cache, const pml_guid *key, arena *pool, file_mapping *out_bytes);

void gpu_cache_store(gpu_cache *cache, const pml_guid *key, const void *bytes, size_t size);

#endif
