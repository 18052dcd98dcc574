/* The open device: its instruction set and its threads. */
#ifndef CPU_DEVICE_H
#define CPU_DEVICE_H

#include <pthread.h>

#include "providers/cpu/kernel.h"

typedef struct cpu_isa {
  const char *name;
  bool (*is_available)(void);
  cpu_selector *select;
  uint32_t features; /* cpu_feature */
} cpu_isa;

typedef struct cpu_device {
  const cpu_isa *isa;
  cpu_pool *pool;
  uint32_t thread_count;
  size_t level1_size, level2_size;
  pthread_mutex_t shared_weights_mutex;
} cpu_device;

/* The provider's entries of the same names. */
pml_status cpu_create(const pml_host *host, void **out_provider);
void cpu_destroy(const pml_context *context);
pml_status cpu_describe_device(const pml_context *context, uint32_t index,
                               pml_device_info *out_info);
pml_status cpu_open_device(const pml_context *context, const pml_open_info *info,
                           pml_device_info *out_info, void **out_device);
void cpu_close_device(const pml_context *context);
void cpu_after_fork(const pml_context *context);

#endif
