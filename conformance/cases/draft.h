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
  bool dense;         /* keep to dense tensors of rank 4, but to nothing else */
  bool specials;      /* mix in NaN, infinities and integer limits */
  bool odd_sizes;     /* so that every vector loop has a tail */
  bool promises_alignment, owns_weights;

  pml_operator_type subject; /* of a case for one claim */
  struct fitting *fit;       /* null if every node counts as taken */

  /* If the size is not 0, one extent has it: an axis of the principal input, or an EXTENT_. */
  uint32_t long_extent, long_size;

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

/* The length of an axis that only the result has, that of a window, and a convolution's groups. */
enum { EXTENT_RESULT = 4, EXTENT_WINDOW, EXTENT_GROUPS };

static inline uint32_t extent(const draft *d, uint32_t which, uint32_t usual) {
  return d->long_size && d->long_extent == which ? d->long_size : usual;
}

/* For an extent whose cost grows faster than its length. */
static inline uint32_t extent_up_to(const draft *d, uint32_t which, uint32_t usual, uint32_t most) {
  return extent(d, which, 0) ? MIN(d->long_size, most) : usual;
}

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

/* Forgets all but that many nodes and values. */
static inline void take_back(draft *d, uint32_t node_count, uint32_t value_count) {
  d->test->nodes.count = node_count;
  d->test->values.count = value_count;
  d->test->in_place = PML_NONE;
}

/* The tensors of a draft's nodes are its own. */
static inline pml_buffer_tensor_desc *editable(const pml_buffer_tensor_desc *tensor) {
  return (pml_buffer_tensor_desc *)tensor;
}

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
