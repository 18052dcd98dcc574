/* One device of one provider, as a position on a PortML device. */
#ifndef CORE_ADAPTER_H
#define CORE_ADAPTER_H

#include "core/device.h"
#include "core/loader/abi_level.h"
#include "core/loader/plugin.h"

typedef struct adapter {
  pml_device *device;
  plugin *plugin;
  const char *name;
  uint32_t position;
  bool named; /* asked for, so that it keeps its work, and a failure to open it is an error */
  pml_device_kind ranked_kind; /* what its position assumed */

  fork_mutex lock; /* for opening and submitting */
  atomic_bool open;
  pml_status failure; /* why it cannot be opened */
  char failure_message[512];
  _Atomic uint64_t last_ticket;
  struct adapter *next_open;                  /* in the whole process */
  _Atomic(struct storage *) spare_staging[2]; /* for uploads and for readbacks; may be null */

  /* Fixed once it is open, but for the table in a forked child. */
  uint32_t device_index; /* until then, PML_NONE for the provider's best */
  const pml_provider *table;
  const abi_level *abi;
  pml_context context;
  pml_device_info info;
  bool host_memory;
  pml_guid identity; /* where the keys of its saved partitions start */
} adapter;

/* Of a context that has a device. */
static inline const adapter *adapter_of_context(const pml_context *context) {
  return (const adapter *)((const char *)context - offsetof(adapter, context));
}

/* Fills device->adapters as the desc asks, and opens the first. */
pml_status adapters_choose(pml_device *device, const pml_device_desc *desc);

/* Accelerators and GPUs share a rank; lower goes first. */
static inline uint32_t device_kind_rank(pml_device_kind kind) {
  return kind == PML_DEVICE_KIND_ACCELERATOR ? PML_DEVICE_KIND_GPU : kind;
}

/* Loads the plugin, and sets device_index and info. */
pml_status adapter_describe(adapter *self);

/* Does nothing if it is open. PML_ERROR_UNSUPPORTED means that the device goes on without it. */
pml_status adapter_open(adapter *self, const pml_native_handle *native);
void adapter_close(adapter *self);

/* Takes a provider's status: names the provider in a failure, and removes the device if lost. */
pml_status adapter_result(const adapter *self, pml_status status);

/* Which of `wanted` it takes, for one operator or, given PML_OPERATOR_INVALID, for any. This and
 * the next open the adapter only if its manifest allows a positive answer. */
pml_status adapter_data_types(adapter *self, pml_operator_type type, pml_data_types wanted,
                              pml_data_types *out_types);

/* PML_OK, or PML_ERROR_UNSUPPORTED with the reason. */
pml_status adapter_supports(adapter *self, const pml_operator_desc *desc,
                            pml_execution_flags flags);

/* An adapter that was placed by its manifest alone may turn out to be, say, a software one. */
static inline bool adapter_is_worse_than_ranked(const adapter *self) {
  return self->open && !self->named &&
         device_kind_rank(self->info.kind) > device_kind_rank(self->ranked_kind);
}

/* The first adapter to support a valid desc, with those of `favoured_kind` (0 for none) asked
 * first. The reasons of those that decline are added to `declined`. `excuses` may be null, and has
 * by position the reason why an adapter is not to be asked. */
pml_status adapters_find(pml_device *device, const pml_operator_desc *desc,
                         pml_execution_flags flags, pml_device_kind favoured_kind,
                         const char *const *excuses, text *declined, adapter **out_adapter);

/* Asks the adapters that claim a Custom operator, until one does not decline. */
pml_status adapters_infer(pml_device *device, const pml_custom_desc *desc,
                          pml_custom_output *out_outputs);

/* For queue adapters. A ticket of 0 is always done. */
pml_status adapter_submit(adapter *self, void *recording, uint64_t *out_ticket);
pml_status adapter_wait(const adapter *self, uint64_t ticket, uint64_t timeout_ns);

/* Waits for everything submitted so far. */
pml_status adapter_wait_idle(const adapter *self);

/* Runs one command to its end, on either kind of adapter. */
pml_status adapter_run(adapter *self, const pml_command *command);

#endif
