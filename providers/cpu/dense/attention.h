/* What the two attention kernels share: which keys a query sees, and the softmax over them. */
#ifndef CPU_DENSE_ATTENTION_H
#define CPU_DENSE_ATTENTION_H

#include "providers/cpu/dense/layout.h"

enum { QUERY, KEY, VALUE, MASK };

/* The keys from `first` up to `end`. An empty span is zeroed. */
typedef struct key_span {
  size_t first, end;
} key_span;

static inline key_span make_span(size_t first, size_t end) {
  return first < end ? (key_span){first, end} : (key_span){0};
}

static inline size_t span_length(key_span span) {
  return span.end - span.first;
}

/* What decides which keys the queries of one batch see. */
typedef struct key_limits {
  int64_t length;
  int64_t first, end; /* of the first query's window */
} key_limits;

#define dense_key_limits REAL_SYMBOL(dense_key_limits)
key_limits dense_key_limits(const cpu_call *call, size_t batch);

/* What any of `count` queries sees. */
static inline key_span seen_keys(const key_limits *limits, size_t query, size_t count) {
  int64_t first = limits->first + (int64_t)query, end = limits->end + (int64_t)(query + count - 1);
  return make_span((size_t)MAX(first, 0), (size_t)MAX(MIN(end, limits->length), 0));
}

/* The mask of `count` queries as rows of `real`, indexed by key and valid over `keys`; or null
 * data. One that cannot be read in place is copied to `spare`. */
#define dense_read_mask REAL_SYMBOL(dense_read_mask)
cpu_tile dense_read_mask(const cpu_call *call, size_t head, size_t query, size_t count,
                         key_span keys, cpu_tile spare);

/* One query's softmax over some keys. */
typedef struct softmax_row {
  key_span seen;
  const real *mask;   /* indexed by key, and valid where seen; may be null */
  real greatest, sum; /* the weights are exp(score - greatest) */
} softmax_row;

/* Turns rows of products with the keys `all` into weights, which are 0 where a key is not seen.
 * Each row of `scores` needs a vector of room after its end. */
#define dense_weigh_keys REAL_SYMBOL(dense_weigh_keys)
void dense_weigh_keys(const ir_attention *rules, real *scores, size_t stride, key_span all,
                      softmax_row *rows, size_t count);

/* Divides a weighted sum of values, in whole vectors, by the sum of its weights. */
static inline void dense_finish_softmax(const ir_attention *rules, real *result, size_t width,
                                        real sum) {
  bool zeroed = rules->zeroes_nan_rows && !(sum > 0);
  real factor = 1 / sum;
  for (size_t i = 0; i < width; i += LANES)
    real_store(result + i, zeroed ? real_splat(0) : real_load(result + i) * factor);
}

/* False if the step has too many queries, or layouts that need packing. Otherwise it is emitted. */
#define dense_try_direct_attention REAL_SYMBOL(dense_try_direct_attention)
bool dense_try_direct_attention(cpu_compiler *compiler, const ir_step *step);

#endif
