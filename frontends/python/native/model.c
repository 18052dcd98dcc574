/* Opening ONNX models, and what they declare. */
#include "frontends/python/native/binding.h"

static void close_model(PyObject *capsule) {
  pml_onnx_model_close(PyCapsule_GetPointer(capsule, "pml_onnx_model"));
}

FUNCTION(open_model) {
  pml_device *device;
  const char *source;
  Py_ssize_t size;
  pml_onnx_model_desc desc = {sizeof desc};
  unsigned long long variant_limit;
  int is_path, map_files, exact_shapes;
  if (!PyArg_ParseTuple(arguments, "O&y#pIKpp", as_pml_device, &device, &source, &size, &is_path,
                        &desc.flags, &variant_limit, &map_files, &exact_shapes))
    return NULL;
  if (is_path && strlen(source) != (size_t)size)
    return PyErr_Format(PyExc_ValueError, "embedded null byte");
  desc.variant_limit = variant_limit;
  desc.open_flags =
      (map_files ? PML_ONNX_OPEN_MAP_FILES : 0) | (exact_shapes ? PML_ONNX_OPEN_EXACT_SHAPES : 0);
  pml_onnx_model *model;
  CALL_UNLOCKED(is_path ? pml_onnx_model_open(device, source, &desc, &model)
                        : pml_onnx_model_open_bytes(device, source, (size_t)size, &desc, &model));
  PyObject *capsule = PyCapsule_New(model, "pml_onnx_model", close_model);
  if (!capsule) pml_onnx_model_close(model);
  return capsule;
}

const char **name_list(PyObject *list, uint32_t *out_count) {
  *out_count = (uint32_t)PyList_Size(list);
  const char **names = PyMem_Calloc(*out_count, sizeof *names);
  if (!names) PyErr_NoMemory();
  for (uint32_t i = 0; names && i < *out_count; i++) {
    if (PyArg_Parse(PyList_GetItem(list, i), "s", &names[i])) continue;
    PyMem_Free(names);
    names = NULL;
  }
  return names;
}

FUNCTION(select_outputs) {
  pml_onnx_model *model;
  PyObject *list;
  if (!PyArg_ParseTuple(arguments, "O&O!", as_pml_onnx_model, &model, &PyList_Type, &list))
    return NULL;
  uint32_t count;
  const char **names = name_list(list, &count);
  bool good = names && succeeded(pml_onnx_model_select_outputs(model, count, names));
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

static PyObject *port_list(const pml_onnx_model *model,
                           const pml_onnx_port *(*get)(const pml_onnx_model *, uint32_t)) {
  PyObject *list = PyList_New(0);
  const pml_onnx_port *port;
  for (uint32_t i = 0; list && (port = get(model, i)); i++)
    append_to(&list, Py_BuildValue("NNNNN", text_object(port->name),
                                   dtype_object(port->type, port->boolean), declared_shape(port),
                                   PyBool_FromLong(port->flags & PML_ONNX_PORT_SEQUENCE),
                                   PyBool_FromLong(port->flags & PML_ONNX_PORT_OPTIONAL)));
  return list;
}

FUNCTION(list_ports) {
  pml_onnx_model *model;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_onnx_model, &model)) return NULL;
  return Py_BuildValue("NNN", port_list(model, pml_onnx_model_get_input),
                       port_list(model, pml_onnx_model_get_output),
                       port_list(model, pml_onnx_model_get_overridable));
}

FUNCTION(read_metadata) {
  pml_onnx_model *model;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_onnx_model, &model)) return NULL;
  const pml_onnx_metadata *own = pml_onnx_model_get_metadata(model);
  PyObject *properties = PyList_New(0);
  for (uint32_t i = 0; properties && i < own->property_count; i++)
    append_to(&properties, Py_BuildValue("NN", text_object(own->property_keys[i]),
                                         text_object(own->property_values[i])));
  return Py_BuildValue("(NNNNNN)LN", text_object(own->producer_name),
                       text_object(own->producer_version), text_object(own->domain),
                       text_object(own->description), text_object(own->graph_name),
                       text_object(own->graph_description), (long long)own->version, properties);
}

/* The views are valid for as long as the model is. */
FUNCTION(view_files) {
  pml_onnx_model *model;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_onnx_model, &model)) return NULL;
  PyObject *views = PyList_New(0);
  const void *bytes;
  size_t size;
  for (uint32_t i = 0; views && (bytes = pml_onnx_model_get_file(model, i, &size)); i++)
    append_to(&views, PyMemoryView_FromMemory((char *)bytes, (Py_ssize_t)size, PyBUF_READ));
  return views;
}

PyMethodDef model_methods[] = {METHOD(open_model),    METHOD(select_outputs), METHOD(list_ports),
                               METHOD(read_metadata), METHOD(view_files),     {NULL}};
