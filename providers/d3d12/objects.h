/* The Direct3D 12 driver: the objects and entries of providers/gpu/driver.h.
 *
 * Between operations, default-heap buffers are in the unordered-access state, or in the common
 * state that is promoted to it. Only a copy moves them out of it, and moves them back. */
#ifndef D3D12_OBJECTS_H
#define D3D12_OBJECTS_H

#include <portml/interop.h>
#include <pthread.h>

#include "base/try.h"
#include "providers/d3d12/runtime.h"

struct gpu_queue {
  const pml_host *host;
  const d3d12_runtime *runtime;
  disk_cache *cache;
  ID3D12Device *device;
  ID3D12CommandQueue *queue;
  pml_d3d12_device_desc native;
  D3D12_COMMAND_LIST_TYPE list_type;
  bool software;
  ID3D12Fence *fence;   /* its value is the last finished ticket */
  pthread_mutex_t lock; /* keeps a submission and its signal together */
  uint64_t last_ticket;
};

struct gpu_buffer {
  ID3D12Resource *resource;
  D3D12_GPU_VIRTUAL_ADDRESS address;
  void *mapped; /* upload and readback buffers, whose state never changes */
};

/* Root parameter i is binding i. The arguments follow, as root constants. */
struct gpu_pipeline {
  ID3D12RootSignature *signature;
  ID3D12PipelineState *state;
};

struct gpu_timer {
  uint32_t slot_count;
  ID3D12QueryHeap *queries;
  gpu_buffer *ticks;
};

/* PML_OK on success; otherwise fails, naming the call and the error. */
pml_status d3d12_check(const pml_host *host, HRESULT result, const char *call);

static inline pml_status d3d12_out_of_memory(const pml_host *host) {
  return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
}

pml_status d3d12_create_buffer(gpu_queue *queue, pml_buffer_info *info);
void d3d12_release_buffer(gpu_queue *queue, gpu_buffer *buffer);
pml_status d3d12_wait(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns);

/* Fails unless the application's object was made by the queue's device. */
pml_status d3d12_check_parent(const gpu_queue *queue, void *child, const char *name);

/* Each sets the entries that its file implements. */
void d3d12_add_device_entries(gpu_driver *driver);
void d3d12_add_memory_entries(gpu_driver *driver);
void d3d12_add_pipeline_entries(gpu_driver *driver);
void d3d12_add_command_entries(gpu_driver *driver);
void d3d12_add_timer_entries(gpu_driver *driver);

#endif
