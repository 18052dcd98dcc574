/* The attention of ONNX Runtime's own domain, as its model builder and its optimizers write it. */
#include <math.h>

#include "frontends/onnx/mapping/attend.h"
#include "frontends/onnx/operators/integer.h"
#include "frontends/onnx/operators/rules.h"

static attention plain_attention(mapper *m, operand *query, operand *key, operand *value) {
  float scale = attribute_float(m, "scale", 0);
  return (attention){query,
                     key,
                     value,
                     .scale = scale ? scale : 1 / sqrt(query->shape.sizes[FEATURE]),
                     .left_window = UNLIMITED,
                     .right_window = UNLIMITED};
}

/* A table's rows at `places`, which are {batch or 1, token}, as {batch or 1, 1, token, pair}. */
static operand *table_rows(mapper *m, uint32_t slot, operand *places) {
  return insert_axis(m, gather(m, input_of_rank(m, slot, 2, 2), 0, places), HEAD);
}

static operand *checked_places(mapper *m, operand *places, uint32_t table_slot) {
  const operand *table = input_of_rank(m, table_slot, 2, 2);
  require_exact(m, table->shape, ALL_AXES);
  return in_range(m, "position", places, up_to(table->shape.sizes[0] - 1LL));
}

/* start, start + 1 and so on for the tokens of `x`, where `starts` are {batch or 1, 1}. */
static operand *places_from(mapper *m, operand *starts, const operand *x) {
  operand *steps = drop_axes(m, positions_along(m, x->shape, TOKEN), AXIS(HEAD) | AXIS(FEATURE));
  return binary(m, OP(ADD), steps, cast(m, starts, PML_INT64));
}

FLEXIBLE_RULE(map_rotary_embedding) {
  enum { INPUT, PLACES, COSINE, SINE };
  operand *given = input_of_rank(m, INPUT, 3, ATTENTION_RANK), *x = given;
  operand *places = input_of_rank(m, PLACES, 0, 2);
  uint32_t pairs = input_of_rank(m, COSINE, 2, 2)->shape.sizes[1];
  uint32_t width = checked_size(m, attribute_int(m, "rotary_embedding_dim", 0));
  if (given->shape.rank == 3) {
    uint32_t heads = checked_size(m, attribute_int(m, "num_heads", 0));
    if (!width) heads = given->shape.sizes[2] / MAX(2 * pairs, 1);
    REQUIRE(m, heads, "it needs 'num_heads'");
    x = split_heads(m, x, heads);
  }
  if (places->shape.rank < 2) places = places_from(m, reshape(m, places, DIMS(1, 1)), x);
  places = checked_places(m, places, COSINE);
  if (!width) width = x->shape.sizes[FEATURE];
  x = rotate(m, x, slice(m, table_rows(m, COSINE, places), FEATURE, 0, width / 2),
             slice(m, table_rows(m, SINE, places), FEATURE, 0, width / 2), width,
             attribute_int(m, "interleaved", 0));
  return given->shape.rank == 3 ? merge_heads(m, x) : x;
}

enum { QUERY, KEY, VALUE };

/* An input of rank 5 is {batch, token, head, part, feature}, and holds the later inputs too. */
static operand *unstacked(mapper *m, uint32_t slot) {
  for (uint32_t holder = QUERY; holder <= MIN(slot, KEY); holder++) {
    operand *x = input_of_rank(m, holder, 3, 5);
    if (x->shape.rank != 5) continue;
    require_exact(m, x->shape, AXES_FROM(2, 5));
    REQUIRE(m, x->shape.sizes[3] == 3 - holder, "'%s' must stack %u parts", input_name(m, holder),
            3 - holder);
    x = slice(m, x, 3, slot - holder, 1);
    return reshape(m, x, DIMS(x->shape.sizes[0], x->shape.sizes[1], dims_product(x->shape, 2, 5)));
  }
  return input_of_rank(m, slot, 3, 3 + (slot != QUERY));
}

/* Keys and values of rank 4 are past their projection, and take no bias. */
static operand *projection(mapper *m, uint32_t slot, operand *bias, uint32_t *bias_start) {
  operand *x = unstacked(m, slot);
  if (x->shape.rank == ATTENTION_RANK) return x;
  uint32_t width = x->shape.sizes[2];
  if (bias) x = binary(m, OP(ADD), x, slice(m, bias, 0, *bias_start, width));
  *bias_start += width;
  return split_heads(m, x, attribute_positive(m, "num_heads", 0));
}

