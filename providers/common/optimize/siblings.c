/* Merges matmuls of one operand by several weight matrices, such as attention's three projections,
 * into one over the weights side by side. */
#include "providers/common/edit.h"
#include "providers/common/formula.h"
#include "providers/common/optimize/optimize.h"

enum { MOST_SIBLINGS = 8 };

static bool varies_only_on_last(const ir_view *view, uint32_t axis_count) {
  for (uint32_t axis = 0; axis + axis_count < view->rank; axis++)
    if (view->sizes[axis] > 1 && view->strides[axis]) return false;
  return true;
}

static const ir_view *bias_of(const ir_step *step) {
  return step->expression.operand_count ? step->expression.operands : NULL;
}

static bool has_one_weight_matrix(const ir_program *program, const ir_step *step) {
  for (const ir_view *view = &step->inputs[1]; view < step->inputs + step->input_count; view++)
    if (ir_view_present(view) && !(ir_is_weight(program, view) && varies_only_on_last(view, 2)))
      return false;
  return true;
}

/* One weight matrix, and no epilogue but a weight per column added to the result. */
static bool is_projection(const dataflow *flow, const ir_step *step) {
  if (!step || step->kind != IR_MATMUL || ir_product_form_of(step) == IR_PRODUCT_INTEGER ||
      dataflow_producer(flow, step->outputs) != step ||
      !ir_is_intermediate(flow->program, step->outputs->buffer) ||
      ir_is_weight(flow->program, step->inputs) || !has_one_weight_matrix(flow->program, step))
    return false;
  const ir_expression *epilogue = &step->expression;
  const ir_view *bias = bias_of(step);
  if (!bias) return ir_expression_value(epilogue)->opcode == IR_RESULT;
  return epilogue->instruction_count == 3 && ir_expression_value(epilogue)->opcode == IR_ADD &&
         (epilogue->instructions[0].opcode == IR_RESULT ||
          epilogue->instructions[1].opcode == IR_RESULT) &&
         ir_is_weight(flow->program, bias) && varies_only_on_last(bias, 1);
}

static uint32_t column_count(const ir_step *step) {
  return step->outputs->sizes[step->outputs->rank - 1];
}

/* Whether the step's readers can find its result inside a wider matrix. */
static bool can_widen(dataflow *flow, const ir_step *step) {
  ir_view wider = *step->outputs;
  wider.sizes[wider.rank - 1] = 2 * column_count(step) + 1;
  wider = ir_view_dense(wider.buffer, wider.type, wider.rank, wider.sizes);
  wider.sizes[wider.rank - 1] = column_count(step);
  return dataflow_move_buffer(flow, step->outputs, &wider, NULL, false);
}

/* Values that all columns share stay one value, and so must be equal. */
static bool can_join(const ir_program *program, const ir_view *a, const ir_view *b) {
  pml_scalar first = {0}, second = {0};
  return a->type == b->type &&
         ir_known_value(program, a, &first) == ir_known_value(program, b, &second) &&
         first.uint64 == second.uint64;
}

static bool have_one_form(const ir_program *program, const ir_step *a, const ir_step *b) {
  if (ir_product_form_of(a) != ir_product_form_of(b)) return false;
  return ir_product_form_of(a) == IR_PRODUCT_FLOAT ||
         (a->blocks.bits == b->blocks.bits && a->blocks.size == b->blocks.size &&
          a->blocks.allow_int8_a == b->blocks.allow_int8_a &&
          a->inputs[IR_PRODUCT_B].type == b->inputs[IR_PRODUCT_B].type &&
          can_join(program, &a->inputs[IR_PRODUCT_B_ZERO], &b->inputs[IR_PRODUCT_B_ZERO]));
}

/* Looks only a short way down the operand's readers, so that a wide fan stays linear. */
static uint32_t find_siblings(dataflow *flow, const buffer_access *first, uint32_t *out_positions) {
  const ir_step *eldest = first->step;
  uint64_t elements = 0;
  uint32_t count = 0, looked = 0;
  for (const buffer_access *entry = first;
       entry && count < MOST_SIBLINGS && looked < 4 * MOST_SIBLINGS;
       entry = entry->next, looked++) {
    const ir_step *step = flow->steps.items[entry->position];
    if (!is_projection(flow, step) || entry->view != step->inputs ||
        !ir_view_equal(step->inputs, eldest->inputs) ||
        step->outputs->type != eldest->outputs->type || !have_one_form(flow->program, step, eldest))
      continue;
    elements += ir_view_element_count(step->outputs) + ir_view_element_count(&step->inputs[1]);
    if (elements > INT32_MAX) break;
    if (can_widen(flow, step)) out_positions[count++] = entry->position;
  }
  return count;
}

