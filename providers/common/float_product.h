/* Blockwise products for a provider that has no kernel for their shape. */
#ifndef COMMON_FLOAT_PRODUCT_H
#define COMMON_FLOAT_PRODUCT_H

#include "providers/common/program.h"

/* Emits maps and a float product that do the work of a blockwise one, all without kernels. Weights
 * then take the room of floats. */
void ir_emit_as_float_product(ir_program *program, const ir_step *step);

#endif
