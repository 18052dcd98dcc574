/* NumPy files. One that is accepted must have held every byte of its tensor. */
#include "frontends/cli/npy.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  arena pool = {0};
  host_tensor tensor;
  if (accepted(npy_read(&pool, (file_mapping){data, size}, &tensor)))
    INSIST(tensor.rank <= PML_MAX_RANK && pml_onnx_tensor_size(&tensor) < size);
  arena_release(&pool);
  return 0;
}
