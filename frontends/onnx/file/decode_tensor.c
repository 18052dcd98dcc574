#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/shape.h"
#include "frontends/onnx/file/decode.h"

enum { LOCATION_EXTERNAL = 1 };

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

static pml_status decode_range(decoder *source, wire_field entries, external_range *range) {
  for (uint32_t i = 0; i < wire_count(entries); i++) {
    DECODE(source, Entry, entry, wire_item(entries, i));
    const char *key, *value;
    TRY(decode_string(source, entry->key, &key));
    TRY(decode_string(source, entry->value, &value));
    if (!strcmp(key, "location")) range->location = value;
    if (!strcmp(key, "offset")) TRY(parse_count(key, value, &range->offset));
    if (!strcmp(key, "length")) TRY(parse_count(key, value, &range->length));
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

static pml_status map_external_file(decoder *source, const char *location, file_mapping *out_file) {
  pml_onnx_model *model = source->model;
  uint32_t index = lookup_find(&source->external_files, location, strlen(location));
  if (index == PML_NONE) {
    const char *path = NULL;
    TRY(locate(source, location, &path));
    index = model->files.count;
    if (!lookup_set(&source->external_files, &source->scratch, location, strlen(location), index))
      return out_of_memory();
    pml_status status = hold_file(model, path, UINT64_MAX, out_file);
    if (status != PML_OK)
      return pml_fail(status, "cannot read its external data '%s': %s", location,
                      pml_error_message());
  }
  *out_file = model->files.items[index];
  return PML_OK;
}

static pml_status find_external_data(decoder *source, wire_field entries, uint64_t size,
                                     wire_field *out_data) {
  if (!source->model)
    return pml_fail(PML_ERROR_UNSUPPORTED, "only a model's tensors may have external data");
  external_range range = {.location = "", .length = size};
  file_mapping file = {0};
  TRY(decode_range(source, entries, &range));
  TRY(map_external_file(source, range.location, &file));
  if (saturating_add(range.offset, range.length) > file.size)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "its %" PRIu64 " bytes at offset %" PRIu64 " run past the end of '%s'",
                    range.length, range.offset, range.location);
  *out_data = (wire_field){(const uint8_t *)file.bytes + range.offset, (size_t)range.length};
  return PML_OK;
}

/* The field that holds the elements, and how wide they are in it. */
static wire_field stored_elements(const wire_Tensor *message, pml_data_type type,
                                  size_t *out_width) {
  *out_width = data_type_size(type);
  if (message->raw_data.bytes || message->location == LOCATION_EXTERNAL) return message->raw_data;
  if (type == PML_FLOAT32) return message->float_data;
  if (type == PML_FLOAT64) return message->double_data;
  *out_width = sizeof(int64_t);
  if (type == PML_UINT32 || type == PML_UINT64) return message->uint64_data;
  return type == PML_INT64 ? message->int64_data : message->int32_data;
}

static pml_status decode_data(decoder *source, const wire_Tensor *message,
                              pml_onnx_tensor *tensor) {
  uint64_t count = shape_element_count(tensor->rank, tensor->sizes);
  size_t width, element_size = data_type_size(tensor->type);
  wire_field stored = stored_elements(message, tensor->type, &width);
  if (message->location == LOCATION_EXTERNAL)
    TRY(find_external_data(source, message->external_data, pml_onnx_tensor_size(tensor), &stored));
  if (stored.size != saturating_multiply(count, width))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "its shape has %" PRIu64 " elements, but its data has %g", count,
                    (double)stored.size / (double)width);
  tensor->data = stored.bytes;
  if (stored.bytes && !stored.capacity) return PML_OK;
  uint8_t *elements = arena_allocate(source->pool, count, element_size);
  if (!elements) return out_of_memory();
  /* Little-endian, like raw data: the low bytes come first. */
  for (size_t i = 0; stored.bytes && i < count; i++)
    memcpy(elements + i * element_size, stored.bytes + i * width, element_size);
  tensor->data = elements;
  return PML_OK;
}

static pml_status decode_form(const wire_Tensor *message, pml_onnx_tensor *tensor) {
  element_type type = element_type_from_onnx(message->type);
  size_t rank = message->sizes.size / sizeof(int64_t);
  if (!message->type) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it has no data type");
  if (!type) return pml_fail(PML_ERROR_UNSUPPORTED, "type %s", onnx_type_name(message->type));
  if (rank > PML_MAX_RANK) return pml_fail(PML_ERROR_UNSUPPORTED, "rank %zu", rank);
  *tensor = (pml_onnx_tensor){storage_of(type), type == BOOLEAN, (uint32_t)rank};
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t size = ((const int64_t *)message->sizes.bytes)[axis];
    if (size < 0 || size > UINT32_MAX)
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "axis %zu has size %" PRId64, axis, size);
    tensor->sizes[axis] = (uint32_t)size;
  }
  return PML_OK;
}

static pml_status decode_weight(decoder *source, arena *lists, wire_field bytes,
                                onnx_weight *out_weight) {
  DECODE_IN(lists, source, Tensor, message, bytes);
  TRY(decode_string(source, message->name, &out_weight->name));
  pml_status status = decode_form(message, &out_weight->tensor);
  if (status == PML_ERROR_UNSUPPORTED) {
    if (!source->model) return pml_fail(status, "%s is not supported", pml_error_message());
    model_note_missing(source->model, "%s", pml_error_message());
    return PML_OK;
  }
  if (status == PML_OK) status = decode_data(source, message, &out_weight->tensor);
  if (status == PML_OK) return PML_OK;
  return pml_fail(status, "tensor '%s': %s", out_weight->name, pml_error_message());
}

/* Elements that are stored as varints take 8 bytes each until they are narrowed, so not for long.
 */
pml_status decode_tensor(decoder *source, wire_field bytes, onnx_weight *out_weight) {
  arena lists = {.allocator = source->scratch.allocator};
  pml_status status = decode_weight(source, &lists, bytes, out_weight);
  arena_release(&lists);
  return status;
}
