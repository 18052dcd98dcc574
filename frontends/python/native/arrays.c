/* NumPy's arrays, through the buffer protocol, so that no version of NumPy is built in. */
#include "frontends/python/native/binding.h"

static PyObject *make_empty, *array_type, *dtype_attribute;

/* The dtypes lie at their pml_data_type, and bool in place of the unknown type. Those that NumPy
 * lacks are looked for when the first is needed. */
static PyObject *dtypes[PML_BFLOAT16 + 1];

static bool load_dtypes(const char *module_name, const char *function, pml_data_types types) {
  PyObject *module = PyImport_ImportModule(module_name);
  bool loaded = module;
  for (pml_data_type type = 0; loaded && type <= PML_BFLOAT16; type++) {
    if (!data_type_in(type, types) || dtypes[type]) continue;
    dtypes[type] = PyObject_CallMethod(module, function, "s", type ? data_type_name(type) : "bool");
    loaded = dtypes[type];
  }
  Py_XDECREF(module);
  return loaded;
}

static bool load_extra_dtypes(void) {
  return dtypes[PML_BFLOAT16] || load_dtypes("portml._dtypes", "extra_dtype", KNOWN_TYPES);
}

bool arrays_import(void) {
  PyObject *numpy = PyImport_ImportModule("numpy");
  if (!numpy) return false;
  make_empty = PyObject_GetAttrString(numpy, "empty");
  array_type = make_empty ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
  dtype_attribute = array_type ? PyUnicode_InternFromString("dtype") : NULL;
  Py_DECREF(numpy);
  return dtype_attribute && load_dtypes("numpy", "dtype", PML_ALL_TYPES | PML_TYPE_BIT(0));
}

PyObject *dtype_object(pml_data_type type, pml_bool boolean) {
  if (!type) Py_RETURN_NONE;
  return dtypes[type] || load_extra_dtypes() ? Py_NewRef(dtypes[boolean ? 0 : type]) : NULL;
}

static bool find_dtype(PyObject *dtype, pml_onnx_tensor *out_tensor) {
  for (pml_data_type type = 0; type <= PML_BFLOAT16; type++) {
    int equal = dtypes[type] ? PyObject_RichCompareBool(dtype, dtypes[type], Py_EQ) : 0;
    if (equal < 0) PyErr_Clear();
    if (equal <= 0) continue;
    out_tensor->boolean = !type;
    out_tensor->type = type ? type : PML_UINT8;
    return true;
  }
  return false;
}

int as_element_type(PyObject *dtype, void *out_tensor) {
  if (find_dtype(dtype, out_tensor)) return true;
  if (!load_extra_dtypes()) return false;
  if (find_dtype(dtype, out_tensor)) return true;
  PyErr_Format(PyExc_TypeError, "PortML has no data type %S", dtype);
  return false;
}

PyObject *shape_object(uint32_t rank, const uint32_t *sizes) {
  PyObject *shape = PyTuple_New(rank);
  for (uint32_t axis = 0; shape && axis < rank; axis++) {
    PyObject *size = PyLong_FromUnsignedLong(sizes[axis]);
    if (!size || PyTuple_SetItem(shape, axis, size) < 0) Py_CLEAR(shape);
  }
  return shape;
}

static bool append_size(pml_onnx_tensor *tensor, Py_ssize_t size) {
  if (tensor->rank == PML_MAX_RANK)
    return succeeded(pml_fail(PML_ERROR_UNSUPPORTED, "ranks go up to %d", PML_MAX_RANK));
  if (size < 0 || (uint64_t)size > UINT32_MAX)
    return succeeded(pml_fail(PML_ERROR_INVALID_ARGUMENT, "an axis cannot have size %zd", size));
  tensor->sizes[tensor->rank++] = (uint32_t)size;
  return true;
}

int as_shape(PyObject *sizes, void *out_tensor) {
  Py_ssize_t rank = PySequence_Size(sizes);
  for (Py_ssize_t axis = 0; axis < rank; axis++) {
    PyObject *item = PySequence_GetItem(sizes, axis);
    Py_ssize_t size = item ? PyNumber_AsSsize_t(item, NULL) : 0;
    Py_XDECREF(item);
    if (PyErr_Occurred() || !append_size(out_tensor, size)) return false;
  }
  return rank >= 0;
}

