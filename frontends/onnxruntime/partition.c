/* A group of claimed nodes, run as an ONNX model of its own on ONNX Runtime's host tensors. */
#include "frontends/onnxruntime/describe.h"

typedef struct partition {
  OrtNodeComputeInfo callbacks;
  pml_onnx_model *model;
} partition;

static pml_status make_output(OrtKernelContext *context, uint32_t index,
                              const pml_onnx_tensor *form, void **out_data) {
  int64_t sizes[PML_MAX_RANK];
  OrtValue *value;
  for (uint32_t axis = 0; axis < form->rank; axis++) sizes[axis] = form->sizes[axis];
  ORT_TRY(ort->KernelContext_GetOutput(context, index, sizes, form->rank, &value));
  pml_onnx_tensor made;
  TRY(describe_value(value, &made));
  if (made.type != form->type)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "output %u is %s, but ONNX Runtime expects %s",
                    index, pml_data_type_name(form->type), pml_data_type_name(made.type));
  *out_data = (void *)made.data;
  return PML_OK;
}

static pml_status place_outputs(void *context, uint32_t count, const pml_onnx_tensor *forms,
                                void **out_memory) {
  for (uint32_t i = 0; i < count; i++) TRY(make_output(context, i, &forms[i], &out_memory[i]));
  return PML_OK;
}

static pml_status run(pml_onnx_model *model, OrtKernelContext *context, pml_onnx_tensor *inputs) {
  pml_onnx_run_desc desc = {sizeof desc, .input_count = model->graph.input_count, .inputs = inputs,
                            .place_outputs = place_outputs, .user_data = context};
  for (uint32_t i = 0; i < desc.input_count; i++) {
    const OrtValue *value;
    ORT_TRY(ort->KernelContext_GetInput(context, i, &value));
    TRY(describe_value(value, &inputs[i]));
  }
  return pml_onnx_model_run(model, &desc, NULL);
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *callbacks, UNUSED void *state,
                                       OrtKernelContext *context) {
  pml_onnx_model *model = ((partition *)callbacks)->model;
  pml_onnx_tensor *inputs = MEMORY_NEW(NULL, pml_onnx_tensor, model->graph.input_count);
  pml_status status = inputs ? run(model, context, inputs) : out_of_memory();
  memory_free(NULL, inputs);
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
  /* ONNX Runtime then frees its own copy of the weights. */
  return describe_model(self->model, nodes_count, nodes, fused, COPY_WEIGHTS);
}

pml_status partition_create(const execution_provider *provider, const OrtGraph *graph,
                            const OrtNode *fused, OrtNodeComputeInfo **out_partition) {
  partition *self = MEMORY_NEW(NULL, partition, 1);
  if (!self) return out_of_memory();
  *self = (partition){{PLUGIN_API_VERSION, create_state, compute, release_state}};
  pml_status status = model_create(provider->device, &provider->model_desc, &self->model);
  if (status == PML_OK) status = describe_partition(self, graph, fused);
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
