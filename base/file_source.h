/* What each system's file_contents.c supplies to file.c. Results are 0 or an errno value. */
#ifndef BASE_FILE_SOURCE_H
#define BASE_FILE_SOURCE_H

#include <time.h>

#include "base/file.h"

typedef struct file_source {
  const char *path;
  union {
    int descriptor;
    void *handle; /* on Windows */
  };
  size_t size;
  struct timespec modified;
  const file_mapping *parts; /* its bytes, if it is no file */
  size_t part_count;
} file_source;

/* Takes only a regular file. */
int file_source_open(const char *path, file_source *out_file);
void file_source_close(const file_source *file);

/* Reads a file that was just opened, and lowers *size if it ends sooner. */
int file_source_read(const file_source *file, char *bytes, size_t *size);

/* Both may leave a mapping after a failure. A snapshot gives EBUSY if the file has changed. */
int file_source_map(const file_source *file, file_mapping *out_mapping);
int file_source_snapshot(const file_source *file, file_mapping *out_mapping);

#endif
