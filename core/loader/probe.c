/* Tries a plugin in a child process, where it can do this one no harm. */
#include "core/loader/instance.h"

pml_status pml_instance_probe_provider(pml_instance *instance, const char *provider,
                                       uint64_t timeout_ns) {
  REQUIRE(provider);
  plugin *found;
  TRY(instance_find_plugin(instance, provider, &found));
  fork_mutex_enter(&instance->lock);
  pml_status status = found->failure;
  if (status != PML_OK) {
    pml_fail(status, "%s", found->failure_message);
  } else if (!found->loaded && found->manifest.library_path) {
    status = plugin_try_in_child(found, timeout_ns);
    bool is_fault = status != PML_OK && status != PML_ERROR_OUT_OF_MEMORY && status != PML_ERROR_IO;
    bool keeps_status = status == PML_ERROR_TIMEOUT || status == PML_ERROR_UNSUPPORTED;
    if (is_fault)
      status = plugin_reject(instance, found, keeps_status ? status : PML_ERROR_PROVIDER);
  }
  fork_mutex_leave(&instance->lock);
  return status;
}
