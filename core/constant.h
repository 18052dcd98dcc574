/* Shared constants, what providers keep on them, and the constants that compilation derives. */
#ifndef CORE_CONSTANT_H
#define CORE_CONSTANT_H

#include <portml/buffer.h>

#include "core/storage.h"

struct pml_constant {
  object_header header;
  const void *data;
  size_t size;
  uint64_t id;
  pml_guid identity; /* constants with the same identity have the same bytes */
  void *own_memory;
  pml_lender lender;
  pml_constant *next_derived; /* under the device's lock */
  bool listed;
  fork_mutex lock; /* for attachments */
  struct attachment *attachments;
  bool hashed; /* under that lock too */
  pml_guid contents;
  _Atomic uint64_t moderate_floats; /* how many of the first are known to be safe to scale */
  /* Of a lease. */
  pml_constant *leased;
  struct hold *holds; /* under the lock of what it leases */
};

/* A handle to the same bytes, for one compiled partition. An attachment is made through a lease,
 * and is released with the last lease that has asked for it. */
pml_status constant_lease(pml_constant *constant, pml_constant **out_lease);

/* pml_host's attach_to_constant. */
pml_status constant_attach(const pml_context *context, pml_constant *lease, const pml_guid *key,
                           pml_status (*make)(void *user_data, pml_attachment *out_made),
                           void *user_data, void **out_value);

/* Of the bytes, which are read once. */
pml_guid constant_hash(pml_constant *lease);

/* pml_host's constant_copied. */
void constant_copied(const pml_constant *lease);

static inline bool constant_is_aligned(const pml_constant *constant) {
  return (uintptr_t)constant->data % PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT == 0;
}

/* The bytes as `user` can bind them: in place, or in the one copy that the constant keeps. */
pml_status constant_resident_range(pml_constant *lease, adapter *user, pml_range *out_range);

/* A device remembers derived constants by identity for as long as something else retains them. */

/* Retained, or null. */
pml_constant *constant_find_derived(pml_device *device, const pml_guid *identity);

/* The caller fills own_memory, and then shares the constant. */
pml_status constant_create_derived(pml_device *device, const pml_guid *identity, uint64_t size,
                                   pml_constant **out_constant);

/* Consumes a reference and returns one, to an equal constant if another thread was first. */
pml_constant *constant_share_derived(pml_constant *constant);

/* A derived constant with a copy of these bytes. */
pml_status constant_intern(pml_device *device, const void *data, size_t size,
                           pml_constant **out_constant);

#endif
