#include "providers/common/float_product.h"

#include "base/numeric.h"
#include "providers/common/lower/lower.h"
#include "providers/common/nibbles.h"

/* {batch..., rows, n} as {n, rows}. */
static ir_view columns_of(const ir_view *view) {
  if (!ir_view_present(view)) return *view;
  return ir_view_permute(view, 2, (const uint32_t[]){view->rank - 1, view->rank - 2});
}

/* Dequantizes `count` blocks of `length` values each, from block `first` on. */
static void emit_blocks(ir_program *program, const ir_step *step, const ir_view *values,
                        const ir_view *weights, uint32_t first, uint32_t count, uint32_t length) {
  if (!count || !length) return;
  ir_view views[] = {*values, columns_of(&step->inputs[IR_PRODUCT_B_SCALE]),
                     columns_of(&step->inputs[IR_PRODUCT_B_ZERO]), *weights};
  for (uint32_t i = 0; i < COUNT_OF(views); i++) {
    if (!ir_view_present(&views[i])) continue;
    bool is_parameter = i == 1 || i == 2;
    uint32_t inner = is_parameter ? 1 : length, start = is_parameter ? 1 : step->blocks.size;
    views[i] = ir_view_slice(&views[i], 1, first * start, count * inner);
    views[i] = ir_view_split_axis(&views[i], 1, inner);
  }
  emit_dequantized(program, views, &views[3]);
}

static void emit_blockwise(ir_program *program, const ir_step *step) {
  const ir_view *a = &step->inputs[IR_PRODUCT_A];
  uint32_t rank = a->rank, depth = a->sizes[rank - 1], size = step->blocks.size;
  ir_view values = columns_of(&step->inputs[IR_PRODUCT_B]);
  if (step->blocks.bits == 4) {
    values.type = values.type == PML_INT8 ? PML_INT4 : PML_UINT4;
    values.sizes[1] = depth;
    values.offset *= 2, values.strides[0] *= 2, values.strides[1] = 1;
    values = ir_emit_unpacked(program, &values);
  }
  ir_view weights = ir_new_tensor_like(program, &values, a->type, NULL);
  emit_blocks(program, step, &values, &weights, 0, depth / size, size);
  emit_blocks(program, step, &values, &weights, depth / size, 1, depth % size);

  ir_view sized = step->inputs[IR_PRODUCT_B];
  sized.sizes[rank - 2] = depth;
  weights = columns_of(&weights);
  ir_view inputs[] = {*a, ir_view_broadcast(&weights, rank, sized.sizes)};
  ir_emit(program, &(ir_step){IR_MATMUL, 2, 1, inputs, step->outputs, step->expression});
}

/* An operand less its zero point, which has the output's sizes. */
static ir_view emit_centred(ir_program *program, const ir_step *step, uint32_t slot) {
  const ir_view *operand = &step->inputs[slot];
  ir_view zero = step->inputs[slot == IR_PRODUCT_A ? IR_PRODUCT_A_ZERO : IR_PRODUCT_B_ZERO];
  ir_view centred = ir_new_tensor_like(program, operand, PML_FLOAT64, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_convert(&f, formula_load(&f, operand), PML_FLOAT64);
  if (ir_view_present(&zero)) {
    if (step->kind == IR_CONVOLUTION && slot == IR_PRODUCT_B) {
      zero =
          ir_view_permute(&zero, 5, (const uint32_t[]){1, PML_NONE, PML_NONE, PML_NONE, PML_NONE});
      zero = ir_view_split_axis(&zero, 0, operand->sizes[1]);
    }
    zero = ir_view_without_repeats(&zero);
    value = formula_binary(&f, IR_SUBTRACT, value,
                           formula_convert(&f, load_parameter(&f, &zero, operand), PML_FLOAT64));
  }
  formula_emit_map(program, &f, value, &centred);
  return centred;
}

static void emit_integer(ir_program *program, const ir_step *step) {
  ir_view inputs[] = {emit_centred(program, step, IR_PRODUCT_A),
                      emit_centred(program, step, IR_PRODUCT_B)};
  ir_view sums = ir_new_tensor_like(program, step->outputs, PML_FLOAT64, NULL);
  ir_step product = {step->kind, 2, 1, inputs, &sums};
  if (step->kind == IR_CONVOLUTION) product.window = step->window;
  ir_formula f;
  formula_start(&f, program);
  formula_emit(program, &f, formula_result(&f, PML_FLOAT64), &product);

  const ir_expression *epilogue = &step->expression;
  uint32_t result = 0;
  while (epilogue->instructions[result].opcode != IR_RESULT) result++;
  formula_start(&f, program);
  ir_term sum =
      formula_convert(&f, formula_unary(&f, IR_ROUND, formula_load(&f, &sums)), PML_INT32);
  formula_emit_map(program, &f, formula_import(&f, epilogue, epilogue->operands, result, sum),
                   step->outputs);
}

void ir_emit_as_float_product(ir_program *program, const ir_step *step) {
  if (ir_product_form_of(step) == IR_PRODUCT_BLOCKWISE)
    emit_blockwise(program, step);
  else
    emit_integer(program, step);
}
