/* A vendor's plugin, on oneDNN's C API. oneDNN picks each tensor's format. Weights are reordered to
 * it once, at initialization, and other tensors at each execution if their own differs. */
#include <stdbool.h>
#include <stdlib.h>

#include "describe.h"

typedef struct argument {
  layout_view chosen;
  dnnl_primitive_t reorder; /* null if the caller's bytes serve as they are */
  bool packed;              /* its reordered form is in persistent memory, not temporary */
  uint64_t offset;
} argument;

typedef struct executable {
  description described;
  dnnl_primitive_t primitive;
  layout_view scratch; /* at the start of temporary memory */
  argument arguments[ARGUMENT_COUNT];
} executable;

/* Max pooling is left out, since oneDNN's drops the NaN that PortML's must pass on. */
static pml_data_types operator_data_types(const pml_context *context, pml_operator_type type) {
  (void)context;
  bool known = type == PML_OPERATOR_CONVOLUTION || type == PML_OPERATOR_GEMM ||
               type == PML_OPERATOR_AVERAGE_POOLING;
  return known ? PML_TYPE_BIT(PML_FLOAT32) : 0;
}

static pml_status create(const pml_host *host, void **out_provider) {
  dnnl_engine_t engine = NULL;
  dnnl_status_t status = dnnl_engine_create(&engine, dnnl_cpu, 0);
  *out_provider = engine;
  return check(host, status, "a CPU engine");
}

static void destroy(const pml_context *context) {
  dnnl_engine_destroy(context->provider);
}

static pml_status supports(const pml_context *context, const pml_operator_desc *desc,
                           pml_execution_flags flags) {
  (void)flags;
  description described;
  pml_status status = describe(context->host, context->provider, desc, &described);
  release_description(&described);
  return status;
}

static void release_executable(const pml_context *context, void *compiled) {
  (void)context;
  executable *self = compiled;
  for (int i = 0; i < ARGUMENT_COUNT; i++) dnnl_primitive_destroy(self->arguments[i].reorder);
  dnnl_primitive_destroy(self->primitive);
  release_description(&self->described);
  free(self);
}

