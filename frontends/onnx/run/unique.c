/* Unique, whose results are as long as its data says. Both zeros count as one value, and so do all
 * NaNs, which sort last. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

enum { VALUES, FIRSTS, INVERSE, COUNTS };

/* One index along the axis, with its elements as keys that order as unsigned integers. */
typedef struct slice_keys {
  const uint64_t *keys;
  uint32_t length, index;
} slice_keys;

/* Equal slices, which lie together once they are sorted. */
typedef struct equals {
  uint32_t first_index, start, count;
} equals;

static uint64_t key_of(pml_data_type type, const void *element) {
  const uint64_t sign = UINT64_C(1) << 63;
  pml_scalar value = scalar_load(type, element);
  if (!data_type_is_float(type))
    return data_type_is_signed(type) ? (uint64_t)scalar_to_int64(type, value) ^ sign : value.uint64;
  value.float64 = scalar_to_double(type, value) + 0.0;
  return isnan(value.float64)  ? UINT64_MAX
         : value.uint64 & sign ? ~value.uint64
                               : value.uint64 | sign;
}

static int compare_values(const slice_keys *a, const slice_keys *b) {
  for (uint32_t i = 0; i < a->length; i++)
    if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i] ? -1 : 1;
  return 0;
}

static int compare_slices(const void *a, const void *b) {
  const slice_keys *first = a, *second = b;
  int order = compare_values(first, second);
  return order ? order : (first->index > second->index) - (first->index < second->index);
}

static int compare_appearances(const void *a, const void *b) {
  uint32_t first = ((const equals *)a)->first_index, second = ((const equals *)b)->first_index;
  return (first > second) - (first < second);
}

/* Null means out of memory. */
static slice_keys *sort_slices(arena *pool, const pml_onnx_tensor *x, uint32_t axis) {
  uint64_t outer = shape_element_count(axis, x->sizes), count = x->sizes[axis];
  uint64_t inner = shape_element_count(x->rank - axis - 1, x->sizes + axis + 1);
  uint64_t *keys = ARENA_NEW(pool, uint64_t, outer * count * inner);
  slice_keys *slices = ARENA_NEW(pool, slice_keys, count);
  if (!keys || !slices) return NULL;
  for (uint32_t i = 0; i < count; i++) {
    slices[i] = (slice_keys){keys, (uint32_t)(outer * inner), i};
    for (uint64_t at = 0; at < outer * inner; at++) {
      uint64_t element = (at / inner * count + i) * inner + at % inner;
      *keys++ = key_of(x->type, (const char *)x->data + element * data_type_size(x->type));
    }
  }
  qsort(slices, count, sizeof *slices, compare_slices);
  return slices;
}

static pml_status make_list(const host_call *self, uint32_t slot, uint32_t count, int64_t **out) {
  return host_make_output(self, slot, &(pml_onnx_tensor){PML_INT64, .rank = 1, .sizes = {count}},
                          (void **)out);
}

static pml_status find_unique(const host_call *self, arena *pool, pml_onnx_tensor x,
                              uint32_t axis) {
  uint32_t count = x.sizes[axis], distinct = 0;
  slice_keys *slices = sort_slices(pool, &x, axis);
  equals *found = ARENA_NEW(pool, equals, count);
  if (!slices || !found) return out_of_memory();
  for (uint32_t i = 0; i < count; i++) {
    if (!i || compare_values(&slices[i - 1], &slices[i]))
      found[distinct++] = (equals){slices[i].index, i};
    found[distinct - 1].count++;
  }
  if (!self->work->mode) qsort(found, distinct, sizeof *found, compare_appearances);

  int64_t *firsts, *inverse, *counts;
  TRY(make_list(self, FIRSTS, distinct, &firsts));
  TRY(make_list(self, INVERSE, count, &inverse));
  TRY(make_list(self, COUNTS, distinct, &counts));
  for (uint32_t i = 0; i < distinct; i++) {
    firsts[i] = found[i].first_index, counts[i] = found[i].count;
    for (uint32_t j = 0; j < found[i].count; j++) inverse[slices[found[i].start + j].index] = i;
  }
  return host_select_slices(self, &x, axis, distinct, firsts);
}

pml_status run_unique(const host_call *self) {
  pml_onnx_tensor x;
  uint32_t axis;
  TRY(host_read_along_axis(self, &x, &axis));
  arena pool = {.allocator = &self->r->model->allocator};
  pml_status status = find_unique(self, &pool, x, axis);
  arena_release(&pool);
  return status;
}
