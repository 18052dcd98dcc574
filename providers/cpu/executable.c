#include "providers/cpu/executable.h"

#include <stdatomic.h>

#include "base/system.h"
#include "base/try.h"
#include "providers/common/plan.h"
#include "providers/common/shared.h"
#include "providers/cpu/bfloat16/choice.h"
#include "providers/cpu/device.h"
#include "providers/cpu/machine.h"
#include "providers/cpu/processor.h"
#include "providers/cpu/rewrite/rewrite.h"
#include "providers/cpu/schedule.h"

typedef struct kernel_timing {
  _Atomic uint64_t start_ns, duration_ns;
} kernel_timing;

/* A stretch of scratch memory for each of `width` threads. */
typedef struct scratch_layout {
  uint64_t stride;
  uint32_t width;
} scratch_layout;

typedef struct cpu_executable {
  ir_program *program;
  const cpu_device *device;
  /* Scratch follows the plan's own temporary memory. */
  uint64_t scratch_sizes[IR_PHASE_COUNT];
  uint64_t common_strides[IR_PHASE_COUNT]; /* for the kernels whose scratch suits the cache */
  const cpu_appointment *schedules[IR_PHASE_COUNT];
  kernel_timing *timings; /* null unless profiling */
} cpu_executable;

static pml_status out_of_memory(const pml_context *context, const char *purpose) {
  return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory for %s", purpose);
}

static void *allocate_block(const pml_context *context, uint64_t size) {
  size_t alignment = size >= MACHINE_HUGE_PAGE_SIZE ? MACHINE_HUGE_PAGE_SIZE : IR_BUFFER_ALIGNMENT;
  void *memory = memory_allocate(context->host->allocator, size, alignment);
  if (memory) machine_prefer_huge_pages(memory, size);
  return memory;
}

static pml_status allocate_weights(const pml_context *context, const ir_buffer *buffer,
                                   pml_range *out_range) {
  *out_range = (pml_range){.memory = allocate_block(context, buffer->size), .size = buffer->size};
  return out_range->memory ? PML_OK : out_of_memory(context, "weights");
}

static void release_weights(const pml_context *context, const pml_range *range) {
  memory_free(context->host->allocator, range->memory);
}

static const ir_storage weight_storage = {allocate_weights, release_weights};

static bool accepts_fusion(const ir_target *target, const ir_step *fused) {
  (void)target;
  return fused->kind != IR_NORMALIZE ||
         (fused->expression.instruction_count + CPU_NORMALIZE_INSTRUCTIONS <= IR_MAX_INSTRUCTIONS &&
          fused->expression.operand_count + CPU_NORMALIZE_OPERANDS <= IR_MAX_OPERANDS);
}

/* One pass over the steps. Returns whether any lacked a kernel, and so may have made more. */
static bool select_kernels(cpu_compiler *compiler, cpu_selector *select) {
  ir_program *program = compiler->program;
  bool selected = false;
  compiler->steps = ir_take_steps(program);
  for (compiler->next = 0; compiler->next < compiler->steps.count && !program->arena.failed;) {
    ir_step *step = compiler->steps.items[compiler->next++];
    if (step->kernel) {
      (void)ARENA_PUSH(&program->arena, &program->steps, step);
    } else {
      program->origin = step->origin;
      select(compiler, step);
      selected = true;
    }
  }
  return selected;
}

static uint64_t wanted_stride(const ir_step *step) {
  const cpu_kernel *kernel = step->kernel;
  return kernel ? round_up(kernel->scratch_size, IR_BUFFER_ALIGNMENT) : 0;
}

static uint64_t largest_common_stride(const cpu_device *device) {
  return 2 * device->level2_size;
}

/* Scratch beyond the cache's size holds a whole row or plane. A step has few of those, so only as
 * many threads get one as have work, and as the step's own tensors justify. */
static scratch_layout lay_out_scratch(const cpu_executable *executable, ir_phase phase,
                                      const ir_step *step) {
  enum { MOST_BYTES_PER_TENSOR_BYTE = 4 };
  const cpu_device *device = executable->device;
  uint64_t stride = wanted_stride(step), common = executable->common_strides[phase];
  if (stride <= common) return (scratch_layout){common, device->thread_count};
  uint64_t budget = MAX(saturating_multiply(ir_step_bytes(step), MOST_BYTES_PER_TENSOR_BYTE),
                        largest_common_stride(device) * device->thread_count);
  uint32_t busy = ((const cpu_kernel *)step->kernel)->most_threads, most = device->thread_count;
  if (busy) most = MIN(busy, most);
  return (scratch_layout){stride, (uint32_t)MIN(MAX(budget / stride, 1), most)};
}

