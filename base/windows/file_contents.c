/* Reading and mapping files. A snapshot is a section of the paging file, so its pages can leave
 * memory as the original's could. */
#include <errno.h>
#include <string.h>

#include "base/file_source.h"
#include "base/numeric.h"
#include "base/windows/native.h"

enum { PIECE_SIZE = 4 << 20, TICKS_PER_SECOND = 10000000 };

static int describe(HANDLE handle, file_source *out_file) {
  BY_HANDLE_FILE_INFORMATION about;
  *out_file = (file_source){.handle = handle};
  if (GetFileType(handle) != FILE_TYPE_DISK) return ENODEV;
  if (!GetFileInformationByHandle(handle, &about)) return last_errno();
  out_file->size = join_halves(about.nFileSizeHigh, about.nFileSizeLow);
  uint64_t ticks =
      join_halves(about.ftLastWriteTime.dwHighDateTime, about.ftLastWriteTime.dwLowDateTime);
  out_file->modified =
      (struct timespec){(time_t)(ticks / TICKS_PER_SECOND), (long)(ticks % TICKS_PER_SECOND) * 100};
  return about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? EISDIR : 0;
}

int file_source_open(const char *path, file_source *out_file) {
  HANDLE handle;
  int error = open_path(path, GENERIC_READ, OPEN_EXISTING, &handle);
  if (error) return error;
  error = describe(handle, out_file);
  if (error) CloseHandle(handle);
  return error;
}

int file_source_read(const file_source *file, char *bytes, size_t *size) {
  DWORD count;
  for (size_t done = 0; done < *size; done += count) {
    if (!ReadFile(file->handle, bytes + done, (DWORD)MIN(*size - done, PIECE_SIZE), &count, NULL))
      return last_errno();
    if (!count) *size = done;
  }
  return 0;
}

void file_source_close(const file_source *file) {
  CloseHandle(file->handle);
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

int file_source_map(const file_source *file, file_mapping *out_mapping) {
  return map_section(CreateFileMappingW(file->handle, NULL, PAGE_READONLY, 0, 0, NULL),
                     FILE_MAP_READ, file->size, out_mapping);
}

static int map_blank(size_t size, file_mapping *out_mapping) {
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE,
                                      (DWORD)(size >> 32), (DWORD)size, NULL);
  return map_section(section, FILE_MAP_WRITE, size, out_mapping);
}

int file_source_snapshot(const file_source *file, file_mapping *out_mapping) {
  int error = map_blank(file->size, out_mapping);
  for (size_t done = 0; done < file->size && !error; done += PIECE_SIZE) {
    char *piece = (char *)out_mapping->bytes + done;
    size_t size = MIN(file->size - done, PIECE_SIZE);
    error = file_source_read(file, piece, &size);
    file_drop_pages((file_mapping){piece, size});
  }
  file_source now;
  if (!error) error = describe(file->handle, &now);
  if (error) return error;
  bool same = now.size == file->size && now.modified.tv_sec == file->modified.tv_sec &&
              now.modified.tv_nsec == file->modified.tv_nsec;
  return same ? 0 : EBUSY;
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
