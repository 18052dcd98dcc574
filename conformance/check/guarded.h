/* Device buffers whose bound ranges are surrounded by guard bytes. */
#ifndef CONFORMANCE_CHECK_GUARDED_H
#define CONFORMANCE_CHECK_GUARDED_H

#include "conformance/case.h"

typedef struct region {
  struct guarded_buffer *owner;
  const char *name;
  pml_buffer_binding binding;
  bool writable;
} region;

/* Starts zeroed. Reserve its regions, then create it. */
typedef struct guarded_buffer {
  ARENA_LIST(region *) regions;
  uint64_t size;
  pml_buffer *buffer;
  uint8_t *written, *found; /* what the host last sent, and what it last read */
} guarded_buffer;

/* The region starts `offset` bytes past a multiple of BINDING_PERIOD. */
region *guarded_reserve(arena *pool, guarded_buffer *owner, const char *name, uint32_t offset,
                        uint64_t size, bool writable);

/* The caller releases the buffer. Every region starts as poison. */
pml_status guarded_create(arena *pool, pml_device *device, pml_heap heap, guarded_buffer *owner);

pml_status guarded_upload(const guarded_buffer *owner);

/* Reads the buffer back, and fails if a byte outside its writable regions has changed. */
pml_status guarded_download(const guarded_buffer *owner);

static inline uint8_t *region_written(const region *r) {
  return r->owner->written + r->binding.offset;
}

static inline const uint8_t *region_found(const region *r) {
  return r->owner->found + r->binding.offset;
}

/* Binds nothing for a null region. */
pml_binding_desc region_binding(const region *r);

#endif
