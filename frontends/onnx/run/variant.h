/* A variant: a segment compiled for inputs of some capacities. It never changes, holds no
 * activations, and any number of runs may share it. */
#ifndef ONNX_RUN_VARIANT_H
#define ONNX_RUN_VARIANT_H

#include <portml/session.h>

#include "frontends/onnx/run/program.h"

enum { NO_SYMBOL = UINT8_MAX };

/* In bytes. Up to this, host memory of its own costs less than a block. */
enum { SMALL_ARRAY_SIZE = 1024 };

typedef struct variant_input {
  value_ref ref;
  const char *name;
  input_history *history;
  pml_onnx_tensor form; /* with capacities for sizes, and with data if its elements matter */
  uint8_t size_symbols[PML_MAX_RANK], element_symbols[ELEMENT_LIMIT];
  bool has_element_symbols;
  enum { ONES_OR_NOT, ALL_ONES, NOT_ALL_ONES } ones;
  bool replaced; /* an output takes its place */
  uint32_t port; /* of the graph, or PML_NONE */
} variant_input;

typedef enum output_source {
  OUTPUT_KNOWN,    /* form.data */
  OUTPUT_LENGTHS,  /* `elements` */
  OUTPUT_PASSED,   /* it is `input` */
  OUTPUT_COMPUTED, /* by the graph, at `port` */
  OUTPUT_APPENDED, /* likewise, and in the place of `input` */
  OUTPUT_UPDATED   /* the same, but over elements of it, so an array is copied first */
} output_source;

typedef struct variant_output {
  output_source source;
  const char *name;
  uint32_t value;       /* of the program, where it crosses a cut */
  pml_onnx_tensor form; /* with capacities for sizes */
  true_length sizes[PML_MAX_RANK];
  const true_length *elements;
  uint32_t input, port;
} variant_output;

/* Where a node that the host runs gets an input. With neither, it is omitted. */
typedef struct host_input {
  value_ref ref;
  uint32_t output; /* of the variant, or PML_NONE */
} host_input;

typedef struct variant {
  pml_onnx_segment_info info; /* first, so that an observer finds the rest */
  atomic_uint references;
  struct variant *older; /* under the runtime's lock */
  arena pool;

  uint32_t input_count, output_count, symbol_count;
  variant_input *inputs;
  const symbol *symbols;
  formulas formulas;

  /* The last segment's outputs are the graph's. Any other's are the values that cross its cut, and
   * then the fixed inputs of the node that the host runs there, if there is one. */
  variant_output *outputs;
  uint32_t crossing_count, end_node;
  host_work host;
  const host_input *host_inputs;
  program *bodies[2];
  segment *next; /* null for the last */

  pml_session *session; /* null if nothing needs computing */
  uint32_t input_port_count, output_port_count;
  uint32_t lengths_port, uploaded_count; /* the graph's input of true lengths */
  const true_length *uploaded;
  uint32_t draws_port; /* of a draw_source, or PML_NONE */
  bounds indices;

  uint32_t work_count;
  const work_share *work;
  uint32_t node_count; /* that were mapped */
  double compile_cost;
  uint64_t uses; /* under the runtime's lock */
} variant;

typedef struct run run;

/* How a variant is to be compiled. */
typedef struct variant_plan {
  fit closeness;
  const variant *looser; /* null, or the one that it improves on, whose exact sizes stay so */
} variant_plan;

/* compile.c. The caller holds the runtime's compile lock. */
pml_status variant_compile(run *r, segment *owner, const frame *values, variant_plan plan,
                           variant **out_variant);

/* Ignores null. */
void variant_release(variant *self);

/* segment.c. Finds or compiles the variant for the frame's arrays, retained for the caller, and
 * leaves the values of its terms in the run. */
pml_status segment_choose(run *r, segment *self, const frame *values, variant **out_variant);

/* Takes all variants away from all segments. Those in use live on until their runs end. */
void segments_evict(runtime *owner);

/* Where results go. Each that `place` gives no memory becomes an array. */
typedef struct destination {
  pml_onnx_place_outputs place; /* may be null */
  void *user_data;
  pml_onnx_array **arrays; /* null at the start, and after a failure */
  bool forms_only;         /* `place` is told of them, and nothing is computed */
} destination;

/* execute.c */
pml_status variant_execute(run *r, const variant *self, const frame *values, const destination *to);

#endif
