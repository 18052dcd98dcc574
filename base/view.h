/* Strided views of numbered buffers. */
#ifndef BASE_VIEW_H
#define BASE_VIEW_H

#include <stdbool.h>

#include <portml/tensor.h>

/* The buffer of a view that reads no memory: each element's value is its own offset. Such views
 * are operands of expressions only, and their type is int32, uint32 or int64. */
#define IR_COUNTER (PML_NONE - 1)

/* Element i lies at offset + sum(i[axis] * strides[axis]), in elements of `type`. A stride may be
 * zero or negative. A zeroed view (rank 0) stands for an absent tensor. */
typedef struct ir_view {
  uint32_t buffer;
  pml_data_type type;
  uint32_t rank;
  uint32_t sizes[PML_MAX_RANK];
  int64_t offset;
  int64_t strides[PML_MAX_RANK];
} ir_view;

static inline bool ir_view_present(const ir_view *view) {
  return view->rank != 0;
}

/* Neither absent nor a counter. */
static inline bool ir_view_has_memory(const ir_view *view) {
  return ir_view_present(view) && view->buffer != IR_COUNTER;
}

ir_view ir_view_dense(uint32_t buffer, pml_data_type type, uint32_t rank, const uint32_t *sizes);
ir_view ir_view_of_tensor(uint32_t buffer, const pml_buffer_tensor_desc *tensor);

uint64_t ir_view_element_count(const ir_view *view);

/* The lowest and the highest offset that the view reaches. */
void ir_view_bounds(const ir_view *view, int64_t *out_first, int64_t *out_last);

/* Last axis fastest, with no gaps. Axes of size 1 may have any stride. */
bool ir_view_is_dense(const ir_view *view);

/* The same elements in the same order. */
bool ir_view_equal(const ir_view *a, const ir_view *b);

/* Axis i of the result is axis order[i] of the view, or a new axis of size 1 for PML_NONE. Axes
 * that are left out stay at index 0. */
ir_view ir_view_permute(const ir_view *view, uint32_t rank, const uint32_t *order);

ir_view ir_view_slice(const ir_view *view, uint32_t axis, uint32_t start, uint32_t count);
ir_view ir_view_reverse(const ir_view *view, uint32_t axis);

/* Replaces an axis with two, {size / inner_size, inner_size}. The rank must leave room. */
ir_view ir_view_split_axis(const ir_view *view, uint32_t axis, uint32_t inner_size);

/* Adds leading axes and stretches those of size 1, as NumPy does. */
ir_view ir_view_broadcast(const ir_view *view, uint32_t rank, const uint32_t *sizes);

/* The inverse: axes of stride 0 shrink to size 1. */
ir_view ir_view_without_repeats(const ir_view *view);

/* The same elements in row-major order under other sizes. False if strides cannot express that. */
bool ir_view_reshape(const ir_view *view, uint32_t rank, const uint32_t *sizes, ir_view *out_view);

/* `from` and `to` have equal sizes, and pair their elements index by index. `access` reaches the
 * buffer of `from`. Gives the view with the sizes of `access` that reaches the paired elements of
 * `to`. False unless `access` provably stays on elements of `from` and strides can express it. */
bool ir_view_translate(const ir_view *access, const ir_view *from, const ir_view *to,
                       ir_view *out_view);

/* For views of one buffer: whether they provably share no element. */
bool ir_views_are_disjoint(const ir_view *a, const ir_view *b);

/* Orders the axes [first, first + count) of every view by the falling strides of the first view. */
void ir_views_sort_axes(ir_view *const *views, uint32_t view_count, uint32_t first, uint32_t count);

/* For views of equal sizes on the axes [first, first + count): drops those of size 1, merges
 * neighbours that are contiguous in every view, and returns how many are left, at least 1. */
uint32_t ir_views_coalesce(ir_view *const *views, uint32_t view_count, uint32_t first,
                           uint32_t count);

#endif
