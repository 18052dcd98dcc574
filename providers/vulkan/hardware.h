/* What a physical device offers, and what of it a logical device has turned on. */
#ifndef VULKAN_HARDWARE_H
#define VULKAN_HARDWARE_H

#include "providers/vulkan/api.h"

/* The features that kernels can use. */
typedef struct vulkan_features {
  bool timeline, float64, int64, int16, int8, float16, storage16, storage8;
  bool full_subgroups, subgroup_size_control, memory_model, device_scope, matrices;
  bool packed_dot, bfloat16, bfloat16_matrices;
} vulkan_features;

/* The extensions that have features of their own. */
typedef struct vulkan_extensions {
  bool size_control, matrices, dot_product, bfloat16;
} vulkan_extensions;

typedef struct vulkan_hardware {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  uint64_t max_allocation_bytes;
  uint32_t queue_family, timestamp_bits;
  uint32_t required_subgroup_size; /* 0 for the device's own */
  bool keeps_nan, pushes_descriptors;
  bool is_subset; /* it is built on another API, as MoltenVK is */
  vulkan_features features;
  pml_device_info info;
  gpu_capabilities capabilities;
} vulkan_hardware;

/* Describes the device as the application `made` it, with its queue family, or else as
 * vulkan_create_device will. Strings go into `pool`. PML_ERROR_UNSUPPORTED says why it is unfit. */
pml_status vulkan_inspect(const pml_host *host, const vulkan_instance_api *api, arena *pool,
                          VkPhysicalDevice handle, const VkDeviceCreateInfo *made,
                          uint32_t queue_family, vulkan_hardware *out_hardware);

gpu_class vulkan_class_of(const VkPhysicalDeviceProperties *properties);

/* features.c */
vulkan_features vulkan_offered_features(const vulkan_instance_api *api, VkPhysicalDevice handle,
                                        vulkan_extensions offered);
vulkan_features vulkan_enabled_features(const VkDeviceCreateInfo *made);
pml_status vulkan_create_device(const pml_host *host, const vulkan_instance_api *api,
                                const vulkan_hardware *hardware, VkDevice *out_device);

#endif
