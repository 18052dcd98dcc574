/* Four-bit tensors. No step sees such a type: these maps lead from its bytes to one value a byte,
 * and back. */
#ifndef COMMON_NIBBLES_H
#define COMMON_NIBBLES_H

#include "providers/common/formula.h"

/* PML_INT8 or PML_UINT8 for a 4-bit type of that sign; any other type as it is. */
pml_data_type ir_byte_type(pml_data_type type);

/* The same values under ir_byte_type. A view that is not of 4 bits comes back unchanged. */
ir_view ir_emit_unpacked(ir_program *program, const ir_view *view);

/* Packs 8-bit `values` {rows, count} into `bytes` {rows, count / 2 rounded up}. A spare half is 0.
 */
void ir_emit_packed(ir_program *program, const ir_view *bytes, const ir_view *values);

#endif
