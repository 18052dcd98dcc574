/* Timestamps. After a timer's last slot, all are copied to host memory. */
#include <string.h>

#include "providers/vulkan/objects.h"

static void release_timer(gpu_queue *queue, gpu_timer *timer) {
  queue->api.vkDestroyQueryPool(queue->device, timer->queries, NULL);
  if (timer->ticks) vulkan_release_buffer(queue, timer->ticks);
  memory_free(queue->host->allocator, timer);
}

static pml_status create_parts(gpu_queue *queue, gpu_timer *timer) {
  if (!queue->hardware.timestamp_bits)
    return queue->host->fail(PML_ERROR_UNSUPPORTED, "this Vulkan queue has no timestamps");
  pml_buffer_info ticks = {sizeof ticks, PML_HEAP_READBACK, timer->slot_count * sizeof(uint64_t)};
  TRY(vulkan_create_buffer(queue, &ticks));
  timer->ticks = ticks.buffer;
  memset(ticks.memory, 0, ticks.size);
  VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                .queryCount = timer->slot_count};
  VULKAN_TRY(queue, vkCreateQueryPool, &info, NULL, &timer->queries);
  return PML_OK;
}

static pml_status create_timer(gpu_queue *queue, uint32_t slot_count, gpu_timer **out_timer) {
  gpu_timer *timer = MEMORY_NEW(queue->host->allocator, gpu_timer, 1);
  if (!timer) return vulkan_out_of_memory(queue->host);
  timer->slot_count = slot_count;
  pml_status status = create_parts(queue, timer);
  if (status == PML_OK)
    *out_timer = timer;
  else
    release_timer(queue, timer);
  return status;
}

void vulkan_record_timestamp(const gpu_queue *queue, VkCommandBuffer commands,
                             const gpu_timer *timer, uint32_t slot) {
  const vulkan_device_api *api = &queue->api;
  if (slot == 0) api->vkCmdResetQueryPool(commands, timer->queries, 0, timer->slot_count);
  api->vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timer->queries, slot);
  if (slot + 1 == timer->slot_count)
    api->vkCmdCopyQueryPoolResults(commands, timer->queries, 0, timer->slot_count,
                                   timer->ticks->handle, 0, sizeof(uint64_t),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

static pml_status read_timer(gpu_queue *queue, gpu_timer *timer, uint64_t *out_times) {
  const uint64_t *ticks = timer->ticks->mapped;
  uint64_t mask = UINT64_MAX >> (64 - queue->hardware.timestamp_bits);
  double tick_ns = queue->hardware.properties.limits.timestampPeriod;
  for (uint32_t i = 0; i < timer->slot_count; i++)
    out_times[i] = (uint64_t)((double)((ticks[i] - ticks[0]) & mask) * tick_ns);
  return PML_OK;
}

void vulkan_add_timer_entries(gpu_driver *driver) {
  driver->create_timer = create_timer;
  driver->read_timer = read_timer;
  driver->release_timer = release_timer;
}
