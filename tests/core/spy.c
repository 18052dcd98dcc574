#include <stdlib.h>

#include "base/try.h"
#include "tests/core/support.h"

spy_state spy;

static const pml_provider *real(const pml_context *context) {
  const pml_provider *table;
  accelerator_main(context->host, &table);
  return table;
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  spy.compiled_nodes += partition->node_count;
  for (uint32_t i = 0; i < partition->input_count; i++)
    spy.weight_inputs += partition->inputs[i]->kind > PML_INPUT_VARIABLE;
  if (spy.check_partition) TRY(spy.check_partition(partition));
  spy.resident_executables++;
  return real(context)->compile(context, partition, out_info);
}

static pml_status set_resident(const pml_context *context, void *executable, pml_bool resident) {
  (void)context;
  (void)executable;
  spy.resident_executables += resident ? 1 : -1;
  return PML_OK;
}

static const void *native_buffer;

static pml_status create_buffer(const pml_context *context, pml_buffer_info *info) {
  if (info->heap == PML_HEAP_DEFAULT) spy.buffer_bytes += info->size;
  if (spy.buffer_limit && spy.live_buffers >= spy.buffer_limit)
    return pml_fail(PML_ERROR_OUT_OF_MEMORY, "the card is full");
  if (info->native)
    native_buffer = info->buffer = (void *)info->native->desc;
  else
    TRY(real(context)->create_buffer(context, info));
  spy.created_buffers++;
  spy.live_buffers++;
  return PML_OK;
}

static void release_buffer(const pml_context *context, void *buffer) {
  spy.live_buffers--;
  spy.recordings_at_release = spy.live_recordings;
  if (buffer != native_buffer) real(context)->release_buffer(context, buffer);
}

typedef struct counted_recording {
  void *real;
  uint64_t copied_bytes;
  bool initializes;
} counted_recording;

static pml_status record_commands(const pml_context *context, uint32_t count,
                                  const pml_command *const *commands,
                                  const pml_native_handle *native_list, void **out_recording) {
  counted_recording made = {0};
  for (uint32_t i = 0; i < count; i++) {
    if (commands[i]->kind == PML_COMMAND_COPY) made.copied_bytes += commands[i]->outputs->size;
    made.initializes |= commands[i]->kind == PML_COMMAND_INITIALIZE;
  }
  pml_status status = real(context)->record(context, count, commands, NULL, &made.real);
  if (status != PML_OK) return status;
  *out_recording = memcpy(malloc(sizeof made), &made, sizeof made);
  spy.recordings++;
  spy.live_recordings++;
  if (native_list) {
    spy_native_list *list = (spy_native_list *)native_list->desc;
    list->context = context;
    list->recordings[list->count++] = made.real;
  }
  return PML_OK;
}

void spy_run_native_list(const spy_native_list *list) {
  uint64_t ticket = 0;
  for (uint32_t i = 0; i < list->count; i++)
    assert_ok(real(list->context)->submit(list->context, list->recordings[i], &ticket));
  assert_ok(real(list->context)->wait(list->context, ticket, PML_WAIT_FOREVER));
}

static void release_recording(const pml_context *context, void *recording) {
  real(context)->release_recording(context, ((counted_recording *)recording)->real);
  free(recording);
  spy.live_recordings--;
}

static pml_status submit(const pml_context *context, void *recording, uint64_t *out_ticket) {
  const counted_recording *counted = recording;
  spy.copied_bytes += counted->copied_bytes;
  if (counted->initializes && spy.lose_at_initialization) spy.lost = true;
  return real(context)->submit(context, counted->real, out_ticket);
}

static pml_status wait_for(const pml_context *context, uint64_t ticket, uint64_t timeout_ns) {
  if (spy.stalled && timeout_ns != PML_WAIT_FOREVER)
    return pml_fail(PML_ERROR_TIMEOUT, "it is stalled");
  pml_status status =
      real(context)->wait(context, ticket, spy.lost ? PML_WAIT_FOREVER : timeout_ns);
  return spy.lost ? pml_fail(PML_ERROR_DEVICE_REMOVED, "the card fell out") : status;
}

pml_status spy_main(const pml_host *host, const pml_provider **out_provider) {
  static pml_provider table;
  table = *real(&(pml_context){host});
  table.flags |= spy.folds_weights ? PML_PROVIDER_FOLDS_WEIGHTS : 0;
  table.compile = compile;
  table.set_resident = set_resident;
  table.create_buffer = create_buffer;
  table.release_buffer = release_buffer;
  table.record = record_commands;
  table.release_recording = release_recording;
  table.submit = submit;
  table.wait = wait_for;
  *out_provider = &table;
  return PML_OK;
}
