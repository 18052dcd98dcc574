/* What a provider may keep from one call to the next, and share among threads. */
#include <pthread.h>

#include "base/system.h"
#include "conformance/cases/scripts.h"
#include "conformance/check/aliased.h"

/* Every input takes new values, first where it lies and then at another address. */
static pml_status inputs_change(bench *b, draft *d) {
  execution *e[2];
  pml_command_list *lists[2];
  TRY(start_node(b, d, VALUE_VARIABLE, &e[0]));
  TRY(make_ready(e[0], &lists[0]));
  for (uint32_t run = 0; run < 4; run++) TRY(execution_repeat(e[0], lists[0], run));
  TRY(borrow(b, e[0], &e[1], &lists[1]));
  for (uint32_t run = 5; run < 9; run++) TRY(execution_repeat(e[run % 2], lists[run % 2], run));
  return PML_OK;
}

static pml_status run_with_weights(bench *b, const draft *d, value_kind kind, uint32_t draw) {
  execution *e;
  pml_command_list *list;
  TRY(start_node(b, d, kind, &e));
  for (uint32_t id = 0; id < e->test.values.count; id++)
    e->test.values.items[id].content.seed += draw;
  TRY(make_ready(e, &list));
  if (execution_repeat(e, list, 0) == PML_OK) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%s%s", draw ? "with other weights of the same shape, " : "",
                  pml_error_message());
}

/* Equal nodes with other weights, both beside the first and in the memory that it has freed. */
static pml_status weights_differ(bench *b, draft *d) {
  static const value_kind kinds[] = {VALUE_OWNED, VALUE_SHARED_CONSTANT};
  for (uint32_t draw = 0; draw < 8; draw++) {
    TRY(run_with_weights(b, d, kinds[draw / 4], draw));
    if (draw % 4) objects_release(&b->objects);
  }
  return PML_OK;
}

static pml_status two_recordings(bench *b, draft *d) {
  execution *e[2];
  pml_command_list *lists[2];
  TRY(start_chain(b, d, &e[0]));
  TRY(make_ready(e[0], &lists[0]));
  TRY(borrow(b, e[0], &e[1], &lists[1]));
  for (uint32_t i = 0; i < 2; i++) TRY(execution_load(e[i], i));
  for (uint32_t i = 0; i < 2; i++) MUST(pml_command_list_submit, lists[i], NULL);
  for (uint32_t i = 0; i < 2; i++) TRY(execution_verify(e[i]));
  return PML_OK;
}

static pml_status cancelled_runs(bench *b, draft *d) {
  execution *e;
  TRY(start_chain(b, d, &e));
  return cancelled_run_case(b, &e->test);
}

enum { RACER_COUNT = 4, LEAST_LAPS = 4, RACE_NS = 60 * 1000 * 1000 };

typedef struct racer {
  pthread_t thread;
  bench bench;
  draft draft;
  uint32_t number;
  const execution *lender;
  execution *e;
  pml_command_list *list;
  pml_status (*lap)(struct racer *self);
  pml_status status;
  const char *message;
} racer;

/* Long enough for threads to meet on one processor too. */
static void *run_laps(void *argument) {
  racer *r = argument;
  uint64_t end_ns = system_time_ns() + (uint64_t)RACE_NS * (r->draft.subject ? 4 : 1);
  for (uint32_t laps = 0; r->status == PML_OK && (laps < LEAST_LAPS || system_time_ns() < end_ns);
       laps++)
    r->status = r->lap(r);
  r->message = FORMAT(&r->bench.pool, "%s", pml_error_message());
  return NULL;
}

static pml_status race(racer *racers) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < RACER_COUNT; i++) TRY(racers[i].lap(&racers[i]));
  while (count < RACER_COUNT &&
         !pthread_create(&racers[count].thread, NULL, run_laps, &racers[count]))
    count++;
  pml_status status =
      count > 1 ? PML_OK : pml_fail(PML_ERROR_OUT_OF_MEMORY, "no thread would start");
  for (racer *r = racers; r < racers + count; r++) {
    pthread_join(r->thread, NULL);
    if (r->status != PML_OK)
      status = pml_fail(PML_ERROR_PROVIDER, "a race: this is right on one thread, but on %u, %s",
                        count, r->message);
  }
  return status;
}

static pml_status race_with(bench *b, draft *d, const execution *lender,
                            pml_status (*lap)(racer *)) {
  racer racers[RACER_COUNT];
  for (uint32_t i = 0; i < RACER_COUNT; i++)
    racers[i] = (racer){
        .bench = {b->device, b->flags}, .draft = *d, .number = i, .lender = lender, .lap = lap};
  pml_status status = race(racers);
  for (racer *r = racers; r < racers + RACER_COUNT; r++) {
    b->counts.checked += r->bench.counts.checked;
    bench_release(&r->bench);
  }
  return status;
}

static pml_status compile_and_run(racer *r) {
  bench_release(&r->bench);
  r->draft.variant = r->number % 2;
  TRY(start_node(&r->bench, &r->draft, VALUE_OWNED, &r->e));
  TRY(make_ready(r->e, &r->list));
  for (uint32_t run = 0; run < 2; run++) TRY(execution_repeat(r->e, r->list, r->number + run));
  return PML_OK;
}

static pml_status threads_share_a_device(bench *b, draft *d) {
  return race_with(b, d, NULL, compile_and_run);
}

static pml_status run_borrowed(racer *r) {
  if (!r->e) TRY(borrow(&r->bench, r->lender, &r->e, &r->list));
  return execution_repeat(r->e, r->list, r->number);
}

static pml_status threads_share_an_executable(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  TRY(start_chain(b, d, &e));
  TRY(make_ready(e, &list));
  return race_with(b, d, e, run_borrowed);
}

const scenario state_contracts[] = {
    CONTRACT("inputs-change", inputs_change, one_for_each_claim, 64),
    CONTRACT("weights-differ", weights_differ, one_for_each_claim, 16),
    CONTRACT("two-recordings", two_recordings, one_for_each_claim, 8),
    CONTRACT("cancelled-runs", cancelled_runs),
    CONTRACT("threads-share-a-device", threads_share_a_device),
    CONTRACT("threads-share-an-executable", threads_share_an_executable, one_for_each_claim, 4),
    {0}};
