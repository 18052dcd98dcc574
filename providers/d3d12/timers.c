/* Timestamp queries, and the readback buffers that they are resolved into. */
#include <string.h>

#include "base/numeric.h"
#include "providers/d3d12/objects.h"

static void release_timer(gpu_queue *queue, gpu_timer *timer) {
  d3d12_release(timer->queries);
  d3d12_release_buffer(queue, timer->ticks);
  memory_free(queue->host->allocator, timer);
}

static pml_status fill_timer(gpu_queue *queue, gpu_timer *timer) {
  pml_buffer_info ticks = {.heap = PML_HEAP_READBACK, .size = timer->slot_count * sizeof(uint64_t)};
  TRY(d3d12_create_buffer(queue, &ticks));
  timer->ticks = ticks.buffer;
  memset(ticks.memory, 0, ticks.size);
  D3D12_QUERY_HEAP_DESC desc = {D3D12_QUERY_HEAP_TYPE_TIMESTAMP, timer->slot_count};
  return d3d12_check(queue->host,
                     ID3D12Device_CreateQueryHeap(queue->device, &desc, &IID_ID3D12QueryHeap,
                                                  (void **)&timer->queries),
                     "CreateQueryHeap");
}

static pml_status create_timer(gpu_queue *queue, uint32_t slot_count, gpu_timer **out_timer) {
  gpu_timer *timer = MEMORY_NEW(queue->host->allocator, gpu_timer, 1);
  if (!timer) return d3d12_out_of_memory(queue->host);
  timer->slot_count = slot_count;
  pml_status status = fill_timer(queue, timer);
  if (status == PML_OK)
    *out_timer = timer;
  else
    release_timer(queue, timer);
  return status;
}

static pml_status read_timer(gpu_queue *queue, gpu_timer *timer, uint64_t *out_times) {
  UINT64 frequency;
  TRY(d3d12_check(queue->host, ID3D12CommandQueue_GetTimestampFrequency(queue->queue, &frequency),
                  "GetTimestampFrequency"));
  const uint64_t *ticks = timer->ticks->mapped;
  for (uint32_t slot = 0; slot < timer->slot_count; slot++)
    out_times[slot] =
        (uint64_t)((double)(MAX(ticks[slot], ticks[0]) - ticks[0]) * 1e9 / (double)frequency);
  return PML_OK;
}

void d3d12_add_timer_entries(gpu_driver *driver) {
  driver->create_timer = create_timer;
  driver->read_timer = read_timer;
  driver->release_timer = release_timer;
}
