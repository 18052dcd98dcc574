/* The life of a model's runtime, and of each run. */
#include "frontends/onnx/run/runtime.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/system.h"
#include "base/try.h"

pml_status runtime_create(pml_onnx_model *model) {
  runtime *self = model->runtime = MEMORY_NEW(&model->allocator, runtime, 1);
  if (!self) return out_of_memory();
  self->pool.allocator = &model->allocator;
  const uint64_t chance[] = {system_time_ns(), (uintptr_t)self};
  self->draw_key = hash_64(chance, sizeof chance);
  return block_pool_create(model->device, &model->allocator, &self->blocks);
}

void runtime_reset(runtime *self) {
  specialized_close(&self->specialized);
  segments_evict(self);
  self->segments = NULL;
  self->tailored = NULL;
  self->programs[0] = self->programs[1] = NULL;
  arena_release(&self->pool);
}

void runtime_close(runtime *self) {
  if (!self) return;
  const pml_allocator *allocator = self->pool.allocator;
  runtime_reset(self);
  for (run *r; (r = self->idle_runs);) {
    self->idle_runs = r->next_idle;
    memory_free(allocator, r->scratch);
    memory_free(allocator, r);
  }
  block_pool_close(self->blocks);
  fork_mutex_destroy(&self->lock);
  fork_mutex_destroy(&self->compile_lock);
  memory_free(allocator, self);
}

static run *start_run(pml_onnx_model *model, const pml_onnx_run_desc *desc) {
  runtime *owner = model->runtime;
  uint32_t count = model->graph.input_count + model->graph.overridable_count;
  fork_mutex_enter(&owner->lock);
  run *r = owner->idle_runs;
  if (r) owner->idle_runs = r->next_idle;
  fork_mutex_leave(&owner->lock);
  if (!r) {
    r = memory_allocate_zeroed(&model->allocator, 1,
                               sizeof *r + count * (sizeof *r->borrowed + sizeof(void *)));
    if (!r) return NULL;
    r->model = model;
    r->runtime = owner;
    r->borrowed = (pml_onnx_array *)(r + 1);
    r->arguments = (pml_onnx_array **)(r->borrowed + count);
  }
  r->desc = desc;
  r->cancellations = owner->cancellations;
  return r;
}

static void end_run(run *r) {
  fork_mutex_enter(&r->runtime->lock);
  r->next_idle = r->runtime->idle_runs;
  r->runtime->idle_runs = r;
  fork_mutex_leave(&r->runtime->lock);
}

void *run_scratch(run *r, size_t size) {
  if (size <= r->scratch_size && r->scratch) return r->scratch;
  memory_free(&r->model->allocator, r->scratch);
  r->scratch_size = size;
  return r->scratch = memory_allocate(&r->model->allocator, size, _Alignof(max_align_t));
}

pml_bool run_is_cancelled(void *r) {
  const run *self = r;
  return self->cancellations != self->runtime->cancellations ||
         (self->desc->is_cancelled && self->desc->is_cancelled(self->desc->user_data));
}

void pml_onnx_model_cancel(pml_onnx_model *model) {
  if (model) model->runtime->cancellations++;
}

uint64_t pml_onnx_model_get_compilation_count(const pml_onnx_model *model) {
  return model ? model->runtime->compilation_count : 0;
}

pml_status run_host_data(pml_onnx_array *array, const char *name, const void **out_data) {
  TRY(array_host_data(array, out_data));
  if (*out_data || !pml_onnx_tensor_size(&array->tensor)) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                  "the values of input '%s' are needed, since data decides a shape or a condition",
                  name);
}

static pml_status check_input(const pml_onnx_port *port, const pml_onnx_tensor *input) {
  element_type type = element_type_of(input->type, input->boolean);
  element_type declared = element_type_of(port->type, port->boolean);
  if (!is_valid_form(input))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' has an invalid type or rank",
                    port->name);
  if (declared && type != declared)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' is %s, but the model takes %s",
                    port->name, element_type_name(type), element_type_name(declared));
  if (port->rank == PML_NONE) return PML_OK;
  if (input->rank != port->rank)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' has rank %u, but the model takes %u",
                    port->name, input->rank, port->rank);
  for (uint32_t axis = 0; axis < port->rank; axis++)
    if (port->sizes[axis] >= 0 && port->sizes[axis] != input->sizes[axis])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "input '%s' has size %u on axis %u, but the model takes %" PRId64, port->name,
                      input->sizes[axis], axis, port->sizes[axis]);
  return PML_OK;
}

static pml_status admit_non_tensor(run *r, const pml_onnx_port *port, const pml_onnx_array *given) {
  bool is_sequence = given->tensor.type == PML_ONNX_SEQUENCE;
  if (!(port->flags & (is_sequence ? PML_ONNX_PORT_SEQUENCE : PML_ONNX_PORT_OPTIONAL)))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' cannot be %s", port->name,
                    element_type_name(given->tensor.type));
  if (is_sequence && (!given->pool || given->pool->device != r->model->device))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "input '%s' must be a sequence that was made on the model's device",
                    port->name);
  for (uint32_t i = 0; i < given->item_count; i++) TRY(check_input(port, &given->items[i]->tensor));
  return PML_OK;
}

