#include <inttypes.h>
#include <string.h>

#include "base/fork.h"
#include "base/try.h"
#include "frontends/onnx/probe.h"

/* Each probe means mapping the model again. */
enum { PROBE_LIMIT = 256 };

struct pml_onnx_variant {
  pml_onnx_variant *older;
  const pml_onnx_model *model;
  arena pool;
  pml_onnx_tensor *inputs;  /* with data where it is specialized on the values */
  pml_onnx_tensor *outputs; /* without data */
  const void **known_outputs;
  ARENA_LIST(probe *) probes;
  ARENA_LIST(const void *) answers; /* what each probe gave when this was compiled */
  bounds indices;
  int64_t *extremes; /* the graph's last output, if `indices` has any */
  pml_graph *graph;
  pml_session *session;
  const void **session_inputs;
  void **session_outputs;
};

static void drop_probes(pml_onnx_variant *variant) {
  while (variant->probes.count) probe_release(variant->probes.items[--variant->probes.count]);
  variant->answers.count = 0;
}

static void close_variant(pml_onnx_variant *variant) {
  drop_probes(variant);
  pml_release(variant->session);
  pml_release(variant->graph);
  arena_release(&variant->pool);
  memory_free(&variant->model->allocator, variant);
}

void variants_close(pml_onnx_variant **link) {
  while (*link) {
    pml_onnx_variant *variant = *link;
    *link = variant->older;
    close_variant(variant);
  }
}

static pml_status check_input(const pml_onnx_port *port, const pml_onnx_tensor *input) {
  element_type type = element_type_of(input->type, input->boolean);
  element_type declared = element_type_of(port->type, port->boolean);
  if (!data_type_size(input->type) || storage_of(type) != input->type || input->rank > PML_MAX_RANK)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' has an invalid type or rank",
                    port->name);
  if (declared && type != declared)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' is %s, but the model takes %s",
                    port->name, element_type_name(type), element_type_name(declared));
  if (port->rank == PML_NONE) return PML_OK;
  if (input->rank != port->rank)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' has rank %u, but the model takes %u",
                    port->name, input->rank, port->rank);
  for (uint32_t axis = 0; axis < port->rank; axis++)
    if (port->sizes[axis] >= 0 && port->sizes[axis] != input->sizes[axis])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "input '%s' has size %u on axis %u, but the model takes %" PRId64, port->name,
                      input->sizes[axis], axis, port->sizes[axis]);
  return PML_OK;
}

static bool inputs_match(const pml_onnx_variant *variant, const pml_onnx_tensor *inputs) {
  for (uint32_t i = 0; i < variant->model->graph.input_count; i++) {
    const pml_onnx_tensor *own = &variant->inputs[i], *given = &inputs[i];
    if (own->type != given->type || !own->boolean != !given->boolean || own->rank != given->rank ||
        memcmp(own->sizes, given->sizes, own->rank * sizeof(uint32_t)) != 0)
      return false;
    if (own->data &&
        (!given->data || memcmp(own->data, given->data, (size_t)pml_onnx_tensor_size(own)) != 0))
      return false;
  }
  return true;
}

static bool is_run_time(const pml_onnx_tensor *input) {
  return !input->data && pml_onnx_tensor_size(input);
}

static pml_onnx_tensor form_of(const operand *x) {
  pml_onnx_tensor tensor = {storage_of(x->type), x->type == BOOLEAN, x->shape.rank};
  memcpy(tensor.sizes, x->shape.sizes, tensor.rank * sizeof(uint32_t));
  return tensor;
}

static pml_status values_needed(const pml_onnx_variant *variant, uint32_t index) {
  return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                  "the values of input '%s' are needed, since data decides a shape or a condition",
                  variant->model->graph.inputs[index].name);
}

static pml_status specialize_on(pml_onnx_variant *variant, uint32_t index, const void *data) {
  pml_onnx_tensor *input = &variant->inputs[index];
  if (!data) return values_needed(variant, index);
  /* What is known changes, and with it what is asked for. */
  drop_probes(variant);
  input->data = arena_copy(&variant->pool, data, pml_onnx_tensor_size(input), 1);
  return input->data ? PML_OK : out_of_memory();
}

/* A probe that depends on no input is content with zeros, from `scratch`. */
static pml_status run_probe(pml_onnx_variant *variant, probe *test, const pml_onnx_tensor *inputs,
                            arena *scratch) {
  for (uint32_t i = 0, slot = 0; test->session && i < variant->model->graph.input_count; i++) {
    if (!is_run_time(&variant->inputs[i])) continue;
    const void *data = inputs[i].data;
    if (!data && test->reads_inputs) return values_needed(variant, i);
    if (!data) data = arena_allocate(scratch, pml_onnx_tensor_size(&inputs[i]), 1);
    if (!data) return out_of_memory();
    variant->session_inputs[slot++] = data;
  }
  return probe_evaluate(test, variant->session_inputs);
}

