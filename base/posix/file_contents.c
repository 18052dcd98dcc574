/* Reading and mapping files.
 *
 * A snapshot is an unnamed file on a disk, so its pages can leave memory as the original's could.
 * Where the file system shares blocks between files, it costs no time and no space. Where no disk
 * will take it, it is held in memory. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file_source.h"
#include "base/numeric.h"
#include "base/path.h"

enum { SMALLEST_SNAPSHOT_ON_DISK = 64 << 10 };

int file_source_open(const char *path, file_source *out_file) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  *out_file = (file_source){path, {descriptor}};
  if (descriptor < 0) return errno;
  struct stat status;
  int error = fstat(descriptor, &status) ? errno
              : S_ISREG(status.st_mode)  ? 0
              : S_ISDIR(status.st_mode)  ? EISDIR
                                         : ENODEV;
  if (error)
    close(descriptor);
  else
    *out_file = (file_source){path, {descriptor}, (size_t)status.st_size, status.st_mtim};
  return error;
}

int file_source_read(const file_source *file, char *bytes, size_t *size) {
  for (size_t done = 0; done < *size;) {
    ssize_t count = pread(file->descriptor, bytes + done, *size - done, (off_t)done);
    if (count < 0 && errno != EINTR) return errno;
    if (count == 0) *size = done;
    if (count > 0) done += (size_t)count;
  }
  return 0;
}

void file_source_close(const file_source *file) {
  close(file->descriptor);
}

int file_source_map(const file_source *file, file_mapping *out_mapping) {
  const void *bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
  if (bytes == MAP_FAILED) return errno;
  *out_mapping = (file_mapping){bytes, file->size};
  return 0;
}

static bool clone_blocks(const file_source *file, int copy) {
  return !ioctl(copy, FICLONE, file->descriptor);
}

static bool write_part(file_mapping part, int copy) {
  for (size_t done = 0; done < part.size;) {
    ssize_t count = write(copy, (const char *)part.bytes + done, part.size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += (size_t)count;
  }
  return true;
}

/* A copy never takes more than half of the space that is left. */
static bool copy_bytes(const file_source *file, int copy) {
  struct statfs disk;
  if (fstatfs(copy, &disk) || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC ||
      file->size > disk.f_bavail * (uint64_t)disk.f_bsize / 2)
    return false;
  for (size_t i = 0; i < file->part_count; i++)
    if (!write_part(file->parts[i], copy)) return false;
  for (off_t done = 0; !file->parts && (size_t)done < file->size;) {
    ssize_t count = sendfile(copy, file->descriptor, &done, file->size - (size_t)done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
  }
  return true;
}

static bool snapshot_in(const char *folder, bool (*fill)(const file_source *file, int copy),
                        const file_source *file, file_mapping *out_mapping) {
  int copy = folder ? open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600) : -1;
  if (copy < 0) return false;
  bool mapped =
      fill(file, copy) && !file_source_map(&(file_source){NULL, {copy}, file->size}, out_mapping);
  close(copy);
  return mapped;
}

static bool snapshot_on_disk(const file_source *file, file_mapping *out_mapping) {
  /* Writing past this limit would end the process with a signal. */
  struct rlimit largest;
  if (file->size < SMALLEST_SNAPSHOT_ON_DISK || getrlimit(RLIMIT_FSIZE, &largest) ||
      file->size > largest.rlim_cur)
    return false;
  char folder[PATH_MAX + 1], *beside = file->path ? folder : NULL;
  if (beside) snprintf(folder, sizeof folder, "%.*s.", path_folder_length(file->path), file->path);
  if (snapshot_in(beside, clone_blocks, file, out_mapping)) return true;
  const char *folders[] = {secure_getenv("TMPDIR"), "/var/tmp", "/tmp", beside};
  for (size_t i = 0; i < COUNT_OF(folders); i++)
    if (snapshot_in(folders[i], copy_bytes, file, out_mapping)) return true;
  return false;
}

/* Shared memory, since dropping private pages would lose their bytes. */
static int snapshot_in_memory(const file_source *file, file_mapping *out_mapping) {
  size_t size = file->size;
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) return errno;
  *out_mapping = (file_mapping){bytes, size};
  for (size_t i = 0; i < file->part_count; bytes += file->parts[i++].size)
    if (file->parts[i].size) memcpy(bytes, file->parts[i].bytes, file->parts[i].size);
  return file->parts ? 0 : file_source_read(file, bytes, &size);
}

static int map_copy(const file_source *file, file_mapping *out_mapping) {
  return snapshot_on_disk(file, out_mapping) ? 0 : snapshot_in_memory(file, out_mapping);
}

int file_source_snapshot(const file_source *file, file_mapping *out_mapping) {
  int error = map_copy(file, out_mapping);
  if (error) return error;
  struct stat now;
  if (fstat(file->descriptor, &now)) return errno;
  bool same = (size_t)now.st_size == file->size && now.st_mtim.tv_sec == file->modified.tv_sec &&
              now.st_mtim.tv_nsec == file->modified.tv_nsec;
  return same ? 0 : EBUSY;
}

int file_map_parts(size_t part_count, const file_mapping *parts, file_mapping *out_mapping) {
  *out_mapping = (file_mapping){""};
  file_source bytes = {NULL, {-1}, file_parts_size(part_count, parts), .parts = parts, part_count};
  return bytes.size ? map_copy(&bytes, out_mapping) : 0;
}

void file_unmap(file_mapping *mapping) {
  if (mapping->size) munmap((void *)mapping->bytes, mapping->size);
  *mapping = (file_mapping){0};
}

void file_drop_pages(file_mapping part) {
  size_t lead = (uintptr_t)part.bytes % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)part.bytes - lead, lead + part.size, MADV_DONTNEED);
}
