/* Between vulkan_features and Vulkan's chains of feature structs. */
#include "providers/vulkan/hardware.h"

typedef struct feature_chain {
  VkPhysicalDeviceFeatures2 core;
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT size_control;
#ifdef VK_KHR_cooperative_matrix
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
#endif
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot_product;
#ifdef VK_KHR_shader_bfloat16
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16;
#endif
} feature_chain;

static void append(feature_chain *chain, void *item, VkStructureType type) {
  *(VkBaseOutStructure *)item = (VkBaseOutStructure){type, chain->core.pNext};
  chain->core.pNext = item;
}

static void link_chain(feature_chain *chain, vulkan_extensions extensions) {
  chain->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  append(chain, &chain->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  append(chain, &chain->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (extensions.size_control)
    append(chain, &chain->size_control,
           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
  if (extensions.dot_product)
    append(chain, &chain->dot_product,
           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR);
#ifdef VK_KHR_cooperative_matrix
  chain->matrices.cooperativeMatrix = VK_TRUE;
  if (extensions.matrices)
    append(chain, &chain->matrices,
           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
#endif
#ifdef VK_KHR_shader_bfloat16
  chain->bfloat16.shaderBFloat16Type = chain->bfloat16.shaderBFloat16CooperativeMatrix = VK_TRUE;
  if (extensions.bfloat16)
    append(chain, &chain->bfloat16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR);
#endif
}

static void read_core(const VkPhysicalDeviceFeatures *core, vulkan_features *found) {
  found->float64 = core->shaderFloat64;
  found->int64 = core->shaderInt64;
  found->int16 = core->shaderInt16;
}

/* A feature may come in its version's struct, or in that of the extension it once was. */
static void read_item(const VkBaseInStructure *item, vulkan_features *found) {
#define READ(field, type, name, member)                                                            \
  if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type)                                     \
  found->field = ((const VkPhysicalDevice##name *)item)->member
  READ(storage16, VULKAN_1_1_FEATURES, Vulkan11Features, storageBuffer16BitAccess);
  READ(storage16, 16BIT_STORAGE_FEATURES, 16BitStorageFeatures, storageBuffer16BitAccess);
  READ(storage8, VULKAN_1_2_FEATURES, Vulkan12Features, storageBuffer8BitAccess);
  READ(storage8, 8BIT_STORAGE_FEATURES, 8BitStorageFeatures, storageBuffer8BitAccess);
  READ(int8, VULKAN_1_2_FEATURES, Vulkan12Features, shaderInt8);
  READ(int8, SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderInt8);
  READ(float16, VULKAN_1_2_FEATURES, Vulkan12Features, shaderFloat16);
  READ(float16, SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features, shaderFloat16);
  READ(timeline, VULKAN_1_2_FEATURES, Vulkan12Features, timelineSemaphore);
  READ(timeline, TIMELINE_SEMAPHORE_FEATURES, TimelineSemaphoreFeatures, timelineSemaphore);
  READ(memory_model, VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModel);
  READ(memory_model, VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures, vulkanMemoryModel);
  READ(device_scope, VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModelDeviceScope);
  READ(device_scope, VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures,
       vulkanMemoryModelDeviceScope);
  READ(full_subgroups, VULKAN_1_3_FEATURES, Vulkan13Features, computeFullSubgroups);
  READ(full_subgroups, SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures,
       computeFullSubgroups);
  READ(subgroup_size_control, VULKAN_1_3_FEATURES, Vulkan13Features, subgroupSizeControl);
  READ(subgroup_size_control, SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures,
       subgroupSizeControl);
#ifdef VK_KHR_cooperative_matrix
  READ(matrices, COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix);
#endif
  READ(packed_dot, VULKAN_1_3_FEATURES, Vulkan13Features, shaderIntegerDotProduct);
  READ(packed_dot, SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
       shaderIntegerDotProduct);
#ifdef VK_KHR_shader_bfloat16
  READ(bfloat16, SHADER_BFLOAT16_FEATURES_KHR, ShaderBfloat16FeaturesKHR, shaderBFloat16Type);
  READ(bfloat16_matrices, SHADER_BFLOAT16_FEATURES_KHR, ShaderBfloat16FeaturesKHR,
       shaderBFloat16CooperativeMatrix);
#endif
#undef READ
  if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2)
    read_core(&((const VkPhysicalDeviceFeatures2 *)item)->features, found);
}

vulkan_features vulkan_enabled_features(const VkDeviceCreateInfo *made) {
  vulkan_features found = {0};
  if (made->pEnabledFeatures) read_core(made->pEnabledFeatures, &found);
  for (const VkBaseInStructure *item = made->pNext; item; item = item->pNext)
    read_item(item, &found);
  return found;
}

vulkan_features vulkan_offered_features(const vulkan_instance_api *api, VkPhysicalDevice handle,
                                        vulkan_extensions offered) {
  feature_chain chain = {0};
  link_chain(&chain, offered);
  api->vkGetPhysicalDeviceFeatures2(handle, &chain.core);
  vulkan_features found = vulkan_enabled_features(&(VkDeviceCreateInfo){.pNext = &chain.core});
  /* With the memory model alone, the kernels' atomics would be invalid. */
  found.memory_model &= found.device_scope;
  return found;
}

pml_status vulkan_create_device(const pml_host *host, const vulkan_instance_api *api,
                                const vulkan_hardware *hardware, VkDevice *out_device) {
  const vulkan_features *wanted = &hardware->features;
  gpu_features used = hardware->capabilities.features;
  bool matrices = used & GPU_MATRIX_UNITS;
  feature_chain chain = {
      .core.features = {.shaderFloat64 = wanted->float64,
                        .shaderInt64 = wanted->int64,
                        .shaderInt16 = wanted->int16},
      .v11.storageBuffer16BitAccess = wanted->storage16,
      .v12 = {.storageBuffer8BitAccess = wanted->storage8,
              .shaderFloat16 = wanted->float16,
              .shaderInt8 = wanted->int8,
              .timelineSemaphore = VK_TRUE,
              .vulkanMemoryModel = matrices,
              .vulkanMemoryModelDeviceScope = matrices},
      .size_control = {.subgroupSizeControl = hardware->required_subgroup_size != 0,
                       .computeFullSubgroups = VK_TRUE},
      .dot_product.shaderIntegerDotProduct = VK_TRUE};
  vulkan_extensions needed = {wanted->full_subgroups, matrices, used & GPU_PACKED_DOT,
                              used & GPU_BFLOAT16_UNITS};
  link_chain(&chain, needed);

  const char *extensions[6];
  uint32_t count = 0;
  if (needed.size_control) extensions[count++] = "VK_EXT_subgroup_size_control";
  if (hardware->pushes_descriptors) extensions[count++] = "VK_KHR_push_descriptor";
  if (hardware->is_subset) extensions[count++] = "VK_KHR_portability_subset";
  if (needed.matrices) extensions[count++] = "VK_KHR_cooperative_matrix";
  if (needed.dot_product) extensions[count++] = "VK_KHR_shader_integer_dot_product";
  if (needed.bfloat16) extensions[count++] = "VK_KHR_shader_bfloat16";
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = hardware->queue_family, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             &chain.core,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = count,
                             .ppEnabledExtensionNames = extensions};
  return vulkan_check(host, api->vkCreateDevice(hardware->handle, &info, NULL, out_device),
                      "vkCreateDevice");
}
