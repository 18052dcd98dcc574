/* A program: a partition as a list of primitive steps over buffers.
 *
 * A provider compiles in four calls:
 *   1. ir_program_create lowers, fuses and picks layouts (channels last around convolutions).
 *   2. It takes the steps with ir_take_steps, and emits each again with its kernel chosen, along
 *      with whatever packing or staging steps that kernel needs.
 *   3. ir_plan (plan.h) splits the steps into phases, and places every buffer.
 *   4. ir_acquire_shared (shared.h) finds or allocates the weights that graphs share.
 *
 * Running out of memory is sticky: builders then return harmless values, and ir_plan reports it. */
#ifndef COMMON_PROGRAM_H
#define COMMON_PROGRAM_H

#include <portml/provider.h>

#include "base/arena.h"
#include "providers/common/step.h"

/* The earliest time at which a buffer's bytes are known, and so when its writers run. */
typedef enum ir_phase {
  IR_PHASE_SHARED,     /* from constants alone: once for all graphs, at the first initialization */
  IR_PHASE_INITIALIZE, /* from owned inputs too */
  IR_PHASE_EXECUTE,
  IR_PHASE_COUNT
} ir_phase;

typedef enum ir_place {
  IR_PLACE_NONE,       /* not placed yet, or unused */
  IR_PLACE_INPUT,      /* the command's inputs[position] */
  IR_PLACE_OUTPUT,     /* the command's outputs[position] */
  IR_PLACE_TEMPORARY,  /* `position` bytes into its phase's temporary memory */
  IR_PLACE_PERSISTENT, /* `position` bytes into the persistent resource */
  IR_PLACE_SHARED      /* `shared`: the provider's own memory */
} ir_place;

typedef struct ir_buffer {
  uint64_t size;
  ir_phase phase;
  ir_place place;
  uint64_t position;
  const void *data; /* of a constant input or a literal, at any alignment */
  struct ir_shared_memory *shared;
  bool starts_filled; /* an output that is bound where its scatter's table already is */
  uint32_t storage;   /* the provider's, for choosing a kind of shared memory; starts at 0 */
} ir_buffer;

typedef ARENA_LIST(ir_step *) ir_steps;

/* What a provider's kernels can take. */
typedef struct ir_target {
  /* Asked before a fusion is made, with the step that would result. Null accepts all. */
  bool (*accepts)(const struct ir_target *target, const ir_step *fused);
  const void *user_data;
  /* Then matmuls of one operand merge, and a small map is repeated inside the one that it feeds. */
  bool launches_are_costly;
  bool has_integer_depthwise; /* a kernel that is fast enough to pool with */
} ir_target;

typedef struct ir_program {
  arena arena; /* lives as long as the program; providers may use it for their kernels */
  const pml_context *context;
  const pml_partition *partition;
  ir_target target;
  ARENA_LIST(ir_buffer) buffers; /* the partition's values come first */
  ir_steps steps;
  struct ir_origin *origin;      /* during lowering, the node in hand */
  uint32_t lowered_buffer_count; /* the rest are the provider's */

  /* Set by ir_plan. */
  ir_steps phases[IR_PHASE_COUNT];
  uint64_t temporary_sizes[IR_PHASE_COUNT];
  struct ir_share *shares;
} ir_program;

pml_status ir_program_create(const pml_context *context, const pml_partition *partition,
                             const ir_target *target, ir_program **out_program);

/* The program of one operator, to check against a device's limits. It cannot be planned. */
pml_status ir_program_create_for_operator(const pml_context *context, const pml_operator_desc *desc,
                                          const ir_target *target, ir_program **out_program);

/* Ignores null. */
void ir_program_release(ir_program *program);

/* For pml_provider.operator_data_types: every type for an operator that can be lowered, else 0. */
pml_data_types ir_operator_data_types(pml_operator_type type);

/* Whether the view's bytes are fixed before execution, so that repacking them costs a run nothing.
 */
bool ir_is_weight(const ir_program *program, const ir_view *view);

/* Whether work from these nodes must round as its operators are written (PML_NODE_STRICT). Only the
 * order of a sum is then free. */
bool ir_is_strict(const struct ir_origin *origin);

/* Empties the program's list, and returns what it held. */
ir_steps ir_take_steps(ir_program *program);

/* Appends a copy of the step, its views and its expression, and returns it; null means out of
 * memory. A step with no origin gets that of the step that it serves. */
ir_step *ir_emit(ir_program *program, const ir_step *step);

/* Maps. A copy casts if the types differ. Both return as ir_emit does. */
ir_step *ir_emit_copy(ir_program *program, const ir_view *destination, const ir_view *source);
ir_step *ir_emit_fill(ir_program *program, const ir_view *destination, double value);

/* A dense view of a new buffer. A kernel's scratch memory is one that it lists as an extra output.
 */
ir_view ir_new_tensor(ir_program *program, pml_data_type type, uint32_t rank,
                      const uint32_t *sizes);

/* The same with the sizes of `like`, laid out with axis order[0] slowest. Null keeps the order. */
ir_view ir_new_tensor_like(ir_program *program, const ir_view *like, pml_data_type type,
                           const uint32_t *order);

/* A dense vector over bytes that live as long as the program. */
ir_view ir_new_literal(ir_program *program, pml_data_type type, uint32_t count, const void *data);

/* Fills all of `out_info` but the name and the times. */
void ir_describe_step(const ir_step *step, pml_kernel_info *out_info);

/* One line per step, for logs and tests. */
struct text;
void ir_print_step(const ir_step *step, struct text *out);

#endif