/* Shares the probe, and takes its current result as the answer. */
static pml_status adopt_probe(pml_onnx_variant *variant, probe *test) {
  if (!ARENA_PUSH(&variant->pool, &variant->probes, test)) return out_of_memory();
  test->references++;
  const void *answer = arena_copy(&variant->pool, test->result, test->size, 1);
  return answer && ARENA_PUSH(&variant->pool, &variant->answers, answer) ? PML_OK : out_of_memory();
}

static pml_status add_probe(pml_onnx_variant *variant, mapper *m, const pml_onnx_tensor *inputs) {
  if (variant->probes.count == PROBE_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED, "over %d shapes and conditions depend on computed data",
                    PROBE_LIMIT);
  probe *test = NULL;
  TRY(probe_create(m, &test));
  pml_status status = run_probe(variant, test, inputs, &m->pool);
  if (status == PML_OK) status = adopt_probe(variant, test);
  probe_release(test);
  return status;
}

static pml_status take_outputs(pml_onnx_variant *variant, const mapper *m) {
  const onnx_graph *graph = &variant->model->graph;
  bool computes = false;
  for (uint32_t i = 0; i < graph->output_count; i++) {
    const operand *output = m->outputs[i];
    variant->outputs[i] = form_of(output);
    if (output->data) {
      variant->known_outputs[i] =
          arena_copy(&variant->pool, output->data, pml_onnx_tensor_size(&variant->outputs[i]), 1);
      if (!variant->known_outputs[i]) return out_of_memory();
    } else {
      pml_builder_output(m->builder, graph->outputs[i].name, output->handle);
      computes = true;
    }
  }
  TRY(bounds_take(m, &variant->pool, &variant->indices));
  variant->extremes = ARENA_NEW(&variant->pool, int64_t, variant->indices.extreme_count);
  if (!variant->extremes) return out_of_memory();
  computes |= variant->indices.extreme_count > 0;
  return computes ? pml_builder_finish(m->builder, &variant->graph) : PML_OK;
}

/* Maps the model, over again for as long as that turns out to need more values. */
static pml_status build_graph(pml_onnx_model *model, pml_onnx_variant *variant,
                              const pml_onnx_tensor *inputs) {
  for (;;) {
    mapper m = {model, variant->inputs, variant->answers.items, variant->answers.count};
    pml_status status = map_model(&m);
    bool complete = !m.wanted;
    if (status == PML_OK && complete)
      status = take_outputs(variant, &m);
    else if (status == PML_OK && m.wanted->input == PML_NONE)
      status = add_probe(variant, &m, inputs);
    else if (status == PML_OK)
      status = specialize_on(variant, m.wanted->input, inputs[m.wanted->input].data);
    mapper_release(&m);
    if (status != PML_OK || complete) return status;
  }
}

/* The variant that goes the longest way with some inputs before a probe gives another answer. */
typedef struct relative {
  const pml_onnx_variant *variant;
  uint32_t shared_probes; /* that last one included */
} relative;

static pml_status inherit(pml_onnx_variant *variant, relative closest) {
  for (uint32_t i = 0; i < variant->model->graph.input_count; i++) {
    const void *data = closest.variant ? closest.variant->inputs[i].data : NULL;
    variant->inputs[i].data = NULL;
    if (data) TRY(specialize_on(variant, i, data));
  }
  for (uint32_t i = 0; i < closest.shared_probes; i++)
    TRY(adopt_probe(variant, closest.variant->probes.items[i]));
  return PML_OK;
}

static pml_status compile(pml_onnx_model *model, pml_onnx_variant *variant,
                          const pml_onnx_tensor *inputs, relative closest) {
  arena *pool = &variant->pool;
  uint32_t input_count = model->graph.input_count, output_count = model->graph.output_count;
  variant->inputs = arena_copy(pool, inputs, input_count, sizeof *inputs);
  variant->outputs = ARENA_NEW(pool, pml_onnx_tensor, output_count);
  variant->known_outputs = ARENA_NEW(pool, const void *, output_count);
  variant->session_inputs = ARENA_NEW(pool, const void *, input_count);
  variant->session_outputs = ARENA_NEW(pool, void *, output_count + 1);
  if (pool->failed) return out_of_memory();
  TRY(inherit(variant, closest));
  TRY(build_graph(model, variant, inputs));
  if (!variant->graph) return PML_OK;
  return pml_session_create(variant->graph, model->flags, NULL, &variant->session);
}

