/* Flexible axes, whose size is a capacity that a length stays within.
 *
 * Elements past the length are spare. They may hold anything, NaN and wild indices included, so
 * whatever would let one reach a true element must first select a neutral value in its place.
 *
 * An axis that merges several has their factors, and its spare elements lie among the true ones. It
 * is a prefix if only its first factor is flexible. A flexible factor is at least 2 long, and so
 * never broadcasts. Whatever a function here cannot do, it has kept exact. */
#ifndef ONNX_MAPPING_EXTENTS_H
#define ONNX_MAPPING_EXTENTS_H

#include "frontends/onnx/mapping/operand.h"

typedef struct axis_size {
  uint32_t capacity;
  extent_id extent;
} axis_size;

static inline axis_size size_at(dims shape, uint32_t axis) {
  return (axis_size){shape.sizes[axis], shape.extents[axis]};
}

dims dims_sized(dims shape, uint32_t axis, axis_size size);
void dims_append_size(mapper *m, dims *shape, axis_size size);

axis_set flexible_axes(dims shape);
symbol_set symbols_along(const mapper *m, dims shape, axis_set axes);
void require_exact(mapper *m, dims shape, axis_set axes);
void require_prefix(mapper *m, dims shape, axis_set axes);

/* How many true elements there are along an axis, and along several. */
true_length length_along(mapper *m, dims shape, uint32_t axis);
true_length volume_along(mapper *m, dims shape, axis_set axes);

/* For an axis of length `n`, with a capacity of at most `limit`. It is exact if `n` is below 2. */
axis_size size_for(mapper *m, true_length n, int64_t limit);

/* For one whose capacity is settled. */
axis_size size_within(mapper *m, true_length n, uint32_t capacity);

/* A size that both can be narrowed to. False if their lengths differ. */
bool common_size(mapper *m, axis_size a, axis_size b, axis_size *out_size);

/* The shape of the same elements under other sizes, which are capacities or true lengths. */
dims regroup_capacities(mapper *m, dims source, dims target);
dims regroup_lengths(mapper *m, dims source, dims target);

/* The same elements, of the same capacities, with the extents of `shape` or with none. */
operand *tagged(mapper *m, operand *x, dims shape);
operand *untagged(mapper *m, operand *x);

/* Drops spare elements, down to the capacities of a shape that it broadcasts to. Passes null on. */
operand *narrow_to(mapper *m, operand *x, dims shape);

/* Narrows two operands to a common size on one axis of each, if their lengths are equal. */
void agree(mapper *m, operand **a, uint32_t a_axis, operand **b, uint32_t b_axis);

operand *fill_spare(mapper *m, operand *x, axis_set axes, double value);
operand *fill_spare_with(mapper *m, operand *x, axis_set axes, operand *value);

/* Marks the true elements along the flexible ones of `axes`. Null if there are none. */
operand *true_elements(mapper *m, dims shape, axis_set axes);

/* 0, 1, 2 and so on along one axis, in int64, at the rank of `shape`. */
operand *positions_along(mapper *m, dims shape, uint32_t axis);

/* Where indices that count true elements, from the end if negative, lie among all elements. */
operand *stored_positions(mapper *m, operand *indices, axis_size size);

#endif
