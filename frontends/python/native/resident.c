/* The base class of portml.Array, which owns a pml_onnx_array. */
#include "frontends/python/native/binding.h"

typedef struct resident {
  PyObject_HEAD pml_onnx_array *array;
} resident;

static PyObject *resident_type;

static void release_resident(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  pml_onnx_array_release(((resident *)self)->array);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

bool resident_type_add(PyObject *module) {
  static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)release_resident}, {0}};
  static PyType_Spec spec = {
      "portml._native.Resident", sizeof(resident), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  resident_type = PyType_FromSpec(&spec);
  return resident_type && PyModule_AddObjectRef(module, "Resident", resident_type) == 0;
}

pml_onnx_array *resident_array(PyObject *object) {
  return PyObject_TypeCheck(object, (PyTypeObject *)resident_type) ? ((resident *)object)->array
                                                                   : NULL;
}

static PyObject *new_resident(PyObject *type, pml_onnx_array *array) {
  resident *made = (resident *)PyType_GenericAlloc((PyTypeObject *)type, 0);
  if (made)
    made->array = array;
  else
    pml_onnx_array_release(array);
  return (PyObject *)made;
}

PyObject *wrap_array(PyObject *type, pml_onnx_array *array) {
  pml_data_type kind = pml_onnx_array_get_tensor(array)->type;
  if (kind != PML_ONNX_SEQUENCE && kind != PML_ONNX_NOTHING) return new_resident(type, array);
  PyObject *value = kind == PML_ONNX_SEQUENCE ? PyList_New(0) : Py_NewRef(Py_None);
  pml_onnx_array *item;
  for (uint32_t i = 0; value && (item = pml_onnx_array_get_item(array, i)); i++) {
    pml_onnx_array_retain(item);
    append_to(&value, new_resident(type, item));
  }
  pml_onnx_array_release(array);
  return value;
}

static int as_resident(PyObject *object, void *out_array) {
  if ((*(pml_onnx_array **)out_array = resident_array(object))) return true;
  PyErr_SetString(PyExc_TypeError, "a portml.Array is needed");
  return false;
}

static PyObject *upload(PyObject *type, pml_device *device, const pml_onnx_tensor *tensor) {
  pml_onnx_array *array;
  CALL_UNLOCKED(pml_onnx_array_create(device, tensor, &array));
  return new_resident(type, array);
}

FUNCTION(create_array) {
  PyObject *type, *value;
  pml_device *device;
  if (!PyArg_ParseTuple(arguments, "OO&O", &type, as_pml_device, &device, &value)) return NULL;
  PyObject *list = Py_BuildValue("[O]", value);
  held_arrays held = {0};
  PyObject *result =
      list && arrays_hold(list, false, &held) ? upload(type, device, held.tensors) : NULL;
  arrays_release(&held);
  Py_XDECREF(list);
  return result;
}

/* Of a list of portml.Array. None gives an empty optional. */
FUNCTION(create_sequence) {
  pml_device *device;
  PyObject *list;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_device, &device, &list)) return NULL;
  if (list == Py_None) return upload(resident_type, device, &(pml_onnx_tensor){PML_ONNX_NOTHING});
  held_arrays held = {0};
  pml_onnx_array *array;
  bool made = arrays_hold(list, false, &held) &&
              succeeded(pml_onnx_array_create_sequence(device, held.count, held.residents, &array));
  arrays_release(&held);
  return made ? new_resident(resident_type, array) : NULL;
}

FUNCTION(array_form) {
  pml_onnx_array *array;
  if (!PyArg_ParseTuple(arguments, "O&", as_resident, &array)) return NULL;
  const pml_onnx_tensor *form = pml_onnx_array_get_tensor(array);
  return Py_BuildValue("NN", dtype_object(form->type, form->boolean),
                       shape_object(form->rank, form->sizes));
}

static PyObject *read_box(const pml_onnx_array *array, const uint32_t *starts,
                          const uint32_t *sizes, void *memory, PyObject *result) {
  CALL_UNLOCKED(pml_onnx_array_read(array, starts, sizes, memory));
  return array_finish(result) ? Py_NewRef(result) : NULL;
}

FUNCTION(read_array) {
  pml_onnx_array *array;
  pml_onnx_tensor starts = {0}, box = {0};
  if (!PyArg_ParseTuple(arguments, "O&O&O&", as_resident, &array, as_shape, &starts, as_shape,
                        &box))
    return NULL;
  box.type = pml_onnx_array_get_tensor(array)->type;
  box.boolean = pml_onnx_array_get_tensor(array)->boolean;
  void *memory;
  PyObject *made = array_like(&box, &memory);
  PyObject *result = made ? read_box(array, starts.sizes, box.sizes, memory, made) : NULL;
  Py_XDECREF(made);
  return result;
}

/* Changes the type code of the 16-bit tensor in a DLPack capsule that nobody has taken yet. */
FUNCTION(retype_capsule) {
  typedef struct dlpack_tensor {
    void *data;
    int32_t device[2], rank;
    uint8_t code, bits;
  } dlpack_tensor;
  typedef struct versioned_tensor {
    uint32_t version[2];
    void *context, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
  } versioned_tensor;
  PyObject *capsule;
  unsigned char from, to;
  if (!PyArg_ParseTuple(arguments, "Obb", &capsule, &from, &to)) return NULL;
  bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
  void *held = PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
  if (!held) return NULL;
  dlpack_tensor *tensor = versioned ? &((versioned_tensor *)held)->tensor : held;
  if ((versioned && *(uint32_t *)held != 1) || tensor->code != from || tensor->bits != 16)
    return PyErr_Format(PyExc_BufferError, "the DLPack tensor is not of the type that it claims");
  tensor->code = to;
  return Py_NewRef(capsule);
}

PyMethodDef resident_methods[] = {METHOD(create_array), METHOD(create_sequence), METHOD(array_form),
                                  METHOD(read_array),   METHOD(retype_capsule),  {NULL}};
