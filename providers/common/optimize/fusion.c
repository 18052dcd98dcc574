/* Fuses maps into each other, and into the steps that feed them. */
#include "base/data_type.h"
#include "providers/common/formula.h"
#include "providers/common/optimize/optimize.h"

static uint32_t position_of(const ir_expression *expression, ir_opcode opcode, uint32_t operand) {
  for (uint32_t i = 0; i < expression->instruction_count; i++)
    if (expression->instructions[i].opcode == opcode &&
        expression->instructions[i].operand == operand)
      return i;
  return PML_NONE;
}

/* The consumer's expression with the producer's in place of one operand. Both sets of operands are
 * given in the index space of the result. The store that is skipped would have narrowed the value:
 * integers still wrap, and a strict producer's 16-bit float is still rounded. */
static bool compose(ir_formula *f, const ir_program *program, const ir_step *producer,
                    const ir_view *producer_operands, const ir_expression *consumer,
                    const ir_view *consumer_operands, uint32_t operand, ir_expression *out) {
  formula_start(f, program);
  ir_term value = formula_import(f, &producer->expression, producer_operands, PML_NONE, 0);
  pml_data_type stored = consumer->operands[operand].type;
  if (!data_type_is_float(stored) || ir_is_strict(producer->origin))
    value = formula_convert(f, value, stored);
  value = formula_import(f, consumer, consumer_operands, position_of(consumer, IR_LOAD, operand),
                         value);
  return formula_finish(f, value, out);
}

static bool translate_all(const ir_view *access, const ir_view *from, const ir_view *views,
                          uint32_t count, ir_view *out_views) {
  for (uint32_t i = 0; i < count; i++)
    if (!ir_view_translate(access, from, &views[i], &out_views[i])) return false;
  return true;
}

/* A fill, or a conversion of one operand: no dearer to repeat than to read. */
static bool is_trivial(const ir_expression *expression) {
  return expression->instruction_count == 1 ||
         (expression->instruction_count == 2 &&
          ir_expression_value(expression)->opcode == IR_CONVERT);
}

/* Bytes less a constant, times a constant: cheaper for each reader to repeat than to read. */
static bool dequantizes(const ir_expression *expression) {
  enum { LONGEST = 6 };
  if (expression->operand_count != 1 || data_type_size(expression->operands->type) != 1 ||
      expression->instruction_count > LONGEST ||
      ir_expression_value(expression)->opcode != IR_MULTIPLY ||
      ir_expression_value(expression)->type != PML_FLOAT32)
    return false;
  for (uint32_t i = 0; i < expression->instruction_count; i++)
    if (expression->instructions[i].opcode > IR_MULTIPLY) return false;
  return true;
}

/* Whether a launch costs more than computing the producer for each of the view's elements. One that
 * could become an epilogue needs no launch. */
static bool saves_a_launch(const dataflow *flow, const ir_step *producer, const ir_view *view) {
  enum { MOST_REPEATS = 1 << 20 };
  for (uint32_t i = 0; i < producer->expression.operand_count; i++) {
    const ir_step *earlier = dataflow_producer(flow, &producer->expression.operands[i]);
    if (earlier && earlier->kind != IR_MAP) return false;
  }
  return flow->program->target.launches_are_costly && ir_view_element_count(view) <= MOST_REPEATS;
}

static bool is_worth_inlining(const dataflow *flow, const ir_step *producer,
                              const ir_step *consumer, const ir_view *view) {
  const ir_expression *expression = &producer->expression;
  if (!expression->operand_count && is_trivial(expression)) return true;
  if (ir_step_phase(flow->program, producer) != ir_step_phase(flow->program, consumer))
    return false;
  bool repeats = ir_view_element_count(view) > ir_view_element_count(&producer->outputs[0]);
  if (!repeats && dequantizes(expression)) return true;
  return dataflow_is_sole_reader(flow, consumer, view) &&
         (!repeats || is_trivial(expression) || saves_a_launch(flow, producer, view));
}

/* Inlines one producer into `map`, whose new expression then points into `f`. */
static bool inline_producer(dataflow *flow, ir_step *map, ir_formula *f) {
  for (uint32_t operand = 0; operand < map->expression.operand_count; operand++) {
    const ir_view *view = &map->expression.operands[operand];
    const ir_step *producer = dataflow_producer(flow, view);
    if (!producer || producer->kind != IR_MAP || !is_worth_inlining(flow, producer, map, view))
      continue;
    ir_view operands[IR_MAX_OPERANDS], inside;
    ir_step fused = *map;
    if (!ir_view_translate(view, producer->outputs, producer->outputs, &inside) ||
        !translate_all(view, producer->outputs, producer->expression.operands,
                       producer->expression.operand_count, operands) ||
        !compose(f, flow->program, producer, operands, &map->expression, map->expression.operands,
                 operand, &fused.expression) ||
        !target_accepts(flow->program, &fused))
      continue;

    const buffer_use *use = &flow->uses[view->buffer];
    dataflow_count_reads(flow, map, -1);
    dataflow_count_reads(flow, &fused, 1);
    if (!use->read_count && ir_is_intermediate(flow->program, view->buffer)) {
      fused.origin = ir_origin_union(flow->program, producer->origin, map->origin);
      dataflow_remove(flow, use->writer);
    }
    *map = fused;
    return true;
  }
  return false;
}

