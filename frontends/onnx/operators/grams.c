/* TfIdfVectorizer on integers, which compares each window of the input with each known n-gram. */
#include "frontends/onnx/operators/rules.h"

/* How often each of `grams` {gram, length} occurs in each row of `x`, with its items `step` apart.
 */
static operand *count_grams(mapper *m, operand *x, operand *grams, uint32_t step) {
  uint32_t length = grams->shape.sizes[1], windows = x->shape.sizes[1] - (length - 1) * step;
  operand *matches = NULL;
  for (uint32_t i = 0; i < length; i++) {
    operand *equal =
        binary(m, OP(LOGICAL_EQUALS), insert_axis(m, slice(m, x, 1, i * step, windows), 1),
               slice(m, grams, 1, i, 1));
    matches = matches ? binary(m, OP(LOGICAL_AND), matches, equal) : equal;
  }
  return drop_axes(m, reduce(m, PML_REDUCE_SUM, cast(m, matches, PML_FLOAT32), AXIS(2)), AXIS(2));
}

/* {row, gram} for the whole pool, and a last column of zeros. */
static operand *count_pool(mapper *m, operand *x) {
  integers pool = required_integers(m, "pool_int64s", PML_NONE);
  integers starts = required_integers(m, "ngram_counts", PML_NONE);
  uint32_t shortest = attribute_positive(m, "min_gram_length", 0);
  uint32_t longest = attribute_positive(m, "max_gram_length", 0), rows = x->shape.sizes[0];
  int64_t skips = attribute_int(m, "max_skip_count", 0);
  operand **parts = NEW(m, operand *, starts.count + 1);
  for (uint32_t i = 0, length = 1; i < starts.count; i++, length++) {
    int64_t start = starts.items[i],
            end = length < starts.count ? starts.items[length] : pool.count;
    REQUIRE(m, start >= 0 && start <= end && end <= pool.count && (end - start) % length == 0,
            "'ngram_counts' does not divide the pool");
    operand *grams =
        constant(m, PML_INT64, DIMS((uint32_t)(end - start) / length, length), pool.items + start);
    parts[i] = filled(m, PML_FLOAT32, DIMS(rows, grams->shape.sizes[0]), 0);
    if (length < shortest || length > longest) continue;
    for (int64_t skip = 0; skip <= (length > 1 ? skips : 0) && i * (skip + 1) < x->shape.sizes[1];
         skip++)
      parts[i] = binary(m, OP(ADD), parts[i], count_grams(m, x, grams, (uint32_t)skip + 1));
  }
  parts[starts.count] = filled(m, PML_FLOAT32, DIMS(rows, 1), 0);
  return join(m, 1, starts.count + 1, parts);
}

RULE(map_tf_idf) {
  enum { TF, IDF, TF_IDF };
  operand *given = input_of_rank(m, 0, 1, 2);
  operand *counts = count_pool(m, cast(m, to_rank(m, given, 2), PML_INT64));
  integers places = required_integers(m, "ngram_indexes", PML_NONE);
  REQUIRE(m, places.count + 1 == counts->shape.sizes[1], "'ngram_indexes' does not fit the pool");
  uint32_t width = 0;
  for (uint32_t i = 0; i < places.count; i++)
    width = MAX(width, checked_size(m, checked_size(m, places.items[i]) + INT64_C(1)));
  uint32_t *sources = NEW(m, uint32_t, width);
  for (uint32_t i = 0; i < width; i++) sources[i] = places.count;
  for (uint32_t i = 0; i < places.count; i++) {
    if (sources[places.items[i]] != places.count) UNSUPPORTED(m, "an output that n-grams share");
    sources[places.items[i]] = i;
  }
  counts = gather(m, counts, 1, constant(m, PML_UINT32, DIMS(width), sources));
  uint32_t mode = attribute_choice(m, "mode");
  if (mode == IDF) counts = with_scalar(m, OP(MIN), counts, 1);
  const onnx_attribute *weights = attribute_of_kind(m, "weights", ONNX_FLOATS);
  if (mode != TF && weights && weights->count)
    counts = binary(m, OP(MULTIPLY), counts,
                    constant(m, PML_FLOAT32, DIMS(weights->count), weights->reals));
  return drop_axes(m, counts, given->shape.rank == 1 ? AXIS(0) : 0);
}

const onnx_rule gram_rules[] = {
    {"TfIdfVectorizer", 9, 9, "X",
     "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF ngram_counts ngram_indexes "
     "pool_int64s weights",
     map_tf_idf},
    {NULL},
};
