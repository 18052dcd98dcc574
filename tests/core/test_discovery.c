/* Finding and reading manifests, and loading only what is needed. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/core/support.h"

static arena pool;
static char *root;

#define FORMAT(...) arena_format(&pool, __VA_ARGS__)

/* Each test works in an empty folder, with no provider in the environment. */
static int enter_folder(void **state) {
  (void)state;
  const char *made = mkdtemp(FORMAT("%s/discovery-XXXXXX", SCRATCH_FOLDER));
  if (!made || file_resolve(&pool, made, (const char **)&root)) return 1;
  static const char *const variables[] = {"XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME",
                                          "XDG_DATA_DIRS"};
  for (size_t i = 0; i < COUNT_OF(variables); i++)
    setenv(variables[i], FORMAT("%s/%s", root, variables[i]), 1);
  unsetenv("PORTML_ADD_PROVIDER_PATH");
  setenv("PORTML_PROVIDER_PATH", root, 1);
  return chdir(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind,
                        struct FTW *position) {
  (void)status;
  (void)kind;
  (void)position;
  return remove(path);
}

static int leave_folder(void **state) {
  int failed =
      release_kept(state) || chdir("/") || nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  arena_release(&pool);
  return failed;
}

static void write_file(const char *folder, const char *name, const char *contents) {
  assert_int_equal(file_make_folders(folder), 0);
  assert_int_equal(
      file_replace(FORMAT("%s/%s", folder, name), 1, &(file_mapping){contents, strlen(contents)}),
      0);
}

static const char *manifest(const char *name, const char *library, const char *more) {
  return FORMAT("{\"format_version\": 1, \"abi_version\": \"1.0\", \"name\": "
                "\"%s\",\n\"library_path\": \"%s\"%s}",
                name, library, more);
}

static pml_instance *new_instance(void) {
  pml_instance *instance;
  assert_ok(pml_instance_create(
      &(pml_instance_desc){sizeof(pml_instance_desc), 0, &counting_allocator}, &instance));
  return keep(instance);
}

static pml_provider_info provider_named(pml_instance *instance, const char *name) {
  pml_provider_info info = {sizeof info, .name = ""};
  for (uint32_t i = 0; strcmp(info.name, name) != 0; i++)
    assert_ok(pml_instance_get_provider(instance, i, &info));
  return info;
}

static pml_status load(pml_instance *instance, const char *name) {
  return pml_instance_get_adapter(instance, name, 0, &(pml_adapter_info){sizeof(pml_adapter_info)});
}

static void bad_manifests_hide_no_good_one(void **state) {
  (void)state;
  write_file(".", "a.json", "[]");
  write_file(".", "b.json", "");
  write_file(".", "c.json", "{}");
  assert_int_equal(symlink("nowhere", "d.json"), 0);
  write_file(".", "e.json", manifest("accelerator", ACCELERATOR_LIBRARY, ""));
  pml_instance *instance = new_instance();
  for (uint32_t i = 0; i < 4; i++)
    assert_contains(pml_instance_diagnostic(instance, i), FORMAT("%s/%c.json", root, 'a' + i));
  assert_null(pml_instance_diagnostic(instance, 4));
  assert_ok(load(instance, "accelerator"));
}

static void a_bad_manifest_is_told_what_is_wrong(void **state) {
  (void)state;
  enum { TOO_LARGE = (1 << 20) + 1 };
  const struct {
    const char *text, *cause;
  } cases[] = {
      {manifest("x", "x", ",\n  \"priority\": oops"), "m.json: line 3, column 15"},
      {manifest("X", "x", ""), "lower-case"},
      {manifest("x", "", ""), "\"library_path\" is empty"},
      {manifest("x", "x", ", \"priority\": 1.5"), "\"priority\" must be a 32-bit integer"},
      {manifest("x", "x", ", \"priority\": 1e30"), "\"priority\" must be a 32-bit integer"},
      {manifest("x", "x", ", \"pointer_bits\": 16"), "16-bit"},
      {manifest("x", "x", ", \"device_kind\": \"fast\""), "\"fast\""},
      {manifest("x", "x", ", \"data_types\": \"float32\""), "\"data_types\" must be an array"},
      {manifest("x", "x", ", \"operators\": {\"Add\": [1]}"), "\"Add\" must be an array"},
      {"{\"format_version\": 2}", "format_version is 2"},
      {"{\"format_version\": 1, \"abi_version\": \"2.0\"}", "provider ABI 2.0"},
      {"{\"format_version\": 1, \"abi_version\": \"1\"}", "MAJOR.MINOR"},
      {memset(arena_allocate(&pool, 1001, 1), '[', 1000), "nested more than 64"},
      {memset(arena_allocate(&pool, TOO_LARGE + 1, 1), ' ', TOO_LARGE), "the limit is 1048576"},
  };
  pml_instance *instance = new_instance();
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    write_file(".", "m.json", cases[i].text);
    assert_int_not_equal(pml_instance_add_manifest(instance, "m.json"), PML_OK);
    assert_contains(pml_error_message(), cases[i].cause);
  }
  assert_fails(pml_instance_add_manifest(instance, "absent.json"), PML_ERROR_NOT_FOUND,
               "absent.json");
}

