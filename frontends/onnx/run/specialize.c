/* pml_onnx_variant: a request with exact shapes that was compiled ahead, to learn its outputs'
 * shapes before running it. Both steps are runs of the model's exact program. */
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

struct pml_onnx_variant {
  pml_onnx_variant *older;
  pml_onnx_model *model;
  arena pool;
  variant *last; /* of the segments; retained */
  pml_onnx_tensor *inputs;
  pml_onnx_tensor *outputs;
  pml_onnx_tensor *request; /* the inputs of a run, with its data */
  void *const *memory;      /* and where its outputs go */
};

void specialized_close(pml_onnx_variant **link) {
  for (pml_onnx_variant *each; (each = *link);) {
    *link = each->older;
    variant_release(each->last);
    arena_release(&each->pool);
    memory_free(&each->model->allocator, each);
  }
}

typedef struct search {
  pml_onnx_model *model;
  const pml_onnx_tensor *inputs;
  variant *last;
} search;

static void note_segment(void *user_data, const pml_onnx_segment_info *info) {
  ((search *)user_data)->last = (variant *)info;
}

static bool serves(const pml_onnx_variant *self, const search *wanted,
                   const pml_onnx_tensor *outputs) {
  const onnx_graph *graph = &self->model->graph;
  bool same = self->last == wanted->last;
  for (uint32_t i = 0; same && i < graph->input_count; i++) {
    const pml_onnx_tensor *own = &self->inputs[i], *given = &wanted->inputs[i];
    same = same_form(own, given) &&
           (!own->data || !memcmp(own->data, given->data, (size_t)pml_onnx_tensor_size(own)));
  }
  for (uint32_t i = 0; same && i < graph->output_count; i++)
    same = same_form(&self->outputs[i], &outputs[i]);
  return same;
}

/* Whether some segment was compiled for the input's elements. */
static bool elements_matter(const runtime *owner, uint32_t index) {
  const value_ref ref = {0, index};
  for (const segment *each = owner->segments; each; each = each->next_of_runtime) {
    uint32_t place = lookup_find(&each->history_places, &ref, sizeof ref);
    if (each->program->exact && place != PML_NONE && each->histories.items[place]->values_needed)
      return true;
  }
  return false;
}

static pml_status add_variant(const search *wanted, const pml_onnx_tensor *outputs) {
  pml_onnx_model *model = wanted->model;
  const onnx_graph *graph = &model->graph;
  pml_onnx_variant *made = MEMORY_NEW(&model->allocator, pml_onnx_variant, 1);
  if (!made) return out_of_memory();
  *made = (pml_onnx_variant){NULL, model, {&model->allocator}, wanted->last};
  atomic_fetch_add(&made->last->references, 1);
  made->inputs = arena_copy(&made->pool, wanted->inputs, graph->input_count, sizeof *made->inputs);
  made->request = arena_copy(&made->pool, wanted->inputs, graph->input_count, sizeof *made->inputs);
  made->outputs = arena_copy(&made->pool, outputs, graph->output_count, sizeof *outputs);
  for (uint32_t i = 0; made->inputs && i < graph->input_count; i++) {
    pml_onnx_tensor *input = &made->inputs[i];
    input->data = input->data && elements_matter(model->runtime, i)
                      ? arena_copy(&made->pool, input->data, pml_onnx_tensor_size(input), 1)
                      : NULL;
  }
  if (made->pool.failed) {
    specialized_close(&made);
    return out_of_memory();
  }
  pml_onnx_variant **link = &model->runtime->specialized;
  made->older = *link;
  *link = made;
  for (uint64_t kept = 0; *link && kept < model->variant_limit; kept++) link = &(*link)->older;
  specialized_close(link);
  return PML_OK;
}

/* Leaves the variant that serves the inputs first in the model's list. */
static pml_status find_or_add_variant(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                      void **out_memory) {
  (void)count, (void)out_memory;
  const search *wanted = user_data;
  pml_onnx_variant **first = &wanted->model->runtime->specialized;
  for (pml_onnx_variant **link = first, *each; (each = *link); link = &each->older) {
    if (!serves(each, wanted, forms)) continue;
    *link = each->older;
    each->older = *first;
    *first = each;
    return PML_OK;
  }
  return add_variant(wanted, forms);
}

pml_status pml_onnx_model_specialize(pml_onnx_model *model, uint32_t input_count,
                                     const pml_onnx_tensor *inputs,
                                     pml_onnx_variant **out_variant) {
  if (out_variant) *out_variant = NULL;
  if (!model || !out_variant || (input_count && !inputs))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "model, inputs or out_variant is null");
  pml_onnx_run_desc desc = {.flags = PML_ONNX_RUN_COMPILE_ONLY,
                            .input_count = input_count,
                            .inputs = inputs,
                            .place_outputs = find_or_add_variant,
                            .observe = note_segment,
                            .user_data = &(search){model, inputs}};
  fork_defer();
  pml_status status = model_run(model, &desc, true, NULL);
  fork_allow();
  if (status == PML_OK) *out_variant = model->runtime->specialized;
  return status;
}

const pml_onnx_tensor *pml_onnx_variant_get_input(const pml_onnx_variant *self, uint32_t index) {
  return self && index < self->model->graph.input_count ? &self->inputs[index] : NULL;
}

const pml_onnx_tensor *pml_onnx_variant_get_output(const pml_onnx_variant *self, uint32_t index) {
  return self && index < self->model->graph.output_count ? &self->outputs[index] : NULL;
}

static pml_status place_as_promised(void *user_data, uint32_t count, const pml_onnx_tensor *forms,
                                    void **out_memory) {
  const pml_onnx_variant *self = user_data;
  for (uint32_t i = 0; i < count; i++) {
    if (!same_form(&forms[i], &self->outputs[i]))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "these inputs give output '%s' another shape than the variant's",
                      self->model->graph.outputs[i].name);
    out_memory[i] = self->memory[i];
  }
  return PML_OK;
}

pml_status pml_onnx_variant_run(pml_onnx_variant *self, const void *const *inputs,
                                void *const *outputs) {
  if (!self || !outputs) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "variant or outputs is null");
  pml_onnx_run_desc desc = {.input_count = self->model->graph.input_count,
                            .inputs = self->request,
                            .place_outputs = place_as_promised,
                            .user_data = self};
  for (uint32_t i = 0; i < desc.input_count; i++)
    self->request[i].data = self->inputs[i].data ? self->inputs[i].data : inputs ? inputs[i] : NULL;
  self->memory = outputs;
  return model_run(self->model, &desc, true, NULL);
}

pml_graph *pml_onnx_variant_get_graph(pml_onnx_variant *self) {
  return self ? self->last->info.graph : NULL;
}

pml_compiled_operator *pml_onnx_variant_get_compiled_operator(pml_onnx_variant *self) {
  return self ? self->last->info.compiled : NULL;
}
