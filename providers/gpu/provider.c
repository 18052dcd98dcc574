/* The provider's table: compiling partitions, recording commands, and passing the rest on. */
#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/common/edit.h"
#include "providers/common/plan.h"
#include "providers/gpu/lower.h"
#include "providers/gpu/presence.h"
#include "providers/gpu/recorder.h"
#include "providers/gpu/weights.h"

typedef struct executable {
  ir_program *program; /* its arena holds this */
  gpu_timer *timer;    /* when profiling */
} executable;

/* What gpu_provider_of was given, and returns. */
static _Atomic(const gpu_driver *) driver;
static pml_provider table;

/* Epilogues work on vectors of four, which 64-bit values as pairs of words cannot form. */
static bool has_epilogue_in_pairs(const gpu_device *device, const ir_step *fused) {
  if (fused->kind == IR_MAP || !fused->expression.instruction_count) return false;
  pml_data_types types = PML_TYPE_BIT(fused->outputs[0].type);
  for (uint32_t i = 0; i < fused->expression.operand_count; i++)
    types |= PML_TYPE_BIT(fused->expression.operands[i].type);
  return (types & (PML_TYPE_BIT(PML_INT64) | PML_TYPE_BIT(PML_UINT64)) &&
          !gpu_has(device, GPU_INT64)) ||
         (types & PML_TYPE_BIT(PML_FLOAT64) && !gpu_has(device, GPU_FLOAT64));
}

static bool accepts(const ir_target *target, const ir_step *fused) {
  const gpu_device *device = target->user_data;
  bool dense =
      fused->kind == IR_MATMUL || fused->kind == IR_CONVOLUTION || fused->kind == IR_ATTENTION;
  if (fused->kind == IR_NORMALIZE && fused->normalization.function == IR_HARDMAX) return false;
  if (has_epilogue_in_pairs(device, fused)) return false;
  /* One more tensor may be needed for partial results. */
  return gpu_can_bind(device, ir_step_view_count(fused) + (fused->kind != IR_MAP)) &&
         (!dense || gpu_dense_accepts(device, fused));
}

static ir_target target_of(const gpu_device *device) {
  return (ir_target){accepts, device, .launches_are_costly = true};
}

/* Names the kernels from `first` on after the step, and credits the busiest with its work. */
static void attribute(const ir_program *program, uint32_t first, const ir_step *step) {
  gpu_dispatch *busiest = NULL;
  bool runs_early = ir_is_weight(program, &step->outputs[0]);
  for (uint32_t i = first; i < program->steps.count; i++) {
    ir_step *emitted = program->steps.items[i];
    gpu_dispatch *dispatch = emitted->kernel;
    emitted->origin = step->origin;
    if (ir_is_weight(program, &emitted->outputs[0]) && !runs_early) continue;
    if (!busiest || dispatch->bytes >= busiest->bytes) busiest = dispatch;
  }
  if (!busiest) return;
  busiest->flops += ir_step_flops(step);
  if (program->steps.count == first + 1 && !step->kernel &&
      program->steps.items[first]->output_count <= step->output_count)
    busiest->bytes = ir_step_bytes(step);
}

/* Lowers the first step, with those after it that share its kernels. */
static pml_status lower_next(gpu_compiler *compiler, ir_step *const *steps, uint32_t count,
                             uint32_t *out_taken) {
  if (gpu_is_dynamic_quantization(compiler, steps, count)) {
    *out_taken = GPU_DYNAMIC_QUANTIZATION_STEPS;
    return gpu_lower_dynamic_quantization(compiler, steps);
  }
  *out_taken = MAX(gpu_count_pieces(compiler, steps, count), 1);
  return *out_taken > 1 ? gpu_lower_pieces(compiler, steps, *out_taken)
                        : gpu_lower_step(compiler, steps[0]);
}

static pml_status lower_steps(gpu_compiler *compiler) {
  if (!compiler->checking) gpu_fuse_thin_products(compiler);
  ir_steps steps = ir_take_steps(compiler->program);
  for (uint32_t i = 0, taken; i < steps.count; i += taken) {
    uint32_t first = compiler->program->steps.count;
    ir_step *step = steps.items[i];
    TRY(lower_next(compiler, steps.items + i, steps.count - i, &taken));
    for (uint32_t piece = 1; piece < taken; piece++)
      step->origin =
          ir_origin_union(compiler->program, step->origin, steps.items[i + piece]->origin);
    attribute(compiler->program, first, step);
  }
  return compiler->checking ? PML_OK : gpu_build_pipelines(compiler);
}