static uint64_t take(uint64_t *region_size, layout_view tensor) {
  enum { ALIGNMENT = 64 };
  uint64_t offset = *region_size;
  *region_size += (dnnl_memory_desc_get_size(tensor) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return offset;
}

static dnnl_status_t plan_argument(dnnl_engine_t engine, executable *self, int index,
                                   pml_executable_info *info) {
  static const dnnl_query_t queries[] = {dnnl_query_src_md, dnnl_query_weights_md,
                                         dnnl_query_weights_md, dnnl_query_dst_md};
  argument *planned = &self->arguments[index];
  layout_view given = VIEW(self->described.given[index]);
  planned->chosen =
      dnnl_primitive_desc_query_md(self->described.primitive, queries[index], index == BIAS);
  if (dnnl_memory_desc_equal(given, planned->chosen)) return dnnl_success;
  planned->packed = self->described.tensors[index]->desc->flags & PML_TENSOR_OWNED;
  planned->offset =
      take(planned->packed ? &info->persistent_size : &info->temporary_size, planned->chosen);
  if (planned->packed) {
    info->input_uses[index] = PML_USE_AT_INITIALIZATION;
    info->needs_initialization = true;
  }
  dnnl_primitive_desc_t reorder = NULL;
  dnnl_status_t status = dnnl_reorder_primitive_desc_create(
      &reorder, index == DESTINATION ? planned->chosen : given, engine,
      index == DESTINATION ? given : planned->chosen, engine, NULL);
  if (status == dnnl_success) status = dnnl_primitive_create(&planned->reorder, reorder);
  dnnl_primitive_desc_destroy(reorder);
  return status;
}

static dnnl_status_t plan(dnnl_engine_t engine, executable *self, pml_executable_info *info) {
  self->scratch =
      dnnl_primitive_desc_query_md(self->described.primitive, dnnl_query_scratchpad_md, 0);
  take(&info->temporary_size, self->scratch);
  dnnl_status_t status = dnnl_primitive_create(&self->primitive, self->described.primitive);
  for (int i = 0; status == dnnl_success && i < ARGUMENT_COUNT; i++)
    if (self->described.tensors[i]) status = plan_argument(engine, self, i, info);
  return status;
}

static pml_status compile(const pml_context *context, const pml_partition *partition,
                          pml_executable_info *out_info) {
  executable *self = out_info->executable = calloc(1, sizeof *self);
  if (!self) return context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  pml_status status =
      describe(context->host, context->provider, partition->nodes[0]->desc, &self->described);
  if (status == PML_OK)
    status = check(context->host, plan(context->provider, self, out_info), "a primitive");
  if (status != PML_OK) release_executable(context, self);
  return status;
}

/* One command's objects. After a failure, the functions below do nothing. */
typedef struct call {
  dnnl_engine_t engine;
  dnnl_stream_t stream;
  dnnl_status_t status;
  int memory_count;
  dnnl_memory_t memories[2 * ARGUMENT_COUNT + 1];
} call;

static dnnl_memory_t wrap(call *self, layout_view tensor, const pml_range *range, uint64_t offset) {
  dnnl_memory_t *made = &self->memories[self->memory_count++];
  if (self->status == dnnl_success)
    self->status = dnnl_memory_create(made, tensor, self->engine,
                                      range->memory ? (char *)range->memory + offset : NULL);
  return *made;
}

static void run(call *self, dnnl_primitive_t primitive, int count,
                const dnnl_exec_arg_t *arguments) {
  if (self->status == dnnl_success)
    self->status = dnnl_primitive_execute(primitive, self->stream, count, arguments);
}

static void reorder(call *self, dnnl_primitive_t primitive, dnnl_memory_t from, dnnl_memory_t to) {
  if (primitive)
    run(self, primitive, 2, (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

static void run_command(call *self, const pml_command *command) {
  static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST};
  const executable *compiled = command->executable;
  bool initializing = command->kind == PML_COMMAND_INITIALIZE;
  dnnl_exec_arg_t arguments[ARGUMENT_COUNT + 1];
  dnnl_memory_t given = NULL, chosen = NULL;
  int count = 0;
  for (int i = 0; i < ARGUMENT_COUNT; i++) {
    const argument *planned = &compiled->arguments[i];
    if (!planned->chosen || (initializing && !planned->packed)) continue;
    bool bound = planned->packed == initializing;
    if (bound)
      chosen = given = wrap(self, VIEW(compiled->described.given[i]),
                            i == DESTINATION ? command->outputs : &command->inputs[i], 0);
    if (planned->reorder)
      chosen = wrap(self, planned->chosen,
                    planned->packed ? &command->persistent : &command->temporary, planned->offset);
    if (bound && i != DESTINATION) reorder(self, planned->reorder, given, chosen);
    arguments[count++] = (dnnl_exec_arg_t){names[i], chosen};
  }
  if (initializing) return;
  arguments[count++] =
      (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, wrap(self, compiled->scratch, &command->temporary, 0)};
  run(self, compiled->primitive, count, arguments);
  reorder(self, compiled->arguments[DESTINATION].reorder, chosen, given);
}

static pml_status execute(const pml_context *context, const pml_command *command) {
  call self = {context->provider};
  self.status = dnnl_stream_create(&self.stream, self.engine, dnnl_stream_default_flags);
  run_command(&self, command);
  if (self.status == dnnl_success) self.status = dnnl_stream_wait(self.stream);
  while (self.memory_count) dnnl_memory_destroy(self.memories[--self.memory_count]);
  dnnl_stream_destroy(self.stream);
  return check(context->host, self.status, "to run");
}

pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider) {
  static const pml_provider provider = {
      .struct_size = sizeof provider,
      .abi_version = PML_PROVIDER_ABI_VERSION,
      .name = "onednn",
      .version = "1.0",
      .priority = 10, /* installing it is enough to put it before the built-in CPU provider */
      .data_types = PML_TYPE_BIT(PML_FLOAT32),
      .device_kind = PML_DEVICE_KIND_CPU,
      .supports = supports,
      .compile = compile,
      .execute = execute,
      .release_executable = release_executable,
      .operator_data_types = operator_data_types,
      .create = create,
      .destroy = destroy,
  };
  (void)host;
  *out_provider = &provider;
  return PML_OK;
}
