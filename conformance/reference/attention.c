/* Attention, one query at a time. */
#include "conformance/reference/families.h"

enum { QUERY, KEY, VALUE, MASK, LENGTHS, OFFSETS };

/* One query, and the keys [first, end) that it sees. */
typedef struct query {
  size_t row;       /* of the queries, the mask and the output */
  size_t first_key; /* the row of the keys and the values at which its head starts */
  int64_t first, end, length;
} query;

static int64_t position_of(const array *positions, size_t batch, int64_t otherwise) {
  return positions ? (int64_t)positions->items[batch].integer : otherwise;
}

static bool positions_are_known(const evaluation *e, size_t batch) {
  for (uint32_t slot = LENGTHS; slot <= OFFSETS; slot++)
    if (e->inputs[slot] && number_is_unknown(e->inputs[slot]->items[batch])) return false;
  return true;
}

static query find_query(const evaluation *e, size_t row) {
  const pml_attention_desc *desc = e->desc->desc;
  const uint32_t *sizes = e->input->shape.sizes, *keys = e->inputs[KEY]->shape.sizes;
  size_t head = row / sizes[2], batch = head / sizes[1];
  int64_t length = MIN(MAX(position_of(e->inputs[LENGTHS], batch, keys[2]), 0), (int64_t)keys[2]);
  int64_t position = position_of(e->inputs[OFFSETS], batch, 0) + (int64_t)(row % sizes[2]);
  query q = {row, head / (sizes[1] / keys[1]) * keys[2], 0, length, length};
  if (desc->left_window != PML_NONE) q.first = MAX(position - desc->left_window, 0);
  if (desc->right_window != PML_NONE) q.end = MIN(position + desc->right_window + 1, length);
  return q;
}

static number score(const evaluation *e, const query *q, size_t key) {
  const pml_attention_desc *desc = e->desc->desc;
  const precision *p = e->precision;
  size_t depth = e->input->shape.sizes[3], keys = e->inputs[KEY]->shape.sizes[2];
  sum total = {0};
  for (size_t i = 0; i < depth; i++)
    sum_add_product(&total, &e->input->items[q->row * depth + i],
                    &e->inputs[KEY]->items[(q->first_key + key) * depth + i]);
  number x = number_multiply(p, sum_result(p, &total), number_exact(desc->scale));
  number cap = number_exact(desc->soft_cap);
  if (desc->soft_cap != 0)
    x = number_multiply(p, cap, number_function(p, tanh, number_divide(p, x, cap), 1));
  return e->inputs[MASK] ? number_add(p, x, e->inputs[MASK]->items[q->row * keys + key]) : x;
}

/* Fills `weights`, which has one for each key that is seen. False if their softmax is NaN. */
static bool weigh_keys(const evaluation *e, const query *q, array *weights) {
  bool any_finite = false, spoiled = false, known = true;
  for (size_t i = 0; i < weights->count; i++) {
    number x = weights->items[i] = score(e, q, (size_t)q->first + i);
    known &= !number_is_unknown(x) && !x.overflowed;
    any_finite |= isfinite(x.real);
    spoiled |= !(x.real < INFINITY);
  }
  if (known && (spoiled || !any_finite)) return false;
  reference_activate(
      e, &(pml_operator_desc){PML_OPERATOR_ACTIVATION_SOFTMAX, &(pml_activation_softmax_desc){0}},
      weights);
  return true;
}

static bool values_are_finite(const number *column, size_t stride, size_t count) {
  for (size_t key = 0; key < count; key++)
    if (!isfinite(column[key * stride].real) || number_is_unknown(column[key * stride]))
      return false;
  return true;
}

static number weighted_sum(const evaluation *e, const array *weights, const number *column,
                           size_t stride) {
  sum total = {0};
  for (size_t i = 0; i < weights->count; i++)
    sum_add_product(&total, &weights->items[i], &column[i * stride]);
  /* Matrix units take the weights in the type of the values. */
  pml_data_type type = e->output->type;
  if (type == PML_FLOAT32 && e->allowed.reduced_precision) type = PML_BFLOAT16;
  for (size_t i = 0; i < weights->count && data_type_is_16_bit_float(type); i++)
    total.inherited +=
        rounding_to_16_bits(type, weights->items[i].real) * fabs(column[i * stride].real);
  return sum_result(e->precision, &total);
}

void evaluate_attention(const evaluation *e) {
  const pml_attention_desc *desc = e->desc->desc;
  const uint32_t *sizes = e->output->shape.sizes;
  size_t width = sizes[3];
  array *weights = array_create(e->scratch, e->output->type, SHAPE(e->inputs[KEY]->shape.sizes[2]));
  for (size_t row = 0; row < e->output->count / width; row++) {
    query q = find_query(e, row);
    weights->count = weights->shape.sizes[0] = (uint32_t)MAX(q.end - q.first, 0);
    bool weighed = weigh_keys(e, &q, weights);
    bool defined =
        positions_are_known(e, row / sizes[2] / sizes[1]) && (weighed || desc->zeroes_nan_rows);
    for (size_t i = 0; i < width; i++) {
      const number *column = &e->inputs[VALUE]->items[q.first_key * width + i];
      e->output->items[row * width + i] =
          !defined || !values_are_finite(column, width, (size_t)q.length) ? number_unknown()
          : weighed ? weighted_sum(e, weights, column + (size_t)q.first * width, width)
                    : number_exact(0);
    }
  }
}
