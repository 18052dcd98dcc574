/* From steps to kernels. Each function emits the kernels that do its step's work, with
 * ir_new_tensor for what passes between them, or declines with PML_ERROR_UNSUPPORTED. */
#ifndef GPU_LOWER_H
#define GPU_LOWER_H

#include "providers/gpu/kernel.h"

/* Any step. Its views need not be coalesced, and those past the storage range are split or staged
 * through dense copies before the step's own function sees them. */
pml_status gpu_lower_step(gpu_compiler *compiler, const ir_step *step);

/* Lowers the two halves of a step along an axis of its output, which must be one to split along. */
pml_status gpu_lower_halves(gpu_compiler *compiler, const ir_step *step, uint32_t axis);

/* How many of the first steps are copies or fills of separate parts of one buffer. Two or more of
 * those can be lowered together. */
uint32_t gpu_count_pieces(const gpu_compiler *compiler, ir_step *const *steps, uint32_t count);
pml_status gpu_lower_pieces(gpu_compiler *compiler, ir_step *const *steps, uint32_t count);

/* Whether the first steps find a tensor's range, and quantize it by that. Those are lowered
 * together. */
enum { GPU_DYNAMIC_QUANTIZATION_STEPS = 5 };
bool gpu_is_dynamic_quantization(const gpu_compiler *compiler, ir_step *const *steps,
                                 uint32_t count);
pml_status gpu_lower_dynamic_quantization(gpu_compiler *compiler, ir_step *const *steps);

/* An expression that takes some operands from its kernel. It points into this, which must not move.
 */
typedef struct gpu_partial_expression {
  ir_expression expression;
  ir_instruction instructions[IR_MAX_INSTRUCTIONS];
  ir_view operands[IR_MAX_OPERANDS];
} gpu_partial_expression;

/* Each operand whose role is not PML_NONE becomes the IR_RESULT with that number. */
void gpu_replace_operands(const ir_expression *whole, const uint32_t *roles,
                          gpu_partial_expression *out);

/* Whether the step's views need no splitting or staging. */
bool gpu_step_fits(const gpu_device *device, const ir_step *step);

/* Maps, as ir_emit_copy and ir_emit_fill. */
pml_status gpu_emit_copy(gpu_compiler *compiler, const ir_view *destination, const ir_view *source);
pml_status gpu_emit_fill(gpu_compiler *compiler, const ir_view *destination, double value);

/* Whether a view can become an image: the device has them, and its buffer is IR_PHASE_SHARED. */
bool gpu_can_be_image(const gpu_compiler *compiler, const ir_view *view);

/* Copies a dense float32 or float16 view {height, 4 * width} into a new read-only image. */
pml_status gpu_emit_image(gpu_compiler *compiler, const ir_view *source, ir_view *out_image);

/* dense/ has these. `gpu_dense_accepts` is asked about fused steps of its three kinds. */
pml_status gpu_dense_open(gpu_device *device, gpu_options *options);
void gpu_dense_close(gpu_device *device); /* also after a failed open */
bool gpu_dense_accepts(const gpu_device *device, const ir_step *fused);
void gpu_fuse_thin_products(gpu_compiler *compiler); /* in the program, before it is lowered */
pml_status gpu_lower_matmul(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_convolution(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_attention(gpu_compiler *compiler, const ir_step *step);

/* For a quantized product that no kernel takes. */
pml_status gpu_lower_as_float_product(gpu_compiler *compiler, const ir_step *step);

#endif