/* An array of another device comes by way of the host. */
static pml_status admit_input(run *r, const pml_onnx_port *port, uint32_t index) {
  const pml_onnx_run_desc *desc = r->desc;
  pml_onnx_array *given = desc->input_arrays ? desc->input_arrays[index] : NULL;
  if (!given && !desc->inputs)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' is null", port->name);
  pml_onnx_tensor tensor = given ? given->tensor : desc->inputs[index];
  if (!is_tensor_type(tensor.type)) {
    array_borrow(&(pml_onnx_tensor){tensor.type}, &r->borrowed[index]);
    r->arguments[index] = given && given->items ? given : &r->borrowed[index];
    return admit_non_tensor(r, port, r->arguments[index]);
  }
  if (port->flags & PML_ONNX_PORT_SEQUENCE)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' must be a sequence", port->name);
  TRY(check_input(port, &tensor));
  if (given && given->pool->device == r->model->device) {
    r->arguments[index] = given;
    return PML_OK;
  }
  if (given) TRY(array_host_data(given, &tensor.data));
  if (!tensor.data && pml_onnx_tensor_size(&tensor) && !(desc->flags & PML_ONNX_RUN_COMPILE_ONLY))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' is null", port->name);
  array_borrow(&tensor, r->arguments[index] = &r->borrowed[index]);
  return PML_OK;
}

static pml_status find_program(run *r, bool exact, program **out_program) {
  runtime *owner = r->runtime;
  if (r->desc->output_count || r->desc->override_count) return tailored_program(r, out_program);
  if ((*out_program = owner->programs[exact])) return PML_OK;
  fork_mutex_enter(&owner->compile_lock);
  pml_status status = PML_OK;
  if (!(*out_program = owner->programs[exact]))
    status = program_create(owner, &(program){&r->model->graph, .exact = exact}, out_program);
  owner->programs[exact] = *out_program;
  fork_mutex_leave(&owner->compile_lock);
  return status;
}

/* What the caller keeps must not borrow what it only lent. */
static pml_status detach_from_inputs(run *r, uint32_t count, pml_onnx_array **arrays) {
  for (uint32_t i = 0; arrays && i < count; i++) {
    pml_onnx_array *lent = arrays[i];
    if (!lent || lent->pool) continue;
    arrays[i] = NULL;
    TRY(array_copy(r->runtime->blocks, lent, &lent->tensor, lent->layout, &arrays[i]));
  }
  return PML_OK;
}

static pml_status run_main_graph(run *r, bool exact, pml_onnx_array **out_arrays) {
  const pml_onnx_run_desc *desc = r->desc;
  program *main_program = NULL;
  TRY(find_program(r, exact, &main_program));
  const onnx_graph *graph = main_program->graph;
  if (desc->input_count != graph->input_count)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the model takes %u inputs, not %u",
                    graph->input_count, desc->input_count);
  for (uint32_t i = 0; i < desc->input_count; i++) TRY(admit_input(r, &graph->inputs[i], i));
  block_pool_start_run(r->runtime->blocks);
  destination to = {desc->place_outputs, desc->user_data, out_arrays,
                    desc->flags & PML_ONNX_RUN_COMPILE_ONLY};
  TRY(program_run(r, main_program, NULL, r->arguments, &to));
  pml_status status = detach_from_inputs(r, graph->output_count, out_arrays);
  if (status != PML_OK) arrays_clear(graph->output_count, out_arrays);
  return status;
}

pml_status model_run(pml_onnx_model *model, const pml_onnx_run_desc *desc, bool exact,
                     pml_onnx_array **out_arrays) {
  run *r = start_run(model, desc);
  if (!r) return out_of_memory();
  pml_status status = run_main_graph(r, exact, out_arrays);
  end_run(r);
  return status;
}

pml_status pml_onnx_model_run(pml_onnx_model *model, const pml_onnx_run_desc *desc,
                              pml_onnx_array **out_arrays) {
  if (!model || !desc) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "model or desc is null");
  pml_onnx_run_desc whole = {0};
  pml_status status = read_sized("run desc", desc, &whole, sizeof whole);
  size_t count = whole.output_count ? whole.output_count : model->graph.output_count;
  if (out_arrays) memset(out_arrays, 0, count * sizeof(void *));
  TRY(status);
  if (whole.flags & ~(pml_onnx_run_flags)(PML_ONNX_RUN_COMPILE_ONLY | PML_ONNX_RUN_EXPECT_CHANGE))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the run desc has unknown flags");
  return model_run(model, &whole, false, out_arrays);
}
