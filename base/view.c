#include "base/view.h"

#include "base/data_type.h"
#include "base/shape.h"

ir_view ir_view_dense(uint32_t buffer, pml_data_type type, uint32_t rank, const uint32_t *sizes) {
  ir_view view = {.buffer = buffer, .type = type, .rank = rank};
  uint64_t stride = 1;
  for (uint32_t axis = rank; axis-- > 0; stride *= sizes[axis]) {
    view.sizes[axis] = sizes[axis];
    view.strides[axis] = (int64_t)stride;
  }
  return view;
}

ir_view ir_view_of_tensor(uint32_t buffer, const pml_buffer_tensor_desc *tensor) {
  ir_view view = ir_view_dense(buffer, tensor->data_type, tensor->dimension_count, tensor->sizes);
  for (uint32_t axis = 0; tensor->strides && axis < view.rank; axis++)
    if (view.sizes[axis] > 1) view.strides[axis] = tensor->strides[axis];
  return view;
}

uint64_t ir_view_element_count(const ir_view *view) {
  return shape_element_count(view->rank, view->sizes);
}

void ir_view_bounds(const ir_view *view, int64_t *out_first, int64_t *out_last) {
  *out_first = *out_last = view->offset;
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    int64_t reach = view->strides[axis] * (view->sizes[axis] - 1);
    *(reach < 0 ? out_first : out_last) += reach;
  }
}

bool ir_view_is_dense(const ir_view *view) {
  ir_view dense = ir_view_dense(view->buffer, view->type, view->rank, view->sizes);
  dense.offset = view->offset;
  return ir_view_equal(view, &dense);
}

bool ir_view_equal(const ir_view *a, const ir_view *b) {
  if (a->buffer != b->buffer || a->type != b->type || a->rank != b->rank || a->offset != b->offset)
    return false;
  for (uint32_t axis = 0; axis < a->rank; axis++) {
    if (a->sizes[axis] != b->sizes[axis]) return false;
    if (a->sizes[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
  }
  return true;
}

/* The view's first element, with no axes yet. */
static ir_view start_of(const ir_view *view, uint32_t rank) {
  return (ir_view){
      .buffer = view->buffer, .type = view->type, .rank = rank, .offset = view->offset};
}

ir_view ir_view_permute(const ir_view *view, uint32_t rank, const uint32_t *order) {
  ir_view result = start_of(view, rank);
  for (uint32_t axis = 0; axis < rank; axis++) {
    result.sizes[axis] = order[axis] == PML_NONE ? 1 : view->sizes[order[axis]];
    result.strides[axis] = order[axis] == PML_NONE ? 0 : view->strides[order[axis]];
  }
  return result;
}

ir_view ir_view_slice(const ir_view *view, uint32_t axis, uint32_t start, uint32_t count) {
  ir_view result = *view;
  result.offset += start * view->strides[axis];
  result.sizes[axis] = count;
  return result;
}

ir_view ir_view_reverse(const ir_view *view, uint32_t axis) {
  ir_view result = ir_view_slice(view, axis, view->sizes[axis] - 1, view->sizes[axis]);
  result.strides[axis] = -view->strides[axis];
  return result;
}

ir_view ir_view_split_axis(const ir_view *view, uint32_t axis, uint32_t inner_size) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i <= view->rank; i++) order[i] = i <= axis ? i : i - 1;
  ir_view result = ir_view_permute(view, view->rank + 1, order);
  result.sizes[axis] /= inner_size;
  result.strides[axis] *= inner_size;
  result.sizes[axis + 1] = inner_size;
  return result;
}

ir_view ir_view_broadcast(const ir_view *view, uint32_t rank, const uint32_t *sizes) {
  ir_view result = start_of(view, rank);
  uint32_t added = rank - view->rank;
  for (uint32_t axis = 0; axis < rank; axis++) {
    result.sizes[axis] = sizes[axis];
    if (axis >= added && view->sizes[axis - added] > 1)
      result.strides[axis] = view->strides[axis - added];
  }
  return result;
}

ir_view ir_view_without_repeats(const ir_view *view) {
  ir_view result = *view;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (view->strides[axis] == 0) result.sizes[axis] = 1;
  return result;
}

bool ir_view_reshape(const ir_view *view, uint32_t rank, const uint32_t *sizes, ir_view *out_view) {
  if (ir_view_element_count(view) != shape_element_count(rank, sizes)) return false;
  ir_view order = ir_view_dense(0, view->type, view->rank, view->sizes);
  ir_view reshaped = ir_view_dense(0, view->type, rank, sizes);
  return ir_view_translate(&reshaped, &order, view, out_view);
}

static bool continues_in_all(ir_view *const *views, uint32_t view_count, uint32_t outer,
                             uint32_t inner) {
  if ((uint64_t)views[0]->sizes[outer] * views[0]->sizes[inner] > UINT32_MAX) return false;
  for (uint32_t i = 0; i < view_count; i++)
    if (views[i]->strides[outer] != views[i]->strides[inner] * views[i]->sizes[inner]) return false;
  return true;
}

static void remove_axis(ir_view *view, uint32_t axis) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i + 1 < view->rank; i++) order[i] = i < axis ? i : i + 1;
  *view = ir_view_permute(view, view->rank - 1, order);
}

