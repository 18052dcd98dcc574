/* An open device, as the frame sees it. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include <pthread.h>

#include "base/lookup.h"
#include "providers/gpu/watchdog.h"

/* Every step can be lowered for a device whose groups are this small. */
enum { GPU_LEAST_GROUP_LIMIT = 128 };

/* Compiled kernels by the hash of their text, and forms by the key of their drafts. They stay until
 * the device closes. */
typedef struct gpu_pipelines {
  pthread_mutex_t lock;
  arena arena;
  lookup indices;
  ARENA_LIST(gpu_pipeline *) list;
  lookup form_indices;
  ARENA_LIST(const struct gpu_form *) forms;
} gpu_pipelines;

typedef struct gpu_device {
  arena arena; /* for use while the device opens */
  const pml_host *host;
  const gpu_driver *driver;
  gpu_queue *queue;
  pml_device_info info;
  gpu_capabilities capabilities; /* the driver's, less what options withdrew */
  const char *cache_folder;      /* PortML's own; null if there is none */
  const char *dump_folder;       /* where kernel sources are written; usually null */
  disk_cache cache;
  gpu_pipelines pipelines;
  gpu_watchdog watchdog;
  pthread_mutex_t submit_lock; /* keeps the submissions of one job together */
  pthread_mutex_t shared_lock; /* held while shared weights are filled */
  struct gpu_dense *dense;     /* belongs to dense/ */
} gpu_device;

static inline bool gpu_has(const gpu_device *device, gpu_features features) {
  return (device->capabilities.features & features) == features;
}

/* Whether any kernel can have so many tensors. In HLSL, one that is read both singly and four at a
 * time takes two bindings. */
static inline bool gpu_can_bind(const gpu_device *device, uint32_t tensor_count) {
  enum { ID_ARGUMENTS = 4 };
  const gpu_capabilities *limits = &device->capabilities;
  uint32_t bindings = device->driver->dialect == GPU_HLSL ? 2 * tensor_count : tensor_count;
  return bindings <= limits->max_bindings &&
         bindings * limits->arguments_per_binding + tensor_count + ID_ARGUMENTS <=
             limits->max_arguments;
}

static inline pml_status gpu_out_of_memory(const pml_host *host) {
  return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
}

/* As the entries of pml_provider. */
pml_status gpu_open_device(const pml_host *host, const gpu_driver *driver, gpu_instance *instance,
                           const pml_open_info *info, pml_device_info *out_info,
                           gpu_device **out_device);
void gpu_close_device(gpu_device *device);

pml_data_types gpu_data_types(const gpu_capabilities *capabilities);

/* Makes a buffer, as a range that has `memory` too if the host can reach it. */
pml_status gpu_allocate(gpu_device *device, pml_heap heap, uint64_t size, pml_range *out_range);

/* Ignores a range with no buffer. */
void gpu_free(gpu_device *device, const pml_range *range);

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