/* One input of all the steps, side by side. Blockwise weights keep each column's values adjacent.
 */
static ir_view join_inputs(dataflow *flow, const uint32_t *positions, uint32_t count, uint32_t slot,
                           uint32_t columns) {
  ir_program *program = flow->program;
  const ir_step *eldest = flow->steps.items[positions[0]];
  ir_view wide = eldest->inputs[slot];
  if (!ir_view_present(&wide)) return wide;
  const uint32_t last = wide.rank - 1, matrix[] = {last - 1, last}, by_column[] = {1, 0};
  wide.sizes[last] = columns;
  pml_scalar same;
  if (slot == IR_PRODUCT_B_ZERO && ir_known_value(program, &eldest->inputs[slot], &same)) {
    wide.strides[last] = 0;
    return wide;
  }
  ir_view joined = ir_view_permute(&wide, 2, matrix);
  joined = ir_new_tensor_like(program, &joined, wide.type,
                              ir_product_form_of(eldest) == IR_PRODUCT_FLOAT ? NULL : by_column);
  for (uint32_t i = 0, start = 0; i < count; i++) {
    ir_view own = ir_view_permute(&flow->steps.items[positions[i]]->inputs[slot], 2, matrix);
    ir_view part = ir_view_slice(&joined, 1, start, own.sizes[1]);
    ir_emit_copy(program, &part, &own);
    start += own.sizes[1];
  }
  return ir_view_broadcast(&joined, wide.rank, wide.sizes);
}

static void emit_bias(ir_program *program, const ir_step *step, const ir_view *biases) {
  uint32_t rank = step->outputs->rank;
  if (!bias_of(step)) {
    ir_emit_fill(program, biases, -0.0); /* the one number whose addition changes nothing */
    return;
  }
  ir_view bias = ir_view_permute(bias_of(step), 1, (const uint32_t[]){rank - 1});
  ir_emit_copy(program, biases, &bias);
}

static void merge(dataflow *flow, const uint32_t *positions, uint32_t count) {
  ir_program *program = flow->program;
  const ir_step *eldest = flow->steps.items[positions[0]];
  ir_view inputs[IR_PRODUCT_INPUT_COUNT] = {eldest->inputs[0]}, output = eldest->outputs[0];
  uint32_t last = output.rank - 1, columns = 0;
  program->origin = NULL;
  for (uint32_t i = 0; i < count; i++) {
    columns += column_count(flow->steps.items[positions[i]]);
    program->origin =
        ir_origin_union(program, program->origin, flow->steps.items[positions[i]]->origin);
  }
  output.sizes[last] = columns;
  output = ir_new_tensor_like(program, &output, output.type, NULL);
  for (uint32_t slot = IR_PRODUCT_B; slot < eldest->input_count; slot++)
    inputs[slot] = join_inputs(flow, positions, count, slot, columns);
  ir_view biases = ir_new_tensor(program, ir_register_type(inputs->type), 1, &columns);

  for (uint32_t i = 0, start = 0; i < count; i++) {
    const ir_step *step = flow->steps.items[positions[i]];
    uint32_t width = column_count(step);
    ir_view bias_part = ir_view_slice(&biases, 0, start, width);
    ir_view output_part = ir_view_slice(&output, last, start, width);
    emit_bias(program, step, &bias_part);
    dataflow_move_buffer(flow, step->outputs, &output_part, step, true);
    flow->steps.items[positions[i]] = NULL;
    start += width;
  }
  ir_formula f;
  formula_start(&f, program);
  ir_term result = formula_result(&f, inputs->type);
  formula_emit(
      program, &f, formula_binary(&f, IR_ADD, result, formula_load_stretched(&f, &biases, &output)),
      &(ir_step){IR_MATMUL, eldest->input_count, 1, inputs, &output, .blocks = eldest->blocks});
}

void merge_sibling_matmuls(dataflow *flow) {
  if (!flow->program->target.launches_are_costly) return;
  flow->re_emitted = true;
  /* Weights come first, so that a later sibling's are ready at the eldest's position. */
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    if (step && ir_step_phase(flow->program, step) != IR_PHASE_EXECUTE)
      ir_append(flow->program, step);
  }
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    if (!step || ir_step_phase(flow->program, step) != IR_PHASE_EXECUTE) continue;
    uint32_t positions[MOST_SIBLINGS], count = 0;
    if (is_projection(flow, step) && step->inputs->buffer < flow->buffer_count) {
      buffer_access **first = &flow->uses[step->inputs->buffer].accesses;
      while (*first && (*first)->position < position) *first = (*first)->next;
      if (*first) count = find_siblings(flow, *first, positions);
    }
    if (count > 1 && positions[0] == position)
      merge(flow, positions, count);
    else
      ir_append(flow->program, step);
  }
}
