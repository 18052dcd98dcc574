#include "providers/gpu/workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "base/system.h"
#include "providers/gpu/dense/dense.h"
#include "providers/gpu/source/draft.h"

enum { MAX_THREADS = 32, THREAD_STACK_BYTES = 8 << 20, QUIET_NS = 200 * 1000 * 1000 };

pml_status gpu_workspace_begin(gpu_compiler *compiler, gpu_workspace *workspace) {
  const pml_host *host = compiler->device->host;
  compiler->workspace = workspace;
  *workspace = (gpu_workspace){.arena = {.allocator = host->allocator}};
  gpu_kernel *kernel = memory_allocate(host->allocator, sizeof *kernel, _Alignof(gpu_kernel));
  if (!kernel) return gpu_out_of_memory(host);
  kernel->macros = kernel->code = kernel->piece = (text){.allocator = host->allocator};
  workspace->kernel = kernel;
  return PML_OK;
}

void gpu_workspace_end(gpu_workspace *workspace) {
  if (workspace->kernel) gpu_draft_release_text(workspace->kernel);
  memory_free(workspace->arena.allocator, workspace->kernel);
  arena_release(&workspace->arena);
}

/* The caller holds the lock. */
static gpu_pipeline *known_pipeline(const gpu_pipelines *known, const pml_guid *key) {
  uint32_t index = lookup_find(&known->indices, key, sizeof *key);
  return index == PML_NONE ? NULL : known->list.items[index];
}

gpu_code *gpu_find_code(gpu_compiler *compiler, const pml_guid *key, const gpu_source *source) {
  gpu_workspace *workspace = compiler->workspace;
  uint32_t index = lookup_find(&workspace->code_indices, key, sizeof *key);
  if (index != PML_NONE) return workspace->codes.items[index];

  gpu_code *code = ARENA_NEW(&compiler->program->arena, gpu_code, 1);
  if (!code) return NULL;
  gpu_pipelines *known = &compiler->device->pipelines;
  pthread_mutex_lock(&known->lock);
  *code = (gpu_code){*key, *source, known_pipeline(known, key)};
  pthread_mutex_unlock(&known->lock);
  if (code->pipeline) return code;
  bool listed = ARENA_PUSH(&workspace->arena, &workspace->codes, code) &&
                lookup_set(&workspace->code_indices, &workspace->arena, key, sizeof *key,
                           workspace->codes.count - 1);
  return listed ? code : NULL;
}

const gpu_form *gpu_find_form(gpu_device *device, const pml_guid *key) {
  gpu_pipelines *known = &device->pipelines;
  pthread_mutex_lock(&known->lock);
  uint32_t index = lookup_find(&known->form_indices, key, sizeof *key);
  const gpu_form *form = index == PML_NONE ? NULL : known->forms.items[index];
  pthread_mutex_unlock(&known->lock);
  return form;
}

const gpu_form *gpu_keep_form(gpu_device *device, const pml_guid *key, const gpu_form *form) {
  gpu_pipelines *known = &device->pipelines;
  pthread_mutex_lock(&known->lock);
  gpu_form *kept = arena_copy(&known->arena, form, 1, sizeof *form);
  if (kept)
    kept->numbers =
        arena_copy(&known->arena, form->numbers, form->number_count, sizeof *form->numbers);
  bool listed =
      kept && kept->numbers && ARENA_PUSH(&known->arena, &known->forms, kept) &&
      lookup_set(&known->form_indices, &known->arena, key, sizeof *key, known->forms.count - 1);
  pthread_mutex_unlock(&known->lock);
  return listed ? kept : NULL;
}

