/* PortML on an application's Direct3D 12 device, resources and command lists, through vkd3d. */
#define INITGUID
#include <dlfcn.h>

#include "providers/d3d12/api.h"
#include "tests/interop/work.h"

#define assert_succeeds(call) assert_int_equal(call, S_OK)

typedef struct application {
  ID3D12Device *device;
  ID3D12CommandQueue *queue;
  ID3D12CommandAllocator *allocator;
  ID3D12GraphicsCommandList *list;
  ID3D12Fence *fence;
  uint64_t submission_count;
  ID3D12Resource *upload, *tensors, *readback;
  pml_d3d12_buffer_desc shared_tensors;
  pml_device *portml;
} application;

static ID3D12Resource *create_resource(ID3D12Device *device, D3D12_HEAP_TYPE heap,
                                       D3D12_RESOURCE_STATES state, D3D12_RESOURCE_FLAGS flags) {
  D3D12_RESOURCE_DESC desc = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
                              .Width = sizeof given,
                              .Height = 1,
                              .DepthOrArraySize = 1,
                              .MipLevels = 1,
                              .SampleDesc.Count = 1,
                              .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
                              .Flags = flags};
  ID3D12Resource *resource;
  assert_succeeds(ID3D12Device_CreateCommittedResource(device, &(D3D12_HEAP_PROPERTIES){heap},
                                                       D3D12_HEAP_FLAG_NONE, &desc, state, NULL,
                                                       &IID_ID3D12Resource, (void **)&resource));
  return resource;
}

static contents *mapped(ID3D12Resource *resource) {
  void *memory;
  assert_succeeds(ID3D12Resource_Map(resource, 0, NULL, &memory));
  return memory;
}

static void create_objects(application *app) {
  const D3D12_COMMAND_LIST_TYPE type = D3D12_COMMAND_LIST_TYPE_DIRECT;
  void *vkd3d = dlopen("libvkd3d-utils.so.1", RTLD_NOW);
  if (!vkd3d) fail_msg("%s", dlerror());
  PFN_D3D12_CREATE_DEVICE create_device = dlsym(vkd3d, "D3D12CreateDevice");
  assert_succeeds(
      create_device(NULL, D3D_FEATURE_LEVEL_11_0, &IID_ID3D12Device, (void **)&app->device));
  assert_succeeds(ID3D12Device_CreateCommandQueue(app->device, &(D3D12_COMMAND_QUEUE_DESC){type},
                                                  &IID_ID3D12CommandQueue, (void **)&app->queue));
  assert_succeeds(ID3D12Device_CreateCommandAllocator(
      app->device, type, &IID_ID3D12CommandAllocator, (void **)&app->allocator));
  assert_succeeds(ID3D12Device_CreateCommandList(app->device, 0, type, app->allocator, NULL,
                                                 &IID_ID3D12GraphicsCommandList,
                                                 (void **)&app->list));
  assert_succeeds(ID3D12Device_CreateFence(app->device, 0, D3D12_FENCE_FLAG_NONE, &IID_ID3D12Fence,
                                           (void **)&app->fence));
}

static int start(void **state) {
  application *app = *state = test_calloc(1, sizeof *app);
  create_objects(app);
  app->upload = create_resource(app->device, D3D12_HEAP_TYPE_UPLOAD,
                                D3D12_RESOURCE_STATE_GENERIC_READ, D3D12_RESOURCE_FLAG_NONE);
  app->tensors =
      create_resource(app->device, D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COPY_DEST,
                      D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS);
  app->readback = create_resource(app->device, D3D12_HEAP_TYPE_READBACK,
                                  D3D12_RESOURCE_STATE_COPY_DEST, D3D12_RESOURCE_FLAG_NONE);
  app->shared_tensors.resource = app->tensors;
  *mapped(app->upload) = given;
  pml_d3d12_device_desc desc = {app->device, app->queue};
  assert_ok(
      create_device_on("d3d12", (pml_native_handle){PML_NATIVE_D3D12_DEVICE, &desc}, &app->portml));
  return 0;
}

