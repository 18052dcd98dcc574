/* The session: what stays the same from run to run. */
#ifndef CORE_EXECUTE_SESSION_H
#define CORE_EXECUTE_SESSION_H

#include <portml/session.h>

#include "core/compile/compiled.h"
#include "core/execute/run_context.h"

typedef struct session_port {
  uint64_t size;         /* of the range that providers get; 0 if runs ignore the port */
  uint64_t bytes;        /* of the caller's array that a run reads or writes */
  uint64_t room;         /* that it takes in a context; 0 for an input that has an alias */
  uint32_t partner;      /* the other port of its alias, or PML_NONE */
  bool can_be_direct;    /* providers can work in an aligned array of `bytes` */
  uint32_t element_size; /* the rest is of the declared tensor */
  uint32_t rank;
  const uint32_t *sizes; /* null unless it is dense */
} session_port;

struct pml_session {
  object_header header;
  pml_compiled_operator *compiled;
  arena pool;
  storage persistent;
  uint32_t input_count, port_count;
  session_port *ports; /* inputs, then outputs */
  ARENA_LIST(region_need) scratch;
  atomic_bool left_work; /* a cancelled run did not wait for its queues */
};

/* Whether providers get the ports in host memory. */
static inline bool session_runs_on_host(const pml_session *self) {
  return self->compiled->port_domain == HOST_DOMAIN;
}

static inline bool session_port_fits(const session_port *self, const void *array) {
  return self->can_be_direct && array &&
         (uintptr_t)array % PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT == 0;
}

#endif
