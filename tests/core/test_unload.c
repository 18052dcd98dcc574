/* Loads the core as a plugin host would, runs a graph, and unloads it. Nothing here links it. */
#include <dlfcn.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/support/check.h"

static void *core;

#define CALL(name, ...) ((__typeof__(&(name)))dlsym(core, #name))(__VA_ARGS__)

static uint32_t count_entries(const char *folder) {
  arena pool = {0};
  file_entries entries;
  assert_int_equal(file_list_folder(&pool, folder, &entries), 0);
  arena_release(&pool);
  return entries.count;
}

/* Large enough to wake the CPU provider's threads. */
static void run_relu(void) {
  enum { COUNT = 1 << 18 };
  static float x[COUNT] = {-1, 2}, y[COUNT];
  const pml_device_desc desc = {sizeof desc, 0, "cpu", .option_count = 1,
                                &(pml_option){"cpu", "threads", "3"}};
  pml_instance *instance;
  pml_device *device;
  pml_builder *builder;
  pml_graph *graph;
  pml_session *session;
  assert_int_equal(CALL(pml_instance_create, NULL, &instance), PML_OK);
  assert_int_equal(CALL(pml_device_create, instance, &desc, &device), PML_OK);
  assert_int_equal(CALL(pml_device_create_builder, device, &builder), PML_OK);
  pml_value input = CALL(pml_builder_input, builder, "x", PML_FLOAT32, 1, (uint32_t[]){COUNT});
  CALL(pml_builder_output, builder, "y",
       CALL(pml_builder_unary, builder, PML_OPERATOR_ACTIVATION_RELU, input));
  assert_int_equal(CALL(pml_builder_finish, builder, &graph), PML_OK);
  assert_int_equal(CALL(pml_session_create, graph, 0, NULL, &session), PML_OK);
  y[1] = 0;
  assert_int_equal(CALL(pml_session_run, session, (const void *[]){x}, (void *[]){y}), PML_OK);
  assert_true(y[0] == 0 && y[1] == 2);
  void *objects[] = {instance, device, builder, graph, session};
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) CALL(pml_release, objects[i]);
}

static void the_core_unloads_a_hundred_times(void **state) {
  (void)state;
  uint32_t threads = count_entries("/proc/self/task"), files = count_entries("/proc/self/fd");
  for (int i = 0; i < 100; i++) {
    assert_non_null(core = dlopen(CORE_LIBRARY, RTLD_NOW));
    run_relu();
    assert_int_equal(dlclose(core), 0);
    assert_null(dlopen(CORE_LIBRARY, RTLD_NOW | RTLD_NOLOAD));
    assert_null(dlopen(CPU_LIBRARY, RTLD_NOW | RTLD_NOLOAD));
  }
  /* The kernel may list a joined thread for a moment longer. */
  for (int i = 0; i < 1000 && count_entries("/proc/self/task") != threads; i++) usleep(1000);
  assert_int_equal(count_entries("/proc/self/task"), threads);
  assert_int_equal(count_entries("/proc/self/fd"), files);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_core_unloads_a_hundred_times)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