static int end(void **state) {
  application *app = *state;
  pml_release(app->portml);
  void *objects[] = {app->upload, app->tensors,   app->readback, app->fence,
                     app->list,   app->allocator, app->queue};
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) d3d12_release(objects[i]);
  ULONG references_left = ID3D12Device_Release(app->device);
  test_free(app);
  return (int)references_left;
}

static void transition(const application *app, D3D12_RESOURCE_STATES before,
                       D3D12_RESOURCE_STATES after) {
  D3D12_RESOURCE_BARRIER barrier = {.Transition = {app->tensors, 0, before, after}};
  ID3D12GraphicsCommandList_ResourceBarrier(app->list, 1, &barrier);
}

static void record_upload(const application *app) {
  ID3D12GraphicsCommandList_CopyResource(app->list, app->tensors, app->upload);
  transition(app, D3D12_RESOURCE_STATE_COPY_DEST, D3D12_RESOURCE_STATE_UNORDERED_ACCESS);
}

/* Runs the application's list, waits for it, and opens it again. */
static void execute(application *app) {
  assert_succeeds(ID3D12GraphicsCommandList_Close(app->list));
  ID3D12CommandQueue_ExecuteCommandLists(app->queue, 1, (ID3D12CommandList **)&app->list);
  assert_succeeds(ID3D12CommandQueue_Signal(app->queue, app->fence, ++app->submission_count));
  assert_succeeds(ID3D12Fence_SetEventOnCompletion(app->fence, app->submission_count, NULL));
  assert_succeeds(ID3D12GraphicsCommandList_Reset(app->list, app->allocator, NULL));
}

static void check_result(application *app) {
  transition(app, D3D12_RESOURCE_STATE_UNORDERED_ACCESS, D3D12_RESOURCE_STATE_COPY_SOURCE);
  ID3D12GraphicsCommandList_CopyResource(app->list, app->readback, app->tensors);
  execute(app);
  assert_memory_equal(mapped(app->readback), &expected, sizeof expected);
}

static pml_native_handle tensors_of(const application *app) {
  return (pml_native_handle){PML_NATIVE_D3D12_BUFFER, &app->shared_tensors};
}

static void work_goes_into_the_applications_list(void **state) {
  application *app = *state;
  pml_command_list *list;
  pml_native_handle native = {PML_NATIVE_D3D12_COMMAND_LIST,
                              &(pml_d3d12_command_list_desc){app->list}};
  record_upload(app);
  assert_ok(pml_device_wrap_native_command_list(app->portml, &native, &list));
  record_product(app->portml, list, tensors_of(app));
  check_result(app);
  pml_release(list);
}

static void work_keeps_its_place_in_the_queue(void **state) {
  application *app = *state;
  record_upload(app);
  execute(app);
  pml_command_list *list = submit_product(app->portml, tensors_of(app));
  check_result(app);
  pml_release(list);
}

static void the_device_comes_back(void **state) {
  const application *app = *state;
  const pml_d3d12_device_desc *desc = native_desc_of(app->portml, PML_NATIVE_D3D12_DEVICE);
  assert_ptr_equal(desc->device, app->device);
  assert_ptr_equal(desc->queue, app->queue);
}

static void unfit_resources_are_refused(void **state) {
  application *app = *state;
  pml_buffer *buffer;
  pml_native_handle native = tensors_of(app);
  assert_fails(pml_device_wrap_native_buffer(app->portml, &native, 2 * sizeof given, &buffer),
               PML_ERROR_INVALID_ARGUMENT, "has 48 bytes");
  app->shared_tensors.resource = app->upload;
  assert_fails(pml_device_wrap_native_buffer(app->portml, &native, sizeof given, &buffer),
               PML_ERROR_INVALID_ARGUMENT, "allows unordered access");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(work_goes_into_the_applications_list, start, end),
      cmocka_unit_test_setup_teardown(work_keeps_its_place_in_the_queue, start, end),
      cmocka_unit_test_setup_teardown(the_device_comes_back, start, end),
      cmocka_unit_test_setup_teardown(unfit_resources_are_refused, start, end)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
