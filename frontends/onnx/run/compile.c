/* Compiles a segment for one request. Each interruption of the mapper teaches something: a size to
 * keep exact, room to leave, an input whose elements matter, or where the segment must end. Lessons
 * only add up, and most are remembered, so a later compilation usually maps once. */
#include "frontends/onnx/run/compile.h"

#include <string.h>

#include "base/try.h"
#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/mapping/packed.h"

/* Each of these constants means mapping the segment again. */
enum { ANSWER_LIMIT = 256 };

/* A loop of more nodes than this is quicker for the host to drive than to compile. */
enum { UNROLL_LIMIT = 1 << 13, EXACT_UNROLL_LIMIT = 1 << 18 };

static void add_output(compilation *c, const char *name, uint32_t value) {
  mapper *m = &c->m;
  operand *x = mapped_value(m, c->roots, name);
  REQUIRE(m, x, "output '%s' has no value", name);
  if (x->sequence) {
    m->outermost = x->sequence->site;
    interrupt(m, (interruption){NEEDS_HOST});
  }
  x = pack(m, x);
  (is_packed(x->type) ? require_exact : require_prefix)(m, x->shape, ALL_AXES);
  variant_output added = {OUTPUT_COMPUTED, name, value, form_of(x), .input = PML_NONE};
  for (uint32_t axis = 0; axis < x->shape.rank; axis++)
    added.sizes[axis] = length_along(m, x->shape, axis);
  variant_input *past = x->replaces ? &c->inputs.items[x->replaces->input] : NULL;
  if (x->data) {
    added.source = OUTPUT_KNOWN;
    added.form.data = x->weight ? x->data : kept(c, x->data, pml_onnx_tensor_size(&added.form), 1);
  } else if (x->lengths) {
    added.source = OUTPUT_LENGTHS;
    added.elements = kept(c, x->lengths, count_of(x), sizeof *x->lengths);
  } else if (x->input != PML_NONE && x == m->inputs.items[x->input] &&
             (!c->owner->program->exact || x->type == PML_ONNX_SEQUENCE)) {
    added.source = OUTPUT_PASSED;
    added.input = x->input;
  } else {
    added.port = c->made->output_port_count++;
    pml_builder_output(m->builder, name, x->handle);
  }
  if (past && !past->replaced) {
    past->replaced = true;
    added.source = x->overwrites ? OUTPUT_UPDATED : OUTPUT_APPENDED;
    added.input = x->replaces->input;
    c->aliased |= symbols_along(m, x->replaces->shape, ALL_AXES);
    PUSH(c, &c->aliases, (pml_alias){past->port, added.port});
  }
  PUSH(c, &c->outputs, added);
}

static void add_crossing_values(compilation *c) {
  const segment *owner = c->owner;
  const program *whole = owner->program;
  for (uint32_t index = whole->first_outputs[owner->first_node];
       index < whole->first_outputs[owner->end_node]; index++) {
    const program_value *value = &whole->values.items[index];
    if (*value->name && !value->fixed_depth && value->last_read >= owner->end_node)
      add_output(c, value->name, index);
  }
  c->made->crossing_count = c->outputs.count;
}

/* What the frame will not hold, the segment gives as further outputs. */
static void add_host_inputs(compilation *c) {
  const onnx_node *node = &c->owner->program->graph->nodes[c->owner->end_node];
  host_input *inputs = allocated(&c->m, ARENA_NEW(&c->made->pool, host_input, node->input_count));
  for (uint32_t i = 0; i < node->input_count; i++) {
    inputs[i] = (host_input){{0, PML_NONE}, PML_NONE};
    if (!*node->inputs[i]) continue;
    const program_value *value =
        program_resolve(c->owner->program, node->inputs[i], &inputs[i].ref);
    if (value && !value->fixed_depth) continue;
    inputs[i].output = c->outputs.count;
    add_output(c, node->inputs[i], PML_NONE);
  }
  c->made->host_inputs = inputs;
}

static void map_segment(mapper *m) {
  compilation *c = (compilation *)m;
  const segment *owner = c->owner;
  const onnx_graph *graph = owner->program->graph;
  start_imports(c);
  map_nodes(m, c->roots, owner->end_node - owner->first_node, graph->nodes + owner->first_node);
  if (owner->end_node < graph->node_count) add_crossing_values(c);
  if (owner->host.task) add_host_inputs(c);
  for (uint32_t i = 0; owner->end_node == graph->node_count && i < graph->output_count; i++)
    add_output(c, graph->outputs[i].name, PML_NONE);
  /* The room to grow is worth having only where the result is fed back. */
  if (m->appended & ~c->aliased)
    interrupt(m, (interruption){COSTS_TIME, m->appended & ~c->aliased});
  bounds_finish_mapping(m);
}

