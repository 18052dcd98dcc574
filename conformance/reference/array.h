/* Tensors as the reference sees them: dense, row-major and of numbers. */
#ifndef CONFORMANCE_REFERENCE_ARRAY_H
#define CONFORMANCE_REFERENCE_ARRAY_H

#include "base/arena.h"
#include "base/shape.h"
#include "conformance/reference/number.h"

typedef struct shape {
  uint32_t rank;
  uint32_t sizes[PML_MAX_RANK];
} shape;

#define SHAPE(...) ((shape){COUNT_OF(((uint32_t[]){__VA_ARGS__})), {__VA_ARGS__}})

shape shape_of(const pml_buffer_tensor_desc *tensor);

/* Adds leading axes of size 1, or merges the leading axes. */
shape shape_with_rank(shape s, uint32_t rank);

/* The product of the sizes from `first` up to, but not including, `end`. */
static inline size_t shape_product(const shape *s, uint32_t first, uint32_t end) {
  return (size_t)shape_element_count(end - first, s->sizes + first);
}

static inline size_t shape_count(const shape *s) {
  return shape_product(s, 0, s->rank);
}

/* Steps an index, which starts zeroed, in row-major order. False once it has wrapped around. */
static inline bool index_next(const shape *s, uint32_t *index) {
  for (uint32_t axis = s->rank; axis--; index[axis] = 0)
    if (++index[axis] < s->sizes[axis]) return true;
  return false;
}

/* The row-major position of an index. An axis of size 1 stretches. */
static inline size_t index_position(const shape *s, const uint32_t *index) {
  size_t position = 0;
  for (uint32_t axis = 0; axis < s->rank; axis++)
    if (s->sizes[axis] > 1) position = position * s->sizes[axis] + index[axis];
  return position;
}

typedef struct array {
  pml_data_type type;
  shape shape;
  size_t count;
  number *items;
} array;

/* Filled with zeros. */
array *array_create(arena *pool, pml_data_type type, shape s);

static inline number *array_at(const array *a, const uint32_t *index) {
  return &a->items[index_position(&a->shape, index)];
}

/* Where each element of a tensor lies, counted in elements, in row-major order. */
size_t *tensor_offsets(arena *pool, const pml_buffer_tensor_desc *tensor);

/* A shape cut into rows that run over a set of axes. Element i of row r is at position
 * starts[r] + steps[i], and both r and i count in row-major order. */
typedef struct rows {
  size_t count, length;
  const size_t *starts, *steps;
} rows;

/* `axes` has a bit for each axis. */
rows rows_over(arena *pool, const shape *s, uint32_t axes);

static inline number *row_at(const array *a, const rows *r, size_t row, size_t i) {
  return &a->items[r->starts[row] + r->steps[i]];
}

#endif
