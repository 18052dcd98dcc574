/* The weights of blockwise products, in the one form that all their kernels read: blocks.kernel. */
#ifndef GPU_DENSE_BLOCKS_H
#define GPU_DENSE_BLOCKS_H

#include "providers/gpu/kernel.h"

enum { BLOCKS_STRIP_COLUMNS = 8, BLOCKS_UNIT_DEPTH = 16 };

static inline bool is_blockwise(const ir_step *step) {
  return ir_product_form_of(step) == IR_PRODUCT_BLOCKWISE;
}

/* For a kernel's name; empty for another step. */
static inline const char *blocks_label(const ir_step *step) {
  return !is_blockwise(step) ? "" : step->blocks.bits == 4 ? " 4-bit" : " 8-bit";
}

/* Whether the kernels take the step's block size. */
bool blocks_are_whole_units(const ir_step *step);

/* Whether the packed form fits one binding. */
bool blocks_can_pack(const gpu_compiler *compiler, const ir_step *step);

/* Whether two steps' weights have one layout, and one zero point where they store none. */
bool blocks_are_alike(const gpu_compiler *compiler, const ir_step *a, const ir_step *b);

/* Packs the weights, scales and zero points into one vector of words. */
pml_status blocks_pack(gpu_compiler *compiler, const ir_step *step, ir_view *out_packed);

/* What blocks.kernel needs, with sizes as macros if `baked`. Of another step, only that it is none.
 */
void blocks_describe(gpu_compiler *compiler, gpu_kernel *kernel, const ir_step *step, bool baked);

#endif