static operand *keys_that(mapper *m, pml_operator_type compare, operand *limits,
                          const attention *parts) {
  operand *places = move_axis(m, positions_along(m, parts->key->shape, TOKEN), TOKEN, FEATURE);
  return binary(m, compare, places, align_at(m, cast(m, limits, PML_INT64), BATCH, ATTENTION_RANK));
}

/* It lists where each sequence's keys end, and perhaps then where they start. Or it marks them with
 * 1, for all queries or for each. */
static operand *padding_bias(mapper *m, operand *mask, const attention *parts) {
  operand *allowed;
  dims queries = parts->query->shape;
  if (mask->shape.rank == 1 &&
      length_along(m, mask->shape, 0).now == 2 * length_along(m, queries, BATCH).now) {
    require_exact(m, queries, AXIS(BATCH));
    uint32_t batch = queries.sizes[BATCH];
    operand *begun =
        keys_that(m, OP(LOGICAL_GREATER_THAN_OR_EQUAL), slice(m, mask, 0, batch, batch), parts);
    allowed = binary(m, OP(LOGICAL_AND), begun,
                     keys_that(m, OP(LOGICAL_LESS_THAN), slice(m, mask, 0, 0, batch), parts));
  } else if (mask->shape.rank == 1) {
    allowed = keys_that(m, OP(LOGICAL_LESS_THAN), mask, parts);
  } else {
    allowed = with_scalar(m, OP(LOGICAL_GREATER_THAN), mask, 0);
    while (allowed->shape.rank < ATTENTION_RANK) allowed = insert_axis(m, allowed, HEAD);
  }
  return bias_allowing(m, allowed, parts->query->type,
                       attribute_float(m, "mask_filter_value", -10000));
}

/* Puts the keys and values of earlier tokens in front. */
static void join_past(mapper *m, attention *parts, operand *keys, operand *values) {
  parts->query_offsets = length_scalar(m, PML_INT32, length_along(m, keys->shape, TOKEN));
  parts->key = join(m, TOKEN, OPERANDS(keys, parts->key));
  parts->value = join(m, TOKEN, OPERANDS(values, parts->value));
}

static operand *attend_masked(mapper *m, attention parts, uint32_t padding_slot, operand *bias) {
  if (attribute_int(m, "unidirectional", 0)) parts.right_window = 0;
  parts.mask = bias;
  if (optional_input(m, padding_slot)) {
    operand *padding = padding_bias(m, input_of_rank(m, padding_slot, 1, 3), &parts);
    parts.mask = bias ? binary(m, OP(ADD), bias, padding) : padding;
  }
  return merge_heads(m, attend(m, parts));
}

FLEXIBLE_RULE(map_multihead_attention) {
  enum { BIAS = 3, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE };
  operand *bias = optional_input(m, BIAS) ? input_of_rank(m, BIAS, 1, 1) : NULL, *heads[3];
  uint32_t bias_start = 0;
  for (uint32_t slot = QUERY; slot <= VALUE; slot++)
    heads[slot] = projection(m, slot, bias, &bias_start);
  attention parts = plain_attention(m, heads[QUERY], heads[KEY], heads[VALUE]);
  if (optional_input(m, PAST_KEY))
    join_past(m, &parts, input_of_rank(m, PAST_KEY, ATTENTION_RANK, ATTENTION_RANK),
              input_of_rank(m, PAST_VALUE, ATTENTION_RANK, ATTENTION_RANK));
  set_output(m, KEY, parts.key);
  set_output(m, VALUE, parts.value);
  return attend_masked(m, parts, PADDING, optional_input(m, SCORE_BIAS));
}

/* `rows` hold each token's query, key and value. The past and the present stack keys on values. */
static attention from_one_projection(mapper *m, operand *rows, uint32_t past_slot) {
  require_exact(m, rows->shape, AXIS(2));
  uint32_t width = rows->shape.sizes[2], start = 0;
  dims widths = dims_from(m, optional_integers(m, "qkv_hidden_sizes", PML_NONE));
  if (!widths.rank) widths = DIMS(width / 3, width / 3, width / 3);
  REQUIRE(
      m, widths.rank == 3 && (uint64_t)widths.sizes[0] + widths.sizes[1] + widths.sizes[2] == width,
      "the %u columns of '%s' do not divide into queries, keys and values", width,
      input_name(m, 1));
  operand *heads[3];
  for (uint32_t i = QUERY; i <= VALUE; start += widths.sizes[i++])
    heads[i] = split_heads(m, slice(m, rows, 2, start, widths.sizes[i]),
                           attribute_positive(m, "num_heads", 0));
  attention parts = plain_attention(m, heads[QUERY], heads[KEY], heads[VALUE]);
  if (optional_input(m, past_slot)) {
    operand *past = input_of_rank(m, past_slot, 5, 5), *keys = slice(m, past, 0, 0, 1);
    join_past(m, &parts, drop_axes(m, keys, AXIS(0)),
              drop_axes(m, slice(m, past, 0, 1, 1), AXIS(0)));
  }
  if (output_is_used(m, 1))
    set_output(m, 1,
               join(m, 0, OPERANDS(insert_axis(m, parts.key, 0), insert_axis(m, parts.value, 0))));
  return parts;
}

