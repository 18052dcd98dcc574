#include "base/data_type.h"
#include "providers/cpu/device.h"
#include "providers/cpu/executable.h"

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  return ir_operator_data_types(type);
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  if (ir_operator_data_types(desc->type)) return PML_OK;
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it has no kernel for this operator");
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "cpu",
      .version = PORTML_VERSION,
      .flags = PML_PROVIDER_WHOLE_PARTITIONS | PML_PROVIDER_FOLDS_WEIGHTS |
               PML_PROVIDER_NEEDS_NO_PADDING | PML_PROVIDER_SCATTERS_IN_PLACE,
      .data_types = KNOWN_TYPES,
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = cpu_compile,
      .execute = cpu_execute,
      .release_executable = cpu_release_executable,
      .operator_data_types = operator_data_types,
      .create = cpu_create,
      .destroy = cpu_destroy,
      .describe_device = cpu_describe_device,
      .open_device = cpu_open_device,
      .close_device = cpu_close_device,
      .describe_kernel = cpu_describe_kernel,
      .after_fork = cpu_after_fork,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
