/* Runs an operator inside an application's own Vulkan work: on its device, between its buffers, and
 * in its command buffer. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include <portml/interop.h>
#include <portml/portml.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(float) };

/* What the application has anyway. */
typedef struct application {
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkDevice device;
  VkQueue queue;
  uint32_t family;
  VkBuffer buffer; /* the input, then the output */
  VkDeviceMemory memory;
  float *mapped;
  VkCommandPool pool;
  VkCommandBuffer commands;
} application;

/* Both PML_OK and VK_SUCCESS are 0. */
#define CHECK(call) check((int)(call), #call)
static void check(int result, const char *call) {
  if (!result) return;
  fprintf(stderr, "%s gave %d. %s\n", call, result, pml_error_message());
  exit(EXIT_FAILURE);
}

static void choose_queue(application *app) {
  VkApplicationInfo about = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &about};
  CHECK(vkCreateInstance(&info, NULL, &app->instance));
  uint32_t count = 1;
  CHECK(vkEnumeratePhysicalDevices(app->instance, &count, &app->physical_device) < 0 || !count);
  VkQueueFamilyProperties families[8];
  count = 8;
  vkGetPhysicalDeviceQueueFamilyProperties(app->physical_device, &count, families);
  while (app->family + 1 < count && !(families[app->family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    app->family++;
}

/* PortML reads from the create info which features it may use. Only timelineSemaphore is needed. */
static pml_device *create_devices(application *app, pml_instance *instance) {
  VkPhysicalDeviceVulkan12Features features = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE};
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = app->family, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                             .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  CHECK(vkCreateDevice(app->physical_device, &info, NULL, &app->device));
  vkGetDeviceQueue(app->device, app->family, 0, &app->queue);

  pml_vulkan_device_desc shared = {app->instance, app->physical_device, app->device,
                                   &info,         app->queue,           app->family};
  pml_device_desc desc = {sizeof desc, .providers = "vulkan",
                          .native_device = &(pml_native_handle){PML_NATIVE_VULKAN_DEVICE, &shared}};
  pml_device *device;
  CHECK(pml_device_create(instance, &desc, &device));
  return device;
}

static void create_buffer(application *app) {
  VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = 2 * BYTES,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  CHECK(vkCreateBuffer(app->device, &info, NULL, &app->buffer));
  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties memory;
  vkGetBufferMemoryRequirements(app->device, app->buffer, &needs);
  vkGetPhysicalDeviceMemoryProperties(app->physical_device, &memory);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1 &&
           memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
    type++;
  VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
                                     type};
  CHECK(vkAllocateMemory(app->device, &allocation, NULL, &app->memory));
  CHECK(vkBindBufferMemory(app->device, app->buffer, app->memory, 0));
  CHECK(vkMapMemory(app->device, app->memory, 0, VK_WHOLE_SIZE, 0, (void **)&app->mapped));
}

static void begin_commands(application *app) {
  VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = app->family};
  CHECK(vkCreateCommandPool(app->device, &pool, NULL, &app->pool));
  VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                      app->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  CHECK(vkAllocateCommandBuffers(app->device, &info, &app->commands));
  CHECK(vkBeginCommandBuffer(
      app->commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
}

/* Returns a list that must live until the commands have run. */
static pml_command_list *record_relu(const application *app, pml_device *device) {
  pml_tensor tensor;
  CHECK(pml_tensor_init(PML_FLOAT32, 1, (uint32_t[]){COUNT}, PML_FORMAT_X, &tensor));
  pml_activation_relu_desc relu = {&tensor.desc, &tensor.desc};
  pml_operator *op;
  pml_compiled_operator *compiled;
  CHECK(pml_device_create_operator(device,
                                   &(pml_operator_desc){PML_OPERATOR_ACTIVATION_RELU, &relu}, &op));
  CHECK(pml_device_compile_operator(device, op, 0, &compiled));
  pml_operator_initializer *initializer;
  CHECK(pml_device_create_operator_initializer(device, 1, &compiled, &initializer));

  pml_buffer *buffer;
  pml_vulkan_buffer_desc own_buffer = {(uint64_t)app->buffer};
  CHECK(pml_device_wrap_native_buffer(
      device, &(pml_native_handle){PML_NATIVE_VULKAN_BUFFER, &own_buffer}, 2 * BYTES, &buffer));
  pml_binding_desc input = {PML_BINDING_BUFFER, &(pml_buffer_binding){buffer, 0, BYTES}};
  pml_binding_desc output = {PML_BINDING_BUFFER, &(pml_buffer_binding){buffer, BYTES, BYTES}};
  pml_binding_table *nothing, *table;
  CHECK(pml_device_create_binding_table(device, initializer, &nothing));
  CHECK(pml_device_create_binding_table(device, compiled, &table));
  CHECK(pml_binding_table_bind_inputs(table, 1, &input));
  CHECK(pml_binding_table_bind_outputs(table, 1, &output));

  pml_command_list *list;
  pml_command_recorder *recorder;
  pml_vulkan_command_buffer_desc own_commands = {app->commands};
  CHECK(pml_device_wrap_native_command_list(
      device, &(pml_native_handle){PML_NATIVE_VULKAN_COMMAND_BUFFER, &own_commands}, &list));
  CHECK(pml_device_create_command_recorder(device, &recorder));
  CHECK(pml_command_recorder_record_dispatch(recorder, list, initializer, nothing));
  CHECK(pml_command_recorder_record_dispatch(recorder, list, compiled, table));

  void *objects[] = {recorder, table, nothing, buffer, initializer, compiled, op};
  for (size_t i = 0; i < sizeof objects / sizeof objects[0]; i++) pml_release(objects[i]);
  return list;
}

int main(void) {
  application app = {0};
  pml_instance *instance;
  CHECK(pml_instance_create(NULL, &instance));
  choose_queue(&app);
  pml_device *device = create_devices(&app, instance);
  create_buffer(&app);
  begin_commands(&app);

  /* PortML places the barriers between the application's commands and its own. */
  vkCmdUpdateBuffer(app.commands, app.buffer, 0, BYTES, (const float[]){-1, 2, -3, 4});
  pml_command_list *list = record_relu(&app, device);
  CHECK(vkEndCommandBuffer(app.commands));
  VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                             .pCommandBuffers = &app.commands};
  CHECK(vkQueueSubmit(app.queue, 1, &submission, VK_NULL_HANDLE));
  CHECK(vkQueueWaitIdle(app.queue));
  const float *result = app.mapped + COUNT;
  printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]); /* 0 2 0 4 */

  pml_release(list);
  pml_release(device);
  pml_release(instance);
  vkDestroyCommandPool(app.device, app.pool, NULL);
  vkDestroyBuffer(app.device, app.buffer, NULL);
  vkFreeMemory(app.device, app.memory, NULL);
  vkDestroyDevice(app.device, NULL);
  vkDestroyInstance(app.instance, NULL);
  return 0;
}
