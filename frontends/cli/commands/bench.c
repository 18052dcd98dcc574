/* portml bench */
#include <stdio.h>

#include "base/numeric.h"
#include "base/system.h"
#include "frontends/cli/profile.h"

enum { LEAST_RUNS = 5, MAX_RUNS = 1000000, MAX_PROFILED_RUNS = 31 };

typedef struct bench {
  cli *run;
  pml_device *device;
  model timed, profiled;
  uint64_t runs, warmup_runs; /* 0 and UINT64_MAX go by time */
  double seconds;
  double load_ms, first_run_ms, median_ms, min_ms, p90_ms;
  profile steps;
} bench;

static double milliseconds_since(uint64_t start_ns) {
  return (double)(system_time_ns() - start_ns) / 1e6;
}

static pml_status load(bench *state) {
  cli *run = state->run;
  TRY(cli_create_device(run, cli_value(run, "provider"), &state->device));
  uint64_t start = system_time_ns();
  TRY(model_open(run, state->device, model_flags(run), &state->timed));
  state->load_ms = milliseconds_since(start);
  host_tensor *inputs;
  TRY(model_read_inputs(&state->timed, true, &inputs));
  start = system_time_ns();
  TRY(model_prepare(&state->timed, inputs));
  state->load_ms += milliseconds_since(start);
  return PML_OK;
}

static pml_status time_one_run(bench *state, double *out_ms) {
  uint64_t start = system_time_ns();
  pml_status status = model_execute(&state->timed);
  *out_ms = milliseconds_since(start);
  return status;
}

static pml_status warm_up(bench *state) {
  TRY(time_one_run(state, &state->first_run_ms));
  bool by_time = state->warmup_runs == UINT64_MAX;
  uint64_t start = system_time_ns();
  for (uint64_t done = 0;
       by_time ? milliseconds_since(start) < state->seconds * 100 : done < state->warmup_runs;
       done++)
    TRY(model_execute(&state->timed));
  return PML_OK;
}

static pml_status measure(bench *state) {
  ARENA_LIST(double) samples = {0};
  for (double spent = 0, sample; samples.count < (state->runs ? state->runs : MAX_RUNS);
       spent += sample) {
    if (!state->runs && samples.count >= LEAST_RUNS && spent >= state->seconds * 1e3) break;
    TRY(time_one_run(state, &sample));
    if (!ARENA_PUSH(&state->run->pool, &samples, sample)) return cli_allocated(NULL);
  }
  state->runs = samples.count;
  state->median_ms = quantile(samples.items, samples.count, 0.5);
  state->p90_ms = quantile(samples.items, samples.count, 0.9);
  state->min_ms = samples.items[0];
  return PML_OK;
}

/* Timing each kernel slows a run down, so a second compilation does it. */
static pml_status measure_steps(bench *state) {
  cli *run = state->run;
  TRY(model_open(run, state->device, model_flags(run) | PML_EXECUTION_PROFILE, &state->profiled));
  TRY(model_prepare(&state->profiled, state->timed.inputs.tensors));
  TRY(profile_measure(&state->profiled, (uint32_t)MIN(state->runs, MAX_PROFILED_RUNS),
                      &state->steps));
  const char *trace = cli_value(run, "trace");
  return trace ? profile_save_trace(&state->steps, trace) : PML_OK;
}

/* The next adapter, from *position on, that runs some partition. */
static bool next_used_adapter(const bench *state, uint32_t *position,
                              pml_adapter_info *out_adapter) {
  uint32_t next = PML_NONE;
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(state->timed.compiled, index, &partition); index++)
    if (partition.adapter >= *position) next = MIN(next, partition.adapter);
  *position = next;
  *out_adapter = (pml_adapter_info){sizeof *out_adapter};
  return next != PML_NONE && pml_device_get_adapter(state->device, next, out_adapter) == PML_OK;
}

