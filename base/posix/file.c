#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_and_close(FILE *file, size_t part_count, const file_mapping *parts) {
  int error = 0;
  for (size_t i = 0; i < part_count && !error; i++)
    if (parts[i].size && fwrite(parts[i].bytes, parts[i].size, 1, file) != 1) error = errno;
  return fclose(file) && !error ? errno : error;
}

int file_replace(const char *path, size_t part_count, const file_mapping *parts) {
  static atomic_uint serial;
  char partial[PATH_MAX];
  FILE *file;
  do {
    if (snprintf(partial, sizeof partial, "%s.%d-%u.partial", path, getpid(), serial++) >= PATH_MAX)
      return ENAMETOOLONG;
    file = fopen(partial, "wbxe");
  } while (!file && errno == EEXIST);
  if (!file) return errno;
  int error = write_and_close(file, part_count, parts);
  if (!error && rename(partial, path)) error = errno;
  if (error) unlink(partial);
  return error;
}

int file_write(const char *path, size_t part_count, const file_mapping *parts) {
  struct stat status;
  if (lstat(path, &status) || S_ISREG(status.st_mode)) {
    int error = file_replace(path, part_count, parts);
    /* The folder is closed to us, or the file is mounted on its own, as into a container. */
    if (error != EACCES && error != EPERM && error != EROFS && error != EBUSY) return error;
  }
  FILE *file = fopen(path, "wbe");
  return file ? write_and_close(file, part_count, parts) : errno;
}

int file_remove(const char *path) {
  return unlink(path) ? errno : 0;
}

int file_make_folders(const char *path) {
  char prefix[PATH_MAX];
  size_t length = strlen(path);
  if (length >= sizeof prefix) return ENAMETOOLONG;
  for (size_t end = 1; end <= length; end++) {
    if (path[end] && path[end] != '/') continue;
    memcpy(prefix, path, end);
    prefix[end] = '\0';
    if (mkdir(prefix, 0777) && errno != EEXIST) return errno;
  }
  struct stat status;
  if (stat(path, &status)) return errno;
  return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
}

int file_list_unsorted(arena *pool, const char *path, file_entries *entries) {
  DIR *folder = opendir(path);
  if (!folder) return errno;
  int error = 0;
  for (const struct dirent *item; !error && (item = readdir(folder));) {
    if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, "..")) continue;
    file_entry entry = {.name = arena_copy_string(pool, item->d_name)};
    struct stat status;
    if (!fstatat(dirfd(folder), item->d_name, &status, 0)) {
      entry.size = (uint64_t)status.st_size;
      entry.modified_seconds = status.st_mtime;
    }
    if (!entry.name || !ARENA_PUSH(pool, entries, entry)) error = ENOMEM;
  }
  closedir(folder);
  return error;
}

int file_resolve(arena *pool, const char *path, const char **out_path) {
  char resolved[PATH_MAX];
  *out_path = NULL;
  if (!realpath(path, resolved)) return errno;
  *out_path = arena_copy_string(pool, resolved);
  return *out_path ? 0 : ENOMEM;
}
