#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "base/numeric.h"

enum { HUGE_PAGE_SIZE = 2 << 20 };

void *system_allocate(size_t size, size_t alignment) {
  /* Huge pages spare large tensors most of their page faults and TLB misses. */
  bool huge = size >= HUGE_PAGE_SIZE;
  void *memory;
  if (posix_memalign(&memory, MAX(alignment, huge ? HUGE_PAGE_SIZE : sizeof(void *)), size))
    return NULL;
  if (huge) madvise(memory, size - size % HUGE_PAGE_SIZE, MADV_HUGEPAGE);
  return memory;
}

void system_free(void *memory) {
  free(memory);
}

uint32_t system_processor_count(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (uint32_t)CPU_COUNT(&allowed);
}

uint64_t system_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void system_at_fork(void (*prepare)(void), void (*in_parent)(void), void (*in_child)(void)) {
  pthread_atfork(prepare, in_parent, in_child);
}

const char *system_environment(arena *pool, const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? arena_copy_string(pool, value) : NULL;
}
