#include "base/hash.h"

#include <string.h>

#include "base/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

void hash_add(pml_guid *hash, const void *bytes, size_t size) {
  XXH128_hash_t pair[2];
  memcpy(&pair[0], hash->bytes, sizeof hash->bytes);
  pair[1] = XXH3_128bits(bytes, size);
  XXH128_hash_t combined = XXH3_128bits(pair, sizeof pair);
  memcpy(hash->bytes, &combined, sizeof hash->bytes);
}

void hash_add_string(pml_guid *hash, const char *string) {
  hash_add(hash, string, strlen(string));
}

pml_guid hash_joined(size_t count, const file_mapping *parts) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (size_t i = 0; i < count; i++) XXH3_128bits_update(&state, parts[i].bytes, parts[i].size);
  XXH128_hash_t digest = XXH3_128bits_digest(&state);
  pml_guid hash;
  memcpy(hash.bytes, &digest, sizeof hash.bytes);
  return hash;
}

uint64_t hash_64(const void *bytes, size_t size) {
  return XXH3_64bits(bytes, size);
}
