#include "providers/cpu/kernels/fold.h"

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/expression.h"
#include "providers/cpu/vector_types.h"

/* Vectors that are folded side by side, to hide the latency of each step. */
enum { GROUP = 4 };

/* Constant in each instance of the loops below. */
typedef struct rule {
  pml_reduce_function function;
  pml_data_type type;
} rule;

ALWAYS_INLINE size_t size_of(rule r) {
  return r.type == PML_FLOAT64 || r.type == PML_INT64 || r.type == PML_UINT64 ? 8 : 4;
}

ALWAYS_INLINE vint is_nan(rule r, vfloat a) {
  if (r.type == PML_FLOAT64) return (vint)double_is_nan((vdouble)a);
  return r.type == PML_FLOAT32 ? vector_is_nan(a) : (vint){0};
}

/* Whether x replaces the extreme so far. */
ALWAYS_INLINE vint beats(rule r, vfloat x, vfloat best) {
  vfloat is_beyond = r.function == PML_REDUCE_MIN ? VECTOR_BY_TYPE(r.type, x, <, best)
                                                  : VECTOR_BY_TYPE(r.type, x, >, best);
  return (vint)is_beyond | (is_nan(r, x) & ~is_nan(r, best));
}

/* Of two totals. */
ALWAYS_INLINE vfloat merge(rule r, vfloat a, vfloat b) {
  if (r.function == PML_REDUCE_MULTIPLY) return VECTOR_BY_TYPE(r.type, a, *, b);
  if (r.function != PML_REDUCE_MIN && r.function != PML_REDUCE_MAX)
    return VECTOR_BY_TYPE(r.type, a, +, b);
  if (r.type != PML_FLOAT32) return vector_select(beats(r, b, a), b, a);
  return r.function == PML_REDUCE_MIN ? vector_min_or_nan(a, b) : vector_max_or_nan(a, b);
}

ALWAYS_INLINE vfloat add_to(rule r, vfloat total, vfloat x) {
  if (r.function != PML_REDUCE_SUM_SQUARE) return merge(r, total, x);
  return r.type == PML_FLOAT32 ? vector_fma(x, x, total)
                               : merge(r, total, VECTOR_BY_TYPE(r.type, x, *, x));
}

ALWAYS_INLINE vfloat identity(rule r) {
  bool product = r.function == PML_REDUCE_MULTIPLY, least = r.function == PML_REDUCE_MIN;
  if (r.function == PML_REDUCE_SUM || r.function == PML_REDUCE_SUM_SQUARE) return vector_zero();
  switch (r.type) {
    case PML_FLOAT32: return vector_splat(product ? 1 : least ? INFINITY : -INFINITY);
    case PML_FLOAT64: return (vfloat)((vdouble){0} + (product ? 1 : least ? INFINITY : -INFINITY));
    case PML_INT32: return (vfloat)((vint){0} + (least ? INT32_MAX : INT32_MIN));
    case PML_INT64: return (vfloat)((vlong){0} + (least ? INT64_MAX : INT64_MIN));
    case PML_UINT32: return (vfloat)((vuint){0} + (product ? 1 : least ? UINT32_MAX : 0));
    default: return (vfloat)((vulong){0} + (product ? 1 : least ? UINT64_MAX : 0));
  }
}

ALWAYS_INLINE vfloat fold_row(rule r, const float *from, size_t words) {
  vfloat totals[GROUP] = {identity(r), identity(r), identity(r), identity(r)};
  size_t i = 0;
  if (words >= GROUP * VECTOR_LANES) {
    for (; i + GROUP * VECTOR_LANES <= words; i += GROUP * VECTOR_LANES) {
      UNROLL for (int j = 0; j < GROUP; j++) {
        totals[j] = add_to(r, totals[j], vector_load(from + i + j * VECTOR_LANES));
      }
    }
    totals[0] = merge(r, merge(r, totals[0], totals[1]), merge(r, totals[2], totals[3]));
  }
  vfloat total = totals[0];
  for (; i + VECTOR_LANES <= words; i += VECTOR_LANES)
    total = add_to(r, total, vector_load(from + i));
  if (i < words) {
    vint kept = vector_lane_indices() < (int32_t)(words - i);
    total = add_to(r, total,
                   vector_select(kept, vector_load_partial(from + i, words - i), identity(r)));
  }
  UNROLL for (int distance = VECTOR_LANES / 2; distance > 0; distance /= 2) {
    if (4 * (size_t)distance >= size_of(r))
      total = merge(r, total, vector_permute(total, vector_lane_indices() ^ distance));
  }
  return total;
}

