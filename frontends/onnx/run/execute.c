/* Runs a variant: binds arrays and callers' memory to its graph, and makes its outputs. */
#include <string.h>

#include "base/corner.h"
#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

/* Its lists lie in the run's scratch memory. */
typedef struct execution {
  run *r;
  const variant *variant;
  pml_onnx_array **inputs; /* borrowed */
  pml_onnx_array **copies; /* of inputs that lie in another layout */
  pml_onnx_tensor *forms;  /* of the outputs, with true sizes */
  void **memory;           /* the caller's, for each output that it wants there */
  pml_onnx_array **arrays; /* of the outputs */
  pml_port_binding *input_ports, *output_ports;
  int64_t *lengths, *extremes;
} execution;

/* Takes the next part of `scratch`, or only measures it if that is null. */
static void *carve(char *scratch, size_t *used, size_t count, size_t item_size) {
  size_t start = *used;
  *used += round_up(count * item_size, _Alignof(max_align_t));
  return scratch ? scratch + start : NULL;
}

/* Returns the size of the lists. */
static size_t lay_out(execution *e, char *scratch) {
  const variant *own = e->variant;
  size_t used = 0;
#define CARVE(list, count) (e->list = carve(scratch, &used, count, sizeof *e->list))
  // NOLINTBEGIN(bugprone-sizeof-expression)
  CARVE(copies, own->input_count);
  CARVE(memory, own->output_count);
  CARVE(arrays, own->output_count);
  CARVE(input_ports, own->input_port_count);
  CARVE(output_ports, own->output_port_count);
  CARVE(inputs, own->input_count);
  CARVE(forms, own->output_count);
  CARVE(lengths, own->uploaded_count ? UPLOADED_LENGTH_LIMIT : 0);
  CARVE(extremes, own->indices.extreme_count);
  // NOLINTEND(bugprone-sizeof-expression)
  return used;
}

static bool start(execution *e, const frame *values) {
  const variant *own = e->variant;
  char *scratch = run_scratch(e->r, lay_out(e, NULL));
  if (!scratch) return false;
  lay_out(e, scratch);
  memset(scratch, 0, (size_t)((char *)e->inputs - scratch));
  for (uint32_t i = 0; i < own->input_count; i++)
    e->inputs[i] = frame_find(values, own->inputs[i].ref);
  for (uint32_t i = 0; i < own->output_count; i++) {
    const variant_output *output = &own->outputs[i];
    e->forms[i] = output->form;
    e->forms[i].data = NULL;
    for (uint32_t axis = 0; axis < output->form.rank; axis++)
      e->forms[i].sizes[axis] = (uint32_t)length_value(output->sizes[axis], e->r->terms);
  }
  return true;
}

static pml_port_binding host_binding(const void *memory, const pml_onnx_tensor *form,
                                     const pml_onnx_tensor *port) {
  bool whole = !memcmp(form->sizes, port->sizes, form->rank * sizeof(uint32_t));
  return (pml_port_binding){(void *)memory, NULL, whole ? NULL : form->sizes};
}

static pml_status bind_host_input(execution *e, uint32_t index) {
  const variant_input *input = &e->variant->inputs[index];
  const void *data = NULL;
  TRY(run_host_data(e->inputs[index], input->name, &data));
  e->input_ports[input->port] = host_binding(data, &e->inputs[index]->tensor, &input->form);
  return PML_OK;
}

static pml_status bind_in_place(execution *e, uint32_t index) {
  const variant_output *output = &e->variant->outputs[index];
  const variant_input *input = &e->variant->inputs[output->input];
  pml_onnx_array *past = e->inputs[output->input];
  if (e->memory[index] && !past->block) {
    e->output_ports[output->port] = host_binding(e->memory[index], &e->forms[index], &output->form);
    return bind_host_input(e, output->input);
  }
  const void *data = NULL;
  if (!past->block) TRY(run_host_data(past, input->name, &data));
  TRY((output->source == OUTPUT_UPDATED ? array_copy : array_extend)(
      e->r->runtime->blocks, past, &e->forms[index], input->form.sizes, &e->arrays[index]));
  e->input_ports[input->port].buffer = e->output_ports[output->port].buffer =
      e->arrays[index]->block->buffer;
  return PML_OK;
}

