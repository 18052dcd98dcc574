#include "frontends/cli/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/shape.h"

enum { CACHE_LINE = 64 };

pml_status allocate_bytes(arena *pool, uint64_t size, void **out_bytes) {
  char *bytes = *out_bytes = arena_allocate(pool, saturating_add(size, 2 * CACHE_LINE), 1);
  if (!bytes)
    return pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for a tensor of %" PRIu64 " bytes",
                    size);
  *out_bytes = bytes + -(uintptr_t)bytes % CACHE_LINE;
  return PML_OK;
}

pml_status tensor_allocate(arena *pool, host_tensor *tensor, void **out_bytes) {
  TRY(allocate_bytes(pool, pml_onnx_tensor_size(tensor), out_bytes));
  tensor->data = *out_bytes;
  return PML_OK;
}

host_tensor tensor_of_desc(const pml_buffer_tensor_desc *desc) {
  host_tensor tensor = {desc->data_type, .rank = desc->dimension_count};
  memcpy(tensor.sizes, desc->sizes, tensor.rank * sizeof tensor.sizes[0]);
  return tensor;
}

size_t tensor_offset(const host_tensor *shape, const uint32_t *strides, size_t index) {
  if (!strides) return index;
  size_t offset = 0;
  for (uint32_t axis = shape->rank; axis-- > 0; index /= shape->sizes[axis])
    offset += index % shape->sizes[axis] * strides[axis];
  return offset;
}

void tensor_copy(const host_tensor *shape, void *to, const uint32_t *to_strides, const void *from,
                 const uint32_t *from_strides) {
  size_t count = shape_element_count(shape->rank, shape->sizes), size = data_type_size(shape->type);
  if (!to_strides && !from_strides) {
    if (count) memcpy(to, from, count * size);
    return;
  }
  for (size_t index = 0; index < count; index++)
    memcpy((char *)to + tensor_offset(shape, to_strides, index) * size,
           (const char *)from + tensor_offset(shape, from_strides, index) * size, size);
}

pml_onnx_port port_of_tensor(const char *name, const host_tensor *tensor) {
  pml_onnx_port port = {name, tensor->type, tensor->boolean, tensor->rank};
  for (uint32_t axis = 0; axis < tensor->rank; axis++) port.sizes[axis] = tensor->sizes[axis];
  return port;
}

shape_text port_text(const pml_onnx_port *port) {
  shape_text text;
  bool shaped = port->rank != PML_NONE;
  char *at = text.string, *end = text.string + sizeof text.string;
  at += snprintf(at, end - at, "%s[", port->boolean ? "bool" : data_type_name(port->type));
  for (uint32_t axis = 0; shaped && axis < port->rank; axis++) {
    const char *comma = axis ? "," : "", *symbol = port->symbols[axis];
    at += port->sizes[axis] < 0 ? snprintf(at, end - at, "%s%.32s", comma, symbol ? symbol : "?")
                                : snprintf(at, end - at, "%s%" PRId64, comma, port->sizes[axis]);
  }
  snprintf(at, end - at, "%s]", shaped ? "" : "...");
  return text;
}

shape_text tensor_text(const host_tensor *tensor) {
  pml_onnx_port port = port_of_tensor("", tensor);
  return port_text(&port);
}
