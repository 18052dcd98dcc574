#include "core/compose/rewriter.h"

#include "base/data_type.h"
#include "core/operators/operator.h"

static graph_tensor tensor_at(graph_source source, const pml_tensor_desc *tensor) {
  if (!tensor) return (graph_tensor){0};
  return (graph_tensor){source, ir_view_of_tensor(0, tensor->desc),
                        tensor->desc->total_size_in_bytes};
}

graph_tensor rewriter_input(const rewriter *self, uint32_t node, uint32_t slot) {
  const checked_node *reader = &self->nodes.items[node];
  return tensor_at(reader->inputs[slot], pml_operator_desc_input(reader->desc, slot));
}

graph_tensor rewriter_output(const rewriter *self, uint32_t node) {
  return tensor_at((graph_source){node, 0}, pml_operator_desc_output(rewriter_desc(self, node), 0));
}

static bool source_is_weight(const rewriter *self, graph_source source) {
  if (source.node != PML_NONE) return self->facts.items[source.node].weight;
  return source.slot == PML_NONE || self->plan->graph.inputs[source.slot].owned;
}

bool rewriter_is_weight(const rewriter *self, const graph_tensor *tensor) {
  return graph_tensor_present(tensor) && source_is_weight(self, tensor->source);
}

graph_tensor dense_like(const ir_view *view) {
  uint64_t bytes = data_type_bytes(view->type, ir_view_element_count(view));
  return (graph_tensor){.view = ir_view_dense(0, view->type, view->rank, view->sizes),
                        .bytes = saturating_add(bytes, 3) & ~(uint64_t)3};
}

bool rewriter_restate(const rewriter *self, uint32_t node, proposal *out_proposal) {
  const checked_node *found = &self->nodes.items[node];
  const pml_operator_schema *schema = found->op->schema;
  FOR_EACH_FIELD (field, schema)
    if (field_is_tensor(field) && field_is_array(field)) return false;
  for (uint32_t slot = 0; slot < found->output_count; slot++)
    if (!pml_operator_desc_output(found->desc, slot) != (slot > 0)) return false;
  if (found->input_count > MOST_PROPOSED_INPUTS) return false;
  *out_proposal = (proposal){found->desc->type, rewriter_output(self, node)};
  memcpy(&out_proposal->fields, found->desc->desc, schema->desc_size);
  for (uint32_t slot = 0; slot < found->input_count; slot++)
    out_proposal->inputs[slot] = rewriter_input(self, node, slot);
  return true;
}

/* Dense tensors get no strides, which many providers decline. */
static const pml_tensor_desc *describe(const graph_tensor *tensor, bool owned, pml_tensor *room) {
  const ir_view *view = &tensor->view;
  if (!ir_view_present(view)) return NULL;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    room->strides[axis] = (uint32_t)view->strides[axis];
  room->buffer = (pml_buffer_tensor_desc){view->type,
                                          owned ? PML_TENSOR_OWNED : 0,
                                          view->rank,
                                          view->sizes,
                                          ir_view_is_dense(view) ? NULL : room->strides,
                                          tensor->bytes};
  room->desc = (pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, &room->buffer};
  return &room->desc;
}

static bool fits_a_desc(const ir_view *view) {
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (view->sizes[axis] > 1 && (uint64_t)view->strides[axis] > UINT32_MAX) return false;
  return !view->offset;
}

/* Null if the proposal is not valid. The plan releases the operator. */
static pml_operator *create_operator(rewriter *self, const proposal *wanted, bool weight) {
  pml_tensor tensors[MOST_PROPOSED_INPUTS + 1];
  desc_storage fields = wanted->fields;
  uint32_t inputs = 0, outputs = 0;
  FOR_EACH_FIELD (field, pml_operator_schema_of(wanted->type)) {
    if (!field_is_tensor(field) || (field_is_output(field) && outputs++)) continue;
    bool is_input = field_is_input(field);
    const graph_tensor *tensor = is_input ? &wanted->inputs[inputs] : &wanted->output;
    if (!fits_a_desc(&tensor->view)) return NULL;
    field_set_pointer(&fields, field,
                      describe(tensor, is_input && !weight && rewriter_is_weight(self, tensor),
                               &tensors[is_input ? inputs++ : MOST_PROPOSED_INPUTS]));
  }
  plan *planned = self->plan;
  pml_operator *made = NULL;
  pml_status status =
      operator_create(planned->device, &(pml_operator_desc){wanted->type, &fields}, &made);
  if (status == PML_ERROR_OUT_OF_MEMORY) self->status = status;
  if (!made || ARENA_PUSH(&planned->pool, &planned->made_operators, made)) return made;
  pml_release(made);
  self->status = fail_out_of_memory();
  return NULL;
}

static bool push_node(rewriter *self, uint32_t root, checked_node added, bool weight) {
  added.name = self->nodes.items[root].name;
  added.origin = self->nodes.items[root].origin;
  added.host = PML_NONE;
  added.rewritten = true;
  node_facts facts = {.weight = weight, .strict = self->facts.items[root].strict};
  arena *pool = &self->plan->pool;
  if (!pool->failed && ARENA_PUSH(pool, &self->facts, facts) &&
      ARENA_PUSH(pool, &self->nodes, added))
    return true;
  self->status = fail_out_of_memory();
  return false;
}

