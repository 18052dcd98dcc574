#include <math.h>

#include "frontends/onnx/operators/rules.h"

/* Attention works on {batch, head, token, feature}. */
enum { BATCH, HEAD, TOKEN, FEATURE, RANK };

/* Rank 3 has the heads side by side on its last axis. */
static operand *split_heads(mapper *m, uint32_t slot, const char *head_count) {
  operand *x = input_of_rank(m, slot, 3, RANK);
  if (x->shape.rank == RANK) {
    int64_t stated = attribute_int(m, head_count, 0);
    REQUIRE(m, !stated || stated == x->shape.sizes[HEAD], "'%s' differs from input %u's %u heads",
            head_count, slot, x->shape.sizes[HEAD]);
    return x;
  }
  uint32_t heads = attribute_positive(m, head_count, 0);
  const uint32_t *sizes = x->shape.sizes;
  return move_axis(m, reshape(m, x, DIMS(sizes[0], sizes[1], heads, sizes[2] / heads)), 2, HEAD);
}

/* The inverse of split_heads for the first input. */
static operand *merge_heads(mapper *m, operand *x) {
  if (input_at(m, 0)->shape.rank == RANK) return x;
  const uint32_t *sizes = x->shape.sizes;
  return reshape(m, move_axis(m, x, HEAD, 2),
                 DIMS(sizes[BATCH], sizes[TOKEN], sizes[HEAD] * sizes[FEATURE]));
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* The keys or values after their past, which is also an output, repeated to serve every head. */
static operand *present(mapper *m, uint32_t slot, uint32_t past_slot, uint32_t heads) {
  operand *x = split_heads(m, slot, "kv_num_heads");
  if (optional_input(m, past_slot))
    x = join(m, TOKEN, OPERANDS(input_of_rank(m, past_slot, RANK, RANK), x));
  set_output(m, slot, x);
  uint32_t own = x->shape.sizes[HEAD];
  if (own == heads || own == 1) return x;
  REQUIRE(m, own && heads % own == 0, "%u heads cannot serve %u", own, heads);
  operand *groups = insert_axis(m, x, HEAD + 1);
  groups = broadcast(m, groups, dims_with(groups->shape, HEAD + 1, heads / own));
  return reshape(m, groups, dims_with(x->shape, HEAD, heads));
}

static operand *bias_allowing(mapper *m, operand *allowed, element_type type) {
  return where(m, allowed, scalar_of(m, type, 0), scalar_of(m, type, -INFINITY));
}

static operand *add_to(mapper *m, operand *sum, operand *term) {
  return sum ? binary(m, OP(ADD), sum, term) : term;
}

static operand *given_mask(mapper *m, element_type type, uint32_t keys) {
  operand *bias = to_rank(m, optional_input(m, MASK), RANK);
  if (!bias) return NULL;
  bias = bias->type == BOOLEAN ? bias_allowing(m, bias, type) : cast(m, bias, type);
  int64_t before[RANK] = {0}, after[RANK] = {[3] = MAX((int64_t)keys - bias->shape.sizes[3], 0)};
  return pad(m, bias, before, after, PML_PADDING_CONSTANT, scalar_of(m, type, -INFINITY));
}

/* How many keys a query sees on one side of its own place, or -1 for all. */
static int64_t window_size(mapper *m, const char *name) {
  int64_t size = attribute_int(m, name, -1);
  REQUIRE(m, size >= -1, "attribute '%s' is below -1", name);
  return MIN(size, UINT32_MAX);
}

/* Narrows `allowed`, which may be null, to the keys that compare so with `limit`. */
static operand *restrict_keys(mapper *m, operand *allowed, uint32_t keys,
                              pml_operator_type comparison, operand *limit) {
  operand *passing = binary(m, comparison, positions(m, keys), limit);
  return allowed ? binary(m, OP(LOGICAL_AND), allowed, passing) : passing;
}

/* The keys that each query sees by its place, or null for all. */
static operand *visible_keys(mapper *m, uint32_t queries, uint32_t keys) {
  operand *past = optional_input(m, PAST_KEY), *counts = optional_input(m, KEY_COUNTS);
  operand *allowed = NULL, *offset = scalar_of(m, PML_INT64, past ? past->shape.sizes[TOKEN] : 0);
  if (counts) {
    counts = align_at(m, in_range(m, "key count", counts, up_to(keys)), BATCH, RANK);
    allowed = restrict_keys(m, NULL, keys, OP(LOGICAL_LESS_THAN), counts);
    if (!past) offset = with_scalar(m, OP(SUBTRACT), counts, queries);
  }
  int64_t left = window_size(m, "left_window_size"), right = window_size(m, "right_window_size");
  if (attribute_int(m, "is_causal", 0)) right = 0;
  operand *places = binary(m, OP(ADD), align_at(m, positions(m, queries), 0, 2), offset);
  if (left >= 0)
    allowed = restrict_keys(m, allowed, keys, OP(LOGICAL_GREATER_THAN_OR_EQUAL),
                            with_scalar(m, OP(SUBTRACT), places, (double)left));
  if (right >= 0)
    allowed = restrict_keys(m, allowed, keys, OP(LOGICAL_LESS_THAN_OR_EQUAL),
                            right ? with_scalar(m, OP(ADD), places, (double)right) : places);
  return allowed;
}

/* All the masks as one term to add to the scores, or null. */
static operand *attention_bias(mapper *m, const operand *scores) {
  uint32_t queries = scores->shape.sizes[2], keys = scores->shape.sizes[3];
  operand *bias = given_mask(m, scores->type, keys), *allowed = visible_keys(m, queries, keys);
  return allowed ? add_to(m, bias, bias_allowing(m, allowed, scores->type)) : bias;
}

/* Marks the queries that see no key. Null if there can be none, as under a causal mask alone. */
static operand *blind_queries(mapper *m, operand *bias) {
  if (!optional_input(m, MASK) && !optional_input(m, KEY_COUNTS) &&
      window_size(m, "left_window_size") < 0)
    return NULL;
  operand *best = reduce(m, PML_REDUCE_MAX, to_rank(m, bias, RANK), AXIS(3));
  return with_scalar(m, OP(LOGICAL_EQUALS), best, -INFINITY);
}

static operand *zero_where(mapper *m, operand *condition, operand *x) {
  return condition ? where(m, condition, scalar_of(m, x->type, 0), x) : x;
}

RULE(map_attention) {
  enum { SCALED, CAPPED, MASKED, WEIGHTS, STAGE_COUNT };
  operand *query = split_heads(m, QUERY, "q_num_heads"), *stages[STAGE_COUNT];
  REQUIRE(m, !optional_input(m, PAST_KEY) == !optional_input(m, PAST_VALUE),
          "it needs both past keys and past values, or neither");
  uint32_t heads = query->shape.sizes[HEAD];
  operand *key = present(m, KEY, PAST_KEY, heads), *value = present(m, VALUE, PAST_VALUE, heads);
  double scale = attribute_float(m, "scale", (float)(1 / sqrt(query->shape.sizes[FEATURE])));
  /* Float16 scores could overflow before they are scaled. */
  bool scales_first = query->type == PML_FLOAT16;
  if (scales_first) query = with_scalar(m, OP(MULTIPLY), query, scale);
  stages[SCALED] = matmul(m, query, move_axis(m, key, FEATURE, TOKEN));
  if (!scales_first) stages[SCALED] = with_scalar(m, OP(MULTIPLY), stages[SCALED], scale);
  operand *scores = stages[SCALED];
  float cap = attribute_float(m, "softcap", 0);
  if (cap > 0) {
    pml_activation_scaled_tanh_desc desc = {.alpha = cap, .beta = 1 / cap};
    scores = emit(m, ACTIVATION(SCALED_TANH), &desc, scores->type, scores->shape, OPERANDS(scores));
  }
  stages[CAPPED] = scores;
  operand *bias = attention_bias(m, scores), *blind = blind_queries(m, bias);
  stages[MASKED] = add_to(m, bias, scores);
  scores = cast(m, stages[MASKED], attribute_type(m, "softmax_precision", query->type));
  operand *weights = cast(m, softmax(m, ACTIVATION(SOFTMAX1), scores, AXIS(3)), query->type);
  stages[WEIGHTS] = zero_where(m, blind, weights);
  set_output(m, 3, stages[attribute_int(m, "qk_matmul_output_mode", SCALED)]);
  /* Zeroing the result, and not the weights, leaves the pattern that providers fuse. */
  operand *result = zero_where(m, blind, matmul(m, cast(m, weights, value->type), value));
  return merge_heads(m, cast(m, result, query->type));
}

/* The cosines or sines of each token, as {batch, 1, token, pair}. */
static operand *rotation_table(mapper *m, uint32_t slot) {
  operand *table = input_of_rank(m, slot, 2, 3);
  operand *places = optional_input(m, 3);
  if (places)
    table =
        gather(m, table, 0, in_range(m, "position", places, up_to(table->shape.sizes[0] - 1LL)));
  return insert_axis(m, to_rank(m, table, 3), HEAD);
}

RULE(map_rotary_embedding) {
  operand *x = split_heads(m, 0, "num_heads");
  operand *cosine = rotation_table(m, 1), *sine = rotation_table(m, 2);
  uint32_t width = x->shape.sizes[FEATURE];
  uint32_t rotated = checked_size(m, attribute_int(m, "rotary_embedding_dim", 0));
  if (!rotated) rotated = width;
  REQUIRE(m, rotated <= width && rotated % 2 == 0, "it cannot rotate %u features of %u", rotated,
          width);
  bool interleaved = attribute_int(m, "interleaved", 0);
  uint32_t pairs = rotated / 2, step = interleaved ? 2 : 1;
  operand *a = slice_every(m, x, FEATURE, 0, step, pairs);
  operand *b = slice_every(m, x, FEATURE, interleaved ? 1 : pairs, step, pairs);
  operand *real =
      binary(m, OP(SUBTRACT), binary(m, OP(MULTIPLY), a, cosine), binary(m, OP(MULTIPLY), b, sine));
  operand *imaginary =
      binary(m, OP(ADD), binary(m, OP(MULTIPLY), a, sine), binary(m, OP(MULTIPLY), b, cosine));
  uint32_t axis = interleaved ? RANK : FEATURE;
  operand *turned =
      join(m, axis, OPERANDS(insert_axis(m, real, axis), insert_axis(m, imaginary, axis)));
  turned = reshape(m, turned, dims_with(x->shape, FEATURE, rotated));
  operand *rest = slice(m, x, FEATURE, rotated, width - rotated);
  return merge_heads(m, join(m, FEATURE, OPERANDS(turned, rest)));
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
