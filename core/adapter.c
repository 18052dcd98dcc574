#include "core/adapter.h"

#include <stdio.h>
#include <string.h>

#include <portml/command.h>

#include "base/data_type.h"
#include "core/inheritance.h"
#include "core/loader/instance.h"
#include "core/operators/custom.h"

pml_status adapter_result(const adapter *self, pml_status status) {
  if (status == PML_OK) return status;
  if (status > PML_ERROR_PROVIDER) status = PML_ERROR_PROVIDER;
  fail_within(status, "provider '%s'", self->name);
  if (status == PML_ERROR_DEVICE_REMOVED) device_remove(self->device);
  return status;
}

pml_status adapter_describe(adapter *self) {
  TRY(plugin_load(device_instance(self->device), self->plugin));
  if (self->device_index != PML_NONE)
    return plugin_describe_device(self->plugin, self->device_index, &self->info);
  TRY(plugin_describe_device(self->plugin, 0, &self->info));
  uint32_t best = 0;
  for (uint32_t index = 1; index < MAX_DEVICES_PER_PROVIDER; index++) {
    pml_device_info other;
    pml_status status = plugin_describe_device(self->plugin, index, &other);
    if (status == PML_ERROR_NOT_FOUND) break;
    TRY(status);
    if (device_kind_rank(other.kind) >= device_kind_rank(self->info.kind)) continue;
    self->info = other;
    best = index;
  }
  self->device_index = best;
  return PML_OK;
}

static pml_status open_with_options(adapter *self, const pml_native_handle *native,
                                    pml_option *options) {
  const pml_device *device = self->device;
  pml_open_info info = {
      sizeof info, self->device_index, device->flags & self->abi->device_flags, 0, options, native};
  for (uint32_t i = 0; i < device->option_count; i++) {
    const pml_option *option = &device->options[i];
    if (option->provider && strcmp(option->provider, self->name) != 0) continue;
    if (option->provider && !self->table->open_device)
      return fail_invalid("it has no option '%s'", option->key);
    options[info.option_count++] = *option;
  }
  if (native && !self->table->open_device)
    return pml_fail(PML_ERROR_UNSUPPORTED, "it takes no native device");
  void *opened = NULL;
  if (self->table->open_device)
    TRY(self->table->open_device(&self->context, &info, &self->info, &opened));
  self->context.device = opened;
  saved_identify(self, info.option_count, options);
  return PML_OK;
}

static pml_status open_now(adapter *self, const pml_native_handle *native) {
  TRY(adapter_describe(self));
  self->table = &self->plugin->table;
  self->abi = abi_level_of(self->table->abi_version);
  self->context = self->plugin->context;
  self->host_memory = plugin_uses_host_memory(self->plugin);
  const pml_allocator *allocator = object_allocator(self->device);
  pml_option *options = MEMORY_NEW(allocator, pml_option, self->device->option_count);
  TRY(require_allocated(options));
  pml_status status = open_with_options(self, native, options);
  memory_free(allocator, options);
  inheritance_guard_exit(self->table);
  TRY(fail_within(status, "provider '%s' failed to open its device", self->name));
  inheritance_add_adapter(self);
  self->open = true;
  return PML_OK;
}

pml_status adapter_open(adapter *self, const pml_native_handle *native) {
  if (self->open) return PML_OK;
  pml_status status = PML_OK;
  fork_mutex_enter(&self->lock);
  if (self->failure != PML_OK) {
    status = pml_fail(self->failure, "%s", self->failure_message);
  } else if (!self->open && (status = open_now(self, native)) != PML_OK &&
             status != PML_ERROR_OUT_OF_MEMORY) {
    /* A bad option is the caller's to hear of, whoever chose the adapter. */
    bool bad_option = self->table && status == PML_ERROR_INVALID_ARGUMENT;
    if (!self->named && !bad_option) status = PML_ERROR_UNSUPPORTED;
    self->failure = status;
    snprintf(self->failure_message, sizeof self->failure_message, "%s", pml_error_message());
  }
  fork_mutex_leave(&self->lock);
  return status;
}

void adapter_close(adapter *self) {
  fork_defer(); /* a driver may unload libraries */
  if (self->open) inheritance_remove_adapter(self);
  if (self->open && self->table->close_device) self->table->close_device(&self->context);
  fork_allow();
  fork_mutex_destroy(&self->lock);
}

