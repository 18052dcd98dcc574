/* Recognizes layer normalization, RMS normalization and GELU spelled out in small operators. Each
 * rounds in other places than its operators do, so strict ones stay as they are. */
#include <math.h>

#include "base/data_type.h"
#include "providers/common/formula.h"
#include "providers/common/optimize/match.h"
#include "providers/common/optimize/optimize.h"

/* The averaging step, if `statistic` reads its result broadcast back over the rows. */
static const ir_step *match_row_mean(match *m, const leaf *statistic) {
  const ir_step *reduce = dataflow_producer(m->flow, &statistic->view);
  if (!reduce || reduce->kind != IR_REDUCE || reduce->reduction.function != PML_REDUCE_AVERAGE)
    return NULL;
  match_include(m, reduce);
  return reduce;
}

/* Replaces the map with a normalization of `rows`, provided that the map pairs each element of `x`
 * with the statistic of that element's own row. `rows` is in the reduction's index space. */
static bool replace_with_normalization(dataflow *flow, uint32_t position, const match *m,
                                       const ir_step *reduce, const ir_view *rows, const ir_view *x,
                                       const ir_view *statistic, ir_normalization normalization) {
  const ir_step *map = flow->steps.items[position];
  ir_view stretched = ir_view_broadcast(reduce->outputs, rows->rank, rows->sizes);
  ir_view expected, input = *rows, output;
  if (!ir_view_translate(x, rows, &stretched, &expected) || !ir_view_equal(&expected, statistic) ||
      !ir_view_translate(rows, x, map->outputs, &output))
    return false;

  ir_formula f;
  formula_start(&f, flow->program);
  normalization.row_rank = reduce->reduction.row_rank;
  ir_step step = {IR_NORMALIZE,       1, 1, &input, &output, .normalization = normalization,
                  .origin = m->origin};
  formula_finish(&f, formula_result(&f, input.type), &step.expression);
  return dataflow_replace(flow, position, &step);
}

/* x - mean(x) */
static bool recognize_centering(dataflow *flow, uint32_t position, const leaf *result) {
  match m = {flow};
  leaf sides[2];
  if (!match_operation(&m, result, IR_SUBTRACT, sides) || !ir_view_present(&sides[0].view))
    return false;
  const ir_step *reduce = match_row_mean(&m, &sides[1]);
  return reduce &&
         replace_with_normalization(flow, position, &m, reduce, reduce->inputs, &sides[0].view,
                                    &sides[1].view, (ir_normalization){.function = IR_CENTER});
}

/* x / sqrt(v), x * (1 / sqrt(v)) or x * pow(v, -0.5), with x on the given side of a product. */
static bool match_over_root(match *m, const leaf *result, uint32_t side, leaf *out_x, leaf *out_v) {
  leaf sides[2], reciprocal[2];
  double exponent;
  if (match_operation(m, result, IR_DIVIDE, sides)) {
    *out_x = sides[0];
    return match_operation(m, &sides[1], IR_SQRT, out_v);
  }
  if (!match_operation(m, result, IR_MULTIPLY, sides)) return false;
  *out_x = sides[side];
  if (match_with_constant(m, &sides[!side], IR_POWER, out_v, &exponent)) return exponent == -0.5;
  return match_operation(m, &sides[!side], IR_DIVIDE, reciprocal) && reciprocal[0].value == 1 &&
         match_operation(m, &reciprocal[1], IR_SQRT, out_v);
}

/* x / sqrt(mean(x * x) + epsilon) */
static bool recognize_root_mean_square(dataflow *flow, uint32_t position, const leaf *result,
                                       uint32_t side) {
  match m = {flow};
  leaf x, variance, factors[2];
  ir_normalization normalization = {.function = IR_ROOT_MEAN_SQUARE};
  if (!match_over_root(&m, result, side, &x, &variance) || !ir_view_present(&x.view)) return false;
  match_with_constant(&m, &variance, IR_ADD, &variance, &normalization.epsilon);
  const ir_step *reduce = match_row_mean(&m, &variance);
  return reduce && match_operation(&m, &(leaf){reduce->inputs[0]}, IR_MULTIPLY, factors) &&
         ir_view_present(&factors[0].view) && ir_view_equal(&factors[0].view, &factors[1].view) &&
         replace_with_normalization(flow, position, &m, reduce, &factors[0].view, &x.view,
                                    &variance.view, normalization);
}

