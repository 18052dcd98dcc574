#include "providers/gpu/dense/tuner.h"

#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/try.h"
#include "providers/gpu/dense/gemm_selection.h"

static const double CLEAR_GAIN = 0.97;

static double element(pml_data_type type, const void *bytes, uint64_t offset) {
  return scalar_to_double(type, scalar_load(type, (const char *)bytes + offset));
}

/* Operands lie in [-1, 1], so a sum's rounding errors grow with the root of the depth. */
static bool values_agree(const gemm_problem *problem, const void *expected, const void *actual,
                         uint64_t size) {
  double tolerance = problem->type == PML_FLOAT16   ? 2e-3
                     : problem->type == PML_FLOAT32 ? 1e-4
                                                    : 1e-12;
  double noise = sqrt(problem->k);
  uint32_t element_size = data_type_size(problem->type);
  if (memcmp(expected, actual, size) == 0) return true;
  for (uint64_t offset = 0; offset < size; offset += element_size) {
    double wanted = element(problem->type, expected, offset);
    double found = element(problem->type, actual, offset);
    if (wanted == found || (isnan(wanted) && isnan(found))) continue;
    if (!(fabs(wanted - found) <= tolerance * (fabs(wanted) + noise))) return false;
  }
  return true;
}

typedef struct contest {
  const tuner_bench *bench;
  const gemm_problem *problem;
  gemm_name name;
  void *expected;
  uint64_t default_ns, best_ns;
  double to_beat_ns;
  gemm_choice best;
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
  if (is_default) state->default_ns = result.duration_ns;
  if ((double)result.duration_ns >= state->to_beat_ns) return PML_OK;
  if (!values_agree(state->problem, state->expected, result.output, result.output_size)) {
    reject(state, choice, "its values are wrong");
    return PML_OK;
  }
  state->best = *choice;
  state->best_ns = result.duration_ns;
  state->to_beat_ns = (double)result.duration_ns * (is_default ? CLEAR_GAIN : 1);
  return PML_OK;
}

pml_status tuner_pick(const tuner_bench *bench, const gemm_problem *problem,
                      const gemm_choice *candidates, uint32_t count, gemm_choice *out_best) {
  const pml_host *host = bench->host;
  contest state = {bench, problem, gemm_problem_name(problem), .to_beat_ns = INFINITY,
                   .best = gemm_plain_choice(problem)};
  gpu_trial_result plain;
  TRY(bench->run(bench->user_data, &state.best, &plain));
  state.default_ns = state.best_ns = plain.duration_ns;
  state.expected = memory_allocate(host->allocator, plain.output_size, 1);
  if (!state.expected) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory while tuning");
  memcpy(state.expected, plain.output, plain.output_size);

  pml_status status = PML_OK;
  for (uint32_t i = 0; i < count && status == PML_OK; i++) {
    status = try_candidate(&state, &candidates[i], i == 0);
    host->progress(host, state.name.text, i + 1, count);
  }
  memory_free(host->allocator, state.expected);
  TRY(status);
  host->log(host, PML_LOG_INFO, "tuned %s: %.1f us, from %.1f us, with %s", state.name.text,
            (double)state.best_ns / 1e3, (double)state.default_ns / 1e3,
            gemm_choice_name(&state.best).text);
  *out_best = state.best;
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
