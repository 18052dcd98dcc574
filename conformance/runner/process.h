/* Worker processes, each joined to its parent by a channel of bytes. */
#ifndef CONFORMANCE_RUNNER_PROCESS_H
#define CONFORMANCE_RUNNER_PROCESS_H

#include <stdbool.h>

#include <portml/status.h>

#include "base/arena.h"

enum { MAX_PROCESSES = 64 };

/* One end of a channel: a worker as its parent sees it, or the other way round. */
typedef struct process process;

typedef void process_main(process *parent, const void *argument);

/* Whether a worker starts as a copy of its parent, so that `argument` may be anything. */
extern const bool process_start_forks;

/* The worker runs `main` and exits. `argument` must follow from the command line alone, since a
 * system without fork starts the command again to get it. */
pml_status process_start(arena *pool, process_main *main, const void *argument,
                         process **out_process);

/* False once the other side has gone. */
bool process_send(process *peer, const void *bytes, size_t size);
bool process_receive(process *peer, void *bytes, size_t size);

/* The position of one that has sent something or has ended; PML_NONE if the time runs out. Entries
 * may be null. */
uint32_t process_wait(uint32_t count, process *const *workers, uint32_t milliseconds);

/* Tells a worker that nothing more will be sent. */
void process_hang_up(process *worker);

/* Kills the worker if asked, and waits for its end. Returns how it ended, or null for success. */
const char *process_finish(arena *pool, process *worker, bool kill_first);

#endif
