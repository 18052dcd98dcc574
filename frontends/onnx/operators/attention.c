#include <math.h>

#include "frontends/onnx/mapping/attend.h"
#include "frontends/onnx/operators/rules.h"

/* Rank 3 has the heads side by side on its last axis. */
static operand *input_heads(mapper *m, uint32_t slot, const char *head_count) {
  operand *x = input_of_rank(m, slot, 3, ATTENTION_RANK);
  if (x->shape.rank == 3) return split_heads(m, x, attribute_positive(m, head_count, 0));
  require_exact(m, x->shape, AXIS(HEAD) | AXIS(FEATURE));
  int64_t stated = attribute_int(m, head_count, 0);
  REQUIRE(m, !stated || stated == x->shape.sizes[HEAD], "'%s' differs from input %u's %u heads",
          head_count, slot, x->shape.sizes[HEAD]);
  return x;
}

static operand *like_first_input(mapper *m, operand *x) {
  return input_at(m, 0)->shape.rank == ATTENTION_RANK ? x : merge_heads(m, x);
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* The keys or values after their past, which is also an output. */
static operand *present(mapper *m, uint32_t slot, uint32_t past_slot) {
  operand *x = input_heads(m, slot, "kv_num_heads");
  if (optional_input(m, past_slot))
    x = join(m, TOKEN, OPERANDS(input_of_rank(m, past_slot, ATTENTION_RANK, ATTENTION_RANK), x));
  set_output(m, slot, x);
  return x;
}

static operand *given_mask(mapper *m, element_type type, true_length keys) {
  operand *mask = optional_input(m, MASK);
  if (!mask) return NULL;
  mask = mask->type == BOOLEAN ? bias_allowing(m, mask, type, -INFINITY) : cast(m, mask, type);
  return extend_to(m, to_rank(m, mask, ATTENTION_RANK), FEATURE, keys, -INFINITY);
}

static int64_t window_size(mapper *m, const char *name) {
  int64_t size = attribute_int(m, name, UNLIMITED);
  REQUIRE(m, size >= UNLIMITED, "attribute '%s' is below -1", name);
  return MIN(size, UINT32_MAX);
}

static void place_queries(mapper *m, attention *parts, true_length keys) {
  operand *past = optional_input(m, PAST_KEY), *counts = optional_input(m, KEY_COUNTS);
  if (past) parts->query_offsets = length_scalar(m, PML_INT32, length_along(m, past->shape, TOKEN));
  if (!counts) return;
  in_range(m, "key count", counts, (index_range){EXACTLY(0), keys});
  parts->key_counts = align_at(m, counts, BATCH, ATTENTION_RANK);
  true_length queries = length_along(m, parts->query->shape, TOKEN);
  if (!past)
    parts->query_offsets =
        binary(m, OP(SUBTRACT), parts->key_counts, length_scalar(m, counts->type, queries));
}

/* Zeroes the rows of the queries that see no key. Under a causal mask alone there are none. */
static operand *zero_blind_rows(mapper *m, const attention *parts, operand *x) {
  if (!parts->mask && !parts->key_counts && parts->left_window == UNLIMITED) return x;
  operand *best = reduce(m, PML_REDUCE_MAX, attention_bias(m, parts), AXIS(FEATURE));
  return where(m, with_scalar(m, OP(LOGICAL_EQUALS), best, -INFINITY), scalar_of(m, x->type, 0), x);
}

FLEXIBLE_RULE(map_attention) {
  enum { STAGE_OUTPUT = 3 };
  REQUIRE(m, !optional_input(m, PAST_KEY) == !optional_input(m, PAST_VALUE),
          "it needs both past keys and past values, or neither");
  attention parts = {input_heads(m, QUERY, "q_num_heads")};
  parts.key = present(m, KEY, PAST_KEY);
  parts.value = present(m, VALUE, PAST_VALUE);
  true_length keys = length_along(m, parts.key->shape, TOKEN);
  parts.mask = given_mask(m, parts.query->type, keys);
  place_queries(m, &parts, keys);
  parts.scale = attribute_float(m, "scale", (float)(1 / sqrt(parts.query->shape.sizes[FEATURE])));
  parts.soft_cap = fmaxf(attribute_float(m, "softcap", 0), 0);
  parts.left_window = window_size(m, "left_window_size");
  parts.right_window = window_size(m, "right_window_size");
  if (attribute_int(m, "is_causal", 0)) parts.right_window = 0;
  parts.softmax_type = attribute_type(m, "softmax_precision", parts.query->type);
  if (!output_is_used(m, STAGE_OUTPUT))
    return like_first_input(m, zero_blind_rows(m, &parts, attend(m, parts)));
  operand *stages[STAGE_COUNT], *result = attend_in_stages(m, parts, stages);
  stages[WEIGHTS] = zero_blind_rows(m, &parts, stages[WEIGHTS]);
  set_output(m, STAGE_OUTPUT, stages[attribute_int(m, "qk_matmul_output_mode", SCALED)]);
  return like_first_input(m, zero_blind_rows(m, &parts, result));
}

/* The cosines or sines of each token, as {batch, 1, token, pair}. */
static operand *rotation_table(mapper *m, uint32_t slot) {
  operand *table = input_of_rank(m, slot, 2, 3), *places = optional_input(m, 3);
  if (places) {
    index_range rows = {EXACTLY(0), minus(m, length_along(m, table->shape, 0), EXACTLY(1))};
    table = gather(m, table, 0, in_range(m, "position", places, rows));
  }
  return insert_axis(m, to_rank(m, table, 3), HEAD);
}

FLEXIBLE_RULE(map_rotary_embedding) {
  operand *x = input_heads(m, 0, "num_heads");
  operand *cosine = rotation_table(m, 1), *sine = rotation_table(m, 2);
  uint32_t width = checked_size(m, attribute_int(m, "rotary_embedding_dim", 0));
  return like_first_input(m, rotate(m, x, cosine, sine, width ? width : x->shape.sizes[FEATURE],
                                    attribute_int(m, "interleaved", 0)));
}

const onnx_rule attention_rules[] = {
    {"Attention", 23, 25, "Q K V attn_mask past_key past_value nonpad_kv_seqlen@24",
     "is_causal=0|1 kv_num_heads left_window_size@25 q_num_heads qk_matmul_output_mode=0|1|2|"
     "3 right_window_size@25 scale softcap softmax_precision=TYPE",
     map_attention},
    {"RotaryEmbedding", 23, 23, "X cos_cache sin_cache position_ids",
     "interleaved=0|1 num_heads rotary_embedding_dim", map_rotary_embedding},
    {NULL},
};