uint32_t ir_views_coalesce(ir_view *const *views, uint32_t view_count, uint32_t first,
                           uint32_t count) {
  for (uint32_t axis = first + count; axis-- > first && count > 1;) {
    bool has_inner = axis + 1 < first + count;
    uint32_t size = views[0]->sizes[axis];
    if (size > 1 && !(has_inner && continues_in_all(views, view_count, axis, axis + 1))) continue;
    for (uint32_t i = 0; i < view_count; i++) {
      if (has_inner) views[i]->sizes[axis + 1] *= size;
      remove_axis(views[i], axis);
    }
    count--;
  }
  return count;
}

static int64_t magnitude(int64_t stride) {
  return stride < 0 ? -stride : stride;
}

void ir_views_sort_axes(ir_view *const *views, uint32_t view_count, uint32_t first,
                        uint32_t count) {
  const int64_t *strides = views[0]->strides;
  uint32_t order[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++) {
    uint32_t place = axis;
    if (axis < first + count)
      for (; place > first && magnitude(strides[order[place - 1]]) < magnitude(strides[axis]);
           place--)
        order[place] = order[place - 1];
    order[place] = axis;
  }
  for (uint32_t i = 0; i < view_count; i++)
    *views[i] = ir_view_permute(views[i], views[i]->rank, order);
}

/* Gives a paired view rising strides that each step over all faster axes, so that an offset has at
 * most one index. False if it cannot, because elements of `from` coincide or interleave. */
static bool make_positional(ir_view *from, ir_view *to) {
  for (uint32_t axis = 0; axis < from->rank; axis++) {
    if (from->strides[axis] >= 0) continue;
    *from = ir_view_reverse(from, axis);
    *to = ir_view_reverse(to, axis);
  }
  ir_view *pair[] = {from, to};
  ir_views_sort_axes(pair, 2, 0, from->rank);
  ir_views_coalesce(pair, 2, 0, from->rank);
  if (from->sizes[0] == 1) from->strides[0] = 1;
  int64_t span = 1;
  for (uint32_t axis = from->rank; axis-- > 0;) {
    if (from->strides[axis] < span) return false;
    span += from->strides[axis] * (from->sizes[axis] - 1);
  }
  return true;
}

/* Writes a distance as steps along the axes of a positional view. */
static bool to_digits(const ir_view *from, int64_t distance, int64_t *digits) {
  for (uint32_t axis = 0; axis < from->rank; axis++) {
    digits[axis] = distance / from->strides[axis];
    distance %= from->strides[axis];
    if (magnitude(digits[axis]) >= from->sizes[axis]) return false;
  }
  return distance == 0;
}

bool ir_view_translate(const ir_view *access, const ir_view *from, const ir_view *to,
                       ir_view *out_view) {
  ir_view source = *from, target = *to;
  if (access->buffer != from->buffer || access->type != from->type) return false;
  if (!make_positional(&source, &target)) return false;

  /* The access is linear in the indices of `from` as long as no index leaves its axis. */
  int64_t lowest[PML_MAX_RANK], highest[PML_MAX_RANK], digits[PML_MAX_RANK];
  ir_view result = start_of(&target, access->rank);
  if (!to_digits(&source, access->offset - source.offset, digits)) return false;
  for (uint32_t k = 0; k < source.rank; k++) {
    lowest[k] = highest[k] = digits[k];
    result.offset += digits[k] * target.strides[k];
  }
  for (uint32_t axis = 0; axis < access->rank; axis++) {
    result.sizes[axis] = access->sizes[axis];
    if (access->sizes[axis] == 1) continue;
    if (!to_digits(&source, access->strides[axis], digits)) return false;
    for (uint32_t k = 0; k < source.rank; k++) {
      (digits[k] < 0 ? lowest : highest)[k] += digits[k] * (access->sizes[axis] - 1);
      result.strides[axis] += digits[k] * target.strides[k];
    }
  }
  for (uint32_t k = 0; k < source.rank; k++)
    if (lowest[k] < 0 || highest[k] >= source.sizes[k]) return false;
  *out_view = result;
  return true;
}

/* The least and greatest offset of the view within a period. False if it wraps around. */
static bool bounds_within(const ir_view *view, int64_t period, int64_t *out_first,
                          int64_t *out_last) {
  ir_view part = *view;
  part.offset %= period;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (view->strides[axis] % period == 0) part.sizes[axis] = 1;
  ir_view_bounds(&part, out_first, out_last);
  return *out_first >= 0 && *out_last < period;
}

static bool lie_apart_within(const ir_view *a, const ir_view *b, int64_t period) {
  int64_t first[2], last[2];
  return period > 0 && bounds_within(a, period, &first[0], &last[0]) &&
         bounds_within(b, period, &first[1], &last[1]) &&
         (last[0] < first[1] || last[1] < first[0]);
}

bool ir_views_are_disjoint(const ir_view *a, const ir_view *b) {
  if (data_type_size(a->type) != data_type_size(b->type)) return false;
  for (uint32_t axis = 0; axis < MAX(a->rank, b->rank); axis++)
    if ((axis < a->rank && lie_apart_within(a, b, a->strides[axis])) ||
        (axis < b->rank && lie_apart_within(a, b, b->strides[axis])))
      return true;
  return lie_apart_within(a, b, INT64_MAX);
}