/* NumPy aligns to 16 bytes, and vector stores that span cache lines take twice as long. */
PyObject *array_like(const pml_onnx_tensor *form, void **out_memory) {
  enum { CACHE_LINE = 64, WORTH_ALIGNING = 32 << 10 };
  unsigned long long size = pml_onnx_tensor_size(form);
  bool aligns = size >= WORTH_ALIGNING && data_type_size(form->type);
  PyObject *owner =
      aligns ? PyObject_CallFunction(make_empty, "KN", size + CACHE_LINE,
                                     dtype_object(PML_UINT8, false))
             : PyObject_CallFunction(make_empty, "NN", shape_object(form->rank, form->sizes),
                                     dtype_object(form->type, form->boolean));
  Py_buffer view;
  PyObject *array = NULL;
  if (owner && PyObject_GetBuffer(owner, &view, PyBUF_CONTIG) == 0) {
    int lead = aligns ? (int)(-(uintptr_t)view.buf % CACHE_LINE) : 0;
    *out_memory = (char *)view.buf + lead;
    array = aligns
                ? PyObject_CallFunction(array_type, "NNOi", shape_object(form->rank, form->sizes),
                                        dtype_object(form->type, form->boolean), owner, lead)
                : Py_NewRef(owner);
    PyBuffer_Release(&view);
  }
  Py_XDECREF(owner);
  return array;
}

/* Arrays hold 4-bit values one to a byte, and PortML two. */
static bool pack_nibbles(const Py_buffer *view, const void **out_packed) {
  const uint8_t *values = view->buf;
  uint8_t *packed = PyMem_Calloc((size_t)view->len / 2 + 1, 1);
  if (!packed) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < view->len; i++) packed[i / 2] |= (values[i] & 15) << i % 2 * 4;
  *out_packed = packed;
  return true;
}

bool array_finish(PyObject *array) {
  if (!dtypes[PML_INT4]) return true;
  pml_onnx_tensor form;
  Py_buffer view;
  PyObject *dtype = PyObject_GetAttr(array, dtype_attribute);
  bool typed = dtype && as_element_type(dtype, &form);
  Py_XDECREF(dtype);
  if (!typed || data_type_size(form.type)) return typed;
  if (PyObject_GetBuffer(array, &view, PyBUF_CONTIG) < 0) return false;
  uint8_t *values = view.buf;
  for (Py_ssize_t i = view.len; i-- > 0;) values[i] = values[i / 2] >> i % 2 * 4 & 15;
  PyBuffer_Release(&view);
  return true;
}

bool arrays_finish(PyObject *list) {
  for (Py_ssize_t i = 0; i < PyList_Size(list); i++)
    if (!array_finish(PyList_GetItem(list, i))) return false;
  return true;
}

static bool hold_next(PyObject *array, int flags, held_arrays *held) {
  if ((held->residents[held->count] = resident_array(array))) {
    held->count++;
    return true;
  }
  Py_buffer *view = &held->views[held->count];
  pml_onnx_tensor *tensor = &held->tensors[held->count];
  PyObject *dtype = PyObject_GetAttr(array, dtype_attribute);
  bool typed = dtype && as_element_type(dtype, tensor);
  Py_XDECREF(dtype);
  if (!typed || PyObject_GetBuffer(array, view, flags) < 0) return false;
  tensor->data = held->data[held->count++] = view->buf;
  for (int axis = 0; axis < view->ndim; axis++)
    if (!append_size(tensor, view->shape[axis])) return false;
  if (data_type_size(tensor->type) || flags & PyBUF_WRITABLE) return true;
  if (!pack_nibbles(view, &tensor->data)) return false;
  held->data[held->count - 1] = (void *)tensor->data;
  return true;
}

bool arrays_hold(PyObject *list, bool writable, held_arrays *held) {
  Py_ssize_t count = PyList_Size(list);
  if (count < 0) return false;
  held->views = PyMem_Calloc((size_t)count, sizeof *held->views);
  held->tensors = PyMem_Calloc((size_t)count, sizeof *held->tensors);
  held->data = PyMem_Calloc((size_t)count, sizeof *held->data);
  held->residents = PyMem_Calloc((size_t)count, sizeof(void *));
  if (!held->views || !held->tensors || !held->data || !held->residents) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++)
    if (!hold_next(PyList_GetItem(list, i), writable ? PyBUF_CONTIG : PyBUF_CONTIG_RO, held))
      return false;
  return true;
}

void arrays_release(held_arrays *held) {
  for (uint32_t i = 0; i < held->count; i++) {
    if (held->data[i] != held->views[i].buf) PyMem_Free(held->data[i]);
    PyBuffer_Release(&held->views[i]);
  }
  PyMem_Free(held->views);
  PyMem_Free(held->tensors);
  PyMem_Free(held->data);
  PyMem_Free(held->residents);
}