static pml_data_types claimed_types(const adapter *self, pml_operator_type type) {
  const manifest *claimed = &self->plugin->manifest;
  return type ? manifest_claim(claimed, type) : claimed->data_types;
}

static pml_data_types device_types(const adapter *self, pml_operator_type type) {
  pml_data_types types = self->info.data_types & self->abi->data_types;
  if (!type || !self->table->operator_data_types) return types;
  return types & self->table->operator_data_types(&self->context, type);
}

pml_status adapter_data_types(adapter *self, pml_operator_type type, pml_data_types wanted,
                              pml_data_types *out_types) {
  *out_types = 0;
  wanted &= claimed_types(self, type);
  if (!wanted) return PML_OK;
  pml_status status = adapter_open(self, NULL);
  if (status == PML_OK) *out_types = wanted & device_types(self, type);
  return status == PML_ERROR_UNSUPPORTED ? PML_OK : status;
}

static pml_data_types tensor_types(const pml_operator_desc *desc) {
  pml_data_types types = 0;
  uint32_t inputs = pml_operator_desc_input_count(desc);
  for (uint32_t slot = 0, count = inputs + pml_operator_desc_output_count(desc); slot < count;
       slot++) {
    const pml_tensor_desc *tensor = slot < inputs ? pml_operator_desc_input(desc, slot)
                                                  : pml_operator_desc_output(desc, slot - inputs);
    if (tensor) types |= PML_TYPE_BIT(tensor->desc->data_type);
  }
  return types;
}

/* The manifest is asked first, and then the plugin, which may have changed without it. */
static pml_status check_custom_claim(adapter *self, const pml_custom_desc *desc) {
  pml_data_type principal = desc->inputs->desc->data_type;
  pml_data_types types = manifest_custom_claim(&self->plugin->manifest, desc->domain, desc->name);
  if (!data_type_in(principal, types))
    return pml_fail(PML_ERROR_UNSUPPORTED, "its manifest lacks %s.%s%s%s", desc->domain, desc->name,
                    types ? " for " : "", types ? data_type_name(principal) : "");
  TRY(adapter_open(self, NULL));
  const pml_custom_claim *own;
  for (uint32_t i = 0; self->table->custom_operator && (own = self->table->custom_operator(i)); i++)
    if (custom_claim_names(own, desc->domain, desc->name) &&
        data_type_in(principal, own->data_types))
      return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "the plugin lacks %s.%s for %s", desc->domain, desc->name,
                  data_type_name(principal));
}

static pml_status check_types(const adapter *self, const pml_operator_desc *desc, const char *who,
                              pml_data_types (*types_of)(const adapter *, pml_operator_type)) {
  pml_data_types lacking = tensor_types(desc) & ~types_of(self, PML_OPERATOR_INVALID);
  if (lacking)
    return pml_fail(PML_ERROR_UNSUPPORTED, "its %s lacks %s", who,
                    data_type_name((pml_data_type)__builtin_ctzll(lacking)));
  if (desc->type == PML_OPERATOR_CUSTOM) return PML_OK;
  pml_data_types types = types_of(self, desc->type);
  pml_data_type principal = pml_operator_desc_data_type(desc);
  if (data_type_in(principal, types)) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "its %s lacks %s%s%s", who,
                  pml_operator_schema_of(desc->type)->name, types ? " for " : "",
                  types ? data_type_name(principal) : "");
}

pml_status adapter_supports(adapter *self, const pml_operator_desc *desc,
                            pml_execution_flags flags) {
  TRY(check_types(self, desc, "manifest", claimed_types));
  if (desc->type == PML_OPERATOR_CUSTOM) TRY(check_custom_claim(self, desc->desc));
  TRY(adapter_open(self, NULL));
  if (pml_operator_schema_of(desc->type)->provider_abi_version > self->table->abi_version)
    return pml_fail(PML_ERROR_UNSUPPORTED, "the operator is newer than the plugin");
  TRY(check_types(self, desc, "device", device_types));
  pml_status status =
      self->table->supports(&self->context, desc, flags & self->abi->execution_flags);
  return status == PML_ERROR_UNSUPPORTED ? status : adapter_result(self, status);
}

