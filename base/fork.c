#include "base/fork.h"

#include <time.h>

#include "base/system.h"

enum { LONGEST_WAIT_SECONDS = 30, POLLING_INTERVAL_NS = 100000 };

static uint32_t generation = 1;
static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;

/* No new deferral starts while a thread forks. A fork never waits for another, which may be that of
 * a driver that is starting. */
static atomic_uint forking_threads, deferring_threads;
static _Thread_local uint32_t deferrals;

static void pause_briefly(void) {
  nanosleep(&(struct timespec){0, POLLING_INTERVAL_NS}, NULL);
}

static void prepare_fork(void) {
  forking_threads++;
  uint64_t deadline = system_time_ns() + LONGEST_WAIT_SECONDS * UINT64_C(1000000000);
  while (deferring_threads > (deferrals ? 1u : 0u) && system_time_ns() < deadline) pause_briefly();
}

static void resume_parent(void) {
  forking_threads--;
}

static void start_child(void) {
  generation++;
  deferring_threads = deferrals != 0;
  pthread_mutex_init(&setup_lock, NULL);
  forking_threads = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
  system_at_fork(prepare_fork, resume_parent, start_child);
}

uint32_t fork_generation(void) {
  return generation;
}

void fork_defer(void) {
  if (deferrals++) return;
  for (deferring_threads++; forking_threads; deferring_threads++) {
    deferring_threads--;
    while (forking_threads) pause_briefly();
  }
}

void fork_allow(void) {
  if (!--deferrals) deferring_threads--;
}

void fork_mutex_destroy(fork_mutex *self) {
  if (self->generation == generation) pthread_mutex_destroy(&self->mutex);
}

void fork_mutex_lock(fork_mutex *self) {
  if (self->generation != generation) {
    pthread_mutex_lock(&setup_lock);
    if (self->generation != generation) pthread_mutex_init(&self->mutex, NULL);
    self->generation = generation;
    pthread_mutex_unlock(&setup_lock);
  }
  pthread_mutex_lock(&self->mutex);
}

void fork_mutex_unlock(fork_mutex *self) {
  pthread_mutex_unlock(&self->mutex);
}
