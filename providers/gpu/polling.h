/* Waiting by asking. */
#ifndef GPU_POLLING_H
#define GPU_POLLING_H

#include <sched.h>
#include <time.h>

#include "base/system.h"

/* A wait polls for this long before it sleeps, since waking costs as much as a small model. A
 * software device needs the processor for itself, and is not polled. */
enum { GPU_POLLING_NS = 2 * 1000 * 1000 };

/* For timed waits on APIs that can only block forever or report. Pauses before the next poll of a
 * wait that began at `start_ns`. False once its time is up. */
static inline bool gpu_pause_polling(uint64_t start_ns, uint64_t timeout_ns, bool software) {
  enum { BUSY_NS = 200 * 1000 };
  uint64_t waited = system_time_ns() - start_ns;
  if (waited >= timeout_ns) return false;
  if (waited < (software ? BUSY_NS : GPU_POLLING_NS))
    sched_yield();
  else
    nanosleep(&(struct timespec){.tv_nsec = BUSY_NS}, NULL);
  return true;
}

#endif
