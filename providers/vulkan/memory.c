/* Buffers, most of which share blocks of memory: allocating it is slow, and drivers ration it. */
#include <inttypes.h>

#include "base/numeric.h"
#include "base/offset_heap.h"
#include "providers/vulkan/objects.h"

/* Host memory is pinned, which takes time by the byte. */
enum { DEVICE_BLOCK_BYTES = 64 << 20, HOST_BLOCK_BYTES = 2 << 20, GRANULE = 256 };

typedef struct vulkan_block {
  struct vulkan_block *next;
  pml_heap heap;
  VkDeviceMemory memory;
  char *mapped;
  uint64_t size;
  uint32_t buffer_count;
  offset_heap offsets;
} vulkan_block;

static uint64_t usual_size(pml_heap heap) {
  return heap == PML_HEAP_DEFAULT ? DEVICE_BLOCK_BYTES : HOST_BLOCK_BYTES;
}

/* Drivers list memory types best first, so the first that fits is taken. */
static uint32_t find_memory_type(const gpu_queue *queue, pml_heap heap, uint32_t allowed) {
  enum { MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };
  const VkMemoryPropertyFlags on_device[] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  const VkMemoryPropertyFlags on_host[] = {MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, MAPPABLE};
  const VkPhysicalDeviceMemoryProperties *memory = &queue->hardware.memory;
  for (uint32_t choice = 0; choice < 2; choice++) {
    VkMemoryPropertyFlags wanted = (heap == PML_HEAP_DEFAULT ? on_device : on_host)[choice];
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++)
      if (allowed >> i & 1 && (memory->memoryTypes[i].propertyFlags & wanted) == wanted) return i;
  }
  return 0; /* Vulkan promises every buffer a type of the second choice */
}

static void free_block(gpu_queue *queue, vulkan_block *block) {
  queue->api.vkFreeMemory(queue->device, block->memory, NULL);
  memory_free(queue->host->allocator, block);
}

static pml_status allocate_block(gpu_queue *queue, uint32_t allowed_types, vulkan_block *block) {
  VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, block->size,
                               find_memory_type(queue, block->heap, allowed_types)};
  VkDeviceMemory memory;
  VULKAN_TRY(queue, vkAllocateMemory, &info, NULL, &memory);
  block->memory = memory;
  if (block->heap != PML_HEAP_DEFAULT)
    VULKAN_TRY(queue, vkMapMemory, memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped);
  return PML_OK;
}

static bool take_from(vulkan_block *block, gpu_buffer *buffer) {
  offset_heap grown = block->offsets;
  buffer->offset = offset_heap_take(&grown, buffer->size);
  if (grown.size > block->size) return false;
  block->offsets = grown;
  block->buffer_count++;
  buffer->block = block;
  return true;
}

/* The caller holds the lock. All buffers have one usage, and so one alignment and set of types. */
static pml_status place(gpu_queue *queue, pml_heap heap, uint32_t allowed_types,
                        gpu_buffer *buffer) {
  bool shares = buffer->size <= usual_size(heap) / 2;
  for (vulkan_block *block = queue->blocks; block && shares; block = block->next)
    if (block->heap == heap && take_from(block, buffer)) return PML_OK;

  vulkan_block *block = MEMORY_NEW(queue->host->allocator, vulkan_block, 1);
  if (!block) return vulkan_out_of_memory(queue->host);
  *block = (vulkan_block){queue->blocks, heap, .size = shares ? usual_size(heap) : buffer->size};
  pml_status status = allocate_block(queue, allowed_types, block);
  if (status != PML_OK) {
    free_block(queue, block);
    return status;
  }
  take_from(queue->blocks = block, buffer);
  return PML_OK;
}

/* The caller holds the lock. One empty block of each heap is kept for the next buffer. */
static void give_back(gpu_queue *queue, const gpu_buffer *buffer) {
  vulkan_block *block = buffer->block, **link = &queue->blocks;
  offset_heap_give_back(&block->offsets, buffer->offset, buffer->size);
  if (--block->buffer_count) return;
  block->offsets = (offset_heap){0};
  bool kept = block->size == usual_size(block->heap);
  for (const vulkan_block *other = queue->blocks; other; other = other->next)
    kept &= other == block || other->heap != block->heap || other->buffer_count;
  if (kept) return;
  while (*link != block) link = &(*link)->next;
  *link = block->next;
  free_block(queue, block);
}

