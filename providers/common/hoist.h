/* Where launches are costly, the small steps that start a graph run level by level, so that those
 * which do not depend on each other share a barrier. */
#ifndef COMMON_HOIST_H
#define COMMON_HOIST_H

#include "providers/common/program.h"

/* Reorders the steps of execution. Returns how many it put first; what these write is small, and
 * should not share memory, which would make them wait for each other again. */
uint32_t ir_hoist_small_steps(ir_program *program, arena *scratch);

#endif
