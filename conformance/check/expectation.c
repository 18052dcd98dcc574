#include "conformance/check/expectation.h"

#include <float.h>
#include <string.h>

#include "conformance/reference/reference.h"

/* Fills the elements that this tensor's bytes overlap. */
static void fill_source(arena *pool, const test_value *value, const pml_buffer_tensor_desc *tensor,
                        uint32_t run, expected_value *expected) {
  size_t own = data_type_bits(value->type), read = data_type_bits(tensor->data_type);
  size_t room = value->size + sizeof(pml_scalar);
  if (!expected->bytes) expected->bytes = memset(NEW(pool, uint8_t, room), POISON_BYTE, room);
  expected->used_size = MAX(expected->used_size, tensor_span_bytes(tensor));
  const size_t *offsets = tensor_offsets(pool, tensor);
  for (size_t i = 0, count = tensor_element_count(tensor); i < count; i++)
    for (size_t at = offsets[i] * read / own; at * own < (offsets[i] + 1) * read; at++)
      element_store(value->type, expected->bytes, at,
                    content_element(&value->content, value->type, run, at));
}

/* A subnormal may have been flushed to zero. */
static number load(pml_data_type type, pml_scalar value) {
  number x = number_from_scalar(type, value);
  double least = type == PML_FLOAT32 ? FLT_MIN : type == PML_FLOAT64 ? DBL_MIN : 0;
  if (fabs(x.real) < least) x.error = fabs(x.real);
  return x;
}

static bool bits_are_known(pml_data_type type, number x) {
  return x.error == 0 &&
         (!data_type_is_float(type) || (!isnan(x.real) && (x.real != 0 || x.signed_zero)));
}

/* An element of one type over the bytes of a result of another. */
static number reinterpret(const test_value *value, const number *elements, pml_data_type type,
                          size_t offset) {
  size_t own = data_type_bits(value->type), read = data_type_bits(type);
  pml_scalar bits = {.uint64 = 0};
  for (size_t i = 0; i < read; i += 4) {
    size_t at = (offset * read + i) / own, within = (offset * read + i) % own;
    if (at >= value_element_count(value) || !bits_are_known(value->type, elements[at]))
      return number_unknown();
    bits.uint64 |= (number_to_scalar(value->type, elements[at]).uint64 >> within & 0xf) << i;
  }
  return load(type, bits);
}

static const number *by_offset(arena *pool, const test_value *value, expected_value *expected) {
  if (expected->by_offset) return expected->by_offset;
  number *elements = NEW(pool, number, value_element_count(value));
  for (size_t i = 0; i < value_element_count(value); i++) elements[i] = number_unknown();
  for (size_t i = 0; i < expected->elements->count; i++) {
    number x = expected->elements->items[i];
    if (x.error == 0 || data_type_is_float(value->type)) elements[expected->offsets[i]] = x;
  }
  return expected->by_offset = elements;
}

static array *read_value(arena *pool, const test_value *value, expected_value *expected,
                         const pml_buffer_tensor_desc *tensor) {
  array *result = array_create(pool, tensor->data_type, shape_of(tensor));
  const size_t *offsets = tensor_offsets(pool, tensor);
  const number *elements = expected->bytes ? NULL : by_offset(pool, value, expected);
  for (size_t i = 0; i < result->count; i++)
    result->items[i] =
        !elements ? load(result->type, element_load(result->type, expected->bytes, offsets[i]))
        : result->type == value->type ? elements[offsets[i]]
                                      : reinterpret(value, elements, result->type, offsets[i]);
  return result;
}

/* A stated answer takes the reference's place, and keeps its bound. */
static void state_answer(const test_value *value, array *elements) {
  for (size_t i = 0; i < elements->count; i++) {
    number *x = &elements->items[i];
    double error = number_is_unknown(*x) ? 0 : x->error;
    *x = number_from_scalar(value->type, content_element(&value->content, value->type, 0, i));
    *x = (number){.integer = x->integer, .error = error};
  }
}

static void evaluate_node(arena *pool, const test_case *test, const test_node *node, uint32_t run,
                          expected_value *expected) {
  array **inputs = NEW(pool, array *, node->input_count);
  array **outputs = NEW(pool, array *, node->output_count);
  for (uint32_t slot = 0; slot < node->input_count; slot++) {
    uint32_t id = node->inputs[slot];
    if (id == PML_NONE) continue;
    const test_value *value = &test->values.items[id];
    if (value->kind != VALUE_RESULT)
      fill_source(pool, value, node_input(node, slot), value->kind == VALUE_VARIABLE ? run : 0,
                  &expected[id]);
    inputs[slot] = read_value(pool, value, &expected[id], node_input(node, slot));
  }
  for (uint32_t slot = 0; slot < node->output_count; slot++) {
    const pml_buffer_tensor_desc *tensor = node_output(node, slot);
    if (!tensor) continue;
    outputs[slot] = array_create(pool, tensor->data_type, shape_of(tensor));
    expected[node->outputs[slot]] = (expected_value){.tensor = tensor,
                                                     .producer = node,
                                                     .operands = inputs,
                                                     .elements = outputs[slot],
                                                     .offsets = tensor_offsets(pool, tensor)};
  }
  liberties allowed = {!(test->flags & PML_EXECUTION_DISABLE_META_COMMANDS), test->nodes.count > 1,
                       test->flags & PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION,
                       test->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION};
  arena scratch = {0};
  reference_evaluate(&scratch, node->desc, allowed, inputs, outputs);
  arena_release(&scratch);
}

expected_value *expectation_of(arena *pool, const test_case *test, uint32_t run) {
  expected_value *expected = NEW(pool, expected_value, test->values.count);
  for (uint32_t i = 0; i < test->nodes.count; i++)
    evaluate_node(pool, test, &test->nodes.items[i], run, expected);
  for (uint32_t id = 0; id < test->values.count; id++) {
    const test_value *value = &test->values.items[id];
    if (value->kind == VALUE_RESULT && value->content.kind == CONTENT_LITERAL)
      state_answer(value, expected[id].elements);
  }
  return expected;
}
