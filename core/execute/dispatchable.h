/* What compiled operators and initializers share: their slots, and residency. */
#ifndef CORE_EXECUTE_DISPATCHABLE_H
#define CORE_EXECUTE_DISPATCHABLE_H

#include <portml/dispatch.h>

#include "core/device.h"

typedef struct slot_rule {
  uint64_t size; /* 0 if it takes no buffer */
  uint32_t alignment;
  bool in_place;         /* it may be the same range as the first output */
  const char *name;      /* may be empty */
  const char *why_empty; /* null if a buffer is ignored rather than refused */
} slot_rule;

/* An initializer's inputs are those of all its targets in turn, and it has an output per target. */
typedef struct signature {
  void *owner; /* the object to retain for it */
  uint32_t input_count, output_count;
  slot_rule *slots;                /* inputs, outputs, the temporary and the persistent */
  pml_compiled_operator **targets; /* null for a compiled operator */
} signature;

typedef struct dispatchable {
  object_header header;
  _Atomic uint64_t residency; /* changes under the device's residency_lock */
  const signature *signature;
} dispatchable;

pml_status signature_init(signature *self, arena *pool, void *owner, uint32_t input_count,
                          uint32_t output_count);

static inline uint32_t signature_slot_count(const signature *self) {
  return self->input_count + self->output_count + 2;
}

static inline slot_rule *signature_temporary(const signature *self) {
  return &self->slots[self->input_count + self->output_count];
}

static inline slot_rule *signature_persistent(const signature *self) {
  return signature_temporary(self) + 1;
}

/* Refuses anything but a compiled operator or an initializer of this device, or of any if null. */
pml_status dispatchable_check(const pml_device *device, const void *object);
pml_status dispatchable_check_resident(const dispatchable *self);

#endif
