/* Files and folders, by UTF-8 path. Each function returns 0 or an errno value. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/arena.h"

typedef struct file_mapping {
  const void *bytes;
  size_t size;
} file_mapping;

/* These four take a regular file. Anything else gives EISDIR or ENODEV, and never blocks. A file
 * of over `limit` bytes gives EFBIG. */

int file_read(arena *pool, const char *path, uint64_t limit, file_mapping *out_contents);

/* Reads its first *size bytes, and lowers that if it ends sooner. */
int file_peek(const char *path, char *bytes, size_t *size);

/* Maps the file itself read-only, so changes to it show, and touching a part that was cut off is
 * fatal. */
int file_map(const char *path, uint64_t limit, file_mapping *out_mapping);

/* The same for a private copy, which nothing that happens to the file afterwards can reach. The
 * copy has no name, and goes with the mapping. EBUSY: the file changed as it was being copied. */
int file_map_snapshot(const char *path, uint64_t limit, file_mapping *out_mapping);

/* A snapshot of some bytes in memory, each part after the last. */
int file_map_parts(size_t part_count, const file_mapping *parts, file_mapping *out_mapping);

static inline size_t file_parts_size(size_t part_count, const file_mapping *parts) {
  size_t size = 0;
  for (size_t i = 0; i < part_count; i++) size += parts[i].size;
  return size;
}

void file_unmap(file_mapping *mapping);

/* Takes a part of a mapping out of this process's memory. It is read again if it is touched. */
void file_drop_pages(file_mapping part);

/* Writes the parts to a sibling file and renames it, so `path` is never seen half written. */
int file_replace(const char *path, size_t part_count, const file_mapping *parts);

/* For paths that users name. A plain file is replaced, where its folder allows that. A link, a pipe
 * or a device is written through. */
int file_write(const char *path, size_t part_count, const file_mapping *parts);

/* A folder gives EISDIR. */
int file_remove(const char *path);

/* Makes a folder and its missing parents. */
int file_make_folders(const char *path);

typedef struct file_entry {
  const char *name;
  uint64_t size;
  int64_t modified_seconds;
} file_entry;
typedef ARENA_LIST(file_entry) file_entries;

/* Sorted by name. A dangling link is listed, with size 0. */
int file_list_folder(arena *pool, const char *path, file_entries *out_entries);

/* Appends them in the system's own order. */
int file_list_unsorted(arena *pool, const char *path, file_entries *entries);

/* The absolute path of an existing file, with links resolved and '/' between its parts. */
int file_resolve(arena *pool, const char *path, const char **out_path);

#endif
