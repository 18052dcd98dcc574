/* Buffers, which live on a device's first adapter, and constants, which graphs share. */
#ifndef PORTML_BUFFER_H
#define PORTML_BUFFER_H

#include <portml/device.h>

typedef uint32_t pml_heap;
enum PML_32_BITS {
  PML_HEAP_DEFAULT = 0, /* the adapter's own memory: the only heap that execution binds */
  PML_HEAP_UPLOAD = 1,  /* mappable; a source of copies, and of an initializer's owned inputs */
  PML_HEAP_READBACK = 2 /* mappable; a destination of copies */
};

/* Contents start undefined. */
PML_API pml_status pml_device_create_buffer(pml_device *device, uint64_t size, pml_heap heap,
                                            pml_buffer **out_buffer);

/* A default-heap buffer over the caller's memory, which must be 16-byte aligned and outlive it.
 * PML_ERROR_UNSUPPORTED unless the first adapter uses host memory. */
PML_API pml_status pml_device_wrap_host_memory(pml_device *device, void *memory, uint64_t size,
                                               pml_buffer **out_buffer);

/* A default-heap buffer over the application's own, which must outlive it. */
PML_API pml_status pml_device_wrap_native_buffer(pml_device *device,
                                                 const pml_native_handle *native, uint64_t size,
                                                 pml_buffer **out_buffer);

PML_API uint64_t pml_buffer_size(const pml_buffer *buffer);

/* The buffer's address, valid for its lifetime; PML_ERROR_UNSUPPORTED if the host cannot map it.
 * The caller waits for pending work that uses the bytes. */
PML_API pml_status pml_buffer_map(pml_buffer *buffer, void **out_memory);

/* Blocking copies on any heap, ordered after all work submitted so far. */
PML_API pml_status pml_buffer_write(pml_buffer *buffer, uint64_t offset, const void *data,
                                    uint64_t size);
PML_API pml_status pml_buffer_read(pml_buffer *buffer, uint64_t offset, void *out_data,
                                   uint64_t size);

/* Immutable bytes for constant nodes. Providers keep their packed forms on the constant, so graphs
 * that share it hold the weights once. */
PML_API pml_status pml_device_create_constant(pml_device *device, const void *data, size_t size,
                                              pml_constant **out_constant);

/* Who lends a constant its bytes. Either function may be null, and may run on any thread. */
typedef struct pml_lender {
  /* The bytes are no longer needed. */
  void (*release)(void *user_data);
  /* A provider has made its own copy. The bytes must stay readable, even during this call, but
   * those of a mapped file need not stay in memory. */
  void (*copied)(void *user_data, const void *data, size_t size);
  void *user_data;
} pml_lender;

/* The same without a copy, at any alignment. The bytes stay unchanged until they are released,
 * which they are not if this fails. `lender` is copied, and may be null. */
PML_API pml_status pml_device_borrow_constant(pml_device *device, const void *data, size_t size,
                                              const pml_lender *lender,
                                              pml_constant **out_constant);

PML_API const void *pml_constant_data(const pml_constant *constant);
PML_API size_t pml_constant_size(const pml_constant *constant);

#endif
