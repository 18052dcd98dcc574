/* The execution provider of one session: its options, its device and its callbacks. */
#include <stdlib.h>
#include <string.h>

#include "frontends/onnxruntime/plugin.h"

typedef struct settings {
  arena pool;
  pml_device_desc device;
  pml_onnx_model_desc model;
  ARENA_LIST(pml_option) options;
} settings;

static pml_status check_switch(const char *key, const char *value) {
  if (!strcmp(value, "0") || !strcmp(value, "1")) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "option '%s' is 0 or 1, not '%s'", key, value);
}

static pml_status set_flag(const char *key, const char *value, const char *setting_value,
                           uint32_t flag, uint32_t *flags) {
  TRY(check_switch(key, value));
  if (!strcmp(value, setting_value)) *flags |= flag;
  return PML_OK;
}

static pml_status set_variant_limit(settings *chosen, const char *value) {
  chosen->model.variant_limit = strtoull(value, NULL, 10);
  if (chosen->model.variant_limit && !value[strspn(value, "0123456789")]) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "option 'variant_limit' cannot be '%s'", value);
}

static pml_status apply_option(settings *chosen, const char *key, const char *value) {
  if (!strcmp(key, "providers")) {
    chosen->device.providers = value;
    return PML_OK;
  }
  if (!strcmp(key, "variant_limit")) return set_variant_limit(chosen, value);
  if (!strcmp(key, "fallback"))
    return set_flag(key, value, "0", PML_DEVICE_NO_FALLBACK, &chosen->device.flags);
  if (!strcmp(key, "half_precision"))
    return set_flag(key, value, "1", PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION,
                    &chosen->model.flags);
  if (!strcmp(key, "reduced_precision"))
    return set_flag(key, value, "1", PML_EXECUTION_ALLOW_REDUCED_PRECISION, &chosen->model.flags);
  if (!strcmp(key, "meta_commands"))
    return set_flag(key, value, "0", PML_EXECUTION_DISABLE_META_COMMANDS, &chosen->model.flags);
  if (!strcmp(key, "exact_shapes")) {
    if (!strcmp(value, "1")) chosen->model.open_flags |= PML_ONNX_OPEN_EXACT_SHAPES;
    return check_switch(key, value);
  }
  const char *dot = strchr(key, '.');
  if (!dot && strcmp(key, "threads") != 0 && strcmp(key, "partition_cache") != 0 &&
      strcmp(key, "partition_cache_bytes") != 0)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                    "there is no option '%s'; there are providers, threads, fallback, "
                    "half_precision, reduced_precision, meta_commands, exact_shapes, "
                    "variant_limit, partition_cache, partition_cache_bytes and PROVIDER.KEY",
                    key);
  pml_option option = {NULL, dot ? dot + 1 : key, value};
  if (dot) option.provider = arena_format(&chosen->pool, "%.*s", (int)(dot - key), key);
  (void)ARENA_PUSH(&chosen->pool, &chosen->options, option);
  return chosen->pool.failed ? out_of_memory() : PML_OK;
}

