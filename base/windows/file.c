#include "base/file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "base/windows/native.h"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* File times count 100 ns from 1601. */
#define TICKS_PER_SECOND 10000000
#define SECONDS_BEFORE_1970 11644473600

static int open_path(const char *path, DWORD access, DWORD disposition, HANDLE *out_file) {
  arena scratch = {0};
  const wchar_t *native = native_path(&scratch, path);
  *out_file = native ? CreateFileW(native, access, SHARE_ALL, NULL, disposition,
                                   FILE_FLAG_BACKUP_SEMANTICS, NULL)
                     : INVALID_HANDLE_VALUE;
  int error = *out_file == INVALID_HANDLE_VALUE ? last_errno() : 0;
  arena_release(&scratch);
  return error;
}

static uint64_t join_halves(DWORD high, DWORD low) {
  return (uint64_t)high << 32 | low;
}

static int map_handle(HANDLE file, file_mapping *out_mapping) {
  BY_HANDLE_FILE_INFORMATION about;
  if (GetFileType(file) != FILE_TYPE_DISK) return ENODEV;
  if (!GetFileInformationByHandle(file, &about)) return last_errno();
  if (about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) return EISDIR;
  size_t size = join_halves(about.nFileSizeHigh, about.nFileSizeLow);
  HANDLE section = size ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
  const void *bytes = !size     ? ""
                      : section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size)
                                : NULL;
  int error = bytes ? 0 : last_errno();
  if (section) CloseHandle(section);
  if (bytes) *out_mapping = (file_mapping){bytes, size};
  return error;
}

int file_map(const char *path, file_mapping *out_mapping) {
  *out_mapping = (file_mapping){0};
  HANDLE file;
  int error = open_path(path, GENERIC_READ, OPEN_EXISTING, &file);
  if (error) return error;
  error = map_handle(file, out_mapping);
  CloseHandle(file);
  return error;
}

void file_unmap(file_mapping *mapping) {
  if (mapping->size) UnmapViewOfFile(mapping->bytes);
  *mapping = (file_mapping){0};
}

void file_drop_pages(file_mapping part) {
  /* Unlocking pages that are not locked removes them from the working set. */
  VirtualUnlock((void *)part.bytes, part.size);
}

static int write_parts(HANDLE file, size_t part_count, const file_mapping *parts) {
  for (const file_mapping *part = parts; part < parts + part_count; part++) {
    DWORD written;
    for (size_t done = 0; done < part->size; done += written)
      if (!WriteFile(file, (const char *)part->bytes + done,
                     (DWORD)MIN(part->size - done, 1u << 30), &written, NULL))
        return last_errno();
  }
  return 0;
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
  error = write_parts(file, part_count, parts);
  if (!CloseHandle(file) && !error) error = last_errno();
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

int file_remove(const char *path) {
  arena scratch = {0};
  const wchar_t *native = native_path(&scratch, path);
  int error = native && DeleteFileW(native) ? 0 : last_errno();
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
