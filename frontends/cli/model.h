/* The MODEL operand: an ONNX file or a graph in PortML's JSON form, behind one interface. */
#ifndef FRONTENDS_CLI_MODEL_H
#define FRONTENDS_CLI_MODEL_H

#include "frontends/cli/tensor.h"

/* --input and --dim; --half and --plain-kernels. */
extern const cli_option input_options[], execution_options[];

/* The groups of options that model_use reads. */
#define MODEL_OPTIONS input_options, device_options, execution_options, instance_options

/* A port with an unknown type is one that a graph leaves unconnected. */
typedef struct model_side {
  uint32_t count;
  pml_onnx_port *ports;
  host_tensor *tensors; /* set by model_prepare */
  void **memory;        /* what is bound: the tensors' bytes, in a graph's own strides */
} model_side;

typedef struct model {
  cli *run;
  pml_device *device;
  pml_execution_flags flags;
  model_side inputs, outputs;
  /* Borrowed, and set by model_prepare. Null if no output needs computing. */
  pml_graph *graph;
  pml_compiled_operator *compiled;

  pml_onnx_model *onnx;
  pml_onnx_variant *variant;
  pml_graph *own_graph;
  pml_session *session;
} model;

pml_execution_flags model_flags(const cli *run);

/* A model starts zeroed, and is closed whether or not it opened. */
pml_status model_open(cli *run, pml_device *device, pml_execution_flags flags, model *out_model);
void model_close(model *opened);

/* Reads the --input files, a tensor per port. With `generate`, the other inputs are made up: floats
 * seeded from -1 to 1 and integers of 1, with free sizes from --dim. */
pml_status model_read_inputs(const model *opened, bool generate, host_tensor **out_inputs);

/* Compiles for these inputs, which must outlive the model, and allocates the outputs. */
pml_status model_prepare(model *opened, host_tensor *inputs);

/* From host inputs to host outputs. */
pml_status model_execute(model *prepared);

/* The same, and then makes outputs.tensors hold the results. */
pml_status model_evaluate(model *prepared);

/* Runs `use` on the operand, prepared for the device and inputs that the options name. */
pml_status model_use(cli *run, bool generate_inputs, pml_status (*use)(model *prepared));

#endif
