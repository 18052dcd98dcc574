/* A decoder's embedding table is often the weights of its last product too. The gather then reads
 * that product's panels, so that the table is held once. */
#include "base/data_type.h"
#include "providers/common/formula.h"
#include "providers/cpu/rewrite/rewrite.h"

bool cpu_gathers_columns(const ir_step *gather, const ir_view *matrix, uint32_t column_axis) {
  const ir_view *table = &gather->inputs[0];
  uint32_t last = table->rank - 1, depth_axis = 1 - column_axis;
  for (uint32_t axis = 0; axis < last; axis++)
    if (table->sizes[axis] > 1 && table->strides[axis]) return false;
  bool are_bytes = data_type_size(matrix->type) == 1 && data_type_size(table->type) == 1;
  return gather->indexing.component_count == 1 && !gather->inputs[1].strides[last] &&
         (are_bytes || matrix->type == table->type) && matrix->offset == table->offset &&
         matrix->sizes[column_axis] == gather->indexing.extents[0] &&
         matrix->strides[column_axis] == gather->indexing.table_strides[0] &&
         matrix->sizes[depth_axis] == table->sizes[last] &&
         matrix->strides[depth_axis] == table->strides[last];
}

static bool packs_pairs(const ir_step *packing) {
  return packing->variant[0] == CPU_PACK_PAIRS;
}

/* Whether it gathers columns of what `packing` packs, as {1, column, depth}. */
static bool suits_panels(const ir_step *gather, const ir_step *packing) {
  const ir_view *source = &packing->inputs[0];
  if (source->rank != 3 || packing->variant[CPU_PACK_COLUMN_AXIS] != 1 || source->sizes[0] != 1)
    return false;
  if (packs_pairs(packing) && (source->sizes[2] % 2 || gather->inputs->rank == PML_MAX_RANK))
    return false;
  ir_view matrix = ir_view_permute(source, 2, (uint32_t[]){1, 2});
  return cpu_gathers_columns(gather, &matrix, 0) && packing->outputs->type == source->type &&
         ir_view_element_count(packing->outputs) <= INT32_MAX;
}

/* Where in the panels each index's column starts, in elements or in pairs. */
static ir_view emit_starts(ir_program *program, const ir_step *gather, uint32_t width,
                           uint32_t depth) {
  ir_view indices = ir_view_without_repeats(&gather->inputs[1]);
  double columns = gather->indexing.extents[0];
  ir_formula f;
  formula_start(&f, program);
  ir_term index = formula_load(&f, &indices);
  if (indices.type != PML_UINT64) {
    index = formula_convert(&f, index, PML_INT64);
    index = formula_select(&f, formula_with_number(&f, IR_LESS, index, 0),
                           formula_with_number(&f, IR_ADD, index, columns), index);
    index = formula_with_number(&f, IR_MAX, index, 0);
  }
  index = formula_convert(&f, formula_with_number(&f, IR_MIN, index, columns - 1), PML_UINT32);
  ir_term lane = formula_with_number(&f, IR_REMAINDER, index, width);
  ir_term panel =
      formula_with_number(&f, IR_MULTIPLY, formula_binary(&f, IR_SUBTRACT, index, lane), depth);
  ir_view starts = ir_new_tensor_like(program, &indices, PML_UINT32, NULL);
  formula_emit_map(program, &f, formula_binary(&f, IR_ADD, panel, lane), &starts);
  return ir_view_broadcast(&starts, starts.rank, gather->inputs[1].sizes);
}

static void split_into_pairs(ir_view *view, int64_t pair_stride, int64_t stride) {
  view->sizes[view->rank - 1] /= 2;
  view->strides[view->rank - 1] = pair_stride;
  view->sizes[view->rank] = 2;
  view->strides[view->rank++] = stride;
}

static void gather_from_panels(ir_program *program, const ir_step *gather, const ir_step *packing) {
  uint32_t width = packing->variant[CPU_PACK_WIDTH], depth = packing->inputs[0].sizes[2];
  uint32_t last = gather->indexing.extents[0] - 1;
  if (packs_pairs(packing))
    depth = packing->outputs->sizes[1] * packing->outputs->sizes[2] / width / 2;
  program->origin = gather->origin;
  ir_view inputs[] = {gather->inputs[0], emit_starts(program, gather, width, depth)};
  inputs[0].buffer = packing->outputs->buffer;
  inputs[0].offset = 0;
  inputs[0].strides[inputs[0].rank - 1] = width;
  ir_indexing indexing = {1, .extents = {last / width * width * depth + last % width + 1}, {1}};
  ir_view output = gather->outputs[0];
  if (packs_pairs(packing)) {
    int64_t stride = output.strides[output.rank - 1];
    split_into_pairs(&inputs[0], 2 * (int64_t)width, 1);
    split_into_pairs(&inputs[1], 0, 0);
    split_into_pairs(&output, 2 * stride, stride);
    indexing.table_strides[0] = 2;
  }
  ir_emit(program, &(ir_step){IR_GATHER, 2, 1, inputs, &output, .indexing = indexing});
}

static bool take_gather(ir_program *program, const ir_step *gather, const ir_step *packing) {
  if (packing->variant[0] == CPU_PACK_BLOCKWISE)
    return ((const cpu_table_holder *)packing->kernel)->take_gather(program, gather, packing);
  if (!suits_panels(gather, packing)) return false;
  gather_from_panels(program, gather, packing);
  return true;
}

static uint32_t count_tables(const ir_program *program, const ir_step *step) {
  if (step->kind != IR_CUSTOM || !ir_is_weight(program, step->outputs)) return 0;
  if (step->variant[0] == CPU_PACK_BLOCKWISE) return 2;
  return step->variant[0] == CPU_PACK_PANELS || packs_pairs(step);
}

bool cpu_share_tables(ir_program *program) {
  uint32_t input_count = program->partition->input_count;
  const ir_step **packings = ARENA_NEW(&program->arena, const ir_step *, input_count + 1);
  if (!packings) return false;
  ir_steps steps = ir_take_steps(program);
  for (uint32_t i = 0; i < steps.count; i++) {
    const ir_step *step = steps.items[i];
    for (uint32_t slot = count_tables(program, step); slot-- > 0;)
      if (step->inputs[slot].buffer < input_count) packings[step->inputs[slot].buffer] = step;
  }
  bool changed = false;
  for (uint32_t i = 0; i < steps.count; i++) {
    ir_step *step = steps.items[i];
    /* Only at execution are the panels sure to be ready, wherever they stand in the list. */
    bool eligible = step->kind == IR_GATHER && step->inputs->buffer < input_count &&
                    !ir_is_weight(program, &step->inputs[1]);
    const ir_step *packing = eligible ? packings[step->inputs->buffer] : NULL;
    if (packing && take_gather(program, step, packing))
      changed = true;
    else
      (void)ARENA_PUSH(&program->arena, &program->steps, step);
  }
  return changed;
}
