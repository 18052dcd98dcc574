#include "frontends/onnx/mapping/attend.h"

#include <math.h>

operand *split_heads(mapper *m, operand *x, uint32_t head_count) {
  const uint32_t *sizes = x->shape.sizes;
  require_exact(m, x->shape, AXIS(2));
  return move_axis(m, reshape(m, x, DIMS(sizes[0], sizes[1], head_count, sizes[2] / head_count)), 2,
                   HEAD);
}

operand *merge_heads(mapper *m, operand *x) {
  const uint32_t *sizes = x->shape.sizes;
  return reshape(m, move_axis(m, x, HEAD, 2),
                 DIMS(sizes[BATCH], sizes[TOKEN], sizes[HEAD] * sizes[FEATURE]));
}

operand *rotate(mapper *m, operand *x, operand *cosine, operand *sine, uint32_t width,
                bool interleaved) {
  uint32_t features = x->shape.sizes[FEATURE], pairs = width / 2, step = interleaved ? 2 : 1;
  REQUIRE(m, width <= features && width % 2 == 0, "it cannot rotate %u features of %u", width,
          features);
  operand *a = slice_every(m, x, FEATURE, 0, step, pairs);
  operand *b = slice_every(m, x, FEATURE, interleaved ? 1 : pairs, step, pairs);
  operand *real =
      binary(m, OP(SUBTRACT), binary(m, OP(MULTIPLY), a, cosine), binary(m, OP(MULTIPLY), b, sine));
  operand *imaginary =
      binary(m, OP(ADD), binary(m, OP(MULTIPLY), a, sine), binary(m, OP(MULTIPLY), b, cosine));
  uint32_t axis = interleaved ? ATTENTION_RANK : FEATURE;
  operand *turned =
      join(m, axis, OPERANDS(insert_axis(m, real, axis), insert_axis(m, imaginary, axis)));
  turned = reshape(m, turned, dims_with(real->shape, FEATURE, width));
  return join(m, FEATURE, OPERANDS(turned, slice(m, x, FEATURE, width, features - width)));
}

operand *bias_allowing(mapper *m, operand *allowed, element_type type, double value) {
  return where(m, allowed, scalar_of(m, type, 0), scalar_of(m, type, value));
}

/* {batch, head, query, key} */
static dims score_shape(const attention *parts) {
  return dims_sized(parts->query->shape, FEATURE, size_at(parts->key->shape, TOKEN));
}

/* Narrows `allowed`, which may be null, to the keys that compare so with `limit`. */
static operand *restrict_keys(mapper *m, operand *allowed, dims scores,
                              pml_operator_type comparison, operand *limit) {
  operand *passing = binary(m, comparison, positions_along(m, scores, FEATURE), limit);
  return allowed ? binary(m, OP(LOGICAL_AND), allowed, passing) : passing;
}

operand *attention_bias(mapper *m, const attention *parts) {
  dims scores = score_shape(parts);
  operand *allowed = NULL, *places = positions_along(m, scores, TOKEN);
  if (parts->key_counts)
    allowed = restrict_keys(m, NULL, scores, OP(LOGICAL_LESS_THAN),
                            cast(m, parts->key_counts, PML_INT64));
  if (parts->query_offsets)
    places = binary(m, OP(ADD), places, cast(m, parts->query_offsets, PML_INT64));
  if (parts->left_window != UNLIMITED)
    allowed = restrict_keys(m, allowed, scores, OP(LOGICAL_GREATER_THAN_OR_EQUAL),
                            with_scalar(m, OP(SUBTRACT), places, (double)parts->left_window));
  if (parts->right_window != UNLIMITED)
    allowed = restrict_keys(m, allowed, scores, OP(LOGICAL_LESS_THAN_OR_EQUAL),
                            with_scalar(m, OP(ADD), places, (double)parts->right_window));
  if (!allowed) return parts->mask;
  operand *bias = bias_allowing(m, allowed, parts->query->type, -INFINITY);
  return parts->mask ? binary(m, OP(ADD), parts->mask, bias) : bias;
}

