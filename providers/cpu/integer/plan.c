#include "providers/cpu/integer/plan.h"

#include "providers/common/formula.h"

/* Whether a constant is `value` throughout. */
static bool is_all(const ir_program *program, const ir_view *view, uint8_t value) {
  const uint8_t *data = program->buffers.items[view->buffer].data;
  if (!data) return false;
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  while (first <= last && data[first] == value) first++;
  return first > last;
}

/* The zero points of the right operand as it is packed; absent if they are known to be 0. */
static ir_view emit_right_zeros(ir_program *program, const ir_step *step) {
  const ir_view *given = &step->inputs[IR_PRODUCT_B_ZERO];
  const uint8_t shift = step->inputs[IR_PRODUCT_B].type == PML_UINT8 ? 128 : 0;
  if (ir_view_present(given) ? is_all(program, given, shift) : !shift) return (ir_view){0};
  ir_view zeros = integer_first_rows(step, step->outputs),
          columns = integer_first_rows(step, given);
  zeros = ir_new_tensor_like(program, &zeros, PML_INT32, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term zero = ir_view_present(given) ? formula_convert(&f, formula_load(&f, &columns), PML_INT32)
                                        : formula_constant(&f, PML_INT32, (pml_scalar){0});
  formula_emit_map(program, &f, formula_with_number(&f, IR_SUBTRACT, zero, shift), &zeros);
  return zeros;
}

void integer_start_plan(cpu_compiler *compiler, dense_draft *draft, const dense_geometry *geometry,
                        integer_plan *plan) {
  while (draft->step.input_count < INTEGER_SLOT_COUNT)
    draft->inputs[draft->step.input_count++] = (ir_view){0};
  draft->inputs[INTEGER_B_ZERO] = emit_right_zeros(compiler->program, &draft->step);
  plan->geometry = *geometry;
  plan->kernels = integer_vector_kernels(compiler);
  plan->epilogue = integer_split_epilogue(compiler, draft);
  plan->left_is_signed = DOT_LEFT_IS_SIGNED;
  plan->flip = (draft->inputs[IR_PRODUCT_A].type == PML_INT8) != DOT_LEFT_IS_SIGNED ? 0x80 : 0;
}

/* The right operand keeps only its sizes, from which the step's arithmetic is reported. */
void integer_use_packed(dense_draft *draft, const integer_packed *packed) {
  ir_view *replaced = &draft->inputs[IR_PRODUCT_B];
  replaced->buffer = packed->panels.buffer;
  replaced->offset = 0;
  memset(replaced->strides, 0, sizeof replaced->strides);
  draft->inputs[INTEGER_PANELS] = packed->panels;
  draft->inputs[INTEGER_COLUMN_SUMS] = packed->column_sums;
}

void integer_emit(cpu_compiler *compiler, const ir_step *step, integer_plan *plan,
                  dense_worker *work, const char *name, size_t scratch_size, size_t rows) {
  const integer_epilogue *epilogue = &plan->epilogue;
  size_t row_size = plan->blocks.grid.column_block * epilogue->result_size;
  plan->spare_offset = round_up(scratch_size, CPU_CACHE_LINE);
  size_t size = plan->spare_offset + (epilogue->output_stride ? 0 : rows * row_size);
  dense_set_worker(&plan->blocks, work, name, divide_up(size, sizeof(real)));
  plan->blocks.kernel.flush_subnormals = false;
  cpu_emit(compiler, step, &plan->blocks.kernel);
}

uint8_t integer_left_zero(const cpu_call *call, size_t matrix) {
  const uint8_t *zeros = call->inputs[IR_PRODUCT_A_ZERO];
  if (!zeros || call->step->kind != IR_MATMUL) return zeros ? *zeros : 0;
  const ir_view *view = &call->step->inputs[IR_PRODUCT_A_ZERO];
  return zeros[dense_offset(view, 0, view->rank - 2, matrix)];
}

static const void *columns_from(const cpu_call *call, integer_slot slot, size_t first) {
  return call->inputs[slot] ? (const uint32_t *)call->inputs[slot] + first : NULL;
}

integer_target integer_open_block(const cpu_call *call, size_t matrix, dense_block *block,
                                  void *scratch) {
  const integer_plan *plan = call->kernel;
  const integer_epilogue *epilogue = &plan->epilogue;
  const size_t first = matrix * plan->blocks.grid.columns + block->first_column;
  const uint8_t zero = integer_left_zero(call, matrix) ^ plan->flip;
  const float *factors = call->inputs[INTEGER_FACTOR];
  integer_target target = {
      .epilogue = epilogue,
      .a_zero = plan->left_is_signed ? (uint32_t)(zero ^ 0x80) - 0x80 : zero,
      .depth = (uint32_t)(dense_tap_count(&plan->geometry) * plan->geometry.input_channels),
      .column_sums = dense_tile(&call->step->inputs[INTEGER_COLUMN_SUMS],
                                call->inputs[INTEGER_COLUMN_SUMS], matrix, 0, block->first_column)
                         .data,
      .b_zeros = columns_from(call, INTEGER_B_ZERO, first),
      .biases = columns_from(call, INTEGER_BIAS, first),
      .factor = factors ? *factors : 1,
      .factors = epilogue->has_one_factor ? NULL : columns_from(call, INTEGER_FACTOR, first),
      .float_biases = columns_from(call, INTEGER_FLOAT_BIAS, first)};
  if (call->step->kind == IR_MATMUL)
    block->first_row += matrix * dense_position_count(&plan->geometry);
  else
    block->first_column = first;

  const size_t skipped = block->first_column * epilogue->result_size;
  if (epilogue->addend != PML_NONE)
    target.addend = (const char *)call->operands[epilogue->addend] + skipped +
                    block->first_row * epilogue->addend_stride;
  target.stride = epilogue->output_stride;
  target.data = target.stride
                    ? (char *)call->outputs[0] + block->first_row * target.stride + skipped
                    : (char *)scratch + plan->spare_offset;
  if (!target.stride) target.stride = block->columns * epilogue->result_size;
  return target;
}

void integer_close_block(const cpu_call *call, const dense_block *block,
                         const integer_target *target) {
  const integer_epilogue *epilogue = target->epilogue;
  if (!epilogue->rest) return;
  cpu_tile results = {target->data, (ptrdiff_t)(target->stride / epilogue->result_size), 1};
  cpu_run_epilogue(epilogue->rest, call, block->first_row, block->first_column, block->rows,
                   block->columns, &results);
}