static void measure_scratch(cpu_executable *executable, ir_phase phase) {
  const ir_steps *steps = &executable->program->phases[phase];
  uint64_t *common = &executable->common_strides[phase], *size = &executable->scratch_sizes[phase];
  for (uint32_t i = 0; i < steps->count; i++) {
    uint64_t stride = wanted_stride(steps->items[i]);
    if (stride <= largest_common_stride(executable->device)) *common = MAX(*common, stride);
  }
  for (uint32_t i = 0; i < steps->count; i++) {
    scratch_layout layout = lay_out_scratch(executable, phase, steps->items[i]);
    *size = MAX(*size, saturating_multiply(layout.stride, layout.width));
  }
}

static uint64_t temporary_size(const cpu_executable *executable, ir_phase phase) {
  uint64_t scratch = executable->scratch_sizes[phase];
  if (scratch) scratch = saturating_add(scratch, IR_BUFFER_ALIGNMENT);
  return saturating_add(executable->program->temporary_sizes[phase], scratch);
}

static pml_status schedule_phase(cpu_executable *executable, ir_phase phase) {
  ir_program *program = executable->program;
  cpu_appointment *schedule = cpu_schedule(program, &program->phases[phase]);
  if (!schedule) return out_of_memory(program->context, "kernels");
  for (cpu_appointment *each = schedule; each->step; each++) {
    scratch_layout scratch = lay_out_scratch(executable, phase, each->step);
    each->scratch_stride = scratch.stride;
    each->width = scratch.width;
  }
  executable->schedules[phase] = schedule;
  return PML_OK;
}

static pml_status build(ir_program *program, pml_executable_info *out_info) {
  const cpu_device *device = program->context->device;
  cpu_compiler compiler = {.program = program,
                           .flags = program->partition->flags,
                           .thread_count = device->thread_count,
                           .features = device->isa->features,
                           .level1_size = device->level1_size,
                           .level2_size = device->level2_size};
  bfloat16_narrow_tensors(&compiler);
  while (select_kernels(&compiler, device->isa->select) || cpu_share_tables(program)) continue;
  TRY(ir_plan(program, out_info));

  cpu_executable *executable = CPU_NEW(&compiler, cpu_executable);
  if (executable && (compiler.flags & PML_EXECUTION_PROFILE))
    executable->timings =
        ARENA_NEW(&program->arena, kernel_timing, program->phases[IR_PHASE_EXECUTE].count);
  if (!executable || program->arena.failed) return out_of_memory(program->context, "kernels");
  executable->program = program;
  executable->device = device;
  for (ir_phase phase = 0; phase < IR_PHASE_COUNT; phase++) measure_scratch(executable, phase);
  out_info->temporary_size = temporary_size(executable, IR_PHASE_EXECUTE);
  out_info->initialization_temporary_size = temporary_size(executable, IR_PHASE_INITIALIZE);
  TRY(ir_acquire_shared(program, &weight_storage));
  for (ir_phase phase = 0; phase < IR_PHASE_COUNT; phase++) TRY(schedule_phase(executable, phase));
  out_info->executable = executable;
  return PML_OK;
}

pml_status cpu_compile(const pml_context *context, const pml_partition *partition,
                       pml_executable_info *out_info) {
  static const ir_target target = {.accepts = accepts_fusion, .has_integer_depthwise = true};
  ir_program *program;
  TRY(ir_program_create(context, partition, &target, &program));
  pml_status status = build(program, out_info);
  if (status != PML_OK) ir_program_release(program);
  return status;
}

void cpu_release_executable(const pml_context *context, void *executable) {
  (void)context;
  ir_program_release(((cpu_executable *)executable)->program);
}

/* A core of ABI 1.0 sends a shorter command. The application's code runs in its own float mode. */
static bool is_cancelled(const pml_command *command, uint32_t callers_mode, uint32_t *mode) {
  if (command->struct_size <= offsetof(pml_command, is_cancelled) || !command->is_cancelled)
    return false;
  if (*mode != callers_mode) processor_set_float_mode(*mode = callers_mode);
  return command->is_cancelled(command->user_data);
}