graph_tensor rewriter_add(rewriter *self, uint32_t root, const proposal *wanted) {
  bool weight = true;
  for (const graph_tensor *input = wanted->inputs; input < wanted->inputs + MOST_PROPOSED_INPUTS;
       input++)
    weight &= !graph_tensor_present(input) || rewriter_is_weight(self, input);
  pml_operator *op = self->status == PML_OK ? create_operator(self, wanted, weight) : NULL;
  if (!op) return (graph_tensor){0};
  checked_node added = {.op = op,
                        .desc = op->desc,
                        .input_count = op->input_count,
                        .output_count = op->output_count,
                        .inputs = ARENA_NEW(&self->plan->pool, graph_source, op->input_count)};
  for (uint32_t slot = 0; added.inputs && slot < added.input_count; slot++)
    added.inputs[slot] = graph_tensor_present(&wanted->inputs[slot])
                             ? wanted->inputs[slot].source
                             : (graph_source){PML_NONE, PML_NONE};
  return push_node(self, root, added, weight) ? rewriter_output(self, self->nodes.count - 1)
                                              : (graph_tensor){0};
}

graph_tensor rewriter_add_constant(rewriter *self, uint32_t root, const void *data, ir_view view) {
  graph_tensor made = dense_like(&view);
  made.source.node = self->nodes.count;
  checked_node added = {.data = data,
                        .data_size =
                            (size_t)data_type_bytes(view.type, ir_view_element_count(&view)),
                        .output_count = 1};
  return self->status == PML_OK && push_node(self, root, added, true) ? made : (graph_tensor){0};
}

/* Both go no deeper than the nodes that one rewrite has looked at or added. */
static void add_reader(rewriter *self, const checked_node *reader) {
  for (uint32_t slot = 0; slot < reader->input_count; slot++) {
    uint32_t node = reader->inputs[slot].node;
    if (node != PML_NONE && !self->facts.items[node].readers++)
      add_reader(self, &self->nodes.items[node]);
  }
}

static void remove_reader(rewriter *self, const checked_node *reader, uint32_t root) {
  for (uint32_t slot = 0; slot < reader->input_count; slot++) {
    uint32_t node = reader->inputs[slot].node;
    if (node == PML_NONE || --self->facts.items[node].readers || !self->nodes.items[node].op)
      continue;
    self->nodes.items[node].host = root;
    remove_reader(self, &self->nodes.items[node], root);
  }
}

void rewriter_replace(rewriter *self, uint32_t root) {
  checked_node old = self->nodes.items[root];
  self->nodes.items[root] = self->nodes.items[self->nodes.count - 1];
  rewriter_discard(self, self->nodes.count - 1);
  add_reader(self, &self->nodes.items[root]);
  remove_reader(self, &old, root);
  self->changed = true;
}

void rewriter_discard(rewriter *self, uint32_t count) {
  self->nodes.count = self->facts.count = count;
}

/* The plan does not know the new nodes yet. */
static uint32_t preference_of(const rewriter *self, uint32_t node) {
  return plan_preference(self->plan, self->nodes.items[node].origin);
}

adapter *rewriter_next_adapter(const rewriter *self, uint32_t root, uint32_t *turn) {
  pml_device *device = self->plan->device;
  while (*turn <= device->adapter_count) {
    uint32_t position = (*turn)++ ? *turn - 2 : preference_of(self, root);
    if (position < device->adapter_count &&
        !setback_on(self->plan->setbacks, &device->adapters[position],
                    self->nodes.items[root].origin, REMEDY_MOVE))
      return &device->adapters[position];
  }
  return NULL;
}

/* A model's layers repeat their descs, and so each is asked about once. */
bool rewriter_takes(rewriter *self, adapter *candidate, uint32_t node) {
  plan *planned = self->plan;
  const pml_operator_desc *desc = rewriter_desc(self, node);
  if (self->status == PML_OK && !self->nodes.items[node].rewritten)
    self->status = plan_node_desc(planned, node, &desc);
  if (self->status != PML_OK) return false;
  pml_guid key = {{(uint8_t)candidate->position}};
  operator_desc_hash(&key, desc);
  uint32_t answer = lookup_find(&self->answers, &key, sizeof key);
  if (answer != PML_NONE) return answer;
  pml_status status = adapter_supports(candidate, desc, planned->compiled->flags);
  if (status != PML_OK && status != PML_ERROR_UNSUPPORTED) self->status = status;
  answer = status == PML_OK && !adapter_is_worse_than_ranked(candidate);
  if (!lookup_set(&self->answers, &planned->pool, &key, sizeof key, answer))
    self->status = fail_out_of_memory();
  return answer;
}

adapter *rewriter_first_taker(rewriter *self, uint32_t node) {
  adapter *candidate;
  for (uint32_t turn = 0; (candidate = rewriter_next_adapter(self, node, &turn));)
    if (rewriter_takes(self, candidate, node)) break;
  return candidate;
}

bool rewriter_can_join(const rewriter *self, uint32_t root, uint32_t node) {
  return self->nodes.items[node].op && !self->facts.items[node].weight &&
         preference_of(self, node) == preference_of(self, root) &&
         !setbacks_of_any(self->plan->setbacks, self->nodes.items[node].origin, REMEDY_AS_WRITTEN);
}
