/* portml._native: the calls that the Python package makes into the C API. portml/_native.pyi has
 * their signatures. Handles travel as capsules, named after their C types. */
#ifndef PYTHON_BINDING_H
#define PYTHON_BINDING_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include <portml/onnx.h>
#include <portml/portml.h>

#include "base/data_type.h"

#define FUNCTION(name)                                                                             \
  static PyObject *name(__attribute__((unused)) PyObject *module,                                  \
                        __attribute__((unused)) PyObject *arguments)
#define METHOD(name)                                                                               \
  { #name, name, METH_VARARGS, NULL }
extern PyMethodDef device_methods[], model_methods[], run_methods[], resident_methods[],
    builder_methods[], schema_methods[];

/* True for PML_OK. Otherwise raises the status's exception with the C message. */
bool succeeded(pml_status status);

/* Evaluates a call without the GIL, and returns null from the caller if it fails. */
#define CALL_UNLOCKED(call)                                                                        \
  do {                                                                                             \
    PyThreadState *thread_ = PyEval_SaveThread();                                                  \
    pml_status status_ = (call);                                                                   \
    PyEval_RestoreThread(thread_);                                                                 \
    if (!succeeded(status_)) return NULL;                                                          \
  } while (0)

/* None for null. Names in files need not be valid UTF-8. */
PyObject *text_object(const char *text);

/* Takes over `item`, which may be null. On failure it clears *list, so a loop can test just that.
 */
void append_to(PyObject **list, PyObject *item);

/* The texts of a list, which must outlive them; PyMem_Free frees the result. Null if it raised. */
const char **name_list(PyObject *list, uint32_t *out_count);

/* A capsule that takes over the reference. */
PyObject *wrap_object(void *object, const char *type_name);

/* Defines as_TYPE, an "O&" converter from a capsule. */
#define CONVERTER(type)                                                                            \
  static inline int as_##type(PyObject *capsule, void *out_handle) {                               \
    return (*(void **)out_handle = PyCapsule_GetPointer(capsule, #type)) != NULL;                  \
  }
CONVERTER(pml_instance)
CONVERTER(pml_device)
CONVERTER(pml_builder)
CONVERTER(pml_graph)
CONVERTER(pml_session)
CONVERTER(pml_onnx_model)

/* "O&" converters: a dtype into a tensor's type, and a sequence of integers into its shape. */
int as_element_type(PyObject *dtype, void *out_tensor);
int as_shape(PyObject *sizes, void *out_tensor);

/* Finds what the functions below need of NumPy. */
bool arrays_import(void);

/* None for PML_DATA_TYPE_UNKNOWN. */
PyObject *dtype_object(pml_data_type type, pml_bool boolean);
PyObject *shape_object(uint32_t rank, const uint32_t *sizes);

/* The memory of some C-contiguous arrays, held so that C can use it without the GIL. */
typedef struct held_arrays {
  uint32_t count;
  Py_buffer *views;
  pml_onnx_tensor *tensors;
  void **data;
  pml_onnx_array **residents; /* for each that is a portml.Array, and so has none of the others */
} held_arrays;

/* `held` starts zeroed, and is released whether or not this succeeds. */
bool arrays_hold(PyObject *list, bool writable, held_arrays *held);
void arrays_release(held_arrays *held);

/* An uninitialized array, and where its elements are. */
PyObject *array_like(const pml_onnx_tensor *form, void **out_memory);

/* Once PortML has written an array, or a list of them: gives each 4-bit value a byte. */
bool array_finish(PyObject *array);
bool arrays_finish(PyObject *list);

bool resident_type_add(PyObject *module);

/* Null for any other object than a portml.Array. */
pml_onnx_array *resident_array(PyObject *object);

/* An instance of a subclass of Resident, or a list of them for a sequence, or None for an empty
 * optional. It takes over the reference. */
PyObject *wrap_array(PyObject *type, pml_onnx_array *array);

/* A (name, operator, provider, reason) tuple for each node that runs. `compiled` may be null. */
PyObject *route_list(pml_compiled_operator *compiled);

#endif
