/* Recording, submitting and waiting. */
#include "base/numeric.h"
#include "providers/gpu/polling.h"
#include "providers/vulkan/objects.h"

/* Each has a pool of its own, so that threads record side by side. Pools are used again. */
struct gpu_recording {
  gpu_recording *next_spare;
  VkCommandPool pool;
  VkCommandBuffer commands;
  VkDescriptorPool descriptors; /* unless descriptors are pushed */
};

typedef VkPipelineStageFlags stages;

static VkAccessFlags writes_of(stages mask) {
  return (mask & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
         (mask & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : 0) |
         (mask & VK_PIPELINE_STAGE_ALL_COMMANDS_BIT ? VK_ACCESS_MEMORY_WRITE_BIT : 0);
}

static VkAccessFlags reads_of(stages mask) {
  return (mask & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_READ_BIT : 0) |
         (mask & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
         (mask & VK_PIPELINE_STAGE_ALL_COMMANDS_BIT ? VK_ACCESS_MEMORY_READ_BIT : 0) |
         (mask & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

static void record_barrier(const gpu_queue *queue, VkCommandBuffer commands, stages before,
                           stages after) {
  VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes_of(before),
                             reads_of(after) | writes_of(after)};
  if (before && after)
    queue->api.vkCmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* Those of the operations from `first` up to the next one with a barrier. */
static stages stages_from(const gpu_operation *first, const gpu_operation *end) {
  stages mask = 0;
  for (const gpu_operation *each = first; each < end && (each == first || !each->barrier); each++) {
    bool copies = each->kind == GPU_COPY ||
                  (each->kind == GPU_TIMESTAMP && each->slot + 1 == each->timer->slot_count);
    mask |= copies ? VK_PIPELINE_STAGE_TRANSFER_BIT : VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  }
  return mask;
}

static pml_status bind_ranges(gpu_queue *queue, const gpu_recording *recording,
                              VkCommandBuffer commands, const gpu_operation *operation) {
  const gpu_pipeline *pipeline = operation->pipeline;
  VkDescriptorBufferInfo ranges[GPU_MAX_BINDINGS];
  for (uint32_t i = 0; i < operation->range_count; i++) {
    const gpu_range *range = &operation->ranges[i];
    ranges[i] = (VkDescriptorBufferInfo){range->buffer->handle, range->offset, range->size};
  }
  /* A write that passes its binding goes on into the next ones. */
  VkWriteDescriptorSet write = {
      VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .descriptorCount = operation->range_count,
      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = ranges};
  if (queue->hardware.pushes_descriptors) {
    queue->api.vkCmdPushDescriptorSetKHR(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout,
                                         0, 1, &write);
    return PML_OK;
  }
  VkDescriptorSetAllocateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                     recording->descriptors, 1, &pipeline->bindings};
  VULKAN_TRY(queue, vkAllocateDescriptorSets, &set, &write.dstSet);
  queue->api.vkUpdateDescriptorSets(queue->device, 1, &write, 0, NULL);
  queue->api.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0,
                                     1, &write.dstSet, 0, NULL);
  return PML_OK;
}

static pml_status record_operation(gpu_queue *queue, const gpu_recording *recording,
                                   VkCommandBuffer commands, const gpu_operation *operation) {
  const vulkan_device_api *api = &queue->api;
  if (operation->kind == GPU_TIMESTAMP) {
    vulkan_record_timestamp(queue, commands, operation->timer, operation->slot);
  } else if (operation->kind == GPU_COPY) {
    const gpu_range *from = &operation->ranges[0], *to = &operation->ranges[1];
    api->vkCmdCopyBuffer(commands, from->buffer->handle, to->buffer->handle, 1,
                         &(VkBufferCopy){from->offset, to->offset, from->size});
  } else {
    api->vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, operation->pipeline->handle);
    TRY(bind_ranges(queue, recording, commands, operation));
    api->vkCmdPushConstants(commands, operation->pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            4 * operation->argument_count, operation->arguments);
    api->vkCmdDispatch(commands, operation->groups[0], operation->groups[1], operation->groups[2]);
  }
  return PML_OK;
}

static pml_status create_descriptor_pool(gpu_queue *queue, uint32_t count,
                                         const gpu_operation *operations,
                                         gpu_recording *recording) {
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0};
  for (uint32_t i = 0; i < count; i++)
    if (operations[i].kind == GPU_DISPATCH) size.descriptorCount += operations[i].range_count;
  if (queue->hardware.pushes_descriptors || !size.descriptorCount) return PML_OK;
  VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = count, .poolSizeCount = 1, .pPoolSizes = &size};
  VULKAN_TRY(queue, vkCreateDescriptorPool, &info, NULL, &recording->descriptors);
  return PML_OK;
}

/* Barriers form a chain, so each names only the stages on its two sides. The last one serves the
 * next recording too, unless the application's work may come between. */
static pml_status record_operations(gpu_queue *queue, uint32_t count,
                                    const gpu_operation *operations, gpu_recording *recording,
                                    VkCommandBuffer commands) {
  TRY(create_descriptor_pool(queue, count, operations, recording));
  stages outside = queue->shared ? VK_PIPELINE_STAGE_ALL_COMMANDS_BIT : 0;
  stages before = outside;
  for (uint32_t i = 0; i < count; i++) {
    const gpu_operation *operation = &operations[i];
    if (i == 0 || operation->barrier) {
      stages after = stages_from(operation, operations + count);
      record_barrier(queue, commands, before, after);
      before = after;
    }
    TRY(record_operation(queue, recording, commands, operation));
  }
  record_barrier(queue, commands, before,
                 outside | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT |
                     VK_PIPELINE_STAGE_HOST_BIT);
  return PML_OK;
}

