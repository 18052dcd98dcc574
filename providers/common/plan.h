/* Phases and memory. */
#ifndef COMMON_PLAN_H
#define COMMON_PLAN_H

#include "providers/common/program.h"

/* Every buffer that the plan places starts at a multiple of this. */
enum { IR_BUFFER_ALIGNMENT = 256 };

/* Sorts the steps into program->phases, places the buffers, reusing temporary memory by liveness,
 * and fills all of `out_info` but `executable`. The shared phase sees no bound input: it gets
 * constants and literals from IR_LOAD_BYTES steps, the only ones that planning adds. */
pml_status ir_plan(ir_program *program, pml_executable_info *out_info);

/* Where a buffer lies during a command. For the shared phase, pass a command that has only
 * `temporary`, with temporary_sizes[IR_PHASE_SHARED] bytes of the provider's own. */
pml_range ir_resolve(const ir_program *program, const pml_command *command, uint32_t index);

#endif
