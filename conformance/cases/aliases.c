/* Outputs that take the place of inputs. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

static void alias(draft *d, view input, view output) {
  value_of(d, input)->alias = value_of(d, exposed(d, output))->alias = input.value + 1;
  d->test->runs = 2;
}

static view source(draft *d, view layout) {
  return add_value(d, VALUE_VARIABLE, layout, any_values(d, layout.type));
}

/* `count` neighbouring positions below `extent`. */
static view positions(draft *d, shape s, uint32_t count, uint32_t extent) {
  double *values = NEW(d->pool, double, count);
  for (uint32_t i = 0, first = between(d, 0, extent - count); i < count; i++) values[i] = first + i;
  pml_data_type type = pick_type(d, PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_INT64), PML_INT32);
  return add_value(d, one_in(d, 4) ? VALUE_CONSTANT : VALUE_VARIABLE, dense_view(type, s),
                   literals(d, count, values));
}

static view scatter(draft *d, pml_operator_type type, view table, view indices, view updates) {
  begin_node(d, type);
  set(d, "axis", 2);
  set(d, "input_dimension_count", 2);
  set(d, "indices_dimension_count", 2);
  attach(d, "input", table);
  attach(d, "indices", indices);
  attach(d, "updates", updates);
  view result = produce(d, "output", table);
  end_node(d);
  alias(d, table, result);
  return result;
}

/* As a decoder adds rows to its cache. */
static view append_rows(draft *d, view table, view updates) {
  uint32_t count = updates.shape.sizes[2];
  view indices = positions(d, SHAPE(1, 1, count, 1), count, table.shape.sizes[2]);
  return scatter(d, PML_OPERATOR_SCATTER_ELEMENTS, table, view_broadcast(indices, updates.shape),
                 updates);
}

static view copy(draft *d, view x) {
  return unary(d, PML_OPERATOR_ELEMENT_WISE_IDENTITY, x);
}

static view transposed(view x) {
  return view_permute(x, (const uint32_t[]){0, 1, 3, 2});
}

/* By variant: alone, with a later reader of the output, and with another reader of the input. */
static void scatter_rows(draft *d) {
  shape s = SHAPE(between(d, 1, 2), between(d, 1, 3), between(d, 4, 40),
                  d->variant % 2 ? pick_size(d, 70) : 4 * between(d, 1, 20));
  view table = source(d, one_in(d, 4) ? channels_last_view(d->type, s) : dense_view(d->type, s));
  s.sizes[2] = between(d, 1, 4);
  view updates = source(d, dense_view(d->type, s));
  view result = append_rows(d, table, one_in(d, 2) ? copy(d, updates) : updates);
  if (d->variant % 3) copy(d, transposed(d->variant % 3 == 1 ? result : table));
}

static void scatter_slices(draft *d) {
  uint32_t extent = between(d, 5, 30), width = pick_size(d, 70), count = between(d, 1, 5);
  view table = source(d, dense_view(d->type, SHAPE(1, 1, extent, width)));
  view indices = positions(d, SHAPE(1, 1, count, 1), count, extent);
  view updates = source(d, dense_view(d->type, SHAPE(1, 1, count, width)));
  view result = scatter(d, PML_OPERATOR_SCATTER_ND, table, indices, updates);
  if (d->variant % 2) copy(d, result);
}

/* The updates are the table's own first rows. */
static void scatter_own_rows(draft *d) {
  view table = source(d, dense_view(d->type, SHAPE(1, 1, 9, pick_size(d, 300))));
  view updates = view_reshape(table, SHAPE(1, 1, 6, table.shape.sizes[3]));
  append_rows(d, table, d->variant % 2 ? copy(d, updates) : updates);
}

/* A projection feeds the scatter, and attention or a product reads the result. */
static void cache(draft *d) {
  enum { CAPACITY = 32, WIDTH = 16 };
  uint32_t count = d->variant % 2 ? 3 : 1;
  view x = variable(d, SHAPE(1, 2, count, WIDTH), UNIFORM(-1, 1)), caches[2];
  for (uint32_t i = 0; i < 2; i++) {
    view table = variable(d, SHAPE(1, 2, CAPACITY, WIDTH), UNIFORM(-1, 1));
    view updates = matmul(d, x, weights(d, SHAPE(WIDTH, WIDTH), balanced(WIDTH)), NULL);
    caches[i] = append_rows(d, table, updates);
  }
  if (d->variant % 4 >= 2 || !claims_hold(d->claims, PML_OPERATOR_ATTENTION, d->type)) {
    matmul(d, softmax(d, matmul(d, x, transposed(caches[0]), NULL)), caches[1], NULL);
    return;
  }
  begin_node(d, PML_OPERATOR_ATTENTION);
  attach(d, "query", x);
  attach(d, "key", caches[0]);
  attach(d, "value", caches[1]);
  set(d, "scale", 0.25);
  set(d, "left_window", PML_NONE);
  set(d, "right_window", PML_NONE);
  produce(d, "output", dense_view(d->type, x.shape));
  end_node(d);
}

/* Each output replaces an input that the other is made from. */
static void swap(draft *d) {
  uint32_t size = between(d, 2, 70);
  view a = variable(d, SHAPE(1, 1, size, size), UNIFORM(-1, 1));
  view b = variable(d, a.shape, UNIFORM(-1, 1));
  alias(d, b,
        d->variant % 2 ? matmul(d, a, b, NULL)
                       : binary(d, PML_OPERATOR_ELEMENT_WISE_MULTIPLY, a, b));
  alias(d, a, binary(d, PML_OPERATOR_ELEMENT_WISE_ADD, b, transposed(a)));
}

#define SOME_TYPES (SINGLE | HALF | PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_INT64))
const scenario alias_scenarios[] = {{"alias/rows", SOME_TYPES, 3, 24, scatter_rows},
                                    {"alias/slices", SOME_TYPES, 1, 8, scatter_slices},
                                    {"alias/own-rows", SINGLE, 2, 6, scatter_own_rows},
                                    {"alias/cache", SINGLE | HALF | BFLOAT, 1, 8, cache},
                                    {"alias/swap", SINGLE, 2, 6, swap},
                                    {0}};
