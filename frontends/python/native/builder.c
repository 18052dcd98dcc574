/* The graph builder, and sessions of its graphs. */
#include "frontends/python/native/binding.h"

FUNCTION(create_builder) {
  pml_device *device;
  pml_builder *builder;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_device, &device) ||
      !succeeded(pml_device_create_builder(device, &builder)))
    return NULL;
  return wrap_object(builder, "pml_builder");
}

/* A value's number, dtype and shape; or the builder's error. */
static PyObject *value_object(pml_builder *builder, pml_value value) {
  if (!succeeded(pml_builder_status(builder))) return NULL;
  const pml_buffer_tensor_desc *tensor = pml_builder_get_tensor(builder, value);
  return Py_BuildValue("INN", value, dtype_object(tensor->data_type, false),
                       shape_object(tensor->dimension_count, tensor->sizes));
}

FUNCTION(add_input) {
  pml_builder *builder;
  const char *name;
  pml_onnx_tensor form = {0};
  if (!PyArg_ParseTuple(arguments, "O&sO&O&", as_pml_builder, &builder, &name, as_element_type,
                        &form, as_shape, &form))
    return NULL;
  return value_object(builder, pml_builder_input(builder, name, form.type, form.rank, form.sizes));
}

FUNCTION(add_constant) {
  pml_builder *builder;
  PyObject *array, *value = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O", as_pml_builder, &builder, &array)) return NULL;
  PyObject *list = Py_BuildValue("[O]", array);
  held_arrays held = {0};
  if (list && arrays_hold(list, false, &held)) {
    const pml_onnx_tensor *x = held.tensors;
    value =
        value_object(builder, pml_builder_constant(builder, x->type, x->rank, x->sizes, x->data));
  }
  arrays_release(&held);
  Py_XDECREF(list);
  return value;
}

/* The desc is given by its address, and the inputs as the bytes of an array of values. */
FUNCTION(add_node) {
  pml_builder *builder;
  const char *name;
  unsigned long long desc;
  const pml_value *inputs;
  Py_ssize_t inputs_size;
  uint32_t count;
  if (!PyArg_ParseTuple(arguments, "O&zKy#I", as_pml_builder, &builder, &name, &desc, &inputs,
                        &inputs_size, &count))
    return NULL;
  pml_value *outputs = PyMem_Calloc(count, sizeof *outputs);
  if (!outputs) return PyErr_NoMemory();
  pml_builder_add_node(builder, name, (const pml_operator_desc *)(uintptr_t)desc,
                       (uint32_t)((size_t)inputs_size / sizeof *inputs), inputs, count, outputs);
  PyObject *list = succeeded(pml_builder_status(builder)) ? PyList_New(0) : NULL;
  for (uint32_t i = 0; list && i < count; i++) append_to(&list, value_object(builder, outputs[i]));
  PyMem_Free(outputs);
  return list;
}

FUNCTION(add_view) {
  pml_builder *builder;
  const char *kind;
  pml_value value;
  pml_onnx_tensor list = {0};
  if (!PyArg_ParseTuple(arguments, "O&sIO&", as_pml_builder, &builder, &kind, &value, as_shape,
                        &list))
    return NULL;
  if (!strcmp(kind, "transpose"))
    value = pml_builder_transpose(builder, value, list.sizes);
  else if (!strcmp(kind, "reshape"))
    value = pml_builder_reshape(builder, value, list.rank, list.sizes);
  else
    value = pml_builder_broadcast(builder, value, list.rank, list.sizes);
  return value_object(builder, value);
}

FUNCTION(add_output) {
  pml_builder *builder;
  const char *name;
  pml_value value;
  if (!PyArg_ParseTuple(arguments, "O&sI", as_pml_builder, &builder, &name, &value)) return NULL;
  pml_builder_output(builder, name, value);
  return succeeded(pml_builder_status(builder)) ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(finish_graph) {
  pml_builder *builder;
  pml_graph *graph;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_builder, &builder) ||
      !succeeded(pml_builder_finish(builder, &graph)))
    return NULL;
  return wrap_object(graph, "pml_graph");
}

FUNCTION(graph_to_json) {
  pml_graph *graph;
  pml_blob *json;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_graph, &graph)) return NULL;
  CALL_UNLOCKED(pml_graph_to_json(graph, &json));
  PyObject *text = text_object(pml_blob_text(json));
  pml_release(json);
  return text;
}

FUNCTION(create_session) {
  pml_graph *graph;
  pml_execution_flags flags;
  pml_session *session;
  if (!PyArg_ParseTuple(arguments, "O&I", as_pml_graph, &graph, &flags)) return NULL;
  CALL_UNLOCKED(pml_session_create(graph, flags, NULL, &session));
  return wrap_object(session, "pml_session");
}

static PyObject *run_held(pml_session *session, const held_arrays *inputs,
                          const held_arrays *outputs) {
  CALL_UNLOCKED(pml_session_run(session, (const void *const *)inputs->data, outputs->data));
  Py_RETURN_NONE;
}

/* The caller has checked the arrays against the graph's ports. */
FUNCTION(run_session) {
  pml_session *session;
  PyObject *input_list, *output_list, *result = NULL;
  if (!PyArg_ParseTuple(arguments, "O&OO", as_pml_session, &session, &input_list, &output_list))
    return NULL;
  held_arrays inputs = {0}, outputs = {0};
  if (arrays_hold(input_list, false, &inputs) && arrays_hold(output_list, true, &outputs))
    result = run_held(session, &inputs, &outputs);
  if (result && !arrays_finish(output_list)) Py_CLEAR(result);
  arrays_release(&inputs);
  arrays_release(&outputs);
  return result;
}

FUNCTION(explain_session) {
  pml_session *session;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_session, &session)) return NULL;
  return route_list(pml_session_get_compiled_operator(session));
}

PyMethodDef builder_methods[] = {
    METHOD(create_builder), METHOD(add_input),   METHOD(add_constant),    METHOD(add_node),
    METHOD(add_view),       METHOD(add_output),  METHOD(finish_graph),    METHOD(graph_to_json),
    METHOD(create_session), METHOD(run_session), METHOD(explain_session), {NULL}};
