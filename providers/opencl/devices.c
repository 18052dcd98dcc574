/* Listing and opening devices. */
#include "providers/opencl/opencl.h"

static void destroy(gpu_instance *instance) {
  pthread_mutex_destroy(&instance->lock);
  arena_release(&instance->arena);
  memory_free(instance->host->allocator, instance);
}

/* Keeps the list in order of kind, so that device 0 is a real GPU where there is one. */
static void insert_device(gpu_instance *instance, const opencl_device *device) {
  if (!ARENA_PUSH(&instance->arena, &instance->devices, *device)) return;
  opencl_device *place = &instance->devices.items[instance->devices.count - 1];
  for (; place > instance->devices.items && place[-1].info.kind > device->info.kind; place--)
    place[0] = place[-1];
  *place = *device;
}

/* Returns the last reason for which something was left out. */
static pml_status add_platform(gpu_instance *instance, cl_platform_id platform) {
  const pml_host *host = instance->host;
  cl_uint count = 0;
  cl_int error = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count);
  if (error == CL_DEVICE_NOT_FOUND)
    return host->fail(PML_ERROR_UNSUPPORTED, "an OpenCL driver is installed, but has no device");
  TRY(opencl_check(host, error, "clGetDeviceIDs"));
  cl_device_id *ids = ARENA_NEW(&instance->arena, cl_device_id, count);
  if (!ids) return opencl_out_of_memory(host);
  OPENCL_TRY(host, clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, ids, NULL);
  pml_status last_failure = PML_OK;
  for (cl_uint i = 0; i < count; i++) {
    opencl_device device;
    pml_status status = opencl_inspect_device(host, &instance->arena, ids[i], &device);
    if (status == PML_OK)
      insert_device(instance, &device);
    else
      last_failure = status;
  }
  return last_failure;
}

static pml_status list_devices(gpu_instance *instance) {
  const pml_host *host = instance->host;
  cl_uint count = 0;
  cl_int error = clGetPlatformIDs(0, NULL, &count);
  if (error == CL_PLATFORM_NOT_FOUND_KHR || (!error && !count))
    return host->fail(PML_ERROR_UNSUPPORTED, "the OpenCL loader found no driver");
  TRY(opencl_check(host, error, "clGetPlatformIDs"));
  cl_platform_id *platforms = ARENA_NEW(&instance->arena, cl_platform_id, count);
  if (!platforms) return opencl_out_of_memory(host);
  OPENCL_TRY(host, clGetPlatformIDs, count, platforms, NULL);
  pml_status status = PML_OK;
  for (cl_uint i = 0; i < count; i++) {
    status = add_platform(instance, platforms[i]);
    if (status != PML_OK) host->log(host, PML_LOG_WARNING, "opencl: %s", host->error_message());
  }
  if (instance->arena.failed) return opencl_out_of_memory(host);
  return instance->devices.count ? PML_OK : status;
}

static pml_status create(const pml_host *host, gpu_instance **out_instance) {
  /* Some drivers set themselves up in their first calls, and not safely for several threads. */
  static pthread_mutex_t listing_lock = PTHREAD_MUTEX_INITIALIZER;
  gpu_instance *instance = MEMORY_NEW(host->allocator, gpu_instance, 1);
  if (!instance) return opencl_out_of_memory(host);
  instance->host = host;
  instance->arena.allocator = host->allocator;
  pthread_mutex_init(&instance->lock, NULL);
  pthread_mutex_lock(&listing_lock);
  pml_status status = list_devices(instance);
  pthread_mutex_unlock(&listing_lock);
  if (status == PML_OK)
    *out_instance = instance;
  else
    destroy(instance);
  return status;
}

static void report(const opencl_device *device, pml_device_info *out_info,
                   gpu_capabilities *out_capabilities) {
  out_info->kind = device->info.kind;
  out_info->name = device->info.name;
  out_info->driver = device->info.driver;
  out_info->memory_size = device->info.memory_size;
  *out_capabilities = device->capabilities;
}

