#include "providers/gpu/primitives/primitives.h"

pml_status gpu_lower_random(gpu_compiler *compiler, const ir_step *step) {
  uint32_t count = step->outputs[0].sizes[0], group_size = gpu_group_size(compiler);
  if (count > INT32_MAX)
    return compiler->device->host->fail(PML_ERROR_UNSUPPORTED,
                                        "the output passes the device's 32-bit index limit");
  uint64_t block_count = divide_up(count, 4);
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "random", PML_UINT32, group_size);
  gpu_kernel_argument(kernel, "count", count);
  gpu_kernel_argument(kernel, "block_count", (int64_t)block_count);
  gpu_kernel_tensor(kernel, "state", &step->inputs[0], GPU_READ, &(gpu_axes){1, {1}});
  gpu_kernel_tensor(kernel, "result", &step->outputs[0], GPU_WRITE, &(gpu_axes){1, {1}});
  return gpu_kernel_emit(kernel, divide_up(block_count, group_size), 1, 1);
}
