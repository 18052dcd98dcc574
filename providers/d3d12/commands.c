/* Recording command lists, submitting them and waiting. */
#include <portml/command.h>

#include "base/numeric.h"
#include "providers/d3d12/objects.h"
#include "providers/gpu/polling.h"

struct gpu_recording {
  ID3D12CommandAllocator *allocator; /* null for the application's list */
  ID3D12GraphicsCommandList *list;
  gpu_buffer *relay; /* for copies within a buffer, which cannot be in both copy states at once */
  uint64_t last_ticket;
};

static void wait_for_dispatches(ID3D12GraphicsCommandList *list) {
  D3D12_RESOURCE_BARRIER barrier = {.Type = D3D12_RESOURCE_BARRIER_TYPE_UAV};
  ID3D12GraphicsCommandList_ResourceBarrier(list, 1, &barrier);
}

static void transition(ID3D12GraphicsCommandList *list, const gpu_buffer *buffer,
                       D3D12_RESOURCE_STATES before, D3D12_RESOURCE_STATES after) {
  D3D12_RESOURCE_BARRIER barrier = {
      .Transition = {buffer->resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, before, after}};
  if (!buffer->mapped) ID3D12GraphicsCommandList_ResourceBarrier(list, 1, &barrier);
}

static void copy(ID3D12GraphicsCommandList *list, const gpu_range *from, const gpu_range *to) {
  const D3D12_RESOURCE_STATES resting = D3D12_RESOURCE_STATE_UNORDERED_ACCESS;
  transition(list, from->buffer, resting, D3D12_RESOURCE_STATE_COPY_SOURCE);
  transition(list, to->buffer, resting, D3D12_RESOURCE_STATE_COPY_DEST);
  ID3D12GraphicsCommandList_CopyBufferRegion(list, to->buffer->resource, to->offset,
                                             from->buffer->resource, from->offset, from->size);
  transition(list, from->buffer, D3D12_RESOURCE_STATE_COPY_SOURCE, resting);
  transition(list, to->buffer, D3D12_RESOURCE_STATE_COPY_DEST, resting);
}

static bool needs_relay(const gpu_operation *operation) {
  return operation->kind == GPU_COPY &&
         operation->ranges[0].buffer->resource == operation->ranges[1].buffer->resource;
}

static void dispatch(ID3D12GraphicsCommandList *list, const gpu_operation *operation) {
  ID3D12GraphicsCommandList_SetComputeRootSignature(list, operation->pipeline->signature);
  ID3D12GraphicsCommandList_SetPipelineState(list, operation->pipeline->state);
  for (uint32_t i = 0; i < operation->range_count; i++)
    ID3D12GraphicsCommandList_SetComputeRootUnorderedAccessView(
        list, i, operation->ranges[i].buffer->address + operation->ranges[i].offset);
  if (operation->argument_count)
    ID3D12GraphicsCommandList_SetComputeRoot32BitConstants(
        list, operation->range_count, operation->argument_count, operation->arguments, 0);
  ID3D12GraphicsCommandList_Dispatch(list, operation->groups[0], operation->groups[1],
                                     operation->groups[2]);
}

static void timestamp(ID3D12GraphicsCommandList *list, const gpu_timer *timer, uint32_t slot) {
  ID3D12GraphicsCommandList_EndQuery(list, timer->queries, D3D12_QUERY_TYPE_TIMESTAMP, slot);
  if (slot + 1 == timer->slot_count)
    ID3D12GraphicsCommandList_ResolveQueryData(list, timer->queries, D3D12_QUERY_TYPE_TIMESTAMP, 0,
                                               timer->slot_count, timer->ticks->resource, 0);
}

static void record_operation(const gpu_recording *recording, const gpu_operation *operation) {
  ID3D12GraphicsCommandList *list = recording->list;
  if (operation->kind == GPU_DISPATCH) {
    dispatch(list, operation);
  } else if (operation->kind == GPU_TIMESTAMP) {
    timestamp(list, operation->timer, operation->slot);
  } else if (needs_relay(operation)) {
    gpu_range relay = {recording->relay, 0, operation->ranges[0].size};
    copy(list, &operation->ranges[0], &relay);
    copy(list, &relay, &operation->ranges[1]);
  } else {
    copy(list, &operation->ranges[0], &operation->ranges[1]);
  }
}

static pml_status open_own_list(gpu_queue *queue, gpu_recording *recording) {
  TRY(d3d12_check(queue->host,
                  ID3D12Device_CreateCommandAllocator(queue->device, queue->list_type,
                                                      &IID_ID3D12CommandAllocator,
                                                      (void **)&recording->allocator),
                  "CreateCommandAllocator"));
  return d3d12_check(
      queue->host,
      ID3D12Device_CreateCommandList(queue->device, 0, queue->list_type, recording->allocator, NULL,
                                     &IID_ID3D12GraphicsCommandList, (void **)&recording->list),
      "CreateCommandList");
}

