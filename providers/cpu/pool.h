/* A fork-join thread pool that concurrent runs share. Workers spin briefly between jobs, and then
 * sleep. */
#ifndef CPU_POOL_H
#define CPU_POOL_H

#include <stdatomic.h>

#include "base/memory.h"

typedef struct cpu_pool cpu_pool;

/* One run's part of the pool: its caller, and the workers that are dealt to it for the moment. */
typedef struct cpu_team cpu_team;

/* `thread` is below the pool's thread count, and no two running tasks of a job share one. */
typedef void cpu_task(const void *context, uint32_t task, uint32_t thread);

/* The count includes the calling thread. Null means out of memory. */
cpu_pool *cpu_pool_create(const pml_allocator *allocator, uint32_t thread_count);

/* Joins the workers. Ignores null. */
void cpu_pool_release(cpu_pool *pool);

/* For the child of a fork, while it has one thread. The next run starts new workers. */
void cpu_pool_after_fork(cpu_pool *pool);

/* Go around a run, and never wait. A null team is valid, and has only the caller. */
cpu_team *cpu_pool_enter(cpu_pool *pool);
void cpu_pool_leave(cpu_team *team);

/* Runs tasks 0 to task_count - 1 under the caller's floating-point mode, and returns when all are
 * done. Each thread starts on its own contiguous share, the caller on the first, so equal jobs find
 * their data in the same caches; then it takes what others have left. A task must not wait for
 * another, since one thread may run them all. */
void cpu_team_run(cpu_team *team, uint32_t task_count, cpu_task *task, const void *context);

/* The same on at most `width` threads, which are numbered below it. */
void cpu_team_run_narrow(cpu_team *team, uint32_t width, uint32_t task_count, cpu_task *task,
                         const void *context);

/* Both are private to cpu_pool_yield. */
extern atomic_uint cpu_pool_extra_runs;
void cpu_pool_serve_others(void);

/* A long task calls this every 0.1 ms or so. A worker that is now owed to another run goes there,
 * and comes back to the task later. */
static inline void cpu_pool_yield(void) {
  if (__builtin_expect(atomic_load_explicit(&cpu_pool_extra_runs, memory_order_relaxed), 0))
    cpu_pool_serve_others();
}

#endif
