#include "providers/vulkan/hardware.h"

#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "base/try.h"
#include "providers/vulkan/compiler.h"

enum { MAX_QUEUE_FAMILIES = 32, MAX_MATRIX_SHAPES = 256, OLDEST_SOUND_LAVAPIPE = 25 };

typedef struct inspection {
  const pml_host *host;
  const vulkan_instance_api *api;
  vulkan_hardware *hardware;
  uint32_t extension_count;
  VkExtensionProperties *extensions;
  VkPhysicalDeviceVulkan11Properties v11;
  VkPhysicalDeviceVulkan12Properties v12;
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT subgroup_sizes;
} inspection;

static bool offers(const inspection *found, const char *extension) {
  for (uint32_t i = 0; i < found->extension_count; i++)
    if (!strcmp(found->extensions[i].extensionName, extension)) return true;
  return false;
}

static bool enables(const VkDeviceCreateInfo *made, const char *extension) {
  for (uint32_t i = 0; i < made->enabledExtensionCount; i++)
    if (!strcmp(made->ppEnabledExtensionNames[i], extension)) return true;
  return false;
}

static pml_status list_extensions(inspection *found, arena *pool) {
  for (int pass = 0; pass < 2; pass++) {
    if (pass) found->extensions = ARENA_NEW(pool, VkExtensionProperties, found->extension_count);
    if (pool->failed) return vulkan_out_of_memory(found->host);
    TRY(vulkan_check(found->host,
                     found->api->vkEnumerateDeviceExtensionProperties(
                         found->hardware->handle, NULL, &found->extension_count, found->extensions),
                     "vkEnumerateDeviceExtensionProperties"));
  }
  return PML_OK;
}

static void read_properties(inspection *found) {
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  found->v11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
  found->v11.pNext = &found->v12;
  found->v12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
  if (offers(found, "VK_NV_shader_sm_builtins")) found->v12.pNext = &nvidia;
  if (offers(found, "VK_AMD_shader_core_properties2")) found->v12.pNext = &amd;
  VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &found->v11};
  found->subgroup_sizes = (VkPhysicalDeviceSubgroupSizeControlPropertiesEXT){
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT, all.pNext};
  if (offers(found, "VK_EXT_subgroup_size_control")) all.pNext = &found->subgroup_sizes;
  vulkan_hardware *hardware = found->hardware;
  found->api->vkGetPhysicalDeviceProperties2(hardware->handle, &all);
  found->api->vkGetPhysicalDeviceMemoryProperties(hardware->handle, &hardware->memory);
  found->v12.pNext = NULL;
  hardware->capabilities.compute_units = nvidia.shaderSMCount + amd.activeComputeUnitCount;
  hardware->max_allocation_bytes = found->v11.maxMemoryAllocationSize;
}

/* Without a `wanted` family, it takes one that only computes, and so leaves the display alone. */
static pml_status choose_family(const inspection *found, uint32_t wanted) {
  VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
  uint32_t count = COUNT_OF(families), best = PML_NONE;
  found->api->vkGetPhysicalDeviceQueueFamilyProperties(found->hardware->handle, &count, families);
  for (uint32_t i = 0; i < count; i++) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) || (wanted != PML_NONE && i != wanted))
      continue;
    if (best == PML_NONE ||
        (families[best].queueFlags & ~families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT &&
         families[i].timestampValidBits))
      best = i;
  }
  if (best == PML_NONE)
    return found->host->fail(PML_ERROR_UNSUPPORTED, "the queue family of %s cannot compute",
                             found->hardware->properties.deviceName);
  found->hardware->queue_family = best;
  found->hardware->timestamp_bits = families[best].timestampValidBits;
  return PML_OK;
}

#ifdef VK_KHR_cooperative_matrix
static bool multiplies(const VkCooperativeMatrixPropertiesKHR *shape, VkComponentTypeKHR factors,
                       VkComponentTypeKHR sums) {
  return shape->AType == factors && shape->BType == factors && shape->CType == sums &&
         shape->ResultType == sums && !shape->saturatingAccumulation &&
         shape->scope == VK_SCOPE_SUBGROUP_KHR;
}

