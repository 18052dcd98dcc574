/* The narrow provider's compiler and kernels. */
#include <stdio.h>

#include "base/shape.h"
#include "tests/conformance/narrow.h"

typedef struct program {
  uint64_t *offsets; /* in temporary memory, by value */
  const float *first_address;
  bool has_weights;
  float weights[KEPT_WEIGHTS];
} program;

static pml_status decline(const pml_context *context, const char *reason) {
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it takes only %s", reason);
}

static const pml_operator_desc *activation_of(const pml_operator_desc *desc) {
  return desc->type == PML_OPERATOR_GEMM
             ? ((const pml_gemm_desc *)desc->desc)->fused_activation
             : ((const pml_convolution_desc *)desc->desc)->fused_activation;
}

pml_status narrow_supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  for (uint32_t slot = 0; slot < 4; slot++) {
    const pml_tensor_desc *tensor = slot < 3 ? context->host->operator_desc_input(desc, slot)
                                             : context->host->operator_desc_output(desc, 0);
    if (tensor && (tensor->desc->strides || tensor->desc->dimension_count != 4))
      return decline(context, "dense tensors of rank 4");
  }
  if (activation_of(desc) && activation_of(desc)->type != PML_OPERATOR_ACTIVATION_RELU)
    return decline(context, "Relu as an activation");
  const pml_convolution_desc *c = desc->desc;
  bool usual =
      desc->type == PML_OPERATOR_GEMM || (c->direction == PML_CONVOLUTION_FORWARD &&
                                          c->mode == PML_CONVOLUTION_MODE_CROSS_CORRELATION);
  return usual ? PML_OK : decline(context, "forward cross-correlation");
}

static uint32_t count_readers(const pml_partition *partition, uint32_t value) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < partition->node_count; i++)
    for (uint32_t slot = 0; slot < partition->nodes[i]->input_count; slot++)
      count += partition->nodes[i]->inputs[slot] == value;
  return count;
}

static void place_values(const narrow_device *device, const pml_partition *partition, program *self,
                         uint64_t *size) {
  uint64_t end = 0;
  for (uint32_t value = partition->input_count; value < partition->value_count; value++) {
    self->offsets[value] = has_fault(device, "internal-values-overlap") ? 0 : end;
    end += round_up(partition->value_sizes[value], 16);
  }
  *size = has_fault(device, "short-temporary") ? end - MIN(end, 32) : end;
}

pml_status narrow_compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  narrow_device *device = context->device;
  if (has_fault(device, "prints")) puts("compiling");
  program *self = narrow_allocate(context, sizeof *self);
  if (!self) return PML_ERROR_OUT_OF_MEMORY;
  self->offsets = narrow_allocate(context, partition->value_count * sizeof *self->offsets);
  if (!self->offsets && !has_fault(device, "unchecked-allocation")) {
    if (!has_fault(device, "leak-on-failure")) memory_free(context->host->allocator, self);
    device->spoiled = has_fault(device, "spoiled-by-failure");
    return PML_ERROR_OUT_OF_MEMORY;
  }
  place_values(device, partition, self, &out_info->temporary_size);
  out_info->executable = self;
  return PML_OK;
}

void narrow_release_executable(const pml_context *context, void *executable) {
  program *self = executable;
  if (!has_fault(context->device, "leak")) memory_free(context->host->allocator, self->offsets);
  memory_free(context->host->allocator, self);
}

/* A size, as a register of 16 bits would hold it if that is the fault. */
static uint64_t held(const narrow_device *device, const char *fault, uint64_t size) {
  return has_fault(device, fault) ? MIN(size, UINT16_MAX) : size;
}

typedef struct operands {
  const float *a, *b, *c;
  float *output;
} operands;

static void gemm(const narrow_device *device, const pml_gemm_desc *desc, operands at) {
  const uint32_t *sizes = desc->output->desc->sizes;
  uint64_t m = sizes[2], n = sizes[3], k = desc->a->desc->sizes[3 - desc->trans_a];
  uint64_t rows = held(device, "many-rows", m), columns = held(device, "many-columns", n);
  uint64_t terms = held(device, "many-terms", k), batches = (uint64_t)sizes[0] * sizes[1];
  uint64_t a_step = desc->trans_a ? m : 1, b_step = desc->trans_b ? 1 : n;
  if (has_fault(device, "large-tensor")) batches = MIN(batches, (1 << 25) / MAX(m * n, m * k));
  if (has_fault(device, "large-layer") && n > 10000 && k > 256) terms = 256;
  for (uint64_t batch = 0; batch < batches; batch++)
    for (uint64_t i = 0; i < rows * columns; i++) {
      uint64_t row = i / columns, column = i % columns, place = (batch * m + row) * n + column;
      const float *a = at.a + batch * m * k + (desc->trans_a ? row : row * k);
      const float *b = at.b + batch * k * n + (desc->trans_b ? column * k : column);
      float total = 0;
      for (uint64_t term = 0; term < terms; term++) total += a[term * a_step] * b[term * b_step];
      at.output[place] = desc->alpha * total + (desc->c ? desc->beta * at.c[place] : 0);
    }
}

