/* Opening the device under test, perhaps with an allocator that watches it. */
#ifndef CONFORMANCE_CHECK_OPENING_H
#define CONFORMANCE_CHECK_OPENING_H

#include <stdatomic.h>

#include "conformance/conformance.h"

/* `allocator` may be null. The caller releases the instance, even after a failure. */
pml_status open_tested_instance(const conformance_options *options, pml_instance_flags flags,
                                const pml_allocator *allocator, pml_instance **out_instance);

pml_status open_tested_device(const conformance_options *options, pml_instance *instance,
                              const char *providers, pml_device **out_device);

/* Counts blocks, fills them with junk when they are new and when they are freed, and can refuse
 * one. It must stay where it is. */
typedef struct watched_allocator {
  pml_allocator callbacks;
  atomic_uint_fast64_t requests;
  atomic_uint_fast64_t refused_request; /* counted from 1 */
  atomic_int_fast64_t live_blocks;
} watched_allocator;

void watched_allocator_start(watched_allocator *self);

#endif
