#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file_source.h"

static int compare_names(const void *a, const void *b) {
  return strcmp(((const file_entry *)a)->name, ((const file_entry *)b)->name);
}

int file_list_folder(arena *pool, const char *path, file_entries *out_entries) {
  *out_entries = (file_entries){0};
  int error = file_list_unsorted(pool, path, out_entries);
  if (out_entries->count)
    qsort(out_entries->items, out_entries->count, sizeof(file_entry), compare_names);
  return error;
}

int file_read(arena *pool, const char *path, uint64_t limit, file_mapping *out_contents) {
  *out_contents = (file_mapping){0};
  file_source file;
  int error = file_source_open(path, &file);
  if (error) return error;
  char *bytes = file.size <= limit ? ARENA_NEW(pool, char, file.size) : NULL;
  error = bytes ? file_source_read(&file, bytes, &file.size) : file.size > limit ? EFBIG : ENOMEM;
  file_source_close(&file);
  if (!error) *out_contents = (file_mapping){bytes, file.size};
  return error;
}

int file_peek(const char *path, char *bytes, size_t *size) {
  file_source file;
  int error = file_source_open(path, &file);
  if (error) return error;
  error = file_source_read(&file, bytes, size);
  file_source_close(&file);
  return error;
}

static int map_by(int (*map)(const file_source *file, file_mapping *out_mapping), const char *path,
                  uint64_t limit, file_mapping *out_mapping) {
  *out_mapping = (file_mapping){""};
  file_source file;
  int error = file_source_open(path, &file);
  if (error) return error;
  if (file.size) error = file.size > limit ? EFBIG : map(&file, out_mapping);
  file_source_close(&file);
  if (error) file_unmap(out_mapping);
  return error;
}

int file_map(const char *path, uint64_t limit, file_mapping *out_mapping) {
  return map_by(file_source_map, path, limit, out_mapping);
}

int file_map_snapshot(const char *path, uint64_t limit, file_mapping *out_mapping) {
  return map_by(file_source_snapshot, path, limit, out_mapping);
}
