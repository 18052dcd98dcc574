/* The recipe for MultiheadAttention. */
#include "conformance/cases/recipes.h"

typedef struct heads {
  uint32_t batch, queries, query_heads, fresh, key_heads, width, value_width;
} heads;

enum { APART, QUERY_KEY, KEY_VALUE, QUERY_KEY_VALUE, STACKING_COUNT };

static void add_part(draft *d, const char *field, shape s) {
  add_input(d, field, d->type, s.rank < 5 ? with_leading_ones(d, s) : s, UNIFORM(-1.5, 1.5));
}

static heads add_parts(draft *d) {
  uint32_t stacking =
      d->plain || extent(d, 2, 0) ? APART : (d->variant + d->variant / 5 / 4) % STACKING_COUNT;
  bool with_query = stacking == QUERY_KEY || stacking == QUERY_KEY_VALUE;
  heads h = {between(d, 1, 3)};
  h.key_heads = extent_up_to(d, 0, between(d, 1, 3), 40);
  h.query_heads = h.key_heads * (has(d, "query_head_count") && !with_query ? between(d, 1, 3) : 1);
  h.queries = one_in(d, 3) ? 1 : pick_size(d, d->budget > 10000 ? 70 : 12);
  if (d->long_size) h.queries = extent_up_to(d, 1, MIN(h.queries, 3), 300);
  h.fresh = with_query || one_in(d, 2) ? h.queries : pick_size(d, 20);
  if (!with_query) h.fresh = extent(d, 2, h.fresh);
  h.width = extent_up_to(d, 3, PICK(d, uint32_t, 3, 8, 16, 20, 64), 512);
  h.value_width = stacking >= KEY_VALUE || one_in(d, 2) ? h.width : pick_size(d, 24);
  if (!with_query) add_part(d, "query", SHAPE(h.batch, h.queries, h.query_heads * h.width));
  if (stacking == APART) add_part(d, "key", SHAPE(h.batch, h.fresh, h.key_heads * h.width));
  if (stacking < KEY_VALUE)
    add_part(d, "value", SHAPE(h.batch, h.fresh, h.key_heads * h.value_width));
  static const char *const stacks[] = {
      [QUERY_KEY] = "stacked_query_key", "stacked_key_value", "stacked_query_key_value"};
  if (stacking != APART)
    add_part(d, stacks[stacking],
             SHAPE(h.batch, h.fresh, h.key_heads, stacking == QUERY_KEY_VALUE ? 3 : 2, h.width));
  return h;
}

/* Returns the number of keys. */
static uint32_t add_past(draft *d, const heads *h) {
  if (!unusual(d, has(d, "past_sequence_lengths") ? 1 : 2) || one_in(d, 5)) return h->fresh;
  bool cached = has(d, "past_sequence_lengths") && !one_in(d, 3);
  uint32_t past = pick_size(d, 40) + (cached ? h->fresh - 1 : 0);
  add_part(d, "past_key", SHAPE(h->batch, h->key_heads, past, h->width));
  add_part(d, "past_value", SHAPE(h->batch, h->key_heads, past, h->value_width));
  if (!cached) return past + h->fresh;
  add_weight(d, "past_sequence_lengths", PML_INT32, with_leading_ones(d, SHAPE(h->batch)),
             with_specials(d, WHOLE(0, past - h->fresh), 8));
  return past;
}

static void add_mask(draft *d, shape scores) {
  uint32_t batch = scores.sizes[0], type = get(d, "mask_type");
  set(d, "mask_filter_value", PICK(d, double, -10000, -10000, -3));
  if (type == PML_MULTIHEAD_ATTENTION_MASK_BOOLEAN) {
    (one_in(d, 2) ? add_weight : add_broadcast_weight)(d, "mask", PML_INT32, scores,
                                                       with_specials(d, WHOLE(0, 1), 8));
  } else if (type == PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_END_START) {
    double bounds[2 * 3];
    for (uint32_t b = 0; b < batch; b++) {
      bounds[b] = between(d, 1, scores.sizes[3] + 1);
      bounds[batch + b] = between(d, 0, (uint32_t)bounds[b] - 1);
    }
    add_weight(d, "mask", PML_INT32, SHAPE(2, batch), literals(d, 2 * batch, bounds));
  } else if (type != PML_MULTIHEAD_ATTENTION_MASK_NONE) {
    bool short_form = type == PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_LENGTH;
    add_weight(d, "mask", PML_INT32,
               with_leading_ones(d, SHAPE(short_form ? batch : 3 * batch + 2)),
               WHOLE(1, scores.sizes[3] + 1));
  }
}

void multihead_attention_recipe(draft *d) {
  heads h = add_parts(d);
  set(d, "head_count", h.query_heads);
  set(d, "query_head_count", h.query_heads);
  set(d, "key_value_head_count", h.key_heads);
  set(d, "scale", 1 / sqrt(h.width));
  uint32_t hidden = (h.query_heads + h.key_heads) * h.width + h.key_heads * h.value_width;
  if (one_in(d, 2))
    add_weight(d, "bias", d->type, with_leading_ones(d, SHAPE(hidden)), UNIFORM(-1, 1));
  uint32_t keys = add_past(d, &h);
  shape scores = SHAPE(h.batch, h.query_heads, h.queries, keys);
  add_mask(d, scores);
  if (unusual(d, 3))
    (one_in(d, 2) ? add_weight : add_broadcast_weight)(d, "relative_position_bias", d->type, scores,
                                                       UNIFORM(-2, 2));
  add_output(d, "output", d->type,
             with_leading_ones(d, SHAPE(h.batch, h.queries, h.query_heads * h.value_width)));
  if (one_in(d, 2))
    add_output(d, "output_present_key", d->type, SHAPE(h.batch, h.key_heads, keys, h.width));
  if (one_in(d, 2))
    add_output(d, "output_present_value", d->type,
               SHAPE(h.batch, h.key_heads, keys, h.value_width));
}
