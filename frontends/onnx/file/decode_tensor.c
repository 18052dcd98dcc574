#include <inttypes.h>
#include <string.h>

#include "base/shape.h"
#include "frontends/onnx/file/decode.h"

enum { LOCATION_EXTERNAL = 1 };

/* What is stored as one number: an element, or a pair of packed ones. */
static size_t unit_size(pml_data_type type) {
  return is_packed(type) ? 1 : data_type_size(type);
}

/* The field that holds the elements, and how wide they are in it. */
static wire_field stored_elements(const wire_Tensor *message, pml_data_type type,
                                  size_t *out_width) {
  *out_width = unit_size(type);
  if (message->raw_data.bytes || message->location == LOCATION_EXTERNAL) return message->raw_data;
  if (type == PML_FLOAT32) return message->float_data;
  if (type == PML_FLOAT64) return message->double_data;
  *out_width = sizeof(int64_t);
  if (type == PML_UINT32 || type == PML_UINT64) return message->uint64_data;
  return type == PML_INT64 ? message->int64_data : message->int32_data;
}

static bool has_byte_above_one(wire_field data) {
  for (size_t i = 0; i < data.size; i++)
    if (data.bytes[i] > 1) return true;
  return false;
}

static pml_status check_segment(decoder *source, wire_field bytes, uint64_t count) {
  DECODE(source, Segment, segment, bytes);
  if (!segment->begin && (!segment->end || (uint64_t)segment->end == count)) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "a tensor stored in segments");
}

static pml_status decode_data(decoder *source, const wire_Tensor *message,
                              pml_onnx_tensor *tensor) {
  uint64_t count = shape_element_count(tensor->rank, tensor->sizes);
  size_t width, element_size = unit_size(tensor->type);
  if (message->segment.size) TRY(check_segment(source, message->segment, count));
  wire_field stored = stored_elements(message, tensor->type, &width);
  if (message->location == LOCATION_EXTERNAL)
    TRY(find_external_data(source, message->external_data, pml_onnx_tensor_size(tensor), &stored));
  if (is_packed(tensor->type)) {
    if (stored.size != saturating_multiply(pml_onnx_tensor_size(tensor), width))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "its %" PRIu64 " elements pack into %" PRIu64 " bytes, but its data has %g",
                      count, pml_onnx_tensor_size(tensor), (double)stored.size / (double)width);
    count = pml_onnx_tensor_size(tensor);
  }
  if (stored.size != saturating_multiply(count, width))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "its shape has %" PRIu64 " elements, but its data has %g", count,
                    (double)stored.size / (double)width);
  tensor->data = stored.bytes;
  if (stored.bytes && !stored.capacity && !(tensor->boolean && has_byte_above_one(stored)))
    return PML_OK;
  uint8_t *elements = arena_allocate(source->pool, count, element_size);
  if (!elements) return out_of_memory();
  /* Little-endian, like raw data: the low bytes come first. */
  for (size_t i = 0; stored.bytes && i < count; i++) {
    if (tensor->boolean)
      elements[i] = memcmp(stored.bytes + i * width, &(int64_t){0}, width) != 0;
    else
      memcpy(elements + i * element_size, stored.bytes + i * width, element_size);
  }
  tensor->data = elements;
  return PML_OK;
}

static pml_status decode_sizes(wire_field sizes, pml_onnx_tensor *tensor) {
  size_t rank = sizes.size / sizeof(int64_t);
  if (rank > PML_MAX_RANK) return pml_fail(PML_ERROR_UNSUPPORTED, "rank %zu", rank);
  tensor->rank = (uint32_t)rank;
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t size = ((const int64_t *)sizes.bytes)[axis];
    if (size < 0 || size > UINT32_MAX)
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "axis %zu has size %" PRId64, axis, size);
    tensor->sizes[axis] = (uint32_t)size;
  }
  return PML_OK;
}

