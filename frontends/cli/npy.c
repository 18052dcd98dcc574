#include "frontends/cli/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"

#define MAGIC "\x93NUMPY"
#define SPACE " \t\r\n"
#define fail(...) pml_fail(PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__)

enum { MAGIC_SIZE = sizeof MAGIC - 1, HEADER_ALIGNMENT = 64, MAX_HEADER_SIZE = 1 << 20 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are written in the host's order");

typedef struct npy_header {
  host_tensor tensor;
  bool big_endian, fortran_order;
} npy_header;

bool npy_has_magic(file_mapping file) {
  return file.size >= MAGIC_SIZE && memcmp(file.bytes, MAGIC, MAGIC_SIZE) == 0;
}

/* NumPy's letter for a type, which the size in bytes follows. It saves bfloat16 as raw bytes. */
static char kind_of(pml_data_type type) {
  if (type == PML_BFLOAT16) return 'V';
  return data_type_is_float(type) ? 'f' : data_type_is_signed(type) ? 'i' : 'u';
}

/* The header is a Python dict literal. Gives the text from a key's value on. */
static pml_status find_value(const char *header, const char *key, const char **out_value) {
  const char *at = *out_value = strstr(header, key);
  if (!at || !(at = strchr(at, ':'))) return fail("its header has no '%s'", key);
  *out_value = at + 1 + strspn(at + 1, SPACE);
  return PML_OK;
}

static pml_status read_type(const char *value, npy_header *header) {
  if (*value != '\'' && *value != '"') return fail("it holds records, not plain numbers");
  const char *descr = value + 1, *code = descr + strspn(descr, "<>|=");
  header->big_endian = *descr == '>';
  header->tensor.boolean = *code == 'b';
  FOR_EACH_DATA_TYPE (type) {
    if (!data_type_size(type)) continue;
    char kind = header->tensor.boolean && type == PML_UINT8 ? 'b' : kind_of(type);
    char wanted[] = {kind, (char)('0' + data_type_size(type)), *value};
    header->tensor.type = type;
    if (strncmp(code, wanted, sizeof wanted) == 0) return PML_OK;
  }
  return fail("its dtype is '%.*s'; it must be bool, an integer, or a float of 16, 32 or 64 bits",
              (int)MIN(strcspn(descr, "'\""), 32), descr);
}

static pml_status read_shape(const char *at, host_tensor *tensor) {
  if (*at++ != '(') return fail("the shape in its header is not a tuple");
  while (*(at += strspn(at, SPACE ",")) != ')') {
    if (*at < '0' || *at > '9') return fail("the shape in its header is not a tuple of sizes");
    if (tensor->rank == PML_MAX_RANK) return fail("it has more than %d axes", PML_MAX_RANK);
    char *end;
    uint64_t size = strtoull(at, &end, 10);
    tensor->sizes[tensor->rank++] = (uint32_t)size;
    if (size > PML_MAX_ELEMENT_COUNT ||
        shape_element_count(tensor->rank, tensor->sizes) > PML_MAX_ELEMENT_COUNT)
      return fail("it has more than %u elements", PML_MAX_ELEMENT_COUNT);
    at = end;
  }
  return PML_OK;
}

static pml_status read_dict(const char *dict, npy_header *header) {
  const char *value;
  TRY(find_value(dict, "descr", &value));
  TRY(read_type(value, header));
  TRY(find_value(dict, "fortran_order", &value));
  header->fortran_order = strncmp(value, "True", 4) == 0;
  if (!header->fortran_order && strncmp(value, "False", 5) != 0)
    return fail("fortran_order in its header is neither True nor False");
  TRY(find_value(dict, "shape", &value));
  return read_shape(value, &header->tensor);
}

/* Leaves `file` at the elements. */
static pml_status read_header(arena *pool, file_mapping *file, npy_header *header) {
  const uint8_t *bytes = file->bytes;
  if (file->size >= 2 && memcmp(bytes, "PK", 2) == 0)
    return fail("it is a .npz archive; save each array with numpy.save");
  if (!npy_has_magic(*file)) return fail("it is not a .npy file");
  if (file->size < MAGIC_SIZE + 6) return fail("it ends inside its header");
  uint8_t version = bytes[MAGIC_SIZE];
  if (version < 1 || version > 3)
    return fail("its .npy version is %u; it must be 1, 2 or 3", version);
  size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + length_size;
  uint32_t length = 0;
  memcpy(&length, bytes + MAGIC_SIZE + 2, length_size);
  if (length > MAX_HEADER_SIZE)
    return fail("its header has %u bytes, and the limit is %d", length, MAX_HEADER_SIZE);
  if (length > file->size - start) return fail("it ends inside its header");
  char *dict = arena_allocate(pool, length + 1, 1);
  TRY(cli_allocated(dict));
  memcpy(dict, bytes + start, length);
  *file = (file_mapping){bytes + start + length, file->size - start - length};
  return read_dict(dict, header);
}

static void reverse_elements(uint8_t *bytes, size_t size, size_t element_size) {
  for (uint8_t *element = bytes; element < bytes + size; element += element_size)
    for (uint8_t *low = element, *high = element + element_size - 1; low < high; low++, high--) {
      uint8_t held = *low;
      *low = *high;
      *high = held;
    }
}

pml_status npy_read(arena *pool, file_mapping file, host_tensor *out_tensor) {
  npy_header header = {{0}};
  TRY(read_header(pool, &file, &header));
  *out_tensor = header.tensor;
  uint64_t size = pml_onnx_tensor_size(out_tensor);
  if (file.size != size)
    return fail("it has %zu bytes of data, and %s takes %" PRIu64, file.size,
                tensor_text(out_tensor).string, size);
  void *elements;
  TRY(tensor_allocate(pool, out_tensor, &elements));
  uint32_t column_major[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < out_tensor->rank; axis++)
    column_major[axis] = (uint32_t)shape_element_count(axis, out_tensor->sizes);
  tensor_copy(out_tensor, elements, NULL, file.bytes, header.fortran_order ? column_major : NULL);
  uint8_t *bytes = elements;
  if (header.big_endian) reverse_elements(bytes, file.size, data_type_size(out_tensor->type));
  for (size_t index = 0; out_tensor->boolean && index < file.size; index++)
    bytes[index] = bytes[index] != 0;
  return PML_OK;
}

pml_status npy_write(const char *path, const host_tensor *tensor) {
  char header[4 * HEADER_ALIGNMENT] = MAGIC "\1", *end = header + sizeof header;
  char *dict = header + MAGIC_SIZE + 4, *at = dict;
  uint32_t element_size = data_type_size(tensor->type);
  at += snprintf(at, end - at, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
                 element_size == 1 ? '|' : '<', tensor->boolean ? 'b' : kind_of(tensor->type),
                 element_size);
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    at += snprintf(at, end - at, "%u, ", tensor->sizes[axis]);
  at += snprintf(at, end - at, ")}");
  while ((at + 1 - header) % HEADER_ALIGNMENT) *at++ = ' ';
  *at++ = '\n';
  uint16_t length = (uint16_t)(at - dict);
  memcpy(dict - sizeof length, &length, sizeof length);
  file_mapping parts[] = {{header, at - header}, {tensor->data, pml_onnx_tensor_size(tensor)}};
  return cli_file_result(file_write(path, COUNT_OF(parts), parts), "write", path);
}
