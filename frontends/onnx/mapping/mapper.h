/* The mapper adds the nodes of a description to a builder, each by its rule.
 *
 * All that it makes lives in its arena or its builder. So a failure or an interruption simply jumps
 * back to mapper_run, and rules need no error paths. */
#ifndef ONNX_MAPPING_MAPPER_H
#define ONNX_MAPPING_MAPPER_H

#include <setjmp.h>

#include "frontends/onnx/mapping/bounds.h"
#include "frontends/onnx/mapping/host_work.h"
#include "frontends/onnx/mapping/work.h"
#include "frontends/onnx/model.h"

#define OP(name) PML_OPERATOR_ELEMENT_WISE_##name
#define ACTIVATION(name) PML_OPERATOR_ACTIVATION_##name

/* The values that are visible by name. */
typedef struct scope {
  const struct scope *outer;
  const struct call *caller; /* of the function that this lies in */
  const void *origin;        /* if not null, the mapper's `import` supplies what is not here */
  lookup names;
  ARENA_LIST(operand *) values;
} scope;

/* A node being mapped. Absent inputs are null. */
typedef struct call {
  const onnx_node *node;
  const struct call *caller; /* of the function that the node lies in */
  scope *scope;
  operand **inputs;
  operand **outputs;
  const host_work *host;      /* how the host would run it, if it can */
  const struct call *written; /* itself, or the node of the model that it stands in for */
} call;

/* Why mapping stopped, to start again with that lesson learned. */
typedef enum interruption_cause {
  NOT_INTERRUPTED,
  NEEDS_ELEMENTS, /* of `wanted` */
  NEEDS_HOST,     /* no graph can hold the node */
  SHOWS_ROUNDING, /* a jump, such as Floor's, follows attention that was recognized */
  CANNOT_FLEX,    /* the node takes `symbols` only as exact */
  BETTER_EXACT,   /* so does this request */
  NEEDS_ROOM,     /* the symbol grows, to `capacity` at least */
  COSTS_TIME      /* the symbols must not be taken to grow */
} interruption_cause;

typedef struct interruption {
  interruption_cause cause;
  symbol_set symbols;
  int64_t capacity;
  operand *wanted;
  const call *innermost, *outermost; /* null between nodes */
} interruption;

enum { UPLOADED_LENGTH_LIMIT = 128 };

/* The lengths that the graph reads. */
typedef struct uploads {
  ARENA_LIST(true_length) lengths;
  pml_value handle;
  uint32_t port;
} uploads;

/* What a graph that draws random numbers is given at each run. */
typedef struct draw_source {
  uint64_t run_number, key;
} draw_source;

typedef struct draws {
  operand *input; /* null until there is one */
  uint32_t port, count;
} draws;

/* Initialize the first group of fields, and zero the rest. */
struct mapper {
  pml_onnx_model *model;
  operand *(*import)(mapper *m, scope *root, const char *name); /* null for an omitted value */
  /* Whether an input's elements are all 1, which each request is then held to. Null if nobody will
   * act on an interruption either. */
  bool (*is_all_ones)(mapper *m, uint32_t input);
  bool recognizes_attention;
  uint32_t unroll_limit;      /* in nodes, for one loop */
  const void *const *answers; /* the elements of each operand that was wanted, and does not vary */
  uint32_t answer_count;

  interruption interruption;
  pml_builder *builder;
  uint32_t port_count; /* of the builder's inputs */
  ARENA_LIST(operand *) inputs;
  uploads uploads;
  draws draws;
  pending_checks pending;
  length_table lengths;
  symbol_set appended; /* the symbols along which inputs grew in place */
  ARENA_LIST(work_share) work;
  uint32_t node_count; /* emitted */

  arena pool;
  jmp_buf escape;
  pml_status status;
  call *call, *outermost;
  ARENA_LIST(struct extent) extents;
  lookup extent_numbers, memory_places;
  ARENA_LIST(operand **) memory;
  uint32_t depth, unrolled, answers_used;
};

/* Calls `work`, which uses the functions below. An interruption is no failure. */
pml_status mapper_run(mapper *m, void (*work)(mapper *m));
void mapper_release(mapper *m);

/* The next of the mapper's inputs. The builder gets one too, for a tensor of unknown elements. */
operand *declare_input(mapper *m, const char *name, operand *x);

void map_nodes(mapper *m, scope *here, uint32_t count, const onnx_node *nodes);

/* Null for an omitted value. */
operand *mapped_value(mapper *m, const scope *here, const char *name);

/* Like pml_fail, with a message that names the node. */
pml_status fail_at(const onnx_node *node, pml_status status, const char *format, ...)
    PML_PRINTF(3, 4);

/* Ends mapping, and leaves the message as it is. */
_Noreturn void escape(mapper *m, pml_status status);
_Noreturn void interrupt(mapper *m, interruption reason);

/* Fails with a message that names the current node. */
_Noreturn void refuse(mapper *m, pml_status status, const char *format, ...) PML_PRINTF(3, 4);
#define REQUIRE(m, condition, ...)                                                                 \
  ((condition) ? (void)0 : refuse(m, PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__))

/* The text names what is not supported. */
#define UNSUPPORTED(m, ...) refuse(m, PML_ERROR_UNSUPPORTED, __VA_ARGS__)

void check_status(mapper *m, pml_status status);
void *allocated(mapper *m, void *memory);
#define NEW(m, type, count) ((type *)allocated(m, ARENA_NEW(&(m)->pool, type, count)))

/* Makes sure that x->data is there, and that its shape is exact. */
operand *known(mapper *m, operand *x);

/* The same, but x->lengths will do. */
operand *known_or_lengths(mapper *m, operand *x);

/* Where the operand that was made for a key, with this type and shape, is kept. It starts null. */
operand **remembered(mapper *m, const void *key, size_t key_size, element_type type, dims shape);
#define REMEMBERED(m, ...)                                                                         \
  remembered(m, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}), 0, NO_DIMS)
enum {
  REMEMBER_TRUE_ELEMENTS,
  REMEMBER_LENGTH,
  REMEMBER_POSITIONS,
  REMEMBER_PLACES,
  REMEMBER_RESHAPE,
  REMEMBER_RESULT,
  REMEMBER_SLICE,
  REMEMBER_ATTENTION
};

/* Maps a graph attribute of the current node, whose values it can see, and returns its outputs. */
operand **map_subgraph(mapper *m, const onnx_graph *graph, uint32_t count, operand *const *inputs);

/* An operator that does the work of the current node, or a part of it. */
typedef struct stand_in {
  const char *name; /* of its rule */
  int64_t opset;    /* 0 for the newest */
  uint32_t attribute_count;
  const onnx_attribute *attributes; /* null for the node's own; they must outlive the mapper */
} stand_in;

/* Returns its outputs, which are as many as the node's. */
operand **map_as(mapper *m, stand_in other, uint32_t count, operand *const *inputs);

/* Says how the host would run the current node, in case some part of it turns out to need that. */
const host_work *offer_to_host(mapper *m, host_work work);
_Noreturn void leave_to_host(mapper *m, host_work work);

/* An input of the node that made `x`, if that is of this operator of ONNX's. Passes null on. */
operand *made_from(const operand *x, const char *operator_name, uint32_t slot);

/* The node's name or, if it has none, its first output's. */
const char *node_label(const onnx_node *node);

/* An attribute of a node, and of the current one. Null if it is absent. */
const onnx_attribute *attribute_of(const call *site, const char *name);
const onnx_attribute *find_attribute(const mapper *m, const char *name);

#endif
