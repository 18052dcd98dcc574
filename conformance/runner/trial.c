#include "conformance/runner/trial.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "conformance/runner/coverage.h"
#include "conformance/runner/crew.h"
#include "conformance/runner/filter.h"
#include "conformance/runner/rules.h"
#include "conformance/saved_case.h"

enum { DETAILED_FAILURES = 20 };

typedef struct trial {
  campaign *run;
  const conformance_options *options;
  target *target;
  crew crew;
  case_ids pending;
  refusals *listed; /* for each pending case */
  uint32_t first_outcome, planned;
  uint64_t progress_ns;
  bool terminal, progress_shown;
  pml_status opened;
} trial;

pml_status write_text_file(const char *path, const text *body) {
  require_memory(!body->failed);
  int error = file_write(path, 1, &(file_mapping){text_string(body), body->size});
  return error ? pml_fail(PML_ERROR_IO, "cannot write %s: %s", path, strerror(error)) : PML_OK;
}

static void clear_progress(trial *self) {
  if (self->progress_shown) fprintf(stderr, "\r%79s\r", "");
  self->progress_shown = false;
}

/* A terminal gets one line that changes; a log gets a new one now and then. */
static void show_progress(trial *self, const char *name) {
  const uint32_t *cases = self->target->total.cases;
  uint64_t now = system_time_ns();
  if (now - self->progress_ns < (self->terminal ? 100 : 20000) * UINT64_C(1000000)) return;
  self->progress_ns = now;
  clear_progress(self);
  fprintf(stderr, "%.16s: %u of %u, %u failed, at %.32s%s", self->target->providers,
          cases[VERDICT_PASSED] + cases[VERDICT_FAILED] + cases[VERDICT_DECLINED], self->planned,
          cases[VERDICT_FAILED], name, self->terminal ? "" : "\n");
  self->progress_shown = self->terminal;
}

static const char *as_file_name(arena *pool, const char *name) {
  char *copy = FORMAT(pool, "%s", name);
  for (char *at = copy; *at; at++)
    if (!isalnum((unsigned char)*at)) *at = '-';
  return copy;
}

static const char *save_failure(trial *self, const outcome *o, const test_case *test) {
  arena *pool = &self->run->pool;
  const char *root =
      self->options->failure_folder ? self->options->failure_folder : "conformance-failures";
  const char *folder = FORMAT(pool, "%s/%s", root, as_file_name(pool, self->target->providers));
  const char *path = FORMAT(pool, "%s/%s.json", folder, as_file_name(pool, o->name));
  saved_case saved = {o->name, o->message, self->options->seed, self->options->flags, test};
  text body = {0};
  pml_status status = saved_case_write(self->run->inert, &saved, &body);
  file_make_folders(folder); /* writing reports a failure */
  if (status == PML_OK) status = write_text_file(path, &body);
  text_release(&body);
  if (status != PML_OK) printf("    not saved: %s\n", pml_error_message());
  return status == PML_OK ? path : "";
}

static void print_replay(const trial *self, const char *path) {
  const conformance_options *options = self->options;
  printf("    portml conformance --provider %s", self->target->providers);
  for (uint32_t i = 0; i < options->manifest_count; i++)
    printf(" --manifest '%s'", options->manifests[i]);
  for (const pml_option *option = options->options;
       option < options->options + options->option_count; option++)
    printf(" --option '%s%s%s=%s'", option->provider ? option->provider : "",
           option->provider ? ":" : "", option->key, option->value);
  printf(" --replay '%s'\n", path);
}

static void print_nodes(const test_case *test) {
  text lines = {0};
  if (test) case_describe(test, "    ", &lines);
  fputs(text_string(&lines), stdout);
  text_release(&lines);
}

static void print_rules(case_id id) {
  const char *scenario = catalog_scenario_name(id);
  uint32_t count = 0;
  for (uint32_t rule = 1; scenario && rule <= rule_count; rule++)
    if (rule_is_tested_by(rule, scenario))
      printf("%s%u", count++ ? ", " : "    see the provider contract, rule ", rule);
  if (count) putchar('\n');
}

static const test_case *draw_again(const trial *self, arena *pool, case_id id,
                                   const refusals *heard) {
  return catalog_build(pool, &self->target->offered, self->options->seed, id,
                       &(fitting){.heard = *heard});
}

