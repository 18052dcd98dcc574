#include "providers/gpu/dense/tuner.h"

#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/dense/gemm_selection.h"

enum { MOST_FINALISTS = 6, FINAL_ROUNDS = 3 };
static const double CLEAR_GAIN = 0.97;

static double element(pml_data_type type, const void *bytes, uint64_t offset) {
  return scalar_to_double(type, scalar_load(type, (const char *)bytes + offset));
}

/* Operands lie in [-1, 1], so a sum's rounding errors grow with the root of the depth. */
static bool values_agree(const gemm_problem *problem, const void *expected, const void *actual,
                         uint64_t size) {
  double tolerance = gemm_factor_type(problem) == PML_BFLOAT16 ? 1.6e-2
                     : problem->type == PML_FLOAT16            ? 2e-3
                     : problem->type == PML_FLOAT32            ? 1e-4
                                                               : 1e-12;
  double noise = sqrt(problem->k);
  uint32_t element_size = data_type_size(problem->type);
  if (memcmp(expected, actual, size) == 0) return true;
  if (problem->type == PML_INT8) return false;
  for (uint64_t offset = 0; offset < size; offset += element_size) {
    double wanted = element(problem->type, expected, offset);
    double found = element(problem->type, actual, offset);
    if (wanted == found || (isnan(wanted) && isnan(found))) continue;
    if (!(fabs(wanted - found) <= tolerance * (fabs(wanted) + noise))) return false;
  }
  return true;
}

typedef struct entrant {
  gemm_choice choice;
  uint64_t ns;
} entrant;

/* The finalists are the default, if it is right, and then the fastest others in order. */
typedef struct contest {
  const tuner_bench *bench;
  const gemm_problem *problem;
  gemm_name name;
  void *expected;
  uint32_t finalist_count, default_count;
  entrant finalists[MOST_FINALISTS];
} contest;

static void reject(const contest *state, const gemm_choice *choice, const char *reason) {
  const pml_host *host = state->bench->host;
  host->log(host, PML_LOG_WARNING, "%s: rejected %s: %s", state->name.text,
            gemm_choice_name(choice).text, reason);
}

static pml_status try_candidate(contest *state, const gemm_choice *choice, bool is_default) {
  const pml_host *host = state->bench->host;
  gpu_trial_result result;
  pml_status status = state->bench->run(state->bench->user_data, choice, &result);
  if (status == PML_ERROR_DEVICE_REMOVED || status == PML_ERROR_OUT_OF_MEMORY) return status;
  if (status != PML_OK) {
    reject(state, choice, host->error_message());
    return PML_OK;
  }
  host->log(host, PML_LOG_DEBUG, "%s: %s takes %.2f us", state->name.text,
            gemm_choice_name(choice).text, (double)result.duration_ns / 1e3);
  uint32_t place = state->finalist_count;
  while (place > state->default_count && result.duration_ns < state->finalists[place - 1].ns)
    place--;
  if (place == MOST_FINALISTS) return PML_OK;
  if (!values_agree(state->problem, state->expected, result.output, result.output_size)) {
    reject(state, choice, "its values are wrong");
    return PML_OK;
  }
  state->finalist_count = MIN(state->finalist_count + 1, MOST_FINALISTS);
  for (uint32_t i = state->finalist_count - 1; i > place; i--)
    state->finalists[i] = state->finalists[i - 1];
  state->finalists[place] = (entrant){*choice, result.duration_ns};
  state->default_count += is_default;
  return PML_OK;
}

/* A GPU's clock drifts under light work, so only times taken in turns can be compared. */
static pml_status time_finalists(contest *state) {
  for (uint32_t round = 0; round < FINAL_ROUNDS; round++) {
    for (entrant *each = state->finalists; each < state->finalists + state->finalist_count;
         each++) {
      gpu_trial_result result;
      TRY(state->bench->run(state->bench->user_data, &each->choice, &result));
      each->ns = round ? MIN(each->ns, result.duration_ns) : result.duration_ns;
    }
  }
  return PML_OK;
}

static const entrant *winner_of(const contest *state) {
  const entrant *best = state->finalists;
  double to_beat_ns = (double)best->ns * (state->default_count ? CLEAR_GAIN : 1);
  for (uint32_t i = 1; i < state->finalist_count; i++) {
    if ((double)state->finalists[i].ns >= to_beat_ns) continue;
    best = &state->finalists[i];
    to_beat_ns = (double)best->ns;
  }
  return best;
}

pml_status tuner_pick(const tuner_bench *bench, const gemm_problem *problem,
                      const gemm_choice *candidates, uint32_t count, gemm_choice *out_best) {
  const pml_host *host = bench->host;
  contest state = {bench, problem, gemm_problem_name(problem)};
  gpu_trial_result result;
  gemm_choice plain = gemm_plain_choice(problem);
  TRY(bench->run(bench->user_data, &plain, &result));
  state.finalists[0] = (entrant){plain, result.duration_ns}; /* unless any candidate is right */
  state.expected = memory_allocate(host->allocator, result.output_size, 1);
  if (!state.expected) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory while tuning");
  memcpy(state.expected, result.output, result.output_size);

  pml_status status = PML_OK;
  for (uint32_t i = 0; i < count && status == PML_OK; i++) {
    status = try_candidate(&state, &candidates[i], i == 0);
    host->progress(host, state.name.text, i + 1, count);
  }
  memory_free(host->allocator, state.expected);
  TRY(status);
  TRY(time_finalists(&state));
  const entrant *best = winner_of(&state);
  host->log(host, PML_LOG_INFO, "tuned %s: %.1f us, from %.1f us, with %s", state.name.text,
            (double)best->ns / 1e3, (double)state.finalists[0].ns / 1e3,
            gemm_choice_name(&best->choice).text);
  *out_best = best->choice;
  return PML_OK;
}

static pml_status run_on_device(void *trial, const gemm_choice *choice,
                                gpu_trial_result *out_result) {
  return gpu_trial_run(trial, choice, out_result);
}

pml_status tune_on_device(gpu_compiler *compiler, const ir_step *step, const gemm_problem *problem,
                          gpu_lowering lower, gemm_choice *out_best) {
  gemm_device device = dense_describe_device(compiler);
  gemm_choice candidates[GEMM_MAX_CANDIDATES];
  uint32_t count = gemm_list_candidates(&device, problem, candidates);
  const pml_host *host = compiler->device->host;
  host->progress(host, gemm_problem_name(problem).text, 0, count);

  gpu_trial *trial;
  pml_status status = gpu_trial_create(compiler, step, lower, &trial);
  if (status == PML_OK) {
    gpu_trial_compile(trial, candidates, count, sizeof *candidates);
    status = tuner_pick(&(tuner_bench){host, run_on_device, trial}, problem, candidates, count,
                        out_best);
  }
  gpu_trial_release(trial);
  return status;
}
