/* A provider for hardware that has only 8-bit convolutions. A quantized ONNX model reaches it as
 * QuantizedLinearConvolution nodes, whose filters are constants that it can copy in advance. */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include <portml/provider.h>

enum {
  INPUT,
  INPUT_SCALE,
  INPUT_ZERO,
  FILTER,
  FILTER_SCALE,
  FILTER_ZERO,
  BIAS,
  OUTPUT_SCALE,
  OUTPUT_ZERO,
  OUTPUT,
  TENSOR_COUNT
};

#define BYTE_TYPES (PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_UINT8))

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  return type == PML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION ? BYTE_TYPES : 0;
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  if (((const pml_quantized_linear_convolution_desc *)desc->desc)->dimension_count == 2)
    return PML_OK;
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it takes only images");
}

/* Axes of size 1 have a stride of 0, so that a scale may be one, or one for each channel. */
typedef struct tensor {
  void *data; /* null if it is absent */
  pml_data_type type;
  uint32_t sizes[4];
  uint64_t strides[4];
} tensor;

static tensor tensor_at(void *data, const pml_tensor_desc *desc) {
  if (!desc) return (tensor){0};
  const pml_buffer_tensor_desc *layout = desc->desc;
  tensor result = {data, layout->data_type, {1, 1, 1, 1}};
  uint64_t dense = 1;
  for (uint32_t axis = layout->dimension_count, padded = 4; axis--; dense *= layout->sizes[axis]) {
    result.sizes[--padded] = layout->sizes[axis];
    if (layout->sizes[axis] > 1)
      result.strides[padded] = layout->strides ? layout->strides[axis] : dense;
  }
  return result;
}

static uint64_t offset_of(const tensor *self, const uint32_t index[4]) {
  return index[0] * self->strides[0] + index[1] * self->strides[1] + index[2] * self->strides[2] +
         index[3] * self->strides[3];
}

/* The executable is the hardware's own copy of a constant filter, and null for any other. */
static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  const pml_partition_input *filter = partition->inputs[FILTER];
  if (filter->kind != PML_INPUT_CONSTANT) return PML_OK;
  const pml_allocator *allocator = context->host->allocator;
  const tensor layout =
      tensor_at(NULL, context->host->operator_desc_input(partition->nodes[0]->desc, FILTER));
  const uint32_t *sizes = layout.sizes,
                 last[] = {sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1};
  size_t size = (size_t)offset_of(&layout, last) + 1;
  out_info->executable = allocator->allocate(allocator->user_data, size, 16);
  if (!out_info->executable) return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  memcpy(out_info->executable, filter->data, size);
  context->host->constant_copied(filter->constant);
  out_info->input_uses[FILTER] = 0;
  out_info->private_size = size;
  return PML_OK;
}

static void release_executable(const pml_context *context, void *executable) {
  if (executable) context->host->allocator->free(context->host->allocator->user_data, executable);
}

static pml_status describe_kernel(const pml_context *context, void *executable, uint32_t index,
                                  pml_kernel_info *out_info) {
  (void)context;
  out_info->name = executable ? "convolution with a constant filter" : "convolution";
  return index ? PML_ERROR_NOT_FOUND : PML_OK;
}

static int32_t integer_at(const tensor *self, uint64_t offset) {
  if (!self->data) return 0;
  if (self->type == PML_INT32) return ((const int32_t *)self->data)[offset];
  return self->type == PML_INT8 ? ((const int8_t *)self->data)[offset]
                                : ((const uint8_t *)self->data)[offset];
}

static float scale_at(const tensor *self, uint32_t channel) {
  return ((const float *)self->data)[channel * self->strides[1]];
}

/* Exact, and wrapping at 32 bits. */
static int32_t sum_at(const pml_quantized_linear_convolution_desc *desc, const tensor *tensors,
                      const uint32_t index[4]) {
  const tensor *image = &tensors[INPUT], *filter = &tensors[FILTER];
  uint32_t channel = index[1], group = channel / (filter->sizes[0] / desc->group_count);
  int32_t image_zero = integer_at(&tensors[INPUT_ZERO], 0);
  int32_t filter_zero =
      integer_at(&tensors[FILTER_ZERO], channel * tensors[FILTER_ZERO].strides[1]);
  uint32_t sum = (uint32_t)integer_at(&tensors[BIAS], channel * tensors[BIAS].strides[1]);
  for (uint32_t tap = 0; tap < filter->sizes[2] * filter->sizes[3]; tap++) {
    uint32_t weight[4] = {channel, 0, tap / filter->sizes[3], tap % filter->sizes[3]};
    uint32_t pixel[4] = {index[0], group * filter->sizes[1]};
    bool inside = true;
    for (uint32_t axis = 0; axis < 2; axis++) {
      int64_t place = (int64_t)index[2 + axis] * desc->strides[axis] +
                      (int64_t)weight[2 + axis] * desc->dilations[axis] - desc->start_padding[axis];
      inside &= place >= 0 && place < image->sizes[2 + axis];
      pixel[2 + axis] = (uint32_t)place;
    }
    uint64_t from = offset_of(image, pixel), with = offset_of(filter, weight);
    for (uint32_t i = 0; inside && i < filter->sizes[1]; i++)
      sum += (uint32_t)((integer_at(image, from + i * image->strides[1]) - image_zero) *
                        (integer_at(filter, with + i * filter->strides[1]) - filter_zero));
  }
  return (int32_t)sum;
}

static void write_at(const tensor *tensors, const uint32_t index[4], int32_t sum) {
  const tensor *output = &tensors[OUTPUT];
  float factor = scale_at(&tensors[INPUT_SCALE], 0) * scale_at(&tensors[FILTER_SCALE], index[1]) /
                 scale_at(&tensors[OUTPUT_SCALE], 0);
  float lowest = output->type == PML_INT8 ? INT8_MIN : 0;
  float value = nearbyintf((float)sum * factor) + (float)integer_at(&tensors[OUTPUT_ZERO], 0);
  ((uint8_t *)output->data)[offset_of(output, index)] =
      (uint8_t)(int32_t)fminf(fmaxf(value, lowest), lowest + UINT8_MAX);
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  const pml_operator_desc *desc = command->partition->nodes[0]->desc;
  tensor tensors[TENSOR_COUNT];
  for (uint32_t slot = 0; slot < OUTPUT; slot++)
    tensors[slot] =
        tensor_at(command->inputs[slot].memory, context->host->operator_desc_input(desc, slot));
  tensors[OUTPUT] =
      tensor_at(command->outputs->memory, context->host->operator_desc_output(desc, 0));
  if (command->executable) tensors[FILTER].data = command->executable;
  const uint32_t *sizes = tensors[OUTPUT].sizes;
  uint32_t index[4];
  for (index[0] = 0; index[0] < sizes[0]; index[0]++)
    for (index[1] = 0; index[1] < sizes[1]; index[1]++)
      for (index[2] = 0; index[2] < sizes[2]; index[2]++)
        for (index[3] = 0; index[3] < sizes[3]; index[3]++)
          write_at(tensors, index, sum_at(desc->desc, tensors, index));
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "int8",
      .version = "1.0",
      .priority = -1, /* after the built-in CPU provider, unless it is asked for by name */
      .data_types = BYTE_TYPES | PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .release_executable = release_executable,
      .operator_data_types = operator_data_types,
      .describe_kernel = describe_kernel,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
