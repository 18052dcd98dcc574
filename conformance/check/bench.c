#include <unistd.h>

#include "conformance/check/execution.h"

void bench_release(bench *b) {
  objects_release(&b->objects);
  b->objects = (object_list){0};
  arena_release(&b->pool);
  text_release(&b->kernels);
}

void *bench_keep(bench *b, void *object) {
  PUSH(&b->pool, &b->objects, object);
  return object;
}

void pause_for(uint32_t milliseconds) {
  usleep(1000 * milliseconds);
}

pml_status must(const char *call, pml_status status) {
  if (status == PML_OK) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%s gave \"%s\": %s", call, pml_status_name(status),
                  pml_error_message());
}

pml_status bench_table(bench *b, void *dispatchable, pml_binding_table **out_table) {
  MUST(pml_device_create_binding_table, b->device, dispatchable, out_table);
  bench_keep(b, *out_table);
  return PML_OK;
}

pml_status bench_list(bench *b, pml_command_list **out_list) {
  MUST(pml_device_create_command_list, b->device, out_list);
  bench_keep(b, *out_list);
  return PML_OK;
}

pml_status bench_buffer(bench *b, uint64_t size, pml_heap heap, pml_buffer **out_buffer) {
  MUST(pml_device_create_buffer, b->device, size, heap, out_buffer);
  bench_keep(b, *out_buffer);
  return PML_OK;
}

pml_status bench_record(bench *b, pml_command_list *list, void *dispatchable,
                        pml_binding_table *table) {
  pml_command_recorder *recorder;
  MUST(pml_device_create_command_recorder, b->device, &recorder);
  return pml_command_recorder_record_dispatch(bench_keep(b, recorder), list, dispatchable, table);
}

pml_status bench_submit(bench *b, pml_command_list *list) {
  pml_fence *fence;
  MUST(pml_device_create_fence, b->device, &fence);
  TRY(pml_command_list_submit(list, bench_keep(b, fence)));
  return pml_fence_wait(fence, PML_WAIT_FOREVER);
}

pml_status bench_dispatch_list(bench *b, void *dispatchable, pml_binding_table *table,
                               pml_command_list **out_list) {
  TRY(bench_list(b, out_list));
  TRY(must("recording", bench_record(b, *out_list, dispatchable, table)));
  MUST(pml_command_list_close, *out_list);
  return PML_OK;
}
