/* An OpenCL layer that prints how many groups each flush has, and takes these settings:
 *
 * STAND_IN_VENDOR             is a GPU of two cores with this vendor id
 * STAND_IN_VENDOR_NAME        and this vendor
 * STAND_IN_KERNEL_GROUP_SIZE  no kernel runs in larger groups, whatever the device's limit
 * STAND_IN_KERNEL_BYTES       every kernel needs this much local memory */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <portml/status.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numeric.h"
#include "tests/stand_ins/settings.h"

static struct _cl_icd_dispatch next, own;
static _Atomic uint64_t unflushed_groups;

static cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *out_size) {
  if (out && room < size) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, size);
  if (out_size) *out_size = size;
  return CL_SUCCESS;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *out_size) {
  const cl_uint vendor = setting("STAND_IN_VENDOR"), cores = 2;
  const cl_device_type type = CL_DEVICE_TYPE_GPU;
  const char *vendor_name = getenv("STAND_IN_VENDOR_NAME");
  if (vendor && name == CL_DEVICE_TYPE) return answer(&type, sizeof type, room, out, out_size);
  if (vendor && name == CL_DEVICE_VENDOR_ID)
    return answer(&vendor, sizeof vendor, room, out, out_size);
  if (vendor && name == CL_DEVICE_MAX_COMPUTE_UNITS)
    return answer(&cores, sizeof cores, room, out, out_size);
  if (vendor_name && name == CL_DEVICE_VENDOR)
    return answer(vendor_name, strlen(vendor_name) + 1, room, out, out_size);
  return next.clGetDeviceInfo(device, name, room, out, out_size);
}

static cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                          size_t room, void *out, size_t *out_size) {
  const size_t group_size = setting("STAND_IN_KERNEL_GROUP_SIZE");
  const cl_ulong bytes = setting("STAND_IN_KERNEL_BYTES");
  if (group_size && name == CL_KERNEL_WORK_GROUP_SIZE)
    return answer(&group_size, sizeof group_size, room, out, out_size);
  if (bytes && name == CL_KERNEL_LOCAL_MEM_SIZE)
    return answer(&bytes, sizeof bytes, room, out, out_size);
  return next.clGetKernelWorkGroupInfo(kernel, device, name, room, out, out_size);
}

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offsets,
                      const size_t *global_sizes, const size_t *local_sizes, cl_uint wait_count,
                      const cl_event *waits, cl_event *out_event) {
  size_t limit = setting("STAND_IN_KERNEL_GROUP_SIZE"), groups = 1;
  if (limit && local_sizes[0] > limit) return CL_INVALID_WORK_GROUP_SIZE;
  if (setting("STAND_IN_KERNEL_BYTES")) return CL_OUT_OF_RESOURCES;
  for (cl_uint axis = 0; axis < rank; axis++) groups *= global_sizes[axis] / local_sizes[axis];
  unflushed_groups += groups;
  return next.clEnqueueNDRangeKernel(queue, kernel, rank, offsets, global_sizes, local_sizes,
                                     wait_count, waits, out_event);
}

static cl_int flush(cl_command_queue queue) {
  report_submission(atomic_exchange(&unflushed_groups, 0));
  return next.clFlush(queue);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
PML_EXPORT cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *out, size_t *out_size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(&version, sizeof version, room, out, out_size);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
PML_EXPORT cl_int clInitLayer(cl_uint count, const struct _cl_icd_dispatch *target,
                              cl_uint *out_count, const struct _cl_icd_dispatch **out_entries) {
  *out_count = MIN(count, sizeof own / sizeof(void *));
  memcpy(&next, target, *out_count * sizeof(void *));
  own = next;
  own.clGetDeviceInfo = device_info;
  own.clGetKernelWorkGroupInfo = kernel_info;
  own.clEnqueueNDRangeKernel = enqueue;
  own.clFlush = flush;
  *out_entries = &own;
  return CL_SUCCESS;
}
