#include <dlfcn.h>

#include "providers/vulkan/api.h"

pml_status vulkan_open_loader(const pml_host *host, void **out_library,
                              PFN_vkGetInstanceProcAddr *out_lookup) {
  *out_library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  *out_lookup = *out_library ? dlsym(*out_library, "vkGetInstanceProcAddr") : NULL;
  if (*out_lookup) return PML_OK;
  return host->fail(PML_ERROR_UNSUPPORTED, "there is no Vulkan loader: %s", dlerror());
}

void vulkan_close_loader(void *library) {
  dlclose(library);
}