static pml_status print_json(const bench *state) {
  cJSON *root = json_document();
  cJSON_AddStringToObject(root, "model", state->run->operand);
  cJSON *inputs = cJSON_AddObjectToObject(root, "inputs");
  const model_side *side = &state->timed.inputs;
  for (uint32_t index = 0; index < side->count; index++)
    if (side->tensors[index].type)
      cJSON_AddStringToObject(inputs, side->ports[index].name,
                              tensor_text(&side->tensors[index]).string);
  cJSON *adapters = cJSON_AddArrayToObject(root, "adapters");
  pml_adapter_info adapter;
  for (uint32_t position = 0; next_used_adapter(state, &position, &adapter); position++) {
    cJSON *object = json_append_object(adapters);
    cJSON_AddStringToObject(object, "provider", adapter.provider);
    cJSON_AddStringToObject(object, "name", adapter.name);
  }
  cJSON_AddNumberToObject(root, "load_ms", state->load_ms);
  cJSON_AddNumberToObject(root, "first_run_ms", state->first_run_ms);
  cJSON_AddNumberToObject(root, "runs", (double)state->runs);
  cJSON_AddNumberToObject(root, "median_ms", state->median_ms);
  cJSON_AddNumberToObject(root, "min_ms", state->min_ms);
  cJSON_AddNumberToObject(root, "p90_ms", state->p90_ms);
  if (cli_value(state->run, "profile"))
    profile_add_json(&state->steps, cJSON_AddArrayToObject(root, "profile"));
  return json_print(root);
}

static void print_text(bench *state) {
  const model_side *side = &state->timed.inputs;
  for (uint32_t index = 0; index < side->count; index++)
    if (side->tensors[index].type)
      printf("Input    %s  %s\n", side->ports[index].name,
             tensor_text(&side->tensors[index]).string);
  pml_adapter_info adapter;
  for (uint32_t position = 0; next_used_adapter(state, &position, &adapter); position++)
    printf("Runs on  %s:%u  %s\n", adapter.provider, adapter.device_index, adapter.name);
  printf("Load     %.1f ms, then %.4g ms for the first run\n", state->load_ms, state->first_run_ms);
  printf("Median   %.4g ms over %u runs (fastest %.4g, 90th percentile %.4g)\n", state->median_ms,
         (uint32_t)state->runs, state->min_ms, state->p90_ms);
  if (cli_value(state->run, "profile")) profile_print(&state->steps);
}

static pml_status measure_and_print(bench *state) {
  cli *run = state->run;
  TRY(cli_count(run, "runs", 1, MAX_RUNS, &state->runs));
  TRY(cli_count(run, "warmup", 0, MAX_RUNS, &state->warmup_runs));
  TRY(cli_real(run, "seconds", 0, 86400, &state->seconds));
  TRY(load(state));
  TRY(warm_up(state));
  TRY(measure(state));
  if (cli_value(run, "profile") || cli_value(run, "trace")) TRY(measure_steps(state));
  if (cli_value(run, "json")) return print_json(state);
  print_text(state);
  return PML_OK;
}

static pml_status bench_model(cli *run) {
  bench state = {run, .warmup_runs = UINT64_MAX, .seconds = 1};
  pml_status status = measure_and_print(&state);
  model_close(&state.timed);
  model_close(&state.profiled);
  return status;
}

static const cli_option options[] = {
    {"json", NULL, "Print JSON"},
    {"seconds", "S", "Time runs for this long, and at least 5 of them (default: 1)"},
    {"runs", "N", "Time exactly this many runs instead"},
    {"warmup", "N", "Untimed runs after the first (default: a tenth of --seconds)"},
    {"profile", NULL, "Also time each kernel and transfer"},
    {"trace", "FILE", "Write the kernels and transfers of one run for Perfetto"},
    {0}};

const cli_command bench_command = {
    "bench",
    "MODEL",
    "Time a model, from host input to host output",
    "Inputs that are not given are made up: floats from -1 to 1, and integers of 1.\n\n"
    "  portml bench model.onnx --dim batch=8 --threads 2\n"
    "  portml bench model.onnx --provider vulkan --profile --trace trace.json\n",
    {options, MODEL_OPTIONS},
    bench_model};
