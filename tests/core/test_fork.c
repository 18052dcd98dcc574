/* Forked children, with the example accelerator as a vendor's plugin that knows nothing of fork. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/try.h"
#include "tests/core/diamond.h"
#include "tests/core/support.h"

enum { FORKS = 20, SECONDS_THAT_MEAN_A_HANG = 60 };

/* An assertion in a child would go on to the next test there. */
static void assert_in_child(bool (*check)(void *), void *argument) {
  pid_t child = fork();
  if (!child) {
    alarm(SECONDS_THAT_MEAN_A_HANG);
    _exit(!check(argument));
  }
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}

static pml_status run(pml_session *session) {
  float y[2] = {0};
  TRY(pml_session_run(session, (const void *[]){diamond_input}, (void *[]){y}));
  return y[0] == diamond_output[0] && y[1] == diamond_output[1] ? PML_OK : PML_ERROR_PROVIDER;
}

static pml_status open_session(const char *providers, pml_session **out_session) {
  pml_instance *instance = NULL;
  pml_device *device = NULL;
  pml_builder *builder = NULL;
  pml_graph *graph = NULL;
  *out_session = NULL;
  pml_status status = pml_instance_create(NULL, &instance);
  if (status == PML_OK) status = pml_instance_register_provider(instance, accelerator_main);
  if (status == PML_OK) status = pml_instance_register_provider(instance, tutorial_main);
  if (status == PML_OK)
    status = pml_device_create(instance, &(pml_device_desc){sizeof(pml_device_desc), 0, providers},
                               &device);
  if (status == PML_OK) status = pml_device_create_builder(device, &builder);
  if (status == PML_OK) add_diamond(builder);
  if (status == PML_OK) status = pml_builder_finish(builder, &graph);
  if (status == PML_OK) status = pml_session_create(graph, 0, NULL, out_session);
  void *made[] = {instance, device, builder, graph};
  for (size_t i = 0; i < COUNT_OF(made); i++) pml_release(made[i]);
  return status;
}

static pml_status open_and_run(const char *providers) {
  pml_session *session;
  TRY(open_session(providers, &session));
  pml_status status = run(session);
  pml_release(session);
  return status;
}

static bool names_fork(pml_status status, pml_status expected) {
  return status == expected && strstr(pml_error_message(), "fork");
}

static bool opens_the_accelerator(void *unused) {
  (void)unused;
  return open_and_run("accelerator") == PML_OK;
}

/* It must be the first test. */
static void a_child_may_be_the_first_to_start_a_driver(void **state) {
  (void)state;
  assert_ok(open_and_run("cpu"));
  assert_in_child(opens_the_accelerator, NULL);
}

static bool finds_the_accelerator_lost(void *session) {
  bool is_refused = names_fork(run(session), PML_ERROR_DEVICE_REMOVED);
  pml_release(session);
  return is_refused && names_fork(open_and_run("accelerator"), PML_ERROR_UNSUPPORTED) &&
         open_and_run(NULL) == PML_OK;
}

static bool finds_its_part_lost(void *session) {
  bool is_refused = names_fork(run(session), PML_ERROR_UNSUPPORTED);
  pml_release(session);
  return is_refused && open_and_run("tutorial,accelerator") == PML_OK;
}

static void a_queue_provider_is_lost_to_the_child(void **state) {
  pml_session *session;
  assert_ok(open_session(*state, &session));
  assert_ok(run(keep(session)));
  bool is_first = !strcmp(*state, "accelerator");
  assert_in_child(is_first ? finds_the_accelerator_lost : finds_its_part_lost, session);
  assert_ok(run(session));
}

typedef struct bustle {
  const char *providers;
  pml_session *session;
  atomic_bool stopping;
  pml_status status;
} bustle;

static pml_status do_some_of_everything(const bustle *work) {
  TRY(run(work->session));
  TRY(pml_object_set_name(work->session, "busy"));
  return open_and_run(work->providers);
}

static void *stay_busy(void *argument) {
  bustle *work = argument;
  while (!work->stopping && work->status == PML_OK) work->status = do_some_of_everything(work);
  return NULL;
}

static bool goes_on(void *argument) {
  bustle *work = argument;
  bool works = do_some_of_everything(work) == PML_OK;
  pml_release(work->session);
  return works;
}

static void a_host_provider_survives_a_fork_at_any_moment(void **state) {
#ifdef UNDER_SANITIZER
  skip(); /* its own allocator can stay locked in the child */
#endif
  static bustle work;
  work = (bustle){*state};
  assert_ok(open_session(work.providers, &work.session));
  keep(work.session);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, stay_busy, &work), 0);
  for (int i = 0; i < FORKS; i++) assert_in_child(goes_on, &work);
  work.stopping = true;
  pthread_join(thread, NULL);
  assert_ok(work.status);
}

static atomic_bool is_starting, has_started;

/* As a driver may: it takes seconds, and runs a helper program. */
static pml_status start_slowly(const pml_host *host, void **out_provider) {
  (void)host;
  *out_provider = NULL;
  is_starting = true;
  sleep(3);
  pid_t helper = fork();
  if (!helper) _exit(0);
  has_started = waitpid(helper, NULL, 0) == helper;
  return PML_OK;
}

static pml_status slow_main(const pml_host *host, const pml_provider **out_table) {
  static pml_provider table;
  TRY(tutorial_main(host, out_table));
  table = **out_table;
  table.create = start_slowly;
  *out_table = &table;
  return PML_OK;
}

static void *open_slow_device(void *instance) {
  pml_device *device = NULL;
  pml_device_create(instance, &(pml_device_desc){sizeof(pml_device_desc), 0, "tutorial"}, &device);
  return device;
}

static bool finds_it_started(void *unused) {
  (void)unused;
  return has_started;
}

static void a_fork_waits_for_a_slow_driver_that_forks_too(void **state) {
  (void)state;
  pml_instance *instance;
  assert_ok(pml_instance_create(NULL, &instance));
  assert_ok(pml_instance_register_provider(keep(instance), slow_main));
  pthread_t thread;
  void *device;
  assert_int_equal(pthread_create(&thread, NULL, open_slow_device, instance), 0);
  while (!is_starting) sched_yield();
  assert_in_child(finds_it_started, NULL);
  pthread_join(thread, &device);
  assert_non_null(keep(device));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_child_may_be_the_first_to_start_a_driver),
      TEST_ON("accelerator", a_queue_provider_is_lost_to_the_child),
      TEST_ON("tutorial,accelerator", a_queue_provider_is_lost_to_the_child),
      TEST_ON("cpu", a_host_provider_survives_a_fork_at_any_moment),
      TEST_ON("tutorial", a_host_provider_survives_a_fork_at_any_moment),
      TEST(a_fork_waits_for_a_slow_driver_that_forks_too),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
