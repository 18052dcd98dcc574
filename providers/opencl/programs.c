/* Building programs, from the cache of binaries where it can. */
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "providers/opencl/opencl.h"

static const char build_options[] = "-cl-std=CL1.2 -w";

static pml_guid key_of(const gpu_queue *queue, const gpu_source *source) {
  const char *parts[] = {build_options, queue->device.info.name, queue->device.info.driver,
                         source->text};
  pml_guid key = {0};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
    hash_add(&key, parts[i], strlen(parts[i]));
  return key;
}

static cl_int build(const gpu_queue *queue, cl_program program) {
  return clBuildProgram(program, 1, &queue->device.id, build_options, NULL, NULL);
}

/* Null if there is no binary, or the driver no longer takes it. */
static cl_program load_binary(const gpu_queue *queue, const pml_guid *key, arena *scratch) {
  file_mapping binary;
  if (!disk_cache_load(queue->cache, key, scratch, &binary)) return NULL;
  const unsigned char *bytes = binary.bytes;
  cl_program program = clCreateProgramWithBinary(queue->context, 1, &queue->device.id, &binary.size,
                                                 &bytes, NULL, NULL);
  if (!program || build(queue, program) == CL_SUCCESS) return program;
  clReleaseProgram(program);
  return NULL;
}

/* A program has a binary for each device of its context, and only ours is built. */
static void store_binary(const gpu_queue *queue, const pml_guid *key, cl_program program,
                         arena *scratch) {
  cl_uint count;
  if (!queue->cache->folder ||
      clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof count, &count, NULL))
    return;
  cl_device_id *devices = ARENA_NEW(scratch, cl_device_id, count);
  size_t *sizes = ARENA_NEW(scratch, size_t, count);
  unsigned char **binaries = ARENA_NEW(scratch, unsigned char *, count);
  if (scratch->failed ||
      clGetProgramInfo(program, CL_PROGRAM_DEVICES, count * sizeof *devices, devices, NULL) ||
      clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL))
    return;
  for (cl_uint i = 0; i < count; i++) binaries[i] = arena_allocate(scratch, sizes[i], 1);
  if (scratch->failed ||
      clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
    return;
  for (cl_uint i = 0; i < count; i++)
    if (devices[i] == queue->device.id && sizes[i])
      disk_cache_store(queue->cache, key, binaries[i], sizes[i]);
}

static pml_status fail_with_log(const gpu_queue *queue, const gpu_source *source,
                                cl_program program, arena *scratch) {
  size_t size = 0;
  clGetProgramBuildInfo(program, queue->device.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = arena_allocate(scratch, size + 1, 1);
  if (log) clGetProgramBuildInfo(program, queue->device.id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  return queue->host->fail(PML_ERROR_PROVIDER, "the OpenCL compiler refused kernel %s: %s",
                           source->name, log ? log : "");
}

static pml_status make_program(const gpu_queue *queue, const gpu_source *source, arena *scratch,
                               cl_program *out_program) {
  pml_guid key = key_of(queue, source);
  *out_program = load_binary(queue, &key, scratch);
  if (*out_program) return PML_OK;
  cl_int error;
  const char *text = source->text;
  *out_program = clCreateProgramWithSource(queue->context, 1, &text, NULL, &error);
  TRY(opencl_check(queue->host, error, "clCreateProgramWithSource"));
  error = build(queue, *out_program);
  if (error == CL_BUILD_PROGRAM_FAILURE) return fail_with_log(queue, source, *out_program, scratch);
  TRY(opencl_check(queue->host, error, "clBuildProgram"));
  store_binary(queue, &key, *out_program, scratch);
  return PML_OK;
}

/* A kernel that needs many registers runs in smaller groups than the device's limit. NVIDIA's
 * driver always says 256, though it fits the registers to the size in the source. */
static pml_status check_limits(const gpu_queue *queue, const gpu_source *source, cl_kernel kernel) {
  const opencl_device *device = &queue->device;
  size_t group_size;
  cl_ulong local_bytes;
  OPENCL_TRY(queue->host, clGetKernelWorkGroupInfo, kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
             sizeof group_size, &group_size, NULL);
  OPENCL_TRY(queue->host, clGetKernelWorkGroupInfo, kernel, device->id, CL_KERNEL_LOCAL_MEM_SIZE,
             sizeof local_bytes, &local_bytes, NULL);
  if (source->group_size > group_size && device->capabilities.device_class != GPU_CLASS_NVIDIA)
    return queue->host->fail(PML_ERROR_UNSUPPORTED,
                             "kernel %s has groups of %u, and the driver runs it in at most %zu",
                             source->name, source->group_size, group_size);
  if (local_bytes > device->local_bytes)
    return queue->host->fail(PML_ERROR_UNSUPPORTED,
                             "kernel %s needs %" PRIu64
                             " bytes of local memory, and the device has %" PRIu64,
                             source->name, (uint64_t)local_bytes, (uint64_t)device->local_bytes);
  return PML_OK;
}

static pml_status check_program(const gpu_queue *queue, const gpu_source *source,
                                cl_program program) {
  cl_int error;
  cl_kernel kernel = clCreateKernel(program, "portml_kernel", &error);
  TRY(opencl_check(queue->host, error, "clCreateKernel"));
  pml_status status = check_limits(queue, source, kernel);
  clReleaseKernel(kernel);
  return status;
}

static void release_pipeline(gpu_queue *queue, gpu_pipeline *pipeline) {
  if (pipeline->program) clReleaseProgram(pipeline->program);
  memory_free(queue->host->allocator, pipeline);
}

static pml_status create_pipeline(gpu_queue *queue, const gpu_source *source,
                                  gpu_pipeline **out_pipeline) {
  gpu_pipeline *pipeline = MEMORY_NEW(queue->host->allocator, gpu_pipeline, 1);
  if (!pipeline) return opencl_out_of_memory(queue->host);
  pipeline->image_mask = source->image_mask;
  arena scratch = {.allocator = queue->host->allocator};
  pml_status status = make_program(queue, source, &scratch, &pipeline->program);
  arena_release(&scratch);
  if (status == PML_OK) status = check_program(queue, source, pipeline->program);
  if (status == PML_OK)
    *out_pipeline = pipeline;
  else
    release_pipeline(queue, pipeline);
  return status;
}

void opencl_add_program_entries(gpu_driver *driver) {
  driver->create_pipeline = create_pipeline;
  driver->release_pipeline = release_pipeline;
}
