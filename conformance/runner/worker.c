#include "conformance/runner/worker.h"

static void print_log(void *user_data, pml_log_level level, const char *message) {
  if (level <= (user_data ? PML_LOG_INFO : PML_LOG_ERROR)) fprintf(stderr, "%s\n", message);
}

pml_status create_instance(const conformance_options *options, pml_instance **out_instance) {
  pml_instance_desc desc = {sizeof desc, PML_INSTANCE_KEEP_LOADED, .log = print_log,
                            .user_data = options->verbose ? (void *)options : NULL};
  TRY(pml_instance_create(&desc, out_instance));
  for (uint32_t i = 0; i < options->manifest_count; i++)
    TRY(pml_instance_add_manifest(*out_instance, options->manifests[i]));
  return PML_OK;
}

static pml_status open_device(worker *self, const conformance_options *options,
                              const char *providers) {
  pml_device_desc desc = {sizeof desc, PML_DEVICE_NO_FALLBACK, providers,
                          .option_count = options->option_count, .options = options->options};
  pml_instance *instance;
  pml_status status = create_instance(options, &instance);
  if (status == PML_OK) status = pml_device_create(instance, &desc, &self->device);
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

void worker_answer(worker *self, const setup *shared, const request *asked, reply *out_reply) {
  pml_status status = self->device ? PML_OK : open_device(self, &shared->options, asked->providers);
  bool opened = status == PML_OK;
  bench b = {self->device, shared->options.flags};
  if (!opened && !asked->introduce) status = must("opening the device", status);
  if (opened && asked->introduce) describe_device(self, &b.kernels);
  if (opened && !asked->introduce)
    status = shared->replayed ? execution_run_case(&b, shared->replayed)
                              : catalog_run(&b, &self->offered, shared->options.seed, asked->id);
  *out_reply = (reply){status, .counts = b.counts, .offered = self->offered};
  snprintf(out_reply->message, sizeof out_reply->message, "%s",
           status == PML_OK ? "" : pml_error_message());
  snprintf(out_reply->detail, sizeof out_reply->detail, "%s", text_string(&b.kernels));
  bench_release(&b);
  if (opened && pml_device_get_removed_reason(self->device) == PML_OK) return;
  pml_release(self->device);
  self->device = NULL;
}

void worker_serve(process *parent, const void *shared) {
  worker self = {0};
  request asked;
  reply answer;
  while (process_receive(parent, &asked, sizeof asked)) {
    worker_answer(&self, shared, &asked, &answer);
    if (!process_send(parent, &answer, sizeof answer)) break;
  }
  pml_release(self.device);
}
