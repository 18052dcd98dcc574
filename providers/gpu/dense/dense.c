#include "providers/gpu/dense/dense.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/try.h"
#include "providers/gpu/dense/gemm_selection.h"
#include "providers/gpu/dense/tuner.h"
#include "providers/gpu/dense/tuning_file.h"
#include "providers/gpu/lower.h"

/* A model's layers ask about the same few problems, and selecting takes longer than emitting. */
enum { REMEMBERED_CHOICES = 64 };
typedef struct default_choice {
  uint32_t key[10];
  gemm_choice choice;
} default_choice;

typedef struct gpu_dense {
  gemm_kind forced_kind;
  bool has_forced_choice;
  gemm_choice forced_choice;
  bool tunes;
  pthread_mutex_t lock; /* guards the rest, and keeps trials from timing each other */
  tuning_file tuning;
  default_choice defaults[REMEMBERED_CHOICES]; /* by a hash of their keys */
} gpu_dense;

static pml_status read_forced_kernel(gpu_device *device, const char *name) {
  gpu_dense *dense = device->dense;
  if (!name) return PML_OK;
  for (uint32_t kind = 0; kind < GEMM_KIND_COUNT; kind++) {
    if (strcmp(name, gemm_kind_names[kind]) != 0) continue;
    dense->forced_kind = (gemm_kind)kind;
    return PML_OK;
  }
  dense->has_forced_choice = gemm_choice_parse(name, &dense->forced_choice);
  if (dense->has_forced_choice) return PML_OK;
  return device->host->fail(PML_ERROR_INVALID_ARGUMENT,
                            "option gemm_kernel is \"%s\"; it takes native, right_packed, "
                            "both_packed, right_image, matrix_vector, split_k, matrix_units, or a "
                            "whole choice as a tuning file spells it",
                            name);
}

/* Null if there is to be no file. */
static const char *tuning_path(gpu_device *device, const char *option) {
  if (option) return *option ? arena_copy_string(&device->arena, option) : NULL;
  if (!device->cache_folder) return NULL;
  return arena_format(&device->arena, "%s/tuning/%s-%016" PRIx64 ".txt", device->cache_folder,
                      device->driver->name, hash_64(device->info.name, strlen(device->info.name)));
}

pml_status gpu_dense_open(gpu_device *device, gpu_options *options) {
  const pml_host *host = device->host;
  gpu_dense *dense = device->dense = ARENA_NEW(&device->arena, gpu_dense, 1);
  if (!dense) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  pthread_mutex_init(&dense->lock, NULL);
  dense->tuning = (tuning_file){.host = host,
                                .arena = {.allocator = host->allocator},
                                .path = tuning_path(device, gpu_option(options, "tuning_file")),
                                .provider = device->driver->name,
                                .device = device->info.name,
                                .driver = device->info.driver ? device->info.driver : ""};
  if (device->arena.failed) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");

  uint64_t tunes = 0;
  TRY(gpu_option_number(options, "tune", &tunes));
  dense->tunes = tunes != 0;
  if (dense->tunes && !dense->tuning.path)
    return host->fail(PML_ERROR_INVALID_ARGUMENT,
                      "tuning needs a file: set PORTML_CACHE_DIR or the option tuning_file");
  if (dense->tunes)
    host->log(host, PML_LOG_INFO, "tuning %s into %s", device->info.name, dense->tuning.path);
  TRY(read_forced_kernel(device, gpu_option(options, "gemm_kernel")));
  return tuning_file_load(&dense->tuning, dense->tunes);
}

void gpu_dense_close(gpu_device *device) {
  if (!device->dense) return;
  arena_release(&device->dense->tuning.arena);
  pthread_mutex_destroy(&device->dense->lock);
  device->dense = NULL;
}

bool gpu_dense_accepts(const gpu_device *device, const ir_step *fused) {
  return ir_step_read_count(fused) + fused->output_count <= device->capabilities.max_bindings;
}

bool gpu_dense_is_tuning(const gpu_device *device) {
  return device->dense->tunes;
}

