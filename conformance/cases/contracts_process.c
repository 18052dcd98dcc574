/* How a provider behaves in its process: instances, memory, forks and the standard streams. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "conformance/cases/scripts.h"
#include "conformance/check/opening.h"
#include "conformance/runner/process.h"

static pml_status run_chain(bench *b, const draft *d, execution **out_execution) {
  pml_command_list *list;
  TRY(start_chain(b, d, out_execution));
  TRY(make_ready(*out_execution, &list));
  return execution_repeat(*out_execution, list, 0);
}

static pml_status runs(bench *b, draft *d) {
  execution *e;
  return run_chain(b, d, &e);
}

/* Another instance of the provider, whose memory is watched. */
typedef struct second_instance {
  bench *first;
  const draft *draft;
  watched_allocator memory;
  pml_instance *instance;
  bench bench;
} second_instance;

static pml_status open_second_device(second_instance *self) {
  return open_tested_device(self->first->options, self->instance, self->first->providers,
                            &self->bench.device);
}

static void close_second_device(second_instance *self) {
  bench_release(&self->bench);
  pml_release(self->bench.device);
  self->bench.device = NULL;
}

static pml_status with_second_instance(bench *b, const draft *d,
                                       pml_status (*use)(second_instance *)) {
  second_instance *self = NEW(&b->pool, second_instance, 1);
  *self = (second_instance){b, d, .bench = {.flags = b->flags}};
  watched_allocator_start(&self->memory);
  pml_status status = must("creating a second instance",
                           open_tested_instance(b->options, PML_INSTANCE_KEEP_LOADED,
                                                &self->memory.callbacks, &self->instance));
  if (status == PML_OK) status = must("opening a second device", open_second_device(self));
  if (status == PML_OK) status = use(self);
  const char *cause = FORMAT(&b->pool, "%s", pml_error_message());
  b->counts.checked += self->bench.counts.checked;
  close_second_device(self);
  pml_release(self->instance);
  if (status != PML_OK) return pml_fail(status, "%s", cause);
  if (!self->memory.live_blocks) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%" PRId64 " blocks of the host's allocator were never freed",
                  (int64_t)self->memory.live_blocks);
}

static pml_status list_devices(second_instance *self) {
  enum { TOO_MANY = 64 };
  pml_adapter_info info = {sizeof info};
  MUST(pml_device_get_adapter, self->bench.device, 0, &info);
  const char *provider = info.provider;
  pml_status status = PML_OK;
  for (uint32_t index = 0; status == PML_OK && index <= TOO_MANY; index++)
    status = pml_instance_get_adapter(self->instance, provider, index, &info);
  return expect("describing a device past the last", PML_ERROR_NOT_FOUND, status);
}

static pml_status run_on_both(second_instance *self) {
  execution *first, *second;
  TRY(list_devices(self));
  TRY(run_chain(&self->bench, self->draft, &second));
  TRY(run_chain(self->first, self->draft, &first));
  TRY(still_works(second));
  close_second_device(self);
  TRY(must("opening a device again", open_second_device(self)));
  TRY(run_chain(&self->bench, self->draft, &second));
  return still_works(first);
}

static pml_status two_instances(bench *b, draft *d) {
  TRY(with_second_instance(b, d, run_on_both));
  return runs(b, d);
}

/* Tries a step with each of its allocations refused in turn, as far as the time allows, which
 * is little but for a single claim. The order spreads the trials over the whole step. */
static pml_status refuse_each(second_instance *self, pml_status (*step)(second_instance *)) {
  enum { PRIME = 1000003 };
  const uint64_t sweep_ns = (self->draft->subject ? 10000 : 100) * UINT64_C(1000000);
  TRY(step(self));
  uint64_t count = self->memory.requests;
  TRY(step(self));
  count = self->memory.requests - count;
  for (uint64_t i = 0, start_ns = system_time_ns();
       i < count && system_time_ns() - start_ns < sweep_ns; i++) {
    self->memory.refused_request = self->memory.requests + 1 + i * PRIME % count;
    if (step(self) != PML_OK)
      return pml_fail(PML_ERROR_PROVIDER, "after an allocation was refused, %s",
                      pml_error_message());
  }
  self->memory.refused_request = 0;
  return PML_OK;
}

static pml_status submit_chain(bench *b, const draft *d, execution **out_execution) {
  pml_command_list *list;
  TRY(start_chain(b, d, out_execution));
  TRY(make_ready(*out_execution, &list));
  TRY(execution_load(*out_execution, 0));
  return bench_submit(b, list);
}

