/* Spreads requests over worker processes, and replaces those that crash or hang. */
#ifndef CONFORMANCE_RUNNER_CREW_H
#define CONFORMANCE_RUNNER_CREW_H

#include "conformance/runner/worker.h"

/* Called as each request ends. A crash or a hang comes as a failed reply. */
typedef void crew_listener(void *user_data, uint32_t index, const reply *answer, double seconds);

/* Starts zeroed but for `shared`. */
typedef struct crew {
  const setup *shared;
  arena pool;
  worker own; /* without processes */
  process *workers[MAX_PROCESSES];
} crew;

/* Every request until the crew is dismissed names the same providers. */
pml_status crew_run(crew *self, uint32_t count, const request *requests, crew_listener *listen,
                    void *user_data);

/* Fails if a worker does not end well, as when a provider crashes on closing. */
pml_status crew_dismiss(crew *self);

#endif
