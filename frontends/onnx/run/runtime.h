/* What a model needs in order to run, and the state of one run. */
#ifndef ONNX_RUN_RUNTIME_H
#define ONNX_RUN_RUNTIME_H

#include "frontends/onnx/run/variant.h"

struct runtime {
  block_pool *blocks;
  _Atomic uint64_t cancellations;

  /* For mapping, which changes the programs and the model. It is taken first. */
  fork_mutex compile_lock;
  arena pool;
  _Atomic(program *) programs[2]; /* of the main graph, by whether they are exact */
  _Atomic(segment *) segments;
  _Atomic uint64_t compilation_count;

  fork_mutex lock; /* for what runs change; never held for long */
  run *idle_runs;

  pml_onnx_variant *specialized; /* most recently used first */
};

/* Kept for the next run, so that it need not be allocated again. */
struct run {
  run *next_idle;
  pml_onnx_model *model;
  runtime *runtime;
  const pml_onnx_run_desc *desc;
  uint64_t cancellations; /* the runtime's, when it started */
  void *scratch;
  size_t scratch_size;
  pml_onnx_array *borrowed;   /* one for each input of the model */
  pml_onnx_array **arguments; /* likewise */
  int64_t terms[TERM_LIMIT];
};

/* pml_onnx_model_run with a whole desc. An `exact` run's inputs may lack data that it never needs.
 */
pml_status model_run(pml_onnx_model *model, const pml_onnx_run_desc *desc, bool exact,
                     pml_onnx_array **out_arrays);

/* Uninitialized, and valid until the next call. Null means out of memory. */
void *run_scratch(run *r, size_t size);

pml_bool run_is_cancelled(void *r);

/* An array's elements, or a failure that names the value. */
pml_status run_host_data(pml_onnx_array *array, const char *name, const void **out_data);

/* interpret.c. `arguments` are as in a frame. */
pml_status program_run(run *r, const program *self, const frame *outer,
                       pml_onnx_array *const *arguments, const destination *to);

/* A node that the host runs. It borrows the inputs, and fills the outputs, which start null. */
typedef struct host_call {
  run *r;
  const onnx_node *node;
  const host_work *work;
  program *const *bodies;
  const frame *values;
  pml_onnx_array **inputs, **outputs;
} host_call;

/* control.c and selection.c */
pml_status run_if(const host_call *self);
pml_status run_function(const host_call *self);
pml_status run_loop(const host_call *self);
pml_status run_scan(const host_call *self);
pml_status run_nonzero(const host_call *self);
pml_status run_compress(const host_call *self);

/* specialize.c */
void specialized_close(pml_onnx_variant **link);

#endif
