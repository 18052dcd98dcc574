/* Random sizes, and the layouts and views of tensors. */
#include "conformance/cases/draft.h"

uint32_t pick_size(draft *d, uint32_t limit) {
  if (limit <= 1) return 1;
  uint32_t size = between(d, (limit + 2) / 3, limit), tile = 2u << between(d, 1, 6);
  if (d->odd_sizes) return (size - 1) | 1;
  while (tile > limit) tile /= 2;
  if (tile < 4 || one_in(d, 3)) return size;
  size = MAX(size / tile, 1) * tile + PICK(d, int, 0, 0, 1, -1);
  return MIN(size, limit);
}

uint32_t size_in(draft *d, uint32_t low, uint32_t high) {
  uint32_t size = pick_size(d, high);
  return size < low ? between(d, low, high) : size;
}

uint32_t channel_count(draft *d, uint32_t low, uint32_t high) {
  return one_in(d, 3) ? size_in(d, low, high) : 16 * between(d, low / 16, high / 16);
}

void shuffle(draft *d, uint32_t count, uint32_t *out_order) {
  for (uint32_t i = 0; i < count; i++) {
    uint32_t place = between(d, 0, i);
    if (place != i) out_order[i] = out_order[place];
    out_order[place] = i;
  }
}

/* The largest number whose `degree`th power is at most `value`. */
static uint32_t whole_root(uint32_t value, uint32_t degree) {
  for (uint32_t root = 2; degree > 1; root++) {
    uint64_t power = 1;
    for (uint32_t i = 0; i < degree; i++) power = saturating_multiply(power, root);
    if (power > value) return root - 1;
  }
  return value;
}

shape random_shape(draft *d, uint32_t rank, uint32_t elements) {
  shape s = {rank};
  uint32_t order[PML_MAX_RANK];
  shuffle(d, rank, order);
  for (uint32_t i = 0; i < rank; i++) {
    uint32_t share = whole_root(elements, rank - i);
    uint32_t limit = share * PICK(d, uint32_t, 1, 2, 2, 4);
    s.sizes[order[i]] = i + 1 < rank && one_in(d, 6) ? 1 : pick_size(d, MIN(limit, elements));
    elements /= s.sizes[order[i]];
  }
  return s;
}

view ordered_view(pml_data_type type, shape s, const uint32_t *slowest_first) {
  view v = {PML_NONE, type, s, slowest_first != NULL};
  for (uint32_t i = s.rank, stride = 1; i--;) {
    uint32_t axis = slowest_first ? slowest_first[i] : i;
    v.strides[axis] = stride;
    stride *= s.sizes[axis];
  }
  return v;
}

view dense_view(pml_data_type type, shape s) {
  return ordered_view(type, s, NULL);
}

view channels_last_view(pml_data_type type, shape s) {
  uint32_t order[PML_MAX_RANK] = {0};
  for (uint32_t i = 1; i < s.rank; i++) order[i] = i + 1 < s.rank ? i + 1 : 1;
  return ordered_view(type, s, order);
}

static view gapped_view(draft *d, pml_data_type type, shape s, const uint32_t *order) {
  view v = {PML_NONE, type, s, true};
  for (uint32_t i = s.rank, stride = PICK(d, uint32_t, 1, 1, 1, 2, 3); i--;) {
    v.strides[order[i]] = stride;
    if (s.sizes[order[i]] == 1) continue;
    stride *= s.sizes[order[i]];
    stride += PICK(d, uint32_t, 0, 0, 1, 2, 4);
  }
  return v;
}

view writable_view(draft *d, pml_data_type type, shape s) {
  if (d->plain || d->dense || between(d, 0, 9) < (d->in_graph ? 8 : 5)) return dense_view(type, s);
  if (one_in(d, 4)) return channels_last_view(type, s);
  uint32_t order[PML_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  if (one_in(d, 2)) shuffle(d, s.rank, order);
  view v = one_in(d, 2) ? gapped_view(d, type, s, order) : ordered_view(type, s, order);
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (s.sizes[axis] == 1 && one_in(d, 3)) v.strides[axis] = PICK(d, uint32_t, 0, 1, 7, INT32_MAX);
  return v;
}

view readable_view(draft *d, pml_data_type type, shape s) {
  if (d->dense || !unusual(d, 6)) return writable_view(d, type, s);
  shape stored = s;
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (one_in(d, 3)) stored.sizes[axis] = 1;
  view v = view_broadcast(writable_view(d, type, stored), s);
  uint32_t overlapping = between(d, 0, 3 * s.rank);
  if (overlapping < s.rank) v.strides[overlapping] = between(d, 1, 3);
  return v;
}

uint64_t view_bytes(const view *v) {
  return pml_buffer_tensor_size(v->type, v->shape.rank, v->shape.sizes, v->strides);
}

bool view_is_packed(const view *v) {
  return shape_span(v->shape.rank, v->shape.sizes, v->strides) == shape_count(&v->shape);
}

view view_reshape(view v, shape s) {
  view result = dense_view(v.type, s);
  result.value = v.value;
  return result;
}

view view_permute(view v, const uint32_t *axes) {
  view result = v;
  result.strided = true;
  for (uint32_t axis = 0; axis < v.shape.rank; axis++) {
    result.shape.sizes[axis] = v.shape.sizes[axes[axis]];
    result.strides[axis] = v.strides[axes[axis]];
  }
  return result;
}

view view_flip(view x) {
  uint32_t axes[PML_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, last = x.shape.rank - 1;
  axes[last] = last - 1;
  axes[last - 1] = last;
  return view_permute(view_reshape(x, view_permute(x, axes).shape), axes);
}

view view_broadcast(view v, shape s) {
  view result = {v.value, v.type, s, true};
  for (uint32_t axis = 0, extra = s.rank - v.shape.rank; axis < v.shape.rank; axis++)
    if (v.shape.sizes[axis] == s.sizes[axis + extra])
      result.strides[axis + extra] = v.strides[axis];
  return result;
}