static pml_status record_own(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                             gpu_recording *recording) {
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = queue->hardware.queue_family};
  if (!recording->pool) VULKAN_TRY(queue, vkCreateCommandPool, &pool, NULL, &recording->pool);
  VkCommandBufferAllocateInfo buffer = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                        recording->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  if (!recording->commands)
    VULKAN_TRY(queue, vkAllocateCommandBuffers, &buffer, &recording->commands);

  VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                    .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
  TRY(vulkan_check(queue->host, queue->api.vkBeginCommandBuffer(recording->commands, &begin),
                   "vkBeginCommandBuffer"));
  TRY(record_operations(queue, count, operations, recording, recording->commands));
  return vulkan_check(queue->host, queue->api.vkEndCommandBuffer(recording->commands),
                      "vkEndCommandBuffer");
}

static pml_status record_native(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                                const pml_native_handle *native, gpu_recording *recording) {
  const pml_vulkan_command_buffer_desc *desc = native->desc;
  if (native->type != PML_NATIVE_VULKAN_COMMAND_BUFFER || !desc || !desc->command_buffer ||
      !queue->shared)
    return queue->host->fail(
        PML_ERROR_INVALID_ARGUMENT,
        "vulkan needs a PML_NATIVE_VULKAN_COMMAND_BUFFER handle with a command "
        "buffer, of a VkDevice that was given as the native device, or asked for");
  return record_operations(queue, count, operations, recording, desc->command_buffer);
}

static void release_recording(gpu_queue *queue, gpu_recording *recording) {
  if (recording->pool) queue->api.vkResetCommandPool(queue->device, recording->pool, 0);
  queue->api.vkDestroyDescriptorPool(queue->device, recording->descriptors, NULL);
  recording->descriptors = VK_NULL_HANDLE;
  pthread_mutex_lock(&queue->lock);
  recording->next_spare = queue->spare_recordings;
  queue->spare_recordings = recording;
  pthread_mutex_unlock(&queue->lock);
}

void vulkan_free_recordings(gpu_queue *queue) {
  for (gpu_recording *spare; (spare = queue->spare_recordings);) {
    queue->spare_recordings = spare->next_spare;
    queue->api.vkDestroyCommandPool(queue->device, spare->pool, NULL);
    memory_free(queue->host->allocator, spare);
  }
}

static pml_status record(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                         const pml_native_handle *native_list, gpu_recording **out_recording) {
  pthread_mutex_lock(&queue->lock);
  gpu_recording *recording = queue->spare_recordings;
  if (recording) queue->spare_recordings = recording->next_spare;
  pthread_mutex_unlock(&queue->lock);
  if (!recording) recording = MEMORY_NEW(queue->host->allocator, gpu_recording, 1);
  if (!recording) return vulkan_out_of_memory(queue->host);

  pml_status status = native_list ? record_native(queue, count, operations, native_list, recording)
                                  : record_own(queue, count, operations, recording);
  if (status == PML_OK)
    *out_recording = recording;
  else
    release_recording(queue, recording);
  return status;
}

static pml_status submit(gpu_queue *queue, gpu_recording *recording, uint64_t *out_ticket) {
  VkTimelineSemaphoreSubmitInfo ticket = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                          .signalSemaphoreValueCount = 1,
                                          .pSignalSemaphoreValues = out_ticket};
  VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &ticket,
                       .commandBufferCount = 1,       .pCommandBuffers = &recording->commands,
                       .signalSemaphoreCount = 1,     .pSignalSemaphores = &queue->timeline};
  const pml_vulkan_device_desc *application = &queue->native;
  bool shares_lock = queue->borrowed && application->lock_queue;
  if (shares_lock) application->lock_queue(application->user_data);
  pthread_mutex_lock(&queue->submit_lock);
  *out_ticket = queue->last_ticket + 1;
  VkResult result = queue->api.vkQueueSubmit(queue->queue, 1, &info, VK_NULL_HANDLE);
  if (result == VK_SUCCESS) queue->last_ticket++;
  pthread_mutex_unlock(&queue->submit_lock);
  if (shares_lock) application->unlock_queue(application->user_data);
  return vulkan_check(queue->host, result, "vkQueueSubmit");
}

pml_status vulkan_wait(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns) {
  bool polls = queue->hardware.capabilities.device_class != GPU_CLASS_SOFTWARE;
  uint64_t polling_ns = polls ? MIN(timeout_ns, GPU_POLLING_NS) : 0, finished = 0;
  for (uint64_t start = system_time_ns();
       finished < ticket && system_time_ns() - start < polling_ns;)
    VULKAN_TRY(queue, vkGetSemaphoreCounterValue, queue->timeline, &finished);
  if (finished >= ticket) return PML_OK;

  VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                              .pSemaphores = &queue->timeline, .pValues = &ticket};
  VULKAN_TRY(queue, vkWaitSemaphores, &info,
             timeout_ns == UINT64_MAX ? timeout_ns : timeout_ns - polling_ns);
  return PML_OK;
}

void vulkan_add_command_entries(gpu_driver *driver) {
  driver->record = record;
  driver->release_recording = release_recording;
  driver->submit = submit;
  driver->wait = vulkan_wait;
}
