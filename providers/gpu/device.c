/* Opening a device: its options, its cache, and the limits that options tighten. */
#include "providers/gpu/device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/system.h"
#include "base/try.h"
#include "providers/gpu/dense/gemm_rules.h"
#include "providers/gpu/lower.h"

enum { DEFAULT_CACHE_BYTES = 256 << 20 };

gpu_class gpu_class_of_vendor(uint32_t vendor_id) {
  switch (vendor_id) {
    case 0x10de: return GPU_CLASS_NVIDIA;
    case 0x1002: return GPU_CLASS_AMD;
    case 0x8086: return GPU_CLASS_INTEL;
    case 0x13b5:     /* Arm */
    case 0x5143:     /* Qualcomm */
    case 0x4d4f4351: /* Qualcomm, as DXGI has it */
    case 0x1010: /* Imagination */ return GPU_CLASS_MOBILE;
    /* Microsoft's Basic Render Driver. Without a display driver, it is not marked as software. */
    case 0x1414: return GPU_CLASS_SOFTWARE;
    default: return GPU_CLASS_GENERIC;
  }
}

pml_data_types gpu_data_types(const gpu_capabilities *capabilities) {
  return KNOWN_TYPES & ~(capabilities->features & GPU_FLOAT64 ? 0 : PML_TYPE_BIT(PML_FLOAT64));
}

const char *gpu_option(gpu_options *options, const char *key) {
  const char *value = NULL;
  for (uint32_t i = 0; i < options->info->option_count; i++) {
    if (strcmp(options->info->options[i].key, key) != 0) continue;
    options->known[i] = true;
    value = options->info->options[i].value;
  }
  return value;
}

pml_status gpu_option_number(gpu_options *options, const char *key, uint64_t *value) {
  const char *digits = gpu_option(options, key);
  if (!digits) return PML_OK;
  errno = 0;
  uint64_t number = strtoull(digits, NULL, 10);
  if (errno || !*digits || digits[strspn(digits, "0123456789")])
    return options->host->fail(PML_ERROR_INVALID_ARGUMENT,
                               "option %s is \"%s\"; it takes a whole number", key, digits);
  *value = number;
  return PML_OK;
}

static pml_status choose_folders(gpu_device *device, gpu_options *options) {
  device->cache = (disk_cache){device->host->allocator, .max_bytes = DEFAULT_CACHE_BYTES};
  TRY(gpu_option_number(options, "cache_bytes", &device->cache.max_bytes));
  device->cache_folder = disk_cache_home(&device->arena);
  if (device->cache_folder && device->cache.max_bytes)
    device->cache.folder = arena_format(&device->arena, "%s/kernels", device->cache_folder);

  const char *dump = gpu_option(options, "dump_folder");
  int error = dump ? file_make_folders(dump) : 0;
  if (error)
    return device->host->fail(PML_ERROR_IO, "option dump_folder: %s: %s", dump, strerror(error));
  if (dump) device->dump_folder = arena_copy_string(&device->arena, dump);
  return device->arena.failed ? gpu_out_of_memory(device->host) : PML_OK;
}

/* The index of the `length` characters at `word` among `names`. */
static pml_status find_name(const gpu_options *options, const char *key, const char *word,
                            size_t length, const char *names, uint32_t *out_index) {
  *out_index = 0;
  for (const char *name = names; *name; name += strspn(name, ", "), ++*out_index) {
    if (strcspn(name, ",") == length && !strncmp(name, word, length)) return PML_OK;
    name += strcspn(name, ",");
  }
  return options->host->fail(PML_ERROR_INVALID_ARGUMENT, "option %s has \"%.*s\"; it takes %s", key,
                             (int)length, word, names);
}

static pml_status withdraw_features(gpu_capabilities *capabilities, gpu_options *options) {
  /* In the order of their bits. */
  static const char names[] = "float64, int64, small_access, half_rounding, subgroups, half_math, "
                              "matrix_units, images, resident_groups, packed_dot, "
                              "integer_units, bfloat16_units";
  const char *list = gpu_option(options, "without");
  for (const char *word = list ? list : ""; *(word += strspn(word, ", "));) {
    size_t length = strcspn(word, ", ");
    uint32_t bit;
    TRY(find_name(options, "without", word, length, names, &bit));
    capabilities->features &= ~(1u << bit);
    word += length;
  }
  return PML_OK;
}

static pml_status choose_class(gpu_capabilities *capabilities, gpu_options *options) {
  const char *name = gpu_option(options, "device_class");
  uint32_t index = capabilities->device_class;
  if (name)
    TRY(find_name(options, "device_class", name, strlen(name),
                  "generic, software, nvidia, amd, intel, mobile", &index));
  capabilities->device_class = (gpu_class)index;
  return PML_OK;
}

static pml_status set_watchdog(gpu_device *device, gpu_options *options) {
  uint64_t submission_ms = gpu_usual_submission_ms(device->capabilities.device_class);
  TRY(gpu_option_number(options, "submission_ms", &submission_ms));
  device->watchdog = gpu_watchdog_of(&device->capabilities, submission_ms);
  return PML_OK;
}

