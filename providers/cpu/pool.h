/* A fork-join thread pool. Workers spin briefly between jobs, and then sleep. */
#ifndef CPU_POOL_H
#define CPU_POOL_H

#include "base/memory.h"

typedef struct cpu_pool cpu_pool;

/* `thread` is below the pool's thread count, and no two running tasks of a job share one. */
typedef void cpu_task(const void *context, uint32_t task, uint32_t thread);

/* The count includes the calling thread. Null means out of memory. */
cpu_pool *cpu_pool_create(const pml_allocator *allocator, uint32_t thread_count);

/* Joins the workers. Ignores null. */
void cpu_pool_release(cpu_pool *pool);

/* For the child of a fork, while it has one thread. The next job starts new workers. */
void cpu_pool_after_fork(cpu_pool *pool);

/* Runs tasks 0 to task_count - 1 under the caller's floating-point mode, and returns when all are
 * done. Each thread starts on its own contiguous share, the caller on the first, so equal jobs find
 * their data in the same caches; then it takes what others have left. A task must not wait for
 * another, since one thread may run them all, as it does when the pool is busy. */
void cpu_pool_run(cpu_pool *pool, uint32_t task_count, cpu_task *task, const void *context);

#endif
