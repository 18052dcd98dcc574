/* A job is dealt out as one range of tasks per thread, and a task is claimed by shrinking a range.
 * The caller waits for tasks and never for threads, so a worker that is asleep or descheduled
 * delays nothing unless it holds a task. */
#include "providers/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/system.h"
#include "providers/cpu/processor.h"

/* Processors fetch cache lines in pairs. */
enum { SEPARATION = 128 };

/* A waiting thread spins, then offers its core to others between spins, and then sleeps. */
enum { SPINS_PER_ROUND = 64, YIELD_AFTER_NS = 20000, SLEEP_AFTER_NS = 1000000 };

typedef struct job {
  cpu_task *task;
  const void *context;
  uint32_t float_mode;
  bool has_spare_tasks; /* more than one per thread */
} job;

typedef struct share {
  alignas(SEPARATION) _Atomic uint64_t range; /* the next task, and in the high half the end */
  job job; /* valid for whoever has claimed a task, and arrives in the range's cache line */
  cpu_pool *pool;
  pthread_t thread;
} share;

struct cpu_pool {
  const pml_allocator *allocator;
  uint32_t thread_count;
  uint32_t started_count; /* with the caller; shares beyond it are left for others to take */
  atomic_bool stopping;
  alignas(SEPARATION) atomic_bool busy;
  atomic_uint sleeping_workers, sleeping_callers;
  pthread_mutex_t mutex;
  pthread_cond_t work_arrived, work_finished;
  alignas(SEPARATION) atomic_uint unfinished;
  share shares[];
};

static bool is_empty(uint64_t range) {
  return (uint32_t)range == range >> 32;
}

/* Owners take from the front and others from the back, which keeps neighbouring tasks together. */
static bool claim(share *from, bool is_owner, uint32_t *out_task) {
  uint64_t range = atomic_load_explicit(&from->range, memory_order_relaxed);
  while (!is_empty(range)) {
    uint64_t rest = is_owner ? range + 1 : range - (UINT64_C(1) << 32);
    if (atomic_compare_exchange_weak(&from->range, &range, rest)) {
      *out_task = (uint32_t)(is_owner ? range : rest >> 32);
      return true;
    }
  }
  return false;
}

static void wake(cpu_pool *pool, atomic_uint *sleepers, pthread_cond_t *condition) {
  if (!atomic_load(sleepers)) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
  pthread_cond_broadcast(condition);
}

/* Runs what is left of one share. Returns whether other shares may have tasks to spare. */
static bool drain(cpu_pool *pool, share *from, uint32_t thread) {
  uint32_t task, done = 0;
  bool has_spare_tasks = false;
  for (; claim(from, from == &pool->shares[thread], &task); done++) {
    job claimed = from->job;
    if (claimed.float_mode != processor_float_mode()) processor_set_float_mode(claimed.float_mode);
    claimed.task(claimed.context, task, thread);
    has_spare_tasks = claimed.has_spare_tasks;
  }
  if (done && atomic_fetch_sub(&pool->unfinished, done) == done && thread != 0)
    wake(pool, &pool->sleeping_callers, &pool->work_finished);
  return has_spare_tasks;
}

static void drain_others(cpu_pool *pool, uint32_t thread) {
  for (uint32_t i = 1; i < pool->thread_count; i++) {
    if (!atomic_load_explicit(&pool->unfinished, memory_order_relaxed)) return;
    drain(pool, &pool->shares[(thread + i) % pool->thread_count], thread);
  }
}

static bool has_work(share *own) {
  return !is_empty(atomic_load(&own->range)) || atomic_load(&own->pool->stopping);
}

static bool is_finished(share *own) {
  return atomic_load(&own->pool->unfinished) == 0;
}

static inline bool spin_round(share *own, bool (*is_ready)(share *)) {
  for (int spin = 0; spin < SPINS_PER_ROUND; spin++) {
    if (is_ready(own)) return true;
    processor_relax();
  }
  return false;
}

static inline bool spin(share *own, bool (*is_ready)(share *)) {
  if (spin_round(own, is_ready)) return true;
  for (uint64_t start = system_time_ns(); !spin_round(own, is_ready);) {
    uint64_t waited = system_time_ns() - start;
    if (waited > SLEEP_AFTER_NS) return false;
    if (waited > YIELD_AFTER_NS) sched_yield();
  }
  return true;
}

