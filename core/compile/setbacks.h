/* What providers accepted and then failed to compile. Compilation starts again with this knowledge,
 * so that every pass plans around it. */
#ifndef CORE_COMPILE_SETBACKS_H
#define CORE_COMPILE_SETBACKS_H

#include "core/adapter.h"

typedef enum remedy {
  REMEDY_MOVE,       /* the node goes to another adapter */
  REMEDY_CUT,        /* the node starts a partition, as it fails only along with those before it */
  REMEDY_AS_WRITTEN, /* the node is neither part of a composite nor taken apart */
  REMEDY_COUNT
} remedy;

typedef struct failure {
  pml_status status;
  const char *reason; /* one line */
} failure;

/* Initialize as {device, {.allocator = ...}}. */
typedef struct setbacks {
  const pml_device *device;
  arena pool;
  uint32_t node_count;                /* the application's, by which all of this counts */
  const char **reasons[REMEDY_COUNT]; /* by node and then adapter; null until the first failure */
  uint32_t attempt;                   /* counted from 1 */
  bool retry;                         /* this attempt failed, and the next can do better */
  struct adapter_setbacks {
    uint32_t failed_attempts, last_attempt;
    pml_status status;
  } adapters[DEVICE_MAX_ADAPTERS];
} setbacks;

/* Whether to plan around this status from a provider's `compile`, rather than report it. */
bool setbacks_can_recover(const setbacks *self, const adapter *owner, pml_status status);

/* Keeps a status along with the thread's message. */
pml_status setbacks_keep_failure(setbacks *self, pml_status status, failure *out_failure);

pml_status setbacks_add(setbacks *self, const adapter *owner, uint32_t node, remedy needed,
                        failure cause);

/* Counts a failed partition against its adapter. One that fails in attempt after attempt loses all
 * its nodes, which bounds the attempts. */
pml_status setbacks_blame(setbacks *self, const adapter *owner, failure cause);

/* Why a node needs the remedy on each adapter, by position. The array and its items may be null. */
static inline const char *const *setbacks_of(const setbacks *self, uint32_t node, remedy needed) {
  const char **all = self->reasons[needed];
  return all ? all + (size_t)node * self->device->adapter_count : NULL;
}

/* The same for one adapter. */
static inline const char *setback_on(const setbacks *self, const adapter *owner, uint32_t node,
                                     remedy needed) {
  const char *const *reasons = setbacks_of(self, node, needed);
  return reasons ? reasons[owner->position] : NULL;
}

static inline bool setbacks_of_any(const setbacks *self, uint32_t node, remedy needed) {
  const char *const *reasons = setbacks_of(self, node, needed);
  for (uint32_t i = 0; reasons && i < self->device->adapter_count; i++)
    if (reasons[i]) return true;
  return false;
}

/* What to report of a node that no adapter is left for. */
pml_status setbacks_final_status(const setbacks *self, uint32_t node);

#endif
