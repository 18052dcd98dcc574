/* The tuner on a scripted bench. tests/python/test_gpu_tuning.py covers the command and its file.
 */
#include <math.h>
#include <stdio.h>

#include "base/numeric.h"
#include "providers/gpu/dense/gemm_selection.h"
#include "providers/gpu/dense/tuner.h"
#include "tests/support/check.h"

/* A candidate's number of splits is its place in the script. Place 1 is the plain choice. */
typedef struct outcome {
  uint64_t duration_ns;
  float values[3];
  pml_status status;
  uint64_t first_delay_ns; /* of the first run alone */
} outcome;

static char warning[512];

PML_PRINTF(3, 4)
static void keep_warning(const pml_host *host, pml_log_level level, const char *format, ...) {
  (void)host;
  va_list arguments;
  va_start(arguments, format);
  if (level == PML_LOG_WARNING) vsnprintf(warning, sizeof warning, format, arguments);
  va_end(arguments);
}

static void ignore_progress(const pml_host *host, const char *task, uint64_t done, uint64_t total) {
  (void)host, (void)task;
  assert_true(done <= total);
}

static const char *scripted_message(void) {
  return "it does not compile";
}

static pml_status run_script(void *user_data, const gemm_choice *choice,
                             gpu_trial_result *out_result) {
  outcome *scripted = (outcome *)user_data + choice->splits - 1;
  *out_result = (gpu_trial_result){scripted->duration_ns + scripted->first_delay_ns,
                                   scripted->values, sizeof scripted->values};
  scripted->first_delay_ns = 0;
  return scripted->status;
}

/* Gives the winner's place. */
static pml_status pick(outcome *script, uint32_t count, uint32_t *out_place) {
  static const pml_host host = {
      .error_message = scripted_message, .log = keep_warning, .progress = ignore_progress};
  gemm_problem problem = {1, 3, 64, 1, PML_FLOAT32};
  gemm_choice candidates[8], best = {0};
  for (uint32_t i = 1; i < count; i++) {
    candidates[i - 1] = gemm_plain_choice(&problem);
    candidates[i - 1].splits = i + 1;
  }
  warning[0] = '\0';
  pml_status status =
      tuner_pick(&(tuner_bench){&host, run_script, script}, &problem, candidates, count - 1, &best);
  *out_place = best.splits;
  return status;
}

static uint32_t winner(outcome *script, uint32_t count) {
  uint32_t place;
  assert_int_equal(pick(script, count, &place), PML_OK);
  return place;
}

static void a_fast_but_wrong_candidate_is_rejected(void **state) {
  (void)state;
  outcome script[] = {
      {900, {1, 2, 3}}, {500, {1, 2, 3}}, {300, {1, 2, 3.000001f}}, {10, {0, 0, 0}}};
  assert_int_equal(winner(script, COUNT_OF(script)), 3);
  assert_contains(warning, "its values are wrong");
}

static void one_unwritten_element_is_wrong(void **state) {
  (void)state;
  outcome script[] = {{900, {1, 2, 3}}, {500, {1, 2, NAN}}};
  assert_int_equal(winner(script, COUNT_OF(script)), 1);
}

static void noise_does_not_displace_the_default(void **state) {
  (void)state;
  outcome script[] = {{900, {1, 2, 3}}, {500, {1, 2, 3}}, {495, {1, 2, 3}}};
  assert_int_equal(winner(script, COUNT_OF(script)), 2);
}

static void a_slow_spell_does_not_decide(void **state) {
  (void)state;
  outcome script[] = {{900, {1, 2, 3}}, {500, {1, 2, 3}, .first_delay_ns = 400}, {600, {1, 2, 3}}};
  assert_int_equal(winner(script, COUNT_OF(script)), 2);
}

static void a_failing_candidate_is_skipped_but_a_lost_device_ends_it(void **state) {
  (void)state;
  outcome script[] = {{900, {1, 2, 3}}, {1, {1, 2, 3}, PML_ERROR_UNSUPPORTED}, {500, {1, 2, 3}}};
  assert_int_equal(winner(script, COUNT_OF(script)), 3);
  assert_contains(warning, "it does not compile");
  uint32_t place;
  script[1].status = PML_ERROR_DEVICE_REMOVED;
  assert_int_equal(pick(script, COUNT_OF(script), &place), PML_ERROR_DEVICE_REMOVED);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_fast_but_wrong_candidate_is_rejected),
      cmocka_unit_test(one_unwritten_element_is_wrong),
      cmocka_unit_test(noise_does_not_displace_the_default),
      cmocka_unit_test(a_slow_spell_does_not_decide),
      cmocka_unit_test(a_failing_candidate_is_skipped_but_a_lost_device_ends_it)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
