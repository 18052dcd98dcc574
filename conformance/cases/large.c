/* Tensors past the limits of GPU APIs: 65,535 groups along one axis of a dispatch, and 128 MiB in
 * one binding. They are too large for the reference, and have answers in closed form. */
#include <string.h>

#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

enum { COUNT = 33685504, ROW = 1024, GUARD = 64, GUARD_BYTE = 0xa5 };

/* Whole numbers that float32 holds, with a period that no tile divides. */
static float pattern(size_t position) {
  return (float)(position % 1000003 + 1);
}

static float *patterned(bench *b) {
  float *values = NEW(&b->pool, float, COUNT);
  for (size_t i = 0; i < COUNT; i++) values[i] = pattern(i);
  return values;
}

/* Runs the draft's one node, whose result is its last value. */
static pml_status run(bench *b, draft *d, const void *const *inputs, void **out_result) {
  finish_case(d);
  TRY(execution_check_support(execution_start(b, d->test)));
  const test_value *result = &d->test->values.items[d->test->values.count - 1];
  uint8_t *bytes = *out_result = NEW(&b->pool, uint8_t, result->size + GUARD);
  memset(bytes, GUARD_BYTE, result->size + GUARD);
  wiring wired;
  pml_graph *graph;
  pml_session *session;
  MUST(wiring_create, &b->pool, b->device, d->test, NULL, &b->objects, &wired);
  MUST(pml_device_create_graph, b->device, &wired.graph, &graph);
  MUST(pml_session_create, bench_keep(b, graph), b->flags, NULL, &session);
  MUST(pml_session_run, bench_keep(b, session), inputs, out_result);
  for (size_t i = 0; i < GUARD; i++)
    if (bytes[result->size + i] != GUARD_BYTE)
      return pml_fail(PML_ERROR_PROVIDER, "wrote past the end of the output");
  return PML_OK;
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

const scenario large_scenarios[] = {
    {"large/fill", SINGLE | PML_TYPE_BIT(PML_UINT8), 1, 1, NULL, fill},
    {"large/map", SINGLE, 1, 1, NULL, map},
    {"large/gather", SINGLE, 1, 1, NULL, gather},
    {0}};
