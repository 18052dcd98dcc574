/* A job is dealt out as one range of tasks per thread, and a task is claimed by shrinking a range.
 * The caller waits for tasks and never for threads, so a worker that is asleep or descheduled
 * delays nothing unless it holds a task.
 *
 * The lineup is the set of teams that want workers. With N teams in it, N - 1 workers rest to make
 * room for the further callers, and the others are dealt round. A worker follows a change between
 * tasks, or at cpu_pool_yield with its task in hand. A caller that has long had nothing to do but
 * wait steps out of the lineup, which sends such workers back to finish its tasks. */
#include "providers/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

#include "base/numeric.h"
#include "base/system.h"
#include "providers/cpu/machine.h"
#include "providers/cpu/processor.h"

/* Processors fetch cache lines in pairs. */
enum { SEPARATION = 128, MOST_TEAMS = 32 };

/* A waiting thread spins, then offers its core to others between spins, and then sleeps. */
enum {
  SPINS_PER_ROUND = 64,
  YIELD_AFTER_NS = 20000,
  STEP_OUT_AFTER_NS = 200000,
  SLEEP_AFTER_NS = 1000000
};

typedef struct job {
  cpu_task *task;
  const void *context;
  uint32_t float_mode;
  bool has_spare_tasks; /* more than one per thread */
} job;

typedef struct share {
  alignas(SEPARATION) _Atomic uint64_t range; /* the next task, and in the high half the end */
  job job; /* valid for whoever has claimed a task, and arrives in the range's cache line */
} share;

struct cpu_team {
  cpu_pool *pool;
  share *shares; /* one per thread */
  uint32_t bit;
  alignas(SEPARATION) atomic_uint unfinished;
};

/* A worker or, as number 0, a caller. */
typedef struct member {
  alignas(SEPARATION) cpu_pool *pool;
  uint32_t number;
  uint32_t news;  /* as last seen */
  cpu_team *team; /* null while it rests */
  bool is_on_loan;
  pthread_t thread;
} member;

typedef struct event {
  atomic_uint sleepers;
  pthread_cond_t condition;
} event;

struct cpu_pool {
  const pml_allocator *allocator;
  uint32_t thread_count, team_count;
  atomic_uint started_count; /* with the caller; shares beyond it are left for others to take */
  atomic_bool stopping;
  /* Rises with the lineup, and with each job of a team that is not alone in it. Runs that come one
   * at a time leave it be, so that workers watch only their own shares. */
  atomic_uint news;
  member *workers; /* by number */
  alignas(SEPARATION) atomic_uint taken_teams, lineup;
  pthread_mutex_t mutex;
  event work_arrived, work_finished, lineup_changed;
  cpu_team teams[MOST_TEAMS];
};

/* Beyond the first of each pool. */
atomic_uint cpu_pool_extra_runs;

static _Thread_local member *this_worker;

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

static void wake(cpu_pool *pool, event *happened) {
  if (!happened->sleepers) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
  pthread_cond_broadcast(&happened->condition);
}

static void announce(cpu_pool *pool) {
  pool->news++;
  wake(pool, &pool->work_arrived);
  wake(pool, &pool->lineup_changed);
}

/* An empty lineup counts as the first team alone. */
static void step_in_or_out(const cpu_team *team) {
  if ((atomic_fetch_xor(&team->pool->lineup, team->bit) | team->bit) != 1) announce(team->pool);
}

static cpu_team *team_owed(const member *worker) {
  cpu_pool *pool = worker->pool;
  uint32_t lineup = pool->lineup;
  if (lineup <= 1) return pool->teams;
  uint32_t count = (uint32_t)__builtin_popcount(lineup);
  if (worker->number < count) return NULL;
  for (uint32_t skipped = worker->number % count; skipped; skipped--) lineup &= lineup - 1;
  return &pool->teams[__builtin_ctz(lineup)];
}

static bool has_news(const member *self) {
  return self->pool->news != self->news;
}

static bool stays(const member *self) {
  return !self->number || !has_news(self) || team_owed(self) == self->team;
}

/* Runs what is left of one share. Returns whether other shares may have tasks to spare. */
static bool drain(const member *self, uint32_t owner) {
  cpu_team *team = self->team;
  share *from = &team->shares[owner];
  uint32_t task, done = 0;
  bool has_spare_tasks = false;
  for (; stays(self) && claim(from, owner == self->number, &task); done++) {
    job claimed = from->job;
    if (claimed.float_mode != processor_float_mode()) processor_set_float_mode(claimed.float_mode);
    claimed.task(claimed.context, task, self->number);
    has_spare_tasks = claimed.has_spare_tasks;
  }
  if (done && atomic_fetch_sub(&team->unfinished, done) == done && self->number)
    wake(self->pool, &self->pool->work_finished);
  return has_spare_tasks;
}

