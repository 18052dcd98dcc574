/* What a device is and can do. */
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "providers/opencl/opencl.h"

/* Queries go on after a failure, giving zeros; `error` keeps the first. */
typedef struct inquiry {
  cl_device_id id;
  arena *pool;
  cl_int error;
} inquiry;

static void *ask(inquiry *device, cl_device_info name, size_t size, void *out_value) {
  if (!device->error) device->error = clGetDeviceInfo(device->id, name, size, out_value, NULL);
  return out_value;
}
#define ASK(device, name, type) (*(type *)ask(device, name, sizeof(type), &(type){0}))

static const char *ask_text(inquiry *device, cl_device_info name) {
  size_t size = 0;
  if (!device->error) device->error = clGetDeviceInfo(device->id, name, 0, NULL, &size);
  char *text = arena_allocate(device->pool, size + 1, 1);
  return text ? ask(device, name, size, text) : "";
}

static bool lists(const char *extensions, const char *name) {
  for (const char *at = extensions; (at = strstr(at, name)); at++)
    if (at[strlen(name)] == ' ' || !at[strlen(name)]) return true;
  return false;
}

/* The version reads "OpenCL <major>.<minor> <the vendor's text>". */
static bool is_at_least_1_2(const char *version) {
  char *end;
  long major = strtol(version + strcspn(version, " "), &end, 10);
  return major > 1 || (major == 1 && *end == '.' && strtol(end + 1, NULL, 10) >= 2);
}

/* NVIDIA's compiler takes inline PTX, which reaches its shuffles, dot products and matrix units. */
static void add_nvidia_features(inquiry *device, gpu_capabilities *can) {
  can->features |= GPU_SUBGROUPS | GPU_RESIDENT_GROUPS;
  can->subgroup_size = ASK(device, CL_DEVICE_WARP_SIZE_NV, cl_uint);
  cl_uint generation = 10 * ASK(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, cl_uint) +
                       ASK(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, cl_uint);
  if (generation >= 61) can->features |= GPU_PACKED_DOT;
  if (generation < 80) return;
  can->features |= GPU_MATRIX_UNITS | GPU_INTEGER_UNITS | GPU_BFLOAT16_UNITS;
  can->matrix_m = can->matrix_n = can->matrix_k = 16;
  can->integer_matrix_k = 32;
}

/* Mobile drivers give no PCI id: Arm's gives the model of the GPU. */
static gpu_class find_class(inquiry *device) {
  static const char *const mobile_vendors[] = {"ARM", "Arm", "QUALCOMM", "Qualcomm", "Imagination"};
  if (ASK(device, CL_DEVICE_TYPE, cl_device_type) & CL_DEVICE_TYPE_CPU) return GPU_CLASS_SOFTWARE;
  const char *vendor = ask_text(device, CL_DEVICE_VENDOR);
  for (size_t i = 0; i < COUNT_OF(mobile_vendors); i++)
    if (!strncmp(vendor, mobile_vendors[i], strlen(mobile_vendors[i]))) return GPU_CLASS_MOBILE;
  return gpu_class_of_vendor(ASK(device, CL_DEVICE_VENDOR_ID, cl_uint));
}

