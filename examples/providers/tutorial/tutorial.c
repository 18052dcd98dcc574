/* The smallest kind of provider: float32 Add and Relu on host memory, one operator at a time.
 * docs/providers.md walks through it. */
#include <portml/provider.h>

/* What the manifest will claim. The core offers nothing else. */
static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  return type == PML_OPERATOR_ELEMENT_WISE_ADD || type == PML_OPERATOR_ACTIVATION_RELU
             ? PML_TYPE_BIT(PML_FLOAT32)
             : 0;
}

/* The last word on one valid desc. What is declined goes to the next provider, and users can read
 * the reason. */
static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  if (context->host->operator_desc_output(desc, 0)->desc->strides)
    return context->host->fail(PML_ERROR_UNSUPPORTED, "it writes only dense outputs");
  return PML_OK;
}

/* There is nothing to prepare, since each command comes with its desc. */
static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  (void)context;
  (void)partition;
  (void)out_info;
  return PML_OK;
}

/* Element number `index`, counted with the last axis fastest. */
static float element(const pml_tensor_desc *tensor, const pml_range *range, uint64_t index) {
  const pml_buffer_tensor_desc *layout = tensor->desc;
  uint64_t offset = layout->strides ? 0 : index;
  for (uint32_t axis = layout->dimension_count; layout->strides && axis--;) {
    offset += index % layout->sizes[axis] * layout->strides[axis];
    index /= layout->sizes[axis];
  }
  return ((const float *)range->memory)[offset];
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  const pml_operator_desc *desc = command->partition->nodes[0]->desc;
  const pml_tensor_desc *a = context->host->operator_desc_input(desc, 0);
  const pml_tensor_desc *b = context->host->operator_desc_input(desc, 1);
  uint64_t count = 1;
  for (uint32_t axis = 0; axis < a->desc->dimension_count; axis++) count *= a->desc->sizes[axis];

  float *output = command->outputs[0].memory;
  for (uint64_t i = 0; i < count; i++) {
    float x = element(a, &command->inputs[0], i);
    if (desc->type == PML_OPERATOR_ELEMENT_WISE_ADD)
      output[i] = x + element(b, &command->inputs[1], i);
    else
      output[i] = x < 0 ? 0 : x;
  }
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "tutorial",
      .version = "1.0",
      .priority = -1, /* after the built-in CPU provider, unless it is asked for by name */
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .operator_data_types = operator_data_types,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
