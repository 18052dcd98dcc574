/* Providers and applications built against other versions of the headers, and the order of
 * adapters. */
#include "tests/core/support.h"

static struct longer_table {
  pml_provider known;
  void (*future_entries[4])(void);
} table;

static pml_status table_main(const pml_host *host, const pml_provider **out_provider) {
  (void)host;
  *out_provider = &table.known;
  return PML_OK;
}

/* The tutorial's table under another name, to be changed and then registered. */
static pml_provider *new_table_named(const char *name) {
  const pml_provider *tutorial;
  assert_ok(tutorial_main(NULL, &tutorial));
  memset(&table, 0xff, sizeof table);
  table.known = *tutorial;
  table.known.name = name;
  return &table.known;
}

static pml_status create_device(pml_instance *instance, pml_device_desc desc,
                                pml_device **out_device) {
  desc.struct_size = sizeof desc;
  pml_status status = pml_device_create(instance, &desc, out_device);
  keep(*out_device);
  return status;
}

static void assert_table_works(void) {
  pml_instance *instance;
  pml_device *device;
  assert_ok(create_instance(&instance));
  assert_ok(pml_instance_register_provider(instance, table_main));
  assert_ok(
      create_device(instance, (pml_device_desc){0, PML_DEVICE_NO_FALLBACK, "skewed"}, &device));
  pml_compiled_operator *add = compile_add(device, 2, 0, 0);
  pml_binding_table *bindings = initialize(add, NULL, 0, NULL);
  pml_buffer *data = buffer_of(device, FLOATS(1, 2));
  assert_ok(bind_inputs(bindings, BUFFERS(data, data)));
  assert_ok(bind_outputs(bindings, BUFFERS(data)));
  assert_ok(dispatch(add, bindings));
  assert_holds(data, FLOATS(2, 4));
}

static void longer_shorter_and_sparser_tables_work(void **state) {
  (void)state;
  new_table_named("skewed")->struct_size = sizeof table;
  table.known.abi_version = PML_PROVIDER_ABI_VERSION + 3;
  assert_table_works();
  const size_t shortest = offsetof(pml_provider, release_executable);
  new_table_named("skewed")->struct_size = shortest;
  memset((char *)&table + shortest, 0xff, sizeof table - shortest);
  assert_table_works();
  new_table_named("skewed")->operator_data_types = NULL;
  assert_table_works();
}

static pml_execution_flags flags_seen;

static pml_status note_flags(const pml_context *context, const pml_operator_desc *desc,
                             pml_execution_flags flags) {
  (void)context;
  (void)desc;
  flags_seen |= flags;
  return PML_OK;
}

static void a_plugin_before_1_2_meets_neither_bfloat16_nor_reduced_precision(void **state) {
  (void)state;
  for (uint32_t minor = 1; minor <= 2; minor++) {
    new_table_named("skewed")->abi_version = PML_MAKE_ABI_VERSION(1, minor);
    table.known.data_types |= PML_TYPE_BIT(PML_BFLOAT16);
    table.known.supports = note_flags;
    pml_instance *instance;
    pml_device *device;
    assert_ok(create_instance(&instance));
    assert_ok(pml_instance_register_provider(instance, table_main));
    assert_ok(
        create_device(instance, (pml_device_desc){0, PML_DEVICE_NO_FALLBACK, "skewed"}, &device));
    flags_seen = 0;
    compile_add(device, 2, 0, PML_EXECUTION_ALLOW_REDUCED_PRECISION);
    assert_int_equal(flags_seen, minor == 2 ? PML_EXECUTION_ALLOW_REDUCED_PRECISION : 0);
    pml_bool offered;
    assert_ok(pml_device_check_feature_support(
        device, PML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, sizeof(pml_data_type),
        &(pml_data_type){PML_BFLOAT16}, sizeof offered, &offered));
    assert_int_equal(offered, minor == 2);
  }
}

static void unusable_tables_are_refused_with_a_reason(void **state) {
  (void)state;
  pml_instance *instance;
  assert_ok(create_instance(&instance));
  new_table_named("skewed")->compile = NULL;
  assert_fails(pml_instance_register_provider(instance, table_main), PML_ERROR_PROVIDER,
               "required entry compile");
  new_table_named("skewed")->struct_size = offsetof(pml_provider, execute);
  assert_fails(pml_instance_register_provider(instance, table_main), PML_ERROR_PROVIDER,
               "required entry execute");
  new_table_named("skewed")->abi_version = PML_MAKE_ABI_VERSION(2, 0);
  assert_fails(pml_instance_register_provider(instance, table_main), PML_ERROR_UNSUPPORTED,
               "provider ABI 2.0");
  new_table_named("Not A Name");
  assert_fails(pml_instance_register_provider(instance, table_main), PML_ERROR_INVALID_ARGUMENT,
               "lower-case");
}

static void an_application_s_structs_may_be_shorter_or_longer(void **state) {
  (void)state;
  pml_device *device = open_device("cpu", 0);
  struct {
    pml_adapter_info known;
    uint64_t future;
  } info = {{offsetof(pml_adapter_info, name), .name = "untouched"}, 7};
  assert_ok(pml_device_get_adapter(device, 0, &info.known));
  assert_string_equal(info.known.provider, "cpu");
  assert_string_equal(info.known.name, "untouched");
  info.known.struct_size = sizeof info;
  assert_ok(pml_device_get_adapter(device, 0, &info.known));
  assert_int_equal(info.future, 0);
  info.known.struct_size = 0;
  assert_fails(pml_device_get_adapter(device, 0, &info.known), PML_ERROR_INVALID_ARGUMENT,
               "struct_size");
}

