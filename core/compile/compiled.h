/* The compiled operator. */
#ifndef CORE_COMPILE_COMPILED_H
#define CORE_COMPILE_COMPILED_H

#include <portml/session.h>

#include "core/compile/schedule.h"
#include "core/execute/dispatchable.h"

/* The earliest time at which a value is known, and so when the node that writes it runs. */
typedef enum phase { PHASE_COMPILE, PHASE_INITIALIZE, PHASE_EXECUTE, PHASE_COUNT } phase;

/* A graph input or output. */
typedef struct port {
  uint64_t size; /* 0 if nothing is connected */
  uint64_t span; /* without padding */
  bool owned;
} port;

struct pml_compiled_operator {
  dispatchable base;
  arena pool;
  pml_execution_flags flags;
  atomic_bool initialized;
  signature signature;
  port *ports;          /* inputs, then outputs */
  uint32_t port_domain; /* of those that are not owned: the first adapter's or, in a session, the
                           host's */
  ARENA_LIST(void *) retained;
  partition_list partitions[PHASE_COUNT];
  schedule initialization, execution;
  uint64_t persistent_sizes[DOMAIN_COUNT];
  storage private_persistent[DOMAIN_COUNT]; /* the caller supplies the first adapter's */
  uint32_t route_count;
  pml_route_info *routes;
};

typedef struct compile_options {
  pml_execution_flags flags;
  const uint32_t *node_adapters; /* may be null */
  uint32_t alias_count;
  const pml_alias *aliases; /* valid */
  bool ports_on_host;       /* the caller's data is there, and the caller can bind it there */
} compile_options;

/* pml_device_compile_graph for a caller that has checked the device, and logs for itself. */
pml_status compile_graph(pml_device *device, const pml_graph_desc *desc,
                         const compile_options *options, pml_compiled_operator **out_compiled);

/* Keeps `object` alive as long as the compiled operator. */
pml_status compiled_retain(pml_compiled_operator *compiled, void *object);

void compiled_release_last_partition(pml_compiled_operator *compiled, phase which);
void compiled_release_partitions(pml_compiled_operator *compiled, phase which);

#endif
