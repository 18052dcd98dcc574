/* Scatters that combine their updates. Any two updates may meet, so one thread applies them in
 * order, and every device gives the same bits. Floats combine in float64, and integers wrap. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

enum { DATA, INDICES, UPDATES };

/* Each run of `length` updates goes to adjacent elements, from one of `places` on. */
typedef struct scattering {
  pml_onnx_tensor data, indices, updates;
  scatter_reduction reduction;
  uint32_t run_count, length;
  uint32_t *places;
  pml_scalar *results; /* in float64, int64 or uint64 */
  uint32_t *counts;    /* for a mean: how many values meet in each element */
  int64_t *remainders; /* for a mean of integers, whose results sum quotients and so cannot wrap */
} scattering;

static pml_status read_index(const host_call *self, const pml_onnx_tensor *indices, uint64_t at,
                             int64_t size, uint32_t *out_index) {
  int64_t index = integer_in(indices->type, indices->data, at);
  *out_index = (uint32_t)(index < 0 ? index + size : index);
  if (index >= -size && index < size) return PML_OK;
  return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                 "index %" PRId64 " is outside the range from %" PRId64 " to %" PRId64, index,
                 -size, size - 1);
}

static pml_status fail_shapes(const host_call *self) {
  return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                 "its data, indices and updates do not fit together");
}

static pml_status place_elements(const host_call *self, arena *pool, scattering *s) {
  uint32_t axis, rank = s->data.rank, at[PML_MAX_RANK] = {0};
  TRY(host_find_axis(self, self->work->axis ? self->work->axis->integers[0] : 0, rank, &axis));
  bool fits = s->indices.rank == rank && s->updates.rank == rank;
  for (uint32_t i = 0; fits && i < rank; i++)
    fits = s->updates.sizes[i] == s->indices.sizes[i] &&
           (i == axis || s->indices.sizes[i] <= s->data.sizes[i]);
  if (!fits) return fail_shapes(self);
  s->run_count = (uint32_t)shape_element_count(rank, s->indices.sizes), s->length = 1;
  if (!(s->places = ARENA_NEW(pool, uint32_t, s->run_count))) return out_of_memory();
  for (uint32_t i = 0, index; i < s->run_count; i++) {
    TRY(read_index(self, &s->indices, i, s->data.sizes[axis], &index));
    for (uint32_t each = 0; each < rank; each++)
      s->places[i] = s->places[i] * s->data.sizes[each] + (each == axis ? index : at[each]);
    for (uint32_t each = rank; each-- > 0 && ++at[each] == s->indices.sizes[each];) at[each] = 0;
  }
  return PML_OK;
}

static pml_status place_rows(const host_call *self, arena *pool, scattering *s) {
  uint32_t last = s->indices.rank - 1, depth = s->indices.rank ? s->indices.sizes[last] : 0;
  if (!s->indices.rank || depth > s->data.rank) return fail_shapes(self);
  s->run_count = (uint32_t)shape_element_count(last, s->indices.sizes);
  s->length = (uint32_t)shape_element_count(s->data.rank - depth, s->data.sizes + depth);
  if (shape_element_count(s->updates.rank, s->updates.sizes) != (uint64_t)s->run_count * s->length)
    return fail_shapes(self);
  if (!(s->places = ARENA_NEW(pool, uint32_t, s->run_count))) return out_of_memory();
  for (uint32_t i = 0; i < s->run_count; i++) {
    for (uint32_t axis = 0, index; axis < depth; axis++) {
      TRY(read_index(self, &s->indices, (uint64_t)i * depth + axis, s->data.sizes[axis], &index));
      s->places[i] = s->places[i] * s->data.sizes[axis] + index;
    }
    s->places[i] *= s->length;
  }
  return PML_OK;
}

static pml_data_type wide_type(pml_data_type type) {
  return data_type_is_float(type) ? PML_FLOAT64 : type == PML_UINT64 ? type : PML_INT64;
}

static inline pml_scalar widened(const pml_onnx_tensor *x, uint64_t index) {
  if (x->type != PML_FLOAT32)
    return scalar_cast(
        scalar_load(x->type, (const char *)x->data + index * data_type_size(x->type)), x->type,
        wide_type(x->type));
  float value;
  memcpy(&value, (const char *)x->data + index * sizeof value, sizeof value);
  return (pml_scalar){.float64 = value};
}

