/* An application's buffer on the Vulkan device that PortML created. */
#include <vulkan/vulkan.h>

#include "tests/interop/work.h"

static VkDeviceMemory allocate_mappable(const pml_vulkan_device_desc *desc, VkBuffer buffer) {
  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties offered;
  vkGetBufferMemoryRequirements(desc->device, buffer, &needs);
  vkGetPhysicalDeviceMemoryProperties(desc->physical_device, &offered);
  VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size};
  while (!(needs.memoryTypeBits >> info.memoryTypeIndex & 1 &&
           offered.memoryTypes[info.memoryTypeIndex].propertyFlags &
               VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    info.memoryTypeIndex++;
  VkDeviceMemory memory;
  assert_int_equal(vkAllocateMemory(desc->device, &info, NULL, &memory), VK_SUCCESS);
  assert_int_equal(vkBindBufferMemory(desc->device, buffer, memory, 0), VK_SUCCESS);
  return memory;
}

static void the_application_joins_in(void **state) {
  (void)state;
  pml_instance *instance;
  pml_device *device;
  assert_ok(pml_instance_create(NULL, &instance));
  assert_ok(pml_device_create(
      instance, &(pml_device_desc){sizeof(pml_device_desc), .providers = "vulkan"}, &device));
  const pml_vulkan_device_desc *desc = native_desc_of(device, PML_NATIVE_VULKAN_DEVICE);
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = sizeof given,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer buffer;
  assert_int_equal(vkCreateBuffer(desc->device, &info, NULL, &buffer), VK_SUCCESS);
  VkDeviceMemory memory = allocate_mappable(desc, buffer);
  void *mapped;
  assert_int_equal(vkMapMemory(desc->device, memory, 0, VK_WHOLE_SIZE, 0, &mapped), VK_SUCCESS);
  *(contents *)mapped = given;

  pml_command_list *list =
      submit_product(device, (pml_native_handle){PML_NATIVE_VULKAN_BUFFER,
                                                 &(pml_vulkan_buffer_desc){(uint64_t)buffer}});
  desc->lock_queue(desc->user_data);
  assert_int_equal(vkQueueWaitIdle(desc->queue), VK_SUCCESS);
  desc->unlock_queue(desc->user_data);
  assert_memory_equal(mapped, &expected, sizeof expected);

  pml_release(list);
  vkDestroyBuffer(desc->device, buffer, NULL);
  vkFreeMemory(desc->device, memory, NULL);
  pml_release(device);
  pml_release(instance);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_application_joins_in)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
