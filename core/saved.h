/* Partitions that providers have compiled and saved: in the user's cache folder, and those that
 * the application gave the device. A key stands for all that decides what a provider compiles. */
#ifndef CORE_SAVED_H
#define CORE_SAVED_H

#include <portml/device.h>

#include "base/disk_cache.h"
#include "base/lookup.h"

struct adapter;
struct partition;

typedef struct saved_store {
  disk_cache folder;
  /* Under the device's lock. */
  arena pool;
  lookup places; /* by key */
  ARENA_LIST(file_mapping) entries;
  ARENA_LIST(file_mapping) copies; /* of the blobs, in which the entries lie */
} saved_store;

/* Whether an option is the store's, and so no provider's. */
bool saved_takes_option(const pml_option *option);
pml_status saved_configure(pml_device *device, const pml_device_desc *desc);
void saved_release(saved_store *self);

/* Sets the identity of an adapter that has just opened with these options. */
void saved_identify(struct adapter *self, uint32_t option_count, const pml_option *options);

/* Restores a described partition, or else has it compiled and saves it. Returns the provider's
 * status: nothing that goes wrong in saving or restoring is more than a warning. */
pml_status saved_compile(struct partition *self);

#endif
