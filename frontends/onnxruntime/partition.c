/* A group of claimed nodes, run as an ONNX model of its own on ONNX Runtime's host tensors. */
#include "base/fork.h"
#include "frontends/onnxruntime/describe.h"

typedef struct partition {
  OrtNodeComputeInfo callbacks;
  fork_mutex lock; /* ONNX Runtime lets threads run one session at once */
  pml_onnx_model *model;
  pml_onnx_tensor *inputs;
  const void **input_data;
  void **output_data;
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

static pml_status run(partition *self, OrtKernelContext *context) {
  const onnx_graph *graph = &self->model->graph;
  for (uint32_t i = 0; i < graph->input_count; i++) {
    const OrtValue *value;
    ORT_TRY(ort->KernelContext_GetInput(context, i, &value));
    TRY(describe_value(value, &self->inputs[i]));
    self->input_data[i] = self->inputs[i].data;
  }
  pml_onnx_variant *variant;
  TRY(pml_onnx_model_specialize(self->model, graph->input_count, self->inputs, &variant));
  for (uint32_t i = 0; i < graph->output_count; i++)
    TRY(make_output(context, i, pml_onnx_variant_get_output(variant, i), &self->output_data[i]));
  return pml_onnx_variant_run(variant, self->input_data, self->output_data);
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *callbacks, UNUSED void *state,
                                       OrtKernelContext *context) {
  partition *self = (partition *)callbacks;
  fork_mutex_lock(&self->lock);
  pml_status status = run(self, context);
  fork_mutex_unlock(&self->lock);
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
  TRY(describe_model(self->model, nodes_count, nodes, fused, COPY_WEIGHTS));
  self->inputs = ARENA_NEW(pool, pml_onnx_tensor, self->model->graph.input_count);
  self->input_data = ARENA_NEW(pool, const void *, self->model->graph.input_count);
  self->output_data = ARENA_NEW(pool, void *, self->model->graph.output_count);
  return pool->failed ? out_of_memory() : PML_OK;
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
  fork_mutex_destroy(&self->lock);
  memory_free(NULL, self);
}
