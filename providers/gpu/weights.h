/* Packed weights in the provider's own memory, which graphs share. */
#ifndef GPU_WEIGHTS_H
#define GPU_WEIGHTS_H

#include "providers/gpu/kernel.h"

/* A buffer of the default heap, or the image that `buffer` asks for. */
pml_status gpu_allocate_storage(const pml_context *context, const ir_buffer *buffer,
                                pml_range *out_range);

/* Finds or allocates them for a planned program. */
pml_status gpu_acquire_weights(ir_program *program);

/* Uploads and packs those that are not filled yet, and waits for that. */
pml_status gpu_fill_weights(gpu_device *device, ir_program *program);

pml_status gpu_set_weights_resident(gpu_device *device, const ir_program *program, bool resident);

/* Where each of a program's buffers lies during a command. Null means out of memory. */
pml_range *gpu_resolve_buffers(const ir_program *program, const pml_command *command, arena *pool);

#endif
