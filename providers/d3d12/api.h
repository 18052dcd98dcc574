/* Direct3D 12's C declarations, as Windows or as vkd3d implements them. */
#ifndef D3D12_API_H
#define D3D12_API_H

#define COBJMACROS

#ifndef _WIN32
/* The headers' Linux stubs describe WSL. vkd3d keeps Windows' calling convention. */
#include <basetsd.h>
#ifdef __x86_64__
#undef STDMETHODCALLTYPE
#undef WINAPI
#undef __stdcall
#define STDMETHODCALLTYPE __attribute__((ms_abi))
#define WINAPI STDMETHODCALLTYPE
#define __stdcall STDMETHODCALLTYPE
#endif
#include <wsl/winadapter.h>
#endif

#include <d3d12.h>

/* Both return a struct through a pointer that follows `This`, whatever the header declares. */
#define D3D12_GET_STRUCT(object, method, out_struct)                                               \
  ((void(STDMETHODCALLTYPE *)(void *, void *))(void (*)(void))(object)->lpVtbl->method)(           \
      object, out_struct)

/* Ignores null. */
static inline void d3d12_release(void *object) {
  if (object) ((IUnknown *)object)->lpVtbl->Release(object);
}

static inline void d3d12_retain(void *object) {
  ((IUnknown *)object)->lpVtbl->AddRef(object);
}

#endif
