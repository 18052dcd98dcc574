/* Buffers and images. */
#include <inttypes.h>

#include "base/numeric.h"
#include "providers/opencl/opencl.h"

static void release_buffer(gpu_queue *queue, gpu_buffer *buffer) {
  if (buffer->mapped)
    clEnqueueUnmapMemObject(queue->queue, buffer->memory, buffer->mapped, 0, NULL, NULL);
  if (buffer->memory) clReleaseMemObject(buffer->memory);
  memory_free(queue->host->allocator, buffer);
}

static pml_status allocate(gpu_queue *queue, const pml_buffer_info *info, gpu_buffer *buffer) {
  uint64_t size = round_up(MAX(info->size, 1), sizeof(cl_uint4));
  uint64_t limit = queue->device.capabilities.max_binding_bytes;
  if (info->size > limit || size > SIZE_MAX)
    return queue->host->fail(PML_ERROR_OUT_OF_MEMORY,
                             "a buffer of %" PRIu64 " bytes is over the device's "
                             "CL_DEVICE_MAX_MEM_ALLOC_SIZE of %" PRIu64,
                             info->size, limit);
  bool staging = info->heap != PML_HEAP_DEFAULT;
  cl_int error;
  buffer->memory =
      clCreateBuffer(queue->context, CL_MEM_READ_WRITE | (staging ? CL_MEM_ALLOC_HOST_PTR : 0),
                     size, NULL, &error);
  TRY(opencl_check(queue->host, error, "clCreateBuffer"));
  if (!staging) return PML_OK;
  buffer->mapped = clEnqueueMapBuffer(queue->queue, buffer->memory, CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &error);
  return opencl_check(queue->host, error, "clEnqueueMapBuffer");
}

static pml_status wrap(gpu_queue *queue, const pml_buffer_info *info, gpu_buffer *buffer) {
  const pml_host *host = queue->host;
  const pml_opencl_buffer_desc *desc = info->native->desc;
  if (info->native->type != PML_NATIVE_OPENCL_BUFFER || !desc || !desc->memory)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "opencl needs a PML_NATIVE_OPENCL_BUFFER handle with a cl_mem");
  cl_context context;
  cl_mem_object_type type;
  size_t size;
  OPENCL_TRY(host, clGetMemObjectInfo, desc->memory, CL_MEM_CONTEXT, sizeof context, &context,
             NULL);
  OPENCL_TRY(host, clGetMemObjectInfo, desc->memory, CL_MEM_TYPE, sizeof type, &type, NULL);
  OPENCL_TRY(host, clGetMemObjectInfo, desc->memory, CL_MEM_SIZE, sizeof size, &size, NULL);
  if (context != queue->context || type != CL_MEM_OBJECT_BUFFER)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "the cl_mem is not a buffer of the queue's context");
  if (size < info->size)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "the cl_mem has %zu bytes, fewer than the %" PRIu64 " stated", size,
                      info->size);
  clRetainMemObject(buffer->memory = desc->memory);
  return PML_OK;
}

static pml_status create_buffer(gpu_queue *queue, pml_buffer_info *info) {
  gpu_buffer *buffer = MEMORY_NEW(queue->host->allocator, gpu_buffer, 1);
  if (!buffer) return opencl_out_of_memory(queue->host);
  pml_status status = info->native ? wrap(queue, info, buffer) : allocate(queue, info, buffer);
  if (status != PML_OK) {
    release_buffer(queue, buffer);
    return status;
  }
  info->buffer = buffer;
  info->memory = buffer->mapped;
  return PML_OK;
}

static pml_status create_image(gpu_queue *queue, pml_data_type type, uint32_t width,
                               uint32_t height, gpu_buffer **out_image) {
  gpu_buffer *image = MEMORY_NEW(queue->host->allocator, gpu_buffer, 1);
  if (!image) return opencl_out_of_memory(queue->host);
  /* Every device with images has both of these formats. */
  cl_image_format format = {CL_RGBA, type == PML_FLOAT16 ? CL_HALF_FLOAT : CL_FLOAT};
  cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, width, height};
  cl_int error;
  *image =
      (gpu_buffer){clCreateImage(queue->context, CL_MEM_READ_ONLY, &format, &desc, NULL, &error),
                   .image_region = {width, height, 1}};
  if (error)
    release_buffer(queue, image);
  else
    *out_image = image;
  return opencl_check(queue->host, error, "clCreateImage");
}

void opencl_add_memory_entries(gpu_driver *driver) {
  driver->create_buffer = create_buffer;
  driver->create_image = create_image;
  driver->release_buffer = release_buffer;
}