static void a_manifest_loads_however_it_was_saved(void **state) {
  (void)state;
  const char *claims = ",\r\n\"future\": [{}], \"operators\": {\"Add\": [\"float32\", \"float8\"], "
                       "\"Teleport\": []}\r\n";
  write_file(".", "Vendor.JSON",
             FORMAT("\xef\xbb\xbf%s\r\n", manifest("accelerator", ACCELERATOR_LIBRARY, claims)));
  pml_instance *instance = new_instance();
  pml_data_types types;
  assert_ok(pml_instance_get_claim(instance, "accelerator", PML_OPERATOR_ELEMENT_WISE_ADD, &types));
  assert_int_equal(types, PML_TYPE_BIT(PML_FLOAT32));
  assert_ok(pml_instance_get_claim(instance, "accelerator", PML_OPERATOR_GEMM, &types));
  assert_int_equal(types, 0);
  assert_ok(load(instance, "accelerator"));
}

static void copy_library(const char *path, const char *folder) {
  file_mapping bytes;
  assert_int_equal(file_map(path, UINT64_MAX, &bytes), 0);
  assert_int_equal(file_replace(FORMAT("%s%s", folder, strrchr(path, '/')), 1, &bytes), 0);
  file_unmap(&bytes);
}

static void a_library_is_found_beside_its_manifest(void **state) {
  (void)state;
  write_file("测试 x", "m.json",
             manifest("tutorial", FORMAT(".%s", strrchr(UNRULY_LIBRARY, '/')), ""));
  copy_library(UNRULY_LIBRARY, "测试 x");
  setenv("PORTML_PROVIDER_PATH", "测试 x/", 1);
  assert_fails(load(new_instance(), "tutorial"), PML_ERROR_PROVIDER,
               strrchr(SIBLING_LIBRARY, '/') + 1);
  copy_library(SIBLING_LIBRARY, "测试 x");
  pml_instance *instance = new_instance();
  assert_int_equal(chdir("/"), 0);
  assert_ok(load(instance, "tutorial"));
}

static void folders_are_searched_in_order(void **state) {
  (void)state;
  const char *folders[] = {"added", "XDG_CONFIG_HOME/portml/providers.d",
                           "XDG_CONFIG_DIRS/portml/providers.d", "XDG_DATA_HOME/portml/providers.d",
                           "XDG_DATA_DIRS/portml/providers.d"};
  write_file("replacement", "m.json", manifest("x", "x", ""));
  setenv("PORTML_ADD_PROVIDER_PATH", "added", 1);
  unsetenv("PORTML_PROVIDER_PATH");
  for (size_t i = COUNT_OF(folders); i--;) {
    write_file(folders[i], "m.json", manifest("x", "x", ""));
    assert_string_equal(provider_named(new_instance(), "x").manifest_path,
                        FORMAT("%s/%s/m.json", root, folders[i]));
  }
  assert_ok(load(new_instance(), "cpu"));
  setenv("PORTML_PROVIDER_PATH", "replacement", 1);
  pml_instance *instance = new_instance();
  assert_contains(provider_named(instance, "x").manifest_path, "replacement");
  assert_null(pml_instance_search_folder(instance, 1));
}

static void the_working_directory_is_never_searched(void **state) {
  (void)state;
  write_file(".", "m.json", manifest("x", "x", ""));
  write_file("portml/providers.d", "m.json", manifest("x", "x", ""));
  setenv("XDG_DATA_DIRS", ".::", 1);
  setenv("PORTML_ADD_PROVIDER_PATH", "::", 1);
  unsetenv("PORTML_PROVIDER_PATH");
  assert_fails(load(new_instance(), "x"), PML_ERROR_NOT_FOUND, "no provider named 'x'");
}

static void having_no_provider_says_where_it_looked(void **state) {
  (void)state;
  pml_device *device;
  assert_fails(pml_device_create(new_instance(), NULL, &device), PML_ERROR_NOT_FOUND,
               FORMAT("found no provider; looked in %s", root));
}