/* Sleeps at most once: a worker that wakes too late for one job should spin for the next. */
static inline void wait_until(share *own, bool (*is_ready)(share *), atomic_uint *sleepers,
                              pthread_cond_t *condition) {
  while (!spin(own, is_ready)) {
    pthread_mutex_lock(&own->pool->mutex);
    atomic_fetch_add(sleepers, 1);
    if (!is_ready(own)) pthread_cond_wait(condition, &own->pool->mutex);
    atomic_fetch_sub(sleepers, 1);
    pthread_mutex_unlock(&own->pool->mutex);
  }
}

static void *work(void *argument) {
  share *own = argument;
  cpu_pool *pool = own->pool;
  uint32_t thread = (uint32_t)(own - pool->shares);
  while (!atomic_load(&pool->stopping)) {
    if (drain(pool, own, thread)) drain_others(pool, thread);
    wait_until(own, has_work, &pool->sleeping_workers, &pool->work_arrived);
  }
  return NULL;
}

static void reset(cpu_pool *pool, const pml_allocator *allocator, uint32_t thread_count) {
  memset(pool, 0, sizeof(cpu_pool) + thread_count * sizeof(share));
  pool->allocator = allocator;
  pool->thread_count = thread_count;
  for (uint32_t thread = 0; thread < thread_count; thread++) pool->shares[thread].pool = pool;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->work_arrived, NULL);
  pthread_cond_init(&pool->work_finished, NULL);
}

static void start(cpu_pool *pool) {
  for (pool->started_count = 1; pool->started_count < pool->thread_count; pool->started_count++) {
    share *own = &pool->shares[pool->started_count];
    if (pthread_create(&own->thread, NULL, work, own) != 0) break;
  }
}

cpu_pool *cpu_pool_create(const pml_allocator *allocator, uint32_t thread_count) {
  size_t size = sizeof(cpu_pool) + thread_count * sizeof(share);
  cpu_pool *pool = memory_allocate(allocator, size, SEPARATION);
  if (pool) reset(pool, allocator, thread_count);
  return pool;
}

void cpu_pool_after_fork(cpu_pool *pool) {
  reset(pool, pool->allocator, pool->thread_count);
}

void cpu_pool_release(cpu_pool *pool) {
  if (!pool) return;
  atomic_store(&pool->stopping, true);
  wake(pool, &pool->sleeping_workers, &pool->work_arrived);
  for (uint32_t thread = 1; thread < pool->started_count; thread++)
    pthread_join(pool->shares[thread].thread, NULL);
  pthread_cond_destroy(&pool->work_arrived);
  pthread_cond_destroy(&pool->work_finished);
  pthread_mutex_destroy(&pool->mutex);
  memory_free(pool->allocator, pool);
}

static void deal(cpu_pool *pool, uint32_t task_count, job dealt) {
  uint32_t each = task_count / pool->thread_count, extra = task_count % pool->thread_count;
  atomic_store_explicit(&pool->unfinished, task_count, memory_order_relaxed);
  uint64_t first = 0;
  for (uint32_t thread = 0; first < task_count; thread++) {
    uint64_t end = first + each + (thread < extra);
    pool->shares[thread].job = dealt;
    atomic_store_explicit(&pool->shares[thread].range, first | end << 32, memory_order_release);
    first = end;
  }
  /* A worker on its way to sleep either sees its share or is seen here. */
  atomic_thread_fence(memory_order_seq_cst);
  wake(pool, &pool->sleeping_workers, &pool->work_arrived);
}

void cpu_pool_run(cpu_pool *pool, uint32_t task_count, cpu_task *task, const void *context) {
  if (task_count < 2 || pool->thread_count < 2 || atomic_exchange(&pool->busy, true)) {
    for (uint32_t index = 0; index < task_count; index++) task(context, index, 0);
    return;
  }
  if (!pool->started_count) start(pool);
  deal(pool, task_count,
       (job){task, context, processor_float_mode(), task_count > pool->thread_count});
  drain(pool, &pool->shares[0], 0);
  drain_others(pool, 0);
  wait_until(&pool->shares[0], is_finished, &pool->sleeping_callers, &pool->work_finished);
  atomic_store_explicit(&pool->busy, false, memory_order_release);
}
