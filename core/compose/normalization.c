/* Recognizes layer normalization and RMS normalization spelled out in small operators. */
#include "core/compose/patterns.h"

/* An average, in its own index space. */
typedef struct row_mean {
  const pml_reduce_desc *desc;
  graph_tensor rows, means; /* each mean is repeated along its row */
  graph_tensor read;        /* the means as the matched node reads them */
} row_mean;

static bool match_row_mean(match *m, graph_tensor statistic, row_mean *out_mean) {
  uint32_t node = match_producer(m, &statistic);
  if (node == PML_NONE || rewriter_desc(m->graph, node)->type != PML_OPERATOR_REDUCE) return false;
  *out_mean = (row_mean){rewriter_desc(m->graph, node)->desc, rewriter_input(m->graph, node, 0),
                         rewriter_output(m->graph, node), statistic};
  const ir_view *rows = &out_mean->rows.view;
  out_mean->means.view = ir_view_broadcast(&out_mean->means.view, rows->rank, rows->sizes);
  return out_mean->desc->function == PML_REDUCE_AVERAGE;
}

/* Whether `x` is all of `rows`, and each element meets the statistic of its own row. If so, it
 * moves `result` from the index space of `x` to that of `rows`. */
static bool meets_own_row(const match *m, const row_mean *mean, graph_tensor rows, graph_tensor x,
                          graph_tensor *result) {
  rows = behind_copies(m->graph, rows);
  x = behind_copies(m->graph, x);
  ir_view expected;
  return same_source(&x, &rows) &&
         ir_view_translate(&x.view, &rows.view, &mean->means.view, &expected) &&
         ir_view_equal(&expected, &mean->read.view) &&
         ir_view_translate(&rows.view, &x.view, &result->view, &result->view);
}

/* x - mean(x). `result` is as for meets_own_row. */
static bool match_centering(match *m, const graph_tensor *subject, graph_tensor *out_x,
                            row_mean *out_mean, graph_tensor *result) {
  graph_tensor sides[2];
  if (!match_operation(m, subject, ELEMENT_WISE(SUBTRACT), sides)) return false;
  *out_x = sides[0];
  return match_row_mean(m, sides[1], out_mean) &&
         meets_own_row(m, out_mean, out_mean->rows, sides[0], result);
}

/* x / sqrt(v), x * (1 / sqrt(v)) or x * pow(v, -0.5), with x on the given side of a product. */
static bool match_over_root(match *m, const graph_tensor *result, uint32_t side,
                            graph_tensor *out_x, graph_tensor *out_v) {
  graph_tensor sides[2], quotient[2];
  double number;
  if (match_operation(m, result, ELEMENT_WISE(DIVIDE), sides)) {
    *out_x = sides[0];
    return match_operation(m, &sides[1], ELEMENT_WISE(SQRT), out_v);
  }
  if (!match_operation(m, result, ELEMENT_WISE(MULTIPLY), sides)) return false;
  *out_x = sides[side];
  const graph_tensor *factor = &sides[!side];
  if (match_with_number(m, factor, ELEMENT_WISE(POW), out_v, &number)) return number == -0.5;
  bool inverts = match_operation(m, factor, ELEMENT_WISE(RECIP), &quotient[1]) ||
                 (match_operation(m, factor, ELEMENT_WISE(DIVIDE), quotient) &&
                  is_one_number(m->graph, &quotient[0], &number) && number == 1);
  return inverts && match_operation(m, &quotient[1], ELEMENT_WISE(SQRT), out_v);
}

static bool match_square(match *m, const graph_tensor *subject, graph_tensor *out_base) {
  graph_tensor sides[2];
  double exponent;
  if (!match_operation(m, subject, ELEMENT_WISE(MULTIPLY), sides))
    return match_with_number(m, subject, ELEMENT_WISE(POW), out_base, &exponent) && exponent == 2;
  *out_base = sides[0];
  return same_elements(m->graph, &sides[0], &sides[1]);
}

static proposal normalization_of(graph_tensor input, graph_tensor output, const row_mean *mean,
                                 bool use_mean, bool use_variance, double epsilon) {
  proposal made = {PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2, output, {input}};
  *(pml_mean_variance_normalization2_desc *)&made.fields =
      (pml_mean_variance_normalization2_desc){.axis_count = mean->desc->axis_count,
                                              .axes = mean->desc->axes,
                                              .use_mean = use_mean,
                                              .use_variance = use_variance,
                                              .epsilon = (float)epsilon};
  return made;
}

static uint64_t row_length(const row_mean *mean) {
  uint64_t length = 1;
  for (uint32_t i = 0; i < mean->desc->axis_count; i++)
    length *= mean->rows.view.sizes[mean->desc->axes[i]];
  return length;
}

/* `inner` is read in the index space of `outer`. */
static bool have_same_rows(const row_mean *outer, const row_mean *inner) {
  const ir_view *read = &inner->read.view;
  for (uint32_t i = 0; i < outer->desc->axis_count; i++)
    if (read->sizes[outer->desc->axes[i]] > 1 && read->strides[outer->desc->axes[i]]) return false;
  return row_length(outer) == row_length(inner);
}

/* x / sqrt(mean(x * x) + epsilon). That of a centred row is its standard deviation. */
static bool compose_root_mean_square(rewriter *graph, uint32_t root, uint32_t side) {
  match m = {graph, root};
  graph_tensor result = rewriter_output(graph, root), x, variance, rows;
  double epsilon = 0;
  row_mean squares, centres;
  if (!match_over_root(&m, &result, side, &x, &variance)) return false;
  match_with_number(&m, &variance, ELEMENT_WISE(ADD), &variance, &epsilon);
  if (!fits_a_field(epsilon, x.view.type) || !match_row_mean(&m, variance, &squares) ||
      !match_square(&m, &squares.rows, &rows) || !meets_own_row(&m, &squares, rows, x, &result))
    return false;
  match centred = m;
  graph_tensor unused = result;
  if (match_centering(&centred, &rows, &x, &centres, &unused) &&
      have_same_rows(&squares, &centres)) {
    proposal layer = normalization_of(x, result, &squares, true, true, epsilon);
    if (match_offer(&centred, &layer, 0, NULL)) return true;
  }
  proposal scaling = normalization_of(rows, result, &squares, false, true, epsilon);
  return match_offer(&m, &scaling, 0, NULL);
}

static bool compose_centering(rewriter *graph, uint32_t root) {
  match m = {graph, root};
  graph_tensor subject = rewriter_output(graph, root), result = subject, x;
  row_mean mean;
  if (!match_centering(&m, &subject, &x, &mean, &result)) return false;
  proposal centering = normalization_of(mean.rows, result, &mean, true, false, 0);
  return match_offer(&m, &centering, 0, NULL);
}

bool compose_normalization(rewriter *graph, uint32_t root) {
  switch (rewriter_desc(graph, root)->type) {
    case ELEMENT_WISE(SUBTRACT): return compose_centering(graph, root);
    case ELEMENT_WISE(DIVIDE): return compose_root_mean_square(graph, root, 0);
    case ELEMENT_WISE(MULTIPLY):
      return compose_root_mean_square(graph, root, 0) || compose_root_mean_square(graph, root, 1);
    default: return false;
  }
}