FLEXIBLE_RULE(map_projected_attention) {
  enum { INPUT, MATRIX, BIAS, PADDING, PAST, SCORE_BIAS };
  operand *x = input_of_rank(m, INPUT, 3, 3);
  operand *rows = map_as(m, (stand_in){"MatMul"}, OPERANDS(x, input_of_rank(m, MATRIX, 2, 2)))[0];
  return attend_masked(m, from_one_projection(m, plus_input(m, rows, BIAS), PAST), PADDING,
                       optional_input(m, SCORE_BIAS));
}

FLEXIBLE_RULE(map_quantized_attention) {
  enum { INPUT, MATRIX, BIAS, INPUT_SCALE, WEIGHT_SCALE, PADDING, INPUT_ZERO, WEIGHT_ZERO, PAST };
  quantized x = read_quantized(m, input_of_rank(m, INPUT, 3, 3),
                               (parameter_slots){INPUT_SCALE, INPUT_ZERO, 1});
  quantized weights = read_quantized(m, input_of_rank(m, MATRIX, 2, 2),
                                     (parameter_slots){WEIGHT_SCALE, WEIGHT_ZERO, 1});
  operand *rows = plus_input(m, scaled_matmul(m, x, weights), BIAS);
  return attend_masked(m, from_one_projection(m, rows, PAST), PADDING, NULL);
}

enum { CACHE = 3, LAST_PLACES = 5, TOTAL, COSINES, SINES, PLACES, SCORE_BIAS, NORM_WEIGHT = 14 };

static void split_grouped_heads(mapper *m, operand *out_heads[3]) {
  uint32_t heads = attribute_positive(m, "num_heads", 0);
  uint32_t groups = attribute_positive(m, "kv_num_heads", 0);
  operand *packed = NULL;
  if (!optional_input(m, KEY))
    packed = split_heads(m, input_of_rank(m, QUERY, 3, 3), checked_size(m, heads + 2LL * groups));
  for (uint32_t slot = QUERY, first = 0; slot <= VALUE; slot++) {
    uint32_t count = slot == QUERY ? heads : groups;
    out_heads[slot] = packed ? slice(m, packed, HEAD, first, count)
                             : split_heads(m, input_of_rank(m, slot, 3, 3), count);
    first += count;
  }
  static const char *const epsilons[] = {"q_norm_epsilon", "k_norm_epsilon"};
  for (uint32_t slot = QUERY; slot <= KEY && optional_input(m, NORM_WEIGHT); slot++)
    out_heads[slot] = standardize(
        m, out_heads[slot], AXIS(FEATURE), false,
        attribute_float(m, epsilons[slot], attribute_float(m, "qk_norm_epsilon", 1e-6f)),
        to_rank(m, input_at(m, NORM_WEIGHT + slot), ATTENTION_RANK), NULL);
}

/* The input whose rows' sums, less 1, the last positions are, as the model builder has it. */
static const operand *summed_mask(mapper *m, operand *lasts) {
  if (made_from(lasts, "Cast", 0)) lasts = made_from(lasts, "Cast", 0);
  const operand *sums = made_from(lasts, "Sub", 0), *one = made_from(lasts, "Sub", 1);
  const operand *mask = made_from(sums, "ReduceSum", 0), *axes = made_from(sums, "ReduceSum", 1);
  if (!mask || !axes || mask->type != PML_INT64 || mask->shape.rank != 2 ||
      !is_whole_input(m, mask))
    return NULL;
  return one->data && count_of(one) == 1 && integer_at(one, 0) == 1 && count_of(axes) == 1 &&
                 (integer_at(axes, 0) == 1 || integer_at(axes, 0) == -1)
             ? mask
             : NULL;
}

/* Whether the new rows of every sequence go straight after the past, so that the cache can grow in
 * place. The host tells that from the mask or, where they are few, from the last positions. */