/* Each map, from the last, takes in as many of its producers as fit. */
void fuse_maps(dataflow *flow) {
  ir_formula *formulas = ARENA_NEW(&flow->scratch, ir_formula, 2);
  for (uint32_t position = flow->steps.count; formulas && position-- > 0;) {
    ir_step *map = flow->steps.items[position];
    if (!map || map->kind != IR_MAP) continue;
    /* Producers that simplify away add nothing to the length, so the rounds have their own limit.
     */
    uint32_t round = 0;
    while (round < 2 * IR_MAX_INSTRUCTIONS && inline_producer(flow, map, &formulas[round % 2]))
      round++;
    if (round && !ir_keep_expression(flow->program, &map->expression)) return;
  }
}

static bool has_epilogue(const ir_step *step) {
  return step->kind != IR_MAP && step->expression.instruction_count;
}

static bool runs_backward(const ir_view *view) {
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (view->strides[axis] < 0) return true;
  return false;
}

/* Makes the producer of an operand do the map's work, at the map's position. A step with no
 * epilogue can still take over a plain copy. */
static bool fuse_into_producer(dataflow *flow, uint32_t position, uint32_t operand, ir_formula *f) {
  const ir_step *map = flow->steps.items[position];
  const ir_expression *body = &map->expression;
  const ir_view *view = &body->operands[operand];
  const ir_step *producer = dataflow_producer(flow, view);
  if (!producer || producer->kind == IR_MAP || producer->output_count != 1 ||
      flow->uses[view->buffer].read_count != 1 || !dataflow_is_sole_reader(flow, map, view) ||
      !(has_epilogue(producer) || ir_step_is_copy(map)) ||
      ir_view_element_count(view) != ir_view_element_count(producer->outputs))
    return false;
  if (ir_step_phase(flow->program, producer) != ir_step_phase(flow->program, map) &&
      !ir_step_is_copy(map))
    return false;

  ir_view output, operands[IR_MAX_OPERANDS];
  ir_step fused = *producer;
  fused.outputs = &output;
  if (!ir_view_translate(producer->outputs, view, map->outputs, &output) ||
      runs_backward(&output) ||
      !translate_all(producer->outputs, view, body->operands, body->operand_count, operands))
    return false;
  if (has_epilogue(producer) && !compose(f, flow->program, producer, producer->expression.operands,
                                         body, operands, operand, &fused.expression))
    return false;
  fused.origin = ir_origin_union(flow->program, producer->origin, map->origin);
  uint32_t producer_position = flow->uses[view->buffer].writer;
  if (!dataflow_replace(flow, position, &fused)) return false;
  dataflow_remove(flow, producer_position);
  return true;
}

static uint32_t writer_position(const dataflow *flow, const ir_view *view) {
  return dataflow_producer(flow, view) ? flow->uses[view->buffer].writer : 0;
}

void fuse_epilogues(dataflow *flow) {
  ir_formula *formula = ARENA_NEW(&flow->scratch, ir_formula, 1);
  for (uint32_t position = 0; formula && position < flow->steps.count; position++) {
    const ir_step *map = flow->steps.items[position];
    if (!map || map->kind != IR_MAP) continue;
    /* The latest producer is tried first: its inputs are the likeliest to be in cache. */
    const ir_view *operands = map->expression.operands;
    uint32_t order[IR_MAX_OPERANDS], count = map->expression.operand_count;
    for (uint32_t i = 0, place; i < count; i++) {
      uint32_t writer = writer_position(flow, &operands[i]);
      for (place = i; place && writer_position(flow, &operands[order[place - 1]]) < writer; place--)
        order[place] = order[place - 1];
      order[place] = i;
    }
    for (uint32_t i = 0; i < count; i++)
      if (fuse_into_producer(flow, position, order[i], formula)) break;
  }
}

/* The operand of a map that an integer product has yet to narrow, if no other is as large. */
static uint32_t wide_sums_of(const dataflow *flow, const ir_step *map) {
  uint32_t found = PML_NONE;
  for (uint32_t i = 0; i < map->expression.operand_count; i++) {
    const ir_view *view = &map->expression.operands[i], distinct = ir_view_without_repeats(view);
    if (ir_view_element_count(&distinct) < ir_view_element_count(view)) continue;
    const ir_step *producer = dataflow_producer(flow, view);
    if (found != PML_NONE || !producer || data_type_size(view->type) == 1 ||
        (producer->kind != IR_MATMUL && producer->kind != IR_CONVOLUTION) ||
        ir_product_form_of(producer) != IR_PRODUCT_INTEGER)
      return PML_NONE;
    found = i;
  }
  return found;
}

/* Comes before maps fuse with each other: where two products meet, one would then be left to store
 * its sums, at four times the size of its bytes. */
void fuse_requantization(dataflow *flow) {
  ir_formula *formula = ARENA_NEW(&flow->scratch, ir_formula, 1);
  for (uint32_t position = 0; formula && position < flow->steps.count; position++) {
    const ir_step *map = flow->steps.items[position];
    uint32_t operand = map && map->kind == IR_MAP ? wide_sums_of(flow, map) : PML_NONE;
    if (operand != PML_NONE) fuse_into_producer(flow, position, operand, formula);
  }
}
