#include "providers/opencl/opencl.h"

static gpu_driver driver = {.name = "opencl", .priority = 20, .dialect = GPU_OPENCL_C};

static void add_entries(void) {
  opencl_add_device_entries(&driver);
  opencl_add_memory_entries(&driver);
  opencl_add_program_entries(&driver);
  opencl_add_command_entries(&driver);
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)host;
  pthread_once(&once, add_entries);
  *out_provider = gpu_provider_of(&driver);
  return PML_OK;
}
