#include "frontends/onnx/mapping/mapper.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "frontends/onnx/mapping/packed.h"
#include "frontends/onnx/operators/qdq.h"
#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/operators/signature.h"

/* Of nodes, graphs and weights, once functions and loops are unrolled. */
enum { WORK_LIMIT = 1 << 18 };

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

void interrupt(mapper *m, interruption reason) {
  m->interruption = reason;
  m->interruption.innermost = m->call ? m->call->written : NULL;
  m->interruption.outermost = m->outermost;
  escape(m, PML_OK);
}

operand *known_or_lengths(mapper *m, operand *x) {
  REQUIRE(m, is_tensor_type(x->type), "it has %s where it needs a tensor",
          element_type_name(x->type));
  if (x->varies && !x->data) interrupt(m, (interruption){NEEDS_ELEMENTS, .wanted = x});
  require_exact(m, x->shape, ALL_AXES);
  if (x->data || x->lengths) return x;
  keep_exact(m, x->symbols);
  if (m->answers_used == m->answer_count) interrupt(m, (interruption){NEEDS_ELEMENTS, .wanted = x});
  x->data = m->answers[m->answers_used++];
  x->handle = PML_NONE;
  return x;
}

/* A truth value needs only a guard. */
operand *known(mapper *m, operand *x) {
  if (known_or_lengths(m, x)->data) return x;
  if (x->type != BOOLEAN) keep_exact(m, x->symbols);
  uint8_t *truths = NEW(m, uint8_t, count_of(x));
  for (uint32_t i = 0; i < count_of(x); i++) truths[i] = holds(m, x->lengths[i]);
  *x = *constant(m, BOOLEAN, x->shape, truths);
  return x;
}

operand **remembered(mapper *m, const void *key, size_t key_size, element_type type, dims shape) {
  pml_guid hash = {0};
  uint32_t form[2 + 2 * PML_MAX_RANK] = {type, shape.rank};
  for (size_t axis = 0; axis < shape.rank; axis++) {
    form[2 + 2 * axis] = shape.sizes[axis];
    form[3 + 2 * axis] = shape.extents[axis];
  }
  hash_add(&hash, key, key_size);
  HASH_ADD(&hash, form);
  uint32_t place = lookup_find(&m->memory_places, &hash, sizeof hash);
  if (place != PML_NONE) return m->memory.items[place];
  operand **added = NEW(m, operand *, 1);
  if (!lookup_set(&m->memory_places, &m->pool, &hash, sizeof hash, m->memory.count) ||
      !ARENA_PUSH(&m->pool, &m->memory, added))
    allocated(m, NULL);
  return added;
}

const host_work *offer_to_host(mapper *m, host_work work) {
  return m->call->host = allocated(m, arena_copy(&m->pool, &work, 1, sizeof work));
}

void leave_to_host(mapper *m, host_work work) {
  offer_to_host(m, work);
  interrupt(m, (interruption){NEEDS_HOST});
}

static const onnx_attribute *attribute_in(const onnx_attribute *list, uint32_t count,
                                          const char *name) {
  for (uint32_t i = 0; i < count; i++)
    if (!strcmp(list[i].name, name)) return &list[i];
  return NULL;
}

