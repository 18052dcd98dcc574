/* Recognizes softmax(scale * q x k' + mask) x v. The search runs over the scores' index space,
 * {batch..., queries, keys}, which is that of the second matmul's left operand. */
#include "base/data_type.h"
#include "providers/common/optimize/match.h"
#include "providers/common/optimize/optimize.h"

enum { QUERY, KEY, VALUE, MASK, OUTPUT = IR_ATTENTION_INPUT_COUNT, TENSOR_COUNT };

typedef struct attention {
  match match;
  ir_view tensors[TENSOR_COUNT];
  double scale;
  bool guarded;
} attention;

static bool is_read(const dataflow *flow, const ir_view *view, uint32_t times) {
  return dataflow_producer(flow, view) && ir_is_intermediate(flow->program, view->buffer) &&
         flow->uses[view->buffer].read_count == times;
}

static bool is_read_once(const dataflow *flow, const ir_view *view) {
  return is_read(flow, view, 1);
}

/* The factor of an epilogue that only scales its result; 0 for any other. */
static double epilogue_factor(const ir_expression *epilogue) {
  const ir_instruction *instructions = epilogue->instructions;
  if (epilogue->instruction_count == 1) return instructions[0].opcode == IR_RESULT;
  bool scales = epilogue->instruction_count == 3 && instructions[0].opcode == IR_RESULT &&
                instructions[1].opcode == IR_CONSTANT && instructions[2].opcode == IR_MULTIPLY;
  return scales ? scalar_to_double(instructions[1].type, instructions[1].value) : 0;
}

/* One operand of the first matmul as {batch..., own axis, depth}. `side` is 0 for the left one. */
static bool trace_operand(const ir_view *scores, const ir_step *product, uint32_t side,
                          ir_view *out_view) {
  const ir_view *operand = &product->inputs[side];
  uint32_t depth_axis = operand->rank - 1 - side, rank = scores->rank;
  ir_view first_column = *operand;
  first_column.sizes[depth_axis] = product->outputs->sizes[depth_axis];
  first_column.strides[depth_axis] = 0;
  if (!ir_view_translate(scores, product->outputs, &first_column, out_view)) return false;
  uint32_t own = rank - 2 + side, other = rank - 1 - side;
  if (out_view->strides[other]) return false;
  out_view->sizes[rank - 2] = out_view->sizes[own];
  out_view->strides[rank - 2] = out_view->strides[own];
  out_view->sizes[rank - 1] = operand->sizes[depth_axis];
  out_view->strides[rank - 1] = operand->strides[depth_axis];
  return true;
}

static bool match_product(attention *found, leaf scores) {
  const dataflow *flow = found->match.flow;
  double factor;
  found->scale = 1;
  if (is_read_once(flow, &scores.view) && match_scaling(&found->match, &scores, &scores, &factor))
    found->scale = factor;
  const ir_step *product = dataflow_producer(flow, &scores.view);
  if (!is_read_once(flow, &scores.view) || !ir_step_is_float_product(product, IR_MATMUL))
    return false;
  found->scale *= epilogue_factor(&product->expression);
  match_include(&found->match, product);
  return is_movable_factor(found->scale) &&
         trace_operand(&scores.view, product, 0, &found->tensors[QUERY]) &&
         trace_operand(&scores.view, product, 1, &found->tensors[KEY]);
}

static bool match_masked_product(attention *found, const leaf *scores) {
  leaf sides[2];
  if (!is_read_once(found->match.flow, &scores->view) ||
      !match_operation(&found->match, scores, IR_ADD, sides))
    return match_product(found, *scores);
  for (uint32_t side = 0; side < 2; side++) {
    attention attempt = *found;
    attempt.tensors[MASK] = sides[!side].view;
    if (!ir_view_present(&sides[!side].view) || !match_product(&attempt, sides[side])) continue;
    *found = attempt;
    return true;
  }
  return false;
}

