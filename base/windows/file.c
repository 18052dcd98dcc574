#include "base/file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "base/windows/native.h"

/* File times count 100 ns from 1601. */
#define TICKS_PER_SECOND 10000000
#define SECONDS_BEFORE_1970 11644473600

static int write_and_close(HANDLE file, size_t part_count, const file_mapping *parts) {
  int error = 0;
  for (const file_mapping *part = parts; part < parts + part_count; part++) {
    DWORD written = 0;
    for (size_t done = 0; done < part->size && !error; done += written)
      if (!WriteFile(file, (const char *)part->bytes + done,
                     (DWORD)MIN(part->size - done, 1u << 30), &written, NULL))
        error = last_errno();
  }
  return !CloseHandle(file) && !error ? last_errno() : error;
}

static int replace(arena *scratch, const char *path, size_t part_count, const file_mapping *parts) {
  static atomic_uint serial;
  const char *partial;
  HANDLE file;
  int error;
  do {
    partial = arena_format(scratch, "%s.%lu-%u.partial", path, GetCurrentProcessId(), serial++);
    error = partial ? open_path(partial, GENERIC_WRITE, CREATE_NEW, &file) : ENOMEM;
  } while (error == EEXIST);
  if (error) return error;
  error = write_and_close(file, part_count, parts);
  const wchar_t *from = native_path(scratch, partial), *to = native_path(scratch, path);
  if (!error && !(from && to && MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING)))
    error = last_errno();
  if (error) file_remove(partial);
  return error;
}

int file_replace(const char *path, size_t part_count, const file_mapping *parts) {
  arena scratch = {0};
  int error = replace(&scratch, path, part_count, parts);
  arena_release(&scratch);
  return error;
}

static bool is_link_or_device(const char *path) {
  arena scratch = {0};
  const wchar_t *native = native_path(&scratch, path);
  /* Asking for a pipe's attributes would use up a connection to it. */
  bool device = native && !wcsncmp(native, L"\\\\.\\", 4);
  DWORD attributes = native && !device ? GetFileAttributesW(native) : INVALID_FILE_ATTRIBUTES;
  arena_release(&scratch);
  return device ||
         (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT);
}

int file_write(const char *path, size_t part_count, const file_mapping *parts) {
  int error = is_link_or_device(path) ? EACCES : file_replace(path, part_count, parts);
  if (error != EACCES) return error;
  HANDLE file;
  error = open_path(path, GENERIC_WRITE, CREATE_ALWAYS, &file);
  return error ? error : write_and_close(file, part_count, parts);
}

int file_remove(const char *path) {
  arena scratch = {0};
  const wchar_t *native = native_path(&scratch, path);
  int error = native && DeleteFileW(native) ? 0 : last_errno();
  DWORD attributes = native && error ? GetFileAttributesW(native) : INVALID_FILE_ATTRIBUTES;
  if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY)
    error = EISDIR;
  arena_release(&scratch);
  return error;
}

/* A drive or a share cannot be made, so only the last step's failure counts. */
static int make_folders(wchar_t *path) {
  if (!path) return last_errno();
  for (wchar_t *end = path; (end = wcschr(end + 1, L'\\')); *end = L'\\') {
    *end = L'\0';
    CreateDirectoryW(path, NULL);
  }
  int error = CreateDirectoryW(path, NULL) ? 0 : last_errno();
  DWORD attributes = GetFileAttributesW(path);
  if (attributes == INVALID_FILE_ATTRIBUTES) return error;
  return attributes & FILE_ATTRIBUTE_DIRECTORY ? 0 : ENOTDIR;
}

int file_make_folders(const char *path) {
  arena scratch = {0};
  int error = make_folders(native_path(&scratch, path));
  arena_release(&scratch);
  return error;
}

static int add_entries(arena *pool, HANDLE search, WIN32_FIND_DATAW *found, file_entries *entries) {
  do {
    if (!wcscmp(found->cFileName, L".") || !wcscmp(found->cFileName, L"..")) continue;
    uint64_t ticks =
        join_halves(found->ftLastWriteTime.dwHighDateTime, found->ftLastWriteTime.dwLowDateTime);
    file_entry entry = {utf8_from_wide(pool, found->cFileName),
                        join_halves(found->nFileSizeHigh, found->nFileSizeLow),
                        (int64_t)(ticks / TICKS_PER_SECOND) - SECONDS_BEFORE_1970};
    if (!entry.name || !ARENA_PUSH(pool, entries, entry)) return ENOMEM;
  } while (FindNextFileW(search, found));
  return GetLastError() == ERROR_NO_MORE_FILES ? 0 : last_errno();
}

static int list_folder(arena *pool, arena *scratch, const char *path, file_entries *entries) {
  const char *all = arena_format(scratch, "%s/*", path);
  if (!all) return ENOMEM;
  const wchar_t *folder = native_path(scratch, path), *pattern = native_path(scratch, all);
  DWORD attributes = folder && pattern ? GetFileAttributesW(folder) : INVALID_FILE_ATTRIBUTES;
  if (attributes == INVALID_FILE_ATTRIBUTES) return last_errno();
  if (!(attributes & FILE_ATTRIBUTE_DIRECTORY)) return ENOTDIR;
  WIN32_FIND_DATAW found;
  HANDLE search = FindFirstFileW(pattern, &found);
  if (search == INVALID_HANDLE_VALUE) return last_errno();
  int error = add_entries(pool, search, &found, entries);
  FindClose(search);
  return error;
}

int file_list_unsorted(arena *pool, const char *path, file_entries *entries) {
  arena scratch = {.allocator = pool->allocator};
  int error = list_folder(pool, &scratch, path, entries);
  arena_release(&scratch);
  return error;
}

int file_resolve(arena *pool, const char *path, const char **out_path) {
  *out_path = NULL;
  HANDLE file;
  int error = open_path(path, 0, OPEN_EXISTING, &file);
  if (error) return error;
  arena scratch = {.allocator = pool->allocator};
  wchar_t *resolved = ARENA_NEW(&scratch, wchar_t, LONGEST_WIDE_STRING);
  if (resolved && GetFinalPathNameByHandleW(file, resolved, LONGEST_WIDE_STRING, 0))
    *out_path = portable_path(pool, resolved);
  if (!*out_path) error = resolved ? last_errno() : ENOMEM;
  arena_release(&scratch);
  CloseHandle(file);
  return error;
}
