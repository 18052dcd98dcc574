#include <float.h>

#include "providers/cpu/dense/attention.h"

static int64_t read_position(const cpu_call *call, uint32_t slot, size_t batch, int64_t otherwise) {
  const int32_t *positions = call->inputs[slot];
  return positions ? positions[(ptrdiff_t)batch * call->step->inputs[slot].strides[0]] : otherwise;
}

static int64_t reach_of(uint32_t window) {
  return window == PML_NONE ? INT64_MAX / 2 : window;
}

key_limits dense_key_limits(const cpu_call *call, size_t batch) {
  const ir_attention *rules = &call->step->attention;
  int64_t keys = call->step->inputs[KEY].sizes[2];
  int64_t offset = read_position(call, IR_ATTENTION_OFFSETS, batch, 0);
  return (key_limits){MIN(read_position(call, IR_ATTENTION_LENGTHS, batch, keys), keys),
                      offset - reach_of(rules->left_window),
                      offset + reach_of(rules->right_window) + 1};
}

cpu_tile dense_read_mask(const cpu_call *call, size_t head, size_t query, size_t count,
                         key_span keys, cpu_tile spare) {
  const ir_view *view = &call->step->inputs[MASK];
  if (!call->inputs[MASK] || !keys.end) return (cpu_tile){0};
  cpu_tile mask = dense_tile(view, call->inputs[MASK], head, query, 0);
  if (view->type == REAL_TYPE && mask.column_stride == 1) return mask;
  if (!mask.row_stride) spare.row_stride = 0, count = 1;
  mask = cpu_tile_at(&mask, data_type_size(view->type), 0, keys.first);
  cpu_load_tile((real *)spare.data + keys.first, spare.row_stride, &mask, view->type, count,
                span_length(keys));
  return spare;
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
