#include <float.h>

#include "providers/cpu/dense/attention.h"

static int64_t read_position(const cpu_call *call, uint32_t slot, size_t batch, int64_t otherwise) {
  const int32_t *positions = call->inputs[slot];
  return positions ? positions[(ptrdiff_t)batch * call->step->inputs[slot].strides[0]] : otherwise;
}

key_span dense_seen_keys(const cpu_call *call, size_t batch, size_t query, size_t count) {
  const ir_attention *rules = &call->step->attention;
  int64_t keys = call->step->inputs[KEY].sizes[2];
  int64_t first = 0, end = MIN(read_position(call, IR_ATTENTION_LENGTHS, batch, keys), keys);
  int64_t position = read_position(call, IR_ATTENTION_OFFSETS, batch, 0) + (int64_t)query;
  if (rules->left_window != PML_NONE) first = MAX(position - rules->left_window, 0);
  if (rules->right_window != PML_NONE)
    end = MIN(position + (int64_t)count + rules->right_window, end);
  return make_span((size_t)first, (size_t)MAX(end, 0));
}

softmax_row dense_start_softmax(const cpu_call *call, size_t head, size_t query, key_span seen,
                                real *spare) {
  const ir_view *view = &call->step->inputs[MASK];
  if (!call->inputs[MASK] || !seen.end) return (softmax_row){seen};
  cpu_tile mask = dense_tile(view, call->inputs[MASK], head, query, 0);
  if (view->type == REAL_TYPE && mask.column_stride == 1) return (softmax_row){seen, mask.data};
  mask = cpu_tile_at(&mask, data_type_size(view->type), 0, seen.first);
  cpu_load_tile(spare + seen.first, 0, &mask, view->type, 1, span_length(seen));
  return (softmax_row){seen, spare};
}

/* Scales, caps and masks a row of scores. Its padding becomes -infinity. Returns the greatest, or
 * the lowest number if all are -infinity, which gives those a weight of 0. */
static real adjust_scores(const ir_attention *rules, real *scores, const real *mask, size_t count) {
  vreal greatest = real_splat(sizeof(real) == sizeof(float) ? -FLT_MAX : (real)-DBL_MAX);
  real scale = (real)rules->scale, cap = rules->soft_cap;
  for (size_t i = 0; i < count; i += LANES) {
    vreal score = real_load(scores + i) * scale;
    if (cap != 0) score = real_tanh(score / cap) * cap;
    if (mask) score += real_load_up_to(mask + i, count - i);
    if (count - i < LANES) score = real_keep_first(score, count - i, -INFINITY);
    real_store(scores + i, score);
    greatest = real_max(score, greatest);
  }
  return real_greatest(greatest);
}

/* Replaces scores with their exponentials, and returns the sum. */
static real exponentiate(real *scores, size_t count, real greatest) {
  vreal sum = real_splat(0);
  for (size_t i = 0; i < count; i += LANES) {
    vreal weight = real_exp(real_load(scores + i) - greatest);
    real_store(scores + i, weight);
    sum += weight;
  }
  return real_sum(sum);
}

/* In two passes, so that no row waits for its own maximum. */
void dense_weigh_keys(const ir_attention *rules, real *scores, size_t stride, key_span all,
                      softmax_row *rows, size_t count) {
  for (size_t i = 0; i < count; i++) {
    key_span seen = rows[i].seen;
    size_t before = seen.end ? seen.first - all.first : 0;
    rows[i].greatest =
        adjust_scores(rules, scores + i * stride + before,
                      rows[i].mask ? rows[i].mask + seen.first : NULL, span_length(seen));
  }
  for (size_t i = 0; i < count; i++, scores += stride) {
    key_span seen = rows[i].seen;
    size_t before = seen.end ? seen.first - all.first : 0, end = before + span_length(seen);
    rows[i].sum = exponentiate(scores + before, span_length(seen), rows[i].greatest);
    if (before) memset(scores, 0, before * sizeof(real));
    if (end < span_length(all)) memset(scores + end, 0, (span_length(all) - end) * sizeof(real));
  }
}
