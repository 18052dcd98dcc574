/* A provider's own operator through the C API, and the partitions that it saves. */
#include "tests/core/support.h"

pml_status sparse_main(const pml_host *host, const pml_provider **out_provider);

static const pml_provider *sparse;
static int compilations;

static pml_status count_and_compile(const pml_context *context, const pml_partition *partition,
                                    pml_executable_info *out_info) {
  compilations++;
  return sparse->compile(context, partition, out_info);
}

static pml_status counted_main(const pml_host *host, const pml_provider **out_provider) {
  static pml_provider table;
  sparse_main(host, &sparse);
  table = *sparse;
  table.compile = count_and_compile;
  *out_provider = &table;
  return PML_OK;
}

#define CHECKED(call)                                                                              \
  do {                                                                                             \
    pml_status status = (call);                                                                    \
    if (status != PML_OK) return status;                                                           \
  } while (0)

/* It has no cache on disk. */
static pml_status open_sparse(pml_device **out_device) {
  const pml_instance_desc settings = {sizeof settings, PML_INSTANCE_NO_SEARCH, &counting_allocator};
  const pml_device_desc desc = {sizeof desc, PML_DEVICE_NO_FALLBACK, "sparse", .option_count = 1,
                                &(pml_option){NULL, "partition_cache", ""}};
  pml_instance *instance;
  CHECKED(pml_instance_create(&settings, &instance));
  CHECKED(pml_instance_register_provider(keep(instance), counted_main));
  CHECKED(pml_device_create(instance, &desc, out_device));
  keep(*out_device);
  return PML_OK;
}

/* Multiplies [1, 2] by [[weight, 0.25], [3, 4]], without the 0.25, in a graph that went through
 * JSON. */
static pml_status multiply(pml_device *device, float weight, pml_blob **out_saved) {
  const pml_custom_attribute threshold = {"threshold", PML_ATTRIBUTE_REALS, 1, &(float){0.5f}};
  const pml_custom_desc desc = {.domain = "com.example", "SparseGemm", 1, 1, &threshold};
  pml_builder *builder;
  pml_graph *graph;
  pml_blob *json;
  pml_session *session;
  CHECKED(pml_device_create_builder(device, &builder));
  pml_value inputs[] = {pml_builder_input(keep(builder), "x", PML_FLOAT32, SIZES(2)), 0};
  inputs[1] =
      pml_builder_constant(builder, PML_FLOAT32, SIZES(2, 2), (float[]){weight, 0.25f, 3, 4});
  pml_operator_desc node = {PML_OPERATOR_CUSTOM, &desc};
  pml_builder_output(builder, "y", pml_builder_add_node(builder, NULL, &node, 2, inputs, 0, NULL));
  CHECKED(pml_builder_finish(builder, &graph));
  CHECKED(pml_graph_to_json(keep(graph), &json));
  keep(json);
  CHECKED(pml_graph_from_json(device, pml_blob_text(json), pml_blob_size(json), &graph));
  CHECKED(pml_session_create(keep(graph), 0, NULL, &session));
  float y[2];
  CHECKED(pml_session_run(keep(session), (const void *[]){(float[]){1, 2}}, (void *[]){y}));
  assert_floats(y, FLOATS(weight + 6, 8));
  CHECKED(pml_compiled_operator_save(pml_session_get_compiled_operator(session), out_saved));
  keep(*out_saved);
  return PML_OK;
}

static pml_device *fresh_device(void) {
  pml_device *device = NULL;
  assert_ok(open_sparse(&device));
  return device;
}

static bool compiles(pml_device *device, float weight) {
  int before = compilations;
  assert_ok(multiply(device, weight, &(pml_blob *){0}));
  return compilations > before;
}

static size_t save_into(char *bytes, float weight) {
  pml_blob *saved = NULL;
  assert_ok(multiply(fresh_device(), weight, &saved));
  memcpy(bytes, pml_blob_text(saved), pml_blob_size(saved));
  return pml_blob_size(saved);
}

