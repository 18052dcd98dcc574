/* A provider known to an instance, which is loaded when first needed. */
#ifndef CORE_LOADER_PLUGIN_H
#define CORE_LOADER_PLUGIN_H

#include "core/loader/manifest.h"

enum { MAX_DEVICES_PER_PROVIDER = 1024 };

typedef struct plugin {
  struct plugin *older; /* every plugin of the instance, hidden ones included */
  manifest manifest;
  /* The rest is written under the instance's lock, and is fixed once `loaded` is set. */
  bool loaded;
  pml_status failure; /* if not PML_OK, it is never loaded again */
  const char *failure_message;
  void *library;
  pml_provider table; /* as long as this library knows it, and checked */
  pml_context context;
} plugin;

/* Asks an entry point for its table, and checks the table. */
pml_status plugin_negotiate(const pml_host *host, pml_provider_entry entry,
                            pml_provider *out_table);

/* The same for a library's entry point. *out_library is to be closed even on failure. */
pml_status plugin_open_library(const pml_host *host, const char *path, void **out_library,
                               pml_provider *out_table);

/* plugin_load calls plugin_start once, under the instance's lock, and remembers a failure. */
pml_status plugin_start(pml_instance *instance, plugin *self);
pml_status plugin_load(pml_instance *instance, plugin *self);
void plugin_unload(pml_instance *instance, plugin *self);

/* The manifest's device kind, or a worse one that the plugin can tell without being started. */
pml_device_kind plugin_estimate_kind(pml_instance *instance, plugin *self);

/* Loads it and lists its devices in a child process, and gives that status and message.
 * PML_ERROR_PROVIDER if the child ends early, and PML_ERROR_TIMEOUT if it had to be killed. */
pml_status plugin_try_in_child(const plugin *tried, uint64_t timeout_ns);

/* Makes `status` and the thread's message the answer to every later load, and a diagnostic. The
 * caller holds the instance's lock. */
pml_status plugin_reject(pml_instance *instance, plugin *self, pml_status status);

/* Of a loaded plugin. PML_ERROR_NOT_FOUND past the last device. */
pml_status plugin_describe_device(const plugin *self, uint32_t index, pml_device_info *out_info);

pml_adapter_info plugin_adapter_info(const plugin *self, uint32_t index,
                                     const pml_device_info *device);

static inline bool plugin_uses_host_memory(const plugin *self) {
  return !self->table.create_buffer;
}

#endif