ALWAYS_INLINE void fold_across(rule r, char *totals, const char *from, ptrdiff_t stride,
                               size_t rows, size_t columns) {
  const size_t size = size_of(r);
  for (size_t row = 0; row < rows; row++, totals += size, from += stride * (ptrdiff_t)size) {
    vfloat total = merge(r, vector_splat_element(totals, size),
                         fold_row(r, (const float *)from, columns * (size / 4)));
    memcpy(totals, &total, size);
  }
}

ALWAYS_INLINE void fold_taps(rule r, const cpu_taps *taps, const char *const *from, size_t words,
                             vfloat *out_totals) {
  vfloat labels[GROUP];
  bool is_empty = !taps->counts[0] || !taps->counts[1] || !taps->counts[2];
  UNROLL for (int j = 0; j < GROUP; j++) {
    out_totals[j] = identity(r);
    labels[j] = (vfloat)((vuint){0} + (is_empty ? UINT32_MAX : taps->first_label));
  }
  for (size_t d = 0; d < taps->counts[0]; d++) {
    for (size_t h = 0; h < taps->counts[1]; h++) {
      ptrdiff_t offset = (ptrdiff_t)d * taps->strides[0] + (ptrdiff_t)h * taps->strides[1];
      uint32_t label = taps->first_label + d * taps->label_strides[0] + h * taps->label_strides[1];
      for (size_t w = taps->counts[2]; w; w--) {
        UNROLL for (int j = 0; j < GROUP; j++) {
          vfloat x = __builtin_constant_p(words) ? vector_load(from[j] + offset)
                                                 : vector_load_partial(from[j] + offset, words);
          if (r.function == PML_REDUCE_ARGMAX) {
            vint wins = beats(r, x, out_totals[j]);
            out_totals[j] = vector_select(wins, x, out_totals[j]);
            labels[j] = vector_select(wins, (vfloat)((vuint){0} + label), labels[j]);
          } else {
            out_totals[j] = add_to(r, out_totals[j], x);
          }
        }
        offset += taps->strides[2];
        label += taps->label_strides[2];
      }
    }
  }
  if (r.function == PML_REDUCE_ARGMAX) memcpy(out_totals, labels, sizeof labels);
}

/* Folds outer->count x inner->count vectors of `words` lanes, from `offset` bytes into the grid's
 * rows. A last group that is not full repeats its last vector. */
ALWAYS_INLINE void fold_vectors(rule r, const cpu_fold_grid *given, cpu_fold_axis outer,
                                cpu_fold_axis inner, size_t offset, size_t words) {
  const cpu_fold_grid grid = *given;
  vfloat start = grid.start ? vector_splat_element(grid.start, size_of(r)) : vector_zero();
  vfloat divisor =
      size_of(r) == 8 ? (vfloat)((vdouble){0} + grid.divisor) : vector_splat(grid.divisor);
  bool divides = r.function == PML_REDUCE_SUM && (r.type == PML_FLOAT32 || r.type == PML_FLOAT64) &&
                 grid.divisor != 0;
  for (ptrdiff_t line = 0; line < (ptrdiff_t)outer.count; line++) {
    for (size_t first = 0; first < inner.count; first += GROUP) {
      const char *from[GROUP];
      vfloat totals[GROUP];
      UNROLL for (size_t j = 0; j < GROUP; j++) {
        from[j] = (const char *)grid.from + offset + line * outer.from_stride +
                  (ptrdiff_t)MIN(first + j, inner.count - 1) * inner.from_stride;
      }
      fold_taps(r, &grid.taps, from, words, totals);
      char *to =
          (char *)grid.to + offset + line * outer.to_stride + (ptrdiff_t)first * inner.to_stride;
      UNROLL for (size_t j = 0; j < GROUP; j++, to += inner.to_stride) {
        if (first + j >= inner.count) break;
        if (divides) totals[j] = VECTOR_BY_TYPE(r.type, totals[j], /, divisor);
        if (r.function != PML_REDUCE_ARGMAX)
          totals[j] = merge(r, grid.start ? start : vector_load_partial(to, words), totals[j]);
        vector_store_up_to(to, totals[j], words);
      }
    }
  }
}

/* These are worth a second copy of the loops, for whole vectors. */
ALWAYS_INLINE bool is_common(rule r) {
  return r.type == PML_FLOAT32 && (r.function == PML_REDUCE_SUM || r.function == PML_REDUCE_MAX);
}

