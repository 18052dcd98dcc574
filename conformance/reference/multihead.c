/* MultiheadAttention: its tensors are arranged as those of Attention. Elements are found by their
 * row-major position, to which leading axes of size 1 make no difference. */
#include "conformance/reference/families.h"

enum { QUERY, KEY, VALUE, MASK, LENGTHS, OFFSETS, SLOT_COUNT };

/* A value on its way to the attention may be stored in the operator's type. */
static number stored_sum(const evaluation *e, number a, number b) {
  number x = number_add(e->precision, a, b);
  if (data_type_is_16_bit_float(e->output->type) && isfinite(x.real))
    x.error += rounding_to_16_bits(e->output->type, fabs(x.real) + x.error);
  return x;
}

/* The new queries, keys or values, as {b, heads, rows, width}. `bias` moves past their share. */
static array *fresh_part(const evaluation *e, uint32_t part, uint32_t heads, const number **bias) {
  const array *source = e->inputs[part];
  uint32_t stacked = 1, place = 0;
  if (!source) {
    const array *later = input_field(e, "stacked_key_value");
    source = later ? later : input_field(e, "stacked_query_key");
    if (!source) source = input_field(e, "stacked_query_key_value");
    stacked = shape_with_rank(source->shape, 5).sizes[3];
    place = part - (source == later);
  }
  shape given = shape_with_rank(source->shape, stacked > 1 ? 5 : 3);
  uint32_t width = (uint32_t)(shape_product(&given, 2, given.rank) / heads / stacked);
  array *result =
      array_create(e->scratch, source->type, SHAPE(given.sizes[0], heads, given.sizes[1], width));
  uint32_t i[PML_MAX_RANK] = {0};
  do {
    size_t head = ((size_t)i[0] * given.sizes[1] + i[2]) * heads + i[1];
    number x = source->items[(head * stacked + place) * width + i[3]];
    *array_at(result, i) = *bias ? stored_sum(e, x, (*bias)[i[1] * width + i[3]]) : x;
  } while (index_next(&result->shape, i));
  if (*bias) *bias += (size_t)heads * width;
  return result;
}

/* Where the new rows start, for each batch. */
static array *first_new_rows(const evaluation *e, const array *fresh, uint32_t past_rows) {
  const array *lengths = input_field(e, "past_sequence_lengths");
  array *starts = array_create(e->scratch, PML_INT32, SHAPE(fresh->shape.sizes[0]));
  for (size_t b = 0; b < starts->count; b++)
    starts->items[b].integer = !lengths
                                   ? past_rows
                                   : (uint64_t)MIN(MAX((int64_t)lengths->items[b].integer, 0),
                                                   (int64_t)(past_rows - fresh->shape.sizes[2]));
  return starts;
}

static array *with_past(const evaluation *e, const array *fresh, const array *past,
                        const array *starts, uint32_t key_count) {
  shape s = fresh->shape, earlier = past ? shape_with_rank(past->shape, 4) : s;
  s.sizes[2] = key_count;
  array *all = array_create(e->scratch, fresh->type, s);
  uint32_t i[PML_MAX_RANK] = {0};
  do {
    uint32_t row = i[2] - (uint32_t)starts->items[i[0]].integer;
    *array_at(all, i) = !past || row < fresh->shape.sizes[2]
                            ? *array_at(fresh, (uint32_t[PML_MAX_RANK]){i[0], i[1], row, i[3]})
                            : past->items[index_position(&earlier, i)];
  } while (index_next(&s, i));
  return all;
}

static bool is_kept(const evaluation *e, const array *mask, const shape *scores,
                    const uint32_t *i) {
  int64_t key = i[3];
  switch (uint_field(e, "mask_type")) {
    case PML_MULTIHEAD_ATTENTION_MASK_BOOLEAN:
      return mask->items[index_position(scores, i)].integer;
    case PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_END_START:
      if (key < (int64_t)mask->items[scores->sizes[0] + i[0]].integer) return false;
      break;
    default: break;
  }
  return key < (int64_t)mask->items[i[0]].integer;
}

