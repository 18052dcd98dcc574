/* vkd3d, which runs Direct3D 12 on one Vulkan device: the one that VKD3D_VULKAN_DEVICE names, else
 * the best. */
#include "providers/d3d12/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/numeric.h"

enum { VKD3D, VULKAN };

pml_status d3d12_load_runtime(const pml_host *host, d3d12_runtime *out_runtime) {
  static const char *const names[] = {[VKD3D] = "libvkd3d-utils.so.1", [VULKAN] = "libvulkan.so.1"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    out_runtime->libraries[i] = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    if (!out_runtime->libraries[i])
      return host->fail(PML_ERROR_UNSUPPORTED, "Direct3D 12 needs vkd3d and Vulkan: %s", dlerror());
  }
  void *vkd3d = out_runtime->libraries[VKD3D];
  out_runtime->create_device = dlsym(vkd3d, "D3D12CreateDevice");
  out_runtime->serialize_root_signature = dlsym(vkd3d, "D3D12SerializeRootSignature");
  out_runtime->compile = dlsym(vkd3d, "D3DCompile");
  if (!out_runtime->create_device || !out_runtime->serialize_root_signature ||
      !out_runtime->compile)
    return host->fail(PML_ERROR_UNSUPPORTED, "this vkd3d has no HLSL compiler; version 2 has");
  return PML_OK;
}

HRESULT d3d12_create_device(const d3d12_runtime *runtime, uint32_t adapter,
                            ID3D12Device **out_device) {
  if (adapter > 0) return DXGI_ERROR_NOT_FOUND;
  HRESULT result =
      runtime->create_device(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)out_device);
  return result == E_FAIL ? DXGI_ERROR_NOT_FOUND : result; /* Vulkan has no device */
}

HRESULT d3d12_find_hardware(const d3d12_runtime *runtime, ID3D12Device *device,
                            d3d12_hardware *out_hardware) {
  void *vkd3d = runtime->libraries[VKD3D], *vulkan = runtime->libraries[VULKAN];
  VkPhysicalDevice (*physical_device_of)(ID3D12Device *) =
      dlsym(vkd3d, "vkd3d_get_vk_physical_device");
  PFN_vkGetPhysicalDeviceProperties get_properties = dlsym(vulkan, "vkGetPhysicalDeviceProperties");
  PFN_vkGetPhysicalDeviceMemoryProperties get_memory =
      dlsym(vulkan, "vkGetPhysicalDeviceMemoryProperties");
  if (!physical_device_of || !get_properties || !get_memory) return E_NOINTERFACE;

  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  get_properties(physical_device_of(device), &properties);
  get_memory(physical_device_of(device), &memory);
  /* vkd3d makes root descriptors texel buffers of words, and root constants push constants. */
  *out_hardware = (d3d12_hardware){
      .vendor_id = properties.vendorID,
      .software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
      .max_binding_bytes = (uint64_t)properties.limits.maxTexelBufferElements * sizeof(uint32_t),
      .max_root_words =
          MIN(properties.limits.maxPushConstantsSize / sizeof(uint32_t), D3D12_MAX_ROOT_COST)};
  for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
    if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      out_hardware->memory_size = MAX(out_hardware->memory_size, memory.memoryHeaps[i].size);
  snprintf(out_hardware->name, sizeof out_hardware->name, "%s", properties.deviceName);
  snprintf(out_hardware->driver, sizeof out_hardware->driver, "vkd3d on Vulkan driver %#x",
           properties.driverVersion);
  return S_OK;
}
