#include "conformance/runner/worker.h"

#include "conformance/check/opening.h"

/* For a thread that outlives its plugin to run into unmapped code. */
enum { UNLOADED_MILLISECONDS = 60 };

static pml_status start_device(worker *self, const conformance_options *options,
                               const char *providers, pml_instance_flags flags) {
  pml_instance *instance;
  pml_status status = open_tested_instance(options, flags, NULL, &instance);
  if (status == PML_OK) status = open_tested_device(options, instance, providers, &self->device);
  pml_release(instance);
  TRY(status);
  return claims_ask(self->device, &self->offered);
}

static void describe_device(const worker *self, text *out) {
  pml_adapter_info adapter = {sizeof adapter};
  for (uint32_t i = 0; pml_device_get_adapter(self->device, i, &adapter) == PML_OK; i++)
    text_format(out, "%s%s%s%s", i ? "; " : "", adapter.name, *adapter.driver ? ", " : "",
                adapter.driver);
}

static pml_status run_case(const worker *self, const setup *shared, const request *asked, bench *b,
                           reply *out_reply) {
  if (shared->replayed) return execution_run_case(b, shared->replayed);
  const conformance_options *options = &shared->options;
  fitting fit = {self->device, b->flags};
  const test_case *test = catalog_build(&b->pool, &self->offered, options->seed, asked->id,
                                        options->forbid_declines ? NULL : &fit);
  out_reply->heard = fit.heard;
  if (asked->kind == REQUEST_FITTING) return PML_OK;
  if (fit.heard.count && self->parent)
    process_send(self->parent, &(reply){.preliminary = true, .heard = fit.heard}, sizeof(reply));
  return test ? execution_run_case(b, test)
              : catalog_run_script(b, &self->offered, options->seed, asked->id);
}

void worker_answer(worker *self, const setup *shared, const request *asked, reply *out_reply) {
  bool introduces = asked->kind == REQUEST_INTRODUCTION;
  bool unloads = asked->kind == REQUEST_RUN && catalog_needs_own_process(asked->id);
  conformance_options options = shared->options;
  options.verbose &= !unloads; /* the log would count as the provider's printing */
  pml_status status = self->device ? PML_OK
                                   : start_device(self, &options, asked->providers,
                                                  unloads ? 0 : PML_INSTANCE_KEEP_LOADED);
  bool opened = status == PML_OK;
  bench b = {self->device, options.flags, &shared->options, asked->providers};
  *out_reply = (reply){.offered = self->offered};
  if (!opened && !introduces) status = must("opening the device", status);
  if (opened && introduces) describe_device(self, &b.kernels);
  if (opened && !introduces) status = run_case(self, shared, asked, &b, out_reply);
  out_reply->status = status;
  out_reply->counts = b.counts;
  out_reply->reached = b.reached;
  snprintf(out_reply->message, sizeof out_reply->message, "%s",
           status == PML_OK ? "" : pml_error_message());
  snprintf(out_reply->detail, sizeof out_reply->detail, "%s", text_string(&b.kernels));
  bench_release(&b);
  if (opened && !unloads && pml_device_get_removed_reason(self->device) == PML_OK) return;
  pml_release(self->device);
  self->device = NULL;
  if (unloads) pause_for(UNLOADED_MILLISECONDS);
}

void worker_serve(process *parent, const void *shared) {
  worker self = {parent};
  request asked;
  reply answer;
  while (process_receive(parent, &asked, sizeof asked)) {
    worker_answer(&self, shared, &asked, &answer);
    if (!process_send(parent, &answer, sizeof answer)) break;
  }
  pml_release(self.device);
}
