/* Matrix products and convolutions of quantized operands. */
#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/edit.h"
#include "providers/common/lower/lower.h"
#include "providers/common/nibbles.h"

/* The tensors that an integer product may have. */
typedef enum role {
  A = 1,
  A_SCALE,
  A_ZERO,
  B,
  B_SCALE,
  B_ZERO,
  BIAS,
  OUTPUT_SCALE,
  OUTPUT_ZERO,
  ROLE_END
} role;

static const role *roles_of_slots(pml_operator_type type) {
  static const role sums[] = {A, A_ZERO, B, B_ZERO};
  static const role all[] = {A,      A_SCALE, A_ZERO,       B,          B_SCALE,
                             B_ZERO, BIAS,    OUTPUT_SCALE, OUTPUT_ZERO};
  static const role unbiased[] = {A,       A_SCALE, A_ZERO,       B,
                                  B_SCALE, B_ZERO,  OUTPUT_SCALE, OUTPUT_ZERO};
  switch (type) {
    case PML_OPERATOR_MATRIX_MULTIPLY_INTEGER:
    case PML_OPERATOR_CONVOLUTION_INTEGER: return sums;
    case PML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY: return unbiased;
    default: return all;
  }
}

static ir_view as_plain_matrices(const ir_view *view) {
  return as_matrices(view, PML_MATRIX_TRANSFORM_NONE);
}

/* Sorts the inputs by role, in the step's shape. All but B's and A's get the output's sizes. */
static void gather_roles(const lowering *node, ir_view (*shaped)(const ir_view *),
                         ir_view views[ROLE_END]) {
  const role *roles = roles_of_slots(node->type);
  for (uint32_t slot = 0; slot < node->input_count; slot++) {
    ir_view view = node->inputs[slot];
    if (!ir_view_present(&view)) continue;
    if (roles[slot] != A && roles[slot] != B)
      view = ir_view_broadcast(&view, node->outputs->rank, node->outputs->sizes);
    views[roles[slot]] = shaped(&view);
  }
}

/* A zero point that is known to be 0 is left out. */
static ir_view zero_point_input(const ir_program *program, const ir_view *view) {
  pml_scalar value;
  return ir_known_value(program, view, &value) && !value.uint64 ? (ir_view){0} : *view;
}

static void emit_integer_product(ir_program *program, ir_step step, const ir_view views[ROLE_END],
                                 ir_view output) {
  ir_view inputs[] = {[IR_PRODUCT_A] = views[A],
                      [IR_PRODUCT_B] = views[B],
                      [IR_PRODUCT_A_ZERO] = zero_point_input(program, &views[A_ZERO]),
                      [IR_PRODUCT_B_ZERO] = zero_point_input(program, &views[B_ZERO])};
  step.input_count = COUNT_OF(inputs), step.inputs = inputs;
  step.output_count = 1, step.outputs = &output;

  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_result(&f, PML_INT32);
  if (views[BIAS].type == PML_INT32)
    value = formula_binary(&f, IR_ADD, value, formula_load(&f, &views[BIAS]));
  if (ir_view_present(&views[A_SCALE])) {
    value = formula_convert(&f, value, PML_FLOAT32);
    const ir_view scales[] = {views[B_SCALE], views[A_SCALE], views[OUTPUT_SCALE]};
    value = formula_binary(&f, IR_MULTIPLY, value, lower_scale_factor(program, &f, scales));
  }
  if (data_type_is_float(views[BIAS].type))
    value = formula_binary(&f, IR_ADD, value, formula_load(&f, &views[BIAS]));
  if (ir_view_present(&views[OUTPUT_SCALE]))
    value =
        lower_rounding(&f, value, load_parameter(&f, &views[OUTPUT_ZERO], &output), output.type);
  formula_emit(program, &f, value, &step);
}

void lower_integer_matmul(const lowering *node) {
  ir_view views[ROLE_END] = {{0}};
  gather_roles(node, as_plain_matrices, views);
  emit_integer_product(node->program, (ir_step){IR_MATMUL}, views,
                       as_plain_matrices(node->outputs));
}

