/* Run contexts: the working memory that all of a device's sessions share. A run takes a context
 * for itself, grows it if it must, and gives it back. Each context keeps the worklists that were
 * prepared on its memory.
 *
 * The device's run_lock guards the list of contexts, all of an idle context, and `busy`, `stale`,
 * `sized_for` and `prepared` of any. Worklists are released under it, so that no buffer can go
 * before a recording that names it. */
#ifndef CORE_EXECUTE_RUN_CONTEXT_H
#define CORE_EXECUTE_RUN_CONTEXT_H

#include "core/execute/worklist.h"

/* After the scratch of each domain comes the memory of ports: on the first adapter with its
 * staging, and on the host. */
enum { QUEUE_PORT_REGIONS = DOMAIN_COUNT, HOST_PORT_REGIONS, REGION_GROUP_COUNT };

typedef struct region_need {
  uint32_t group;
  place_kind kind;
  uint64_t size;
} region_need;

/* A session's schedule, bound to one context and one set of buffers. It starts a larger struct. */
typedef struct prepared_run {
  struct prepared_run *next; /* less recently used */
  const pml_session *session;
  worklist work;
  uint32_t buffer_count;
  pml_buffer **buffers; /* that its recordings name; not retained, and some may be null */
} prepared_run;

typedef struct run_context {
  struct run_context *next;
  pml_device *device;
  bool busy;
  bool stale; /* sized for a session that has gone */
  prepared_run *prepared;
  /* A cancelled run may leave work behind, whose buffers are retained until it is seen to end. */
  const pml_session *abandoned_by;
  uint64_t tickets[DEVICE_MAX_ADAPTERS];
  uint32_t held_count;
  pml_buffer **held;
  storage regions[REGION_GROUP_COUNT][SCRATCH_KIND_COUNT];
  const pml_session *sized_for[REGION_GROUP_COUNT][SCRATCH_KIND_COUNT];
} run_context;

typedef struct run_request {
  const pml_session *session;
  uint32_t scratch_count;
  const region_need *scratch;
  uint32_t port_group;
  uint64_t port_sizes[SCRATCH_KIND_COUNT];
  cancellation cancel;
  /* Whether a prepared run of the session serves this request. Called under the lock. */
  bool (*matches)(const struct run_request *request, const prepared_run *candidate);
} run_request;

/* A context with the memory asked for, and a matching prepared run if it has one. */
pml_status run_context_take(pml_device *device, const run_request *request,
                            run_context **out_context, prepared_run **out_prepared);

/* The context takes over a run that was prepared on it, in memory from the device's allocator. */
void run_context_keep(run_context *self, prepared_run *added);
void prepared_run_destroy(prepared_run *self);

/* Lets the run's pending work end by itself. The caller later waits for its queues before it
 * calls run_contexts_forget_session. */
void run_context_abandon(run_context *self, prepared_run *run);

void run_context_give_back(run_context *self);

/* Each comes before the thing that it names is released. */
void run_contexts_forget_session(pml_device *device, const pml_session *session);
void run_contexts_forget_buffer(pml_device *device, const pml_buffer *buffer);

/* Frees the idle contexts, and says whether there were any. */
bool run_contexts_trim(pml_device *device);

#endif
