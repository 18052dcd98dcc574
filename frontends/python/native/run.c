/* Runs of ONNX models. The GIL is released, and taken again only by the run's callbacks. */
#include "base/system.h"
#include "frontends/python/native/binding.h"

/* How often the main thread looks for signals, such as Ctrl-C. */
enum { SIGNAL_INTERVAL_NS = 20 * 1000 * 1000 };

typedef struct python_run {
  PyThreadState *thread;
  PyObject *results;              /* the outputs, or else the segments or the kernels */
  pml_compiled_operator *running; /* retained, where kernels are listed */
  const char *on_host;            /* for each output, whether NumPy gets it; null if it gets all */
  bool raised;
  uint64_t next_signal_check; /* 0 at first, and UINT64_MAX on another thread than the main one */
} python_run;

static pml_status place_in_numpy(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                 void **out_memory) {
  python_run *self = user_data;
  PyEval_RestoreThread(self->thread);
  for (uint32_t i = 0; self->results && i < count; i++)
    append_to(&self->results, (!self->on_host || self->on_host[i]) && data_type_bits(forms[i].type)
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

/* A model, its inputs, and the names of the run's own outputs and overrides, if it has any. */
typedef struct request {
  pml_onnx_model *model;
  PyObject *inputs, *output_names, *override_names;
  const char *on_host; /* as in python_run */
} request;

static int as_request(PyObject *tuple, void *out_request) {
  request *self = out_request;
  *self = (request){0};
  return PyArg_ParseTuple(tuple, "O&O|O!O!", as_pml_onnx_model, &self->model, &self->inputs,
                          &PyList_Type, &self->output_names, &PyList_Type, &self->override_names);
}

static bool read_names(const request *asked, pml_onnx_run_desc *desc) {
  return !asked->override_names ||
         ((desc->output_names = name_list(asked->output_names, &desc->output_count)) &&
          (desc->override_names = name_list(asked->override_names, &desc->override_count)));
}

/* Returns the run's results. */
static PyObject *run_on(const request *asked, pml_onnx_run_desc desc, pml_onnx_array **out_arrays) {
  held_arrays held = {0};
  python_run self = {.results = PyList_New(0), .on_host = asked->on_host};
  if (self.results && read_names(asked, &desc) && arrays_hold(asked->inputs, false, &held)) {
    desc.struct_size = sizeof desc;
    desc.input_count = held.count;
    desc.inputs = held.tensors;
    desc.input_arrays = held.residents;
    desc.is_cancelled = was_interrupted;
    desc.user_data = &self;
    self.thread = PyEval_SaveThread();
    pml_status status = pml_onnx_model_run(asked->model, &desc, out_arrays);
    PyEval_RestoreThread(self.thread);
    if (self.raised || !succeeded(status)) Py_CLEAR(self.results);
    append_kernels(&self);
  } else {
    Py_CLEAR(self.results);
  }
  arrays_release(&held);
  PyMem_Free((void *)desc.output_names);
  PyMem_Free((void *)desc.override_names);
  return self.results;
}

FUNCTION(run_model) {
  request asked;
  if (!as_request(arguments, &asked)) return NULL;
  PyObject *outputs = run_on(&asked, (pml_onnx_run_desc){.place_outputs = place_in_numpy}, NULL);
  if (outputs && !arrays_finish(outputs)) Py_CLEAR(outputs);
  return outputs;
}

static uint32_t count_outputs(const request *asked) {
  uint32_t count = asked->override_names ? (uint32_t)PyList_Size(asked->output_names) : 0;
  if (!count)
    while (pml_onnx_model_get_output(asked->model, count)) count++;
  return count;
}

/* Outputs that stay on the device take their places as instances of `type`, unless that is null. */
static PyObject *run_to_arrays(const request *asked, pml_onnx_run_desc desc, PyObject *type) {
  uint32_t count = count_outputs(asked);
  pml_onnx_array **arrays = PyMem_Calloc(count, sizeof(void *));
  if (!arrays) return PyErr_NoMemory();
  PyObject *results = run_on(asked, desc, arrays);
  for (uint32_t i = 0; i < count; i++) {
    if (!results || !type) {
      pml_onnx_array_release(arrays[i]);
    } else if (!arrays[i]) {
      if (!array_finish(PyList_GetItem(results, i))) Py_CLEAR(results);
    } else {
      PyObject *wrapped = wrap_array(type, arrays[i]);
      if (!wrapped || PyList_SetItem(results, i, wrapped) < 0) Py_CLEAR(results);
    }
  }
  PyMem_Free(arrays);
  return results;
}

FUNCTION(run_resident) {
  request asked;
  PyObject *type;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(arguments, "O&Oy#", as_request, &asked, &type, &asked.on_host, &count))
    return NULL;
  if (count != count_outputs(&asked))
    return PyErr_Format(PyExc_ValueError, "each output needs a flag");
  return run_to_arrays(&asked, (pml_onnx_run_desc){.place_outputs = place_in_numpy}, type);
}

FUNCTION(list_kernels) {
  request asked;
  if (!as_request(arguments, &asked)) return NULL;
  return run_to_arrays(&asked, (pml_onnx_run_desc){.observe = list_segment_kernels}, NULL);
}

FUNCTION(compile_model) {
  request asked;
  int changing;
  if (!PyArg_ParseTuple(arguments, "O&p", as_request, &asked, &changing)) return NULL;
  pml_onnx_run_desc desc = {.flags = PML_ONNX_RUN_COMPILE_ONLY |
                                     (changing ? PML_ONNX_RUN_EXPECT_CHANGE : 0),
                            .observe = explain_segment};
  return run_on(&asked, desc, NULL);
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
                             METHOD(compile_model),
                             METHOD(cancel_runs),
                             METHOD(count_compilations),
                             {NULL}};