static pml_status link_to_next(compilation *c) {
  segment *owner = c->owner;
  variant *made = c->made;
  made->end_node = owner->end_node;
  made->host = owner->host;
  memcpy(made->bodies, owner->bodies, sizeof made->bodies);
  if (owner->end_node == owner->program->graph->node_count) return PML_OK;
  return program_segment_at(c->r->runtime, owner->program, owner->end_node + !!owner->host.task,
                            &made->next);
}

/* Values that cross a cut, and those that came resident, are in the device's buffers. */
static bool binds_buffers(const compilation *c) {
  const program *whole = c->owner->program;
  bool resident = whole->outer || c->owner->end_node < whole->graph->node_count;
  for (uint32_t i = 0; i < c->inputs.count; i++)
    resident |= frame_find(c->values, c->inputs.items[i].ref)->block != NULL;
  return resident;
}

static pml_status finish(compilation *c) {
  mapper *m = &c->m;
  variant *made = c->made;
  arena *pool = &made->pool;
  TRY(link_to_next(c));
  TRY(bounds_take(m, pool, &made->indices));
  made->output_port_count += made->indices.extreme_count > 0;
  made->input_port_count = m->port_count;
  made->lengths_port = m->uploads.port;
  made->draws_port = m->draws.input ? m->draws.port : PML_NONE;
#define KEEP(count_field, field, list)                                                             \
  (made->count_field = (list).count,                                                               \
   made->field = arena_copy(pool, (list).items, (list).count, sizeof *(list).items))
  KEEP(input_count, inputs, c->inputs);
  KEEP(output_count, outputs, c->outputs);
  KEEP(symbol_count, symbols, m->lengths.symbols);
  KEEP(uploaded_count, uploaded, m->uploads.lengths);
  KEEP(work_count, work, m->work);
  made->node_count = m->node_count;
  made->compile_cost = compile_cost(c->r->runtime->blocks->host_memory, m->node_count);
  if (!keep_formulas(m, pool, &made->formulas)) return out_of_memory();
  TRY(describe_variant(c));
  if (!made->output_port_count) return PML_OK;
  TRY(pml_builder_finish(m->builder, &made->info.graph));
  pml_session_desc desc = {sizeof desc,      m->model->flags,  NULL,
                           c->aliases.items, c->aliases.count, binds_buffers(c)};
  TRY(pml_graph_create_session(made->info.graph, &desc, &made->session));
  made->info.compiled = pml_session_get_compiled_operator(made->session);
  return PML_OK;
}

/* A constant that the mapper cannot fold is computed by the device. It reads no input, but the
 * builder has them, and so they get zeros. */
static pml_status compute_answer(compilation *c, operand *wanted) {
  mapper *m = &c->m;
  if (c->answers.count == ANSWER_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "over %d shapes and conditions are constants that the device must compute",
                    ANSWER_LIMIT);
  pml_onnx_tensor form = form_of(wanted);
  uint64_t largest = UPLOADED_LENGTH_LIMIT * sizeof(int64_t);
  for (uint32_t i = 0; i < c->inputs.count; i++)
    largest = MAX(largest, pml_onnx_tensor_size(&c->inputs.items[i].form));
  const void **inputs = ARENA_NEW(&m->pool, const void *, m->port_count);
  const void *zeros = arena_allocate(&m->pool, largest, 1);
  void *answer = arena_allocate(&c->pool, pml_onnx_tensor_size(&form), 1);
  if (!inputs || !zeros || !answer || !ARENA_PUSH(&c->pool, &c->answers, answer))
    return out_of_memory();
  for (uint32_t i = 0; i < m->port_count; i++) inputs[i] = zeros;
  pml_graph *graph = NULL;
  pml_session *session = NULL;
  pml_builder_output(m->builder, "answer", wanted->handle);
  pml_status status = pml_builder_finish(m->builder, &graph);
  if (status == PML_OK) status = pml_session_create(graph, m->model->flags, NULL, &session);
  if (status == PML_OK) status = pml_session_run(session, inputs, &answer);
  pml_release(session);
  pml_release(graph);
  return status;
}

