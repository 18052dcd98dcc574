/* Recognizes 0.5 * x * (1 + erf(x / sqrt 2)), with its factors in any order. */
#include "base/data_type.h"
#include "core/compose/patterns.h"

/* Whether `value` is `exact` rounded to the type, give or take an exporter's printing. */
static bool is_rounded(double value, double exact, pml_data_type type) {
  double tolerance = data_type_is_16_bit_float(type) ? data_type_epsilon(type) / 2
                     : type == PML_FLOAT32           ? 0x1p-23
                                                     : 0x1p-51;
  return fabs(value - exact) <= tolerance * exact;
}

static bool match_gate(match *m, const graph_tensor *gate, const graph_tensor *x) {
  graph_tensor inner;
  double one, factor;
  return match_with_number(m, gate, ELEMENT_WISE(ADD), &inner, &one) && one == 1 &&
         match_operation(m, &inner, ELEMENT_WISE(ERF), &inner) &&
         match_scaling(m, &inner, &inner, &factor) && is_rounded(factor, M_SQRT1_2, x->view.type) &&
         same_elements(m->graph, &inner, x);
}

/* `sides` are the two factors that are left once the half is taken out. */
static bool offer_either_order(const match *m, const graph_tensor sides[2]) {
  for (uint32_t side = 0; side < 2; side++) {
    match attempt = *m;
    if (!match_gate(&attempt, &sides[!side], &sides[side])) continue;
    proposal gelu = {
        PML_OPERATOR_ACTIVATION_GELU, rewriter_output(m->graph, m->root), {sides[side]}};
    return match_offer(&attempt, &gelu, 0, NULL);
  }
  return false;
}

static bool match_half(match *m, graph_tensor *subject) {
  double factor;
  return match_scaling(m, subject, subject, &factor) && factor == 0.5;
}

bool compose_gelu(rewriter *graph, uint32_t root) {
  const graph_tensor result = rewriter_output(graph, root);
  graph_tensor product = result, sides[2];
  match m = {graph, root};
  if (match_half(&m, &product))
    return match_operation(&m, &product, ELEMENT_WISE(MULTIPLY), sides) &&
           offer_either_order(&m, sides);
  m = (match){graph, root};
  if (!match_operation(&m, &result, ELEMENT_WISE(MULTIPLY), sides)) return false;
  for (uint32_t halved = 0; halved < 2; halved++) {
    match attempt = m;
    graph_tensor rest[] = {sides[0], sides[1]};
    if (match_half(&attempt, &rest[halved]) && offer_either_order(&attempt, rest)) return true;
  }
  return false;
}
