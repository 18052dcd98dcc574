/* A provider for `portml compare` to find fault with: its Abs is right, and its Negate is not. */
#include <math.h>

#include <portml/provider.h>

#include "base/shape.h"

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  if (desc->type == PML_OPERATOR_ELEMENT_WISE_ABS || desc->type == PML_OPERATOR_ELEMENT_WISE_NEGATE)
    return PML_OK;
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it has only Abs and Negate");
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  (void)context, (void)partition, (void)out_info;
  return PML_OK;
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  const pml_operator_desc *desc = command->partition->nodes[0]->desc;
  const float *input = command->inputs[0].memory;
  float *output = command->outputs[0].memory;
  uint64_t count = tensor_element_count(context->host->operator_desc_output(desc, 0)->desc);
  for (uint64_t index = 0; index < count; index++)
    output[index] = desc->type == PML_OPERATOR_ELEMENT_WISE_ABS
                        ? fabsf(input[index])
                        : (float)(index == 2) - input[index];
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  (void)host;
  static const pml_provider provider = {sizeof provider,
                                        PML_PROVIDER_ABI_VERSION,
                                        "skewed",
                                        "1.0",
                                        .data_types = PML_TYPE_BIT(PML_FLOAT32),
                                        .device_kind = PML_DEVICE_KIND_ACCELERATOR,
                                        .supports = supports,
                                        .compile = compile,
                                        .execute = execute};
  *out_provider = &provider;
  return PML_OK;
}