static void drain_others(const member *self) {
  uint32_t count = self->pool->thread_count;
  for (uint32_t i = 1; i < count; i++) {
    if (!atomic_load_explicit(&self->team->unfinished, memory_order_relaxed)) return;
    drain(self, (self->number + i) % count);
  }
}

typedef bool readiness(const member *self);

static bool has_work(const member *self) {
  return !is_empty(self->team->shares[self->number].range) || has_news(self);
}

static bool is_finished(const member *self) {
  return !self->team->unfinished;
}

static inline bool spin_round(const member *self, readiness *is_ready) {
  for (int spin = 0; spin < SPINS_PER_ROUND; spin++) {
    if (is_ready(self)) return true;
    processor_relax();
  }
  return false;
}

static inline bool spin(const member *self, readiness *is_ready, uint64_t longest_ns) {
  if (spin_round(self, is_ready)) return true;
  for (uint64_t start = system_time_ns(); !spin_round(self, is_ready);) {
    uint64_t waited = system_time_ns() - start;
    if (waited > longest_ns) return false;
    if (waited > YIELD_AFTER_NS) sched_yield();
  }
  return true;
}

/* May wake for nothing. */
static void sleep_unless(const member *self, readiness *is_ready, event *awaited) {
  pthread_mutex_lock(&self->pool->mutex);
  awaited->sleepers++;
  if (!is_ready(self)) pthread_cond_wait(&awaited->condition, &self->pool->mutex);
  awaited->sleepers--;
  pthread_mutex_unlock(&self->pool->mutex);
}

static void read_news(member *self) {
  self->news = self->pool->news;
  self->team = team_owed(self);
}

/* Sleeps at most once: a worker that wakes too late for one job should spin for the next. */
static void serve(const member *self, bool had_news) {
  if (!self->team) {
    sleep_unless(self, has_news, &self->pool->lineup_changed);
    return;
  }
  if (drain(self, self->number) || had_news) drain_others(self);
  if (!spin(self, has_work, SLEEP_AFTER_NS))
    sleep_unless(self, has_work, &self->pool->work_arrived);
}

static void *work(void *argument) {
  member *self = this_worker = argument;
  machine_place_worker(self->number);
  for (bool had_news = true;; had_news = has_news(self)) {
    if (had_news || !self->team) read_news(self);
    if (self->pool->stopping) return NULL;
    serve(self, had_news);
  }
}

void cpu_pool_serve_others(void) {
  member *self = this_worker;
  if (!self || self->is_on_loan || stays(self)) return;
  uint32_t float_mode = processor_float_mode();
  self->is_on_loan = true;
  for (member lent = *self;;) {
    read_news(&lent);
    if (lent.team == self->team || !(self->pool->lineup & self->team->bit)) break;
    serve(&lent, true);
  }
  self->is_on_loan = false;
  if (float_mode != processor_float_mode()) processor_set_float_mode(float_mode);
}

static void start_workers(cpu_pool *pool) {
  uint32_t none = 0;
  if (!atomic_compare_exchange_strong(&pool->started_count, &none, 1)) return;
  for (; pool->started_count < pool->thread_count; pool->started_count++) {
    member *worker = &pool->workers[pool->started_count];
    if (pthread_create(&worker->thread, NULL, work, worker) != 0) break;
  }
}

static uint32_t team_count_for(uint32_t thread_count) {
  return thread_count > 1 ? MIN(thread_count, MOST_TEAMS) : 0;
}

static size_t pool_size(uint32_t thread_count) {
  return sizeof(cpu_pool) +
         thread_count * (sizeof(member) + team_count_for(thread_count) * sizeof(share));
}

static void set_up(cpu_pool *pool, const pml_allocator *allocator, uint32_t thread_count) {
  memset(pool, 0, pool_size(thread_count));
  pool->allocator = allocator;
  pool->thread_count = thread_count;
  pool->team_count = team_count_for(thread_count);
  pool->workers = (member *)(pool + 1);
  share *shares = (share *)(pool->workers + thread_count);
  for (uint32_t i = 0; i < thread_count; i++) pool->workers[i] = (member){pool, i};
  for (uint32_t i = 0; i < pool->team_count; i++, shares += thread_count)
    pool->teams[i] = (cpu_team){pool, shares, 1u << i};
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->work_arrived.condition, NULL);
  pthread_cond_init(&pool->work_finished.condition, NULL);
  pthread_cond_init(&pool->lineup_changed.condition, NULL);
}

