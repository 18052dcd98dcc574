/* Locks that a fork cannot leave held.
 *
 * A forked child has only the thread that forked, and whatever the others were doing stays half
 * done. So a fork first waits for threads that defer it, and the child finds every fork_mutex free.
 * The wait outlasts the start of a driver on a busy GPU, which takes seconds. It ends after thirty,
 * since such a thread may be in a callback that is waiting for the forking one.
 *
 * Each binary has its own copy of this, and a fork waits in the one that was loaded last first. So
 * a front end may defer around calls to the core, but a plugin must not defer at all. */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* Never 0, and higher in a child than in its parent. */
uint32_t fork_generation(void);

/* Go around changes that a child must not find half made. They nest. */
void fork_defer(void);
void fork_allow(void);

/* Starts zeroed. */
typedef struct fork_mutex {
  pthread_mutex_t mutex;
  _Atomic uint32_t generation; /* in which `mutex` was set up */
} fork_mutex;

void fork_mutex_destroy(fork_mutex *self);

/* For long work, such as a run, that a child can abandon at any point. */
void fork_mutex_lock(fork_mutex *self);
void fork_mutex_unlock(fork_mutex *self);

/* For everything else: they also defer forks. */
static inline void fork_mutex_enter(fork_mutex *self) {
  fork_defer();
  fork_mutex_lock(self);
}

static inline void fork_mutex_leave(fork_mutex *self) {
  fork_mutex_unlock(self);
  fork_allow();
}

#endif