static void print_outcome(trial *self, outcome *o, const refusals *heard) {
  const case_id *id = o->id;
  static const char *const labels[] = {"pass", "FAIL", "declined"};
  bool failed = o->verdict == VERDICT_FAILED, replays = self->run->replayed_name;
  bool detailed = self->options->verbose || replays;
  if (!failed && !detailed) return;
  clear_progress(self);
  printf("%s %s %s%s%s\n", labels[o->verdict], self->target->providers, o->name,
         *o->message ? ": " : "", o->message);
  arena scratch = {0};
  const test_case *test = self->run->shared.replayed;
  if (id && !test) test = draw_again(self, &scratch, *id, heard);
  if (id && failed && !replays) o->saved_path = save_failure(self, o, test);
  if (id && (detailed || self->target->total.cases[VERDICT_FAILED] <= DETAILED_FAILURES)) {
    print_nodes(test);
    if (failed && !test) print_rules(*id);
    if (*o->kernels) printf("    kernels of %s\n", o->kernels);
    if (*o->saved_path) print_replay(self, o->saved_path);
  }
  arena_release(&scratch);
  fflush(stdout);
}

/* Keeps a plugin's text valid in every report: a message may have been cut inside a character. */
static const char *printable(arena *pool, const char *string) {
  char *copy = FORMAT(pool, "%s", string);
  for (char *at = copy; *at; at++)
    if (*at != '\n' && !isprint((unsigned char)*at)) *at = '?';
  return copy;
}

static void count_case(score *counts, verdict given, const reply *answer) {
  counts->cases[given]++;
  counts->narrowed += given != VERDICT_DECLINED && answer->heard.count;
}

static void hear_case(void *user_data, uint32_t index, const reply *answer, double seconds) {
  trial *self = user_data;
  case_id id = self->pending.items[index];
  outcome *o = &self->target->outcomes.items[self->first_outcome + index];
  bool declined = answer->status == PML_ERROR_UNSUPPORTED && !self->options->forbid_declines;
  o->verdict = answer->status == PML_OK ? VERDICT_PASSED
               : declined               ? VERDICT_DECLINED
                                        : VERDICT_FAILED;
  o->message = printable(&self->run->pool, answer->message);
  o->kernels = printable(&self->run->pool, answer->detail);
  o->id = COPY(&self->run->pool, &id, 1);
  o->counts = answer->counts;
  o->reached = answer->reached;
  o->seconds = seconds;
  count_case(&self->target->total, o->verdict, answer);
  if (case_is_of_operator(id) && !self->run->replayed_name)
    count_case(&self->target->pairs[id.subject][id.type], o->verdict, answer);
  print_outcome(self, o, &answer->heard);
  show_progress(self, o->name);
}

static void hear_introduction(void *user_data, uint32_t index, const reply *answer,
                              double seconds) {
  trial *self = user_data;
  (void)index, (void)seconds;
  self->target->offered = answer->offered;
  self->opened = answer->status;
  self->target->device =
      printable(&self->run->pool, answer->status == PML_OK ? answer->detail : answer->message);
}

static request request_for(const trial *self, request_kind kind, case_id id) {
  request asked = {.kind = kind, .id = id};
  snprintf(asked.providers, sizeof asked.providers, "%s", self->target->providers);
  return asked;
}

static pml_status run_pending(trial *self, crew *workers) {
  arena *pool = &self->run->pool;
  request *requests = NEW(pool, request, self->pending.count);
  self->first_outcome = self->target->outcomes.count;
  self->planned += self->pending.count;
  for (uint32_t i = 0; i < self->pending.count; i++) {
    const char *name = self->run->replayed_name;
    requests[i] = request_for(self, REQUEST_RUN, self->pending.items[i]);
    PUSH(pool, &self->target->outcomes,
         (outcome){name ? name : catalog_name(pool, requests[i].id), .saved_path = ""});
  }
  pml_status status = crew_run(workers, self->pending.count, requests, hear_case, self);
  self->pending.count = 0;
  return status;
}

static void add_failure(trial *self, const char *name, const char *message) {
  outcome o = {name, VERDICT_FAILED, printable(&self->run->pool, message), "", ""};
  self->target->total.cases[VERDICT_FAILED]++;
  print_outcome(self, &o, NULL);
  PUSH(&self->run->pool, &self->target->outcomes, o);
}

static bool is_unproven(const score *pair) {
  return pair->cases[VERDICT_DECLINED] && !pair->cases[VERDICT_PASSED] &&
         !pair->cases[VERDICT_FAILED];
}

/* A claim whose cases were all declined gets plain ones, until one runs or it fails as false. */
static pml_status prove_claims(trial *self) {
  for (uint32_t variant = 0; variant <= PLAIN_VARIANTS; variant++) {
    for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
      FOR_EACH_DATA_TYPE (type) {
        score *pair = &self->target->pairs[index][type];
        if (!is_unproven(pair)) continue;
        if (variant < PLAIN_VARIANTS) {
          PUSH(&self->run->pool, &self->pending,
               (case_id){SUITE_PLAIN_OPERATORS, index, type, variant});
          continue;
        }
        pair->cases[VERDICT_FAILED]++;
        add_failure(
            self,
            FORMAT(&self->run->pool, "%s/%s/claim", operator_name(index), data_type_name(type)),
            "it is claimed, but every case was declined, even the plainest");
      }
    TRY(run_pending(self, &self->crew));
  }
  return PML_OK;
}

