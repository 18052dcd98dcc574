#define INITGUID /* this file holds the interface ids */
#include "providers/d3d12/objects.h"

#ifdef _WIN32
#include <dxgi1_6.h>
/* Direct3D 12 is Windows' own API. Elsewhere it is a layer over Vulkan. */
enum { PRIORITY = 25 };
#else
enum { PRIORITY = 10 };
#endif

static gpu_driver driver = {.name = "d3d12", .priority = PRIORITY, .dialect = GPU_HLSL};

static void add_entries(void) {
  d3d12_add_device_entries(&driver);
  d3d12_add_memory_entries(&driver);
  d3d12_add_pipeline_entries(&driver);
  d3d12_add_command_entries(&driver);
  d3d12_add_timer_entries(&driver);
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)host;
  pthread_once(&once, add_entries);
  *out_provider = gpu_provider_of(&driver);
  return PML_OK;
}
