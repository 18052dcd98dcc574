/* A Vulkan layer that prints how many groups each submission has, and takes these settings:
 *
 * STAND_IN_VENDOR          is a GPU with this vendor id
 * STAND_IN_PORTABLE        has VK_KHR_portability_subset, and insists that it be enabled
 * STAND_IN_WIDE_SUBGROUPS  reports twice the real subgroup size as its own, and refuses a kernel
 *                          with full subgroups that does not ask for the real one */
#define VK_NO_PROTOTYPES
#include <portml/status.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#include "base/numeric.h"
#include "tests/stand_ins/settings.h"

static const char subset[] = "VK_KHR_portability_subset";

/* There is one driver below, so one set of entries serves all instances and devices. */
static PFN_vkGetInstanceProcAddr instance_entry;
static PFN_vkGetDeviceProcAddr device_entry;
static VkInstance last_instance;
static VkDevice last_device;
static uint32_t real_subgroup_size;
#define INSTANCE_CALL(name) ((PFN_##name)instance_entry(last_instance, #name))
#define DEVICE_CALL(name) ((PFN_##name)device_entry(last_device, #name))

/* Kept from the instance's creation: later, the loader would hand out this layer's own. */
static PFN_vkGetPhysicalDeviceProperties next_properties;
static PFN_vkGetPhysicalDeviceProperties2 next_properties2;
static PFN_vkEnumerateDeviceExtensionProperties next_extensions;

