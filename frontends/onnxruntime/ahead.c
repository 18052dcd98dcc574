/* Compiles a partition before it has any input, so that what providers save can go in its context.
 */
#include <portml/dispatch.h>

#include "frontends/onnx/run/variant.h"
#include "frontends/onnxruntime/context.h"
#include "frontends/onnxruntime/describe.h"

typedef struct rehearsal {
  text *saved;
  pml_status status;
  bool has_mask; /* a segment was compiled for whether some input is all ones */
} rehearsal;

static void save_segment(void *user_data, const pml_onnx_segment_info *info) {
  rehearsal *self = user_data;
  const variant *own = (const variant *)info;
  pml_blob *blob;
  if (self->status != PML_OK || !info->compiled || own->uses > 1) return;
  self->status = pml_compiled_operator_save(info->compiled, &blob);
  if (self->status != PML_OK) return;
  text_append_bytes(self->saved, pml_blob_text(blob), pml_blob_size(blob));
  pml_release(blob);
  for (uint32_t i = 0; i < own->input_count; i++) self->has_mask |= own->inputs[i].ones == ALL_ONES;
}

static pml_status place_nowhere(UNUSED void *user_data, UNUSED uint32_t count,
                                UNUSED const pml_onnx_tensor *forms, UNUSED void **out_memory) {
  return PML_OK;
}

/* Inputs of int64, which may be masks, hold `value`. The others have no data, so this stops where
 * data decides. */
static pml_status rehearse(rehearsal *self, pml_onnx_model *model, arena *pool,
                           pml_onnx_tensor *inputs, int64_t value) {
  for (pml_onnx_tensor *input = inputs; input < inputs + model->graph.input_count; input++)
    if (input->type == PML_INT64) TRY(fill_elements(pool, input, value));
  pml_onnx_run_desc desc = {
      sizeof desc,      PML_ONNX_RUN_COMPILE_ONLY,      model->graph.input_count,
      .inputs = inputs, .place_outputs = place_nowhere, .observe = save_segment,
      .user_data = self};
  pml_status status = pml_onnx_model_run(model, &desc, NULL);
  runtime_reset(model->runtime); /* real requests then start as they would in another process */
  return status;
}

static pml_status rehearse_declared(rehearsal *self, const OrtNode *fused, pml_onnx_model *model,
                                    arena *pool) {
  ORT_NODE_INPUTS(pool, values, fused);
  pml_onnx_tensor *inputs = ARENA_NEW(pool, pml_onnx_tensor, values_count);
  if (!inputs) return out_of_memory();
  for (size_t i = 0; i < values_count; i++) TRY(describe_fixed_declaration(values[i], &inputs[i]));
  TRY(rehearse(self, model, pool, inputs, 1));
  return self->has_mask && self->saved->size ? rehearse(self, model, pool, inputs, 0) : PML_OK;
}

pml_status save_ahead(const OrtLogger *logger, const OrtNode *fused, pml_onnx_model *model,
                      text *saved) {
  arena pool = {0};
  rehearsal self = {saved};
  pml_status status = rehearse_declared(&self, fused, model, &pool);
  arena_release(&pool);
  TRY(self.status);
  if (saved->failed || status == PML_ERROR_OUT_OF_MEMORY) return out_of_memory();
  if (status == PML_OK) return PML_OK;
  pml_fail(status, "PortML leaves a partition to be compiled in its first run: %s",
           pml_error_message());
  plugin_log(logger, ORT_LOGGING_LEVEL_WARNING, pml_error_message());
  return PML_OK;
}
