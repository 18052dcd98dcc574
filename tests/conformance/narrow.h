/* A provider as a vendor first writes it: memory and a queue of its own, whole partitions, and only
 * dense float32 Gemm and Convolution. It is right unless its option `fault` names a way to be
 * wrong. The kit must catch each. */
#ifndef TESTS_CONFORMANCE_NARROW_H
#define TESTS_CONFORMANCE_NARROW_H

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include <portml/provider.h>

#include "base/memory.h"
#include "base/numeric.h"

enum { QUEUE_DEPTH = 64, KEPT_WEIGHTS = 4096 };

typedef struct narrow_device {
  const pml_host *host;
  char fault[32];
  bool spoiled;

  pthread_t thread;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  bool closing;
  uint64_t submitted, completed;
  struct recording *ring[QUEUE_DEPTH];

  uint64_t weights_size;
  float weights[KEPT_WEIGHTS];
} narrow_device;

static inline bool has_fault(const narrow_device *device, const char *name) {
  return !strcmp(device->fault, name);
}

/* Zeroed. A failure has its message set. */
void *narrow_allocate(const pml_context *context, uint64_t size);

pml_status narrow_supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags);
pml_status narrow_compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info);
void narrow_release_executable(const pml_context *context, void *executable);
void narrow_run(narrow_device *device, const pml_command *command);

#endif
