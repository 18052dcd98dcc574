#include "providers/vulkan/objects.h"

static gpu_driver driver = {.name = "vulkan",
                            .priority = 30,
                            .dialect = GPU_GLSL,
                            .create_buffer = vulkan_create_buffer,
                            .release_buffer = vulkan_release_buffer};

static void add_entries(void) {
  vulkan_add_device_entries(&driver);
  vulkan_add_pipeline_entries(&driver);
  vulkan_add_command_entries(&driver);
  vulkan_add_timer_entries(&driver);
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)host;
  pthread_once(&once, add_entries);
  *out_provider = gpu_provider_of(&driver);
  return PML_OK;
}
