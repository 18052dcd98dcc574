/* Branches, calls and loops that the host drives over compiled bodies. What a loop carries stays on
 * the device. What it scans and collects passes through host memory. */
#include <inttypes.h>
#include <string.h>

#include "base/corner.h"
#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

static pml_status read_integer(const host_call *self, pml_onnx_array *array, int64_t *out_value) {
  const pml_onnx_tensor *form = &array->tensor;
  if (!is_tensor_type(form->type) || shape_element_count(form->rank, form->sizes) != 1)
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                   "a condition or a count must have one element");
  const void *data = NULL;
  TRY(run_host_data(array, self->node->input_count ? self->node->inputs[0] : "", &data));
  *out_value = integer_in(form->type, data, 0);
  return PML_OK;
}

pml_status run_if(const host_call *self) {
  int64_t condition = 0;
  TRY(read_integer(self, self->inputs[0], &condition));
  return program_run(self->r, self->bodies[!condition], self->values, NULL,
                     &(destination){.arrays = self->outputs});
}

pml_status run_function(const host_call *self) {
  return program_run(self->r, self->bodies[0], NULL, self->inputs,
                     &(destination){.arrays = self->outputs});
}

/* One output of every step so far, each after the last. */
typedef struct collection {
  pml_onnx_tensor form;
  char *bytes;
  uint64_t capacity;
} collection;

/* A body's outputs are the values carried to the next step, then those collected from each. */
typedef struct iteration {
  const host_call *host;
  const pml_allocator *allocator;
  const onnx_graph *body;
  pml_onnx_array **arguments, **results;
  pml_onnx_array **carried; /* within the arguments */
  uint32_t carried_count, collected_count;
  collection *collected;
  uint64_t step_count;
} iteration;

static pml_status make_room(const iteration *loop, collection *own, uint64_t step_size) {
  uint64_t used = loop->step_count * step_size;
  if (own->bytes && used + step_size <= own->capacity) return PML_OK;
  uint64_t capacity = 2 * used + step_size;
  char *grown = memory_allocate(loop->allocator, capacity, PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT);
  if (!grown) return out_of_memory();
  if (own->bytes) memcpy(grown, own->bytes, (size_t)used);
  memory_free(loop->allocator, own->bytes);
  own->bytes = grown;
  own->capacity = capacity;
  return PML_OK;
}

static pml_status place_collected(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                  void **out_memory) {
  const iteration *loop = user_data;
  for (uint32_t i = loop->carried_count; i < count; i++) {
    collection *own = &loop->collected[i - loop->carried_count];
    if (!is_tensor_type(forms[i].type))
      return fail_at(loop->host->node, PML_ERROR_INVALID_ARGUMENT, "it can stack only tensors");
    if (!loop->step_count) own->form = forms[i];
    if (!same_form(&own->form, &forms[i]))
      return fail_at(loop->host->node, PML_ERROR_INVALID_ARGUMENT,
                     "its output '%s' changes shape in step %" PRIu64, loop->body->outputs[i].name,
                     loop->step_count);
    uint64_t size = pml_onnx_tensor_size(&forms[i]);
    TRY(make_room(loop, own, size));
    out_memory[i] = own->bytes + loop->step_count * size;
  }
  return PML_OK;
}

static pml_status run_body(iteration *loop, bool forms_only) {
  const host_call *host = loop->host;
  return program_run(host->r, host->bodies[0], host->values, loop->arguments,
                     &(destination){place_collected, loop, loop->results, forms_only});
}

static pml_status step(iteration *loop) {
  TRY(run_body(loop, false));
  arrays_clear(loop->carried_count, loop->carried);
  for (uint32_t i = 0; i < loop->carried_count; i++) {
    loop->carried[i] = loop->results[i];
    loop->results[i] = NULL;
  }
  loop->step_count++;
  return PML_OK;
}