static bool only_appends(mapper *m, true_length total, true_length after_past) {
  operand *lasts = input_at(m, LAST_PLACES);
  if (!holds(m, combine(m, OP(LOGICAL_EQUALS), total, after_past)) || !m->is_all_ones) return false;
  const operand *mask = summed_mask(m, lasts);
  if (mask)
    return holds(m, combine(m, OP(LOGICAL_EQUALS), length_along(m, mask->shape, 1), total)) &&
           m->is_all_ones(m, mask->input);
  if (volume_along(m, lasts->shape, ALL_AXES).now > ELEMENT_LIMIT) return false;
  known_or_lengths(m, lasts);
  for (uint32_t i = 0; i < count_of(lasts); i++)
    if (!holds(m, combine(m, OP(LOGICAL_EQUALS), plus(m, length_at(lasts, i), EXACTLY(1)), total)))
      return false;
  return true;
}

static operand *first_rows(mapper *m, operand *cache, operand *counts) {
  operand *kept = binary(m, OP(LOGICAL_LESS_THAN), positions_along(m, cache->shape, TOKEN), counts);
  return where(m, kept, cache, scalar_of(m, cache->type, 0));
}

/* Each sequence's rows go to its own start in a cache of `total` rows or more. If the cache has to
 * grow, zeros follow them. One that has room keeps its other rows, and may be updated in place. */
static operand *write_rows(mapper *m, operand *past, operand *rows, operand *starts,
                           true_length total) {
  require_exact(m, rows->shape, AXIS(TOKEN));
  true_length missing = minus(m, total, past ? length_along(m, past->shape, TOKEN) : EXACTLY(0));
  bool has_room = past && at_most(m, missing, EXACTLY(0));
  if (has_room) {
    require_exact(m, past->shape, ALL_AXES);
  } else {
    dims shape = dims_sized(rows->shape, TOKEN, size_for(m, missing, INT64_MAX));
    if (holds(m, combine(m, OP(LOGICAL_EQUALS), missing, EXACTLY(rows->shape.sizes[TOKEN]))))
      shape = rows->shape;
    operand *room = filled(m, rows->type, shape, 0);
    past = past ? join(m, TOKEN, OPERANDS(past, room)) : room;
    past = first_rows(m, past, starts);
  }
  operand *places =
      broadcast(m, binary(m, OP(ADD), positions_along(m, rows->shape, TOKEN), starts), rows->shape);
  for (int pass = 0; pass < 2; pass++) {
    agree(m, &past, BATCH, &places, BATCH);
    agree(m, &past, BATCH, &rows, BATCH);
  }
  pml_scatter_elements_desc desc = {.axis = TOKEN};
  operand *result = emit(m, PML_OPERATOR_SCATTER_ELEMENTS, &desc, past->type, past->shape,
                         OPERANDS(past, places, rows));
  if (has_room && count_of(rows) && is_whole_input(m, past)) {
    result->replaces = past;
    result->overwrites = true;
  }
  return result;
}

/* Where each sequence's new rows start, as {batch, 1, 1, 1}. A first prompt is padded on the right.
 */
static operand *row_starts(mapper *m, attention *parts, true_length total) {
  true_length rows = length_along(m, parts->query->shape, TOKEN);
  operand *lasts = input_at(m, LAST_PLACES);
  bool is_first_prompt = holds(m, combine(m, OP(LOGICAL_EQUALS), total, rows));
  index_range range = {is_first_prompt ? EXACTLY(0) : minus(m, rows, EXACTLY(1)),
                       minus(m, total, EXACTLY(1))};
  lasts = cast(m, in_range(m, "last position", lasts, range), PML_INT64);
  parts->key_counts = with_scalar(m, OP(ADD), reshape(m, lasts, DIMS(count_of(lasts), 1, 1, 1)), 1);
  if (is_first_prompt) return filled(m, PML_INT64, DIMS(1, 1, 1, 1), 0);
  return binary(m, OP(SUBTRACT), parts->key_counts, length_scalar(m, PML_INT64, rows));
}

static void rotate_heads(mapper *m, attention *parts, true_length total) {
  operand *places = optional_input(m, PLACES);
  if (places) {
    places = input_of_rank(m, PLACES, 2, 2);
    /* Of a first prompt's positions, only the very first counts. */
    if (same_length(m, total, length_along(m, parts->query->shape, TOKEN)))
      places = places_from(m, gather(m, gather(m, places, 0, positions(m, 1)), 1, positions(m, 1)),
                           parts->query);
    places = checked_places(m, places, COSINES);
  } else {
    checked_places(m, length_scalar(m, PML_INT64, minus(m, total, EXACTLY(1))), COSINES);
    operand *starts = parts->query_offsets;
    places = places_from(m, reshape(m, starts, DIMS(count_of(starts), 1)), parts->query);
  }
  operand *cosine = table_rows(m, COSINES, places), *sine = table_rows(m, SINES, places);
  uint32_t width = checked_size(m, 2LL * cosine->shape.sizes[FEATURE]);
  bool interleaved = attribute_int(m, "rotary_interleaved", 0);
  parts->query = rotate(m, parts->query, cosine, sine, width, interleaved);
  parts->key = rotate(m, parts->key, cosine, sine, width, interleaved);
}

