/* OpenCL's error codes as statuses. */
#include "providers/opencl/opencl.h"

#define KNOWN_ERROR(code, status)                                                                  \
  case code: return host->fail(status, "%s failed with " #code, call)

pml_status opencl_check(const pml_host *host, cl_int error, const char *call) {
  switch (error) {
    case CL_SUCCESS:
      return PML_OK;
      KNOWN_ERROR(CL_OUT_OF_HOST_MEMORY, PML_ERROR_OUT_OF_MEMORY);
      KNOWN_ERROR(CL_OUT_OF_RESOURCES, PML_ERROR_OUT_OF_MEMORY);
      KNOWN_ERROR(CL_MEM_OBJECT_ALLOCATION_FAILURE, PML_ERROR_OUT_OF_MEMORY);
      KNOWN_ERROR(CL_INVALID_BUFFER_SIZE, PML_ERROR_OUT_OF_MEMORY);
      KNOWN_ERROR(CL_DEVICE_NOT_AVAILABLE, PML_ERROR_DEVICE_REMOVED);
      KNOWN_ERROR(CL_INVALID_COMMAND_QUEUE, PML_ERROR_PROVIDER);
      KNOWN_ERROR(CL_INVALID_WORK_GROUP_SIZE, PML_ERROR_PROVIDER);
    default: return host->fail(PML_ERROR_PROVIDER, "%s failed with OpenCL error %d", call, error);
  }
}