/* With no step to tell, the shapes are as the body declares them, or else those that it would give
 * for the present arguments. */
static pml_status find_forms(iteration *loop) {
  const pml_onnx_port *ports = loop->body->outputs + loop->carried_count;
  pml_onnx_tensor form;
  bool declared = true;
  if (loop->step_count) return PML_OK;
  for (uint32_t i = 0; i < loop->collected_count; i++) declared &= declared_form(&ports[i], &form);
  if (!declared) TRY(run_body(loop, true));
  for (uint32_t i = 0; i < loop->collected_count; i++)
    if (declared_form(&ports[i], &form)) loop->collected[i].form = form;
  return PML_OK;
}

static pml_status stack(const iteration *loop, uint32_t index, pml_onnx_array **out_array) {
  const host_call *host = loop->host;
  const collection *own = &loop->collected[index];
  pml_onnx_tensor form = own->form, whole;
  uint32_t axis = 0;
  uint64_t size = pml_onnx_tensor_size(&form), steps = loop->step_count;
  if (form.rank == PML_MAX_RANK || steps > UINT32_MAX)
    return fail_at(host->node, PML_ERROR_UNSUPPORTED, "an output of that rank or length");
  if (is_packed(form.type))
    return fail_at(host->node, PML_ERROR_UNSUPPORTED, "collecting 4-bit outputs on the host");
  TRY(host_find_axis(host, scan_setting(host->work, SCAN_OUTPUT_AXES, index), ++form.rank, &axis));
  memmove(form.sizes + axis + 1, form.sizes + axis, (form.rank - axis - 1) * sizeof(uint32_t));
  form.sizes[axis] = 1;
  whole = form;
  whole.sizes[axis] = (uint32_t)steps;
  TRY(array_create_on_host(host->r->runtime->blocks, &whole, out_array));
  size_t width = data_type_size(form.type);
  uint64_t pitch = shape_element_count(form.rank - axis, form.sizes + axis) * width;
  bool reversed = scan_setting(host->work, SCAN_OUTPUT_DIRECTIONS, index);
  for (uint64_t i = 0; size && i < steps; i++)
    corner_copy(form.rank, form.sizes, width,
                (char *)(*out_array)->tensor.data + (reversed ? steps - 1 - i : i) * pitch,
                whole.sizes, own->bytes + i * size, form.sizes);
  return PML_OK;
}

/* `drive` takes the steps. The first `hidden_count` carried values are no outputs of the node. */
static pml_status iterate(const host_call *host, uint32_t first_carried, uint32_t carried_count,
                          uint32_t hidden_count, pml_status (*drive)(iteration *loop)) {
  iteration loop = {host, &host->r->model->allocator, host->bodies[0]->graph};
  uint32_t list_size = loop.body->input_count + loop.body->output_count;
  loop.carried_count = carried_count;
  loop.collected_count = loop.body->output_count - carried_count;
  loop.arguments = memory_allocate_zeroed(loop.allocator, list_size, sizeof(void *));
  loop.collected = MEMORY_NEW(loop.allocator, collection, loop.collected_count);
  pml_status status = loop.arguments && loop.collected ? PML_OK : out_of_memory();
  if (loop.arguments && loop.collected) {
    loop.results = loop.arguments + loop.body->input_count;
    loop.carried = loop.arguments + first_carried;
    for (uint32_t i = 0; i < carried_count; i++)
      loop.carried[i] = array_retained(host->inputs[first_carried + i]);
    status = drive(&loop);
    if (status == PML_OK) status = find_forms(&loop);
    pml_onnx_array **output = host->outputs;
    for (uint32_t i = hidden_count; i < carried_count; i++)
      *output++ = array_retained(loop.carried[i]);
    for (uint32_t i = 0; i < loop.collected_count; i++) {
      if (status == PML_OK) status = stack(&loop, i, output++);
      memory_free(loop.allocator, loop.collected[i].bytes);
    }
    arrays_clear(list_size, loop.arguments);
  }
  memory_free(loop.allocator, loop.collected);
  memory_free(loop.allocator, loop.arguments);
  return status;
}

