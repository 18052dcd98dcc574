/* A provider on the SDK's compiler, which lowers operators to the primitives of kernels.c, fuses
 * them and plans their memory. docs/provider-sdk.md walks through it. */
#include <pthread.h>
#include <string.h>

#include <base/try.h>
#include <providers/common/shared.h>

#include "kernels.h"

static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  switch (type) {
    case PML_OPERATOR_ACTIVATION_LINEAR:
    case PML_OPERATOR_ACTIVATION_RELU:
    case PML_OPERATOR_ACTIVATION_TANH:
    case PML_OPERATOR_BATCH_NORMALIZATION:
    case PML_OPERATOR_ELEMENT_WISE_ADD:
    case PML_OPERATOR_ELEMENT_WISE_CLIP:
    case PML_OPERATOR_ELEMENT_WISE_DIVIDE:
    case PML_OPERATOR_ELEMENT_WISE_IDENTITY:
    case PML_OPERATOR_ELEMENT_WISE_MULTIPLY:
    case PML_OPERATOR_ELEMENT_WISE_SUBTRACT:
    case PML_OPERATOR_GEMM:
    case PML_OPERATOR_JOIN:
    case PML_OPERATOR_SLICE1:
    case PML_OPERATOR_SPLIT: return PML_TYPE_BIT(PML_FLOAT32);
    default: return 0;
  }
}

/* The compiler makes no fusion that this refuses. */
static bool accepts(const ir_target *self, const ir_step *fused) {
  (void)self;
  return can_run(fused);
}
static const ir_target target = {.accepts = accepts};

static pml_status check_steps(const ir_program *program) {
  for (uint32_t i = 0; i < program->steps.count; i++)
    if (!can_run(program->steps.items[i]))
      return program->context->host->fail(PML_ERROR_UNSUPPORTED, "it has no kernel for this %s",
                                          ir_step_kind_name(program->steps.items[i]->kind));
  return PML_OK;
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  ir_program *program;
  TRY(ir_program_create_for_operator(context, desc, &target, &program));
  pml_status status = check_steps(program);
  ir_program_release(program);
  return status;
}

static pml_status allocate(const pml_context *context, const ir_buffer *buffer,
                           pml_range *out_range) {
  void *memory = memory_allocate(context->host->allocator, buffer->size, IR_BUFFER_ALIGNMENT);
  *out_range = (pml_range){.memory = memory, .size = buffer->size};
  return memory ? PML_OK : context->host->fail(PML_ERROR_OUT_OF_MEMORY, "no memory for weights");
}

static void release(const pml_context *context, const pml_range *range) {
  memory_free(context->host->allocator, range->memory);
}
static const ir_storage storage = {allocate, release};

static void run_steps(const ir_program *program, const pml_command *command,
                      const ir_steps *steps) {
  for (uint32_t i = 0; i < steps->count; i++) {
    const ir_step *step = steps->items[i];
    if (step->kind != IR_LOAD_BYTES) {
      run(program, command, step);
      continue;
    }
    void *copy = ir_resolve(program, command, step->outputs->buffer).memory;
    memcpy(copy, step->load.bytes, step->load.size);
    ir_finish_load(program, step);
  }
}

/* Runs the steps that read only constants. All graphs share their results. */
static pml_status make_weights(void *user_data, const ir_steps *steps) {
  const ir_program *program = user_data;
  const ir_buffer scratch = {.size = program->temporary_sizes[IR_PHASE_SHARED]};
  pml_command command = {0};
  TRY(allocate(program->context, &scratch, &command.temporary));
  run_steps(program, &command, steps);
  release(program->context, &command.temporary);
  return PML_OK;
}

static pml_status prepare(ir_program *program, pml_executable_info *out_info) {
  static pthread_mutex_t weights_lock = PTHREAD_MUTEX_INITIALIZER;
  TRY(check_steps(program));
  TRY(ir_plan(program, out_info));
  TRY(ir_acquire_shared(program, &storage));
  pthread_mutex_lock(&weights_lock);
  pml_status status = ir_fill_shared(program, make_weights, program);
  pthread_mutex_unlock(&weights_lock);
  return status;
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  ir_program *program;
  TRY(ir_program_create(context, partition, &target, &program));
  pml_status status = prepare(program, out_info);
  if (status == PML_OK)
    out_info->executable = program;
  else
    ir_program_release(program);
  return status;
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  (void)context;
  const ir_program *program = command->executable;
  ir_phase phase = command->kind == PML_COMMAND_INITIALIZE ? IR_PHASE_INITIALIZE : IR_PHASE_EXECUTE;
  run_steps(program, command, &program->phases[phase]);
  return PML_OK;
}

static void release_executable(const pml_context *context, void *executable) {
  (void)context;
  ir_program_release(executable);
}

static pml_status describe_kernel(const pml_context *context, void *executable, uint32_t index,
                                  pml_kernel_info *out_info) {
  const ir_steps *steps = &((const ir_program *)executable)->phases[IR_PHASE_EXECUTE];
  if (index >= steps->count) return context->host->fail(PML_ERROR_NOT_FOUND, "no such kernel");
  ir_describe_step(steps->items[index], out_info);
  out_info->name = ir_step_kind_name(steps->items[index]->kind);
  return PML_OK;
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "primitives",
      .version = "1.0",
      .flags = PML_PROVIDER_WHOLE_PARTITIONS,
      .priority = -1,
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .release_executable = release_executable,
      .operator_data_types = operator_data_types,
      .describe_kernel = describe_kernel,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
