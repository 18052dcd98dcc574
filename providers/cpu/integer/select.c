/* Brings an integer product into the form that the kernels take: a left operand that is contiguous
 * along its depth, with one zero point for each matrix. */
#include "providers/common/formula.h"
#include "providers/cpu/integer/plan.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"

static ir_view stage_left(cpu_compiler *compiler, const ir_view *view, uint32_t axis) {
  if (dense_runs_along(view, axis)) return *view;
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i < view->rank; i++) order[i] = i + 1 == view->rank ? axis : i + (i >= axis);
  ir_view copy = ir_new_tensor_like(compiler->program, view, view->type, order);
  ir_emit_copy(compiler->program, &copy, view);
  return copy;
}

/* The sums of a matmul for another left operand, which has no zero point. */
static ir_view emit_sums(ir_program *program, const ir_step *step, const ir_view *left) {
  ir_view inputs[] = {*left, step->inputs[IR_PRODUCT_B], {0}, step->inputs[IR_PRODUCT_B_ZERO]};
  ir_view sums = step->outputs[0];
  const uint32_t rows = left->rank - 2;
  sums.sizes[rows] = inputs[IR_PRODUCT_B_ZERO].sizes[rows] = left->sizes[rows];
  sums = ir_new_tensor_like(program, &sums, PML_INT32, NULL);
  ir_instruction result = {.opcode = IR_RESULT, .type = PML_INT32};
  ir_emit(program, &(ir_step){IR_MATMUL, COUNT_OF(inputs), 1, inputs, &sums, {1, 0, &result}});
  return sums;
}

/* Each row loses its zero point times the sums for a row of ones. */
static void emit_with_row_zeros(ir_program *program, const ir_step *step) {
  static const uint8_t one = 1;
  const ir_view *left = &step->inputs[IR_PRODUCT_A];
  ir_view ones = ir_new_literal(program, left->type, 1, &one);
  ones = ir_view_broadcast(&ones, left->rank, integer_first_rows(step, left).sizes);
  ir_view sums = emit_sums(program, step, left), columns = emit_sums(program, step, &ones);
  ir_view results = ir_new_tensor_like(program, &sums, PML_INT32, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term zero = formula_convert(&f, formula_load(&f, &step->inputs[IR_PRODUCT_A_ZERO]), PML_INT32);
  ir_term excess =
      formula_binary(&f, IR_MULTIPLY, zero, formula_load_stretched(&f, &columns, &sums));
  formula_emit_map(program, &f, formula_binary(&f, IR_SUBTRACT, formula_load(&f, &sums), excess),
                   &results);
  cpu_emit_epilogue(program, step, &results);
}

static bool varies_along(const ir_view *view, uint32_t axis) {
  return ir_view_present(view) && view->sizes[axis] > 1 && view->strides[axis];
}

static void select_matmul(cpu_compiler *compiler, dense_draft *draft) {
  ir_view *left = &draft->inputs[IR_PRODUCT_A];
  const uint32_t rows = left->rank - 2;
  if (varies_along(&draft->inputs[IR_PRODUCT_A_ZERO], rows)) {
    emit_with_row_zeros(compiler->program, &draft->step);
    return;
  }
  *left = stage_left(compiler, left, rows + 1);
  const dense_axis point = {.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
  dense_geometry geometry = {.axes = {point, point, point},
                             .images = 1,
                             .groups = 1,
                             .input_channels = left->sizes[rows + 1],
                             .output_channels = draft->outputs[0].sizes[rows + 1]};
  geometry.axes[WIDTH].inputs = geometry.axes[WIDTH].outputs = left->sizes[rows];
  geometry.axes[WIDTH].pitch = left->sizes[rows] > 1 ? left->strides[rows] : 0;
  integer_select_product(compiler, draft, &geometry);
}

/* Groups with fewer outputs than a vector has lanes are joined. Between the channels of two, the
 * new filter has its zero point. */
static void join_groups(ir_program *program, dense_draft *draft) {
  ir_view *filter = &draft->inputs[IR_PRODUCT_B];
  const uint32_t groups = filter->sizes[0], outputs = filter->sizes[1], inputs = filter->sizes[2];
  uint32_t count = MIN(VECTOR_LANES / outputs, groups);
  while (count > 1 && groups % count) count--;
  if (count < 2 || !ir_is_weight(program, filter)) return;
  ir_view joined = *filter, zero = draft->inputs[IR_PRODUCT_B_ZERO];
  joined.sizes[0] /= count, joined.sizes[1] *= count, joined.sizes[2] *= count;
  joined = ir_new_tensor_like(program, &joined, filter->type, (const uint32_t[]){0, 1, 3, 4, 5, 2});
  if (ir_view_present(&zero)) {
    zero = ir_view_permute(&zero, 5, (const uint32_t[]){1, PML_NONE, PML_NONE, PML_NONE, PML_NONE});
    zero = ir_view_split_axis(&zero, 0, joined.sizes[1]);
    zero = ir_view_broadcast(&zero, joined.rank, joined.sizes);
    ir_emit_copy(program, &joined, &zero);
  } else {
    ir_emit_fill(program, &joined, 0);
  }
  ir_view diagonal = ir_view_split_axis(&joined, 1, outputs);
  diagonal.sizes[3] = inputs;
  diagonal.strides[1] += inputs;
  ir_view own = ir_view_split_axis(filter, 0, count);
  ir_emit_copy(program, &diagonal, &own);
  *filter = joined;
}

void cpu_select_integer(cpu_compiler *compiler, const ir_step *step) {
  dense_draft draft;
  dense_start_draft(&draft, step);
  if (step->kind == IR_MATMUL) {
    select_matmul(compiler, &draft);
    return;
  }
  draft.inputs[IR_PRODUCT_A] = stage_left(compiler, &step->inputs[IR_PRODUCT_A], 1);
  const uint32_t *sizes = step->inputs[IR_PRODUCT_B].sizes;
  const bool is_depthwise = sizes[0] > 1 && sizes[1] == 1 && sizes[2] == 1;
  if (!is_depthwise) join_groups(compiler->program, &draft);
  dense_geometry geometry = dense_describe_convolution(&draft.step);
  (is_depthwise ? integer_select_depthwise : integer_select_product)(compiler, &draft, &geometry);
}