static float window_sum(const pml_convolution_desc *c, const float *x, const float *w,
                        uint64_t channels, uint64_t taps, const uint64_t *position) {
  const uint32_t *image = c->input->desc->sizes + 2, *window = c->filter->desc->sizes + 2;
  float total = 0;
  for (uint64_t i = 0; i < window[0]; i++)
    for (uint64_t j = 0; j < taps; j++) {
      uint64_t y = position[0] * c->strides[0] + i * c->dilations[0] - c->start_padding[0];
      uint64_t z = position[1] * c->strides[1] + j * c->dilations[1] - c->start_padding[1];
      for (uint64_t channel = 0; y < image[0] && z < image[1] && channel < channels; channel++)
        total += x[(channel * image[0] + y) * image[1] + z] *
                 w[(channel * window[0] + i) * window[1] + j];
    }
  return total;
}

static void convolve(const narrow_device *device, const pml_convolution_desc *c, operands at) {
  const uint32_t *in = c->input->desc->sizes, *out = c->output->desc->sizes;
  const uint32_t *filter = c->filter->desc->sizes;
  uint64_t channels = held(device, "many-channels", filter[1]);
  uint64_t width = held(device, "wide-image", out[3]), taps = held(device, "many-taps", filter[3]);
  uint64_t groups = held(device, "many-groups", c->group_count);
  uint64_t features = held(device, "many-features", out[1]);
  for (uint64_t plane = 0; plane < out[0] * features; plane++) {
    uint64_t batch = plane / features, feature = plane % features;
    uint64_t first = batch * in[1] + feature / (out[1] / c->group_count) % groups * filter[1];
    const float *x = at.a + first * in[2] * in[3];
    const float *w = at.b + feature * filter[1] * filter[2] * filter[3];
    float *result = at.output + (batch * out[1] + feature) * out[2] * out[3];
    for (uint64_t y = 0; y < out[2]; y++)
      for (uint64_t z = 0; z < width; z++)
        result[y * out[3] + z] = window_sum(c, x, w, channels, taps, (const uint64_t[]){y, z}) +
                                 (c->bias ? at.c[feature] : 0);
  }
}

static void *address_of(const pml_range *range) {
  return (char *)range->buffer + range->offset;
}

static float *find_value(const narrow_device *device, const pml_command *command, uint32_t value,
                         bool reads) {
  const pml_partition *partition = command->partition;
  if (value == PML_NONE) return NULL;
  if (value < partition->input_count) return address_of(&command->inputs[value]);
  uint32_t output = value - partition->input_count;
  if (output < partition->output_count && !(reads && has_fault(device, "outputs-not-read-back")))
    return address_of(&command->outputs[output]);
  const program *self = command->executable;
  return (float *)((char *)address_of(&command->temporary) + self->offsets[value]);
}

/* The ways to keep the second operand of a partition's first node for too long. */
static const float *cached_weights(narrow_device *device, const pml_command *command,
                                   const float *weights) {
  program *self = command->executable;
  uint32_t value = command->partition->nodes[0]->inputs[1];
  uint64_t size = command->partition->value_sizes[value];
  if (!self->first_address) self->first_address = weights;
  if (has_fault(device, "cached-address")) return self->first_address;
  if (size > sizeof self->weights) return weights;
  if (has_fault(device, "cached-input")) {
    if (!self->has_weights) memcpy(self->weights, weights, size);
    self->has_weights = true;
    return self->weights;
  }
  if (!has_fault(device, "weights-cached-by-size") ||
      command->partition->inputs[value]->kind == PML_INPUT_VARIABLE)
    return weights;
  if (device->weights_size != size) memcpy(device->weights, weights, size);
  device->weights_size = size;
  return device->weights;
}

static void run_node(narrow_device *device, const pml_command *command, uint32_t index) {
  const pml_partition *partition = command->partition;
  const pml_partition_node *node = partition->nodes[index];
  operands at = {find_value(device, command, node->inputs[0], true),
                 find_value(device, command, node->inputs[1], true),
                 find_value(device, command, node->inputs[2], true),
                 find_value(device, command, node->outputs[0], false)};
  if (!index) at.b = cached_weights(device, command, at.b);
  if (node->desc->type == PML_OPERATOR_GEMM)
    gemm(device, node->desc->desc, at);
  else
    convolve(device, node->desc->desc, at);
  uint64_t count = tensor_element_count(device->host->operator_desc_output(node->desc, 0)->desc);
  bool activates = activation_of(node->desc) && !(index && has_fault(device, "lost-activation"));
  for (uint64_t i = 0; activates && i < count; i++)
    if (at.output[i] < 0) at.output[i] = 0;
  uint32_t first = node->inputs[0];
  if (has_fault(device, "freed-at-first-read") &&
      first >= partition->input_count + partition->output_count &&
      count_readers(partition, first) > 1)
    memset(find_value(device, command, first, true), 0, partition->value_sizes[first]);
}

void narrow_run(narrow_device *device, const pml_command *command) {
  if (command->kind == PML_COMMAND_COPY) {
    memcpy(address_of(command->outputs), address_of(command->inputs), command->inputs->size);
    return;
  }
  uint32_t count = command->partition->node_count;
  if (has_fault(device, "first-node-only")) count = 1;
  if (has_fault(device, "at-most-256-nodes")) count = MIN(count, 256);
  for (uint32_t i = 0; i < count && !device->spoiled; i++) run_node(device, command, i);
}
