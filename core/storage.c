#include "core/storage.h"

#include <inttypes.h>
#include <string.h>

#include "base/numeric.h"

enum { STAGING_SIZE = 32 << 20 };

static pml_status create_on_queue(adapter *owner, pml_buffer_info info, storage *out_storage) {
  const pml_buffer_info wanted = info;
  TRY(adapter_result(owner, owner->table->create_buffer(&owner->context, &info)));
  if (info.buffer) *out_storage = (storage){owner, {info.memory, info.buffer, 0, wanted.size}};
  if (info.buffer && (info.memory || wanted.heap == PML_HEAP_DEFAULT)) return PML_OK;
  storage_release(out_storage);
  return adapter_result(owner, pml_fail(PML_ERROR_PROVIDER, "create_buffer left its %s null",
                                        info.buffer ? "memory" : "buffer"));
}

pml_status storage_create(adapter *owner, pml_heap heap, uint64_t size, storage *out_storage) {
  *out_storage = (storage){0};
  if (!size) return PML_OK;
  if (!owner->host_memory && size <= INT64_MAX)
    return create_on_queue(owner, (pml_buffer_info){sizeof(pml_buffer_info), heap, size},
                           out_storage);
  void *memory =
      memory_allocate(object_allocator(owner->device), size, PML_TEMPORARY_BUFFER_ALIGNMENT);
  if (!memory)
    return pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for a buffer of %" PRIu64 " bytes",
                    size);
  *out_storage = (storage){owner, host_range(memory, size)};
  return PML_OK;
}

pml_status storage_wrap_native(adapter *owner, const pml_native_handle *native, uint64_t size,
                               storage *out_storage) {
  if (owner->host_memory)
    return pml_fail(PML_ERROR_UNSUPPORTED, "provider '%s' has no native buffers", owner->name);
  return create_on_queue(owner,
                         (pml_buffer_info){sizeof(pml_buffer_info), PML_HEAP_DEFAULT, size, native},
                         out_storage);
}

void storage_release(storage *self) {
  const adapter *owner = self->owner;
  if (owner && owner->host_memory)
    memory_free(object_allocator(owner->device), self->range.memory);
  else if (owner)
    owner->table->release_buffer(&owner->context, self->range.buffer);
  *self = (storage){0};
}

static void copy_or_poison(void *destination, const char *source, uint64_t offset, uint64_t size) {
  if (source)
    memmove(destination, source + offset, (size_t)size);
  else
    memset(destination, POISON_BYTE, (size_t)size);
}

/* Reads into `out_data` if that is given; otherwise writes `data`, or poison. */
static pml_status transfer(adapter *owner, pml_range range, const void *data, char *out_data) {
  if (!range.size) return PML_OK;
  if (owner->host_memory) {
    copy_or_poison(out_data ? out_data : range.memory, out_data ? range.memory : data, 0,
                   range.size);
    return PML_OK;
  }
  storage staging;
  pml_status status = storage_create(owner, out_data ? PML_HEAP_READBACK : PML_HEAP_UPLOAD,
                                     MIN(range.size, STAGING_SIZE), &staging);
  for (uint64_t offset = 0; status == PML_OK && offset < range.size; offset += STAGING_SIZE) {
    uint64_t size = MIN(range.size - offset, STAGING_SIZE);
    pml_range near = range_for(owner, range_part(&staging.range, 0, size));
    pml_range far = range_for(owner, range_part(&range, offset, size));
    if (!out_data) copy_or_poison(staging.range.memory, data, offset, size);
    status = adapter_run(owner, &(pml_command){SIZE_FOR(owner, pml_command, is_cancelled),
                                               PML_COMMAND_COPY, .inputs = out_data ? &far : &near,
                                               .outputs = out_data ? &near : &far});
    if (out_data && status == PML_OK) memcpy(out_data + offset, staging.range.memory, (size_t)size);
  }
  storage_release(&staging);
  return status;
}

pml_status range_write(adapter *owner, pml_range range, const void *data) {
  return transfer(owner, range, data, NULL);
}

pml_status range_read(adapter *owner, pml_range range, void *out_data) {
  return transfer(owner, range, NULL, out_data);
}

pml_status range_poison(adapter *owner, pml_range range) {
  return transfer(owner, range, NULL, NULL);
}
