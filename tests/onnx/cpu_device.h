/* A group's state: a device on the CPU provider. */
#ifndef TESTS_ONNX_CPU_DEVICE_H
#define TESTS_ONNX_CPU_DEVICE_H

#include <portml/onnx.h>

#include "tests/support/check.h"

static inline int open_cpu_device(void **state) {
  pml_instance *instance;
  pml_device_desc desc = {sizeof desc, .providers = "cpu"};
  assert_ok(pml_instance_create(NULL, &instance));
  assert_ok(pml_device_create(instance, &desc, (pml_device **)state));
  pml_release(instance);
  return 0;
}

static inline int close_device(void **state) {
  pml_release(*state);
  return 0;
}

#endif
