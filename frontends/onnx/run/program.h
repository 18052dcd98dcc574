/* A program is a graph cut into segments, each of which compiles to a PortML graph.
 *
 * It starts as one segment. Where the mapper needs data that the segment itself would compute, or
 * meets a node that the host must run, the segment ends before that node, and another starts.
 * Values cross a cut as arrays. The body of a node that the host runs is a program of its own.
 *
 * Programs change only under the runtime's compile lock, and a run reads only what a variant that
 * it holds leads to. */
#ifndef ONNX_RUN_PROGRAM_H
#define ONNX_RUN_PROGRAM_H

#include "frontends/onnx/mapping/mapper.h"
#include "frontends/onnx/run/array.h"
#include "frontends/onnx/run/capacity.h"

/* The graph's inputs come first, under their own indices; then its weights and its nodes' outputs.
 */
typedef struct program_value {
  const char *name;
  onnx_weight *weight;
  uint32_t node;      /* that makes it, or PML_NONE */
  uint32_t last_read; /* by a node; the node count for an output of the graph */
  /* Not 0 if it follows from weights alone. It then crosses no cut: each reader maps it again. */
  uint32_t fixed_depth;
} program_value;

typedef struct segment {
  struct program *program;
  struct segment *next_of_runtime;
  uint32_t first_node, end_node;
  host_work host;            /* runs the node at end_node */
  struct program *bodies[2]; /* of that node */
  bool shows_rounding;
  lookup history_places; /* by value_ref */
  ARENA_LIST(input_history *) histories;

  /* Under the runtime's lock. */
  struct variant *variants; /* most recently used first */
  uint64_t compilation;     /* the latest that added one */
  ledger ledger;
} segment;

typedef struct program {
  const onnx_graph *graph;
  const struct program *outer; /* whose values it sees */
  const call *caller;          /* of the function that it lies in */
  uint32_t depth;              /* of nesting */
  bool exact;                  /* for pml_onnx_model_specialize */
  lookup names;
  ARENA_LIST(program_value) values;
  uint32_t *first_outputs; /* each node's first value, and the end; null until it is traced */
  segment *first_segment;
  segment **segments; /* by first node, once it is traced */
} program;

typedef struct runtime runtime;

pml_status program_create(runtime *owner, const program *settings, program **out_program);

/* Adds the nodes' outputs to the values, which only a program with a cut needs. */
pml_status program_trace(runtime *owner, program *self);

/* For a traced program. */
pml_status program_segment_at(runtime *owner, program *self, uint32_t first_node,
                              segment **out_segment);

/* A value of a program, or of the one that lies `depth` further out. */
typedef struct value_ref {
  uint32_t depth, index;
} value_ref;

/* Null if no value of that name is visible. */
const program_value *program_resolve(const program *self, const char *name, value_ref *out_ref);

typedef struct live_value {
  uint32_t index;
  pml_onnx_array *array;
} live_value;

/* The arrays of one run of a program. */
typedef struct frame {
  const program *program;
  const struct frame *outer;
  pml_onnx_array *const *arguments; /* borrowed; one for each input, null where it is omitted */
  live_value *live;                 /* what has crossed a cut, and is still to be read */
  uint32_t live_count, live_capacity;
} frame;

/* Borrowed. Null for an omitted value. */
pml_onnx_array *frame_find(const frame *self, value_ref ref);

#endif
