/* What the accelerator can do, its memory, and its table. */
#include "accelerator.h"

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  switch (type) {
    case PML_OPERATOR_ELEMENT_WISE_ADD:
    case PML_OPERATOR_ELEMENT_WISE_ADD1:
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY:
    case PML_OPERATOR_CONVOLUTION:
    case PML_OPERATOR_MAX_POOLING2:
    case PML_OPERATOR_AVERAGE_POOLING1:
    case PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2:
    case PML_OPERATOR_ATTENTION:
    case PML_OPERATOR_ACTIVATION_RELU:
    case PML_OPERATOR_GEMM: return PML_TYPE_BIT(PML_FLOAT32);
    default: return 0;
  }
}

/* Null if it can run the operator with these fields. */
static const char *limit_of(const pml_operator_desc *desc, uint32_t rank) {
  const pml_convolution_desc *convolution = desc->desc;
  const pml_attention_desc *attention = desc->desc;
  switch (desc->type) {
    case PML_OPERATOR_CONVOLUTION:
      return rank == 4 && convolution->mode == PML_CONVOLUTION_MODE_CROSS_CORRELATION &&
                     convolution->direction == PML_CONVOLUTION_FORWARD
                 ? NULL
                 : "it runs forward cross-correlations of images only";
    case PML_OPERATOR_MAX_POOLING2:
      if (((const pml_max_pooling2_desc *)desc->desc)->output_indices) return "it gives no indices";
      return rank == 4 ? NULL : "it pools images only";
    case PML_OPERATOR_AVERAGE_POOLING1: return rank == 4 ? NULL : "it pools images only";
    case PML_OPERATOR_ATTENTION:
      if (attention->value->desc->sizes[3] > ACCELERATOR_MAX_HEAD_WIDTH)
        return "its heads are too wide";
      return attention->soft_cap == 0 ? NULL : "it has no soft cap";
    default: return NULL;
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
  const pml_operator_desc *activation = accelerator_fused_activation(desc);
  if (activation && activation->type != PML_OPERATOR_ACTIVATION_RELU &&
      activation->type != PML_OPERATOR_ACTIVATION_GELU)
    return host->fail(PML_ERROR_UNSUPPORTED, "it fuses only Relu and GELU");
  const char *limit = limit_of(desc, rank);
  return limit ? host->fail(PML_ERROR_UNSUPPORTED, "%s", limit) : PML_OK;
}

/* The figures are those of the hardware that the thread stands in for: 4 TFLOP/s, 100 GB/s of
 * memory, and a link of 10 GB/s. */
static double estimate_node(const pml_context *context, const pml_node_work *work) {
  (void)context;
  return 500 + (double)work->flops / 4000 + (double)work->bytes / 100;
}

static double estimate_transfer(const pml_context *context, uint64_t size, pml_bool to_device) {
  (void)context;
  (void)to_device;
  return 20000 + (double)size / 10;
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
      .data_types =
          PML_TYPE_BIT(PML_FLOAT32) | PML_TYPE_BIT(PML_INT32), /* attention's key lengths */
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
      .estimate_node = estimate_node,
      .estimate_transfer = estimate_transfer,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
