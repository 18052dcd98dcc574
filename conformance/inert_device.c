#include <portml/provider.h>

#include "base/data_type.h"
#include "base/try.h"
#include "conformance/saved_case.h"

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)desc, (void)flags;
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it runs nothing");
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  (void)partition, (void)out_info;
  return supports(context, NULL, 0);
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  return compile(context, command->partition, NULL);
}

static pml_status inert_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      sizeof provider,    PML_PROVIDER_ABI_VERSION,           "inert",
      .version = "1",     .data_types = KNOWN_TYPES,          .supports = supports,
      .compile = compile, .device_kind = PML_DEVICE_KIND_CPU, .execute = execute};
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}

pml_status inert_device_create(pml_device **out_device) {
  pml_instance_desc desc = {sizeof desc, PML_INSTANCE_NO_SEARCH};
  pml_instance *instance;
  TRY(pml_instance_create(&desc, &instance));
  pml_status status = pml_instance_register_provider(instance, inert_main);
  if (status == PML_OK) status = pml_device_create(instance, NULL, out_device);
  pml_release(instance);
  return status;
}