/* Looks through `isnan(p) ? 0 : p`, which PyTorch puts after the softmax. */
static void match_guard(attention *found, ir_view *weights) {
  match attempt = found->match;
  leaf choice[3], tested;
  if (!is_read_once(attempt.flow, weights) ||
      !match_operation(&attempt, &(leaf){*weights}, IR_SELECT, choice) ||
      !is_read_once(attempt.flow, &choice[0].view) ||
      !match_operation(&attempt, &choice[0], IR_IS_NAN, &tested) ||
      ir_view_present(&choice[1].view) || choice[1].value != 0 || !ir_view_present(&tested.view) ||
      !ir_view_equal(&tested.view, &choice[2].view))
    return;
  *weights = tested.view;
  found->match = attempt;
  found->guarded = true;
}

/* Exporters often scale the queries and the keys instead of the scores. */
static void absorb_scale(attention *found, ir_view *operand) {
  match attempt = found->match;
  leaf unscaled;
  double factor;
  if (!match_scaling(&attempt, &(leaf){*operand}, &unscaled, &factor) ||
      !is_movable_factor(found->scale * factor))
    return;
  *operand = unscaled.view;
  found->scale *= factor;
  found->match = attempt;
}

/* The softmax's input, provided that its rows are exactly the last axis of `weights`. */
static bool match_softmax(attention *found, const ir_view *weights, leaf *out_scores) {
  const ir_step *softmax = dataflow_producer(found->match.flow, weights);
  if (!is_read(found->match.flow, weights, 1 + found->guarded) || softmax->kind != IR_NORMALIZE ||
      softmax->normalization.function != IR_SOFTMAX || softmax->normalization.row_rank != 1)
    return false;
  const ir_view *rows = softmax->outputs;
  ir_view columns = ir_view_dense(IR_COUNTER, PML_UINT32, 1, &rows->sizes[rows->rank - 1]);
  columns = ir_view_broadcast(&columns, rows->rank, rows->sizes);
  ir_view keys = ir_view_dense(IR_COUNTER, PML_UINT32, 1, &weights->sizes[weights->rank - 1]);
  keys = ir_view_broadcast(&keys, weights->rank, weights->sizes);
  ir_view reached;
  match_include(&found->match, softmax);
  return keys.sizes[keys.rank - 1] == rows->sizes[rows->rank - 1] &&
         ir_view_translate(weights, rows, &columns, &reached) && ir_view_equal(&reached, &keys) &&
         ir_view_translate(weights, rows, softmax->inputs, &out_scores->view);
}

static bool make_two_batch_axes(attention *found) {
  ir_view *views[TENSOR_COUNT];
  uint32_t count = 0, batch_rank = found->tensors[OUTPUT].rank - 2;
  for (uint32_t i = 0; i < TENSOR_COUNT; i++) {
    if (!ir_view_present(&found->tensors[i])) continue;
    if (found->tensors[i].type != found->tensors[QUERY].type) return false;
    views[count++] = &found->tensors[i];
  }
  if (batch_rank > 2) batch_rank = ir_views_coalesce(views, count, 0, batch_rank);
  for (uint32_t i = 0; i < count && batch_rank == 1; i++)
    *views[i] = ir_view_permute(views[i], 4, (const uint32_t[]){PML_NONE, 0, 1, 2});
  return batch_rank <= 2;
}

void recognize_attention(dataflow *flow) {
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    const ir_step *last = flow->steps.items[position];
    if (!last || !ir_step_is_float_product(last, IR_MATMUL) ||
        epilogue_factor(&last->expression) != 1)
      continue;
    if (ir_is_strict(last->origin)) continue;
    attention found = {{flow, last->origin},
                       {[VALUE] = last->inputs[1], [OUTPUT] = last->outputs[0]}};
    leaf scores = {0};
    ir_view weights = last->inputs[0];
    match_guard(&found, &weights);
    if (!match_softmax(&found, &weights, &scores) || !match_masked_product(&found, &scores) ||
        !make_two_batch_axes(&found))
      continue;
    absorb_scale(&found, &found.tensors[QUERY]);
    absorb_scale(&found, &found.tensors[KEY]);
    dataflow_replace(flow, position,
                     &(ir_step){IR_ATTENTION, IR_ATTENTION_INPUT_COUNT, 1, found.tensors,
                                &found.tensors[OUTPUT],
                                .attention = {found.scale, 0, PML_NONE, PML_NONE, found.guarded},
                                .origin = found.match.origin});
  }
}
