/* The two primitives of this provider: maps and matrix products, in float32. */
#ifndef PRIMITIVES_KERNELS_H
#define PRIMITIVES_KERNELS_H

#include <providers/common/plan.h>

bool can_run(const ir_step *step);
void run(const ir_program *program, const pml_command *command, const ir_step *step);

#endif
