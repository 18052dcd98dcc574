/* The operator table, as tuples. */
#include "frontends/python/native/binding.h"

static PyObject *field_object(const pml_field_schema *field) {
  PyObject *names = PyList_New(0);
  for (const char *const *name = field->enumerators; names && name && *name; name++)
    append_to(&names, text_object(*name));
  return Py_BuildValue("sINIIN", field->name, field->kind,
                       PyBool_FromLong(field->flags & PML_FIELD_OPTIONAL), field->offset,
                       field->related_offset, names);
}

static PyObject *operator_object(const pml_operator_schema *schema) {
  PyObject *fields = PyList_New(0);
  for (size_t i = 0; fields && i < schema->field_count; i++)
    append_to(&fields, field_object(&schema->fields[i]));
  return Py_BuildValue("ssIIN", schema->name, schema->summary, schema->type, schema->desc_size,
                       fields);
}

FUNCTION(list_operators) {
  PyObject *list = PyList_New(0);
  for (uint32_t i = 0; list && pml_operator_schema_at(i); i++)
    append_to(&list, operator_object(pml_operator_schema_at(i)));
  return list;
}

FUNCTION(measure_tensor) {
  pml_onnx_tensor form = {0};
  if (!PyArg_ParseTuple(arguments, "O&O&", as_element_type, &form, as_shape, &form)) return NULL;
  unsigned long long size = pml_buffer_tensor_size(form.type, form.rank, form.sizes, NULL);
  return Py_BuildValue("IK", form.type, size);
}

PyMethodDef schema_methods[] = {METHOD(list_operators), METHOD(measure_tensor), {NULL}};
