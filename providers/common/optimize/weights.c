/* Folds the per-channel scales and shifts that start an epilogue, batch normalization above all,
 * into the weights and one bias. */
#include "providers/common/formula.h"
#include "providers/common/optimize/optimize.h"

/* The instructions that act on the result in turn, each with a value per output channel. */
typedef struct affine_chain {
  const ir_step *step;
  uint32_t channel_axis;
  uint32_t length;
  uint32_t links[IR_MAX_INSTRUCTIONS + 1]; /* links[0] is the result itself */
  bool scales, shifts;
} affine_chain;

static bool is_channel_weight(const ir_program *program, const affine_chain *chain,
                              uint32_t index) {
  const ir_expression *epilogue = &chain->step->expression;
  const ir_instruction *instruction = &epilogue->instructions[index];
  if (instruction->opcode != IR_LOAD) return instruction->opcode == IR_CONSTANT;
  const ir_view *view = &epilogue->operands[instruction->operand];
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (axis != chain->channel_axis && view->sizes[axis] > 1 && view->strides[axis]) return false;
  return ir_is_weight(program, view);
}

/* The only instruction that uses `index`, and uses it once; else PML_NONE. */
static uint32_t sole_user(const ir_expression *expression, uint32_t index) {
  uint32_t user = PML_NONE, count = 0;
  for (uint32_t i = index + 1; i < expression->instruction_count; i++) {
    const ir_instruction *instruction = &expression->instructions[i];
    for (uint32_t j = 0; j < ir_opcode_argument_count(instruction->opcode); j++) {
      count += instruction->arguments[j] == index;
      if (instruction->arguments[j] == index) user = i;
    }
  }
  return count == 1 ? user : PML_NONE;
}

static affine_chain find_chain(const ir_program *program, const ir_step *step) {
  const ir_expression *epilogue = &step->expression;
  affine_chain chain = {step, step->kind == IR_MATMUL ? step->outputs->rank - 1 : 1};
  while (chain.links[0] < epilogue->instruction_count &&
         epilogue->instructions[chain.links[0]].opcode != IR_RESULT)
    chain.links[0]++;
  for (uint32_t current = chain.links[0], next; (next = sole_user(epilogue, current)) != PML_NONE;
       current = next) {
    const ir_instruction *link = &epilogue->instructions[next];
    bool leads = link->arguments[0] == current;
    bool scales = link->opcode == IR_MULTIPLY || (link->opcode == IR_DIVIDE && leads);
    bool shifts = link->opcode == IR_ADD || (link->opcode == IR_SUBTRACT && leads);
    if (!(scales || shifts) || !is_channel_weight(program, &chain, link->arguments[leads])) break;
    chain.scales |= scales;
    chain.shifts |= shifts;
    chain.links[++chain.length] = next;
  }
  return chain;
}

/* The chain is x * scale + shift. Running it on 0 gives the shift, and running only its factors on
 * 1 gives the scale. */
static ir_view emit_coefficients(ir_program *program, const affine_chain *chain, bool shift) {
  const ir_expression *epilogue = &chain->step->expression;
  pml_data_type type = epilogue->instructions[chain->links[0]].type;
  ir_view vector =
      ir_new_tensor(program, type, 1, &chain->step->outputs->sizes[chain->channel_axis]);
  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_number(&f, formula_result(&f, type), shift ? 0 : 1);
  bool started = !shift;
  for (uint32_t i = 1; i <= chain->length; i++) {
    const ir_instruction *link = &epilogue->instructions[chain->links[i]];
    bool is_factor = link->opcode == IR_MULTIPLY || link->opcode == IR_DIVIDE;
    if (is_factor ? !started : !shift) continue;
    started = true;
    const ir_instruction *other =
        &epilogue->instructions[link->arguments[link->arguments[0] == chain->links[i - 1]]];
    ir_view channels = {0};
    if (other->opcode == IR_LOAD)
      channels = ir_view_permute(&epilogue->operands[other->operand], 1, &chain->channel_axis);
    value = formula_binary(&f, link->opcode, value,
                           other->opcode == IR_LOAD ? formula_load(&f, &channels)
                                                    : formula_constant(&f, type, other->value));
  }
  formula_emit_map(program, &f, value, &vector);
  return vector;
}

/* A vector laid along one axis of `like`. */
static ir_view along(const ir_view *vector, uint32_t axis, const ir_view *like) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i < like->rank; i++) order[i] = i == axis ? 0 : PML_NONE;
  ir_view placed = ir_view_permute(vector, like->rank, order);
  return ir_view_broadcast(&placed, like->rank, like->sizes);
}

static ir_view emit_scaled_weights(ir_program *program, const ir_step *step, const ir_view *scale) {
  const ir_view *weights = &step->inputs[1];
  ir_view factors;
  if (step->kind == IR_MATMUL) {
    factors = along(scale, weights->rank - 1, weights);
  } else {
    factors = along(scale, 1, weights);
    factors.strides[0] = weights->sizes[1];
  }
  ir_view distinct = ir_view_without_repeats(weights);
  for (uint32_t axis = 0; axis < weights->rank; axis++) {
    if (factors.strides[axis]) distinct.sizes[axis] = weights->sizes[axis];
    factors.sizes[axis] = distinct.sizes[axis];
  }
  ir_view scaled = ir_new_tensor_like(program, &distinct, weights->type, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term product =
      formula_binary(&f, IR_MULTIPLY, formula_load(&f, &distinct), formula_load(&f, &factors));
  formula_emit_map(program, &f, product, &scaled);
  return ir_view_broadcast(&scaled, weights->rank, weights->sizes);
}

static void fold(ir_program *program, ir_step *step) {
  affine_chain chain = find_chain(program, step);
  const ir_view *weights = &step->inputs[1];
  /* Scaled float16 weights would be rounded again, and could overflow. */
  bool into_weights =
      chain.scales && ir_is_weight(program, weights) && weights->type != PML_FLOAT16;
  if (!into_weights && chain.length <= (uint32_t)chain.scales + chain.shifts) return;

  program->origin = step->origin;
  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_result(&f, weights->type);
  if (chain.scales) {
    ir_view scale = emit_coefficients(program, &chain, false);
    if (into_weights) step->inputs[1] = emit_scaled_weights(program, step, &scale);
    scale = along(&scale, chain.channel_axis, step->outputs);
    if (!into_weights) value = formula_binary(&f, IR_MULTIPLY, value, formula_load(&f, &scale));
  }
  if (chain.shifts) {
    ir_view shift = emit_coefficients(program, &chain, true);
    shift = along(&shift, chain.channel_axis, step->outputs);
    value = formula_binary(&f, IR_ADD, value, formula_load(&f, &shift));
  }
  ir_expression folded;
  value = formula_import(&f, &step->expression, step->expression.operands,
                         chain.links[chain.length], value);
  formula_finish(&f, value, &folded);
  if (ir_keep_expression(program, &folded)) step->expression = folded;
}

/* Folding adds a load, an operation and an operand for each of the two coefficients at the most. */
static bool has_room(const ir_expression *epilogue) {
  return epilogue->instruction_count + 4 <= IR_MAX_INSTRUCTIONS &&
         epilogue->operand_count + 2 <= IR_MAX_OPERANDS;
}

void fold_into_weights(dataflow *flow) {
  flow->re_emitted = true;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    bool linear = step && (step->kind == IR_MATMUL || step->kind == IR_CONVOLUTION);
    if (linear && has_room(&step->expression) && !ir_is_weight(flow->program, step->inputs))
      fold(flow->program, step);
    ir_append(flow->program, step);
  }
}
