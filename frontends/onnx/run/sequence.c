/* The sequence operators on arrays. Items stay where they are, except to be split or joined. */
#include <string.h>

#include "base/corner.h"
#include "base/try.h"
#include "frontends/onnx/run/runtime.h"
#include "frontends/onnx/sequences.h"

static pml_status at_node(const host_call *self, pml_status status) {
  return status == PML_OK ? PML_OK : fail_at(self->node, status, "%s", pml_error_message());
}

static pml_status read_sequence(const host_call *self, const pml_onnx_array **out_sequence) {
  *out_sequence = self->inputs[0];
  if ((*out_sequence)->tensor.type == PML_ONNX_SEQUENCE) return PML_OK;
  return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "input 0 must be a sequence");
}

static pml_status read_position(const host_call *self, uint32_t slot, bool may_be_end,
                                uint32_t *out_position) {
  uint32_t count = self->inputs[0]->item_count;
  double named = (double)count - !may_be_end;
  TRY(host_read_number(self, slot, &named));
  int64_t whole = scalar_from_double(PML_INT64, named).int64;
  return at_node(self, sequence_position(whole, count, may_be_end, out_position));
}

static pml_status add_item(const host_call *self, uint32_t slot, pml_onnx_array *item) {
  return at_node(self, array_add_item(self->outputs[slot], item));
}

static pml_status start_sequence(const host_call *self, uint32_t slot, uint32_t room) {
  return array_create_sequence(self->r->runtime->blocks, room, &self->outputs[slot]);
}

pml_status run_sequence_construct(const host_call *self) {
  TRY(start_sequence(self, 0, self->node->input_count));
  for (uint32_t i = 0; i < self->node->input_count; i++) TRY(add_item(self, 0, self->inputs[i]));
  return PML_OK;
}

pml_status run_sequence_length(const host_call *self) {
  const pml_onnx_array *list;
  TRY(read_sequence(self, &list));
  int64_t *length;
  TRY(host_make_output(self, 0, &(pml_onnx_tensor){PML_INT64}, (void **)&length));
  *length = list->item_count;
  self->outputs[0]->from_shapes = true;
  return PML_OK;
}

pml_status run_sequence_at(const host_call *self) {
  const pml_onnx_array *list;
  uint32_t position;
  TRY(read_sequence(self, &list));
  TRY(read_position(self, 1, false, &position));
  self->outputs[0] = array_retained(list->items[position]);
  return PML_OK;
}

pml_status run_sequence_edit(const host_call *self) {
  bool inserts = self->work->task == HOST_SEQUENCE_INSERT;
  const pml_onnx_array *list;
  uint32_t position;
  TRY(read_sequence(self, &list));
  TRY(read_position(self, 1 + inserts, inserts, &position));
  TRY(start_sequence(self, 0, list->item_count + 1));
  for (uint32_t i = 0; i <= list->item_count; i++) {
    if (i == position && inserts) TRY(add_item(self, 0, host_input_at(self, 1)));
    if (i < list->item_count && (i != position || inserts)) TRY(add_item(self, 0, list->items[i]));
  }
  return PML_OK;
}

pml_status run_sequence_split(const host_call *self) {
  pml_onnx_tensor x, split = {0};
  uint32_t axis, count, starts[PML_MAX_RANK] = {0};
  TRY(host_read_tensor(self, 0, &x));
  if (host_input_at(self, 1)) TRY(host_read_tensor(self, 1, &split));
  TRY(host_find_axis(self, self->work->axis ? self->work->axis->integers[0] : 0, x.rank, &axis));
  TRY(at_node(self, sequence_count_pieces(&split, x.sizes[axis], &count)));
  TRY(start_sequence(self, 0, count));
  pml_onnx_array source, *list = self->outputs[0];
  array_borrow(&x, &source);
  for (uint32_t i = 0; i < count; i++) {
    pml_onnx_tensor box = x, form;
    box.sizes[axis] = sequence_piece_size(&split, i, x.sizes[axis] - starts[axis]);
    form = box;
    if (!self->work->mode)
      memmove(form.sizes + axis, form.sizes + axis + 1, (--form.rank - axis) * sizeof(uint32_t));
    TRY(array_create_on_host(list->pool, &form, &list->items[i]));
    list->item_count++;
    TRY(pml_onnx_array_read(&source, starts, box.sizes, (void *)list->items[i]->tensor.data));
    starts[axis] += box.sizes[axis];
  }
  return PML_OK;
}