static void forward_log(void *logger, pml_log_level level, const char *message) {
  static const OrtLoggingLevel levels[] = {[PML_LOG_ERROR] = ORT_LOGGING_LEVEL_ERROR,
                                           [PML_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING,
                                           [PML_LOG_INFO] = ORT_LOGGING_LEVEL_INFO,
                                           [PML_LOG_DEBUG] = ORT_LOGGING_LEVEL_VERBOSE};
  plugin_log(logger, levels[level], message);
}

static bool is_switched_on(const OrtKeyValuePairs *entries, const char *key) {
  const char *value = ort->GetKeyValue(entries, key);
  return value && !strcmp(value, "1");
}

static pml_status configure_contexts(const OrtKeyValuePairs *entries, context_settings *context) {
  const char *path = ort->GetKeyValue(entries, "ep.context_file_path");
  context->writes = is_switched_on(entries, "ep.context_enable");
  context->embeds = is_switched_on(entries, "ep.context_embed_mode");
  if (path) text_append(&context->path, path);
  return context->path.failed ? out_of_memory() : PML_OK;
}

static pml_status configure(execution_provider *self, const OrtKeyValuePairs *entries,
                            const OrtLogger *default_logger, settings *chosen) {
  const char *const *keys, *const *values;
  /* ONNX Runtime puts the provider's name, in lower case, before each of its options. */
  const char *option_prefix = self->resident ? "ep.portmlresident." : "ep.portml.";
  size_t count, prefix_size = strlen(option_prefix);
  ort->GetKeyValuePairs(entries, &keys, &values, &count);
  for (size_t i = 0; i < count; i++)
    if (!strncmp(keys[i], option_prefix, prefix_size))
      TRY(apply_option(chosen, keys[i] + prefix_size, values[i]));
  chosen->device.option_count = chosen->options.count;
  chosen->device.options = chosen->options.items;
  self->model_desc = chosen->model;
  TRY(configure_contexts(entries, &self->context));
  /* A session's own logger can end before its provider does. */
  pml_instance_desc desc = {sizeof desc, .log = forward_log, .user_data = (void *)default_logger};
  pml_instance *instance;
  TRY(pml_instance_create(&desc, &instance));
  pml_status status = pml_device_create(instance, &chosen->device, &self->device);
  pml_release(instance);
  return status;
}

static const char *ORT_API_CALL get_name(const OrtEp *callbacks) {
  return ((const execution_provider *)callbacks)->resident ? RESIDENT_NAME : PLUGIN_NAME;
}

static OrtStatus *ORT_API_CALL start_run(UNUSED OrtEp *callbacks, const OrtRunOptions *options) {
  termination_watch(options);
  return NULL;
}

static OrtStatus *ORT_API_CALL end_run(UNUSED OrtEp *callbacks, UNUSED const OrtRunOptions *options,
                                       UNUSED bool synchronize) {
  termination_watch(NULL);
  return NULL;
}

static OrtStatus *ORT_API_CALL get_capability(OrtEp *callbacks, const OrtGraph *graph,
                                              OrtEpGraphSupportInfo *support) {
  return status_to_ort(claim_nodes((execution_provider *)callbacks, graph, support));
}

static void ORT_API_CALL release_partitions(UNUSED OrtEp *callbacks,
                                            OrtNodeComputeInfo **partitions, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (partitions[i]) partition_release(partitions[i]);
    partitions[i] = NULL;
  }
}

static OrtStatus *ORT_API_CALL compile(OrtEp *callbacks, const OrtGraph **graphs,
                                       const OrtNode **fused, size_t count,
                                       OrtNodeComputeInfo **out_partitions,
                                       OrtNode **out_context_nodes) {
  for (size_t i = 0; i < count; i++) {
    OrtStatus *failure =
        status_to_ort(partition_create((execution_provider *)callbacks, graphs[i], fused[i],
                                       &out_partitions[i], &out_context_nodes[i]));
    if (!failure) continue;
    release_partitions(callbacks, out_partitions, i);
    return failure;
  }
  return NULL;
}

pml_status provider_create(bool resident, const OrtSessionOptions *options, const OrtLogger *logger,
                           const OrtLogger *default_logger, OrtEp **out_provider) {
  execution_provider *self = MEMORY_NEW(NULL, execution_provider, 1);
  if (!self) return out_of_memory();
  *self = (execution_provider){{PLUGIN_API_VERSION, get_name, get_capability, compile,
                                release_partitions, .OnRunStart = start_run, .OnRunEnd = end_run},
                               logger,
                               resident};
  settings chosen = {.device = {sizeof chosen.device}, .model = {sizeof chosen.model}};
  OrtKeyValuePairs *entries = NULL;
  pml_status status = status_from_ort(ort->GetSessionOptionsConfigEntries(options, &entries));
  if (status == PML_OK) status = configure(self, entries, default_logger, &chosen);
  ort->ReleaseKeyValuePairs(entries);
  arena_release(&chosen.pool);
  if (status == PML_OK)
    *out_provider = &self->callbacks;
  else
    provider_release(&self->callbacks);
  return status;
}

void provider_release(OrtEp *callbacks) {
  execution_provider *self = (execution_provider *)callbacks;
  termination_probe_release(&self->probe);
  text_release(&self->context.path);
  pml_release(self->device);
  memory_free(NULL, self);
}