static pml_status add_variant(pml_onnx_model *model, const pml_onnx_tensor *inputs,
                              relative closest) {
  pml_onnx_variant *variant = MEMORY_NEW(&model->allocator, pml_onnx_variant, 1);
  if (!variant) return out_of_memory();
  variant->model = model;
  variant->pool.allocator = &model->allocator;
  pml_status status = compile(model, variant, inputs, closest);
  if (status != PML_OK) {
    close_variant(variant);
    return status;
  }
  variant->older = model->variants;
  model->variants = variant;
  pml_onnx_variant **link = &model->variants;
  for (uint64_t kept = 0; *link && kept < model->variant_limit; kept++) link = &(*link)->older;
  variants_close(link);
  return PML_OK;
}

static pml_status count_agreeing_probes(pml_onnx_variant *variant, const pml_onnx_tensor *inputs,
                                        uint32_t *out_count) {
  for (*out_count = 0; *out_count < variant->probes.count; ++*out_count) {
    probe *test = variant->probes.items[*out_count];
    TRY(run_probe(variant, test, inputs, &variant->pool));
    if (memcmp(test->result, variant->answers.items[*out_count], test->size) != 0) break;
  }
  return PML_OK;
}

/* Leaves the variant that serves the inputs first in the model's list. */
static pml_status find_or_add_variant(pml_onnx_model *model, const pml_onnx_tensor *inputs) {
  relative closest = {0};
  model->request++;
  for (pml_onnx_variant **link = &model->variants, *variant; (variant = *link);
       link = &variant->older) {
    if (!inputs_match(variant, inputs)) continue;
    uint32_t agreeing;
    TRY(count_agreeing_probes(variant, inputs, &agreeing));
    if (agreeing == variant->probes.count) {
      *link = variant->older;
      variant->older = model->variants;
      model->variants = variant;
      return PML_OK;
    }
    if (agreeing >= closest.shared_probes) closest = (relative){variant, agreeing + 1};
  }
  return add_variant(model, inputs, closest);
}

pml_status pml_onnx_model_specialize(pml_onnx_model *model, uint32_t input_count,
                                     const pml_onnx_tensor *inputs,
                                     pml_onnx_variant **out_variant) {
  if (out_variant) *out_variant = NULL;
  if (!model || !out_variant || (input_count && !inputs))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "model, inputs or out_variant is null");
  if (input_count != model->graph.input_count)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the model takes %u inputs, not %u",
                    model->graph.input_count, input_count);
  for (uint32_t i = 0; i < input_count; i++) TRY(check_input(&model->graph.inputs[i], &inputs[i]));
  fork_defer();
  pml_status status = find_or_add_variant(model, inputs);
  fork_allow();
  if (status == PML_OK) *out_variant = model->variants;
  return status;
}

const pml_onnx_tensor *pml_onnx_variant_get_input(const pml_onnx_variant *variant, uint32_t index) {
  return variant && index < variant->model->graph.input_count ? &variant->inputs[index] : NULL;
}

const pml_onnx_tensor *pml_onnx_variant_get_output(const pml_onnx_variant *variant,
                                                   uint32_t index) {
  return variant && index < variant->model->graph.output_count ? &variant->outputs[index] : NULL;
}

pml_status pml_onnx_variant_run(pml_onnx_variant *variant, const void *const *inputs,
                                void *const *outputs) {
  if (!variant || !outputs)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "variant or outputs is null");
  const onnx_graph *graph = &variant->model->graph;
  for (uint32_t i = 0, slot = 0; i < graph->input_count; i++) {
    if (!is_run_time(&variant->inputs[i])) continue;
    if (!inputs || !inputs[i])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' is null", graph->inputs[i].name);
    variant->session_inputs[slot++] = inputs[i];
  }
  TRY(bounds_check_inputs(&variant->indices, inputs));
  uint32_t slot = 0;
  for (uint32_t i = 0; i < graph->output_count; i++) {
    size_t size = (size_t)pml_onnx_tensor_size(&variant->outputs[i]);
    if (!size) continue;
    if (!outputs[i])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "output '%s' is null", graph->outputs[i].name);
    if (variant->known_outputs[i])
      memcpy(outputs[i], variant->known_outputs[i], size);
    else
      variant->session_outputs[slot++] = outputs[i];
  }
  if (!variant->session) return PML_OK;
  variant->session_outputs[slot] = variant->extremes;
  TRY(pml_session_run(variant->session, variant->session_inputs, variant->session_outputs));
  return bounds_check_extremes(&variant->indices, variant->extremes);
}

pml_graph *pml_onnx_variant_get_graph(pml_onnx_variant *variant) {
  return variant ? variant->graph : NULL;
}

pml_compiled_operator *pml_onnx_variant_get_compiled_operator(pml_onnx_variant *variant) {
  return variant && variant->session ? pml_session_get_compiled_operator(variant->session) : NULL;
}
