/* portml bench */
#include <inttypes.h>
#include <stdio.h>

#include "base/numeric.h"
#include "frontends/cli/generation.h"
#include "frontends/cli/profile.h"

enum { LEAST_RUNS = 5, MAX_RUNS = 1000000, MAX_PROFILED_RUNS = 31, MAX_TOKENS = 1000000 };

typedef ARENA_LIST(double) sample_list;

typedef struct bench {
  cli *run;
  pml_device *device;
  model timed, profiled;
  input_draw draw;
  generation decoder;         /* zeroed without --generate */
  uint64_t runs, warmup_runs; /* 0 and UINT64_MAX go by time */
  double seconds;
  double load_ms, first_run_ms, median_ms, min_ms, p90_ms, mean_ms, max_ms;
  double first_token_ms, tokens_per_second;
  profile steps;
} bench;

static pml_status plan_generation(bench *state) {
  uint64_t tokens = 0, prompt = 0;
  TRY(cli_count(state->run, "generate", 1, MAX_TOKENS, &tokens));
  TRY(cli_count(state->run, "prompt", 1, MAX_TOKENS, &prompt));
  if (tokens)
    return generation_plan(&state->timed, (uint32_t)tokens, (uint32_t)prompt, &state->decoder);
  return prompt ? cli_fail_usage(state->run, "--prompt needs --generate") : PML_OK;
}

static pml_status load(bench *state) {
  cli *run = state->run;
  TRY(cli_create_device(run, cli_value(run, "provider"), &state->device));
  uint64_t start = system_time_ns();
  TRY(model_open(run, state->device, model_flags(run), &state->timed));
  state->load_ms = milliseconds_since(start);
  TRY(plan_generation(state));
  host_tensor *inputs;
  TRY(model_draw_inputs(&state->timed, &state->draw, &inputs));
  start = system_time_ns();
  TRY(model_bind(&state->timed, inputs));
  if (!state->decoder.token_count) TRY(model_compile(&state->timed, 0));
  state->load_ms += milliseconds_since(start);
  return PML_OK;
}

static pml_status run_once(void *context, model *bound) {
  bench *state = context;
  return state->decoder.token_count ? generation_run(&state->decoder, bound) : model_execute(bound);
}

static pml_status time_one_run(bench *state, double *out_ms) {
  uint64_t start = system_time_ns();
  pml_status status = run_once(state, &state->timed);
  *out_ms = milliseconds_since(start);
  return status;
}

static pml_status time_next_run(bench *state, double *out_ms) {
  if (state->draw.varies) {
    host_tensor *inputs;
    TRY(model_draw_inputs(&state->timed, &state->draw, &inputs));
    TRY(model_bind(&state->timed, inputs));
  }
  return time_one_run(state, out_ms);
}

/* What new sizes cost is the point of timing them, so by default they get no warm-up. */
static pml_status warm_up(bench *state) {
  TRY(time_one_run(state, &state->first_run_ms));
  state->timed.observe = NULL;
  bool by_time = state->warmup_runs == UINT64_MAX;
  double limit_ms = state->draw.varies ? 0 : state->seconds * 100, unused;
  uint64_t start = system_time_ns();
  for (uint64_t done = 0;
       by_time ? milliseconds_since(start) < limit_ms : done < state->warmup_runs; done++)
    TRY(time_next_run(state, &unused));
  return PML_OK;
}

static pml_status add_sample(const bench *state, sample_list *samples, double sample) {
  return ARENA_PUSH(&state->run->pool, samples, sample) ? PML_OK : cli_allocated(NULL);
}

static pml_status measure(bench *state) {
  sample_list samples = {0}, first_tokens = {0}, later_tokens = {0};
  const generation *decoder = &state->decoder;
  double total = 0, sample;
  for (uint64_t start = system_time_ns(); samples.count < (state->runs ? state->runs : MAX_RUNS);
       total += sample) {
    if (!state->runs && samples.count >= LEAST_RUNS &&
        milliseconds_since(start) >= state->seconds * 1e3)
      break;
    TRY(time_next_run(state, &sample));
    TRY(add_sample(state, &samples, sample));
    if (!decoder->token_count) continue;
    TRY(add_sample(state, &first_tokens, decoder->first_token_ms));
    TRY(add_sample(state, &later_tokens, decoder->later_tokens_ms));
  }
  state->runs = samples.count;
  state->mean_ms = total / samples.count;
  state->median_ms = quantile(samples.items, samples.count, 0.5);
  state->p90_ms = quantile(samples.items, samples.count, 0.9);
  state->min_ms = samples.items[0];
  state->max_ms = samples.items[samples.count - 1];
  if (!decoder->token_count) return PML_OK;
  state->first_token_ms = quantile(first_tokens.items, samples.count, 0.5);
  state->tokens_per_second =
      1e3 * decoder->token_count / quantile(later_tokens.items, samples.count, 0.5);
  return PML_OK;
}