static pml_status describe_device(gpu_instance *instance, uint32_t index, pml_device_info *out_info,
                                  gpu_capabilities *out_capabilities) {
  if (index >= instance->devices.count)
    return instance->host->fail(PML_ERROR_NOT_FOUND, "OpenCL has no device %u", index);
  report(&instance->devices.items[index], out_info, out_capabilities);
  return PML_OK;
}

static pml_status create_own_queue(gpu_queue *queue) {
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              (cl_context_properties)queue->device.platform, 0};
  cl_int error;
  queue->context = clCreateContext(properties, 1, &queue->device.id, NULL, NULL, &error);
  TRY(opencl_check(queue->host, error, "clCreateContext"));
  queue->queue = clCreateCommandQueue(queue->context, queue->device.id, 0, &error);
  return opencl_check(queue->host, error, "clCreateCommandQueue");
}

static pml_status adopt_queue(gpu_instance *instance, gpu_queue *queue,
                              const pml_native_handle *native) {
  const pml_host *host = queue->host;
  const pml_opencl_device_desc *desc = native->desc;
  if (native->type != PML_NATIVE_OPENCL_DEVICE || !desc || !desc->queue)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "opencl needs a PML_NATIVE_OPENCL_DEVICE handle with a queue");
  cl_context context;
  cl_device_id id;
  cl_command_queue_properties properties;
  OPENCL_TRY(host, clGetCommandQueueInfo, desc->queue, CL_QUEUE_CONTEXT, sizeof context, &context,
             NULL);
  OPENCL_TRY(host, clGetCommandQueueInfo, desc->queue, CL_QUEUE_DEVICE, sizeof id, &id, NULL);
  OPENCL_TRY(host, clGetCommandQueueInfo, desc->queue, CL_QUEUE_PROPERTIES, sizeof properties,
             &properties, NULL);
  clRetainContext(queue->context = context);
  clRetainCommandQueue(queue->queue = desc->queue);
  queue->out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

  pthread_mutex_lock(&instance->lock);
  instance->arena.failed = false;
  pml_status status = opencl_inspect_device(host, &instance->arena, id, &queue->device);
  pthread_mutex_unlock(&instance->lock);
  return status;
}

static void close_queue(gpu_queue *queue) {
  if (queue->queue) clFinish(queue->queue);
  for (uint32_t i = 0; i < OPENCL_KEPT_SUBMISSIONS; i++)
    if (queue->submissions[i]) clReleaseEvent(queue->submissions[i]);
  if (queue->timed_queue) clReleaseCommandQueue(queue->timed_queue);
  if (queue->queue) clReleaseCommandQueue(queue->queue);
  if (queue->context) clReleaseContext(queue->context);
  pthread_mutex_destroy(&queue->lock);
  memory_free(queue->host->allocator, queue);
}

static pml_status open_queue(gpu_instance *instance, const pml_open_info *info, disk_cache *cache,
                             pml_device_info *out_info, gpu_capabilities *out_capabilities,
                             gpu_queue **out_queue) {
  gpu_queue *queue = MEMORY_NEW(instance->host->allocator, gpu_queue, 1);
  if (!queue) return opencl_out_of_memory(instance->host);
  queue->host = instance->host;
  queue->cache = cache;
  pthread_mutex_init(&queue->lock, NULL);
  if (!info->native_device) queue->device = instance->devices.items[info->device_index];
  pml_status status = info->native_device ? adopt_queue(instance, queue, info->native_device)
                                          : create_own_queue(queue);
  if (status != PML_OK) {
    close_queue(queue);
    return status;
  }
  queue->native.queue = queue->queue;
  report(&queue->device, out_info, out_capabilities);
  *out_queue = queue;
  return PML_OK;
}

static pml_native_handle native_device(gpu_queue *queue) {
  return (pml_native_handle){PML_NATIVE_OPENCL_DEVICE, &queue->native};
}

void opencl_add_device_entries(gpu_driver *driver) {
  driver->create = create;
  driver->destroy = destroy;
  driver->describe_device = describe_device;
  driver->open = open_queue;
  driver->close = close_queue;
  driver->native_device = native_device;
}
