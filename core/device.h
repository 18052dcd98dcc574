/* What a device's children need of it. core/adapter.h has its adapters. */
#ifndef CORE_DEVICE_H
#define CORE_DEVICE_H

#include <pthread.h>

#include <portml/device.h>

#include "base/arena.h"
#include "core/object.h"

struct pml_device {
  object_header header;
  arena pool; /* grows only while the device is created */
  pml_device_flags flags;
  atomic_bool muted;
  atomic_bool removed;
  char removed_reason[512];
};

/* Starts a public call: refuses what is not a device, and a device that was removed. */
pml_status device_check(const pml_device *device);

/* Ends a public call: a debug device logs a failure. Returns `status`; `device` may be anything. */
pml_status device_result(const pml_device *device, pml_status status);

#endif
