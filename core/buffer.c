#include "core/buffer.h"

#include <inttypes.h>
#include <string.h>

#include "core/execute/run_context.h"

static void destroy_buffer(void *self) {
  pml_buffer *buffer = self;
  if (buffer->was_recorded) run_contexts_forget_buffer(object_device(buffer), buffer);
  storage_release(&buffer->storage);
}

static pml_status allocate(adapter *first, pml_buffer *buffer, uint64_t size, const void *unused) {
  (void)unused;
  if (buffer->heap > PML_HEAP_READBACK) return fail_invalid("%u is not a heap", buffer->heap);
  TRY(storage_create(first, buffer->heap, size, &buffer->storage));
  bool poison = (first->device->flags & PML_DEVICE_DEBUG) && buffer->heap == PML_HEAP_DEFAULT;
  return poison ? range_poison(first, buffer->storage.range) : PML_OK;
}

static pml_status wrap_memory(adapter *first, pml_buffer *buffer, uint64_t size,
                              const void *memory) {
  REQUIRE(memory);
  if ((uintptr_t)memory % PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT)
    return fail_invalid("wrapped memory must be aligned to %d bytes",
                        PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT);
  if (size > UINTPTR_MAX - (uintptr_t)memory)
    return fail_invalid("the size exceeds the address space");
  if (!first->host_memory)
    return pml_fail(PML_ERROR_UNSUPPORTED, "provider '%s' does not use host memory", first->name);
  buffer->storage.range = host_range(memory, size);
  return PML_OK;
}

static pml_status wrap_native(adapter *first, pml_buffer *buffer, uint64_t size,
                              const void *native) {
  REQUIRE(native);
  return storage_wrap_native(first, native, size, &buffer->storage);
}

static pml_status create(pml_device *device, uint64_t size, pml_heap heap,
                         pml_status (*fill)(adapter *, pml_buffer *, uint64_t, const void *),
                         const void *source, pml_buffer **out_buffer) {
  CLEAR_RESULT(out_buffer);
  TRY(device_check(device));
  if (!size) return fail_invalid("a buffer's size must not be 0");
  pml_buffer *buffer = OBJECT_NEW(device, pml_buffer, OBJECT_BUFFER, destroy_buffer);
  TRY(require_allocated(buffer));
  buffer->heap = heap;
  return object_publish(fill(device->adapters, buffer, size, source), buffer, out_buffer);
}

pml_status pml_device_create_buffer(pml_device *device, uint64_t size, pml_heap heap,
                                    pml_buffer **out_buffer) {
  return device_result(device, create(device, size, heap, allocate, NULL, out_buffer));
}

pml_status pml_device_wrap_host_memory(pml_device *device, void *memory, uint64_t size,
                                       pml_buffer **out_buffer) {
  return device_result(device,
                       create(device, size, PML_HEAP_DEFAULT, wrap_memory, memory, out_buffer));
}

pml_status pml_device_wrap_native_buffer(pml_device *device, const pml_native_handle *native,
                                         uint64_t size, pml_buffer **out_buffer) {
  return device_result(device,
                       create(device, size, PML_HEAP_DEFAULT, wrap_native, native, out_buffer));
}

uint64_t pml_buffer_size(const pml_buffer *buffer) {
  return object_is(buffer, OBJECT_BUFFER) ? buffer->storage.range.size : 0;
}

pml_status buffer_check_range(const pml_device *device, const pml_buffer *buffer, uint64_t offset,
                              uint64_t size) {
  TRY(object_check_child(device, buffer, OBJECT_BUFFER));
  uint64_t capacity = buffer->storage.range.size;
  if (offset <= capacity && size <= capacity - offset) return PML_OK;
  return fail_invalid("%" PRIu64 " bytes at offset %" PRIu64 " run past the %s, which has %" PRIu64,
                      size, offset, object_label_of(buffer).text, capacity);
}

buffer_address buffer_address_of(const pml_buffer *buffer, uint64_t offset) {
  const pml_range *range = &buffer->storage.range;
  return (buffer_address){(uintptr_t)range->buffer,
                          offset + (range->buffer ? 0 : (uintptr_t)range->memory)};
}

pml_status pml_buffer_map(pml_buffer *buffer, void **out_memory) {
  CLEAR_RESULT(out_memory);
  TRY(device_result(buffer, device_check_child(buffer, OBJECT_BUFFER)));
  *out_memory = buffer->storage.range.memory;
  if (*out_memory) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "the host cannot map the %s; copy through another heap",
                  object_label_of(buffer).text);
}

static pml_status copy(pml_buffer *buffer, uint64_t offset, void *data, uint64_t size, bool write) {
  TRY(device_check_child(buffer, OBJECT_BUFFER));
  adapter *first = object_device(buffer)->adapters;
  TRY(buffer_check_range(first->device, buffer, offset, size));
  if (!size) return PML_OK;
  REQUIRE(data);
  pml_range range = range_part(&buffer->storage.range, offset, size);
  if (buffer->heap == PML_HEAP_DEFAULT)
    return write ? range_write(first, range, data) : range_read(first, range, data);
  TRY(adapter_wait_idle(first));
  memmove(write ? range.memory : data, write ? data : range.memory, (size_t)size);
  return PML_OK;
}

pml_status pml_buffer_write(pml_buffer *buffer, uint64_t offset, const void *data, uint64_t size) {
  return device_result(buffer, copy(buffer, offset, (void *)data, size, true));
}

pml_status pml_buffer_read(pml_buffer *buffer, uint64_t offset, void *out_data, uint64_t size) {
  return device_result(buffer, copy(buffer, offset, out_data, size, false));
}
