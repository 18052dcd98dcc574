/* ONNX models and tensors. A model that opens is compiled for small inputs, and run. */
#include <stdlib.h>

#include <portml/onnx.h>

#include "tests/fuzz/fuzz.h"

enum { MOST_PORTS = 16, LARGEST_TENSOR = 1 << 16 };

/* False if it would be large. */
static bool make_input(const pml_onnx_port *port, pml_onnx_tensor *out_tensor) {
  *out_tensor =
      (pml_onnx_tensor){port->type, port->boolean, port->rank == PML_NONE ? 2 : port->rank};
  for (uint32_t axis = 0; axis < out_tensor->rank; axis++) {
    int64_t size = port->rank == PML_NONE ? -1 : port->sizes[axis];
    if (size > LARGEST_TENSOR) return false;
    out_tensor->sizes[axis] = size < 0 ? 2 : (uint32_t)size;
  }
  uint64_t bytes = pml_onnx_tensor_size(out_tensor);
  if (bytes <= LARGEST_TENSOR) out_tensor->data = noise(bytes, port->type, 0);
  return out_tensor->data;
}

static void run_variant(pml_onnx_variant *variant, const void *const *inputs) {
  pml_compiled_operator *compiled = pml_onnx_variant_get_compiled_operator(variant);
  void *outputs[MOST_PORTS];
  uint32_t count = 0;
  const pml_onnx_tensor *tensor;
  while ((tensor = pml_onnx_variant_get_output(variant, count)) && count < MOST_PORTS &&
         pml_onnx_tensor_size(tensor) <= LARGEST_TENSOR)
    outputs[count++] = noise(pml_onnx_tensor_size(tensor), tensor->type, 1);
  if (!tensor && (!compiled || is_light(compiled)))
    accepted(pml_onnx_variant_run(variant, inputs, outputs));
  while (count) free(outputs[--count]);
}

static void run_model(pml_onnx_model *model) {
  pml_onnx_tensor tensors[MOST_PORTS];
  const void *inputs[MOST_PORTS];
  uint32_t count = 0;
  const pml_onnx_port *port;
  for (; (port = pml_onnx_model_get_input(model, count)) && count < MOST_PORTS &&
         make_input(port, &tensors[count]);
       count++)
    inputs[count] = tensors[count].data;
  pml_onnx_variant *variant;
  if (!port && accepted(pml_onnx_model_specialize(model, count, tensors, &variant)))
    run_variant(variant, inputs);
  while (count) free((void *)inputs[--count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *path = fuzz_file(data, size);
  pml_onnx_model_desc desc = {sizeof desc, .allocator = &modest_allocator};
  pml_onnx_model *model;
  if (accepted(pml_onnx_model_open(fuzz_device(), path, &desc, &model))) run_model(model);
  pml_onnx_model_close(model);
  pml_onnx_tensor *tensor;
  if (accepted(pml_onnx_tensor_read(path, &tensor))) pml_onnx_tensor_free(tensor);
  return 0;
}
