/* portml tune */
#include <stdio.h>

#include "frontends/cli/model.h"

/* Providers tune as they compile. */
static pml_status conclude(model *bound) {
  TRY(model_compile(bound, 0));
  uint32_t count = bound->run->finished_tasks;
  if (!count)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "nothing to tune: no matrix product or convolution runs on a GPU provider");
  printf("Tuned %u shape%s.\n", count, count == 1 ? "" : "s");
  return PML_OK;
}

/* As if the user had given --option. */
static pml_status add_provider_option(cli *run, const char *word) {
  static const cli_option option = {"option"};
  bool added = word && ARENA_PUSH(&run->pool, &run->arguments, (cli_argument){&option, word});
  return cli_allocated(added ? word : NULL);
}

static pml_status tune_model(cli *run) {
  const char *path = cli_value(run, "output");
  if (path) TRY(add_provider_option(run, arena_format(&run->pool, "tuning_file=%s", path)));
  TRY(add_provider_option(run, "tune=1"));
  run->shows_news = true;
  return model_use(run, true, conclude);
}

static const cli_option options[] = {
    {"output", "FILE", "Write this tuning file (default: the device's own, in the cache)"}, {0}};

const cli_command tune_command = {
    "tune",
    "MODEL",
    "Find the fastest GPU kernels for a model's products and convolutions",
    "Times candidate kernels for each shape, rejects any that computes wrong values, and stores\n"
    "the winners. Later runs on this device and driver use them. A file named with --output is\n"
    "used by passing --option tuning_file=FILE.\n\n"
    "  portml tune model.onnx --provider vulkan --dim batch=8\n",
    {options, MODEL_OPTIONS},
    tune_model};
