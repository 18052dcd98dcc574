/* Which nodes PortML takes, and in which groups.
 *
 * A node is taken if the front end maps it. That includes those whose results data sizes, as in a
 * detector's last stage: values that cross between partitions must be dense, and cannot grow in
 * place. If, Loop and Scan are taken if all the nodes of their bodies are. */
#include <stdlib.h>
#include <string.h>

#include "frontends/onnx/mapping/fold.h"
#include "frontends/onnx/mapping/mapper.h"
#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/run/capacity.h"
#include "frontends/onnxruntime/context.h"
#include "frontends/onnxruntime/describe.h"

/* ONNX Runtime walks the whole graph for each group that it is given, so start-up is linear in the
 * graph only if their number is bounded. */
enum { GROUP_LIMIT = 256 };

/* Before this, ONNX Runtime gives a partition none of the outer values that bodies read. */
enum { FIRST_VERSION_WITH_CAPTURES = 27 };

typedef struct node_group {
  ARENA_LIST(const OrtNode *) nodes;
  uint64_t weight_bytes;
  uint32_t stage;
} node_group;

typedef struct verdict {
  const OrtNode *node;
  bool claimed;
  bool is_context; /* it is taken too, but as a partition of its own */
  bool any_rank;   /* the caller decides the rank of an input, which may pass what PortML takes */
  bool shapes_decide; /* its results follow from constants and the shapes of tensors */
  /* Claimed nodes of one stage form a group. Passing through a node that is left raises the stage,
   * so no path leaves a group and comes back to it. */
  uint32_t stage;
  uint64_t weight_bytes;
  bool is_constant;    /* it follows from constants alone */
  bool joins_readers;  /* it belongs with the first group that reads it */
  uint32_t first_read; /* the stage of that group, or PML_NONE */
  ARENA_LIST(struct verdict *) producers;
} verdict;

typedef struct claim {
  const execution_provider *provider;
  bool in_body;
  bool whole; /* one node that is left fails it all */
  arena pool;
  lookup positions; /* of the nodes judged so far, by their ids */
  verdict *verdicts;
  uint32_t count;
} claim;

/* Null where no node of this graph makes the value. */
static pml_status producer_of(const claim *c, const OrtValueInfo *value, verdict **out_verdict) {
  const OrtNode *producer = NULL;
  bool outer;
  size_t id;
  *out_verdict = NULL;
  ORT_TRY(ort->ValueInfo_IsFromOuterScope(value, &outer));
  if (!outer) ORT_TRY(ort->ValueInfo_GetValueProducer(value, &producer, NULL));
  if (!producer) return PML_OK;
  ORT_TRY(ort->Node_GetId(producer, &id));
  uint32_t position = lookup_find(&c->positions, &id, sizeof id);
  if (position != PML_NONE) *out_verdict = &c->verdicts[position];
  return PML_OK;
}

static pml_status follow_inputs(claim *c, size_t count, const OrtValueInfo *const *inputs,
                                verdict *own) {
  for (size_t i = 0; i < count; i++) {
    if (!inputs[i]) continue;
    verdict *producer;
    bool constant;
    TRY(producer_of(c, inputs[i], &producer));
    ORT_TRY(ort->ValueInfo_IsConstantInitializer(inputs[i], &constant));
    own->shapes_decide &= producer ? producer->shapes_decide : constant;
    own->is_constant &= producer ? producer->is_constant : constant;
    if (!producer) continue;
    own->stage = MAX(own->stage, producer->stage + (producer->claimed && !own->claimed));
    if (!ARENA_PUSH(&c->pool, &own->producers, producer)) return out_of_memory();
  }
  return PML_OK;
}

/* Stands in for an input. One that shapes decide is known in a real run, so it gets values. */
static pml_status guess_input(const claim *c, arena *pool, const OrtValueInfo *value,
                              pml_onnx_tensor *tensor) {
  verdict *producer;
  TRY(describe_declaration(value, tensor));
  TRY(producer_of(c, value, &producer));
  bool is_small = shape_element_count(tensor->rank, tensor->sizes) <= FOLD_LIMIT;
  return producer && producer->shapes_decide && is_small ? fill_elements(pool, tensor, 1) : PML_OK;
}

typedef struct trial {
  mapper m;
  const pml_onnx_tensor *guesses; /* one for each input of the model */
} trial;

static operand *import_guess(mapper *m, UNUSED scope *root, const char *name) {
  const onnx_graph *graph = &m->model->graph;
  for (uint32_t i = 0; i < graph->weight_count; i++)
    if (!strcmp(graph->weights[i].name, name)) return weight_operand(m, &graph->weights[i]);
  uint32_t index = 0;
  while (strcmp(graph->inputs[index].name, name) != 0) index++;
  return declare_input(m, name, tensor_operand(m, &((trial *)m)->guesses[index]));
}

static void map_alone(mapper *m) {
  map_nodes(m, &(scope){.origin = m}, 1, m->model->graph.nodes);
}

static bool is_selection(const host_work *work) {
  host_task task = work ? work->task : HOST_NOTHING;
  return task == HOST_NONZERO || task == HOST_COMPRESS || task == HOST_UNIQUE ||
         task == HOST_SUPPRESSION;
}

