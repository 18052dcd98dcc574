#include "base/disk_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "base/system.h"

enum { FORMAT_VERSION = 1, NAME_LENGTH = 2 * sizeof(pml_guid), BLOCK_BYTES = 4096 };

typedef struct entry_header {
  char magic[4];
  uint32_t version;
  pml_guid checksum; /* of the key and the bytes that follow */
} entry_header;

const char *disk_cache_home(arena *pool) {
  static const struct {
    const char *variable, *rest;
  } places[] = {
      {"XDG_CACHE_HOME", "/portml"}, {"LOCALAPPDATA", "/portml"}, {"HOME", "/.cache/portml"}};
  const char *chosen = system_environment(pool, "PORTML_CACHE_DIR");
  if (chosen) return chosen;
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    const char *folder = system_folder(pool, places[i].variable);
    if (folder) return arena_format(pool, "%s%s", folder, places[i].rest);
  }
  return NULL;
}

static entry_header header_of(const pml_guid *key, const void *bytes, size_t size) {
  entry_header header = {{'P', 'M', 'L', 'K'}, FORMAT_VERSION, *key};
  hash_add(&header.checksum, bytes, size);
  return header;
}

static const char *path_of(const disk_cache *cache, const pml_guid *key, arena *pool) {
  char name[NAME_LENGTH + 1];
  for (size_t i = 0; i < sizeof *key; i++)
    snprintf(name + 2 * i, 3, "%02x", ((const unsigned char *)key)[i]);
  return arena_format(pool, "%s/%s", cache->folder, name);
}

bool disk_cache_load(disk_cache *cache, const pml_guid *key, arena *pool, file_mapping *out_bytes) {
  *out_bytes = (file_mapping){0};
  const char *path = cache->folder ? path_of(cache, key, pool) : NULL;
  file_mapping file;
  if (!path || file_read(pool, path, cache->max_bytes, &file) || file.size < sizeof(entry_header))
    return false;
  file_mapping body = {(const entry_header *)file.bytes + 1, file.size - sizeof(entry_header)};
  entry_header expected = header_of(key, body.bytes, body.size);
  if (memcmp(&expected, file.bytes, sizeof expected) != 0) return false;
  *out_bytes = body;
  return true;
}

static int newest_first(const void *a, const void *b) {
  int64_t first = ((const file_entry *)a)->modified_seconds;
  int64_t second = ((const file_entry *)b)->modified_seconds;
  return (first < second) - (first > second);
}

/* Removes the oldest entries, leaving room for what is stored before the next sweep. Files that a
 * killed process left half written start with an entry's name, and go the same way. */
static void sweep(const disk_cache *cache, arena *pool) {
  file_entries files;
  if (file_list_folder(pool, cache->folder, &files) || !files.count) return;
  qsort(files.items, files.count, sizeof *files.items, newest_first);
  uint64_t total = 0;
  for (const file_entry *file = files.items; file < files.items + files.count; file++) {
    if (strspn(file->name, "0123456789abcdef") != NAME_LENGTH) continue;
    total += round_up(file->size, BLOCK_BYTES);
    if (total <= cache->max_bytes - cache->max_bytes / 8) continue;
    const char *path = arena_format(pool, "%s/%s", cache->folder, file->name);
    if (path) file_remove(path);
  }
}

void disk_cache_store(disk_cache *cache, const pml_guid *key, const void *bytes, size_t size) {
  if (!cache->folder || size > cache->max_bytes / 2) return;
  arena pool = {.allocator = cache->allocator};
  const char *path = path_of(cache, key, &pool);
  entry_header header = header_of(key, bytes, size);
  const file_mapping parts[] = {{&header, sizeof header}, {bytes, size}};
  if (path && !file_make_folders(cache->folder) && !file_replace(path, COUNT_OF(parts), parts)) {
    uint64_t added = round_up(sizeof header + size, BLOCK_BYTES);
    uint64_t before = atomic_fetch_add(&cache->stored_bytes, added);
    uint64_t period = cache->max_bytes / 8 + 1;
    if (!before || before / period != (before + added) / period) sweep(cache, &pool);
  }
  arena_release(&pool);
}
