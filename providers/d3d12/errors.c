/* HRESULTs as statuses. */
#include "providers/d3d12/objects.h"

#define KNOWN_ERROR(code, status)                                                                  \
  case code: return host->fail(status, "%s failed with " #code, call)

pml_status d3d12_check(const pml_host *host, HRESULT result, const char *call) {
  if (SUCCEEDED(result)) return PML_OK;
  switch (result) {
    KNOWN_ERROR(E_OUTOFMEMORY, PML_ERROR_OUT_OF_MEMORY);
    KNOWN_ERROR(E_INVALIDARG, PML_ERROR_PROVIDER);
    KNOWN_ERROR(DXGI_ERROR_UNSUPPORTED, PML_ERROR_UNSUPPORTED);
    KNOWN_ERROR(DXGI_ERROR_DEVICE_REMOVED, PML_ERROR_DEVICE_REMOVED);
    KNOWN_ERROR(DXGI_ERROR_DEVICE_HUNG, PML_ERROR_DEVICE_REMOVED);
    KNOWN_ERROR(DXGI_ERROR_DEVICE_RESET, PML_ERROR_DEVICE_REMOVED);
    KNOWN_ERROR(DXGI_ERROR_DRIVER_INTERNAL_ERROR, PML_ERROR_DEVICE_REMOVED);
    default:
      return host->fail(PML_ERROR_PROVIDER, "%s failed with HRESULT %#x", call, (unsigned)result);
  }
}

pml_status d3d12_check_parent(const gpu_queue *queue, void *child, const char *name) {
  ID3D12Device *parent = NULL;
  ID3D12DeviceChild_GetDevice((ID3D12DeviceChild *)child, &IID_ID3D12Device, (void **)&parent);
  bool is_ours = parent == queue->device;
  d3d12_release(parent);
  if (is_ours) return PML_OK;
  return queue->host->fail(PML_ERROR_INVALID_ARGUMENT, "the %s belongs to another ID3D12Device",
                           name);
}