static pml_status tighten(gpu_options *options, const char *key, uint64_t least, uint64_t *limit) {
  uint64_t wanted = UINT64_MAX;
  TRY(gpu_option_number(options, key, &wanted));
  if (wanted < least)
    return options->host->fail(PML_ERROR_INVALID_ARGUMENT,
                               "option %s is %" PRIu64 "; it must be at least %" PRIu64, key,
                               wanted, least);
  *limit = MIN(*limit, wanted);
  return PML_OK;
}

static pml_status tighten_limits(gpu_capabilities *limits, gpu_options *options) {
  const struct {
    const char *key;
    uint32_t least, *limit;
  } rows[] = {{"max_group_size", GPU_LEAST_GROUP_LIMIT, &limits->max_group_size},
              {"max_group_count", 1, &limits->max_group_count[0]},
              {"max_group_count", 1, &limits->max_group_count[1]},
              {"max_group_count", 1, &limits->max_group_count[2]},
              {"max_shared_bytes", 16384, &limits->max_shared_bytes},
              {"max_bindings", 4, &limits->max_bindings},
              {"max_arguments", 32, &limits->max_arguments}};
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    uint64_t limit = *rows[i].limit;
    TRY(tighten(options, rows[i].key, rows[i].least, &limit));
    *rows[i].limit = (uint32_t)limit;
  }
  limits->max_bindings = MIN(limits->max_bindings, GPU_MAX_BINDINGS);
  limits->binding_alignment = MAX(limits->binding_alignment, 16);
  return tighten(options, "max_binding_bytes", 4096, &limits->max_binding_bytes);
}

static pml_status open_parts(gpu_device *device, gpu_instance *instance, const pml_open_info *info,
                             pml_device_info *out_info) {
  gpu_options options = {device->host, info, ARENA_NEW(&device->arena, bool, info->option_count)};
  if (!options.known) return gpu_out_of_memory(device->host);
  TRY(choose_folders(device, &options));
  gpu_queue *queue = NULL;
  TRY(device->driver->open(instance, info, &device->cache, out_info, &device->capabilities,
                           &queue));
  device->queue = queue;
  TRY(withdraw_features(&device->capabilities, &options));
  TRY(choose_class(&device->capabilities, &options));
  TRY(set_watchdog(device, &options));
  if (!device->capabilities.compute_units)
    device->capabilities.compute_units =
        gemm_rules_of(device->capabilities.device_class)->compute_units;
  TRY(tighten_limits(&device->capabilities, &options));
  out_info->data_types = gpu_data_types(&device->capabilities);
  device->info = *out_info;
  TRY(gpu_dense_open(device, &options));
  for (uint32_t i = 0; i < info->option_count; i++)
    if (info->options[i].provider && !options.known[i])
      return device->host->fail(PML_ERROR_INVALID_ARGUMENT, "%s has no option \"%s\"",
                                device->driver->name, info->options[i].key);
  return PML_OK;
}

pml_status gpu_open_device(const pml_host *host, const gpu_driver *driver, gpu_instance *instance,
                           const pml_open_info *info, pml_device_info *out_info,
                           gpu_device **out_device) {
  gpu_device *device = *out_device = MEMORY_NEW(host->allocator, gpu_device, 1);
  if (!device) return gpu_out_of_memory(host);
  device->host = host;
  device->driver = driver;
  device->arena.allocator = device->pipelines.arena.allocator = host->allocator;
  pthread_mutex_init(&device->pipelines.lock, NULL);
  pthread_mutex_init(&device->shared_lock, NULL);
  pthread_mutex_init(&device->submit_lock, NULL);
  pml_status status = open_parts(device, instance, info, out_info);
  if (status == PML_OK) return PML_OK;
  gpu_close_device(device);
  *out_device = NULL;
  return status;
}

void gpu_close_device(gpu_device *device) {
  gpu_dense_close(device);
  for (uint32_t i = 0; i < device->pipelines.list.count; i++)
    device->driver->release_pipeline(device->queue, device->pipelines.list.items[i]);
  if (device->queue) device->driver->close(device->queue);
  pthread_mutex_destroy(&device->shared_lock);
  pthread_mutex_destroy(&device->submit_lock);
  pthread_mutex_destroy(&device->pipelines.lock);
  arena_release(&device->pipelines.arena);
  arena_release(&device->arena);
  memory_free(device->host->allocator, device);
}

pml_status gpu_allocate(gpu_device *device, pml_heap heap, uint64_t size, pml_range *out_range) {
  pml_buffer_info info = {sizeof info, heap, size};
  *out_range = (pml_range){0};
  if (!size) return PML_OK;
  TRY(device->driver->create_buffer(device->queue, &info));
  *out_range = (pml_range){info.memory, info.buffer, 0, size};
  return PML_OK;
}

void gpu_free(gpu_device *device, const pml_range *range) {
  if (range->buffer) device->driver->release_buffer(device->queue, range->buffer);
}
