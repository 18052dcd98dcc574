/* The Vulkan driver: the objects and entries of providers/gpu/driver.h. */
#ifndef VULKAN_OBJECTS_H
#define VULKAN_OBJECTS_H

#include <portml/interop.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/try.h"
#include "providers/vulkan/hardware.h"

struct gpu_queue {
  const pml_host *host;
  disk_cache *cache;
  vulkan_hardware hardware;
  vulkan_device_api api;
  VkDevice device;
  VkQueue queue;
  pml_vulkan_device_desc native;
  bool borrowed;      /* the device is the application's, and so are the locks in `native` */
  atomic_bool shared; /* the application has the device: it lent it, or asked for it */

  VkSemaphore timeline;        /* its value is the last finished ticket */
  pthread_mutex_t submit_lock; /* guards the queue and last_ticket */
  uint64_t last_ticket;

  pthread_mutex_t lock; /* guards the lists below */
  struct vulkan_block *blocks;
  gpu_buffer *wrapped_buffers;
  gpu_recording *spare_recordings;
};

struct gpu_buffer {
  VkBuffer handle;
  void *mapped;               /* upload and readback buffers */
  struct vulkan_block *block; /* null if the buffer is the application's */
  uint64_t offset, size;      /* in the block */
  uint32_t wrapper_count;
  gpu_buffer *next_wrapped;
};

struct gpu_pipeline {
  VkDescriptorSetLayout bindings;
  VkPipelineLayout layout;
  VkPipeline handle;
};

struct gpu_timer {
  uint32_t slot_count;
  VkQueryPool queries;
  gpu_buffer *ticks;
};

/* Makes a call whose first argument is the device, and returns from the caller if it fails. */
#define VULKAN_TRY(queue, call, ...)                                                               \
  TRY(vulkan_check((queue)->host, (queue)->api.call((queue)->device, __VA_ARGS__), #call))

/* Non-dispatchable handles are pointers or 64-bit numbers, by platform. */
#if VK_USE_64_BIT_PTR_DEFINES
#define VULKAN_HANDLE(type, number) ((type)(uintptr_t)(number))
#else
#define VULKAN_HANDLE(type, number) (number)
#endif

pml_status vulkan_create_buffer(gpu_queue *queue, pml_buffer_info *info);
void vulkan_release_buffer(gpu_queue *queue, gpu_buffer *buffer);
pml_status vulkan_wait(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns);
void vulkan_record_timestamp(const gpu_queue *queue, VkCommandBuffer commands,
                             const gpu_timer *timer, uint32_t slot);

/* For a queue that is closing. */
void vulkan_free_blocks(gpu_queue *queue);
void vulkan_free_recordings(gpu_queue *queue);

/* Each sets the entries that its file implements. */
void vulkan_add_device_entries(gpu_driver *driver);
void vulkan_add_pipeline_entries(gpu_driver *driver);
void vulkan_add_command_entries(gpu_driver *driver);
void vulkan_add_timer_entries(gpu_driver *driver);

#endif
