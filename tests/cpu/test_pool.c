#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#ifndef _WIN32
#include <sched.h>
#include <sys/wait.h>
#endif

#include "providers/cpu/machine.h"
#include "providers/cpu/pool.h"
#include "tests/support/check.h"

enum { THREADS = 4, MOST_TASKS = 37, CALLERS = 8 };

static void run_one_job(cpu_pool *pool, uint32_t task_count, cpu_task *task, const void *context) {
  cpu_team *team = cpu_pool_enter(pool);
  cpu_team_run(team, task_count, task, context);
  cpu_pool_leave(team);
}

typedef struct tally {
  int runs[MOST_TASKS];
  atomic_int running[THREADS], clashes;
} tally;

static void count_run(const void *context, uint32_t task, uint32_t thread) {
  tally *seen = (tally *)context;
  seen->clashes += atomic_fetch_add(&seen->running[thread], 1);
  cpu_pool_yield();
  seen->runs[task]++;
  atomic_fetch_sub(&seen->running[thread], 1);
}

/* Returns null if each task of each job ran once, with a thread number to itself. */
static void *run_jobs(void *pool) {
  for (uint32_t job = 0; job < 2000; job++) {
    tally seen = {0};
    uint32_t count = job % (MOST_TASKS + 1);
    run_one_job(pool, count, count_run, &seen);
    for (uint32_t task = 0; task < MOST_TASKS; task++)
      if (seen.runs[task] != (task < count) || seen.clashes) return pool;
  }
  return NULL;
}

typedef struct meeting {
  int size;
  atomic_int arrived, rounding_upward;
} meeting;

/* Waits, for some seconds at most, until `size` threads hold a task. */
static void meet(const void *context, uint32_t task, uint32_t thread) {
  (void)task, (void)thread;
  meeting *all = (meeting *)context;
  volatile float tiny = 1e-30f;
  all->rounding_upward += 1 + tiny > 1;
  all->arrived++;
  for (int wait = 0; wait < 20000 && all->arrived < all->size; wait++) usleep(500);
  if (all->arrived < all->size) all->arrived = -THREADS;
}

static bool all_threads_work(cpu_pool *pool) {
  meeting all = {THREADS};
  run_one_job(pool, THREADS, meet, &all);
  return all.arrived == THREADS;
}

static int create_pool(void **state) {
  *state = cpu_pool_create(NULL, THREADS);
  return !*state;
}

static int release_pool(void **state) {
  cpu_pool_release(*state);
  return 0;
}

static void each_task_runs_once(void **state) {
  assert_null(run_jobs(*state));
}

static void callers_share_one_pool(void **state) {
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    assert_int_equal(pthread_create(&callers[i], NULL, run_jobs, *state), 0);
  for (int i = 0; i < CALLERS; i++) {
    void *failure;
    pthread_join(callers[i], &failure);
    assert_null(failure);
  }
}

typedef struct long_run {
  cpu_pool *pool;
  meeting start;
  atomic_bool may_end;
  atomic_int wrong_modes;
} long_run;

static void work_long(const void *context, uint32_t task, uint32_t thread) {
  long_run *run = (long_run *)context;
  meet(&run->start, task, thread);
  for (; !run->may_end; usleep(100)) cpu_pool_yield();
  volatile float tiny = 1e-30f;
  run->wrong_modes += 1 + tiny > 1;
}

static void *run_long(void *run) {
  run_one_job(((long_run *)run)->pool, THREADS, work_long, run);
  return NULL;
}

static void a_second_run_gets_half_the_threads_in_the_middle_of_their_tasks(void **state) {
  long_run first = {*state, {THREADS}};
  pthread_t caller;
  assert_int_equal(pthread_create(&caller, NULL, run_long, &first), 0);
  while (first.start.arrived >= 0 && first.start.arrived < THREADS) usleep(100);
  meeting half = {THREADS / 2};
  fesetround(FE_UPWARD);
  run_one_job(*state, THREADS / 2, meet, &half);
  fesetround(FE_TONEAREST);
  first.may_end = true;
  pthread_join(caller, NULL);
  assert_int_equal(half.arrived, THREADS / 2);
  assert_int_equal(first.wrong_modes, 0);
  assert_true(all_threads_work(*state));
}

static void count_narrow_run(const void *context, uint32_t task, uint32_t thread) {
  ((tally *)context)->clashes += thread >= THREADS / 2;
  count_run(context, task, thread);
}

static void a_narrow_job_keeps_to_its_width(void **state) {
  cpu_team *team = cpu_pool_enter(*state);
  for (int job = 0; job < 200; job++) {
    tally seen = {0};
    cpu_team_run_narrow(team, THREADS / 2, MOST_TASKS, count_narrow_run, &seen);
    assert_int_equal(seen.clashes, 0);
    for (uint32_t task = 0; task < MOST_TASKS; task++) assert_int_equal(seen.runs[task], 1);
  }
  cpu_pool_leave(team);
}

static void workers_take_the_callers_float_mode(void **state) {
  meeting all = {THREADS};
  fesetround(FE_UPWARD);
  run_one_job(*state, THREADS, meet, &all);
  fesetround(FE_TONEAREST);
  assert_int_equal(all.rounding_upward, THREADS);
}

#ifndef _WIN32
static void idle_workers_sleep_and_wake(void **state) {
  assert_true(all_threads_work(*state));
  bool is_idle = false;
  for (int attempt = 0; attempt < 50 && !is_idle; attempt++) {
    clock_t start = clock();
    usleep(50000);
    is_idle = clock() - start < CLOCKS_PER_SEC / 2000;
  }
  assert_true(is_idle);
  assert_true(all_threads_work(*state));
}

static void a_forked_child_gets_workers_of_its_own(void **state) {
#ifdef UNDER_THREAD_SANITIZER
  skip(); /* it ends a child that starts threads */
#endif
  for (int runs_jobs = 0; runs_jobs < 2; runs_jobs++) {
    assert_null(run_jobs(*state));
    pid_t child = fork();
    if (!child) {
      cpu_pool_after_fork(*state);
      bool failed = runs_jobs && (run_jobs(*state) || !all_threads_work(*state));
      cpu_pool_release(*state);
      _exit(failed);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
  }
}

static void cores_follow_the_affinity(void **state) {
  (void)state;
  cpu_set_t allowed, one;
  assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  assert_in_range(machine_usable_cores(), 1, CPU_COUNT(&allowed));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  assert_int_equal(machine_usable_cores(), 1);
  sched_setaffinity(0, sizeof allowed, &allowed);
}
#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_task_runs_once),
      cmocka_unit_test(callers_share_one_pool),
      cmocka_unit_test(a_second_run_gets_half_the_threads_in_the_middle_of_their_tasks),
      cmocka_unit_test(a_narrow_job_keeps_to_its_width),
      cmocka_unit_test(workers_take_the_callers_float_mode),
#ifndef _WIN32
      cmocka_unit_test(idle_workers_sleep_and_wake),
      cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
      cmocka_unit_test(cores_follow_the_affinity),
#endif
  };
  return cmocka_run_group_tests(tests, create_pool, release_pool);
}
