/* Data types, tensor descs and format tags. */
#include "core/operators/tensor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/shape.h"
#include "core/status.h"

/* The most elements of the widest type. Sums of many such sizes still fit 64 bits. */
#define MAX_TOTAL_SIZE ((uint64_t)PML_MAX_ELEMENT_COUNT * sizeof(pml_scalar))

void phrase_append(phrase *out, const char *format, ...) {
  size_t used = strlen(out->string);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out->string + used, sizeof out->string - used, format, arguments);
  va_end(arguments);
}

phrase sizes_text(uint32_t count, const uint32_t *sizes) {
  phrase result = {"["};
  for (uint32_t axis = 0; axis < count; axis++)
    phrase_append(&result, "%s%u", axis ? "," : "", sizes[axis]);
  phrase_append(&result, "]");
  return result;
}

uint32_t pml_data_type_size(pml_data_type type) {
  return data_type_size(type);
}

uint32_t pml_data_type_bits(pml_data_type type) {
  return data_type_bits(type);
}

const char *pml_data_type_name(pml_data_type type) {
  return data_type_name(type);
}

pml_data_type pml_data_type_from_name(const char *name) {
  FOR_EACH_DATA_TYPE (type)
    if (name && strcmp(data_type_name(type), name) == 0) return type;
  return PML_DATA_TYPE_UNKNOWN;
}

uint64_t pml_buffer_tensor_size(pml_data_type type, uint32_t dimension_count, const uint32_t *sizes,
                                const uint32_t *strides) {
  if (dimension_count && !sizes) return 0;
  uint64_t bytes = data_type_bytes(type, shape_span(dimension_count, sizes, strides));
  return bytes > UINT64_MAX - 3 ? 0 : round_up(bytes, 4);
}

static pml_status check_elements(pml_data_type type, uint32_t rank, const uint32_t *sizes,
                                 const uint32_t *strides) {
  if (!data_type_bits(type)) return fail_invalid("data_type is %u, which is no data type", type);
  if (rank < 1 || rank > PML_MAX_RANK)
    return fail_invalid("dimension_count is %u; it must be from 1 to %d", rank, PML_MAX_RANK);
  if (!sizes) return fail_invalid("sizes is null");
  uint64_t count = shape_element_count(rank, sizes);
  if (!count) return fail_invalid("sizes is %s; no size may be 0", sizes_text(rank, sizes).string);
  if (count > PML_MAX_ELEMENT_COUNT)
    return fail_invalid("sizes is %s; a tensor has at most %u elements",
                        sizes_text(rank, sizes).string, PML_MAX_ELEMENT_COUNT);
  if (shape_span(rank, sizes, strides) > PML_MAX_ELEMENT_COUNT)
    return fail_invalid("strides is %s for sizes %s; a tensor spans at most %u elements",
                        sizes_text(rank, strides).string, sizes_text(rank, sizes).string,
                        PML_MAX_ELEMENT_COUNT);
  return PML_OK;
}

pml_status tensor_check(const pml_tensor_desc *tensor) {
  if (tensor->type != PML_TENSOR_TYPE_BUFFER)
    return fail_invalid("type is %u; it must be PML_TENSOR_TYPE_BUFFER", tensor->type);
  const pml_buffer_tensor_desc *buffer = tensor->desc;
  if (!buffer) return fail_invalid("desc is null");
  TRY(check_elements(buffer->data_type, buffer->dimension_count, buffer->sizes, buffer->strides));
  if (buffer->flags & ~PML_TENSOR_OWNED)
    return fail_invalid("flags is 0x%x; the only flag is PML_TENSOR_OWNED", buffer->flags);
  uint64_t least = round_up(tensor_span_bytes(buffer), 4);
  if (buffer->total_size_in_bytes < least || buffer->total_size_in_bytes > MAX_TOTAL_SIZE)
    return fail_invalid("total_size_in_bytes is %" PRIu64 "; it must be from %" PRIu64
                        " (the span of the elements, rounded up to 4) to %" PRIu64,
                        buffer->total_size_in_bytes, least, MAX_TOTAL_SIZE);
  uint32_t alignment = buffer->guaranteed_base_offset_alignment;
  if (alignment && (alignment & (alignment - 1) || alignment < data_type_size(buffer->data_type)))
    return fail_invalid(
        "guaranteed_base_offset_alignment is %u; it must be 0, or a power of two no "
        "smaller than an element",
        alignment);
  return PML_OK;
}

/* Whether a step along `axis` clears everything that the axes with shorter steps reach. */
static bool axis_nests(const pml_buffer_tensor_desc *tensor, uint32_t axis) {
  uint64_t reach = 0;
  for (uint32_t other = 0; other < tensor->dimension_count; other++)
    if (other != axis && tensor->strides[other] <= tensor->strides[axis])
      reach += (uint64_t)(tensor->sizes[other] - 1) * tensor->strides[other];
  return tensor->strides[axis] > reach;
}