static pml_status use_native_list(gpu_queue *queue, const pml_native_handle *native,
                                  gpu_recording *recording) {
  const pml_d3d12_command_list_desc *desc = native->desc;
  if (native->type != PML_NATIVE_D3D12_COMMAND_LIST || !desc || !desc->list)
    return queue->host->fail(
        PML_ERROR_INVALID_ARGUMENT,
        "d3d12 needs a PML_NATIVE_D3D12_COMMAND_LIST handle with an ID3D12GraphicsCommandList");
  TRY(d3d12_check_parent(queue, desc->list, "ID3D12GraphicsCommandList"));
  d3d12_retain(recording->list = desc->list);
  D3D12_COMMAND_LIST_TYPE type = ID3D12GraphicsCommandList_GetType(recording->list);
  if (type == D3D12_COMMAND_LIST_TYPE_DIRECT || type == D3D12_COMMAND_LIST_TYPE_COMPUTE)
    return PML_OK;
  return queue->host->fail(PML_ERROR_INVALID_ARGUMENT,
                           "the ID3D12GraphicsCommandList is neither direct nor compute");
}

static pml_status fill_recording(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                                 const pml_native_handle *native_list, gpu_recording *recording) {
  pml_buffer_info relay = {.heap = PML_HEAP_DEFAULT};
  for (uint32_t i = 0; i < count; i++)
    if (needs_relay(&operations[i])) relay.size = MAX(relay.size, operations[i].ranges[0].size);
  if (relay.size) TRY(d3d12_create_buffer(queue, &relay));
  recording->relay = relay.buffer;
  TRY(native_list ? use_native_list(queue, native_list, recording)
                  : open_own_list(queue, recording));
  for (uint32_t i = 0; i < count; i++) {
    if (i == 0 || operations[i].barrier) wait_for_dispatches(recording->list);
    record_operation(recording, &operations[i]);
  }
  if (!native_list)
    return d3d12_check(queue->host, ID3D12GraphicsCommandList_Close(recording->list), "Close");
  wait_for_dispatches(recording->list);
  return PML_OK;
}

static void release_recording(gpu_queue *queue, gpu_recording *recording) {
  d3d12_release(recording->list);
  d3d12_release(recording->allocator);
  d3d12_release_buffer(queue, recording->relay);
  memory_free(queue->host->allocator, recording);
}

static pml_status record(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                         const pml_native_handle *native_list, gpu_recording **out_recording) {
  gpu_recording *recording = MEMORY_NEW(queue->host->allocator, gpu_recording, 1);
  if (!recording) return d3d12_out_of_memory(queue->host);
  pml_status status = fill_recording(queue, count, operations, native_list, recording);
  if (status == PML_OK)
    *out_recording = recording;
  else
    release_recording(queue, recording);
  return status;
}

/* Removal sets every fence to its highest value, so a finished wait proves nothing on its own. */
pml_status d3d12_wait(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns) {
  uint64_t start = system_time_ns();
  uint64_t polling_ns = queue->software ? 0 : MIN(timeout_ns, GPU_POLLING_NS);
  while (ID3D12Fence_GetCompletedValue(queue->fence) < ticket &&
         system_time_ns() - start < polling_ns)
    sched_yield();
  if (timeout_ns == PML_WAIT_FOREVER)
    TRY(d3d12_check(queue->host, ID3D12Fence_SetEventOnCompletion(queue->fence, ticket, NULL),
                    "SetEventOnCompletion"));
  while (ID3D12Fence_GetCompletedValue(queue->fence) < ticket)
    if (!gpu_pause_polling(start, timeout_ns, queue->software))
      return queue->host->fail(PML_ERROR_TIMEOUT, "the work is still running");
  HRESULT reason = ID3D12Device_GetDeviceRemovedReason(queue->device);
  if (SUCCEEDED(reason)) return PML_OK;
  return queue->host->fail(PML_ERROR_DEVICE_REMOVED, "the device was removed, with reason %#x",
                           (unsigned)reason);
}

static pml_status submit(gpu_queue *queue, gpu_recording *recording, uint64_t *out_ticket) {
  /* Executing a list that is still pending would remove the device. */
  if (recording->last_ticket) TRY(d3d12_wait(queue, recording->last_ticket, PML_WAIT_FOREVER));
  ID3D12CommandList *list = (ID3D12CommandList *)recording->list;
  pthread_mutex_lock(&queue->lock);
  ID3D12CommandQueue_ExecuteCommandLists(queue->queue, 1, &list);
  HRESULT result = ID3D12CommandQueue_Signal(queue->queue, queue->fence, queue->last_ticket + 1);
  if (SUCCEEDED(result)) *out_ticket = recording->last_ticket = ++queue->last_ticket;
  pthread_mutex_unlock(&queue->lock);
  return d3d12_check(queue->host, result, "Signal");
}

void d3d12_add_command_entries(gpu_driver *driver) {
  driver->record = record;
  driver->release_recording = release_recording;
  driver->submit = submit;
  driver->wait = d3d12_wait;
}
