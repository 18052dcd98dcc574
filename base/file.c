#include "base/file.h"

#include <stdlib.h>
#include <string.h>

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
