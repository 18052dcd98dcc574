/* The MODEL operand: an ONNX file or a graph in PortML's JSON form, behind one interface. */
#ifndef FRONTENDS_CLI_MODEL_H
#define FRONTENDS_CLI_MODEL_H

#include "frontends/cli/segments.h"
#include "frontends/cli/tensor.h"

/* --input and --dim; --half and --plain-kernels. */
extern const cli_option input_options[], execution_options[];

/* The groups of options that model_use reads. */
#define MODEL_OPTIONS input_options, device_options, execution_options, instance_options

/* A port with an unknown type is one that a graph leaves unconnected. */
typedef struct model_side {
  uint32_t count;
  pml_onnx_port *ports;
  host_tensor *tensors; /* the inputs as bound, and the outputs of the last run */
  void **memory;        /* what is bound: the tensors' bytes, in a graph's own strides */
  uint64_t *room;       /* the bytes there, for an ONNX model's outputs */
} model_side;

typedef struct model {
  cli *run;
  pml_device *device;
  pml_execution_flags flags;
  model_side inputs, outputs;
  /* Told of each segment before it runs; may be null. At first it adds to `segments`. */
  void (*observe)(void *observer, const pml_onnx_segment_info *info);
  void *observer;
  segment_list segments;

  pml_onnx_model *onnx;
  pml_graph *own_graph;
  pml_session *session;
} model;

pml_execution_flags model_flags(const cli *run);

/* A model starts zeroed, does not move, and is closed whether or not it opened. */
pml_status model_open(cli *run, pml_device *device, pml_execution_flags flags, model *out_model);
void model_close(model *opened);

/* Of an ONNX model. */
pml_status model_select_outputs(model *opened, uint32_t count, const char *const *names);

/* The inputs of one run among many, where a --dim may be a range. */
typedef struct input_draw {
  arena pool;
  uint64_t count;  /* of the draws so far; only the first prints notes */
  uint64_t random; /* the generator's state */
  bool varies;     /* some --dim is a range */
} input_draw;

/* Reads the --input files, a tensor per port. With `generate`, the other inputs are made up: floats
 * seeded from -1 to 1 and integers of 1, with free sizes from --dim. */
pml_status model_read_inputs(const model *opened, bool generate, host_tensor **out_inputs);

/* The same with `generate`, in place of the draw's last inputs. */
pml_status model_draw_inputs(const model *opened, input_draw *draw, host_tensor **out_inputs);

/* The inputs must outlive their runs. A graph is bound once, and is compiled then. */
pml_status model_bind(model *opened, host_tensor *inputs);

/* Finds the segments and the outputs' shapes. It runs all but the last segment, which decide them.
 */
pml_status model_compile(model *bound, pml_onnx_run_flags flags);

/* pml_onnx_model_run, with the model's observer. */
pml_status model_run_onnx(model *opened, pml_onnx_run_desc desc, pml_onnx_array **out_arrays);

/* From host inputs to host outputs. */
pml_status model_execute(model *bound);

/* The same, and then makes outputs.tensors hold the results. */
pml_status model_evaluate(model *bound);

/* Runs `use` on the operand, bound to the device and inputs that the options name. */
pml_status model_use(cli *run, bool generate_inputs, pml_status (*use)(model *bound));

#endif