static void joined_blobs_stand_in_for_their_own_partitions(void **state) {
  (void)state;
  char bytes[1024];
  size_t size = save_into(bytes, 1);
  size += save_into(bytes + size, 2);
  pml_device *device = fresh_device();
  assert_ok(pml_device_add_saved(device, NULL, 0));
  assert_ok(pml_device_add_saved(device, bytes, size));
  memset(bytes, 0, size);
  assert_false(compiles(device, 1));
  assert_false(compiles(device, 2));
  assert_true(compiles(device, 3));
}

/* A record of another version is passed over. */
static void no_damaged_blob_is_used(void **state) {
  (void)state;
  enum { VERSION_START = 4, VERSION_END = 8 };
  char bytes[512];
  size_t size = save_into(bytes, 1);
  pml_device *device = fresh_device();
  for (size_t at = 0; at < size; at++) {
    if (at)
      assert_fails(pml_device_add_saved(device, bytes, at), PML_ERROR_INVALID_ARGUMENT,
                   "cut short");
    bytes[at] ^= 2;
    assert_int_equal(pml_device_add_saved(device, bytes, size),
                     at >= VERSION_START && at < VERSION_END ? PML_OK : PML_ERROR_INVALID_ARGUMENT);
    bytes[at] ^= 2;
  }
  assert_true(compiles(device, 1));
}

static pml_status save_and_restore(void) {
  pml_device *device = NULL;
  pml_blob *saved = NULL;
  CHECKED(open_sparse(&device));
  CHECKED(multiply(device, 1, &saved));
  CHECKED(pml_device_add_saved(device, pml_blob_text(saved), pml_blob_size(saved)));
  return multiply(device, 1, &saved);
}

static void any_allocation_may_fail(void **state) {
  for (long failing = 1;; failing++) {
    allocations.total = 0;
    allocations.failing = failing;
    pml_status status = save_and_restore();
    allocations.failing = 0;
    if (status != PML_ERROR_OUT_OF_MEMORY) assert_ok(status);
    assert_int_equal(release_kept(state), 0);
    if (allocations.total < failing) return;
  }
}

static void each_rule_of_a_desc_is_checked(void **state) {
  (void)state;
  pml_tensor dense, strided;
  assert_ok(pml_tensor_init_strided(PML_FLOAT32, SIZES(2), NULL, &dense));
  assert_ok(pml_tensor_init_strided(PML_INT8, SIZES(2), (uint32_t[]){3}, &strided));
  pml_custom_attribute pair[2], good[] = {{"a", PML_ATTRIBUTE_INTEGERS},
                                          {"b", PML_ATTRIBUTE_STRINGS, 1, (const char *[]){""}}};
  pml_custom_desc desc, valid = {1, &dense.desc, 1, &dense.desc, "com.example", "Op", 1, 2, pair};
#define REFUSED(change, cause)                                                                     \
  desc = valid, memcpy(pair, good, sizeof pair);                                                   \
  assert_ok(pml_operator_desc_validate(&(pml_operator_desc){PML_OPERATOR_CUSTOM, &desc}));         \
  (change);                                                                                        \
  assert_fails(pml_operator_desc_validate(&(pml_operator_desc){PML_OPERATOR_CUSTOM, &desc}),       \
               PML_ERROR_INVALID_ARGUMENT, cause)
  REFUSED(desc.input_count = 0, "input_count");
  REFUSED(desc.inputs = &strided.desc, "inputs[0] must have no strides");
  REFUSED(desc.outputs = &strided.desc, "outputs[0] must have no strides");
  REFUSED(desc.domain = NULL, "domain is null");
  REFUSED(desc.domain = "", "must be a domain");
  REFUSED(desc.name = "a.b", "no dot");
  REFUSED(desc.attributes = NULL, "attribute_count");
  REFUSED(pair[0].name = NULL, "has no name");
  REFUSED(pair[0].name = "b", "'b' is given twice");
  REFUSED(pair[0].kind = 4, "kind 4");
  REFUSED(pair[0].count = 1, "null values");
  REFUSED(pair[1].values = (const char *[]){NULL}, "null string");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(joined_blobs_stand_in_for_their_own_partitions),
      TEST(no_damaged_blob_is_used),
      TEST(any_allocation_may_fail),
      TEST(each_rule_of_a_desc_is_checked),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
