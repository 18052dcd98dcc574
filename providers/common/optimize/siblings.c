/* Merges matmuls of one operand by several weight matrices, such as attention's three projections,
 * into one over the weights side by side. */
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

/* One weight matrix, and no epilogue but a weight per column added to the result. */
static bool is_projection(const dataflow *flow, const ir_step *step) {
  if (!step || !ir_step_is_float_product(step, IR_MATMUL) ||
      dataflow_producer(flow, step->outputs) != step ||
      !ir_is_intermediate(flow->program, step->outputs->buffer) ||
      ir_is_weight(flow->program, step->inputs) || !ir_is_weight(flow->program, &step->inputs[1]) ||
      !varies_only_on_last(&step->inputs[1], 2))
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
        step->outputs->type != eldest->outputs->type)
      continue;
    elements += ir_view_element_count(step->outputs) + ir_view_element_count(&step->inputs[1]);
    if (elements > INT32_MAX) break;
    if (can_widen(flow, step)) out_positions[count++] = entry->position;
  }
  return count;
}

static void emit_part(ir_program *program, const ir_step *step, const ir_view *weights,
                      const ir_view *biases) {
  uint32_t rank = step->outputs->rank;
  ir_view matrix = ir_view_permute(&step->inputs[1], 2, (const uint32_t[]){rank - 2, rank - 1});
  ir_emit_copy(program, weights, &matrix);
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
  ir_view inputs[] = {eldest->inputs[0], eldest->inputs[1]}, output = eldest->outputs[0];
  uint32_t last = output.rank - 1, columns = 0;
  program->origin = NULL;
  for (uint32_t i = 0; i < count; i++) {
    columns += column_count(flow->steps.items[positions[i]]);
    program->origin =
        ir_origin_union(program, program->origin, flow->steps.items[positions[i]]->origin);
  }
  output.sizes[last] = inputs[1].sizes[last] = columns;
  output = ir_new_tensor_like(program, &output, output.type, NULL);
  ir_view weights = ir_new_tensor(program, inputs[1].type, 2, &inputs[1].sizes[last - 1]);
  ir_view biases = ir_new_tensor(program, ir_register_type(weights.type), 1, &columns);
  inputs[1] = ir_view_broadcast(&weights, last + 1, inputs[1].sizes);

  for (uint32_t i = 0, start = 0; i < count; i++) {
    const ir_step *step = flow->steps.items[positions[i]];
    uint32_t width = column_count(step);
    ir_view weight_part = ir_view_slice(&weights, 1, start, width);
    ir_view bias_part = ir_view_slice(&biases, 0, start, width);
    ir_view output_part = ir_view_slice(&output, last, start, width);
    emit_part(program, step, &weight_part, &bias_part);
    dataflow_move_buffer(flow, step->outputs, &output_part, step, true);
    flow->steps.items[positions[i]] = NULL;
    start += width;
  }
  ir_formula f;
  formula_start(&f, program);
  ir_term result = formula_result(&f, weights.type);
  formula_emit(program, &f,
               formula_binary(&f, IR_ADD, result, formula_load_stretched(&f, &biases, &output)),
               &(ir_step){IR_MATMUL, 2, 1, inputs, &output});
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
