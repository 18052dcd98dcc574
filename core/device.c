#include "core/device.h"

#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "core/adapter.h"
#include "core/loader/instance.h"
#include "core/storage.h"

pml_status device_check(const pml_device *device) {
  TRY(object_check(device, OBJECT_DEVICE));
  if (!device->removed) return PML_OK;
  return pml_fail(PML_ERROR_DEVICE_REMOVED, "the device was removed: %s", device->removed_reason);
}

pml_status device_check_child(const void *object, object_kind kind) {
  TRY(object_check(object, kind));
  return device_check(object_device(object));
}

pml_status device_result(const void *object, pml_status status) {
  if (status == PML_OK || !object) return status;
  object_kind kind = ((const object_header *)object)->kind;
  if (kind < OBJECT_DEVICE || kind >= OBJECT_BLOB) return status;
  const pml_device *device = kind == OBJECT_DEVICE ? object : object_device(object);
  if ((device->flags & PML_DEVICE_DEBUG) && !device->muted)
    instance_log(device_instance(device), PML_LOG_ERROR, "%s", pml_error_message());
  return status;
}

void device_remove(pml_device *device) {
  fork_mutex_enter(&device->lock);
  if (!device->removed)
    snprintf(device->removed_reason, sizeof device->removed_reason, "%s", pml_error_message());
  device->removed = true;
  fork_mutex_leave(&device->lock);
}

pml_status check_execution_flags(pml_execution_flags flags) {
  const pml_execution_flags known = abi_level_of(PML_PROVIDER_ABI_VERSION)->execution_flags;
  return flags & ~known ? fail_invalid("0x%x is not an execution flag", flags & ~known) : PML_OK;
}

static void destroy_device(void *self) {
  pml_device *device = self;
  storage_release_idle(device);
  for (uint32_t i = device->adapter_count; i--;) adapter_close(&device->adapters[i]);
  saved_release(&device->saved);
  arena_release(&device->pool);
  fork_mutex_destroy(&device->lock);
  fork_mutex_destroy(&device->residency_lock);
  fork_mutex_destroy(&device->run_lock);
}

static pml_status copy_options(pml_device *device, const pml_device_desc *desc) {
  arena *pool = &device->pool;
  if (desc->option_count) REQUIRE(desc->options);
  TRY(require_allocated(device->options = ARENA_NEW(pool, pml_option, desc->option_count)));
  for (uint32_t i = 0; i < desc->option_count; i++) {
    const pml_option *option = &desc->options[i];
    if (!option->key || !option->value) return fail_invalid("option %u lacks its key or value", i);
    if (saved_takes_option(option)) continue;
    device->options[device->option_count++] =
        (pml_option){option->provider ? arena_copy_string(pool, option->provider) : NULL,
                     arena_copy_string(pool, option->key), arena_copy_string(pool, option->value)};
  }
  return pool->failed ? fail_out_of_memory() : PML_OK;
}

pml_status pml_device_create(pml_instance *instance, const pml_device_desc *desc,
                             pml_device **out_device) {
  CLEAR_RESULT(out_device);
  TRY(object_check(instance, OBJECT_INSTANCE));
  pml_device_desc wanted = {0};
  if (desc) TRY(sized_read(desc, &wanted, sizeof wanted));
  if (wanted.flags & ~abi_level_of(PML_PROVIDER_ABI_VERSION)->device_flags)
    return fail_invalid("the device flags 0x%x hold an unknown one", wanted.flags);
  if (wanted.minimum_feature_level > PML_FEATURE_LEVEL_6_4)
    return pml_fail(PML_ERROR_UNSUPPORTED, "feature level 0x%x is above this library's 0x%x",
                    wanted.minimum_feature_level, PML_FEATURE_LEVEL_6_4);

  pml_device *device = OBJECT_NEW(instance, pml_device, OBJECT_DEVICE, destroy_device);
  TRY(require_allocated(device));
  device->pool.allocator = object_allocator(device);
  device->flags = wanted.flags;
  pml_status status = copy_options(device, &wanted);
  if (status == PML_OK) status = saved_configure(device, &wanted);
  if (status == PML_OK) status = adapters_choose(device, &wanted);
  return object_publish(device_result(device, status), device, out_device);
}

static pml_status open_adapter_at(pml_device *device, uint32_t position) {
  TRY(object_check(device, OBJECT_DEVICE));
  if (position >= device->adapter_count)
    return pml_fail(PML_ERROR_NOT_FOUND, "the device has no adapter at position %u", position);
  return adapter_open(&device->adapters[position], NULL);
}

pml_status pml_device_get_native_device(pml_device *device, uint32_t position,
                                        pml_native_handle *out_native) {
  REQUIRE(out_native);
  *out_native = (pml_native_handle){0};
  TRY(open_adapter_at(device, position));
  TRY(device_check(device));
  const adapter *found = &device->adapters[position];
  if (!found->table->native_device)
    return pml_fail(PML_ERROR_UNSUPPORTED, "provider '%s' has no native device", found->name);
  *out_native = found->table->native_device(&found->context);
  return PML_OK;
}

pml_status pml_device_get_adapter(pml_device *device, uint32_t position,
                                  pml_adapter_info *out_info) {
  TRY(open_adapter_at(device, position));
  const adapter *found = &device->adapters[position];
  pml_adapter_info info = plugin_adapter_info(found->plugin, found->device_index, &found->info);
  return sized_write(&info, sizeof info, out_info);
}