/* The root mean square of a centred row is its standard deviation. */
static void absorb_centering(dataflow *flow, ir_step *step) {
  const ir_step *center = dataflow_producer(flow, step->inputs);
  if (!center || center->kind != IR_NORMALIZE || center->normalization.function != IR_CENTER ||
      center->normalization.row_rank != step->normalization.row_rank ||
      !ir_view_equal(center->outputs, step->inputs))
    return;
  step->inputs[0] = center->inputs[0];
  step->normalization.function = IR_STANDARDIZE;
  step->origin = ir_origin_union(flow->program, center->origin, step->origin);
}

/* Whether `value` is `exact` rounded to the type, give or take an exporter's printing. */
static bool is_rounded(double value, double exact, pml_data_type type) {
  double tolerance = data_type_is_16_bit_float(type) ? data_type_epsilon(type) / 2
                     : type == PML_FLOAT32           ? 0x1p-23
                                                     : 0x1p-51;
  return fabs(value - exact) <= tolerance * exact;
}

/* 1 + erf(x / sqrt 2) */
static bool match_gelu_gate(match *m, const leaf *gate, const leaf *x) {
  leaf inner;
  double one, factor;
  return match_with_constant(m, gate, IR_ADD, &inner, &one) && one == 1 &&
         match_operation(m, &inner, IR_ERF, &inner) && match_scaling(m, &inner, &inner, &factor) &&
         is_rounded(factor, M_SQRT1_2, x->view.type) && ir_view_equal(&inner.view, &x->view);
}

/* 0.5 * x * gate, with the half applied to the product (halved = 2) or to one of its sides. */
static bool recognize_gelu(dataflow *flow, uint32_t position, const leaf *result, uint32_t halved) {
  match m = {flow};
  leaf product = *result, sides[2];
  double half = 0;
  if (halved == 2 && !match_scaling(&m, result, &product, &half)) return false;
  if (!match_operation(&m, &product, IR_MULTIPLY, sides)) return false;
  if (halved < 2) match_scaling(&m, &sides[halved], &sides[halved], &half);
  for (uint32_t side = 0; side < 2 && half == 0.5; side++) {
    if (!match_gelu_gate(&m, &sides[!side], &sides[side])) continue;
    ir_formula f;
    formula_start(&f, flow->program);
    ir_step step = *flow->steps.items[position];
    step.origin = m.origin;
    formula_finish(&f, formula_unary(&f, IR_GELU, formula_load(&f, &sides[side].view)),
                   &step.expression);
    return dataflow_replace(flow, position, &step);
  }
  return false;
}

static void recognize_at(dataflow *flow, uint32_t position) {
  const leaf result = {flow->steps.items[position]->outputs[0]};
  if (recognize_centering(flow, position, &result)) return;
  for (uint32_t side = 0; side < 2; side++) {
    if (!recognize_root_mean_square(flow, position, &result, side)) continue;
    absorb_centering(flow, flow->steps.items[position]);
    return;
  }
  for (uint32_t halved = 0; halved < 3; halved++)
    if (recognize_gelu(flow, position, &result, halved)) return;
}

static bool is_float_map(const ir_step *step) {
  return step && step->kind == IR_MAP && data_type_is_float(step->outputs[0].type);
}

void recognize_patterns(dataflow *flow) {
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    const ir_step *step = flow->steps.items[position];
    if (is_float_map(step) && !ir_is_strict(step->origin) && dataflow_producer(flow, step->outputs))
      recognize_at(flow, position);
  }
}
