#include "core/device.h"

pml_status device_check(const pml_device *device) {
  return object_check(device, OBJECT_DEVICE);
}

pml_status device_result(const pml_device *device, pml_status status) {
  (void)device;
  return status;
}