static void dump_source(const gpu_device *device, const gpu_code *code) {
  static const char *const suffixes[] = {
      [GPU_GLSL] = "comp", [GPU_OPENCL_C] = "cl", [GPU_HLSL] = "hlsl"};
  text path = {.allocator = device->host->allocator};
  text_format(&path, "%s/%s-%016" PRIx64 ".%s", device->dump_folder, code->source.name,
              hash_64(&code->key, sizeof code->key), suffixes[device->driver->dialect]);
  file_mapping contents = {code->source.text, strlen(code->source.text)};
  int error = path.failed ? 0 : file_replace(path.bytes, 1, &contents);
  if (error)
    device->host->log(device->host, PML_LOG_WARNING, "%s: %s", path.bytes, strerror(error));
  text_release(&path);
}

static pml_status build(gpu_device *device, gpu_code *code) {
  gpu_pipeline *built;
  if (device->dump_folder) dump_source(device, code);
  pml_status status = device->driver->create_pipeline(device->queue, &code->source, &built);
  if (status != PML_OK) return status;

  /* Another compilation may have built the same kernel meanwhile. */
  gpu_pipelines *known = &device->pipelines;
  pthread_mutex_lock(&known->lock);
  code->pipeline = known_pipeline(known, &code->key);
  bool kept = !code->pipeline && ARENA_PUSH(&known->arena, &known->list, built);
  if (kept && lookup_set(&known->indices, &known->arena, &code->key, sizeof code->key,
                         known->list.count - 1))
    code->pipeline = built;
  pthread_mutex_unlock(&known->lock);
  if (!kept) device->driver->release_pipeline(device->queue, built);
  return code->pipeline ? PML_OK : gpu_out_of_memory(device->host);
}

typedef struct build_jobs {
  gpu_device *device;
  gpu_code **codes;
  uint32_t count;
  atomic_uint next;
  _Atomic pml_status status; /* of the first to fail, which leaves its thread's message here */
  char message[1024];
  uint32_t failed_group_size;
  pthread_t caller;
  uint64_t quiet_until; /* when its progress becomes worth showing */
} build_jobs;

static void report_progress(const build_jobs *jobs, uint32_t done) {
  if (pthread_equal(pthread_self(), jobs->caller) && system_time_ns() >= jobs->quiet_until)
    jobs->device->host->progress(jobs->device->host, "compiling kernels", done, jobs->count);
}

static void *take_jobs(void *argument) {
  build_jobs *jobs = argument;
  for (uint32_t index; jobs->status == PML_OK && (index = jobs->next++) < jobs->count;) {
    report_progress(jobs, index);
    pml_status status = build(jobs->device, jobs->codes[index]), none = PML_OK;
    if (status == PML_OK || !atomic_compare_exchange_strong(&jobs->status, &none, status)) continue;
    snprintf(jobs->message, sizeof jobs->message, "%s", jobs->device->host->error_message());
    jobs->failed_group_size = jobs->codes[index]->source.group_size;
  }
  return NULL;
}

pml_status gpu_build_pipelines(gpu_compiler *compiler) {
  gpu_workspace *workspace = compiler->workspace;
  build_jobs jobs = {compiler->device, workspace->codes.items, workspace->codes.count,
                     .caller = pthread_self()};
  /* The tuner reports its own work. */
  jobs.quiet_until = gpu_dense_is_tuning(jobs.device) ? UINT64_MAX : system_time_ns() + QUIET_NS;
  uint32_t wanted = MIN(MIN(jobs.count, system_processor_count()), MAX_THREADS), started = 0;
  pthread_t threads[MAX_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES); /* compilers recurse deeply */
  while (started + 1 < wanted && !pthread_create(&threads[started], &attributes, take_jobs, &jobs))
    started++;
  pthread_attr_destroy(&attributes);
  take_jobs(&jobs);
  while (started) pthread_join(threads[--started], NULL);

  report_progress(&jobs, jobs.count);
  workspace->codes.count = 0;
  workspace->code_indices = (lookup){0};
  if (jobs.status == PML_OK) return PML_OK;
  if (jobs.status == PML_ERROR_UNSUPPORTED) workspace->refused_group_size = jobs.failed_group_size;
  return compiler->device->host->fail(jobs.status, "%s", jobs.message);
}