cpu_pool *cpu_pool_create(const pml_allocator *allocator, uint32_t thread_count) {
  cpu_pool *pool = memory_allocate(allocator, pool_size(thread_count), SEPARATION);
  if (!pool) return NULL;
  set_up(pool, allocator, thread_count);
  start_workers(pool);
  return pool;
}

void cpu_pool_after_fork(cpu_pool *pool) {
  cpu_pool_extra_runs = 0;
  set_up(pool, pool->allocator, pool->thread_count);
}

void cpu_pool_release(cpu_pool *pool) {
  if (!pool) return;
  pool->stopping = true;
  announce(pool);
  for (uint32_t i = 1; i < pool->started_count; i++) pthread_join(pool->workers[i].thread, NULL);
  pthread_cond_destroy(&pool->work_arrived.condition);
  pthread_cond_destroy(&pool->work_finished.condition);
  pthread_cond_destroy(&pool->lineup_changed.condition);
  pthread_mutex_destroy(&pool->mutex);
  memory_free(pool->allocator, pool);
}

cpu_team *cpu_pool_enter(cpu_pool *pool) {
  for (cpu_team *team = pool->teams; team < pool->teams + pool->team_count; team++) {
    uint32_t taken = atomic_fetch_or(&pool->taken_teams, team->bit);
    if (taken & team->bit) continue;
    if (taken) cpu_pool_extra_runs++;
    if (!pool->started_count) start_workers(pool);
    step_in_or_out(team);
    return team;
  }
  return NULL;
}

/* The team is no longer taken if its own caller has forked, from a callback. */
void cpu_pool_leave(cpu_team *team) {
  if (!team || !(team->pool->taken_teams & team->bit)) return;
  step_in_or_out(team);
  if (atomic_fetch_and(&team->pool->taken_teams, ~team->bit) != team->bit) cpu_pool_extra_runs--;
}

static void deal(cpu_team *team, uint32_t task_count, job dealt) {
  cpu_pool *pool = team->pool;
  uint32_t each = task_count / pool->thread_count, extra = task_count % pool->thread_count;
  atomic_store_explicit(&team->unfinished, task_count, memory_order_relaxed);
  uint64_t first = 0;
  for (uint32_t thread = 0; first < task_count; thread++) {
    uint64_t end = first + each + (thread < extra);
    team->shares[thread].job = dealt;
    atomic_store_explicit(&team->shares[thread].range, first | end << 32, memory_order_release);
    first = end;
  }
  /* A worker on its way to sleep either sees its share or is seen here. */
  atomic_thread_fence(memory_order_seq_cst);
  if (pool->lineup != team->bit) pool->news++;
  wake(pool, &pool->work_arrived);
}

static void wait_for_tasks(const member *caller) {
  if (spin(caller, is_finished, STEP_OUT_AFTER_NS)) return;
  cpu_pool *pool = caller->pool;
  step_in_or_out(caller->team);
  while (!spin(caller, is_finished, pool->lineup ? 0 : SLEEP_AFTER_NS))
    sleep_unless(caller, is_finished, &pool->work_finished);
  step_in_or_out(caller->team);
}

void cpu_team_run(cpu_team *team, uint32_t task_count, cpu_task *task, const void *context) {
  if (task_count < 2 || !team) {
    for (uint32_t index = 0; index < task_count; index++) task(context, index, 0);
    return;
  }
  const member caller = {team->pool, .team = team};
  deal(team, task_count,
       (job){task, context, processor_float_mode(), task_count > team->pool->thread_count});
  drain(&caller, 0);
  drain_others(&caller);
  wait_for_tasks(&caller);
}

typedef struct narrow_job {
  cpu_task *task;
  const void *context;
  uint32_t task_count;
  atomic_uint next;
} narrow_job;

static void run_lane(const void *context, uint32_t lane, uint32_t thread) {
  (void)thread;
  narrow_job *all = (narrow_job *)context;
  for (uint32_t task; (task = all->next++) < all->task_count;) all->task(all->context, task, lane);
}

void cpu_team_run_narrow(cpu_team *team, uint32_t width, uint32_t task_count, cpu_task *task,
                         const void *context) {
  cpu_team_run(team, MIN(width, task_count), run_lane, &(narrow_job){task, context, task_count});
}
