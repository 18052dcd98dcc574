/* NonZero and Compress, whose results are as long as their data says. The host needs that count
 * before the next segment in any case, and so it makes the result too. */
#include <inttypes.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

static pml_status read_input(const host_call *self, uint32_t slot, pml_onnx_tensor *out_tensor) {
  *out_tensor = self->inputs[slot]->tensor;
  if (is_packed(out_tensor->type))
    return fail_at(self->node, PML_ERROR_UNSUPPORTED, "selecting 4-bit elements");
  return run_host_data(self->inputs[slot], self->node->inputs[slot], &out_tensor->data);
}

pml_status run_nonzero(const host_call *self) {
  pml_onnx_tensor x;
  TRY(read_input(self, 0, &x));
  uint64_t size = shape_element_count(x.rank, x.sizes);
  uint32_t count = find_nonzero(x.type, x.data, size, NULL);
  pml_onnx_tensor form = {PML_INT64, .rank = 2, .sizes = {x.rank, count}};
  TRY(array_create_on_host(self->r->runtime->blocks, &form, self->outputs));
  int64_t *rows = (int64_t *)self->outputs[0]->tensor.data;
  if (x.rank) find_nonzero(x.type, x.data, size, rows);
  for (size_t axis = x.rank; axis-- > 1;) {
    for (uint32_t i = 0; i < count; i++) {
      rows[axis * count + i] = (uint32_t)rows[i] % x.sizes[axis];
      rows[i] = (uint32_t)rows[i] / x.sizes[axis];
    }
  }
  return PML_OK;
}

pml_status run_compress(const host_call *self) {
  pml_onnx_tensor x, keep;
  TRY(read_input(self, 0, &x));
  TRY(read_input(self, 1, &keep));
  int64_t named = self->work->axis ? self->work->axis->integers[0] : 0;
  if (!self->work->axis)
    x = (pml_onnx_tensor){
        x.type, x.boolean, 1, {(uint32_t)shape_element_count(x.rank, x.sizes)}, x.data};
  if (named < -(int64_t)x.rank || named >= x.rank || keep.rank != 1 || !keep.boolean)
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                   "it needs an axis of its input, and a list of bool");
  uint32_t axis = (uint32_t)(named < 0 ? named + x.rank : named), rows = x.sizes[axis];
  uint32_t judged = MIN(keep.sizes[0], rows);
  pml_onnx_tensor form = x;
  form.sizes[axis] = find_nonzero(keep.type, keep.data, judged, NULL);
  TRY(array_create_on_host(self->r->runtime->blocks, &form, self->outputs));
  if (!pml_onnx_tensor_size(&form)) return PML_OK;
  size_t size = shape_element_count(x.rank - axis - 1, x.sizes + axis + 1) * data_type_size(x.type);
  char *next = (char *)self->outputs[0]->tensor.data;
  for (uint64_t outer = 0; outer < shape_element_count(axis, x.sizes); outer++) {
    for (uint32_t row = 0; row < judged; row++) {
      if (!((const uint8_t *)keep.data)[row]) continue;
      memcpy(next, (const char *)x.data + (outer * rows + row) * size, size);
      next += size;
    }
  }
  return PML_OK;
}
