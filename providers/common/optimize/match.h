/* Looks backward through unfused maps. Every view is in the index space of the step that the
 * search started from, so transposes and reshapes on the way do not matter. */
#ifndef COMMON_OPTIMIZE_MATCH_H
#define COMMON_OPTIMIZE_MATCH_H

#include <math.h>

#include "providers/common/optimize/dataflow.h"

/* A constant if the view is absent. */
typedef struct leaf {
  ir_view view;
  double value;
} leaf;

typedef struct match {
  const dataflow *flow;
  ir_origin *origin; /* of the steps looked through so far */
} match;

/* Notes that a step is part of the match. */
void match_include(match *m, const ir_step *step);

/* True if the leaf is made by a map that is just `opcode` over leaves, which it then gives. */
bool match_operation(match *m, const leaf *subject, ir_opcode opcode, leaf *out_arguments);

/* The same for x (opcode) constant, in either order if it is a sum or a product. */
bool match_with_constant(match *m, const leaf *subject, ir_opcode opcode, leaf *out_other,
                         double *out_constant);

/* Whether a factor can move to another place in a product. The product then overflows or underflows
 * only where it was close to doing so. */
static inline bool is_movable_factor(double factor) {
  return fabs(factor) >= 0x1p-12 && fabs(factor) <= 0x1p12;
}

/* x * c or x / c, with the factor that it comes to, if that is movable. */
bool match_scaling(match *m, const leaf *subject, leaf *out_other, double *out_factor);

#endif
