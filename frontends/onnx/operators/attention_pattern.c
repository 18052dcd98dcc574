#include "frontends/onnx/operators/attention_pattern.h"

#include <math.h>
#include <string.h>

#include "frontends/onnx/mapping/attend.h"

/* Exports in 16 bits take the softmax in float32, as the operator does. */
static operand *before_widening(operand *x) {
  operand *given = made_from(x, "Cast", 0);
  return given && data_type_is_16_bit_float(given->type) && x->type == PML_FLOAT32 ? given : x;
}

static operand *before_narrowing(operand *x) {
  operand *given = made_from(x, "Cast", 0);
  return given && given->type == PML_FLOAT32 && data_type_is_16_bit_float(x->type) ? given : x;
}

static bool is_number(const operand *x, const operand *result, double *out_value) {
  if (!x || !x->data || count_of(x) != 1 || x->shape.rank > result->shape.rank) return false;
  *out_value = real_at(x, 0);
  return true;
}

/* Takes a constant factor off `x`. One far from 1 stays, since moving it could cause an overflow.
 */
static operand *unscaled(operand *x, double *scale) {
  operand *rest = NULL;
  double factor = 0;
  if (is_number(made_from(x, "Div", 1), x, &factor)) {
    rest = made_from(x, "Div", 0);
    factor = 1 / factor;
  }
  for (uint32_t side = 0; !rest && side < 2; side++)
    if (is_number(made_from(x, "Mul", side), x, &factor)) rest = made_from(x, "Mul", !side);
  if (!rest || rest->shape.rank != x->shape.rank || !(factor >= 0x1p-10 && factor <= 0x1p10))
    return x;
  *scale *= factor;
  return rest;
}

static bool swaps_last_axes(const operand *x) {
  const onnx_attribute *order =
      made_from(x, "Transpose", 0) ? attribute_of(x->maker, "perm") : NULL;
  uint32_t rank = x->shape.rank;
  for (uint32_t axis = 0; order && axis < rank; axis++)
    if (order->integers[axis] != (axis + 2 < rank ? axis : 2 * rank - 3 - axis)) return false;
  return order;
}

/* The keys, from their transpose. PyTorch's newer exporter merges the batch axes around that. */
static operand *untransposed(mapper *m, operand *x) {
  uint32_t rank = x->shape.rank;
  if (swaps_last_axes(x)) return made_from(x, "Transpose", 0);
  operand *merged = made_from(x, "Reshape", 0);
  operand *key = merged && swaps_last_axes(merged)
                     ? made_from(made_from(merged, "Transpose", 0), "Reshape", 0)
                     : NULL;
  dims expected = dims_sized(dims_sized(x->shape, rank - 1, size_at(x->shape, rank - 2)), rank - 2,
                             size_at(x->shape, rank - 1));
  if (key && dims_equal(key->shape, expected) &&
      !memcmp(merged->shape.sizes + merged->shape.rank - 2, x->shape.sizes + rank - 2,
              2 * sizeof(uint32_t)))
    return key;
  return move_axis(m, x, rank - 1, rank - 2);
}

/* The heads from which `x` was made by repeating each, or else null. */
static operand *ungrouped(mapper *m, const operand *x) {
  operand *repeated = made_from(x, "Reshape", 0), *groups = made_from(repeated, "Expand", 0);
  if (!groups || x->shape.rank != ATTENTION_RANK || groups->shape.rank != ATTENTION_RANK + 1 ||
      repeated->shape.rank != groups->shape.rank || groups->shape.sizes[HEAD + 1] != 1)
    return NULL;
  dims few = dims_without(groups->shape, AXIS(HEAD + 1));
  dims many = dims_without(repeated->shape, AXIS(HEAD + 1));
  for (uint32_t axis = 0; axis < ATTENTION_RANK; axis++)
    if ((few.sizes[axis] == 1) != (many.sizes[axis] == 1) ||
        (axis != HEAD && many.sizes[axis] != x->shape.sizes[axis]))
      return NULL;
  operand *heads = made_from(groups, "Unsqueeze", 0);
  return heads && dims_equal(heads->shape, few) ? heads : drop_axes(m, groups, AXIS(HEAD + 1));
}

/* Looks through `isnan(p) ? 0 : p`, which PyTorch puts after the softmax. */
static operand *unguarded(operand *weights, bool *out_guarded) {
  operand *tested = made_from(made_from(weights, "Where", 0), "IsNaN", 0);
  double value = 1;
  *out_guarded = tested && tested == made_from(weights, "Where", 2) &&
                 is_number(made_from(weights, "Where", 1), tested, &value) && value == 0;
  return *out_guarded ? tested : weights;
}

/* The input of a softmax over the last axis alone, or null. */
static operand *scores_of(const operand *weights) {
  operand *scores = made_from(weights, "Softmax", 0);
  if (!scores) return NULL;
  const onnx_attribute *axis = attribute_of(weights->maker, "axis");
  int64_t named = axis ? axis->integers[0] : weights->maker->node->opset >= 13 ? -1 : 1;
  return named == -1 || named == scores->shape.rank - 1 ? before_widening(scores) : NULL;
}

static bool match_product(mapper *m, operand *scores, uint32_t rank, attention *parts) {
  double scale = 1;
  operand *product = unscaled(scores, &scale);
  operand *query = made_from(product, "MatMul", 0), *key = made_from(product, "MatMul", 1);
  if (!query || query->shape.rank != rank || key->shape.rank != rank) return false;
  parts->query = unscaled(query, &scale);
  parts->key = untransposed(m, unscaled(key, &scale));
  parts->scale = scale;
  return true;
}

operand *recognize_attention(mapper *m, operand *weights, operand *value) {
  uint32_t rank = weights->shape.rank;
  if (!m->recognizes_attention || rank < 2 || rank > ATTENTION_RANK || value->shape.rank != rank)
    return NULL;
  attention parts = {.value = value, .left_window = UNLIMITED, .right_window = UNLIMITED};
  operand *scores =
      scores_of(before_narrowing(unguarded(before_narrowing(weights), &parts.zeroes_nan_rows)));
  if (!scores) return NULL;
  bool found = match_product(m, scores, rank, &parts);
  for (uint32_t side = 0; !found && side < 2 && (parts.mask = made_from(scores, "Add", !side));
       side++)
    found = match_product(m, made_from(scores, "Add", side), rank, &parts);
  if (!found) return NULL;
  operand *key_groups = ungrouped(m, parts.key), *value_groups = ungrouped(m, value);
  if (key_groups && value_groups) {
    parts.key = key_groups;
    parts.value = value_groups;
  }
  /* With one batch axis, there is one head. */
  operand **each[] = {&parts.query, &parts.key, &parts.value, &parts.mask};
  for (size_t i = 0; rank < ATTENTION_RANK && i < COUNT_OF(each) && *each[i]; i++)
    *each[i] = insert_axis(m, to_rank(m, *each[i], ATTENTION_RANK - 1), HEAD);
  operand *result = attend_at_once(m, parts);
  if (result) result->rewritten = true;
  axis_set added = rank == ATTENTION_RANK ? 0 : AXIS(HEAD) | (rank == 2 ? AXIS(BATCH) : 0);
  return result ? drop_axes(m, result, added) : NULL;
}