operand *repeat_heads(mapper *m, operand *x, uint32_t heads) {
  uint32_t own = x->shape.sizes[HEAD];
  if (own == heads) return x;
  REQUIRE(m, own && heads % own == 0, "%u heads cannot serve %u", own, heads);
  operand *groups = insert_axis(m, x, HEAD + 1);
  groups = broadcast(m, groups, dims_with(groups->shape, HEAD + 1, heads / own));
  return reshape(m, groups, dims_with(x->shape, HEAD, heads));
}

operand *attend_in_stages(mapper *m, attention parts, operand *out_stages[STAGE_COUNT]) {
  operand *query = parts.query, *scores;
  element_type type = query->type;
  require_exact(m, query->shape, AXIS(HEAD));
  require_exact(m, parts.key->shape, AXIS(HEAD));
  uint32_t heads = query->shape.sizes[HEAD];
  /* Float16 scores could overflow before they are scaled. */
  if (type == PML_FLOAT16) query = with_scalar(m, OP(MULTIPLY), query, parts.scale);
  scores = matmul(m, query, move_axis(m, repeat_heads(m, parts.key, heads), FEATURE, TOKEN));
  if (type != PML_FLOAT16) scores = with_scalar(m, OP(MULTIPLY), scores, parts.scale);
  out_stages[SCALED] = scores;
  if (parts.soft_cap > 0) {
    pml_activation_scaled_tanh_desc desc = {.alpha = parts.soft_cap, .beta = 1 / parts.soft_cap};
    scores = emit(m, ACTIVATION(SCALED_TANH), &desc, type, scores->shape, OPERANDS(scores));
  }
  out_stages[CAPPED] = scores;
  operand *bias = attention_bias(m, &parts);
  out_stages[MASKED] = bias ? binary(m, OP(ADD), bias, scores) : scores;
  scores = cast(m, out_stages[MASKED], parts.softmax_type ? parts.softmax_type : type);
  out_stages[WEIGHTS] = cast(m, softmax(m, ACTIVATION(SOFTMAX1), scores, AXIS(FEATURE)), type);
  operand *weights = cast(m, out_stages[WEIGHTS], parts.value->type);
  return cast(m, matmul(m, weights, repeat_heads(m, parts.value, heads)), type);
}

/* Whether each axis of the mask is 1 or as long as that of the scores. */
static bool mask_fits(mapper *m, const operand *mask, dims scores) {
  for (uint32_t axis = 0; mask && axis < ATTENTION_RANK; axis++)
    if (mask->shape.sizes[axis] != 1 &&
        length_along(m, mask->shape, axis).now != length_along(m, scores, axis).now)
      return false;
  return true;
}

static bool is_one_operator(mapper *m, const attention *parts) {
  const operand *query = parts->query, *key = parts->key, *value = parts->value;
  uint32_t groups = key->shape.sizes[HEAD];
  axis_set flexible =
      flexible_axes(query->shape) | flexible_axes(key->shape) | flexible_axes(value->shape);
  return count_of(query) && count_of(key) && count_of(value) && is_float(query) &&
         key->type == query->type && value->type == query->type &&
         (!parts->mask || parts->mask->type == query->type) &&
         (parts->softmax_type != PML_FLOAT64 || query->type == PML_FLOAT64) &&
         !(flexible & (AXIS(HEAD) | AXIS(FEATURE))) && value->shape.sizes[HEAD] == groups &&
         query->shape.sizes[HEAD] % groups == 0 && isfinite((float)parts->scale) &&
         query->shape.sizes[FEATURE] == key->shape.sizes[FEATURE] &&
         (query->shape.sizes[BATCH] == 1) == (key->shape.sizes[BATCH] == 1) &&
         (key->shape.sizes[BATCH] == 1) == (value->shape.sizes[BATCH] == 1) &&
         mask_fits(m, parts->mask, score_shape(parts));
}

static const pml_tensor_desc *dense_tensor(mapper *m, element_type type, dims shape) {
  pml_tensor *tensor = NEW(m, pml_tensor, 1);
  check_status(m, pml_tensor_init(type, shape.rank, shape.sizes, PML_FORMAT_DENSE, tensor));
  return &tensor->desc;
}

