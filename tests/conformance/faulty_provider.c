/* A provider of float32 Add, float16 Gemm and MatrixMultiplyInteger, which is right unless its
 * option `fault` names a way to be wrong. The kit must catch each. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <portml/provider.h>

#include "base/data_type.h"
#include "base/shape.h"

static bool has_fault(const pml_context *context, const char *name) {
  return context->device && !strcmp(context->device, name);
}

static pml_status open_device(const pml_context *context, const pml_open_info *info,
                              pml_device_info *out_info, void **out_device) {
  (void)context;
  out_info->name = "<b>\"Fast\" & loose</b>";
  *out_device = strdup(info->option_count ? info->options->value : "none");
  return *out_device ? PML_OK : PML_ERROR_OUT_OF_MEMORY;
}

static void close_device(const pml_context *context) {
  free(context->device);
}

static bool has_forked;

static void after_fork(const pml_context *context) {
  (void)context;
  has_forked = true;
}

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  if (type == PML_OPERATOR_GEMM) return PML_TYPE_BIT(PML_FLOAT16);
  if (type == PML_OPERATOR_MATRIX_MULTIPLY_INTEGER) return PML_TYPE_BIT(PML_UINT8);
  bool boasts = type == PML_OPERATOR_ELEMENT_WISE_ABS &&
                (!context->device || has_fault(context, "false-claim"));
  return boasts || type == PML_OPERATOR_ELEMENT_WISE_ADD ? PML_TYPE_BIT(PML_FLOAT32) : 0;
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  if (desc->type == PML_OPERATOR_ELEMENT_WISE_ADD ||
      desc->type == PML_OPERATOR_MATRIX_MULTIPLY_INTEGER ||
      (desc->type == PML_OPERATOR_GEMM && !((const pml_gemm_desc *)desc->desc)->fused_activation))
    return PML_OK;
  return context->host->fail(PML_ERROR_UNSUPPORTED, "it has only Add and plain products");
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  (void)partition, (void)out_info;
  return has_fault(context, "late-refusal")
             ? context->host->fail(PML_ERROR_UNSUPPORTED, "on second thoughts, no")
             : PML_OK;
}

/* Element number `index`, counted with the last axis fastest. */
static void *address(const pml_tensor_desc *tensor, const pml_range *range, uint64_t index) {
  const pml_buffer_tensor_desc *layout = tensor->desc;
  uint64_t offset = 0;
  for (uint32_t axis = layout->dimension_count; axis--; index /= layout->sizes[axis])
    offset += index % layout->sizes[axis] * tensor_stride(layout, axis);
  return (char *)range->memory + offset * data_type_size(layout->data_type);
}

static void add(const pml_context *context, const pml_binary_desc *desc,
                const pml_command *command) {
  static atomic_uint runs;
  uint64_t count = tensor_element_count(desc->output->desc);
  const pml_range *a = &command->inputs[0], *b = &command->inputs[1], *output = command->outputs;
  if (has_fault(context, "unwritten-tail")) count -= count % 8;
  for (uint64_t i = 0; i < count; i++) {
    float *x = address(desc->a, a, i), y = *(float *)address(desc->b, b, i);
    if (has_fault(context, "ignored-strides")) x = (float *)a->memory + i % (a->size / sizeof *x);
    if (has_fault(context, "wrong-tail") && i + 1 == count && count % 8) y = 0;
    *(float *)address(desc->output, output, i) = *x + y;
  }
  if (has_fault(context, "unsteady")) *(float *)output->memory += (float)(++runs % 2);
  if (has_fault(context, "overrun"))
    memset((char *)output->memory + output->size, 0, sizeof(float));
  if (has_fault(context, "spoiled-input")) memset(b->memory, 0, sizeof(float));
}

static double value_at(const pml_tensor_desc *tensor, const pml_range *range, uint64_t index) {
  pml_data_type type = tensor->desc->data_type;
  return scalar_to_double(type, scalar_load(type, address(tensor, range, index)));
}