FLEXIBLE_RULE(map_group_query_attention) {
  operand *heads[3], *past[2] = {0};
  REQUIRE(m, count_of(input_at(m, TOTAL)) == 1, "'total_sequence_length' must be one number");
  true_length total = length_at(known_or_lengths(m, input_at(m, TOTAL)), 0);
  split_grouped_heads(m, heads);
  attention parts = plain_attention(m, heads[QUERY], heads[KEY], heads[VALUE]);
  for (uint32_t i = 0; i < 2 && optional_input(m, CACHE); i++)
    past[i] = input_of_rank(m, CACHE + i, ATTENTION_RANK, ATTENTION_RANK);
  true_length start = past[0] ? length_along(m, past[0]->shape, TOKEN) : EXACTLY(0);
  true_length rows = length_along(m, parts.key->shape, TOKEN);
  REQUIRE(m, at_most(m, rows, total), "'total_sequence_length' is below the number of new tokens");
  bool appends = only_appends(m, total, plus(m, start, rows));
  parts.query_offsets = appends ? length_scalar(m, PML_INT32, start) : row_starts(m, &parts, total);
  if (attribute_int(m, "do_rotary", 0)) rotate_heads(m, &parts, total);
  operand **cached[] = {&parts.key, &parts.value};
  for (uint32_t i = 0; i < 2; i++) {
    if (!appends)
      *cached[i] = write_rows(m, past[i], *cached[i], parts.query_offsets, total);
    else if (past[i])
      *cached[i] = join(m, TOKEN, OPERANDS(past[i], *cached[i]));
    set_output(m, KEY + i, *cached[i]);
  }
  int64_t window = attribute_int(m, "local_window_size", UNLIMITED);
  REQUIRE(m, window > 0 || window == UNLIMITED, "'local_window_size' must be positive, or -1");
  parts.left_window = window > 0 ? window - 1 : UNLIMITED;
  parts.right_window = attribute_int(m, "causal", 1) ? 0 : UNLIMITED;
  parts.soft_cap = attribute_float(m, "softcap", 0);
  if (optional_input(m, SCORE_BIAS))
    parts.mask = extend_to(m, input_of_rank(m, SCORE_BIAS, ATTENTION_RANK, ATTENTION_RANK), FEATURE,
                           length_along(m, parts.key->shape, TOKEN), 0);
  operand *result = attend_at_once(m, parts), *stages[STAGE_COUNT];
  /* Separate products would meet the unused rows of a cache, which may hold anything. */
  for (uint32_t i = 0; i < 2 && !result && !appends; i++)
    *cached[i] = first_rows(m, *cached[i], parts.key_counts);
  return merge_heads(m, result ? result : attend_in_stages(m, parts, stages));
}

#define PROJECTED                                                                                  \
  "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 scale unidirectional=0|1"

const onnx_rule microsoft_rules[] = {
    {"com.microsoft.Attention", 1, 1, "input weights bias mask_index past attention_bias",
     PROJECTED " qkv_hidden_sizes", map_projected_attention},
    {"com.microsoft.GroupQueryAttention", 1, 1,
     "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache "
     "position_ids attention_bias - - - q_norm_weight k_norm_weight",
     "causal=0|1 do_rotary=0|1 k_norm_epsilon k_quant_type=NONE kv_num_heads local_window_size "
     "num_heads q_norm_epsilon qk_norm_epsilon qk_output=0 rotary_interleaved=0|1 scale "
     "sliding_window_cache=0 smooth_softmax=-1|0 softcap v_quant_type=NONE",
     map_group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1,
     "query key value bias key_padding_mask attention_bias past_key past_value",
     "mask_filter_value num_heads scale unidirectional=0|1", map_multihead_attention},
    {"com.microsoft.QAttention", 1, 1,
     "input weight bias input_scale weight_scale mask_index input_zero_point weight_zero_point "
     "past",
     PROJECTED, map_quantized_attention},
    {"com.microsoft.RotaryEmbedding", 1, 1, "input position_ids cos_cache sin_cache",
     "interleaved=0|1 is_packed_batching=0 num_heads rotary_embedding_dim scale",
     map_rotary_embedding},
    {NULL},
};
