/* A run that chooses its outputs, or overrides initializers, is a run of another graph: the model's
 * own with more inputs and other outputs, less the nodes that those do not need. The two share
 * their weights. */
#include <string.h>

#include "base/hash.h"
#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

enum { TAILORED_LIMIT = 1024 };

struct tailored_graph {
  const tailored_graph *older;
  pml_guid key;
  uint32_t number; /* counts them from 1 */
  onnx_graph graph;
  program *program;
};

static bool add_names(pml_guid *key, uint32_t count, const char *const *names) {
  HASH_ADD(key, count);
  for (uint32_t i = 0; i < count; i++) {
    if (!names || !names[i]) return false;
    hash_add(key, names[i], strlen(names[i]) + 1);
  }
  return true;
}

static pml_status add_overrides(const pml_onnx_run_desc *desc, arena *pool, onnx_graph *graph) {
  uint32_t first = graph->input_count;
  pml_onnx_port *inputs = ARENA_NEW(pool, pml_onnx_port, (uint64_t)first + desc->override_count);
  if (!inputs) return out_of_memory();
  memcpy(inputs, graph->inputs, first * sizeof *inputs);
  graph->inputs = inputs;
  for (uint32_t i = 0; i < desc->override_count; i++) {
    const char *name = desc->override_names[i];
    const pml_onnx_port *port = find_port(graph->overridable_count, graph->overridables, name);
    if (!port)
      return pml_fail(PML_ERROR_NOT_FOUND, "'%s' is no initializer that is listed as an input",
                      name);
    if (find_port(i, inputs + first, name))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "'%s' is overridden twice", name);
    inputs[graph->input_count++] = *port;
  }
  return PML_OK;
}

typedef struct needs {
  arena scratch;
  lookup names;
} needs;

static void need(void *user_data, const char *name) {
  needs *self = user_data;
  if (*name) lookup_set(&self->names, &self->scratch, name, strlen(name), 0);
}

static bool is_needed(const needs *self, const onnx_node *node) {
  for (const char *const *name = node->info.outputs;
       name < node->info.outputs + node->info.output_count; name++)
    if (lookup_find(&self->names, *name, strlen(*name)) != PML_NONE) return true;
  return false;
}

static pml_status drop_unneeded_nodes(arena *pool, onnx_graph *graph) {
  onnx_node *nodes = ARENA_NEW(pool, onnx_node, graph->node_count);
  if (!nodes) return out_of_memory();
  needs found = {{.allocator = pool->allocator}};
  uint32_t first = graph->node_count;
  for (uint32_t i = 0; i < graph->output_count; i++) need(&found, graph->outputs[i].name);
  for (uint32_t i = graph->node_count; i-- > 0;) {
    if (!is_needed(&found, &graph->nodes[i])) continue;
    nodes[--first] = graph->nodes[i];
    node_visit_reads(&graph->nodes[i], need, &found);
  }
  graph->nodes = nodes + first;
  graph->node_count -= first;
  bool failed = found.scratch.failed;
  arena_release(&found.scratch);
  return failed ? out_of_memory() : PML_OK;
}

static const tailored_graph *find_tailored(const runtime *owner, const pml_guid *key) {
  const tailored_graph *each = owner->tailored;
  while (each && memcmp(&each->key, key, sizeof *key) != 0) each = each->older;
  return each;
}

static pml_status add_tailored(run *r, const pml_guid *key) {
  runtime *owner = r->runtime;
  const pml_onnx_run_desc *desc = r->desc;
  const tailored_graph *older = owner->tailored;
  tailored_graph made = {older, *key, older ? older->number + 1 : 1, r->model->graph};
  if (made.number > TAILORED_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "a model's runs can make %d different choices of outputs and overrides",
                    TAILORED_LIMIT);
  arena *pool = &owner->pool;
  pool->failed = false;
  if (desc->output_count)
    TRY(graph_select_outputs(&made.graph, pool, desc->output_count, desc->output_names));
  if (desc->override_count) TRY(add_overrides(desc, pool, &made.graph));
  TRY(drop_unneeded_nodes(pool, &made.graph));
  tailored_graph *kept = arena_copy(pool, &made, 1, sizeof made);
  if (!kept) return out_of_memory();
  TRY(program_create(owner, &(program){&kept->graph}, &kept->program));
  owner->tailored = kept;
  return PML_OK;
}

pml_status tailored_program(run *r, program **out_program) {
  runtime *owner = r->runtime;
  const pml_onnx_run_desc *desc = r->desc;
  pml_guid key = {0};
  if (!add_names(&key, desc->output_count, desc->output_names) ||
      !add_names(&key, desc->override_count, desc->override_names))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the name of an output or an override is null");
  if (!find_tailored(owner, &key)) {
    fork_mutex_enter(&owner->compile_lock);
    pml_status status = find_tailored(owner, &key) ? PML_OK : add_tailored(r, &key);
    fork_mutex_leave(&owner->compile_lock);
    TRY(status);
  }
  *out_program = find_tailored(owner, &key)->program;
  return PML_OK;
}