pml_status tensor_check_writable(const pml_buffer_tensor_desc *tensor) {
  if (tensor->flags & PML_TENSOR_OWNED)
    return fail_invalid("flags has PML_TENSOR_OWNED, which only inputs may have");
  for (uint32_t axis = 0; tensor->strides && axis < tensor->dimension_count; axis++)
    if (tensor->sizes[axis] > 1 && !axis_nests(tensor, axis))
      return fail_invalid(
          "strides is %s for sizes %s; each element of an output needs its own address, "
          "so axis %u must step over all the axes with shorter strides",
          sizes_text(tensor->dimension_count, tensor->strides).string, TENSOR_SIZES_TEXT(tensor),
          axis);
  return PML_OK;
}

pml_status pml_tensor_init_strided(pml_data_type type, uint32_t dimension_count,
                                   const uint32_t *sizes, const uint32_t *strides,
                                   pml_tensor *out_tensor) {
  REQUIRE(out_tensor);
  TRY(check_elements(type, dimension_count, sizes, strides));
  /* The arrays may be the tensor's own, so it is overwritten last. */
  pml_tensor tensor = {.desc = {PML_TENSOR_TYPE_BUFFER, &out_tensor->buffer},
                       .buffer = {type, 0, dimension_count, sizes, strides,
                                  pml_buffer_tensor_size(type, dimension_count, sizes, strides)}};
  for (uint32_t axis = 0; axis < dimension_count; axis++) {
    tensor.sizes[axis] = sizes[axis];
    tensor.strides[axis] = (uint32_t)tensor_stride(&tensor.buffer, axis);
  }
  tensor.buffer.sizes = out_tensor->sizes;
  if (strides) tensor.buffer.strides = out_tensor->strides;
  *out_tensor = tensor;
  return PML_OK;
}

/* Each tag names its axes in memory order, and in the logical order of the sizes. */
static const struct format_row {
  const char *memory, *logical;
  uint32_t block_size;
} formats[] = {
    [PML_FORMAT_X] = {"x", "x"},
    [PML_FORMAT_NC] = {"nc", "nc"},
    [PML_FORMAT_NCHW] = {"nchw", "nchw"},
    [PML_FORMAT_NHWC] = {"nhwc", "nchw"},
    [PML_FORMAT_CHWN] = {"chwn", "nchw"},
    [PML_FORMAT_NCDHW] = {"ncdhw", "ncdhw"},
    [PML_FORMAT_NDHWC] = {"ndhwc", "ncdhw"},
    [PML_FORMAT_OIHW] = {"oihw", "oihw"},
    [PML_FORMAT_OHWI] = {"ohwi", "oihw"},
    [PML_FORMAT_HWIO] = {"hwio", "oihw"},
    [PML_FORMAT_GOIHW] = {"goihw", "goihw"},
    [PML_FORMAT_TNC] = {"tnc", "tnc"},
    [PML_FORMAT_NTC] = {"ntc", "tnc"},
    [PML_FORMAT_NCHW8C] = {"nChw8c", "nchw", 8},
    [PML_FORMAT_NCHW16C] = {"nChw16c", "nchw", 16},
};

uint32_t format_block_size(pml_format format) {
  return format < COUNT_OF(formats) ? formats[format].block_size : 0;
}

static pml_status init_tagged(pml_data_type type, uint32_t rank, const uint32_t *sizes,
                              const struct format_row *tag, pml_tensor *out_tensor) {
  if (rank != strlen(tag->logical))
    return fail_invalid("dimension_count is %u; the format %s has %zu axes", rank, tag->memory,
                        strlen(tag->logical));
  if (tag->block_size) {
    uint32_t blocked[] = {sizes[0], (uint32_t)divide_up(sizes[1], tag->block_size), sizes[2],
                          sizes[3], tag->block_size};
    return pml_tensor_init_strided(type, COUNT_OF(blocked), blocked, NULL, out_tensor);
  }
  uint32_t strides[PML_MAX_RANK], stride = 1;
  for (uint32_t position = rank; position-- > 0;) {
    size_t axis = strchr(tag->logical, tag->memory[position]) - tag->logical;
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return pml_tensor_init_strided(type, rank, sizes, strides, out_tensor);
}

pml_status pml_tensor_init(pml_data_type type, uint32_t dimension_count, const uint32_t *sizes,
                           pml_format format, pml_tensor *out_tensor) {
  if (format >= COUNT_OF(formats))
    return fail_invalid("format is %u, which is no format tag", format);
  TRY(check_elements(type, dimension_count, sizes, NULL));
  if (formats[format].memory)
    return init_tagged(type, dimension_count, sizes, &formats[format], out_tensor);
  TRY(pml_tensor_init_strided(type, dimension_count, sizes, NULL, out_tensor));
  if (format == PML_FORMAT_ANY) out_tensor->buffer.flags = PML_TENSOR_OWNED;
  return PML_OK;
}

bool tensor_same_layout(const pml_buffer_tensor_desc *a, const pml_buffer_tensor_desc *b) {
  bool same = data_type_bits(a->data_type) == data_type_bits(b->data_type) &&
              a->dimension_count == b->dimension_count;
  for (uint32_t axis = 0; same && axis < a->dimension_count; axis++)
    same = a->sizes[axis] == b->sizes[axis] &&
           (a->sizes[axis] == 1 || tensor_stride(a, axis) == tensor_stride(b, axis));
  return same;
}

bool tensor_is_dense(const pml_buffer_tensor_desc *tensor) {
  pml_buffer_tensor_desc dense = *tensor;
  dense.strides = NULL;
  return tensor_same_layout(tensor, &dense);
}