static void select_cases(trial *self) {
  arena *pool = &self->run->pool;
  const char *wanted = self->run->replayed_name;
  if (self->run->shared.replayed) {
    PUSH(pool, &self->pending, (case_id){0});
    return;
  }
  case_ids all = catalog_list(pool, &self->target->offered, self->options->full || wanted);
  for (uint32_t i = 0; i < all.count; i++) {
    const char *name = catalog_name(pool, all.items[i]);
    if (wanted ? !strcmp(name, wanted) : filter_selects(self->options, name))
      PUSH(pool, &self->pending, all.items[i]);
  }
}

static void hear_fitting(void *user_data, uint32_t index, const reply *answer, double seconds) {
  (void)seconds;
  ((trial *)user_data)->listed[index] = answer->heard;
}

static pml_status list_pending(trial *self) {
  uint32_t fitted = self->options->verbose ? self->pending.count : 0;
  request *requests = NEW(&self->run->pool, request, fitted);
  self->listed = NEW(&self->run->pool, refusals, fitted);
  for (uint32_t i = 0; i < fitted; i++)
    requests[i] = request_for(self, REQUEST_FITTING, self->pending.items[i]);
  TRY(crew_run(&self->crew, fitted, requests, hear_fitting, self));
  for (uint32_t i = 0; i < self->pending.count; i++) {
    arena scratch = {0};
    case_id id = self->pending.items[i];
    printf("%s %s\n", self->target->providers, catalog_name(&scratch, id));
    if (fitted) print_nodes(draw_again(self, &scratch, id, &self->listed[i]));
    arena_release(&scratch);
  }
  return PML_OK;
}

static void dismiss(trial *self, crew *workers) {
  if (crew_dismiss(workers) != PML_OK) add_failure(self, "shutdown", pml_error_message());
}

static pml_status run_selection(trial *self) {
  case_ids all = self->pending, apart = {0};
  self->pending = (case_ids){0};
  for (uint32_t i = 0; i < all.count; i++) {
    case_ids *list = catalog_needs_own_process(all.items[i]) ? &apart : &self->pending;
    PUSH(&self->run->pool, list, all.items[i]);
  }
  pml_status status = run_pending(self, &self->crew);
  for (uint32_t i = 0; status == PML_OK && i < apart.count; i++) {
    crew fresh = {&self->run->shared};
    PUSH(&self->run->pool, &self->pending, apart.items[i]);
    status = run_pending(self, &fresh);
    dismiss(self, &fresh);
  }
  return status;
}

static pml_status run_cases(trial *self) {
  request hello = request_for(self, REQUEST_INTRODUCTION, (case_id){0});
  TRY(crew_run(&self->crew, 1, &hello, hear_introduction, self));
  if (self->opened != PML_OK) return pml_fail(self->opened, "%s", self->target->device);
  select_cases(self);
  if (self->options->list_only) return list_pending(self);
  if (self->pending.count)
    printf("%s: %u cases on %s\n", self->target->providers, self->pending.count,
           self->target->device);
  fflush(stdout);
  TRY(run_selection(self));
  return prove_claims(self);
}

static void print_coverage(const target *t) {
  text lines = {0};
  coverage_describe(t, &lines);
  fputs(text_string(&lines), stdout);
  text_release(&lines);
}

pml_status trial_run(campaign *run, target *t) {
  uint64_t start_ns = system_time_ns();
  trial self = {run,
                &run->shared.options,
                t,
                {&run->shared},
                .progress_ns = start_ns,
                .terminal = isatty(STDERR_FILENO)};
  pml_status status = run_cases(&self);
  const char *cause = FORMAT(&run->pool, "%s", pml_error_message());
  clear_progress(&self);
  dismiss(&self, &self.crew);
  t->seconds = (double)(system_time_ns() - start_ns) * 1e-9;
  if (status != PML_OK) return pml_fail(status, "%s: %s", t->providers, cause);
  if (t->outcomes.count)
    printf("%s: %u passed, %u failed, %u declined in %.1f s\n", t->providers,
           t->total.cases[VERDICT_PASSED], t->total.cases[VERDICT_FAILED],
           t->total.cases[VERDICT_DECLINED], t->seconds);
  if (t->outcomes.count && t->offered.adapter_count == 1 && !run->replayed_name) print_coverage(t);
  return PML_OK;
}
