/* Creating and releasing programs. */
#include "providers/common/program.h"

#include "base/try.h"
#include "providers/common/edit.h"
#include "providers/common/lower/lower.h"
#include "providers/common/optimize/optimize.h"

static void add_value_buffers(ir_program *program) {
  const pml_partition *partition = program->partition;
  for (uint32_t value = 0; value < partition->value_count; value++) {
    ir_buffer buffer = {.size = partition->value_sizes[value]};
    if (value < partition->input_count) {
      const pml_partition_input *input = partition->inputs[value];
      buffer.place = IR_PLACE_INPUT;
      buffer.position = value;
      buffer.phase = input->kind == PML_INPUT_CONSTANT ? IR_PHASE_SHARED
                     : input->kind == PML_INPUT_OWNED  ? IR_PHASE_INITIALIZE
                                                       : IR_PHASE_EXECUTE;
      if (input->kind == PML_INPUT_CONSTANT) buffer.data = input->data;
    } else if (!ir_is_intermediate(program, value)) {
      buffer.place = IR_PLACE_OUTPUT;
      buffer.position = value - partition->input_count;
      buffer.phase = IR_PHASE_EXECUTE;
    }
    ir_new_buffer(program, buffer);
  }
}

/* A core of ABI 1.0 sends a shorter partition. */
static void mark_aliases(ir_program *program) {
  const pml_partition *partition = program->partition;
  if (partition->struct_size <= offsetof(pml_partition, aliases)) return;
  for (uint32_t i = 0; i < partition->alias_count; i++)
    program->buffers.items[partition->input_count + partition->aliases[i].output].starts_filled =
        true;
}

static pml_status build(ir_program *program) {
  TRY(ir_program_status(program));
  add_value_buffers(program);
  TRY(ir_program_status(program));
  mark_aliases(program);
  for (uint32_t i = 0; i < program->partition->node_count; i++)
    TRY(ir_lower_node(program, program->partition->nodes[i]));
  ir_optimize(program);
  program->lowered_buffer_count = program->buffers.count;
  return ir_program_status(program);
}

/* Builds the program in `pool`, which it takes over. */
static pml_status create(const pml_context *context, arena *pool, const pml_partition *partition,
                         const ir_target *target, ir_program **out_program) {
  ir_program *program = ARENA_NEW(pool, ir_program, 1), spare;
  if (!program) program = &spare;
  *program = (ir_program){.arena = *pool, .context = context, .partition = partition};
  if (target) program->target = *target;
  pml_status status = build(program);
  if (status != PML_OK) ir_program_release(program);
  *out_program = status == PML_OK ? program : NULL;
  return status;
}

pml_status ir_program_create(const pml_context *context, const pml_partition *partition,
                             const ir_target *target, ir_program **out_program) {
  arena pool = {.allocator = context->host->allocator};
  return create(context, &pool, partition, target, out_program);
}

static const pml_partition *partition_of_operator(const pml_host *host, arena *pool,
                                                  const pml_operator_desc *desc) {
  static const pml_partition_input variable = {sizeof variable, PML_INPUT_VARIABLE},
                                   owned = {sizeof owned, PML_INPUT_OWNED};
  uint32_t input_count = host->operator_desc_input_count(desc);
  uint32_t output_count = host->operator_desc_output_count(desc);
  uint32_t slot_count = input_count + output_count;
  struct lone_operator {
    pml_partition partition;
    pml_partition_node node;
    const pml_partition_node *nodes[1];
  } *lone = ARENA_NEW(pool, struct lone_operator, 1);
  uint32_t *values = ARENA_NEW(pool, uint32_t, slot_count);
  uint64_t *sizes = ARENA_NEW(pool, uint64_t, slot_count);
  const pml_partition_input **inputs = ARENA_NEW(pool, const pml_partition_input *, input_count);
  if (pool->failed) return NULL;

  for (uint32_t slot = 0; slot < slot_count; slot++) {
    const pml_tensor_desc *tensor = slot < input_count
                                        ? host->operator_desc_input(desc, slot)
                                        : host->operator_desc_output(desc, slot - input_count);
    values[slot] = tensor ? slot : PML_NONE;
    sizes[slot] = tensor ? tensor->desc->total_size_in_bytes : 0;
    if (slot < input_count)
      inputs[slot] = tensor && (tensor->desc->flags & PML_TENSOR_OWNED) ? &owned : &variable;
  }
  lone->node = (pml_partition_node){.desc = desc,
                                    .input_count = input_count,
                                    .output_count = output_count,
                                    .inputs = values,
                                    .outputs = values + input_count};
  lone->nodes[0] = &lone->node;
  lone->partition = (pml_partition){.input_count = input_count,
                                    .output_count = output_count,
                                    .value_count = slot_count,
                                    .node_count = 1,
                                    .value_sizes = sizes,
                                    .inputs = inputs,
                                    .nodes = lone->nodes};
  return &lone->partition;
}

pml_status ir_program_create_for_operator(const pml_context *context, const pml_operator_desc *desc,
                                          const ir_target *target, ir_program **out_program) {
  arena pool = {.allocator = context->host->allocator};
  const pml_partition *partition = partition_of_operator(context->host, &pool, desc);
  return create(context, &pool, partition, target, out_program);
}

void ir_program_release(ir_program *program) {
  if (!program) return;
  ir_release_private_shares(program);
  arena_release(&program->arena);
}
