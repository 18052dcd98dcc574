/* What a device's children need of it. core/adapter.h has its adapters. */
#ifndef CORE_DEVICE_H
#define CORE_DEVICE_H

#include <portml/device.h>

#include "base/arena.h"
#include "base/fork.h"
#include "core/object.h"
#include "core/saved.h"

enum { DEVICE_MAX_ADAPTERS = 32, DERIVED_BUCKET_COUNT = 1024 };

struct pml_device {
  object_header header;
  arena pool; /* grows only while the device is created */
  pml_device_flags flags;
  uint32_t option_count;
  pml_option *options;
  uint32_t adapter_count;
  struct adapter *adapters; /* the first is open */
  atomic_bool muted;
  atomic_bool removed;
  fork_mutex residency_lock;
  fork_mutex run_lock;
  struct run_context *run_contexts;
  saved_store saved;

  fork_mutex lock; /* for the rest; never held while a provider runs */
  char removed_reason[512];
  pml_constant *derived[DERIVED_BUCKET_COUNT]; /* chains of live constants, not retained */
};

static inline pml_instance *device_instance(const pml_device *device) {
  return device->header.parent;
}

/* Starts a public call: refuses what is not a device, and a device that was removed. */
pml_status device_check(const pml_device *device);

/* The same for a call on a device's child. */
pml_status device_check_child(const void *object, object_kind kind);

/* Ends a public call on a device or its child: a debug device logs a failure. Returns `status`.
 * `object` may be null or of the wrong kind. */
pml_status device_result(const void *object, pml_status status);

/* Marks the device as lost, with the thread's message as the cause. */
void device_remove(pml_device *device);

pml_status check_execution_flags(pml_execution_flags flags);

#endif
