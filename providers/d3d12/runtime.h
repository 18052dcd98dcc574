/* The system's Direct3D 12, shader compiler and adapters: windows/ and posix/ each supply them. */
#ifndef D3D12_RUNTIME_H
#define D3D12_RUNTIME_H

#include "providers/d3d12/api.h"
#include "providers/gpu/driver.h"

typedef HRESULT(WINAPI *d3d12_compile_function)(const void *source, SIZE_T size, const char *name,
                                                const void *macros, void *includer,
                                                const char *entry, const char *target, UINT flags,
                                                UINT effect_flags, ID3DBlob **out_code,
                                                ID3DBlob **out_errors);

/* Its libraries stay loaded for the life of the process, as graphics drivers expect. */
typedef struct d3d12_runtime {
  PFN_D3D12_CREATE_DEVICE create_device;
  PFN_D3D12_SERIALIZE_ROOT_SIGNATURE serialize_root_signature;
  d3d12_compile_function compile; /* null if there is no compiler; cached kernels still run */
  void *libraries[2];
} d3d12_runtime;

typedef struct d3d12_hardware {
  char name[384], driver[128];
  uint32_t vendor_id;
  bool software;
  uint64_t memory_size;
  uint64_t max_binding_bytes;
  uint32_t max_root_words;
} d3d12_hardware;

pml_status d3d12_load_runtime(const pml_host *host, d3d12_runtime *out_runtime);

/* Adapters are numbered fastest first. DXGI_ERROR_NOT_FOUND past the last. */
HRESULT d3d12_create_device(const d3d12_runtime *runtime, uint32_t adapter,
                            ID3D12Device **out_device);

HRESULT d3d12_find_hardware(const d3d12_runtime *runtime, ID3D12Device *device,
                            d3d12_hardware *out_hardware);

#endif
