/* Of maps that compute the same, as each layer's copy of a mask does, only the first stays. */
#include "base/hash.h"
#include "base/lookup.h"
#include "providers/common/optimize/optimize.h"

/* A larger result is not worth keeping alive. */
enum { MOST_ELEMENTS = 1 << 24 };

static bool is_shareable(const dataflow *flow, const ir_step *step) {
  return step && step->kind == IR_MAP && dataflow_producer(flow, step->outputs) == step &&
         ir_is_intermediate(flow->program, step->outputs->buffer) &&
         !ir_is_weight(flow->program, step->outputs) &&
         ir_view_element_count(step->outputs) <= MOST_ELEMENTS;
}

static void add_layout(pml_guid *key, const ir_view *view) {
  int64_t words[2 + 2 * PML_MAX_RANK] = {view->type, view->offset};
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    words[2 + 2 * axis] = view->sizes[axis];
    words[3 + 2 * axis] = view->sizes[axis] > 1 ? view->strides[axis] : 0;
  }
  HASH_ADD(key, words);
}

static pml_guid key_of(const ir_program *program, const ir_step *map) {
  const ir_expression *body = &map->expression;
  const uint64_t traits[] = {program->buffers.items[map->outputs->buffer].size,
                             ir_is_strict(map->origin)};
  pml_guid key = {0};
  HASH_ADD(&key, traits);
  hash_add(&key, body->instructions, body->instruction_count * sizeof *body->instructions);
  add_layout(&key, map->outputs);
  for (uint32_t i = 0; i < body->operand_count; i++) {
    HASH_ADD(&key, body->operands[i].buffer);
    add_layout(&key, &body->operands[i]);
  }
  return key;
}

static void share(dataflow *flow, ir_step *first, uint32_t position) {
  const ir_step *repeat = flow->steps.items[position];
  buffer_use *use = &flow->uses[repeat->outputs->buffer];
  first->origin = ir_origin_union(flow->program, first->origin, repeat->origin);
  for (const buffer_access *entry = use->accesses; entry; entry = entry->next)
    entry->view->buffer = first->outputs->buffer;
  flow->uses[first->outputs->buffer].read_count += use->read_count;
  use->read_count = 0;
  dataflow_remove(flow, position);
}

void share_repeated_maps(dataflow *flow) {
  if (!flow->program->target.launches_are_costly) return;
  lookup positions = {0};
  bool shared = false;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    if (!is_shareable(flow, flow->steps.items[position])) continue;
    pml_guid key = key_of(flow->program, flow->steps.items[position]);
    uint32_t first = lookup_find(&positions, &key, sizeof key);
    if (first == PML_NONE)
      lookup_set(&positions, &flow->scratch, &key, sizeof key, position);
    else
      share(flow, flow->steps.items[first], position);
    shared |= first != PML_NONE;
  }
  if (shared) fuse_maps(flow);
}
