/* Tensors past the limits of GPU APIs: 65,535 groups along one axis of a dispatch, and 128 MiB in
 * one binding. They are too large for the reference, so their answers have a closed form, or
 * repeat those of a small case. */
#include <string.h>

#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

enum { COUNT = 33685504, ROW = 1024, PATTERN_PERIOD = 1000003, GUARD = 64, GUARD_BYTE = 0xa5 };

/* Whole numbers that float32 holds, with a period that no tile divides. */
static float pattern(size_t position) {
  return (float)(position % PATTERN_PERIOD + 1);
}

static float *patterned(bench *b) {
  float *values = NEW(&b->pool, float, COUNT);
  for (size_t i = 0; i < COUNT; i++)
    values[i] = i < PATTERN_PERIOD ? pattern(i) : values[i - PATTERN_PERIOD];
  return values;
}

static uint32_t result_id(const test_case *test) {
  return *node_value(test->nodes.items, test->nodes.items->input_count);
}

/* Runs a case of one node with one output. */
static pml_status run_case(bench *b, const test_case *test, const void *const *inputs,
                           void **out_result) {
  execution *e = execution_start(b, test);
  TRY(execution_check_support(e));
  const test_value *result = &test->values.items[result_id(test)];
  uint8_t *bytes = *out_result = NEW(&b->pool, uint8_t, result->size + GUARD);
  memset(bytes, GUARD_BYTE, result->size + GUARD);
  wiring wired;
  pml_graph *graph;
  pml_session *session;
  MUST(wiring_create, &b->pool, b->device, test, NULL, &b->objects, &wired);
  MUST(pml_device_create_graph, b->device, &wired.graph, &graph);
  MUST(pml_session_create, bench_keep(b, graph), b->flags, NULL, &session);
  e->compiled = pml_session_get_compiled_operator(session);
  execution_note_compiled(e);
  MUST(pml_session_run, bench_keep(b, session), inputs, out_result);
  for (size_t i = 0; i < GUARD; i++)
    if (bytes[result->size + i] != GUARD_BYTE)
      return pml_fail(PML_ERROR_PROVIDER, "wrote past the end of the output");
  return PML_OK;
}

static pml_status run(bench *b, draft *d, const void *const *inputs, void **out_result) {
  finish_case(d);
  return run_case(b, d->test, inputs, out_result);
}

static pml_status wrong(size_t position, double found, double expected) {
  return pml_fail(PML_ERROR_PROVIDER, "element %zu is %.9g, expected %.9g", position, found,
                  expected);
}

static pml_status fill(bench *b, draft *d) {
  const pml_scalar value = scalar_from_double(d->type, 77);
  const size_t size = data_type_size(d->type);
  void *result;
  d->plain = true;
  begin_node(d, PML_OPERATOR_FILL_VALUE_CONSTANT);
  set_scalar(d->desc, "value", d->type, value);
  produce(d, "output", dense_view(d->type, SHAPE(1, 1, 1, COUNT)));
  end_node(d);
  TRY(run(b, d, NULL, &result));
  const uint8_t *bytes = result;
  bool uniform = !memcmp(bytes, bytes + size, (COUNT - 1) * size);
  for (size_t i = 0; i < (uniform ? 1 : COUNT); i++)
    if (memcmp(bytes + i * size, value.bytes, size) != 0)
      return wrong(i, scalar_to_double(d->type, scalar_load(d->type, bytes + i * size)), 77);
  b->counts.checked += COUNT;
  return PML_OK;
}

static pml_status map(bench *b, draft *d) {
  void *result;
  d->plain = true;
  view x = variable(d, SHAPE(1, 1, COUNT / ROW, ROW), (content){0});
  binary(d, PML_OPERATOR_ELEMENT_WISE_ADD, x, variable(d, SHAPE(ROW), (content){0}));
  const float *values = patterned(b);
  TRY(run(b, d, (const void *[]){values, values}, &result));
  const float *sums = result;
  for (size_t i = 0; i < COUNT; i++)
    if (sums[i] != values[i] + values[i % ROW])
      return wrong(i, sums[i], values[i] + values[i % ROW]);
  b->counts.checked += COUNT;
  return PML_OK;
}

static pml_status gather(bench *b, draft *d) {
  enum { ROWS = COUNT / ROW, BORDER = (128 << 20) / sizeof(float) / ROW };
  static const uint32_t indices[] = {ROWS - 1, 0, BORDER, BORDER - 1, BORDER + 1, BORDER / 2, 1};
  void *result;
  d->plain = true;
  begin_node(d, PML_OPERATOR_GATHER);
  set(d, "index_dimensions", 1);
  attach(d, "input", variable(d, SHAPE(ROWS, ROW), (content){0}));
  attach(d, "indices",
         add_value(d, VALUE_VARIABLE, dense_view(PML_UINT32, SHAPE(1, COUNT_OF(indices))),
                   (content){0}));
  produce(d, "output", dense_view(d->type, SHAPE(COUNT_OF(indices), ROW)));
  end_node(d);
  TRY(run(b, d, (const void *[]){patterned(b), indices}, &result));
  const float *found = result;
  for (size_t i = 0; i < COUNT_OF(indices) * ROW; i++) {
    float expected = pattern(indices[i / ROW] * (size_t)ROW + i % ROW);
    if (found[i] != expected) return wrong(i, found[i], expected);
  }
  b->counts.checked += COUNT_OF(indices) * ROW;
  return PML_OK;
}

