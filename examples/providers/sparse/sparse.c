/* A provider with an operator of its own, and with compiled code that is worth saving.
 *
 * com.example.SparseGemm multiplies x[..., K] by constant weights [K, N], and leaves out those
 * whose magnitude is at most its attribute `threshold`. Compiling lists the others. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <portml/provider.h>

typedef struct term {
  uint32_t row, column;
  float weight;
} term;

static const pml_custom_claim *custom_operator(uint32_t index) {
  static const pml_custom_claim claim = {"com.example", "SparseGemm", PML_TYPE_BIT(PML_FLOAT32)};
  return index == 0 ? &claim : NULL;
}

/* It runs none of PortML's own operators. */
static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  (void)type;
  return 0;
}

/* The core knows nothing of this operator's rules. */
static pml_status infer_outputs(const pml_context *context, const pml_custom_desc *desc,
                                pml_custom_output *outputs) {
  if (desc->input_count != 2 || desc->output_count != 1)
    return context->host->fail(PML_ERROR_INVALID_ARGUMENT, "it has two inputs and one output");
  const pml_buffer_tensor_desc *x = desc->inputs[0].desc, *weights = desc->inputs[1].desc;
  uint32_t last = x->dimension_count - 1;
  if (weights->dimension_count != 2 || weights->sizes[0] != x->sizes[last])
    return context->host->fail(PML_ERROR_INVALID_ARGUMENT,
                               "its weights must be a matrix of %u rows", x->sizes[last]);
  outputs[0].sizes[last] = weights->sizes[1];
  return PML_OK;
}

/* An application may state the outputs itself, so they are compared with those inferred. */
static pml_status supports(const pml_context *context, const pml_operator_desc *tagged,
                           pml_execution_flags flags) {
  (void)flags;
  const pml_custom_desc *desc = tagged->desc;
  const pml_buffer_tensor_desc *x = desc->inputs[0].desc, *y = desc->outputs[0].desc;
  if (desc->version != 1)
    return context->host->fail(PML_ERROR_UNSUPPORTED, "it has only version 1");
  pml_custom_output wanted;
  size_t sizes_size = x->dimension_count * sizeof *x->sizes;
  memcpy(wanted.sizes, x->sizes, sizes_size);
  pml_status status = infer_outputs(context, desc, &wanted);
  if (status != PML_OK) return status;
  if (y->dimension_count != x->dimension_count || memcmp(y->sizes, wanted.sizes, sizes_size) != 0)
    return context->host->fail(PML_ERROR_INVALID_ARGUMENT, "its output has the wrong sizes");
  if (!(desc->inputs[1].desc->flags & PML_TENSOR_OWNED))
    return context->host->fail(PML_ERROR_UNSUPPORTED, "its weights must be constant");
  for (uint32_t i = 0; i < desc->attribute_count; i++) {
    const pml_custom_attribute *own = &desc->attributes[i];
    if (strcmp(own->name, "threshold") != 0 || own->kind != PML_ATTRIBUTE_REALS || own->count != 1)
      return context->host->fail(PML_ERROR_UNSUPPORTED, "its one attribute is a real, 'threshold'");
  }
  return PML_OK;
}

/* It holds no pointer, so its bytes are all there is to save. */
typedef struct program {
  uint64_t count;
  term terms[];
} program;

static size_t program_size(uint64_t count) {
  return sizeof(program) + (size_t)count * sizeof(term);
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  const pml_custom_desc *desc = partition->nodes[0]->desc->desc;
  const uint32_t *sizes = desc->inputs[1].desc->sizes;
  const char *weights = partition->inputs[1]->data;
  if (!weights) return context->host->fail(PML_ERROR_UNSUPPORTED, "its weights must be constant");
  float threshold = desc->attribute_count ? *(const float *)desc->attributes[0].values : 0;
  program *made = malloc(program_size((uint64_t)sizes[0] * sizes[1]));
  if (!made) return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  made->count = 0;
  for (uint32_t row = 0; row < sizes[0]; row++) {
    for (uint32_t column = 0; column < sizes[1]; column++, weights += sizeof(float)) {
      float weight;
      memcpy(&weight, weights, sizeof weight);
      if (!(fabsf(weight) <= threshold)) made->terms[made->count++] = (term){row, column, weight};
    }
  }
  out_info->executable = made;
  out_info->input_uses[1] = 0; /* the program has the weights now */
  return PML_OK;
}

static pml_status save(const pml_context *context, void *executable, pml_save_callback write,
                       void *sink) {
  (void)context;
  return write(sink, executable, program_size(((const program *)executable)->count));
}

static pml_status restore(const pml_context *context, const pml_partition *partition,
                          const void *bytes, size_t size, pml_executable_info *out_info) {
  (void)partition;
  out_info->executable = malloc(size);
  if (!out_info->executable) return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  memcpy(out_info->executable, bytes, size);
  return PML_OK;
}

static void release_executable(const pml_context *context, void *executable) {
  (void)context;
  free(executable);
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  (void)context;
  const program *own = command->executable;
  const pml_custom_desc *desc = command->partition->nodes[0]->desc->desc;
  const pml_buffer_tensor_desc *input = desc->inputs[0].desc;
  const uint32_t *sizes = desc->inputs[1].desc->sizes;
  uint64_t vectors = 1;
  for (uint32_t axis = 0; axis + 1 < input->dimension_count; axis++) vectors *= input->sizes[axis];

  const float *x = command->inputs[0].memory;
  float *y = command->outputs[0].memory;
  for (; vectors--; x += sizes[0], y += sizes[1]) {
    memset(y, 0, sizes[1] * sizeof *y);
    for (const term *each = own->terms; each < own->terms + own->count; each++)
      y[each->column] += x[each->row] * each->weight;
  }
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "sparse",
      .version = "1.0",
      .priority = -1,
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .release_executable = release_executable,
      .operator_data_types = operator_data_types,
      .custom_operator = custom_operator,
      .infer_outputs = infer_outputs,
      .save = save,
      .restore = restore,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