static void *find_in_chain(const void *chain, VkStructureType type) {
  const VkBaseInStructure *item = chain;
  while (item && item->sType != type) item = item->pNext;
  return (void *)item;
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkInstance *out_instance) {
  VkLayerInstanceCreateInfo *link = (VkLayerInstanceCreateInfo *)info;
  do link = find_in_chain(link->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  while (link->function != VK_LAYER_LINK_INFO);
  instance_entry = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  last_instance = VK_NULL_HANDLE;
  VkResult result = INSTANCE_CALL(vkCreateInstance)(info, allocator, out_instance);
  if (result != VK_SUCCESS) return result;
  last_instance = *out_instance;
  next_properties = INSTANCE_CALL(vkGetPhysicalDeviceProperties);
  next_properties2 = INSTANCE_CALL(vkGetPhysicalDeviceProperties2);
  next_extensions = INSTANCE_CALL(vkEnumerateDeviceExtensionProperties);
  return VK_SUCCESS;
}

static VkResult create_device(VkPhysicalDevice hardware, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *out_device) {
  VkLayerDeviceCreateInfo *link = (VkLayerDeviceCreateInfo *)info;
  do link = find_in_chain(link->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  while (link->function != VK_LAYER_LINK_INFO);
  device_entry = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;

  const char *names[256];
  VkDeviceCreateInfo rest = *info;
  rest.ppEnabledExtensionNames = names;
  rest.enabledExtensionCount = 0;
  for (uint32_t i = 0; i < MIN(info->enabledExtensionCount, COUNT_OF(names)); i++)
    if (strcmp(info->ppEnabledExtensionNames[i], subset) != 0)
      names[rest.enabledExtensionCount++] = info->ppEnabledExtensionNames[i];
  if (info->enabledExtensionCount - rest.enabledExtensionCount != setting("STAND_IN_PORTABLE"))
    return VK_ERROR_INITIALIZATION_FAILED;
  VkResult result = INSTANCE_CALL(vkCreateDevice)(hardware, &rest, allocator, out_device);
  if (result == VK_SUCCESS) last_device = *out_device;
  return result;
}

static VkResult list_extensions(VkPhysicalDevice hardware, const char *layer, uint32_t *count,
                                VkExtensionProperties *out_extensions) {
  uint32_t room = out_extensions ? *count : UINT32_MAX;
  VkResult result = next_extensions(hardware, layer, count, out_extensions);
  if (result != VK_SUCCESS || !setting("STAND_IN_PORTABLE")) return result;
  if (*count == room) return VK_INCOMPLETE;
  if (out_extensions) memcpy(out_extensions[*count].extensionName, subset, sizeof subset);
  ++*count;
  return VK_SUCCESS;
}

static void disguise(VkPhysicalDeviceProperties *properties) {
  if (!setting("STAND_IN_VENDOR")) return;
  properties->vendorID = setting("STAND_IN_VENDOR");
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

static void get_properties(VkPhysicalDevice hardware, VkPhysicalDeviceProperties *out) {
  next_properties(hardware, out);
  disguise(out);
}

static void get_properties2(VkPhysicalDevice hardware, VkPhysicalDeviceProperties2 *out) {
  next_properties2(hardware, out);
  disguise(&out->properties);
  VkPhysicalDeviceVulkan11Properties *v11 =
      find_in_chain(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  VkPhysicalDeviceSubgroupSizeControlProperties *sizes =
      find_in_chain(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  if (!v11 || !setting("STAND_IN_WIDE_SUBGROUPS")) return;
  real_subgroup_size = v11->subgroupSize;
  v11->subgroupSize *= 2;
  if (sizes) sizes->maxSubgroupSize *= 2;
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *out) {
  for (uint32_t i = 0; real_subgroup_size && i < count; i++) {
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *size =
        find_in_chain(&infos[i].stage,
                      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
    if (infos[i].stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT &&
        (!size || size->requiredSubgroupSize != real_subgroup_size))
      return VK_ERROR_UNKNOWN;
  }
  return DEVICE_CALL(vkCreateComputePipelines)(device, cache, count, infos, allocator, out);
}

/* Adds to a command buffer's count of groups, and returns the sum. */
static uint64_t count_groups(VkCommandBuffer commands, bool restarts, uint64_t added) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static struct {
    VkCommandBuffer commands;
    uint64_t groups;
  } counts[4096];
  pthread_mutex_lock(&lock);
  size_t i = 0;
  while (i + 1 < COUNT_OF(counts) && counts[i].commands && counts[i].commands != commands) i++;
  counts[i].commands = commands;
  uint64_t sum = counts[i].groups = (restarts ? 0 : counts[i].groups) + added;
  pthread_mutex_unlock(&lock);
  return sum;
}

static VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
  count_groups(commands, true, 0);
  return DEVICE_CALL(vkBeginCommandBuffer)(commands, info);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  count_groups(commands, false, (uint64_t)x * y * z);
  DEVICE_CALL(vkCmdDispatch)(commands, x, y, z);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
  uint64_t groups = 0;
  for (const VkSubmitInfo *info = infos; info < infos + count; info++)
    for (uint32_t i = 0; i < info->commandBufferCount; i++)
      groups += count_groups(info->pCommandBuffers[i], false, 0);
  report_submission(groups);
  return DEVICE_CALL(vkQueueSubmit)(queue, count, infos, fence);
}

PML_EXPORT PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);
PML_EXPORT PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name);

#define OWN(call, function)                                                                        \
  if (!strcmp(name, #call)) return (PFN_vkVoidFunction)(PFN_##call) {                              \
      function                                                                                     \
    }

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name) {
  OWN(vkCreateComputePipelines, create_pipelines);
  OWN(vkBeginCommandBuffer, begin);
  OWN(vkCmdDispatch, dispatch);
  OWN(vkQueueSubmit, submit);
  OWN(vkGetDeviceProcAddr, vkGetDeviceProcAddr);
  return device_entry(device, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  OWN(vkCreateInstance, create_instance);
  OWN(vkCreateDevice, create_device);
  OWN(vkEnumerateDeviceExtensionProperties, list_extensions);
  OWN(vkGetPhysicalDeviceProperties, get_properties);
  OWN(vkGetPhysicalDeviceProperties2, get_properties2);
  OWN(vkGetInstanceProcAddr, vkGetInstanceProcAddr);
  return instance_entry ? instance_entry(instance, name) : NULL;
}