/* An item's form, with the new axis if there is one. */
static pml_onnx_tensor form_to_join(const host_call *self, const pml_onnx_array *item,
                                    uint32_t axis) {
  pml_onnx_tensor form = item->tensor;
  if (!self->work->mode || axis > form.rank || form.rank == PML_MAX_RANK) return form;
  memmove(form.sizes + axis + 1, form.sizes + axis, (form.rank++ - axis) * sizeof(uint32_t));
  form.sizes[axis] = 1;
  return form;
}

pml_status run_sequence_join(const host_call *self) {
  const pml_onnx_array *list;
  TRY(read_sequence(self, &list));
  if (!list->item_count)
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "its sequence is empty");
  uint32_t axis, rank = list->items[0]->tensor.rank + (uint32_t)self->work->mode;
  if (rank > PML_MAX_RANK)
    return fail_at(self->node, PML_ERROR_UNSUPPORTED, "a rank above %d", PML_MAX_RANK);
  TRY(host_find_axis(self, self->work->axis->integers[0], rank, &axis));
  pml_onnx_tensor whole = form_to_join(self, list->items[0], axis);
  uint64_t length = 0;
  for (uint32_t i = 0; i < list->item_count; i++) {
    pml_onnx_tensor part = form_to_join(self, list->items[i], axis);
    length += whole.sizes[axis] = part.sizes[axis];
    if (!same_form(&part, &whole) || length > UINT32_MAX)
      return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "tensor %u does not fit the rest", i);
  }
  whole.sizes[axis] = (uint32_t)length;
  char *next;
  TRY(host_make_output(self, 0, &whole, (void **)&next));
  size_t width = data_type_size(whole.type);
  for (uint32_t i = 0; pml_onnx_tensor_size(&whole) && i < list->item_count; i++) {
    pml_onnx_tensor part = form_to_join(self, list->items[i], axis);
    if (!part.sizes[axis]) continue;
    TRY(array_host_data(list->items[i], &part.data));
    corner_copy(rank, part.sizes, width, next, whole.sizes, part.data, part.sizes);
    next += shape_element_count(rank - axis, part.sizes + axis) * width;
  }
  return PML_OK;
}

static pml_status map_item(const host_call *self, uint32_t index, pml_onnx_array **arguments) {
  const onnx_graph *body = self->bodies[0]->graph;
  pml_onnx_array **results = arguments + body->input_count;
  for (uint32_t i = 0; i < body->input_count; i++)
    arguments[i] = self->inputs[i]->items ? self->inputs[i]->items[index] : self->inputs[i];
  TRY(program_run(self->r, self->bodies[0], self->values, arguments,
                  &(destination){.arrays = results}));
  pml_status status = PML_OK;
  for (uint32_t i = 0; status == PML_OK && i < body->output_count; i++)
    status = add_item(self, i, results[i]);
  arrays_clear(body->output_count, results);
  return status;
}

pml_status run_sequence_map(const host_call *self) {
  const onnx_graph *body = self->bodies[0]->graph;
  const pml_onnx_array *first;
  TRY(read_sequence(self, &first));
  for (uint32_t i = 0; i < body->input_count; i++)
    if (self->inputs[i]->items && self->inputs[i]->item_count != first->item_count)
      return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "its sequences differ in length");
  for (uint32_t i = 0; i < body->output_count; i++) TRY(start_sequence(self, i, first->item_count));
  const pml_allocator *allocator = &self->r->model->allocator;
  pml_onnx_array **arguments =
      memory_allocate_zeroed(allocator, body->input_count + body->output_count, sizeof(void *));
  pml_status status = arguments ? PML_OK : out_of_memory();
  for (uint32_t i = 0; arguments && status == PML_OK && i < first->item_count; i++)
    status = map_item(self, i, arguments);
  memory_free(allocator, arguments);
  return status;
}
