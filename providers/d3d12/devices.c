/* Listing adapters, and opening devices and their queues. */
#include <portml/command.h>

#include "providers/d3d12/objects.h"

typedef struct adapter {
  uint32_t system_index;
  d3d12_hardware *hardware;
  gpu_capabilities capabilities;
} adapter;

struct gpu_instance {
  arena arena;
  const pml_host *host;
  d3d12_runtime runtime;
  ARENA_LIST(adapter) adapters;
  pthread_mutex_t lock;       /* guards the arena and the spare device once devices open */
  ID3D12Device *spare_device; /* adapter 0's, made to describe it and kept for its first use */
};

static gpu_capabilities find_capabilities(ID3D12Device *device, const d3d12_hardware *hardware) {
  D3D12_FEATURE_DATA_D3D12_OPTIONS options = {0};
  ID3D12Device_CheckFeatureSupport(device, D3D12_FEATURE_D3D12_OPTIONS, &options, sizeof options);
  const uint32_t groups = D3D12_CS_DISPATCH_MAX_THREAD_GROUPS_PER_DIMENSION;
  return (gpu_capabilities){
      .device_class =
          hardware->software ? GPU_CLASS_SOFTWARE : gpu_class_of_vendor(hardware->vendor_id),
      .max_group_size = D3D12_CS_THREAD_GROUP_MAX_THREADS_PER_GROUP,
      .max_group_count = {groups, groups, groups},
      .max_shared_bytes = D3D12_CS_TGSM_REGISTER_COUNT * sizeof(uint32_t),
      .max_bindings = options.ResourceBindingTier >= D3D12_RESOURCE_BINDING_TIER_2
                          ? GPU_MAX_BINDINGS
                          : D3D12_PS_CS_UAV_REGISTER_COUNT,
      .max_arguments = hardware->max_root_words,
      .arguments_per_binding = sizeof(D3D12_GPU_VIRTUAL_ADDRESS) / sizeof(uint32_t),
      .binding_alignment = D3D12_RAW_UAV_SRV_BYTE_ALIGNMENT,
      .dispatch_ns = 4000,
      .max_binding_bytes = hardware->max_binding_bytes};
}

static pml_status inspect(gpu_instance *instance, ID3D12Device *device, adapter *out) {
  out->hardware = ARENA_NEW(&instance->arena, d3d12_hardware, 1);
  if (!out->hardware) return d3d12_out_of_memory(instance->host);
  TRY(d3d12_check(instance->host, d3d12_find_hardware(&instance->runtime, device, out->hardware),
                  "finding the device's adapter"));
  out->capabilities = find_capabilities(device, out->hardware);
  return PML_OK;
}

static pml_status list_adapters(gpu_instance *instance) {
  enum { MOST_ADAPTERS = 64 };
  const pml_host *host = instance->host;
  TRY(d3d12_load_runtime(host, &instance->runtime));
  pml_status status =
      host->fail(PML_ERROR_UNSUPPORTED, "Direct3D 12 found no adapter with a driver");
  for (adapter next = {0}; next.system_index < MOST_ADAPTERS; next.system_index++) {
    ID3D12Device *device = NULL;
    HRESULT result = d3d12_create_device(&instance->runtime, next.system_index, &device);
    if (result == DXGI_ERROR_NOT_FOUND) break;
    status = d3d12_check(host, result, "D3D12CreateDevice");
    if (status == PML_OK) status = inspect(instance, device, &next);
    bool listed = status == PML_OK && ARENA_PUSH(&instance->arena, &instance->adapters, next);
    if (listed && instance->adapters.count == 1)
      instance->spare_device = device;
    else
      d3d12_release(device);
  }
  if (instance->arena.failed) return d3d12_out_of_memory(host);
  return instance->adapters.count ? PML_OK : status;
}

static void destroy(gpu_instance *instance) {
  d3d12_release(instance->spare_device);
  pthread_mutex_destroy(&instance->lock);
  arena_release(&instance->arena);
  memory_free(instance->host->allocator, instance);
}

static pml_status create(const pml_host *host, gpu_instance **out_instance) {
  gpu_instance *instance = MEMORY_NEW(host->allocator, gpu_instance, 1);
  if (!instance) return d3d12_out_of_memory(host);
  instance->host = host;
  instance->arena.allocator = host->allocator;
  pthread_mutex_init(&instance->lock, NULL);
  pml_status status = list_adapters(instance);
  if (status == PML_OK)
    *out_instance = instance;
  else
    destroy(instance);
  return status;
}

static void report(const adapter *source, pml_device_info *out_info,
                   gpu_capabilities *out_capabilities) {
  out_info->kind = source->capabilities.device_class == GPU_CLASS_SOFTWARE
                       ? PML_DEVICE_KIND_SOFTWARE
                       : PML_DEVICE_KIND_GPU;
  out_info->name = source->hardware->name;
  out_info->driver = source->hardware->driver;
  out_info->memory_size = source->hardware->memory_size;
  *out_capabilities = source->capabilities;
}

