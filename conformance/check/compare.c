/* Compares a provider's result with the reference's, element by element. */
#include <inttypes.h>

#include "conformance/check/expectation.h"

static pml_scalar poison_for(pml_data_type type, number right) {
  if (!data_type_is_float(type))
    return number_to_scalar(type, number_integer(right.integer ^ UINT64_C(0x5a5a5a5a5a5a5a5a)));
  return isnan(right.real) ? scalar_from_double(type, 1234)
                           : scalar_load(type, &(uint64_t){UINT64_MAX - 2});
}

void expectation_poison(const expected_value *expected, uint8_t *bytes) {
  const array *right = expected->elements;
  for (size_t i = 0; i < right->count; i++)
    element_store(right->type, bytes, expected->offsets[i],
                  poison_for(right->type, right->items[i]));
}

static bool accepts(pml_data_type type, number right, number found) {
  if (!data_type_is_float(type))
    return (double)MIN(found.integer - right.integer, right.integer - found.integer) <= right.error;
  if (isnan(right.real)) return isnan(found.real);
  if (right.error > 0)
    return found.real == right.real || fabs(found.real - right.real) <= right.error;
  return right.signed_zero ? found.integer == right.integer : found.real == right.real;
}

static void describe_number(text *out, pml_data_type type, number x) {
  if (number_is_unknown(x))
    text_append(out, "anything");
  else if (data_type_is_float(type))
    text_format(out, "%.*g", type == PML_FLOAT64 ? 17 : 9, x.real);
  else
    text_format(out, data_type_is_signed(type) ? "%" PRId64 : "%" PRIu64, x.integer);
  if (x.error > 0 && !number_is_unknown(x)) text_format(out, " +- %.2g", x.error);
}

static void describe_position(text *out, const shape *s, size_t position) {
  uint32_t index[PML_MAX_RANK];
  for (uint32_t axis = s->rank; axis--; position /= s->sizes[axis])
    index[axis] = (uint32_t)(position % s->sizes[axis]);
  describe_list(out, s->rank, index);
}

static void describe_operands(text *out, const expected_value *expected, size_t position) {
  pml_operator_family family = pml_operator_schema_of(expected->producer->desc->type)->family;
  if (family != PML_FAMILY_ELEMENT_WISE && family != PML_FAMILY_ACTIVATION) return;
  for (uint32_t slot = 0; slot < expected->producer->input_count; slot++) {
    const array *operand = expected->operands[slot];
    if (!operand || operand->count != expected->elements->count) continue;
    text_append(out, slot ? " and " : ", from ");
    describe_number(out, operand->type, operand->items[position]);
  }
}

static pml_status report(const expected_value *expected, const uint8_t *bytes, size_t first,
                         size_t last, size_t wrong) {
  const array *right = expected->elements;
  pml_scalar found = element_load(right->type, bytes, expected->offsets[first]);
  text line = {0};
  describe_position(&line, &right->shape, first);
  text_append(&line, " is ");
  if (found.uint64 == poison_for(right->type, right->items[first]).uint64)
    text_append(&line, "still poison");
  else
    describe_number(&line, right->type, number_from_scalar(right->type, found));
  text_append(&line, ", expected ");
  describe_number(&line, right->type, right->items[first]);
  describe_operands(&line, expected, first);
  text_format(&line, "; %zu of %zu wrong, the last at ", wrong, right->count);
  describe_position(&line, &right->shape, last);
  pml_status status = pml_fail(PML_ERROR_PROVIDER, "element %s", text_string(&line));
  text_release(&line);
  return status;
}

pml_status expectation_compare(const expected_value *expected, const uint8_t *bytes,
                               tally *counts) {
  const array *right = expected->elements;
  size_t wrong = 0, first = 0, last = 0;
  for (size_t i = 0; i < right->count; i++) {
    bool open = number_is_unknown(right->items[i]);
    counts->open += open;
    counts->checked += !open;
    pml_scalar found = element_load(right->type, bytes, expected->offsets[i]);
    if (open || accepts(right->type, right->items[i], number_from_scalar(right->type, found)))
      continue;
    if (!wrong++) first = i;
    last = i;
  }
  return wrong ? report(expected, bytes, first, last, wrong) : PML_OK;
}
