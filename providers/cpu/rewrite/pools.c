/* Pooling with a norm or with indices, as plain pooling and maps. */
#include "base/data_type.h"
#include "providers/common/formula.h"
#include "providers/cpu/rewrite/rewrite.h"

static void emit_pool(ir_program *program, ir_window window, int function, ir_view input,
                      ir_view output) {
  window.function = (ir_pool_function)function;
  ir_emit(program, &(ir_step){IR_POOL, 1, 1, &input, &output, .window = window});
}

static void emit_lp_pool(ir_program *program, const ir_step *step) {
  const ir_view *output = &step->outputs[0];
  pml_data_type type = ir_register_type(output->type);
  uint32_t p = step->window.p;
  ir_view powers = step->inputs[0], sums = rewrite_new_tensor(program, type, output, output);
  ir_formula f;
  if (p != 2) {
    formula_start(&f, program);
    ir_term magnitude = formula_unary(&f, IR_ABS, formula_load(&f, &powers));
    powers = rewrite_new_tensor(program, type, &powers, &powers);
    formula_emit_map(program, &f, formula_with_number(&f, IR_POWER, magnitude, p), &powers);
  }
  emit_pool(program, step->window, p == 2 ? IR_POOL_SUM_SQUARE : CPU_POOL_SUM, powers, sums);
  formula_start(&f, program);
  ir_term sum = formula_load(&f, &sums);
  formula_emit_map(program, &f,
                   p == 2 ? formula_unary(&f, IR_SQRT, sum)
                          : formula_with_number(&f, IR_POWER, sum, 1.0 / p),
                   output);
}

/* The row-major input index of each window's first tap, modulo 2^32. */
static ir_view window_origins(const ir_step *step) {
  ir_view origins = ir_view_dense(IR_COUNTER, PML_UINT32, 5, step->inputs[0].sizes);
  for (uint32_t axis = 0; axis < 3; axis++) {
    uint32_t stride = (uint32_t)origins.strides[2 + axis];
    origins.offset = (uint32_t)origins.offset - step->window.padding[axis] * stride;
    origins.strides[2 + axis] = stride * step->window.strides[axis];
    origins.sizes[2 + axis] = step->outputs[0].sizes[2 + axis];
  }
  return origins;
}

static void emit_indexed_pool(ir_program *program, const ir_step *step) {
  const ir_view *input = &step->inputs[0], *indices = &step->outputs[1];
  pml_data_type type = data_type_size(input->type) == 8 ? PML_UINT64 : PML_UINT32;
  ir_view taps = rewrite_new_tensor(program, type, indices, input), origins = window_origins(step);
  emit_pool(program, step->window, IR_POOL_MAX, *input, step->outputs[0]);
  emit_pool(program, step->window, CPU_POOL_ARGMAX, *input, taps);
  ir_formula f;
  formula_start(&f, program);
  ir_term tap = formula_convert(&f, formula_load(&f, &taps), PML_UINT32);
  ir_term index = formula_select(&f, formula_with_number(&f, IR_EQUAL, tap, UINT32_MAX),
                                 formula_number(&f, tap, 0),
                                 formula_binary(&f, IR_ADD, tap, formula_load(&f, &origins)));
  formula_emit_map(program, &f, formula_convert(&f, index, indices->type), indices);
}

bool rewrite_pool(ir_program *program, const ir_step *step) {
  if (step->output_count > 1)
    emit_indexed_pool(program, step);
  else if (step->window.function == IR_POOL_LP)
    emit_lp_pool(program, step);
  else
    return false;
  return true;
}

static bool has_vector_channels(const ir_view *view) {
  return view->type == ir_register_type(view->type) && view->strides[1] == 1;
}

static ir_view with_vector_channels(ir_program *program, const ir_view *view) {
  if (has_vector_channels(view)) return *view;
  return ir_new_tensor_like(program, view, ir_register_type(view->type),
                            (const uint32_t[]){0, 2, 3, 1});
}

bool rewrite_roi_pool(ir_program *program, const ir_step *step) {
  const ir_view *input = &step->inputs[0], *regions = &step->inputs[1], *output = &step->outputs[0];
  if (has_vector_channels(input) && has_vector_channels(output) && regions->type == PML_FLOAT64)
    return false;
  ir_view inputs[] = {with_vector_channels(program, input),
                      ir_new_tensor_like(program, regions, PML_FLOAT64, NULL)};
  ir_view pooled = with_vector_channels(program, output);
  if (!has_vector_channels(input)) ir_emit_copy(program, &inputs[0], input);
  ir_emit_copy(program, &inputs[1], regions);
  ir_emit(program, &(ir_step){IR_ROI_POOL, 2, 1, inputs, &pooled, .roi_scale = step->roi_scale});
  if (!has_vector_channels(output)) ir_emit_copy(program, output, &pooled);
  return true;
}

bool rewrite_roi_align(ir_program *program, const ir_step *step) {
  if (has_vector_channels(step->inputs)) return false;
  ir_view inputs[] = {with_vector_channels(program, step->inputs), step->inputs[1],
                      step->inputs[2]};
  ir_emit_copy(program, &inputs[0], step->inputs);
  ir_emit(program,
          &(ir_step){IR_ROI_ALIGN, 3, 1, inputs, step->outputs, .roi_align = step->roi_align});
  return true;
}