static pml_status describe_device(gpu_instance *instance, uint32_t index, pml_device_info *out_info,
                                  gpu_capabilities *out_capabilities) {
  if (index >= instance->adapters.count)
    return instance->host->fail(PML_ERROR_NOT_FOUND, "Direct3D 12 has no adapter %u", index);
  report(&instance->adapters.items[index], out_info, out_capabilities);
  return PML_OK;
}

static pml_status use_adapter(gpu_instance *instance, uint32_t index, gpu_queue *queue,
                              adapter *out) {
  *out = instance->adapters.items[index];
  if (index == 0 && instance->spare_device) {
    queue->device = instance->spare_device;
    instance->spare_device = NULL;
    return PML_OK;
  }
  return d3d12_check(queue->host,
                     d3d12_create_device(queue->runtime, out->system_index, &queue->device),
                     "D3D12CreateDevice");
}

static pml_status use_native_device(gpu_instance *instance, const pml_native_handle *native,
                                    gpu_queue *queue, adapter *out) {
  const pml_d3d12_device_desc *desc = native->desc;
  if (native->type != PML_NATIVE_D3D12_DEVICE || !desc || !desc->device)
    return queue->host->fail(PML_ERROR_INVALID_ARGUMENT,
                             "d3d12 needs a PML_NATIVE_D3D12_DEVICE handle with an ID3D12Device");
  d3d12_retain(queue->device = desc->device);
  if (desc->queue) {
    TRY(d3d12_check_parent(queue, desc->queue, "ID3D12CommandQueue"));
    d3d12_retain(queue->queue = desc->queue);
  }
  return inspect(instance, queue->device, out);
}

static pml_status prepare_queue(gpu_queue *queue) {
  D3D12_COMMAND_QUEUE_DESC desc = {.Type = D3D12_COMMAND_LIST_TYPE_COMPUTE};
  if (queue->queue)
    D3D12_GET_STRUCT(queue->queue, GetDesc, &desc);
  else
    TRY(d3d12_check(queue->host,
                    ID3D12Device_CreateCommandQueue(queue->device, &desc, &IID_ID3D12CommandQueue,
                                                    (void **)&queue->queue),
                    "CreateCommandQueue"));
  queue->list_type = desc.Type;
  if (desc.Type != D3D12_COMMAND_LIST_TYPE_DIRECT && desc.Type != D3D12_COMMAND_LIST_TYPE_COMPUTE)
    return queue->host->fail(PML_ERROR_INVALID_ARGUMENT,
                             "the ID3D12CommandQueue is neither direct nor compute");
  return d3d12_check(queue->host,
                     ID3D12Device_CreateFence(queue->device, 0, D3D12_FENCE_FLAG_NONE,
                                              &IID_ID3D12Fence, (void **)&queue->fence),
                     "CreateFence");
}

static void close_queue(gpu_queue *queue) {
  if (queue->last_ticket) d3d12_wait(queue, queue->last_ticket, PML_WAIT_FOREVER);
  d3d12_release(queue->fence);
  d3d12_release(queue->queue);
  d3d12_release(queue->device);
  pthread_mutex_destroy(&queue->lock);
  memory_free(queue->host->allocator, queue);
}

static pml_status open_queue(gpu_instance *instance, const pml_open_info *info, disk_cache *cache,
                             pml_device_info *out_info, gpu_capabilities *out_capabilities,
                             gpu_queue **out_queue) {
  gpu_queue *queue = MEMORY_NEW(instance->host->allocator, gpu_queue, 1);
  if (!queue) return d3d12_out_of_memory(instance->host);
  *queue = (gpu_queue){instance->host, &instance->runtime, cache};
  pthread_mutex_init(&queue->lock, NULL);
  adapter used = {0};
  pthread_mutex_lock(&instance->lock);
  pml_status status = info->native_device
                          ? use_native_device(instance, info->native_device, queue, &used)
                          : use_adapter(instance, info->device_index, queue, &used);
  pthread_mutex_unlock(&instance->lock);
  if (status == PML_OK) status = prepare_queue(queue);
  if (status != PML_OK) {
    close_queue(queue);
    return status;
  }
  queue->native = (pml_d3d12_device_desc){queue->device, queue->queue};
  queue->software = used.capabilities.device_class == GPU_CLASS_SOFTWARE;
  report(&used, out_info, out_capabilities);
  *out_queue = queue;
  return PML_OK;
}

static pml_native_handle native_device(gpu_queue *queue) {
  return (pml_native_handle){PML_NATIVE_D3D12_DEVICE, &queue->native};
}

void d3d12_add_device_entries(gpu_driver *driver) {
  driver->create = create;
  driver->destroy = destroy;
  driver->describe_device = describe_device;
  driver->open = open_queue;
  driver->close = close_queue;
  driver->native_device = native_device;
}
