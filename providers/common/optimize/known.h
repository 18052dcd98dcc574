/* Values that are known at compile time, for the passes whose preconditions depend on them. An
 * owned input's are not. */
#ifndef COMMON_OPTIMIZE_KNOWN_H
#define COMMON_OPTIMIZE_KNOWN_H

#include "providers/common/optimize/dataflow.h"

/* Whether the view is of a constant whose elements are all zero, subnormal, or from `least` to
 * `greatest` in magnitude. Those that its strides pass over count too. */
bool is_known_within(const ir_program *program, const ir_view *view, double least, double greatest);

#endif
