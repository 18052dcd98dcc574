/* Reading and mapping files. A snapshot is a section of the paging file, so its pages can leave
 * memory as the original's could. */
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/numeric.h"
#include "base/windows/native.h"

enum { PIECE_SIZE = 4 << 20 };

typedef struct source {
  HANDLE handle;
  size_t size;
  FILETIME modified;
} source;

static int describe(HANDLE handle, source *out_file) {
  BY_HANDLE_FILE_INFORMATION about;
  *out_file = (source){handle};
  if (GetFileType(handle) != FILE_TYPE_DISK) return ENODEV;
  if (!GetFileInformationByHandle(handle, &about)) return last_errno();
  out_file->size = join_halves(about.nFileSizeHigh, about.nFileSizeLow);
  out_file->modified = about.ftLastWriteTime;
  return about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? EISDIR : 0;
}

static int open_source(const char *path, source *out_file) {
  HANDLE handle;
  int error = open_path(path, GENERIC_READ, OPEN_EXISTING, &handle);
  if (error) return error;
  error = describe(handle, out_file);
  if (error) CloseHandle(handle);
  return error;
}

/* Lowers *size if the file ends sooner. */
static int read_next(const source *file, char *bytes, size_t *size) {
  DWORD count;
  for (size_t done = 0; done < *size; done += count) {
    if (!ReadFile(file->handle, bytes + done, (DWORD)MIN(*size - done, PIECE_SIZE), &count, NULL))
      return last_errno();
    if (!count) *size = done;
  }
  return 0;
}

int file_read(arena *pool, const char *path, uint64_t limit, file_mapping *out_contents) {
  *out_contents = (file_mapping){0};
  source file;
  int error = open_source(path, &file);
  if (error) return error;
  char *bytes = file.size <= limit ? ARENA_NEW(pool, char, file.size) : NULL;
  error = bytes ? read_next(&file, bytes, &file.size) : file.size > limit ? EFBIG : ENOMEM;
  CloseHandle(file.handle);
  if (!error) *out_contents = (file_mapping){bytes, file.size};
  return error;
}

int file_peek(const char *path, char *bytes, size_t *size) {
  source file;
  int error = open_source(path, &file);
  if (error) return error;
  error = read_next(&file, bytes, size);
  CloseHandle(file.handle);
  return error;
}

/* Takes over the section, which is null if it could not be made. */
static int map_section(HANDLE section, DWORD access, size_t size, file_mapping *out_mapping) {
  if (!section) return last_errno();
  const void *bytes = MapViewOfFile(section, access, 0, 0, size);
  int error = bytes ? 0 : last_errno();
  CloseHandle(section);
  if (bytes) *out_mapping = (file_mapping){bytes, size};
  return error;
}

static int map_in_place(const source *file, file_mapping *out_mapping) {
  return map_section(CreateFileMappingW(file->handle, NULL, PAGE_READONLY, 0, 0, NULL),
                     FILE_MAP_READ, file->size, out_mapping);
}

static int map_blank(size_t size, file_mapping *out_mapping) {
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE,
                                      (DWORD)(size >> 32), (DWORD)size, NULL);
  return map_section(section, FILE_MAP_WRITE, size, out_mapping);
}

static int take_snapshot(const source *file, file_mapping *out_mapping) {
  int error = map_blank(file->size, out_mapping);
  for (size_t done = 0; done < file->size && !error; done += PIECE_SIZE) {
    char *piece = (char *)out_mapping->bytes + done;
    size_t size = MIN(file->size - done, PIECE_SIZE);
    error = read_next(file, piece, &size);
    file_drop_pages((file_mapping){piece, size});
  }
  source now;
  if (!error) error = describe(file->handle, &now);
  if (error) return error;
  return now.size == file->size && !CompareFileTime(&now.modified, &file->modified) ? 0 : EBUSY;
}

static int map_by(int (*map)(const source *file, file_mapping *out_mapping), const char *path,
                  uint64_t limit, file_mapping *out_mapping) {
  *out_mapping = (file_mapping){""};
  source file;
  int error = open_source(path, &file);
  if (error) return error;
  if (file.size) error = file.size > limit ? EFBIG : map(&file, out_mapping);
  CloseHandle(file.handle);
  if (error) file_unmap(out_mapping);
  return error;
}

int file_map(const char *path, uint64_t limit, file_mapping *out_mapping) {
  return map_by(map_in_place, path, limit, out_mapping);
}

int file_map_snapshot(const char *path, uint64_t limit, file_mapping *out_mapping) {
  return map_by(take_snapshot, path, limit, out_mapping);
}

int file_map_parts(size_t part_count, const file_mapping *parts, file_mapping *out_mapping) {
  *out_mapping = (file_mapping){""};
  size_t size = file_parts_size(part_count, parts);
  int error = size ? map_blank(size, out_mapping) : 0;
  char *next = (char *)out_mapping->bytes;
  for (size_t i = 0; i < part_count && !error; next += parts[i++].size) {
    if (!parts[i].size) continue;
    memcpy(next, parts[i].bytes, parts[i].size);
    file_drop_pages((file_mapping){next, parts[i].size});
  }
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