static pml_status set_scalar(const iteration *loop, element_type type, int64_t value,
                             pml_onnx_array **array) {
  pml_onnx_tensor form = {storage_of(type), type == BOOLEAN};
  arrays_clear(1, array);
  TRY(array_create_on_host(loop->host->r->runtime->blocks, &form, array));
  pml_scalar element = scalar_from_int64(form.type, value);
  memcpy((void *)(*array)->tensor.data, &element, data_type_size(form.type));
  (*array)->from_shapes = true;
  return PML_OK;
}

enum { LIMIT, CONDITION };

static pml_status drive_loop(iteration *loop) {
  const host_call *host = loop->host;
  int64_t limit = INT64_MAX, condition = 1;
  bool only_counts = host->inputs[LIMIT] && !host->inputs[CONDITION];
  if (host->inputs[LIMIT]) TRY(read_integer(host, host->inputs[LIMIT], &limit));
  if (!host->inputs[CONDITION]) TRY(set_scalar(loop, BOOLEAN, 1, &loop->arguments[CONDITION]));
  for (int64_t i = 0;; i++) {
    TRY(set_scalar(loop, PML_INT64, i, loop->arguments));
    if (!only_counts) TRY(read_integer(host, loop->arguments[CONDITION], &condition));
    if (i >= limit || !condition) return PML_OK;
    TRY(step(loop));
  }
}

pml_status run_loop(const host_call *self) {
  return iterate(self, CONDITION, self->bodies[0]->graph->input_count - CONDITION, 1, drive_loop);
}

/* Gives the body one slice of a scanned input, or zeros if that has none. */
static pml_status take_slice(iteration *loop, uint32_t index, uint32_t time, uint32_t *out_length) {
  const host_call *host = loop->host;
  uint32_t slot = loop->carried_count + index, axis = 0, starts[PML_MAX_RANK] = {0};
  pml_onnx_tensor whole = host->inputs[slot]->tensor, part = whole;
  TRY(host_find_axis(host, scan_setting(host->work, SCAN_INPUT_AXES, index), whole.rank, &axis));
  if (index && whole.sizes[axis] != *out_length)
    return fail_at(host->node, PML_ERROR_INVALID_ARGUMENT, "its scanned inputs differ in length");
  *out_length = whole.sizes[axis];
  memmove(part.sizes + axis, part.sizes + axis + 1, (--part.rank - axis) * sizeof(uint32_t));
  arrays_clear(1, &loop->arguments[slot]);
  TRY(array_create_on_host(host->r->runtime->blocks, &part, &loop->arguments[slot]));
  void *memory = (void *)loop->arguments[slot]->tensor.data;
  if (!*out_length) {
    memset(memory, 0, (size_t)pml_onnx_tensor_size(&part));
    return PML_OK;
  }
  TRY(run_host_data(host->inputs[slot], host->node->inputs[slot], &whole.data));
  pml_onnx_array source;
  array_borrow(&whole, &source);
  bool reversed = scan_setting(host->work, SCAN_INPUT_DIRECTIONS, index);
  starts[axis] = reversed ? *out_length - 1 - time : time;
  whole.sizes[axis] = 1;
  return pml_onnx_array_read(&source, starts, whole.sizes, memory);
}

static pml_status drive_scan(iteration *loop) {
  uint32_t time = 0, length = 0;
  do {
    for (uint32_t i = 0; i < loop->host->work->scanned_count; i++)
      TRY(take_slice(loop, i, time, &length));
    if (length) TRY(step(loop));
  } while (++time < length);
  return PML_OK;
}

pml_status run_scan(const host_call *self) {
  return iterate(self, 0, self->node->input_count - self->work->scanned_count, 0, drive_scan);
}