/* A few integers are likely to be a count or a condition, which the host will want. */
static pml_status bind_output(execution *e, uint32_t index) {
  const variant_output *output = &e->variant->outputs[index];
  const pml_onnx_tensor *form = &e->forms[index];
  block_pool *pool = e->r->runtime->blocks;
  pml_onnx_array **array = &e->arrays[index];
  const void *memory = e->memory[index];
  bool small = holds_few_integers(form) ||
               (pool->host_memory && pml_onnx_tensor_size(&output->form) <= SMALL_ARRAY_SIZE);
  if (!memory && !small) {
    TRY(array_create_resident(pool, form, output->form.sizes, array));
    e->output_ports[output->port].buffer = (*array)->block->buffer;
    return PML_OK;
  }
  if (!memory) TRY(array_create_on_host(pool, form, array));
  e->output_ports[output->port] =
      host_binding(memory ? memory : (*array)->tensor.data, form, &output->form);
  return PML_OK;
}

static bool is_written(const execution *e, const block *read) {
  for (uint32_t i = 0; i < e->variant->output_count; i++)
    if (e->arrays[i] && e->arrays[i]->block == read) return true;
  return false;
}

static pml_status bind_input(execution *e, uint32_t index) {
  const variant_input *input = &e->variant->inputs[index];
  pml_onnx_array *array = e->inputs[index];
  bool fits =
      array->block && array_has_layout(array, input->form.sizes) && !is_written(e, array->block);
  if (!fits && (!array->block || array->tensor.data)) return bind_host_input(e, index);
  if (!fits) {
    TRY(array_copy(e->r->runtime->blocks, array, &array->tensor, input->form.sizes,
                   &e->copies[index]));
    array = e->copies[index];
  }
  e->input_ports[input->port].buffer = array->block->buffer;
  return PML_OK;
}

static pml_status check_indices(const execution *e) {
  const bounds *indices = &e->variant->indices;
  for (const index_check *check = indices->checks; check < indices->checks + indices->count;
       check++) {
    if (check->input == PML_NONE) continue;
    pml_onnx_tensor given = e->inputs[check->input]->tensor;
    TRY(run_host_data(e->inputs[check->input], e->variant->inputs[check->input].name, &given.data));
    TRY(bounds_check_input(check, &given, e->r->terms));
  }
  return PML_OK;
}

static pml_status compute(execution *e) {
  const variant *own = e->variant;
  for (uint32_t i = 0; i < own->output_count; i++) {
    output_source source = own->outputs[i].source;
    if (source == OUTPUT_APPENDED || source == OUTPUT_UPDATED) TRY(bind_in_place(e, i));
    if (source == OUTPUT_COMPUTED) TRY(bind_output(e, i));
  }
  for (uint32_t i = 0; i < own->input_count; i++)
    if (own->inputs[i].port != PML_NONE && !own->inputs[i].replaced) TRY(bind_input(e, i));
  for (uint32_t i = 0; i < own->uploaded_count; i++)
    e->lengths[i] = length_value(own->uploaded[i], e->r->terms);
  if (own->uploaded_count) e->input_ports[own->lengths_port].memory = e->lengths;
  draw_source source = {.key = e->r->runtime->draw_key};
  if (own->draws_port != PML_NONE) {
    source.run_number = e->r->runtime->drawing_runs++;
    e->input_ports[own->draws_port].memory = &source;
  }
  if (own->indices.extreme_count) e->output_ports[own->output_port_count - 1].memory = e->extremes;
  TRY(pml_session_execute(own->session, &(pml_run_desc){sizeof(pml_run_desc), 0, e->input_ports,
                                                        e->output_ports, run_is_cancelled, e->r}));
  return bounds_check_extremes(&own->indices, e->extremes, e->r->terms);
}

