/* Runs of ONNX models. The GIL is released, and taken again only by the run's callbacks. */
#include "base/system.h"
#include "frontends/python/native/binding.h"

/* How often the main thread looks for signals, such as Ctrl-C. */
enum { SIGNAL_INTERVAL_NS = 20 * 1000 * 1000 };

typedef struct python_run {
  PyThreadState *thread;
  PyObject *results;              /* the outputs, or else the segments or the kernels */
  const char *on_host;            /* a flag for each output; null if all go to the host */
  pml_compiled_operator *running; /* retained, where kernels are listed */
  bool raised;
  uint64_t next_signal_check; /* 0 at first, and UINT64_MAX on another thread than the main one */
} python_run;

static pml_status place_in_numpy(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                 void **out_memory) {
  python_run *self = user_data;
  PyEval_RestoreThread(self->thread);
  for (uint32_t i = 0; self->results && i < count; i++)
    append_to(&self->results, !self->on_host || self->on_host[i]
                                  ? array_like(&forms[i], &out_memory[i])
                                  : Py_NewRef(Py_None));
  self->raised = !self->results;
  self->thread = PyEval_SaveThread();
  return self->raised ? PML_ERROR_OUT_OF_MEMORY : PML_OK;
}

static bool is_main_thread(void) {
  PyObject *threading = PyImport_ImportModule("threading");
  PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
  PyObject *identity = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  bool is_main = identity && PyLong_AsUnsignedLong(identity) == PyThread_get_thread_ident();
  Py_XDECREF(identity);
  Py_XDECREF(thread);
  Py_XDECREF(threading);
  return is_main;
}

static pml_bool was_interrupted(void *user_data) {
  python_run *self = user_data;
  uint64_t now = system_time_ns();
  if (!self->next_signal_check) self->next_signal_check = now + SIGNAL_INTERVAL_NS;
  if (self->raised || now < self->next_signal_check) return self->raised;
  PyEval_RestoreThread(self->thread);
  self->raised = PyErr_CheckSignals() < 0;
  self->next_signal_check =
      !self->raised && is_main_thread() ? now + SIGNAL_INTERVAL_NS : UINT64_MAX;
  self->raised |= PyErr_Occurred() != NULL;
  self->thread = PyEval_SaveThread();
  return self->raised;
}

static void explain_segment(void *user_data, const pml_onnx_segment_info *segment) {
  python_run *self = user_data;
  if (self->raised) return;
  PyEval_RestoreThread(self->thread);
  PyObject *names = PyList_New(0);
  for (uint32_t i = 0; i < segment->specialized_count; i++)
    append_to(&names, text_object(segment->specialized[i]));
  append_to(&self->results,
            Py_BuildValue("KNNN", (unsigned long long)segment->serial,
                          route_list(segment->compiled), names, text_object(segment->axes)));
  self->raised = !self->results;
  self->thread = PyEval_SaveThread();
}

/* Those of the segment that has just run. It needs the GIL. */
static void append_kernels(python_run *self) {
  pml_partition_info partition = {sizeof partition};
  pml_kernel_info kernel = {sizeof kernel};
  pml_compiled_operator *ran = self->running;
  for (uint32_t i = 0; ran && pml_compiled_operator_get_partition(ran, i, &partition) == PML_OK;
       i++)
    for (uint32_t at = 0; self->results && at < partition.kernel_count &&
                          pml_compiled_operator_get_kernel(ran, i, at, &kernel) == PML_OK;
         at++)
      append_to(&self->results,
                Py_BuildValue("NKKd", text_object(kernel.name), (unsigned long long)kernel.flops,
                              (unsigned long long)kernel.bytes, (double)kernel.duration_ns / 1e9));
  pml_release(ran);
  self->running = NULL;
  self->raised |= !self->results;
}

static void list_segment_kernels(void *user_data, const pml_onnx_segment_info *segment) {
  python_run *self = user_data;
  if (self->raised) return;
  PyEval_RestoreThread(self->thread);
  append_kernels(self);
  if ((self->running = segment->compiled)) pml_retain(self->running);
  self->thread = PyEval_SaveThread();
}

