#include "base/fork.h"

#include <stdbool.h>
#include <time.h>

#include "base/system.h"

enum { LONGEST_WAIT_NS = 2000000000, POLLING_INTERVAL_NS = 100000 };

static uint32_t generation = 1;
static pthread_mutex_t setup_lock = PTHREAD_MUTEX_INITIALIZER;

/* A forking thread holds the gate, so that no new deferral keeps it waiting. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool gate_is_closed;
static atomic_uint deferring_threads;
static _Thread_local uint32_t deferrals;

static void close_gate(void) {
  pthread_mutex_lock(&gate);
  gate_is_closed = true;
  uint64_t deadline = system_time_ns() + LONGEST_WAIT_NS;
  while (deferring_threads > (deferrals ? 1u : 0u) && system_time_ns() < deadline)
    nanosleep(&(struct timespec){0, POLLING_INTERVAL_NS}, NULL);
}

static void open_gate(void) {
  gate_is_closed = false;
  pthread_mutex_unlock(&gate);
}

static void start_child(void) {
  generation++;
  deferring_threads = deferrals != 0;
  pthread_mutex_init(&setup_lock, NULL);
  open_gate();
}

__attribute__((constructor)) static void watch_forks(void) {
  system_at_fork(close_gate, open_gate, start_child);
}

uint32_t fork_generation(void) {
  return generation;
}

void fork_defer(void) {
  if (deferrals++) return;
  for (deferring_threads++; gate_is_closed; deferring_threads++) {
    deferring_threads--;
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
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
