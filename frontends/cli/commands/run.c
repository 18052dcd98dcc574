/* portml run */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/cli/model.h"
#include "frontends/cli/npy.h"

#define OUTPUT_NAME "output_%" PRIu64 ".npy"

/* Whether this command gives that name to an output, and to which. */
static bool is_output_name(const char *name, uint64_t *out_index) {
  char own[48];
  *out_index = strtoull(name + strcspn(name, "0123456789"), NULL, 10);
  snprintf(own, sizeof own, OUTPUT_NAME, *out_index);
  return !strcmp(name, own);
}

/* Removes the outputs of earlier runs, but for those among the first `count` of this model. */
static pml_status remove_stale(model *bound, const char *folder, uint32_t count) {
  file_entries files;
  TRY(cli_file_result(file_list_folder(&bound->run->pool, folder, &files), "list", folder));
  for (uint32_t i = 0; i < files.count; i++) {
    uint64_t index;
    if (!is_output_name(files.items[i].name, &index)) continue;
    if (index < count && bound->outputs.tensors[index].type) continue;
    const char *path = arena_format(&bound->run->pool, "%s/%s", folder, files.items[i].name);
    TRY(cli_allocated(path));
    int error = file_remove(path);
    if (error != EISDIR) TRY(cli_file_result(error, "remove the earlier output", path));
  }
  return PML_OK;
}

static pml_status write_output(model *bound, const char *folder, uint64_t index) {
  const host_tensor *output = &bound->outputs.tensors[index];
  if (!output->type) return PML_OK;
  const char *path = arena_format(&bound->run->pool, "%s/" OUTPUT_NAME, folder, index);
  TRY(cli_allocated(path));
  TRY(npy_write(path, output));
  printf("%s  %s  %s\n", path, bound->outputs.ports[index].name, tensor_text(output).string);
  return PML_OK;
}

/* The folder never holds the outputs of two runs, even if writing fails halfway. */
static pml_status write_outputs(model *bound) {
  const char *folder = cli_value(bound->run, "output-dir");
  TRY(model_evaluate(bound));
  TRY(cli_file_result(file_make_folders(folder), "make the folder", folder));
  for (uint32_t index = 0; index < bound->outputs.count; index++) {
    pml_status status = write_output(bound, folder, index);
    if (status != PML_OK && index) TRY(remove_stale(bound, folder, index));
    TRY(status);
  }
  return remove_stale(bound, folder, bound->outputs.count);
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
    "Writes DIR/output_0.npy, DIR/output_1.npy and so on, in the model's order, and removes\n"
    "other files of that pattern.\n\n"
    "  portml run model.onnx --input image=cat.npy --output-dir results\n",
    {options, MODEL_OPTIONS},
    run_model};
