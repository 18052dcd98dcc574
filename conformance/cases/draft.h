/* Building a case: values, views of them, and one node at a time. */
#ifndef CONFORMANCE_CASES_DRAFT_H
#define CONFORMANCE_CASES_DRAFT_H

#include "conformance/case.h"
#include "conformance/claims.h"
#include "conformance/fields.h"
#include "conformance/random.h"
#include "conformance/reference/array.h"

/* A value's bytes with a type, sizes and strides. */
typedef struct view {
  uint32_t value;
  pml_data_type type;
  shape shape;
  bool strided; /* the desc states its strides; they are filled in either way */
  uint32_t strides[PML_MAX_RANK];
} view;

typedef struct draft {
  arena *pool;
  test_case *test;
  const claims *claims;
  dice dice;
  uint32_t variant;
  pml_data_type type; /* of the principal tensor */
  uint32_t budget;    /* about how many elements a tensor should have */
  bool plain;         /* keep to what the narrowest provider takes: dense, small and of rank 4 */
  bool specials;      /* mix in NaN, infinities and integer limits */
  bool odd_sizes;     /* so that every vector loop has a tail */
  bool promises_alignment, owns_weights;

  /* The node being built. */
  pml_operator_desc *desc;
  ARENA_LIST(struct attached_tensor *) tensors;
  const char *in_place_field;
  view in_place;

  /* In a random graph: what a node may read, and what its next input should. */
  bool in_graph;
  ARENA_LIST(view) readable, produced; /* the second by the node being built */
  const view *follows;
} draft;

static inline uint32_t between(draft *d, uint32_t low, uint32_t high) {
  return roll_between(&d->dice, low, high);
}

static inline bool one_in(draft *d, uint32_t count) {
  return roll_one_in(&d->dice, count);
}

/* Never true of a plain case. */
static inline bool unusual(draft *d, uint32_t count) {
  return !d->plain && one_in(d, count);
}

static inline double real_between(draft *d, double low, double high) {
  return roll_real(&d->dice, low, high);
}

#define PICK(d, type, ...)                                                                         \
  ((const type[]){__VA_ARGS__})[between(d, 0, COUNT_OF(((const type[]){__VA_ARGS__})) - 1)]

/* One of the types that the device has. Plain cases mostly get `usual`. */
pml_data_type pick_type(draft *d, pml_data_types among, pml_data_type usual);

/* A size up to `limit`, often on or next to a multiple of some tile. */
uint32_t pick_size(draft *d, uint32_t limit);
uint32_t size_in(draft *d, uint32_t low, uint32_t high);
uint32_t channel_count(draft *d, uint32_t low, uint32_t high); /* mostly a multiple of 16 */

shape random_shape(draft *d, uint32_t rank, uint32_t elements);

/* A random order of the numbers below `count`. */
void shuffle(draft *d, uint32_t count, uint32_t *out_order);

/* Layouts, with no value yet. */
view dense_view(pml_data_type type, shape s);
view ordered_view(pml_data_type type, shape s, const uint32_t *slowest_first);
view channels_last_view(pml_data_type type, shape s);
view writable_view(draft *d, pml_data_type type, shape s); /* any that an output may have */
view readable_view(draft *d, pml_data_type type, shape s); /* any at all */

uint64_t view_bytes(const view *v);
bool view_is_packed(const view *v); /* no gaps, and no element read twice */

/* Other views of the same value. A reshape reads the bytes as dense. */
view view_reshape(view v, shape s);
view view_permute(view v, const uint32_t *axes);
view view_flip(view x);               /* transposes the matrices in memory */
view view_broadcast(view v, shape s); /* as in NumPy */

/* Gives a layout a new value. */
view add_value(draft *d, value_kind kind, view layout, content rule);

content literals(draft *d, uint32_t count, const double *values);
#define LITERALS(d, ...)                                                                           \
  literals(d, COUNT_OF(((const double[]){__VA_ARGS__})), (const double[]){__VA_ARGS__})

static inline test_value *value_of(const draft *d, view v) {
  return &d->test->values.items[v.value];
}

/* A node starts with every field zero. */
void begin_node(draft *d, pml_operator_type type);
void end_node(draft *d);

/* Sets a tensor field, or extends an array of tensors. */
void attach(draft *d, const char *field, view v);

/* Attaches a new result. */
view produce(draft *d, const char *field, view layout);

static inline void set(draft *d, const char *field, double value) {
  set_number(d->desc, field, value);
}

static inline uint32_t get(const draft *d, const char *field) {
  return (uint32_t)field_number(d->desc, field, 0);
}

static inline bool has(const draft *d, const char *field) {
  return field_named(d->desc, field);
}

static inline void set_list(draft *d, const char *field, uint32_t count, const void *items) {
  set_items(d->pool, d->desc, field, count, items);
}

/* Makes outputs of the results that no node reads; a random graph discards a few. A case of one
 * node with no constants will be compiled as an operator. */
void finish_case(draft *d);

#endif
