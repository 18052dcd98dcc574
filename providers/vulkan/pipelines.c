/* Pipelines. The disk cache holds each one's SPIR-V, and what the driver made of it. */
#include "base/hash.h"
#include "providers/vulkan/compiler.h"
#include "providers/vulkan/objects.h"

/* What is needed only until the pipeline exists. */
typedef struct scaffold {
  arena arena;
  pml_guid key;
  VkShaderModule module;
  VkPipelineCache cache;
} scaffold;

static pml_status create_layout(gpu_queue *queue, const gpu_source *source, gpu_pipeline *made) {
  VkDescriptorSetLayoutBinding bindings[GPU_MAX_BINDINGS];
  for (uint32_t i = 0; i < source->binding_count; i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                         .bindingCount = source->binding_count,
                                         .pBindings = bindings};
  if (queue->hardware.pushes_descriptors)
    set.flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR;
  VULKAN_TRY(queue, vkCreateDescriptorSetLayout, &set, NULL, &made->bindings);

  VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * source->argument_count};
  VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .setLayoutCount = 1, .pSetLayouts = &made->bindings,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &arguments};
  VULKAN_TRY(queue, vkCreatePipelineLayout, &layout, NULL, &made->layout);
  return PML_OK;
}

static pml_status create_module(gpu_queue *queue, const gpu_source *source, scaffold *parts) {
  file_mapping code;
  parts->key = vulkan_compiler_key(source, queue->hardware.keeps_nan);
  if (!disk_cache_load(queue->cache, &parts->key, &parts->arena, &code)) {
    TRY(vulkan_compile(queue->host, source, queue->hardware.keeps_nan, &parts->arena, &code));
    disk_cache_store(queue->cache, &parts->key, code.bytes, code.size);
  }
  VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = code.size, .pCode = code.bytes};
  VULKAN_TRY(queue, vkCreateShaderModule, &info, NULL, &parts->module);
  return PML_OK;
}

static void store_binary(gpu_queue *queue, scaffold *parts) {
  size_t size = 0;
  queue->api.vkGetPipelineCacheData(queue->device, parts->cache, &size, NULL);
  if (size <= sizeof(VkPipelineCacheHeaderVersionOne)) return;
  void *bytes = arena_allocate(&parts->arena, size, 1);
  if (bytes &&
      queue->api.vkGetPipelineCacheData(queue->device, parts->cache, &size, bytes) == VK_SUCCESS)
    disk_cache_store(queue->cache, &parts->key, bytes, size);
}

static pml_status build(gpu_queue *queue, const gpu_source *source, scaffold *parts,
                        gpu_pipeline *made) {
  TRY(create_layout(queue, source, made));
  TRY(create_module(queue, source, parts));

  const VkPhysicalDeviceProperties *device = &queue->hardware.properties;
  const uint32_t identity[] = {device->vendorID, device->deviceID, device->driverVersion,
                               queue->hardware.pushes_descriptors};
  HASH_ADD(&parts->key, identity);
  HASH_ADD(&parts->key, device->pipelineCacheUUID);
  file_mapping binary;
  bool cached = disk_cache_load(queue->cache, &parts->key, &parts->arena, &binary);
  VkPipelineCacheCreateInfo cache = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                     .initialDataSize = binary.size, .pInitialData = binary.bytes};
  VULKAN_TRY(queue, vkCreatePipelineCache, &cache, NULL, &parts->cache);

  VkComputePipelineCreateInfo info = {VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .module = parts->module, .pName = "main"},
                                      .layout = made->layout};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT lanes = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
      .requiredSubgroupSize = queue->hardware.required_subgroup_size};
  if (source->features & GPU_SUBGROUPS) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    if (lanes.requiredSubgroupSize) info.stage.pNext = &lanes;
  }
  VULKAN_TRY(queue, vkCreateComputePipelines, parts->cache, 1, &info, NULL, &made->handle);
  if (!cached) store_binary(queue, parts);
  return PML_OK;
}

static void release_pipeline(gpu_queue *queue, gpu_pipeline *pipeline) {
  queue->api.vkDestroyPipeline(queue->device, pipeline->handle, NULL);
  queue->api.vkDestroyPipelineLayout(queue->device, pipeline->layout, NULL);
  queue->api.vkDestroyDescriptorSetLayout(queue->device, pipeline->bindings, NULL);
  memory_free(queue->host->allocator, pipeline);
}

static pml_status create_pipeline(gpu_queue *queue, const gpu_source *source,
                                  gpu_pipeline **out_pipeline) {
  gpu_pipeline *made = MEMORY_NEW(queue->host->allocator, gpu_pipeline, 1);
  if (!made) return vulkan_out_of_memory(queue->host);
  scaffold parts = {{.allocator = queue->host->allocator}};
  pml_status status = build(queue, source, &parts, made);
  queue->api.vkDestroyPipelineCache(queue->device, parts.cache, NULL);
  queue->api.vkDestroyShaderModule(queue->device, parts.module, NULL);
  arena_release(&parts.arena);
  if (status == PML_OK)
    *out_pipeline = made;
  else
    release_pipeline(queue, made);
  return status;
}

void vulkan_add_pipeline_entries(gpu_driver *driver) {
  driver->create_pipeline = create_pipeline;
  driver->release_pipeline = release_pipeline;
}
