#include "conformance/reference/array.h"

#include <string.h>

#include "conformance/allocate.h"

shape shape_of(const pml_buffer_tensor_desc *tensor) {
  shape result = {tensor->dimension_count};
  memcpy(result.sizes, tensor->sizes, result.rank * sizeof *result.sizes);
  return result;
}

shape shape_with_rank(shape s, uint32_t rank) {
  shape result = {rank};
  for (uint32_t i = 1; i <= rank; i++)
    result.sizes[rank - i] = i <= s.rank ? s.sizes[s.rank - i] : 1;
  if (s.rank > rank) result.sizes[0] = (uint32_t)shape_product(&s, 0, s.rank - rank + 1);
  return result;
}

array *array_create(arena *pool, pml_data_type type, shape s) {
  array *result = NEW(pool, array, 1);
  *result = (array){type, s, shape_count(&s), NEW(pool, number, shape_count(&s))};
  return result;
}

static size_t *offsets_of(arena *pool, const shape *s, const size_t *strides) {
  size_t *offsets = NEW(pool, size_t, shape_count(s)), filled = 1;
  for (uint32_t axis = s->rank; axis--; filled *= s->sizes[axis])
    for (size_t i = filled; i < filled * s->sizes[axis]; i++)
      offsets[i] = offsets[i - filled] + strides[axis];
  return offsets;
}

size_t *tensor_offsets(arena *pool, const pml_buffer_tensor_desc *tensor) {
  shape s = shape_of(tensor);
  size_t strides[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < s.rank; axis++) strides[axis] = tensor_stride(tensor, axis);
  return offsets_of(pool, &s, strides);
}

rows rows_over(arena *pool, const shape *s, uint32_t axes) {
  shape across = *s, along = *s;
  size_t strides[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < s->rank; axis++) {
    strides[axis] = shape_product(s, axis + 1, s->rank);
    (axes >> axis & 1 ? &across : &along)->sizes[axis] = 1;
  }
  return (rows){shape_count(&across), shape_count(&along), offsets_of(pool, &across, strides),
                offsets_of(pool, &along, strides)};
}
