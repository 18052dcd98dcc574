/* ONNX models. The caller sees to it that one thread at a time uses each. */
#include "frontends/python/native/binding.h"

static void close_model(PyObject *capsule) {
  pml_onnx_model_close(PyCapsule_GetPointer(capsule, "pml_onnx_model"));
}

FUNCTION(open_model) {
  pml_device *device;
  const char *path;
  pml_onnx_model_desc desc = {sizeof desc};
  unsigned long long variant_limit;
  int map_files;
  if (!PyArg_ParseTuple(arguments, "O&yIKp", as_pml_device, &device, &path, &desc.flags,
                        &variant_limit, &map_files))
    return NULL;
  desc.variant_limit = variant_limit;
  desc.open_flags = map_files ? PML_ONNX_OPEN_MAP_FILES : 0;
  pml_onnx_model *model;
  CALL_UNLOCKED(pml_onnx_model_open(device, path, &desc, &model));
  PyObject *capsule = PyCapsule_New(model, "pml_onnx_model", close_model);
  if (!capsule) pml_onnx_model_close(model);
  return capsule;
}

FUNCTION(select_outputs) {
  pml_onnx_model *model;
  PyObject *list;
  if (!PyArg_ParseTuple(arguments, "O&O!", as_pml_onnx_model, &model, &PyList_Type, &list))
    return NULL;
  uint32_t count = (uint32_t)PyList_Size(list);
  const char **names = PyMem_Calloc(count, sizeof *names);
  if (!names) return PyErr_NoMemory();
  bool good = true;
  for (uint32_t i = 0; good && i < count; i++)
    good = PyArg_Parse(PyList_GetItem(list, i), "s", &names[i]);
  good = good && succeeded(pml_onnx_model_select_outputs(model, count, names));
  PyMem_Free(names);
  return good ? Py_NewRef(Py_None) : NULL;
}

static PyObject *declared_shape(const pml_onnx_port *port) {
  if (port->rank == PML_NONE) Py_RETURN_NONE;
  PyObject *shape = PyList_New(0);
  for (uint32_t axis = 0; shape && axis < port->rank; axis++)
    append_to(&shape, port->sizes[axis] < 0 ? text_object(port->symbols[axis])
                                            : PyLong_FromLongLong(port->sizes[axis]));
  return shape;
}

FUNCTION(list_ports) {
  pml_onnx_model *model;
  int outputs;
  if (!PyArg_ParseTuple(arguments, "O&p", as_pml_onnx_model, &model, &outputs)) return NULL;
  PyObject *list = PyList_New(0);
  for (uint32_t i = 0; list; i++) {
    const pml_onnx_port *port =
        outputs ? pml_onnx_model_get_output(model, i) : pml_onnx_model_get_input(model, i);
    if (!port) break;
    append_to(&list, Py_BuildValue("NNN", text_object(port->name),
                                   dtype_object(port->type, port->boolean), declared_shape(port)));
  }
  return list;
}

static PyObject *fill_outputs(pml_onnx_variant *variant, const held_arrays *inputs,
                              PyObject *results, held_arrays *outputs) {
  if (!results || !arrays_hold(results, true, outputs)) return NULL;
  CALL_UNLOCKED(pml_onnx_variant_run(variant, (const void *const *)inputs->data, outputs->data));
  return Py_NewRef(results);
}

static PyObject *run_variant(pml_onnx_variant *variant, const held_arrays *inputs) {
  PyObject *arrays = PyList_New(0);
  for (uint32_t i = 0; arrays && pml_onnx_variant_get_output(variant, i); i++)
    append_to(&arrays, array_like(pml_onnx_variant_get_output(variant, i)));
  held_arrays outputs = {0};
  PyObject *results = fill_outputs(variant, inputs, arrays, &outputs);
  arrays_release(&outputs);
  Py_XDECREF(arrays);
  return results;
}

static PyObject *explain_variant(pml_onnx_variant *variant, const held_arrays *inputs) {
  PyObject *specialized = PyList_New(0);
  for (uint32_t i = 0; specialized && i < inputs->count; i++)
    if (pml_onnx_variant_get_input(variant, i)->data)
      append_to(&specialized, PyLong_FromUnsignedLong(i));
  if (!specialized) return NULL;
  return Py_BuildValue("NN", route_list(pml_onnx_variant_get_compiled_operator(variant)),
                       specialized);
}

typedef PyObject *variant_action(pml_onnx_variant *variant, const held_arrays *inputs);

static PyObject *specialize(pml_onnx_model *model, const held_arrays *inputs, variant_action *act) {
  pml_onnx_variant *variant;
  CALL_UNLOCKED(pml_onnx_model_specialize(model, inputs->count, inputs->tensors, &variant));
  return act(variant, inputs);
}

static PyObject *with_variant(PyObject *arguments, variant_action *act) {
  pml_onnx_model *model;
  PyObject *arrays;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_onnx_model, &model, &arrays)) return NULL;
  held_arrays inputs = {0};
  PyObject *result = arrays_hold(arrays, false, &inputs) ? specialize(model, &inputs, act) : NULL;
  arrays_release(&inputs);
  return result;
}

FUNCTION(run_model) {
  return with_variant(arguments, run_variant);
}

FUNCTION(explain_model) {
  return with_variant(arguments, explain_variant);
}

PyMethodDef model_methods[] = {METHOD(open_model), METHOD(select_outputs), METHOD(list_ports),
                               METHOD(run_model),  METHOD(explain_model),  {NULL}};
