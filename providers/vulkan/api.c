#include "providers/vulkan/api.h"

static pml_status check_found(const pml_host *host, const char *missing) {
  if (!missing) return PML_OK;
  return host->fail(PML_ERROR_UNSUPPORTED, "Vulkan 1.2 is needed, and %s is missing", missing);
}

pml_status vulkan_load_instance_api(const pml_host *host, vulkan_instance_api *api) {
  const char *missing = NULL;
#define LOAD(name)                                                                                 \
  api->vk##name = (PFN_vk##name)api->vkGetInstanceProcAddr(api->instance, "vk" #name);             \
  if (!api->vk##name) missing = "vk" #name;
  VULKAN_INSTANCE_CALLS(LOAD)
#undef LOAD
  return check_found(host, missing);
}

pml_status vulkan_load_device_api(const pml_host *host, const vulkan_instance_api *instance,
                                  VkDevice device, vulkan_device_api *out_api) {
  const char *missing = NULL;
#define LOAD(name)                                                                                 \
  out_api->vk##name = (PFN_vk##name)instance->vkGetDeviceProcAddr(device, "vk" #name);             \
  if (!out_api->vk##name) missing = "vk" #name;
  VULKAN_DEVICE_CALLS(LOAD)
#undef LOAD
  out_api->vkCmdPushDescriptorSetKHR = (PFN_vkCmdPushDescriptorSetKHR)instance->vkGetDeviceProcAddr(
      device, "vkCmdPushDescriptorSetKHR");
  return check_found(host, missing);
}

pml_status vulkan_check(const pml_host *host, VkResult result, const char *call) {
  switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return PML_OK;
    case VK_TIMEOUT: return host->fail(PML_ERROR_TIMEOUT, "the Vulkan device is still at work");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return host->fail(PML_ERROR_OUT_OF_MEMORY, "%s: out of host memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return host->fail(PML_ERROR_OUT_OF_MEMORY, "%s: out of device memory", call);
    case VK_ERROR_DEVICE_LOST:
      return host->fail(PML_ERROR_DEVICE_REMOVED, "%s: the Vulkan device is lost", call);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return host->fail(PML_ERROR_UNSUPPORTED, "the Vulkan loader found no driver");
    case VK_ERROR_INITIALIZATION_FAILED:
      return host->fail(PML_ERROR_UNSUPPORTED, "%s: no Vulkan driver could start a device", call);
    default: return host->fail(PML_ERROR_PROVIDER, "%s gave VkResult %d", call, result);
  }
}
