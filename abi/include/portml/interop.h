/* Sharing a device, buffers and command lists with an application's own GPU code.
 *
 * A pml_native_handle pairs one of these types with a pointer to its desc. Handles are declared
 * without their API's headers, so this file needs none. A desc is frozen once released: more fields
 * mean a new type. docs/interop.md has the rules for each API. */
#ifndef PORTML_INTEROP_H
#define PORTML_INTEROP_H

#include <portml/device.h>

enum {
  PML_NATIVE_VULKAN_DEVICE = 0x100,         /* pml_vulkan_device_desc */
  PML_NATIVE_VULKAN_BUFFER = 0x101,         /* pml_vulkan_buffer_desc */
  PML_NATIVE_VULKAN_COMMAND_BUFFER = 0x102, /* pml_vulkan_command_buffer_desc */
  PML_NATIVE_OPENCL_DEVICE = 0x200,         /* pml_opencl_device_desc */
  PML_NATIVE_OPENCL_BUFFER = 0x201,         /* pml_opencl_buffer_desc */
  PML_NATIVE_D3D12_DEVICE = 0x300,          /* pml_d3d12_device_desc */
  PML_NATIVE_D3D12_BUFFER = 0x301,          /* pml_d3d12_buffer_desc */
  PML_NATIVE_D3D12_COMMAND_LIST = 0x302,    /* pml_d3d12_command_list_desc */
  PML_NATIVE_VENDOR_FIRST = 0x10000         /* from here on, each provider defines its own */
};

/* Vulkan objects must outlive the PortML objects that are made from them. */

typedef struct pml_vulkan_device_desc {
  void *instance;        /* VkInstance, made for Vulkan 1.2 or later */
  void *physical_device; /* VkPhysicalDevice */
  void *device;          /* VkDevice, with timelineSemaphore enabled */
  /* The VkDeviceCreateInfo that made it, read during the call. Kernels use only what it enables. */
  const void *create_info;
  void *queue; /* VkQueue that can compute */
  uint32_t queue_family;
  /* Optional. They enclose each submission to the queue. */
  void (*lock_queue)(void *user_data);
  void (*unlock_queue)(void *user_data);
  void *user_data;
} pml_vulkan_device_desc;

typedef struct pml_vulkan_buffer_desc {
  uint64_t buffer; /* VkBuffer, bound to memory, for use in storage and transfers both ways */
} pml_vulkan_buffer_desc;

typedef struct pml_vulkan_command_buffer_desc {
  void *command_buffer; /* VkCommandBuffer of the queue's family, recording outside a render pass */
} pml_vulkan_command_buffer_desc;

/* PortML retains the OpenCL and Direct3D 12 objects that it is given. */

typedef struct pml_opencl_device_desc {
  void *queue; /* cl_command_queue, which names the context and the device */
} pml_opencl_device_desc;

typedef struct pml_opencl_buffer_desc {
  void *memory; /* cl_mem: a buffer of the queue's context */
} pml_opencl_buffer_desc;

typedef struct pml_d3d12_device_desc {
  void *device; /* ID3D12Device */
  void *queue;  /* ID3D12CommandQueue, direct or compute; null for PortML to make its own */
} pml_d3d12_device_desc;

typedef struct pml_d3d12_buffer_desc {
  void *resource; /* ID3D12Resource: a buffer that allows unordered access */
} pml_d3d12_buffer_desc;

typedef struct pml_d3d12_command_list_desc {
  void *list; /* ID3D12GraphicsCommandList, direct or compute, and open */
} pml_d3d12_command_list_desc;

#endif
