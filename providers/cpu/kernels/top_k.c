/* TopK. A row becomes unsigned keys, the least of which are wanted. The minima of interleaved
 * groups bound the k-th key, so that few candidates are left to sort. A unit is a row. A long one
 * goes by in pieces, each of which is sorted together with the best so far. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/fold.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector_types.h"

enum { INPUT, VALUES, INDICES, WIDE_LANES = VECTOR_LANES / 2, SHORT_RUN = 4 * VECTOR_LANES };
enum { SHORTEST_PIECE = 16384, LEAST_KEYS_PER_RESULT = 512 };

typedef struct top_k_kernel {
  cpu_unit_kernel units;
  cpu_axes outer;
  cpu_fold least;
  size_t length, piece_length, k, group_count, capacity, sizes[3];
} top_k_kernel;

/* Both arrays have a vector's room past their last entry. */
typedef struct candidates {
  uint64_t *keys;
  uint32_t *indices;
} candidates;

/* NaN ranks above every number, and the two zeros rank alike. */
ALWAYS_INLINE vuint ordered_bits(vfloat x, pml_data_type type) {
  if (type == PML_FLOAT32) {
    vint bits = (vint)(x + 0.0f);
    return (vuint)((bits ^ (bits >> 31 | INT32_MIN)) | vector_is_nan(x));
  }
  if (type == PML_FLOAT64) {
    vlong bits = (vlong)((vdouble)x + 0.0);
    return (vuint)((bits ^ (bits >> 63 | INT64_MIN)) | double_is_nan((vdouble)x));
  }
  if (type == PML_INT64) return (vuint)((vlong)x ^ INT64_MIN);
  return (vuint)x ^ (type == PML_INT32 ? 0x80000000u : 0);
}

static void make_keys(const cpu_call *call, const cpu_tile *row, size_t length, uint32_t *keys) {
  const top_k_kernel *top = call->kernel;
  const pml_data_type stored = call->step->inputs[0].type, type = ir_register_type(stored);
  const uint32_t *from = row->data, flip = call->step->smallest_first ? 0 : UINT32_MAX;
  if (stored != type || row->column_stride != 1) {
    cpu_load_tile(keys, 0, row, stored, 1, length);
    from = keys;
  }
  for (size_t i = 0, words = length * top->least.size / 4; i < words; i += VECTOR_LANES)
    vector_store(keys + i,
                 (vfloat)(ordered_bits(vector_load_up_to(from + i, words - i), type) ^ flip));
}

static uint64_t key_at(const void *keys, size_t size, size_t index) {
  uint64_t key = 0;
  if (size == 8) return memcpy(&key, (const char *)keys + 8 * index, 8), key;
  return ((const uint32_t *)keys)[index];
}

/* Each key's place is the number of keys that go before it, which takes no branch to count. */
static void sort_run(candidates to, candidates from, size_t first, size_t end) {
  for (size_t i = first; i < end; i += WIDE_LANES) {
    vulong keys = (vulong)vector_load(from.keys + i);
    vlong places = {0}, lanes = (vlong)((vulong)vector_lane_indices() >> 33);
    size_t j = first, count = MIN(WIDE_LANES, end - i);
    for (; j < i; j++) places -= (vlong)(keys >= from.keys[j]);
    for (; j < i + count; j++)
      places -= (vlong)(keys > from.keys[j]) |
                ((vlong)(keys == from.keys[j]) & (vlong)(lanes > (int64_t)(j - i)));
    for (; j < end; j++) places -= (vlong)(keys > from.keys[j]);
    for (size_t lane = 0; lane < count; lane++) {
      to.keys[first + places[lane]] = from.keys[i + lane];
      to.indices[first + places[lane]] = from.indices[i + lane];
    }
  }
}

