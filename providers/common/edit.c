/* Adding steps and buffers to a program. */
#include "providers/common/edit.h"

#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/canonical.h"
#include "providers/common/formula.h"

static ir_origin *new_origin(ir_program *program, uint32_t capacity) {
  return arena_allocate(&program->arena, 1, sizeof(ir_origin) + capacity * sizeof(uint32_t));
}

ir_origin *ir_origin_of_node(ir_program *program, const pml_partition_node *node) {
  bool lists = node->struct_size > offsetof(pml_partition_node, covered);
  uint32_t count = lists ? node->covered_count : 1;
  ir_origin *origin = new_origin(program, count);
  if (!origin) return NULL;
  memcpy(origin->nodes, lists ? node->covered : &node->index, count * sizeof *origin->nodes);
  origin->count = count;
  origin->strict =
      node->struct_size > offsetof(pml_partition_node, flags) && (node->flags & PML_NODE_STRICT);
  return origin;
}

bool ir_is_strict(const ir_origin *origin) {
  return origin && origin->strict;
}

ir_origin *ir_origin_union(ir_program *program, ir_origin *a, ir_origin *b) {
  if (!a || !b || a == b) return a ? a : b;
  ir_origin *both = new_origin(program, a->count + b->count);
  if (both) both->strict = a->strict || b->strict;
  for (uint32_t i = 0, j = 0; both && (i < a->count || j < b->count);) {
    bool from_a = j == b->count || (i < a->count && a->nodes[i] < b->nodes[j]);
    uint32_t node = from_a ? a->nodes[i++] : b->nodes[j++];
    if (!both->count || both->nodes[both->count - 1] != node) both->nodes[both->count++] = node;
  }
  return both;
}

uint32_t ir_new_buffer(ir_program *program, ir_buffer buffer) {
  return ARENA_PUSH(&program->arena, &program->buffers, buffer) ? program->buffers.count - 1 : 0;
}

ir_view ir_new_tensor(ir_program *program, pml_data_type type, uint32_t rank,
                      const uint32_t *sizes) {
  ir_view view = ir_view_dense(0, type, rank, sizes);
  uint64_t size = saturating_multiply(ir_view_element_count(&view), data_type_size(type));
  view.buffer = ir_new_buffer(program, (ir_buffer){.size = size});
  return view;
}

ir_view ir_new_tensor_like(ir_program *program, const ir_view *like, pml_data_type type,
                           const uint32_t *order) {
  if (!order) return ir_new_tensor(program, type, like->rank, like->sizes);
  ir_view stored = ir_view_permute(like, like->rank, order);
  stored = ir_new_tensor(program, type, stored.rank, stored.sizes);
  uint32_t inverse[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < like->rank; axis++) inverse[order[axis]] = axis;
  return ir_view_permute(&stored, like->rank, inverse);
}

ir_view ir_new_literal(ir_program *program, pml_data_type type, uint32_t count, const void *data) {
  ir_buffer literal = {.size = (uint64_t)count * data_type_size(type), .data = data};
  return ir_view_dense(ir_new_buffer(program, literal), type, 1, &count);
}

bool ir_is_weight(const ir_program *program, const ir_view *view) {
  return !ir_view_has_memory(view) ||
         program->buffers.items[view->buffer].phase != IR_PHASE_EXECUTE;
}

bool ir_known_value(const ir_program *program, const ir_view *view, pml_scalar *out_value) {
  if (!ir_view_has_memory(view) || program->arena.failed) return false;
  const char *data = program->buffers.items[view->buffer].data;
  ir_view distinct = ir_view_without_repeats(view);
  if (!data || ir_view_element_count(&distinct) != 1) return false;
  *out_value = scalar_load(view->type, data + view->offset * data_type_size(view->type));
  return true;
}

static ir_phase latest_phase(const ir_program *program, const ir_step *step, uint32_t first_view) {
  ir_phase phase = IR_PHASE_SHARED;
  for (uint32_t i = first_view; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    if (ir_view_has_memory(view)) phase = MAX(phase, program->buffers.items[view->buffer].phase);
  }
  return phase;
}

ir_phase ir_step_phase(const ir_program *program, const ir_step *step) {
  return latest_phase(program, step, ir_step_read_count(step));
}

bool ir_settle_phase(ir_program *program, const ir_step *step) {
  ir_phase phase = latest_phase(program, step, 0);
  bool changed = false;
  for (uint32_t i = 0; i < step->output_count; i++) {
    if (!ir_view_present(&step->outputs[i])) continue;
    ir_buffer *buffer = &program->buffers.items[step->outputs[i].buffer];
    changed |= buffer->phase != phase;
    buffer->phase = phase;
  }
  return changed;
}

bool ir_keep_expression(ir_program *program, ir_expression *expression) {
  arena *pool = &program->arena;
  ir_expression kept = *expression;
  kept.instructions =
      arena_copy(pool, kept.instructions, kept.instruction_count, sizeof *kept.instructions);
  kept.operands = arena_copy(pool, kept.operands, kept.operand_count, sizeof *kept.operands);
  if (!pool->failed) *expression = kept;
  return !pool->failed;
}

ir_step *ir_keep_step(ir_program *program, const ir_step *step) {
  arena *pool = &program->arena;
  ir_step *kept = arena_copy(pool, step, 1, sizeof *step);
  if (!kept) return NULL;
  kept->inputs = arena_copy(pool, step->inputs, step->input_count, sizeof(ir_view));
  kept->outputs = arena_copy(pool, step->outputs, step->output_count, sizeof(ir_view));
  if (!kept->origin) kept->origin = program->origin;
  return ir_keep_expression(program, &kept->expression) ? kept : NULL;
}

void ir_append(ir_program *program, ir_step *step) {
  if (step && ARENA_PUSH(&program->arena, &program->steps, step)) ir_settle_phase(program, step);
}

ir_step *ir_emit(ir_program *program, const ir_step *step) {
  ir_step *kept = ir_keep_step(program, step);
  ir_append(program, kept);
  return program->arena.failed ? NULL : kept;
}

ir_steps ir_take_steps(ir_program *program) {
  ir_steps steps = program->steps;
  program->steps = (ir_steps){0};
  return steps;
}

/* Providers emit these after optimization, so they get their canonical form here. */
static ir_step *emit_map(ir_program *program, ir_formula *formula, ir_term value,
                         const ir_view *destination) {
  formula_emit_map(program, formula, value, destination);
  if (program->arena.failed) return NULL;
  ir_step *map = program->steps.items[program->steps.count - 1];
  if (program->lowered_buffer_count) ir_canonicalize(map);
  return map;
}

ir_step *ir_emit_copy(ir_program *program, const ir_view *destination, const ir_view *source) {
  ir_formula formula;
  formula_start(&formula, program);
  ir_term value = formula_load(&formula, source);
  bool store_converts = ir_register_type(source->type) == ir_register_type(destination->type);
  if (!store_converts) value = formula_convert(&formula, value, destination->type);
  return emit_map(program, &formula, value, destination);
}

ir_step *ir_emit_fill(ir_program *program, const ir_view *destination, double value) {
  ir_formula formula;
  formula_start(&formula, program);
  pml_scalar scalar = scalar_from_double(destination->type, value);
  return emit_map(program, &formula, formula_constant(&formula, destination->type, scalar),
                  destination);
}

pml_status ir_program_status(const ir_program *program) {
  if (!program->arena.failed) return PML_OK;
  return program->context->host->fail(PML_ERROR_OUT_OF_MEMORY,
                                      "out of host memory while compiling");
}
