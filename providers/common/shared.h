/* Packed weights that are kept on their constants, and so exist once for all graphs.
 *
 * Two programs share a buffer if the same steps make it from the same constants. To share across
 * batch sizes, a packed layout must not depend on the batch. */
#ifndef COMMON_SHARED_H
#define COMMON_SHARED_H

#include "providers/common/program.h"

/* Must outlive the device. */
typedef struct ir_storage {
  /* Sets `memory`, or `buffer` and `offset`, for buffer->size bytes. */
  pml_status (*allocate)(const pml_context *context, const ir_buffer *buffer, pml_range *out_range);
  void (*release)(const pml_context *context, const pml_range *range);
} ir_storage;

typedef struct ir_shared_memory {
  const ir_storage *storage;
  pml_range range;
  bool filled;
} ir_shared_memory;

/* Finds or allocates every IR_PLACE_SHARED buffer of a planned program. */
pml_status ir_acquire_shared(ir_program *program, const ir_storage *storage);

/* Calls `run`, unless nothing is missing, with the shared-phase steps that make the buffers not yet
 * filled; it finishes them before it returns. The caller holds one lock for the whole device. */
pml_status ir_fill_shared(ir_program *program,
                          pml_status (*run)(void *user_data, const ir_steps *steps),
                          void *user_data);

/* `run` calls this as soon as it has copied the bytes of an IR_LOAD_BYTES step. */
void ir_finish_load(const ir_program *program, const ir_step *step);

#endif
