#include "core/storage.h"

#include <inttypes.h>
#include <string.h>

#include "base/numeric.h"
#include "core/execute/run_context.h"

/* Staging doubles from the least size, and is kept for the next transfer unless it is large. */
enum { LEAST_STAGING_SIZE = 64 << 10, KEPT_STAGING_SIZE = 4 << 20, STAGING_SIZE = 32 << 20 };

static pml_status create_on_queue(adapter *owner, pml_buffer_info info, storage *out_storage) {
  const pml_buffer_info wanted = info;
  TRY(adapter_result(owner, owner->table->create_buffer(&owner->context, &info)));
  if (info.buffer) *out_storage = (storage){owner, {info.memory, info.buffer, 0, wanted.size}};
  if (info.buffer && (info.memory || wanted.heap == PML_HEAP_DEFAULT)) return PML_OK;
  storage_release(out_storage);
  return adapter_result(owner, pml_fail(PML_ERROR_PROVIDER, "create_buffer left its %s null",
                                        info.buffer ? "memory" : "buffer"));
}

static pml_status create(adapter *owner, pml_heap heap, uint64_t size, storage *out_storage) {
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

pml_status storage_create(adapter *owner, pml_heap heap, uint64_t size, storage *out_storage) {
  pml_status status = create(owner, heap, size, out_storage);
  return storage_can_retry(owner->device, status) ? create(owner, heap, size, out_storage) : status;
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

static bool release_staging(const adapter *owner, storage *staging) {
  if (!staging) return false;
  storage_release(staging);
  memory_free(object_allocator(owner->device), staging);
  return true;
}

/* The caller releases or keeps the result, even after a failure. */
static pml_status take_staging(adapter *owner, bool reads, uint64_t size, storage **out_staging) {
  storage *taken = atomic_exchange(&owner->spare_staging[reads], NULL);
  if (!taken) taken = MEMORY_NEW(object_allocator(owner->device), storage, 1);
  TRY(require_allocated(*out_staging = taken));
  if (taken->range.size >= size) return PML_OK;
  storage_release(taken);
  uint64_t room = LEAST_STAGING_SIZE;
  while (room < size) room *= 2;
  return storage_create(owner, reads ? PML_HEAP_READBACK : PML_HEAP_UPLOAD,
                        room <= KEPT_STAGING_SIZE ? room : size, taken);
}

static void keep_staging(adapter *owner, bool reads, storage *staging) {
  if (staging && staging->range.size <= KEPT_STAGING_SIZE)
    staging = atomic_exchange(&owner->spare_staging[reads], staging);
  release_staging(owner, staging);
}

bool storage_release_idle(pml_device *device) {
  bool any = run_contexts_trim(device);
  for (adapter *each = device->adapters; each && each < device->adapters + device->adapter_count;
       each++)
    for (size_t i = 0; i < COUNT_OF(each->spare_staging); i++)
      any |= release_staging(each, atomic_exchange(&each->spare_staging[i], NULL));
  return any;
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
  storage *staging = NULL;
  pml_status status = take_staging(owner, out_data, MIN(range.size, STAGING_SIZE), &staging);
  for (uint64_t offset = 0; status == PML_OK && offset < range.size; offset += STAGING_SIZE) {
    uint64_t size = MIN(range.size - offset, STAGING_SIZE);
    pml_range near = range_for(owner, range_part(&staging->range, 0, size));
    pml_range far = range_for(owner, range_part(&range, offset, size));
    if (!out_data) copy_or_poison(staging->range.memory, data, offset, size);
    status = adapter_run(owner, &(pml_command){owner->abi->command_size, PML_COMMAND_COPY,
                                               .inputs = out_data ? &far : &near,
                                               .outputs = out_data ? &near : &far});
    if (out_data && status == PML_OK)
      memcpy(out_data + offset, staging->range.memory, (size_t)size);
  }
  keep_staging(owner, out_data, staging);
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