static pml_status infer_outputs(adapter *self, const pml_custom_desc *desc,
                                pml_custom_output *outputs) {
  TRY(check_custom_claim(self, desc));
  const pml_buffer_tensor_desc *first = desc->inputs->desc;
  for (uint32_t i = 0; i < desc->output_count; i++) {
    outputs[i] = (pml_custom_output){first->data_type, first->dimension_count};
    memcpy(outputs[i].sizes, first->sizes, first->dimension_count * sizeof *first->sizes);
  }
  if (!self->table->infer_outputs) return PML_OK;
  pml_status status = self->table->infer_outputs(&self->context, desc, outputs);
  return status == PML_ERROR_UNSUPPORTED ? status : adapter_result(self, status);
}

pml_status adapters_infer(pml_device *device, const pml_custom_desc *desc,
                          pml_custom_output *out_outputs) {
  text declined = {.allocator = object_allocator(device)};
  pml_status status = PML_ERROR_UNSUPPORTED;
  for (uint32_t i = 0; status == PML_ERROR_UNSUPPORTED && i < device->adapter_count; i++) {
    status = infer_outputs(&device->adapters[i], desc, out_outputs);
    if (status == PML_ERROR_UNSUPPORTED)
      text_format(&declined, "%s%s: %s", i ? "; " : "", device->adapters[i].name,
                  pml_error_message());
  }
  if (status == PML_ERROR_UNSUPPORTED)
    pml_fail(status, "no adapter can run it (%s)", text_string(&declined));
  text_release(&declined);
  return status;
}

pml_status adapters_find(pml_device *device, const pml_operator_desc *desc,
                         pml_execution_flags flags, pml_device_kind favoured_kind,
                         const char *const *excuses, text *declined, adapter **out_adapter) {
  adapter *last_resort = NULL;
  for (uint32_t turn = 0; turn < 2 * device->adapter_count; turn++) {
    adapter *candidate = &device->adapters[turn % device->adapter_count];
    if ((candidate->ranked_kind == favoured_kind) != (turn < device->adapter_count)) continue;
    const char *excuse = excuses ? excuses[candidate->position] : NULL;
    pml_status status = excuse ? pml_fail(PML_ERROR_UNSUPPORTED, "%s", excuse)
                               : adapter_supports(candidate, desc, flags);
    if (status == PML_OK && !adapter_is_worse_than_ranked(candidate)) {
      *out_adapter = candidate;
      return PML_OK;
    }
    if (status != PML_OK && status != PML_ERROR_UNSUPPORTED) return status;
    if (status == PML_OK && !last_resort) last_resort = candidate;
    text_format(declined, "%s%s: %s", declined->size ? "; " : "", candidate->name,
                status == PML_OK ? "its device is of a slower kind" : pml_error_message());
  }
  *out_adapter = last_resort;
  if (last_resort) return PML_OK;
  if (declined->failed) return fail_out_of_memory();
  return pml_fail(PML_ERROR_UNSUPPORTED, "no adapter can run it (%s)", text_string(declined));
}

pml_status adapter_submit(adapter *self, void *recording, uint64_t *out_ticket) {
  uint64_t ticket = 0;
  fork_mutex_lock(&self->lock);
  pml_status status = self->table->submit(&self->context, recording, &ticket);
  if (status == PML_OK) self->last_ticket = *out_ticket = ticket;
  fork_mutex_unlock(&self->lock);
  return adapter_result(self, status);
}

pml_status adapter_wait(const adapter *self, uint64_t ticket, uint64_t timeout_ns) {
  if (!ticket) return PML_OK;
  pml_status status = self->table->wait(&self->context, ticket, timeout_ns);
  if (status == PML_ERROR_TIMEOUT)
    return pml_fail(status, "the work on provider '%s' is still running", self->name);
  return adapter_result(self, status);
}

pml_status adapter_wait_idle(const adapter *self) {
  return adapter_wait(self, self->last_ticket, PML_WAIT_FOREVER);
}

pml_status adapter_run(adapter *self, const pml_command *command) {
  const pml_provider *table = self->table;
  if (self->host_memory) {
    pml_status status = table->execute(&self->context, command);
    bool cancelled = status == PML_ERROR_CANCELLED && command->is_cancelled;
    return cancelled ? status : adapter_result(self, status);
  }
  void *recording = NULL;
  uint64_t ticket = 0;
  TRY(adapter_result(self, table->record(&self->context, 1, &command, NULL, &recording)));
  pml_status status = adapter_submit(self, recording, &ticket);
  if (status == PML_OK) status = adapter_wait(self, ticket, PML_WAIT_FOREVER);
  table->release_recording(&self->context, recording);
  return status;
}
