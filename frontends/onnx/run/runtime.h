/* What a model needs in order to run, and the state of one run. */
#ifndef ONNX_RUN_RUNTIME_H
#define ONNX_RUN_RUNTIME_H

#include "frontends/onnx/run/variant.h"

typedef struct tailored_graph tailored_graph;

struct runtime {
  block_pool *blocks;
  _Atomic uint64_t cancellations;
  _Atomic uint64_t drawing_runs; /* of segments that draw random numbers */
  uint64_t draw_key;

  /* For mapping, which changes the programs and the model. It is taken first. */
  fork_mutex compile_lock;
  arena pool;
  _Atomic(program *) programs[2];           /* of the main graph, by whether they are exact */
  _Atomic(const tailored_graph *) tailored; /* the latest first */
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
  pml_onnx_array *borrowed;   /* one for each input, overridable ones too */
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

/* tailor.c. For a run whose desc names outputs or overrides. */
pml_status tailored_program(run *r, program **out_program);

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

/* host_call.c. An omitted input is null, and leaves `number` as it is. */
pml_onnx_array *host_input_at(const host_call *self, uint32_t slot);
pml_status host_read_tensor(const host_call *self, uint32_t slot, pml_onnx_tensor *out_tensor);
pml_status host_read_number(const host_call *self, uint32_t slot, double *number);
pml_status host_find_axis(const host_call *self, int64_t named, uint32_t rank, uint32_t *out_axis);

/* Leaves the elements for the caller to fill. There is room for HOST_MOST_OUTPUTS at least. */
enum { HOST_MOST_OUTPUTS = 4 };
pml_status host_make_output(const host_call *self, uint32_t slot, const pml_onnx_tensor *form,
                            void **out_memory);

/* selection.c. Input 0 and its axis, or else its elements as one list; and output 0 of the slices
 * at some indices along that. */
pml_status host_read_along_axis(const host_call *self, pml_onnx_tensor *out_x, uint32_t *out_axis);
pml_status host_select_slices(const host_call *self, const pml_onnx_tensor *x, uint32_t axis,
                              uint32_t count, const int64_t *indices);

typedef pml_status host_function(const host_call *self);
host_function run_if, run_function, run_loop, run_scan;
host_function run_nonzero, run_compress, run_unique, run_suppression, run_region_maxima,
    run_scatter;
host_function run_sequence_construct, run_sequence_length, run_sequence_at, run_sequence_edit,
    run_sequence_split, run_sequence_join, run_sequence_map;

/* specialize.c */
void specialized_close(pml_onnx_variant **link);

#endif
