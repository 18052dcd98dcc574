#include "providers/gpu/dense/tuning_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define FORMAT_NAME "portml gpu tuning"
#define FORMAT_VERSION "1"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_FILE_BYTES = 16 << 20 };

typedef struct line_reader {
  const char *next, *end;
  uint32_t number;
} line_reader;

static pml_status out_of_memory(const tuning_file *file) {
  return file->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for the tuning file");
}

/* A copy of the next line that is not blank, without the space around it; null at the end. */
static char *read_line(arena *pool, line_reader *reader) {
  while (reader->next < reader->end) {
    const char *first = reader->next;
    const char *last = memchr(first, '\n', reader->end - first);
    last = reader->next = last ? last + 1 : reader->end;
    reader->number++;
    while (first < last && isspace((unsigned char)*first)) first++;
    while (first < last && isspace((unsigned char)last[-1])) last--;
    if (first < last) return arena_format(pool, "%.*s", (int)(last - first), first);
  }
  return NULL;
}

static void write_header(const tuning_file *file, text *out) {
  text_format(out, FORMAT_NAME " " FORMAT_VERSION "\nprovider %s\ndevice %s\ndriver %s\n",
              file->provider, file->device, file->driver);
}

static bool set_entry(tuning_file *file, const char *problem, const gemm_choice *choice,
                      bool fresh) {
  tuning_entry entry = {arena_copy_string(&file->arena, problem), *choice, fresh};
  if (!entry.problem) return false;
  uint32_t position = lookup_find(&file->positions, problem, strlen(problem));
  if (position != PML_NONE) {
    file->entries.items[position] = entry;
    return true;
  }
  return ARENA_PUSH(&file->arena, &file->entries, entry) &&
         lookup_set(&file->positions, &file->arena, problem, strlen(problem),
                    file->entries.count - 1);
}

/* Each returns why the file is dropped, or null. */
static const char *check_header(tuning_file *file, const text *header, line_reader *reader) {
  line_reader expected = {text_string(header), text_string(header) + header->size};
  for (const char *wanted; (wanted = read_line(&file->arena, &expected));) {
    const char *line = read_line(&file->arena, reader);
    if (!line || strcmp(line, wanted) != 0)
      return arena_format(&file->arena, "it has \"%.200s\" where \"%s\" is needed",
                          line ? line : "", wanted);
  }
  return NULL;
}

static const char *read_entries(tuning_file *file, line_reader *reader) {
  for (char *line; (line = read_line(&file->arena, reader));) {
    char *separator = strstr(line, ": ");
    gemm_choice choice;
    if (!separator || !gemm_choice_parse(separator + 2, &choice))
      return arena_format(&file->arena, "line %u is not a problem and a choice", reader->number);
    *separator = 0;
    if (!set_entry(file, line, &choice, false)) break;
  }
  return NULL;
}

static bool skip_prefix(line_reader *reader, const char *prefix) {
  size_t size = strlen(prefix);
  if ((size_t)(reader->end - reader->next) < size || memcmp(reader->next, prefix, size) != 0)
    return false;
  reader->next += size;
  return true;
}

static void drop(tuning_file *file, const char *reason) {
  file->host->log(file->host, PML_LOG_WARNING, "dropped the tuning in %s: %s", file->path, reason);
  file->entries.count = 0;
  file->positions = (lookup){0};
}

static pml_status parse(tuning_file *file, const file_mapping *mapping, bool to_write) {
  line_reader reader = {mapping->bytes, (const char *)mapping->bytes + mapping->size};
  skip_prefix(&reader, BYTE_ORDER_MARK);
  line_reader probe = reader;
  if (to_write && !skip_prefix(&probe, FORMAT_NAME))
    return file->host->fail(PML_ERROR_INVALID_ARGUMENT,
                            "%s is not a tuning file in UTF-8, and tuning would overwrite it",
                            file->path);

  text header = {.allocator = file->host->allocator};
  write_header(file, &header);
  const char *reason = check_header(file, &header, &reader);
  if (!reason) reason = read_entries(file, &reader);
  bool failed = header.failed || file->arena.failed;
  text_release(&header);
  if (failed) return out_of_memory(file);
  if (reason) drop(file, reason);
  return PML_OK;
}

static pml_status load(tuning_file *file, arena *scratch, bool to_write) {
  file_mapping mapping;
  int error = file_read(scratch, file->path, MAX_FILE_BYTES, &mapping);
  if (error == ENOMEM) return out_of_memory(file);
  if (error == ENOENT || error == ENOTDIR) return PML_OK;
  if (error && to_write)
    return file->host->fail(PML_ERROR_IO, "cannot read %s: %s", file->path, strerror(error));
  if (error) {
    drop(file, error == EFBIG ? "it is larger than 16 MiB" : strerror(error));
    return PML_OK;
  }
  return mapping.size ? parse(file, &mapping, to_write) : PML_OK;
}

pml_status tuning_file_load(tuning_file *file, bool to_write) {
  arena scratch = {.allocator = file->host->allocator};
  pml_status status = file->path ? load(file, &scratch, to_write) : PML_OK;
  arena_release(&scratch);
  return status;
}

const tuning_entry *tuning_file_find(const tuning_file *file, const gemm_problem *problem) {
  gemm_name name = gemm_problem_name(problem);
  uint32_t position = lookup_find(&file->positions, name.text, strlen(name.text));
  return position == PML_NONE ? NULL : &file->entries.items[position];
}

static int write_file(tuning_file *file, const text *content) {
  const char *folder =
      arena_format(&file->arena, "%.*s.", path_folder_length(file->path), file->path);
  int error = folder ? file_make_folders(folder) : ENOMEM;
  return error ? error : file_write(file->path, 1, &(file_mapping){content->bytes, content->size});
}

pml_status tuning_file_store(tuning_file *file, const gemm_problem *problem,
                             const gemm_choice *choice) {
  if (!set_entry(file, gemm_problem_name(problem).text, choice, true)) return out_of_memory(file);
  text content = {.allocator = file->host->allocator};
  write_header(file, &content);
  for (uint32_t i = 0; i < file->entries.count; i++) {
    const tuning_entry *entry = &file->entries.items[i];
    text_format(&content, "%s: %s\n", entry->problem, gemm_choice_name(&entry->choice).text);
  }
  int error = content.failed ? ENOMEM : write_file(file, &content);
  text_release(&content);
  if (error == ENOMEM) return out_of_memory(file);
  if (error)
    return file->host->fail(PML_ERROR_IO, "cannot write %s: %s", file->path, strerror(error));
  return PML_OK;
}