static pml_status create_bodies(compilation *c, const call *site, program **out_bodies) {
  runtime *owner = c->r->runtime;
  const program *outer = c->owner->program;
  program settings = {NULL, outer, outer->caller, outer->depth + 1};
  if (settings.depth > ONNX_NESTING_LIMIT)
    return fail_at(site->node, PML_ERROR_UNSUPPORTED, "nesting graphs and functions over %d deep",
                   ONNX_NESTING_LIMIT);
  if (site->host->task == HOST_CALL) {
    settings.outer = NULL;
    settings.caller = arena_copy(&owner->pool, &(call){site->node, site->caller}, 1, sizeof *site);
    if (!settings.caller) return out_of_memory();
  }
  for (size_t i = 0; i < COUNT_OF(site->host->bodies); i++)
    if ((settings.graph = site->host->bodies[i]))
      TRY(program_create(owner, &settings, &out_bodies[i]));
  return PML_OK;
}

/* Elements that earlier nodes compute are had by ending before the node. If that is not enough,
 * they come from inside it, and the host must run it. */
static pml_status cut(compilation *c, const interruption *why) {
  segment *owner = c->owner;
  const call *site = why->outermost;
  uint32_t node = (uint32_t)(site->node - owner->program->graph->nodes);
  bool by_host = why->cause == NEEDS_HOST || node == owner->first_node;
  if (by_host && !site->host)
    return fail_at(site->node, PML_ERROR_UNSUPPORTED, "a shape that it computes from data");
  program *bodies[2] = {0};
  TRY(program_trace(c->r->runtime, owner->program));
  if (by_host) TRY(create_bodies(c, site, bodies));
  owner->end_node = node;
  owner->host = by_host ? *site->host : (host_work){0};
  memcpy(owner->bodies, bodies, sizeof bodies);
  return PML_OK;
}

static pml_status learn(compilation *c) {
  const interruption *why = &c->m.interruption;
  if (why->cause == NEEDS_ELEMENTS && !why->wanted->varies) return compute_answer(c, why->wanted);
  c->answers.count = 0; /* what is wanted may now differ */
  if (why->cause == NEEDS_ELEMENTS && why->wanted->input != PML_NONE) {
    c->inputs.items[why->wanted->input].history->values_needed = true;
    return PML_OK;
  }
  if (why->cause == NEEDS_ELEMENTS || why->cause == NEEDS_HOST) return cut(c, why);
  c->owner->shows_rounding |= why->cause == SHOWS_ROUNDING;
  learn_about_symbols(c, why);
  return PML_OK;
}

static void empty_variant(variant *self) {
  pml_release(self->session);
  pml_release(self->info.graph);
  arena_release(&self->pool);
}

/* Returns whether to go on. */
static bool attempt(compilation *c, pml_status *out_status) {
  pml_onnx_model *model = c->r->model;
  const compilation before = *c;
  *c = (compilation){{model, import_value, input_is_all_ones, !before.owner->shows_rounding,
                      before.owner->program->exact ? EXACT_UNROLL_LIMIT : UNROLL_LIMIT,
                      before.answers.items, before.answers.count},
                     before.r,
                     before.owner,
                     before.values,
                     before.plan,
                     before.serial,
                     before.all_exact,
                     before.pool,
                     before.answers,
                     before.made};
  empty_variant(c->made);
  *c->made = (variant){
      {sizeof(pml_onnx_segment_info), .serial = c->serial}, 1, .pool.allocator = &model->allocator};
  pml_status status = mapper_run(&c->m, map_segment);
  bool again = status == PML_OK && c->m.interruption.cause;
  if (status == PML_OK) status = again ? learn(c) : finish(c);
  /* Exact sizes may be within a limit that capacities pass, and give a truer message. */
  if ((status == PML_ERROR_INVALID_ARGUMENT || status == PML_ERROR_UNSUPPORTED) &&
      c->m.lengths.symbols.count) {
    again = c->all_exact = true;
    c->answers.count = 0;
    status = PML_OK;
  }
  mapper_release(&c->m);
  *out_status = status;
  return again && status == PML_OK;
}

pml_status variant_compile(run *r, segment *owner, const frame *values, variant_plan plan,
                           variant **out_variant) {
  const pml_allocator *allocator = &r->model->allocator;
  compilation c = {.r = r,
                   owner,
                   values,
                   plan,
                   ++r->runtime->compilation_count,
                   .pool.allocator = allocator,
                   .made = MEMORY_NEW(allocator, variant, 1)};
  if (!c.made) return out_of_memory();
  pml_status status;
  while (attempt(&c, &status)) continue;
  arena_release(&c.pool);
  if (status == PML_OK)
    *out_variant = c.made;
  else
    variant_release(c.made);
  return status;
}

void variant_release(variant *self) {
  if (!self || atomic_fetch_sub(&self->references, 1) > 1) return;
  const pml_allocator *allocator = self->pool.allocator;
  empty_variant(self);
  memory_free(allocator, self);
}
