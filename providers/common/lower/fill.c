/* Operators whose values come from an element's position. */
#include "base/data_type.h"
#include "providers/common/lower/lower.h"

static ir_term constant_as(ir_formula *f, pml_data_type type, pml_data_type given_type,
                           pml_scalar value) {
  return formula_constant(f, type, scalar_cast(value, given_type, type));
}

void emit_scalar_fill(ir_program *program, const ir_view *output, pml_data_type type,
                      pml_scalar value) {
  ir_formula f;
  formula_start(&f, program);
  formula_emit_map(program, &f, constant_as(&f, output->type, type, value), output);
}

void lower_fill_constant(const lowering *node) {
  const pml_fill_value_constant_desc *desc = node->desc;
  emit_scalar_fill(node->program, node->outputs, desc->value_data_type, desc->value);
}

void lower_fill_sequence(const lowering *node) {
  const pml_fill_value_sequence_desc *desc = node->desc;
  const ir_view *output = node->outputs;
  ir_view counter = ir_view_dense(IR_COUNTER, PML_UINT32, output->rank, output->sizes);
  ir_formula f;
  formula_start(&f, node->program);
  ir_term index = formula_convert(&f, formula_load(&f, &counter), ir_register_type(output->type));
  ir_term delta = constant_as(&f, output->type, desc->value_data_type, desc->value_delta);
  ir_term start = constant_as(&f, output->type, desc->value_data_type, desc->value_start);
  ir_term value = formula_binary(&f, IR_ADD, formula_binary(&f, IR_MULTIPLY, index, delta), start);
  formula_emit_map(node->program, &f, value, output);
}

ir_view still_counter(const ir_view *like, pml_data_type type) {
  ir_view one = ir_view_dense(IR_COUNTER, type, 1, (const uint32_t[]){1});
  return ir_view_broadcast(&one, like->rank, like->sizes);
}

/* column - row */
static ir_term load_diagonal(ir_formula *f, const ir_view *output) {
  uint32_t row = output->rank - 2, column = output->rank - 1;
  bool wide = output->sizes[row] > INT32_MAX || output->sizes[column] > INT32_MAX;
  ir_view counter = still_counter(output, wide ? PML_INT64 : PML_INT32);
  counter.strides[row] = -1;
  counter.strides[column] = 1;
  return formula_load(f, &counter);
}

void lower_diagonal(const lowering *node) {
  const ir_view *output = node->outputs;
  ir_formula f;
  formula_start(&f, node->program);
  ir_term diagonal = load_diagonal(&f, output), filled, value;
  ir_term rest = formula_constant(&f, output->type, (pml_scalar){.uint64 = 0});
  if (node->type == PML_OPERATOR_DIAGONAL_MATRIX) {
    const pml_diagonal_matrix_desc *desc = node->desc;
    filled = formula_with_number(&f, IR_EQUAL, diagonal, desc->offset);
    value = constant_as(&f, output->type, PML_FLOAT32, (pml_scalar){.float32 = desc->value});
  } else {
    const pml_diagonal_matrix1_desc *desc = node->desc;
    int32_t begin = desc->diagonal_fill_begin, end = desc->diagonal_fill_end;
    ir_term past_begin =
        formula_binary(&f, IR_LESS_EQUAL, formula_number(&f, diagonal, begin), diagonal);
    ir_term before_end = formula_with_number(&f, IR_LESS, diagonal, end);
    const uint32_t *sizes = output->sizes + output->rank - 2;
    if (end < begin)
      filled = formula_binary(&f, IR_OR, past_begin, before_end);
    else if (begin <= -(int64_t)sizes[0])
      filled = before_end;
    else if (end >= (int64_t)sizes[1])
      filled = past_begin;
    else
      filled = formula_binary(&f, IR_AND, past_begin, before_end);
    value = constant_as(&f, output->type, desc->value_data_type, desc->value);
    if (desc->input) rest = formula_load(&f, node->inputs);
  }
  formula_emit_map(node->program, &f, formula_select(&f, filled, value, rest), output);
}

void lower_one_hot(const lowering *node) {
  uint32_t axis = ((const pml_one_hot_desc *)node->desc)->axis;
  const ir_view *indices = &node->inputs[0], *values = &node->inputs[1], *output = node->outputs;
  ir_view off = ir_view_permute(values, 1, (const uint32_t[]){PML_NONE}), on = off;
  for (uint32_t i = 0; i < values->rank; i++)
    if (values->sizes[i] > 1) on.offset = off.offset + values->strides[i];
  ir_view counter = still_counter(output, PML_UINT32);
  counter.strides[axis] = 1;

  ir_formula f;
  formula_start(&f, node->program);
  ir_term index = formula_load_stretched(&f, indices, output);
  if (data_type_is_signed(indices->type))
    index = formula_select(&f, formula_with_number(&f, IR_LESS, index, 0),
                           formula_with_number(&f, IR_ADD, index, output->sizes[axis]), index);
  ir_term position = formula_convert(&f, formula_load(&f, &counter), indices->type);
  ir_term value = formula_select(&f, formula_binary(&f, IR_EQUAL, index, position),
                                 formula_load_stretched(&f, &on, output),
                                 formula_load_stretched(&f, &off, output));
  formula_emit_map(node->program, &f, value, output);
}
