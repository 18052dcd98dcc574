#include "frontends/python/native/binding.h"

bool succeeded(pml_status status) {
  if (status == PML_OK) return true;
  /* First, since any Python code may release objects, and so replace the message. */
  PyObject *message = text_object(pml_error_message());
  PyObject *errors = message ? PyImport_ImportModule("portml._errors") : NULL;
  if (errors) Py_XDECREF(PyObject_CallMethod(errors, "fail", "IO", status, message));
  Py_XDECREF(errors);
  Py_XDECREF(message);
  return false;
}

PyObject *text_object(const char *text) {
  if (!text) Py_RETURN_NONE;
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

void append_to(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
  Py_XDECREF(item);
}

static void release_object(PyObject *capsule) {
  pml_release(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *wrap_object(void *object, const char *type_name) {
  PyObject *capsule = PyCapsule_New(object, type_name, release_object);
  if (!capsule) pml_release(object);
  return capsule;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "portml._native", NULL, -1};
  PyMethodDef *tables[] = {device_methods,  model_methods,  run_methods, resident_methods,
                           builder_methods, schema_methods, NULL};
  PyObject *module = arrays_import() ? PyModule_Create(&definition) : NULL;
  if (module && PyModule_AddStringConstant(module, "version", pml_version()) < 0) Py_CLEAR(module);
  if (module && !resident_type_add(module)) Py_CLEAR(module);
  for (PyMethodDef **table = tables; module && *table; table++)
    if (PyModule_AddFunctions(module, *table) < 0) Py_CLEAR(module);
  return module;
}
