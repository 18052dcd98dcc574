/* Operators that work out indices with maps, and then gather or scatter by them. */
#include "base/data_type.h"
#include "providers/common/lower/lower.h"

/* Each element's index along one axis. */
static ir_term load_index(ir_formula *f, const ir_view *like, uint32_t axis) {
  ir_view counter = still_counter(like, PML_UINT32);
  counter.strides[axis] = 1;
  return formula_load(f, &counter);
}

/* `table` is where index 0 leads, and is laid over the elements with no stride of its own there. */
static void emit_indexed(ir_program *program, ir_step_kind kind, ir_view table, uint32_t axis,
                         const ir_view *indices, ir_view elements) {
  ir_indexing indexing = {1, .extents = {table.sizes[axis]},
                          .table_strides = {table.strides[axis]}};
  table = ir_view_slice(&table, axis, 0, 1);
  table = ir_view_broadcast(&table, elements.rank, elements.sizes);
  ir_view inputs[] = {kind == IR_GATHER ? table : elements,
                      ir_view_broadcast(indices, elements.rank, elements.sizes)};
  ir_emit(program, &(ir_step){kind, 2, 1, inputs, kind == IR_GATHER ? &elements : &table,
                              .indexing = indexing});
}

void emit_scatter_along(ir_program *program, const ir_view *table, uint32_t axis,
                        const ir_view *indices, const ir_view *updates) {
  emit_indexed(program, IR_SCATTER, *table, axis, indices, *updates);
}

void lower_reverse_subsequences(const lowering *node) {
  uint32_t axis = ((const pml_reverse_subsequences_desc *)node->desc)->axis;
  ir_view lengths = ir_view_without_repeats(&node->inputs[1]), sources = lengths;
  sources.sizes[axis] = node->inputs[0].sizes[axis];
  sources = ir_new_tensor_like(node->program, &sources, PML_UINT32, NULL);
  ir_formula f;
  formula_start(&f, node->program);
  ir_term length = formula_load_stretched(&f, &lengths, &sources);
  if (data_type_is_signed(lengths.type)) length = formula_with_number(&f, IR_MAX, length, 0);
  length = formula_with_number(&f, IR_MIN, length, sources.sizes[axis]);
  length = formula_convert(&f, length, PML_UINT32);
  ir_term index = load_index(&f, &sources, axis);
  ir_term mirrored =
      formula_binary(&f, IR_SUBTRACT, formula_with_number(&f, IR_SUBTRACT, length, 1), index);
  formula_emit_map(node->program, &f,
                   formula_select(&f, formula_binary(&f, IR_LESS, index, length), mirrored, index),
                   &sources);
  emit_indexed(node->program, IR_GATHER, node->inputs[0], axis, &sources, node->outputs[0]);
}

/* Indices that are out of range lead to a spare element at the end. */
void lower_max_unpooling(const lowering *node) {
  ir_program *program = node->program;
  const ir_view *given = &node->inputs[1];
  uint32_t count = (uint32_t)ir_view_element_count(node->outputs);
  ir_view table = ir_new_tensor(program, node->outputs->type, 1, &(uint32_t){count + 1});
  ir_view targets = ir_new_tensor_like(program, given, PML_UINT32, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term index = formula_convert(&f, formula_load(&f, given),
                                  data_type_size(given->type) == 8 ? PML_UINT64 : PML_UINT32);
  index = formula_with_number(&f, IR_MIN, index, count);
  formula_emit_map(program, &f, formula_convert(&f, index, PML_UINT32), &targets);
  ir_emit_fill(program, &table, 0);
  table = with_rank(&table, given->rank);
  emit_scatter_along(program, &table, table.rank - 1, &targets, &node->inputs[0]);
  emit_from_dense(program, node->outputs, &table);
}

/* The running counts of the elements that are not zero, as one row. */
static ir_view emit_running_counts(ir_program *program, const ir_view *input, ir_view *out_flags) {
  const uint32_t sizes[] = {1, (uint32_t)ir_view_element_count(input)};
  ir_view flags = ir_new_tensor_like(program, input, PML_UINT32, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term is_zero = formula_with_number(&f, IR_EQUAL, formula_load(&f, input), 0);
  formula_emit_map(program, &f, formula_with_number(&f, IR_XOR, is_zero, 1), &flags);
  *out_flags = ir_view_dense(flags.buffer, PML_UINT32, 2, sizes);
  ir_view counts = ir_new_tensor(program, PML_UINT32, 2, sizes);
  ir_emit(program, &(ir_step){IR_SCAN, 1, 1, out_flags, &counts});
  return counts;
}

/* Sorts the positions of the elements, with those of zeros at the back. */
static ir_view emit_sorted_positions(ir_program *program, const ir_view *flags,
                                     const ir_view *counts) {
  ir_view targets = ir_new_tensor_like(program, counts, PML_UINT32, NULL);
  ir_view positions = ir_new_tensor_like(program, counts, PML_UINT32, NULL);
  ir_view sorted = ir_new_tensor_like(program, counts, PML_UINT32, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term before = formula_with_number(&f, IR_SUBTRACT, formula_load(&f, counts), 1);
  ir_term after = formula_binary(&f, IR_SUBTRACT, formula_number(&f, before, counts->sizes[1]),
                                 load_index(&f, counts, 1));
  formula_emit_map(program, &f,
                   formula_select(&f, formula_load(&f, flags), before,
                                  formula_binary(&f, IR_ADD, before, after)),
                   &targets);
  formula_start(&f, program);
  formula_emit_map(program, &f, load_index(&f, counts, 1), &positions);
  ir_emit_fill(program, &sorted, 0);
  emit_scatter_along(program, &sorted, 1, &targets, &positions);
  return sorted;
}

void lower_nonzero_coordinates(const lowering *node) {
  ir_program *program = node->program;
  const ir_view *input = node->inputs;
  ir_view flags, counts = emit_running_counts(program, input, &flags);
  ir_view total = with_rank(&node->outputs[0], 2),
          last = ir_view_slice(&counts, 1, counts.sizes[1] - 1, 1);
  ir_emit_copy(program, &total, &last);
  ir_view sorted = emit_sorted_positions(program, &flags, &counts);
  ir_view rows = with_rank(&node->outputs[1], 2);
  ir_view columns = ir_view_permute(&rows, 2, (const uint32_t[]){1, 0});
  uint32_t inner = 1;
  for (uint32_t i = 1; i <= columns.sizes[0]; inner *= input->sizes[input->rank - i++]) {
    ir_view column = ir_view_slice(&columns, 0, columns.sizes[0] - i, 1);
    ir_formula f;
    formula_start(&f, program);
    ir_term outer = formula_with_number(&f, IR_DIVIDE, formula_load(&f, &sorted), inner);
    formula_emit_map(program, &f,
                     formula_with_number(&f, IR_REMAINDER, outer, input->sizes[input->rank - i]),
                     &column);
  }
}
