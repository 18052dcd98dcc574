/* Buffers, each a committed resource, and their residency. */
#include <inttypes.h>

#include "base/numeric.h"
#include "providers/d3d12/objects.h"

static const struct {
  D3D12_HEAP_TYPE type;
  D3D12_RESOURCE_STATES state;
  D3D12_RESOURCE_FLAGS flags;
} heaps[] = {[PML_HEAP_DEFAULT] = {D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COMMON,
                                   D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS},
             [PML_HEAP_UPLOAD] = {D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ},
             [PML_HEAP_READBACK] = {D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST}};

static pml_status allocate(gpu_queue *queue, const pml_buffer_info *info, gpu_buffer *buffer) {
  D3D12_HEAP_PROPERTIES heap = {.Type = heaps[info->heap].type};
  D3D12_RESOURCE_DESC desc = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
                              .Width =
                                  round_up(MAX(info->size, 1), D3D12_RAW_UAV_SRV_BYTE_ALIGNMENT),
                              .Height = 1,
                              .DepthOrArraySize = 1,
                              .MipLevels = 1,
                              .SampleDesc.Count = 1,
                              .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
                              .Flags = heaps[info->heap].flags};
  TRY(d3d12_check(queue->host,
                  ID3D12Device_CreateCommittedResource(
                      queue->device, &heap, D3D12_HEAP_FLAG_NONE, &desc, heaps[info->heap].state,
                      NULL, &IID_ID3D12Resource, (void **)&buffer->resource),
                  "CreateCommittedResource"));
  if (info->heap == PML_HEAP_DEFAULT) return PML_OK;
  return d3d12_check(queue->host, ID3D12Resource_Map(buffer->resource, 0, NULL, &buffer->mapped),
                     "Map");
}

static pml_status wrap(gpu_queue *queue, const pml_buffer_info *info, gpu_buffer *buffer) {
  const pml_host *host = queue->host;
  const pml_d3d12_buffer_desc *native = info->native->desc;
  if (info->native->type != PML_NATIVE_D3D12_BUFFER || !native || !native->resource)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "d3d12 needs a PML_NATIVE_D3D12_BUFFER handle with an ID3D12Resource");
  ID3D12Resource *resource = native->resource;
  TRY(d3d12_check_parent(queue, resource, "ID3D12Resource"));
  D3D12_RESOURCE_DESC desc;
  D3D12_GET_STRUCT(resource, GetDesc, &desc);
  if (desc.Dimension != D3D12_RESOURCE_DIMENSION_BUFFER ||
      !(desc.Flags & D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS))
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "the ID3D12Resource is not a buffer that allows unordered access");
  if (desc.Width < info->size)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "the ID3D12Resource has %" PRIu64 " bytes, fewer than the %" PRIu64 " stated",
                      (uint64_t)desc.Width, info->size);
  d3d12_retain(buffer->resource = resource);
  return PML_OK;
}

void d3d12_release_buffer(gpu_queue *queue, gpu_buffer *buffer) {
  if (buffer) d3d12_release(buffer->resource);
  memory_free(queue->host->allocator, buffer);
}

pml_status d3d12_create_buffer(gpu_queue *queue, pml_buffer_info *info) {
  gpu_buffer *buffer = MEMORY_NEW(queue->host->allocator, gpu_buffer, 1);
  if (!buffer) return d3d12_out_of_memory(queue->host);
  pml_status status = info->native ? wrap(queue, info, buffer) : allocate(queue, info, buffer);
  if (status != PML_OK) {
    d3d12_release_buffer(queue, buffer);
    return status;
  }
  buffer->address = ID3D12Resource_GetGPUVirtualAddress(buffer->resource);
  info->buffer = buffer;
  info->memory = buffer->mapped;
  return PML_OK;
}

/* Direct3D 12 counts these calls itself. */
static pml_status set_resident(gpu_queue *queue, gpu_buffer *buffer, bool resident) {
  ID3D12Pageable *pageable = (ID3D12Pageable *)buffer->resource;
  if (resident)
    return d3d12_check(queue->host, ID3D12Device_MakeResident(queue->device, 1, &pageable),
                       "MakeResident");
  return d3d12_check(queue->host, ID3D12Device_Evict(queue->device, 1, &pageable), "Evict");
}

void d3d12_add_memory_entries(gpu_driver *driver) {
  driver->create_buffer = d3d12_create_buffer;
  driver->release_buffer = d3d12_release_buffer;
  driver->set_resident = set_resident;
}
