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

void ir_emit_as_float_product(ir_program *program, const ir_step *step) {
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
