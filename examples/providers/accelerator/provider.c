/* What the accelerator can do, its memory, and its table. */
#include "accelerator.h"

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  switch (type) {
    case PML_OPERATOR_ELEMENT_WISE_ADD:
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY:
    case PML_OPERATOR_ACTIVATION_RELU:
    case PML_OPERATOR_GEMM: return PML_TYPE_BIT(PML_FLOAT32);
    default: return 0;
  }
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  const pml_host *host = context->host;
  uint32_t rank = host->operator_desc_output(desc, 0)->desc->dimension_count;
  if (rank > ACCELERATOR_MAX_RANK)
    return host->fail(PML_ERROR_UNSUPPORTED, "rank %u is above its limit of %d", rank,
                      ACCELERATOR_MAX_RANK);
  if (desc->type == PML_OPERATOR_GEMM && ((const pml_gemm_desc *)desc->desc)->fused_activation)
    return host->fail(PML_ERROR_UNSUPPORTED, "it fuses no activation");
  return PML_OK;
}

static pml_status create_buffer(const pml_context *context, pml_buffer_info *info) {
  if (info->native) return context->host->fail(PML_ERROR_UNSUPPORTED, "it has no native buffers");
  info->buffer = accelerator_allocate(context, info->size);
  if (info->heap != PML_HEAP_DEFAULT) info->memory = info->buffer;
  return info->buffer ? PML_OK : PML_ERROR_OUT_OF_MEMORY;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "accelerator",
      .version = "1.0",
      .flags = PML_PROVIDER_WHOLE_PARTITIONS,
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_ACCELERATOR,
      .supports = supports,
      .compile = accelerator_compile,
      .release_executable = accelerator_free,
      .operator_data_types = operator_data_types,
      .open_device = accelerator_open,
      .close_device = accelerator_close,
      .create_buffer = create_buffer,
      .release_buffer = accelerator_free,
      .record = accelerator_record,
      .release_recording = accelerator_free,
      .submit = accelerator_submit,
      .wait = accelerator_wait,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