/* Any call may fail for want of memory, but if none does, the result must be right. */
static pml_status attempt_work(second_instance *self) {
  execution *e;
  bool refuses = self->memory.refused_request;
  pml_status status = submit_chain(&self->bench, self->draft, &e);
  self->memory.refused_request = 0;
  if (status == PML_OK)
    status = execution_verify(e);
  else if (refuses)
    status = must("the device", pml_device_get_removed_reason(self->bench.device));
  TRY(status);
  bench_release(&self->bench);
  return PML_OK;
}

static pml_status attempt_opening(second_instance *self) {
  close_second_device(self);
  pml_status status = open_second_device(self);
  return self->memory.refused_request ? PML_OK : must("opening a device again", status);
}

static pml_status survive_refusals(second_instance *self) {
  execution *e;
  pml_buffer *vast;
  if (!self->draft->subject) {
    TRY(refuse_each(self, attempt_opening));
    TRY(attempt_opening(self));
  }
  TRY(refuse_each(self, attempt_work));
  pml_device_create_buffer(self->bench.device, UINT64_C(1) << 60, PML_HEAP_DEFAULT, &vast);
  pml_release(vast);
  if (run_chain(&self->bench, self->draft, &e) == PML_OK) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "after it ran out of memory, %s", pml_error_message());
}

static pml_status out_of_memory(bench *b, draft *d) {
  return with_second_instance(b, d, survive_refusals);
}

typedef struct child_report {
  pml_status status;
  char message[512];
} child_report;

/* The core removes the device of a provider that it does not call in a child, which declines. */
static void run_in_child(process *parent, const void *argument) {
  execution *e = (execution *)argument;
  bool is_called = pml_device_get_removed_reason(e->bench->device) == PML_OK;
  child_report report = {is_called ? still_works(e) : PML_ERROR_UNSUPPORTED};
  snprintf(report.message, sizeof report.message, "%s", pml_error_message());
  process_send(parent, &report, sizeof report);
  _exit(EXIT_SUCCESS);
}

static pml_status forked_child(bench *b, draft *d) {
  enum { PATIENCE_MILLISECONDS = 30000 };
  execution *e;
  process *child;
  child_report report;
  TRY(run_chain(b, d, &e));
  TRY(process_start(&b->pool, run_in_child, e, &child));
  bool hung = process_wait(1, &child, PATIENCE_MILLISECONDS) == PML_NONE;
  bool heard = !hung && process_receive(child, &report, sizeof report);
  const char *ending = process_finish(&b->pool, child, hung);
  if (!heard)
    return pml_fail(PML_ERROR_PROVIDER, "a forked child %s",
                    hung     ? "hung"
                    : ending ? ending
                             : "exited");
  if (report.status == PML_OK) return still_works(e);
  return pml_fail(report.status, "in a forked child, %s", report.message);
}

static pml_status run_into(FILE *file, bench *b, draft *d) {
  static const int streams[] = {STDOUT_FILENO, STDERR_FILENO};
  int kept[COUNT_OF(streams)];
  fflush(NULL);
  for (size_t i = 0; i < COUNT_OF(streams); i++)
    if ((kept[i] = dup(streams[i])) >= 0) dup2(fileno(file), streams[i]);
  pml_status status = runs(b, d);
  objects_release(&b->objects);
  fflush(NULL);
  for (size_t i = 0; i < COUNT_OF(streams); i++) {
    if (kept[i] < 0) continue;
    dup2(kept[i], streams[i]);
    close(kept[i]);
  }
  return status;
}

static pml_status prints_nothing(bench *b, draft *d) {
  char line[200];
  FILE *file = tmpfile();
  if (!file) return pml_fail(PML_ERROR_UNSUPPORTED, "there is no temporary file to print to");
  pml_status status = run_into(file, b, d);
  if (status == PML_OK && !fseek(file, 0, SEEK_SET) && fgets(line, sizeof line, file))
    status = pml_fail(PML_ERROR_PROVIDER, "it printed \"%.*s\"", (int)strcspn(line, "\n"), line);
  fclose(file);
  return status;
}

const scenario process_contracts[] = {
    CONTRACT("two-instances", two_instances),
    CONTRACT("out-of-memory", out_of_memory, one_for_each_claim, 2),
    CONTRACT("unloading", runs, .needs = NEEDS_OWN_PROCESS),
    CONTRACT("forked-child", forked_child, .needs = NEEDS_FORK),
    CONTRACT("prints-nothing", prints_nothing, .needs = NEEDS_OWN_PROCESS),
    {0}};
