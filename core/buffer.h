#ifndef CORE_BUFFER_H
#define CORE_BUFFER_H

#include <portml/buffer.h>

#include "core/storage.h"

struct pml_buffer {
  object_header header;
  pml_heap heap;
  storage storage;          /* on the device's first adapter */
  atomic_bool was_recorded; /* by a session's run, so that a context may still name it */
};

/* Checks that a buffer belongs to the device and holds the range. */
pml_status buffer_check_range(const pml_device *device, const pml_buffer *buffer, uint64_t offset,
                              uint64_t size);

/* Where a byte lies. Wrapped host memory may belong to several buffers, so two bytes are the same
 * exactly if these are equal. */
typedef struct buffer_address {
  uintptr_t space;
  uint64_t position;
} buffer_address;
buffer_address buffer_address_of(const pml_buffer *buffer, uint64_t offset);

#endif