void lower_integer_convolution(const lowering *node) {
  const pml_quantized_linear_convolution_desc *scaled = node->desc;
  pml_convolution_integer_desc desc =
      node->type == PML_OPERATOR_CONVOLUTION_INTEGER
          ? *(const pml_convolution_integer_desc *)node->desc
          : (pml_convolution_integer_desc){.dimension_count = scaled->dimension_count,
                                           .strides = scaled->strides,
                                           .dilations = scaled->dilations,
                                           .start_padding = scaled->start_padding,
                                           .group_count = scaled->group_count};
  ir_view views[ROLE_END] = {{0}};
  gather_roles(node, as_volume, views);
  ir_step step = {IR_CONVOLUTION};
  step.window = make_window(desc.dimension_count, views[B].sizes + 5 - desc.dimension_count,
                            desc.strides, desc.dilations, desc.start_padding);
  views[B] = ir_view_split_axis(&views[B], 0, views[B].sizes[0] / desc.group_count);
  emit_integer_product(node->program, step, views, as_volume(node->outputs));
}

/* The bytes {n, bytes of k} of b {n, k}, with each row's values adjacent. */
static ir_view bytes_of_rows(ir_program *program, const ir_view *b) {
  uint32_t per_byte = 8 / data_type_bits(b->type);
  bool in_place = (b->sizes[1] == 1 || b->strides[1] == 1) &&
                  (b->sizes[0] == 1 || b->strides[0] % per_byte == 0);
  const uint32_t sizes[] = {b->sizes[0], (uint32_t)divide_up(b->sizes[1], per_byte)};
  pml_data_type type = ir_byte_type(b->type);
  if (in_place)
    return (ir_view){b->buffer, type, 2, {sizes[0], sizes[1]}, 0, {b->strides[0] / per_byte, 1}};
  ir_view bytes = ir_new_tensor(program, type, 2, sizes), values = ir_emit_unpacked(program, b);
  if (per_byte == 2)
    ir_emit_packed(program, &bytes, &values);
  else
    ir_emit_copy(program, &bytes, &values);
  bytes.strides[1] = 1;
  return bytes;
}

static ir_view last_matrix(const ir_view *view) {
  return ir_view_permute(view, 2, (const uint32_t[]){view->rank - 2, view->rank - 1});
}

/* {n, rows} as {batch..., rows, n}, with the batches of `output`. */
static ir_view as_right_operand(const ir_view *matrix, const ir_view *output) {
  ir_view transposed = ir_view_permute(matrix, 2, (const uint32_t[]){1, 0}), sized = *output;
  sized.sizes[sized.rank - 2] = transposed.sizes[0];
  return ir_view_broadcast(&transposed, sized.rank, sized.sizes);
}

void lower_blockwise_gemm(const lowering *node) {
  enum { LEFT, RIGHT, SCALE, ZERO_POINT, ADDEND };
  const pml_blockwise_gemm_desc *desc = node->desc;
  ir_program *program = node->program;
  ir_view output = as_plain_matrices(node->outputs), b = last_matrix(&node->inputs[RIGHT]);
  ir_view bytes = bytes_of_rows(program, &b), scale = last_matrix(&node->inputs[SCALE]);
  ir_view inputs[IR_PRODUCT_INPUT_COUNT] = {[IR_PRODUCT_A] = as_plain_matrices(&node->inputs[LEFT]),
                                            [IR_PRODUCT_B] = as_right_operand(&bytes, &output),
                                            [IR_PRODUCT_B_SCALE] =
                                                as_right_operand(&scale, &output)};
  if (desc->b_zero_point) {
    ir_view zero_point = last_matrix(&node->inputs[ZERO_POINT]);
    zero_point = ir_emit_unpacked(program, &zero_point);
    inputs[IR_PRODUCT_B_ZERO] = as_right_operand(&zero_point, &output);
  }

  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_result(&f, PML_FLOAT32);
  if (desc->c) {
    ir_view c = as_plain_matrices(&node->inputs[ADDEND]);
    value = formula_binary(&f, IR_ADD, value, formula_load(&f, &c));
  }
  ir_blocks blocks = {data_type_bits(b.type), desc->block_size, desc->allow_int8_a != 0};
  formula_emit(program, &f, value,
               &(ir_step){IR_MATMUL, COUNT_OF(inputs), 1, inputs, &output, .blocks = blocks});
}