static bool first_adapter_takes(mapper *m, pml_attention_desc desc, const attention *parts,
                                dims result) {
  operand **answer = remembered(m, (uint64_t[]){REMEMBER_ATTENTION, count_of(parts->key)},
                                2 * sizeof(uint64_t), parts->query->type, result);
  if (!*answer) {
    desc.query = dense_tensor(m, parts->query->type, parts->query->shape);
    desc.key = dense_tensor(m, parts->query->type, parts->key->shape);
    desc.value = dense_tensor(m, parts->query->type, parts->value->shape);
    desc.output = dense_tensor(m, parts->query->type, result);
    uint32_t position = PML_NONE;
    pml_status status = pml_device_check_operator_support(
        m->model->device, &(pml_operator_desc){PML_OPERATOR_ATTENTION, &desc}, m->model->flags,
        &position);
    if (status == PML_ERROR_OUT_OF_MEMORY) check_status(m, status);
    *answer = scalar_of(m, BOOLEAN, status == PML_OK && position == 0);
  }
  return integer_at(*answer, 0);
}

static operand *per_batch(mapper *m, operand *x, dims shape) {
  if (!x) return NULL;
  dims column = dims_sized(DIMS(1, 1, 1, 1), BATCH, size_at(shape, BATCH));
  x = broadcast(m, cast(m, x, PML_INT32), column);
  if (x->shape.sizes[BATCH] != shape.sizes[BATCH]) require_exact(m, shape, AXIS(BATCH));
  return x;
}

static uint32_t window_of(int64_t size) {
  return size == UNLIMITED ? PML_NONE : (uint32_t)MIN(size, PML_NONE);
}

operand *attend_at_once(mapper *m, attention parts) {
  parts.mask = to_rank(m, parts.mask, ATTENTION_RANK);
  if (!is_one_operator(m, &parts)) return NULL;
  /* The first pass finds the narrowest sizes, and the second gives them to all. */
  for (int pass = 0; pass < 2; pass++) {
    const uint32_t *mask_sizes = parts.mask ? parts.mask->shape.sizes : DIMS(1, 1, 1, 1).sizes;
    bool by_batch = mask_sizes[BATCH] != 1, by_query = mask_sizes[TOKEN] != 1;
    if (mask_sizes[FEATURE] != 1) agree(m, &parts.key, TOKEN, &parts.mask, FEATURE);
    if (by_batch) agree(m, &parts.query, BATCH, &parts.mask, BATCH);
    if (by_query) agree(m, &parts.query, TOKEN, &parts.mask, TOKEN);
    agree(m, &parts.query, BATCH, &parts.key, BATCH);
    agree(m, &parts.query, BATCH, &parts.value, BATCH);
    agree(m, &parts.key, TOKEN, &parts.value, TOKEN);
  }
  dims result = dims_sized(parts.query->shape, FEATURE, size_at(parts.value->shape, FEATURE));
  pml_attention_desc desc = {.scale = (float)parts.scale,
                             .soft_cap = parts.soft_cap,
                             .left_window = window_of(parts.left_window),
                             .right_window = window_of(parts.right_window),
                             .zeroes_nan_rows = parts.zeroes_nan_rows};
  if (!first_adapter_takes(m, desc, &parts, result)) return NULL;
  dims keys = parts.key->shape;
  require_prefix(m, keys, AXIS(TOKEN));
  if (parts.left_window != UNLIMITED || parts.right_window != UNLIMITED)
    require_prefix(m, result, AXIS(TOKEN));
  operand *counts = parts.key_counts ? cast(m, parts.key_counts, PML_INT32) : NULL;
  if (keys.extents[TOKEN]) {
    operand *length = length_scalar(m, PML_INT32, length_along(m, keys, TOKEN));
    counts = counts ? binary(m, OP(MIN), counts, length) : length;
  }
  operand *mask = parts.mask ? broadcast(m, parts.mask, score_shape(&parts)) : NULL;
  return emit(m, PML_OPERATOR_ATTENTION, &desc, parts.query->type, result,
              OPERANDS(parts.query, parts.key, parts.value, mask, per_batch(m, counts, result),
                       per_batch(m, parts.query_offsets, result)));
}

operand *attend(mapper *m, attention parts) {
  operand *result = attend_at_once(m, parts), *stages[STAGE_COUNT];
  return result ? result : attend_in_stages(m, parts, stages);
}
