/* What lowering, optimization and planning share, beyond what providers see of a program. */
#ifndef COMMON_EDIT_H
#define COMMON_EDIT_H

#include "providers/common/program.h"

/* Graph node indices, rising. */
typedef struct ir_origin {
  bool strict; /* if any of them is */
  uint32_t count;
  uint32_t nodes[];
} ir_origin;

ir_origin *ir_origin_of_node(ir_program *program, const pml_partition_node *node);
ir_origin *ir_origin_union(ir_program *program, ir_origin *a, ir_origin *b);

/* Returns buffer 0 if memory runs out. */
uint32_t ir_new_buffer(ir_program *program, ir_buffer buffer);

/* Neither an input nor an output of the partition, so its layout and its existence are ours. */
static inline bool ir_is_intermediate(const ir_program *program, uint32_t buffer) {
  return buffer >= program->partition->input_count + program->partition->output_count;
}

/* True if the view repeats one element of a constant. */
bool ir_known_value(const ir_program *program, const ir_view *view, pml_scalar *out_value);

/* Raises the phase of the step's outputs to the latest among its buffers. True if one changed. */
bool ir_settle_phase(ir_program *program, const ir_step *step);

/* The phase of the buffers that the step writes. */
ir_phase ir_step_phase(const ir_program *program, const ir_step *step);

/* Copies an expression's arrays into the program. False means out of memory. */
bool ir_keep_expression(ir_program *program, ir_expression *expression);

/* As ir_emit, without adding the copy to the program's list. */
ir_step *ir_keep_step(ir_program *program, const ir_step *step);

/* Appends a step that already lives in the program. Ignores null. */
void ir_append(ir_program *program, ir_step *step);

/* PML_OK, or the failure that was left to stick. */
pml_status ir_program_status(const ir_program *program);

/* Frees the shared memory that no constant holds. */
void ir_release_private_shares(ir_program *program);

#endif