static gpu_capabilities find_capabilities(inquiry *device) {
  size_t item_sizes[16] = {0};
  ask(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes);
  size_t group_size = ASK(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t);
  size_t image_width = ASK(device, CL_DEVICE_IMAGE2D_MAX_WIDTH, size_t);
  size_t image_height = ASK(device, CL_DEVICE_IMAGE2D_MAX_HEIGHT, size_t);
  cl_ulong shared_bytes = ASK(device, CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong);
  gpu_capabilities can = {
      .device_class = find_class(device),
      .features = GPU_SMALL_ACCESS | GPU_HALF_ROUNDING,
      .compute_units = ASK(device, CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint),
      .max_group_size = MIN(MIN(group_size, item_sizes[0]), 1024),
      /* OpenCL has no query. Global sizes then fit 32 bits, and NVIDIA's grids. */
      .max_group_count = {INT32_MAX / 1024, UINT16_MAX, UINT16_MAX},
      .max_shared_bytes = MIN(shared_bytes, 64 << 10),
      .max_bindings = GPU_MAX_BINDINGS,
      .max_arguments = ASK(device, CL_DEVICE_MAX_PARAMETER_SIZE, size_t) / sizeof(cl_uint),
      .arguments_per_binding = 2 * sizeof(cl_ulong) / sizeof(cl_uint),
      .binding_alignment = sizeof(cl_uint4),
      .max_image_size = MIN(image_width, image_height),
      .dispatch_ns = 5000,
      .max_binding_bytes = ASK(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong)};

  const char *extensions = ask_text(device, CL_DEVICE_EXTENSIONS);
  bool full_profile = strcmp(ask_text(device, CL_DEVICE_PROFILE), "FULL_PROFILE") == 0;
  if (full_profile || lists(extensions, "cles_khr_int64")) can.features |= GPU_INT64;
  if (lists(extensions, "cl_khr_fp64")) can.features |= GPU_FLOAT64;
  if (lists(extensions, "cl_khr_fp16")) can.features |= GPU_HALF_MATH;
  if (lists(extensions, "cl_khr_integer_dot_product")) can.features |= GPU_PACKED_DOT;
  if (ASK(device, CL_DEVICE_IMAGE_SUPPORT, cl_bool)) can.features |= GPU_IMAGES;
  if (lists(extensions, "cl_nv_device_attribute_query")) add_nvidia_features(device, &can);
  return can;
}

static const char *find_flaw(inquiry *device, const gpu_capabilities *can) {
  if (!is_at_least_1_2(ask_text(device, CL_DEVICE_VERSION))) return "is older than OpenCL 1.2";
  if (!ASK(device, CL_DEVICE_AVAILABLE, cl_bool)) return "is not available";
  if (!ASK(device, CL_DEVICE_COMPILER_AVAILABLE, cl_bool)) return "has no compiler";
  if (!ASK(device, CL_DEVICE_ENDIAN_LITTLE, cl_bool)) return "is big-endian";
  return can->features & GPU_INT64 ? NULL : "has no 64-bit integers";
}

pml_status opencl_inspect_device(const pml_host *host, arena *pool, cl_device_id id,
                                 opencl_device *out_device) {
  inquiry device = {id, pool};
  cl_device_type type = ASK(&device, CL_DEVICE_TYPE, cl_device_type);
  gpu_capabilities can = find_capabilities(&device);
  *out_device = (opencl_device){
      .id = id,
      .platform = ASK(&device, CL_DEVICE_PLATFORM, cl_platform_id),
      .info = {.kind = can.device_class == GPU_CLASS_SOFTWARE ? PML_DEVICE_KIND_SOFTWARE
                       : type & CL_DEVICE_TYPE_GPU            ? PML_DEVICE_KIND_GPU
                                                              : PML_DEVICE_KIND_ACCELERATOR,
               .name = ask_text(&device, CL_DEVICE_NAME),
               .driver = arena_format(pool, "%s, driver %s", ask_text(&device, CL_DEVICE_VERSION),
                                      ask_text(&device, CL_DRIVER_VERSION)),
               .memory_size = ASK(&device, CL_DEVICE_GLOBAL_MEM_SIZE, cl_ulong)},
      .capabilities = can,
      .local_bytes = ASK(&device, CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong)};
  const char *flaw = find_flaw(&device, &out_device->capabilities);
  if (pool->failed) return opencl_out_of_memory(host);
  TRY(opencl_check(host, device.error, "clGetDeviceInfo"));
  return flaw ? host->fail(PML_ERROR_UNSUPPORTED, "%s %s", out_device->info.name, flaw) : PML_OK;
}
