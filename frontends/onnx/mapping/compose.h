/* NumPy-like operations on operands, from which rules compose ONNX's operators. All are right
 * for flexible axes, if only by having them kept exact. */
#ifndef ONNX_MAPPING_COMPOSE_H
#define ONNX_MAPPING_COMPOSE_H

#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/mapping/mapper.h"

operand *scalar_of(mapper *m, element_type type, double value);
operand *filled(mapper *m, element_type type, dims shape, double value);

/* start, start + step and so on. Both are known, and of one type. */
operand *sequence(mapper *m, uint32_t count, const operand *start, const operand *step);

/* The int64 values from 0 to count - 1. */
operand *positions(mapper *m, uint32_t count);

/* Views. to_rank prepends axes of size 1, and passes null on. */
operand *to_rank(mapper *m, operand *x, uint32_t rank);
operand *insert_axis(mapper *m, operand *x, uint32_t axis);
operand *drop_axes(mapper *m, operand *x, axis_set axes);
operand *move_axis(mapper *m, operand *x, uint32_t from, uint32_t to);

/* Pads the shape with 1s to `rank`, so that its own axes start at `axis`. Passes null on. */
operand *align_at(mapper *m, operand *x, uint32_t axis, uint32_t rank);

/* Element-wise. Comparisons and logic give BOOLEAN. */
operand *unary(mapper *m, pml_operator_type type, operand *x);
operand *binary(mapper *m, pml_operator_type type, operand *a, operand *b);
operand *with_scalar(mapper *m, pml_operator_type type, operand *a, double b);
operand *where(mapper *m, operand *condition, operand *a, operand *b);
operand *cast(mapper *m, operand *x, element_type type);
operand *round_to_even(mapper *m, operand *x);

/* Float32 for a 16-bit float, and otherwise the operand itself. */
operand *widen(mapper *m, operand *x);

/* Element i of an axis is the input's starts[axis] + i * steps[axis], which must exist. The
 * result has the extents of `shape`. */
operand *strided_slice(mapper *m, operand *x, const int64_t *starts, const int64_t *steps,
                       dims shape);
operand *slice_every(mapper *m, operand *x, uint32_t axis, uint32_t start, int64_t step,
                     uint32_t count);
operand *slice(mapper *m, operand *x, uint32_t axis, uint32_t start, uint32_t count);
operand *join(mapper *m, uint32_t axis, uint32_t count, operand *const *parts);

/* A negative amount crops. `value` is known, or null for zero. */
operand *pad(mapper *m, operand *x, const int64_t *before, const int64_t *after,
             pml_padding_mode mode, const operand *value);

/* Pads the end of an axis with `value`, if it is shorter than `size`. */
operand *extend_to(mapper *m, operand *x, uint32_t axis, true_length size, double value);

dims gathered_shape(mapper *m, dims source, uint32_t axis, dims indices);

/* These clamp an index at run time. One from the model's data goes through bounds.h first. */
operand *gather(mapper *m, operand *x, uint32_t axis, operand *indices);
operand *gather_elements(mapper *m, operand *x, uint32_t axis, operand *indices);

/* Reduced axes stay, with size 1. */
operand *reduce(mapper *m, pml_reduce_function function, operand *x, axis_set axes);

/* Over each of `axes`: less the mean if `centred`, and over the root mean square. `scale` and
 * `bias` have the rank of `x`, or are null. */
operand *standardize(mapper *m, operand *x, axis_set axes, bool centred, float epsilon,
                     operand *scale, operand *bias);

/* Softmax1, LogSoftmax1 or Hardmax1. */
operand *softmax(mapper *m, pml_operator_type type, operand *x, axis_set axes);

/* Readies two factors for the sum over a's last axis and b's last but one. */
void align_depths(mapper *m, operand **a, operand **b);

/* Two factors of one rank, whose sizes agree. Their spare elements are as they were. */
typedef struct matrix_pair {
  operand *a, *b;
  dims shape;     /* of their product */
  axis_set added; /* its axes that only stand in for those that a vector lacks */
} matrix_pair;
matrix_pair line_up_matrices(mapper *m, operand *a, operand *b);

operand *matmul(mapper *m, operand *a, operand *b);

#endif
