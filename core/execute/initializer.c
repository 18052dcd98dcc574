/* The operator initializer. */
#include "base/numeric.h"
#include "core/compile/compiled.h"
#include "core/graph_check.h"

struct pml_operator_initializer {
  dispatchable base;
};

/* One set of targets, which tables and lists keep when the initializer is reset. */
typedef struct target_set {
  object_header header;
  arena pool;
  signature signature;
  uint32_t retained_count;
} target_set;

static void destroy_target_set(void *self) {
  target_set *set = self;
  for (uint32_t i = 0; i < set->retained_count; i++) pml_release(set->signature.targets[i]);
  arena_release(&set->pool);
}

static void destroy_initializer(void *self) {
  const signature *current = ((dispatchable *)self)->signature;
  if (current) pml_release(current->owner);
}

static void add_target(target_set *set, pml_compiled_operator *target, slot_rule *inputs) {
  signature *made = &set->signature;
  uint32_t home = adapter_domain(object_device(set)->adapters);
  for (uint32_t i = 0; i < target->signature.input_count; i++)
    inputs[i] = (slot_rule){
        target->ports[i].owned ? target->ports[i].size : 0, target->signature.slots[i].alignment,
        .name = target->signature.slots[i].name, .why_empty = "it is not owned"};
  made->slots[made->input_count + set->retained_count] = *signature_persistent(&target->signature);
  made->targets[set->retained_count++] = object_retained(target);
  slot_rule *temporary = signature_temporary(made);
  temporary->size =
      MAX(temporary->size, target->initialization.scratch_sizes[home][PLACE_TEMPORARY]);
}

static pml_status fill_target_set(target_set *set, uint32_t count,
                                  pml_compiled_operator *const *targets) {
  if (count) REQUIRE(targets);
  uint64_t input_count = 0;
  for (uint32_t i = 0; i < count; i++) {
    TRY(fail_within(object_check_child(object_device(set), targets[i], OBJECT_COMPILED_OPERATOR),
                    "target %u", i));
    input_count += targets[i]->signature.input_count;
  }
  if (MAX(count, input_count) > GRAPH_MAX_COUNT)
    return fail_invalid("an initializer has at most %d targets, and as many inputs",
                        GRAPH_MAX_COUNT);
  signature *made = &set->signature;
  TRY(signature_init(made, &set->pool, set, (uint32_t)input_count, count));
  TRY(require_allocated(made->targets = ARENA_NEW(&set->pool, pml_compiled_operator *, count)));
  slot_rule *inputs = made->slots;
  for (uint32_t i = 0; i < count; i++) {
    add_target(set, targets[i], inputs);
    inputs += targets[i]->signature.input_count;
  }
  return PML_OK;
}

static pml_status reset(pml_operator_initializer *initializer, uint32_t count,
                        pml_compiled_operator *const *targets) {
  TRY(device_check_child(initializer, OBJECT_INITIALIZER));
  target_set *set =
      OBJECT_NEW(object_device(initializer), target_set, OBJECT_INITIALIZER, destroy_target_set);
  TRY(require_allocated(set));
  set->pool.allocator = object_allocator(set);
  TRY(object_publish(fill_target_set(set, count, targets), set, &set));
  destroy_initializer(initializer);
  initializer->base.signature = &set->signature;
  return PML_OK;
}

pml_status pml_operator_initializer_reset(pml_operator_initializer *initializer, uint32_t count,
                                          pml_compiled_operator *const *targets) {
  return device_result(initializer, reset(initializer, count, targets));
}

pml_status pml_device_create_operator_initializer(pml_device *device, uint32_t count,
                                                  pml_compiled_operator *const *targets,
                                                  pml_operator_initializer **out_initializer) {
  CLEAR_RESULT(out_initializer);
  TRY(device_check(device));
  pml_operator_initializer *initializer =
      OBJECT_NEW(device, pml_operator_initializer, OBJECT_INITIALIZER, destroy_initializer);
  TRY(require_allocated(initializer));
  initializer->base.residency = 1;
  return object_publish(pml_operator_initializer_reset(initializer, count, targets), initializer,
                        out_initializer);
}
