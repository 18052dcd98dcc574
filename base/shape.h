/* Arithmetic on sizes and strides. Results saturate at UINT64_MAX. */
#ifndef BASE_SHAPE_H
#define BASE_SHAPE_H

#include <portml/tensor.h>

#include "base/data_type.h"
#include "base/numeric.h"

static inline uint64_t shape_element_count(uint32_t rank, const uint32_t *sizes) {
  uint64_t count = 1;
  for (uint32_t axis = 0; axis < rank; axis++) count = saturating_multiply(count, sizes[axis]);
  return count;
}

/* Elements from the first to the last, both included. Null strides are dense. */
static inline uint64_t shape_span(uint32_t rank, const uint32_t *sizes, const uint32_t *strides) {
  uint64_t count = shape_element_count(rank, sizes), span = 1;
  if (!strides || !count) return count;
  for (uint32_t axis = 0; axis < rank; axis++)
    span = saturating_add(span, (uint64_t)(sizes[axis] - 1) * strides[axis]);
  return span;
}

/* An axis's stride, whether or not the desc states it. */
static inline uint64_t tensor_stride(const pml_buffer_tensor_desc *tensor, uint32_t axis) {
  if (tensor->strides) return tensor->strides[axis];
  return shape_element_count(tensor->dimension_count - axis - 1, tensor->sizes + axis + 1);
}

static inline uint64_t tensor_element_count(const pml_buffer_tensor_desc *tensor) {
  return shape_element_count(tensor->dimension_count, tensor->sizes);
}

/* The bytes that the elements span, with no rounding. */
static inline uint64_t tensor_span_bytes(const pml_buffer_tensor_desc *tensor) {
  return data_type_bytes(tensor->data_type,
                         shape_span(tensor->dimension_count, tensor->sizes, tensor->strides));
}

#endif
