/* Matrix products, convolution and the per-channel affine operators. */
#include "base/numeric.h"
#include "providers/common/lower/lower.h"

ir_view as_matrices(const ir_view *view, pml_matrix_transform transform) {
  uint32_t order[PML_MAX_RANK] = {PML_NONE, 0, 1}, rank = MAX(view->rank, 3);
  for (uint32_t axis = 0; view->rank > 2 && axis < rank; axis++) order[axis] = axis;
  if (transform == PML_MATRIX_TRANSFORM_TRANSPOSE) {
    order[rank - 2]++;
    order[rank - 1]--;
  }
  return ir_view_permute(view, rank, order);
}

void lower_gemm(const lowering *node) {
  const pml_gemm_desc *desc = node->desc;
  const pml_operator_desc *activation = desc->fused_activation;
  bool softmax = activation && (activation->type == PML_OPERATOR_ACTIVATION_SOFTMAX ||
                                activation->type == PML_OPERATOR_ACTIVATION_SOFTMAX1);
  ir_view product = node->outputs[0];
  if (softmax)
    product = ir_new_tensor_like(node->program, &product, ir_register_type(product.type), NULL);

  ir_formula f;
  formula_start(&f, node->program);
  ir_term value =
      formula_with_number(&f, IR_MULTIPLY, formula_result(&f, product.type), desc->alpha);
  if (desc->c) {
    ir_view c = as_matrices(&node->inputs[2], PML_MATRIX_TRANSFORM_NONE);
    ir_term addend = formula_with_number(&f, IR_MULTIPLY, formula_load(&f, &c), desc->beta);
    value = formula_binary(&f, IR_ADD, value, addend);
  }
  ir_view inputs[] = {as_matrices(&node->inputs[0], desc->trans_a),
                      as_matrices(&node->inputs[1], desc->trans_b)};
  ir_view output = as_matrices(&product, PML_MATRIX_TRANSFORM_NONE);
  formula_emit(node->program, &f, softmax ? value : lower_activation(&f, activation, value),
               &(ir_step){IR_MATMUL, 2, 1, inputs, &output});
  if (softmax)
    lower_softmax(&(lowering){node->program, activation->type, activation->desc, 1, 1, &product,
                              node->outputs});
}

static ir_view as_grouped_filter(const ir_view *weights, const pml_convolution_desc *desc) {
  ir_view filter = as_volume(weights);
  filter = ir_view_split_axis(&filter, 0, filter.sizes[0] / desc->group_count);
  if (desc->direction == PML_CONVOLUTION_BACKWARD)
    filter = ir_view_permute(&filter, 6, (const uint32_t[]){0, 2, 1, 3, 4, 5});
  for (uint32_t axis = 3; axis < 6 && desc->mode == PML_CONVOLUTION_MODE_CONVOLUTION; axis++)
    if (filter.sizes[axis] > 1) filter = ir_view_reverse(&filter, axis);
  return filter;
}

void lower_convolution(const lowering *node) {
  const pml_convolution_desc *desc = node->desc;
  ir_view inputs[] = {as_volume(&node->inputs[0]), as_grouped_filter(&node->inputs[1], desc)};
  ir_view output = as_volume(&node->outputs[0]);
  ir_step step = {IR_CONVOLUTION, 2, 1, inputs, &output};
  step.window = make_window(desc->dimension_count, node->inputs[1].sizes + 2, desc->strides,
                            desc->dilations, desc->start_padding);
  step.window.transposed = desc->direction == PML_CONVOLUTION_BACKWARD;

  ir_formula f;
  formula_start(&f, node->program);
  ir_term value = formula_result(&f, output.type);
  if (desc->bias) {
    ir_view bias = as_volume(&node->inputs[2]);
    value = formula_binary(&f, IR_ADD, value, formula_load_stretched(&f, &bias, &output));
  }
  formula_emit(node->program, &f, lower_activation(&f, desc->fused_activation, value), &step);
}

void lower_value_scale(const lowering *node) {
  const pml_value_scale_2d_desc *desc = node->desc;
  const ir_view *output = &node->outputs[0];
  ir_view bias = ir_new_literal(node->program, PML_FLOAT32, desc->channel_count, desc->bias);
  bias = ir_view_permute(&bias, 3, (const uint32_t[]){0, PML_NONE, PML_NONE});

  ir_formula f;
  formula_start(&f, node->program);
  ir_term scaled =
      formula_with_number(&f, IR_MULTIPLY, formula_load(&f, &node->inputs[0]), desc->scale);
  ir_term shift =
      formula_convert(&f, formula_load_stretched(&f, &bias, output), formula_type(&f, scaled));
  formula_emit_map(node->program, &f, formula_binary(&f, IR_ADD, scaled, shift), output);
}

/* sqrt(variance + epsilon) or its reciprocal, computed once per distinct variance. */
static ir_view emit_deviations(ir_program *program, const ir_view *variance, float epsilon,
                               bool reciprocal) {
  ir_view variances = ir_view_without_repeats(variance);
  ir_view deviations =
      ir_new_tensor_like(program, &variances, ir_register_type(variances.type), NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term guarded = formula_with_number(&f, IR_ADD, formula_load(&f, &variances), epsilon);
  ir_term value = formula_unary(&f, IR_SQRT, guarded);
  if (reciprocal) value = formula_binary(&f, IR_DIVIDE, formula_number(&f, value, 1), value);
  formula_emit_map(program, &f, value, &deviations);
  return deviations;
}

void lower_batch_normalization(const lowering *node) {
  enum { INPUT, MEAN, VARIANCE, SCALE, BIAS };
  const pml_batch_normalization_desc *desc = node->desc;
  const ir_view *inputs = node->inputs, *output = &node->outputs[0];
  bool divides = ir_is_strict(node->program->origin);
  ir_view deviations = emit_deviations(node->program, &inputs[VARIANCE], desc->epsilon, !divides);

  ir_formula f;
  formula_start(&f, node->program);
  ir_term value = formula_load(&f, &inputs[INPUT]);
  value = formula_binary(&f, IR_SUBTRACT, value, formula_load_stretched(&f, &inputs[MEAN], output));
  value = formula_binary(&f, divides ? IR_DIVIDE : IR_MULTIPLY, value,
                         formula_load_stretched(&f, &deviations, output));
  value =
      formula_binary(&f, IR_MULTIPLY, value, formula_load_stretched(&f, &inputs[SCALE], output));
  value = formula_binary(&f, IR_ADD, value, formula_load_stretched(&f, &inputs[BIAS], output));
  formula_emit_map(node->program, &f, lower_activation(&f, desc->fused_activation, value), output);
}
