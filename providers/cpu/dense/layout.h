/* The layouts that the dense kernels take, and staging copies into them. */
#ifndef CPU_DENSE_LAYOUT_H
#define CPU_DENSE_LAYOUT_H

#include "base/data_type.h"
#include "providers/cpu/dense/real.h"
#include "providers/cpu/kernel.h"
#include "providers/cpu/tile.h"

/* A kernel's header, for the type being compiled. */
static inline cpu_kernel dense_kernel(void (*run)(const cpu_call *), const char *name,
                                      uint64_t scratch_count) {
  return (cpu_kernel){run, name, saturating_multiply(scratch_count, sizeof(real)),
                      sizeof(real) < sizeof(double)};
}

/* Whether the view is contiguous along `axis`, and steps forwards along the others. */
#define dense_runs_along REAL_SYMBOL(dense_runs_along)
bool dense_runs_along(const ir_view *view, uint32_t axis);

/* The same, and its other axes, counted row-major, also advance by one stride: 0 for one row. */
#define dense_has_even_rows REAL_SYMBOL(dense_has_even_rows)
bool dense_has_even_rows(const ir_view *view, uint32_t column_axis, size_t *out_row_stride);

/* Those two for a view that must be of `real`. */
static inline bool dense_is_readable(const ir_view *view, uint32_t axis) {
  return view->type == REAL_TYPE && dense_runs_along(view, axis);
}

static inline bool dense_is_matrix(const ir_view *view, uint32_t column_axis,
                                   size_t *out_row_stride) {
  *out_row_stride = 0;
  return view->type == REAL_TYPE && dense_has_even_rows(view, column_axis, out_row_stride);
}

/* A readable view of the same values: the view itself if it is absent or readable, or a copy. */
#define dense_stage REAL_SYMBOL(dense_stage)
ir_view dense_stage(cpu_compiler *compiler, const ir_view *view, uint32_t axis);

/* A new buffer of `count` elements. A count past the limit fails as lack of memory does. */
#define dense_new_buffer REAL_SYMBOL(dense_new_buffer)
ir_view dense_new_buffer(cpu_compiler *compiler, uint64_t count);

/* The offset of an index that counts row-major over the axes [first, first + count). */
static inline ptrdiff_t dense_offset(const ir_view *view, uint32_t first, uint32_t count,
                                     size_t index) {
  ptrdiff_t offset = 0;
  for (uint32_t axis = first + count; index && axis-- > first; index /= view->sizes[axis])
    offset += (ptrdiff_t)(index % view->sizes[axis]) * view->strides[axis];
  return offset;
}

/* The view's last two axes, from `row` and `column` on, at an index of the others. */
static inline cpu_tile dense_tile(const ir_view *view, const void *data, size_t matrix, size_t row,
                                  size_t column) {
  const int64_t *strides = view->strides + view->rank - 2;
  ptrdiff_t offset = dense_offset(view, 0, view->rank - 2, matrix) + (ptrdiff_t)row * strides[0] +
                     (ptrdiff_t)column * strides[1];
  return (cpu_tile){(char *)data + offset * data_type_size(view->type), strides[0], strides[1]};
}

/* Keeps `count` elements of an axis, from `first` on and `step` apart. */
static inline void dense_subsample(ir_view *view, uint32_t axis, ptrdiff_t first, ptrdiff_t count,
                                   ptrdiff_t step) {
  view->offset += first * view->strides[axis];
  view->sizes[axis] = (uint32_t)count;
  view->strides[axis] *= step;
}

#define dense_swap_last_axes REAL_SYMBOL(dense_swap_last_axes)
ir_view dense_swap_last_axes(const ir_view *view);

/* A step with its own copies of the views, to be changed before it is emitted. */
typedef struct dense_draft {
  ir_step step;
  ir_view inputs[CPU_MAX_INPUTS], outputs[CPU_MAX_OUTPUTS], operands[IR_MAX_OPERANDS];
} dense_draft;

#define dense_start_draft REAL_SYMBOL(dense_start_draft)
void dense_start_draft(dense_draft *draft, const ir_step *step);

/* The first output and then the operands, which all have the same sizes. Null past the end. */
static inline ir_view *dense_epilogue_view(dense_draft *draft, uint32_t index) {
  if (index > draft->step.expression.operand_count) return NULL;
  return index ? &draft->operands[index - 1] : &draft->outputs[0];
}

#endif
