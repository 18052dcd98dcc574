#include "frontends/onnx/mapping/mapper.h"

#include <stdio.h>
#include <string.h>

#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/operators/signature.h"

/* Of nodes, graphs and weights, once functions and loops are unrolled. */
enum { WORK_LIMIT = 1 << 18 };

typedef struct scope {
  const struct scope *outer; /* whose values are visible here */
  const call *caller;        /* of the function that this lies in */
  lookup names;
  ARENA_LIST(operand *) values;
} scope;

const char *node_label(const onnx_node *node) {
  return *node->info.name || !node->info.output_count ? node->info.name : node->info.outputs[0];
}

static pml_status PML_PRINTF(3, 0)
    fail_with(const onnx_node *node, pml_status status, const char *format, va_list arguments) {
  char reason[1024];
  vsnprintf(reason, sizeof reason, format, arguments);
  const char *ending = status == PML_ERROR_UNSUPPORTED ? " is not supported" : "";
  if (!node) return pml_fail(status, "%s%s", reason, ending);
  return pml_fail(status, "%s node '%s': %s%s", node->info.operator_name, node_label(node), reason,
                  ending);
}

pml_status fail_at(const onnx_node *node, pml_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail_with(node, status, format, arguments);
  va_end(arguments);
  return status;
}

void escape(mapper *m, pml_status status) {
  m->status = status;
  longjmp(m->escape, 1);
}

void refuse(mapper *m, pml_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail_with(m->call ? m->call->node : NULL, status, format, arguments);
  va_end(arguments);
  escape(m, status);
}

void check_status(mapper *m, pml_status status) {
  if (status != PML_OK) refuse(m, status, "%s", pml_error_message());
}

void *allocated(mapper *m, void *memory) {
  if (!memory) check_status(m, out_of_memory());
  return memory;
}

operand *known(mapper *m, operand *x) {
  if (x->data) return x;
  if (x->input == PML_NONE && m->answers_used < m->answer_count) {
    x->data = m->answers[m->answers_used++];
    x->handle = PML_NONE;
    x->varies = false;
    return x;
  }
  m->wanted = x;
  escape(m, PML_OK);
}

static const onnx_attribute *attribute_in(const onnx_attribute *list, uint32_t count,
                                          const char *name) {
  for (uint32_t i = 0; i < count; i++)
    if (!strcmp(list[i].name, name)) return &list[i];
  return NULL;
}

static const onnx_attribute *attribute_of(const call *site, const char *name) {
  const onnx_node *node = site->node;
  const onnx_attribute *found = attribute_in(node->attributes, node->attribute_count, name);
  if (found && found->reference)
    found = site->scope->caller ? attribute_of(site->scope->caller, found->reference) : NULL;
  if (!found && node->function)
    found = attribute_in(node->function->defaults, node->function->default_count, name);
  return found && !found->reference ? found : NULL;
}

const onnx_attribute *find_attribute(const mapper *m, const char *name) {
  return attribute_of(m->call, name);
}

static void define(mapper *m, scope *here, const char *name, operand *value) {
  if (!*name) return;
  if (!lookup_set(&here->names, &m->pool, name, strlen(name), here->values.count) ||
      !ARENA_PUSH(&m->pool, &here->values, value))
    check_status(m, out_of_memory());
}

/* Null for an omitted value. */
static operand *resolve(mapper *m, const scope *here, const char *name) {
  if (!*name) return NULL;
  for (; here; here = here->outer) {
    uint32_t index = lookup_find(&here->names, name, strlen(name));
    if (index != PML_NONE) return here->values.items[index];
  }
  refuse(m, PML_ERROR_INVALID_ARGUMENT, "'%s' is no input, weight or output of a node", name);
}

static operand **map_graph(mapper *m, const onnx_graph *graph, scope here, uint32_t count,
                           operand *const *inputs);

/* The values that a function's caller gives were not there to check when the model was opened. */
static void check_references(mapper *m, const onnx_node *node) {
  for (uint32_t i = 0; i < node->attribute_count; i++) {
    const char *name = node->attributes[i].name;
    const onnx_attribute *value = node->attributes[i].reference ? find_attribute(m, name) : NULL;
    if (!value) continue;
    gap found = attribute_gap(node, name, value);
    if (*found.text) UNSUPPORTED(m, "%s", found.text);
  }
}

