/* Declares a kernel's bindings and arguments in each language. The rest is in dialects/. */
#include <inttypes.h>
#include <string.h>

#include "providers/gpu/source/draft.h"

static const char *const element_types[GPU_ARRAY_COUNT] = {"BYTE", "HALFWORD", "uint", "uint2",
                                                           "uint4"};

#define FOR_EACH_BOUND_TENSOR(kernel, tensor)                                                      \
  for (const gpu_tensor *(tensor) = (kernel)->tensors;                                             \
       (tensor) < (kernel)->tensors + (kernel)->tensor_count; (tensor)++)                          \
    if ((tensor)->arrays || (tensor)->image)

/* Writes each argument as `before` type name `after`, in the order of their slots. */
static void write_arguments(const gpu_kernel *kernel, bool typed, const char *before,
                            const char *after, text *out) {
  for (gpu_value_kind kind = GPU_VALUE_RECORDED; kind <= GPU_VALUE_GENERATED; kind++)
    for (const gpu_value *value = kernel->values; value < kernel->values + kernel->value_count;
         value++) {
      const char *type = !typed ? "" : value->is_float ? "float " : "int ";
      if (value->kind == kind && value->slot != PML_NONE)
        text_format(out, "%s%s%s%s", before, type, value->name, after);
    }
}

static void declare_glsl(const gpu_kernel *kernel, text *out) {
  uint32_t binding = 0;
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    const char *qualifier = tensor->access & GPU_POLLED     ? "coherent volatile "
                            : tensor->access & GPU_COHERENT ? "coherent "
                            : tensor->access & GPU_WRITE    ? ""
                                                            : "readonly ";
    for (uint32_t i = 0; i < GPU_ARRAY_COUNT; i++)
      if (tensor->arrays >> i & 1)
        text_format(out, "layout(binding = %u, std430) %sbuffer block%u_%u { %s %s%s[]; };\n",
                    binding, qualifier, binding, i, element_types[i], tensor->name,
                    gpu_array_names[i]);
    binding++;
  }
  text_append(out, "layout(push_constant) uniform arguments_ {\n");
  write_arguments(kernel, true, "  ", ";\n", out);
  text_append(out, "};\n");
}

static void declare_hlsl(const gpu_kernel *kernel, text *out) {
  uint32_t binding = 0;
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    for (uint32_t i = 0; i < GPU_ARRAY_COUNT; i++)
      if (tensor->arrays >> i & 1)
        text_format(out, "RWStructuredBuffer<%s> %s%s : register(u%u);\n", element_types[i],
                    tensor->name, gpu_array_names[i], binding++);
  }
  text_append(out, "cbuffer arguments_ : register(b0) {\n");
  write_arguments(kernel, true, "  ", ";\n", out);
  text_append(out, "};\n");
}

static const char *opencl_space(const gpu_tensor *tensor) {
  if (tensor->access & GPU_POLLED) return "__global volatile";
  return tensor->access & GPU_WRITE ? "__global" : "__global const";
}

static void declare_opencl_entry(const gpu_kernel *kernel, text *out) {
  const char *separator = "";
  text_append(out, "#define KERNEL KERNEL_ATTRIBUTES void portml_kernel(");
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    if (tensor->image)
      text_format(out, "%s__read_only image2d_t %s_image", separator, tensor->name);
    else
      text_format(out, "%s%s uchar *%s_buffer, ulong %s_start", separator, opencl_space(tensor),
                  tensor->name, tensor->name);
    separator = ", ";
  }
  write_arguments(kernel, true, ", ", "", out);
  text_append(out, ") {");
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    if (!tensor->image) text_format(out, " %s_buffer += %s_start;", tensor->name, tensor->name);
  }
  text_append(out, "\n");
}

static void declare_opencl(const gpu_kernel *kernel, text *out) {
  text_append(out, "#define CONTEXT ");
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    if (tensor->image)
      text_format(out, "__read_only image2d_t %s_image, ", tensor->name);
    else
      text_format(out, "%s uchar *%s_buffer, ", opencl_space(tensor), tensor->name);
  }
  write_arguments(kernel, true, "", ", ", out);
  text_append(out, "\n#define PASS ");
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    text_format(out, "%s_%s, ", tensor->name, tensor->image ? "image" : "buffer");
  }
  write_arguments(kernel, false, "", ", ", out);
  text_append(out, "\n");
  FOR_EACH_BOUND_TENSOR(kernel, tensor) {
    for (uint32_t i = 0; i < GPU_ARRAY_COUNT; i++)
      if (tensor->arrays >> i & 1)
        text_format(out, "#define %s%s ((%s %s *)%s_buffer)\n", tensor->name, gpu_array_names[i],
                    opencl_space(tensor), element_types[i], tensor->name);
  }
  declare_opencl_entry(kernel, out);
}

static const struct {
  const char *prelude;
  void (*declare)(const gpu_kernel *kernel, text *out);
} dialects[] = {[GPU_GLSL] = {"glsl", declare_glsl},
                [GPU_OPENCL_C] = {"opencl", declare_opencl},
                [GPU_HLSL] = {"hlsl", declare_hlsl}};

void gpu_write_prelude(const gpu_kernel *kernel, text *out) {
  gpu_dialect dialect = kernel->compiler->device->driver->dialect;
  if (dialect == GPU_GLSL) text_append(out, "#version 450\n");
  for (uint32_t i = 0; i < kernel->define_count; i++)
    text_format(out, "#define %s %" PRId64 "\n", kernel->defines[i].name, kernel->defines[i].value);
  text_append(out, gpu_find_file(dialects[dialect].prelude, strlen(dialects[dialect].prelude)));
}

void gpu_write_declarations(const gpu_kernel *kernel, text *out) {
  for (const gpu_value *value = kernel->values; value < kernel->values + kernel->value_count;
       value++)
    if (value->slot == PML_NONE)
      text_format(out, "#define %s %s0x%xu)\n", value->name,
                  value->is_float ? "bits_float(" : "CAST(int, ", kernel->numbers[value->number]);
  dialects[kernel->compiler->device->driver->dialect].declare(kernel, out);
}