static array *score_additions(const evaluation *e, shape scores) {
  const array *mask = input_field(e, "mask"), *bias = input_field(e, "relative_position_bias");
  array *result = array_create(e->scratch, e->output->type, scores);
  uint32_t i[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < result->count; at++, index_next(&scores, i)) {
    if (bias) result->items[at] = bias->items[at];
    if (mask && !is_kept(e, mask, &scores, i))
      result->items[at] = stored_sum(e, result->items[at], float_field(e, "mask_filter_value"));
  }
  return result;
}

static void attend(const evaluation *e, array *const *operands) {
  pml_attention_desc desc = {.scale = (float)float_field(e, "scale").real,
                             .left_window = PML_NONE,
                             .right_window = operands[OFFSETS] ? 0 : PML_NONE};
  bool narrows = e->allowed.reduced_precision && e->output->type == PML_FLOAT32;
  for (uint32_t part = QUERY; narrows && part <= VALUE; part++)
    for (size_t i = 0; i < operands[part]->count; i++)
      operands[part]->items[i] = reference_narrow(operands[part]->items[i]);
  evaluation inner = *e;
  shape s = operands[QUERY]->shape;
  s.sizes[3] = operands[VALUE]->shape.sizes[3];
  inner.desc = &(pml_operator_desc){PML_OPERATOR_ATTENTION, &desc};
  inner.inputs = operands;
  inner.input = operands[QUERY];
  inner.output = array_create(e->scratch, e->output->type, s);
  evaluate_attention(&inner);
  shape by_rows = SHAPE(s.sizes[0], s.sizes[2], s.sizes[1], s.sizes[3]);
  uint32_t i[PML_MAX_RANK] = {0};
  for (size_t at = 0; at < e->output->count; at++, index_next(&by_rows, i))
    e->output->items[at] =
        *array_at(inner.output, (uint32_t[PML_MAX_RANK]){i[0], i[2], i[1], i[3]});
}

void evaluate_multihead_attention(const evaluation *e) {
  const array *bias = input_field(e, "bias"), *lengths = input_field(e, "past_sequence_lengths");
  const array *past[] = {[KEY] = input_field(e, "past_key"), input_field(e, "past_value")};
  if (!inputs_are_known(e, input_field(e, "mask")) || !inputs_are_known(e, lengths)) return;
  const number *shares = bias ? bias->items : NULL;
  uint32_t heads = uint_field(e, "head_count");
  array *operands[SLOT_COUNT] = {0};
  for (uint32_t part = QUERY; part <= VALUE; part++)
    operands[part] = fresh_part(
        e, part, heads + uint_field(e, part == QUERY ? "query_head_count" : "key_value_head_count"),
        &shares);
  uint32_t past_rows = past[KEY] ? shape_with_rank(past[KEY]->shape, 4).sizes[2] : 0;
  uint32_t new_rows = operands[KEY]->shape.sizes[2];
  shape scores = operands[QUERY]->shape;
  scores.sizes[3] = past_rows + (lengths ? 0 : new_rows);
  array *starts = first_new_rows(e, operands[KEY], past_rows);
  for (uint32_t part = KEY; part <= VALUE; part++) {
    operands[part] = with_past(e, operands[part], past[part], starts, scores.sizes[3]);
    for (size_t i = 0; e->outputs[part] && i < operands[part]->count; i++)
      e->outputs[part]->items[i] = operands[part]->items[i];
  }
  operands[MASK] = score_additions(e, scores);
  if (lengths) {
    operands[OFFSETS] = starts;
    operands[LENGTHS] = array_create(e->scratch, PML_INT32, starts->shape);
    for (size_t b = 0; b < starts->count; b++)
      operands[LENGTHS]->items[b].integer = starts->items[b].integer + new_rows;
  }
  attend(e, operands);
}
