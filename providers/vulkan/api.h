/* The Vulkan entry points in use. They are looked up at run time, so nothing links the loader. */
#ifndef VULKAN_API_H
#define VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "providers/gpu/driver.h"

/* clang-format off */
#define VULKAN_INSTANCE_CALLS(X) \
  X(CreateDevice) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) \
  X(EnumeratePhysicalDevices) X(GetDeviceProcAddr) X(GetPhysicalDeviceFeatures2) \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)

#define VULKAN_DEVICE_CALLS(X) \
  X(AllocateCommandBuffers) X(AllocateDescriptorSets) X(AllocateMemory) X(BeginCommandBuffer) \
  X(BindBufferMemory) X(CmdBindDescriptorSets) X(CmdBindPipeline) X(CmdCopyBuffer) \
  X(CmdCopyQueryPoolResults) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdPushConstants) \
  X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) \
  X(CreateComputePipelines) X(CreateDescriptorPool) X(CreateDescriptorSetLayout) \
  X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateSemaphore) \
  X(CreateShaderModule) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDescriptorPool) \
  X(DestroyDescriptorSetLayout) X(DestroyDevice) X(DestroyPipeline) X(DestroyPipelineCache) \
  X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroySemaphore) X(DestroyShaderModule) \
  X(EndCommandBuffer) X(FreeMemory) X(GetBufferMemoryRequirements) X(GetDeviceQueue) \
  X(GetPipelineCacheData) X(GetSemaphoreCounterValue) X(MapMemory) X(QueueSubmit) \
  X(ResetCommandPool) X(UpdateDescriptorSets) X(WaitSemaphores)
/* clang-format on */

#define VULKAN_DECLARE(name) PFN_vk##name vk##name;

typedef struct vulkan_instance_api {
  VkInstance instance;
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr;
  VULKAN_INSTANCE_CALLS(VULKAN_DECLARE)
} vulkan_instance_api;

typedef struct vulkan_device_api {
  VULKAN_DEVICE_CALLS(VULKAN_DECLARE)
  PFN_vkCmdPushDescriptorSetKHR vkCmdPushDescriptorSetKHR; /* null without its extension */
} vulkan_device_api;

/* Fills in the rest from the first two members. */
pml_status vulkan_load_instance_api(const pml_host *host, vulkan_instance_api *api);
pml_status vulkan_load_device_api(const pml_host *host, const vulkan_instance_api *instance,
                                  VkDevice device, vulkan_device_api *out_api);

/* PML_OK on success; otherwise fails, naming the call and the error. */
pml_status vulkan_check(const pml_host *host, VkResult result, const char *call);

static inline pml_status vulkan_out_of_memory(const pml_host *host) {
  return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
}

/* The platform's own. */
pml_status vulkan_open_loader(const pml_host *host, void **out_library,
                              PFN_vkGetInstanceProcAddr *out_lookup);
void vulkan_close_loader(void *library);

#endif