/* Timing each kernel slows a run down, so a second compilation does it. */
static pml_status measure_steps(bench *state) {
  cli *run = state->run;
  TRY(model_open(run, state->device, model_flags(run) | PML_EXECUTION_PROFILE, &state->profiled));
  TRY(model_bind(&state->profiled, state->timed.inputs.tensors));
  TRY(profile_measure(&state->profiled, run_once, state,
                      (uint32_t)MIN(state->runs, MAX_PROFILED_RUNS), &state->steps));
  const char *trace = cli_value(run, "trace");
  return trace ? profile_save_trace(&state->steps, trace) : PML_OK;
}

static uint64_t compilation_count(const bench *state) {
  return state->timed.onnx ? pml_onnx_model_get_compilation_count(state->timed.onnx) : 1;
}

/* Of a decoder's inputs, all but the prompt change from token to token. */
static bool is_listed(const bench *state, uint32_t input) {
  return state->decoder.token_count ? input == state->decoder.ids
                                    : state->timed.inputs.tensors[input].type != 0;
}

/* The next adapter, from *position on, that runs some partition. */
static bool next_used_adapter(const bench *state, uint32_t *position,
                              pml_adapter_info *out_adapter) {
  uint32_t next = PML_NONE;
  pml_partition_info partition;
  const segment_list *used = &state->timed.segments;
  for (uint32_t place = 0; place < used->seen.count; place++)
    for (uint32_t index = 0; next_partition(used->seen.items[place].compiled, index, &partition);
         index++)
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
    if (is_listed(state, index))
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
  cJSON_AddNumberToObject(root, "mean_ms", state->mean_ms);
  cJSON_AddNumberToObject(root, "max_ms", state->max_ms);
  cJSON_AddNumberToObject(root, "compilations", (double)compilation_count(state));
  if (state->decoder.token_count) {
    cJSON_AddNumberToObject(root, "first_token_ms", state->first_token_ms);
    cJSON_AddNumberToObject(root, "tokens_per_second", state->tokens_per_second);
  }
  if (cli_value(state->run, "profile"))
    profile_add_json(&state->steps, cJSON_AddArrayToObject(root, "profile"));
  return json_print(root);
}

static void print_text(bench *state) {
  const model_side *side = &state->timed.inputs;
  for (uint32_t index = 0; index < side->count; index++)
    if (is_listed(state, index))
      printf("Input    %s  %s\n", side->ports[index].name,
             tensor_text(&side->tensors[index]).string);
  pml_adapter_info adapter;
  for (uint32_t position = 0; next_used_adapter(state, &position, &adapter); position++)
    printf("Runs on  %s:%u  %s\n", adapter.provider, adapter.device_index, adapter.name);
  printf("Load     %.1f ms, then %.4g ms for the first run\n", state->load_ms, state->first_run_ms);
  printf("Median   %.4g ms over %u runs (fastest %.4g, 90th percentile %.4g)\n", state->median_ms,
         (uint32_t)state->runs, state->min_ms, state->p90_ms);
  if (state->draw.varies)
    printf("Mean     %.4g ms (slowest %.4g); the sizes above are the last run's\n", state->mean_ms,
           state->max_ms);
  if (state->decoder.token_count)
    printf("Tokens   the first after %.4g ms, then %.1f a second\n", state->first_token_ms,
           state->tokens_per_second);
  if (compilation_count(state) > 1)
    printf("Compiled %" PRIu64 " times\n", compilation_count(state));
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
  arena_release(&state.draw.pool);
  return status;
}

static const cli_option options[] = {
    {"json", NULL, "Print JSON"},
    {"seconds", "S", "Time runs for this long, and at least 5 of them (default: 1)"},
    {"runs", "N", "Time exactly this many runs instead"},
    {"warmup", "N", "Untimed runs after the first (default: a tenth of --seconds)"},
    {"generate", "N", "Make each run a decoder's prompt, and N tokens after the first"},
    {"prompt", "N", "The length of that prompt"},
    {"profile", NULL, "Also time each kernel and transfer"},
    {"trace", "FILE", "Write the kernels and transfers of one run for Perfetto"},
    {0}};

const cli_command bench_command = {
    "bench",
    "MODEL",
    "Time a model, from host input to host output",
    "Inputs that are not given are made up: floats from -1 to 1, and integers of 1.\n"
    "With --dim NAME=LEAST..MOST, each run draws a size from that range.\n\n"
    "  portml bench model.onnx --dim batch=8 --threads 2\n"
    "  portml bench encoder.onnx --dim sequence_length=8..200\n"
    "  portml bench decoder.onnx --prompt 512 --generate 128\n"
    "  portml bench model.onnx --provider vulkan --profile --trace trace.json\n",
    {options, MODEL_OPTIONS},
    bench_model};
