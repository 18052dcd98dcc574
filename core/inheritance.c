#include "core/inheritance.h"

#include <stdio.h>

#include "base/system.h"
#include "core/platform.h"

static const char lost_reason[] =
    "its driver does not survive a fork, and one was started before this process forked; start "
    "the process by exec or spawn, or fork before the first device is made";

/* The generation in which the first was started, or 0: of queue providers, then of host ones. */
static _Atomic uint32_t started_in[2];

static fork_mutex open_adapters_lock;
static adapter *open_adapters;

/* One that keeps no state has nowhere to keep a thread or a lock. */
static bool survives(const pml_provider *table) {
  return !table->create_buffer && (table->after_fork || (!table->create && !table->open_device));
}

static pml_status fail_lost(void) {
  return pml_fail(PML_ERROR_UNSUPPORTED, "%s", lost_reason);
}

bool inheritance_is_lost(const pml_provider *table) {
  uint32_t generation = started_in[!table->create_buffer];
  return !survives(table) && generation && generation != fork_generation();
}

pml_status inheritance_admit(const pml_provider *table) {
  if (inheritance_is_lost(table)) return fail_lost();
  if (!survives(table)) started_in[!table->create_buffer] = fork_generation();
  return PML_OK;
}

void inheritance_guard_exit(const pml_provider *table) {
  if (table->create_buffer) platform_keep_exit_handlers_from_children();
}

void inheritance_ignore(void) {
  started_in[0] = started_in[1] = 0;
}

#define UNUSED __attribute__((unused))

static pml_status supports(UNUSED const pml_context *context, UNUSED const pml_operator_desc *desc,
                           UNUSED pml_execution_flags flags) {
  return fail_lost();
}

static pml_status compile(UNUSED const pml_context *context, UNUSED const pml_partition *partition,
                          UNUSED pml_executable_info *out_info) {
  return fail_lost();
}

static pml_status execute(UNUSED const pml_context *context, UNUSED const pml_command *command) {
  return fail_lost();
}

static pml_status create_buffer(UNUSED const pml_context *context, UNUSED pml_buffer_info *info) {
  return fail_lost();
}

static pml_status record(UNUSED const pml_context *context, UNUSED uint32_t count,
                         UNUSED const pml_command *const *commands,
                         UNUSED const pml_native_handle *native_list, UNUSED void **out_recording) {
  return fail_lost();
}

static pml_status submit(UNUSED const pml_context *context, UNUSED void *recording,
                         UNUSED uint64_t *out_ticket) {
  return fail_lost();
}

static pml_status wait_for(UNUSED const pml_context *context, UNUSED uint64_t ticket,
                           UNUSED uint64_t timeout_ns) {
  return fail_lost();
}

static void abandon(UNUSED const pml_context *context, UNUSED void *object) {}

static const pml_provider lost_table = {.struct_size = sizeof lost_table,
                                        .abi_version = PML_PROVIDER_ABI_VERSION,
                                        .supports = supports,
                                        .compile = compile,
                                        .execute = execute,
                                        .create_buffer = create_buffer,
                                        .release_buffer = abandon,
                                        .record = record,
                                        .release_recording = abandon,
                                        .submit = submit,
                                        .wait = wait_for};

/* The first adapter holds a device's buffers, so the device is lost with it. */
static void lose(adapter *inherited) {
  pml_device *device = inherited->device;
  inherited->table = &lost_table;
  if (inherited->position || device->removed) return;
  snprintf(device->removed_reason, sizeof device->removed_reason, "provider '%s': %s",
           inherited->name, lost_reason);
  device->removed = true;
}

/* The child has one thread, and so takes no lock. */
static void start_child(void) {
  for (adapter *item = open_adapters; item; item = item->next_open) {
    if (!survives(item->table))
      lose(item);
    else if (item->table->after_fork)
      item->table->after_fork(&item->context);
  }
}

__attribute__((constructor)) static void watch_forks(void) {
  system_at_fork(NULL, NULL, start_child);
}

void inheritance_add_adapter(adapter *opened) {
  fork_mutex_enter(&open_adapters_lock);
  opened->next_open = open_adapters;
  open_adapters = opened;
  fork_mutex_leave(&open_adapters_lock);
}

void inheritance_remove_adapter(adapter *closing) {
  fork_mutex_enter(&open_adapters_lock);
  adapter **link = &open_adapters;
  while (*link != closing) link = &(*link)->next_open;
  *link = closing->next_open;
  fork_mutex_leave(&open_adapters_lock);
}

bool inheritance_adapter_is_lost(const adapter *self) {
  return self->table == &lost_table;
}

pml_status inheritance_check_adapter(const adapter *self) {
  return inheritance_adapter_is_lost(self) ? adapter_result(self, fail_lost()) : PML_OK;
}
