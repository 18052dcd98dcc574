/* The forms that step.h promises kernels: the fewest axes, in memory order. */
#ifndef COMMON_CANONICAL_H
#define COMMON_CANONICAL_H

#include "providers/common/step.h"

void ir_canonicalize(ir_step *step);

#endif