/* Returns the run's results. */
static PyObject *run_on(pml_onnx_model *model, PyObject *inputs, pml_onnx_run_desc desc,
                        const char *on_host, pml_onnx_array **out_arrays) {
  held_arrays held = {0};
  python_run self = {.results = PyList_New(0), .on_host = on_host};
  if (self.results && arrays_hold(inputs, false, &held)) {
    desc.struct_size = sizeof desc;
    desc.input_count = held.count;
    desc.inputs = held.tensors;
    desc.input_arrays = held.residents;
    desc.is_cancelled = was_interrupted;
    desc.user_data = &self;
    self.thread = PyEval_SaveThread();
    pml_status status = pml_onnx_model_run(model, &desc, out_arrays);
    PyEval_RestoreThread(self.thread);
    if (self.raised || !succeeded(status)) Py_CLEAR(self.results);
    append_kernels(&self);
  } else {
    Py_CLEAR(self.results);
  }
  arrays_release(&held);
  return self.results;
}

FUNCTION(run_model) {
  pml_onnx_model *model;
  PyObject *inputs;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_onnx_model, &model, &inputs)) return NULL;
  PyObject *outputs =
      run_on(model, inputs, (pml_onnx_run_desc){.place_outputs = place_in_numpy}, NULL, NULL);
  if (outputs && !arrays_finish(outputs)) Py_CLEAR(outputs);
  return outputs;
}

static pml_onnx_array **new_output_list(const pml_onnx_model *model, uint32_t *out_count) {
  for (*out_count = 0; pml_onnx_model_get_output(model, *out_count);) ++*out_count;
  return PyMem_Calloc(*out_count, sizeof(void *));
}

FUNCTION(run_resident) {
  pml_onnx_model *model;
  PyObject *inputs, *type;
  const char *on_host;
  Py_ssize_t flag_count;
  if (!PyArg_ParseTuple(arguments, "O&OOy#", as_pml_onnx_model, &model, &inputs, &type, &on_host,
                        &flag_count))
    return NULL;
  uint32_t count;
  pml_onnx_array **arrays = new_output_list(model, &count);
  if (!arrays) return PyErr_NoMemory();
  pml_onnx_run_desc desc = {.place_outputs = place_in_numpy};
  PyObject *results = flag_count == count
                          ? run_on(model, inputs, desc, on_host, arrays)
                          : PyErr_Format(PyExc_ValueError, "the model has %u outputs", count);
  for (uint32_t i = 0; i < count; i++) {
    if (!results || on_host[i]) {
      pml_onnx_array_release(arrays[i]);
      continue;
    }
    PyObject *wrapped = wrap_array(type, arrays[i]);
    if (!wrapped || PyList_SetItem(results, i, wrapped) < 0) Py_CLEAR(results);
  }
  PyMem_Free(arrays);
  return results;
}

FUNCTION(list_kernels) {
  pml_onnx_model *model;
  PyObject *inputs;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_onnx_model, &model, &inputs)) return NULL;
  uint32_t count;
  pml_onnx_array **arrays = new_output_list(model, &count);
  if (!arrays) return PyErr_NoMemory();
  PyObject *results =
      run_on(model, inputs, (pml_onnx_run_desc){.observe = list_segment_kernels}, NULL, arrays);
  for (uint32_t i = 0; i < count; i++) pml_onnx_array_release(arrays[i]);
  PyMem_Free(arrays);
  return results;
}

FUNCTION(explain_model) {
  pml_onnx_model *model;
  PyObject *inputs;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_onnx_model, &model, &inputs)) return NULL;
  pml_onnx_run_desc desc = {.flags = PML_ONNX_RUN_COMPILE_ONLY, .observe = explain_segment};
  return run_on(model, inputs, desc, NULL, NULL);
}

FUNCTION(cancel_runs) {
  pml_onnx_model *model;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_onnx_model, &model)) return NULL;
  pml_onnx_model_cancel(model);
  Py_RETURN_NONE;
}

FUNCTION(count_compilations) {
  pml_onnx_model *model;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_onnx_model, &model)) return NULL;
  return PyLong_FromUnsignedLongLong(pml_onnx_model_get_compilation_count(model));
}

PyMethodDef run_methods[] = {METHOD(run_model),
                             METHOD(run_resident),
                             METHOD(list_kernels),
                             METHOD(explain_model),
                             METHOD(cancel_runs),
                             METHOD(count_compilations),
                             {NULL}};