static pml_status lower_program(gpu_compiler *compiler) {
  gpu_workspace workspace;
  pml_status status = gpu_workspace_begin(compiler, &workspace);
  if (status == PML_OK) status = lower_steps(compiler);
  if (workspace.refused_group_size > GPU_LEAST_GROUP_LIMIT)
    compiler->refused_group_size = workspace.refused_group_size;
  compiler->workspace = NULL;
  gpu_workspace_end(&workspace);
  return status;
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  ir_target target = target_of(context->device);
  ir_program *program;
  TRY(ir_program_create_for_operator(context, desc, &target, &program));
  pml_status status = lower_program(&(gpu_compiler){context->device, program, flags, true});
  ir_program_release(program);
  return status;
}

static pml_status make_executable(gpu_compiler *compiler, pml_executable_info *out_info) {
  gpu_device *device = compiler->device;
  ir_program *program = compiler->program;
  TRY(lower_program(compiler));
  executable *made = ARENA_NEW(&program->arena, executable, 1);
  TRY(ir_plan(program, out_info));
  TRY(gpu_acquire_weights(program));
  made->program = program;
  if (compiler->flags & PML_EXECUTION_PROFILE)
    TRY(device->driver->create_timer(device->queue, program->phases[IR_PHASE_EXECUTE].count + 1,
                                     &made->timer));
  out_info->executable = made;
  return PML_OK;
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  ir_target target = target_of(context->device);
  for (gpu_compiler compiler = {context->device, .flags = partition->flags};;) {
    uint32_t tried_group_size = gpu_max_group_size(&compiler);
    TRY(ir_program_create(context, partition, &target, &compiler.program));
    pml_status status = make_executable(&compiler, out_info);
    if (status != PML_OK) ir_program_release(compiler.program);
    if (status == PML_OK || gpu_max_group_size(&compiler) == tried_group_size) return status;
  }
}

static gpu_queue *queue_of(const pml_context *context) {
  return ((gpu_device *)context->device)->queue;
}

static void release_executable(const pml_context *context, void *handle) {
  executable *self = handle;
  if (self->timer) driver->release_timer(queue_of(context), self->timer);
  ir_program_release(self->program);
}

static pml_status describe_kernel(const pml_context *context, void *handle, uint32_t index,
                                  pml_kernel_info *out_info) {
  const executable *self = handle;
  const pml_host *host = context->host;
  const ir_steps *steps = &self->program->phases[IR_PHASE_EXECUTE];
  if (index >= steps->count) return host->fail(PML_ERROR_NOT_FOUND, "there is no kernel %u", index);
  const gpu_dispatch *dispatch = steps->items[index]->kernel;
  ir_describe_step(steps->items[index], out_info);
  out_info->name = dispatch->name;
  out_info->flops = dispatch->flops;
  out_info->bytes = dispatch->bytes;
  if (!self->timer) return PML_OK;

  uint64_t *times = MEMORY_NEW(host->allocator, uint64_t, steps->count + 1);
  if (!times) return gpu_out_of_memory(host);
  pml_status status = driver->read_timer(queue_of(context), self->timer, times);
  out_info->start_ns = times[index];
  out_info->duration_ns = times[index + 1] - times[index];
  memory_free(host->allocator, times);
  return status;
}

static pml_status set_resident(const pml_context *context, void *handle, pml_bool resident) {
  return gpu_set_weights_resident(context->device, ((executable *)handle)->program, resident);
}

static pml_native_handle native_device(const pml_context *context) {
  const gpu_device *device = context->device;
  return driver->native_device(device->queue);
}

static pml_status record_command(gpu_recorder *recorder, const pml_command *command) {
  if (command->kind == PML_COMMAND_COPY) {
    gpu_record_copy(recorder, command->outputs, command->inputs);
    return PML_OK;
  }
  const executable *self = command->executable;
  bool initializes = command->kind == PML_COMMAND_INITIALIZE;
  if (initializes) TRY(gpu_fill_weights(recorder->device, self->program));
  const pml_range *buffers = gpu_resolve_buffers(self->program, command, &recorder->arena);
  if (!buffers) return gpu_out_of_memory(recorder->device->host);

  const ir_steps *steps =
      &self->program->phases[initializes ? IR_PHASE_INITIALIZE : IR_PHASE_EXECUTE];
  for (uint32_t i = 0; i <= steps->count; i++) {
    if (self->timer && !initializes) gpu_record_timestamp(recorder, self->timer, i);
    if (i < steps->count) gpu_record_step(recorder, steps->items[i], buffers);
  }
  return PML_OK;
}