/* `out_needs_data` says that the trial stopped early, at a step that ONNX Runtime does as well. */
static pml_status map_guesses(pml_onnx_model *model, const pml_onnx_tensor *guesses,
                              bool *out_needs_data) {
  trial attempt = {{model, import_guess}, guesses};
  pml_status status = mapper_run(&attempt.m, map_alone);
  const interruption *why = &attempt.m.interruption;
  *out_needs_data = why->cause && !(why->cause == NEEDS_HOST && is_selection(why->outermost->host));
  mapper_release(&attempt.m);
  /* Guessed sizes need not fit together. ONNX Runtime has checked the node itself. */
  return status == PML_ERROR_INVALID_ARGUMENT ? PML_OK : status;
}

static pml_status judge_graph(claim *c, const OrtGraph *graph);

static pml_status try_bodies(const claim *c, node_bodies bodies) {
  if (ort_minor_version < FIRST_VERSION_WITH_CAPTURES)
    return pml_fail(PML_ERROR_UNSUPPORTED, "control flow needs ONNX Runtime 1.%d",
                    FIRST_VERSION_WITH_CAPTURES);
  for (size_t i = 0; i < bodies.count; i++) {
    claim inner = {c->provider, .in_body = true, .whole = true};
    pml_status status = judge_graph(&inner, bodies.graphs[i]);
    arena_release(&inner.pool);
    TRY(status);
  }
  return PML_OK;
}

static pml_status try_mapping(const claim *c, pml_onnx_model *model, const OrtNode *node) {
  TRY(describe_model(model, 1, &node, node, BORROW_WEIGHTS));
  /* ONNX Runtime could not run it, and a provider's reason to decline is the better message. */
  if (model->graph.nodes->rule == &custom_rule) return PML_OK;
  ORT_NODE_INPUTS(&model->pool, inputs, node);
  ORT_NODE_OUTPUTS(&model->pool, outputs, node);
  pml_onnx_tensor *guesses = ARENA_NEW(&model->pool, pml_onnx_tensor, inputs_count), result;
  if (!guesses) return out_of_memory();
  for (size_t i = 0; i < outputs_count; i++)
    if (outputs[i]) TRY(describe_declaration(outputs[i], &result));
  node_bodies bodies;
  TRY(list_bodies(&model->pool, node, &bodies));
  for (size_t i = 0; bodies.count && i < inputs_count; i++)
    if (inputs[i]) TRY(describe_declaration(inputs[i], &result));
  if (bodies.count) return try_bodies(c, bodies);
  for (size_t i = 0, slot = 0; i < inputs_count; i++)
    if (inputs[i]) TRY(guess_input(c, &model->pool, inputs[i], &guesses[slot++]));
  bool needs_data;
  TRY(map_guesses(model, guesses, &needs_data));
  if (!needs_data) return PML_OK;
  /* A few integers can become lengths. Any other value would have each run compile again. */
  for (pml_onnx_tensor *guess = guesses; guess < guesses + model->graph.input_count; guess++)
    if (holds_few_integers(guess) && !guess->boolean) TRY(fill_elements(&model->pool, guess, 1));
  TRY(map_guesses(model, guesses, &needs_data));
  if (!needs_data) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "it needs the host, or data decides an attribute");
}

/* Fails with the reason to leave the node. */
static pml_status try_node(const claim *c, const OrtNode *node, uint64_t *weight_bytes) {
  const char *owner;
  ORT_TRY(ort->Node_GetEpName(node, &owner));
  if (owner && *owner) return pml_fail(PML_ERROR_UNSUPPORTED, "%s has taken it", owner);
  pml_onnx_model *model;
  TRY(model_create(c->provider->device, NULL, &model));
  pml_status status = try_mapping(c, model, node);
  for (uint32_t i = 0; i < model->graph.weight_count; i++)
    *weight_bytes += pml_onnx_tensor_size(&model->graph.weights[i].tensor);
  pml_onnx_model_close(model);
  return status;
}

static pml_status check_ranks(claim *c, const OrtNode *node, verdict *own) {
  ORT_NODE_INPUTS(&c->pool, inputs, node);
  for (size_t i = 0; !c->in_body && !own->any_rank && i < inputs_count; i++) {
    verdict *producer;
    if (!inputs[i] || !has_unknown_rank(inputs[i])) continue;
    TRY(producer_of(c, inputs[i], &producer));
    own->any_rank = !producer || producer->any_rank;
  }
  return own->any_rank
             ? pml_fail(PML_ERROR_UNSUPPORTED, "its rank follows from an input that declares none")
             : PML_OK;
}

