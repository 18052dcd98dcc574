/* NonZero and Compress, whose results are as long as their data says. The host needs that count
 * before the next segment in any case, and so it makes the result too. */
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

pml_status run_nonzero(const host_call *self) {
  pml_onnx_tensor x;
  TRY(host_read_tensor(self, 0, &x));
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

pml_status host_read_along_axis(const host_call *self, pml_onnx_tensor *out_x, uint32_t *out_axis) {
  TRY(host_read_tensor(self, 0, out_x));
  if (self->work->axis)
    return host_find_axis(self, self->work->axis->integers[0], out_x->rank, out_axis);
  out_x->sizes[0] = (uint32_t)shape_element_count(out_x->rank, out_x->sizes);
  out_x->rank = 1;
  *out_axis = 0;
  return PML_OK;
}

pml_status host_select_slices(const host_call *self, const pml_onnx_tensor *x, uint32_t axis,
                              uint32_t count, const int64_t *indices) {
  pml_onnx_tensor form = *x;
  form.sizes[axis] = count;
  char *next;
  TRY(host_make_output(self, 0, &form, (void **)&next));
  if (!pml_onnx_tensor_size(&form)) return PML_OK;
  size_t size =
      shape_element_count(x->rank - axis - 1, x->sizes + axis + 1) * data_type_size(x->type);
  for (uint64_t outer = 0; outer < shape_element_count(axis, x->sizes); outer++)
    for (uint32_t i = 0; i < count; i++, next += size)
      memcpy(next, (const char *)x->data + (outer * x->sizes[axis] + indices[i]) * size, size);
  return PML_OK;
}

pml_status run_compress(const host_call *self) {
  pml_onnx_tensor x, keep;
  uint32_t axis;
  TRY(host_read_along_axis(self, &x, &axis));
  TRY(host_read_tensor(self, 1, &keep));
  if (keep.rank != 1 || !keep.boolean)
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "its condition must be a list of bool");
  uint32_t judged = MIN(keep.sizes[0], x.sizes[axis]);
  int64_t *kept = run_scratch(self->r, (judged + (size_t)1) * sizeof *kept);
  if (!kept) return out_of_memory();
  return host_select_slices(self, &x, axis, find_nonzero(keep.type, keep.data, judged, kept), kept);
}
