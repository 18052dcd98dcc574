/* A case as the API's graph desc. */
#ifndef CONFORMANCE_WIRING_H
#define CONFORMANCE_WIRING_H

#include "conformance/case.h"

typedef ARENA_LIST(uint32_t) value_list;

/* Handles to release together. */
typedef ARENA_LIST(void *) object_list;
void objects_release(object_list *objects);

typedef struct wiring {
  pml_graph_desc graph; /* the case's nodes come first, in their order */
  uint32_t *adapters;
  value_list inputs, outputs; /* the value at each port */
} wiring;

/* `constants` has a node for each constant value. If it is null, constants become graph inputs. */
pml_status wiring_create(arena *pool, pml_device *device, const test_case *test,
                         const pml_graph_node_desc *constants, object_list *objects,
                         wiring *out_wiring);

#endif