/* Stops at the adapter that completes the answer, so that later ones stay closed. */
static pml_status find_data_types(pml_device *device, pml_operator_type type, pml_data_types wanted,
                                  pml_data_types *out_types) {
  *out_types = 0;
  for (uint32_t i = 0; i < device->adapter_count; i++) {
    pml_data_types types;
    TRY(adapter_data_types(&device->adapters[i], type, wanted & ~*out_types, &types));
    *out_types |= types;
  }
  return PML_OK;
}

static pml_status answer_data_type(pml_device *device, const void *query, void *out_result) {
  pml_data_type type = *(const pml_data_type *)query;
  pml_data_types types = 0;
  if (data_type_bits(type))
    TRY(find_data_types(device, PML_OPERATOR_INVALID, PML_TYPE_BIT(type), &types));
  *(pml_bool *)out_result = types != 0;
  return PML_OK;
}

static pml_status answer_operator(pml_device *device, const void *query, void *out_result) {
  pml_operator_type type = *(const pml_operator_type *)query;
  return find_data_types(device, type, pml_operator_schema_of(type) ? KNOWN_TYPES : 0, out_result);
}

static pml_status answer_custom(pml_device *device, const void *query, void *out_result) {
  const pml_custom_claim *wanted = query;
  REQUIRE(wanted->domain);
  REQUIRE(wanted->name);
  pml_data_types types = 0;
  for (uint32_t i = 0; i < device->adapter_count; i++)
    types |=
        manifest_custom_claim(&device->adapters[i].plugin->manifest, wanted->domain, wanted->name);
  *(pml_data_types *)out_result = types & wanted->data_types;
  return PML_OK;
}

static pml_status answer_levels(pml_device *device, const void *query, void *out_result) {
  (void)device;
  const pml_feature_levels_query *levels = query;
  if (levels->requested_feature_level_count) REQUIRE(levels->requested_feature_levels);
  pml_feature_level highest = 0;
  for (uint32_t i = 0; i < levels->requested_feature_level_count; i++) {
    pml_feature_level level = levels->requested_feature_levels[i];
    if (level >= PML_FEATURE_LEVEL_1_0 && level <= PML_FEATURE_LEVEL_6_4)
      highest = MAX(highest, level);
  }
  if (!highest)
    return pml_fail(PML_ERROR_UNSUPPORTED, "none of the requested feature levels is supported");
  *(pml_feature_level *)out_result = highest;
  return PML_OK;
}

static pml_status check_feature(pml_device *device, pml_feature feature, size_t query_size,
                                const void *query, size_t result_size, void *out_result) {
  static const struct {
    pml_feature feature;
    size_t query_size, result_size;
    pml_status (*answer)(pml_device *device, const void *query, void *out_result);
  } features[] = {
      {PML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, sizeof(pml_data_type), sizeof(pml_bool),
       answer_data_type},
      {PML_FEATURE_FEATURE_LEVELS, sizeof(pml_feature_levels_query), sizeof(pml_feature_level),
       answer_levels},
      {PML_FEATURE_OPERATOR_DATA_TYPES, sizeof(pml_operator_type), sizeof(pml_data_types),
       answer_operator},
      {PML_FEATURE_CUSTOM_DATA_TYPES, sizeof(pml_custom_claim), sizeof(pml_data_types),
       answer_custom},
  };
  TRY(device_check(device));
  REQUIRE(query);
  REQUIRE(out_result);
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    if (features[i].feature != feature) continue;
    if (query_size != features[i].query_size || result_size != features[i].result_size)
      return fail_invalid(
          "feature 0x%x takes a query of %zu bytes and a result of %zu, not %zu and %zu", feature,
          features[i].query_size, features[i].result_size, query_size, result_size);
    return features[i].answer(device, query, out_result);
  }
  return fail_invalid("0x%x is not a feature", feature);
}

pml_status pml_device_check_feature_support(pml_device *device, pml_feature feature,
                                            size_t query_size, const void *query,
                                            size_t result_size, void *out_result) {
  return device_result(device,
                       check_feature(device, feature, query_size, query, result_size, out_result));
}

pml_status pml_device_check_operator_support(pml_device *device, const pml_operator_desc *desc,
                                             pml_execution_flags flags, uint32_t *out_position) {
  if (out_position) *out_position = PML_NONE;
  TRY(device_check(device));
  TRY(device_result(device, check_execution_flags(flags)));
  TRY(device_result(device, pml_operator_desc_validate(desc)));
  text declined = {.allocator = object_allocator(device)};
  adapter *found;
  pml_status status = adapters_find(device, desc, flags, 0, NULL, &declined, &found);
  text_release(&declined);
  if (status == PML_OK && out_position) *out_position = found->position;
  return fail_within(status, "%s", pml_operator_schema_of(desc->type)->name);
}

pml_status pml_device_get_removed_reason(pml_device *device) {
  TRY(device_check(device));
  /* A queue reports its loss only when asked. */
  for (uint32_t i = 0; i < device->adapter_count; i++)
    adapter_wait(&device->adapters[i], device->adapters[i].last_ticket, 0);
  return device_check(device);
}

pml_status pml_device_set_mute_debug_output(pml_device *device, pml_bool mute) {
  TRY(object_check(device, OBJECT_DEVICE));
  if (!(device->flags & PML_DEVICE_DEBUG))
    return pml_fail(PML_ERROR_INVALID_STATE, "the device was created without PML_DEVICE_DEBUG");
  device->muted = mute != 0;
  return PML_OK;
}
