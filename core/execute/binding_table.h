#ifndef CORE_EXECUTE_BINDING_TABLE_H
#define CORE_EXECUTE_BINDING_TABLE_H

#include "core/execute/dispatchable.h"

typedef struct bound_slot {
  pml_buffer *buffer; /* retained */
  uint64_t offset;
} bound_slot;

struct pml_binding_table {
  object_header header;
  dispatchable *target;       /* retained; may be null */
  const signature *signature; /* the target's when the table was reset; its owner is retained */
  uint64_t version;           /* rises with every change */
  bound_slot *slots;
  struct extent *extents; /* room for the overlap check */
};

/* Checks that the table is for `target` as it is now, is complete, and obeys the aliasing rules. */
pml_status binding_table_check(pml_binding_table *table, const dispatchable *target);

/* Both retain and release as needed. */
void bound_slot_assign(bound_slot *slot, bound_slot value);
void bound_slots_clear(bound_slot *slots, uint32_t count);

#endif