static void a_plugin_that_its_manifest_rules_out_is_never_loaded(void **state) {
  (void)state;
  write_file(".", "cpu.json", manifest("cpu", CPU_LIBRARY, ", \"device_kind\": \"cpu\""));
  write_file(".", "m.json",
             manifest("accelerator", ACCELERATOR_LIBRARY, ", \"data_types\": [\"float32\"]"));
  pml_instance *instance = new_instance();
  const pml_device_desc descs[] = {
      {sizeof *descs, .required_data_types = PML_TYPE_BIT(PML_FLOAT16)},
      {sizeof *descs, 0, "cpu,accelerator"}};
  for (size_t i = 0; i < COUNT_OF(descs); i++) {
    pml_device *device;
    assert_ok(pml_device_create(instance, &descs[i], &device));
    pml_builder *builder = new_builder(keep(device));
    pml_builder_output(builder, "y",
                       pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU,
                                         pml_builder_input(builder, "x", PML_FLOAT16, SIZES(2))));
    pml_compiled_operator *compiled;
    assert_ok(pml_device_compile_placed_graph(device, pml_graph_get_desc(finish(builder)), 0,
                                              &(uint32_t){(uint32_t)i}, &compiled));
    keep(compiled);
    assert_false(provider_named(instance, "accelerator").loaded);
  }
  assert_true(provider_named(instance, "cpu").loaded);
}

static void libraries_that_are_no_such_plugin_are_refused(void **state) {
  (void)state;
  write_file(".", "a.json", manifest("absent", "./absent.so", ""));
  write_file(".", "b.json", manifest("plain", SIBLING_LIBRARY, ""));
  write_file(".", "c.json", manifest("misnamed", ACCELERATOR_LIBRARY, ""));
  pml_instance *instance = new_instance();
  assert_fails(load(instance, "absent"), PML_ERROR_PROVIDER, "absent.so");
  assert_fails(load(instance, "plain"), PML_ERROR_PROVIDER, "does not export pml_provider_main");
  assert_fails(load(instance, "misnamed"), PML_ERROR_PROVIDER, "calls itself 'accelerator'");
}

static void a_probe_keeps_an_unruly_plugin_out(void **state) {
  (void)state;
  const uint64_t patient = 60000000000, brief = 100000000;
  const struct {
    const char *behaviour;
    uint64_t timeout_ns;
    pml_status status;
    const char *cause;
  } cases[] = {{"crash", patient, PML_ERROR_PROVIDER, "it crashed"},
               {"exit", patient, PML_ERROR_PROVIDER, "ended the process with status 3"},
               {"refuse", patient, PML_ERROR_PROVIDER, "no licence"},
               {"lack", patient, PML_ERROR_UNSUPPORTED, "no driver"},
               {"hang", brief, PML_ERROR_TIMEOUT, "within 0.1 seconds"}};
  write_file(".", "m.json", manifest("tutorial", UNRULY_LIBRARY, ""));
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    setenv("UNRULY_BEHAVIOUR", cases[i].behaviour, 1);
    pml_instance *instance = new_instance();
    assert_fails(pml_instance_probe_provider(instance, "tutorial", cases[i].timeout_ns),
                 cases[i].status, cases[i].cause);
    assert_fails(load(instance, "tutorial"), cases[i].status, cases[i].cause);
    assert_contains(pml_instance_diagnostic(instance, 0), "m.json");
  }
  unsetenv("UNRULY_BEHAVIOUR");
  pml_instance *instance = new_instance();
  assert_ok(pml_instance_probe_provider(instance, "tutorial", patient));
  assert_false(provider_named(instance, "tutorial").loaded);
}

#define IN_FOLDER(function) cmocka_unit_test_setup_teardown(function, enter_folder, leave_folder)

int main(void) {
  const struct CMUnitTest tests[] = {
      IN_FOLDER(bad_manifests_hide_no_good_one),
      IN_FOLDER(a_bad_manifest_is_told_what_is_wrong),
      IN_FOLDER(a_manifest_loads_however_it_was_saved),
      IN_FOLDER(a_library_is_found_beside_its_manifest),
      IN_FOLDER(folders_are_searched_in_order),
      IN_FOLDER(the_working_directory_is_never_searched),
      IN_FOLDER(having_no_provider_says_where_it_looked),
      IN_FOLDER(a_plugin_that_its_manifest_rules_out_is_never_loaded),
      IN_FOLDER(libraries_that_are_no_such_plugin_are_refused),
      IN_FOLDER(a_probe_keeps_an_unruly_plugin_out),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