bool dense_has_forced_kernel(const gpu_device *device) {
  return device->dense->has_forced_choice || device->dense->forced_kind != GEMM_KIND_ANY;
}

gemm_device dense_describe_device(const gpu_compiler *compiler) {
  const gpu_capabilities *capabilities = &compiler->device->capabilities;
  gemm_device device = {.device_class = capabilities->device_class,
                        .dispatch_ns = capabilities->dispatch_ns,
                        .compute_units = capabilities->compute_units,
                        .shared_bytes = capabilities->max_shared_bytes,
                        .max_threads = gpu_max_group_size(compiler),
                        .subgroup_size = capabilities->subgroup_size};
  if (gpu_has(compiler->device, GPU_IMAGES)) device.image_size = capabilities->max_image_size;
  if (gpu_has(compiler->device, GPU_MATRIX_UNITS | GPU_SUBGROUPS) &&
      !(compiler->flags & PML_EXECUTION_DISABLE_META_COMMANDS)) {
    device.matrix_m = capabilities->matrix_m;
    device.matrix_n = capabilities->matrix_n;
    device.matrix_k = capabilities->matrix_k;
    if (gpu_has(compiler->device, GPU_INTEGER_UNITS))
      device.integer_k = capabilities->integer_matrix_k;
    if (gpu_has(compiler->device, GPU_BFLOAT16_UNITS)) device.bfloat16_k = capabilities->matrix_k;
  }
  return device;
}

bool dense_may_reduce(const gpu_compiler *compiler, pml_data_type type) {
  return type == PML_FLOAT32 && compiler->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION &&
         dense_describe_device(compiler).bfloat16_k;
}

/* Leaves `choice` as it is unless there is a tuned one that the device can run. */
static pml_status look_up_or_tune(gpu_compiler *compiler, const ir_step *step,
                                  const gemm_problem *problem, gpu_lowering lower,
                                  gemm_choice *choice) {
  gpu_dense *dense = compiler->device->dense;
  gemm_device device = dense_describe_device(compiler);
  const tuning_entry *entry = tuning_file_find(&dense->tuning, problem);
  if (dense->tunes && !(entry && entry->fresh)) {
    TRY(tune_on_device(compiler, step, problem, lower, choice));
    return tuning_file_store(&dense->tuning, problem, choice);
  }
  if (entry && gemm_choice_is_valid(&device, problem, &entry->choice)) *choice = entry->choice;
  return PML_OK;
}

static gemm_choice default_for(gpu_dense *dense, const gemm_device *device,
                               const gemm_problem *problem) {
  default_choice wanted = {{problem->m, problem->n, problem->k, problem->batch, problem->type,
                            problem->right_constant, problem->convolution, problem->reduced,
                            device->matrix_m, device->max_threads}};
  default_choice *kept =
      &dense->defaults[hash_64(wanted.key, sizeof wanted.key) % REMEMBERED_CHOICES];
  pthread_mutex_lock(&dense->lock);
  if (memcmp(kept->key, wanted.key, sizeof wanted.key) != 0) {
    wanted.choice = gemm_select(device, problem, dense->forced_kind);
    *kept = wanted;
  }
  gemm_choice choice = kept->choice;
  pthread_mutex_unlock(&dense->lock);
  return choice;
}

pml_status dense_lower_with_best_choice(gpu_compiler *compiler, const ir_step *step,
                                        const gemm_problem *problem, gpu_lowering lower) {
  gpu_dense *dense = compiler->device->dense;
  gemm_device device = dense_describe_device(compiler);
  gemm_choice choice = default_for(dense, &device, problem);
  if (dense->has_forced_choice && gemm_choice_is_valid(&device, problem, &dense->forced_choice)) {
    choice = dense->forced_choice;
  } else if (dense->forced_kind == GEMM_KIND_ANY && !compiler->checking) {
    pthread_mutex_lock(&dense->lock);
    pml_status status = look_up_or_tune(compiler, step, problem, lower, &choice);
    pthread_mutex_unlock(&dense->lock);
    TRY(status);
  }
  return lower(compiler, step, &choice);
}