/* Running out of memory is worth another try once all that can be made again has gone. */
static pml_status compute_or_evict(execution *e) {
  pml_status status = compute(e);
  if (status != PML_ERROR_OUT_OF_MEMORY) return status;
  const variant *own = e->variant;
  arrays_clear(own->input_count, e->copies);
  arrays_clear(own->output_count, e->arrays);
  segments_evict(e->r->runtime);
  block_pool_trim(e->r->runtime->blocks);
  return compute(e);
}

static pml_status make_on_host(execution *e, uint32_t index) {
  const variant_output *output = &e->variant->outputs[index];
  const pml_onnx_tensor *form = &e->forms[index];
  char *memory = e->memory[index];
  if (!memory) {
    TRY(array_create_on_host(e->r->runtime->blocks, form, &e->arrays[index]));
    e->arrays[index]->from_shapes = true;
    memory = (char *)e->arrays[index]->tensor.data;
  }
  if (form->type == PML_ONNX_NOTHING) return PML_OK;
  size_t width = data_type_size(form->type), count = shape_element_count(form->rank, form->sizes);
  if (is_packed(form->type) && count)
    memcpy(memory, output->form.data, pml_onnx_tensor_size(form));
  else if (output->source == OUTPUT_KNOWN && count)
    corner_copy(form->rank, form->sizes, width, memory, form->sizes, output->form.data,
                output->form.sizes);
  for (size_t i = 0; output->source == OUTPUT_LENGTHS && i < count; i++) {
    pml_scalar element =
        scalar_from_int64(form->type, length_value(output->elements[i], e->r->terms));
    memcpy(memory + i * width, &element, width);
  }
  return PML_OK;
}

static pml_status finish_output(execution *e, uint32_t index) {
  const variant_output *output = &e->variant->outputs[index];
  pml_onnx_array **array = &e->arrays[index];
  if (output->source == OUTPUT_KNOWN || output->source == OUTPUT_LENGTHS)
    return make_on_host(e, index);
  if (output->source == OUTPUT_PASSED) *array = array_retained(e->inputs[output->input]);
  if (!*array || !e->memory[index]) return PML_OK;
  const void *data = NULL;
  if (!(*array)->block) TRY(run_host_data(*array, output->name, &data));
  TRY(pml_onnx_array_read(*array, NULL, NULL, e->memory[index]));
  arrays_clear(1, array);
  return PML_OK;
}

static pml_status produce(execution *e, const destination *to) {
  const variant *own = e->variant;
  for (uint32_t i = 0; i < own->output_count; i++) {
    bool is_tensor = is_tensor_type(e->forms[i].type);
    if (!is_tensor) e->memory[i] = NULL;
    if (!to->arrays && !is_tensor)
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "output '%s' is %s, which only an array can hold",
                      own->outputs[i].name, element_type_name(e->forms[i].type));
    if (!to->arrays && !e->memory[i] && pml_onnx_tensor_size(&e->forms[i]))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "output '%s' is null", own->outputs[i].name);
  }
  TRY(check_indices(e));
  if (own->session) TRY(compute_or_evict(e));
  for (uint32_t i = 0; i < own->output_count; i++) TRY(finish_output(e, i));
  return PML_OK;
}

pml_status variant_execute(run *r, const variant *self, const frame *values,
                           const destination *to) {
  execution e = {r, self};
  if (!start(&e, values)) return out_of_memory();
  if (to->place) TRY(to->place(to->user_data, self->output_count, e.forms, e.memory));
  if (to->forms_only) return PML_OK;
  pml_status status = produce(&e, to);
  arrays_clear(self->input_count, e.copies);
  if (status == PML_OK && to->arrays)
    memcpy(to->arrays, e.arrays, self->output_count * sizeof(void *));
  else
    arrays_clear(self->output_count, e.arrays);
  return status;
}