/* The share of an element's mean that one of its values has. */
static pml_scalar share_of(const scattering *s, pml_data_type type, pml_scalar x, uint64_t place) {
  int64_t count = s->counts[place] + INT64_C(1);
  if (type == PML_FLOAT64) return (pml_scalar){.float64 = x.float64 / (double)count};
  int64_t rest = type == PML_UINT64 ? (int64_t)(x.uint64 % count) : x.int64 % count;
  x.uint64 = type == PML_UINT64 ? x.uint64 / count : (uint64_t)(x.int64 / count);
  rest += s->remainders[place];
  int64_t carry = rest < 0 ? -1 : rest >= count;
  s->remainders[place] = rest - carry * count;
  x.uint64 += (uint64_t)carry;
  return x;
}

static inline pml_scalar combined(scatter_reduction reduction, pml_data_type type, pml_scalar a,
                                  pml_scalar b) {
  bool real = type == PML_FLOAT64;
  if (reduction == SCATTER_MULTIPLY)
    return real ? (pml_scalar){.float64 = a.float64 * b.float64}
                : (pml_scalar){.uint64 = a.uint64 * b.uint64};
  if (reduction == SCATTER_ADD || reduction == SCATTER_MEAN)
    return real ? (pml_scalar){.float64 = a.float64 + b.float64}
                : (pml_scalar){.uint64 = a.uint64 + b.uint64};
  if (real && (isnan(a.float64) || isnan(b.float64))) return (pml_scalar){.float64 = NAN};
  bool less = real                 ? a.float64 < b.float64
              : type == PML_UINT64 ? a.uint64 < b.uint64
                                   : a.int64 < b.int64;
  return less == (reduction == SCATTER_MIN) ? a : b;
}

static void combine_all(const scattering *s, uint64_t count) {
  pml_data_type type = wide_type(s->data.type);
  for (uint32_t i = 0; s->counts && i < s->run_count; i++)
    for (uint32_t j = 0; j < s->length; j++) s->counts[s->places[i] + j]++;
  for (uint64_t i = 0; i < count; i++) {
    s->results[i] = widened(&s->data, i);
    if (s->counts) s->results[i] = share_of(s, type, s->results[i], i);
  }
  for (uint64_t i = 0, update = 0; i < s->run_count; i++) {
    for (uint64_t place = s->places[i], end = place + s->length; place < end; place++) {
      pml_scalar value = widened(&s->updates, update++);
      if (s->counts) value = share_of(s, type, value, place);
      s->results[place] = combined(s->reduction, type, s->results[place], value);
    }
  }
}

static pml_status scatter(const host_call *self, arena *pool, scattering *s) {
  TRY((self->work->task == HOST_SCATTER_ND ? place_rows : place_elements)(self, pool, s));
  pml_data_type type = s->data.type;
  uint64_t count = shape_element_count(s->data.rank, s->data.sizes);
  s->results = ARENA_NEW(pool, pml_scalar, count);
  if (s->reduction == SCATTER_MEAN) {
    s->counts = ARENA_NEW(pool, uint32_t, count);
    s->remainders = ARENA_NEW(pool, int64_t, data_type_is_float(type) ? 0 : count);
  }
  if (pool->failed) return out_of_memory();
  combine_all(s, count);
  void *memory;
  TRY(host_make_output(self, 0, &s->data, &memory));
  for (uint64_t i = 0; type == PML_FLOAT32 && i < count; i++)
    ((float *)memory)[i] = (float)s->results[i].float64;
  for (uint64_t i = 0, size = data_type_size(type); type != PML_FLOAT32 && i < count; i++) {
    pml_scalar value = scalar_cast(s->results[i], wide_type(type), type);
    if (s->data.boolean) value.uint8 = s->results[i].uint64 != 0;
    memcpy((char *)memory + i * size, &value, size);
  }
  return PML_OK;
}

pml_status run_scatter(const host_call *self) {
  scattering s = {.reduction = (scatter_reduction)self->work->mode};
  TRY(host_read_tensor(self, DATA, &s.data));
  TRY(host_read_tensor(self, INDICES, &s.indices));
  TRY(host_read_tensor(self, UPDATES, &s.updates));
  if (s.updates.type != s.data.type || data_type_is_float(s.indices.type)) return fail_shapes(self);
  arena pool = {.allocator = &self->r->model->allocator};
  pml_status status = scatter(self, &pool, &s);
  arena_release(&pool);
  return status;
}
