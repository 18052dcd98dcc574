#include "providers/vulkan/api.h"

#include <windows.h>

pml_status vulkan_open_loader(const pml_host *host, void **out_library,
                              PFN_vkGetInstanceProcAddr *out_lookup) {
  HMODULE library = LoadLibraryExW(L"vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  *out_library = library;
  *out_lookup = library ? (void *)GetProcAddress(library, "vkGetInstanceProcAddr") : NULL;
  if (*out_lookup) return PML_OK;
  return host->fail(PML_ERROR_UNSUPPORTED,
                    "there is no Vulkan loader: vulkan-1.dll gave Windows error %lu",
                    GetLastError());
}

void vulkan_close_loader(void *library) {
  FreeLibrary(library);
}
