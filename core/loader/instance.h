/* The instance: providers, the services that they get, and what went wrong in finding them. */
#ifndef CORE_LOADER_INSTANCE_H
#define CORE_LOADER_INSTANCE_H

#include "base/fork.h"
#include "core/loader/plugin.h"
#include "core/object.h"
#include "core/platform.h"

typedef ARENA_LIST(plugin *) plugin_list;

struct pml_instance {
  object_header header;
  pml_allocator allocator;
  pml_host host;
  pml_instance_flags flags;
  pml_log_callback log;
  pml_progress_callback progress;
  void *user_data;
  string_list folders; /* fixed after creation */

  fork_mutex lock; /* for the rest, and for loading */
  arena pool;
  plugin_list plugins; /* one per name */
  plugin *newest;
  string_list diagnostics;
};

void instance_log(const pml_instance *instance, pml_log_level level, const char *format, ...)
    PML_PRINTF(3, 4);

/* Fills instance->host. */
void instance_init_host(pml_instance *instance);

/* Finds the folders, and reads their manifests. Fails only for want of memory. */
pml_status instance_search(pml_instance *instance);

/* The caller of the next three holds the lock, or is creating the instance. */

/* Keeps and logs the thread's message. `out_kept` may be null. */
pml_status instance_add_diagnostic(pml_instance *instance, pml_log_level level,
                                   const char **out_kept);
plugin *instance_plugin_named(const pml_instance *instance, const char *name);

/* Takes the place of any plugin with the same name. */
pml_status instance_add_plugin(pml_instance *instance, const plugin *added);

/* PML_ERROR_NOT_FOUND says where the instance looked. A null name always fails so. */
pml_status instance_find_plugin(pml_instance *instance, const char *name, plugin **out_plugin);

#endif
