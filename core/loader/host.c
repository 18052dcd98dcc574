/* The services that providers get, and the instance's own log. */
#include <stdio.h>

#include "core/constant.h"
#include "core/loader/instance.h"

static const pml_instance *instance_of(const pml_host *host) {
  return (const pml_instance *)((const char *)host - offsetof(pml_instance, host));
}

PML_PRINTF(3, 0)
static void log_list(const pml_instance *instance, pml_log_level level, const char *format,
                     va_list arguments) {
  if (!instance->log) return;
  char message[MESSAGE_CAPACITY];
  vsnprintf(message, sizeof message, format, arguments);
  instance->log(instance->user_data, level, message);
}

void instance_log(const pml_instance *instance, pml_log_level level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  log_list(instance, level, format, arguments);
  va_end(arguments);
}

PML_PRINTF(3, 4)
static void host_log(const pml_host *host, pml_log_level level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  log_list(instance_of(host), level, format, arguments);
  va_end(arguments);
}

static void host_progress(const pml_host *host, const char *task, uint64_t done, uint64_t total) {
  const pml_instance *instance = instance_of(host);
  if (instance->progress) instance->progress(instance->user_data, task, done, total);
}

void instance_init_host(pml_instance *instance) {
  instance->host = (pml_host){.struct_size = sizeof(pml_host),
                              .abi_version = PML_PROVIDER_ABI_VERSION,
                              .allocator = &instance->allocator,
                              .fail = pml_fail,
                              .error_message = pml_error_message,
                              .log = host_log,
                              .progress = host_progress,
                              .operator_schema_of = pml_operator_schema_of,
                              .operator_desc_input_count = pml_operator_desc_input_count,
                              .operator_desc_output_count = pml_operator_desc_output_count,
                              .operator_desc_input = pml_operator_desc_input,
                              .operator_desc_output = pml_operator_desc_output,
                              .attach_to_constant = constant_attach,
                              .constant_copied = constant_copied};
}