/* `steps` are the phase's, or some of them in order. */
static pml_status run_steps(const cpu_executable *executable, ir_phase phase, const ir_steps *steps,
                            const pml_command *command) {
  const ir_program *program = executable->program;
  kernel_timing *timings = phase == IR_PHASE_EXECUTE ? executable->timings : NULL;
  cpu_call call;
  call.team = cpu_pool_enter(executable->device->pool);
  call.thread_count = executable->device->thread_count;
  call.scratch = (char *)round_up(
      (uintptr_t)command->temporary.memory + program->temporary_sizes[phase], IR_BUFFER_ALIGNMENT);
  if (!call.scratch) call.scratch = (char *)&call; /* C adds not even 0 to a null pointer */

  uint32_t callers_mode = processor_float_mode(), mode = callers_mode;
  uint64_t origin = timings ? system_time_ns() : 0, start = origin;
  uint32_t i = 0;
  const cpu_appointment *own = executable->schedules[phase];
  for (; i < steps->count && !(i && is_cancelled(command, callers_mode, &mode)); i++, own++) {
    while (own->step != steps->items[i]) own++;
    cpu_expect(own + 1);
    uint32_t wanted_mode = own->flush_subnormals ? FLOAT_MODE_FLUSH : FLOAT_MODE_EXACT;
    if (mode != wanted_mode) processor_set_float_mode(mode = wanted_mode);
    cpu_bind(&call, own, command);
    own->kernel->run(&call);
    if (own->kernel == &cpu_byte_loader) ir_finish_load(program, own->step);
    if (!timings) continue;
    uint64_t end = system_time_ns();
    atomic_store_explicit(&timings[i].start_ns, start - origin, memory_order_relaxed);
    atomic_store_explicit(&timings[i].duration_ns, end - start, memory_order_relaxed);
    start = end;
  }
  cpu_pool_leave(call.team);
  if (mode != callers_mode) processor_set_float_mode(callers_mode);
  if (i == steps->count) return PML_OK;
  return program->context->host->fail(PML_ERROR_CANCELLED, "the run was cancelled");
}

static pml_status make_shared_weights(void *user_data, const ir_steps *steps) {
  const cpu_executable *executable = user_data;
  const pml_context *context = executable->program->context;
  uint64_t size = temporary_size(executable, IR_PHASE_SHARED);
  pml_command command = {.temporary = {.memory = allocate_block(context, size), .size = size}};
  if (!command.temporary.memory) return out_of_memory(context, "packing weights");
  pml_status status = run_steps(executable, IR_PHASE_SHARED, steps, &command);
  memory_free(context->host->allocator, command.temporary.memory);
  return status;
}

pml_status cpu_execute(const pml_context *context, const pml_command *command) {
  cpu_executable *executable = command->executable;
  ir_phase phase = IR_PHASE_EXECUTE;
  if (command->kind == PML_COMMAND_INITIALIZE) {
    cpu_device *device = context->device;
    pthread_mutex_lock(&device->shared_weights_mutex);
    pml_status status = ir_fill_shared(executable->program, make_shared_weights, executable);
    pthread_mutex_unlock(&device->shared_weights_mutex);
    TRY(status);
    phase = IR_PHASE_INITIALIZE;
  }
  return run_steps(executable, phase, &executable->program->phases[phase], command);
}

pml_status cpu_describe_kernel(const pml_context *context, void *executable, uint32_t index,
                               pml_kernel_info *out_info) {
  const cpu_executable *described = executable;
  const ir_steps *steps = &described->program->phases[IR_PHASE_EXECUTE];
  if (index >= steps->count)
    return context->host->fail(PML_ERROR_NOT_FOUND, "there is no kernel %u", index);
  ir_describe_step(steps->items[index], out_info);
  const cpu_kernel *kernel = steps->items[index]->kernel;
  out_info->name = kernel->name;
  if (kernel->flops) out_info->flops = kernel->flops;
  if (described->timings) {
    out_info->start_ns = atomic_load(&described->timings[index].start_ns);
    out_info->duration_ns = atomic_load(&described->timings[index].duration_ns);
  }
  return PML_OK;
}