const onnx_attribute *attribute_of(const call *site, const char *name) {
  const onnx_node *node = site->node;
  const onnx_attribute *found = attribute_in(node->attributes, node->attribute_count, name);
  if (found && found->reference)
    found = site->caller ? attribute_of(site->caller, found->reference) : NULL;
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

operand *mapped_value(mapper *m, const scope *here, const char *name) {
  if (!*name) return NULL;
  for (; here; here = here->outer) {
    uint32_t index = lookup_find(&here->names, name, strlen(name));
    if (index != PML_NONE) return here->values.items[index];
    if (!here->origin) continue;
    operand *imported = m->import(m, (scope *)here, name);
    define(m, (scope *)here, name, imported);
    return imported;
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

static void note_maker(const call *site, operand *output) {
  for (uint32_t i = 0; i < site->node->input_count; i++)
    if (site->inputs[i] == output) return;
  if (!output->maker) output->maker = site;
}

operand *made_from(const operand *x, const char *operator_name, uint32_t slot) {
  const onnx_node *node = x && x->maker ? x->maker->node : NULL;
  if (!node || strcmp(node->rule->name, operator_name) != 0) return NULL;
  return slot < node->input_count ? x->maker->inputs[slot] : NULL;
}

static void apply_rule(mapper *m) {
  const onnx_rule *rule = m->call->node->rule;
  operand *first = map_on_integers(m) ? m->call->outputs[0] : rule->map(m, rule->variant);
  if (!first) return;
  m->call->outputs[0] = first;
  note_maker(m->call, first);
}

/* There is room for one output even if the node has none. */
static call *enter_node(mapper *m, scope *here, const onnx_node *node) {
  call *site = NEW(m, call, 1);
  *site = (call){node,
                 here->caller,
                 here,
                 NEW(m, operand *, node->input_count),
                 NEW(m, operand *, MAX(node->info.output_count, 1)),
                 .written = site};
  return m->call = site;
}

operand **map_as(mapper *m, stand_in other, uint32_t count, operand *const *inputs) {
  call *outer = m->call;
  onnx_node *node = allocated(m, arena_copy(&m->pool, outer->node, 1, sizeof *node));
  node->rule = rule_named(other.name);
  node->opset = other.opset ? other.opset : node->rule->last_version;
  if (other.attributes) {
    node->attribute_count = other.attribute_count;
    node->attributes = other.attributes;
  }
  node->input_count = count;
  node->reader_count = 1;
  call *site = enter_node(m, outer->scope, node);
  site->written = outer->written;
  memcpy(site->inputs, inputs, count * sizeof(operand *));
  apply_rule(m);
  m->call = outer;
  return site->outputs;
}

static void map_node(mapper *m, scope *here, const onnx_node *node) {
  uint32_t output_count = node->info.output_count;
  call *outer = m->call, *site = enter_node(m, here, node);
  if (!outer) m->outermost = site;
  for (uint32_t i = 0; i < node->input_count; i++)
    site->inputs[i] = mapped_value(m, here, node->inputs[i]);
  if (node->function) {
    const onnx_graph *body = &node->function->body;
    offer_to_host(m, (host_work){HOST_CALL, {body}});
    operand **results =
        map_graph(m, body, (scope){.caller = site}, node->input_count, site->inputs);
    for (uint32_t i = 0; i < output_count && i < body->output_count; i++)
      site->outputs[i] = results[i];
  } else {
    if (node->rule != &custom_rule) check_references(m, node);
    for (uint32_t i = 0; !(node->rule->traits & TAKES_ANY_VALUE) && i < node->input_count; i++)
      REQUIRE(m, !site->inputs[i] || is_tensor_type(site->inputs[i]->type),
              "input %u must be a tensor", i);
    apply_rule(m);
  }
  for (uint32_t i = 0; i < output_count; i++) {
    REQUIRE(m, site->outputs[i] || !*node->info.outputs[i], "it has no output %u", i);
    define(m, here, node->info.outputs[i], site->outputs[i]);
  }
  m->call = outer;
  if (!outer) m->outermost = NULL;
}

static void count_unrolled(mapper *m, uint64_t count) {
  if (count > WORK_LIMIT - m->unrolled)
    UNSUPPORTED(m, "a model that unrolls to over %d nodes", WORK_LIMIT);
  m->unrolled += (uint32_t)count;
}

void map_nodes(mapper *m, scope *here, uint32_t count, const onnx_node *nodes) {
  count_unrolled(m, count);
  for (uint32_t i = 0; i < count; i++) map_node(m, here, &nodes[i]);
}

static operand **map_graph(mapper *m, const onnx_graph *graph, scope here, uint32_t count,
                           operand *const *inputs) {
  count_unrolled(m, 1 + (uint64_t)graph->weight_count);
  if (m->depth >= ONNX_NESTING_LIMIT)
    UNSUPPORTED(m, "nesting graphs and functions over %d deep", ONNX_NESTING_LIMIT);
  REQUIRE(m, count <= graph->input_count, "its body takes %u inputs, not %u", graph->input_count,
          count);
  m->depth++;
  for (uint32_t i = 0; i < graph->input_count; i++)
    define(m, &here, graph->inputs[i].name, i < count ? inputs[i] : NULL);
  for (uint32_t i = 0; i < graph->weight_count; i++)
    define(m, &here, graph->weights[i].name, weight_operand(m, &graph->weights[i]));
  map_nodes(m, &here, graph->node_count, graph->nodes);
  operand **outputs = NEW(m, operand *, graph->output_count);
  for (uint32_t i = 0; i < graph->output_count; i++) {
    outputs[i] = mapped_value(m, &here, graph->outputs[i].name);
    REQUIRE(m, outputs[i], "graph output %u has no value", i);
  }
  m->depth--;
  return outputs;
}

operand **map_subgraph(mapper *m, const onnx_graph *graph, uint32_t count, operand *const *inputs) {
  const scope *outer = m->call->scope;
  return map_graph(m, graph, (scope){outer, outer->caller}, count, inputs);
}

operand *declare_input(mapper *m, const char *name, operand *x) {
  if (!ARENA_PUSH(&m->pool, &m->inputs, x)) allocated(m, NULL);
  if (x->data || x->lengths) return unpack(m, x);
  if (is_packed(x->type)) require_exact(m, x->shape, ALL_AXES);
  dims shape = x->shape.rank ? x->shape : DIMS(1);
  x->input = m->inputs.count - 1;
  x->varies = true;
  if (x->type == PML_ONNX_SEQUENCE) return x;
  x->handle = pml_builder_input(m->builder, name, storage_of(x->type), shape.rank, shape.sizes);
  check_status(m, pml_builder_status(m->builder));
  m->port_count++;
  return unpack(m, x);
}

pml_status mapper_run(mapper *m, void (*work)(mapper *m)) {
  m->pool.allocator = &m->model->allocator;
  if (!setjmp(m->escape)) {
    check_status(m, pml_device_create_builder(m->model->device, &m->builder));
    work(m);
  }
  m->call = m->outermost = NULL;
  return m->status;
}

void mapper_release(mapper *m) {
  pml_release(m->builder);
  arena_release(&m->pool);
}