/* Signed integers add and multiply as unsigned ones. */
#define ARITHMETIC_TYPES(X, f) X(f, FLOAT32) X(f, FLOAT64) X(f, UINT32) X(f, UINT64)
#define ORDERED_TYPES(X, f) ARITHMETIC_TYPES(X, f) X(f, INT32) X(f, INT64)
#define FOLDS(X)                                                                                   \
  ARITHMETIC_TYPES(X, SUM)                                                                         \
  ARITHMETIC_TYPES(X, MULTIPLY)                                                                    \
  ORDERED_TYPES(X, MIN) ORDERED_TYPES(X, MAX) X(SUM_SQUARE, FLOAT32) X(SUM_SQUARE, FLOAT64)

#define DEFINE_ACROSS(function, type)                                                              \
  static void across_##function##_##type(void *totals, const void *from, ptrdiff_t stride,         \
                                         size_t rows, size_t columns) {                            \
    fold_across((rule){PML_REDUCE_##function, PML_##type}, totals, from, stride, rows, columns);   \
  }
#define DEFINE_VECTORS(function, type)                                                             \
  static void vectors_##function##_##type(const cpu_fold_grid *grid, const cpu_fold_axis *outer,   \
                                          const cpu_fold_axis *inner, size_t offset,               \
                                          size_t words) {                                          \
    const rule r = {PML_REDUCE_##function, PML_##type};                                            \
    if (is_common(r) && words == VECTOR_LANES)                                                     \
      fold_vectors(r, grid, *outer, *inner, offset, VECTOR_LANES);                                 \
    else                                                                                           \
      fold_vectors(r, grid, *outer, *inner, offset, words);                                        \
  }
FOLDS(DEFINE_ACROSS)
FOLDS(DEFINE_VECTORS)
ORDERED_TYPES(DEFINE_VECTORS, ARGMAX)

#define ENTRY(function, type)                                                                      \
  {{PML_REDUCE_##function, PML_##type}, {across_##function##_##type, vectors_##function##_##type}},
#define SEARCH_ENTRY(function, type)                                                               \
  {{PML_REDUCE_##function, PML_##type}, {NULL, vectors_##function##_##type}},

cpu_fold cpu_find_fold(pml_reduce_function function, pml_data_type type) {
  static const struct {
    rule rule;
    cpu_fold fold;
  } folds[] = {FOLDS(ENTRY) ORDERED_TYPES(SEARCH_ENTRY, ARGMAX)};
  rule wanted = {function, ir_register_type(type)};
  bool is_arithmetic = function == PML_REDUCE_SUM || function == PML_REDUCE_MULTIPLY;
  if (is_arithmetic && !data_type_is_float(type))
    wanted.type = size_of(wanted) == 8 ? PML_UINT64 : PML_UINT32;
  size_t i = 0;
  while (folds[i].rule.function != function || folds[i].rule.type != wanted.type) i++;
  cpu_fold fold = folds[i].fold;
  fold.size = size_of(wanted);
  double neutral = function == PML_REDUCE_MAX   ? -INFINITY
                   : function == PML_REDUCE_MIN ? INFINITY
                                                : (double)(function == PML_REDUCE_MULTIPLY);
  fold.identity = scalar_cast(scalar_from_double(type, neutral), type, ir_register_type(type));
  return fold;
}

void cpu_fold_down(const cpu_fold *fold, const cpu_fold_grid *grid) {
  static const cpu_fold_axis single = {1, 0, 0};
  cpu_fold_axis planes = grid->planes, rows = grid->rows;
  size_t bytes = grid->columns * fold->size;
  if (rows.count == 1 ||
      (rows.to_stride == (ptrdiff_t)bytes && rows.from_stride == rows.to_stride)) {
    bytes *= rows.count;
    rows = planes;
    planes = single;
  }
  /* Whole groups lie along the columns, and the remaining vectors are grouped by rows. */
  cpu_fold_axis grouped = {bytes / (GROUP * VECTOR_BYTES) * GROUP, VECTOR_BYTES, VECTOR_BYTES};
  if (grouped.count && planes.count == 1) {
    fold->vectors(grid, &rows, &grouped, 0, VECTOR_LANES);
  } else if (grouped.count) {
    cpu_fold_grid plane = *grid;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)planes.count; i++) {
      plane.to = (char *)grid->to + i * planes.to_stride;
      plane.from = (const char *)grid->from + i * planes.from_stride;
      fold->vectors(&plane, &rows, &grouped, 0, VECTOR_LANES);
    }
  }
  for (size_t offset = grouped.count * VECTOR_BYTES; offset < bytes; offset += VECTOR_BYTES)
    fold->vectors(grid, &planes, &rows, offset, MIN(bytes - offset, VECTOR_BYTES) / 4);
}
