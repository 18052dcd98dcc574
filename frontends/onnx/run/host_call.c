/* The inputs and outputs of a node that the host runs. */
#include <inttypes.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

pml_onnx_array *host_input_at(const host_call *self, uint32_t slot) {
  return slot < self->node->input_count ? self->inputs[slot] : NULL;
}

pml_status host_read_tensor(const host_call *self, uint32_t slot, pml_onnx_tensor *out_tensor) {
  pml_onnx_array *input = host_input_at(self, slot);
  *out_tensor = input ? input->tensor : (pml_onnx_tensor){0};
  if (!input || !is_tensor_type(input->tensor.type))
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "input %u must be a tensor", slot);
  return run_host_data(input, self->node->inputs[slot], &out_tensor->data);
}

pml_status host_read_number(const host_call *self, uint32_t slot, double *number) {
  if (!host_input_at(self, slot)) return PML_OK;
  pml_onnx_tensor x;
  TRY(host_read_tensor(self, slot, &x));
  if (shape_element_count(x.rank, x.sizes) != 1)
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "input %u must have one element", slot);
  *number = scalar_to_double(x.type, scalar_load(x.type, x.data));
  return PML_OK;
}

pml_status host_find_axis(const host_call *self, int64_t named, uint32_t rank, uint32_t *out_axis) {
  *out_axis = (uint32_t)(named < 0 ? named + rank : named);
  if (named >= -(int64_t)rank && named < rank) return PML_OK;
  return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "rank %u has no axis %" PRId64, rank,
                 named);
}

pml_status host_make_output(const host_call *self, uint32_t slot, const pml_onnx_tensor *form,
                            void **out_memory) {
  TRY(array_create_on_host(self->r->runtime->blocks, form, &self->outputs[slot]));
  *out_memory = (void *)self->outputs[slot]->tensor.data;
  return PML_OK;
}