static pml_status record(const pml_context *context, uint32_t count,
                         const pml_command *const *commands, const pml_native_handle *native_list,
                         void **out_recording) {
  gpu_recorder recorder = gpu_recorder_start(context->device);
  gpu_job *job = NULL;
  pml_status status = PML_OK;
  for (uint32_t i = 0; i < count && status == PML_OK; i++)
    status = record_command(&recorder, commands[i]);
  if (status == PML_OK) status = gpu_recorder_finish(&recorder, native_list, &job);
  gpu_recorder_clear(&recorder);
  *out_recording = job;
  return status;
}

/* Maps and indexing take 64-bit integers as pairs of words; these operators need the real thing. */
static bool needs_native_integers(pml_operator_type type) {
  switch (type) {
    case PML_OPERATOR_REDUCE:
    case PML_OPERATOR_FOLD:
    case PML_OPERATOR_ARGMIN:
    case PML_OPERATOR_ARGMAX:
    case PML_OPERATOR_TOP_K:
    case PML_OPERATOR_TOP_K1:
    case PML_OPERATOR_MAX_POOLING:
    case PML_OPERATOR_MAX_POOLING1:
    case PML_OPERATOR_MAX_POOLING2:
    case PML_OPERATOR_CUMULATIVE_PRODUCT:
    case PML_OPERATOR_CUMULATIVE_SUMMATION: return true;
    default: return false;
  }
}

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  const gpu_device *device = context->device;
  pml_data_types types = ir_operator_data_types(type);
  if (!device) return types;
  if (!gpu_has(device, GPU_INT64) && needs_native_integers(type))
    types &= ~(PML_TYPE_BIT(PML_INT64) | PML_TYPE_BIT(PML_UINT64));
  return types & device->info.data_types;
}

static pml_device_kind estimate_device_kind(const pml_host *host) {
  (void)host;
  return gpu_may_be_present() ? PML_DEVICE_KIND_GPU : PML_DEVICE_KIND_SOFTWARE;
}

static pml_status create(const pml_host *host, void **out_provider) {
  gpu_instance *instance = NULL;
  TRY(driver->create(host, &instance));
  *out_provider = instance;
  return PML_OK;
}

static void destroy(const pml_context *context) {
  driver->destroy(context->provider);
}

static pml_status describe_device(const pml_context *context, uint32_t index,
                                  pml_device_info *out_info) {
  gpu_capabilities capabilities = {0};
  TRY(driver->describe_device(context->provider, index, out_info, &capabilities));
  out_info->data_types = gpu_data_types(&capabilities);
  return PML_OK;
}

static pml_status open_device(const pml_context *context, const pml_open_info *info,
                              pml_device_info *out_info, void **out_device) {
  gpu_device *device;
  TRY(gpu_open_device(context->host, driver, context->provider, info, out_info, &device));
  *out_device = device;
  return PML_OK;
}

static void close_device(const pml_context *context) {
  gpu_close_device(context->device);
}

static pml_status create_buffer(const pml_context *context, pml_buffer_info *info) {
  return driver->create_buffer(queue_of(context), info);
}

static void release_buffer(const pml_context *context, void *buffer) {
  driver->release_buffer(queue_of(context), buffer);
}

static void release_recording(const pml_context *context, void *recording) {
  gpu_job_release(context->device, recording);
}

static pml_status submit(const pml_context *context, void *recording, uint64_t *out_ticket) {
  return gpu_job_submit(context->device, recording, out_ticket);
}

static pml_status wait_for(const pml_context *context, uint64_t ticket, uint64_t timeout_ns) {
  return driver->wait(queue_of(context), ticket, timeout_ns);
}

static void fill_table(void) {
  table = (pml_provider){.struct_size = sizeof table,
                         .abi_version = PML_PROVIDER_ABI_VERSION,
                         .name = driver->name,
                         .version = PORTML_VERSION,
                         .flags = PML_PROVIDER_WHOLE_PARTITIONS | PML_PROVIDER_SCATTERS_IN_PLACE,
                         .priority = driver->priority,
                         .data_types = KNOWN_TYPES,
                         .device_kind = PML_DEVICE_KIND_GPU,
                         .supports = supports,
                         .compile = compile,
                         .release_executable = release_executable,
                         .operator_data_types = operator_data_types,
                         .create = create,
                         .destroy = destroy,
                         .describe_device = describe_device,
                         .open_device = open_device,
                         .close_device = close_device,
                         .create_buffer = create_buffer,
                         .release_buffer = release_buffer,
                         .record = record,
                         .release_recording = release_recording,
                         .submit = submit,
                         .wait = wait_for,
                         .describe_kernel = describe_kernel,
                         .set_resident = set_resident,
                         .estimate_device_kind = estimate_device_kind,
                         .native_device = native_device};
}

const pml_provider *gpu_provider_of(const gpu_driver *plugin_driver) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  driver = plugin_driver;
  pthread_once(&once, fill_table);
  return &table;
}