static void merge_runs(candidates to, candidates from, size_t first, size_t middle, size_t end,
                       size_t wanted) {
  const size_t left_end = MIN(middle, first + wanted), right_end = MIN(end, middle + wanted);
  for (size_t i = first, left = first, right = middle; i < MIN(end, first + wanted); i++) {
    bool takes_right =
        (left == left_end) | ((right < right_end) & (from.keys[right] < from.keys[left]));
    size_t taken = left + ((right - left) & -(size_t)takes_right);
    to.keys[i] = from.keys[taken];
    to.indices[i] = from.indices[taken];
    right += takes_right;
    left += !takes_right;
  }
}

/* Stable. Returns whichever list now starts with the `wanted` least keys. */
static candidates sort(candidates list, candidates spare, size_t count, size_t wanted) {
  for (size_t first = 0; first < count; first += SHORT_RUN)
    sort_run(spare, list, first, MIN(count, first + SHORT_RUN));
  for (size_t width = SHORT_RUN; width < count; width *= 2) {
    for (size_t first = 0; first < count; first += 2 * width)
      merge_runs(list, spare, first, MIN(count, first + width), MIN(count, first + 2 * width),
                 wanted);
    candidates merged = list;
    list = spare;
    spare = merged;
  }
  return spare;
}

/* A key that at least k of these do not exceed. */
static uint64_t find_bound(const top_k_kernel *top, const void *keys, size_t length,
                           candidates list, candidates spare) {
  const size_t groups = top->group_count, size = top->least.size;
  if (2 * groups > length) return UINT64_MAX;
  cpu_taps taps = {{1, 1, length / groups}, {0, 0, (ptrdiff_t)(groups * size)}};
  cpu_fold_down(&top->least,
                &(cpu_fold_grid){spare.keys, keys, {1}, {1}, groups, taps, &top->least.identity});
  for (size_t i = 0; i < groups; i++) list.keys[i] = key_at(spare.keys, size, i);
  return sort(list, spare, groups, top->k).keys[top->k - 1];
}

ALWAYS_INLINE size_t collect(const top_k_kernel *top, const char *keys, size_t size, size_t start,
                             size_t length, uint64_t bound, candidates list) {
  const size_t lanes = VECTOR_BYTES / size, k = top->k;
  size_t count = 0, ties = 0;
  for (size_t first = 0; first < length; first += lanes) {
    vfloat block = vector_load(keys + first * size);
    vint passes =
        size == 8 ? (vint)((vulong)block <= bound) : (vint)((vuint)block <= (uint32_t)bound);
    uint32_t bits = vector_mask_bits(passes) & (size == 8 ? 0x5555 : 0xffff);
    for (; bits; bits &= bits - 1) {
      size_t index = first + __builtin_ctz(bits) / (size / 4);
      if (index >= length) break;
      list.keys[count] = key_at(keys, size, index);
      list.indices[count] = (uint32_t)(start + index);
      bool is_tie = list.keys[count] == bound;
      count += !is_tie | (ties < k);
      ties += is_tie;
    }
  }
  return count;
}

ALWAYS_INLINE void write_values(char *to, ptrdiff_t to_stride, const cpu_tile *row,
                                const uint32_t *indices, size_t count, ptrdiff_t size) {
  for (size_t i = 0; i < count; i++, to += to_stride * size)
    memcpy(to, cpu_tile_at(row, size, 0, indices[i]).data, size);
}

static void write_results(const cpu_call *call, const int64_t *offsets, const cpu_tile *row,
                          const uint32_t *indices) {
  const top_k_kernel *top = call->kernel;
  const ir_view *outputs = call->step->outputs;
  const ptrdiff_t stride = outputs[0].strides[outputs[0].rank - 1];
  const ptrdiff_t index_stride = outputs[1].strides[outputs[1].rank - 1];
  char *values = cpu_advance(call->outputs[0], offsets[VALUES], top->sizes[VALUES]);
  switch (top->sizes[VALUES]) {
    case 1: write_values(values, stride, row, indices, top->k, 1); break;
    case 2: write_values(values, stride, row, indices, top->k, 2); break;
    case 4: write_values(values, stride, row, indices, top->k, 4); break;
    default: write_values(values, stride, row, indices, top->k, 8);
  }
  for (ptrdiff_t i = 0; i < (ptrdiff_t)top->k; i++) {
    if (top->sizes[INDICES] == 8)
      ((uint64_t *)call->outputs[1])[offsets[INDICES] + i * index_stride] = indices[i];
    else
      ((uint32_t *)call->outputs[1])[offsets[INDICES] + i * index_stride] = indices[i];
  }
}

