/* Windows' own Direct3D 12, DXGI and compiler, loaded from the system folder only. */
#include "providers/d3d12/runtime.h"

#include <dxgi1_6.h>
#include <stdio.h>
#include <string.h>

enum { DXGI };

static void *find_function(HMODULE library, const char *name) {
  return library ? (void *)GetProcAddress(library, name) : NULL;
}

static HMODULE load(const wchar_t *name) {
  return LoadLibraryExW(name, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

pml_status d3d12_load_runtime(const pml_host *host, d3d12_runtime *out_runtime) {
  HMODULE d3d12 = load(L"d3d12.dll");
  out_runtime->libraries[DXGI] = load(L"dxgi.dll");
  out_runtime->create_device = find_function(d3d12, "D3D12CreateDevice");
  out_runtime->serialize_root_signature = find_function(d3d12, "D3D12SerializeRootSignature");
  out_runtime->compile = find_function(load(L"d3dcompiler_47.dll"), "D3DCompile");
  if (!out_runtime->create_device || !out_runtime->serialize_root_signature)
    return host->fail(PML_ERROR_UNSUPPORTED, "this system has no d3d12.dll");
  return PML_OK;
}

/* A factory is a snapshot of the adapters, so each use makes its own. */
static HRESULT create_factory(const d3d12_runtime *runtime, IDXGIFactory4 **out_factory) {
  HRESULT(WINAPI * create)
  (REFIID, void **) = find_function(runtime->libraries[DXGI], "CreateDXGIFactory1");
  return create ? create(&IID_IDXGIFactory4, (void **)out_factory) : E_NOINTERFACE;
}

HRESULT d3d12_create_device(const d3d12_runtime *runtime, uint32_t adapter,
                            ID3D12Device **out_device) {
  IDXGIFactory4 *factory = NULL;
  IDXGIFactory6 *ranking = NULL;
  IDXGIAdapter1 *found = NULL;
  HRESULT result = create_factory(runtime, &factory);
  if (SUCCEEDED(result))
    result = SUCCEEDED(IDXGIFactory4_QueryInterface(factory, &IID_IDXGIFactory6, (void **)&ranking))
                 ? IDXGIFactory6_EnumAdapterByGpuPreference(ranking, adapter,
                                                            DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE,
                                                            &IID_IDXGIAdapter1, (void **)&found)
                 : IDXGIFactory4_EnumAdapters1(factory, adapter, &found);
  if (SUCCEEDED(result))
    result = runtime->create_device((IUnknown *)found, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device,
                                    (void **)out_device);
  d3d12_release(found);
  d3d12_release(ranking);
  d3d12_release(factory);
  return result;
}

static void describe(IDXGIAdapter1 *adapter, const DXGI_ADAPTER_DESC1 *desc, d3d12_hardware *out) {
  *out = (d3d12_hardware){.vendor_id = desc->VendorId,
                          .software = desc->Flags & DXGI_ADAPTER_FLAG_SOFTWARE,
                          .memory_size = desc->DedicatedVideoMemory ? desc->DedicatedVideoMemory
                                                                    : desc->SharedSystemMemory,
                          .max_binding_bytes = (uint64_t)sizeof(uint32_t)
                                               << D3D12_REQ_BUFFER_RESOURCE_TEXEL_COUNT_2_TO_EXP,
                          .max_root_words = D3D12_MAX_ROOT_COST};
  WideCharToMultiByte(CP_UTF8, 0, desc->Description, -1, out->name, sizeof out->name, NULL, NULL);
  LARGE_INTEGER version = {0};
  IDXGIAdapter1_CheckInterfaceSupport(adapter, &IID_IDXGIDevice, &version);
  snprintf(out->driver, sizeof out->driver, "%u.%u.%u.%u", HIWORD(version.HighPart),
           LOWORD(version.HighPart), HIWORD(version.LowPart), LOWORD(version.LowPart));
}

HRESULT d3d12_find_hardware(const d3d12_runtime *runtime, ID3D12Device *device,
                            d3d12_hardware *out_hardware) {
  IDXGIFactory4 *factory = NULL;
  IDXGIAdapter1 *adapter = NULL;
  DXGI_ADAPTER_DESC1 desc;
  LUID id;
  D3D12_GET_STRUCT(device, GetAdapterLuid, &id);
  HRESULT result = create_factory(runtime, &factory);
  if (SUCCEEDED(result))
    result = IDXGIFactory4_EnumAdapterByLuid(factory, id, &IID_IDXGIAdapter1, (void **)&adapter);
  if (SUCCEEDED(result)) result = IDXGIAdapter1_GetDesc1(adapter, &desc);
  if (SUCCEEDED(result)) describe(adapter, &desc, out_hardware);
  d3d12_release(adapter);
  d3d12_release(factory);
  return result;
}
