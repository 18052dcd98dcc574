/* A device for a whole test program, and descs written as JSON with single quotes. */
#ifndef TESTS_SUPPORT_DESCS_H
#define TESTS_SUPPORT_DESCS_H

#include "base/text.h"
#include "tests/support/check.h"

#define TENSOR(type, ...) "{'data_type':'" #type "','sizes':[" #__VA_ARGS__ "]}"
#define F32(...) TENSOR(float32, __VA_ARGS__)

/* A group's setup and teardown. Each test's *state is then the device. */
static inline int open_cpu_device(void **state) {
  pml_instance *instance;
  assert_ok(pml_instance_create(NULL, &instance));
  pml_device_desc desc = {sizeof desc, .providers = "cpu"};
  assert_ok(pml_device_create(instance, &desc, (pml_device **)state));
  pml_release(instance);
  return 0;
}

static inline int close_device(void **state) {
  pml_release(*state);
  return 0;
}

static inline text json_document(const char *format, const char *members) {
  text json = {0};
  text_format(&json, "{'format':'portml-%s','version':1,%s}", format, members);
  for (char *quote = json.bytes; (quote = strchr(quote, '\''));) *quote = '"';
  return json;
}

static inline pml_status parse_operator(pml_device *device, const char *members,
                                        pml_operator **out_operator) {
  text wrapped = {0};
  text_format(&wrapped, "'operator':{%s}", members);
  text json = json_document("operator", text_string(&wrapped));
  pml_status status = pml_operator_from_json(device, json.bytes, json.size, out_operator);
  text_release(&json);
  text_release(&wrapped);
  return status;
}

static inline void assert_sizes_equal(const pml_buffer_tensor_desc *tensor, const char *sizes) {
  text found = {0};
  for (uint32_t axis = 0; axis < tensor->dimension_count; axis++)
    text_format(&found, "%s%u", axis ? "," : "", tensor->sizes[axis]);
  assert_string_equal(text_string(&found), sizes);
  text_release(&found);
}

#endif
