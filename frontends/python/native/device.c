/* Instances, providers and devices. */
#include "frontends/python/native/binding.h"

FUNCTION(create_instance) {
  pml_instance *instance;
  CALL_UNLOCKED(pml_instance_create(NULL, &instance));
  return wrap_object(instance, "pml_instance");
}

FUNCTION(add_manifest) {
  pml_instance *instance;
  const char *path;
  if (!PyArg_ParseTuple(arguments, "O&y", as_pml_instance, &instance, &path)) return NULL;
  CALL_UNLOCKED(pml_instance_add_manifest(instance, path));
  Py_RETURN_NONE;
}

static PyObject *dtype_list(pml_data_types types) {
  PyObject *list = PyList_New(0);
  FOR_EACH_DATA_TYPE (type)
    if (list && types & PML_TYPE_BIT(type)) append_to(&list, dtype_object(type, false));
  return list;
}

FUNCTION(list_providers) {
  pml_instance *instance;
  if (!PyArg_ParseTuple(arguments, "O&", as_pml_instance, &instance)) return NULL;
  PyObject *list = PyList_New(0);
  pml_provider_info info = {sizeof info};
  for (uint32_t i = 0; list && pml_instance_get_provider(instance, i, &info) == PML_OK; i++)
    append_to(&list, Py_BuildValue("NNN", text_object(info.name), text_object(info.version),
                                   text_object(info.manifest_path)));
  return list;
}

static PyObject *adapter_object(const pml_adapter_info *info) {
  static const char *const kinds[] = {[PML_DEVICE_KIND_ACCELERATOR] = "accelerator",
                                      [PML_DEVICE_KIND_GPU] = "gpu",
                                      [PML_DEVICE_KIND_CPU] = "cpu",
                                      [PML_DEVICE_KIND_SOFTWARE] = "software"};
  return Py_BuildValue("NINsNKN", text_object(info->provider), info->device_index,
                       text_object(info->name), kinds[info->kind], text_object(info->driver),
                       (unsigned long long)info->memory_size, dtype_list(info->data_types));
}

FUNCTION(provider_adapter) {
  pml_instance *instance;
  const char *provider;
  uint32_t index;
  if (!PyArg_ParseTuple(arguments, "O&sI", as_pml_instance, &instance, &provider, &index))
    return NULL;
  pml_adapter_info info = {sizeof info};
  CALL_UNLOCKED(pml_instance_get_adapter(instance, provider, index, &info));
  return adapter_object(&info);
}

FUNCTION(device_adapter) {
  pml_device *device;
  uint32_t position;
  if (!PyArg_ParseTuple(arguments, "O&I", as_pml_device, &device, &position)) return NULL;
  pml_adapter_info info = {sizeof info};
  CALL_UNLOCKED(pml_device_get_adapter(device, position, &info));
  return adapter_object(&info);
}

static PyObject *open_device(pml_instance *instance, const pml_device_desc *desc) {
  pml_device *device;
  CALL_UNLOCKED(pml_device_create(instance, desc, &device));
  return wrap_object(device, "pml_device");
}

FUNCTION(create_device) {
  pml_instance *instance;
  pml_device_desc desc = {sizeof desc};
  PyObject *triples;
  int fallback, debug;
  if (!PyArg_ParseTuple(arguments, "O&zppO!", as_pml_instance, &instance, &desc.providers,
                        &fallback, &debug, &PyTuple_Type, &triples))
    return NULL;
  desc.flags = (fallback ? 0 : PML_DEVICE_NO_FALLBACK) | (debug ? PML_DEVICE_DEBUG : 0);
  desc.option_count = (uint32_t)PyTuple_Size(triples);
  pml_option *options = PyMem_Calloc(desc.option_count, sizeof *options);
  if (!options) return PyErr_NoMemory();
  desc.options = options;
  bool parsed = true;
  for (uint32_t i = 0; parsed && i < desc.option_count; i++)
    parsed = PyArg_ParseTuple(PyTuple_GetItem(triples, i), "zss", &options[i].provider,
                              &options[i].key, &options[i].value);
  PyObject *device = parsed ? open_device(instance, &desc) : NULL;
  PyMem_Free(options);
  return device;
}

static PyObject *route_object(pml_device *device, const pml_route_info *route) {
  pml_adapter_info adapter = {sizeof adapter};
  if (!succeeded(pml_device_get_adapter(device, route->adapter, &adapter))) return NULL;
  return Py_BuildValue("NsNNsd", text_object(route->name),
                       pml_operator_schema_of(route->type)->name, text_object(adapter.provider),
                       text_object(route->reason), pml_operator_schema_of(route->run_as)->name,
                       1e-9 * (double)route->estimated_ns);
}

PyObject *route_list(pml_compiled_operator *compiled) {
  pml_device *device;
  if (!compiled) return PyList_New(0);
  if (!succeeded(pml_object_get_device(compiled, &device))) return NULL;
  PyObject *list = PyList_New(0);
  pml_route_info route = {sizeof route};
  for (uint32_t i = 0; list && pml_compiled_operator_get_route(compiled, i, &route) == PML_OK; i++)
    if (route.partition != PML_NONE) append_to(&list, route_object(device, &route));
  pml_release(device);
  return list;
}

PyMethodDef device_methods[] = {METHOD(create_instance),
                                METHOD(add_manifest),
                                METHOD(list_providers),
                                METHOD(provider_adapter),
                                METHOD(device_adapter),
                                METHOD(create_device),
                                {NULL}};