static void map_node(mapper *m, scope *here, const onnx_node *node) {
  uint32_t output_count = node->info.output_count;
  call site = {node, here, NEW(m, operand *, node->input_count), NEW(m, operand *, output_count)};
  const call *outer = m->call;
  m->call = &site;
  for (uint32_t i = 0; i < node->input_count; i++)
    site.inputs[i] = resolve(m, here, node->inputs[i]);
  if (node->function) {
    const onnx_graph *body = &node->function->body;
    operand **results =
        map_graph(m, body, (scope){.caller = &site}, node->input_count, site.inputs);
    for (uint32_t i = 0; i < output_count && i < body->output_count; i++)
      site.outputs[i] = results[i];
  } else {
    check_references(m, node);
    operand *first = node->rule->map(m, node->rule->variant);
    if (first && output_count) site.outputs[0] = first;
  }
  for (uint32_t i = 0; i < output_count; i++) {
    REQUIRE(m, site.outputs[i] || !*node->info.outputs[i], "it has no output %u", i);
    define(m, here, node->info.outputs[i], site.outputs[i]);
  }
  m->call = outer;
}

static operand **map_graph(mapper *m, const onnx_graph *graph, scope here, uint32_t count,
                           operand *const *inputs) {
  uint64_t work = (uint64_t)m->work + 1 + graph->weight_count + graph->node_count;
  if (work > WORK_LIMIT) UNSUPPORTED(m, "a model that unrolls to over %d nodes", WORK_LIMIT);
  if (m->depth > ONNX_NESTING_LIMIT)
    UNSUPPORTED(m, "nesting graphs and functions over %d deep", ONNX_NESTING_LIMIT);
  REQUIRE(m, count <= graph->input_count, "its body takes %u inputs, not %u", graph->input_count,
          count);
  m->work = (uint32_t)work;
  m->depth++;
  for (uint32_t i = 0; i < graph->input_count; i++)
    define(m, &here, graph->inputs[i].name, i < count ? inputs[i] : NULL);
  for (uint32_t i = 0; i < graph->weight_count; i++)
    define(m, &here, graph->weights[i].name, weight_operand(m, &graph->weights[i]));
  for (uint32_t i = 0; i < graph->node_count; i++) map_node(m, &here, &graph->nodes[i]);
  operand **outputs = NEW(m, operand *, graph->output_count);
  for (uint32_t i = 0; i < graph->output_count; i++) {
    outputs[i] = resolve(m, &here, graph->outputs[i].name);
    REQUIRE(m, outputs[i], "graph output %u has no value", i);
  }
  m->depth--;
  return outputs;
}

operand **map_subgraph(mapper *m, const onnx_graph *graph, uint32_t count, operand *const *inputs) {
  const scope *outer = m->call->scope;
  return map_graph(m, graph, (scope){outer, outer->caller}, count, inputs);
}

static operand *declare_input(mapper *m, uint32_t index) {
  operand *x = tensor_operand(m, &m->inputs[index]);
  if (x->data) return x;
  dims shape = x->shape.rank ? x->shape : DIMS(1);
  x->input = index;
  x->varies = true;
  x->handle = pml_builder_input(m->builder, m->model->graph.inputs[index].name, storage_of(x->type),
                                shape.rank, shape.sizes);
  check_status(m, pml_builder_status(m->builder));
  return x;
}

static void map_main_graph(mapper *m) {
  const onnx_graph *graph = &m->model->graph;
  check_status(m, pml_device_create_builder(m->model->device, &m->builder));
  operand **inputs = m->input_operands = NEW(m, operand *, graph->input_count);
  for (uint32_t i = 0; i < graph->input_count; i++) inputs[i] = declare_input(m, i);
  m->outputs = map_graph(m, graph, (scope){0}, graph->input_count, inputs);
  bounds_finish_mapping(m);
}

pml_status map_model(mapper *m) {
  m->pool.allocator = &m->model->allocator;
  if (!setjmp(m->escape)) map_main_graph(m);
  m->call = NULL;
  return m->status;
}

void mapper_release(mapper *m) {
  pml_release(m->builder);
  arena_release(&m->pool);
}