static pml_status decode_dense(decoder *source, arena *lists, wire_field bytes,
                               onnx_weight *weight) {
  DECODE_IN(lists, source, Tensor, message, bytes);
  TRY(decode_string(source, message->name, &weight->name));
  element_type type = element_type_from_onnx(message->type);
  if (!message->type) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "it has no data type");
  if (!type) return pml_fail(PML_ERROR_UNSUPPORTED, "type %s", onnx_type_name(message->type));
  weight->tensor = (pml_onnx_tensor){storage_of(type), type == BOOLEAN};
  TRY(decode_sizes(message->sizes, &weight->tensor));
  return decode_data(source, message, &weight->tensor);
}

/* Indices are positions in the flattened tensor, or rows of coordinates. */
static pml_status position_of(const pml_onnx_tensor *indices, uint64_t item,
                              const pml_onnx_tensor *dense, uint64_t *out_position) {
  bool flat = indices->rank == 1;
  uint32_t rank = flat ? 1 : dense->rank;
  size_t width = data_type_size(indices->type);
  *out_position = 0;
  for (uint32_t axis = 0; axis < rank; axis++) {
    uint64_t size = flat ? shape_element_count(dense->rank, dense->sizes) : dense->sizes[axis];
    pml_scalar stored = {0};
    memcpy(&stored, (const char *)indices->data + (item * rank + axis) * width, width);
    int64_t index = scalar_to_int64(indices->type, stored);
    if ((uint64_t)index >= size)
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "its sparse index %" PRId64 " is out of range",
                      index);
    *out_position = *out_position * size + (uint64_t)index;
  }
  return PML_OK;
}

static pml_status spread(decoder *source, const pml_onnx_tensor *values,
                         const pml_onnx_tensor *indices, pml_onnx_tensor *dense) {
  uint64_t size = pml_onnx_tensor_size(dense);
  source->spread_bytes = saturating_add(source->spread_bytes, size);
  if (source->spread_bytes > INT32_MAX)
    return pml_fail(PML_ERROR_UNSUPPORTED, "sparse tensors that fill 2 GiB");
  char *elements = arena_allocate(source->pool, size, 1);
  if (!elements) return out_of_memory();
  size_t width = data_type_size(dense->type);
  for (uint64_t item = 0, position; item < values->sizes[0]; item++) {
    TRY(position_of(indices, item, dense, &position));
    memcpy(elements + position * width, (const char *)values->data + item * width, width);
  }
  dense->data = elements;
  return PML_OK;
}

static pml_status decode_sparse(decoder *source, arena *lists, wire_field bytes,
                                onnx_weight *weight) {
  DECODE_IN(lists, source, SparseTensor, message, bytes);
  TRY(decode_dense(source, lists, message->values, weight));
  pml_onnx_tensor values = weight->tensor;
  if (is_packed(values.type)) return pml_fail(PML_ERROR_UNSUPPORTED, "sparse tensors of 4 bits");
  TRY(decode_sizes(message->sizes, &weight->tensor));
  onnx_weight positions = {0};
  const pml_onnx_tensor *indices = &positions.tensor;
  if (values.sizes[0]) TRY(decode_dense(source, lists, message->indices, &positions));
  bool fits =
      indices->sizes[0] == values.sizes[0] && !data_type_is_float(indices->type) &&
      !is_packed(indices->type) &&
      (indices->rank == 1 || (indices->rank == 2 && indices->sizes[1] == weight->tensor.rank));
  if (values.rank != 1 || (values.sizes[0] && !fits))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "its sparse values and indices do not fit together");
  return spread(source, &values, indices, &weight->tensor);
}

/* Elements that are stored as varints take 8 bytes each until they are narrowed, so not for long.
 */
pml_status decode_tensor(decoder *source, wire_field bytes, tensor_form form,
                         onnx_weight *out_weight) {
  arena lists = {.allocator = source->scratch.allocator};
  *out_weight = (onnx_weight){0};
  pml_status status =
      (form == SPARSE ? decode_sparse : decode_dense)(source, &lists, bytes, out_weight);
  arena_release(&lists);
  if (status == PML_OK || status == PML_ERROR_UNSUPPORTED || !out_weight->name) return status;
  return pml_fail(status, "tensor '%s': %s", out_weight->name, pml_error_message());
}