static void gemm(const pml_context *context, const pml_gemm_desc *desc,
                 const pml_command *command) {
  const pml_buffer_tensor_desc *output = desc->output->desc;
  uint32_t last = output->dimension_count - 1;
  uint64_t m = output->sizes[last - 1], n = output->sizes[last],
           k = desc->a->desc->sizes[last - desc->trans_a];
  pml_data_type accumulator = has_fault(context, "half-accumulation") ? PML_FLOAT16 : PML_FLOAT32;
  for (uint64_t at = 0; at < tensor_element_count(output); at++) {
    uint64_t batch = at / (m * n), row = at / n % m, column = at % n;
    double total = 0;
    for (uint64_t i = 0; i < k; i++) {
      total += value_at(desc->a, &command->inputs[0],
                        batch * m * k + (desc->trans_a ? i * m + row : row * k + i)) *
               value_at(desc->b, &command->inputs[1],
                        batch * k * n + (desc->trans_b ? column * k + i : i * n + column));
      total = scalar_to_double(accumulator, scalar_from_double(accumulator, total));
    }
    total = desc->alpha * total +
            (desc->c ? desc->beta * value_at(desc->c, &command->inputs[2], at) : 0);
    memcpy(address(desc->output, command->outputs, at),
           scalar_from_double(PML_FLOAT16, total).bytes, 2);
  }
}

/* The zero point that goes with element number `index` of the output. */
static double zero_at(const pml_tensor_desc *zero, const pml_range *range,
                      const pml_buffer_tensor_desc *output, uint64_t index) {
  uint64_t own = 0, inner = 1;
  for (uint32_t i = 1; zero && i <= zero->desc->dimension_count; i++) {
    uint32_t size = zero->desc->sizes[zero->desc->dimension_count - i];
    own += index % size * inner;
    inner *= size;
    index /= output->sizes[output->dimension_count - i];
  }
  return zero ? value_at(zero, range, own) : 0;
}

static void integer_product(const pml_context *context,
                            const pml_matrix_multiply_integer_desc *desc,
                            const pml_command *command) {
  const pml_buffer_tensor_desc *output = desc->output->desc;
  uint32_t last = output->dimension_count - 1;
  uint64_t m = output->sizes[last - 1], n = output->sizes[last], k = desc->a->desc->sizes[last];
  bool saturates = has_fault(context, "saturated-pairs") && desc->b->desc->data_type == PML_INT8;
  for (uint64_t at = 0; at < tensor_element_count(output); at++) {
    double a_zero = zero_at(desc->a_zero_point, &command->inputs[1], output, at);
    double b_zero = zero_at(desc->b_zero_point, &command->inputs[3], output,
                            has_fault(context, "one-zero-point") ? 0 : at);
    double total = 0, pair = 0;
    for (uint64_t i = 0; i < k; i++) {
      double a = value_at(desc->a, &command->inputs[0], at / n * k + i);
      double b = value_at(desc->b, &command->inputs[2], (at / (m * n) * k + i) * n + at % n);
      total += (a - a_zero) * (b - b_zero);
      pair = i % 2 ? pair + a * b : a * b;
      if (saturates) total += MIN(MAX(pair, INT16_MIN), INT16_MAX) - pair;
    }
    *(uint32_t *)address(desc->output, command->outputs, at) = (uint32_t)(int64_t)total;
  }
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  const pml_operator_desc *desc = command->partition->nodes[0]->desc;
  if (has_fault(context, "lost-in-a-fork") && has_forked) return PML_OK;
  if (desc->type == PML_OPERATOR_GEMM) {
    gemm(context, desc->desc, command);
    return PML_OK;
  }
  if (desc->type == PML_OPERATOR_MATRIX_MULTIPLY_INTEGER) {
    integer_product(context, desc->desc, command);
    return PML_OK;
  }
  if (has_fault(context, "crash")) abort();
  while (has_fault(context, "hang")) sleep(1);
  static const pml_command *_Atomic current;
  current = command;
  if (has_fault(context, "shared-state") && !usleep(100) && current != command) return PML_OK;
  add(context, desc->desc, command);
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "faulty",
      .version = "1.0",
      .data_types = PML_TYPE_BIT(PML_FLOAT32) | PML_TYPE_BIT(PML_FLOAT16) |
                    PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_INT32),
      .device_kind = PML_DEVICE_KIND_ACCELERATOR,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .operator_data_types = operator_data_types,
      .open_device = open_device,
      .close_device = close_device,
      .after_fork = after_fork,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