enum { PERIOD = 7 }; /* batches */

/* One case for an operator whose batches have nothing to do with each other. */
static uint32_t batched_variants(const pml_operator_schema *schema) {
  if (schema_has_field(schema, "output_indices") || schema_has_field(schema, "roi")) return 0;
  return schema->family == PML_FAMILY_ELEMENT_WISE || schema->family == PML_FAMILY_GEMM ||
         schema->family == PML_FAMILY_CONVOLUTION || schema_has_field(schema, "window_size") ||
         schema->traits & PML_OPERATOR_FUSABLE || schema->type == PML_OPERATOR_BATCH_NORMALIZATION;
}

static bool is_batched(const test_node *node, uint32_t index) {
  const pml_buffer_tensor_desc *tensor = node_tensor(node, index);
  bool filters = schema_has_field(pml_operator_schema_of(node->desc->type), "filter");
  return tensor && tensor->sizes[0] == PERIOD && (!filters || !index || index == node->input_count);
}

/* Of the plain nodes that the device takes, the one with the fewest weights, and so the least work.
 * Null if it takes none. */
static test_case *draw_period(bench *b, draft *d) {
  test_case *best = NULL;
  uint64_t least = UINT64_MAX;
  d->fit = &(fitting){b->device, b->flags};
  d->plain = true;
  d->specials = false;
  for (d->variant = 0; d->variant < FITTING_ATTEMPTS; d->variant++) {
    d->test = COPY(d->pool, &((test_case){.in_place = PML_NONE}), 1);
    add_node_over(d, d->subject, SHAPE(PERIOD, 4, 64, 16));
    finish_case(d);
    const test_node *node = d->test->nodes.items;
    uint64_t weights = node_input(node, 1) ? tensor_element_count(node_input(node, 1)) : 0;
    if (weights >= least || !nodes_are_taken(d, 0)) continue;
    best = d->test;
    least = weights;
  }
  d->fit = NULL;
  return best;
}

static uint32_t period_count(const test_node *node) {
  uint64_t most = 1;
  for (uint32_t i = 0; i <= node->input_count; i++)
    if (is_batched(node, i)) most = MAX(most, tensor_element_count(node_tensor(node, i)));
  return (uint32_t)divide_up(COUNT, most);
}

/* Lengthens the batch axis, and returns the inputs with their batches repeated. */
static const void **repeat_batches(arena *pool, test_case *test, const expected_value *expected,
                                   uint32_t periods) {
  const test_node *node = test->nodes.items;
  const void **inputs = NEW(pool, const void *, test->values.count);
  for (uint32_t i = 0; i <= node->input_count; i++) {
    uint32_t id = *node_value(node, i);
    if (id != PML_NONE) inputs[id] = expected[id].bytes;
    if (!is_batched(node, i)) continue;
    pml_buffer_tensor_desc *tensor = editable(node_tensor(node, i));
    size_t size = tensor_span_bytes(tensor);
    ((uint32_t *)tensor->sizes)[0] *= periods;
    test->values.items[id].size = round_up(size * periods, 4);
    tensor->total_size_in_bytes = test->values.items[id].size;
    if (!inputs[id]) continue;
    uint8_t *bytes = NEW(pool, uint8_t, test->values.items[id].size);
    for (uint32_t period = 0; period < periods; period++)
      memcpy(bytes + period * size, inputs[id], size);
    inputs[id] = bytes;
  }
  for (uint32_t id = result_id(test); id + 1 < test->values.count; id++)
    inputs[id] = inputs[id + 1];
  return inputs;
}

static pml_status batches(bench *b, draft *d) {
  test_case *test = draw_period(b, d);
  if (!test) return pml_fail(PML_ERROR_UNSUPPORTED, "it takes no plain node of this shape");
  test->flags = b->flags;
  const expected_value *expected = expectation_of(&b->pool, test, 0);
  const expected_value *right = &expected[result_id(test)];
  size_t size = tensor_span_bytes(right->tensor);
  uint32_t periods = period_count(test->nodes.items);
  void *result;
  TRY(run_case(b, test, repeat_batches(&b->pool, test, expected, periods), &result));
  for (uint32_t period = 0; period < periods; period++) {
    const uint8_t *found = (const uint8_t *)result + period * size;
    if (period && !memcmp(found, result, size))
      b->counts.checked += right->elements->count;
    else if (expectation_compare(right, found, &b->counts) != PML_OK)
      return pml_fail(PML_ERROR_PROVIDER, "counting from batch %u of %u, %s", period * PERIOD,
                      periods * PERIOD, pml_error_message());
  }
  return PML_OK;
}

const scenario large_scenarios[] = {{"large/fill", PML_TYPE_BIT(PML_UINT8), 1, 1, NULL, fill},
                                    {"large/fill-floats", SINGLE, 0, 1, NULL, fill},
                                    {"large/map", SINGLE, 1, 1, NULL, map},
                                    {"large/gather", SINGLE, 1, 1, NULL, gather},
                                    {"large/batches", .script = batches, batched_variants, 1},
                                    {0}};