void vulkan_free_blocks(gpu_queue *queue) {
  for (vulkan_block *block; (block = queue->blocks); free_block(queue, block))
    queue->blocks = block->next;
}

static pml_status allocate(gpu_queue *queue, const pml_buffer_info *info, gpu_buffer *buffer) {
  uint64_t limit = MIN(queue->hardware.max_allocation_bytes, queue->hardware.info.memory_size);
  if (info->size > limit)
    return queue->host->fail(PML_ERROR_OUT_OF_MEMORY,
                             "a buffer of %" PRIu64 " bytes passes the device's limit of %" PRIu64,
                             info->size, limit);
  VkBufferCreateInfo create = {
      VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = round_up(MAX(info->size, 1), 16),
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
               VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer handle;
  VULKAN_TRY(queue, vkCreateBuffer, &create, NULL, &handle);
  buffer->handle = handle;
  VkMemoryRequirements needs;
  queue->api.vkGetBufferMemoryRequirements(queue->device, handle, &needs);
  buffer->size = round_up(needs.size, MAX(needs.alignment, GRANULE));

  pthread_mutex_lock(&queue->lock);
  pml_status status = place(queue, info->heap, needs.memoryTypeBits, buffer);
  pthread_mutex_unlock(&queue->lock);
  TRY(status);
  if (buffer->block->mapped) buffer->mapped = buffer->block->mapped + buffer->offset;
  VULKAN_TRY(queue, vkBindBufferMemory, handle, buffer->block->memory, buffer->offset);
  return PML_OK;
}

/* Hazards are found by gpu_buffer, so a VkBuffer gets just one however often it is wrapped. */
static pml_status wrap(gpu_queue *queue, pml_buffer_info *info) {
  const pml_vulkan_buffer_desc *desc = info->native->desc;
  if (info->native->type != PML_NATIVE_VULKAN_BUFFER || !desc || !desc->buffer || info->size % 4)
    return queue->host->fail(PML_ERROR_INVALID_ARGUMENT,
                             "vulkan needs a PML_NATIVE_VULKAN_BUFFER handle with a buffer, and a "
                             "size that is a multiple of 4");
  if (!queue->shared)
    return queue->host->fail(
        PML_ERROR_INVALID_ARGUMENT,
        "a VkBuffer must be of a VkDevice that was given as the native device, or asked for");
  VkBuffer handle = VULKAN_HANDLE(VkBuffer, desc->buffer);
  pthread_mutex_lock(&queue->lock);
  gpu_buffer *buffer = queue->wrapped_buffers;
  while (buffer && buffer->handle != handle) buffer = buffer->next_wrapped;
  if (!buffer && (buffer = MEMORY_NEW(queue->host->allocator, gpu_buffer, 1))) {
    *buffer = (gpu_buffer){handle, .next_wrapped = queue->wrapped_buffers};
    queue->wrapped_buffers = buffer;
  }
  if (buffer) buffer->wrapper_count++;
  pthread_mutex_unlock(&queue->lock);
  info->buffer = buffer;
  return buffer ? PML_OK : vulkan_out_of_memory(queue->host);
}

pml_status vulkan_create_buffer(gpu_queue *queue, pml_buffer_info *info) {
  if (info->native) return wrap(queue, info);
  gpu_buffer *buffer = MEMORY_NEW(queue->host->allocator, gpu_buffer, 1);
  if (!buffer) return vulkan_out_of_memory(queue->host);
  pml_status status = allocate(queue, info, buffer);
  if (status == PML_OK) {
    info->buffer = buffer;
    info->memory = buffer->mapped;
  } else {
    vulkan_release_buffer(queue, buffer);
  }
  return status;
}

void vulkan_release_buffer(gpu_queue *queue, gpu_buffer *buffer) {
  pthread_mutex_lock(&queue->lock);
  if (!buffer->wrapper_count) {
    queue->api.vkDestroyBuffer(queue->device, buffer->handle, NULL);
    if (buffer->block) give_back(queue, buffer);
  } else if (!--buffer->wrapper_count) {
    gpu_buffer **link = &queue->wrapped_buffers;
    while (*link != buffer) link = &(*link)->next_wrapped;
    *link = buffer->next_wrapped;
  }
  if (!buffer->wrapper_count) memory_free(queue->host->allocator, buffer);
  pthread_mutex_unlock(&queue->lock);
}
