/* Memory on an adapter of either kind, and blocking copies to and from it. */
#ifndef CORE_STORAGE_H
#define CORE_STORAGE_H

#include "core/adapter.h"

/* What a debug device fills undefined memory with: NaN in every float type. */
enum { POISON_BYTE = 0xff };

/* Starts zeroed. Unlike a provider's ranges, those of mappable memory on a queue adapter have both
 * an address and a buffer. */
typedef struct storage {
  adapter *owner; /* null if there is nothing to release */
  pml_range range;
} storage;

/* A size of 0 allocates nothing. */
pml_status storage_create(adapter *owner, pml_heap heap, uint64_t size, storage *out_storage);
pml_status storage_wrap_native(adapter *owner, const pml_native_handle *native, uint64_t size,
                               storage *out_storage);
void storage_release(storage *self);

/* Frees the run contexts and the staging that nothing is using, and says whether there were any. */
bool storage_release_idle(pml_device *device);

/* Whether a call ran out of memory, and some could be freed for a second try. */
static inline bool storage_can_retry(pml_device *device, pml_status status) {
  return status == PML_ERROR_OUT_OF_MEMORY && storage_release_idle(device);
}

static inline pml_range host_range(const void *memory, uint64_t size) {
  return (pml_range){.memory = (void *)memory, .size = size};
}

static inline pml_range range_part(const pml_range *whole, uint64_t offset, uint64_t size) {
  return (pml_range){whole->memory ? (char *)whole->memory + offset : NULL, whole->buffer,
                     whole->buffer ? whole->offset + offset : 0, size};
}

/* As a provider on this adapter is given it. */
static inline pml_range range_for(const adapter *user, pml_range range) {
  if (user && !user->host_memory) range.memory = NULL;
  return range;
}

/* Whole default-heap ranges, after all work submitted so far. */
pml_status range_write(adapter *owner, pml_range range, const void *data);
pml_status range_read(adapter *owner, pml_range range, void *out_data);
pml_status range_poison(adapter *owner, pml_range range);

#endif
