/* Which steps go to bfloat16 instructions (engine.h), and which tensors become bfloat16. */
#ifndef CPU_BFLOAT16_CHOICE_H
#define CPU_BFLOAT16_CHOICE_H

#include "providers/cpu/kernel.h"

/* The depth of a step and the width of a panel. */
enum { BFLOAT16_RUN = 32 };

/* CPU_AMX or CPU_BF16; or 0 if the step must not use them, or would be no faster for it. Where the
 * right operand is a weight, the number of rows has no say, so that graphs share its panels. */
cpu_feature bfloat16_feature_for(const cpu_compiler *compiler, const ir_step *step);

/* Whether a convolution goes to them with a padded copy of its input, and so needs no patches. */
bool bfloat16_suits_images(const cpu_compiler *compiler, const ir_step *step);

/* How far apart, in output positions, the first and the last tap of a window's axis read. */
static inline size_t bfloat16_reach(const ir_step *step, uint32_t axis) {
  return (size_t)(step->inputs[1].sizes[3 + axis] - 1) * step->window.dilations[axis] /
         step->window.strides[axis];
}

/* Under reduced precision, makes float32 tensors between products bfloat16. It comes before any
 * kernel is chosen. */
void bfloat16_narrow_tensors(const cpu_compiler *compiler);

#endif
