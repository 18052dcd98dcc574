/* Tries a plugin in a child process, where it can do this one no harm. */
#include "core/loader/instance.h"

/* In the child, which has none of the application's callbacks and shares no lock with it. */
static pml_status load_and_list(void *user_data) {
  const plugin *tried = user_data;
  const pml_instance_desc desc = {sizeof desc, PML_INSTANCE_NO_SEARCH};
  pml_instance *instance;
  TRY(pml_instance_create(&desc, &instance));
  plugin copy = {.manifest = tried->manifest};
  pml_status status = plugin_start(instance, &copy);
  for (uint32_t index = 0; status == PML_OK && index < MAX_DEVICES_PER_PROVIDER; index++) {
    pml_device_info info;
    status = plugin_describe_device(&copy, index, &info);
  }
  return status == PML_ERROR_NOT_FOUND && copy.loaded ? PML_OK : status;
}

pml_status pml_instance_probe_provider(pml_instance *instance, const char *provider,
                                       uint64_t timeout_ns) {
  REQUIRE(provider);
  plugin *found;
  TRY(instance_find_plugin(instance, provider, &found));
  pthread_mutex_lock(&instance->lock);
  pml_status status = found->failure;
  if (status != PML_OK) {
    pml_fail(status, "%s", found->failure_message);
  } else if (!found->loaded && found->manifest.library_path) {
    status = platform_call_in_child(load_and_list, found, timeout_ns);
    bool is_fault = status != PML_OK && status != PML_ERROR_OUT_OF_MEMORY && status != PML_ERROR_IO;
    if (is_fault)
      status =
          plugin_reject(instance, found, status == PML_ERROR_TIMEOUT ? status : PML_ERROR_PROVIDER);
  }
  pthread_mutex_unlock(&instance->lock);
  return status;
}
