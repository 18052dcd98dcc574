/* Listing and opening devices. */
#include <string.h>

#include "base/numeric.h"
#include "providers/vulkan/compiler.h"
#include "providers/vulkan/objects.h"

enum { MAX_DEVICES = 64, MAX_INSTANCE_EXTENSIONS = 128 };

struct gpu_instance {
  const pml_host *host;
  void *loader;
  vulkan_instance_api api;
  pthread_mutex_t lock; /* guards the arena */
  arena arena;
  ARENA_LIST(vulkan_hardware) devices;
};

static void destroy(gpu_instance *instance) {
  if (instance->api.vkDestroyInstance)
    instance->api.vkDestroyInstance(instance->api.instance, NULL);
  if (instance->loader) vulkan_close_loader(instance->loader);
  vulkan_compiler_stop();
  pthread_mutex_destroy(&instance->lock);
  arena_release(&instance->arena);
  memory_free(instance->host->allocator, instance);
}

static bool loader_offers(const vulkan_instance_api *api, const char *name) {
  PFN_vkEnumerateInstanceExtensionProperties list =
      (PFN_vkEnumerateInstanceExtensionProperties)api->vkGetInstanceProcAddr(
          NULL, "vkEnumerateInstanceExtensionProperties");
  VkExtensionProperties extensions[MAX_INSTANCE_EXTENSIONS];
  uint32_t count = COUNT_OF(extensions);
  if (list(NULL, &count, extensions) < 0) return false;
  for (uint32_t i = 0; i < count; i++)
    if (!strcmp(extensions[i].extensionName, name)) return true;
  return false;
}

