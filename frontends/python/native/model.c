/* Opening ONNX models, and what they declare. */
#include "frontends/python/native/binding.h"

static void close_model(PyObject *capsule) {
  pml_onnx_model_close(PyCapsule_GetPointer(capsule, "pml_onnx_model"));
}

FUNCTION(open_model) {
  pml_device *device;
  const char *path;
  pml_onnx_model_desc desc = {sizeof desc};
  unsigned long long variant_limit;
  int map_files, exact_shapes;
  if (!PyArg_ParseTuple(arguments, "O&yIKpp", as_pml_device, &device, &path, &desc.flags,
                        &variant_limit, &map_files, &exact_shapes))
    return NULL;
  desc.variant_limit = variant_limit;
  desc.open_flags =
      (map_files ? PML_ONNX_OPEN_MAP_FILES : 0) | (exact_shapes ? PML_ONNX_OPEN_EXACT_SHAPES : 0);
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

PyMethodDef model_methods[] = {
    METHOD(open_model), METHOD(select_outputs), METHOD(list_ports), {NULL}};
