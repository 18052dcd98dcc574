/* Folds the per-channel scales and shifts that start an epilogue, batch normalization above all,
 * into the weights and one bias. It looks at the values first, and so takes constants only. */
#include "providers/common/formula.h"
#include "providers/common/optimize/known.h"
#include "providers/common/optimize/match.h"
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

/* The chain as x * scale + shift, with a value per channel. */
typedef struct coefficients {
  uint32_t count;
  float *scales, *shifts;
  float *terms; /* the sum of the magnitudes that went into each shift */
} coefficients;

static bool read_link(const dataflow *flow, const affine_chain *chain, uint32_t index,
                      float *out_values) {
  const ir_expression *epilogue = &chain->step->expression;
  const uint8_t *arguments = epilogue->instructions[chain->links[index]].arguments;
  const ir_instruction *other =
      &epilogue->instructions[arguments[arguments[0] == chain->links[index - 1]]];
  if (other->opcode == IR_LOAD) {
    ir_view vector = ir_view_permute(&epilogue->operands[other->operand], 1, &chain->channel_axis);
    return known_elements(flow, &vector, out_values);
  }
  for (uint32_t i = 0; i < chain->step->outputs->sizes[chain->channel_axis]; i++)
    out_values[i] = other->value.float32;
  return true;
}

static bool apply_link(coefficients *line, ir_opcode opcode, const float *values) {
  for (uint32_t i = 0; i < line->count; i++) {
    if (opcode == IR_ADD || opcode == IR_SUBTRACT) {
      line->shifts[i] += opcode == IR_ADD ? values[i] : -values[i];
      line->terms[i] += fabsf(values[i]);
      continue;
    }
    float factor = opcode == IR_MULTIPLY ? values[i] : 1 / values[i];
    line->scales[i] *= factor;
    line->shifts[i] *= factor;
    line->terms[i] *= fabsf(factor);
    if (!is_movable_factor(line->scales[i])) return false;
  }
  return true;
}

/* Any one shift may be small by chance, so each channel's terms are held against the largest. */
static bool shifts_survive(const coefficients *line) {
  enum { MOST_CANCELLATION = 64 };
  float largest = 0;
  for (uint32_t i = 0; i < line->count; i++) largest = fmaxf(largest, fabsf(line->shifts[i]));
  for (uint32_t i = 0; i < line->count; i++)
    if (!isfinite(line->terms[i]) || line->terms[i] / MOST_CANCELLATION > largest) return false;
  return true;
}

/* False if a value is unknown, a scale is extreme, or the shifts cancel. */
static bool find_coefficients(dataflow *flow, const affine_chain *chain, coefficients *out_line) {
  uint32_t count = chain->step->outputs->sizes[chain->channel_axis];
  arena *kept = &flow->program->arena;
  *out_line = (coefficients){count, ARENA_NEW(kept, float, count), ARENA_NEW(kept, float, count),
                             ARENA_NEW(&flow->scratch, float, count)};
  float *values = ARENA_NEW(&flow->scratch, float, count);
  if (kept->failed || flow->scratch.failed) return false;
  for (uint32_t i = 0; i < count; i++) out_line->scales[i] = 1;
  for (uint32_t i = 1; i <= chain->length; i++) {
    ir_opcode opcode = chain->step->expression.instructions[chain->links[i]].opcode;
    if (!read_link(flow, chain, i, values) || !apply_link(out_line, opcode, values)) return false;
  }
  return shifts_survive(out_line);
}

static ir_view weights_of_channel(const ir_step *step, uint32_t channel) {
  const ir_view *weights = &step->inputs[1];
  if (step->kind == IR_MATMUL) return ir_view_slice(weights, weights->rank - 1, channel, 1);
  ir_view group = ir_view_slice(weights, 0, channel / weights->sizes[1], 1);
  return ir_view_slice(&group, 1, channel % weights->sizes[1], 1);
}

/* Weights of few digits, such as [1, -1], give exact products that can cancel exactly, and scaling
 * would round them. Trained weights' products round anyway. The first few that are not zero tell.
 */
static bool are_round_numbers(const ir_program *program, const ir_view *weights) {
  enum { SAMPLE_COUNT = 8, FEW_BITS = 12 };
  uint64_t count = ir_view_element_count(weights);
  uint32_t seen = 0, short_count = 0;
  for (uint64_t i = 0; i < count && seen < SAMPLE_COUNT; i++) {
    int exponent;
    double digits = frexp(known_element(program, weights, i), &exponent) * (1 << FEW_BITS);
    seen += digits != 0;
    short_count += digits != 0 && digits == trunc(digits);
  }
  return 4 * short_count > seen;
}

/* By any movable factor, without overflow, underflow or new cancellation. */
static bool can_scale_weights(const ir_program *program, const ir_step *step, uint32_t channels) {
  if (!is_known_within(program, &step->inputs[1], 0x1p-112, 0x1p112)) return false;
  for (uint32_t channel = 0; channel < channels; channel++) {
    ir_view weights = weights_of_channel(step, channel);
    if (are_round_numbers(program, &weights)) return false;
  }
  return true;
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

static void fold(dataflow *flow, ir_step *step) {
  ir_program *program = flow->program;
  affine_chain chain = find_chain(program, step);
  coefficients line;
  if (!chain.scales || !find_coefficients(flow, &chain, &line) ||
      !can_scale_weights(program, step, line.count))
    return;

  program->origin = step->origin;
  ir_formula f;
  formula_start(&f, program);
  ir_term value = formula_result(&f, PML_FLOAT32);
  if (chain.shifts) {
    ir_view shift = ir_new_literal(program, PML_FLOAT32, line.count, line.shifts);
    shift = along(&shift, chain.channel_axis, step->outputs);
    value = formula_binary(&f, IR_ADD, value, formula_load(&f, &shift));
  }
  ir_expression folded;
  value = formula_import(&f, &step->expression, step->expression.operands,
                         chain.links[chain.length], value);
  if (!formula_finish(&f, value, &folded) || !ir_keep_expression(program, &folded)) return;
  ir_view scale = ir_new_literal(program, PML_FLOAT32, line.count, line.scales);
  step->inputs[1] = emit_scaled_weights(program, step, &scale);
  step->expression = folded;
}

void fold_into_weights(dataflow *flow) {
  flow->re_emitted = true;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    ir_step *step = flow->steps.items[position];
    bool linear = step && (step->kind == IR_MATMUL || step->kind == IR_CONVOLUTION);
    if (linear && step->inputs[1].type == PML_FLOAT32 && !ir_is_strict(step->origin) &&
        !ir_is_weight(flow->program, step->inputs))
      fold(flow, step);
    ir_append(flow->program, step);
  }
}
