/* An open device, as the frame sees it. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include <pthread.h>

#include "providers/gpu/driver.h"

typedef struct gpu_device {
  arena arena; /* for use while the device opens */
  const pml_host *host;
  const gpu_driver *driver;
  gpu_queue *queue;
  pml_device_info info;
  gpu_capabilities capabilities; /* the driver's, less what options withdrew */
  const char *cache_folder;      /* PortML's own; null if there is none */
  gpu_cache cache;
  struct gpu_pipelines *pipelines;
  pthread_mutex_t shared_lock; /* held while shared weights are filled */
  struct gpu_dense *dense;     /* belongs to dense/ */
} gpu_device;

static inline bool gpu_has(const gpu_device *device, gpu_features features) {
  return (device->capabilities.features & features) == features;
}

/* The options of a device that is opening. */
typedef struct gpu_options {
  const pml_host *host;
  const pml_open_info *info;
  bool *known; /* by option; one that names this provider and is never asked for is an error */
} gpu_options;

/* Null if the key is not set. The value lives until the device has opened. */
const char *gpu_option(gpu_options *options, const char *key);

/* Leaves `value` as it is if the key is not set. */
pml_status gpu_option_number(gpu_options *options, const char *key, uint64_t *value);

#endif
