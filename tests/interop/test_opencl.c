/* PortML on an application's OpenCL queue and buffers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "tests/interop/work.h"

typedef struct application {
  cl_context context;
  cl_command_queue queue;
  cl_mem memory;
  pml_device *device;
} application;

static application start(cl_command_queue_properties properties) {
  cl_platform_id platform;
  cl_device_id id;
  assert_int_equal(clGetPlatformIDs(1, &platform, NULL), CL_SUCCESS);
  assert_int_equal(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL), CL_SUCCESS);
  application app = {clCreateContext(NULL, 1, &id, NULL, NULL, NULL)};
  app.queue = clCreateCommandQueue(app.context, id, properties, NULL);
  app.memory = clCreateBuffer(app.context, CL_MEM_READ_WRITE, sizeof given, NULL, NULL);
  pml_native_handle native = {PML_NATIVE_OPENCL_DEVICE, &(pml_opencl_device_desc){app.queue}};
  assert_ok(create_device_on("opencl", native, &app.device));
  return app;
}

static void end(const application *app) {
  pml_release(app->device);
  clReleaseMemObject(app->memory);
  clReleaseCommandQueue(app->queue);
  clReleaseContext(app->context);
}

static void run_between_transfers(cl_command_queue_properties properties) {
  application app = start(properties);
  contents found;
  clEnqueueWriteBuffer(app.queue, app.memory, CL_FALSE, 0, sizeof given, &given, 0, NULL, NULL);
  pml_command_list *list =
      submit_product(app.device, (pml_native_handle){PML_NATIVE_OPENCL_BUFFER,
                                                     &(pml_opencl_buffer_desc){app.memory}});
  if (properties) clEnqueueBarrierWithWaitList(app.queue, 0, NULL, NULL);
  clEnqueueReadBuffer(app.queue, app.memory, CL_TRUE, 0, sizeof found, &found, 0, NULL, NULL);
  assert_memory_equal(&found, &expected, sizeof found);
  pml_release(list);
  end(&app);
}

static void work_keeps_its_place_in_the_queue(void **state) {
  (void)state;
  run_between_transfers(0);
}

static void an_out_of_order_queue_gets_barriers(void **state) {
  (void)state;
  run_between_transfers(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void the_queue_comes_back(void **state) {
  (void)state;
  application app = start(0);
  const pml_opencl_device_desc *desc = native_desc_of(app.device, PML_NATIVE_OPENCL_DEVICE);
  assert_ptr_equal(desc->queue, app.queue);
  pml_native_handle none;
  assert_fails(pml_device_get_native_device(app.device, 1, &none), PML_ERROR_UNSUPPORTED, "'cpu'");
  assert_fails(pml_device_get_native_device(app.device, 2, &none), PML_ERROR_NOT_FOUND,
               "position 2");
  end(&app);
}

static void unfit_handles_are_refused(void **state) {
  (void)state;
  application app = start(0), other = start(0);
  pml_buffer *buffer;
  pml_opencl_buffer_desc desc = {other.memory};
  pml_native_handle native = {PML_NATIVE_OPENCL_BUFFER, &desc};
  assert_fails(pml_device_wrap_native_buffer(app.device, &native, sizeof given, &buffer),
               PML_ERROR_INVALID_ARGUMENT, "the queue's context");
  desc.memory = app.memory;
  assert_fails(pml_device_wrap_native_buffer(app.device, &native, 2 * sizeof given, &buffer),
               PML_ERROR_INVALID_ARGUMENT, "has 48 bytes");
  pml_device *device;
  assert_fails(create_device_on("opencl", native, &device), PML_ERROR_INVALID_ARGUMENT,
               "PML_NATIVE_OPENCL_DEVICE");
  end(&other);
  end(&app);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(work_keeps_its_place_in_the_queue),
                                     cmocka_unit_test(an_out_of_order_queue_gets_barriers),
                                     cmocka_unit_test(the_queue_comes_back),
                                     cmocka_unit_test(unfit_handles_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