static void a_desc_that_sets_an_unknown_field_is_refused(void **state) {
  (void)state;
  pml_instance *instance;
  pml_device *device;
  assert_ok(create_instance(&instance));
  struct {
    pml_device_desc known;
    uint64_t future;
  } desc = {{sizeof desc, .providers = "tutorial"}, 0};
  assert_ok(pml_device_create(instance, &desc.known, &device));
  keep(device);
  desc.future = 1;
  assert_fails(pml_device_create(instance, &desc.known, &device), PML_ERROR_UNSUPPORTED,
               "does not know");
}

static pml_status fail_to_list(const pml_context *context, uint32_t index,
                               pml_device_info *out_info) {
  (void)context;
  (void)index;
  (void)out_info;
  return pml_fail(PML_ERROR_PROVIDER, "the driver is missing");
}

static pml_status list_a_software_device(const pml_context *context, uint32_t index,
                                         pml_device_info *out_info) {
  (void)context;
  out_info->kind = PML_DEVICE_KIND_SOFTWARE;
  return index ? PML_ERROR_NOT_FOUND : PML_OK;
}

static pml_instance *instance_with_tutorial_and_table(void) {
  pml_instance *instance;
  assert_ok(pml_instance_create(
      &(pml_instance_desc){sizeof(pml_instance_desc), PML_INSTANCE_NO_SEARCH}, &instance));
  assert_ok(pml_instance_register_provider(instance, table_main));
  assert_ok(pml_instance_register_provider(instance, tutorial_main));
  return keep(instance);
}

static const char *first_provider(pml_instance *instance) {
  pml_device *device;
  pml_adapter_info info = {sizeof info};
  assert_ok(create_device(instance, (pml_device_desc){0}, &device));
  assert_ok(pml_device_get_adapter(device, 0, &info));
  return info.provider;
}

static void a_failing_provider_hides_no_other(void **state) {
  (void)state;
  for (int priority = -9; priority <= 9; priority += 18) {
    new_table_named("broken")->priority = priority;
    table.known.describe_device = fail_to_list;
    pml_instance *instance = instance_with_tutorial_and_table();
    pml_adapter_info info = {sizeof info};
    pml_device *device;
    assert_string_equal(first_provider(instance), "tutorial");
    assert_fails(pml_instance_get_adapter(instance, "broken", 0, &info), PML_ERROR_PROVIDER,
                 "the driver is missing");
    assert_fails(create_device(instance, (pml_device_desc){.providers = "broken"}, &device),
                 PML_ERROR_PROVIDER, "the driver is missing");
  }
}

static void adapters_are_ordered_by_their_real_kind_and_then_priority(void **state) {
  (void)state;
  new_table_named("rival")->priority = 9;
  assert_string_equal(first_provider(instance_with_tutorial_and_table()), "rival");
  new_table_named("rival")->priority = -9;
  assert_string_equal(first_provider(instance_with_tutorial_and_table()), "tutorial");
  table.known.device_kind = PML_DEVICE_KIND_GPU;
  assert_string_equal(first_provider(instance_with_tutorial_and_table()), "rival");
  table.known.describe_device = list_a_software_device;
  assert_string_equal(first_provider(instance_with_tutorial_and_table()), "tutorial");
}

static void bad_requests_for_a_device_name_their_cause(void **state) {
  (void)state;
  pml_instance *instance;
  assert_ok(create_instance(&instance));
  const struct {
    pml_device_desc desc;
    pml_status status;
    const char *cause;
  } cases[] = {
      {{.providers = "absent"}, PML_ERROR_NOT_FOUND, "no provider named 'absent'"},
      {{.providers = "tutorial:3"}, PML_ERROR_NOT_FOUND, "no device 3"},
      {{.providers = "cpu,tutorial:3"}, PML_ERROR_NOT_FOUND, "no device 3"},
      {{.providers = "cpu,,"}, PML_ERROR_INVALID_ARGUMENT, "NAME[:INDEX]"},
      {{.minimum_feature_level = 0x7000}, PML_ERROR_UNSUPPORTED, "0x7000"},
      {{.providers = "accelerator", .option_count = 1, &(pml_option){"accelerator", "turbo", "1"}},
       PML_ERROR_INVALID_ARGUMENT,
       "no option 'turbo'"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    pml_device *device;
    assert_fails(create_device(instance, cases[i].desc, &device), cases[i].status, cases[i].cause);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(longer_shorter_and_sparser_tables_work),
      TEST(a_plugin_before_1_2_meets_neither_bfloat16_nor_reduced_precision),
      TEST(unusable_tables_are_refused_with_a_reason),
      TEST(an_application_s_structs_may_be_shorter_or_longer),
      TEST(a_desc_that_sets_an_unknown_field_is_refused),
      TEST(a_failing_provider_hides_no_other),
      TEST(adapters_are_ordered_by_their_real_kind_and_then_priority),
      TEST(bad_requests_for_a_device_name_their_cause),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
