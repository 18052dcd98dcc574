/* Convolutions that are better run as other steps. */
#ifndef GPU_DENSE_CONVOLUTION_FORMS_H
#define GPU_DENSE_CONVOLUTION_FORMS_H

#include "providers/gpu/kernel.h"

enum { FILTER_GROUP, FILTER_OUTPUT, FILTER_INPUT, FILTER_D, FILTER_H, FILTER_W, FILTER_RANK };

/* A convolution or matmul with views of its own. `step` points into it, so it must not move. */
typedef struct step_copy {
  ir_step step;
  ir_view inputs[IR_PRODUCT_INPUT_COUNT], output, operands[IR_MAX_OPERANDS];
} step_copy;

/* False unless the window is one element, and strides can express the product. */
bool convolution_as_matmul(const ir_step *step, step_copy *out_product);

/* In a strided, transposed convolution, each output meets only some of the taps. Outputs that meet
 * the same ones form a phase, which is an ordinary convolution. True if splitting so pays. */
bool convolution_has_phases(const gpu_compiler *compiler, const ir_step *step);
pml_status convolution_lower_phases(gpu_compiler *compiler, const ir_step *step);

#endif