static pml_status judge(claim *c, const OrtNode *node, uint32_t position) {
  const char *name, *operator_name;
  size_t id;
  ORT_TRY(ort->Node_GetName(node, &name));
  ORT_TRY(ort->Node_GetOperatorType(node, &operator_name));
  ORT_TRY(ort->Node_GetId(node, &id));
  verdict *own = &c->verdicts[position];
  own->node = node;
  TRY(context_recognize(node, &own->is_context));
  pml_status status = check_ranks(c, node, own);
  if (status == PML_OK) status = try_node(c, node, &own->weight_bytes);
  if (status == PML_ERROR_OUT_OF_MEMORY) return status;
  if (status != PML_OK && c->whole)
    return pml_fail(status, "it holds %s node '%s': %s", operator_name, name, pml_error_message());
  if (status != PML_OK && !own->is_context) {
    pml_fail(status, "PortML leaves %s node '%s': %s", operator_name, name, pml_error_message());
    plugin_log(c->provider->logger, ORT_LOGGING_LEVEL_INFO, pml_error_message());
  }
  own->claimed = own->shapes_decide = own->is_constant = status == PML_OK;
  own->first_read = PML_NONE;
  ORT_NODE_INPUTS(&c->pool, inputs, node);
  ORT_NODE_CAPTURES(&c->pool, captures, node);
  TRY(follow_inputs(c, inputs_count, inputs, own));
  TRY(follow_inputs(c, captures_count, captures, own));
  own->shapes_decide |= !strcmp(operator_name, "Shape") || !strcmp(operator_name, "Size");
  own->joins_readers =
      own->is_constant || (own->claimed && !strcmp(operator_name, "DequantizeLinear"));
  return lookup_set(&c->positions, &c->pool, &id, sizeof id, position) ? PML_OK : out_of_memory();
}

static pml_status judge_graph(claim *c, const OrtGraph *graph) {
  ORT_LIST(&c->pool, OrtNode, nodes, graph, Graph_GetNumNodes, Graph_GetNodes);
  c->verdicts = ARENA_NEW(&c->pool, verdict, nodes_count);
  if (!c->verdicts) return out_of_memory();
  for (; c->count < nodes_count; c->count++) TRY(judge(c, nodes[c->count], c->count));
  return PML_OK;
}

/* A group that got weights or integers as another's floats could neither pack nor fuse them. */
static void move_to_readers(claim *c) {
  for (uint32_t position = c->count; position--;) {
    verdict *own = &c->verdicts[position];
    if (own->joins_readers && own->first_read != PML_NONE) own->stage = own->first_read;
    for (uint32_t i = 0; i < own->producers.count; i++) {
      verdict *producer = own->producers.items[i];
      producer->first_read = MIN(producer->first_read, own->claimed ? own->stage : producer->stage);
    }
  }
}

/* Weights stand for work, since the sizes of other tensors may be unknown. */
static int heaviest_first(const void *a, const void *b) {
  const node_group *first = a, *second = b;
  if (first->weight_bytes != second->weight_bytes)
    return first->weight_bytes > second->weight_bytes ? -1 : 1;
  if (first->nodes.count != second->nodes.count)
    return first->nodes.count > second->nodes.count ? -1 : 1;
  return (first->stage > second->stage) - (first->stage < second->stage);
}

static pml_status fuse(OrtEpGraphSupportInfo *support, const OrtNode *const *nodes, size_t count) {
  OrtNodeFusionOptions options = {PLUGIN_API_VERSION, .drop_constant_initializers = true};
  return status_from_ort(
      ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes, count, &options));
}

static pml_status claim_groups(claim *c, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
  /* Bodies are offered before their node, which could not be taken with partitions in it. */
  const OrtNode *parent;
  ORT_TRY(ort->Graph_GetParentNode(graph, &parent));
  if (parent && try_node(c, parent, &(uint64_t){0}) == PML_OK) return PML_OK;
  /* ONNX Runtime writes contexts only into the main graph. */
  if (parent && c->provider->context.writes) return PML_OK;
  c->in_body = parent != NULL;
  TRY(judge_graph(c, graph));
  move_to_readers(c);
  node_group *groups = ARENA_NEW(&c->pool, node_group, c->count);
  if (!groups) return out_of_memory();
  uint32_t group_count = 0;
  for (const verdict *own = c->verdicts; own < c->verdicts + c->count; own++) {
    if (own->is_context) TRY(fuse(support, &own->node, 1));
    if (!own->claimed) continue;
    node_group *group = &groups[own->stage];
    group_count += !group->nodes.count;
    group->stage = own->stage;
    group->weight_bytes += own->weight_bytes;
    if (!ARENA_PUSH(&c->pool, &group->nodes, own->node)) return out_of_memory();
  }
  qsort(groups, c->count, sizeof *groups, heaviest_first);
  if (group_count > GROUP_LIMIT) {
    pml_fail(PML_ERROR_UNSUPPORTED, "PortML leaves the %u lightest of %u groups of nodes",
             group_count - GROUP_LIMIT, group_count);
    plugin_log(c->provider->logger, ORT_LOGGING_LEVEL_WARNING, pml_error_message());
  }
  for (const node_group *group = groups; group < groups + MIN(group_count, GROUP_LIMIT); group++)
    TRY(fuse(support, group->nodes.items, group->nodes.count));
  return PML_OK;
}

pml_status claim_nodes(const execution_provider *provider, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *support) {
  claim c = {provider};
  pml_status status = claim_groups(&c, graph, support);
  arena_release(&c.pool);
  return status;
}
