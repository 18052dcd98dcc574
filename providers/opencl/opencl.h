/* The OpenCL driver: the objects and entries of providers/gpu/driver.h, on OpenCL 1.2. */
#ifndef OPENCL_OPENCL_H
#define OPENCL_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <portml/interop.h>
#include <pthread.h>

#include "base/try.h"
#include "providers/gpu/driver.h"

typedef struct opencl_device {
  cl_device_id id;
  cl_platform_id platform;
  pml_device_info info;
  gpu_capabilities capabilities;
  cl_ulong local_bytes; /* all that a kernel may take, with what its compiler adds */
} opencl_device;

struct gpu_instance {
  arena arena;
  const pml_host *host;
  pthread_mutex_t lock; /* guards the arena once devices open */
  ARENA_LIST(opencl_device) devices;
};

enum { OPENCL_KEPT_SUBMISSIONS = 64 };

struct gpu_queue {
  const pml_host *host;
  disk_cache *cache;
  opencl_device device;
  cl_context context;
  cl_command_queue queue;
  pml_opencl_device_desc native;
  cl_command_queue timed_queue; /* profiling can slow every launch, so it has its own */
  bool out_of_order;            /* an application's queue may be */

  pthread_mutex_t lock; /* guards the rest, and timers' events */
  uint64_t last_ticket;
  cl_event submissions[OPENCL_KEPT_SUBMISSIONS]; /* the end of each, by ticket */
};

struct gpu_buffer {
  cl_mem memory;
  /* Upload and readback buffers stay mapped, and transfers name this address: it is pinned. */
  char *mapped;
  size_t image_region[3];
};

struct gpu_pipeline {
  cl_program program;
  uint32_t image_mask;
};

struct gpu_timer {
  uint32_t slot_count;
  cl_event events[];
};

/* PML_OK for CL_SUCCESS; otherwise fails, naming the call and the error. */
pml_status opencl_check(const pml_host *host, cl_int error, const char *call);
#define OPENCL_TRY(host, function, ...) TRY(opencl_check(host, function(__VA_ARGS__), #function))

static inline pml_status opencl_out_of_memory(const pml_host *host) {
  return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
}

/* Strings go into `pool`. PML_ERROR_UNSUPPORTED, with the reason, if it cannot run our kernels. */
pml_status opencl_inspect_device(const pml_host *host, arena *pool, cl_device_id id,
                                 opencl_device *out_device);

/* Each sets the entries that its file implements. */
void opencl_add_device_entries(gpu_driver *driver);
void opencl_add_memory_entries(gpu_driver *driver);
void opencl_add_program_entries(gpu_driver *driver);
void opencl_add_command_entries(gpu_driver *driver);

#endif
