/* A group of claimed nodes, run as an ONNX model of its own on ONNX Runtime's tensors. */
#include "frontends/onnxruntime/context.h"
#include "frontends/onnxruntime/describe.h"
#include "frontends/onnxruntime/resident.h"

typedef struct partition {
  OrtNodeComputeInfo callbacks;
  execution_provider *provider;
  pml_onnx_model *model;
} partition;

/* One run of a partition. */
typedef struct request {
  const partition *owner;
  OrtKernelContext *context;
  pml_onnx_tensor *inputs;
  pml_onnx_array **arrays; /* of the inputs, then the outputs; all null in host memory */
} request;

static pml_status make_output(OrtKernelContext *context, uint32_t index,
                              const pml_onnx_tensor *form, OrtValue **out_value,
                              pml_onnx_tensor *out_made) {
  int64_t sizes[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < form->rank; axis++) sizes[axis] = form->sizes[axis];
  ORT_TRY(ort->KernelContext_GetOutput(context, index, sizes, form->rank, out_value));
  TRY(describe_value(*out_value, out_made));
  if (out_made->type == form->type) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "output %u is %s, but ONNX Runtime expects %s", index,
                  pml_data_type_name(form->type), pml_data_type_name(out_made->type));
}

static pml_status place_outputs(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                void **out_memory) {
  for (uint32_t i = 0; i < count; i++) {
    OrtValue *value = NULL;
    pml_onnx_tensor made;
    TRY(make_output(((request *)user_data)->context, i, &forms[i], &value, &made));
    out_memory[i] = (void *)made.data;
  }
  return PML_OK;
}

static pml_bool is_cancelled(void *user_data) {
  return termination_is_requested(&((request *)user_data)->owner->provider->probe);
}

static pml_status run(request *self) {
  const execution_provider *provider = self->owner->provider;
  pml_onnx_model *model = self->owner->model;
  pml_onnx_run_desc desc = {sizeof desc,
                            .input_count = model->graph.input_count,
                            .inputs = self->inputs,
                            .input_arrays = self->arrays,
                            .place_outputs = provider->resident ? NULL : place_outputs,
                            .is_cancelled = is_cancelled,
                            .user_data = self};
  for (uint32_t i = 0; i < desc.input_count; i++) {
    const OrtValue *value;
    ORT_TRY(ort->KernelContext_GetInput(self->context, i, &value));
    TRY(describe_value(value, &self->inputs[i]));
    if (provider->resident)
      TRY(resident_load(value, &self->inputs[i], provider->device, &self->arrays[i]));
  }
  pml_onnx_array **outputs = self->arrays + desc.input_count;
  TRY(pml_onnx_model_run(model, &desc, outputs));
  for (uint32_t i = 0; provider->resident && i < model->graph.output_count; i++) {
    OrtValue *value = NULL;
    pml_onnx_tensor made;
    TRY(make_output(self->context, i, pml_onnx_array_get_tensor(outputs[i]), &value, &made));
    TRY(resident_store(value, &made, outputs[i]));
  }
  return PML_OK;
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *callbacks, UNUSED void *state,
                                       OrtKernelContext *context) {
  const partition *self = (partition *)callbacks;
  const onnx_graph *graph = &self->model->graph;
  uint32_t array_count = graph->input_count + graph->output_count;
  request own = {self, context, MEMORY_NEW(NULL, pml_onnx_tensor, graph->input_count),
                 MEMORY_NEW(NULL, pml_onnx_array *, array_count)};
  pml_status status = own.inputs && own.arrays ? run(&own) : out_of_memory();
  for (uint32_t i = 0; own.arrays && i < array_count; i++) pml_onnx_array_release(own.arrays[i]);
  memory_free(NULL, own.arrays);
  memory_free(NULL, own.inputs);
  return status_to_ort(status);
}

static OrtStatus *ORT_API_CALL create_state(OrtNodeComputeInfo *callbacks,
                                            UNUSED OrtNodeComputeContext *context,
                                            void **out_state) {
  *out_state = callbacks;
  return NULL;
}

static void ORT_API_CALL release_state(UNUSED OrtNodeComputeInfo *callbacks, UNUSED void *state) {}

static pml_status describe_partition(partition *self, const OrtGraph *graph, const OrtNode *fused) {
  arena *pool = &self->model->pool;
  ORT_LIST(pool, OrtNode, nodes, graph, Graph_GetNumNodes, Graph_GetNodes);
  bool is_context;
  TRY(context_recognize(nodes[0], &is_context));
  if (is_context)
    return context_read(&self->provider->context, graph, nodes[0], fused, self->model);
  /* ONNX Runtime then frees its own copy of the weights. */
  return describe_model(self->model, nodes_count, nodes, fused, COPY_WEIGHTS);
}

pml_status partition_create(execution_provider *provider, const OrtGraph *graph,
                            const OrtNode *fused, OrtNodeComputeInfo **out_partition,
                            OrtNode **out_context) {
  partition *self = MEMORY_NEW(NULL, partition, 1);
  if (!self) return out_of_memory();
  *self = (partition){{PLUGIN_API_VERSION, create_state, compute, release_state}, provider};
  pml_status status = model_create(provider->device, &provider->model_desc, &self->model);
  if (status == PML_OK) status = describe_partition(self, graph, fused);
  if (status == PML_OK && provider->context.writes)
    status = context_write(provider, graph, fused, self->model, out_context);
  if (status == PML_OK)
    *out_partition = &self->callbacks;
  else
    partition_release(&self->callbacks);
  return status;
}

void partition_release(OrtNodeComputeInfo *callbacks) {
  partition *self = (partition *)callbacks;
  pml_onnx_model_close(self->model);
  memory_free(NULL, self);
}
