/* portml run */
#include <stdio.h>

#include "frontends/cli/model.h"
#include "frontends/cli/npy.h"

static pml_status write_outputs(model *prepared) {
  const char *folder = cli_value(prepared->run, "output-dir");
  TRY(model_evaluate(prepared));
  TRY(cli_file_result(file_make_folders(folder), "make the folder", folder));
  for (uint32_t index = 0; index < prepared->outputs.count; index++) {
    const host_tensor *output = &prepared->outputs.tensors[index];
    if (!output->type) continue;
    const char *path = arena_format(&prepared->run->pool, "%s/output_%u.npy", folder, index);
    TRY(cli_allocated(path));
    TRY(npy_write(path, output));
    printf("%s  %s  %s\n", path, prepared->outputs.ports[index].name, tensor_text(output).string);
  }
  return PML_OK;
}

static pml_status run_model(cli *run) {
  if (!cli_value(run, "output-dir")) return cli_fail_usage(run, "run needs --output-dir DIR");
  return model_use(run, false, write_outputs);
}

static const cli_option options[] = {
    {"output-dir", "DIR", "Where the outputs go; it is made if need be"}, {0}};

const cli_command run_command = {
    "run",
    "MODEL",
    "Run a model on inputs from files",
    "MODEL is an ONNX file or a graph in PortML's JSON form. Every input needs an --input.\n"
    "Writes DIR/output_0.npy, DIR/output_1.npy and so on, in the model's order.\n\n"
    "  portml run model.onnx --input image=cat.npy --output-dir results\n",
    {options, MODEL_OPTIONS},
    run_model};
