#include "base/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void hash_add(pml_guid *hash, const void *bytes, size_t size) {
  XXH128_hash_t pair[2];
  memcpy(&pair[0], hash->bytes, sizeof hash->bytes);
  pair[1] = XXH3_128bits(bytes, size);
  XXH128_hash_t combined = XXH3_128bits(pair, sizeof pair);
  memcpy(hash->bytes, &combined, sizeof hash->bytes);
}

uint64_t hash_64(const void *bytes, size_t size) {
  return XXH3_64bits(bytes, size);
}