static pml_status start_instance(gpu_instance *instance) {
  const pml_host *host = instance->host;
  vulkan_instance_api *api = &instance->api;
  TRY(vulkan_open_loader(host, &instance->loader, &api->vkGetInstanceProcAddr));
  PFN_vkCreateInstance create_instance =
      (PFN_vkCreateInstance)api->vkGetInstanceProcAddr(NULL, "vkCreateInstance");
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "PortML",
                                   .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  /* Without it, the loader hides drivers that are built on another API. */
  static const char *const portability = "VK_KHR_portability_enumeration";
  if (loader_offers(api, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  TRY(vulkan_check(host, create_instance(&info, NULL, &api->instance), "vkCreateInstance"));
  return vulkan_load_instance_api(host, api);
}

enum { DISCRETE, INTEGRATED, SOFTWARE, RANK_COUNT };

static int rank_of(const VkPhysicalDeviceProperties *properties) {
  if (vulkan_class_of(properties) == GPU_CLASS_SOFTWARE) return SOFTWARE;
  return properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? DISCRETE : INTEGRATED;
}

/* Best first. If none is fit, the last one's reason is the result. */
static pml_status list_devices(gpu_instance *instance) {
  const pml_host *host = instance->host;
  VkPhysicalDevice handles[MAX_DEVICES];
  uint32_t count = COUNT_OF(handles);
  TRY(vulkan_check(
      host, instance->api.vkEnumeratePhysicalDevices(instance->api.instance, &count, handles),
      "vkEnumeratePhysicalDevices"));
  if (!count) return host->fail(PML_ERROR_UNSUPPORTED, "no Vulkan driver has a device");
  pml_status status = PML_OK;
  for (int rank = 0; rank < RANK_COUNT; rank++) {
    for (uint32_t i = 0; i < count; i++) {
      vulkan_hardware found;
      instance->api.vkGetPhysicalDeviceProperties(handles[i], &found.properties);
      if (rank_of(&found.properties) != rank) continue;
      status = vulkan_inspect(host, &instance->api, &instance->arena, handles[i], NULL, 0, &found);
      if (status == PML_OK && !ARENA_PUSH(&instance->arena, &instance->devices, found))
        status = vulkan_out_of_memory(host);
      if (status == PML_ERROR_OUT_OF_MEMORY) return status;
      if (status != PML_OK) host->log(host, PML_LOG_INFO, "vulkan: %s", host->error_message());
    }
  }
  return instance->devices.count ? PML_OK : status;
}

static pml_status create(const pml_host *host, gpu_instance **out_instance) {
  gpu_instance *instance = MEMORY_NEW(host->allocator, gpu_instance, 1);
  if (!instance) return vulkan_out_of_memory(host);
  instance->host = host;
  instance->arena.allocator = host->allocator;
  pthread_mutex_init(&instance->lock, NULL);
  vulkan_compiler_start();
  pml_status status = start_instance(instance);
  if (status == PML_OK) status = list_devices(instance);
  if (status == PML_OK)
    *out_instance = instance;
  else
    destroy(instance);
  return status;
}

static void report(const vulkan_hardware *hardware, pml_device_info *out_info,
                   gpu_capabilities *out_capabilities) {
  uint32_t struct_size = out_info->struct_size;
  *out_info = hardware->info;
  out_info->struct_size = struct_size;
  *out_capabilities = hardware->capabilities;
}

static pml_status describe_device(gpu_instance *instance, uint32_t index, pml_device_info *out_info,
                                  gpu_capabilities *out_capabilities) {
  if (index >= instance->devices.count)
    return instance->host->fail(PML_ERROR_NOT_FOUND, "Vulkan has no device %u", index);
  report(&instance->devices.items[index], out_info, out_capabilities);
  return PML_OK;
}

static void lock_queue(void *queue) {
  pthread_mutex_lock(&((gpu_queue *)queue)->submit_lock);
}

static void unlock_queue(void *queue) {
  pthread_mutex_unlock(&((gpu_queue *)queue)->submit_lock);
}

static pml_status create_own_device(gpu_instance *instance, uint32_t index, gpu_queue *queue) {
  queue->hardware = instance->devices.items[index];
  TRY(vulkan_create_device(queue->host, &instance->api, &queue->hardware, &queue->device));
  TRY(vulkan_load_device_api(queue->host, &instance->api, queue->device, &queue->api));
  queue->api.vkGetDeviceQueue(queue->device, queue->hardware.queue_family, 0, &queue->queue);
  queue->native = (pml_vulkan_device_desc){.instance = instance->api.instance,
                                           .physical_device = queue->hardware.handle,
                                           .device = queue->device,
                                           .queue = queue->queue,
                                           .queue_family = queue->hardware.queue_family,
                                           .lock_queue = lock_queue,
                                           .unlock_queue = unlock_queue,
                                           .user_data = queue};
  return PML_OK;
}

static pml_status adopt_device(gpu_instance *instance, const pml_native_handle *native,
                               gpu_queue *queue) {
  const pml_host *host = queue->host;
  const pml_vulkan_device_desc *desc = native->desc;
  if (native->type != PML_NATIVE_VULKAN_DEVICE || !desc || !desc->instance ||
      !desc->physical_device || !desc->device || !desc->create_info || !desc->queue ||
      !desc->lock_queue != !desc->unlock_queue)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "vulkan needs a PML_NATIVE_VULKAN_DEVICE handle with an instance, a physical "
                      "device, a device, its create info, a queue, and both locks or neither");
  queue->shared = queue->borrowed = true;
  queue->native = *desc;
  queue->native.create_info = NULL;
  queue->device = desc->device;
  queue->queue = desc->queue;
  vulkan_instance_api api = {desc->instance, instance->api.vkGetInstanceProcAddr};
  TRY(vulkan_load_instance_api(host, &api));
  TRY(vulkan_load_device_api(host, &api, queue->device, &queue->api));

  pthread_mutex_lock(&instance->lock);
  instance->arena.failed = false;
  pml_status status = vulkan_inspect(host, &api, &instance->arena, desc->physical_device,
                                     desc->create_info, desc->queue_family, &queue->hardware);
  pthread_mutex_unlock(&instance->lock);
  return status;
}

static pml_status start_queue(gpu_instance *instance, const pml_open_info *info, gpu_queue *queue) {
  TRY(info->native_device ? adopt_device(instance, info->native_device, queue)
                          : create_own_device(instance, info->device_index, queue));
  VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                    .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  VULKAN_TRY(queue, vkCreateSemaphore, &semaphore, NULL, &queue->timeline);
  return PML_OK;
}

static void close_queue(gpu_queue *queue) {
  if (queue->timeline) {
    (void)vulkan_wait(queue, queue->last_ticket, UINT64_MAX);
    vulkan_free_recordings(queue);
    vulkan_free_blocks(queue);
    queue->api.vkDestroySemaphore(queue->device, queue->timeline, NULL);
  }
  if (queue->api.vkDestroyDevice && !queue->borrowed)
    queue->api.vkDestroyDevice(queue->device, NULL);
  pthread_mutex_destroy(&queue->lock);
  pthread_mutex_destroy(&queue->submit_lock);
  memory_free(queue->host->allocator, queue);
}

static pml_status open_queue(gpu_instance *instance, const pml_open_info *info, disk_cache *cache,
                             pml_device_info *out_info, gpu_capabilities *out_capabilities,
                             gpu_queue **out_queue) {
  gpu_queue *queue = MEMORY_NEW(instance->host->allocator, gpu_queue, 1);
  if (!queue) return vulkan_out_of_memory(instance->host);
  *queue = (gpu_queue){instance->host, cache};
  pthread_mutex_init(&queue->lock, NULL);
  pthread_mutex_init(&queue->submit_lock, NULL);
  pml_status status = start_queue(instance, info, queue);
  if (status == PML_OK) {
    report(&queue->hardware, out_info, out_capabilities);
    *out_queue = queue;
  } else {
    close_queue(queue);
  }
  return status;
}

static pml_native_handle native_device(gpu_queue *queue) {
  queue->shared = true;
  return (pml_native_handle){PML_NATIVE_VULKAN_DEVICE, &queue->native};
}

void vulkan_add_device_entries(gpu_driver *driver) {
  driver->create = create;
  driver->destroy = destroy;
  driver->describe_device = describe_device;
  driver->open = open_queue;
  driver->close = close_queue;
  driver->native_device = native_device;
}