/* Other types are taken in the rows and columns of float16. */
static void add_matrix_type(const vulkan_features *has, const VkCooperativeMatrixPropertiesKHR *s,
                            gpu_capabilities *out) {
  if (s->MSize != out->matrix_m || s->NSize != out->matrix_n) return;
  if (has->int8 && multiplies(s, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR) &&
      (s->KSize == 8 || s->KSize == 16 || s->KSize == 32)) {
    out->features |= GPU_INTEGER_UNITS;
    out->integer_matrix_k = MAX(out->integer_matrix_k, s->KSize);
  }
#ifdef VK_KHR_shader_bfloat16
  if (has->bfloat16 && has->bfloat16_matrices && vulkan_compiler_has_narrow_products() &&
      multiplies(s, VK_COMPONENT_TYPE_BFLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR) &&
      s->KSize == out->matrix_k)
    out->features |= GPU_BFLOAT16_UNITS;
#endif
}
#endif

/* The largest float16 product, up to 16 on a side, that sums in float32. */
static void find_matrix_shape(const inspection *found, gpu_capabilities *out) {
#ifdef VK_KHR_cooperative_matrix
  PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_shapes =
      (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)found->api->vkGetInstanceProcAddr(
          found->api->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  VkCooperativeMatrixPropertiesKHR shapes[MAX_MATRIX_SHAPES];
  uint32_t count = COUNT_OF(shapes);
  for (uint32_t i = 0; i < count; i++)
    shapes[i] =
        (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  if (!list_shapes || list_shapes(found->hardware->handle, &count, shapes) < 0) return;
  for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
    bool sized = (s->MSize == 8 || s->MSize == 16) && (s->NSize == 8 || s->NSize == 16) &&
                 (s->KSize == 8 || s->KSize == 16);
    if (!sized || !multiplies(s, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR) ||
        s->MSize * s->NSize * s->KSize <= out->matrix_m * out->matrix_n * out->matrix_k)
      continue;
    out->features |= GPU_MATRIX_UNITS;
    out->matrix_m = s->MSize;
    out->matrix_n = s->NSize;
    out->matrix_k = s->KSize;
  }
  for (uint32_t i = 0; i < count; i++) add_matrix_type(&found->hardware->features, &shapes[i], out);
#else
  (void)found, (void)out;
#endif
}

static void describe_features(const inspection *found, gpu_capabilities *out) {
  const vulkan_features *has = &found->hardware->features;
  if (has->float64) out->features |= GPU_FLOAT64;
  if (has->int64) out->features |= GPU_INT64;
  if (has->float16) out->features |= GPU_HALF_MATH;
  if (has->storage8 && has->storage16 && has->int8 && has->int16) out->features |= GPU_SMALL_ACCESS;
  if (has->packed_dot && vulkan_compiler_has_narrow_products()) out->features |= GPU_PACKED_DOT;
  if (has->full_subgroups &&
      found->v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT)
    out->features |= GPU_SUBGROUPS;
  if (out->features & GPU_SUBGROUPS && has->matrices && has->float16 && has->memory_model &&
      has->device_scope && vulkan_compiler_has_matrices())
    find_matrix_shape(found, out);
  /* Vulkan promises neither of these; NVIDIA's own driver gives both. */
  if (found->v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY)
    out->features |= GPU_HALF_ROUNDING | (out->compute_units ? GPU_RESIDENT_GROUPS : 0);
  found->hardware->keeps_nan = found->v12.shaderSignedZeroInfNanPreserveFloat32 &&
                               (!has->float64 || found->v12.shaderSignedZeroInfNanPreserveFloat64);
}

gpu_class vulkan_class_of(const VkPhysicalDeviceProperties *properties) {
  return properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU
             ? GPU_CLASS_SOFTWARE
             : gpu_class_of_vendor(properties->vendorID);
}

/* Intel's drivers give 32 lanes unless asked for fewer, which leaves each lane few registers. */
static void choose_subgroup_size(const inspection *found, gpu_capabilities *out) {
  enum { INTEL_LANES = 16 };
  const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT *sizes = &found->subgroup_sizes;
  out->subgroup_size = found->v11.subgroupSize;
  if (out->device_class != GPU_CLASS_INTEL || !found->hardware->features.subgroup_size_control ||
      !(sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
      sizes->minSubgroupSize > INTEL_LANES || out->subgroup_size <= INTEL_LANES)
    return;
  out->subgroup_size = found->hardware->required_subgroup_size = INTEL_LANES;
  out->max_group_size = (uint32_t)MIN(out->max_group_size,
                                      (uint64_t)sizes->maxComputeWorkgroupSubgroups * INTEL_LANES);
}

static void describe_limits(const inspection *found, gpu_capabilities *out) {
  const VkPhysicalDeviceProperties *properties = &found->hardware->properties;
  const VkPhysicalDeviceLimits *limits = &properties->limits;
  out->device_class = vulkan_class_of(properties);
  bool software = out->device_class == GPU_CLASS_SOFTWARE;
  out->max_group_size =
      MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
  memcpy(out->max_group_count, limits->maxComputeWorkGroupCount, sizeof out->max_group_count);
  out->max_shared_bytes = limits->maxComputeSharedMemorySize;
  out->max_bindings =
      MIN(limits->maxPerStageDescriptorStorageBuffers, limits->maxDescriptorSetStorageBuffers);
  out->max_arguments = limits->maxPushConstantsSize / 4;
  out->binding_alignment = (uint32_t)limits->minStorageBufferOffsetAlignment;
  out->max_binding_bytes = limits->maxStorageBufferRange;
  out->dispatch_ns = software ? 20000 : out->device_class == GPU_CLASS_NVIDIA ? 1900 : 4000;
}

static pml_status describe(const inspection *found, arena *pool) {
  vulkan_hardware *hardware = found->hardware;
  describe_limits(found, &hardware->capabilities);
  choose_subgroup_size(found, &hardware->capabilities);
  describe_features(found, &hardware->capabilities);
  pml_device_info *info = &hardware->info;
  bool software = hardware->capabilities.device_class == GPU_CLASS_SOFTWARE;
  info->kind = software ? PML_DEVICE_KIND_SOFTWARE : PML_DEVICE_KIND_GPU;
  info->name = arena_copy_string(pool, hardware->properties.deviceName);
  info->driver = arena_format(pool, "%s %s", found->v12.driverName, found->v12.driverInfo);
  for (uint32_t i = 0; i < hardware->memory.memoryHeapCount; i++)
    if (hardware->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      info->memory_size = MAX(info->memory_size, hardware->memory.memoryHeaps[i].size);
  return info->name && info->driver ? PML_OK : vulkan_out_of_memory(found->host);
}

static pml_status check_driver(const inspection *found) {
  const char *version = found->v12.driverInfo;
  if (found->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && !strncmp(version, "Mesa ", 5) &&
      strtol(version + 5, NULL, 10) < OLDEST_SOUND_LAVAPIPE)
    return found->host->fail(PML_ERROR_UNSUPPORTED,
                             "lavapipe in %s cuts long loops short; Mesa %d or later is needed",
                             version, OLDEST_SOUND_LAVAPIPE);
  if (!found->hardware->features.timeline)
    return found->host->fail(PML_ERROR_UNSUPPORTED,
                             "the Vulkan device needs the feature timelineSemaphore enabled");
  return PML_OK;
}

static pml_status inspect(inspection *found, arena *scratch, const VkDeviceCreateInfo *made) {
  static const char push[] = "VK_KHR_push_descriptor";
  vulkan_hardware *hardware = found->hardware;
  found->api->vkGetPhysicalDeviceProperties(hardware->handle, &hardware->properties);
  uint32_t version = hardware->properties.apiVersion;
  if (version < VK_API_VERSION_1_2)
    return found->host->fail(PML_ERROR_UNSUPPORTED, "%s has Vulkan 1.%u, and 1.2 is needed",
                             hardware->properties.deviceName, VK_API_VERSION_MINOR(version));
  TRY(list_extensions(found, scratch));
  read_properties(found);
  hardware->pushes_descriptors = made ? enables(made, push) : offers(found, push);
  hardware->is_subset = offers(found, "VK_KHR_portability_subset");
  vulkan_extensions offered = {
      offers(found, "VK_EXT_subgroup_size_control"), offers(found, "VK_KHR_cooperative_matrix"),
      offers(found, "VK_KHR_shader_integer_dot_product"), offers(found, "VK_KHR_shader_bfloat16")};
  hardware->features = made ? vulkan_enabled_features(made)
                            : vulkan_offered_features(found->api, hardware->handle, offered);
  return check_driver(found);
}

pml_status vulkan_inspect(const pml_host *host, const vulkan_instance_api *api, arena *pool,
                          VkPhysicalDevice handle, const VkDeviceCreateInfo *made,
                          uint32_t queue_family, vulkan_hardware *out_hardware) {
  *out_hardware = (vulkan_hardware){handle};
  inspection found = {host, api, out_hardware};
  arena scratch = {.allocator = host->allocator};
  pml_status status = inspect(&found, &scratch, made);
  arena_release(&scratch);
  TRY(status);
  TRY(choose_family(&found, made ? queue_family : PML_NONE));
  return describe(&found, pool);
}