static const uint32_t *rank_row(const cpu_call *call, const cpu_tile *row, void *scratch) {
  const top_k_kernel *top = call->kernel;
  uint64_t *wide = scratch;
  uint32_t *narrow = (uint32_t *)(wide + 2 * top->capacity), *keys = narrow + 2 * top->capacity;
  candidates list = {wide, narrow}, spare = {wide + top->capacity, narrow + top->capacity};
  for (size_t start = 0, kept = 0; start < top->length; start += top->piece_length, kept = top->k) {
    size_t length = MIN(top->piece_length, top->length - start);
    cpu_tile piece = cpu_tile_at(row, top->sizes[INPUT], 0, start);
    candidates rest = {list.keys + kept, list.indices + kept};
    make_keys(call, &piece, length, keys);
    uint64_t bound = find_bound(top, keys, length, rest, spare);
    if (kept) bound = MIN(bound, list.keys[kept - 1]);
    size_t count = top->least.size == 8
                       ? collect(top, (const char *)keys, 8, start, length, bound, rest)
                       : collect(top, (const char *)keys, 4, start, length, bound, rest);
    if (!count) continue;
    candidates sorted = sort(list, spare, kept + count, top->k);
    if (sorted.keys != list.keys) spare = list;
    list = sorted;
    cpu_pool_yield();
  }
  return list.indices;
}

static void rank_rows(const cpu_call *call, uint64_t position, uint64_t end, void *scratch) {
  const top_k_kernel *top = call->kernel;
  const ir_view *input = &call->step->inputs[0];
  for (; position < end; position++) {
    int64_t offsets[3];
    cpu_locate(&top->outer, position, end, offsets);
    cpu_tile row = {cpu_advance(call->inputs[0], offsets[INPUT], top->sizes[INPUT]), 0,
                    input->strides[input->rank - 1]};
    write_results(call, offsets, &row, rank_row(call, &row, scratch));
  }
}

void cpu_select_top_k(cpu_compiler *compiler, const ir_step *step) {
  top_k_kernel *top = CPU_NEW(compiler, top_k_kernel);
  if (!top) return;
  const ir_view views[] = {step->inputs[0], step->outputs[0], step->outputs[1]};
  uint32_t last = views[0].rank - 1;
  for (int i = 0; i < 3; i++) top->sizes[i] = data_type_size(views[i].type);
  top->outer = cpu_make_axes(compiler, views, 3, NULL, 0, last);
  top->least = cpu_find_fold(PML_REDUCE_MIN, top->sizes[INPUT] == 8 ? PML_UINT64 : PML_UINT32);
  top->length = views[INPUT].sizes[last];
  top->k = views[VALUES].sizes[last];
  top->group_count = round_up(top->k + top->k / 2, VECTOR_LANES);
  size_t pieces = top->length / MAX(SHORTEST_PIECE, LEAST_KEYS_PER_RESULT * top->k);
  top->piece_length = divide_up(top->length, MAX(pieces, 1));
  top->capacity =
      round_up(top->piece_length + (pieces > 1 ? top->k : 0), VECTOR_LANES) + VECTOR_LANES;
  top->units =
      (cpu_unit_kernel){{.name = "top_k", .scratch_size = top->capacity * (24 + top->least.size)},
                        rank_rows,
                        top->outer.count};
  cpu_emit_units(compiler, step, &top->units,
                 top->outer.count * (200 + top->length / 2 + 60 * top->k));
}
