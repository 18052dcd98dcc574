/* ONNX models and tensors. A model that opens is run at an exact shape, and then at a capacity. */
#include <stdlib.h>

#include <portml/onnx.h>

#include "tests/fuzz/fuzz.h"

enum { MOST_PORTS = 16, LARGEST_TENSOR = 1 << 16, MOST_STEPS = 200 };

/* False if it would be large. */
static bool make_input(const pml_onnx_port *port, uint32_t free_size, pml_onnx_tensor *out_tensor) {
  *out_tensor =
      (pml_onnx_tensor){port->type, port->boolean, port->rank == PML_NONE ? 2 : port->rank};
  for (uint32_t axis = 0; axis < out_tensor->rank; axis++) {
    int64_t size = port->rank == PML_NONE ? -1 : port->sizes[axis];
    if (size > LARGEST_TENSOR) return false;
    out_tensor->sizes[axis] = size < 0 ? free_size : (uint32_t)size;
  }
  uint64_t bytes = pml_onnx_tensor_size(out_tensor);
  if (bytes <= LARGEST_TENSOR) out_tensor->data = noise(bytes, port->type, 0);
  return out_tensor->data;
}

static void charge_segment(void *steps_left, const pml_onnx_segment_info *segment) {
  if (segment->compiled && !is_light(segment->compiled)) *(int *)steps_left = 0;
}

/* A model's loop need never end. */
static pml_bool is_spent(void *steps_left) {
  return --*(int *)steps_left <= 0;
}

static void run_model(pml_onnx_model *model, uint32_t free_size) {
  if (pml_onnx_model_get_input(model, MOST_PORTS) || pml_onnx_model_get_output(model, MOST_PORTS))
    return;
  pml_onnx_tensor inputs[MOST_PORTS];
  pml_onnx_array *outputs[MOST_PORTS] = {0};
  int steps_left = MOST_STEPS;
  pml_onnx_run_desc desc = {sizeof desc, .inputs = inputs, .is_cancelled = is_spent,
                            .observe = charge_segment, .user_data = &steps_left};
  const pml_onnx_port *port;
  while ((port = pml_onnx_model_get_input(model, desc.input_count)) &&
         make_input(port, free_size, &inputs[desc.input_count]))
    desc.input_count++;
  if (!port && accepted(pml_onnx_model_run(model, &desc, outputs)))
    for (uint32_t i = 0; i < MOST_PORTS; i++) pml_onnx_array_release(outputs[i]);
  while (desc.input_count) free((void *)inputs[--desc.input_count].data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *path = fuzz_file(data, size);
  pml_onnx_model_desc desc = {sizeof desc, .allocator = &modest_allocator};
  pml_onnx_model *model;
  if (accepted(pml_onnx_model_open(fuzz_device(), path, &desc, &model)))
    for (uint32_t free_size = 2; free_size <= 3; free_size++) run_model(model, free_size);
  pml_onnx_model_close(model);
  pml_onnx_tensor *tensor;
  if (accepted(pml_onnx_tensor_read(path, &tensor))) pml_onnx_tensor_free(tensor);
  return 0;
}
