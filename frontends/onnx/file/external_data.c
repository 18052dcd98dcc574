/* Tensors whose bytes lie in other files, beside the model. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "base/path.h"
#include "frontends/onnx/file/decode.h"

typedef struct external_range {
  const char *location;
  uint64_t offset, length;
} external_range;

static pml_status parse_count(const char *key, const char *digits, uint64_t *out_count) {
  if (!*digits || digits[strspn(digits, "0123456789")])
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "its external %s '%s' is not a count of bytes", key,
                    digits);
  *out_count = strtoull(digits, NULL, 10);
  return PML_OK;
}

/* These leave the bytes what they are: a digest of the file, the folder that it was saved in, and
 * where ONNX Runtime keeps a second copy, packed for its own kernels. */
static bool is_remark(const char *key) {
  return !strcmp(key, "checksum") || !strcmp(key, "basepath") ||
         !strncmp(key, "prepacked", strlen("prepacked"));
}

static pml_status decode_range(decoder *source, wire_field entries, external_range *range) {
  for (uint32_t i = 0; i < wire_count(entries); i++) {
    DECODE(source, Entry, entry, wire_item(entries, i));
    const char *key, *value;
    TRY(decode_string(source, entry->key, &key));
    TRY(decode_string(source, entry->value, &value));
    if (!strcmp(key, "location"))
      range->location = value;
    else if (!strcmp(key, "offset"))
      TRY(parse_count(key, value, &range->offset));
    else if (!strcmp(key, "length"))
      TRY(parse_count(key, value, &range->length));
    else if (!is_remark(key))
      return pml_fail(PML_ERROR_UNSUPPORTED, "external data with the key '%s'", key);
  }
  return PML_OK;
}

static bool lies_beside(const char *path, const char *neighbour) {
  return !strncmp(path, neighbour, (size_t)path_folder_length(neighbour));
}

/* With links resolved, the file must lie in or under the folder that the model's path names or,
 * where the model is itself a link (as in a download cache), the folder of the model's bytes. */
static pml_status locate(decoder *source, const char *location, const char **out_path) {
  arena *scratch = &source->scratch;
  const char *named = arena_format(scratch, "%.*s", path_folder_length(source->path), source->path);
  const char *folder, *model;
  const char *wanted = named ? arena_format(scratch, "%s%s", named, location) : NULL;
  if (!wanted) return out_of_memory();
  if (path_is_relative(location)) {
    int error = file_resolve(scratch, wanted, out_path);
    if (!error) error = file_resolve(scratch, *named ? named : ".", &folder);
    if (!error) error = file_resolve(scratch, source->path, &model);
    if (error == ENOMEM) return out_of_memory();
    if (error)
      return pml_fail(PML_ERROR_IO, "cannot find its external data '%s': %s", location,
                      strerror(error));
    /* Only a root ends in its separator already. */
    if (folder[path_folder_length(folder)]) folder = arena_format(scratch, "%s/", folder);
    if (!folder) return out_of_memory();
    if (lies_beside(*out_path, folder) || lies_beside(*out_path, model)) return PML_OK;
  }
  return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                  "its external data '%s' lies outside the model's folder", location);
}

/* Each file is held once, however its location is spelled. */
static pml_status hold_once(decoder *source, const char *location, uint32_t *out_index) {
  const char *path = "";
  TRY(locate(source, location, &path));
  *out_index = lookup_find(&source->held_paths, path, strlen(path));
  if (*out_index != PML_NONE) return PML_OK;
  *out_index = source->model->files.count;
  pml_status status = hold_file(source->model, path, UINT64_MAX, &(file_mapping){0});
  if (status != PML_OK)
    return pml_fail(status, "cannot read its external data '%s': %s", location,
                    pml_error_message());
  return lookup_set(&source->held_paths, &source->scratch, path, strlen(path), *out_index)
             ? PML_OK
             : out_of_memory();
}

static pml_status find_file(decoder *source, const char *location, file_mapping *out_file) {
  *out_file = source->only_file;
  if (out_file->size) return PML_OK;
  if (!*location) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "its external data has no location");
  if (!source->path)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "it has external data in '%s', so open the model by its path", location);
  uint32_t index = lookup_find(&source->held_locations, location, strlen(location));
  if (index == PML_NONE) TRY(hold_once(source, location, &index));
  *out_file = source->model->files.items[index];
  return lookup_set(&source->held_locations, &source->scratch, location, strlen(location), index)
             ? PML_OK
             : out_of_memory();
}

pml_status find_external_data(decoder *source, wire_field entries, uint64_t size,
                              wire_field *out_data) {
  if (!source->model) return pml_fail(PML_ERROR_UNSUPPORTED, "external data outside a model");
  external_range range = {.location = ""};
  file_mapping file = {0};
  TRY(decode_range(source, entries, &range));
  if (!range.length) range.length = size; /* as ONNX Runtime reads a length of 0 */
  TRY(find_file(source, range.location, &file));
  if (saturating_add(range.offset, range.length) > file.size)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "its %" PRIu64 " bytes at offset %" PRIu64 " run past the end of '%s'",
                    range.length, range.offset, range.location);
  *out_data = (wire_field){(const uint8_t *)file.bytes + range.offset, (size_t)range.length};
  return PML_OK;
}
